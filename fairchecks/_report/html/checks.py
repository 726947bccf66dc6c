"""One check in full: its finding, its charts and its tables."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence

from fairchecks._report import meanings, tables, words
from fairchecks._report.html import curves
from fairchecks._report.html.answers import is_gap, yardstick
from fairchecks._report.html.canvas import can_draw
from fairchecks._report.html.dots import MOST_NAMED, Dot, Panel, named_dots, ranked_dots
from fairchecks._report.html.markup import (
    MOST_ROWS,
    Content,
    Html,
    bullets,
    capital,
    figure,
    fold,
    table,
    tag,
)
from fairchecks._report.html.summary import badge
from fairchecks._report.result import GroupRate, Result
from fairchecks._spec.metrics import ALL_METRICS
from fairchecks._text import counted


def check(result: Result, title: str, anchor: str | None) -> Html:
    """Show all that one result holds."""
    lead = tag(
        "div",
        tag("h3", badge(result), " ", title),
        None if title == result.name else tag("p", result.name, kind="aside"),
        tag("p", result.message),
        bullets(words.remarks(result)),
        kind="lead",
    )
    return tag("div", lead, _groups(result), _further(result), kind="check", id=anchor)


def dot(result: Result, row: GroupRate) -> Dot:
    """Set a group against the values that would meet the check's limit."""
    ((option, limit),) = result.limit.items()
    if option == "max_worsening" or (is_gap(result) and row.difference is None):
        return Dot(row, row.verdict)
    if not is_gap(result):
        return Dot(row, row.verdict, (0, limit))
    # Worked back from the gap, so that the band fits a gap within strata or against the rest too.
    value, is_ratio = row.value or 0, option == "min_ratio"
    other = value / row.ratio if is_ratio and row.ratio else value - (row.difference or 0)
    low, high = (other * limit, other / limit) if is_ratio else (other - limit, other + limit)
    if not result.check.keys() & {"reference", "compare", "features"}:
        return Dot(row, row.verdict, (low, other))
    ends = {"above": (-math.inf, high), "below": (low, math.inf)}
    return Dot(row, row.verdict, ends.get(result.check.get("direction", ""), (low, high)))


def heading(row: GroupRate) -> str:
    """Name a metric, with its class and its segment."""
    parts = [capital(ALL_METRICS[row.metric].words)]
    parts += [] if row.positive is None else [f"of the class {words.group_name([row.positive])}"]
    parts += [] if row.segment is None else [f"in {words.segment_name(row.segment)}"]
    return " ".join(parts)


def legend(results: Sequence[Result], panels: Iterable[Panel]) -> str:
    """Say how to read the marks of groups."""
    marks = {
        "pass": "Circle: within the limit.",
        "fail": "Diamond: outside the limit, which does not say who is harmed.",
        "inconclusive": "Hollow square: unsettled.",
    }
    seen = {each.verdict for panel in panels for each in panel.dots if each.row.value is not None}
    levels = " or ".join(dict.fromkeys(words.level(result.confidence) for result in results))
    lines = f"Lines: each group's own {levels} bounds."
    return " ".join([*(told for verdict, told in marks.items() if verdict in seen), lines])


def _band(result: Result) -> str:
    if "max_worsening" in result.limit:
        return ""
    if not is_gap(result):
        return "Values in the shaded band meet the limit. "
    adjusted = ", after allowing for the strata" if "within" in result.check else ""
    decider = "The bounds on the gap decide. " if result.decided_by == "bounds" else ""
    against = f"{yardstick(result)}{adjusted}"
    return f"Values in the shaded band are within the limit of {against}. {decider}"


def _groups(result: Result) -> Iterator[Content]:
    if not result.groups:
        return
    named = tables.group_tables(result, MOST_NAMED)
    panels: dict[str, list[Dot]] = defaultdict(list)
    for row, _ in (each for part in named for each in part.rows):
        panels[heading(row)].append(dot(result, row))
    cut = sum(part.hidden for part in named)
    drawn = [Panel(*each) for each in panels.items()]
    more = f" These are the groups furthest off. The table has {cut:,} more figures." if cut else ""
    yield figure(named_dots(drawn), _band(result), legend([result], drawn), more)
    for metric in dict.fromkeys(row.metric for row in result.groups) if cut else ():
        rows = [row for row in result.groups if row.metric == metric and row.value is not None]
        if len(rows) > MOST_NAMED and not result.check.keys() & {"per", "classes"}:
            title = f"{heading(rows[0])} of {counted(len(rows), 'group')}"
            verdicts = Counter(row.verdict for row in rows)
            yield figure(
                ranked_dots(title, [dot(result, row) for row in rows]),
                f"Within the limit: {verdicts['pass']:,}. Outside it: {verdicts['fail']:,}. "
                f"Unsettled: {verdicts['inconclusive']:,}.",
            )
    whole = [_table(result, part) for part in tables.group_tables(result, MOST_ROWS)]
    yield fold("Every group's figures", whole, shut=can_draw(), printed=bool(cut))


def _table(result: Result, part: tables.GroupTable) -> Html:
    header = (*part.header, f"{words.level(result.confidence)} bounds", "verdict")
    rows = [(*cells, meanings.own_bounds(row), row.verdict) for row, cells in part.rows]
    title = part.header[part.labels]
    return table(title, header, rows, labels=part.labels, hidden=part.hidden)


def _further(result: Result) -> Iterator[Content]:
    """Give each further table, under its chart if it has one."""
    for name, rows in result.tables.items():
        chart = Html()
        if rows and name == "trend":
            chart = curves.trend(result, rows)
        elif name == "reliability":
            chart = curves.calibration(rows, result.groups)
        yield chart, further_table(name, rows, drawn=bool(chart))


def further_table(name: str, rows: curves.Rows, *, drawn: bool = False) -> Html:
    """Show a table of any shape. One that is long, or `drawn` as a chart already, starts shut."""
    if not rows:
        return Html()
    title, header, lines, hidden = tables.further_table(name, rows, MOST_ROWS)
    is_figure = [isinstance(value, int | float | None) for value in rows[0].values()]
    grid = table(title, header, lines, labels=[*is_figure, True].index(True), hidden=hidden)
    return fold(title, grid, shut=drawn or len(lines) > MOST_NAMED, printed=not drawn)

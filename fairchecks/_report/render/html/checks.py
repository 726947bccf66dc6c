"""One check in full: its finding, its charts and its tables."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from fairchecks._metrics.registry import ALL_METRICS
from fairchecks._records import GroupRate, Result
from fairchecks._report.messages import tables, words
from fairchecks._report.messages.answers import (
    answer,
    comparison_group,
    is_gap,
    is_harmed,
    is_neutral,
    question,
)
from fairchecks._report.messages.published import published_tables
from fairchecks._report.render.html import curves
from fairchecks._report.render.html.dots import MOST_NAMED, Dot, Panel, named_dots, ranked_dots
from fairchecks._report.render.html.markup import MOST_ROWS, Figure, Table, capital
from fairchecks._util.text import counted

# A further table, with its chart if it has one, and whether it is long.
Further = tuple[Figure | None, Table, bool]


class CheckView(NamedTuple):
    """All that a page shows of one result."""

    result: Result
    title: str
    question: str
    answer: str
    charts: list[Figure]
    groups: list[Table]
    further: list[Further]
    comparisons: list[Table]


def check(result: Result, title: str) -> CheckView:
    """Draw and tabulate one result."""
    whole, result = result, tables.by_subgroup(result)
    named = tables.group_tables(result, MOST_NAMED)
    # The groups' table has those who were left out, unless it is by class.
    others = {
        n: rows
        for n, rows in result.tables.items()
        if rows and (n != "left_out" or "classes" in result.check)
    }
    pairs = others.pop("comparisons", None)
    return CheckView(
        whole,
        title,
        question(result),
        answer(result),
        charts=list(_charts(result, named)) if named else [],
        groups=[*map(_table, published_tables(result, MOST_ROWS))],
        further=[further(n, rows, _curve(result, n, rows)) for n, rows in others.items()],
        comparisons=[further("comparisons", pairs)[1]] if pairs else [],
    )


def dots_of(result: Result, rows: Iterable[GroupRate]) -> list[Dot]:
    """Set some groups against the values that would meet the check's limit."""
    lowest: dict[str, float] = {}
    for row in result.groups if "favorable" in result.check else ():
        if row.value is not None:
            lowest[heading(row)] = min(lowest.get(heading(row), math.inf), row.value)
    return [_dot(result, row, lowest.get(heading(row))) for row in rows]


def _dot(result: Result, row: GroupRate, lowest: float | None) -> Dot:
    ((option, limit),) = result.limit.items()
    if is_neutral(result):
        return Dot(row)
    if option == "max_worsening" or (is_gap(result) and row.difference is None):
        return Dot(row, row.verdict)
    if not is_gap(result):
        least, most = ALL_METRICS[row.metric].span
        return Dot(row, row.verdict, (limit, most) if option == "min_value" else (least, limit))
    # Worked back from the gap, so that the band fits a gap within strata or against the rest too.
    value, is_ratio = row.value or 0, option == "min_ratio"
    other = value / row.ratio if is_ratio and row.ratio else value - (row.difference or 0)
    low, high = (other * limit, other / limit) if is_ratio else (other - limit, other + limit)
    if not (result.check.keys() & {"reference", "compare"} or ALL_METRICS[row.metric].counterpart):
        if ALL_METRICS[row.metric].harmed_end(result.check.get("favorable")) == "high":
            if lowest is None or "within" in result.check:
                return Dot(row, row.verdict)
            return Dot(row, row.verdict, (lowest, lowest / limit if is_ratio else lowest + limit))
        return Dot(row, row.verdict, (low, other))
    if result.criterion == "representation":
        return Dot(row, row.verdict, (low, math.inf) if row.ratio else None)
    ends = {"above": (-math.inf, high), "below": (low, math.inf)}
    if ALL_METRICS[row.metric].is_mirror:
        ends = {"above": ends["below"], "below": ends["above"]}
    return Dot(row, row.verdict, ends.get(result.check.get("direction", ""), (low, high)))


def heading(row: GroupRate) -> str:
    """Name a metric, with its class and its segment."""
    parts = [capital(ALL_METRICS[row.metric].display_name)]
    parts += [] if row.positive is None else [f"of the class {words.group_name([row.positive])}"]
    parts += [] if row.segment is None else [f"in {words.segment_name(row.segment)}"]
    return " ".join(parts)


def legend(results: Sequence[Result], panels: Sequence[Panel]) -> str:
    """Say how to read the marks of groups."""
    are_harmed = all(
        is_harmed(r, row) for r in results for row in r.groups if row.verdict == "fail"
    )
    marks = {
        "pass": "Circle: within the limit.",
        "fail": f"Diamond: outside the limit{', and at a disadvantage' * are_harmed}.",
        "inconclusive": "Hollow square: unsettled.",
    }
    seen = {each.verdict for panel in panels for each in panel.dots if each.row.value is not None}
    levels = " or ".join(dict.fromkeys(words.level(result.confidence) for result in results))
    lines = f"Lines: each group's own {levels} confidence bounds."
    has_lines = any(each.row.lower is not None for panel in panels for each in panel.dots)
    return " ".join([*(told for mark, told in marks.items() if mark in seen), *[lines] * has_lines])


def _band(result: Result) -> str:
    if not is_gap(result):
        return "Values in the shaded band meet the limit. "
    adjusted = ", after allowing for the strata" if "within" in result.check else ""
    decider = "The bounds on the gap decide. " if result.decided_by == "bounds" else ""
    against = f"{comparison_group(result)}{adjusted}"
    return f"Values in the shaded band are within the limit of {against}. {decider}"


def _charts(result: Result, named: list[tables.GroupTable]) -> Iterator[Figure]:
    panels: dict[str, list[Dot]] = defaultdict(list)
    for dot in dots_of(result, (row for part in named for row, _ in part.rows)):
        panels[heading(dot.row)].append(dot)
    cut = sum(part.hidden for part in named)
    drawn = [Panel(*each) for each in panels.items()]
    has_band = any(dot.allowed for panel in drawn for dot in panel.dots)
    more = f" These are the groups furthest off. {cut:,} more figures are not named." if cut else ""
    yield Figure(named_dots(drawn), _band(result) * has_band + legend([result], drawn) + more)
    for metric in dict.fromkeys(row.metric for row in result.groups) if cut else ():
        rows = [row for row in result.groups if row.metric == metric and row.value is not None]
        if len(rows) > MOST_NAMED and not result.check.keys() & {"per", "classes"}:
            title = f"{heading(rows[0])} of {counted(len(rows), 'group')}"
            verdicts = Counter(row.verdict for row in rows)
            yield Figure(
                ranked_dots(title, dots_of(result, rows)),
                "Each dot is a group."
                if is_neutral(result)
                else f"Within the limit: {verdicts['pass']:,}. Outside it: {verdicts['fail']:,}. "
                f"Unsettled: {verdicts['inconclusive']:,}.",
            )


def _table(part: tables.GroupTable) -> Table:
    title = ALL_METRICS[part.rows[0][0].metric].display_name
    return Table(title, part.header, part.lines, part.labels, part.hidden)


def _curve(result: Result, name: str, rows: curves.Rows) -> Figure | None:
    if name == "trend":
        return curves.trend(result, rows)
    return curves.calibration(rows, result.groups) if name == "reliability" else None


def further(name: str, rows: curves.Rows, chart: Figure | None = None) -> Further:
    """Lay out a table of any shape."""
    title, header, lines, hidden = tables.further_table(name, rows, MOST_ROWS)
    is_figure = [isinstance(value, int | float | None) for value in rows[0].values()]
    table = Table(title, header, lines, [*is_figure, True].index(True), hidden)
    return chart, table, len(lines) > MOST_NAMED

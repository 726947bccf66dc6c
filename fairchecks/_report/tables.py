"""A result's figures as tables, cut to size."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from decimal import Decimal
from typing import Any

from fairchecks._limits import Limit
from fairchecks._metrics.base import Description, Metric
from fairchecks._metrics.registry import ALL_METRICS
from fairchecks._people import Exclusion, Group
from fairchecks._records import WORST_FIRST, GroupRate, Question, Result
from fairchecks._report.blocks import Grid, Tone
from fairchecks._report.words import (
    ALL_PEOPLE,
    HIDDEN,
    amount,
    bound,
    capital,
    counts_of,
    exact,
    fails_only_lately,
    figure,
    group_cell,
    interval_title,
    measure_of,
    named_subgroups,
    own_bounds,
    partition_word,
    plain_name,
    shown,
    value_of,
)
from fairchecks._util.text import fold, printable, shorten

Rows = Sequence[Mapping[str, Any]]

_TITLES = {
    "comparisons": "Most significant gaps",
    "subgroups": "The worst subgroups, leaving out those with mostly the same people",
    "estimates": "Each estimate of the group's rate minus the rate of the rest",
    "significance": "Tests of significance",
    "stretches": "What decides the verdict: the newest parts of the window, and all of it",
    "confusion": "Confusion matrix",
    "cutoffs": "Worst cutoffs",
}
_NOTES = {
    "comparisons": "Each bound is one-sided. The one that could prove a failure allows for the "
    "number of comparisons.",
    "significance": "Each row tests whether there is any gap at all, whatever the limit.",
    "stretches": "Each row is judged by itself. The newest parts fail only on very strong "
    "evidence: their bounds must break the limit too.",
}
# A second count of people, beside that of the message, would only confuse.
_NOT_SHOWN = ("shortfall",)
_MOST_PAIRS = 10
_SUBGROUP = ("subgroup",)
_HEADERS = {
    "z": "standard deviations",
    "p_value": "p-value",
    "lower": "lower bound",
    "upper": "upper bound",
}
_REASONS = {"missing_group": "unknown", "missing_values": "missing values"}


def as_shown(result: Result) -> Result:
    """Give a result's rows the names and the gaps that tables show."""
    return by_subgroup(_against_best(result))


def _is_against_lowest(question: Question, metric: Metric) -> bool:
    """Whether the best treated group is the lowest. A stored gap is to the highest."""
    is_harm_high = metric.harmed_end(question.favorable) == "high"
    return is_harm_high and question.is_among_all_pairs and question.knows_harm


def _against_best(result: Result) -> Result:
    """Where a high figure harms, set each group against the lowest, as the limit does.

    A ratio is then the lowest figure over the group's own.
    """
    question = result.question
    if not any(_is_against_lowest(question, row.definition) for row in result.groups):
        return result
    panels: dict[str, list[GroupRate]] = defaultdict(list)
    for row in result.groups:
        panels[panel_of(row)].append(row)
    lowest = {
        panel: min((row.value for row in rows if row.value is not None), default=None)
        for panel, rows in panels.items()
        if not any(row.is_hidden for row in rows)
    }

    def against_lowest(row: GroupRate) -> GroupRate:
        least = lowest.get(panel_of(row))
        if least is None or row.value is None or row.difference is None:
            return replace(row, difference=None, ratio=None)
        if question.has_adjusted_gaps:
            return _with_widest_pair(result, row)
        ratio = least / row.value if row.value else 1.0
        return replace(
            row, difference=row.value - least, ratio=None if row.ratio is None else ratio
        )

    rows = (
        against_lowest(row) if _is_against_lowest(question, row.definition) else row
        for row in result.groups
    )
    return replace(result, groups=tuple(rows))


def _with_widest_pair(result: Result, row: GroupRate) -> GroupRate:
    """An adjusted gap does not follow from the rows, so it comes from the table of pairs."""
    gaps = [
        pair["value"]
        for pair in result.tables.get("comparisons", ())
        if (pair["group"], pair["metric"]) == (row.group, row.metric)
        and (pair.get("segment"), pair.get("positive")) == (row.segment, row.positive)
        and pair["value"] is not None
    ]
    if result.question.limit.is_ratio:
        return replace(row, difference=None, ratio=min(gaps, default=None))
    return replace(row, difference=max(gaps, default=None), ratio=None)


def panel_of(row: GroupRate) -> str:
    """Return what the rows that are compared with each other have in common."""
    return repr((row.metric, row.positive, row.segment))


def by_subgroup(result: Result) -> Result:
    """Name the subgroups of a search in one column, since each has other columns."""
    if not result.question.subgroups or result.by == _SUBGROUP:
        return result

    def name(group: Group) -> Group:
        text = " & ".join(f"{column}={plain_name([value])}" for column, value in group.items())
        return dict.fromkeys(_SUBGROUP, text or ALL_PEOPLE)

    return replace(
        result,
        by=_SUBGROUP,
        groups=tuple(replace(row, group=name(row.group)) for row in result.groups),
        excluded=tuple(
            replace(exclusion, group=name(exclusion.group)) for exclusion in result.excluded
        ),
        tables={
            title: tuple(
                {**entry, "group": name(entry["group"])} if "group" in entry else entry
                for entry in rows
            )
            for title, rows in result.tables.items()
        },
    )


def rows_by_metric(result: Result, most: int) -> Iterator[tuple[list[GroupRate], int]]:
    """Return each metric's rows from the highest group down, and the number that did not fit."""
    for metric in dict.fromkeys(row.metric for row in result.groups):
        rows = [row for row in result.groups if row.metric == metric]
        kept = rows if len(rows) <= most else _most_telling(result, rows, most)
        kept = sorted(kept, key=_highest_first)
        yield kept, len(rows) - len(kept)


def abridge(result: Result, most: int) -> Result:
    """Keep, for each metric, only the groups that matter most, and the top of each other table."""
    renamed = as_shown(result)
    kept = {id(row) for rows, _ in rows_by_metric(renamed, most) for row in rows}
    groups = (
        row for row, twin in zip(result.groups, renamed.groups, strict=True) if id(twin) in kept
    )
    tables = {
        title: tuple(_top(title, rows, _size(title, 10 * most)))
        for title, rows in result.tables.items()
    }
    return replace(result, groups=tuple(groups), tables=tables)


def _size(title: str, most: int) -> int:
    return min(most, _MOST_PAIRS) if title in ("comparisons", "significance") else most


def _top(title: str, rows: Sequence[Mapping[str, Any]], most: int) -> Sequence[Mapping[str, Any]]:
    if title == "significance" and len(rows) > most:
        rows = sorted(rows, key=lambda row: -abs(row["z"]))
    return rows[:most]


def measured_against(result: Result, row: GroupRate) -> GroupRate | None:
    """Find a row's comparison group, unless it is the rest. Others may have the same figure."""
    question = result.question
    if question.pool or row.definition.counterpart:
        return None
    place = row.metric, row.segment, row.positive, 0
    level = [r for r in result.groups if (r.metric, r.segment, r.positive, r.difference) == place]

    def merit(other: GroupRate) -> tuple[bool, bool, int]:
        values = tuple(other.group.values())
        is_named = [value and fold(value) for value in values] == [
            fold(value) for value in question.reference
        ]
        return is_named, values == question.reference, other.people or 0

    return max(level, key=merit, default=None)


def _most_telling(result: Result, rows: list[GroupRate], most: int) -> list[GroupRate]:
    """Keep the groups that are furthest off, and the one that the worst is measured against."""
    question = result.question

    def harm(row: GroupRate) -> float:
        if question.limit.is_level:
            return -(row.value or 0) if question.limit.is_floor else row.value or 0
        if row.definition.harmed_end(question.favorable) == "high":
            return row.difference or 0
        return abs((row.value if row.difference is None else row.difference) or 0)

    named = named_subgroups(result)
    if worst_subgroups := [row for row in rows if row.verdict == "fail" and row.group in named]:
        return worst_subgroups[:most]
    pairs = result.tables.get("comparisons", ())
    surest = next(
        ([pair["group"], pair["against"]] for pair in pairs if pair["metric"] == rows[0].metric), []
    )
    ranked = sorted(rows, key=lambda row: (WORST_FIRST.index(row.verdict), -harm(row)))
    ranked[1:] = sorted(ranked[1:], key=lambda row: bool(row.segment) or row.group not in surest)
    other = measured_against(result, ranked[0])
    return [*filter(None, [other]), *(row for row in ranked[:most] if row is not other)][:most]


def _labels(row: GroupRate) -> list[tuple[str, str]]:
    """Return the title and the cell of each column that names a row."""
    names = [row.segment, None if row.positive is None else {"class": row.positive}, row.group]
    return [
        (shorten(printable(" & ".join(name))), group_cell(name, whole=True))
        for name in names
        if name
    ]


def _grid(
    name: str,
    rows: Sequence[GroupRate],
    hidden: int,
    figures: Callable[[GroupRate], dict[str, str]],
) -> Grid:
    """Tabulate one metric. `figures` gives a row's further cells under their titles."""
    titles = [title for title, _ in _labels(rows[0])]
    cells = [(*(cell for _, cell in _labels(row)), *figures(row).values()) for row in rows]
    return Grid(name, (*titles, *figures(rows[0])), cells, len(titles), hidden)


def _ratio(row: GroupRate, limit: Limit) -> str:
    return "" if row.ratio is None else figure(row.ratio, limit.value if limit.is_ratio else None)


def _difference(row: GroupRate, limit: Limit) -> str:
    if row.difference is None:
        return ""
    is_limited = row.difference and not limit.is_ratio
    size = Decimal(figure(abs(row.difference), limit.value if is_limited else None))
    return f"{'-' if row.difference < 0 else '+'}{size:,f}" if size else "0.000"


def brief_grids(result: Result, most: int, *, shows_verdicts: bool = False) -> list[Grid]:
    """Tabulate each metric briefly: a figure, its count, its gap, and a word or a verdict on it."""
    result = as_shown(result)
    question, lately = result.question, _lately(result)

    def word(row: GroupRate) -> str:
        if (mark := question.mark(row)) != "fail":
            return "inconclusive" if mark == "inconclusive" else ""
        if lately:
            return lately
        if question.is_harmed(row):
            return "disadvantaged"
        return "below the minimum" if question.limit.is_floor else "over the limit"

    def figures(row: GroupRate) -> dict[str, str]:
        cells = {measure_of(question, row).name: value_of(row), "count": counts_of(row)}
        ratio, difference = _gap_titles(question, row.definition)
        if question.limit.is_ratio:
            cells[ratio] = _ratio(row, question.limit)
        elif not question.limit.is_level:
            cells[difference] = _difference(row, question.limit)
        return cells | ({"verdict": row.verdict} if shows_verdicts else {"": word(row)})

    grids = []
    for rows, hidden in rows_by_metric(result, most):
        marks = (question.mark(row) for row in rows)
        tones: list[Tone] = [mark if mark and mark != "pass" else "plain" for mark in marks]
        grid = _grid(measure_of(question, rows[0]).name, rows, hidden, figures)
        grids.append(grid._replace(tones=tones))
    return _titled(result, grids)


def full_grids(result: Result, most: int) -> list[Grid]:
    """Tabulate each metric in full, with each group's verdict and those who were left out."""
    result = as_shown(result)
    question, small_groups = result.question, result.tables.get("left_out", ())
    excluded = () if question.classes else result.excluded
    # Rows have verdicts only where it is known which end to mark.
    failure = None if question.is_neutral else _lately(result) or "fail"
    grids = []
    for rows, hidden in rows_by_metric(result, most):
        grid = _full_grid(question, rows, excluded[:most], small_groups, failure)
        grids.append(grid._replace(hidden=hidden + len(excluded[most:])))
    return _titled(result, grids)


def _lately(result: Result) -> str:
    """Return the word for a group that fails in the newest days, and not in the figures shown."""
    if not fails_only_lately(result):
        return ""
    return f"fails in the newest {partition_word([result.tables['stretches'][-1]['to']])}s"


def whole_window(result: Result) -> str:
    """Say which days a check's charts and tables cover, where its message is about fewer."""
    if not fails_only_lately(result):
        return ""
    whole = result.tables["stretches"][-1]
    return f" over the whole window, {printable(whole['from'])} to {printable(whole['to'])}"


def _titled(result: Result, grids: list[Grid]) -> list[Grid]:
    """Show the titles of tables that could seem to contradict each other, or the message."""
    window = whole_window(result)
    if len(grids) < 2 and not window:
        return grids
    titled = [grid._replace(title=capital(grid.title) + window, shows_title=True) for grid in grids]
    if len(grids) == 2:
        note = (
            f"Either the {grids[0].title} or the {grids[1].title} can fail the check, so a group "
            "may pass in one table and fail in the other."
        )
        titled[-1] = titled[-1]._replace(note=note)
    return titled


def published_grid(
    question: Question, rows: Sequence[GroupRate], excluded: Sequence[Exclusion], small_groups: Rows
) -> Grid:
    """Tabulate every group of one metric, with no verdict."""
    return _full_grid(question, sorted(rows, key=_highest_first), excluded, small_groups, None)


def _highest_first(row: GroupRate) -> tuple[list[tuple[str, str]], bool, float]:
    return _labels(row)[:-1], row.value is None, -(row.value or 0)


def is_impact(question: Question, metric: Metric) -> bool:
    """Whether a metric's ratios are impact ratios: of a favourable rate, to the highest group's."""
    is_favourable = metric.name == "favorable_rate" or (
        metric.name in ("selection_rate", "scoring_rate") and question.favorable != "negative"
    )
    return is_favourable and question.is_among_all_pairs and not question.within


def _full_grid(
    question: Question,
    rows: Sequence[GroupRate],
    excluded: Sequence[Exclusion],
    small_groups: Rows,
    failure: str | None,
) -> Grid:
    """`failure` is the word for a group that fails, or None for a table with no verdicts."""
    metric, limit = rows[0].definition, question.limit
    description = measure_of(question, rows[0])
    among, counted = _among(metric, description), _counted(question, metric, description)
    ratio, difference = _gap_titles(question, metric)
    ratio = "impact ratio" if is_impact(question, metric) else ratio
    has_ratio = any(row.ratio is not None for row in rows)

    def figures(row: GroupRate) -> dict[str, str]:
        cells = {among: _amount(row.denominator)}
        if metric.is_count:
            cells[counted] = _amount(row.numerator)
        cells[description.name] = value_of(row)
        cells[interval_title(question.confidence)] = own_bounds(row)
        if has_ratio:
            cells[ratio] = _ratio(row, limit)
        if not (limit.is_level or (has_ratio and limit.is_ratio)):
            cells[difference] = _difference(row, limit)
        if failure:
            cells["verdict"] = failure if row.verdict == "fail" else row.verdict
        return cells

    grid = _grid(description.name, rows, 0, figures)
    titles = grid.header[grid.labels :]
    is_of_people = among == "people" and not question.weight
    figure_of = {
        (str(row.get("segment")), str(row["group"])): row
        for row in small_groups
        if row["metric"] == metric.name
    }

    def left_out(exclusion: Exclusion) -> tuple[str, ...]:
        cells = dict.fromkeys(titles, "")
        if is_of_people:
            cells[among] = _amount(exclusion.people)
        if small := figure_of.get((str(exclusion.segment), str(exclusion.group))):
            cells[description.name] = shown(metric, small["value"])
            if metric.is_count and is_of_people and small["people"] == exclusion.people:
                cells[counted] = _amount(round((small["value"] or 0) * small["people"]))
        cells[titles[-1]] = f"left out: {_REASONS.get(exclusion.reason, 'too small')}"
        names = (name for name in (exclusion.segment, exclusion.group) if name is not None)
        return (*(group_cell(name, whole=True) for name in names), *cells.values())

    return grid._replace(rows=[*grid.rows, *map(left_out, excluded)])


def _gap_titles(question: Question, metric: Metric) -> tuple[str, str]:
    """Title the ratios and the differences by what they are to, and say if they are adjusted."""
    kind = "adjusted " if question.within else "widest " if question.chooses_cutoffs else ""
    if _is_against_lowest(question, metric):
        return f"{kind}ratio of lowest to this", f"{kind}difference from lowest"
    other = "reference" if question.reference else "highest"
    if question.pool:
        other = "the rest" if question.pool == "rest" else "everyone"
    elif metric.counterpart:
        other = "expected" if metric.counterpart.is_given else metric.counterpart.name
    return f"{kind}ratio to {other}", f"{kind}difference from {other}"


def _among(metric: Metric, description: Description) -> str:
    among = description.among if metric.is_count else "people"
    return "all groups" if metric.is_count and among == description.counts else among


def _counted(question: Question, metric: Metric, description: Description) -> str:
    """Title the column of numerators. People who were denied were not "selected"."""
    if metric.name == "scoring_rate":
        return "above the median"
    if metric.name == "prevalence" and not question.classes:
        return question.outcome
    if metric.name == "selection_rate" and not question.decision_names:
        return description.counts if question.favorable == "negative" else "selected"
    return description.counts


def _amount(number: float | None) -> str:
    return HIDDEN if number is None else amount(number)


def further_grids(result: Result, most: int) -> Iterator[tuple[str, Grid]]:
    """Lay out each further table that adds to the groups' own, with its key."""
    question = result.question
    names = {row.metric: row for row in result.groups}
    metrics = {name: measure_of(question, row).name for name, row in names.items()}
    # The groups' table has those who were left out, unless it is by class.
    passed_over = ("binning",) if question.classes else ("binning", "left_out")
    for title, rows in by_subgroup(result).tables.items():
        if rows and title not in passed_over:
            grid = further_grid(title, rows, _size(title, most), metrics)
            if title not in ("stretches", "trend"):
                grid = grid._replace(title=grid.title + whole_window(result))
            yield title, grid


def trend_note(unit: str) -> str:
    """Say what the verdict on one partition of a trend counts for."""
    return (
        f"One {unit} can fail by chance, so these verdicts do not block. The whole window decides, "
        f"and so do its newest {unit}s where their evidence is very strong."
    )


def further_grid(
    title: str, rows: Rows, most: int, metrics: Mapping[str, str] | None = None
) -> Grid:
    """Lay out a table of any shape. Of a trend, it is the latest rows that are kept.

    `metrics` says what to call each metric.
    """
    kept = rows[-most:] if title == "trend" else _top(title, rows, most)
    notes = [_NOTES[title]] if title in _NOTES else []
    keys = [key for key in rows[0] if key not in _NOT_SHOWN]
    if "reason" in keys and not any(row.get("reason") for row in rows):
        keys.remove("reason")
    unit = partition_word([row.get("partition", row.get("to")) for row in rows])
    notes += [trend_note(unit)] if title == "trend" else []
    headers = _HEADERS | {"partition": unit, "partitions": f"{unit}s"}
    is_figure = [isinstance(rows[0][key], int | float | None) and key != "against" for key in keys]
    return Grid(
        _TITLES.get(title) or printable(title.replace("_", " ").capitalize()),
        [headers.get(key) or printable(key.replace("_", " ")) for key in keys],
        [[_titled_cell(key, row.get(key), metrics or {}) for key in keys] for row in kept],
        labels=[*is_figure, True].index(True),
        hidden=len(rows) - len(kept),
        note=" ".join(notes),
    )


def _titled_cell(key: str, value: Any, metrics: Mapping[str, str]) -> str:
    if key == "p_value" and isinstance(value, float):
        return "<0.0001" if value < 1e-4 else f"{value:.4f}"
    if key in ("z", "effective_clusters") and isinstance(value, float):
        return f"{value:,.2f}" if key == "z" else f"{value:,.1f}"
    if key == "cutoff" and isinstance(value, float):
        return exact(value)
    if key in ("lower", "upper") and isinstance(value, float):
        return bound(value, "lower" if key == "lower" else "upper")
    if key == "metric" and isinstance(value, str) and (value in metrics or value in ALL_METRICS):
        return metrics.get(value) or ALL_METRICS[value].display_name
    return "the pooled groups" if key == "against" and value is None else _cell(value)


def _cell(value: Any) -> str:
    if isinstance(value, Mapping):
        return group_cell(
            {
                column: None if group_value is None else str(group_value)
                for column, group_value in value.items()
            },
            whole=True,
        )
    if isinstance(value, list | tuple):
        return shorten(" & ".join(map(_cell, value)))
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        return figure(value)
    return "" if value is None else f"{value:,}" if isinstance(value, int) else printable(value)

"""A result's figures as tables, cut to size."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from fairchecks._metrics.base import Metric
from fairchecks._metrics.registry import ALL_METRICS
from fairchecks._people import Group
from fairchecks._records import WORST_FIRST, GroupRate, Result
from fairchecks._report.blocks import Grid, Tone
from fairchecks._report.words import (
    ALL_PEOPLE,
    HIDDEN,
    amount,
    counts_of,
    figure,
    group_cell,
    level,
    named_subgroups,
    own_bounds,
    plain_name,
    shown,
    value_of,
)
from fairchecks._util.text import fold, printable, shorten

Rows = Sequence[Mapping[str, Any]]

_TITLES = {
    "comparisons": "Is it over the limit? The most significant gaps, each with its own bounds",
    "subgroups": "The worst subgroups, without their near twins",
    "estimates": "Each estimate of the group's rate less the rest's",
    "significance": "Is there a gap at all? Tests of significance",
}
_MOST_PAIRS = 10
_SUBGROUP = ("subgroup",)
_HEADERS = {"z": "standard deviations", "p_value": "p-value"}
# The rates whose ratio to the highest is an impact ratio in law, and what they count.
_IMPACT = {"selection_rate": "selected", "scoring_rate": "above the median"}
_REASONS = {"missing_group": "unknown", "missing_values": "missing values"}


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
        kept = sorted(
            kept, key=lambda rate: (_labels(rate)[:-1], rate.value is None, -(rate.value or 0))
        )
        yield kept, len(rows) - len(kept)


def abridge(result: Result, most: int) -> Result:
    """Keep, for each metric, only the groups that matter most, and the top of each other table."""
    renamed = by_subgroup(result)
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
    rows: Sequence[GroupRate], hidden: int, figures: Callable[[GroupRate], dict[str, str]]
) -> Grid:
    """Tabulate one metric. `figures` gives a row's further cells under their titles."""
    titles = [title for title, _ in _labels(rows[0])]
    cells = [(*(cell for _, cell in _labels(row)), *figures(row).values()) for row in rows]
    name = rows[0].definition.display_name
    return Grid(name, (*titles, *figures(rows[0])), cells, len(titles), hidden)


def _ratio(row: GroupRate) -> str:
    return "" if row.ratio is None else f"{row.ratio:.3f}"


def _difference(row: GroupRate) -> str:
    text = "" if row.difference is None else f"{row.difference:+,.3f}"
    return "0.000" if text[1:] == "0.000" else text


def brief_grids(result: Result, most: int, *, shows_verdicts: bool = False) -> Iterator[Grid]:
    """Tabulate each metric briefly: a figure, its count, its gap, and a word or a verdict on it."""
    result = by_subgroup(result)
    question, stretches = result.question, result.tables.get("stretches")
    adjusted = "adjusted " if question.within else ""

    def word(row: GroupRate) -> str:
        if (mark := question.mark(row)) != "fail":
            return "unsettled" if mark == "inconclusive" else ""
        if stretches and not stretches[-1]["failed"]:
            return "failed in the newest partitions"
        if question.is_harmed(row):
            return "disadvantaged"
        return "under the limit" if question.limit.is_floor else "over the limit"

    def figures(row: GroupRate) -> dict[str, str]:
        cells = {row.definition.display_name: value_of(row), "count": counts_of(row)}
        if question.limit.is_ratio:
            cells[f"{adjusted}ratio"] = _ratio(row)
        elif not question.limit.is_level:
            cells[f"{adjusted}difference"] = _difference(row)
        return cells | ({"verdict": row.verdict} if shows_verdicts else {"": word(row)})

    for rows, hidden in rows_by_metric(result, most):
        marks = (question.mark(row) for row in rows)
        tones: list[Tone] = [mark if mark and mark != "pass" else "plain" for mark in marks]
        yield _grid(rows, hidden, figures)._replace(tones=tones)


def full_grids(result: Result, most: int) -> list[Grid]:
    """Tabulate each metric in full, as an audit publishes it, with those who were left out."""
    result = by_subgroup(result)
    return [_full_grid(result, rows, hidden, most) for rows, hidden in rows_by_metric(result, most)]


def _full_grid(result: Result, rows: list[GroupRate], hidden: int, most: int) -> Grid:
    metric, question = rows[0].definition, result.question
    is_impact = metric.name in _IMPACT and not (
        question.reference or question.pool or question.within
    )
    adjusted = "adjusted " if question.within else ""
    has_ratio = any(row.ratio is not None for row in rows)

    def figures(row: GroupRate) -> dict[str, str]:
        cells = {_among(metric): _amount(row.denominator)}
        if metric.is_count:
            cells[_counted(metric)] = _amount(row.numerator)
        cells[metric.display_name] = value_of(row)
        if has_ratio:
            cells["impact ratio" if is_impact else f"{adjusted}ratio"] = _ratio(row)
        if not (question.limit.is_level or (has_ratio and question.limit.is_ratio)):
            cells[f"{adjusted}difference"] = _difference(row)
        cells[f"{level(result.confidence)} bounds"] = own_bounds(row)
        # Rows have verdicts only where it is known which end to mark.
        return cells if question.is_neutral else cells | {"verdict": row.verdict}

    grid = _grid(rows, hidden, figures)
    left_out = [] if question.classes else [*_left_out(result, metric, grid.header[grid.labels :])]
    return grid._replace(rows=[*grid.rows, *left_out[:most]], hidden=hidden + len(left_out[most:]))


def _among(metric: Metric) -> str:
    among = metric.description.among if metric.is_count else "people"
    return "all groups" if metric.is_count and among == metric.description.counts else among


def _counted(metric: Metric) -> str:
    return _IMPACT.get(metric.name, metric.description.counts)


def _amount(number: float | None) -> str:
    return HIDDEN if number is None else amount(number)


def _left_out(result: Result, metric: Metric, titles: Sequence[str]) -> Iterator[tuple[str, ...]]:
    small_groups = {
        (str(row.get("segment")), str(row["group"])): row
        for row in result.tables.get("left_out", ())
        if row["metric"] == metric.name
    }
    is_of_people = "people" in titles and not result.question.weight
    for exclusion in result.excluded:
        cells = dict.fromkeys(titles, "")
        if is_of_people:
            cells["people"] = _amount(exclusion.people)
        if small := small_groups.get((str(exclusion.segment), str(exclusion.group))):
            cells[metric.display_name] = shown(metric, small["value"])
            if metric.name in _IMPACT and is_of_people and small["people"] == exclusion.people:
                cells[_counted(metric)] = _amount(round((small["value"] or 0) * small["people"]))
        cells[titles[-1]] = f"left out: {_REASONS.get(exclusion.reason, 'too small')}"
        names = (name for name in (exclusion.segment, exclusion.group) if name is not None)
        yield (*(group_cell(name, whole=True) for name in names), *cells.values())


def further_grids(result: Result, most: int) -> list[Grid]:
    """Lay out each of a result's further tables, under its title."""
    return [
        further_grid(title, rows, _size(title, most))._replace(shows_title=True)
        for title, rows in by_subgroup(result).tables.items()
        if rows
    ]


def further_grid(title: str, rows: Rows, most: int) -> Grid:
    """Lay out a table of any shape. Of a trend, it is the latest rows that are kept."""
    kept = rows[-most:] if title == "trend" else _top(title, rows, most)
    is_figure = [isinstance(value, int | float | None) for value in rows[0].values()]
    return Grid(
        _TITLES.get(title) or printable(title.replace("_", " ").capitalize()),
        [_HEADERS.get(key) or printable(key.replace("_", " ")) for key in rows[0]],
        [[_titled_cell(key, row.get(key)) for key in rows[0]] for row in kept],
        labels=[*is_figure, True].index(True),
        hidden=len(rows) - len(kept),
    )


def _titled_cell(key: str, value: Any) -> str:
    if key == "p_value" and isinstance(value, float):
        return "<0.0001" if value < 1e-4 else f"{value:.4f}"
    if key in ("z", "shortfall", "effective_clusters") and isinstance(value, float):
        return f"{value:,.2f}" if key == "z" else f"{value:,.1f}"
    if key == "metric" and isinstance(value, str) and value in ALL_METRICS:
        return ALL_METRICS[value].display_name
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

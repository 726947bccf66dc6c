"""A result's figures as tables of text, cut to size. Nothing here escapes markup."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from fairchecks._metrics.registry import ALL_METRICS
from fairchecks._records import WORST_FIRST, Group, GroupRate, Result
from fairchecks._report.messages import words
from fairchecks._util.text import fold, plain_text, printable, shorten

_TITLES = {
    "comparisons": "Is it over the limit? The surest gaps, each with its own bounds",
    "subgroups": "The worst subgroups, without their near twins",
    "estimates": "Each estimate of the group's rate less the rest's",
    "significance": "Is there a gap at all? Tests of significance",
}
_MOST_PAIRS = 10
_SUBGROUP = ("subgroup",)
_HEADERS = {"z": "standard deviations", "p_value": "p-value"}


@dataclass(frozen=True)
class GroupTable:
    """One metric's groups as text.

    Attributes:
        header: The columns' titles.
        labels: How many of the first columns name a row. The others hold figures.
        rows: Each group's result and its cells.
        hidden: The number of rows that did not fit.
        left_out: The cells of further rows, for people who are not compared.
    """

    header: tuple[str, ...]
    labels: int
    rows: list[tuple[GroupRate, tuple[str, ...]]]
    hidden: int
    left_out: Sequence[tuple[str, ...]] = ()

    @property
    def lines(self) -> list[tuple[str, ...]]:
        """The cells of all rows."""
        return [*(cells for _, cells in self.rows), *self.left_out]


def by_subgroup(result: Result) -> Result:
    """Name the subgroups of a search in one column, since each has other columns."""
    if "subgroups" not in result.check or result.by == _SUBGROUP:
        return result

    def name(group: Group) -> Group:
        text = " & ".join(f"{column}={words.plain_name([v])}" for column, v in group.items())
        return dict.fromkeys(_SUBGROUP, text or words.EVERYONE)

    return replace(
        result,
        by=_SUBGROUP,
        groups=tuple(replace(row, group=name(row.group)) for row in result.groups),
        excluded=tuple(replace(each, group=name(each.group)) for each in result.excluded),
        tables={
            title: tuple({**r, "group": name(r["group"])} if "group" in r else r for r in rows)
            for title, rows in result.tables.items()
        },
    )


def group_tables(result: Result, most: int) -> list[GroupTable]:
    """Tabulate each metric, from the highest group down, keeping the groups that matter most."""
    result, tables = by_subgroup(result), []
    for metric in dict.fromkeys(row.metric for row in result.groups):
        rows = [row for row in result.groups if row.metric == metric]
        kept = rows if len(rows) <= most else _most_telling(result, rows, most)
        kept = sorted(kept, key=lambda r: (_labels(r)[:-1], r.value is None, -(r.value or 0)))
        labels = [title for title, _ in _labels(rows[0])]
        header = (*labels, ALL_METRICS[metric].display_name, "count", *_versus(result, rows[0]))
        cells = [(row, _cells(result, row)) for row in kept]
        tables.append(GroupTable(header, len(labels), cells, len(rows) - len(kept)))
    return tables


def abridge(result: Result, most: int) -> Result:
    """Keep, for each metric, only the groups that matter most, and the top of each other table."""
    shown = by_subgroup(result)
    kept = {id(row) for table in group_tables(shown, most) for row, _ in table.rows}
    groups = tuple(r for r, own in zip(result.groups, shown.groups, strict=True) if id(own) in kept)
    tables = {t: tuple(_top(t, rows, _size(t, 10 * most))) for t, rows in result.tables.items()}
    return replace(result, groups=groups, tables=tables)


def _size(title: str, most: int) -> int:
    return min(most, _MOST_PAIRS) if title in ("comparisons", "significance") else most


def _top(title: str, rows: Sequence[Mapping[str, Any]], most: int) -> Sequence[Mapping[str, Any]]:
    if title == "significance" and len(rows) > most:
        rows = sorted(rows, key=lambda row: -abs(row["z"]))
    return rows[:most]


def measured_against(result: Result, row: GroupRate) -> GroupRate | None:
    """Find a row's comparison group, unless it is the rest. Others may have the same figure."""
    if "compare" in result.check or ALL_METRICS[row.metric].counterpart:
        return None
    place = row.metric, row.segment, row.positive, 0
    level = [r for r in result.groups if (r.metric, r.segment, r.positive, r.difference) == place]
    reference = result.check.get("reference")
    named = [plain_text(v) for v in (reference if isinstance(reference, list) else [reference])]

    def merit(other: GroupRate) -> tuple[bool, bool, int]:
        values = list(other.group.values())
        is_alike = [v and fold(v) for v in values] == [v and fold(v) for v in named]
        is_named = reference is not None and is_alike
        return is_named, is_named and values == named, other.people or 0

    return max(level, key=merit, default=None)


def _most_telling(result: Result, rows: list[GroupRate], most: int) -> list[GroupRate]:
    """Keep the groups that are furthest off, and the one that the worst is measured against."""

    def distance(row: GroupRate) -> float:
        if result.criterion == "performance":
            return (row.value or 0) * (-1 if "min_value" in result.limit else 1)
        return abs((row.value if row.difference is None else row.difference) or 0)

    def harm(row: GroupRate) -> float:
        is_high = ALL_METRICS[row.metric].harmed_end(result.check.get("favorable")) == "high"
        return (row.difference or 0) if is_high else distance(row)

    findings = words.worst_subgroups(result)
    if found := [row for row in rows if row.verdict == "fail" and row.group in findings]:
        return found[:most]
    pairs = result.tables.get("comparisons", ())
    surest = next(([p["group"], p["against"]] for p in pairs if p["metric"] == rows[0].metric), [])
    ranked = sorted(rows, key=lambda row: (WORST_FIRST.index(row.verdict), -harm(row)))
    ranked[1:] = sorted(ranked[1:], key=lambda row: bool(row.segment) or row.group not in surest)
    other = measured_against(result, ranked[0])
    anchor = [other] if other else []
    return [*anchor, *(row for row in ranked[:most] if row is not other)][:most]


def _labels(row: GroupRate) -> list[tuple[str, str]]:
    named = [row.segment, None if row.positive is None else {"class": row.positive}, row.group]
    return [
        (shorten(printable(" & ".join(each))), words.group_cell(each, whole=True))
        for each in named
        if each
    ]


def _versus(result: Result, row: GroupRate) -> dict[str, str]:
    adjusted = "adjusted " if "within" in result.check else ""
    if "min_ratio" in result.limit:
        return {f"{adjusted}ratio": "" if row.ratio is None else f"{row.ratio:.3f}"}
    if ALL_METRICS[row.metric].is_level or result.criterion == "performance":
        return {}
    return {f"{adjusted}difference": signed(row.difference)}


def signed(difference: float | None) -> str:
    """Show a difference with its sign."""
    text = "" if difference is None else f"{difference:+,.3f}"
    return "0.000" if text[1:] == "0.000" else text


def _cells(result: Result, row: GroupRate) -> tuple[str, ...]:
    figures = words.value(row), words.count(row)
    return (*(cell for _, cell in _labels(row)), *figures, *_versus(result, row).values())


def further_tables(result: Result, most: int) -> list[tuple[str, list[str], list[list[str]], int]]:
    """Return each further table's title, header and rows, and how many rows did not fit."""
    found = by_subgroup(result).tables
    return [further_table(t, rows, _size(t, most)) for t, rows in found.items() if rows]


def further_table(
    title: str, rows: Sequence[Mapping[str, Any]], most: int
) -> tuple[str, list[str], list[list[str]], int]:
    """Return one such table. Of a trend, it is the latest rows that are kept."""
    kept = rows[-most:] if title == "trend" else _top(title, rows, most)
    return (
        _TITLES.get(title) or printable(title.replace("_", " ").capitalize()),
        [_HEADERS.get(key) or printable(key.replace("_", " ")) for key in rows[0]],
        [[_titled_cell(key, row.get(key)) for key in rows[0]] for row in kept],
        len(rows) - len(kept),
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
        return words.group_cell(
            {k: None if v is None else str(v) for k, v in value.items()}, whole=True
        )
    if isinstance(value, list | tuple):
        return shorten(" & ".join(map(_cell, value)))
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        return words.figure(value)
    return "" if value is None else f"{value:,}" if isinstance(value, int) else printable(value)

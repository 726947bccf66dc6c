"""The comparisons of an exported query: which groups meet, and whether each gap fits its limit."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

from fairchecks._limits import as_written
from fairchecks._metrics.base import Confusion, Metric
from fairchecks._metrics.own import OwnMetric
from fairchecks._spec.rule import Rule
from fairchecks._sql_export.steps import Steps, double, number_in
from fairchecks._util.caps import EXACT_BELOW, INEXACT_SLACK
from fairchecks._util.text import as_number


def add_pairs(
    steps: Steps,
    rule: Rule,
    keys: list[str],
    kept: str,
    is_reference: str,
    more_terms: Mapping[str, str] | None = None,
    within: str = "",
) -> str:
    """Add the comparisons: for each metric, the part and whole of `own` and of `other`.

    `more_terms` are further sums for each side. Groups meet only where the column `within` agrees.
    """
    terms = {}
    for index, metric in enumerate(rule.metrics):
        terms[f"part{index}"], terms[f"whole{index}"] = _fraction(metric)
    terms |= more_terms or {}
    columns = [f"{term} AS {name}" for name, term in terms.items()]
    if rule.reference:
        columns.append(f"CASE WHEN {is_reference} THEN 1 ELSE 0 END AS is_reference")
    owner, prefix = ([*keys, within], f"{within}_") if within else (keys, "")
    rates = steps.add(f"{prefix}rates", f"SELECT {', '.join([*owner, *columns])} FROM {kept}")
    partition, source = f"PARTITION BY a.{within}" if within else "", f"{rates} AS a"
    if rule.compare == "rest":
        # Subtracting a group from the total would lose light groups beside a heavy one.
        order = ", ".join(f"a.{key}" for key in keys)
        frames = ("UNBOUNDED PRECEDING AND 1 PRECEDING", "1 FOLLOWING AND UNBOUNDED FOLLOWING")
        other = " + ".join(
            f"COALESCE(SUM(a.{{0}}) OVER ({partition} ORDER BY {order} ROWS BETWEEN {frame}), 0)"
            for frame in frames
        )
    elif rule.compare == "overall":
        other = f"SUM(a.{{0}}) OVER ({partition})"
    else:
        other = "b.{0}"
        source += (
            f" JOIN {rates} AS b ON a.{within} = b.{within}"
            if within
            else f" CROSS JOIN {rates} AS b"
        )
        source += " WHERE a.is_reference = 0 AND b.is_reference = 1" if rule.reference else ""
    sides = [f"a.{name} AS own_{name}, {other.format(name)} AS other_{name}" for name in terms]
    names = [f"a.{name} AS {name}" for name in owner]
    return steps.add(f"{prefix}pairs", f"SELECT {', '.join([*names, *sides])} FROM {source}")


def cell_sum(cells: Iterable[Confusion], suffix: str = "") -> str:
    """Add up a group's columns for some cells of its confusion matrix."""
    return " + ".join(cell.name.lower() + suffix for cell in cells)


class WeightedCells(NamedTuple):
    """Cells that a metric does not tell apart, with their weights in its two sums."""

    cells: tuple[Confusion, ...]
    numerator: int
    denominator: int


def weighted_cells(metric: Metric) -> list[WeightedCells]:
    """Write a metric as a ratio of two sums. The weights are whole, so that counts stay exact."""
    if metric.share:
        part, whole, doubled = metric.share
        others = tuple(cell for cell in whole if cell not in part)
        return [WeightedCells(part, 1 + doubled, 1 + doubled), WeightedCells(others, 0, 1)]
    assert isinstance(metric, OwnMetric)  # any other metric has been refused
    return [WeightedCells(tuple(cells), *metric._of_cell[cells[0]]) for cells in metric.outcomes]


def _fraction(metric: Metric) -> tuple[str, str]:
    def total(weights: Iterable[tuple[tuple[Confusion, ...], int]]) -> str:
        return " + ".join(
            cell_sum(cells) if weight == 1 else f"({weight}) * ({cell_sum(cells)})"
            for cells, weight in weights
            if weight
        )

    cells, numerators, denominators = zip(*weighted_cells(metric), strict=True)
    return total(zip(cells, numerators, strict=True)), total(zip(cells, denominators, strict=True))


def breaks_limit(rule: Rule, index: int) -> str:
    """Give 1 for a comparison whose gap in one of the metrics is too wide, and otherwise 0."""
    # A null, which some engines give for an overflow, falls to ELSE and so counts as outside.
    fits = f"NOT ({is_defined(rule, index)}) OR {_is_within(rule, index)}"
    return f"CASE WHEN {fits} THEN 0 ELSE 1 END"


def is_defined(rule: Rule, index: int) -> str:
    """Whether a comparison has a gap in one of the metrics, and not 0/0."""
    rates = f"own_whole{index} > 0 AND other_whole{index} > 0"
    return f"{rates} AND own_part{index} + other_part{index} > 0" if rule.limit.is_ratio else rates


def sides_of(rule: Rule, index: int) -> list[tuple[str, str]]:
    """Return each side that may not lie too far above another in a metric, with that other."""
    below, above = ("other", "own"), ("own", "other")
    # Where every pair is compared, each stands in both orders already.
    direction = "below" if rule.is_among_all_pairs else rule.direction_of(rule.metrics[index])
    return {"below": [below], "above": [above], "both": [below, above]}[direction]


def _is_within(rule: Rule, index: int) -> str:
    terms = {side: (f"{side}_part{index}", f"{side}_whole{index}") for side in ("own", "other")}
    fits = (_gap_fits(rule, terms[high], terms[low]) for high, low in sides_of(rule, index))
    return f"({' AND '.join(fits)})"


def _gap_fits(rule: Rule, high: tuple[str, str], low: tuple[str, str]) -> str:
    if rule.weight:
        above, below = (f"({part} / NULLIF({whole}, 0))" for part, whole in (high, low))
        if rule.limit.is_ratio:
            return f"{below} >= {above} * {double(rule.limit.given_value - INEXACT_SLACK)}"
        slack = f"ABS{above} * {double(INEXACT_SLACK)}"
        return f"{above} - {below} <= {double(rule.limit.given_value)} + {slack}"
    # Whole numbers, multiplied out, so that a gap exactly at the limit passes.
    top, bottom = as_written(rule.limit.given_value).as_integer_ratio()
    above, below = f"{high[0]} * {low[1]}", f"{low[0]} * {high[1]}"
    if rule.limit.is_ratio:
        return f"{below} * {bottom} >= {above} * {top}"
    return f"({above} - {below}) * {bottom} <= {high[1]} * {low[1]} * {top}"


def is_group(
    steps: Steps, rule: Rule, keys: list[str], group: tuple[str, ...], texts: Collection[str]
) -> str:
    """Whether a row is of a group that the check names. `texts` are known to hold text."""
    tests = []
    for key, column, value in zip(keys, rule.by, group, strict=True):
        condition = f"{key} = {steps.text(value)}"
        number = None if column in texts else as_number(value)
        # A fraction goes by its spelling, as 1.10 may be another group than 1.1.
        if number is not None and abs(number) < EXACT_BELOW and number == int(number):
            # Engines spell the number 1 as 1, 1.0 or 1.000.
            condition = f"({condition} OR {number_in(f'LOWER({key})')} = {double(number)})"
        tests.append(condition)
    return " AND ".join(tests)

"""Every count of people that a report states or implies, by group."""

from __future__ import annotations

import bisect
import itertools
import math
from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping
from functools import cache
from typing import TYPE_CHECKING, Any

import numpy as np

from fairchecks._metrics.confusion import EVERYONE, Cell
from fairchecks._metrics.registry import ALL_METRICS
from fairchecks._records import Exclusion, GroupRate
from fairchecks._report.redaction.suppression import PEOPLE, Unit
from fairchecks._stats.estimates import BINOMIAL, Estimates

if TYPE_CHECKING:
    from fairchecks._report.report import Report

_Cells = frozenset[Cell]
_Row = tuple[Mapping[str, Any], GroupRate]
_ALL_SUMS = [frozenset(c) for size in (1, 2, 3, 4) for c in itertools.combinations(Cell, size)]


def unit_of(row: GroupRate | Exclusion) -> Unit:
    """Return the people whom a row is about."""
    return frozenset({**(row.segment or {}), **row.group}.items())


def find_counts(report: Report) -> dict[Unit, dict[Hashable, float]]:
    """Return each group's counts, under keys that mean the same for every group."""
    results = [result for result in report.results if "subgroups" not in result.check]
    rows = [(result.check, row) for result in results for row in result.groups]
    for conflict in report.conflicts:
        checks = [result.check for result in report.results if result.name in conflict.checks]
        rows += itertools.product(checks, conflict.base_rates)
    counts = count_rows(rows, [each for result in results for each in result.excluded])
    # Many rows may be those of a few people.
    for entry in (e for result in results for e in result.tables.get("clusters", ())):
        own = counts[frozenset({**entry.get("segment", {}), **entry["group"]}.items())]
        own["clusters"] = min(
            own.get("clusters", math.inf), entry["effective_clusters"] or math.inf
        )
    return counts


def count_rows(
    rows: Iterable[_Row], excluded: Iterable[Exclusion]
) -> dict[Unit, dict[Hashable, float]]:
    """Do the same for some rows, each with the options of its check."""
    by_unit: dict[Unit, list[_Row]] = defaultdict(list)
    for check, row in rows:
        by_unit[unit_of(row)].append((check, row))
    counts = {unit: _stated(own) | _combined(own) for unit, own in by_unit.items()}
    for each in excluded:
        own, size = counts.setdefault(unit_of(each), {}), each.people or 0
        own[each.reason] = min(own.get(each.reason, size), size)
        own.setdefault(PEOPLE, size)
    return counts


def _label(check: Mapping[str, Any]) -> str:
    return repr(
        [
            check.get("label"),
            check.get("label_cutoff"),
            check.get("positive_label", check.get("positive")),
        ]
    )


def _decision(check: Mapping[str, Any]) -> str:
    named = ("prediction", "positive") if "prediction" in check else ("score", "cutoff")
    return repr([*map(check.get, ("rank", "top") if "rank" in check else named)])


def sides_of(check: Mapping[str, Any], row: GroupRate) -> dict[Hashable, float]:
    """Return the people on each side of a row's rate, under keys that hold for any filter."""
    key = row.metric, _label(check), _decision(check), row.positive
    people, whole = row.people or 0, row.denominator or 0
    if row.numerator is None and (ones := _ones_behind(check, row)) is not None:
        return {(key, PEOPLE): people, (key, "part"): ones, (key, "rest"): people - ones}
    if row.numerator is None or not whole:
        return {(key, PEOPLE): people}
    scale = people / whole if "weight" in check else 1
    sides = {PEOPLE: people, "part": row.numerator * scale, "rest": (whole - row.numerator) * scale}
    return {(key, side): count for side, count in sides.items()}


def _least_step(numbers: Iterable[float]) -> float:
    return float(min(np.diff(sorted(set(numbers))), default=0))


def _stated(rows: list[_Row]) -> dict[Hashable, float]:
    """Return each row's counts, and the differences between rows that count some of the same."""
    sizes: dict[str, list[int]] = defaultdict(list)
    for check, row in rows:
        sizes[repr(check.get("where"))].append(row.people or 0)
    counts: dict[Hashable, float] = {PEOPLE: max(map(max, sizes.values()))}
    for where, own in sizes.items():  # checks may leave out different people
        counts[where, PEOPLE], counts[where, "left out"] = max(own), _least_step(own)
    classes: dict[Hashable, dict[str, float]] = defaultdict(dict)
    cutoffs: dict[Hashable, list[float]] = defaultdict(list)
    for check, row in rows:
        where, whole = repr(check.get("where")), row.denominator or 0
        key = row.metric, _label(check), _decision(check), check.get("weight"), where
        if row.numerator is None:
            counts[key] = whole
            if (ones := _ones_behind(check, row)) is not None:
                counts[key, "ones"], counts[key, "others"] = ones, (row.people or 0) - ones
            if ALL_METRICS[row.metric].size_per_rare_label:
                counts[key, row.positive, "rarer label"] = _rarer_label(check, row)
            continue
        # Weights are no counts, but the share says about how many people stand on each side.
        scale = (row.people or 0) / whole if "weight" in check and whole else 1
        share = ALL_METRICS[row.metric].share
        part = row.numerator * scale / (2 if share and share.doubled else 1)
        counts[key, row.positive] = part
        counts[key, row.positive, "others"] = (whole - row.numerator) * scale
        if row.positive is not None and row.metric in ("selection_rate", "prevalence"):
            classes[key, row.people][row.positive] = part
        if "cutoff" in check:
            cutoffs[row.metric, where, check["score"]].append(part)
        if "top" in check:
            cutoffs[row.metric, where, check["rank"]].append(part)
        # One cutoff of the label may take in a few more people than another.
        cutoffs[row.metric, where, _decision(check), row.positive].append(part)
        cutoffs[row.metric, where, _decision(check), row.positive, "others"].append(
            (whole - row.numerator) * scale
        )
    for (key, size), parts in classes.items():  # type: ignore[misc]
        counts[key, "other classes"] = round(size - sum(parts.values()), 6)  # type: ignore[has-type]
    return counts | {(key, "between"): _least_step(parts) for key, parts in cutoffs.items()}


def _ones_behind(check: Mapping[str, Any], row: GroupRate) -> int | None:
    """Return the count that a mean tells, if it could be one of zeros and ones."""
    metric = ALL_METRICS[row.metric]
    if row.value is None or abs(row.value) > 1 or not (metric.is_mean or "probabilities" in check):
        return None
    total = abs(row.value) * (row.people or 0)
    is_estimate = check.keys() & {"weight", "probabilities"}
    return round(total) if is_estimate or abs(total - round(total)) < 1e-6 else None


def _rarer_label(check: Mapping[str, Any], row: GroupRate) -> int:
    """Work out from the width of a confidence interval how many people have the rarer label."""
    if row.value is None or row.lower is None or row.upper is None:
        return 0
    value, width = np.array([row.value]), row.upper - row.lower + 1e-9
    factor, one = ALL_METRICS[row.metric].size_per_rare_label, np.ones(1)

    def is_narrower(people: int) -> bool:
        estimates = Estimates(BINOMIAL, value, one, one, one * people * factor, one * 0)
        _, down, up = estimates.margins(1 - check.get("confidence", 0.95))
        return bool(down + up <= width)

    return 1 + bisect.bisect_left(range(1, row.people or 1), True, key=is_narrower)


def _combined(rows: list[_Row]) -> dict[Hashable, float]:
    """Return the sums of each confusion matrix that follow from several checks together."""
    rows = [
        (check, row)
        for check, row in rows
        if ALL_METRICS[row.metric].share and "weight" not in check
    ]
    labels = {_label(check) for check, row in rows if ALL_METRICS[row.metric].needs_label}
    decisions = {_decision(c) for c, row in rows if ALL_METRICS[row.metric].needs_decision}
    known: dict[tuple[Hashable, int | None], dict[_Cells, float]] = defaultdict(dict)
    for check, row in rows:
        metric = ALL_METRICS[row.metric]
        share = metric.share
        assert share is not None
        part = (row.numerator or 0) / (2 if share.doubled else 1)
        whole = (row.denominator or 0) - part * share.doubled
        sums = {share.part: part, share.whole: whole, EVERYONE: row.people or 0}
        # A metric that ignores the label or the decision belongs to the matrix of each.
        for label, decision in itertools.product(
            [_label(check)] if metric.needs_label else labels or [""],
            [_decision(check)] if metric.needs_decision else decisions or [""],
        ):
            matrix = known[(label, decision, row.positive), row.people]
            matrix |= {frozenset(cells): number for cells, number in sums.items()}
    return {
        (matrix, cells): round(weights @ list(stated.values()))
        for (matrix, _), stated in known.items()
        for cells, weights in _implied(tuple(stated))
    }


@cache
def _implied(stated: tuple[_Cells, ...]) -> list[tuple[_Cells, Any]]:
    """Find the sums of a confusion matrix that follow from some stated ones, and how."""
    system = np.array([[cell in cells for cells in stated] for cell in Cell], dtype=np.float64)
    wanted = np.array([[cell in cells for cells in _ALL_SUMS] for cell in Cell], dtype=np.float64)
    weights = np.linalg.lstsq(system, wanted, rcond=None)[0]
    follows = abs(system @ weights - wanted).max(axis=0) < 1e-9
    return list(itertools.compress(zip(_ALL_SUMS, weights.T, strict=True), follows))

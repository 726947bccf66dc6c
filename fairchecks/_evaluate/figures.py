"""From judged gaps to the figures of a result."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from fairchecks._evaluate.gaps import Gaps
from fairchecks._evaluate.population import Population
from fairchecks._report import GroupRate, Observed
from fairchecks._spec.rule import Rule
from fairchecks._stats.arms import UNBOUNDED, Floats, divide


def observed(rule: Rule, gaps: Sequence[Gaps]) -> Observed:
    """Give the worst gap and its bounds."""
    scale = gaps[0].scale
    widest = scale.widest if rule.is_ratio or rule.metrics[0].is_bounded else math.inf

    def worst(values: list[Floats]) -> float | None:
        gap = np.concatenate(values)
        found = abs(float(np.clip(gap.max(), scale.none, widest))) if len(gap) else math.nan
        return found if found < UNBOUNDED / 10 else None

    most = [each.most.gap for each in gaps]
    if sum(map(len, most)) and any(each.undefined.any() or each.doubtful.any() for each in gaps):
        most.append(np.array([widest]))  # what could not be measured could be anything
    lower, upper = (worst([each.least.gap for each in gaps]), worst(most))[:: scale.sign]
    return Observed(worst([_snapped(each) for each in gaps]), lower, upper)


def _snapped(gaps: Gaps) -> Floats:
    """Keep rounding from showing a gap that meets the limit, such as 0.55 - 0.5, as beyond it."""
    gap = gaps.observed.gap
    beyond = np.nextafter(gaps.limit, np.inf)
    return np.where(gaps.outside, np.maximum(gap, beyond), np.minimum(gap, gaps.limit))


def group_rates(rule: Rule, population: Population, gaps: Gaps) -> Iterator[GroupRate]:
    """Give each group's row."""
    contrast, shown = gaps.contrast, gaps.contrast.shown
    difference, ratio = _against_yardsticks(rule, gaps)
    open_ = gaps.undefined | gaps.unsettled | gaps.doubtful | np.isnan(difference)
    verdicts = np.select([gaps.failing, open_], ["fail", "inconclusive"], "pass").tolist()
    nothing = np.full(gaps.groups, np.nan)
    figures = [
        [number if math.isfinite(number) else None for number in column.tolist()]
        for column in (
            shown.value,
            nothing if rule.is_level else difference,
            nothing if rule.is_level or shown.span[0] < 0 else ratio,
            *gaps.own_bounds(),
        )
    ]
    kind = np.float64 if rule.weight else np.int64
    tops = (
        shown.numerator.astype(kind).tolist() if contrast.metric.is_count else [None] * gaps.groups
    )
    bottoms = (
        (shown.denominator if contrast.metric.is_count else shown.people).astype(kind).tolist()
    )
    people = population.counted(population.table.cells.people).astype(np.int64).tolist()
    for group, value, differs, times, lower, upper, top, bottom, size, verdict in zip(
        population.ids, *figures, tops, bottoms, people, verdicts, strict=True
    ):
        named, metric = dict(zip(rule.by, group, strict=True)), contrast.metric.name
        place = population.segment, contrast.positive
        yield GroupRate(
            named, metric, value, top, bottom, differs, times, size, verdict, *place, lower, upper
        )


def _against_yardsticks(rule: Rule, gaps: Gaps) -> tuple[Floats, Floats]:
    """Set each group against its yardstick or, of several, the one that it is furthest under."""
    contrast, values = gaps.contrast, gaps.sides.value
    own, other = np.full((2, gaps.groups), np.nan)
    # A yardstick is shown against itself.
    sides = np.concatenate([contrast.other, contrast.own])
    against = np.concatenate([contrast.other, contrast.other])
    if rule.compare == "pairs" and rule.reference is None and not (rule.is_level or rule.features):
        order = np.argsort(
            np.nan_to_num(values[against] - values[sides], nan=-np.inf), kind="stable"
        )
        sides, against = sides[order], against[order]
    named = contrast.group_of[sides] >= 0
    own[contrast.group_of[sides[named]]] = values[sides[named]]
    other[contrast.group_of[sides[named]]] = values[against[named]]
    return own - other, divide(own, other)


def strict(row: dict[str, Any]) -> dict[str, Any]:
    """Turn a table's undefined numbers into None."""
    return {k: None if isinstance(v, float) and not math.isfinite(v) else v for k, v in row.items()}

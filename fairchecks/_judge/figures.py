"""From judged gaps to the figures of a result."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import fields
from typing import Any

import numpy as np

from fairchecks._judge.gaps import Gaps
from fairchecks._judge.population import Population
from fairchecks._metrics.sample import GroupId, named
from fairchecks._records import GroupRate, Observed
from fairchecks._spec.rule import Rule
from fairchecks._stats.estimates import UNBOUNDED
from fairchecks._stats.gaps import DIFFERENCE, RATIO
from fairchecks._util.arrays import Floats, divide, has_any, largest

_VERDICTS = np.array(["pass", "inconclusive", "fail"], dtype=object)


def observed(rule: Rule, gaps: Sequence[Gaps]) -> Observed:
    """Return the worst gap and its bounds."""
    most = [each.most.gap for each in gaps]
    if sum(map(len, most)) and any(
        has_any(each.undefined) or has_any(each.doubtful) for each in gaps
    ):
        most.append(np.array([math.inf]))  # what could not be measured could be anything
    bounds = _worst(rule, [each.least.gap for each in gaps]), _worst(rule, most)
    return Observed(worst_gap(rule, gaps), *bounds[:: -1 if rule.is_floor else 1])


def of_comparison(gaps: Gaps, gap: float, least: float, most: float, is_outside: bool) -> Observed:
    """Return one comparison's gap and bounds, as users see them."""
    rule, beyond = gaps.rule, math.nextafter(gaps.limit, math.inf)
    gap = max(gap, beyond) if is_outside else min(gap, gaps.limit)
    value, *bounds = (_shown(rule, each) for each in (gap, least, most))
    return Observed(value, *bounds[:: -1 if rule.is_floor else 1])


def worst_gap(rule: Rule, gaps: Sequence[Gaps]) -> float | None:
    """Return the worst observed gap, which takes no bounds."""
    return _worst(rule, [_snapped(each) for each in gaps])


def _worst(rule: Rule, values: list[Floats]) -> float | None:
    gap = np.concatenate(values)
    return _shown(rule, largest(gap)) if len(gap) else None


def _shown(rule: Rule, gap: float) -> float | None:
    scale = RATIO if rule.is_ratio else DIFFERENCE
    widest = scale.widest if rule.is_ratio or rule.metric.is_bounded else math.inf
    if rule.check.criterion == "performance":  # the group's own figure
        least, most = rule.metric.span
        level = min(max(-gap if rule.is_floor else gap, least), most)
        return level + 0.0 if abs(level) < UNBOUNDED / 10 else None
    if rule.listed_groups:  # every listed group may lie above its expected share
        return abs(min(gap, widest)) if gap > -UNBOUNDED else None
    found = abs(min(max(gap, scale.none), widest))
    return found if found < UNBOUNDED / 10 else None


def _snapped(gaps: Gaps) -> Floats:
    """Keep rounding from showing a gap that meets the limit, such as 0.55 - 0.5, as beyond it."""
    gap = gaps.observed.gap
    beyond = math.nextafter(gaps.limit, math.inf)
    return np.where(gaps.outside, np.maximum(gap, beyond), np.minimum(gap, gaps.limit))


def group_rates(rule: Rule, population: Population, gaps: Gaps) -> list[GroupRate]:
    """Return each group's row."""
    contrast, shown, groups = gaps.contrast, gaps.contrast.shown, gaps.groups
    difference, ratio = _against_comparison_groups(rule, gaps)
    failing, unsettled = gaps.marked
    open_ = (
        gaps.undefined
        | unsettled
        | gaps.doubtful
        | (np.isnan(difference) & (not rule.listed_groups))
    )
    lower, upper = gaps.own_bounds()
    kind, is_count = np.float64 if rule.weight else np.int64, contrast.metric.is_count
    nothing = [None] * groups
    columns = {
        "group": _named(rule, population.ids),
        "metric": [contrast.metric.name] * groups,
        "value": _finite(shown.value),
        "numerator": shown.numerator.astype(kind).tolist() if is_count else nothing,
        "denominator": (shown.denominator if is_count else shown.people).astype(kind).tolist(),
        "difference": nothing if rule.is_level else _finite(difference),
        "ratio": nothing if rule.is_level or shown.span[0] < 0 else _finite(ratio),
        "people": population.people.astype(np.int64).tolist(),
        "verdict": _VERDICTS[np.where(failing, 2, open_)].tolist(),
        "segment": [population.segment] * groups,
        "positive": [contrast.positive] * groups,
        "lower": _finite(lower),
        "upper": _finite(upper),
    }
    return list(map(GroupRate, *(columns[field.name] for field in fields(GroupRate))))


def _named(rule: Rule, ids: Sequence[GroupId]) -> list[dict[str, str | None]]:
    first, *others = columns = rule.group_columns
    return [named(columns, group) for group in ids] if others else [{first: v} for (v,) in ids]


def _finite(numbers: Floats) -> list[float | None]:
    found: list[float | None] = numbers.tolist()
    for at in (~np.isfinite(numbers)).nonzero()[0].tolist():
        found[at] = None
    return found


def _against_comparison_groups(rule: Rule, gaps: Gaps) -> tuple[Floats, Floats]:
    """Set each group against its comparison group: of several, the one furthest above it."""
    contrast, values = gaps.contrast, gaps.sides.value
    if contrast.any_pair and len(contrast.other):
        highest = values[contrast.other[0]]
        return values - highest, divide(values, highest)
    own, other = np.full((2, gaps.groups), np.nan)
    # A comparison group is shown against itself.
    sides = np.concatenate([contrast.other, contrast.own])
    against = np.concatenate([contrast.other, contrast.other])
    if rule.compare == "pairs" and not (rule.reference or rule.metric.limit or rule.is_level):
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

"""Bounds on the gap between two groups, by the method of variance estimates recovery (MOVER).

Differences and ratios share one scale, on which larger is worse: a difference is high - low, and
a ratio is -(low / high). `high` and `low` are roles, so either may hold the larger value.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from fairchecks._stats.clusters import Correlations
from fairchecks._stats.estimates import Margins
from fairchecks._util.arrays import Floats, Indices, divide

# It takes the high sides, the low sides and their correlations.
Bound = Callable[[Margins, Margins, Floats | None], Floats]

_FEW_GROUPS = 32
_PAIRS_AT_ONCE = 1 << 15


@dataclass(frozen=True)
class Scale:
    """A way to measure gaps.

    Attributes:
        observed: The gap between a high and a low value. A ratio of 0 to 0 is NaN.
        least: The lower bound, which can prove a failure.
        most: The upper bound, which can prove a pass.
        none: The gap between equal values.
        widest: The widest gap that two rates can have.
        sign: Turns a gap on this scale into the figure that users see, and back.
    """

    observed: Callable[[Floats, Floats], Floats]
    least: Bound
    most: Bound
    none: float
    widest: float
    sign: int


@np.errstate(over="ignore", invalid="ignore")  # a mean of one person has endless margins
def _least_ratio(top: Margins, bottom: Margins, r: Floats | None) -> Floats:
    """The lower bound of top / bottom, in the form that needs no case for its signs."""
    a = (top.value - top.down) * (top.value + top.down)
    b = (bottom.value - bottom.up) * (bottom.value + bottom.up)
    c = top.value * bottom.value
    c = c if r is None else c - r * top.down * bottom.up
    return np.where(a > 0, divide(a, c + np.sqrt(np.maximum(c * c - a * b, 0))), 0.0)


def combined(one: Floats, other: Floats, r: Floats | None) -> Floats:
    """Combine two margins. Their squares fit a float, so this need not be the slower `hypot`."""
    squares = one * one + other * other
    return np.sqrt(squares if r is None else np.maximum(squares - 2 * r * one * other, 0))


DIFFERENCE = Scale(
    observed=lambda high, low: high - low,
    least=lambda high, low, r: high.value - low.value - combined(high.down, low.up, r),
    most=lambda high, low, r: high.value - low.value + combined(high.up, low.down, r),
    none=0.0,
    widest=1.0,
    sign=1,
)
RATIO = Scale(
    observed=lambda high, low: -divide(low, high),
    least=lambda high, low, r: -1 / np.maximum(1, _least_ratio(high, low, r)),
    most=lambda high, low, r: -_least_ratio(low, high, r),
    none=-1.0,
    widest=0.0,
    sign=-1,
)
# A share may lie above the one that is expected of it, so its ratio is not cut at 1.
RATIO_TO_EXPECTED = replace(RATIO, least=lambda high, low, r: -1 / _least_ratio(high, low, r))


def against_all(
    bound: Bound,
    margins: Margins,
    merit: Floats,
    correlations: Correlations | None,
    *,
    as_high: bool = False,
) -> tuple[Floats, Indices]:
    """Return each group's largest bound as the low side of a pair, and the high side of that pair.

    A bound grows with the high side's value and with its `merit`: its upper margin for the upper
    bound, or minus its lower margin for the lower. So the best partner lies on the first Pareto
    layer of the two, or on the second where a group would be its own partner. Correlations belong
    to pairs, so with those every pair is tried. With `as_high`, the roles are the other way round.
    """
    if as_high:
        return _against_all(
            lambda a, b, r: bound(b, a, r), margins, -margins.value, merit, correlations
        )
    return _against_all(bound, margins, margins.value, merit, correlations)


def _against_all(
    bound: Bound, margins: Margins, rank: Floats, merit: Floats, correlations: Correlations | None
) -> tuple[Floats, Indices]:
    value, down, up = margins
    low = Margins(value[:, np.newaxis], down[:, np.newaxis], up[:, np.newaxis])
    groups = np.arange(len(merit))
    if len(groups) <= _FEW_GROUPS and not correlations:
        bounds = bound(margins, low, None)
        bounds[groups, groups] = -np.inf
        partner = bounds.argmax(axis=1)
        return bounds[groups, partner], partner
    partners = groups if correlations else _two_layers(rank, merit)
    high = margins.take(partners)
    worst, partner = np.empty(len(groups)), np.empty_like(groups)
    step = max(1, _PAIRS_AT_ONCE // len(partners))
    for start in range(0, len(groups), step):
        rows = groups[start : start + step]
        r = correlations and correlations.between(rows[:, np.newaxis], partners[np.newaxis])
        bounds = bound(high, low.take(rows), r)
        bounds[rows[:, np.newaxis] == partners] = -np.inf
        worst[rows], partner[rows] = bounds.max(axis=1), partners[bounds.argmax(axis=1)]
    return worst, partner


def _two_layers(first: Floats, second: Floats) -> Indices:
    order = np.argsort(-first, kind="stable")
    layers = []
    for _ in range(2):
        values = second[order]
        best_before = np.concatenate([[-np.inf], np.maximum.accumulate(values)])[:-1]
        layers.append(order[values > best_before])
        order = order[values <= best_before]
    return np.concatenate(layers)

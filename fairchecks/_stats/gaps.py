"""Bounds on the gap between two groups, by the method of variance estimates recovery (MOVER).

Differences and ratios share one scale, on which larger is worse: a difference is high - low, and
a ratio is -(low / high). `high` and `low` are roles, so either may hold the larger value.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from fairchecks._stats.estimates import Margins
from fairchecks._util.arrays import Floats, Indices, divide

Bound = Callable[[Margins, Margins], Floats]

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
def _least_ratio(top: Margins, bottom: Margins) -> Floats:
    """The lower bound of top / bottom, in the form that needs no case for its signs."""
    a = (top.value - top.down) * (top.value + top.down)
    b = (bottom.value - bottom.up) * (bottom.value + bottom.up)
    c = top.value * bottom.value
    return np.where(a > 0, divide(a, c + np.sqrt(np.maximum(c * c - a * b, 0))), 0.0)


def _both(one: Floats, other: Floats) -> Floats:
    """Combine two margins. Their squares fit a float, so this need not be the slower `hypot`."""
    return np.sqrt(one * one + other * other)


DIFFERENCE = Scale(
    observed=lambda high, low: high - low,
    least=lambda high, low: high.value - low.value - _both(high.down, low.up),
    most=lambda high, low: high.value - low.value + _both(high.up, low.down),
    none=0.0,
    widest=1.0,
    sign=1,
)
RATIO = Scale(
    observed=lambda high, low: -divide(low, high),
    least=lambda high, low: -1 / np.maximum(1, _least_ratio(high, low)),
    most=lambda high, low: -_least_ratio(low, high),
    none=-1.0,
    widest=0.0,
    sign=-1,
)


def against_all(bound: Bound, margins: Margins, merit: Floats) -> tuple[Floats, Indices]:
    """Return each group's largest bound as the low side of a pair, and the high side of that pair.

    A bound grows with the high side's value and with its `merit`: its upper margin for the upper
    bound, or minus its lower margin for the lower. So the best partner lies on the first Pareto
    layer of the two, or on the second where a group would be its own partner.
    """
    value, down, up = margins
    low = Margins(value[:, np.newaxis], down[:, np.newaxis], up[:, np.newaxis])
    groups = np.arange(len(merit))
    if len(groups) <= _FEW_GROUPS:
        bounds = bound(margins, low)
        bounds[groups, groups] = -np.inf
        partner = bounds.argmax(axis=1)
        return bounds[groups, partner], partner
    partners = _two_layers(value, merit)
    high = margins.take(partners)
    worst, partner = np.empty(len(groups)), np.empty_like(groups)
    step = max(1, _PAIRS_AT_ONCE // len(partners))
    for start in range(0, len(groups), step):
        rows = groups[start : start + step]
        bounds = bound(high, low.take(rows))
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

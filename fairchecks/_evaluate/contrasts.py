"""Which figure is set against which."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from fairchecks._spec.metrics import Metric
from fairchecks._spec.rule import Rule
from fairchecks._stats.arms import Estimates, Flags, Indices


@dataclass(frozen=True)
class Contrast:
    """The comparisons of the groups on one metric.

    Attributes:
        metric: The metric.
        shown: Each group's figure, as the report gives it.
        sides: The figures that are compared.
        group_of: For each side, its group, or -1 for a side such as the rest.
        own: For each comparison, the side that answers for it.
        other: For each comparison, the side that it is measured against.
        direction: Whether `own` may not lie too far `below` the other, `above` it, or `both`.
        chances: The number of ways in which chance could fail the metric.
        any_pair: Whether `other` is the highest group, standing in for every other group.
        other_name: What a side that is no group is called.
        doubtful: For each comparison, whether its sides have too little in common to be judged.
        positive: The class that counts as positive, in a check of several.
    """

    metric: Metric
    shown: Estimates
    sides: Estimates
    group_of: Indices
    own: Indices
    other: Indices
    direction: str
    chances: int
    any_pair: bool = False
    other_name: str = "the rest"
    doubtful: Flags | None = None
    positive: str | None = None


class Obstacle(NamedTuple):
    """A reason's code, and its explanation."""

    reason: str
    message: str


@dataclass
class Measured:
    """All that was measured of one population.

    Attributes:
        contrasts: One for each metric and class.
        details: Tables for the report.
        notes: Sentences for the report.
        doubt: Why the figures cannot support a pass, if they cannot.
        lead: What the message adds, whatever the verdict.
    """

    contrasts: list[Contrast] = field(default_factory=list)
    details: dict[str, list[dict[str, Any]]] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    doubt: Obstacle | None = None
    lead: str = ""


def chances(rule: Rule, groups: int) -> int:
    """Count the comparisons of a gap check, each way round."""
    k = max(groups, 2)
    return 2 * k if rule.compare == "rest" else 2 * (k - 1) if rule.reference else k * (k - 1)


def between_groups(
    rule: Rule, metric: Metric, sides: Estimates, groups: int, reference: int | None
) -> Contrast:
    """Compare as the rule says. For `rest`, the groups' sides are followed by their rests'."""
    each = np.arange(groups)
    if rule.compare == "rest":
        return against_own(metric, sides, rule.direction, chances(rule, groups))
    any_pair = rule.reference is None
    yardstick = _highest(sides) if any_pair else reference
    own = each[:0] if yardstick is None else each[each != yardstick]
    other = np.full(len(own), yardstick or 0)
    direction = "below" if any_pair else rule.direction
    return Contrast(
        metric, sides, sides, each, own, other, direction, chances(rule, groups), any_pair
    )


def against_own(metric: Metric, sides: Estimates, direction: str, chances: int) -> Contrast:
    """Compare each group, in the first half of the sides, with its match in the second half."""
    own = np.arange(len(sides.mass) // 2)
    group_of = np.concatenate([own, np.full_like(own, -1)])
    return Contrast(
        metric, sides.take(own), sides, group_of, own, own + len(own), direction, chances
    )


def against_zero(metric: Metric, levels: Estimates) -> Contrast:
    """Hold each group's own figure to the limit, as a gap to a zero that is certain."""
    zeros, ones = np.zeros_like(levels.mass), np.ones_like(levels.mass)
    zero = Estimates(levels.law, zeros, ones, ones, ones * 1e18, zeros, exact=True)
    return against_own(metric, Estimates.join([levels, zero]), "above", max(len(zeros), 1))


def _highest(sides: Estimates) -> int | None:
    """Find the highest group. Of several, the largest is the surest yardstick."""
    tied = (sides.value == np.fmax.reduce(sides.value, initial=np.nan)).nonzero()[0].tolist()
    if len(tied) < 2:
        return int(tied[0]) if tied else None
    # Fractions of counts this small round to the same float only if they are equal.
    if sides.exact and sides.denominator[tied].max() < 2**26:
        return int(tied[sides.people[tied].argmax()])
    return int(max(tied, key=lambda at: (sides.fraction(at), sides.people[at])))

"""The gaps in one metric, their bounds, and how each stands to the limit."""

from __future__ import annotations

from fractions import Fraction
from functools import cached_property
from typing import NamedTuple

import numpy as np

from fairchecks._evaluate.population import Flags
from fairchecks._evaluate.rates import Rates
from fairchecks._spec.rule import Rule, as_written
from fairchecks._stats.arms import Arms, Floats, Indices
from fairchecks._stats.gaps import DIFFERENCE, RATIO, Bound, against_all

DEFAULT_CONFIDENCE = 0.95
_WEIGHTED_SLACK = 1e-12
# Floats decide further from the limit than this, and exact fractions decide nearer.
_NEAR = 1e-9


class Pairs(NamedTuple):
    """Comparisons, each of a `high` and a `low` side, on the scale where larger is worse.

    `owner` is the group that answers for a comparison: the one that is not the yardstick.
    """

    gap: Floats
    high: Indices
    low: Indices
    owner: Indices


class Gaps:
    """Compares the groups on one metric.

    Attributes:
        sides: The rates of the groups, and after them those of their rests where these are used.
        groups: The number of groups.
        yardstick: For each group, the side that it is shown against, or -1 if there is none.
        observed: The comparisons that are defined.
        undefined: The groups whose metric, or whose ratio, is 0/0.
    """

    def __init__(self, rule: Rule, rates: Rates, reference: int | None) -> None:
        self.rule = rule
        self.scale = RATIO if rule.is_ratio else DIFFERENCE
        self.limit = self.scale.sign * rule.limit
        self.groups = len(rates.value)
        self.sides = rates.with_rest() if rule.compare == "rest" and self.groups else rates
        self._all_pairs = rule.compare == "pairs" and rule.reference is None
        self._alpha = 1 - (rule.confidence or DEFAULT_CONFIDENCE)
        values, each = self.sides.value, np.arange(self.groups)
        defined = ~np.isnan(values)
        self._defined = np.flatnonzero(defined)
        self._known = self.sides.take(self._defined)
        if rule.compare == "rest":
            self.yardstick = each + self.groups
        else:
            chosen = self._highest() if self._all_pairs else reference
            self.yardstick = np.full_like(each, -1 if chosen is None else chosen)
        usable = (self.yardstick >= 0) & (self.yardstick != each)
        owner = each[usable & defined[each] & defined[self.yardstick]]
        high, low, owner = self._orient(owner, self.yardstick[owner])
        gap = self.scale.observed(values[high], values[low])
        self._compared = Pairs(gap, high, low, owner)
        known = ~np.isnan(gap)
        self.observed = Pairs(gap[known], high[known], low[known], owner[known])
        self.undefined: Flags = ~defined[each]
        self.undefined[owner[~known]] = True

    def _highest(self) -> int | None:
        """Find the highest group. Of several, the largest is the surest yardstick."""
        if not len(self._defined):
            return None
        tied = self._defined[self._known.value == self._known.value.max()].tolist()
        if len(tied) == 1:
            return int(tied[0])
        return int(max(tied, key=lambda at: (self.sides.exact(at), self.sides.people[at])))

    def _orient(self, owner: Indices, other: Indices) -> tuple[Indices, Indices, Indices]:
        direction = "below" if self._all_pairs else self.rule.direction
        below, above = np.stack([other, owner, owner]), np.stack([owner, other, owner])
        ways = {"below": [below], "above": [above], "both": [below, above]}[direction]
        high, low, owner = np.hstack(ways)
        return high, low, owner

    @cached_property
    def outside(self) -> Flags:
        """Which observed gaps break the limit."""
        gap, high, low, _ = self.observed
        if self.sides.weighted:
            size = 1.0 if self.rule.is_ratio else self.sides.value[high]
            return gap > self.limit + _WEIGHTED_SLACK * size
        outside = gap > self.limit
        for at in np.flatnonzero(np.abs(gap - self.limit) < _NEAR):
            outside[at] = self.sides.exact(low[at]) < self.least_allowed(high[at])
        return outside

    def least_allowed(self, high: int) -> Fraction:
        """Give the lowest value that is within the limit of a side."""
        value, limit = self.sides.exact(high), as_written(self.rule.limit)
        return value * limit if self.rule.is_ratio else value - limit

    def most_allowed(self, low: int) -> Fraction:
        """Give the highest value that is within the limit of a side."""
        value, limit = self.sides.exact(low), as_written(self.rule.limit)
        return value / limit if self.rule.is_ratio else value + limit

    @cached_property
    def least(self) -> Pairs:
        """The bounds that can prove a failure."""
        return self.least_with(1.0)

    @cached_property
    def most(self) -> Pairs:
        """The bounds that can prove a pass."""
        return self.most_with(1.0)

    def least_with(self, growth: float) -> Pairs:
        """Give the lower bounds with `growth` times the rows.

        Any comparison could raise a false alarm, so the error rate is shared among them all.
        """
        k = max(self.groups, 2)
        sides = (
            k * (k - 1) if self._all_pairs else 2 * (k if self.rule.compare == "rest" else k - 1)
        )
        arms = self._known.proportions.arms(self._alpha / (len(self.rule.metrics) * sides), growth)
        return self._bound(self.scale.least, arms, -arms.down)

    def most_with(self, growth: float) -> Pairs:
        """Give the upper bounds with `growth` times the rows.

        A false pass needs the truly worst pair's own bound to miss, so no correction is needed.
        """
        arms = self._known.proportions.arms(self._alpha, growth)
        return self._bound(self.scale.most, arms, arms.up)

    def _bound(self, bound: Bound, arms: Arms, merit: Floats) -> Pairs:
        _, high, low, owner = self._compared
        if self._all_pairs and len(owner):
            gap, partner = against_all(bound, arms, merit)
            return Pairs(gap, self._defined[partner], self._defined, self._defined)
        high_arms, low_arms = (arms.take(self._defined.searchsorted(at)) for at in (high, low))
        return Pairs(bound(high_arms, low_arms), high, low, owner)

    def less_certain(self, one: int, other: int) -> int:
        """Pick the side of a comparison that has fewer effective trials."""
        trials = self._known.proportions.trials[self._defined.searchsorted([one, other])]
        return one if trials[0] < trials[1] else other

    @cached_property
    def failing(self) -> Flags:
        """Which groups break the limit, by the evidence that the rule asks for."""
        if self.rule.confidence is None:
            return self._owners(self.observed.owner[self.outside])
        return self._owners(self.least.owner[self.least.gap > self.limit])

    @cached_property
    def unsettled(self) -> Flags:
        """Which groups are not shown to be within the limit, where the rule asks for that."""
        if self.rule.confidence is None:
            return self._owners(self.observed.owner[:0])
        return self._owners(self.most.owner[~(self.most.gap <= self.limit)])

    def _owners(self, groups: Indices) -> Flags:
        return np.bincount(groups, minlength=self.groups) > 0

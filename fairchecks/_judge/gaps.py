"""The gaps in one metric, their bounds, and how each stands to the limit."""

from __future__ import annotations

from fractions import Fraction
from functools import cached_property
from typing import NamedTuple

import numpy as np

from fairchecks._judge.contrasts import Contrast
from fairchecks._notes import Note
from fairchecks._spec.rule import Rule, as_written
from fairchecks._stats.estimates import UNBOUNDED, Margins
from fairchecks._stats.gaps import DIFFERENCE, RATIO, Bound, against_all
from fairchecks._util.arrays import Flags, Floats, Indices

DEFAULT_CONFIDENCE = 0.95
_INEXACT_SLACK = 1e-12
# Floats decide further from the limit than this, and exact fractions decide nearer.
_NEAR = 1e-9


class Pairs(NamedTuple):
    """Comparisons, each of a `high` and a `low` side, on the scale where larger is worse.

    `owner` is the group that answers for a comparison: the one that is not the comparison group.
    """

    gap: Floats
    high: Indices
    low: Indices
    owner: Indices


class Gaps:
    """Judges one contrast.

    Args:
        rule: The check.
        contrast: What to compare.
        peers: The number of contrasts in the check, over all metrics, classes and segments.

    Attributes:
        defined: The positions of the sides that are defined.
        known: Those sides.
        compared: The comparisons whose sides are both defined.
        observed: Those of them whose gap is defined too.
        undefined: The groups whose metric, or whose ratio, is 0/0.
        doubtful: The groups with a comparison that cannot be judged.
        pass_tail: The tail probability of a bound that can prove a pass. A false pass needs the
            truly worst pair's own bound to miss, so it has no correction.
        failure_tail: The same for a failure. Any comparison in any run could raise a false alarm,
            so the error rate is shared among them all.
    """

    def __init__(self, rule: Rule, contrast: Contrast, peers: int) -> None:
        self.rule, self.contrast, self.sides = rule, contrast, contrast.sides
        self.scale = RATIO if rule.is_ratio else DIFFERENCE
        self.limit = -rule.limit if rule.is_floor else rule.limit
        self.groups = len(contrast.shown)
        self.pass_tail = 1 - (rule.confidence or DEFAULT_CONFIDENCE)
        self.failure_tail = self.pass_tail / (peers * contrast.comparisons * rule.looks)
        values = self.sides.value
        defined = ~np.isnan(values)
        self.defined = defined.nonzero()[0]
        self._is_whole = len(self.defined) == len(values)
        self.known = self.sides if self._is_whole else self.sides.take(self.defined)
        own, other, doubtful = contrast.own, contrast.other, contrast.doubtful
        self.undefined = np.isnan(contrast.shown.value)
        self.doubtful = np.zeros(self.groups, np.bool_)
        if doubtful is not None:
            self.doubtful[contrast.group_of[own[doubtful]]] = True
            own, other = own[~doubtful], other[~doubtful]
        if not self._is_whole:
            lone = own[defined[own] & ~defined[other] & (contrast.group_of[other] < 0)]
            self.undefined[contrast.group_of[lone]] = True
            usable = defined[own] & defined[other]
            own, other = own[usable], other[usable]
        owner = contrast.group_of[own]
        high, low = (own, other) if contrast.direction == "above" else (other, own)
        if contrast.direction == "both":
            high, low, owner = np.hstack([[high, low, owner], [low, high, owner]])
        gap = self.scale.observed(values[high], values[low])
        self.observed = self.compared = Pairs(gap, high, low, owner)
        if np.count_nonzero(unknown := np.isnan(gap)):
            self.undefined[owner[unknown]] = True
            self.observed = Pairs(gap[~unknown], high[~unknown], low[~unknown], owner[~unknown])

    @cached_property
    def outside(self) -> Flags:
        """Which observed gaps break the limit."""
        gap, high, low, _ = self.observed
        if not self.sides.exact:
            return gap > self.limit + self._rounding
        outside = gap > self.limit
        for at in (np.abs(gap - self.limit) < _NEAR).nonzero()[0]:
            outside[at] = self.sides.fraction(low[at]) < self.least_allowed(high[at])
        return outside

    @cached_property
    def _rounding(self) -> Floats:
        """How far rounding may have moved each observed gap."""
        gap, high, low, _ = self.observed
        if self.rule.is_ratio:
            return np.full_like(gap, _INEXACT_SLACK)
        size = np.maximum(abs(self.sides.value[high]), abs(self.sides.value[low]))
        if not self.sides.distribution.is_mean:
            return _INEXACT_SLACK * size
        # Means are summed about a centre, so a large offset costs only their last bits.
        error, effective_size, people = (
            self.sides.error,
            self.sides.effective_size,
            self.sides.people,
        )
        spread = np.where(error < UNBOUNDED / 10, error, 0) * np.sqrt(
            np.fmin(effective_size, people)
        )
        summing = np.maximum(
            1e-14 * (spread[high] + spread[low]), _INEXACT_SLACK * max(abs(self.limit), 1)
        )
        return np.asarray(np.minimum(_INEXACT_SLACK * size, 4 * np.spacing(size) + summing))

    @property
    def is_blurred(self) -> bool:
        """Whether the figures are so large that rounding could hide a gap beyond the limit."""
        if not self.sides.distribution.is_mean or self.limit <= 0:
            return False
        is_near = abs(self.observed.gap - self.limit) <= self._rounding
        return bool((is_near & (self._rounding > 1e-3 * self.limit)).any())

    @property
    def imprecision(self) -> Note | None:
        """Why the sides' allowance for error could hide a gap beyond the limit, if it could."""
        if self.contrast.imprecision is None:
            return None
        value, error = self.sides.value, self.sides.error
        if self.rule.is_level:
            could_fail = (self.observed.gap + error[self.observed.owner] > self.limit).any()
            return self.contrast.imprecision if could_fail else None
        high, low, limit = np.nanmax(value + error), np.nanmin(value - error), self.rule.limit
        could_fail = low < high * limit if self.rule.is_ratio else high - low > limit
        return self.contrast.imprecision if could_fail else None

    def least_allowed(self, high: int) -> Fraction:
        """Return the lowest value that is within the limit of a side."""
        value, limit = self.sides.fraction(high), as_written(self.limit)
        return value * -limit if self.rule.is_ratio else value - limit

    def most_allowed(self, low: int) -> Fraction:
        """Return the highest value that is within the limit of a side."""
        value, limit = self.sides.fraction(low), as_written(self.limit)
        return value / -limit if self.rule.is_ratio else value + limit

    @cached_property
    def least(self) -> Pairs:
        """The bounds that can prove a failure."""
        margins = self.known.margins(self.failure_tail)
        return self._bound(self.scale.least, margins, -margins.down, self.failure_tail)

    @cached_property
    def most(self) -> Pairs:
        """The bounds that can prove a pass."""
        return self._bound(self.scale.most, self._margins, self._margins.up, self.pass_tail)

    @cached_property
    def _margins(self) -> Margins:
        return self.known.margins(self.pass_tail)

    @property
    def _every_margin(self) -> Margins:
        """The same margins, with NaN for the sides that are undefined."""
        if self._is_whole:
            return self._margins
        every = np.full((3, len(self.sides)), np.nan)
        every[:, self.defined] = self._margins
        return Margins(*every)

    def own_bounds(self) -> tuple[Floats, Floats]:
        """Return one-sided bounds on each group's own figure, with NaN where there are none."""
        contrast, margins = self.contrast, self._every_margin
        if contrast.shows_gap:
            pair = margins.take(contrast.own), margins.take(contrast.other), None
            return DIFFERENCE.least(*pair).clip(0, 1), DIFFERENCE.most(*pair).clip(0, 1)
        # Within strata, the sides belong to comparisons. Otherwise the groups come first.
        value, down, up = contrast.shown.margins(self.pass_tail) if self.rule.within else margins
        if contrast.shown.distribution.is_mean:
            down, up = (np.where(margin < UNBOUNDED / 10, margin, np.nan) for margin in (down, up))
        return (value - down)[: self.groups], (value + up)[: self.groups]

    def _bound(self, bound: Bound, margins: Margins, merit: Floats, tail: float) -> Pairs:
        _, high, low, owner = self.compared
        correlations = self.known.correlations(tail)
        if self.contrast.any_pair and len(owner):
            gap, partner = against_all(bound, margins, merit, correlations)
            return Pairs(gap, self.defined[partner], self.defined, self.defined)
        ends = self.defined.searchsorted(high), self.defined.searchsorted(low)
        r = correlations and correlations.between(*ends)
        return Pairs(bound(margins.take(ends[0]), margins.take(ends[1]), r), high, low, owner)

    def less_certain(self, one: int, other: int) -> int:
        """Pick the side of a comparison that has the longer margins."""
        _, down, up = self._every_margin
        return one if down[one] + up[one] > down[other] + up[other] else other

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

    @cached_property
    def is_sure(self) -> bool:
        """Whether the bounds show every comparison to be within the limit."""
        return bool((self.most.gap <= self.limit).all())

    def _owners(self, groups: Indices) -> Flags:
        flags = np.zeros(self.groups, np.bool_)
        flags[groups] = True
        return flags


def gaps_of(rule: Rule, contrasts: list[Contrast], segments: int = 1) -> list[Gaps]:
    """Set one segment's contrasts against a rule's limit."""
    return [Gaps(rule, contrast, segments * len(contrasts)) for contrast in contrasts]

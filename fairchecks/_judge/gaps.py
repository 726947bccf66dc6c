"""The gaps in one metric, their bounds, and how each stands to the limit."""

from __future__ import annotations

from collections.abc import Callable
from fractions import Fraction
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

import numpy as np

from fairchecks._judge.contrasts import Contrast
from fairchecks._notes import Note
from fairchecks._spec.rule import Rule, as_written
from fairchecks._stats.estimates import UNBOUNDED, Margins
from fairchecks._stats.gaps import (
    DIFFERENCE,
    RATIO,
    RATIO_TO_EXPECTED,
    Bound,
    against_all,
    combined,
)
from fairchecks._util.arrays import Flags, Floats, Indices, divide, has_any
from fairchecks._util.precision import INEXACT_SLACK

Found = TypeVar("Found")

DEFAULT_CONFIDENCE = 0.95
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
        for_pass: The gaps that a pass goes by, if those are of other estimates.
        pass_tail: The tail probability of a bound that can prove a pass. A false pass needs the
            truly worst pair's own bound to miss, so it has no correction.
        comparisons: The number of one-sided comparisons in the whole check.
        failure_tail: That of a bound that can prove a failure. Any comparison in any run could
            raise a false alarm, so the error rate is shared among them all.
    """

    def __init__(self, rule: Rule, contrast: Contrast, peers: int) -> None:
        self.rule, self.contrast, self.sides = rule, contrast, contrast.sides
        ratio = RATIO_TO_EXPECTED if rule.listed_groups else RATIO
        self.scale = ratio if rule.is_ratio else DIFFERENCE
        self.limit = -rule.limit if rule.is_floor else rule.limit
        self.groups = len(contrast.shown)
        self.for_pass: Gaps | None = (
            Gaps(rule, contrast.for_pass, peers) if contrast.for_pass else None
        )
        self._found: dict[object, Any] = {}
        self.pass_tail = 1 - (rule.confidence or DEFAULT_CONFIDENCE)
        self.comparisons = peers * contrast.comparisons
        self.failure_tail = self.pass_tail / (self.comparisons * rule.looks)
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
        return self.breaks_limit(*self.observed[:3])

    def breaks_limit(self, gap: Floats, high: Indices, low: Indices) -> Flags:
        """Say the same of the observed gaps of any comparisons."""
        if not self.sides.exact:
            return gap > self.limit + self._rounding(high, low)
        outside = gap > self.limit
        for at in (np.abs(gap - self.limit) < _NEAR).nonzero()[0]:
            outside[at] = self.sides.fraction(low[at]) < self.least_allowed(high[at])
        return outside

    def _rounding(self, high: Indices, low: Indices) -> Floats:
        """Return how far rounding may have moved some observed gaps."""
        if self.rule.is_ratio:
            return np.full(len(high), INEXACT_SLACK)
        size = np.maximum(abs(self.sides.value[high]), abs(self.sides.value[low]))
        if not self.sides.distribution.is_mean:
            return INEXACT_SLACK * size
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
            1e-14 * (spread[high] + spread[low]), INEXACT_SLACK * max(abs(self.limit), 1)
        )
        return np.asarray(np.minimum(INEXACT_SLACK * size, 4 * np.spacing(size) + summing))

    @property
    def is_blurred(self) -> bool:
        """Whether the figures are so large that rounding could hide a gap beyond the limit."""
        if not self.sides.distribution.is_mean or self.limit <= 0:
            return False
        rounding = self._rounding(self.observed.high, self.observed.low)
        is_near = abs(self.observed.gap - self.limit) <= rounding
        return bool((is_near & (rounding > 1e-3 * self.limit)).any())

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
        return self._bound(self.scale.least, self._wide, -self._wide.down, self.failure_tail)

    @cached_property
    def _wide(self) -> Margins:
        return self.known.margins(self.failure_tail)

    @cached_property
    def most(self) -> Pairs:
        """The bounds that can prove a pass."""
        if self.for_pass:
            return self.for_pass.most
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
        if self.for_pass:  # the figures lean towards each other, so have no bounds of their own
            return margins.value[: self.groups] * np.nan, margins.value[: self.groups] * np.nan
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
        if self.contrast.any_pair and len(owner):
            correlations = self.known.correlations(tail)
            gap, partner = against_all(bound, margins, merit, correlations)
            return Pairs(gap, self.defined[partner], self.defined, self.defined)
        return Pairs(self._of_pairs(bound, margins, tail, high, low), high, low, owner)

    def _of_pairs(
        self, bound: Bound, margins: Margins, tail: float, high: Indices, low: Indices
    ) -> Floats:
        ends = self.defined.searchsorted(high), self.defined.searchsorted(low)
        correlations = self.known.correlations(tail)
        r = correlations and correlations.between(*ends)
        return bound(margins.take(ends[0]), margins.take(ends[1]), r)

    def bounds(self, high: Indices, low: Indices) -> tuple[Floats, Floats]:
        """Return the lower and the upper bounds of any comparisons."""
        upper = self.for_pass or self
        return (
            self._of_pairs(self.scale.least, self._wide, self.failure_tail, high, low),
            upper._of_pairs(self.scale.most, upper._margins, self.pass_tail, high, low),
        )

    def sureness(self, high: Indices, low: Indices) -> Floats:
        """Return how far comparisons lie beyond the limit, in units of their margins."""
        theta, delta = self.linear_limit

        def excess(one: Margins, other: Margins, r: Floats | None) -> Floats:
            margin = combined(theta * one.down, other.up, r)
            return np.nan_to_num(divide(theta * one.value - other.value - delta, margin))

        return self._of_pairs(excess, self._wide, self.failure_tail, high, low)

    @property
    def linear_limit(self) -> tuple[float, float]:
        """Theta and delta, such that a comparison breaks the limit if theta high - low > delta."""
        return (-self.limit, 0.0) if self.rule.is_ratio else (1.0, self.limit)

    def once(self, compute: Callable[[Gaps], Found]) -> Found:
        """Return `compute(self)`, worked out once."""
        if compute not in self._found:
            self._found[compute] = compute(self)
        return self._found[compute]  # type: ignore[no-any-return]

    @cached_property
    def marked(self) -> tuple[Flags, Flags]:
        """Return `failing` and `unsettled`, moved to the end of each gap that is harmed."""
        rule, contrast = self.rule, self.contrast
        end = None if rule.is_level else contrast.metric.harmed_end(rule.favorable)
        if end is None or not len(self.compared.gap) or (contrast.any_pair and end == "low"):
            return self.failing, self.unsettled
        if contrast.any_pair:
            failing, unsettled = self._as_high()
        elif rule.confidence is None:
            failing, unsettled = getattr(self.observed, end)[self.outside], self.defined[:0]
        else:
            sides = getattr(self.compared, end)
            failing = sides[self.least.gap > self.limit]
            unsettled = sides[~(self.most.gap <= self.limit)]
        groups = (contrast.group_of[each] for each in (failing, unsettled))
        moved = [self._owners(each[each >= 0]) for each in groups]
        # Where only a pool such as the rest is harmed, the group that answers for it is marked.
        return (
            moved[0] if has_any(moved[0]) else self.failing,
            moved[1] if has_any(moved[1]) else self.unsettled,
        )

    def _as_high(self) -> tuple[Indices, Indices]:
        """Of all pairs, return the high sides that fail, and those that are unsettled."""
        values, high = self.sides.value, self.defined
        if self.rule.confidence is None:
            low = np.full_like(high, high[values[high].argmin()])
            gap = self.scale.observed(values[high], values[low])
            return high[self.breaks_limit(gap, high, low)], high[:0]
        least, most = (
            against_all(bound, margins, merit, self.known.correlations(tail), as_high=True)[0]
            for bound, margins, merit, tail in (
                (self.scale.least, self._wide, -self._wide.up, self.failure_tail),
                (self.scale.most, self._margins, self._margins.down, self.pass_tail),
            )
        )
        return high[least > self.limit], high[~(most <= self.limit)]

    def less_certain(self, one: int, other: int) -> int:
        """Pick the side of a comparison that has the longer margins."""
        _, down, up = self._every_margin
        return one if down[one] + up[one] > down[other] + up[other] else other

    @cached_property
    def failing(self) -> Flags:
        """Which groups break the limit, by the evidence that the rule asks for."""
        if self.rule.confidence is None:
            return self._owners(self.observed.owner[self._outside_without_noise(to_fail=True)])
        return self._owners(self.least.owner[self.least.gap > self.limit])

    @cached_property
    def unsettled(self) -> Flags:
        """Which groups are not shown to be within the limit, where the rule asks for that."""
        if self.rule.confidence is None:
            if self.for_pass:
                return self.for_pass.failing
            unsure = self._outside_without_noise(to_fail=False) & ~self._outside_without_noise(
                to_fail=True
            )
            return self._owners(self.observed.owner[unsure])
        return self._owners(self.most.owner[~(self.most.gap <= self.limit)])

    def _outside_without_noise(self, *, to_fail: bool) -> Flags:
        """Say which observed gaps break the limit, once the part that chance adds is taken off."""
        if self.sides.noise is None:
            return self.outside
        gap, high, _, _ = self.observed
        noise = self.sides.noise[high, int(to_fail)]
        if not to_fail:  # of very few people, any error at all could be noise
            noise = noise * (self.sides.error[high] <= self.limit)
        outside: Flags = self.outside & (gap - noise > self.limit)
        return outside

    @property
    def is_between(self) -> bool:
        """Whether the estimates for a pass break the limit, where the others prove no failure."""
        return bool(self.for_pass and has_any(self.for_pass.outside) and not has_any(self.failing))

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
    # A rate's mirror has the same noise as the rate, so is no further chance of a false failure.
    peers = segments * sum(not contrast.metric.is_mirror for contrast in contrasts)
    return [Gaps(rule, contrast, peers) for contrast in contrasts]

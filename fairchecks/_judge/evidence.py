"""Single comparisons with bounds of their own, ranked by how surely they break the limit."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from fairchecks._judge.figures import of_comparison
from fairchecks._judge.gaps import Gaps
from fairchecks._judge.significance import beyond_chance, is_testable
from fairchecks._records import Observed, Verdict
from fairchecks._util.arrays import Indices, has_any

MOST_COMPARISONS = 20
_FEW_GROUPS = 32


class Evidence(NamedTuple):
    """One comparison, on the scale where larger is worse.

    Attributes:
        gaps: Its contrast.
        high: The position of its high side.
        low: That of its low side.
        gap: The observed gap.
        least: The bound that can prove that it breaks the limit.
        most: The bound that can prove that it does not.
        is_outside: Whether the observed gap breaks the limit.
        is_real: Whether there is any gap at all, beyond what chance gives among all comparisons.
        z: For two rates, the size of the gap in standard deviations.
        sureness: How far the gap lies beyond the limit, in units of its own margin. Above 1, that
            is proved.
    """

    gaps: Gaps
    high: int
    low: int
    gap: float
    least: float
    most: float
    is_outside: bool
    is_real: bool
    z: float | None
    sureness: float

    @property
    def verdict(self) -> Verdict:
        """Its own verdict, by the evidence that the check asks for."""
        if self.gaps.rule.confidence is None:
            return "fail" if self.is_outside else "inconclusive" if self._may_break else "pass"
        if self.least > self.gaps.limit:
            return "fail"
        return "pass" if self.most <= self.gaps.limit else "inconclusive"

    @property
    def _may_break(self) -> bool:
        """Whether it breaks the limit by the estimates for a pass, where those are others."""
        if (gaps := self.gaps.for_pass) is None:
            return False
        high, low = np.array([[self.high], [self.low]])
        gap = gaps.scale.observed(gaps.sides.value[high], gaps.sides.value[low])
        return has_any(gaps.breaks_limit(gap, high, low))

    @property
    def observed(self) -> Observed:
        """Its gap and bounds, as users see them."""
        return of_comparison(self.gaps, self.gap, self.least, self.most, self.is_outside)

    @property
    def strength(self) -> tuple[bool, bool, bool, float, float]:
        """What it is ranked by."""
        is_real = self.is_outside and self.is_real
        is_harm = is_real and self.harms_a_group and self.verdict == "fail"
        return self.is_outside, is_real, is_harm, self.sureness, round(self.gap, 12)

    @property
    def harms_a_group(self) -> bool:
        """Whether it is known to be a group that is worse off, and not a pool such as the rest."""
        return (side := self.harmed) is not None and bool(self.gaps.contrast.group_of[side] >= 0)

    @property
    def harmed(self) -> int | None:
        """The side that is worse off, if that is known."""
        rule = self.gaps.rule
        end = None if rule.is_level else self.gaps.contrast.metric.harmed_end(rule.favorable)
        return {"low": self.low, "high": self.high, None: None}[end]

    @property
    def ends(self) -> list[int]:
        """Its two sides: first the one that is worse off, or else the low one."""
        return [self.high, self.low] if self.harmed == self.high else [self.low, self.high]


def _floor(gaps: Gaps) -> float:
    return -np.inf if gaps.rule.is_level or gaps.rule.listed_groups else gaps.scale.none


def strongest(metrics: Iterable[Gaps]) -> list[Evidence]:
    """Rank the strongest comparisons of some contrasts together."""
    found = (each for gaps in metrics for each in gaps.once(_strongest))
    return sorted(found, key=lambda each: each.strength, reverse=True)


def _strongest(gaps: Gaps) -> list[Evidence]:
    high, low = _candidates(gaps)
    gap = gaps.scale.observed(gaps.sides.value[high], gaps.sides.value[low])
    # A pair is tried both ways round, and one of those is its gap.
    kept = gap >= min(_floor(gaps), np.fmax.reduce(gap, initial=-np.inf))
    if gaps.contrast.any_pair:
        kept &= (gap > gaps.scale.none) | (high < low)
    return _ranked(gaps, high[kept], low[kept])


def _candidates(gaps: Gaps) -> tuple[Indices, Indices]:
    _, high, low, _ = gaps.observed
    if not (gaps.contrast.any_pair and len(high)):
        return high, low
    if len(gaps.defined) <= _FEW_GROUPS:
        one, other = np.nonzero(~np.eye(len(gaps.defined), dtype=np.bool_))
        return gaps.defined[one], gaps.defined[other]
    surest = gaps.least._replace(gap=gaps.sureness(gaps.least.high, gaps.least.low))
    tops = [(each, np.argsort(-each.gap)[:MOST_COMPARISONS]) for each in (gaps.observed, surest)]
    high, low = np.unique(np.hstack([[each.high[at], each.low[at]] for each, at in tops]), axis=1)
    return high, low


def evidence_of(gaps: Gaps, high: int, low: int) -> Evidence:
    """Return the evidence on one comparison."""
    return _ranked(gaps, np.array([high]), np.array([low]))[0]


def _ranked(gaps: Gaps, high: Indices, low: Indices) -> list[Evidence]:
    """Return the strongest of some comparisons, the strongest first."""
    if not len(high):
        return []
    gap = gaps.scale.observed(gaps.sides.value[high], gaps.sides.value[low])
    least, most = gaps.bounds(high, low)
    is_outside, is_real, z = gaps.breaks_limit(gap, high, low), least > gaps.scale.none, None
    if is_testable(gaps):
        z, tail = beyond_chance(gaps, high, low)
        is_real |= tail < gaps.failure_tail * gaps.rule.looks
    sureness = np.where(is_outside, gaps.sureness(high, low), 0).clip(-1e12, 1e12).round(9)
    # Of mirror images, the one whose own group is harmed comes first, or else the one below.
    end = high if gaps.contrast.metric.harmed_end(gaps.rule.favorable) == "high" else low
    merits = [np.isin(end, gaps.contrast.own), gap.round(12), sureness, is_outside & is_real]
    order = np.lexsort([*merits, is_outside])[::-1][:MOST_COMPARISONS]
    columns = [each[order].tolist() for each in (high, low, gap, least, most, is_outside, is_real)]
    columns.append([None] * len(order) if z is None else z[order].tolist())
    columns.append(sureness[order].tolist())
    return [Evidence(gaps, *row) for row in zip(*columns, strict=True)]

"""The sentences that explain gaps."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from fairchecks._judge.gaps import DEFAULT_CONFIDENCE, Gaps, Pairs
from fairchecks._metrics.sample import GroupId
from fairchecks._records import Observed
from fairchecks._report.messages import comparison
from fairchecks._report.messages.words import figure, group_name, level
from fairchecks._spec.rule import Rule
from fairchecks._util.arrays import has_any
from fairchecks._util.text import counted, people, quote, series

_MOST_DESCRIBED = 3


class _Pair(NamedTuple):
    gaps: Gaps
    gap: float
    high: int
    low: int


class Explainer:
    """Words the findings of one check on one population."""

    def __init__(
        self,
        rule: Rule,
        ids: Sequence[GroupId],
        gaps: Sequence[Gaps],
        observed: Observed,
    ) -> None:
        self._rule, self._ids, self._gaps = rule, ids, gaps
        self._observed = observed
        self._level = level(rule.confidence or DEFAULT_CONFIDENCE)
        self._limit = gaps[0].limit
        self._runs = f" over {counted(rule.horizon, 'run')}" if rule.horizon else ""

    def failure(self) -> str:
        """Name the worst pair of each failing metric, and what would close its gap."""
        by_bounds = self._rule.confidence is not None
        failing = [gaps for gaps in self._gaps if has_any(gaps.failing)]
        pairs = [_worst([g], lambda g: g.least if by_bounds else g.observed) for g in failing]
        pairs.sort(key=lambda pair: -pair.gap)
        sentences = []
        for gaps, _, high, low in pairs[:_MOST_DESCRIBED]:
            sentences.append(comparison.comparison(gaps, self._ids, high, low))
            sentences.append(comparison.shortfall(gaps, self._ids, high, low))
            if (others := int(gaps.failing.sum()) - 1) > 0:
                sentences.append(f"{counted(others, 'more group breaks', 'more groups break')} it.")
        if (others := len(pairs) - _MOST_DESCRIBED) > 0:
            sentences.append(f"{counted(others, 'more class or metric fails', 'more fail')}.")
        widest = _worst(self._gaps, lambda gaps: gaps.observed)
        if by_bounds and not any(_same(widest, pair) for pair in pairs):
            owners = [
                comparison.name(widest.gaps, self._ids, side) for side in (widest.low, widest.high)
            ]
            rule, gap = self._rule, -widest.gap if self._rule.is_floor else widest.gap
            place = (
                f"for {owners[not rule.is_floor]}" if rule.is_level else f"between {series(owners)}"
            )
            what = (
                "worst observed figure"
                if rule.check._metric and rule.is_level
                else "widest observed gap"
            )
            sentences.append(f"The {what}, {figure(gap)} {place}, is less certain.")
        if any(has_any(gaps.least.gap > self._limit) for gaps in self._gaps):
            sentences.append(self._sure(of_pass=False))
        else:
            sentences.append(
                f"Chance could explain this failure: {self._range()}. "
                "Set confidence to fail only on firm evidence."
            )
        return " ".join(filter(None, sentences))

    def success(self) -> str:
        """Name the widest gap, and say how sure the pass is."""
        widest = self.widest()
        if all(gaps.is_sure for gaps in self._gaps):
            return f"{widest} {self._sure(of_pass=True)}"
        return f"{widest} The data are too few to be sure of this pass: {self._range()}."

    def widest(self) -> str:
        """Name the widest gap, if any is defined."""
        if not any(len(gaps.observed.gap) for gaps in self._gaps):
            return ""
        gaps, _, high, low = _worst(self._gaps, lambda gaps: gaps.observed)
        return comparison.comparison(gaps, self._ids, high, low)

    def undefined(self) -> str:
        """Name the groups whose metric or ratio is 0/0."""
        sentences, advice = (
            [],
            "Use more rows, or max_difference, which is defined when rates are 0.",
        )
        for gaps in self._gaps:
            subject, blank = comparison.subject(gaps), np.isnan(gaps.contrast.shown.value)
            if blank.any():
                advice = "Use more rows, or leave small groups out with min_group_size."
                among = gaps.contrast.metric.description.among
                sentences.append(
                    f"The {subject} is 0/0 for {self._names(blank)}, with no {among} counted."
                )
            if (gaps.undefined & ~blank).any():
                names = self._names(gaps.undefined & ~blank)
                sentences.append(f"The {self._rule.gap_name} for the {subject} is 0/0 for {names}.")
        return " ".join(filter(None, [*sentences[:_MOST_DESCRIBED], advice, self.widest()]))

    def _names(self, flags: np.typing.NDArray[np.bool_]) -> str:
        return series([group_name(self._ids[at]) for at in np.flatnonzero(flags).tolist()], most=5)

    def too_few_rows(self) -> str:
        """Name the group that limits the verdict."""
        outside = any(has_any(gaps.outside) for gaps in self._gaps)
        gaps, _, high, low = _worst(
            self._gaps, lambda gaps: gaps.observed if outside else gaps.most
        )
        side = gaps.less_certain(high, low)
        clusters = gaps.sides.clusters
        size = _effective(clusters.count()[side]) if clusters else people(gaps.sides.people[side])
        return (
            f"Too few {'clusters' if clusters else 'rows'} to decide: {self._range()}. "
            f"{self.widest()} The evidence is limited by {comparison.name(gaps, self._ids, side)}, "
            f"whose {comparison.subject(gaps)} rests on {size}."
        )

    def fewest_clusters(self) -> str:
        """Name the group with the fewest clusters, if rows come in those."""
        found = [
            (count, at)
            for shown in (gaps.contrast.shown for gaps in self._gaps)
            if shown.clusters
            for at, count in enumerate(shown.clusters.count().tolist())
            if shown.total_weight[at] > 0
        ]
        if not found:
            return ""
        count, at = min(found)
        return (
            f"The bounds allow for clusters of {quote(self._rule.cluster)}: "
            f"{group_name(self._ids[at])} has the fewest, {_effective(count)}."
        )

    def _sure(self, *, of_pass: bool) -> str:
        upper = of_pass != self._rule.is_floor
        bound = figure(self._observed.upper if upper else self._observed.lower, self._rule.limit)
        claim = f"the {self._rule.gap_name} is {'at most' if upper else 'at least'} {bound}"
        runs = "" if of_pass else self._runs
        return f"With {self._level} confidence{runs}, {claim}."

    def _range(self) -> str:
        low, high = (
            figure(end, self._rule.limit) for end in (self._observed.lower, self._observed.upper)
        )
        name = self._rule.gap_name
        note = self._runs and f" (a failure must hold{self._runs})"
        return f"the {self._level} confidence bounds on the {name} are {low} and {high}{note}"


def _effective(clusters: float) -> str:
    return counted(round(clusters), "effective cluster")


def _worst(metrics: Sequence[Gaps], pairs_of: Callable[[Gaps], Pairs]) -> _Pair:
    found = []
    for gaps in metrics:
        gap, high, low, _ = pairs_of(gaps)
        if len(gap):
            at = int(gap.argmax())
            found.append(_Pair(gaps, float(gap[at]), int(high[at]), int(low[at])))
    return max(found, key=lambda pair: pair.gap)


def _same(one: _Pair, other: _Pair) -> bool:
    return one.gaps is other.gaps and (one.high, one.low) == (other.high, other.low)

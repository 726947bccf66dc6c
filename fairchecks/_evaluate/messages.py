"""The sentences that explain gaps."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from fairchecks._evaluate.gaps import DEFAULT_CONFIDENCE, Gaps, Pairs
from fairchecks._evaluate.groups import GroupId
from fairchecks._report import Observed
from fairchecks._report.words import amount, figure, group_name, level, percent
from fairchecks._spec.metrics import FN, FP, TN, TP
from fairchecks._spec.rule import Rule
from fairchecks._text import counted, series

# The search for "how many more rows" gives up at 2^16 times the table.
_MOST_DOUBLINGS = 16
_SEARCH_STEPS = 8


class _Pair(NamedTuple):
    gaps: Gaps
    gap: float
    high: int
    low: int


class Explainer:
    """Words the findings of one check."""

    def __init__(
        self,
        rule: Rule,
        ids: Sequence[GroupId],
        gaps: Sequence[Gaps],
        observed: Observed,
        rows: int,
    ) -> None:
        self._rule, self._ids, self._gaps, self._rows = rule, ids, gaps, rows
        self._level = level(rule.confidence or DEFAULT_CONFIDENCE)
        bounds = (observed.lower, observed.upper)
        self._best, self._worst = bounds[::-1] if rule.is_ratio else bounds
        self._best_words, self._worst_words = (
            ("at most", "at least") if rule.is_ratio else ("at least", "at most")
        )
        self._limit = gaps[0].limit

    def failure(self) -> str:
        """Name the worst pair of each failing metric, and what would close its gap."""
        by_bounds = self._rule.confidence is not None
        failing = [gaps for gaps in self._gaps if gaps.failing.any()]
        pairs = [_worst([g], lambda g: g.least if by_bounds else g.observed) for g in failing]
        sentences = []
        for pair in sorted(pairs, key=lambda pair: -pair.gap):
            sentences += [self._comparison(pair), self._shortfall(pair)]
            if (others := int(pair.gaps.failing.sum()) - 1) > 0:
                sentences.append(f"{counted(others, 'more group breaks', 'more groups break')} it.")
        widest = _worst([g for g in self._gaps if len(g.observed.gap)], lambda g: g.observed)
        if by_bounds and not any(_same(widest, pair) for pair in pairs):
            sentences.append(
                f"The widest observed gap, {figure(abs(widest.gap))} between "
                f"{self._name(widest.low)} and {self._name(widest.high)}, is less certain."
            )
        if any((gaps.least.gap > self._limit).any() for gaps in self._gaps):
            sentences.append(f"{self._sure(self._best_words, self._best)}.")
        else:
            sentences.append(
                f"Chance could explain this failure: {self._range()}. "
                "Set confidence to fail only on firm evidence."
            )
        return " ".join(sentences)

    def success(self) -> str:
        """Name the widest gap, and say how sure the pass is."""
        widest = self.widest()
        if all((gaps.most.gap <= self._limit).all() for gaps in self._gaps):
            return f"{widest} {self._sure(self._worst_words, self._worst)}."
        return f"{widest} The data are too few to be sure of this pass: {self._range()}."

    def widest(self) -> str:
        """Name the widest gap, if any is defined."""
        defined = [gaps for gaps in self._gaps if len(gaps.observed.gap)]
        return self._comparison(_worst(defined, lambda gaps: gaps.observed)) if defined else ""

    def undefined(self) -> str:
        """Name the groups whose metric or ratio is 0/0."""
        sentences = []
        for gaps in self._gaps:
            metric, blank = gaps.sides.metric, np.isnan(gaps.sides.value[: gaps.groups])
            for flags, cause in (
                (blank, f"The {metric.words} is 0/0 for {{}}, with no {metric.among} counted."),
                (gaps.undefined & ~blank, f"The ratio of {metric.words} is 0/0 for {{}}."),
            ):
                if flags.any():
                    names = [self._name(at) for at in np.flatnonzero(flags).tolist()]
                    sentences.append(cause.format(series(names, most=5)))
        advice = "Use more rows, or leave small groups out with min_group_size."
        if not any(np.isnan(gaps.sides.value).any() for gaps in self._gaps):
            advice = "Use more rows, or max_difference, which is defined when rates are 0."
        return " ".join(filter(None, [*sentences, advice, self.widest()]))

    def too_few_rows(self) -> str:
        """Name the group that limits the verdict, and estimate the rows that would settle it."""
        outside = any(gaps.outside.any() for gaps in self._gaps)
        pair = _worst(self._gaps, lambda gaps: gaps.observed if outside else gaps.most)
        side = pair.gaps.less_certain(pair.high, pair.low)
        rates = pair.gaps.sides
        size = float(rates.people[side])
        lead = (
            f"Too few rows to decide: {self._range()}. {self.widest()} The evidence is limited by "
            f"{self._name(side)}, whose {rates.metric.words} rests on "
            f"{counted(size, 'person', 'people')}."
        )
        growth = self._growth_to_settle(outside)
        if growth is None:
            return f"{lead} The gap is so near the limit that more rows are unlikely to settle it."
        more = counted(_roughly((growth - 1) * self._rows), "more row")
        return f"{lead} At these rates and group shares, about {more} would settle it."

    def _growth_to_settle(self, outside: bool) -> float | None:
        def settles(doublings: float) -> bool:
            growth = 2**doublings
            if outside:
                return any((g.least_with(growth).gap > self._limit).any() for g in self._gaps)
            return all((g.most_with(growth).gap <= self._limit).all() for g in self._gaps)

        low, high = 0.0, float(_MOST_DOUBLINGS)
        for _ in range(_SEARCH_STEPS):
            middle = (low + high) / 2
            low, high = (low, middle) if settles(middle) else (middle, high)
        return None if high == _MOST_DOUBLINGS else 2**high

    def _sure(self, words: str, bound: float | None) -> str:
        gap = f"the {self._rule.gap_name} is {words} {figure(bound, self._rule.limit)}"
        return f"With {self._level} confidence, {gap}"

    def _range(self) -> str:
        ends = sorted(bound for bound in (self._best, self._worst) if bound is not None)
        low, high = (figure(end, self._rule.limit) for end in ends)
        return f"the {self._level} bounds on the {self._rule.gap_name} are {low} and {high}"

    def _name(self, side: int) -> str:
        return group_name(self._ids[side]) if side < len(self._ids) else "the rest"

    def _comparison(self, pair: _Pair) -> str:
        gaps, rule, rates = pair.gaps, self._rule, pair.gaps.sides

        def describe(side: int) -> str:
            count = f"{amount(rates.numerator[side])} of {amount(rates.denominator[side])}"
            weighted = " by weight" if rates.weighted else ""
            return f"{percent(rates.value[side])} for {self._name(side)} ({count}{weighted})"

        lead = f"The {rates.metric.words} is {describe(pair.low)} against {describe(pair.high)}"
        high, low = rates.exact(pair.high), rates.exact(pair.low)
        if low > high:
            return f"{lead}. No gap lies in the direction that counts ({rule.direction})."
        gap = float(low / high if rule.is_ratio else high - low)
        place = "within"
        if gaps.outside.any() and low < gaps.least_allowed(pair.high):
            place = "under" if rule.is_ratio else "over"
        shown = figure(gap, rule.limit)
        return f"{lead}: a {rule.gap_name} of {shown}, {place} the limit of {rule.limit:.10g}."

    def _shortfall(self, pair: _Pair) -> str:
        gaps, rates = pair.gaps, pair.gaps.sides

        def moves(side: int, target: Fraction) -> int:
            start, end = rates.exact(side), target
            if rates.metric.doubled:
                start, end = start / (2 - start), end / (2 - end)
            return math.ceil(abs(end - start) * int(rates.people[side]))

        more = moves(pair.low, gaps.least_allowed(pair.high))
        fewer = moves(pair.high, gaps.most_allowed(pair.low))
        about = "about " if rates.weighted else ""
        ways = [(more, "more", pair.low), (fewer, "fewer", pair.high)]
        # Nobody is advised to close a gap by making more mistakes.
        if set(rates.metric.part) <= {FP, FN}:
            del ways[0]
        elif set(rates.metric.part) <= {TP, TN}:
            del ways[1]
        one = rates.metric.counts.removesuffix("s")
        options = [
            f"{about}{counted(number, f'{way} {one}')} for {self._name(side)}"
            for number, way, side in ways
        ]
        return f"Meeting the limit takes {', or '.join(options)}."


def _worst(metrics: Sequence[Gaps], pairs_of: Callable[[Gaps], Pairs]) -> _Pair:
    found = []
    for gaps in metrics:
        gap, high, low, _ = pairs_of(gaps)
        at = int(gap.argmax())
        found.append(_Pair(gaps, float(gap[at]), int(high[at]), int(low[at])))
    return max(found, key=lambda pair: pair.gap)


def _same(one: _Pair, other: _Pair) -> bool:
    return one.gaps is other.gaps and (one.high, one.low) == (other.high, other.low)


def _roughly(number: float) -> int:
    """Round up to two significant digits."""
    unit: int = 10 ** max(0, math.floor(math.log10(max(number, 1))) - 1)
    return math.ceil(number / unit) * unit

"""The sentences that explain gaps."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

import numpy as np

from fairchecks._judge import figures
from fairchecks._judge.evidence import Evidence, evidence_of, strongest
from fairchecks._judge.findings import Finding
from fairchecks._judge.gaps import DEFAULT_CONFIDENCE, Gaps, Pairs
from fairchecks._metrics.sample import GroupId
from fairchecks._records import Observed
from fairchecks._report.messages import comparison
from fairchecks._report.messages.words import figure, group_name, level
from fairchecks._spec.rule import Rule
from fairchecks._util.arrays import has_any, largest
from fairchecks._util.text import counted, headcount, quote, series

_MOST_DESCRIBED = 3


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
        """Lead with the surest pair of each failing metric. Each pair has its own bounds."""
        leads = strongest(gaps for gaps in self._gaps if has_any(gaps.failing))
        leads = list({id(each.gaps): each for each in reversed(leads)}.values())
        leads.sort(key=lambda each: each.strength, reverse=True)
        sentences = []
        for pair in leads[:_MOST_DESCRIBED]:
            sentences += [self._describe(pair), self._harm(pair), self._certainty(pair)]
            sentences.append(comparison.shortfall(pair.gaps, self._ids, pair.high, pair.low))
            if (others := int(pair.gaps.marked[0].sum()) - 1) > 0:
                sentences.append(f"{counted(others, 'more group breaks', 'more groups break')} it.")
        if (others := len(leads) - _MOST_DESCRIBED) > 0:
            sentences.append(f"{counted(others, 'more class or metric fails', 'more fail')}.")
        sentences.append(self._wider(leads))
        if not any(pair.least > self._limit for pair in leads):
            lacks_lists = "rank" in self._rule.metric.reads and not self._rule.cluster
            options = "query_id and confidence" if lacks_lists else "confidence"
            sentences.append(f"Set {options} to fail only on firm evidence.")
        return " ".join(filter(None, sentences))

    def of_search(self, findings: Sequence[Finding]) -> str:
        """Name the worst few subgroups."""
        sentences = []
        for gaps, _, high, low in findings[:_MOST_DESCRIBED]:
            pair = evidence_of(gaps, high, low)
            sentences += [self._describe(pair), self._harm(pair), self._certainty(pair)]
        failing = np.logical_or.reduce([gaps.failing for gaps in self._gaps]).sum()
        if others := int(failing) - len(findings[:_MOST_DESCRIBED]):
            more = counted(others, "more subgroup fails", "more subgroups fail")
            are_twins = len(findings) <= _MOST_DESCRIBED
            sentences.append(f"{more}{', but none without the people above' * are_twins}.")
        return " ".join(filter(None, sentences))

    def weak_proxy(self) -> str:
        """Say that the limit lies between the two estimates."""
        gaps = [each.for_pass for each in self._gaps if each.for_pass]
        linear = figure(figures.worst_gap(self._rule, gaps), self._rule.limit)
        is_sure = any((each.least.gap > self._limit).any() for each in gaps)
        is_sure &= not any(has_any(each.outside) for each in self._gaps)
        return (
            f"The probabilities are too weak to decide. {self.widest()} That may understate the "
            f"gap: by the linear estimate, the worst {self._rule.gap_name} is {linear}. More rows "
            f"{'will' if is_sure else 'may'} not help. Set area, or use stronger probabilities."
        )

    def _describe(self, pair: Evidence) -> str:
        return comparison.comparison(pair.gaps, self._ids, pair.high, pair.low)

    def _harm(self, pair: Evidence) -> str:
        if pair.harmed is None or not pair.is_outside:
            return ""
        harmed, other = (comparison.name(pair.gaps, self._ids, side) for side in pair.ends)
        if self._rule.compare == "overall" and not pair.harms_a_group:
            return f"That is to the advantage of {other}."
        return f"That is to the disadvantage of {harmed}."

    def _certainty(self, pair: Evidence) -> str:
        """Keep two questions apart: whether there is a gap, and whether it breaks the limit."""
        rule, (_, lower, upper) = self._rule, self._figures(pair)
        if pair.least > self._limit:
            claim = f"at most {upper}" if rule.is_floor else f"at least {lower}"
            return f"With {self._level} confidence{self._runs}, this {rule.gap_name} is {claim}."
        bounds = f"its {self._level} confidence bounds are {lower} and {upper}"
        bounds += self._runs and f" (a failure must hold{self._runs})"
        if rule.is_level:
            return f"Whether the true figure breaks the limit is not certain: {bounds}."
        if not pair.is_real:
            return f"Chance could explain this gap{_among_many(pair)}: {bounds}."
        size = f" ({pair.z:.1f} standard deviations)" if pair.z else ""
        return f"The gap is real{size}, but whether it breaks the limit is not certain: {bounds}."

    def _figures(self, pair: Evidence) -> list[str]:
        found = pair.observed
        return [figure(each, self._rule.limit) for each in (found.value, found.lower, found.upper)]

    def _place(self, pair: Evidence) -> str:
        names = [comparison.name(pair.gaps, self._ids, side) for side in (pair.low, pair.high)]
        if self._rule.is_level:
            return f"for {names[not self._rule.is_floor]}"
        metric = f"in {comparison.subject(pair.gaps)} " if self._gaps[1:] else ""
        return f"{metric}between {series(names)}"

    def _wider(self, named: Sequence[Evidence]) -> str:
        """Name the widest observed gap, if it is not one of the surest."""
        widest = _worst(self._gaps, lambda gaps: gaps.observed)
        if widest.gap <= max(pair.gap for pair in named):
            return ""
        rule, (value, lower, upper) = self._rule, self._figures(widest)
        what = "worst observed figure" if rule.is_level else "widest observed gap"
        return (
            f"The {what}, {value} {self._place(widest)}, is less certain: its bounds are {lower} "
            f"and {upper}."
        )

    def success(self) -> str:
        """Name the widest gap, and say how sure the pass is."""
        rule, widest = self._rule, self.widest()
        if any(has_any(gaps.outside) for gaps in self._gaps):
            widest += (
                " Chance inflates this figure in a small group. Corrected, it meets the limit."
            )
        if all(gaps.is_sure for gaps in self._gaps):
            bound = figure(
                self._observed.lower if rule.is_floor else self._observed.upper, rule.limit
            )
            is_one = len(self._gaps) == 1 and len(self._ids) <= 2 - (
                rule.is_level or rule.has_overlap
            )
            claim = f"{rule.gap_name} is {'at least' if rule.is_floor else 'at most'} {bound}"
            return (
                f"{widest} With {self._level} confidence, {'the' if is_one else 'every'} {claim}."
            )
        pair = _worst(self._gaps, lambda gaps: gaps.most)
        _, lower, upper = self._figures(pair)
        return (
            f"{widest} The data are too few to be sure of this pass: {self._place(pair)}, the "
            f"{self._level} confidence bounds on the {rule.gap_name} are {lower} and {upper}."
        )

    def widest(self) -> str:
        """Name the widest gap, if any is defined."""
        if not any(len(gaps.observed.gap) for gaps in self._gaps):
            return ""
        gaps, high, low = _worst_sides(self._gaps, lambda gaps: gaps.observed)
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
        lead = strongest(self._gaps)[0]
        # With nothing outside the limit, it is the pair that is furthest from a pass that matters.
        pair = lead if lead.is_outside else _worst(self._gaps, lambda gaps: gaps.most)
        gaps, high, low, *_ = pair if pair.is_real else _worst(self._gaps, lambda gaps: gaps.most)
        side, clusters = gaps.less_certain(high, low), gaps.sides.clusters
        size = (
            _effective(clusters.count()[side]) if clusters else headcount(gaps.sides.people[side])
        )
        if pair.is_outside:
            facts = [self._describe(pair), self._certainty(pair), self._wider([pair])]
        else:
            _, lower, upper = self._figures(pair)
            facts = [
                self.widest(),
                f"The {self._level} confidence bounds on the {self._rule.gap_name} "
                f"{self._place(pair)} are {lower} and {upper}.",
            ]
        limited = (
            f"The evidence is limited by {comparison.name(gaps, self._ids, side)}, whose "
            f"{comparison.subject(gaps)} rests on {size}."
        )
        if gaps.sides.lacks_heavy_row(side):
            limited += " Some weights are many times the mean, and its bounds allow for one more."
        opening = f"Too few {'clusters' if clusters else 'rows'} to decide."
        return " ".join(filter(None, [opening, *facts, limited]))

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


def _among_many(pair: Evidence) -> str:
    """Say why a gap that would be significant by itself is not."""
    comparisons = round(pair.gaps.comparisons / 2)
    if comparisons < 2 or math.erfc((pair.z or 0) / math.sqrt(2)) >= pair.gaps.pass_tail:
        return ""
    return f" of {pair.z:.1f} standard deviations, as one of {comparisons:,} comparisons"


def _effective(clusters: float) -> str:
    return counted(round(clusters), "effective cluster")


def _worst_sides(
    metrics: Sequence[Gaps], pairs_of: Callable[[Gaps], Pairs]
) -> tuple[Gaps, int, int]:
    gaps = max((g for g in metrics if len(pairs_of(g).gap)), key=lambda g: largest(pairs_of(g).gap))
    gap, high, low, _ = pairs_of(gaps)
    return gaps, int(high[gap.argmax()]), int(low[gap.argmax()])


def _worst(metrics: Sequence[Gaps], pairs_of: Callable[[Gaps], Pairs]) -> Evidence:
    gaps, high, low = _worst_sides(metrics, pairs_of)
    known = (each for each in strongest([gaps]) if (each.high, each.low) == (high, low))
    return next(known, None) or evidence_of(gaps, high, low)

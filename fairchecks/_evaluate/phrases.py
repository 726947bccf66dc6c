"""The sentences about one comparison."""

from __future__ import annotations

import math
from collections.abc import Sequence
from fractions import Fraction

from fairchecks._evaluate.gaps import Gaps
from fairchecks._evaluate.groups import GroupId
from fairchecks._report.words import amount, figure, group_name, percent, shown
from fairchecks._spec.metrics import FN, FP, TN, TP
from fairchecks._stats.arms import has_any
from fairchecks._text import counted, people, quote, quote_all


def name(gaps: Gaps, ids: Sequence[GroupId], side: int) -> str:
    """Name a side."""
    group = gaps.contrast.group_of[side]
    return group_name(ids[group]) if group >= 0 else gaps.contrast.other_name


def subject(gaps: Gaps) -> str:
    """Name what is measured."""
    positive = gaps.contrast.positive
    return gaps.contrast.metric.words + (
        "" if positive is None else f" of the class {quote(positive)}"
    )


def comparison(gaps: Gaps, ids: Sequence[GroupId], high: int, low: int) -> str:
    """Give two sides, their gap, and how it stands to the limit."""
    rule, sides, metric = gaps.rule, gaps.sides, gaps.contrast.metric

    def count(side: int) -> str:
        if not metric.is_count or rule.within:
            return people(sides.people[side])
        weighted = " by weight" if rule.weight else ""
        return f"{amount(sides.numerator[side])} of {amount(sides.denominator[side])}{weighted}"

    def describe(side: int) -> str:
        return f"{shown(metric, sides.value[side])} for {name(gaps, ids, side)} ({count(side)})"

    top, bottom = sides.fraction(high), sides.fraction(low)
    outside = has_any(gaps.outside) and bottom < gaps.least_allowed(high)
    place = "within" if not outside else "under" if rule.is_ratio else "over"
    limit = f", {place} the limit of {rule.limit:.10g}" if rule.has_tolerance else ""
    if metric.source == "proxy":
        lead = (
            f"The features pick out {percent(sides.value[high])} of {name(gaps, ids, high)} and "
            f"{percent(sides.value[low])} of the others, among people held out from the guess"
        )
        return f"{lead}: a strength of {figure(max(float(top - bottom), 0), rule.limit)}{limit}."
    if rule.is_level:
        return f"The {subject(gaps)} is {describe(high)}{limit}."
    start = f"Within {quote_all(rule.within)}, the" if rule.within else "The"
    lead = f"{start} {subject(gaps)} is {describe(low)} against {describe(high)}"
    if bottom > top and rule.direction != "both":
        return f"{lead}. No gap lies in the direction that counts ({rule.direction})."
    gap = float(bottom / top if rule.is_ratio else abs(top - bottom))
    return f"{lead}: a {rule.gap_name} of {figure(gap, rule.limit)}{limit}."


def shortfall(gaps: Gaps, ids: Sequence[GroupId], high: int, low: int) -> str:
    """Say for how many people the outcome would have to change, where the metric counts people."""
    sides, metric = gaps.sides, gaps.contrast.metric
    if not metric.counts:
        return ""

    def moves(side: int, target: Fraction) -> int:
        start, end = sides.fraction(side), target
        if metric.doubled:
            start, end = start / (2 - start), end / (2 - end)
        return math.ceil(abs(end - start) * int(sides.people[side]) - (0 if sides.exact else 1e-9))

    ways = [("more", low, gaps.least_allowed(high)), ("fewer", high, gaps.most_allowed(low))]
    # Nobody is advised to close a gap by making more mistakes.
    if metric.source == "matches":
        ways = [way for way in ways if gaps.contrast.group_of[way[1]] >= 0]
    elif gaps.rule.is_level or (metric.part and set(metric.part) <= {FP, FN}):
        del ways[0]
    elif metric.part and set(metric.part) <= {TP, TN}:
        del ways[1]
    about, one = "" if sides.exact else "about ", metric.counts.removesuffix("s")
    options = [
        f"{about}{counted(moves(side, target), f'{way} {one}')} for {name(gaps, ids, side)}"
        for way, side, target in ways
    ]
    return f"Meeting the limit takes {', or '.join(options)}."

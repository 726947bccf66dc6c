"""The sentences about one comparison."""

from __future__ import annotations

import math
from collections.abc import Sequence
from fractions import Fraction

import numpy as np

from fairchecks._judge.gaps import Gaps
from fairchecks._metrics.sample import GroupId
from fairchecks._report.messages import words
from fairchecks._report.messages.words import amount, figure, group_name, percent, shown
from fairchecks._spec.rule import POOLS
from fairchecks._util.arrays import has_any
from fairchecks._util.text import counted, headcount, quote_all


def name(gaps: Gaps, ids: Sequence[GroupId], side: int) -> str:
    """Name a side."""
    group, counterpart = gaps.contrast.group_of[side], gaps.contrast.metric.counterpart
    if group >= 0:
        return group_name(ids[group])
    return counterpart.name if counterpart else POOLS.get(gaps.rule.compare, "the limit")


def subject(gaps: Gaps) -> str:
    """Name what is measured."""
    return words.subject(gaps.contrast.metric.display_name, gaps.contrast.positive)


def comparison(gaps: Gaps, ids: Sequence[GroupId], high: int, low: int) -> str:
    """Return two sides, their gap, and how it stands to the limit."""
    rule, sides, metric = gaps.rule, gaps.sides, gaps.contrast.metric

    def count(side: int) -> str:
        if not metric.is_count or rule.within:
            return headcount(sides.people[side])
        weighted = " by weight" if rule.weight else ""
        return f"{amount(sides.numerator[side])} of {amount(sides.denominator[side])}{weighted}"

    def describe(side: int) -> str:
        return f"{shown(metric, sides.value[side])} for {name(gaps, ids, side)} ({count(side)})"

    top, bottom = sides.fraction(high), sides.fraction(low)
    outside = has_any(gaps.outside) and bottom < gaps.least_allowed(high)
    place = "within" if not outside else "under" if rule.is_floor else "over"
    limit = f", {place} the limit of {rule.limit:.10g}" if rule.has_tolerance else ""
    if gaps.contrast.shows_gap:
        lead = metric.description.comparison.format(
            group=name(gaps, ids, high),
            own=percent(sides.value[high]),
            other=percent(sides.value[low]),
            gap=figure(max(float(top - bottom), 0), rule.limit),
        )
        return f"{lead}{limit}."
    if rule.is_level:
        return f"The {subject(gaps)} is {describe(low if rule.is_floor else high)}{limit}."
    if metric.counterpart and metric.counterpart.is_given:
        lead = f"The {subject(gaps)} is {describe(low)}, where {percent(float(top))} is expected"
        return f"{lead}: a ratio of {figure(float(bottom / top), rule.limit)}{limit}."
    start = f"Within {quote_all(rule.within)}, the" if rule.within else "The"
    lead = f"{start} {subject(gaps)} is {describe(low)} against {describe(high)}"
    if bottom > top and rule.direction != "both":
        return f"{lead}. No gap lies in the direction that counts ({rule.direction_of(metric)})."
    gap = float(bottom / top if rule.is_ratio else abs(top - bottom))
    return f"{lead}: a {rule.gap_name} of {figure(gap, rule.limit)}{limit}."


def shortfall(gaps: Gaps, ids: Sequence[GroupId], high: int, low: int) -> str:
    """Say for how many people the outcome would have to change, where the metric counts people."""
    sides, metric = gaps.sides, gaps.contrast.metric
    # Where the figure that a group must reach moves with it, there is no one number.
    is_moving = gaps.rule.compare == "overall" or gaps.rule.listed_groups or gaps.rule.has_overlap
    if is_moving or not metric.description.counts:
        return ""

    def moves(side: int, target: Fraction) -> int:
        start, end = map(sides.distribution.share_behind, (sides.fraction(side), target))
        return math.ceil(abs(end - start) * int(sides.people[side]) - (0 if sides.exact else 1e-9))

    top, bottom = high, low
    if gaps.contrast.any_pair:  # a group must come within the limit of every other
        top, bottom = int(np.nanargmax(sides.value)), int(np.nanargmin(sides.value))
    ways = [("more", low, gaps.least_allowed(top)), ("fewer", high, gaps.most_allowed(bottom))]
    if metric.counterpart or gaps.rule.is_level:
        ways = [way for way in ways if gaps.contrast.group_of[way[1]] >= 0]
    elif end := metric.harmed_end(gaps.rule.favorable):  # nobody is advised to do more harm
        ways = ways[:1] if end == "low" else ways[1:]
        if metric.better == ("lower" if end == "low" else "higher"):  # nor to make more mistakes
            return ""
    elif metric.better:  # and with no end to single out, only the number is given
        _, side, target = ways[metric.better == "lower"]
        corrected = counted(moves(side, target), "wrong decision")
        return f"Meeting the limit takes correcting {'' if sides.exact else 'about '}{corrected}."
    about, one = "" if sides.exact else "about ", metric.description.counts.removesuffix("s")
    options = [
        f"{about}{counted(moves(side, target), f'{way} {one}')} for {name(gaps, ids, side)}"
        for way, side, target in ways
    ]
    return f"Meeting the limit takes {', or '.join(options)}."

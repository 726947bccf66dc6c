"""How much each group's gap grew since a baseline, with bounds.

Each group answers for its own gaps, so that the worst group cannot hide another one's fall. If
nothing changed, the baseline's margins are today's at the baseline's size, so today's are widened.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from fairchecks._judge.gaps import DEFAULT_CONFIDENCE, Gaps
from fairchecks._judge.over_time.standard import Standard, gap_of, is_among_all
from fairchecks._judge.verdict import Judgement
from fairchecks._records import GroupRate, Verdict
from fairchecks._spec.rule import Rule
from fairchecks._util.arrays import Floats

# Among all pairs, a group is set against so many of the highest, and so many of the surely highest.
_MOST_ABOVE = 32
SLACK = 1e-12


class Change(NamedTuple):
    """One row's gap then and now, on the scale where larger is worse, and bounds on its growth.

    Attributes:
        row: The group's row.
        other: The row that the gap is to, where every pair is compared.
        before: The gap that the baseline allows for.
        now: Today's gap.
        lower: The bound that can prove that a gap of the group grew too much.
        upper: The bound that can prove that none did.
        is_new: Whether the baseline has no gap for the row, so that another stands in.
    """

    row: GroupRate
    other: GroupRate | None
    before: float
    now: float
    lower: float
    upper: float
    is_new: bool

    @property
    def growth(self) -> float:
        """How much worse the gap is."""
        return self.now - self.before

    def verdict(self, rule: Rule) -> Verdict:
        """Judge it by `max_worsening`."""
        allowed = (rule.max_worsening or 0) + SLACK * max(1.0, abs(self.now))
        if rule.confidence is None:
            return "fail" if self.growth > allowed else "pass"
        if self.lower > allowed:
            return "fail"
        return "pass" if self.upper <= allowed else "inconclusive"


class _Then(NamedTuple):
    """For each of today's rows: its earlier gap, its earlier figure, and its growth in people."""

    gap: Floats
    value: Floats
    scale: Floats


def changes(judgement: Judgement, earlier: Sequence[GroupRate]) -> Iterator[Change]:
    """Compare each row that has a gap."""
    rule, start = judgement.rule, 0
    standard = Standard(rule, judgement.groups, earlier)
    every = [gaps for segment in judgement.segments for gaps in segment.gaps]
    for gaps in every:
        rows, start = judgement.groups[start : start + gaps.groups], start + gaps.groups
        if rows and is_among_all(rule):
            yield from _of_pairs(rule, gaps, rows, _then(standard, rows), len(every))
        elif rows:
            yield from _to_comparison_groups(rule, gaps, rows, _then(standard, rows))


def _then(standard: Standard, rows: Sequence[GroupRate]) -> _Then:
    found = []
    for row in rows:
        own = standard.own(row)
        old, gap = own or standard.stand_in(row)
        found.append((gap, old.value if own else None, (row.people or 0) / (old.people or 1)))
    return _Then(*np.array(found, dtype=np.float64).T)


def _to_comparison_groups(
    rule: Rule, gaps: Gaps, rows: Sequence[GroupRate], then: _Then
) -> Iterator[Change]:
    least, most = np.full((2, len(rows)), -np.inf)
    np.maximum.at(least, gaps.least.owner, gaps.least.gap)
    np.maximum.at(most, gaps.most.owner, gaps.most.gap)
    overall = np.average(then.scale, weights=[row.people or 1 for row in rows])
    widening = np.sqrt(1 + np.maximum(then.scale, overall)).tolist()
    for at, row in enumerate(rows):
        if (now := gap_of(rule, row)) is None:
            continue
        if least[at] == -np.inf:  # the reference, or the highest within strata
            continue
        before, ends = float(then.gap[at]), (float(least[at]), max(float(most[at]), now))
        lower, upper = (now - before + widening[at] * (end - now) for end in ends)
        yield Change(row, None, before, now, lower, upper, bool(np.isnan(then.value[at])))


def _of_pairs(
    rule: Rule, gaps: Gaps, rows: Sequence[GroupRate], then: _Then, peers: int
) -> Iterator[Change]:
    """A pair may keep its own earlier gap, or the lower group's earlier gap to the highest.

    The second lets a group catch up with the highest, though that sets it apart from those behind.
    """
    known = np.flatnonzero(~np.isnan(gaps.sides.value))
    if len(known) < 2:
        return
    alpha, scale = 1 - (rule.confidence or DEFAULT_CONFIDENCE), gaps.scale
    sides, then = gaps.sides.take(known), _Then(*(each[known] for each in then))
    wide, margins = sides.margins(alpha / (peers * gaps.contrast.comparisons)), sides.margins(alpha)
    tops = [
        np.argsort(-merit)[:_MOST_ABOVE] for merit in (margins.value, margins.value - wide.down)
    ]
    high, low = np.union1d(*tops)[np.newaxis, :], np.arange(len(known))[:, np.newaxis]
    ends = (
        np.maximum(then.value[high], then.value[low]),
        np.minimum(then.value[high], then.value[low]),
    )
    before = np.fmax(scale.observed(*ends), then.gap[low])
    now = scale.observed(margins.value[high], margins.value[low])
    # A group far above a rate of 0 has no finite ratio, and two rates of 0 have none at all.
    now = np.where((high == low) | ~np.isfinite(now), np.nan, now)
    widening = np.sqrt(1 + np.maximum(then.scale[high], then.scale[low]))
    least, most = (
        scale.least(wide.take(high), wide.take(low)),
        scale.most(margins.take(high), margins.take(low)),
    )
    lower, upper = (now - before + widening * (end - now) for end in (np.fmin(least, now), most))
    now = np.maximum(now, scale.none)
    is_proved = (lower > (rule.max_worsening or 0)).any(axis=1, keepdims=True)
    rank = np.where(is_proved & (rule.confidence is not None), lower, now - before)
    for at in np.flatnonzero(~np.isnan(now).all(axis=1)).tolist():
        worst = np.nanargmax(rank[at])
        figures = before[at, worst], now[at, worst], np.nanmax(lower[at]), np.nanmax(upper[at])
        pair = rows[known[at]], rows[known[high[0, worst]]]
        yield Change(*pair, *map(float, figures), bool(np.isnan(then.value[at])))  # type: ignore[call-arg,arg-type]

"""How much each group's gap grew since a baseline, with bounds.

Each group answers for its own gaps, so that the worst group cannot hide another one's fall. The
baseline's margins and today's add in squares, as two groups' do, so today's are widened by that.
Where `paired.py` has bounds, they take the place of those.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from itertools import zip_longest
from typing import NamedTuple

import numpy as np

from fairchecks._judge.gaps import Gaps
from fairchecks._judge.over_time.paired import PairedBounds, Pairing
from fairchecks._judge.over_time.standard import Standard, doubt, gap_of, is_among_all
from fairchecks._judge.verdict import Judgement
from fairchecks._records import GroupRate, Verdict
from fairchecks._spec.rule import Rule
from fairchecks._util.arrays import Floats, Indices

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
        variance_shares: The shares of the bounds' variance that come from an earlier report, and
            from imaginary rows. More rows do not lessen the first, and soon remove the second.
    """

    row: GroupRate
    other: GroupRate | None
    before: float
    now: float
    lower: float
    upper: float
    is_new: bool
    variance_shares: tuple[float, float] = (0.0, 0.0)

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
    """For each of today's rows: its earlier gap and figure, and how much noisier that was."""

    gap: Floats
    value: Floats
    scale: Floats


def changes(
    judgement: Judgement, standard: Standard, pairings: Sequence[Pairing | None]
) -> Iterator[Change]:
    """Compare each row that has a gap. `pairings` has one for each contrast, or is empty."""
    rule = judgement.rule
    for (gaps, rows), pairing in zip_longest(judgement.rows_of_gaps.items(), pairings):
        if not rows:
            continue
        then = _then(rule, standard, rows)
        compare = _of_pairs if is_among_all(rule) else _to_comparison_groups
        paired = pairing and PairedBounds(gaps, pairing).of_groups(*_comparisons(gaps))
        imaginary = pairing.imaginary_share if pairing else 0.0
        for at, change in compare(rule, gaps, rows, then):
            if paired and np.isfinite(paired[1][at]):
                change = change._replace(lower=float(paired[0][at]), upper=float(paired[1][at]))
            share = 0.0 if rule.before else float(then.scale[at] / (1 + then.scale[at]))
            yield change._replace(variance_shares=(share, imaginary))


def _then(rule: Rule, standard: Standard, rows: Sequence[GroupRate]) -> _Then:
    found = []
    for row in rows:
        own = standard.own(row)
        old, gap = own or standard.stand_in(row)
        # A rate rests on its denominator, and a mean on its spread, which the bounds tell.
        scale = (row.people or 0) / (old.people or 1)
        if not rule.weight:
            scale = (row.denominator or 0) / (old.denominator or 1)
        if own and None not in (old.lower, old.upper, row.lower, row.upper):
            scale = max(scale, (standard.stretch * doubt(old) / (doubt(row) or math.inf)) ** 2)
        found.append((gap, old.value if own else None, scale))
    return _Then(*np.array(found, dtype=np.float64).T)


def _tops(gaps: Gaps) -> Indices:
    """Choose, among the sides that are defined, those that the others are set against."""
    if len(gaps.known) <= _MOST_ABOVE:
        return np.arange(len(gaps.known))
    value, down, _ = gaps.known.margins(gaps.failure_tail)
    return np.union1d(*(np.argsort(-merit)[:_MOST_ABOVE] for merit in (value, value - down)))


def _comparisons(gaps: Gaps) -> tuple[Indices, Indices, Indices]:
    if not gaps.contrast.any_pair:
        return gaps.compared[1:]
    high, low = (each.ravel() for each in np.meshgrid(gaps.defined[_tops(gaps)], gaps.defined))
    return high[high != low], low[high != low], low[high != low]


def _to_comparison_groups(
    rule: Rule, gaps: Gaps, rows: Sequence[GroupRate], then: _Then
) -> Iterator[tuple[int, Change]]:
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
        yield at, Change(row, None, before, now, lower, upper, bool(np.isnan(then.value[at])))


def _of_pairs(
    rule: Rule, gaps: Gaps, rows: Sequence[GroupRate], then: _Then
) -> Iterator[tuple[int, Change]]:
    """A pair may keep its own earlier gap, or the lower group's earlier gap to the highest.

    The second lets a group catch up with the highest, though that sets it apart from those behind.
    """
    known, sides, scale = gaps.defined, gaps.known, gaps.scale
    if len(known) < 2:
        return
    then = _Then(*(each[known] for each in then))
    wide, margins = sides.margins(gaps.failure_tail), sides.margins(gaps.pass_tail)
    high, low = _tops(gaps)[np.newaxis, :], np.arange(len(known))[:, np.newaxis]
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
        bound(each.take(high), each.take(low), correlations and correlations.between(high, low))
        for bound, each, correlations in (
            (scale.least, wide, sides.correlations(gaps.failure_tail)),
            (scale.most, margins, sides.correlations(gaps.pass_tail)),
        )
    )
    lower, upper = (now - before + widening * (end - now) for end in (np.fmin(least, now), most))
    now = np.maximum(now, scale.none)
    is_proved = (lower > (rule.max_worsening or 0)).any(axis=1, keepdims=True)
    rank = np.where(is_proved & (rule.confidence is not None), lower, now - before)
    for at in np.flatnonzero(~np.isnan(now).all(axis=1)).tolist():
        worst = np.nanargmax(rank[at])
        figures = before[at, worst], now[at, worst], np.nanmax(lower[at]), np.nanmax(upper[at])
        pair = rows[known[at]], rows[known[high[0, worst]]]
        yield known[at], Change(*pair, *map(float, figures), bool(np.isnan(then.value[at])))  # type: ignore[call-arg,arg-type]

"""No worse than before: how much each group's gap grew since a baseline.

Each group answers for its own gaps, so that the worst group cannot hide another one's fall. The
baseline's margins and today's add in squares, as two groups' do, so today's are widened by that.
Gaps are on the limit's scale, where larger is worse.

Two models that decided on the same rows share most of their noise, so `PairedBounds` takes the
place of those margins. What is left comes from the rows on which they disagree.
"""

from __future__ import annotations

import itertools
import math
import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import zip_longest
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from fairchecks._judge.comparisons import Comparisons
from fairchecks._judge.groups import identity
from fairchecks._judge.measure import measure
from fairchecks._judge.people import read_people
from fairchecks._judge.verdict import Outcome, judge_people
from fairchecks._metrics.base import FN, FP, TN, TP, Metric, share_sums
from fairchecks._notes import About, Note, Reason
from fairchecks._people import Exclusion, People
from fairchecks._records import WORST_FIRST, GroupRate, Result, Verdict
from fairchecks._spec.rule import DEFAULT_CONFIDENCE, Rule
from fairchecks._stats.estimates import Estimates
from fairchecks._stats.inference import has_shrunk
from fairchecks._tally.tally import Tally
from fairchecks._util.arrays import Floats, Indices, divide
from fairchecks.errors import DataError

# A present gap of so many standard errors leaves no doubt about which group is the higher.
_CLEAR = 3
_PAIRS_AT_ONCE = 4096


class Pairing(NamedTuple):
    """The present model's sides of a contrast, and the share of each on which the models differ."""

    present: Estimates
    disagreement: Floats

    @property
    def imaginary_share(self) -> float:
        """The share of the variance of a change that is due to the rows that the bounds add."""
        size = self.present.effective_size + 4
        imaginary = np.nansum(2 / size**2)
        return float(imaginary / ((imaginary + np.nansum(self.disagreement / size)) or 1))


def pair_models(new: Outcome, present: Outcome, tally: Tally) -> list[Pairing | None] | Note:
    """Return a pairing for each table of comparisons that allows one, or say what is lacking."""
    rule = new.rule
    metrics = [_Disagreement(metric) for metric in rule.metrics if _has_fixed_denominator(metric)]
    if not (metrics and new.confidence and present.rule.decision) or rule.weight:
        return []
    both_models = replace(rule, counterfactual=present.rule.decision)
    if not tally._serves(both_models.need):
        return Note(About.UNTALLIED_PAIRS)
    segments = read_people(both_models, tally, new.table.scope)
    tables = segments[0].table, new.table, present.table
    if len({float(table.cells.people @ table.is_complete) for table in tables}) > 1:
        return Note(About.UNPAIRED_ROWS)

    def place(table: Comparisons) -> Hashable:
        return identity(rule, table.segment), table.metric.name, table.positive

    sides = {place(table): table.sides for table in present.comparisons}
    disagreement = {
        place(table): table.sides.value
        for people in segments
        for table in measure(both_models, people, metrics=metrics)
    }
    return [
        Pairing(sides[key], disagreement[key]) if key in sides and key in disagreement else None
        for key in map(place, new.comparisons)
    ]


def _has_fixed_denominator(metric: Metric) -> bool:
    """Whether it is a rate of decisions, among people whom no decision moves in or out."""
    shares = [part.share for part in metric.parts or [metric]]
    is_fixed = all(
        share
        and all(
            (one in share.whole) == (other in share.whole) for one, other in ((TP, FN), (FP, TN))
        )
        for share in shares
    )
    return metric.needs_decision and metric.is_by_class and is_fixed


class _Disagreement(Metric):
    """The share of a rate's denominator on which two decisions differ."""

    def __init__(self, rate: Metric) -> None:
        self._rate, self.name, self.description = rate, rate.name, rate.description
        self.reads, self.is_mirror = rate.reads, rate.is_mirror

    def estimate(self, people: People) -> Estimates:
        differs = people.is_positive("decision") != people.is_positive("counterfactual")
        label = people.is_positive("label") if "label" in self.reads else np.zeros_like(differs)
        shares = []
        for part in self._rate.parts or [self._rate]:
            assert part.share
            counts = np.isin(np.where(label, TP, FP), part.share.whole)
            sums = share_sums(people, differs & counts, ~differs & counts)
            shares.append(people.design.shares(sums).value)
        rate = self._rate.estimate(people)
        total = np.nan_to_num(np.mean(shares, axis=0)) * rate.total_weight
        return replace(rate, total=total, exact=False)


class _Gaps(NamedTuple):
    """Gaps, their high and their low sides, and their slopes in the figures of those sides."""

    value: Floats
    sides: tuple[Indices, Indices]
    slopes: tuple[Floats, Floats]

    @property
    def ends(self) -> Iterator[tuple[Indices, Floats]]:
        return zip(self.sides, self.slopes, strict=True)


class PairedBounds:
    """Bounds on the growth of one table's gaps, by the delta method."""

    def __init__(self, table: Comparisons, pairing: Pairing) -> None:
        self._table, self._new, self._old = table, table.sides, pairing.present
        size = self._new.effective_size
        both = (self._new.value + self._old.value - pairing.disagreement) / 2
        # One more row of each of the four kinds, or two models that agree would leave no doubt.
        new, old, both = (
            (share * size + extra_rows) / (size + 4)
            for share, extra_rows in ((self._new.value, 2), (self._old.value, 2), (both, 1))
        )
        self._variances = divide(new * (1 - new), size), divide(old * (1 - old), size)
        self._covariance = divide(both - new * old, size)

    def of_groups(self) -> tuple[Floats, Floats]:
        """Return each group's lower and upper bound, over the comparisons that it answers for."""
        table, to_top = self._table, self._gaps_to_top()
        lower, upper = np.full((2, len(table.groups)), -np.inf)
        for start in range(0, len(table.gap), _PAIRS_AT_ONCE):
            rows = slice(start, start + _PAIRS_AT_ONCE)
            with np.errstate(invalid="ignore", divide="ignore", over="ignore"):
                bounds = self._of_pairs(
                    table.high[rows], table.low[rows], to_top and (to_top[0][rows], to_top[1][rows])
                )
            np.fmax.at(lower, table.owner[rows], bounds[0])
            np.fmax.at(upper, table.owner[rows], bounds[1])
        return lower, upper

    def _gaps_to_top(self) -> tuple[Indices, Indices] | None:
        """Among all pairs, return the sides of each low group's earlier gap to the top group."""
        table = self._table
        high, low, owner = table.pairs
        if not table.rule.is_among_all_pairs or len(table.groups) < 3 or not len(high):
            return None
        if table.is_all_pairs:
            value, down, _ = self._old.margins(table.pass_tail)
            return np.full_like(low, np.nanargmax(value - down)), low
        # Within strata, each comparison has sides of its own.
        earlier = np.nan_to_num(self._gaps(self._old, high, low).value, nan=-np.inf)
        order, widest = np.argsort(earlier, kind="stable"), np.zeros(len(table.groups), np.intp)
        widest[owner[order]] = order
        return high[widest[owner]], low[widest[owner]]

    def _of_pairs(
        self, high: Indices, low: Indices, to_top: tuple[Indices, Indices] | None
    ) -> Floats:
        """A gap may be as wide as the widest of several earlier ones, so each gives a bound."""
        table, zeros = self._table, np.zeros(len(high))
        now, before = self._gaps(self._new, high, low), self._gaps(self._old, high, low)
        turned = no_gap = _Gaps(zeros + table.limit.no_gap, (high, low), (zeros, zeros))
        if table.rule.direction == "both" and (table.is_all_pairs or not to_top):
            turned = self._gaps(self._old, low, high)
        error = np.sqrt(self._variance(no_gap, before))
        is_clear = abs(before.value - no_gap.value) > _CLEAR * error
        tail = np.where(is_clear, table.pass_tail, table.pass_tail / 2)
        bounds = [self._bounds(now, before, tail), self._bounds(now, turned, tail)]
        if to_top:  # which was chosen as the highest of many
            earlier = self._gaps(self._old, *to_top)
            bounds.append(self._bounds(now, earlier, tail / len(table.groups)))
        least = np.fmin.reduce(bounds)
        # Two rates of 0 had no ratio.
        return np.where(np.isnan(least[1]), self._bounds(now, no_gap, tail), least)

    def _bounds(self, now: _Gaps, then: _Gaps, tail: Floats) -> Floats:
        from scipy.special import stdtrit  # SciPy is slow to import

        variance, freedom = self._variance(now, then), np.full(len(tail), 1e9)
        if clusters := self._new.clusters:
            variance = np.maximum(variance, self._cluster_variance(now, then))
            counts = clusters.count()
            freedom = np.maximum(np.minimum(*(counts[side] for side in now.sides)) - 1, 0.01)
        growth, error = now.value - then.value, np.sqrt(variance)
        down, up = -stdtrit(freedom, self._table.failure_tail), -stdtrit(freedom, tail)
        return np.array([growth - down * error, growth + up * error])

    def _gaps(self, sides: Estimates, high: Indices, low: Indices) -> _Gaps:
        top, ones = sides.value[high], np.ones(len(high))
        gap, slopes = self._table.limit.gap(top, sides.value[low]), (ones, -ones)
        if self._table.limit.is_ratio:
            slopes = divide(-gap, top), divide(-ones, top)
        return _Gaps(np.where(np.isfinite(gap), gap, np.nan), (high, low), slopes)

    def _variance(self, now: _Gaps, then: _Gaps) -> Floats:
        """Return the variance of the difference of two gaps, for independent rows."""
        total = np.zeros(len(now.value))
        for gaps, variance in zip((now, then), self._variances, strict=True):
            total += sum(slope * slope * variance[side] for side, slope in gaps.ends)
        for side, slope in now.ends:
            for earlier_side, earlier_slope in then.ends:
                total -= 2 * slope * earlier_slope * self._covariance[side] * (side == earlier_side)
        return np.maximum(total, 0)

    def _cluster_variance(self, now: _Gaps, then: _Gaps) -> Floats:
        """Return the same for clusters, with one more that changes each way in each group."""
        new, old = self._new.clusters, self._old.clusters
        assert new
        assert old
        residuals = sum(
            sign * slope[:, np.newaxis] * clusters.scaled[side]
            for sign, gaps, clusters in ((1, now, new), (-1, then, old))
            for side, slope in gaps.ends
        )
        size = np.minimum(self._new.effective_size, new.unmerged())
        imaginary = sum(2 * (slope / (size[side] + 4)) ** 2 for side, slope in now.ends)
        return np.asarray(np.square(residuals).sum(axis=1) + imaginary)


# What rounding may add to a gap that has not changed.
SLACK = 1e-12
# With any other reason, a result's gaps are those of a broken table.
_USABLE_REASONS = (None, Reason.TOO_FEW_ROWS, Reason.UNDEFINED_METRIC)


class UnusableBaselineError(Exception):
    """The present model's column has no gap. The argument is its `Outcome`."""


class Change(NamedTuple):
    """One group's gap then and now, with bounds on its growth.

    Attributes:
        row: The group's row.
        other: The row that the gap is to, where every pair is compared.
        before: The gap that the baseline allows for.
        now: Today's gap.
        lower: The bound that can prove that a gap of the group grew too much.
        upper: The bound that can prove that none did.
        is_new: Whether the baseline has no gap for the row, so that another stands in.
        verdict: How that stands to `max_worsening`.
        variance_shares: The shares of the bounds' variance that come from an earlier report, and
            from imaginary rows. More rows do not lessen the first, and soon remove the second.
        binning: How far the binning of scores, then and now, may have moved its growth.
    """

    row: GroupRate
    other: GroupRate | None
    before: float
    now: float
    lower: float
    upper: float
    is_new: bool
    verdict: Verdict = "inconclusive"
    variance_shares: tuple[float, float] = (0.0, 0.0)
    binning: float = 0.0

    @property
    def growth(self) -> float:
        """How much worse the gap is."""
        return self.now - self.before


class Shift(NamedTuple):
    """One of today's rows, with a figure of it then and now."""

    row: GroupRate
    before: float
    now: float


@dataclass(frozen=True)
class BaselineComparison:
    """A check's gaps against its baseline's.

    Attributes:
        excluded: Whom the present model's column leaves out, if that differs.
        lost: The baseline's row of each group that is gone beyond chance. No gap is then compared.
        rare: The same for each other group that is no longer compared.
        changes: Each group's change, the worst first.
        is_paired: Whether the bounds pair the two models' decisions on each row.
        unpaired: Why they do not, where they could.
        narrowed: The gaps that are narrower than they were, the largest gain first.
        is_crowded: Whether the binning of scores could hide a gap that grew too much.
    """

    excluded: tuple[Exclusion, ...]
    lost: list[GroupRate]
    rare: list[GroupRate]
    changes: list[Change] = field(default_factory=list)
    is_paired: bool = False
    unpaired: Note | None = None
    narrowed: list[Shift] = field(default_factory=list)
    is_crowded: bool = False

    @property
    def verdict(self) -> Verdict:
        """The verdict of the worst change."""
        return self.changes[0].verdict if self.changes else "pass"

    def is_worse_than(self, verdict: Verdict) -> bool:
        """Whether it overrules a verdict on the limit."""
        return WORST_FIRST.index(self.verdict) < WORST_FIRST.index(verdict)

    def marked(self, rows: Sequence[GroupRate], favorable: str | None) -> tuple[GroupRate, ...]:
        """Give each of today's rows the verdict of a change that harms it, where that is worse."""
        verdicts: dict[int, Verdict] = {}
        for change in self.changes:
            is_high = change.row.definition.harmed_end(favorable) == "high"
            harmed = change.other if is_high and change.other else change.row
            if change.verdict != "pass" and harmed.verdict != "fail":
                verdicts.setdefault(id(harmed), change.verdict)
        return tuple(
            replace(row, verdict=verdicts[id(row)]) if id(row) in verdicts else row for row in rows
        )


def with_baseline(outcome: Outcome, tally: Tally, report: Result | None) -> Outcome:
    """Judge `max_worsening`, against a report's result or else the present model's column."""
    if outcome.rule.max_worsening is None or outcome.worst.is_broken:
        return outcome
    earlier: Outcome | Result | None = report
    if earlier is None:
        model = outcome.rule.present_model or outcome.rule
        earlier = judge_people(model, read_people(model, tally, outcome.table.scope))
    if (baseline := _compare(outcome, earlier, tally)) is None:
        return outcome
    outcome = replace(outcome, baseline=baseline)
    if baseline.lost:
        return outcome.overruled("inconclusive", Reason.ABSENT_GROUP)
    if baseline.is_crowded and "fail" not in (outcome.verdict, baseline.verdict):
        reason = outcome.reason if outcome.has_lasting_reason else Reason.CROWDED_SCORES
        return outcome.overruled("inconclusive", reason)
    if baseline.is_worse_than(outcome.verdict):
        reason = None if baseline.verdict == "fail" else Reason.TOO_FEW_ROWS
        return outcome.overruled(baseline.verdict, reason)
    return outcome


def is_usable(earlier: Outcome | Result) -> bool:
    """Whether a result can be a baseline. A constant score has real errors, though no other gap."""
    has_errors = any(row.definition.is_error for row in earlier.groups[:1])
    is_constant = earlier.reason == Reason.CONSTANT_PREDICTION
    is_sound = earlier.reason in _USABLE_REASONS or (has_errors and is_constant)
    return is_sound and earlier.observed.value is not None


def _compare(
    outcome: Outcome, earlier: Outcome | Result, tally: Tally
) -> BaselineComparison | None:
    if not is_usable(earlier):
        if outcome.reason not in _USABLE_REASONS or outcome.observed.value is None:
            return None
        raise UnusableBaselineError(earlier)
    excludes_others = isinstance(earlier, Outcome) and earlier.excluded != outcome.excluded
    lost, rare = _vanished_groups(outcome, earlier)
    baseline = BaselineComparison(earlier.excluded if excludes_others else (), lost, rare)
    if lost:
        return baseline
    pairings = pair_models(outcome, earlier, tally) if isinstance(earlier, Outcome) else []
    if isinstance(pairings, Note):
        baseline, pairings = replace(baseline, unpaired=pairings), []
    earlier_gaps = _EarlierGaps(outcome, earlier)
    changes = [
        change
        for table, pairing in zip_longest(outcome.comparisons, pairings)
        for change in _changes(table, earlier_gaps, pairing)
    ]
    changes.sort(key=lambda change: (WORST_FIRST.index(change.verdict), -change.growth))
    narrowed = sorted(_narrowed(outcome, earlier_gaps), key=lambda shift: shift.now - shift.before)
    is_crowded = any(
        change.verdict != "fail" and _may_hide_growth(change, outcome.rule) for change in changes
    )
    return replace(
        baseline, changes=changes, is_paired=any(pairings), narrowed=narrowed, is_crowded=is_crowded
    )


def _vanished_groups(
    outcome: Outcome, earlier: Outcome | Result
) -> tuple[list[GroupRate], list[GroupRate]]:
    """Return a row of each group that is gone beyond chance, and then of each other absent one.

    Where new segments appear, as weeks do, old ones may go.
    """
    rule = outcome.rule
    (now, segments_now), (then, segments_then) = _sizes(rule, outcome), _sizes(rule, earlier)
    compared = {(identity(rule, row.segment), identity(rule, row.group)) for row in outcome.groups}
    # These are there, but have lost every row to missing values or to no weight.
    emptied = {
        (identity(rule, people.segment), identity(rule, group))
        for people in (segment.people for segment in outcome.segments)
        for group in itertools.compress(people.groups, ~people.is_counted)
    }
    lost: dict[Hashable, GroupRate] = {}
    rare: dict[Hashable, GroupRate] = {}
    for row in earlier.groups:
        key = segment, group = identity(rule, row.segment), identity(rule, row.group)
        if None in group or (key in compared and (key not in emptied or row.value is None)):
            continue
        if key in emptied:
            is_gone = True
        elif segment in segments_now:
            is_gone = has_shrunk(now[key], segments_now[segment], then[key], segments_then[segment])
        elif segments_now.keys() <= segments_then.keys():
            is_gone = has_shrunk(0, now.total(), then[key], then.total())
        else:
            continue
        (lost if is_gone else rare)[key] = row
    return list(lost.values()), list(rare.values())


def _sizes(rule: Rule, result: Outcome | Result) -> tuple[Counter[Hashable], Counter[Hashable]]:
    """Count the people, compared or not, of each segment's groups and of each segment."""
    compared = {
        (identity(rule, row.segment), identity(rule, row.group)): row.people or 0
        for row in result.groups
    }
    excluded = [
        ((identity(rule, left_out.segment), identity(rule, left_out.group)), left_out.people or 0)
        for left_out in result.excluded
    ]
    of_groups: Counter[Hashable] = Counter()
    of_segments: Counter[Hashable] = Counter()
    for (segment, group), size in [*compared.items(), *excluded]:
        of_groups[segment, group] += size
        of_segments[segment] += size
    return of_groups, of_segments


def _gap_of(rule: Rule, row: GroupRate) -> float | None:
    """Return how far a group lies from its comparison group, in the direction that counts."""
    if rule.limit.is_level:
        return None if row.value is None else max(row.value, 0.0)
    if rule.limit.is_ratio:
        # A rate above a comparison group of 0 has no finite ratio.
        ratio = math.inf if row.ratio is None and row.difference else row.ratio
        if ratio is None:
            return None
        below, above = -ratio, -1 / ratio if ratio else -math.inf
    elif row.difference is None:
        return None
    else:
        below, above = -row.difference, row.difference
    ways = {"below": [below], "above": [above], "both": [below, above]}
    return max(rule.limit.no_gap, *ways[rule.direction_of(row.definition)])


def _margin(row: GroupRate) -> float:
    """Return about how far chance may have moved a figure. Older reports' rows have no bounds."""
    if row.lower is not None and row.upper is not None:
        return (row.upper - row.lower) / 2
    return 1 / math.sqrt(max(row.denominator or 0, 1))


# Reports of release 0.1 have the error only in this note.
_NOTE_ON_BINS = re.compile(r"could move a group's AUC by up to ([0-9]\.[0-9]+)")


def _binning_error(earlier: Outcome | Result) -> float:
    """Return how far the binning of scores may have moved a figure of the baseline."""
    if isinstance(earlier, Outcome):
        return max(map(_error_of, earlier.comparisons), default=0.0)
    recorded = [row["error"] for row in earlier.tables.get("binning", ())]
    return max(map(float, recorded or _NOTE_ON_BINS.findall(" ".join(earlier.notes))), default=0.0)


def _error_of(table: Comparisons) -> float:
    return float(table.sides.error.max(initial=0)) if table.imprecision else 0.0


def _binning_of_gaps(rule: Rule, error: float, rows: Sequence[GroupRate]) -> float:
    """Return how far a gap may be off, if each of its figures may be off by `error`."""
    if not error or rule.limit.is_level:
        return error
    if not rule.limit.is_ratio:
        return 2 * error
    lowest = min((row.value for row in rows if row.value is not None), default=0.0)
    return min(2 * error / (lowest - error), 1.0) if lowest > error else 1.0


class _EarlierGap(NamedTuple):
    """A group's row in the baseline, and the gap that it is known to have had."""

    row: GroupRate
    gap: float


class _EarlierGaps:
    """The baseline's gaps, for the groups that are still compared.

    A tiny group is often the highest or the lowest by chance. It must not widen what the others
    are allowed, so the highest group and the widest gap are those that are so beyond doubt.

    Attributes:
        margin_factor: How much longer the baseline's margins would be at today's confidence.
        binning: How far the binning of scores may have moved a gap of the baseline.
    """

    def __init__(self, outcome: Outcome, earlier: Outcome | Result) -> None:
        self._rule = rule = outcome.rule
        now, then = (
            NormalDist().inv_cdf(result.confidence or DEFAULT_CONFIDENCE)
            for result in (outcome, earlier)
        )
        self.margin_factor = now / then
        self.binning = _binning_of_gaps(rule, _binning_error(earlier), earlier.groups)
        still_compared = {identity(rule, row.group) for row in outcome.groups}
        rows_by_place: dict[Hashable, list[GroupRate]] = defaultdict(list)
        for row in earlier.groups:
            if identity(rule, row.group) in still_compared and _gap_of(rule, row) is not None:
                rows_by_place[self._place(row)].append(row)
        self._gaps = {place: self._read(rows) for place, rows in rows_by_place.items()}
        self._widest: dict[Hashable, _EarlierGap] = {}
        every_gap = (gap for gaps in self._gaps.values() for gap in gaps.values())
        for gap in sorted(every_gap, key=lambda gap: gap.gap - 2 * _margin(gap.row)):
            self._widest |= dict.fromkeys(self._stand_in_keys(gap.row), gap)

    def own(self, row: GroupRate) -> _EarlierGap | None:
        """Return what the baseline has for one of today's rows."""
        return self._gaps.get(self._place(row), {}).get(identity(self._rule, row.group))

    def stand_in(self, row: GroupRate) -> _EarlierGap:
        """Return the group's widest gap in any segment, or else the widest of any group."""
        widest = (self._widest.get(key) for key in self._stand_in_keys(row))
        return next(filter(None, widest), _EarlierGap(row, self._rule.limit.no_gap))

    def _place(self, row: GroupRate) -> Hashable:
        return identity(self._rule, row.segment), row.positive, row.metric

    def _stand_in_keys(self, row: GroupRate) -> list[Hashable]:
        return [(row.metric, row.positive, identity(self._rule, row.group)), row.metric]

    def _read(self, rows: list[GroupRate]) -> dict[Hashable, _EarlierGap]:
        def at_least(row: GroupRate) -> float:
            return (row.value or 0) - _margin(row) if row.lower is None else row.lower

        rule = self._rule
        gaps = [_gap_of(rule, row) or 0.0 for row in rows]
        if rule.is_among_all_pairs and not rule.within:
            values = np.array([row.value for row in rows], dtype=np.float64)
            highest = np.full_like(values, max(rows, key=at_least).value)
            gaps = np.fmax(rule.limit.gap(highest, values), rule.limit.no_gap).tolist()
        elif rule.is_among_all_pairs and len(gaps) == 2:
            gaps = [max(gaps)] * 2  # two groups that change places have the gap that they had
        groups = (identity(rule, row.group) for row in rows)
        return dict(zip(groups, map(_EarlierGap, rows, gaps), strict=True))


class _Then(NamedTuple):
    """For each of today's groups: its earlier gap, figure and the figure's relative variance."""

    gap: Floats
    value: Floats
    variance_ratio: Floats


def _changes(
    table: Comparisons, earlier: _EarlierGaps, pairing: Pairing | None
) -> Iterator[Change]:
    """Compare each group that has a gap, and judge it."""
    if not table.rows:
        return
    rule, then = table.rule, _then(table, earlier)
    changes = (
        _among_all_pairs(table, then) if table.is_all_pairs else _against_one_side(table, then)
    )
    paired = pairing and PairedBounds(table, pairing).of_groups()
    imaginary_share = pairing.imaginary_share if pairing else 0.0
    binning = earlier.binning + _binning_of_gaps(rule, _error_of(table), table.rows)
    for group, change in changes:
        if paired and np.isfinite(paired[1][group]):
            change = change._replace(lower=float(paired[0][group]), upper=float(paired[1][group]))
        # Today's bounds allow for today's binning already.
        lower, upper = change.lower - earlier.binning, change.upper + earlier.binning
        change = change._replace(lower=lower, upper=upper, binning=binning)
        ratio = then.variance_ratio[group]
        share_of_report = 0.0 if rule.present_model else float(ratio / (1 + ratio))
        yield change._replace(
            verdict=_verdict(change, rule, table.confidence),
            variance_shares=(share_of_report, imaginary_share),
        )


def _allowed(change: Change, rule: Rule) -> float:
    return (rule.max_worsening or 0) + SLACK * max(1.0, abs(change.now))


def _may_hide_growth(change: Change, rule: Rule) -> bool:
    return change.binning > 0 and change.growth + change.binning > _allowed(change, rule)


def _verdict(change: Change, rule: Rule, confidence: float | None) -> Verdict:
    least, most = change.lower, change.upper
    if confidence is None:
        least, most = change.growth - change.binning, change.growth + change.binning
    if least > _allowed(change, rule):
        return "fail"
    is_within = most <= _allowed(change, rule) and not _may_hide_growth(change, rule)
    return "pass" if is_within else "inconclusive"


def _then(table: Comparisons, earlier: _EarlierGaps) -> _Then:
    figures = []
    for row in table.rows:
        earlier_row = earlier.own(row)
        old, gap = earlier_row or earlier.stand_in(row)
        # A rate rests on its denominator, and a mean on its spread, which the bounds tell.
        if table.rule.weight:
            ratio = (row.people or 0) / (old.people or 1)
        else:
            ratio = (row.denominator or 0) / (old.denominator or 1)
        if earlier_row and None not in (old.lower, old.upper, row.lower, row.upper):
            by_bounds = earlier.margin_factor * _margin(old) / (_margin(row) or math.inf)
            ratio = max(ratio, by_bounds**2)
        figures.append((gap, old.value if earlier_row else None, ratio))
    return _Then(*np.array(figures, dtype=np.float64).T)


def _against_one_side(table: Comparisons, then: _Then) -> Iterator[tuple[int, Change]]:
    """Follow each group's gap to its reference, its pool or its limit."""
    lower, upper = np.full((2, len(table.rows)), -np.inf)
    np.maximum.at(lower, table.owner, table.lower)
    np.maximum.at(upper, table.owner, table.upper)
    overall = np.average(then.variance_ratio, weights=[row.people or 1 for row in table.rows])
    widening = np.sqrt(1 + np.maximum(then.variance_ratio, overall)).tolist()
    for group, row in enumerate(table.rows):
        now = _gap_of(table.rule, row)
        if now is None or lower[group] == -np.inf:  # as for the reference itself
            continue
        before, bounds = (
            float(then.gap[group]),
            (float(lower[group]), max(float(upper[group]), now)),
        )
        least, most = (now - before + widening[group] * (bound - now) for bound in bounds)
        yield group, Change(row, None, before, now, least, most, bool(np.isnan(then.value[group])))


def _among_all_pairs(table: Comparisons, then: _Then) -> Iterator[tuple[int, Change]]:
    """Follow each group's gaps to the groups above it.

    A pair's baseline is the wider of two earlier gaps: between those two groups, or between the
    lower one and the top group. The second lets a group catch up with the top, though that sets it
    apart from those behind.
    """
    # A group far above a rate of 0 has no finite ratio, and two rates of 0 have none at all.
    rows = np.isfinite(table.gap)
    high, low, now, limit = table.high[rows], table.low[rows], table.gap[rows], table.limit
    one, other = then.value[high], then.value[low]
    before = np.fmax(limit.gap(np.maximum(one, other), np.minimum(one, other)), then.gap[low])
    widening = np.sqrt(1 + np.maximum(then.variance_ratio[high], then.variance_ratio[low]))
    lower, upper = np.full((2, len(table.rows)), np.nan)
    pair_lower = now - before + widening * (np.fmin(table.lower[rows], now) - now)
    np.fmax.at(lower, low, pair_lower)
    np.fmax.at(upper, low, now - before + widening * (table.upper[rows] - now))

    # Each group's worst pair is the one that is surest to fail, or else the one that grew most.
    now = np.maximum(now, limit.no_gap)
    is_proved = (lower > (table.rule.max_worsening or 0)) & (table.confidence is not None)
    order = np.lexsort([high, -np.where(is_proved[low], pair_lower, now - before), low])
    groups, firsts = np.unique(low[order], return_index=True)
    for group, pair in zip(groups.tolist(), order[firsts].tolist(), strict=True):
        yield (
            group,
            Change(
                row=table.rows[group],
                other=table.rows[high[pair]],
                before=float(before[pair]),
                now=float(now[pair]),
                lower=float(lower[group]),
                upper=float(upper[group]),
                is_new=bool(np.isnan(then.value[group])),
            ),
        )


def _narrowed(outcome: Outcome, earlier: _EarlierGaps) -> Iterator[Shift]:
    rule = outcome.rule
    for table in outcome.comparisons:
        gaps = [(row, gap) for row in table.rows if (gap := _gap_of(rule, row)) is not None]
        widest = max((gap for _, gap in gaps), default=0)
        for row, gap in gaps:
            # A group that is now the highest has not closed its gap, but may have turned it round.
            now = widest if rule.is_among_all_pairs and gap == rule.limit.no_gap else gap
            if (earlier_row := earlier.own(row)) and now < earlier_row.gap - SLACK:
                yield Shift(row, earlier_row.gap, now)


def accuracy_shifts(rule: Rule, tally: Tally) -> list[Shift]:
    """Return each group's accuracy under both models, if it is known. The worst is first."""
    if rule.accuracy is None or rule.accuracy.present_model is None:
        return []
    try:
        now, then = (
            judge_people(model, read_people(model, tally)).groups
            for model in (rule.accuracy, rule.accuracy.present_model)
        )
    except DataError:  # the check itself may read no label, so the labels may be absent or faulty
        return []

    def place(row: GroupRate) -> object:
        return *(row.segment or {}).values(), *row.group.values(), row.positive

    earlier = {place(row): row.value for row in then}
    shifts = [
        Shift(row, before, row.value)
        for row in now
        if row.value is not None and (before := earlier.get(place(row))) is not None
    ]
    return sorted(shifts, key=lambda shift: shift.now - shift.before)

"""Paired bounds on how gaps grew, where two models decided on the same rows.

Such models share most of their noise. What is left comes from the rows on which they disagree.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fairchecks._judge.contrasts import Contrast
from fairchecks._judge.gaps import Gaps
from fairchecks._judge.groups import identity
from fairchecks._judge.measure import Measurement, measure_populations
from fairchecks._judge.segments import read_populations
from fairchecks._judge.table import table_of
from fairchecks._judge.verdict import Judgement
from fairchecks._metrics.base import Metric
from fairchecks._metrics.confusion import Cell
from fairchecks._metrics.sample import Sample
from fairchecks._notes import About, Note
from fairchecks._stats.estimates import Estimates
from fairchecks._tally.tally import Tally
from fairchecks._util.arrays import Floats, Indices, divide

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


def pair_models(
    judgement: Judgement, present: Judgement, tally: Tally
) -> list[Pairing | None] | Note:
    """Return a pairing for each of a check's contrasts that allows one, or say what is lacking."""
    rule, other = judgement.rule, present.rule
    is_wanted = rule.confidence and other.decision and not rule.weight
    if not (is_wanted and any(map(_has_fixed_denominator, rule.metrics))):
        return []
    joint = replace(rule, counterfactual=other.decision)
    if not tally._serves(joint.need):
        return Note(About.UNTALLIED_PAIRS)
    table = table_of(joint, tally)
    known = table.cells.people @ table.known
    if any(
        t.cells.people @ t.known != known
        for t in (j.measurement.table for j in (judgement, present))
    ):
        return Note(About.UNPAIRED_ROWS)
    metrics = tuple(_Disagreement(each) for each in rule.metrics if _has_fixed_denominator(each))
    differing = measure_populations(replace(joint, metrics=metrics), read_populations(joint, table))
    old, shares = dict(_contrasts(present.measurement)), dict(_contrasts(differing))
    return [
        Pairing(old[key].sides, shares[key].sides.value) if key in old and key in shares else None
        for key, _ in _contrasts(judgement.measurement)
    ]


def _contrasts(measurement: Measurement) -> Iterator[tuple[Hashable, Contrast]]:
    for measured in measurement.segments:
        segment = identity(measurement.rule, measured.population.segment)
        yield from (((segment, c.metric.name, c.positive), c) for c in measured.contrasts)


def _has_fixed_denominator(metric: Metric) -> bool:
    """Whether it is a rate of decisions, among people whom no decision moves in or out."""
    shares = [part.share for part in metric.parts or [metric]]
    return (
        metric.needs_decision
        and metric.is_by_class
        and all(share and all(cell ^ 1 in share.whole for cell in share.whole) for share in shares)
    )


class _Disagreement(Metric):
    """The share of a rate's denominator on which two decisions differ."""

    def __init__(self, rate: Metric) -> None:
        self._rate, self.name, self.description = rate, rate.name, rate.description
        self.reads, self.is_mirror = rate.reads, rate.is_mirror

    def estimate(self, sample: Sample) -> Estimates:
        differs = sample.is_positive("decision") != sample.is_positive("counterfactual")
        label = sample.is_positive("label") if "label" in self.reads else differs & False
        shares = []
        for part in self._rate.parts or [self._rate]:
            assert part.share
            is_in = np.isin(np.where(label, Cell.TP, Cell.FP), part.share.whole)
            sums = sample.sides(sample.share_sums(differs & is_in, ~differs & is_in))
            shares.append(sample.design.shares(sums).value)
        own = self._rate.estimate(sample)
        assert isinstance(own, Estimates)
        total = np.nan_to_num(np.mean(shares, axis=0)) * own.total_weight
        return replace(own, total=total, exact=False)


class _Gap(NamedTuple):
    """Gaps, and their slopes in the sides at `high` and at `low`."""

    value: Floats
    sides: tuple[Indices, Indices]
    slopes: tuple[Floats, Floats]


class PairedBounds:
    """Bounds on the growth of one contrast's gaps, by the delta method."""

    def __init__(self, gaps: Gaps, pairing: Pairing) -> None:
        self._gaps, self._new, self._old = gaps, gaps.sides, pairing.present
        new, old, size = self._new.value, self._old.value, self._new.effective_size
        both = (new + old - pairing.disagreement) / 2
        # One more row of each of the four kinds, or two models that agree would leave no doubt.
        new, old, both = (
            (x * size + rows) / (size + 4) for x, rows in ((new, 2), (old, 2), (both, 1))
        )
        self._variances = divide(new * (1 - new), size), divide(old * (1 - old), size)
        self._covariance = divide(both - new * old, size)

    def of_groups(self, high: Indices, low: Indices, owner: Indices) -> tuple[Floats, Floats]:
        """Return each group's lower and upper bound, over the comparisons that it answers for."""
        ends = np.full((2, self._gaps.groups), -np.inf)
        highest = self._highest(high, low, owner)
        for start in range(0, len(high), _PAIRS_AT_ONCE):
            at = slice(start, start + _PAIRS_AT_ONCE)
            with np.errstate(invalid="ignore", divide="ignore", over="ignore"):
                found = self._of_pairs(
                    high[at], low[at], highest and (highest[0][at], highest[1][at])
                )
            for end, bounds in zip(ends, found, strict=True):
                np.fmax.at(end, owner[at], bounds)
        return ends[0], ends[1]

    def _highest(
        self, high: Indices, low: Indices, owner: Indices
    ) -> tuple[Indices, Indices] | None:
        """Among all pairs, return the sides of each low group's earlier gap to the highest."""
        gaps = self._gaps
        if gaps.rule.reference or gaps.rule.compare != "pairs" or gaps.groups < 3:
            return None
        if gaps.contrast.any_pair:
            value, down, _ = self._old.margins(gaps.pass_tail)
            return np.full_like(low, np.nanargmax(value - down)), low
        # Within strata, each comparison has sides of its own.
        earlier = np.nan_to_num(self._gap(self._old, high, low).value, nan=-np.inf)
        order, widest = np.argsort(earlier, kind="stable"), np.zeros(gaps.groups, np.intp)
        widest[owner[order]] = order
        return high[widest[owner]], low[widest[owner]]

    def _of_pairs(
        self, high: Indices, low: Indices, highest: tuple[Indices, Indices] | None
    ) -> tuple[Floats, Floats]:
        """A gap may be as wide as the widest of several earlier ones, so each gives a bound."""
        gaps, zeros = self._gaps, np.zeros(len(high))
        now, own = self._gap(self._new, high, low), self._gap(self._old, high, low)
        other = none = _Gap(zeros + gaps.scale.none, (high, low), (zeros, zeros))
        if gaps.rule.direction == "both" and (gaps.contrast.any_pair or not highest):
            other = self._gap(self._old, low, high)
        is_clear = abs(own.value - none.value) > _CLEAR * np.sqrt(self._variance(none, own))
        tail = np.where(is_clear, gaps.pass_tail, gaps.pass_tail / 2)
        allowed = [(own, tail), (other, tail)]
        if highest:  # which was chosen as the highest of many
            allowed.append((self._gap(self._old, *highest), tail / gaps.groups))
        found = [self._bounds(now, *each) for each in allowed]
        lower, upper = np.fmin.reduce(found)
        # Two rates of 0 had no ratio.
        lower, upper = np.where(np.isnan(upper), self._bounds(now, none, tail), (lower, upper))
        return lower, upper

    def _bounds(self, now: _Gap, then: _Gap, tail: Floats) -> Floats:
        from scipy.special import stdtrit  # SciPy is slow to import

        variance, freedom = self._variance(now, then), np.full(len(tail), 1e9)
        if clusters := self._new.clusters:
            variance = np.maximum(variance, self._cluster_variance(now, then))
            counts = clusters.count()
            freedom = np.maximum(np.minimum(*(counts[side] for side in now.sides)) - 1, 0.01)
        down, up = (
            -stdtrit(freedom, t) * np.sqrt(variance) for t in (self._gaps.failure_tail, tail)
        )
        return np.array([now.value - then.value - down, now.value - then.value + up])

    def _gap(self, sides: Estimates, high: Indices, low: Indices) -> _Gap:
        top, bottom, ones = sides.value[high], sides.value[low], np.ones(len(high))
        value = self._gaps.scale.observed(top, bottom)
        slopes = (
            (divide(-value, top), divide(-ones, top)) if self._gaps.rule.is_ratio else (ones, -ones)
        )
        return _Gap(np.where(np.isfinite(value), value, np.nan), (high, low), slopes)

    def _variance(self, now: _Gap, then: _Gap) -> Floats:
        """Return the variance of the difference of two gaps, for independent rows."""
        total = np.zeros(len(now.value))
        for gap, variance in zip((now, then), self._variances, strict=True):
            total += sum(s * s * variance[at] for at, s in zip(gap.sides, gap.slopes, strict=True))
        for at, slope in zip(now.sides, now.slopes, strict=True):
            for earlier, other in zip(then.sides, then.slopes, strict=True):
                total -= 2 * slope * other * self._covariance[at] * (at == earlier)
        return np.maximum(total, 0)

    def _cluster_variance(self, now: _Gap, then: _Gap) -> Floats:
        """Return the same for clusters, with one more that changes each way in each group."""
        new, old = self._new.clusters, self._old.clusters
        assert new
        assert old
        residuals = sum(
            sign * slope[:, np.newaxis] * clusters.scaled[at]
            for sign, gap, clusters in ((1, now, new), (-1, then, old))
            for at, slope in zip(gap.sides, gap.slopes, strict=True)
        )
        size = np.minimum(self._new.effective_size, new.unmerged())
        more = sum(
            2 * (s / (size[at] + 4)) ** 2 for at, s in zip(now.sides, now.slopes, strict=True)
        )
        return np.asarray(np.square(residuals).sum(axis=1) + more)

"""Sampling designs: how the rows were drawn, and so how much a figure varies by chance.

Every variance comes from a design, which takes each side's sums. A clustered design takes a row of
sums for each side, with an entry for each bucket of clusters.

Where values are skewed or rare, a small group often holds none of the large ones, and its standard
error is then too small. So each bound allows for one imaginary row against the group, as Clopper
and Pearson's do for a rate. The other groups say how large that row may be.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from fairchecks._stats.estimates import BINOMIAL, STUDENT_T, Clusters, Distribution, Estimates
from fairchecks._util.arrays import Floats, divide, divide_or_zero


class ShareSums(NamedTuple):
    """The state of a share: the weights of successes and failures, and their squared weights."""

    successes: Floats
    failures: Floats
    success_squares: Floats
    failure_squares: Floats
    people: Floats


class MeanSums(NamedTuple):
    """The state of a mean: the sums of 1, x and x^2 by weight, and the same by squared weight."""

    people: Floats
    weight: Floats
    total: Floats
    total_of_squares: Floats
    squared_weight: Floats
    heavy_total: Floats
    heavy_total_of_squares: Floats


def effective_size(weight: Floats, squared_weight: Floats) -> Floats:
    """Return the number of independent people that some are worth, by Kish's formula."""
    return divide(weight, divide(squared_weight, weight))


class Design(ABC):
    """A way in which rows are drawn."""

    @abstractmethod
    def shares(self, sums: ShareSums, distribution: Distribution = BINOMIAL) -> Estimates:
        """Estimate shares."""

    @abstractmethod
    def variance_of_successes(self, sums: ShareSums, rate: Floats) -> Floats:
        """Return the variance of the weight of successes, at a given rate of success."""

    def means(self, sums: MeanSums, centres: Floats, span: tuple[float, float]) -> Estimates:
        """Estimate means, from sums that were taken about some centres.

        The standard error is the larger of Kish's and the one that follows the weights.
        """
        weight, size = sums.weight, effective_size(sums.weight, sums.squared_weight)
        offset = divide(sums.total, weight)
        by_kish = divide(divide(sums.total_of_squares, weight) - offset**2, size)
        heavy_deviations = (
            sums.heavy_total_of_squares
            - 2 * offset * sums.heavy_total
            + offset**2 * sums.squared_weight
        )
        by_weights = divide(divide(heavy_deviations, weight), weight)
        biased_variance = np.fmax(np.maximum(by_kish, by_weights), 0)
        error = np.sqrt(divide(biased_variance * size, np.fmax(size - 1, 0)))
        total = sums.total + centres * weight
        return Estimates(STUDENT_T, total, weight, sums.people, size, error, span=span)


class _Independent(Design):
    """People who each count once."""

    def shares(self, sums: ShareSums, distribution: Distribution = BINOMIAL) -> Estimates:
        successes, people = sums.successes.round(), sums.people.round()
        size = successes + sums.failures.round()
        no_error = np.zeros(len(size))
        return Estimates(distribution, successes, size, people, size, no_error, exact=True)

    def variance_of_successes(self, sums: ShareSums, rate: Floats) -> Floats:
        return (sums.success_squares + sums.failure_squares) * rate * (1 - rate)


@dataclass(frozen=True, eq=False)
class Weighted(Design):
    """Independent people with sampling weights.

    Kish's effective size alone is too large where rare successes carry heavy weights, so the
    variance that follows the weights is used where that is larger.

    Attributes:
        heavy_rows: For some groups, how many times the mean weight the heaviest row has, and about
            what share of all weight such rows hold. A small group's sample may lack one like them.
    """

    heavy_rows: Floats | None = None

    def shares(self, sums: ShareSums, distribution: Distribution = BINOMIAL) -> Estimates:
        weight = sums.successes + sums.failures
        share, rest = divide(sums.successes, weight), divide(sums.failures, weight)
        success_squares, failure_squares = (
            divide(divide(squares, weight), weight)
            for squares in (sums.success_squares, sums.failure_squares)
        )
        by_kish = divide(np.ones_like(weight), success_squares + failure_squares)
        by_weights = divide(share * rest, rest**2 * success_squares + share**2 * failure_squares)
        heavy = None
        if self.heavy_rows is not None:
            # Rows that hold little weight in all can move a rate little.
            times_the_mean, share_of_weight = self.heavy_rows.T[..., np.newaxis]
            one_row = times_the_mean / np.maximum(sums.people, 1)
            heavy = np.minimum(one_row, 2 * share_of_weight).max(axis=0, initial=0)
        size, no_error = np.fmin(by_kish, by_weights), np.zeros(len(weight))
        return Estimates(
            distribution, sums.successes, weight, sums.people, size, no_error, heavy=heavy
        )

    def variance_of_successes(self, sums: ShareSums, rate: Floats) -> Floats:
        by_weights = sums.success_squares * (1 - rate) ** 2 + sums.failure_squares * rate**2
        return np.maximum(INDEPENDENT.variance_of_successes(sums, rate), by_weights)


@dataclass(frozen=True)
class Clustered(Design):
    """Rows that come in clusters, and are otherwise drawn as by another design."""

    rows: Design

    def shares(self, sums: ShareSums, distribution: Distribution = BINOMIAL) -> Estimates:
        clusters = Clusters.of(sums.successes, sums.successes + sums.failures)
        totals = ShareSums(*(by_bucket.sum(axis=1) for by_bucket in sums))
        estimates = self.rows.shares(totals, distribution)
        pull = pull_of_a_cluster(estimates.shares[0], clusters, 0.0, 1.0)
        return replace(estimates, clusters=clusters, pull=pull)

    def variance_of_successes(self, sums: ShareSums, rate: Floats) -> Floats:
        raise NotImplementedError  # the metrics that ask for it take no cluster

    def means(self, sums: MeanSums, centres: Floats, span: tuple[float, float]) -> Estimates:
        totals = MeanSums(*(by_bucket.sum(axis=1) for by_bucket in sums))
        clusters = Clusters.of(sums.total, sums.weight)
        return replace(self.rows.means(totals, centres, span), clusters=clusters)


INDEPENDENT, WEIGHTED = _Independent(), Weighted()


# Buckets tell the number of clusters only up to about here.
_MOST_CLUSTERS = 5000
# In standard deviations, about the most that chance gives any of the buckets.
_NOISE = 3
# A skewed mean may lie so many of its standard errors further out than it seems. The imaginary row
# is stretched to match, by up to this factor. Both were chosen by simulation.
_REACH, _MOST_STRETCH = 4, 3
# A tail is long if it reaches so many times as far from the mean as the other.
_LONG_TAIL = 2


class Spread(NamedTuple):
    """The values of all compared groups together."""

    mean: float
    variance: float
    least: float
    most: float


def pull_of_a_row(means: Estimates, everyone: Spread, extremes: Floats | None) -> Floats:
    """Return how far the imaginary row moves each mean: a column for down, and one for up.

    Args:
        means: The means.
        everyone: The values of all groups.
        extremes: Each group's own least and greatest value, with NaN where that is not known.
    """
    value, size = means.value, means.effective_size
    low, high = _imaginary_values(size, everyone, errors=0.5)
    # In a long tail, a group whose mean may lie further out than everyone's may have larger values
    # than anyone has shown. So the row is stretched as that mean is, seen from the short end.
    mean, _, least, most = everyone
    reach = _REACH * np.nan_to_num(means.error, posinf=0)

    def stretch(distance: Floats, short: float, long: float) -> Floats:
        if not long > _LONG_TAIL * short:
            return np.ones(len(distance))
        times = divide(np.minimum(distance + reach, long), np.full(1, short))
        return np.nan_to_num(times, nan=1).clip(1, _MOST_STRETCH)

    down = stretch(most - value, most - mean, mean - least)
    up = stretch(value - least, mean - least, most - mean)
    low = np.fmax(mean + (low - mean) * down, means.span[0])
    high = np.fmin(mean + (high - mean) * up, means.span[1])
    if extremes is not None:
        low, high = np.fmin(low, extremes[:, 0]), np.fmax(high, extremes[:, 1])
    return _moves(value, size, low, high)


def _imaginary_values(size: Floats, everyone: Spread, errors: float) -> tuple[Floats, Floats]:
    """Return values that move means by about so many standard errors, within what was seen."""
    mean, variance, least, most = everyone
    # This grows with the group, so that one outlier elsewhere cannot swamp a small one.
    usual = errors * np.sqrt(variance * size)
    # Where most rows lie at one end, these are the sizes of a typical event.
    down, up = divide(np.full(2, variance), np.maximum([most - mean, mean - least], 0))
    return np.fmax(least, mean - np.fmax(usual, down)), np.fmin(most, mean + np.fmax(usual, up))


def _moves(value: Floats, size: Floats, low: Floats, high: Floats) -> Floats:
    moves = divide(np.column_stack([value - low, high - value]), (size + 1)[:, np.newaxis])
    return np.where(np.isfinite(moves), moves, 0.0).clip(0)


def pull_of_a_cluster(value: Floats, clusters: Clusters, least: float, most: float) -> Floats:
    """Return the same for an imaginary cluster, whose rows lie between a least and a most."""
    size = np.fmin(clusters.unmerged(), 1e18)
    is_known = np.isfinite(value) & np.isfinite(clusters.variance) & (clusters.count() < 1e9)
    if not is_known.any():
        return np.zeros((len(value), 2))
    # Clusters that share a bucket cannot be told apart, but the variance of their mean is known.
    counts = np.minimum(size, _MOST_CLUSTERS)[is_known]
    mean = float(np.average(value[is_known], weights=counts))
    variance = float(np.average(clusters.variance[is_known] * counts, weights=counts))
    # An unusual cluster stands out from the noise of the others in its bucket, and is diluted.
    residuals, shares = clusters.residuals[is_known], clusters.shares[is_known]
    others = np.maximum(shares * counts[:, np.newaxis] - 1, 0)
    undiluted = abs(residuals) * counts[:, np.newaxis] - _NOISE * np.sqrt(variance * others)
    distance = np.maximum(undiluted, abs(divide_or_zero(residuals, shares)))
    reach = value[is_known, np.newaxis] + np.sign(residuals) * distance
    everyone = Spread(mean, variance, max(least, reach.min()), min(most, reach.max()))
    # Rare clusters stand out less than rare rows, since the other clusters' rows vary too.
    return _moves(value, size, *_imaginary_values(size, everyone, errors=1))

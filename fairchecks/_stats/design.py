"""Sampling designs: how the rows were drawn, and so how much a figure varies by chance.

Every variance comes from a design. The methods take these sums, with a row for each group:

    of a share   the weight of successes, of failures, their two sums of squared weights, people
    of a mean    people, then the sums of 1, x and x^2 by weight, and the same by squared weight

A clustered design takes them for each bucket too, on an axis between the groups and the sums.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace

import numpy as np

from fairchecks._stats.clusters import Clusters
from fairchecks._stats.estimates import BINOMIAL, STUDENT_T, Distribution, Estimates
from fairchecks._stats.skew import pull_of_a_cluster
from fairchecks._util.arrays import Floats, divide


class Design(ABC):
    """A way in which rows are drawn."""

    @abstractmethod
    def shares(self, sums: Floats, distribution: Distribution = BINOMIAL) -> Estimates:
        """Estimate shares."""

    @abstractmethod
    def variance_of_successes(self, sums: Floats, rate: Floats) -> Floats:
        """Return the variance of the weight of successes, at a given rate of success."""

    def effective_size(self, weight: Floats, squared_weight: Floats) -> Floats:
        """Return the number of independent people that some are worth, by Kish's formula."""
        return divide(weight, divide(squared_weight, weight))

    def means(self, sums: Floats, centres: Floats, span: tuple[float, float]) -> Estimates:
        """Estimate means, from sums that were taken about some centres.

        The standard error is the larger of Kish's and the one that follows the weights.
        """
        people, weight, first, second, squares, heavy_first, heavy_second = sums.T
        off, size = divide(first, weight), self.effective_size(weight, squares)
        by_kish = divide(divide(second, weight) - off**2, size)
        by_weights = heavy_second - 2 * off * heavy_first + off**2 * squares
        biased = np.fmax(np.maximum(by_kish, divide(divide(by_weights, weight), weight)), 0)
        error = np.sqrt(divide(biased * size, np.fmax(size - 1, 0)))
        total = first + centres * weight
        return Estimates(STUDENT_T, total, weight, people, size, error, span=span)


class _Independent(Design):
    """People who each count once."""

    def shares(self, sums: Floats, distribution: Distribution = BINOMIAL) -> Estimates:
        hits, misses, _, _, people = sums.round().T
        size = hits + misses
        return Estimates(distribution, hits, size, people, size, np.zeros(len(size)), exact=True)

    def variance_of_successes(self, sums: Floats, rate: Floats) -> Floats:
        return np.asarray((sums[:, 2] + sums[:, 3]) * rate * (1 - rate))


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

    def shares(self, sums: Floats, distribution: Distribution = BINOMIAL) -> Estimates:
        hits, misses, hit_squares, miss_squares, people = sums.T
        weight = hits + misses
        share, rest = divide(hits, weight), divide(misses, weight)
        of_hits, of_misses = (
            divide(divide(squares, weight), weight) for squares in (hit_squares, miss_squares)
        )
        matched = divide(share * rest, rest**2 * of_hits + share**2 * of_misses)
        size = np.fmin(divide(np.ones_like(weight), of_hits + of_misses), matched)
        heavy = None
        if self.heavy_rows is not None:
            # Rows that hold little weight in all can move a rate little.
            times, held = self.heavy_rows.T[..., np.newaxis]
            heavy = np.minimum(times / np.maximum(people, 1), 2 * held).max(axis=0, initial=0)
        return Estimates(distribution, hits, weight, people, size, np.zeros(len(size)), heavy=heavy)

    def variance_of_successes(self, sums: Floats, rate: Floats) -> Floats:
        by_weights = sums[:, 2] * (1 - rate) ** 2 + sums[:, 3] * rate**2
        return np.maximum(INDEPENDENT.variance_of_successes(sums, rate), by_weights)


@dataclass(frozen=True)
class Clustered(Design):
    """Rows that come in clusters, and are otherwise drawn as by another design."""

    rows: Design

    def shares(self, sums: Floats, distribution: Distribution = BINOMIAL) -> Estimates:
        clusters = Clusters.of(sums[..., 0], sums[..., 0] + sums[..., 1])
        found = self.rows.shares(sums.sum(axis=1), distribution)
        pull = pull_of_a_cluster(found.shares[0], clusters, 0.0, 1.0)
        return replace(found, clusters=clusters, pull=pull)

    def variance_of_successes(self, sums: Floats, rate: Floats) -> Floats:
        raise NotImplementedError  # the metrics that ask for it take no cluster

    def means(self, sums: Floats, centres: Floats, span: tuple[float, float]) -> Estimates:
        clusters = Clusters.of(sums[..., 2], sums[..., 1])
        return replace(self.rows.means(sums.sum(axis=1), centres, span), clusters=clusters)


INDEPENDENT, WEIGHTED = _Independent(), Weighted()

"""Cluster-robust variances by linearisation, and the effective sizes of Korn and Graubard."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from fairchecks._util.arrays import Floats, Indices, divide

_ENDLESS = 1e9
# A cluster of so many times the usual size shows that others like it may be missing.
_OUTSIZED = 5


@dataclass(frozen=True)
class Clusters:
    """How some figures divide among clusters, with a row for each and a column for each bucket.

    Attributes:
        shares: Each bucket's share of a figure's denominator. All are 0 for a figure that is given.
        residuals: Each bucket's part in the figure's error: (total - figure * weight) / all weight.
    """

    shares: Floats
    residuals: Floats

    @classmethod
    def of(cls, totals: Floats, weights: Floats) -> Clusters:
        """Take the numerators and the denominators of each bucket."""
        whole = weights.sum(axis=1, keepdims=True)
        shares, parts = (np.nan_to_num(divide(each, whole)) for each in (weights, totals))
        return cls(shares, parts - parts.sum(axis=1, keepdims=True) * shares)

    @classmethod
    def join(cls, parts: Sequence[Clusters | None], sizes: Sequence[int]) -> Clusters | None:
        """Put figures in a row. A part with no clusters holds figures that are given."""
        if not (some := next(filter(None, parts), None)):
            return None
        blanks = (np.zeros((size, some.shares.shape[1])) for size in sizes)
        whole = [part or cls(blank, blank) for part, blank in zip(parts, blanks, strict=True)]
        return cls(np.vstack([p.shares for p in whole]), np.vstack([p.residuals for p in whole]))

    def take(self, index: Indices) -> Clusters:
        """Pick some of the figures."""
        return Clusters(self.shares[index], self.residuals[index])

    def pooled(self, places: Indices, weights: Floats, deviations: Floats) -> Clusters:
        """Average over strata. Each argument has a row for each, and a column for each average.

        Residuals are taken about the average, as a stratum may be one cluster, whose own are 0.
        """
        shares, residuals = np.zeros((2, places.shape[1], self.shares.shape[1]))
        for at, weight, deviation in zip(places, weights, np.nan_to_num(deviations), strict=True):
            used = np.flatnonzero(weight)
            own, scale = self.take(at[used]), weight[used, np.newaxis]
            shares[used] += scale * own.shares
            residuals[used] += scale * (own.residuals + deviation[used, np.newaxis] * own.shares)
        return Clusters(shares, residuals)

    @cached_property
    def _concentration(self) -> Floats:
        return np.asarray(np.minimum(np.einsum("ij,ij->i", self.shares, self.shares), 1.0))

    def unmerged(self) -> Floats:
        """Return about how many clusters there were, before some came to share a bucket."""
        own = np.maximum(self._concentration - 1 / self.shares.shape[1], 0)
        return divide(np.ones_like(own), own)

    def count(self, growth: float = 1.0) -> Floats:
        """Return the effective number of buckets, with `growth` times the clusters."""
        own = self._concentration
        if growth != 1:
            own = np.where(own > 0, 1 / (self.unmerged() * growth) + 1 / self.shares.shape[1], 0)
        return np.clip(divide(np.ones_like(own), own), 1.0, _ENDLESS * _ENDLESS)

    @cached_property
    def unseen(self) -> Floats:
        """The share of a large cluster that chance may have left out. With even sizes it is 0."""
        usual = 1 / np.maximum(np.count_nonzero(self.shares, axis=1), 1)
        return np.asarray(np.maximum(self.shares.max(axis=1) - _OUTSIZED * usual, 0) / 2)

    @cached_property
    def scaled(self) -> Floats:
        """The residuals, corrected for the figures' being estimated too. One cluster has none."""
        rest = 1 - self._concentration
        factor = np.where(rest > 1e-12, np.sqrt(divide(np.ones_like(rest), rest)), 0.0)
        return self.residuals * factor[:, np.newaxis]

    @cached_property
    def variance(self) -> Floats:
        """The figures' variances, which are infinite with one cluster."""
        found = np.einsum("ij,ij->i", self.scaled, self.scaled)
        return np.where(self._concentration < 1 - 1e-12, found, np.inf)

    def quantile(self, tail: float, growth: float = 1.0) -> Floats:
        """Return the quantiles of Student's t, with the clusters' degrees of freedom."""
        from scipy.special import stdtrit  # SciPy is slow to import

        freedom = np.clip(self.count(growth) - 1, 0, _ENDLESS)
        return np.where(freedom > 0.01, -stdtrit(np.maximum(freedom, 0.01), tail), np.inf)

    def effective_size(self, share: Floats, most: Floats) -> Floats:
        """Return the number of independent rows, up to `most`, whose shares vary as much."""
        # A share of 0 or 1 has no variance to go by, so each cluster counts once. Their number is
        # an estimate, and is halved to be safe.
        is_mixed = (share > 0) & (share < 1)
        size = np.where(is_mixed, divide(share * (1 - share), self.variance), self.unmerged() / 2)
        return np.fmin(most, np.fmax(size, self.count()))

    def trials(self, share: Floats, most: Floats, tail: float, growth: float) -> Floats:
        """Return the same for an interval, which must also allow for few clusters."""
        from scipy.special import ndtri  # SciPy is slow to import

        size = self.effective_size(share, most) * growth
        size = size * (ndtri(tail) / self.quantile(tail, growth)) ** 2
        return np.fmin(most * growth, np.fmax(size, self.count(growth)))


class Correlations(NamedTuple):
    """The correlations between figures that share clusters.

    Attributes:
        loadings: A row for each figure. The product of two rows is their correlation.
        doubt: The product of two of these comes off a positive correlation. It stands for one more
            cluster in which the two figures differ, or few that all agree would prove equality.
    """

    loadings: Floats
    doubt: Floats

    def between(self, one: Indices, other: Indices) -> Floats:
        """Return the correlations of pairs. Arrays of two axes give each row with each column."""
        if one.ndim == 1:
            found = np.einsum("ij,ij->i", self.loadings[one], self.loadings[other])
        else:
            rows, columns = (one, other) if one.shape[1] == 1 else (other, one)
            found = self.loadings[rows.ravel()] @ self.loadings[columns.ravel()].T
        less = found - self.doubt[one] * self.doubt[other]
        return np.asarray(np.clip(np.maximum(less, np.minimum(found, 0)), -1, 1))

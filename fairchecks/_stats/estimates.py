"""A figure for each group, and how far its true value may lie from the observed one."""

from __future__ import annotations

import os
from abc import ABC, abstractmethod
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from fairchecks._stats.clusters import Clusters, Correlations
from fairchecks._util.arrays import Floats, Indices, divide, has_any

# The margin of a mean about which nothing is known. Its square still fits a float.
UNBOUNDED = 1e100
_MANY = 500
# One heavy row is allowed for where it would add more than this to a figure's weight.
_HEAVY_SHARE = 0.05
_ARRAYS = ("total", "total_weight", "people", "effective_size", "error")
_ALLOWANCES = ("heavy", "pull", "noise")


class Margins(NamedTuple):
    """Observed values, with the distances down and up to their one-sided confidence bounds."""

    value: Floats
    down: Floats
    up: Floats

    @classmethod
    def between(cls, value: Floats, low: Floats, high: Floats) -> Margins:
        """Take the bounds of figures from 0 to 1."""
        low = np.minimum(np.maximum(low, 0.0), value)
        return cls(value, value - low, np.minimum(np.maximum(high, value), 1.0) - value)

    def take(self, index: Indices) -> Margins:
        """Pick some of the groups."""
        return Margins(self.value[index], self.down[index], self.up[index])


class Distribution(ABC):
    """How a kind of figure varies from sample to sample."""

    # Whether the figure is a mean on any scale, whose `error` is its standard error.
    is_mean = False

    def terms(self, total: Floats, weight: Floats) -> tuple[Floats, Floats]:
        """Return the numerators and the denominators of the figures."""
        return total, weight

    def share_behind(self, figure: Fraction) -> Fraction:
        """Return the share of people that gives a figure."""
        return figure

    def standard_error(self, estimates: Estimates) -> Floats:
        """Return the figures' standard errors."""
        share, rest = estimates.shares
        return np.sqrt(divide(share * rest, estimates.independent_size))

    def expected(self, estimates: Estimates, growth: float) -> Floats:
        """Return what the figures would be on average, with `growth` times the people."""
        return estimates.value

    @abstractmethod
    def margins(self, estimates: Estimates, tail: float, growth: float) -> Margins:
        """Return the margins at a tail probability, with `growth` times the people."""


@dataclass(frozen=True)
class Estimates:
    """One figure for each of some groups, with what its confidence interval needs.

    Attributes:
        distribution: How the figures vary.
        total: The successes of a share, or the sum of a mean.
        total_weight: The weight of the people behind it. Where this is 0, the figure is undefined.
        people: Their number.
        effective_size: The number of independent people that they are worth, clusters apart.
        error: For a share, a further allowance, as for binning. Otherwise its standard error.
        exact: Whether `total` and `total_weight` are counts of people.
        span: The least and the greatest value that is possible.
        clusters: How the figures divide among clusters, if rows come in those.
        heavy: The weight of a heavy row that a share's sample may lack, over its total weight.
        loadings: Without clusters, a row for each figure, if they rest on the same people. The
            product of two rows is their correlation.
        pull: How far one more row or cluster could move each figure, down and up.
        noise: Where chance inflates a figure, the part that a pass and a failure each take off.
    """

    distribution: Distribution
    total: Floats
    total_weight: Floats
    people: Floats
    effective_size: Floats
    error: Floats
    exact: bool = False
    span: tuple[float, float] = (0.0, 1.0)
    clusters: Clusters | None = None
    heavy: Floats | None = None
    loadings: Floats | None = None
    pull: Floats | None = None
    noise: Floats | None = None

    def __len__(self) -> int:
        return len(self.total)

    def take(self, index: Indices) -> Estimates:
        """Pick some of the groups."""
        taken = {name: getattr(self, name)[index] for name in _ARRAYS}
        for name in (*_ALLOWANCES, "loadings"):
            taken[name] = None if (values := getattr(self, name)) is None else values[index]
        return replace(self, clusters=self.clusters and self.clusters.take(index), **taken)

    @staticmethod
    def join(parts: Sequence[Estimates]) -> Estimates:
        """Put estimates of one distribution in a row."""
        joined: Any = {name: np.concatenate([getattr(p, name) for p in parts]) for name in _ARRAYS}
        joined["clusters"] = Clusters.join([p.clusters for p in parts], [*map(len, parts)])
        for name in _ALLOWANCES:
            if (first := getattr(parts[0], name)) is not None:
                given = ((getattr(part, name), (len(part), *first.shape[1:])) for part in parts)
                joined[name] = np.concatenate([np.zeros(s) if a is None else a for a, s in given])
        if parts[0].loadings is not None:
            joined["loadings"] = np.vstack([p.loadings for p in parts if p.loadings is not None])
        return replace(parts[0], exact=all(part.exact for part in parts), **joined)

    @cached_property
    def numerator(self) -> Floats:
        """The numerators of the figures."""
        return self.distribution.terms(self.total, self.total_weight)[0]

    @cached_property
    def denominator(self) -> Floats:
        """The denominators of the figures."""
        return self.distribution.terms(self.total, self.total_weight)[1]

    @cached_property
    def value(self) -> Floats:
        """The figures, with NaN where they are undefined."""
        return divide(self.numerator, self.denominator)

    def fraction(self, group: int) -> Fraction:
        """Return one figure with no rounding."""
        (a, b), (c, d) = (
            float(part[group]).as_integer_ratio() for part in (self.numerator, self.denominator)
        )
        return Fraction(a * d, b * c)

    def margins(self, tail: float, growth: float = 1.0) -> Margins:
        """Return the margins at a tail probability, with `growth` times the people."""
        return self.distribution.margins(self, tail, growth)

    def correlations(self, tail: float, growth: float = 1.0) -> Correlations | None:
        """Return how the figures vary together, if they may share clusters or people."""
        if self.clusters is None:
            return (
                None if self.loadings is None else Correlations(self.loadings, np.zeros(len(self)))
            )
        # A variance that was raised to that of independent rows leaves the covariances as they are.
        error = np.sqrt(self.clusters.variance)
        if not self.distribution.is_mean:
            error = np.fmax(error, BINOMIAL.standard_error(self))
        loadings = np.nan_to_num(divide(self.clusters.scaled, error[:, np.newaxis]))
        if self.distribution.is_mean:
            return Correlations(loadings, np.zeros(len(self)))
        spread = np.nan_to_num(self.shares.prod(axis=0) * np.fmin(self.trials(tail, growth), 1e18))
        return Correlations(loadings, 1 / np.sqrt(np.maximum(spread, 1.0)))

    @cached_property
    def independent_size(self) -> Floats:
        """The number of independent people that shares are worth, clusters and all."""
        if self.clusters is None:
            return self.effective_size
        return self.clusters.effective_size(self.shares[0], self.effective_size)

    def trials(self, tail: float, growth: float = 1.0) -> Floats:
        """Return the number of independent trials that shares count as, at a tail probability."""
        if self.clusters is None:
            return self.effective_size * growth
        return self.clusters.trials(self.shares[0], self.effective_size, tail, growth)

    @cached_property
    def shares(self) -> Floats:
        """A row of the shares of successes, and a row of the shares of failures."""
        share = divide(self.total, self.total_weight)
        share = share if self.exact else share.clip(0, 1)
        return np.array([share, 1.0 - share])

    @cached_property
    def _distinct(self) -> tuple[Indices, Indices]:
        """One group for each share and size that occur, and each group's place among them."""
        pairs = np.column_stack([self.shares[0], self.effective_size]).view(np.complex128).ravel()
        return np.unique(pairs, return_index=True, return_inverse=True, equal_nan=False)[1:]

    def least_shares(self, tail: float, growth: float) -> Floats:
        """Return Clopper and Pearson's lower bounds on both rows of `shares`.

        A share that is given, and not estimated, has an infinite size and is its own bound.
        """
        is_given = np.isinf(self.effective_size)
        trials = np.where(is_given, 1.0, self.trials(tail, growth))
        least = self._least(self.shares * trials, tail)
        if (heavy := self._unseen(growth)) is not None and has_any(at := heavy > 0):
            found = _with_heavy_row(self.shares[:, at], trials[at], heavy[at], tail)
            least[:, at] = np.fmin(least[:, at], found)
        if self.pull is not None and self.clusters:
            error, quantile = np.sqrt(self.clusters.variance), self.clusters.quantile(tail, growth)
            pulled = self.shares - self.pulled_margins(error, quantile, growth)
            # Of very few clusters, the effective trials already say that little is known.
            least = np.fmin(least, np.where(np.isfinite(pulled), pulled, 1).clip(0))
        return np.where(is_given, self.shares, least)

    def pulled_margins(self, error: Floats, quantile: Floats, growth: float) -> Floats:
        """Return a row of margins down and a row up, each with one imaginary row against it."""
        pull = np.zeros((2, len(self))) if self.pull is None else self.pull.T / growth
        with np.errstate(invalid="ignore", over="ignore"):  # nothing is known of one cluster
            return np.asarray(pull + quantile * np.sqrt(error * error / growth + pull * pull))

    def lacks_heavy_row(self, at: int) -> bool:
        """Whether one figure's bounds allow for a heavy row that matters."""
        return self.heavy is not None and self.heavy[at] > max(
            _HEAVY_SHARE, 3 / (self.people[at] or 1)
        )

    def _unseen(self, growth: float) -> Floats | None:
        """Return the weight of a heavy row or a large cluster that chance may have left out."""
        of_clusters = self.clusters.unseen / growth if self.clusters else None
        if self.heavy is None:
            return of_clusters
        heavy = np.where(self.heavy / growth > _HEAVY_SHARE, self.heavy / growth, 0.0)
        return heavy if of_clusters is None else np.maximum(heavy, of_clusters)

    def _least(self, counts: Floats, tail: float) -> Floats:
        if len(self) <= _MANY or self.clusters:
            return _clopper_pearson(counts, tail)
        # Each bound takes microseconds, so many groups share equal ones, and use every core.
        examples, place = self._distinct
        parts = np.array_split(examples, min(os.cpu_count() or 1, len(examples) // _MANY + 1))
        with ThreadPoolExecutor(len(parts)) as pool:
            bounds = pool.map(lambda part: _clopper_pearson(counts[:, part], tail), parts)
            return np.hstack(list(bounds))[:, place]


def _clopper_pearson(counts: Floats, tail: float) -> Floats:
    from scipy.special import betaincinv  # SciPy is slow to import

    # A bound that could not be computed must widen the interval, never narrow it.
    return np.fmax(betaincinv(counts, counts[::-1] + 1.0, tail), 0.0)


def _with_heavy_row(shares: Floats, trials: Floats, heavy: Floats, tail: float) -> Floats:
    """Clopper and Pearson add one imaginary row against a share. Add a heavy one in its place."""
    from scipy.special import betaincinv  # SciPy is slow to import

    share, whole = shares / (1 + heavy), (1 + heavy) ** 2
    squares = (1 - share) ** 2 * shares / trials + share**2 * ((1 - shares) / trials + heavy**2)
    size = np.fmin(whole / (1 / trials + heavy**2), divide(share * (1 - share) * whole, squares))
    return np.fmax(betaincinv(share * size, (1 - share) * size, tail), 0.0)


class _Binomial(Distribution):
    def margins(self, estimates: Estimates, tail: float, growth: float) -> Margins:
        margins = estimates.shares - estimates.least_shares(tail, growth) + estimates.error
        margins = np.minimum(np.maximum(margins, 0.0), estimates.shares)
        return Margins(estimates.value, margins[0], margins[1])


def _student(freedom: Floats, tail: float) -> Floats:
    from scipy.special import stdtrit  # SciPy is slow to import

    return np.asarray(-stdtrit(freedom, tail), np.float64)


class _StudentT(Distribution):
    is_mean = True

    def standard_error(self, estimates: Estimates) -> Floats:
        return np.sqrt(estimates.clusters.variance) if estimates.clusters else estimates.error

    @np.errstate(invalid="ignore", over="ignore")  # nothing is known of one person
    def margins(self, estimates: Estimates, tail: float, growth: float) -> Margins:
        value, (least, most) = estimates.value, estimates.span
        error, size = self.standard_error(estimates), estimates.effective_size * growth
        if estimates.clusters:
            quantile = estimates.clusters.quantile(tail, growth)
            margins = estimates.pulled_margins(error, quantile, growth)
        else:
            margins = _student(size - 1, tail) * error / np.sqrt(growth) * np.ones((2, 1))
        if estimates.pull is not None and not estimates.clusters:
            # These are Student's limits of the rows with the imaginary one among them.
            smaller = error * np.sqrt(np.maximum(size - 1, 0) / (size + 1))
            with_row = estimates.pulled_margins(smaller, _student(size, tail), growth)
            margins = np.maximum(margins, with_row)
        down, up = np.fmin(np.where(estimates.people > 1, margins, np.nan), UNBOUNDED)
        return Margins(value, np.clip(value - least, 0, down), np.clip(most - value, 0, up))


BINOMIAL, STUDENT_T = _Binomial(), _StudentT()

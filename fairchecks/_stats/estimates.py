"""A figure for each group, and how far its true value may lie from the observed one."""

from __future__ import annotations

import os
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from fractions import Fraction
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from fairchecks._notes import Inconclusive, Note
from fairchecks._util.arrays import Flags, Floats, Indices, divide, divide_or_zero, has_any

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
        shares, parts = divide_or_zero(weights, whole), divide_or_zero(totals, whole)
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
        for positions, weight, deviation in zip(
            places, weights, np.nan_to_num(deviations), strict=True
        ):
            used = np.flatnonzero(weight)
            stratum, scale = self.take(positions[used]), weight[used, np.newaxis]
            shares[used] += scale * stratum.shares
            residuals[used] += scale * (
                stratum.residuals + deviation[used, np.newaxis] * stratum.shares
            )
        return Clusters(shares, residuals)

    @cached_property
    def _concentration(self) -> Floats:
        return np.asarray(np.minimum(np.einsum("ij,ij->i", self.shares, self.shares), 1.0))

    def unmerged(self) -> Floats:
        """Return about how many clusters there were, before some came to share a bucket."""
        beyond_even = np.maximum(self._concentration - 1 / self.shares.shape[1], 0)
        return divide(np.ones_like(beyond_even), beyond_even)

    def count(self, growth: float = 1.0) -> Floats:
        """Return the effective number of buckets, with `growth` times the clusters."""
        concentration = self._concentration
        if growth != 1:
            concentration = np.where(
                concentration > 0, 1 / (self.unmerged() * growth) + 1 / self.shares.shape[1], 0
            )
        return np.clip(divide(np.ones_like(concentration), concentration), 1.0, _ENDLESS * _ENDLESS)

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
        variance = np.einsum("ij,ij->i", self.scaled, self.scaled)
        return np.where(self._concentration < 1 - 1e-12, variance, np.inf)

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
            correlation = np.einsum("ij,ij->i", self.loadings[one], self.loadings[other])
        else:
            rows, columns = (one, other) if one.shape[1] == 1 else (other, one)
            correlation = self.loadings[rows.ravel()] @ self.loadings[columns.ravel()].T
        less = correlation - self.doubt[one] * self.doubt[other]
        return np.asarray(np.clip(np.maximum(less, np.minimum(correlation, 0)), -1, 1))


# The margin of a mean about which nothing is known. Its square still fits a float.
UNBOUNDED = 1e100
_MANY = 500
# One heavy row is allowed for where it would add more than this to a figure's weight.
_HEAVY_SHARE = 0.05
_ARRAYS = ("total", "total_weight", "people", "effective_size", "error")
_ALLOWANCES = ("heavy", "pull", "noise", "distances")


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
    # Whether its bounds can jump, as among tied scores. Two margins then add up in full.
    has_jumps = False

    def numerator_and_denominator(self, total: Floats, weight: Floats) -> tuple[Floats, Floats]:
        """Return the numerators and the denominators of the figures."""
        return total, weight

    def combine(self, components: Sequence[Estimates]) -> Estimates:
        """Return the figures that some components make, where it goes by those."""
        raise NotImplementedError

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


class Findings(NamedTuple):
    """What a metric found beside its figures.

    Attributes:
        tables: Further figures for the report, by title.
        notes: What a reader should know.
        remarks: What the message adds, whatever the verdict.
        inconclusive: Why the figures cannot support a pass, if they cannot.
        doubtful: The groups that have too little in common with the others to be judged.
        for_pass: Estimates that may overstate a gap, where the main ones may understate it. A
            failure goes by the main ones, and a pass by these.
    """

    tables: Mapping[str, list[dict[str, Any]]] = {}
    notes: Sequence[Note] = ()
    remarks: Sequence[Note] = ()
    inconclusive: Inconclusive | None = None
    doubtful: Flags | None = None
    for_pass: Estimates | None = None

    def plus(
        self, tables: Mapping[str, list[dict[str, Any]]] | None = None, notes: Sequence[Note] = ()
    ) -> Findings:
        """Return the findings with further tables and notes."""
        return self._replace(tables={**self.tables, **(tables or {})}, notes=[*self.notes, *notes])


@dataclass(frozen=True)
class Estimates:
    """One figure for each side of some comparisons, with what its confidence interval needs.

    Attributes:
        distribution: How the figures vary.
        total: The successes of a share, or the sum of a mean.
        total_weight: The weight of the people behind it. Where this is 0, the figure is undefined.
        people: Their number.
        effective_size: The number of independent people that they are worth, clusters apart.
        error: The standard error of a mean, a calibration error or a figure of components. For
            any other figure, a further allowance, as for binning.
        exact: Whether `total` and `total_weight` are counts of people.
        span: The least and the greatest value that is possible.
        clusters: How the figures divide among clusters, if rows come in those.
        heavy: The weight of a heavy row that a share's sample may lack, over its total weight.
        loadings: Without clusters, a row for each figure, if they rest on the same people. The
            product of two rows is their correlation.
        pull: How far one more row or cluster could move each figure, down and up.
        noise: Where chance inflates a figure, the part that a pass and a failure each take off.
        distances: For a quantile, how far the scores at some nearby ranks lie below and above it.
            For a rate at the worst cutoff, how far binning widens its margins down and up.
        components: For a figure that is made of others, their estimates.
        findings: What else the metric found.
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
    distances: Floats | None = None
    components: tuple[Estimates, ...] = ()
    findings: Findings = field(default=Findings())

    @classmethod
    def given(cls, numerators: Floats, denominators: Floats) -> Estimates:
        """Return shares that are stated, and so have no margins."""
        ones = np.ones(len(numerators))
        return cls(BINOMIAL, numerators, denominators, ones, ones * np.inf, ones * 0, exact=True)

    def __len__(self) -> int:
        return len(self.total)

    def take(self, index: Indices) -> Estimates:
        """Pick some of the groups."""
        taken = {name: getattr(self, name)[index] for name in _ARRAYS}
        for name in (*_ALLOWANCES, "loadings"):
            taken[name] = None if (values := getattr(self, name)) is None else values[index]
        taken["components"] = tuple(component.take(index) for component in self.components)
        return replace(self, clusters=self.clusters and self.clusters.take(index), **taken)

    @staticmethod
    def join(parts: Sequence[Estimates]) -> Estimates:
        """Put estimates of one distribution in a row."""
        joined: dict[str, Any] = {
            name: np.concatenate([getattr(part, name) for part in parts]) for name in _ARRAYS
        }
        joined["clusters"] = Clusters.join([part.clusters for part in parts], [*map(len, parts)])
        for name in _ALLOWANCES:
            if (first := getattr(parts[0], name)) is not None:
                joined[name] = np.concatenate(
                    [
                        np.zeros((len(part), *first.shape[1:])) if values is None else values
                        for part in parts
                        for values in [getattr(part, name)]
                    ]
                )
        if parts[0].loadings is not None:
            joined["loadings"] = np.vstack([p.loadings for p in parts if p.loadings is not None])
        components = zip(*(part.components for part in parts), strict=True)
        joined["components"] = tuple(map(Estimates.join, components))
        return replace(parts[0], exact=all(part.exact for part in parts), **joined)

    @cached_property
    def numerator(self) -> Floats:
        """The numerators of the figures."""
        return self.distribution.numerator_and_denominator(self.total, self.total_weight)[0]

    @cached_property
    def denominator(self) -> Floats:
        """The denominators of the figures."""
        return self.distribution.numerator_and_denominator(self.total, self.total_weight)[1]

    @cached_property
    def value(self) -> Floats:
        """The figures, with NaN where they are undefined."""
        return divide(self.numerator, self.denominator)

    def fraction(self, group: int) -> Fraction:
        """Return one figure with no rounding."""
        return Fraction(float(self.numerator[group])) / Fraction(float(self.denominator[group]))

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
        if not (self.distribution.is_mean or self.components):
            error = np.fmax(error, BINOMIAL.standard_error(self))
        loadings = np.nan_to_num(divide(self.clusters.scaled, error[:, np.newaxis]))
        if self.distribution.is_mean:
            return Correlations(loadings, np.zeros(len(self)))
        if self.components:  # any cell may be rare, so no agreement among clusters is trusted
            return Correlations(loadings, np.ones(len(self)))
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
        if (heavy := self._unseen(growth)) is not None and has_any(is_heavy := heavy > 0):
            with_heavy = _with_heavy_row(
                self.shares[:, is_heavy], trials[is_heavy], heavy[is_heavy], tail
            )
            least[:, is_heavy] = np.fmin(least[:, is_heavy], with_heavy)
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

    def lacks_heavy_row(self, side: int) -> bool:
        """Whether one figure's bounds allow for a heavy row that matters."""
        return self.heavy is not None and self.heavy[side] > max(
            _HEAVY_SHARE, 3 / (self.people[side] or 1)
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

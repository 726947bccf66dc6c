"""The selection rates of several groups that are known only by probability, estimated together.

With b a row's probabilities and y its decision, every estimate here is a sum over rows of y times
a linear function of b. So each cell's sums of b and of the products b b' give the estimates, and
their covariances too. Whatever the probabilities leave of 1 is one more column.
"""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from fairchecks._metrics.sample import Members, Sample
from fairchecks._stats.clusters import Clusters
from fairchecks._stats.estimates import STUDENT_T, Estimates
from fairchecks._tally.group_by import Term
from fairchecks._util.arrays import Floats, Indices, divide_or_zero

if TYPE_CHECKING:
    from fairchecks._tally.arrays import Cells

# Under this variance for each row, a mix of probabilities differs only by rounding.
_FLAT = 1e-9
# How far a rate may rest on differences that an area's probabilities cannot show.
_MOST_UNSEEN = 1e-3


def product_terms(columns: Sequence[str]) -> tuple[Term, ...]:
    """Return the squared differences of each two columns, from which their products follow."""
    pairs = itertools.combinations(sorted(columns), 2)
    return tuple(Term(one, "square", other, unit=True) for one, other in pairs)


def products(cells: Cells, columns: Sequence[str], powers: Floats, weighting: str) -> Floats:
    """Return each cell's sums of b b'. `powers` has each column's sums of b^0 to b^2.

    A tally that lacks the products gives 0 for those of two columns.
    """
    size, weight = len(columns), powers[0, 0]
    found = np.zeros((len(weight), size + 1, size + 1))
    found[:, range(size), range(size)] = powers[:, 2].T
    for term in filter(cells.has, product_terms(columns)):
        one, other = columns.index(term.column), columns.index(term.minus)
        apart = weight * cells.moments(term, weighting)[0]
        found[:, one, other] = found[:, other, one] = (
            powers[one, 2] + powers[other, 2] - apart
        ) / 2
    # Each row of b adds up to 1, so each row of products adds up to the sum of its b.
    with_remainder = powers[:, 1].T - found[:, :size].sum(axis=2)
    found[:, :size, size] = found[:, size, :size] = with_remainder
    found[:, size, size] = weight - powers[:, 1].sum(axis=0) - with_remainder.sum(axis=1)
    return found


class JointFit(NamedTuple):
    """The groups' rates, and the number of areas that cannot tell each from the others."""

    estimates: Estimates
    flat_areas: Indices


class JointRates:
    """Estimates the rates of some members' cells.

    Args:
        sample: The people.
        at: The cells that have any weight.
        decision: For each of them, 1 or 0.
        sums: Their sums of b b', by weight.
        squares: The same by squared weight.
    """

    def __init__(
        self, sample: Sample, at: Indices, decision: Floats, sums: Floats, squares: Floats
    ) -> None:
        self._sample, self._at, self._decision = sample, at, decision
        self._sums, self._squares, self._totals = sums, squares, sums.sum(axis=2)
        self._sizes = self._totals.sum(axis=0)

    def weighted(self) -> JointFit:
        """Count each person towards each group by a probability, which understates any gap."""
        groups = len(self._sizes)
        slopes = np.diag(divide_or_zero(np.ones(groups), self._sizes))[np.newaxis]
        return JointFit(self._estimates(slopes, self._at * 0), np.zeros(groups, np.intp))

    def linear(self, area: Indices) -> JointFit:
        """Regress the decision on the probabilities in each area, and average over the areas."""
        sums = _by_area(area, self._sums)
        totals = sums.sum(axis=2)
        weight, diagonal = totals.sum(axis=1), totals[:, :, np.newaxis] * np.eye(totals.shape[1])
        means = totals / weight[:, np.newaxis]
        spread = sums - totals[:, :, np.newaxis] * means[:, np.newaxis]
        values, vectors = np.linalg.eigh(spread)
        is_varied = values > _FLAT * weight[:, np.newaxis]
        scaled = vectors * divide_or_zero(is_varied * 1.0, values * is_varied)[:, np.newaxis]
        inverse = scaled @ vectors.transpose(0, 2, 1)
        # What each group's weighted total lacks, for each unit of difference between the groups.
        lacking = diagonal - sums
        centring = np.eye(totals.shape[1]) - means[:, :, np.newaxis]
        slopes = np.eye(totals.shape[1]) + lacking @ inverse @ centring
        unseen = abs(lacking - lacking @ inverse @ spread).sum(axis=2)
        people = np.bincount(area, self._sample.cells.people[self._at])
        is_thin = (people <= is_varied.sum(axis=1) + 1)[:, np.newaxis] & lacking.any(axis=2)
        is_flat = (unseen > _MOST_UNSEEN * self._sizes) | is_thin
        slopes = divide_or_zero(slopes, np.broadcast_to(self._sizes[:, np.newaxis], slopes.shape))
        return JointFit(self._estimates(slopes, area), is_flat.sum(axis=0))

    def _estimates(self, slopes: Floats, area: Indices) -> Estimates:
        """Take each area's matrix that turns a row's b into the weights of its y in the rates."""
        sample, decision, totals = self._sample, self._decision, self._totals
        weight, people = totals.sum(axis=1), sample.cells.people[self._at]
        rates = np.einsum("cij,cj,c->i", slopes[area], totals, decision)
        usual = (np.bincount(area, weight * decision) / np.bincount(area, weight))[area]
        heads = np.bincount(area, people)[area]
        # Distances from an area's mean are at least those from the fit, so the bounds err wide.
        residual = (decision - usual) * np.sqrt(heads / np.maximum(heads - 1, 1))
        between = divide_or_zero(usual[:, np.newaxis] - rates, self._sizes)
        errors = slopes[area] * residual[:, np.newaxis, np.newaxis]
        errors += between[:, :, np.newaxis] * np.eye(len(rates))
        covariance = (errors @ self._squares @ errors.transpose(0, 2, 1)).sum(axis=0)
        # As in Clopper and Pearson's interval, one imaginary person keeps rare decisions honest.
        squares = slopes @ _by_area(area, self._squares) @ slopes.transpose(0, 2, 1)
        covariance += np.diag(squares.sum(axis=0).diagonal() ** 2)
        error = np.sqrt(covariance.diagonal().clip(0))
        values, vectors = np.linalg.eigh(divide_or_zero(covariance, np.outer(error, error)))
        clusters = None
        if sample.buckets is not None:
            shares = divide_or_zero(totals, self._sizes).T
            residuals = np.einsum("cij,cj->ic", errors, totals)
            by_bucket = Members.pooled(self._at).sums([*shares, *residuals], sample.buckets)
            clusters = Clusters(*np.split(by_bucket[0].T, 2))
        size = np.full(len(rates), weight.sum() ** 2 / self._squares.sum())
        return Estimates(
            STUDENT_T,
            rates.clip(0, 1) * self._sizes,
            self._sizes,
            (people.sum() * self._sizes / weight.sum()).round(),
            size,
            error,
            clusters=clusters,
            loadings=vectors * np.sqrt(values.clip(0)),
        )


def _by_area(area: Indices, matrices: Floats) -> Floats:
    found = np.zeros((area.max() + 1, *matrices.shape[1:]))
    np.add.at(found, area, matrices)
    return found

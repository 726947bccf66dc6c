"""Selection rates of groups that are known only by probability.

The weighted estimate is that of Chen and others (2019), and the linear one that of Elzayn and
others (2023). Each figure's error is a sum over rows of a polynomial in the probability b, so the
sums of b^0 to b^4 in each cell give its variance.

With b a row's probabilities and y its decision, every estimate here is a sum over rows of y times
a linear function of b. So each cell's sums of b and of the products b b' give the estimates, and
their covariances too. Whatever the probabilities leave of 1 is one more column.
"""

from __future__ import annotations

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import numpy as np

from fairchecks._metrics.base import (
    CLUSTER_OPTIONS,
    PAIR_OPTIONS,
    STUDENT,
    Description,
    Metric,
    Statistics,
)
from fairchecks._notes import About, Inconclusive, Note, Reason
from fairchecks._people import Columns, Members, People
from fairchecks._stats.estimates import STUDENT_T, Clusters, Estimates, Findings
from fairchecks._tally.group_by import Aggregate
from fairchecks._util.arrays import Flags, Floats, Indices, distinct, divide, divide_or_zero

if TYPE_CHECKING:
    from fairchecks._tally.cells import Cells

# Under this variance, or this distance from 0 or 1, probabilities differ only by rounding.
FLAT = 1e-9
# Under this strength, a slope within an area is all noise.
_LEAST_STRENGTH = 1e-6
# The group of whatever several probabilities leave of 1.
OTHERS = "(others)"


def _aggregates(column: str) -> tuple[Aggregate, Aggregate]:
    return Aggregate(column, "square", unit=True), Aggregate(
        column, "square", offset=1.0, unit=True
    )


def powers(cells: Cells, column: str, weighting: str = "weight") -> Floats:
    """Return each cell's sums of b^0 to b^4, from the moments of b^2 and (b - 1)^2."""
    b0 = cells.weight if weighting == "weight" else cells.squared_weight
    (b2, b4), (c2, c4) = (
        (b0 * mean, spread + b0 * mean**2)
        for mean, spread in (
            cells.moments(aggregate, weighting) for aggregate in _aggregates(column)
        )
    )
    b1 = ((b0 + b2 - c2) / 2).clip(0, b0)
    return np.array([b0, b1, b2, (b4 + 6 * b2 - 4 * b1 + b0 - c4) / 4, b4])


class _Fit(NamedTuple):
    """The rates of a group and of the rest.

    Attributes:
        rates: The two rates.
        errors: For each, the coefficients of b^0 to b^2 in a row's part of its error, in each cell.
        one_more: For each, how far one more person of that side could move it.
        flat_areas: The number of areas that cannot tell the two apart.
    """

    rates: Floats
    errors: Floats
    one_more: Floats
    flat_areas: int = 0

    @property
    def difference(self) -> float:
        return float(self.rates[0] - self.rates[1])


def _weighted(sums: Floats, decision: Floats) -> _Fit:
    sides = np.array([sums[1], sums[0] - sums[1]])
    sizes = sides.sum(axis=1)
    rates = sides @ decision / sizes
    of_group, rest = (decision - rates[:, np.newaxis]) / sizes[:, np.newaxis]
    zero = np.zeros_like(decision)
    return _Fit(rates, np.array([[zero, of_group, zero], [rest, -rest, zero]]), 1 / sizes)


def _linear(sums: Floats, decision: Floats, counts: Floats, area: Indices) -> _Fit:
    """Fit decision = a + slope * b in each area. The group is at b = 1, and the rest at 0."""
    n, b, squares, y, by, heads = (
        np.bincount(area, amount) for amount in (*sums[:3], *(sums[:2] * decision), counts)
    )
    mean = b / n
    spread = squares - b * mean
    is_flat = (spread < n * np.maximum(1e-13, _LEAST_STRENGTH * mean * (1 - mean))) | (heads < 3)
    # An area that holds only one side needs no slope.
    is_pure = np.minimum(mean, 1 - mean) < FLAT
    inverse = np.where(is_flat, 0, divide(np.ones_like(n), spread))
    slope = (by - mean * y) * inverse
    a = y / n - slope * mean
    # Residuals about a fitted line are smaller than those about the true one.
    residual = (
        np.array([decision - a[area], -slope[area]])
        * np.sqrt(heads / np.maximum(heads - 2, 1))[area]
    )
    rates, errors, one_more = np.empty(2), np.empty((2, 3, len(area))), np.empty(2)
    for side, (end, size) in enumerate([(1, b), (0, n - b)]):
        share, fitted = size / size.sum(), a + slope * end
        rates[side] = share @ fitted
        tilt = (end - mean) * inverse
        h0, h1 = (share * np.array([1 / n - tilt * mean, tilt]))[:, area]
        off = ((fitted - rates[side]) / size.sum())[area]
        errors[side] = [
            residual[0] * h0 + off * (1 - end),
            residual[0] * h1 + residual[1] * h0 + off * (2 * end - 1),
            residual[1] * h1,
        ]
        one_more[side] = share**2 @ (1 / n + tilt * (end - mean))
    return _Fit(rates, errors, one_more, int((is_flat & ~is_pure).sum()))


class _Group:
    """One group's estimates."""

    def __init__(self, people: People, column: str, selected: Flags) -> None:
        cells = people.cells
        counts = cells.weight[people.members.cells] > 0
        self._at, self._buckets = people.members.cells[counts], people.table.buckets
        self._sums, self._squares = (
            powers(cells, column, weighting)[:, self._at]
            for weighting in ("weight", "squared_weight")
        )
        decision, headcounts = (
            selected[counts].astype(np.float64),
            cells.people[self._at],
        )
        n, b, squares = self._sums[:3].sum(axis=1)
        self.sizes = np.array([b, n - b])
        self.people = np.full(2, headcounts.sum()) * self.sizes / n
        self.strength = float((squares - b * b / n) / (b * (1 - b / n)))
        self.weighted = _weighted(self._sums, decision)
        self.linear = _linear(self._sums, decision, headcounts, self._at * 0)
        self.by_area = None
        if people.table.areas is not None:
            self.by_area = _linear(
                self._sums, decision, headcounts, distinct(people.table.areas[self._at])[1]
            )

    def estimates(self, fit: _Fit) -> Estimates:
        """Return the group's rate and the rest's."""
        products = np.array([self._squares[power : power + 3] for power in range(3)])
        covariance = np.einsum("aic,bjc,ijc->ab", fit.errors, fit.errors, products)
        # As in Clopper and Pearson's interval, one imaginary person keeps rare decisions honest.
        error = np.sqrt(np.maximum(covariance.diagonal(), 0) + fit.one_more**2)
        correlation = np.clip(covariance[0, 1] / error.prod(), -1, 1)
        clusters = None
        if self._buckets is not None:
            everyone = Members.pooled(self._at)
            sides = [self._sums[1] / self.sizes[0], (self._sums[0] - self._sums[1]) / self.sizes[1]]
            residuals = np.einsum("aic,ic->ac", fit.errors, self._sums[:3])
            clusters = Clusters(
                *np.split(everyone.sums([*sides, *residuals], self._buckets)[0].T, 2)
            )
        size = np.full(2, self._sums[0].sum() ** 2 / self._squares[0].sum())
        return Estimates(
            STUDENT_T,
            fit.rates.clip(0, 1) * self.sizes,
            self.sizes,
            self.people.round(),
            size,
            error,
            clusters=clusters,
            loadings=np.array([[1, 0], [correlation, np.sqrt(1 - correlation * correlation)]]),
        )


class _EstimatedRate(Metric):
    """One group is set against the rest, and several against each other."""

    name = "estimated_selection_rate"
    method = STUDENT
    description = Description(
        "estimated selection rate",
        "The share of people who got a positive decision, estimated from the probabilities that "
        "they are in the group.",
        counts="positive decisions",
    )
    reads = ("decision",)
    options = (*PAIR_OPTIONS, "compare", "weight", *CLUSTER_OPTIONS, "probabilities", "area")
    rises_with: Literal["positive", "negative"] = "positive"

    def statistics(self, columns: Columns) -> Statistics:
        names = list(columns.settings["probabilities"].values())
        aggregates = tuple(aggregate for name in names for aggregate in _aggregates(name))
        return Statistics(aggregates=aggregates, spare_aggregates=product_aggregates(names))

    def estimate(self, people: People) -> Estimates:
        if not people.groups:
            return Estimates(STUDENT_T, *np.zeros((5, 0)))
        columns = people.columns.settings["probabilities"]
        selected = people.is_positive("decision") != self.is_mirror
        groups = {
            position: _Group(people, columns[name], selected)
            for position, (name,) in enumerate(people.groups)
            if name in columns
        }
        is_several = len(columns) > 1
        weighted, linear, flat = _several(people, selected) if is_several else _one(groups[0])
        estimates, findings = _choose(people, weighted, linear, flat)
        if self.is_mirror:  # the positive decisions say all the rest
            return replace(estimates, findings=findings._replace(notes=()))
        if not all(map(people.cells.has, product_aggregates(list(columns.values())))):
            lacking = Inconclusive.of(Reason.WEAK_PROXY, About.UNTALLIED_PRODUCTS)
            estimates, findings = weighted, Findings(inconclusive=lacking)
        if groups:
            findings = findings._replace(**_strengths(people, groups))
        return replace(estimates, findings=findings)


def _one(group: _Group) -> tuple[Estimates, Estimates, Indices]:
    """Return the weighted estimates, the linear ones, and the areas that are too flat for those."""
    linear = group.by_area or group.linear
    return group.estimates(group.weighted), group.estimates(linear), np.array([linear.flat_areas])


def _several(people: People, selected: Flags) -> tuple[Estimates, Estimates, Indices]:
    """Do the same for the groups that are compared. Those that are too small stay in the fit."""
    cells, given = people.cells, people.columns.settings["probabilities"]
    columns, counts = list(given.values()), cells.weight[people.members.cells] > 0
    members = people.members.cells[counts]
    sums, squares = (
        products(
            cells,
            columns,
            np.array([powers(cells, column, weighting)[:3] for column in columns]),
            weighting,
        )[members]
        for weighting in ("weight", "squared_weight")
    )
    joint = JointRates(people, members, selected[counts].astype(np.float64), sums, squares)
    linear = joint.linear(
        members * 0 if people.table.areas is None else distinct(people.table.areas[members])[1]
    )
    compared = np.array([[*given, OTHERS].index(name) for (name,) in people.groups])
    estimates = (fit.estimates.take(compared) for fit in (joint.weighted(), linear))
    return *estimates, linear.flat_areas[compared]  # type: ignore[return-value]


def _choose(
    people: People, weighted: Estimates, linear: Estimates, flat_areas: Indices
) -> tuple[Estimates, Findings]:
    """Within areas the linear estimate decides. Otherwise it decides only a pass."""
    area, worst = people.columns.settings["area"], people.groups[int(flat_areas.argmax())]
    doubt = None
    if area is None:
        if flat_areas.any() and len(flat_areas) > 1:
            doubt = Inconclusive.of(Reason.WEAK_PROXY, About.ALIKE_PROBABILITIES, group=worst)
        notes = [Note(About.PROXY_ASSUMED)]
        return weighted, Findings(notes=notes, inconclusive=doubt, for_pass=linear)
    if flat_areas.any():
        facts = {"areas": int(flat_areas.max()), "group": worst, "column": area}
        doubt = Inconclusive.of(Reason.WEAK_PROXY, About.FLAT_AREAS, **facts)
    notes = [Note(About.AREAS_ASSUMED, column=area)]
    return linear, Findings(notes=notes, inconclusive=doubt, doubtful=flat_areas > 0)


def _strengths(people: People, groups: Mapping[int, _Group]) -> dict[str, Any]:
    """Say how well each column tells its group from the rest, and what each estimate then gives."""
    rows = [
        {
            "group": people.named(position),
            "strength": group.strength,
            "weighted_difference": group.weighted.difference,
            "linear_difference": group.linear.difference,
        }
        | ({"area_difference": group.by_area.difference} if group.by_area else {})
        for position, group in groups.items()
    ]
    position = max(
        groups,
        key=lambda position: abs((groups[position].by_area or groups[position].linear).difference),
    )
    remark = Note(
        About.BOTH_ESTIMATES,
        group=people.groups[position],
        weighted=abs(groups[position].weighted.difference),
        linear=abs(groups[position].linear.difference),
        strength=groups[position].strength,
    )
    certain = [
        people.groups[position] for position, group in groups.items() if group.strength > 1 - FLAT
    ]
    remarks = [remark, *[Note(About.CERTAIN_GROUPS, groups=certain)] * bool(certain)]
    return {"tables": {"estimates": rows}, "remarks": remarks}


class _EstimatedFavorableRate(_EstimatedRate):
    name = "estimated_favorable_rate"
    description = Description(
        "estimated favourable rate",
        "The share of people who got a negative decision, which is the favourable one here, "
        "estimated from the probabilities that they are in the group.",
        counts="negative decisions",
    )
    rises_with = "negative"
    is_mirror = True


ESTIMATED_RATE = _EstimatedRate()
ESTIMATED_RATE.mirror = _EstimatedFavorableRate()
METRICS = (ESTIMATED_RATE, ESTIMATED_RATE.mirror)


# Under this variance for each row, a mix of probabilities differs only by rounding.
_FLAT = 1e-9
# How far a rate may rest on differences that an area's probabilities cannot show.
_MOST_UNSEEN = 1e-3


def product_aggregates(columns: Sequence[str]) -> tuple[Aggregate, ...]:
    """Return the squared differences of each two columns, from which their products follow."""
    pairs = itertools.combinations(sorted(columns), 2)
    return tuple(Aggregate(one, "square", other, unit=True) for one, other in pairs)


def products(cells: Cells, columns: Sequence[str], powers: Floats, weighting: str) -> Floats:
    """Return each cell's sums of b b'. `powers` has each column's sums of b^0 to b^2.

    A tally that lacks the products gives 0 for those of two columns.
    """
    size, weight = len(columns), powers[0, 0]
    matrices = np.zeros((len(weight), size + 1, size + 1))
    matrices[:, range(size), range(size)] = powers[:, 2].T
    for aggregate in filter(cells.has, product_aggregates(columns)):
        one, other = columns.index(aggregate.column), columns.index(aggregate.minus)
        apart = weight * cells.moments(aggregate, weighting)[0]
        matrices[:, one, other] = matrices[:, other, one] = (
            powers[one, 2] + powers[other, 2] - apart
        ) / 2
    # Each row of b adds up to 1, so each row of products adds up to the sum of its b.
    with_remainder = powers[:, 1].T - matrices[:, :size].sum(axis=2)
    matrices[:, :size, size] = matrices[:, size, :size] = with_remainder
    matrices[:, size, size] = weight - powers[:, 1].sum(axis=0) - with_remainder.sum(axis=1)
    return matrices


class JointFit(NamedTuple):
    """The groups' rates, and the number of areas that cannot tell each from the others."""

    estimates: Estimates
    flat_areas: Indices


class JointRates:
    """Estimates the rates of some members' cells.

    Args:
        people: The people.
        at: The cells that have any weight.
        decision: For each of them, 1 or 0.
        sums: Their sums of b b', by weight.
        squares: The same by squared weight.
    """

    def __init__(
        self, people: People, members: Indices, decision: Floats, sums: Floats, squares: Floats
    ) -> None:
        self._people, self._at, self._decision = people, members, decision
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
        counts = np.bincount(area, self._people.cells.people[self._at])
        is_thin = (counts <= is_varied.sum(axis=1) + 1)[:, np.newaxis] & lacking.any(axis=2)
        is_flat = (unseen > _MOST_UNSEEN * self._sizes) | is_thin
        slopes = divide_or_zero(slopes, np.broadcast_to(self._sizes[:, np.newaxis], slopes.shape))
        return JointFit(self._estimates(slopes, area), is_flat.sum(axis=0))

    def _estimates(self, slopes: Floats, area: Indices) -> Estimates:
        """Take each area's matrix that turns a row's b into the weights of its y in the rates."""
        people, decision, totals = self._people, self._decision, self._totals
        weight, counts = totals.sum(axis=1), people.cells.people[self._at]
        rates = np.einsum("cij,cj,c->i", slopes[area], totals, decision)
        usual = (np.bincount(area, weight * decision) / np.bincount(area, weight))[area]
        heads = np.bincount(area, counts)[area]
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
        if people.table.buckets is not None:
            shares = divide_or_zero(totals, self._sizes).T
            residuals = np.einsum("cij,cj->ic", errors, totals)
            by_bucket = Members.pooled(self._at).sums([*shares, *residuals], people.table.buckets)
            clusters = Clusters(*np.split(by_bucket[0].T, 2))
        size = np.full(len(rates), weight.sum() ** 2 / self._squares.sum())
        return Estimates(
            STUDENT_T,
            rates.clip(0, 1) * self._sizes,
            self._sizes,
            (counts.sum() * self._sizes / weight.sum()).round(),
            size,
            error,
            clusters=clusters,
            loadings=vectors * np.sqrt(values.clip(0)),
        )


def _by_area(area: Indices, matrices: Floats) -> Floats:
    area_sums = np.zeros((area.max() + 1, *matrices.shape[1:]))
    np.add.at(area_sums, area, matrices)
    return area_sums

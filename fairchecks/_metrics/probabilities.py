"""Selection rates of groups that are known only by probability.

The weighted estimate is that of Chen and others (2019), and the linear one that of Elzayn and
others (2023). Each figure's error is a sum over rows of a polynomial in the probability b, so the
sums of b^0 to b^4 in each cell give its variance.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Annotated, Any, Literal, NamedTuple, TypedDict

import numpy as np

from fairchecks._metrics.base import Description, Figures, GapOptions, Metric, Statistics
from fairchecks._metrics.group_pairs import JointRates, product_terms, products
from fairchecks._metrics.sample import Columns, Members, Sample
from fairchecks._notes import About, Inconclusive, Note, Reason
from fairchecks._options import kinds
from fairchecks._options.groups import ClusterOptions
from fairchecks._options.kinds import Kind, UnfitError
from fairchecks._options.option import Option
from fairchecks._stats.clusters import Clusters
from fairchecks._stats.estimates import STUDENT_T, Estimates
from fairchecks._tally.group_by import Term
from fairchecks._util.arrays import Flags, Floats, Indices, distinct, divide
from fairchecks._util.text import plain_text, quote
from fairchecks._util.values import match_key

if TYPE_CHECKING:
    from fairchecks._tally.arrays import Cells

# Under this variance, or this distance from 0 or 1, probabilities differ only by rounding.
FLAT = 1e-9
# Under this strength, a slope within an area is all noise.
_LEAST_STRENGTH = 1e-6
# The group of whatever several probabilities leave of 1.
OTHERS = "(others)"


def _columns_by_group(given: Any) -> dict[str, str]:
    if not isinstance(given, Mapping) or not given:
        raise UnfitError
    read = {
        str(plain_text(kinds.VALUES.read([group]))): kinds.COLUMN.read_key(quote(group), column)
        for group, column in given.items()
    }
    if min(len({*map(match_key, read)}), len({*read.values()})) < len(given):
        raise UnfitError(" A group or a column appears twice.")
    return read


class ProbabilityOptions(TypedDict, total=False):
    """Groups that were estimated, and not recorded."""

    probabilities: Annotated[
        Mapping[Any, str] | None,
        Option(
            Kind(
                "a mapping from each group to its column of probabilities",
                _columns_by_group,
                {"type": "object", "additionalProperties": kinds.COLUMN.schema},
            ),
            "In place of by: for each group, the column of each row's probability of being in it.",
            is_question=True,
            is_binding=True,
        ),
    ]
    area: Annotated[
        str | None,
        Option(
            kinds.COLUMN,
            "The column of places that the probabilities came from.",
            is_question=True,
            in_name="in each {}",
        ),
    ]


def _terms(column: str) -> tuple[Term, Term]:
    return Term(column, "square", unit=True), Term(column, "square", offset=1.0, unit=True)


def powers(cells: Cells, column: str, weighting: str = "weight") -> Floats:
    """Return each cell's sums of b^0 to b^4, from the moments of b^2 and (b - 1)^2."""
    b0 = cells.weight if weighting == "weight" else cells.squared_weight
    (b2, b4), (c2, c4) = (
        (b0 * mean, spread + b0 * mean**2)
        for mean, spread in (cells.moments(term, weighting) for term in _terms(column))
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
    own, rest = (decision - rates[:, np.newaxis]) / sizes[:, np.newaxis]
    zero = np.zeros_like(decision)
    return _Fit(rates, np.array([[zero, own, zero], [rest, -rest, zero]]), 1 / sizes)


def _linear(sums: Floats, decision: Floats, people: Floats, area: Indices) -> _Fit:
    """Fit decision = a + slope * b in each area. The group is at b = 1, and the rest at 0."""
    n, b, squares, y, by, heads = (
        np.bincount(area, each) for each in (*sums[:3], *(sums[:2] * decision), people)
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

    def __init__(self, sample: Sample, column: str, selected: Flags) -> None:
        cells = sample.cells
        counts = cells.weight[sample.members.cells] > 0
        self._at, self._buckets = sample.members.cells[counts], sample.buckets
        self._sums, self._squares = (
            powers(cells, column, each)[:, self._at] for each in ("weight", "squared_weight")
        )
        decision, people = (
            selected[counts].astype(np.float64),
            cells.people[self._at],
        )
        n, b, squares = self._sums[:3].sum(axis=1)
        self.sizes = np.array([b, n - b])
        self.people = np.full(2, people.sum()) * self.sizes / n
        self.strength = float((squares - b * b / n) / (b * (1 - b / n)))
        self.weighted = _weighted(self._sums, decision)
        self.linear = _linear(self._sums, decision, people, self._at * 0)
        self.by_area = None
        if sample.areas is not None:
            self.by_area = _linear(
                self._sums, decision, people, distinct(sample.areas[self._at])[1]
            )

    def estimates(self, fit: _Fit) -> Estimates:
        """Return the group's rate and the rest's."""
        products = np.array([self._squares[power : power + 3] for power in range(3)])
        covariance = np.einsum("aic,bjc,ijc->ab", fit.errors, fit.errors, products)
        # As in Clopper and Pearson's interval, one imaginary person keeps rare decisions honest.
        error = np.sqrt(np.maximum(covariance.diagonal(), 0) + fit.one_more**2)
        r = np.clip(covariance[0, 1] / error.prod(), -1, 1)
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
            loadings=np.array([[1, 0], [r, np.sqrt(1 - r * r)]]),
        )


class _EstimatedRate(Metric):
    """One group is set against the rest, and several against each other."""

    name = "estimated_selection_rate"
    description = Description(
        "estimated selection rate",
        "The share of people who got a positive decision, estimated from the probabilities that "
        "they are in the group.",
        counts="positive decisions",
    )
    reads = ("decision",)
    options = (GapOptions, ClusterOptions, ProbabilityOptions)
    rises_with: Literal["positive", "negative"] = "positive"

    def statistics(self, columns: Columns) -> Statistics:
        names = list(columns.settings["probabilities"].values())
        terms = tuple(term for name in names for term in _terms(name))
        return Statistics(terms=terms, spare_terms=product_terms(names))

    def estimate(self, sample: Sample) -> Figures:
        if not sample.ids:
            return Figures(Estimates(STUDENT_T, *np.zeros((5, 0))))
        columns = sample.columns.settings["probabilities"]
        selected = sample.is_positive("decision") != self.is_mirror
        groups = {
            at: _Group(sample, columns[name], selected)
            for at, (name,) in enumerate(sample.ids)
            if name in columns
        }
        fits = _several(sample, selected) if len(columns) > 1 else _one(groups[0])
        figures = _figures(sample, *fits)
        if self.is_mirror:  # the positive decisions say all the rest
            return figures._replace(notes=())
        if not all(map(sample.cells.has, product_terms(list(columns.values())))):
            lacking = Inconclusive.of(Reason.WEAK_PROXY, About.UNTALLIED_PRODUCTS)
            figures = Figures(fits[0], inconclusive=lacking)
        return figures._replace(**_strengths(sample, groups)) if groups else figures


def _one(group: _Group) -> tuple[Estimates, Estimates, Indices]:
    """Return the weighted estimates, the linear ones, and the areas that are too flat for those."""
    linear = group.by_area or group.linear
    return group.estimates(group.weighted), group.estimates(linear), np.array([linear.flat_areas])


def _several(sample: Sample, selected: Flags) -> tuple[Estimates, Estimates, Indices]:
    """Do the same for the groups that are compared. Those that are too small stay in the fit."""
    cells, given = sample.cells, sample.columns.settings["probabilities"]
    columns, counts = list(given.values()), cells.weight[sample.members.cells] > 0
    at = sample.members.cells[counts]
    sums, squares = (
        products(cells, columns, np.array([powers(cells, c, each)[:3] for c in columns]), each)[at]
        for each in ("weight", "squared_weight")
    )
    joint = JointRates(sample, at, selected[counts].astype(np.float64), sums, squares)
    linear = joint.linear(at * 0 if sample.areas is None else distinct(sample.areas[at])[1])
    compared = np.array([[*given, OTHERS].index(name) for (name,) in sample.ids])
    estimates = (fit.estimates.take(compared) for fit in (joint.weighted(), linear))
    return *estimates, linear.flat_areas[compared]  # type: ignore[return-value]


def _figures(sample: Sample, weighted: Estimates, linear: Estimates, flat: Indices) -> Figures:
    area, worst = sample.columns.settings["area"], sample.ids[int(flat.argmax())]
    if area is None:
        alike = Inconclusive.of(Reason.WEAK_PROXY, About.ALIKE_PROBABILITIES, group=worst)
        doubt = alike if flat.any() and len(flat) > 1 else None
        return Figures(
            weighted, notes=[Note(About.PROXY_ASSUMED)], for_pass=linear, inconclusive=doubt
        )
    facts = {"areas": int(flat.max()), "group": worst, "column": area}
    doubt = Inconclusive.of(Reason.WEAK_PROXY, About.FLAT_AREAS, **facts) if flat.any() else None
    notes = [Note(About.AREAS_ASSUMED, column=area)]
    return Figures(linear, doubtful=flat > 0, inconclusive=doubt, notes=notes)


def _strengths(sample: Sample, groups: Mapping[int, _Group]) -> dict[str, Any]:
    """Say how well each column tells its group from the rest, and what each estimate then gives."""
    rows = [
        {
            "group": sample.named(at),
            "strength": each.strength,
            "weighted_difference": each.weighted.difference,
            "linear_difference": each.linear.difference,
        }
        | ({"area_difference": each.by_area.difference} if each.by_area else {})
        for at, each in groups.items()
    ]
    at = max(groups, key=lambda at: abs((groups[at].by_area or groups[at].linear).difference))
    remark = Note(
        About.BOTH_ESTIMATES,
        group=sample.ids[at],
        weighted=abs(groups[at].weighted.difference),
        linear=abs(groups[at].linear.difference),
        strength=groups[at].strength,
    )
    certain = [sample.ids[at] for at, each in groups.items() if each.strength > 1 - FLAT]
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

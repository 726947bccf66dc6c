"""A suite's tolerances as constraints on how much of each class of people is selected.

People of one class have the same groups, segment and label. Every rate is a ratio of two sums that
are linear in what is selected. Every tolerance is a window: some rates may not lie under its lower
edge, which may be anywhere, and some may not lie over `slope * lower_edge + shift`.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from fairchecks._judge.population import Population
from fairchecks._spec.rule import Rule
from fairchecks._util.arrays import Flags, Floats, Indices, divide
from fairchecks._util.caps import CELLS
from fairchecks._util.text import quote
from fairchecks.analysis._confusion import terms
from fairchecks.analysis._optimize.pooled import PooledPopulation
from fairchecks.errors import DataError

if TYPE_CHECKING:
    from scipy.sparse import csr_matrix

# Lets a gap that is exactly at the tolerance through, as the gate does.
SLACK = 1e-13


class Linear(NamedTuple):
    """For each side, a sum: `base` when nobody is selected, plus `gain` times what is.

    `base` is `rejected` times the weight of each class.
    """

    base: Floats
    rejected: csr_matrix
    gain: csr_matrix

    def at(self, selected: Floats) -> Floats:
        """Return the sums, from the weight that is selected of each class."""
        return np.asarray(self.base + self.gain @ selected)


@dataclass(frozen=True)
class Model:
    """Sides, which are the groups and rests whose rates are compared, and the windows on them.

    Attributes:
        people: For each side, 1 for the classes that are in it.
        top: The numerators of the sides' rates.
        bottom: Their denominators.
        rule: For each side, the position of its check.
        side: For each hold of a window on a side, the side.
        window: For each hold, the window.
        is_high: For each hold, whether it keeps the side under the upper edge, and not over the
            lower edge.
        slope: For each window, how its upper edge moves with its lower edge.
        shift: For each window, its upper edge when its lower edge is at 0.
        is_ratio: For each window, whether its tolerance is a ratio.
        margin: For each side, how far inside its windows it must stay.
        is_rest: For each side, whether it is everyone outside a group.
        limits: Each check's tolerance.
    """

    people: csr_matrix
    top: Linear
    bottom: Linear
    rule: Indices
    side: Indices
    window: Indices
    is_high: Flags
    slope: Floats
    shift: Floats
    is_ratio: Flags
    margin: Floats
    is_rest: Flags
    limits: Floats

    def rates(self, selected: Floats) -> Floats:
        """Return each side's rate."""
        return divide(self.top.at(selected), self.bottom.at(selected))

    def with_limits(self, limits: Floats) -> Model:
        """Set each check's tolerance."""
        limit = np.zeros(len(self.slope))
        limit[self.window] = limits[self.rule[self.side]]
        slope = np.where(self.is_ratio, divide(np.ones_like(limit), limit), 1.0)
        return replace(self, slope=slope, shift=np.where(self.is_ratio, 0.0, limit), limits=limits)

    def lower_edge(self, holds: Indices, rates: Floats) -> Floats:
        """Return the least lower edge that a high hold allows, or the most that a low one does."""
        window, margin = self.window[holds], self.margin[self.side[holds]]
        under_top = (rates + margin - self.shift[window]) / self.slope[window]
        return np.where(self.is_high[holds], under_top, rates - margin)

    def lower_edges(self, rates: Floats) -> tuple[Floats, Floats]:
        """Return the range that the sides' rates leave for each lower edge, which may be empty."""
        lower_edge, high = (
            self.lower_edge(np.arange(len(self.side)), rates[self.side]),
            self.is_high,
        )
        low, most = np.full(len(self.slope), -np.inf), np.full(len(self.slope), np.inf)
        with np.errstate(invalid="ignore"):  # 0/0 leaves no range
            np.maximum.at(low, self.window[high], lower_edge[high])
            np.minimum.at(most, self.window[~high], lower_edge[~high])
        return low, most


def make_model(pooled: PooledPopulation) -> Model:
    """Set up the windows of each check, segment and metric."""
    from scipy import sparse

    nobody = sparse.csr_matrix((0, len(pooled.class_weight)))
    # Each metric of each population adds its sides: who is in them, and their two sums.
    nothing = Linear(np.zeros(0), nobody, nobody)
    people, tops, bottoms = [nobody], [nothing], [nothing]
    rules: list[int] = []
    is_rest: list[bool] = []
    holds: list[tuple[int, int, bool]] = []
    is_ratio: list[bool] = []
    for at, population in pooled.populations:
        rule = pooled.rules[at]
        sides = _people(rule, population, pooled)
        for metric in rule.metrics:
            parts = [each[:, pooled.label] for each in terms(metric)]
            possible = sides @ (parts[1].max(axis=0) * pooled.class_weight) > 0
            for highs, lows in _windows(rule, rule.direction_of(metric), population, possible):
                holds += [(len(rules) + side, len(is_ratio), True) for side in highs]
                holds += [(len(rules) + side, len(is_ratio), False) for side in lows]
                is_ratio.append(rule.is_ratio)
            rules += [at] * sides.shape[0]
            is_rest += [side >= len(population.ids) for side in range(sides.shape[0])]
            people.append(sides)
            for sums, (no, yes) in zip((tops, bottoms), parts, strict=True):
                rejected, gain = (sides @ sparse.diags(each) for each in (no, yes - no))
                sums.append(Linear(rejected @ pooled.class_weight, rejected, gain))
    side, window, is_high = np.array(holds, dtype=np.intp).reshape(-1, 3).T
    used, side = np.unique(side, return_inverse=True)

    def stacked(parts: Sequence[csr_matrix]) -> csr_matrix:
        return sparse.csr_matrix(sparse.vstack(parts, format="csr")[used])

    def joined(sums: Sequence[Linear]) -> Linear:
        bases, rejected, gains = zip(*sums, strict=True)
        return Linear(np.concatenate(bases)[used], stacked(rejected), stacked(gains))

    model = Model(
        people=stacked(people),
        top=joined(tops),
        bottom=joined(bottoms),
        rule=np.array(rules, dtype=np.intp)[used],
        side=side,
        window=window,
        is_high=is_high > 0,
        slope=np.ones(len(is_ratio)),
        shift=np.zeros(len(is_ratio)),
        is_ratio=np.array(is_ratio, dtype=np.bool_),
        margin=np.zeros(len(used)),
        is_rest=np.array(is_rest, dtype=np.bool_)[used],
        limits=np.zeros(0),
    )
    return model.with_limits(np.array([rule.limit for rule in pooled.rules]))


def _people(rule: Rule, population: Population, pooled: PooledPopulation) -> csr_matrix:
    """Mark the classes of each group and then, if the check compares with it, of each rest."""
    from scipy import sparse

    members, size = population.members, len(pooled.class_weight)
    classes, first = np.unique(pooled.of_cell[members.cells], return_index=True)
    marks = (np.ones(len(classes)), (members.group[first], classes))
    groups = sparse.csr_matrix(marks, shape=(members.groups, size))
    if rule.compare != "rest":
        return groups
    if members.groups * size > CELLS.value:
        raise DataError(
            f"The check {quote(rule.name)} compares too many groups with the rest to optimise. "
            f"Leave it out with checks, or use fewer groups. {CELLS.advice}"
        )
    each = groups.toarray()
    return sparse.csr_matrix(np.vstack([each, each.sum(axis=0) - each]))


def _windows(
    rule: Rule, direction: str, population: Population, possible: Flags
) -> Iterator[tuple[list[int], list[int]]]:
    """Return the high and the low sides of each window, apart from those that are always 0/0."""
    count = len(population.ids)
    groups = np.flatnonzero(possible[:count]).tolist()
    if rule.compare == "rest":
        compared = [([group], group + count) for group in groups]
    elif rule.reference:
        reference = population.position(rule.reference)
        others = [group for group in groups if group != reference]
        compared = [] if reference is None else [(others, reference)]
    else:
        compared = []
        yield from [(groups, groups)] * (len(groups) > 1)
    for own, other in compared:
        if not own or not possible[other]:
            continue
        if direction == "both" and len(own) == 1:
            yield [*own, other], [*own, other]
            continue
        if direction != "above":
            yield [other], own
        if direction != "below":
            yield own, [other]

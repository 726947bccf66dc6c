"""A suite's limits as constraints on how much of each class of people is selected.

People of one class have the same groups, segment and label. Every rate is a ratio of two sums that
are linear in what is selected. The code uses three more terms:

- A side is a set of people whose rate is compared: a group, or everyone outside a group.
- A window is the interval in which a limit makes some rates lie. Its lower end, `lower_edge`,
  is a variable that may be anywhere. Its upper end is `slope * lower_edge + shift`.
- A constraint keeps one side's rate above a window's lower end ("low") or below its upper ("high").
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from fairchecks._judge.conditions import broken_table, constant_outcome, unmet_condition
from fairchecks._judge.days import Counts
from fairchecks._judge.groups import read_groups
from fairchecks._judge.people import split_table
from fairchecks._judge.table import read_table
from fairchecks._people import Groups, People, Table
from fairchecks._report.notes import sentence
from fairchecks._report.words import group_name, segment_name
from fairchecks._spec.rule import Rule
from fairchecks._util.arrays import Flags, Floats, Indices, classify, divide
from fairchecks._util.caps import CELLS
from fairchecks._util.text import printable, quote
from fairchecks.analysis._reading import DecisionChecks, histogram, table_for, undecided
from fairchecks.analysis._replay import (
    LABELS,
    Bands,
    Scores,
    caveats,
    labels_of,
    numerator_and_denominator,
    split_at,
)
from fairchecks.errors import DataError

if TYPE_CHECKING:
    from scipy.sparse import csr_matrix

# A tally keeps no least weight, so one person may weigh this share of the mean of their cell.
_LIGHT = 1e-3


@dataclass(frozen=True)
class PooledPopulation:
    """One set of cells, as each of several checks reads it.

    Attributes:
        rules: The checks whose limits must be met.
        populations: The population of each check and segment, with the check's position.
        table: The cells with their labels.
        scores: Their scores, if these were read.
        of_cell: The class of each cell.
        weight: The weight of each cell. One that lacks a score that was read has none.
        class_weight: The weight of each class.
        label: The label of each class.
    """

    rules: Sequence[Rule]
    populations: list[tuple[int, People]]
    table: Table
    scores: Scores | None
    of_cell: Indices
    weight: Floats
    class_weight: Floats
    label: Indices

    def total(self, values: Floats) -> Floats:
        """Sum, for each class, values that are given for each cell."""
        return np.bincount(self.of_cell, values).astype(np.float64)

    @property
    def lightest(self) -> float:
        """The least that one person may weigh."""
        cells, counted = self.table.cells, self.weight > 0
        if not cells.is_weighted:
            return 1.0
        least = float((cells.weight[counted] / cells.people[counted]).min())
        return least if self.scores else _LIGHT * least  # a cutoff selects whole cells

    @property
    def one_person(self) -> float:
        """The accuracy that one person's decision is worth, on average."""
        return float(1 / self.table.cells.people[self.weight > 0].sum())

    def classes(self, table: Table) -> Indices:
        """Return the class of each cell of another table of the same people."""
        return _classes(self.rules, table)[1]

    def groups(self, *options: str) -> tuple[tuple[str, ...], Groups]:
        """Cross the columns that the checks name in some options, such as `by`."""
        return cross(self.rules, self.table, options)

    def counts(self, selected: Floats) -> Floats:
        """Return everyone's confusion matrix, from the weight that is selected of each class."""
        parts = (self.class_weight - selected, selected)
        return np.array([np.bincount(self.label, part, LABELS) for part in parts])

    def objective(self, utility: Floats) -> tuple[float, Floats]:
        """Return the mean utility of selecting nobody, and what a unit of each class adds to it."""
        no, yes = utility[:, self.label] / self.class_weight[self.label < 2].sum()
        return float(no @ self.class_weight), yes - no

    @property
    def notes(self) -> list[str]:
        """Say what could make the figures mislead."""
        return caveats(self.table, self.scores)

    def blocker(self) -> str | None:
        """Say what would block whatever the decisions are, if anything would."""
        for position, population in self.populations:
            rule = self.rules[position]
            if message := self._blocker(rule, population):
                place = f" in {segment_name(population.segment)}" if population.segment else ""
                return f"{printable(rule.name)} blocks{place}. {message}"
        return None

    def _blocker(self, rule: Rule, population: People) -> str | None:
        if broken := broken_table(rule, population):
            return sentence(broken.note)
        # Who is needed depends on the decisions, for a metric such as precision.
        if rule.needed_decision is None and (unmet := unmet_condition(undecided(rule), population)):
            return sentence(unmet.note)
        if rule.on_inconclusive == "warn":
            return None
        if constant := constant_outcome(undecided(rule), population):
            return sentence(constant.note)
        for metric in rule.metrics:
            possible = numerator_and_denominator(metric)[1].max(axis=0)[self.label[self.of_cell]]
            if len(empty := np.flatnonzero(population.by_group(self.weight * possible) == 0)):
                group = group_name(population.groups[empty[0]])
                name, among = metric.display_name, metric.description.among
                return f"The {name} of {group} is 0/0, as it has no {among}."
        return None


def read_pooled(
    decision_checks: DecisionChecks, counts: Counts, joint: Rule, *, scored: bool
) -> PooledPopulation:
    """Read the checks to meet from the cells of a rule that crosses all their columns."""
    table = histogram(decision_checks, joint, counts) if scored else table_for(joint, counts)
    scores = Scores.of(table, str(decision_checks.score)) if scored else None
    weight, rules = (
        table.cells.weight * (scores.known if scores else 1),
        decision_checks.constraints,
    )
    if not weight[table.is_complete].any():
        raise DataError(
            f"Nobody has a label in {quote(joint.label and joint.label.column)}"
            f"{' and a score' if scored else ''}, so there is no accuracy. Check the table."
        )
    populations = []
    for position, rule in enumerate(rules):
        view = replace(undecided(rule), cluster=None)
        view = decision_checks.scored(view) if scored else view
        segments = split_table(rule, read_table(view, table.cells))
        populations += [(position, population) for population in segments]
    first, of_cell = _classes(rules, table)
    class_weight = np.bincount(of_cell, weight).astype(np.float64)
    return PooledPopulation(
        rules, populations, table, scores, of_cell, weight, class_weight, labels_of(table)[first]
    )


def _classes(rules: Sequence[Rule], table: Table) -> tuple[Indices, Indices]:
    return classify(cross(rules, table, ("by", "per"))[1].of_cell, labels_of(table))


def cross(
    rules: Sequence[Rule], table: Table, options: Sequence[str]
) -> tuple[tuple[str, ...], Groups]:
    """Cross the columns that some checks name in some options."""
    columns = tuple(
        dict.fromkeys(
            column for option in options for rule in rules for column in getattr(rule, option)
        )
    )
    return columns, read_groups("by", columns, rules, table.cells, [])


# Lets a gap that is exactly at the limit through, as the gate does.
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
        side: For each constraint, the side whose rate it limits.
        window: For each constraint, its window.
        is_high: For each constraint, whether it keeps the rate below the window's upper end.
            Otherwise it keeps the rate above the lower end.
        slope: For each window, how its upper end moves with its lower end.
        shift: For each window, its upper end when its lower end is at 0.
        is_ratio: For each window, whether its limit is a ratio.
        margin: For each side, how far inside its windows it must stay.
        is_rest: For each side, whether it is everyone outside a group.
        limits: Each check's limit.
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
        """Set each check's limit."""
        limit = np.zeros(len(self.slope))
        limit[self.window] = limits[self.rule[self.side]]
        slope = np.where(self.is_ratio, divide(np.ones_like(limit), limit), 1.0)
        return replace(self, slope=slope, shift=np.where(self.is_ratio, 0.0, limit), limits=limits)

    def lower_edge(self, constraints: Indices, rates: Floats) -> Floats:
        """Return the least `lower_edge` that a high constraint allows, or the most for a low."""
        window, margin = self.window[constraints], self.margin[self.side[constraints]]
        under_top = (rates + margin - self.shift[window]) / self.slope[window]
        return np.where(self.is_high[constraints], under_top, rates - margin)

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
    constraints: list[tuple[int, int, bool]] = []
    is_ratio: list[bool] = []
    for position, population in pooled.populations:
        rule = pooled.rules[position]
        sides = _people(rule, population, pooled)
        for metric in rule.metrics:
            parts = [term[:, pooled.label] for term in numerator_and_denominator(metric)]
            possible = sides @ (parts[1].max(axis=0) * pooled.class_weight) > 0
            for highs, lows in _windows(rule, rule.direction_of(metric), population, possible):
                constraints += [(len(rules) + side, len(is_ratio), True) for side in highs]
                constraints += [(len(rules) + side, len(is_ratio), False) for side in lows]
                is_ratio.append(rule.limit.is_ratio)
            rules += [position] * sides.shape[0]
            is_rest += [side >= len(population.groups) for side in range(sides.shape[0])]
            people.append(sides)
            for sums, (no, yes) in zip((tops, bottoms), parts, strict=True):
                rejected, gain = (sides @ sparse.diags(weights) for weights in (no, yes - no))
                sums.append(Linear(rejected @ pooled.class_weight, rejected, gain))
    side, window, is_high = np.array(constraints, dtype=np.intp).reshape(-1, 3).T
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
    return model.with_limits(np.array([rule.limit.given_value for rule in pooled.rules]))


def _people(rule: Rule, population: People, pooled: PooledPopulation) -> csr_matrix:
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
    dense = groups.toarray()
    return sparse.csr_matrix(np.vstack([dense, dense.sum(axis=0) - dense]))


def _windows(
    rule: Rule, direction: str, population: People, possible: Flags
) -> Iterator[tuple[list[int], list[int]]]:
    """Return the high and the low sides of each window, apart from those that are always 0/0."""
    count = len(population.groups)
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
    for sides, other in compared:
        if not sides or not possible[other]:
            continue
        if direction == "both" and len(sides) == 1:
            yield [*sides, other], [*sides, other]
            continue
        if direction != "above":
            yield [other], sides
        if direction != "below":
            yield sides, [other]


@dataclass(frozen=True)
class Curve:
    """One group's ROC curve, in weights.

    Attributes:
        classes: The group's classes.
        bands: Its scores.
        points: The weight of each class from each band up, and last a row for selecting nobody.
    """

    classes: Indices
    bands: Bands
    points: Floats

    def least(self, point: int) -> float:
        """Return the least score that a point selects."""
        return float(self.bands.least[point]) if 0 < point < len(self.bands) else self.cutoff(point)

    def cutoff(self, point: int) -> float:
        """Return the cutoff of a point."""
        if point in (0, len(self.bands)):
            return np.inf if point else -np.inf
        return self.bands.cutoff(point)

    def corners(self) -> Floats:
        """Return the points that a cutoff inside a band could reach, in the best or worst order."""
        mixed = np.flatnonzero(self.bands.least < self.bands.most)
        picks = np.array(list(product((0, 1), repeat=len(self.classes)))[1:-1], dtype=np.bool_)
        parts = [np.where(pick, self.points[mixed], self.points[mixed + 1]) for pick in picks]
        return np.vstack([self.points[:0], *parts])


def curves(
    pooled: PooledPopulation, scores: Scores, group_of: Indices
) -> Iterator[tuple[int, Curve]]:
    """Return the curve of each group that has any weight, from the group of each cell."""
    cells = np.flatnonzero(pooled.weight > 0)
    cells = cells[np.argsort(group_of[cells], kind="stable")]
    groups, starts = np.unique(group_of[cells], return_index=True)
    for group, group_cells in zip(groups.tolist(), np.split(cells, starts[1:]), strict=True):
        classes, codes = np.unique(pooled.of_cell[group_cells], return_inverse=True)
        bands = Bands.of(scores.least[group_cells], scores.most[group_cells])
        steps = bands.band_of(scores.least[group_cells]) + 1
        sums = split_at(steps, len(bands) + 1, codes, len(classes), pooled.weight[group_cells])
        yield group, Curve(classes, bands, sums[:, 1])


def vertices(points: Floats) -> Indices:
    """Return the places of the points that are no mixture of others, in rising order."""
    from scipy.spatial import ConvexHull

    if points.shape[1] == 1:
        return np.unique([points.argmin(), points.argmax()])
    if len(points) < 8:
        return np.arange(len(points))
    # Qhull refuses flat input, such as the curve of a useless score, unless it may joggle it.
    corners = ConvexHull(points / points.max(axis=0), qhull_options="QJ").vertices
    return np.sort(corners).astype(np.intp)


def hull(points: Floats) -> Floats:
    """Keep the points that are no mixture of others."""
    return points[vertices(points)]


@dataclass(frozen=True)
class Candidates:
    """Options, of which each group takes one, or a mixture.

    Attributes:
        group: The group of each option, in rising order and numbered from 0.
        selects: The weight of each class, by row, that each option selects.
    """

    group: Indices
    selects: csr_matrix

    @classmethod
    def of(cls, classes: Sequence[Indices], points: Sequence[Floats], size: int) -> Candidates:
        """Take each group's classes and options, and the number of all classes."""
        from scipy import sparse

        counts = [len(group_points) for group_points in points]
        rows = np.concatenate(
            [
                np.tile(group_classes, count)
                for group_classes, count in zip(classes, counts, strict=True)
            ]
        )
        widths = np.repeat([len(group_classes) for group_classes in classes], counts)
        entries = np.concatenate([group_points.ravel() for group_points in points])
        places = (rows, np.arange(len(widths)).repeat(widths))
        selects = sparse.csr_matrix((entries, places), shape=(size, len(widths)))
        return cls(np.arange(len(counts)).repeat(counts), selects)

    @property
    def ends(self) -> tuple[Indices, Indices]:
        """The first and the last option of each group."""
        first = np.flatnonzero(np.diff(self.group, prepend=-1))
        return first, np.append(first[1:], len(self.group)) - 1

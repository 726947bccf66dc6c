"""The people of a table, sorted into the classes that several checks tell apart."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fairchecks._evaluate.groups import Groups, read_groups
from fairchecks._evaluate.obstacles import broken_table, constant_outcome
from fairchecks._evaluate.population import Population, read_populations
from fairchecks._evaluate.table import Table, read_table
from fairchecks._report.words import group_name, segment_name
from fairchecks._spec.rule import Rule
from fairchecks._stats.arms import Floats, Indices
from fairchecks._tally.tally import Tally
from fairchecks._text import people, printable, quote
from fairchecks.analysis._confusion import LABELS, labels_of, terms
from fairchecks.analysis._reading import histogram, table_for
from fairchecks.analysis._replay import classify
from fairchecks.analysis._scores import Scores
from fairchecks.analysis._subject import Subject, undecided
from fairchecks.errors import DataError


@dataclass(frozen=True)
class Crowd:
    """One set of cells, as each of several checks reads it.

    Attributes:
        rules: The checks that are held to their tolerances.
        populations: The population of each check and segment, with the check's position.
        table: The cells with their labels.
        scores: Their scores, if these were read.
        of_cell: The class of each cell.
        weight: The weight of each cell. One that lacks a score that was read has none.
        mass: The weight of each class.
        label: The label of each class.
    """

    rules: Sequence[Rule]
    populations: list[tuple[int, Population]]
    table: Table
    scores: Scores | None
    of_cell: Indices
    weight: Floats
    mass: Floats
    label: Indices

    def total(self, values: Floats) -> Floats:
        """Sum, for each class, values that are given for each cell."""
        return np.bincount(self.of_cell, values).astype(np.float64)

    def groups(self, *options: str) -> tuple[tuple[str, ...], Groups]:
        """Cross the columns that the checks name in some options, such as `by`."""
        return _cross(self.rules, self.table, options)

    def counts(self, selected: Floats) -> Floats:
        """Give everyone's confusion matrix, from the weight that is selected of each class."""
        parts = (self.mass - selected, selected)
        return np.array([np.bincount(self.label, part, LABELS) for part in parts])

    def objective(self, worth: Floats) -> tuple[float, Floats]:
        """Give the mean worth of selecting nobody, and what a unit of each class adds to it."""
        no, yes = worth[:, self.label] / self.mass[self.label < 2].sum()
        return float(no @ self.mass), yes - no

    @property
    def notes(self) -> list[str]:
        """Say what could make the figures mislead."""
        return caveats(self.table, self.scores)

    def obstacle(self) -> str | None:
        """Say what would block whatever the decisions are, if anything would."""
        for at, population in self.populations:
            rule = self.rules[at]
            if message := self._obstacle(rule, population):
                place = f" in {segment_name(population.segment)}" if population.segment else ""
                return f"{printable(rule.name)} blocks{place}. {message}"
        return None

    def _obstacle(self, rule: Rule, population: Population) -> str | None:
        if broken := broken_table(rule, population):
            return broken.message
        if rule.on_inconclusive == "warn":
            return None
        if constant := constant_outcome(undecided(rule), population):
            return constant.message
        for metric in rule.metrics:
            possible = terms(metric)[1].max(axis=0)[self.label[self.of_cell]]
            if len(empty := np.flatnonzero(population.counted(self.weight * possible) == 0)):
                group = group_name(population.ids[empty[0]])
                return f"The {metric.words} of {group} is 0/0, as it has no {metric.among}."
        return None


def caveats(table: Table, scores: Scores | None) -> list[str]:
    """Say who does not count towards accuracy, and what is amiss with the scores."""
    unknown = table.cells.people[~table.known].sum()
    lacking = "a label or a score" if scores else "a label"
    notes = [f"Accuracy leaves out {people(unknown)} without {lacking}."] if unknown else []
    return notes + (scores.notes(table) if scores else [])


def read_crowd(subject: Subject, tally: Tally, joint: Rule, *, scored: bool) -> Crowd:
    """Read the checks that are held from the cells of a rule that crosses all their columns."""
    table = histogram(subject, joint, tally) if scored else table_for(joint, tally)
    scores = Scores.of(table, str(subject.score)) if scored else None
    weight, rules = table.cells.weight * (scores.known if scores else 1), subject.held
    if not weight[table.known].any():
        raise DataError(
            f"Nobody has a label in {quote(joint.label and joint.label.column)}"
            f"{' and a score' if scored else ''}, so there is no accuracy. Check the table."
        )
    populations = []
    for at, rule in enumerate(rules):
        view = subject.scored(undecided(rule)) if scored else undecided(rule)
        found = read_populations(rule, read_table(view, table.cells))
        populations += [(at, each) for each in found]
    labels = labels_of(table)
    first, of_cell = classify(_cross(rules, table, ("by", "per"))[1].of_cell, labels)
    mass = np.bincount(of_cell, weight).astype(np.float64)
    return Crowd(rules, populations, table, scores, of_cell, weight, mass, labels[first])


def _cross(
    rules: Sequence[Rule], table: Table, options: Sequence[str]
) -> tuple[tuple[str, ...], Groups]:
    columns = tuple(dict.fromkeys(c for o in options for rule in rules for c in getattr(rule, o)))
    return columns, read_groups("by", columns, rules, table.cells, [])

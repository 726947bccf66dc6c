"""The people of a table, sorted into the classes that several checks tell apart."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from fairchecks._judge.conditions import broken_table, constant_outcome, unmet_condition
from fairchecks._judge.groups import Groups, read_groups
from fairchecks._judge.population import Population
from fairchecks._judge.segments import read_populations
from fairchecks._judge.table import Table, read_table
from fairchecks._report.messages.notes import sentence
from fairchecks._report.messages.words import group_name, segment_name
from fairchecks._spec.rule import Rule
from fairchecks._tally.tally import Tally
from fairchecks._util.arrays import Floats, Indices, classify
from fairchecks._util.text import printable, quote
from fairchecks.analysis._confusion import LABELS, labels_of, terms
from fairchecks.analysis._reading import histogram, table_for
from fairchecks.analysis._subject import Subject, undecided
from fairchecks.analysis._thresholds.scores import Scores, caveats
from fairchecks.errors import DataError

# A tally keeps no least weight, so one person may weigh this share of the mean of their cell.
_LIGHT = 1e-3


@dataclass(frozen=True)
class PooledPopulation:
    """One set of cells, as each of several checks reads it.

    Attributes:
        rules: The checks that are held to their tolerances.
        populations: The population of each check and segment, with the check's position.
        table: The cells with their labels.
        scores: Their scores, if these were read.
        of_cell: The class of each cell.
        weight: The weight of each cell. One that lacks a score that was read has none.
        class_weight: The weight of each class.
        label: The label of each class.
    """

    rules: Sequence[Rule]
    populations: list[tuple[int, Population]]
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
        for at, population in self.populations:
            rule = self.rules[at]
            if message := self._blocker(rule, population):
                place = f" in {segment_name(population.segment)}" if population.segment else ""
                return f"{printable(rule.name)} blocks{place}. {message}"
        return None

    def _blocker(self, rule: Rule, population: Population) -> str | None:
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
            possible = terms(metric)[1].max(axis=0)[self.label[self.of_cell]]
            if len(empty := np.flatnonzero(population.counted(self.weight * possible) == 0)):
                group = group_name(population.ids[empty[0]])
                name, among = metric.display_name, metric.description.among
                return f"The {name} of {group} is 0/0, as it has no {among}."
        return None


def read_pooled(subject: Subject, tally: Tally, joint: Rule, *, scored: bool) -> PooledPopulation:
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
        view = replace(undecided(rule), cluster=None)
        view = subject.scored(view) if scored else view
        found = read_populations(rule, read_table(view, table.cells))
        populations += [(at, each) for each in found]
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
    columns = tuple(dict.fromkeys(c for o in options for rule in rules for c in getattr(rule, o)))
    return columns, read_groups("by", columns, rules, table.cells, [])

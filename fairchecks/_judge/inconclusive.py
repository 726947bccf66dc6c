"""What makes a verdict inconclusive whatever the gap is."""

from __future__ import annotations

import itertools
from fractions import Fraction

import numpy as np

from fairchecks._judge.population import Population
from fairchecks._metrics.confusion import FN, FP, TN, TP
from fairchecks._metrics.sample import Members
from fairchecks._notes import About, Broken, Inconclusive, Reason
from fairchecks._spec.rule import Rule, as_written
from fairchecks._util.arrays import Indices


def broken_table(rule: Rule, population: Population) -> Inconclusive | None:
    """Find what makes the table unfit to judge. This comes before any failure."""
    return next(filter(None, (_FINDERS[kind](rule, population) for kind in Broken)), None)


def _nobody(rule: Rule, population: Population) -> Inconclusive | None:
    if population.everyone:
        return None
    whole = population.table.cells.unfiltered
    is_filtered = whole is not None and whole.people.any()
    return Inconclusive.of(
        Reason.EMPTY_TABLE, About.FILTERED_EVERYONE if is_filtered else About.NOBODY
    )


def _weighty(population: Population) -> Indices:
    """Return the cells that count for anything."""
    cells = population.members.cells
    return cells[population.table.cells.weight[cells] > 0]


def _nobody_left(rule: Rule, population: Population) -> Inconclusive | None:
    if not (population.ids or population.overlap) or len(_weighty(population)):
        return None
    if len(population.members.cells):
        return Inconclusive.of(Reason.EMPTY_TABLE, About.NO_WEIGHT, column=rule.weight)
    return _too_much_excluded(rule, population) or Inconclusive.of(
        Reason.EMPTY_TABLE, About.ALL_MISSING
    )


def _too_few_groups(rule: Rule, population: Population) -> Inconclusive | None:
    if population.overlap:
        return population.fault
    named = list(itertools.islice((group for group in population.ids if None not in group), 2))
    if len(named) == 2:
        return None
    return Inconclusive.of(
        Reason.TOO_FEW_GROUPS,
        About.UNDER_TWO_GROUPS,
        groups=named,
        columns=rule.by,
        has_exclusions=len(population.ids) < len(population.present),
        has_missing=len(population.ids) > len(named),
    )


def _too_few_counted(rule: Rule, population: Population) -> Inconclusive | None:
    named = np.array([None not in group for group in population.ids])
    # A group that the metric lists is judged even with nobody in it.
    if np.count_nonzero(named & population.is_counted) >= (
        1 if population.listed or population.overlap else 2
    ):
        return None
    lost = list(itertools.compress(population.ids, named & ~population.is_counted))
    return Inconclusive.of(
        Reason.TOO_FEW_GROUPS, About.EMPTIED_GROUPS, groups=lost, columns=rule.by
    )


def _absent_group(rule: Rule, population: Population) -> Inconclusive | None:
    wanted = dict.fromkeys(rule.expected_groups, "expected")
    wanted |= {rule.reference: "reference"} if rule.reference else {}
    absent = []
    for group, role in wanted.items():
        if (at := population.position(group)) is None:
            is_small = population.table.groups.find(group) in population.present
            absent.append((role, group, "small" if is_small else "absent"))
        elif not population.is_counted[at]:
            absent.append((role, group, "emptied"))
    if not absent:
        return None
    compared = list(itertools.compress(population.ids, population.is_counted))
    return Inconclusive.of(
        Reason.ABSENT_GROUP, About.ABSENT_GROUPS, absent=absent, compared=compared
    )


def _too_much_excluded(rule: Rule, population: Population) -> Inconclusive | None:
    if rule.max_excluded_share is None:
        return None
    left_out = sum(exclusion.people or 0 for exclusion in population.excluded)
    share = Fraction(left_out, population.everyone)
    if share <= as_written(rule.max_excluded_share):
        return None
    return Inconclusive.of(
        Reason.TOO_MUCH_EXCLUDED,
        About.EXCLUDED_SHARE,
        left_out=left_out,
        everyone=population.everyone,
        share=float(share),
        limit=rule.max_excluded_share,
    )


_FINDERS = {
    Broken.NOBODY: _nobody,
    Broken.NOBODY_LEFT: _nobody_left,
    Broken.TOO_FEW_GROUPS: _too_few_groups,
    Broken.ABSENT_GROUP: _absent_group,
    Broken.TOO_MUCH_EXCLUDED: _too_much_excluded,
    Broken.TOO_FEW_COUNTED: _too_few_counted,
}


def constant_outcome(rule: Rule, population: Population) -> Inconclusive | None:
    """Find an outcome that is the same for everyone, and so makes equality meaningless."""
    cells, outcomes = _weighty(population), population.table.outcomes
    constant = {
        role: int(values[cells[0]])
        for role, values in outcomes.items()
        if not np.count_nonzero(values[cells] - values[cells[0]])
    }
    if rule.decision and "decision" in constant:
        return Inconclusive.of(
            Reason.CONSTANT_PREDICTION,
            About.SAME_DECISION,
            column=rule.decision.column,
            cutoff=rule.decision.cutoff,
            is_positive=None if rule.classes else bool(constant["decision"]),
        )
    if score := rule.numbers.get("score"):
        everyone = population.table.sample(rule, Members.pooled(cells), [()])
        if rule.metric.is_flat(everyone):
            return Inconclusive.of(Reason.CONSTANT_PREDICTION, About.SAME_SCORE, column=score)
    if rule.label and "label" in constant:
        possible = {TP, FN} if constant["label"] == 1 else {FP, TN}
        is_fixed = any(each.share and each.share.is_fixed(possible) for each in rule.metrics)
        if is_fixed or _is_one_sided(rule, population):
            return Inconclusive.of(
                Reason.CONSTANT_LABEL, About.SAME_LABEL, column=rule.label.column
            )
    return None


def _is_one_sided(rule: Rule, population: Population) -> bool:
    """Whether `label_cutoff` parts no labels in any segment, as on the wrong scale."""
    if rule.label is None or rule.label.cutoff is None:
        return False
    table = population.table
    labels = table.outcomes["label"][table.known & (table.cells.weight > 0)]
    return not rule.per or bool(labels.min() == labels.max())

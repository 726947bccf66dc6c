"""What a pass needs, whatever the gap is.

Each person of a segment is judged in a known group or in an unknown one, is not needed by the
metric, or is left out. A table that is broken gives no verdict at all. One that only fails a
condition on those people can still fail, and cannot pass.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Sequence
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from fairchecks._judge.groups import Groups
from fairchecks._judge.population import Population
from fairchecks._judge.shares import LEAST_LOST, exceeds, most_left_out
from fairchecks._metrics.confusion import FN, FP, TN, TP
from fairchecks._metrics.sample import GroupId, Members
from fairchecks._notes import About, Broken, Inconclusive, Reason
from fairchecks._spec.rule import Rule, as_written
from fairchecks._stats.tests import is_inverted
from fairchecks._util.arrays import Floats, Indices, sum_by
from fairchecks._util.values import is_unknown_word, likeness_key


class _Account(NamedTuple):
    """For each cell of the table, its people whom the metric needs, and those who are judged."""

    needed: Floats
    judged: Floats

    @classmethod
    def of(cls, rule: Rule, population: Population) -> _Account:
        table = population.table
        people = table.cells.people * table.needed(rule)
        needed, judged = np.zeros((2, len(people)))
        needed[population.cells] = people[population.cells]
        judged[population.members.cells] = people[population.members.cells]
        return cls(needed, judged)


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
            is_small = (
                bool(population.overlap)
                or population.table.groups.find(group) in population.present
            )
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
    everyone, judged = (round(each.sum()) for each in _Account.of(rule, population))
    left_out = everyone - judged
    if population.overlap:  # the people of a small group are still judged in others
        small = (e for e in population.excluded if e.reason.startswith("min_group"))
        left_out += sum(exclusion.people or 0 for exclusion in small)
    share = Fraction(left_out, everyone or 1)
    if share <= as_written(rule.max_excluded_share):
        return None
    part, whole = np.array([[left_out], [everyone]], dtype=np.float64)
    if rule.is_stretch and not exceeds(
        rule, population.table.cells, part, whole, rule.max_excluded_share
    ):
        return None
    return Inconclusive.of(
        Reason.TOO_MUCH_EXCLUDED,
        About.EXCLUDED_SHARE,
        left_out=left_out,
        everyone=everyone,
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


def unmet_condition(rule: Rule, population: Population) -> Inconclusive | None:
    """Find what keeps a table from passing, although it is fit to fail."""
    return (
        _too_few_known_groups(rule, population)
        or population.table.fault
        or _too_few_judged(rule, population)
        or inverted_model(rule, population)
    )


def unmet_share(rule: Rule, population: Population) -> Inconclusive | None:
    """Find a share of people that is too large. Only such faults are beyond doubt in a stretch."""
    return (
        _too_much_excluded(rule, population)
        or population.table.fault
        or _too_few_judged(rule, population)
    )


def _too_few_known_groups(rule: Rule, population: Population) -> Inconclusive | None:
    """Each column of an intersection needs two known values too, or it would go unjudged."""
    table = population.table
    named = {
        group for group in map(table.groups.find, rule.named_groups if rule.by else ()) if group
    }
    counted = list(itertools.compress(population.ids, population.is_counted))
    if not (population.overlap or population.listed or _has_two_known(rule, counted, named)):
        return _under_two_known(rule.by, counted)
    filtered = {condition.key.column for condition in rule.where}
    for at, column in enumerate(rule.by if len(rule.by) > 1 or rule.subgroups else ()):
        ids = table.attributes[at].ids if rule.subgroups else table.groups.ids
        values = list(dict.fromkeys((group[0 if rule.subgroups else at],) for group in ids))
        is_asked_for = column in filtered or len(named) > 1
        if not (is_asked_for or _has_two_known(rule, values, {(group[at],) for group in named})):
            return _under_two_known([column], values)
    return None


def _has_two_known(rule: Rule, groups: Iterable[GroupId], named: set[GroupId]) -> bool:
    """A group that the suite names is known, and is no other spelling of one that it names."""
    found: set[object] = set()
    for group in groups:
        values = [value for value in group if value is not None and not is_unknown_word(value)]
        if group in named or (rule.exact_groups and len(values) == len(group)):
            found.add(("named", group))
        elif len(values) == len(group):
            found.add(tuple(map(likeness_key, values)))
        if len(found) == 2:
            return True
    return False


def _under_two_known(columns: Sequence[str], groups: Sequence[GroupId]) -> Inconclusive:
    about = About.UNDER_TWO_KNOWN_GROUPS
    return Inconclusive.of(Reason.TOO_FEW_GROUPS, about, groups=groups, columns=columns)


def _too_few_judged(rule: Rule, population: Population) -> Inconclusive | None:
    account, table = _Account.of(rule, population), population.table
    columns = [each.by for each in rule.by_each_column] or [
        rule.by or (*rule.probabilities.values(),)
    ]
    for names, groups in zip(columns, table.attributes or [table.groups], strict=True):
        if found := _mostly_unjudged(rule, population, account, groups, names):
            return found
    return _group_mostly_lost(rule, population, account) or _mostly_featureless(
        rule, population, account
    )


def _is_too_much(rule: Rule, population: Population, part: float, whole: float) -> bool:
    shares = np.array([[part], [whole]])
    return bool(exceeds(rule, population.table.cells, *shares, most_left_out(rule))[0])  # type: ignore[call-arg]


def _mostly_unjudged(
    rule: Rule, population: Population, account: _Account, groups: Groups, columns: Sequence[str]
) -> Inconclusive | None:
    is_known = groups.are_known(rule.named_groups if rule.by else ())[groups.of_cell]
    everyone = account.needed.sum()
    unjudged = everyone - account.judged @ is_known
    if not _is_too_much(rule, population, unjudged, everyone):
        return None
    return Inconclusive.of(
        Reason.TOO_MUCH_EXCLUDED,
        About.MOSTLY_UNJUDGED,
        unjudged=round(unjudged),
        everyone=round(everyone),
        share=float(unjudged / everyone),
        columns=columns,
    )


def _group_mostly_lost(
    rule: Rule, population: Population, account: _Account
) -> Inconclusive | None:
    table = population.table
    lost = account.needed * ~table.known
    if not (population.ids and lost.any()):
        return None
    if population.overlap:
        cells = population.cells[table.groups.of_cell[population.cells] == 0]
        sums = population.overlap.sums(cells, [lost[cells], account.needed[cells]], None)[:-1].T
    else:
        places = {group: at for at, group in enumerate(table.groups.ids)}
        # A group that the metric lists may have no place, and then has the empty one at the end.
        compared = [places.get(group, len(places)) for group in population.ids]
        sums = np.array(
            [sum_by(table.groups.of_cell, each, len(places) + 1) for each in (lost, account.needed)]
        )[:, compared]
    losses, sizes = sums
    is_lost = (losses >= LEAST_LOST) & exceeds(
        rule, table.cells, losses, sizes, most_left_out(rule)
    )
    if not is_lost.any():
        return None
    worst = int((losses * is_lost).argmax())
    return Inconclusive.of(
        Reason.TOO_MUCH_EXCLUDED,
        About.GROUP_MOSTLY_LOST,
        group=population.ids[worst],
        lost=round(losses[worst]),
        size=round(sizes[worst]),
        share=float(losses[worst] / sizes[worst]),
    )


def _mostly_featureless(
    rule: Rule, population: Population, account: _Account
) -> Inconclusive | None:
    if not rule.metric.needs_varied_features:
        return None
    blanks = [population.table.cells.feature(name).text.is_null() for name in rule.features]
    lacking, everyone = account.needed @ np.all(blanks, axis=0), account.needed.sum()
    if not _is_too_much(rule, population, lacking, everyone):
        return None
    return Inconclusive.of(
        Reason.TOO_MUCH_EXCLUDED,
        About.MOSTLY_FEATURELESS,
        lacking=round(lacking),
        everyone=round(everyone),
        share=float(lacking / everyone),
        features=rule.features,
    )


def inverted_model(rule: Rule, population: Population) -> Inconclusive | None:
    """Find a model that is far worse than chance. Equal errors then say nothing of the true one."""
    cells, table = population.members.cells, population.table
    if rule.label is None or "positive_label" in rule.check._options or not len(cells):
        return None
    if rule.decision is None:
        everyone = table.sample(rule, Members.pooled(cells), [()])._replace(pool=None)
        note = rule.metric.inversion(everyone, rule.stretch_tail)
        return Inconclusive(Reason.INVERTED_PREDICTION, note) if note else None
    people = table.cells.people[cells]
    inverted = []
    for code in table.classes:
        is_true, is_said = (table.outcomes[role][cells] == code for role in ("label", "decision"))
        sizes = np.array([people @ is_true, people @ ~is_true])
        hits = np.array([people @ (is_true & is_said), people @ (~is_true & is_said)])
        if is_inverted(hits, sizes, rule.stretch_tail):
            inverted.append((hits, sizes))
    # A sound model may be poor at a few small classes.
    is_of_most = sum(sizes[0] for _, sizes in inverted) > people.sum() / 2
    if not (inverted and (is_of_most or len(inverted) == len(table.classes))):
        return None
    hits, sizes = inverted[0]
    true_rate, false_rate = (hits / sizes).tolist()
    return Inconclusive.of(
        Reason.INVERTED_PREDICTION,
        About.INVERTED_DECISION,
        decision=rule.decision.column,
        label=rule.label.column,
        true_rate=true_rate,
        false_rate=false_rate,
    )


def constant_outcome(rule: Rule, population: Population) -> Inconclusive | None:
    """Find an outcome that is the same for everyone, and so makes equality meaningless."""
    cells, outcomes = _weighty(population), population.table.outcomes
    constant = {
        role: int(values[cells[0]])
        for role, values in outcomes.items()
        if not np.count_nonzero(values[cells] - values[cells[0]])
    }
    if (
        rule.decision
        and "decision" in constant
        and not _is_enough(rule, population, constant["decision"])
    ):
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


def _is_enough(rule: Rule, population: Population, decision: int) -> bool:
    """Whether the metric needs only this decision, and no cutoff gave it to everyone."""
    if rule.decision is None or rule.needed_decision != decision:
        return False
    is_read = rule.decision.key.derivation == "value"
    others = population.table.cells.people * ~population.table.needed(rule)
    return is_read or bool(others[population.cells].any())


def _is_one_sided(rule: Rule, population: Population) -> bool:
    """Whether `label_cutoff` parts no labels in any segment, as on the wrong scale."""
    if rule.label is None or rule.label.cutoff is None:
        return False
    table = population.table
    labels = table.outcomes["label"][table.known & (table.cells.weight > 0)]
    return not rule.per or bool(labels.min() == labels.max())

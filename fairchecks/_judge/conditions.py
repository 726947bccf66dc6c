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

from fairchecks._limits import as_written
from fairchecks._metrics.base import FN, FP, TN, TP
from fairchecks._notes import About, Broken, Inconclusive, Reason
from fairchecks._people import UNKNOWN, GroupId, Groups, People, Scope, Table
from fairchecks._spec.rule import Rule
from fairchecks._stats.estimates import Clusters
from fairchecks._stats.inference import chance_of_at_least, is_inverted
from fairchecks._tally.cells import Cells
from fairchecks._tally.group_by import BUCKETS, Key
from fairchecks._util.arrays import Flags, Floats, Indices, sum_by
from fairchecks._util.text import is_unknown_word, likeness_key

# Fewer people than this can all lack a value by chance.
LEAST_LOST = 10
_ROUNDING = 1e-12


def most_left_out(rule: Rule) -> float:
    """Return the share of a table, or of a group, that may go unjudged."""
    return max(0.5, rule.max_excluded_share or 0)


def is_needed(rule: Rule, table: Table) -> Flags:
    """Say which cells a rule's metrics need. One with no decision might have been needed."""
    if rule.needed_decision is None or "decision" not in table.outcomes:
        return np.ones(len(table.is_complete), np.bool_)
    return np.not_equal(table.outcomes["decision"], 1 - rule.needed_decision)


def exceeds(
    part: Floats,
    whole: Floats,
    limit: float | Floats,
    scope: Scope,
    cells: Cells,
    buckets: Indices | None,
) -> Flags:
    """Say which shares of some cells' people are over a limit: in a stretch, beyond doubt."""
    is_over = part > whole * (limit + _ROUNDING)
    if scope.fault_tail is None or not is_over.any():
        return is_over
    worth = independent_share(cells, buckets)
    chance = chance_of_at_least(part * worth, whole * worth, limit)
    return is_over & (chance < scope.fault_tail / len(part))


def _is_over(table: Table, part: float, whole: float, limit: float) -> bool:
    parts, wholes = np.array([[part], [whole]], dtype=np.float64)
    return bool(exceeds(parts, wholes, limit, table.scope, table.cells, table.buckets)[0])


def bucket_codes(rule: Rule, cells: Cells) -> Indices | None:
    """Number the cells by their buckets of clusters. A filter may leave faulty ones out."""
    return cells[Key(rule.cluster, "bucket")].codes if rule.cluster else None


def independent_share(cells: Cells, buckets: Indices | None) -> float:
    """Return what one person is worth as evidence. A cluster's rows come and go together."""
    if buckets is None or not cells.people.any():
        return 1.0
    sizes = sum_by(buckets, cells.people, BUCKETS)
    (clusters,) = Clusters.of(sizes[np.newaxis], sizes[np.newaxis]).unmerged()
    return float(np.fmin(clusters / sizes.sum(), 1.0))


class _Account(NamedTuple):
    """For each cell of the table, its people whom the metric needs, and those who are judged."""

    needed: Floats
    judged: Floats

    @classmethod
    def of(cls, rule: Rule, people: People) -> _Account:
        table = people.table
        headcounts = table.cells.people * is_needed(rule, table)
        needed, judged = np.zeros((2, len(headcounts)))
        needed[people.segment_cells] = headcounts[people.segment_cells]
        judged[people.members.cells] = headcounts[people.members.cells]
        return cls(needed, judged)


def broken_table(rule: Rule, people: People) -> Inconclusive | None:
    """Find what makes the table unfit to judge. This comes before any failure."""
    for kind in Broken:
        # What a stretch leaves out must not hide its gaps. `unmet_share` looks for that instead.
        if kind is Broken.TOO_MUCH_EXCLUDED and people.table.scope.is_stretch:
            continue
        if fault := _FINDERS[kind](rule, people):
            return fault
    return None


def _nobody(rule: Rule, people: People) -> Inconclusive | None:
    if people.headcount:
        return None
    whole = people.table.cells.unfiltered
    is_filtered = whole is not None and whole.people.any()
    return Inconclusive.of(
        Reason.EMPTY_TABLE, About.FILTERED_EVERYONE if is_filtered else About.NOBODY
    )


def _cells_with_weight(people: People) -> Indices:
    """Return the cells that count for anything."""
    cells = people.members.cells
    return cells[people.table.cells.weight[cells] > 0]


def _nobody_left(rule: Rule, people: People) -> Inconclusive | None:
    if not (people.groups or people.overlap) or len(_cells_with_weight(people)):
        return None
    if len(people.members.cells):
        return Inconclusive.of(Reason.EMPTY_TABLE, About.NO_WEIGHT, column=rule.weight)
    return _too_much_excluded(rule, people) or Inconclusive.of(
        Reason.EMPTY_TABLE, About.ALL_MISSING
    )


def _too_few_groups(rule: Rule, people: People) -> Inconclusive | None:
    if people.overlap:
        return people.fault
    named = list(itertools.islice((group for group in people.groups if None not in group), 2))
    if len(named) == 2:
        return None
    return Inconclusive.of(
        Reason.TOO_FEW_GROUPS,
        About.UNDER_TWO_GROUPS,
        groups=named,
        columns=rule.by,
        has_exclusions=len(people.groups) < len(people.present),
        has_missing=len(people.groups) > len(named),
    )


def _too_few_counted(rule: Rule, people: People) -> Inconclusive | None:
    named = np.array([None not in group for group in people.groups])
    # A group that the metric lists is judged even with nobody in it.
    if np.count_nonzero(named & people.is_counted) >= (1 if people.listed or people.overlap else 2):
        return None
    lost = list(itertools.compress(people.groups, named & ~people.is_counted))
    return Inconclusive.of(
        Reason.TOO_FEW_GROUPS, About.EMPTIED_GROUPS, groups=lost, columns=rule.by
    )


def _absent_group(rule: Rule, people: People) -> Inconclusive | None:
    expected = () if people.table.scope.is_stretch else rule.expected_groups
    wanted = dict.fromkeys(expected, "expected")
    wanted |= {rule.reference: "reference"} if rule.reference else {}
    absent = []
    for group, role in wanted.items():
        if (position := people.position(group)) is None:
            is_small = bool(people.overlap) or people.table.groups.find(group) in people.present
            absent.append((role, group, "small" if is_small else "absent"))
        elif not people.is_counted[position]:
            absent.append((role, group, "emptied"))
    if not absent:
        return None
    compared = list(itertools.compress(people.groups, people.is_counted))
    return Inconclusive.of(
        Reason.ABSENT_GROUP, About.ABSENT_GROUPS, absent=absent, compared=compared
    )


def _too_much_excluded(rule: Rule, people: People) -> Inconclusive | None:
    if rule.max_excluded_share is None:
        return None
    everyone, judged = (round(counts.sum()) for counts in _Account.of(rule, people))
    left_out = everyone - judged
    if people.overlap:  # the people of a small group are still judged in others
        small = (e for e in people.excluded if e.reason.startswith("min_group"))
        left_out += sum(exclusion.people or 0 for exclusion in small)
    share = Fraction(left_out, everyone or 1)
    if share <= as_written(rule.max_excluded_share):
        return None
    table = people.table
    if table.scope.is_stretch and not _is_over(table, left_out, everyone, rule.max_excluded_share):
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


def unmet_condition(rule: Rule, people: People) -> Inconclusive | None:
    """Find what keeps a table from passing, although it is fit to fail."""
    return (
        _too_few_known_groups(rule, people)
        or people.table.fault
        or _too_few_judged(rule, people)
        or inverted_model(rule, people)
    )


def unmet_share(rule: Rule, people: People) -> Inconclusive | None:
    """Find a share of people that is too large. Only such faults are beyond doubt in a stretch."""
    return _too_much_excluded(rule, people) or people.table.fault or _too_few_judged(rule, people)


def _too_few_known_groups(rule: Rule, people: People) -> Inconclusive | None:
    """Each column of an intersection needs two known values too, or it would go unjudged."""
    table = people.table
    named = {
        group for group in map(table.groups.find, rule.named_groups if rule.by else ()) if group
    }
    counted = list(itertools.compress(people.groups, people.is_counted))
    if not (people.overlap or people.listed or _has_two_known(rule, counted, named)):
        return _under_two_known(rule.by, counted)
    filtered = {condition.key.column for condition in rule.where}
    for position, column in enumerate(rule.by if len(rule.by) > 1 or rule.subgroups else ()):
        ids = table.attributes[position].ids if rule.subgroups else table.groups.ids
        values = list(dict.fromkeys((group[0 if rule.subgroups else position],) for group in ids))
        is_asked_for = column in filtered or len(named) > 1
        if not (
            is_asked_for or _has_two_known(rule, values, {(group[position],) for group in named})
        ):
            return _under_two_known([column], values)
    return None


def _has_two_known(rule: Rule, groups: Iterable[GroupId], named: set[GroupId]) -> bool:
    """A group that the suite names is known, and is no other spelling of one that it names."""
    known: set[object] = set()
    for group in groups:
        values = [value for value in group if value is not None and not is_unknown_word(value)]
        if group in named or (rule.exact_groups and len(values) == len(group)):
            known.add(("named", group))
        elif len(values) == len(group):
            known.add(tuple(map(likeness_key, values)))
        if len(known) == 2:
            return True
    return False


def _under_two_known(columns: Sequence[str], groups: Sequence[GroupId]) -> Inconclusive:
    about = About.UNDER_TWO_KNOWN_GROUPS
    return Inconclusive.of(Reason.TOO_FEW_GROUPS, about, groups=groups, columns=columns)


def _too_few_judged(rule: Rule, people: People) -> Inconclusive | None:
    account, table = _Account.of(rule, people), people.table
    columns = [column_rule.by for column_rule in rule.by_each_column] or [
        rule.by or (*rule.probabilities.values(),)
    ]
    for names, groups in zip(columns, table.attributes or [table.groups], strict=True):
        if fault := _mostly_unjudged(rule, people, account, groups, names):
            return fault
    return _group_mostly_lost(rule, people, account) or _mostly_featureless(rule, people, account)


def _too_many(
    rule: Rule, table: Table, part: float, whole: float, about: About, **facts: object
) -> Inconclusive | None:
    """Object if some people are a larger share than may go unjudged."""
    if not _is_over(table, part, whole, most_left_out(rule)):
        return None
    figures = {"number": round(part), "everyone": round(whole), "share": float(part / whole)}
    return Inconclusive.of(Reason.TOO_MUCH_EXCLUDED, about, **figures, **facts)


def _mostly_unjudged(
    rule: Rule, people: People, account: _Account, groups: Groups, columns: Sequence[str]
) -> Inconclusive | None:
    is_known = groups.are_known(rule.named_groups if rule.by else ())[groups.of_cell]
    everyone = account.needed.sum()
    unjudged = everyone - account.judged[is_known].sum()
    return _too_many(rule, people.table, unjudged, everyone, About.MOSTLY_UNJUDGED, columns=columns)


def _group_mostly_lost(rule: Rule, people: People, account: _Account) -> Inconclusive | None:
    table = people.table
    lost = account.needed * ~table.is_complete
    if not (people.groups and lost.any()):
        return None
    if people.overlap:
        cells = people.segment_cells[table.groups.of_cell[people.segment_cells] == 0]
        sums = people.overlap.sums(cells, [lost[cells], account.needed[cells]], None)[:-1].T
    else:
        places = {group: position for position, group in enumerate(table.groups.ids)}
        # A group that the metric lists may have no place, and then has the empty one at the end.
        compared = [places.get(group, len(places)) for group in people.groups]
        sums = np.array(
            [
                sum_by(table.groups.of_cell, counts, len(places) + 1)
                for counts in (lost, account.needed)
            ]
        )[:, compared]
    losses, sizes = sums
    is_over = exceeds(losses, sizes, most_left_out(rule), table.scope, table.cells, table.buckets)
    is_lost = is_over & (losses >= LEAST_LOST)
    if not is_lost.any():
        return None
    worst = int((losses * is_lost).argmax())
    return Inconclusive.of(
        Reason.TOO_MUCH_EXCLUDED,
        About.GROUP_MOSTLY_LOST,
        group=people.groups[worst],
        lost=round(losses[worst]),
        size=round(sizes[worst]),
        share=float(losses[worst] / sizes[worst]),
    )


def _mostly_featureless(rule: Rule, people: People, account: _Account) -> Inconclusive | None:
    if not rule.metric.needs_varied_features:
        return None
    blanks = [people.table.cells.feature(name).text.is_null() for name in rule.features]
    lacking, everyone = account.needed[np.all(blanks, axis=0)].sum(), account.needed.sum()
    about = About.MOSTLY_FEATURELESS
    return _too_many(rule, people.table, lacking, everyone, about, features=rule.features)


def inverted_model(rule: Rule, people: People) -> Inconclusive | None:
    """Find a model that is far worse than chance. Equal errors then say nothing of the true one."""
    cells, table = people.members.cells, people.table
    if rule.label is None or "positive_label" in rule.check._options or not len(cells):
        return None
    if rule.decision is None:
        note = rule.metric.inversion(People.everyone_in(table, rule.columns, cells))
        return Inconclusive(Reason.INVERTED_PREDICTION, note) if note else None
    headcounts = table.cells.people[cells]
    label, decision = (table.outcomes[role][cells] for role in ("label", "decision"))

    def by_class(outcomes: Indices, people: Floats) -> Floats:
        is_known = outcomes != UNKNOWN
        return sum_by(outcomes[is_known], people[is_known], max(table.classes) + 1)

    labelled, decided = by_class(label, headcounts), by_class(decision, headcounts)
    right, everyone = by_class(label, headcounts * (label == decision)), headcounts.sum()
    inverted = []
    for code in table.classes:
        # Each has the positive labels, and then the negative ones.
        sizes = np.array([labelled[code], everyone - labelled[code]])
        hits = np.array([right[code], decided[code] - right[code]])
        if is_inverted(hits, sizes, table.scope.fault_tail):
            inverted.append((hits, sizes))
    # A sound model may be poor at a few small classes.
    is_of_most = sum(sizes[0] for _, sizes in inverted) > everyone / 2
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


def constant_outcome(rule: Rule, people: People) -> Inconclusive | None:
    """Find an outcome that is the same for everyone, and so makes equality meaningless."""
    cells, outcomes = _cells_with_weight(people), people.table.outcomes
    constant = {
        role: int(values[cells[0]])
        for role, values in outcomes.items()
        if not np.count_nonzero(values[cells] - values[cells[0]])
    }
    if (
        rule.decision
        and "decision" in constant
        and not _is_enough(rule, people, constant["decision"])
    ):
        decisions = outcomes["decision"][people.segment_cells]
        is_other = (decisions >= 0) & (decisions != constant["decision"])
        lacks_label = outcomes["label"][people.segment_cells] < 0 if rule.label else False
        return Inconclusive.of(
            Reason.CONSTANT_PREDICTION,
            About.SAME_DECISION,
            others_lack_labels=bool((is_other & lacks_label).any()),
            column=rule.decision.column,
            cutoff=rule.decision.cutoff,
            is_positive=None if rule.classes else bool(constant["decision"]),
        )
    if fault := constant_score(rule, people):
        return fault
    if rule.label and "label" in constant:
        possible = {TP, FN} if constant["label"] == 1 else {FP, TN}
        is_fixed = any(metric.is_fixed(possible) for metric in rule.metrics)
        if is_fixed or _is_one_sided(rule, people):
            return Inconclusive.of(
                Reason.CONSTANT_LABEL, About.SAME_LABEL, column=rule.label.column
            )
    return None


def constant_score(rule: Rule, people: People) -> Inconclusive | None:
    """Find a score that is the same for everyone."""
    score = rule.numbers.get("score")
    if score and rule.metric.is_flat(
        People.everyone_in(people.table, rule.columns, _cells_with_weight(people))
    ):
        return Inconclusive.of(Reason.CONSTANT_PREDICTION, About.SAME_SCORE, column=score)
    return None


def _is_enough(rule: Rule, people: People, decision: int) -> bool:
    """Whether the metric needs only this decision, and no cutoff gave it to everyone."""
    if rule.decision is None or rule.needed_decision != decision:
        return False
    is_read = rule.decision.key.derivation == "value"
    others = people.table.cells.people * ~is_needed(rule, people.table)
    return is_read or bool(others[people.segment_cells].any())


def _is_one_sided(rule: Rule, people: People) -> bool:
    """Whether `label_cutoff` parts no labels in any segment, as on the wrong scale."""
    if rule.label is None or rule.label.cutoff is None:
        return False
    table = people.table
    labels = table.outcomes["label"][table.is_complete & (table.cells.weight > 0)]
    return not rule.per or bool(labels.min() == labels.max())

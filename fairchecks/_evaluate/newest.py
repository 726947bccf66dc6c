"""Whether a window's newest partition is broken, and not just small."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Iterable
from dataclasses import replace

import numpy as np

from fairchecks._evaluate.contrasts import Obstacle
from fairchecks._evaluate.outcomes import UNKNOWN
from fairchecks._evaluate.table import read_table
from fairchecks._evaluate.verdict import judge
from fairchecks._evaluate.worsening import identity
from fairchecks._spec.rule import Rule
from fairchecks._tally.plan import need
from fairchecks._tally.tally import Tally
from fairchecks.errors import DataError

# A small partition may lack a group or a decision by chance. Under this chance, it is broken.
_CHANCE = 1e-6
# So many people do not share one score by chance.
_CROWD = 30

_Sizes = Counter[Hashable]


def find_fault(rule: Rule, window: Tally, newest: Tally) -> Obstacle | None:
    """Find what it lacks beyond chance. Labels are not asked for, since they may come late."""
    people = int(newest._cells(need(rule), rule.name).people.sum())
    if not people:
        return Obstacle("empty_table", "It holds nobody.")
    earlier = window._cells(need(rule), rule.name).people.sum() - people

    def lost(whole: _Sizes, own: _Sizes, keys: Iterable[Hashable]) -> bool:
        lacking = sum(whole[key] for key in keys if not own[key])
        return lacking > 0 and bool((1 - lacking / earlier) ** people < _CHANCE)

    groups, own_groups = _groups(rule, window), _groups(rule, newest)
    if len(own_groups) < 2 and lost(groups, own_groups, groups):
        return Obstacle("too_few_groups", "It holds under two groups.")
    named = [identity(rule, group) for group in (*rule.expected_groups, rule.reference or ())]
    if any(lost(groups, own_groups, [group]) for group in named):
        return Obstacle("absent_group", "It lacks the reference group or an expected one.")
    if rule.decision:
        decisions, own = _decisions(rule, window), _decisions(rule, newest)
        if len(own) < 2 and lost(decisions, own, decisions):
            if not own:
                return Obstacle("empty_table", "Every decision in it is missing.")
            return Obstacle("constant_prediction", "Everyone in it got the same decision.")
    elif people >= _CROWD and _is_flat(rule, newest):
        return Obstacle("constant_prediction", "Its scores set nobody apart.")
    return None


def _groups(rule: Rule, tally: Tally) -> _Sizes:
    bare = replace(rule, label=None, decision=None, counterfactual=None, classes=(), numbers={})
    table = read_table(bare, tally._cells(need(rule), rule.name))
    ids = table.groups.ids
    sizes = np.bincount(table.groups.of_cell, table.cells.people, len(ids)).tolist()
    return Counter(
        {identity(rule, g): int(size) for g, size in zip(ids, sizes, strict=True) if None not in g}
    )


def _decisions(rule: Rule, tally: Tally) -> _Sizes:
    every = (None,) if rule.classes else ()
    bare = replace(rule, label=None, counterfactual=None, classes=every, numbers={})
    try:
        table = read_table(bare, tally._cells(need(rule), rule.name))
    except DataError:  # the window was read, so this partition just never holds `positive`
        return Counter({0: 1})
    answers, people = table.outcomes["decision"], table.cells.people
    return Counter(
        {
            # Classes are numbered within one table, so they go by their names.
            table.classes[each] if every else each: int(people[answers == each].sum())
            for each in np.unique(answers[answers != UNKNOWN]).tolist()
        }
    )


def _is_flat(rule: Rule, tally: Tally) -> bool:
    try:
        return judge(rule, tally).reason == "constant_prediction"
    except DataError:
        return False

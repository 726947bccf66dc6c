"""A check over the partitions of a window, each judged by itself."""

from __future__ import annotations

from collections import Counter
from dataclasses import replace
from typing import Any

import numpy as np

from fairchecks._evaluate.obstacles import WARNABLE
from fairchecks._evaluate.outcomes import UNKNOWN
from fairchecks._evaluate.revising import is_excused, revise
from fairchecks._evaluate.table import read_table
from fairchecks._evaluate.verdict import judge
from fairchecks._report import Observed, Result
from fairchecks._spec.rule import Rule
from fairchecks._tally.plan import need
from fairchecks._tally.tally import Tally, Window
from fairchecks._text import fold, quote
from fairchecks.errors import DataError

# A small partition may lack a group or a decision by chance. Under this chance, it is broken.
_CHANCE = 1e-6
# So many people do not share one score by chance.
_CROWD = 30


def with_trend(rule: Rule, window: Window, result: Result) -> Result:
    """Add the table `trend`. Sound earlier partitions must not carry a broken newest one."""
    alone = [(name, tally, _alone(rule, tally)) for name, tally in window._each]
    rows = tuple(_row(rule, *each) for each in alone)
    result = replace(result, tables={**result.tables, "trend": rows})
    if result.reason is not None and result.reason not in WARNABLE:
        return result  # the whole window is broken, which says more
    name, newest, own = next((n, tally, own) for n, tally, own in reversed(alone) if tally)
    if found := _fault(rule, window, newest, own):
        reason, what = found
        lead = f"The newest partition, {quote(name)}, looks broken: {what} Mend it, and rerun."
        if result.verdict == "fail" and is_excused(rule, reason):
            return replace(result, message=f"{result.message} {lead}")
        return revise(
            rule, result, "inconclusive", reason, f"{lead} In the window: {result.message}"
        )
    return result


def _alone(rule: Rule, tally: Tally | None) -> Result | None:
    try:
        return None if tally is None else judge(rule, tally)
    except DataError:  # the sum was read, so this is a value that one small partition lacks
        return None


def _row(rule: Rule, name: str, tally: Tally | None, result: Result | None) -> dict[str, Any]:
    observed = result.observed if result else Observed()
    return {
        "partition": name,
        "rows": None if tally is None else tally.rows,
        "value": observed.value,
        "lower": observed.lower,
        "upper": observed.upper,
        "verdict": "missing" if tally is None else result.verdict if result else "inconclusive",
    }


def _fault(rule: Rule, window: Tally, newest: Tally, own: Result | None) -> tuple[str, str] | None:
    """Find what the newest partition lacks beyond chance, with the reason's code."""
    people = newest._cells(need(rule), rule.name).people.sum()
    if not people:
        return "empty_table", "it holds nobody."
    # Without the label, which may come late, or lack its positive value in one partition.
    bare = replace(rule, label=None, numbers={}, features=(), counterfactual=None)
    groups, decisions = _shares(bare, rule, window)
    try:
        own_groups, own_decisions = _shares(bare, rule, newest)
    except DataError as error:
        # Its decisions never hold the value that `positive` names.
        lost = decisions[1] / decisions.total()
        return ("constant_prediction", str(error)) if (1 - lost) ** people < _CHANCE else None

    def is_lost(key: Any, whole: Counter[Any], part: Counter[Any]) -> bool:
        before = whole.total() - part.total()
        return not part[key] and before > 0 and (1 - whole[key] / before) ** people < _CHANCE

    named = {_folded(rule, group) for group in (*rule.expected_groups, rule.reference or ())}
    lost_groups = {group for group in groups if is_lost(group, groups, own_groups)}
    if own and own.reason == "absent_group" and lost_groups & named:
        return "absent_group", "it lacks an expected group that earlier partitions hold."
    if sum(None not in group for group in own_groups) < 2 and any(
        None not in g for g in lost_groups
    ):
        return "too_few_groups", "it holds under two groups."
    known = [answer for answer in decisions if answer != UNKNOWN]
    if sum(bool(own_decisions[a]) for a in known) < 2 and any(
        is_lost(answer, decisions, own_decisions) for answer in known
    ):
        return "constant_prediction", "nobody in it got a different decision from the others."
    if not rule.decision and own and own.reason == "constant_prediction" and people >= _CROWD:
        return "constant_prediction", "its scores set nobody apart."
    return None


def _folded(rule: Rule, group: tuple[str | None, ...]) -> tuple[str | None, ...]:
    return tuple(value if value is None or rule.exact_groups else fold(value) for value in group)


def _shares(bare: Rule, rule: Rule, tally: Tally) -> tuple[Counter[Any], Counter[Any]]:
    """Count the people in each group, and those with each decision."""
    table = read_table(bare, tally._cells(need(rule), rule.name))
    people, ids = table.cells.people, table.groups.ids
    sizes = np.bincount(table.groups.of_cell, people, len(ids)).astype(np.int64).tolist()
    groups = Counter({_folded(rule, group): size for group, size in zip(ids, sizes, strict=True)})
    decisions: Counter[Any] = Counter()
    if (answers := table.outcomes.get("decision")) is not None:
        for answer in np.unique(answers).tolist():
            # Classes are numbered within one table, so they go by their names.
            name = table.classes.get(answer) if rule.classes and answer != UNKNOWN else answer
            decisions[name] += int(people[answers == answer].sum())
    return groups, decisions

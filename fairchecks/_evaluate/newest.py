"""Whether a window's newest partition is broken, and not just small."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field, replace

import numpy as np

from fairchecks._evaluate.contrasts import Obstacle
from fairchecks._evaluate.features import read_feature
from fairchecks._evaluate.groups import identity
from fairchecks._evaluate.obstacles import constant_outcome
from fairchecks._evaluate.outcomes import AbsentValueError
from fairchecks._evaluate.population import read_populations
from fairchecks._evaluate.table import read_table
from fairchecks._report.words import group_name
from fairchecks._spec.rule import Rule
from fairchecks._stats.shrinkage import has_shrunk
from fairchecks._tally.plan import need
from fairchecks._tally.tally import Tally

# So many people do not share one score by chance.
_CROWD = 30


@dataclass
class _Census:
    """One segment's people, and those who count apart from their label, by group and decision."""

    people: float = 0
    groups: Counter[Hashable] = field(default_factory=Counter)
    decisions: Counter[Hashable] = field(default_factory=Counter)


def find_fault(rule: Rule, window: Tally, newest: Tally) -> Obstacle | None:
    """Find what it lacks beyond chance. Labels are not asked for, since they may come late.

    Raises:
        AbsentValueError: If its decisions lack the value in `positive` or `classes`, likewise.
    """
    if not newest._cells(need(rule), rule.name).people.any():
        return Obstacle("empty_table", "It holds nobody.")
    whole, absent = _count(rule, window), None
    try:
        own = _count(rule, newest)
    except AbsentValueError as error:
        absent, own = error, _count(rule, newest, decided=False)
    for segment, census in own.items():
        fault = _fault(rule, whole[segment], census)
        if fault and absent and fault.reason == "constant_prediction":
            raise absent
        if fault:
            place = f"In the segment {group_name(segment)}: " if rule.per else ""
            return Obstacle(fault.reason, place + fault.message)
    if rule.features and _lost_features(rule, window, newest):
        return Obstacle("empty_table", "Every value of its features is missing.")
    return _flat_scores(rule, newest) if "score" in rule.numbers else None


def _lost_features(rule: Rule, window: Tally, newest: Tally) -> bool:
    def count(tally: Tally) -> tuple[float, float]:
        cells = tally._cells(need(rule), rule.name)
        known = [read_feature(cells, name).text.is_not_null() for name in rule.features]
        return float(cells.people @ np.any(known, axis=0)), float(cells.people.sum())

    (now, people), (in_all, everyone) = count(newest), count(window)
    return not now and has_shrunk(0, people, in_all, everyone - people)


def _fault(rule: Rule, whole: _Census, own: _Census) -> Obstacle | None:
    def shrank(now: float, in_all: float) -> bool:
        return has_shrunk(now, own.people, in_all - now, whole.people - own.people)

    def lost(then: Counter[Hashable], now: Counter[Hashable], keys: Iterable[Hashable]) -> bool:
        return shrank(0, sum(then[key] for key in keys if not now[key]))

    counted = own.groups.total()
    if not counted and shrank(0, whole.groups.total()):
        return Obstacle("empty_table", "Everyone in it has a missing value, or no weight.")
    named = [group for group in whole.groups if None not in group]  # type: ignore[operator]
    if sum(bool(own.groups[group]) for group in named) < 2 and lost(
        whole.groups, own.groups, named
    ):
        return Obstacle("too_few_groups", "It has under two groups to compare.")
    expected = [identity(rule, group) for group in (*rule.expected_groups, rule.reference or ())]
    if any(lost(whole.groups, own.groups, [group]) for group in expected):
        return Obstacle("absent_group", "It lacks the reference group or an expected one.")
    most = 1 if rule.max_excluded_share is None else rule.max_excluded_share
    if own.people - counted > most * own.people and shrank(counted, whole.groups.total()):
        return Obstacle("too_much_excluded", "It leaves out more than max_excluded_share.")
    if len(own.decisions) < 2 and lost(whole.decisions, own.decisions, whole.decisions):
        return Obstacle("constant_prediction", "Everyone in it got the same decision.")
    return None


def _count(
    rule: Rule, tally: Tally, *, decided: bool = True
) -> dict[tuple[str | None, ...], _Census]:
    """Count each segment. Where no decision is read, all count as negative."""
    bare = replace(
        rule,
        label=None,
        decision=rule.decision if decided else None,
        counterfactual=rule.counterfactual if decided else None,
        classes=(None,) if rule.classes and rule.decision and decided else (),
        numbers={role: column for role, column in rule.numbers.items() if role != "label"},
    )
    table = read_table(bare, tally._cells(need(rule), rule.name))
    answers = table.outcomes.get("decision", np.zeros_like(table.groups.of_cell))
    places = (
        table.segments.of_cell,
        table.groups.of_cell,
        answers,
        table.known & (table.cells.weight > 0),
    )
    found, of_cell = np.unique(np.column_stack(places), axis=0, return_inverse=True)
    sizes = np.bincount(of_cell.ravel(), table.cells.people, len(found)).astype(np.int64).tolist()
    segments: dict[tuple[str | None, ...], _Census] = defaultdict(_Census)
    for (segment, group, answer, is_known), size in zip(found.tolist(), sizes, strict=True):
        census = segments[identity(rule, table.segments.ids[segment]) if rule.per else ()]
        census.people += size
        name = identity(rule, table.groups.ids[group])
        if is_known and not (None in name and rule.missing_group == "exclude"):
            census.groups[name] += size
            # Classes are numbered within one table, so they go by their names.
            census.decisions[table.classes[answer] if bare.classes else answer] += size
    return segments


def _flat_scores(rule: Rule, tally: Tally) -> Obstacle | None:
    try:
        table = read_table(rule, tally._cells(need(rule), rule.name))
    except AbsentValueError:
        return None
    for population in read_populations(rule, table):
        found = constant_outcome(rule, population) if population.is_counted.any() else None
        if found and found.reason == "constant_prediction" and population.people.sum() >= _CROWD:
            return Obstacle(found.reason, "Its scores set nobody apart.")
    return None

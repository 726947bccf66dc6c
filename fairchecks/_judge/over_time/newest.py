"""Whether a window's newest partition is broken, and not just small."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field, replace
from typing import NamedTuple, cast

import numpy as np

from fairchecks._judge.groups import identity
from fairchecks._judge.inconclusive import constant_outcome
from fairchecks._judge.outcomes import AbsentValueError
from fairchecks._judge.over_time.partitions import naming, of_partition
from fairchecks._judge.segments import read_populations
from fairchecks._judge.table import read_table, table_of
from fairchecks._metrics.sample import GroupId
from fairchecks._notes import About, Inconclusive, Note, Reason
from fairchecks._records import Result
from fairchecks._spec.rule import Rule
from fairchecks._stats.tests import has_shrunk
from fairchecks._tally.tally import Tally, Window

# So many people do not share one score by chance.
_MANY_PEOPLE = 30


@dataclass
class _Census:
    """One segment's people, and those who count apart from their label, by group and decision."""

    people: float = 0
    groups: Counter[Hashable] = field(default_factory=Counter)
    decisions: Counter[Hashable] = field(default_factory=Counter)


class BrokenPartition(NamedTuple):
    """A partition, what is wrong with it, and in which segment."""

    partition: str
    segment: GroupId
    reason: Reason
    note: Note


def find_broken(
    rule: Rule, window: Window, baseline: Result | None = None
) -> BrokenPartition | None:
    """Find what the newest partition lacks beyond chance. Labels may come late, and are not asked.

    Raises:
        DataError: If its decisions lack the value in `positive` or `classes`, likewise.
    """
    if baseline is not None:  # whose groups must stay, as they must in a table
        groups = {tuple(row.group.values()) for row in baseline.groups}
        known = (cast("tuple[str, ...]", group) for group in groups if None not in group)
        rule = replace(rule, expected_groups=(*rule.expected_groups, *known))
    for name, newest in window._newest.items():
        with naming(name):
            for each in rule.by_each_column or [rule]:
                segment, fault = _first_fault(of_partition(each), window, newest)
                if fault:
                    return BrokenPartition(name, segment, *fault)
    return None


def _first_fault(rule: Rule, window: Tally, newest: Tally) -> tuple[GroupId, Inconclusive | None]:
    if not newest._cells(rule.need).people.any():
        return (), Inconclusive.of(Reason.EMPTY_TABLE, About.NEWEST_EMPTY)
    whole, absent = _count(rule, window), None
    try:
        own = _count(rule, newest)
    except AbsentValueError as error:
        absent, own = error, _count(rule, newest, decided=False)
    for segment, census in own.items():
        fault = _fault(rule, whole[segment], census)
        if fault and absent and fault.reason == Reason.CONSTANT_PREDICTION:
            raise absent
        if fault:
            return segment, fault
    if rule.features and _lost_features(rule, window, newest):
        return (), Inconclusive.of(Reason.EMPTY_TABLE, About.NEWEST_NO_FEATURES)
    if rule.probabilities:
        return (), _flat_probabilities(rule, newest)
    return (), _flat_scores(rule, newest) if "score" in rule.numbers else None


def _flat_probabilities(rule: Rule, tally: Tally) -> Inconclusive | None:
    whole = replace(rule, decision=None, min_group_size=None, min_group_share=None, per=())
    (population,) = read_populations(whole, read_table(whole, tally._cells(rule.need)))
    people = population.table.cells.people[population.members.cells].sum()
    return population.fault if people >= _MANY_PEOPLE else None


def _lost_features(rule: Rule, window: Tally, newest: Tally) -> bool:
    def count(tally: Tally) -> tuple[float, float]:
        cells = tally._cells(rule.need)
        known = [cells.feature(name).text.is_not_null() for name in rule.features]
        return float(cells.people @ np.any(known, axis=0)), float(cells.people.sum())

    (now, people), (in_all, everyone) = count(newest), count(window)
    return not now and has_shrunk(0, people, in_all, everyone - people)


def _fault(rule: Rule, whole: _Census, own: _Census) -> Inconclusive | None:
    def shrank(now: float, in_all: float) -> bool:
        return has_shrunk(now, own.people, in_all - now, whole.people - own.people)

    def lost(then: Counter[Hashable], now: Counter[Hashable], keys: Iterable[Hashable]) -> bool:
        return shrank(0, sum(then[key] for key in keys if not now[key]))

    counted = own.groups.total()
    if not counted and shrank(0, whole.groups.total()):
        return Inconclusive.of(Reason.EMPTY_TABLE, About.NEWEST_ALL_MISSING)
    named = [group for group in whole.groups if None not in group]  # type: ignore[operator]
    if sum(bool(own.groups[group]) for group in named) < 2 and lost(
        whole.groups, own.groups, named
    ):
        return Inconclusive.of(Reason.TOO_FEW_GROUPS, About.NEWEST_ONE_GROUP)
    listed = (*rule.expected_groups, *rule.listed_groups, rule.reference or ())
    if any(lost(whole.groups, own.groups, [identity(rule, group)]) for group in listed):
        return Inconclusive.of(Reason.ABSENT_GROUP, About.NEWEST_LACKS_GROUP)
    most = 1 if rule.max_excluded_share is None else rule.max_excluded_share
    if own.people - counted > most * own.people and shrank(counted, whole.groups.total()):
        return Inconclusive.of(Reason.TOO_MUCH_EXCLUDED, About.NEWEST_EXCLUDED)
    if len(own.decisions) < 2 and lost(whole.decisions, own.decisions, whole.decisions):
        return Inconclusive.of(Reason.CONSTANT_PREDICTION, About.NEWEST_SAME_DECISION)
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
    table = read_table(bare, tally._cells(rule.need))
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


def _flat_scores(rule: Rule, tally: Tally) -> Inconclusive | None:
    try:
        table = table_of(rule, tally)
    except AbsentValueError:
        return None
    for population in read_populations(rule, table):
        found = constant_outcome(rule, population) if population.is_counted.any() else None
        if (
            found
            and found.reason == Reason.CONSTANT_PREDICTION
            and population.people.sum() >= _MANY_PEOPLE
        ):
            return Inconclusive.of(found.reason, About.NEWEST_SAME_SCORE)
    return None

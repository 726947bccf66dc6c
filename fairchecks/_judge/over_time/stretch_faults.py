"""What is wrong with a window's age, or with its newest partitions, apart from their gaps.

A stretch may be small, so only a fault that is beyond doubt counts. Labels may come late, so a
stretch is not asked for them.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from fairchecks._judge.conditions import constant_outcome, inverted_model, unmet_share
from fairchecks._judge.groups import identity
from fairchecks._judge.population import Population
from fairchecks._judge.segments import read_populations
from fairchecks._judge.shares import independent_share
from fairchecks._judge.table import Table, read_table
from fairchecks._judge.verdict import Judgement
from fairchecks._metrics.sample import GroupId
from fairchecks._notes import About, Inconclusive, Note, Reason
from fairchecks._spec.rule import Rule
from fairchecks._stats.tests import BEYOND_DOUBT, has_shrunk
from fairchecks._tally.arrays import Cells
from fairchecks._tally.tally import Recent, Window
from fairchecks._util.arrays import classify
from fairchecks._util.text import quote
from fairchecks._util.values import is_unknown_word
from fairchecks.errors import DataError

# So many people do not share one score by chance.
_MANY_PEOPLE = 30
# Nor do so many share one decision, unless the other is too rare to judge.
_WHOLE_WINDOW_PEOPLE = 1000
# A group is gone if it has less than this part of its earlier share.
_REMNANT = 0.05


class Fault(NamedTuple):
    """Why some partitions cannot pass, and in which segment."""

    reason: Reason
    note: Note
    segment: GroupId = ()


@dataclass
class _Census:
    """One segment's people, those of no known group, and those judged by group and decision."""

    people: float = 0
    unknown: float = 0
    groups: Counter[Hashable] = field(default_factory=Counter)
    decisions: Counter[Hashable] = field(default_factory=Counter)


def fault_of_window(whole: Judgement, window: Window) -> Fault | None:
    """Find a window that is too old, or in which nobody has had the other decision for long."""
    rule = whole.rule
    if rule.max_missing_days is not None:
        if window._missing_days is None:
            raise DataError(
                f"The check {quote(rule.name)} has max_missing_days, which needs a date such as "
                "2026-01-31 in each partition's ID. Use such IDs, or remove that option."
            )
        if window._missing_days > rule.max_missing_days:
            note = Note(
                About.MISSING_DAYS, number=window._missing_days, limit=rule.max_missing_days
            )
            return Fault(Reason.STALE_DATA, note)
    elif window._stale:
        newest, age = window._stale
        return Fault(Reason.STALE_DATA, Note(About.STALE_WINDOW, newest=newest, age=age))
    if window._absent_end:
        return Fault(Reason.STALE_DATA, Note(About.ABSENT_PARTITION, partition=window._absent_end))
    worst = whole.worst
    is_constant = worst.reason == Reason.CONSTANT_PREDICTION
    if is_constant and worst.cause and worst.measured.population.everyone >= _WHOLE_WINDOW_PEOPLE:
        return Fault(Reason.CONSTANT_PREDICTION, worst.cause)
    return None


class StretchFaults:
    """Tests the people and the decisions of each stretch of one window.

    Args:
        rule: The check, as it reads a stretch.
        window: The window.
    """

    def __init__(self, rule: Rule, window: Window) -> None:
        self._need, self._window = rule.need, window
        unlabelled = replace(
            rule,
            label=None,
            classes=(None,) if rule.classes and rule.decision else (),
            numbers={role: column for role, column in rule.numbers.items() if role != "label"},
        )
        self._views = [
            _View(each, window._cells(rule.need), rule)
            for each in unlabelled.by_each_column or [unlabelled]
        ]

    def find(self, recent: Recent) -> Fault | None:
        """Return the first fault of a stretch."""
        cells, among = (each._cells(self._need) for each in (recent.tally, recent.among))
        if not cells.people.any():
            return (
                Fault(Reason.EMPTY_TABLE, Note(About.EMPTY_STRETCH))
                if _is_emptied(self._views[0].rule, cells, among)
                else None
            )
        return next((fault for view in self._views for fault in view.faults(cells, among)), None)


def _is_emptied(rule: Rule, cells: Cells, among: Cells) -> bool:
    """Whether a stretch has no rows at all, or none that meet a filter which many would have."""
    people, everyone = ((each.unfiltered or each).people.sum() for each in (cells, among))
    if not people:
        return True
    worth = independent_share(rule, cells.unfiltered or cells)
    sizes = np.array([0, people, among.people.sum(), everyone - people]) * worth
    return has_shrunk(*sizes, rule.stretch_tail or BEYOND_DOUBT)  # type: ignore[call-arg]


class _View:
    """The groups of a check, or of one column of a search, as the whole window compares them."""

    def __init__(self, rule: Rule, whole: Cells, check: Rule) -> None:
        table = read_table(rule, whole)
        populations = read_populations(replace(rule, too_small=None), table)
        self._compared = {
            _segment_of(rule, each): {identity(rule, g): g for g in each.ids if None not in g}
            for each in populations
        }
        # A search leaves nobody out for being in a small group.
        self.rule = replace(rule, too_small={}) if check.subgroups else rule
        self._censuses = {whole: _count(rule, table)}

    def faults(self, cells: Cells, among: Cells) -> Iterator[Fault]:
        rule = self.rule
        table = read_table(rule, cells)
        if among not in self._censuses:
            self._censuses[among] = _count(rule, read_table(rule, among))
        own, in_all = _count(rule, table), self._censuses[among]
        for population in read_populations(rule, table):
            segment = _segment_of(rule, population)
            change = _Change(rule, own[segment], in_all[segment], independent_share(rule, cells))
            found = (
                change.nobody_judged()
                or change.gone_groups(self._compared.get(segment, {}))
                or _frozen_feature(change, cells, among)
                or unmet_share(rule, population)
                or change.unnamed_groups(self._compared.get(segment, {}))
                or change.one_decision()
                or (population.fault if population.everyone >= _MANY_PEOPLE else None)
            )
            if found:
                yield Fault(*found, tuple((population.segment or {}).values()))


def _segment_of(rule: Rule, population: Population) -> GroupId:
    return identity(rule, population.segment)


class _Change(NamedTuple):
    """One segment in a stretch, and in the partitions that the stretch is among.

    Attributes:
        rule: The check.
        own: The stretch's people.
        in_all: Those of all the partitions, the stretch's included.
        worth: What one person is worth as evidence.
    """

    rule: Rule
    own: _Census
    in_all: _Census
    worth: float

    def is_gone(self, now: float, in_all: float, tests: int = 1) -> bool:
        """Whether hardly any are left of some kind of people, beyond doubt."""
        people, before, earlier = (
            self.own.people,
            in_all - now,
            self.in_all.people - self.own.people,
        )
        if now * earlier >= _REMNANT * before * people:
            return False
        sizes = (self.worth * each for each in (now, people, before, earlier))
        return has_shrunk(*sizes, (self.rule.stretch_tail or BEYOND_DOUBT) / tests)  # type: ignore[call-arg]

    def nobody_judged(self) -> Inconclusive | None:
        if self.own.groups.total() or not self.is_gone(0, self.in_all.groups.total()):
            return None
        return Inconclusive.of(Reason.EMPTY_TABLE, About.UNJUDGED_STRETCH)

    def gone_groups(self, compared: dict[GroupId, GroupId]) -> Inconclusive | None:
        now, in_all = self.own.groups, self.in_all.groups
        gone = [
            group for group in compared if self.is_gone(now[group], in_all[group], len(compared))
        ]
        absent = [group for group in compared if not now[group]]
        # Many small groups may each be absent by chance, but not all of them.
        if len(compared) - len(absent) < 2 and self.is_gone(0, sum(in_all[g] for g in absent)):
            gone = list(dict.fromkeys([*gone, *absent]))
        if not gone:
            return None
        reason = Reason.ABSENT_GROUP if len(compared) - len(gone) >= 2 else Reason.TOO_FEW_GROUPS
        return Inconclusive.of(
            reason, About.GONE_GROUPS, groups=[compared[group] for group in gone]
        )

    def unnamed_groups(self, compared: dict[GroupId, GroupId]) -> Inconclusive | None:
        """Find a group most of whose people seem to have lost the value that names it."""
        people, earlier = self.own.people, self.in_all.people - self.own.people
        if not (people and earlier):
            return None
        surplus = self.own.unknown - (self.in_all.unknown - self.own.unknown) * people / earlier
        tail = (self.rule.stretch_tail or BEYOND_DOUBT) / max(len(compared), 1)

        def is_unnamed(now: float, before: float) -> bool:
            expected = before * people / earlier
            # The test is against half of the earlier share, so that a mere shift is not enough.
            sizes = (self.worth * each for each in (now, people, before / 2, earlier))
            return surplus > (expected - now) / 2 and has_shrunk(*sizes, tail)  # type: ignore[call-arg]

        now, in_all = self.own.groups, self.in_all.groups
        lost = [compared[g] for g in compared if is_unnamed(now[g], in_all[g] - now[g])]
        about = About.UNNAMED_GROUPS
        return Inconclusive.of(Reason.TOO_MUCH_EXCLUDED, about, groups=lost) if lost else None

    def one_decision(self) -> Inconclusive | None:
        now, in_all = self.own.decisions, self.in_all.decisions
        if not now:
            return None
        ((usual, _),) = now.most_common(1)
        # Those with a missing decision say nothing of what the decisions are.
        decided = self._replace(own=_Census(now.total()), in_all=_Census(in_all.total()))
        if not decided.is_gone(now.total() - now[usual], in_all.total() - in_all[usual]):
            return None
        return Inconclusive.of(Reason.CONSTANT_PREDICTION, About.ONE_DECISION)


def _frozen_feature(change: _Change, cells: Cells, among: Cells) -> Inconclusive | None:
    rule = change.rule
    everyone = change._replace(own=_Census(cells.people.sum()), in_all=_Census(among.people.sum()))
    for column in rule.features if rule.metric.needs_varied_features else ():
        now, in_all = (each.feature(column).text for each in (cells, among))
        if now.n_unique() == 1 and everyone.is_gone(
            0, among.people @ in_all.ne_missing(now[0]).to_numpy()
        ):
            facts = {"option": "features", "column": column, "is_missing": now[0] is None}
            return Inconclusive.of(Reason.EMPTY_TABLE, About.DEAD_COLUMN, **facts)
    return None


def _count(rule: Rule, table: Table) -> dict[GroupId, _Census]:
    segment_of, group_of = table.segments.of_cell, table.groups.of_cell
    answers = table.outcomes.get("decision", np.zeros_like(group_of))
    is_judged = table.known & (table.cells.weight > 0)
    first, of_cell = classify(segment_of, group_of, answers + 1, is_judged.astype(np.intp))
    found: dict[GroupId, _Census] = defaultdict(_Census)
    for at, size in zip(
        first.tolist(), np.bincount(of_cell, table.cells.people).tolist(), strict=True
    ):
        census = found[identity(rule, table.segments.ids[segment_of[at]]) if rule.per else ()]
        census.people += size
        group = identity(rule, table.groups.ids[group_of[at]])
        census.unknown += size * any(value is None or is_unknown_word(value) for value in group)
        if size and is_judged[at] and not (None in group and rule.missing_group == "exclude"):
            census.groups[group] += size
            # Classes are numbered within one table, so they go by their names.
            census.decisions[table.classes.get(answers[at]) or answers[at]] += size
    return found


def fault_of_model(stretch: Judgement) -> Fault | None:
    """Find a model that is inverted in a stretch, or whose scores no longer vary."""
    rule = stretch.rule
    for population in (each.measured.population for each in stretch.segments):
        found = inverted_model(rule, population)
        if not found and "score" in rule.numbers and population.people.sum() >= _MANY_PEOPLE:
            constant = constant_outcome(rule, population) if population.is_counted.any() else None
            found = constant if constant and constant.note.about == About.SAME_SCORE else None
        if found:
            return Fault(*found, tuple((population.segment or {}).values()))
    return None


def fault_of_decisions(stretch: Judgement, whole: Judgement) -> Fault | None:
    """Find one decision for everyone, where the decisions are not those of a tally."""
    own, in_all = (_count(stretch.rule, each.measurement.table) for each in (stretch, whole))
    changes = (_Change(stretch.rule, own[segment], in_all[segment], 1.0) for segment in own)
    return next((Fault(*found) for each in changes if (found := each.one_decision())), None)

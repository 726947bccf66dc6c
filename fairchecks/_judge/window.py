"""Judges a window of partitions: its age, and its newest 1, 2, 4, … days, which are its stretches.

The stretches are judged apart so that older days hide nothing. A stretch may be small, so it blocks
only for what is beyond doubt. Labels may come late, so a stretch is asked for them only where
`label_delay_days` says that they are due.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Set
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from itertools import groupby, takewhile
from statistics import median
from typing import NamedTuple

import numpy as np

from fairchecks._judge.baseline import UnusableBaselineError, with_baseline
from fairchecks._judge.conditions import (
    bucket_codes,
    constant_score,
    independent_share,
    inverted_model,
    most_left_out,
    unmet_share,
)
from fairchecks._judge.groups import identity
from fairchecks._judge.people import ReadPeople
from fairchecks._judge.table import label_coverage, read_table
from fairchecks._judge.verdict import Fault, Outcome, PartitionTable, Segment, blocks, judge_people
from fairchecks._notes import About, Inconclusive, Note, Reason
from fairchecks._people import ONE_PARTITION, WHOLE_TABLE, GroupId, Scope, Table
from fairchecks._records import Result
from fairchecks._spec.rule import Rule
from fairchecks._stats.inference import BEYOND_DOUBT, has_shrunk
from fairchecks._tally.cells import Cells
from fairchecks._tally.tally import EmptyWindow, Stretch, Tally, Window
from fairchecks._tally.window import REMNANT
from fairchecks._util.arrays import classify
from fairchecks._util.text import is_unknown_word, quote
from fairchecks.errors import DataError

# So many people do not share one score by chance.
_MANY_PEOPLE = 30
# Nor do so many share one decision, unless the other is too rare to judge.
_MANY_PEOPLE_IN_A_WINDOW = 1000
# Among a few people, scores that share a bin by chance can move a gap this far.
_BINNING_BY_CHANCE = 0.1


def scope_of_whole(rule: Rule, tally: Tally) -> Scope:
    """Under a horizon, a window's stretches share the chance of a false failure."""
    if rule.horizon and isinstance(tally, Window):
        return Scope(stretches=len(tally._stretches) + 1)
    return WHOLE_TABLE


def with_stretches(
    whole: Outcome, window: Window, earlier: Result | None, read: ReadPeople
) -> Outcome:
    """Fail where any stretch does, and block on any fault, which `warn` does not lift."""
    filled = sum(bool(tally and tally.rows) for _, tally in window._each)
    outcome = replace(
        whole,
        # Where the whole window is broken, that says more than its stretches could.
        stretches=[]
        if whole.worst.is_broken
        else [*_judge_stretches(whole, window, earlier, read)],
        partitions=tuple(name for name, tally in window._each if tally),
        rows=window.rows,
        fault=stale_data(whole.rule, window) or _one_decision_throughout(whole),
        filled=filled,
        capacity=max(window._capacity, filled),
    )
    outcome = replace(outcome, fault=outcome.fault or _overdue_labels(outcome, window, read))
    if any(part.has_failed for part in (outcome, *outcome.stretches)):
        outcome = outcome.overruled("fail", None)
    if outcome.faulty is None or (fault := outcome.faulty.fault) is None:
        return outcome
    if outcome.verdict != "fail" and (
        not outcome.has_lasting_reason or fault.reason == Reason.STALE_DATA
    ):
        outcome = outcome.overruled("inconclusive", fault.reason)
    return replace(outcome, blocking=blocks(outcome.rule, None))


def without_days(outcome: Outcome, window: EmptyWindow) -> Outcome:
    """Say why a window has no day to judge. Labels that are not yet due are no fault."""
    reason, note = window._why
    segment = outcome.worst._replace(reason=reason, cause=note, is_broken=True)
    blocking = reason != Reason.LABELS_NOT_DUE and blocks(outcome.rule, None)
    return Outcome(outcome.rule, [segment], segment, "inconclusive", reason, blocking)


def read_partitions(rule: Rule, window: Window) -> list[PartitionTable]:
    """Read each partition by itself, or refuse its values by its name."""
    scope, tables = scope_of_whole(rule, window)._replace(is_partial=True), []
    for name, tally in window._each:
        if tally is None:
            tables.append(PartitionTable(name))
            continue
        with _naming(name):
            table = read_table(rule, tally._cells(rule.need), scope)
        tables.append(PartitionTable(name, tally.rows, table))
    return tables


@contextmanager
def _naming(first: str, *later: str) -> Iterator[None]:
    """Name some partitions in an error about their values."""
    place = f"partition {quote(first)}"
    if later:
        place = f"partitions {quote(first)} to {quote(later[-1])}"
    try:
        yield
    except DataError as error:
        raise DataError(f"In the {place}: {error}") from None


def stale_data(rule: Rule, window: Window) -> Fault | None:
    """Find a window that is too old, or lacks days or its end. `_tally/window.py` measures it."""
    note = None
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
    elif window._stale:
        newest, age = window._stale
        note = Note(About.STALE_WINDOW, newest=newest, age=age)
    if note is None and window._absent_end:
        note = Note(About.ABSENT_PARTITION, partition=window._absent_end)
    return Fault(Reason.STALE_DATA, note) if note else None


def _missing_label_share(rule: Rule, tally: Tally, read: ReadPeople) -> float:
    """Return the share of the people whose label is needed that have none."""
    coverage = label_coverage(rule, read(rule, tally, ONE_PARTITION)[0].table)
    people = sum(row["people"] for row in coverage)
    return 1 - sum(row["labelled"] for row in coverage) / people if people else 0.0


def _overdue_labels(outcome: Outcome, window: Window, read: ReadPeople) -> Fault | None:
    """Find since when labels are due and missing.

    By default one such label is a fault. A check that leaves such people out blocks only for a
    condition that it fails, and the newest days on which most labels are missing explain that.
    """
    rule = outcome.rule
    if rule.label_delay_days is None or not label_coverage(rule, outcome.table):
        return None
    days = [(name, tally) for name, tally in window._each if tally and tally.rows]
    if rule.missing_values == "error":
        lacking = [name for name, tally in days if _missing_label_share(rule, tally, read)]
    elif outcome.faulty or outcome.has_lasting_reason:
        newest_first = takewhile(
            lambda day: _missing_label_share(rule, day[1], read) > most_left_out(rule),
            reversed(days),
        )
        lacking = [name for name, _ in newest_first][::-1]
    else:
        return None
    column = rule.label.column if rule.label else rule.numbers["label"]
    if not lacking:
        return None
    facts = {"column": column, "delay": rule.label_delay_days, "days": lacking}
    return Fault(Reason.STALE_DATA, Note(About.OVERDUE_LABELS, newest=days[-1][0], **facts))


def _one_decision_throughout(whole: Outcome) -> Fault | None:
    worst = whole.worst
    is_large = worst.people.headcount >= _MANY_PEOPLE_IN_A_WINDOW
    if worst.reason == Reason.CONSTANT_PREDICTION and worst.cause and is_large:
        return Fault(Reason.CONSTANT_PREDICTION, worst.cause)
    return None


def _judge_stretches(
    whole: Outcome, window: Window, earlier: Result | None, read: ReadPeople
) -> Iterator[Outcome]:
    """Judge each stretch, the shortest first, on the groups that the whole window compares."""
    if not window._stretches:
        return
    rule, scope = whole.rule, _scope_of_stretches(whole)
    feed_scope = scope._replace(ignores_labels=rule.label_delay_days is None)
    # A search of subgroups leaves nobody out for being in a small group.
    feed_scope = feed_scope._replace(too_small={}) if rule.subgroups else feed_scope
    feeds = [_Feed(check, window, feed_scope, read) for check in rule.by_each_column or [rule]]
    for stretch in window._stretches:
        if rule.subgroups and rule.min_group_size:
            size = max(rule.min_group_size * stretch.tally.rows // max(window.rows, 1), 1)
            scope = scope._replace(min_subgroup_size=size)
        with _naming(*stretch.partitions):
            outcome = judge_people(rule, read(rule, stretch.tally, scope))
            fault = next((fault for feed in feeds for fault in feed.faults(stretch)), None)
        with suppress(UnusableBaselineError):
            outcome = with_baseline(outcome, stretch.tally, earlier)
        fault = fault or _fault_of_model(outcome) or _lost_evidence(outcome, stretch, window, read)
        yield replace(outcome, partitions=stretch.partitions, rows=stretch.tally.rows, fault=fault)


def _scope_of_stretches(whole: Outcome) -> Scope:
    rule, scope = whole.rule, whole.table.scope
    too_small = {
        (identity(rule, left_out.segment), identity(rule, left_out.group)): left_out.reason
        for left_out in whole.excluded
        if left_out.reason in ("min_group_size", "min_group_share")
    }
    tail = BEYOND_DOUBT
    if rule.confidence and rule.horizon:
        tail = (1 - rule.confidence) / (rule.horizon * scope.stretches)
    return scope._replace(is_partial=True, fault_tail=tail, too_small=too_small)


def _crowded_scores(stretch: Outcome, segment: Segment) -> Inconclusive | None:
    """Find scores whose bins could by themselves hide more than the limit or baseline allows."""
    changes = stretch.baseline.changes if stretch.baseline else []
    allowed = max(stretch.rule.max_worsening or 0, _BINNING_BY_CHANCE)
    hides_growth = any(change.binning > allowed for change in changes)
    for table in segment.comparisons:
        if table.imprecision and (hides_growth or (table.hidden_gap and table.is_binned_coarsely)):
            return Inconclusive(Reason.CROWDED_SCORES, table.imprecision)
    return None


def _fault_of_model(stretch: Outcome) -> Fault | None:
    """Find a model that is inverted in a stretch, or whose scores or strata could hide a gap."""
    rule = stretch.rule
    for segment in stretch.segments:
        people = segment.people
        fault = inverted_model(rule, people)
        if not fault and people.sizes.sum() >= _MANY_PEOPLE and people.is_counted.any():
            fault = constant_score(rule, people) or _crowded_scores(stretch, segment)
        if fault := fault or _opposite_gaps(segment):
            return Fault(*fault, tuple((people.segment or {}).values()))
    return None


def _opposite_gaps(segment: Segment) -> Inconclusive | None:
    """Of the doubts that a metric can raise, only this one is always beyond chance."""
    doubts = (table.findings.inconclusive for table in segment.comparisons)
    return next((doubt for doubt in doubts if doubt and doubt.reason == Reason.OPPOSITE_GAPS), None)


def _effective_size(segment: Segment) -> float:
    """Return what a segment's second largest side is worth, in independent people."""
    second_largest = []
    for table in segment.comparisons:
        sides = table.sides
        sizes = np.nan_to_num(sides.clusters.count()) if sides.clusters else sides.people
        second_largest.append(float(np.sort(sizes)[-2:].min(initial=np.inf)) if len(sizes) else 0.0)
    return min(second_largest)


def _lost_evidence(
    outcome: Outcome, stretch: Stretch, window: Window, read: ReadPeople
) -> Fault | None:
    """Find a stretch that could show no gap, as when its rows share one cluster.

    That is a fault only where earlier partitions of its size held much evidence.
    """
    rule, scope = outcome.rule, outcome.table.scope
    if not (rule.cluster or rule.within):
        return None
    for segment in outcome.segments:
        people, evidence = segment.people, _effective_size(segment)
        if evidence >= REMNANT * people.headcount or evidence >= _MANY_PEOPLE:
            continue
        # Fewer rows share fewer strata too, so the evidence may fall with the square of their size.
        expected = [
            _effective_size(earlier)
            * min(1, people.headcount / max(earlier.people.headcount, 1)) ** 2
            for name, tally in window._each
            if tally and name not in stretch.partitions
            for earlier in judge_people(rule, read(rule, tally, scope)).segments
            if identity(rule, earlier.people.segment) == identity(rule, people.segment)
        ]
        usual = median(expected or [0])
        if usual >= _MANY_PEOPLE and evidence < REMNANT * usual:
            columns = [*filter(None, [rule.cluster]), *rule.within]
            note = Note(About.LOST_EVIDENCE, columns=columns)
            return Fault(Reason.EMPTY_TABLE, note, tuple((people.segment or {}).values()))
    return None


@dataclass
class _Census:
    """One segment's people, those of no known group, and the judged by group and by outcome."""

    people: float = 0
    unknown: float = 0
    groups: Counter[Hashable] = field(default_factory=Counter)
    outcomes: dict[str, Counter[Hashable]] = field(default_factory=lambda: defaultdict(Counter))


def _censuses(rule: Rule, table: Table) -> dict[GroupId, _Census]:
    """Count the people of each segment."""
    segment_of, group_of = table.segments.of_cell, table.groups.of_cell
    outcomes_of = (codes + 1 for codes in table.outcomes.values())
    is_judged = table.is_complete & (table.cells.weight > 0)
    examples, kind_of = classify(segment_of, group_of, *outcomes_of, is_judged.astype(np.intp))
    sizes = np.bincount(kind_of, table.cells.people).tolist()
    censuses: dict[GroupId, _Census] = defaultdict(_Census)
    for cell, size in zip(examples.tolist(), sizes, strict=True):
        census = censuses[identity(rule, table.segments.ids[segment_of[cell]]) if rule.per else ()]
        group = identity(rule, table.groups.ids[group_of[cell]])
        census.people += size
        census.unknown += size * any(value is None or is_unknown_word(value) for value in group)
        if size and is_judged[cell] and not (None in group and rule.missing_group == "exclude"):
            census.groups[group] += size
            # Classes are numbered within one table, so they go by their names.
            for role, codes in table.outcomes.items():
                census.outcomes[role][table.classes.get(codes[cell]) or codes[cell]] += size
    return censuses


class _Feed:
    """Looks for signs that the feed of rows broke, in the stretches of one window.

    Args:
        rule: The check or, in a search of subgroups, the check of one of its columns.
        window: The window.
        scope: How to read a stretch.
        read: Gives the people of a tally.
    """

    def __init__(self, rule: Rule, window: Window, scope: Scope, read: ReadPeople) -> None:
        self._rule, self._window, self._scope, self._read = rule, window, scope, read
        self._tail = scope.fault_tail or BEYOND_DOUBT
        whole = read(rule, window, scope._replace(too_small=None))
        self._whole = whole[0].table, _censuses(rule, whole[0].table)
        # For each segment, the groups that the window compares, by their identities.
        self._compared = {
            identity(rule, people.segment): {
                identity(rule, group): group for group in people.groups if None not in group
            }
            for people in whole
        }

    def faults(self, stretch: Stretch) -> Iterator[Fault]:
        """Return the faults of a stretch, the most telling first."""
        rule, segments = self._rule, self._read(self._rule, stretch.tally, self._scope)
        table = segments[0].table
        table_in_all, censuses_in_all = self._census_of(stretch.among)
        if not table.cells.people.any():
            if self._is_emptied(table.cells, table_in_all.cells):
                yield Fault(Reason.EMPTY_TABLE, Note(About.EMPTY_STRETCH))
            return
        censuses, independence = (
            _censuses(rule, table),
            independent_share(table.cells, table.buckets),
        )
        overall = _RecentAndEarlier(
            _Census(table.cells.people.sum()),
            _Census(table_in_all.cells.people.sum()),
            independence,
            self._tail,
        )
        for people in segments:
            segment = identity(rule, people.segment)
            change = _RecentAndEarlier(
                censuses[segment], censuses_in_all[segment], independence, self._tail
            )
            compared = self._compared.get(segment, {})
            fault = (
                change.nobody_judged()
                or change.gone_groups(compared)
                or _frozen_feature(rule, overall, table.cells, table_in_all.cells)
                or unmet_share(rule, people)
                or change.unnamed_groups(compared)
                or change.one_outcome("decision")
                or (None if self._scope.ignores_labels else change.one_outcome("label"))
                or (people.fault if people.headcount >= _MANY_PEOPLE else None)
            )
            if fault:
                yield Fault(*fault, tuple((people.segment or {}).values()))
        for values in table_in_all.segments.ids:
            segment = identity(rule, values)
            now, in_all = censuses.get(segment, _Census()).people, censuses_in_all[segment].people
            is_gone = overall.is_gone(now, in_all, len(table_in_all.segments.ids))
            if is_gone and self._was_regular(segment, stretch, censuses.keys()):
                yield Fault(Reason.ABSENT_GROUP, Note(About.GONE_SEGMENT), values)

    def _census_of(self, tally: Tally) -> tuple[Table, dict[GroupId, _Census]]:
        if tally is self._window:
            return self._whole
        table = self._read(self._rule, tally, self._scope)[0].table
        return table, _censuses(self._rule, table)

    def _is_emptied(self, kept: Cells, cells_in_all: Cells) -> bool:
        """Whether a stretch has no rows, or none that meet a filter which many would have."""
        cells = kept.unfiltered or kept
        people, in_all = cells.people.sum(), (cells_in_all.unfiltered or cells_in_all).people.sum()
        if not people:
            return True
        independence = independent_share(cells, bucket_codes(self._rule, cells))
        earlier_kept, earlier = cells_in_all.people.sum(), in_all - people
        return has_shrunk(
            0,
            independence * people,
            independence * earlier_kept,
            independence * earlier,
            self._tail,
        )

    def _was_regular(self, segment: GroupId, stretch: Stretch, present: Set[GroupId]) -> bool:
        """Whether most earlier partitions had a segment beside one that is still present.

        Segments such as weeks come and go in turn, and are not missed. Nor is one that has been
        away for as long before, such as a branch that closes at weekends.
        """
        names = set(stretch.among.partitions) - set(stretch.partitions)
        earlier = [
            self._census_of(tally)[1].keys()
            for name, tally in self._window._each
            if tally and name in names
        ]
        beside = sum(
            segment in segments and bool((segments & present) - {segment}) for segments in earlier
        )
        runs = groupby(segment not in segments for segments in earlier)
        longest_absence = max((len(list(run)) for is_away, run in runs if is_away), default=0)
        return 2 * beside > len(earlier) and longest_absence < len(stretch.partitions)


class _RecentAndEarlier(NamedTuple):
    """Some people in a stretch, and in the partitions that the stretch should resemble.

    Attributes:
        recent: The stretch's people.
        in_all: Those of all the partitions, the stretch's included.
        independence: What one person is worth as evidence: under 1 where rows come in clusters.
        tail: How rare a change must be by chance for it to count.
    """

    recent: _Census
    in_all: _Census
    independence: float
    tail: float

    @property
    def earlier_people(self) -> float:
        return self.in_all.people - self.recent.people

    def has_shrunk(self, now: float, before: float, tests: int) -> bool:
        """Whether the share of some kind of people has fallen, beyond doubt."""
        independence, people, earlier = self.independence, self.recent.people, self.earlier_people
        return has_shrunk(
            independence * now,
            independence * people,
            independence * before,
            independence * earlier,
            self.tail / max(tests, 1),
        )

    def is_gone(self, now: float, in_all: float, tests: int = 1) -> bool:
        """Whether hardly any are left of some kind of people, beyond doubt."""
        before = in_all - now
        is_remnant = now * self.earlier_people < REMNANT * before * self.recent.people
        return is_remnant and self.has_shrunk(now, before, tests)

    def nobody_judged(self) -> Inconclusive | None:
        if self.recent.groups.total() or not self.is_gone(0, self.in_all.groups.total()):
            return None
        return Inconclusive.of(Reason.EMPTY_TABLE, About.UNJUDGED_STRETCH)

    def gone_groups(self, compared: dict[GroupId, GroupId]) -> Inconclusive | None:
        now, in_all = self.recent.groups, self.in_all.groups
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
        return Inconclusive.of(reason, About.GONE_GROUPS, groups=[compared[g] for g in gone])

    def unnamed_groups(self, compared: dict[GroupId, GroupId]) -> Inconclusive | None:
        """Find a group most of whose people seem to have lost the value that names it."""
        if not (self.recent.people and self.earlier_people):
            return None
        scale = self.recent.people / self.earlier_people
        extra_unknown = self.recent.unknown - (self.in_all.unknown - self.recent.unknown) * scale

        def is_unnamed(group: GroupId) -> bool:
            now = self.recent.groups[group]
            before = self.in_all.groups[group] - now
            # The test is against half of the earlier share, so that a mere shift is not enough.
            is_explained = extra_unknown > (before * scale - now) / 2
            return is_explained and self.has_shrunk(now, before / 2, len(compared))

        if not (lost := [compared[group] for group in compared if is_unnamed(group)]):
            return None
        return Inconclusive.of(Reason.TOO_MUCH_EXCLUDED, About.UNNAMED_GROUPS, groups=lost)

    def one_outcome(self, role: str) -> Inconclusive | None:
        """Find that nearly all have one decision or label, as when a feed fills in a default."""
        now, in_all = self.recent.outcomes[role], self.in_all.outcomes[role]
        if not now:
            return None
        ((usual, _),) = now.most_common(1)
        # Those with a missing outcome say nothing of what the outcomes are.
        decided = self._replace(recent=_Census(now.total()), in_all=_Census(in_all.total()))
        if not decided.is_gone(now.total() - now[usual], in_all.total() - in_all[usual]):
            return None
        if role == "label":
            return Inconclusive.of(Reason.CONSTANT_LABEL, About.ONE_LABEL)
        return Inconclusive.of(Reason.CONSTANT_PREDICTION, About.ONE_DECISION)


def _frozen_feature(
    rule: Rule, change: _RecentAndEarlier, cells: Cells, cells_in_all: Cells
) -> Inconclusive | None:
    """Find a feature that has one value in a stretch, and had others before."""
    for column in rule.features if rule.metric.needs_varied_features else ():
        now, in_all = cells.feature(column).text, cells_in_all.feature(column).text
        if now.n_unique() > 1:
            continue
        if change.is_gone(0, cells_in_all.people @ in_all.ne_missing(now[0]).to_numpy()):
            facts = {"option": "features", "column": column, "is_missing": now[0] is None}
            return Inconclusive.of(Reason.EMPTY_TABLE, About.DEAD_COLUMN, **facts)
    return None

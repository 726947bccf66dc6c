"""The verdict on a table: the rules in their order, and the `Outcome` that records it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from typing import TYPE_CHECKING, NamedTuple

from fairchecks._judge.comparisons import Comparisons, worst_gap, worst_gap_with_bounds
from fairchecks._judge.conditions import broken_table, constant_outcome, unmet_condition
from fairchecks._judge.groups import identity
from fairchecks._judge.measure import measure
from fairchecks._judge.people import split_table
from fairchecks._judge.table import check_clustered_size
from fairchecks._limits import Limit
from fairchecks._notes import WARNABLE, Inconclusive, Note, Reason
from fairchecks._people import Exclusion, Group, GroupId, People, Table
from fairchecks._records import GroupRate, Observed, Verdict, Waiver
from fairchecks._spec.rule import Rule
from fairchecks._spec.waivers import knows_harm
from fairchecks._util.arrays import has_any

if TYPE_CHECKING:
    from fairchecks._judge.baseline import BaselineComparison, Shift


class Segment(NamedTuple):
    """The verdict on one segment. A check without `per` has one.

    Attributes:
        people: Who was judged.
        comparisons: Their gaps, for each class and metric.
        verdict: The verdict.
        reason: Why that is inconclusive.
        cause: The note that explains `reason`. With a failure, any other fault that was found.
        is_broken: Whether the people are unfit to judge, whatever their gaps.
    """

    people: People
    comparisons: list[Comparisons]
    verdict: Verdict
    reason: Reason | None = None
    cause: Note | None = None
    is_broken: bool = False


class Fault(NamedTuple):
    """Why some partitions of a window cannot pass, and in which segment."""

    reason: Reason
    note: Note
    segment: GroupId = ()


class PartitionTable(NamedTuple):
    """One partition of a window, as a check reads it. A missing day has no rows and no table."""

    partition: str
    rows: int | None = None
    table: Table | None = None


class TrendPoint(NamedTuple):
    """One partition of a window, judged by itself. A missing day has no rows and no verdict."""

    partition: str
    rows: int | None = None
    observed: Observed = Observed()
    verdict: Verdict | None = None


@dataclass(frozen=True)
class Outcome:
    """All that was found for one check, in a table or in some partitions of a window.

    Attributes:
        rule: The check.
        segments: How each segment stands to the limit.
        worst: The segment that decides that.
        verdict: The verdict, after the baseline and the window too.
        reason: Why that is inconclusive.
        blocking: Whether it stops the pipeline, after any waiver.
        baseline: How its gaps compare with the baseline's.
        accuracy: Each group's accuracy under two models that are compared.
        partitions: In a window, the partitions that were judged, oldest first.
        rows: Their number of rows.
        fault: What is wrong with them, apart from their gaps.
        stretches: The outcomes of the window's newest 1, 2, 4, … days or partitions.
        partition_tables: Each partition by itself, for the trend.
        filled: The number of the window's partitions that have rows.
        capacity: The number that it holds once it is full.
        waiver: The check's waiver, and what that did.
        other_waivers: Further waivers that let it through together with that one.
    """

    rule: Rule
    segments: list[Segment]
    worst: Segment
    verdict: Verdict
    reason: Reason | None
    blocking: bool
    baseline: BaselineComparison | None = None
    accuracy: Sequence[Shift] = ()
    partitions: tuple[str, ...] = ()
    rows: int = 0
    fault: Fault | None = None
    stretches: Sequence[Outcome] = ()
    partition_tables: Sequence[PartitionTable] = ()
    filled: int = 0
    capacity: int = 0
    waiver: Waiver | None = None
    other_waivers: tuple[Waiver, ...] = ()

    @property
    def table(self) -> Table:
        """The cells of all segments."""
        return self.worst.people.table

    @property
    def comparisons(self) -> list[Comparisons]:
        """The gaps of each segment, class and metric, in that order."""
        return [table for segment in self.segments for table in segment.comparisons]

    @property
    def confidence(self) -> float | None:
        """The level at which bounds decide, or None where the observed gaps do."""
        return self.worst.comparisons[0].confidence

    @property
    def gap(self) -> float | None:
        """The worst observed gap."""
        return worst_gap(self.comparisons)

    @cached_property
    def observed(self) -> Observed:
        """The worst gap, with its bounds."""
        return worst_gap_with_bounds(self.comparisons)

    @cached_property
    def trend(self) -> list[TrendPoint]:
        """Each partition's own verdict, which decides nothing."""
        return [_trend_point(self.rule, *partition) for partition in self.partition_tables]

    @property
    def excluded(self) -> tuple[Exclusion, ...]:
        """Everyone who was left out."""
        return tuple(chain.from_iterable(segment.people.excluded for segment in self.segments))

    @cached_property
    def _own_groups(self) -> tuple[GroupRate, ...]:
        """Each group's row, with its verdict on the limit and the baseline."""
        rows = tuple(chain.from_iterable(table.rows for table in self.comparisons))
        return self.baseline.marked(rows, self.rule.favorable) if self.baseline else rows

    @cached_property
    def groups(self) -> tuple[GroupRate, ...]:
        """Each group's row, with its worst verdict: on the limit, the baseline or any stretch."""
        rows = self._own_groups
        if not (failed := [stretch for stretch in self.stretches if stretch.has_failed]):
            return rows

        def place(row: GroupRate) -> object:
            segment, group = identity(self.rule, row.segment), identity(self.rule, row.group)
            return segment, group, row.metric, row.positive

        failing = {
            place(row) for stretch in failed for row in stretch.groups if row.verdict == "fail"
        }
        return tuple(replace(row, verdict="fail") if place(row) in failing else row for row in rows)

    def harmed(self, *verdicts: Verdict) -> tuple[Group, ...] | None:
        """Return the groups that the gaps with some verdicts harm, or None if that is not known.

        That takes in the limit, the baseline and the failed stretches.
        """
        if not knows_harm(self.rule):
            return None
        parts = [self, *(stretch for stretch in self.stretches if stretch.has_failed)]
        rows = [
            row
            for part in parts
            for row in part._own_groups
            if row.verdict in verdicts and (part is self or row.verdict == "fail")
        ]
        # Where a group lies too far ahead of a pool, it is marked, but it is others who are harmed.
        is_pooled = self.rule.pool or self.rule.metric.counterpart
        if (
            is_pooled
            and self.rule.metric.rises_with
            and not all(part._are_behind(verdicts) for part in parts)
        ):
            return None
        return tuple({identity(self.rule, row.group): row.group for row in rows}.values())

    def _are_behind(self, verdicts: Sequence[Verdict]) -> bool:
        """Whether each group that these rows give such a verdict lies at the harmed end."""
        return all(
            (row.difference < 0) == (row.definition.harmed_end(self.rule.favorable) == "low")
            for row in self._own_groups
            if row.verdict in verdicts and row.difference
        )

    @property
    def has_worsened(self) -> bool:
        """Whether a gap grew too much since the baseline."""
        return self.baseline is not None and self.baseline.verdict == "fail"

    @property
    def has_failed(self) -> bool:
        """Whether these rows break the limit or the baseline, whatever their stretches do."""
        return self.worst.verdict == "fail" or self.has_worsened

    @property
    def has_lasting_reason(self) -> bool:
        """Whether it is inconclusive for a reason that more rows would not lift."""
        return self.reason not in (None, Reason.WEAK_PROXY, *WARNABLE)

    @property
    def faulty(self) -> Outcome | None:
        """The whole window if it has a fault, or else the shortest stretch that has one."""
        return next((part for part in (self, *self.stretches) if part.fault), None)

    def overruled(self, verdict: Verdict, reason: Reason | None) -> Outcome:
        """Replace the verdict with one that is no pass. What blocked before still blocks."""
        blocking = self.blocking or blocks(self.rule, reason)
        return replace(self, verdict=verdict, reason=reason, blocking=blocking)


def is_excused(rule: Rule, reason: Reason | None) -> bool:
    """Whether the check asks for an inconclusive verdict with this reason to be let through."""
    return reason in WARNABLE and rule.on_inconclusive == "warn"


def blocks(rule: Rule, reason: Reason | None) -> bool:
    """Whether a verdict that is no pass blocks. With no `reason`, nothing excuses it."""
    return rule.severity == "critical" and not is_excused(rule, reason)


def judge_people(rule: Rule, segments: Sequence[People]) -> Outcome:
    """Judge each segment by the check's limit. The worst one decides."""
    if rule.cluster:
        sizes = (
            len(segment.groups) * (len(segment.strata) if rule.within else 1)
            for segment in segments
        )
        check_clustered_size(rule, sum(sizes) * len(segments[0].table.classes))
    judged = [
        _judge_segment(rule, people, measure(rule, people, len(segments))) for people in segments
    ]
    return _outcome(rule, judged)


def _trend_point(rule: Rule, partition: str, rows: int | None, table: Table | None) -> TrendPoint:
    if table is None:
        return TrendPoint(partition)
    outcome = judge_people(rule, split_table(rule, table))
    return TrendPoint(partition, rows, outcome.observed, outcome.verdict)


def judge_again(outcome: Outcome, limit: Limit, confidence: float | None) -> Outcome:
    """Judge the same estimates by another limit, or on other evidence."""
    judged = [
        _judge_segment(
            outcome.rule,
            segment.people,
            [replace(table, limit=limit, confidence=confidence) for table in segment.comparisons],
        )
        for segment in outcome.segments
    ]
    return _outcome(outcome.rule, judged)


def _judge_segment(rule: Rule, people: People, tables: list[Comparisons]) -> Segment:
    """A pass needs a sound table, and gaps that are all shown to be within the limit."""
    if broken := broken_table(rule, people):
        return Segment(people, tables, "inconclusive", *broken, is_broken=True)
    unmet, constant = unmet_condition(rule, people), constant_outcome(rule, people)
    if any(has_any(table.fails) for table in tables):
        doubt = unmet or constant
        return Segment(people, tables, "fail", cause=doubt.note if doubt else None)
    if doubt := unmet or _doubt_of_metric(tables) or constant:
        return Segment(people, tables, "inconclusive", *doubt)
    if any(has_any(table.undefined_groups) or not table.has_gap for table in tables):
        return Segment(people, tables, "inconclusive", Reason.UNDEFINED_METRIC)
    # Groups known by probability have a second estimate, which a pass must meet too.
    if any(has_any(table.is_outside_for_pass) for table in tables):
        return Segment(people, tables, "inconclusive", Reason.WEAK_PROXY)
    if any(has_any(table.is_unsettled) for table in tables):
        return Segment(people, tables, "inconclusive", Reason.TOO_FEW_ROWS)
    return Segment(people, tables, "pass")


def _doubt_of_metric(tables: list[Comparisons]) -> Inconclusive | None:
    """Find why the estimates could hide a failure."""
    for table in tables:
        if table.findings.inconclusive:
            return table.findings.inconclusive
    for table in tables:
        if note := table.hidden_gap:
            return Inconclusive(Reason.CROWDED_SCORES, note)
    return None


def _outcome(rule: Rule, segments: list[Segment]) -> Outcome:
    worst = max(segments, key=_badness) if len(segments) > 1 else segments[0]
    blocking = worst.verdict != "pass" and blocks(rule, worst.reason)
    return Outcome(rule, segments, worst, worst.verdict, worst.reason, blocking)


def _badness(segment: Segment) -> tuple[int, float]:
    """Order segments: failures, then broken ones, then the unsure, and wider gaps first."""
    ranks = {"fail": 3, "inconclusive": 1 if segment.reason in WARNABLE else 2, "pass": 0}
    gap = worst_gap(segment.comparisons) or 0
    return ranks[segment.verdict], -gap if segment.comparisons[0].limit.is_floor else gap

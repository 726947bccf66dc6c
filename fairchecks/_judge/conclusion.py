"""A check's last word: its judgement, and then its baseline, its window and its waiver."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from fairchecks._judge.groups import identity
from fairchecks._judge.measure import measure
from fairchecks._judge.over_time.baseline import Comparison, against_baseline
from fairchecks._judge.over_time.gains import Shift, accuracy_changes
from fairchecks._judge.over_time.partitions import PartitionVerdict, trend_of
from fairchecks._judge.over_time.stretches import Stretch, in_stretches, judge_stretches
from fairchecks._judge.over_time.waivers import choose_waiver
from fairchecks._judge.verdict import Judgement, blocks, is_unfit, judge
from fairchecks._notes import Reason
from fairchecks._records import GroupRate, Result, Verdict, Waiver
from fairchecks._spec.rule import Rule, refuse_objections
from fairchecks._tally.tally import Tally, Window
from fairchecks._util.text import quote
from fairchecks.errors import SpecError


@dataclass(frozen=True)
class Conclusion:
    """All that was found for one check.

    Attributes:
        judgement: How its figures stand to its tolerance.
        verdict: The verdict, after all that follows.
        reason: Why that is inconclusive.
        blocking: Whether it stops the pipeline.
        trend: Each partition's own verdict, in a window.
        baseline: How its gaps compare with the baseline's.
        waiver: Its waiver, and what that did.
        stretches: A window's stretches from the shortest to the whole.
        accuracy: Each group's accuracy under two models that are compared.
        partitions: The number of a window's partitions that have rows.
        capacity: The number that it holds once it is full.
    """

    judgement: Judgement
    verdict: Verdict
    reason: Reason | None
    blocking: bool
    trend: list[PartitionVerdict] | None = None
    baseline: Comparison | None = None
    waiver: Waiver | None = None
    stretches: Sequence[Stretch] = ()
    accuracy: Sequence[Shift] = ()
    partitions: int = 0
    capacity: int = 0

    @classmethod
    def of(cls, judgement: Judgement, trend: list[PartitionVerdict] | None = None) -> Conclusion:
        """Begin with the judgement's own verdict."""
        return cls(judgement, judgement.verdict, judgement.reason, judgement.blocking, trend)

    @property
    def is_unfit(self) -> bool:
        """Whether the table is broken in a way that more rows would not lift."""
        return is_unfit(self.reason)

    @property
    def groups(self) -> tuple[GroupRate, ...]:
        """Each group's row, with the worst verdict that it got anywhere."""
        rule = self.judgement.rule
        rows = self.baseline.marked(self.judgement) if self.baseline else self.judgement.groups
        if not (failed := [each for each in self.stretches if each.has_failed]):
            return rows

        def place(row: GroupRate) -> object:
            return identity(rule, row.segment), identity(rule, row.group), row.metric, row.positive

        failing = {place(row) for each in failed for row in each.groups if row.verdict == "fail"}
        return tuple(replace(row, verdict="fail") if place(row) in failing else row for row in rows)

    def overruled(self, verdict: Verdict, reason: Reason | None) -> Conclusion:
        """Replace the verdict with one that is no pass. What blocked before still blocks."""
        blocking = self.blocking or blocks(self.judgement.rule, reason)
        return replace(self, verdict=verdict, reason=reason, blocking=blocking)

    @property
    def faulty(self) -> Stretch | None:
        """The whole window if it has a fault, or else the shortest stretch that has one."""
        return next((each for each in (*self.stretches[-1:], *self.stretches) if each.fault), None)

    def with_stretches(self, stretches: Sequence[Stretch]) -> Conclusion:
        """Fail where any stretch does, and block on any fault, which `warn` does not lift."""
        found = replace(self, stretches=stretches)
        if any(each.has_failed for each in stretches):
            found = found.overruled("fail", None)
        if found.faulty is None or (fault := found.faulty.fault) is None:
            return found
        if found.verdict != "fail" and (not found.is_unfit or fault.reason == Reason.STALE_DATA):
            found = found.overruled("inconclusive", fault.reason)
        return replace(found, blocking=blocks(self.judgement.rule, None))


def conclude(rule: Rule, tally: Tally, earlier: Result | None) -> Conclusion:
    """Judge a check. The waiver comes last, so that it sees every reason to block."""
    refuse_objections([rule])
    if rule.max_missing_days is not None and not isinstance(tally, Window):
        raise SpecError(
            f"The check {quote(rule.name)} has max_missing_days, which needs a window of a "
            "history. Evaluate such a window, or remove that option."
        )
    rule = in_stretches(rule, tally)
    # First, so that a value that does not fit is blamed on its partition.
    trend = trend_of(rule, tally) if isinstance(tally, Window) else None
    judgement = judge(measure(rule, tally))
    found = Conclusion.of(judgement, trend)
    if rule.max_worsening is not None and not judgement.worst.is_broken:
        found = _with_baseline(found, against_baseline(judgement, tally, earlier))
        found = replace(found, accuracy=accuracy_changes(rule, tally))
    if isinstance(tally, Window):
        filled = sum(bool(each and each.rows) for _, each in tally._each)
        found = replace(found, partitions=filled, capacity=max(tally._capacity, filled))
        found = found.with_stretches(judge_stretches(judgement, found.baseline, tally, earlier))
    if not rule.waivers:
        return found
    # A lack of evidence is covered, or a gap near the limit would block where a wider one does not.
    near = (None, Reason.TOO_FEW_ROWS, Reason.WEAK_PROXY)
    is_void = found.faulty is not None or found.reason not in near
    shorter = found.stretches[:-1]
    waiver = choose_waiver(judgement, found.baseline, shorter, found.verdict == "pass", is_void)
    return replace(found, waiver=waiver, blocking=found.blocking and not waiver.applied)


def _with_baseline(found: Conclusion, baseline: Comparison | None) -> Conclusion:
    found = replace(found, baseline=baseline)
    if baseline and baseline.lost:
        return found.overruled("inconclusive", Reason.ABSENT_GROUP)
    if baseline and baseline.is_worse_than(found.verdict):
        reason = None if baseline.verdict == "fail" else Reason.TOO_FEW_ROWS
        return found.overruled(baseline.verdict, reason)
    return found

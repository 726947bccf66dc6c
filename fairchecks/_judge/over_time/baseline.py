"""No worse than before: the verdict on how a check's gaps grew since its baseline."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

from fairchecks._judge.gaps import DEFAULT_CONFIDENCE
from fairchecks._judge.measure import measure
from fairchecks._judge.over_time.gains import Shift, narrowed_gaps
from fairchecks._judge.over_time.paired import pair_models
from fairchecks._judge.over_time.standard import Standard
from fairchecks._judge.over_time.vanished import find_vanished
from fairchecks._judge.over_time.worsening import Change, changes
from fairchecks._judge.verdict import Judgement, judge
from fairchecks._metrics.registry import ALL_METRICS
from fairchecks._notes import Note, Reason
from fairchecks._records import WORST_FIRST, Exclusion, GroupRate, Result, Verdict
from fairchecks._tally.tally import Tally

# With any other reason, a result's gaps are those of a broken table.
_USABLE = (None, Reason.TOO_FEW_ROWS, Reason.UNDEFINED_METRIC)


class UnusableBaselineError(Exception):
    """The present model's column has no gap. The argument is its `Judgement`."""


@dataclass(frozen=True)
class Comparison:
    """A check's gaps against its baseline's.

    Attributes:
        excluded: Whom the present model's column leaves out, if that differs.
        lost: A baseline's row for each group that is gone beyond chance. No gap is then compared.
        rare: The same for each other group that is no longer compared.
        changes: Each row's change with its verdict, the worst first.
        is_paired: Whether the bounds pair the two models' decisions on each row.
        unpaired: Why they do not, where they could.
        narrowed: The gaps that are narrower than they were.
    """

    excluded: tuple[Exclusion, ...]
    lost: list[GroupRate]
    rare: list[GroupRate]
    changes: list[tuple[Change, Verdict]] = field(default_factory=list)
    is_paired: bool = False
    unpaired: Note | None = None
    narrowed: list[Shift] = field(default_factory=list)

    @property
    def verdict(self) -> Verdict:
        """The verdict of the worst change."""
        return self.changes[0][1] if self.changes else "pass"

    def is_worse_than(self, verdict: Verdict) -> bool:
        """Whether it overrules a verdict on the tolerance."""
        return WORST_FIRST.index(self.verdict) < WORST_FIRST.index(verdict)

    def marked(self, judgement: Judgement) -> tuple[GroupRate, ...]:
        """Give each of today's rows the verdict of its change, where that is worse."""
        rows, favorable = judgement.groups, judgement.rule.favorable

        def harmed(change: Change) -> GroupRate:
            is_high = ALL_METRICS[change.row.metric].harmed_end(favorable) == "high"
            return change.other if is_high and change.other else change.row

        found = {id(harmed(c)): verdict for c, verdict in self.changes[::-1] if verdict != "pass"}
        return tuple(
            replace(row, verdict=found[id(row)])
            if id(row) in found and row.verdict != "fail"
            else row
            for row in rows
        )


def is_usable(result: Judgement | Result) -> bool:
    """Whether a result can be a baseline. A constant score has real errors, though no other gap."""
    has_errors = any(ALL_METRICS[row.metric].is_error for row in result.groups[:1])
    is_constant = result.reason == Reason.CONSTANT_PREDICTION
    is_sound = result.reason in _USABLE or (has_errors and is_constant)
    return is_sound and result.observed.value is not None


def against_baseline(
    judgement: Judgement, tally: Tally, report: Result | None
) -> Comparison | None:
    """Compare with a report's result, or else with the present model's column."""
    rule = judgement.rule
    earlier = judge(measure(rule.before or rule, tally)) if report is None else report
    if not is_usable(earlier):
        if judgement.reason not in _USABLE or judgement.observed.value is None:
            return None
        raise UnusableBaselineError(earlier)
    differs = report is None and earlier.excluded != judgement.excluded
    found = Comparison(earlier.excluded if differs else (), *find_vanished(judgement, earlier))
    if found.lost:
        return found
    pairings = pair_models(judgement, earlier, tally) if isinstance(earlier, Judgement) else []
    if isinstance(pairings, Note):
        found, pairings = replace(found, unpaired=pairings), []
    confidence = (rule.confidence if report is None else report.confidence) or DEFAULT_CONFIDENCE
    standard = Standard(rule, judgement.groups, earlier.groups, confidence)
    judged = [(change, change.verdict(rule)) for change in changes(judgement, standard, pairings)]
    judged.sort(key=lambda each: (WORST_FIRST.index(each[1]), -each[0].growth))
    narrowed = narrowed_gaps(judgement, standard)
    return replace(found, changes=judged, is_paired=any(pairings), narrowed=narrowed)

"""The rules of the verdict, in their order."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import NamedTuple

from fairchecks._judge import figures
from fairchecks._judge.conditions import broken_table, constant_outcome, unmet_condition
from fairchecks._judge.contrasts import Measured
from fairchecks._judge.findings import Finding, find_worst
from fairchecks._judge.gaps import Gaps, gaps_of
from fairchecks._judge.measure import Measurement
from fairchecks._notes import WARNABLE, About, Inconclusive, Note, Reason
from fairchecks._records import Exclusion, GroupRate, Observed, Verdict
from fairchecks._spec.rule import Rule
from fairchecks._util.arrays import has_any

RowsOfGaps = Mapping[Gaps, Sequence[GroupRate]]


class Segment(NamedTuple):
    """One population's verdict.

    Attributes:
        measured: Its figures.
        gaps: How they stand to the limit.
        verdict: The verdict.
        reason: Why that is inconclusive.
        cause: The facts behind that, unless the gaps tell them. With a failure, a further fault.
        is_broken: Whether the population is unfit to judge, whatever its gaps.
    """

    measured: Measured
    gaps: list[Gaps]
    verdict: Verdict
    reason: Reason | None = None
    cause: Note | None = None
    is_broken: bool = False


@dataclass(frozen=True)
class Judgement:
    """How a check's figures stand to its tolerance. Bounds are worked out only once they are read.

    Attributes:
        measurement: The figures.
        segments: Each segment's verdict.
        worst: The segment that decides.
    """

    measurement: Measurement
    segments: list[Segment]
    worst: Segment

    @property
    def rule(self) -> Rule:
        """The check."""
        return self.measurement.rule

    @property
    def verdict(self) -> Verdict:
        """The verdict."""
        return self.worst.verdict

    @property
    def reason(self) -> Reason | None:
        """Why it is inconclusive."""
        return self.worst.reason

    @property
    def is_unfit(self) -> bool:
        """Whether the table is broken in a way that more rows would not lift."""
        return is_unfit(self.reason)

    @property
    def blocking(self) -> bool:
        """Whether it stops the pipeline."""
        return self.verdict != "pass" and blocks(self.rule, self.reason)

    @property
    def table_size(self) -> float:
        """The rows of the whole table or, with `count`, the people whom they stand for."""
        cells = self.measurement.table.cells
        return float((cells.unfiltered or cells).people.sum())

    @cached_property
    def gap(self) -> float | None:
        """The worst observed gap."""
        return figures.worst_gap(self.rule, [gaps for each in self.segments for gaps in each.gaps])

    @cached_property
    def observed(self) -> Observed:
        """The same with its bounds."""
        return figures.observed(self.rule, [gaps for each in self.segments for gaps in each.gaps])

    @cached_property
    def groups(self) -> tuple[GroupRate, ...]:
        """A row for each segment, contrast and group, in that order."""
        return tuple(chain.from_iterable(self.rows_of_gaps.values()))

    @cached_property
    def rows_of_gaps(self) -> RowsOfGaps:
        """Each contrast's rows."""
        return {
            gaps: figures.group_rates(self.rule, segment.measured.population, gaps)
            for segment in self.segments
            for gaps in segment.gaps
        }

    @cached_property
    def findings(self) -> list[Finding]:
        """In a search, the worst few subgroups of the segment that decides."""
        if not (self.rule.subgroups and self.verdict == "fail"):
            return []
        population = self.worst.measured.population
        return find_worst(self.rule, population, self.worst.gaps, len(self.segments))

    @cached_property
    def excluded(self) -> tuple[Exclusion, ...]:
        """Everyone who was left out."""
        return tuple(left for each in self.segments for left in each.measured.population.excluded)


def is_unfit(reason: Reason | None) -> bool:
    """Whether a reason is a fault of the table, which more rows would not lift."""
    return reason not in (None, Reason.WEAK_PROXY, *WARNABLE)


def is_excused(rule: Rule, reason: Reason | None) -> bool:
    """Whether the check asks for an inconclusive verdict with this reason to be let through."""
    return reason in WARNABLE and rule.on_inconclusive == "warn"


def blocks(rule: Rule, reason: Reason | None) -> bool:
    """Whether a verdict that is no pass stops the pipeline. A failure has no reason."""
    return rule.severity == "critical" and not is_excused(rule, reason)


def judge(measurement: Measurement) -> Judgement:
    """Judge each segment. The worst one decides."""
    rule, measured = measurement
    segments = [
        _segment(rule, each, gaps_of(rule, each.contrasts, len(measured))) for each in measured
    ]
    worst = max(segments, key=lambda each: _badness(rule, each)) if segments[1:] else segments[0]
    return Judgement(measurement, segments, worst)


def _segment(rule: Rule, measured: Measured, gaps: list[Gaps]) -> Segment:
    """A pass needs a sound table, and gaps that are all shown to be within the limit."""
    if broken := broken_table(rule, measured.population):
        return Segment(measured, gaps, "inconclusive", *broken, is_broken=True)
    unmet = unmet_condition(rule, measured.population)
    constant = constant_outcome(rule, measured.population)
    if any(has_any(each.failing) for each in gaps):
        fault = unmet or constant
        return Segment(measured, gaps, "fail", cause=fault.note if fault else None)
    if found := unmet or measured.inconclusive or _too_imprecise(gaps) or constant:
        return Segment(measured, gaps, "inconclusive", *found)
    if any(has_any(each.undefined) or not len(each.observed.gap) for each in gaps):
        return Segment(measured, gaps, "inconclusive", Reason.UNDEFINED_METRIC)
    if any(each.is_between for each in gaps):
        return Segment(measured, gaps, "inconclusive", Reason.WEAK_PROXY)
    if any(has_any(each.unsettled) for each in gaps):
        return Segment(measured, gaps, "inconclusive", Reason.TOO_FEW_ROWS)
    return Segment(measured, gaps, "pass")


def _too_imprecise(gaps: list[Gaps]) -> Inconclusive | None:
    """Find binning or rounding that could hide a failure."""
    for each in gaps:
        if note := each.imprecision or (Note(About.LARGE_MEANS) if each.is_blurred else None):
            return Inconclusive(Reason.CROWDED_SCORES, note)
    return None


def _badness(rule: Rule, segment: Segment) -> tuple[int, float]:
    """Order segments: failures, then broken ones, then the unsure, and wider gaps first."""
    ranks = {"fail": 3, "inconclusive": 1 if segment.reason in WARNABLE else 2, "pass": 0}
    gap = figures.worst_gap(rule, segment.gaps) or 0
    return ranks[segment.verdict], -gap if rule.is_floor else gap

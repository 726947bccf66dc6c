"""The rules of the verdict."""

from __future__ import annotations

from collections.abc import Callable
from itertools import chain
from typing import Any, NamedTuple

from fairchecks._evaluate import figures
from fairchecks._evaluate.cautions import cautions
from fairchecks._evaluate.contrasts import Obstacle
from fairchecks._evaluate.gaps import DEFAULT_CONFIDENCE, Gaps
from fairchecks._evaluate.measures import measure
from fairchecks._evaluate.messages import Explainer
from fairchecks._evaluate.obstacles import WARNABLE, broken_table, constant_outcome
from fairchecks._evaluate.population import Population, read_populations
from fairchecks._evaluate.table import read_table
from fairchecks._report import Result
from fairchecks._report.result import Verdict
from fairchecks._report.words import segment_name
from fairchecks._spec.rule import Rule
from fairchecks._stats.arms import has_any
from fairchecks._tally.plan import need
from fairchecks._tally.tally import Tally
from fairchecks._text import counted

_MOST_NOTES = 8
_BLURRED = Obstacle(
    "crowded_scores",
    "The means are so large beside the limit that rounding could hide a gap. Subtract a constant "
    "from the scores.",
)


class _Decision(NamedTuple):
    verdict: Verdict
    reason: str | None
    # Worded on demand, since only the worst segment's message is shown.
    message: Callable[[Explainer], str]


class Ruling(NamedTuple):
    """A check's verdict, with the worst observed gap."""

    verdict: Verdict
    reason: str | None
    blocking: bool
    gap: float | None


class _Segment:
    """One population, measured and judged."""

    def __init__(self, rule: Rule, population: Population, segments: int) -> None:
        self.population = population
        self.measured = measure(rule, population)
        peers = segments * len(self.measured.contrasts)
        self.gaps = [Gaps(rule, contrast, peers) for contrast in self.measured.contrasts]
        self.decision = self._decide(rule)

    def _decide(self, rule: Rule) -> _Decision:
        """A pass is what remains when nothing stands against it."""
        if broken := broken_table(rule, self.population):
            return _Decision(
                "inconclusive", broken.reason, lambda words: f"{broken.message} {words.widest()}"
            )
        constant = constant_outcome(rule, self.population)
        if any(has_any(each.failing) for each in self.gaps):
            also = constant.message if constant else ""
            return _Decision("fail", None, lambda words: f"{words.failure()} {also}")
        blurred = _BLURRED if any(each.is_blurred for each in self.gaps) else None
        if obstacle := self.measured.doubt or blurred or constant:
            return _Decision("inconclusive", obstacle.reason, lambda _: obstacle.message)
        if any(has_any(each.undefined) or not len(each.observed.gap) for each in self.gaps):
            return _Decision("inconclusive", "undefined_metric", Explainer.undefined)
        if any(has_any(each.unsettled) for each in self.gaps):
            return _Decision("inconclusive", "too_few_rows", Explainer.too_few_rows)
        return _Decision("pass", None, Explainer.success)

    def badness(self, rule: Rule) -> tuple[int, float]:
        """Order segments: failures, then broken ones, then the unsure, and wider gaps first."""
        verdict, reason, _ = self.decision
        rank = {"fail": 3, "inconclusive": 1 if reason in WARNABLE else 2, "pass": 0}[verdict]
        return rank, (figures.worst_gap(rule, self.gaps) or 0) * (-1 if rule.is_ratio else 1)


def _segments(rule: Rule, populations: list[Population]) -> tuple[list[_Segment], _Segment]:
    """Judge each segment, and find the worst one, which decides."""
    segments = [_Segment(rule, each, len(populations)) for each in populations]
    if len(segments) == 1:
        return segments, segments[0]
    return segments, max(segments, key=lambda segment: segment.badness(rule))


def _blocks(rule: Rule, decision: _Decision) -> bool:
    excused = decision.reason in WARNABLE and rule.on_inconclusive == "warn"
    return decision.verdict != "pass" and not excused and rule.severity == "critical"


def rule_on(rule: Rule, populations: list[Population]) -> Ruling:
    """Give the verdict of `judge`, with no words, and with bounds only where they decide."""
    segments, worst = _segments(rule, populations)
    verdict, reason, _ = worst.decision
    gap = figures.worst_gap(rule, [gaps for each in segments for gaps in each.gaps])
    return Ruling(verdict, reason, _blocks(rule, worst.decision), gap)


def judge(rule: Rule, tally: Tally) -> Result:
    """Give one check's result."""
    table = read_table(rule, tally._cells(need(rule), rule.name))
    populations = read_populations(rule, table)
    segments, worst = _segments(rule, populations)
    verdict, reason, _ = worst.decision
    observed = in_worst = figures.observed(rule, worst.gaps)
    if len(segments) > 1:
        observed = figures.observed(rule, [gaps for each in segments for gaps in each.gaps])
    size = float(table.cells.people.sum()) if rule.count else tally.rows
    words = Explainer(rule, worst.population.ids, worst.gaps, in_worst, size)
    return Result(
        name=rule.name,
        criterion=rule.check.criterion,
        by=rule.by,
        verdict=verdict,
        blocking=_blocks(rule, worst.decision),
        reason=reason,
        message=_message(worst, segments, words),
        severity=rule.severity,
        limit={rule.limit_option: rule.limit},
        confidence=rule.confidence or DEFAULT_CONFIDENCE,
        decided_by="observed" if rule.confidence is None else "bounds",
        observed=observed,
        groups=tuple(
            chain.from_iterable(
                figures.group_rates(rule, each.population, gaps)
                for each in segments
                for gaps in each.gaps
            )
        ),
        excluded=tuple(left for each in populations for left in each.excluded),
        notes=(*table.notes, *cautions(rule, table), *_notes(worst, segments)),
        check=rule.check.to_dict(),
        tables=_tables(rule, segments),
    )


def _message(worst: _Segment, segments: list[_Segment], words: Explainer) -> str:
    message = f"{worst.decision.message(words).strip()} {worst.measured.lead}".strip()
    if worst.population.segment is None:
        return message
    unpassed = sum(each.decision.verdict != "pass" for each in segments)
    count = counted(len(segments), "segment")
    lead = f"Of {count}, {unpassed:,} did not pass" if unpassed else f"Each of {count} passed"
    unsure = [each for each in segments if not all(gaps.is_sure for gaps in each.gaps)]
    if unsure and not unpassed:
        lead += f", but in {len(unsure):,} the data are too few to be sure"
    return f"{lead}. The worst is {segment_name(worst.population.segment)}. {message}"


def _notes(worst: _Segment, segments: list[_Segment]) -> list[str]:
    """Give the worst segment's notes, and then a few of the others'."""
    if worst.population.segment is None:
        return worst.measured.notes
    notes = [
        f"{segment_name(each.population.segment or {})}: {note}"
        for each in sorted(segments, key=lambda each: each is not worst)
        for note in each.measured.notes
    ]
    more = [f"{counted(len(notes) - _MOST_NOTES, 'more note')} on other segments."]
    return notes[:_MOST_NOTES] + more * (len(notes) > _MOST_NOTES)


def _tables(rule: Rule, segments: list[_Segment]) -> dict[str, tuple[dict[str, Any], ...]]:
    tables: dict[str, list[dict[str, Any]]] = {}
    for each in segments:
        place = {} if each.population.segment is None else {"segment": each.population.segment}
        if place:
            verdict, reason, _ = each.decision
            value = figures.worst_gap(rule, each.gaps)
            summary = {"verdict": verdict, "reason": reason, "value": value}
            tables.setdefault("segments", []).append(place | summary)
        for title, rows in each.measured.details.items():
            tables.setdefault(title, []).extend(place | figures.strict(row) for row in rows)
    return {title: tuple(rows) for title, rows in tables.items()}

"""No worse than before: the verdict on how a check's gaps grew since its baseline."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from fairchecks._evaluate.figures import strict
from fairchecks._evaluate.obstacles import WARNABLE
from fairchecks._evaluate.revising import revise
from fairchecks._evaluate.vanished import find_vanished
from fairchecks._evaluate.verdict import judge
from fairchecks._evaluate.worsening import Change, changes
from fairchecks._report import Result, words
from fairchecks._report.result import Verdict
from fairchecks._spec.metrics import ALL_METRICS
from fairchecks._spec.rule import Rule
from fairchecks._stats.arms import UNBOUNDED
from fairchecks._tally.tally import Tally
from fairchecks._text import counted, quote, series
from fairchecks.errors import DataError

_SLACK = 1e-12
# With any other reason, a result's gaps are those of a broken table.
_USABLE = (None, "too_few_rows", "undefined_metric")


def is_usable(result: Result) -> bool:
    """Whether a result can be a baseline. A constant score has real errors, though no other gap."""
    metrics = [ALL_METRICS[row.metric] for row in result.groups[:1]]
    has_errors = any(metric.form and metric.needs_label for metric in metrics)
    is_sound = result.reason in _USABLE or (has_errors and result.reason == "constant_prediction")
    return is_sound and result.observed.value is not None


def against_baseline(rule: Rule, tally: Tally, result: Result, earlier: Result | None) -> Result:
    """Hold the gaps to `max_worsening` too. A tolerance, where there is one, holds as before."""
    allowed = rule.max_worsening or 0
    if not rule.has_tolerance:
        result = replace(result, limit={"max_worsening": allowed})
    if result.reason is not None and result.reason not in WARNABLE:
        return result
    if earlier is None:
        earlier = judge(rule.before or rule, tally)
        if not is_usable(earlier):
            if result.reason not in _USABLE or result.observed.value is None:
                return result
            raise DataError(f"The baseline of {quote(rule.name)} has no gap. {earlier.message}")
        if earlier.excluded != result.excluded:
            lines = words.exclusions(earlier.excluded)
            result = replace(result, notes=(*result.notes, *(f"Baseline: {x}" for x in lines)))
    lost, rare = find_vanished(rule, tally, result, earlier)
    if rare:
        note = f"Compared in the baseline but not here, as chance can explain: {series(rare)}."
        result = replace(result, notes=(*result.notes, note))
    if lost:
        why = (
            f"The baseline compares {series(lost)}, which the table all but lacks, or has only "
            "with missing values. A gap that loses its group only seems to close. If that is "
            "right, make a new baseline."
        )
        return revise(rule, result, "inconclusive", "absent_group", why)
    found = list(changes(rule, tally, result, earlier))
    return _judge(rule, result, found) if found else result


def _verdict(rule: Rule, change: Change) -> Verdict:
    allowed = (rule.max_worsening or 0) + _SLACK * max(1.0, abs(change.now))
    if rule.confidence is None:
        return "fail" if change.growth > allowed else "pass"
    return (
        "fail" if change.lower > allowed else "pass" if change.upper <= allowed else "inconclusive"
    )


def _judge(rule: Rule, result: Result, found: list[Change]) -> Result:
    order = ("fail", "inconclusive", "pass")
    found.sort(key=lambda change: (order.index(_verdict(rule, change)), -change.growth))
    verdicts = {id(change.row): _verdict(rule, change) for change in found}
    verdict = _verdict(rule, found[0])
    groups = tuple(
        replace(row, verdict=min(row.verdict, verdicts.get(id(row), "pass"), key=order.index))
        for row in result.groups
    )
    tables = {**result.tables, "worsening": tuple(_row(rule, change) for change in found)}
    notes = result.notes
    if new := [words.group_name(change.row.group.values()) for change in found if change.is_new]:
        names = series(list(dict.fromkeys(new)), most=5)
        notes += (f"Held to the baseline's widest gap, for want of their own: {names}.",)
    result = replace(result, groups=groups, tables=tables, notes=notes)
    sentence = _sentence(rule, found, verdict)
    if order.index(verdict) >= order.index(result.verdict):
        if result.verdict == "fail" and verdict == "pass":
            sentence += f" To allow the gap as it is, add a waiver or remove {rule.limit_option}."
        parts = (
            (sentence, result.message) if result.verdict == "pass" else (result.message, sentence)
        )
        return replace(result, message=" ".join(parts))
    if result.verdict != "pass":
        sentence += f" {result.message}"
    return revise(rule, result, verdict, None if verdict == "fail" else "too_few_rows", sentence)


def _row(rule: Rule, change: Change) -> dict[str, Any]:
    row = change.row
    place = {"segment": row.segment} if rule.per else {}
    figures = {
        "baseline_gap": abs(change.before),
        "gap": abs(change.now),
        "worsening": change.growth,
        "lower": change.lower if abs(change.lower) < UNBOUNDED / 10 else None,
        "upper": change.upper if abs(change.upper) < UNBOUNDED / 10 else None,
        "verdict": _verdict(rule, change),
    }
    place |= {"group": row.group} | ({"against": change.other.group} if change.other else {})
    of_class = {"positive": row.positive} if rule.classes else {}
    return place | {"metric": row.metric} | of_class | strict(figures)


def _sentence(rule: Rule, found: list[Change], verdict: Verdict) -> str:
    worst, allowed = found[0], rule.max_worsening or 0
    row, metric = worst.row, ALL_METRICS[worst.row.metric].words
    subject = metric if rule.is_level else f"{rule.gap_name} in {metric}"
    subject += "" if row.positive is None else f" of the class {quote(row.positive)}"
    who = words.group_name(row.group.values())
    who += f" ({words.count(row)})"
    who += f" against {words.group_name(worst.other.group.values())}" if worst.other else ""
    who += f" in {words.segment_name(row.segment)}" if row.segment else ""
    if verdict == "pass" and worst.growth <= _SLACK:
        lead = "No gap is wider than in the baseline."
    else:
        way = "worse" if worst.growth > 0 else "better"
        place = "over" if worst.growth > allowed + _SLACK else "within"
        lead = (
            f"The {subject} for {who} went from "
            f"{words.figure(abs(worst.before))} in the baseline to {words.figure(abs(worst.now))}: "
            f"{way} by {words.figure(abs(worst.growth), allowed)}, {place} the {allowed:.10g} that "
            "max_worsening allows."
        )
    if (others := sum(_verdict(rule, change) == "fail" for change in found) - 1) > 0:
        lead += f" {counted(others, 'more gap grew', 'more gaps grew')} too much."
    if verdict == "inconclusive":
        return f"Too few rows to decide, here or in the baseline. {lead}"
    if verdict == "fail" and all(change.lower <= allowed for change in found):
        return f"{lead} Chance could explain this. Set confidence to fail only on firm evidence."
    if verdict == "pass" and any(change.upper > allowed + _SLACK for change in found):
        return f"{lead} The data are too few to be sure that no gap grew by more."
    return lead

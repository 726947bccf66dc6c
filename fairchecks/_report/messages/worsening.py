"""The sentences about how gaps changed since a baseline."""

from __future__ import annotations

from fairchecks._judge.over_time.baseline import Comparison
from fairchecks._judge.over_time.worsening import SLACK, Change
from fairchecks._metrics.registry import ALL_METRICS
from fairchecks._report.messages import words
from fairchecks._spec.rule import Rule
from fairchecks._util.text import counted


def worsening(rule: Rule, baseline: Comparison) -> str:
    """Describe the worst change, and say how sure the verdict on it is."""
    (worst, verdict), allowed = baseline.changes[0], rule.max_worsening or 0
    changes = [change for change, _ in baseline.changes]
    is_same = verdict == "pass" and worst.growth <= SLACK
    lead = "No gap is wider than in the baseline." if is_same else _change(rule, worst, allowed)
    if (others := sum(each == "fail" for _, each in baseline.changes) - 1) > 0:
        lead += f" {counted(others, 'more gap grew', 'more gaps grew')} too much."
    if verdict == "inconclusive":
        return f"Too few rows to decide, here or in the baseline. {lead}"
    if verdict == "fail" and all(change.lower <= allowed for change in changes):
        doubt = "Chance could explain this."
        if worst.lower > 0:
            doubt = "It did grow, but whether by more than is allowed is not certain."
        return f"{lead} {doubt} Set confidence to fail only on firm evidence."
    if verdict == "pass" and any(change.upper > allowed + SLACK for change in changes):
        return f"{lead} The data are too few to be sure that no gap grew by more."
    if verdict == "pass" and baseline.is_paired:
        most = words.figure(max(0, *(change.upper for change in changes)), allowed)
        sure = words.level(rule.confidence or 0)
        return f"{lead} With {sure} confidence from paired bounds, no gap grew by over {most}."
    return lead


def _change(rule: Rule, change: Change, allowed: float) -> str:
    row = change.row
    subject = words.subject(ALL_METRICS[row.metric].display_name, row.positive)
    subject = subject if rule.is_level else f"{rule.gap_name} in {subject}"
    who = f"{words.group_name(row.group.values())} ({words.count(row)})"
    who += f" against {words.group_name(change.other.group.values())}" if change.other else ""
    who += f" in {words.segment_name(row.segment)}" if row.segment else ""
    way = "worse" if change.growth > 0 else "better"
    place = "over" if change.growth > allowed + SLACK else "within"
    return (
        f"The {subject} for {who} went from {words.figure(abs(change.before))} in the baseline to "
        f"{words.figure(abs(change.now))}: {way} by {words.figure(abs(change.growth), allowed)}, "
        f"{place} the {allowed:.10g} that max_worsening allows."
    )

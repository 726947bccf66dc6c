"""A check over the partitions of a window, each judged by itself."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from fairchecks._evaluate.newest import find_fault
from fairchecks._evaluate.obstacles import WARNABLE
from fairchecks._evaluate.revising import is_excused, revise
from fairchecks._evaluate.verdict import judge
from fairchecks._report import Observed, Result
from fairchecks._spec.rule import Rule
from fairchecks._tally.tally import Tally, Window
from fairchecks._text import quote
from fairchecks.errors import DataError


def with_trend(rule: Rule, window: Window, result: Result) -> Result:
    """Add the table `trend`. Sound earlier partitions must not carry a broken newest one."""
    rows = tuple(_row(rule, name, tally) for name, tally in window._each)
    result = replace(result, tables={**result.tables, "trend": rows})
    if result.reason is not None and result.reason not in WARNABLE:
        return result  # the whole window is broken, which says more
    name, newest = next((name, tally) for name, tally in reversed(window._each) if tally)
    if (fault := find_fault(rule, window, newest)) is None:
        return result
    lead = f"The newest partition, {quote(name)}, looks broken. {fault.message} Mend it, and rerun."
    if result.verdict == "fail" and is_excused(rule, fault.reason):
        return replace(result, message=f"{result.message} {lead}")
    why = f"{lead} Of the whole window: {result.message}"
    return revise(rule, result, "inconclusive", fault.reason, why)


def _row(rule: Rule, name: str, tally: Tally | None) -> dict[str, Any]:
    observed, verdict = Observed(), "missing"
    if tally is not None:
        try:
            result = judge(rule, tally)
            observed, verdict = result.observed, result.verdict
        except DataError:  # the sum was read, so this is a value that one small partition lacks
            verdict = "inconclusive"
    return {
        "partition": name,
        "rows": None if tally is None else tally.rows,
        "value": observed.value,
        "lower": observed.lower,
        "upper": observed.upper,
        "verdict": verdict if rule.has_tolerance or verdict != "pass" else "measured",
    }

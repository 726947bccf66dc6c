"""A check over the partitions of a window, each judged by itself."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace
from typing import Any

from fairchecks._evaluate.newest import find_fault
from fairchecks._evaluate.obstacles import WARNABLE
from fairchecks._evaluate.outcomes import AbsentValueError
from fairchecks._evaluate.partitions import naming, of_partition
from fairchecks._evaluate.revising import is_excused, revise
from fairchecks._evaluate.verdict import judge
from fairchecks._report import Observed, Result
from fairchecks._spec.rule import Rule
from fairchecks._tally.tally import Tally, Window
from fairchecks._text import quote


def trend_of(rule: Rule, window: Window) -> tuple[dict[str, Any], ...]:
    """Give each partition's own gap, bounds and verdict."""
    return tuple(_row(rule, name, tally) for name, tally in window._each)


def with_newest(rule: Rule, window: Window, result: Result) -> tuple[Result, bool]:
    """Keep sound earlier partitions from carrying a broken newest one, and say if it is broken."""
    if result.reason is not None and result.reason not in WARNABLE:
        return result, True  # the whole window is, which says more
    name, newest = next((name, tally) for name, tally in reversed(window._each) if tally)
    with naming(name):
        fault = find_fault(of_partition(rule), window, newest)
    if fault is None:
        return result, False
    lead = f"The newest partition, {quote(name)}, looks broken. {fault.message} Mend it, and rerun."
    if result.verdict == "fail" and is_excused(rule, fault.reason):
        return replace(result, message=f"{result.message} {lead}"), True
    why = f"{lead} Of the whole window: {result.message}"
    return revise(rule, result, "inconclusive", fault.reason, why), True


def _row(rule: Rule, name: str, tally: Tally | None) -> dict[str, Any]:
    observed, verdict = Observed(), "missing" if tally is None else "inconclusive"
    if tally is not None:
        with naming(name), suppress(AbsentValueError):
            result = judge(of_partition(rule), tally)
            observed, verdict = result.observed, result.verdict
    return {
        "partition": name,
        "rows": None if tally is None else tally.rows,
        "value": observed.value,
        "lower": observed.lower,
        "upper": observed.upper,
        "verdict": verdict if rule.has_tolerance or verdict != "pass" else "measured",
    }

"""Gives a result another verdict."""

from __future__ import annotations

from dataclasses import replace

from fairchecks._evaluate.obstacles import WARNABLE
from fairchecks._report import Result
from fairchecks._report.result import Verdict
from fairchecks._spec.rule import Rule


def is_excused(rule: Rule, reason: str | None) -> bool:
    """Whether the check asks for an inconclusive verdict with this reason to be let through."""
    return reason in WARNABLE and rule.on_inconclusive == "warn"


def revise(rule: Rule, result: Result, verdict: Verdict, reason: str | None, why: str) -> Result:
    """Replace a verdict with one that is no pass. What blocked before still blocks."""
    blocking = result.blocking or (rule.severity == "critical" and not is_excused(rule, reason))
    return replace(result, verdict=verdict, reason=reason, message=why, blocking=blocking)

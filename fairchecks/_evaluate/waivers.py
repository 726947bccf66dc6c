"""Whether a waiver lets a check through."""

from __future__ import annotations

import datetime as dt
from dataclasses import replace

from fairchecks._evaluate.revising import is_excused
from fairchecks._evaluate.verdict import judge
from fairchecks._report import Result, Waiver
from fairchecks._spec.rule import NO_LIMIT, Rule
from fairchecks._spec.waivers import Leave
from fairchecks._tally.tally import Tally

_MOST_TELLING_FIRST = ("applied", "unneeded", "void", "exceeded", "expired")


def today() -> dt.date:
    """Give the day by which waivers expire. It is never a partition's, which a backfill rewinds."""
    return dt.datetime.now(dt.UTC).date()


def with_waiver(rule: Rule, tally: Tally, result: Result, is_broken: bool) -> Result:
    """Record the waiver that matters most, and stop blocking if it applies. The verdict stays."""
    latest_first = sorted(rule.waivers, key=lambda leave: leave.expires, reverse=True)
    waiver = min(
        (_weigh(rule, tally, result, leave, is_broken) for leave in latest_first),
        key=lambda waiver: _MOST_TELLING_FIRST.index(waiver.state),
    )
    return replace(result, waiver=waiver, blocking=result.blocking and not waiver.applied)


def _weigh(rule: Rule, tally: Tally, result: Result, leave: Leave, is_broken: bool) -> Waiver:
    waiver = Waiver(leave.owner, leave.reason, leave.expires.isoformat(), leave.ceiling, "applied")
    if today() > leave.expires:
        return replace(waiver, state="expired")
    if result.verdict == "pass":
        return replace(waiver, state="unneeded")
    # Too few rows is covered, or a gap near the limit would block where a wider one does not.
    if is_broken or result.reason not in (None, "too_few_rows"):
        return replace(waiver, state="void")
    # A failure outranks other faults, so these show only once the limit is out of the way.
    unlimited = judge(replace(rule, limit=0 if rule.is_ratio else NO_LIMIT, confidence=None), tally)
    if not _is_let_through(rule, unlimited):
        return replace(waiver, state="void")
    is_covered = (
        _is_within(rule, tally, leave.ceiling) if leave.ceiling else _is_no_worse(rule, result)
    )
    return waiver if is_covered else replace(waiver, state="exceeded")


def _is_within(rule: Rule, tally: Tally, ceiling: float) -> bool:
    """The observed gap must meet a ceiling, and so must its bound where the check demands proof."""
    levels = {None, rule.confidence}
    return all(
        _is_let_through(rule, judge(replace(rule, limit=ceiling, confidence=level), tally))
        for level in levels
    )


def _is_no_worse(rule: Rule, result: Result) -> bool:
    """With no ceiling, a waiver of the tolerance leaves `max_worsening` as the only guard."""
    allowed = ("pass", "inconclusive") if is_excused(rule, "too_few_rows") else ("pass",)
    rows = result.tables.get("worsening", ()) if rule.has_tolerance else ()
    return all(row["verdict"] in allowed for row in rows)


def _is_let_through(rule: Rule, result: Result) -> bool:
    """Whether every segment passes, or lacks only the evidence that the check does not demand."""
    whole = {"verdict": result.verdict, "reason": result.reason}
    return all(
        each["verdict"] == "pass"
        or (
            each["reason"] in ("too_few_rows", "undefined_metric")
            and is_excused(rule, each["reason"])
        )
        for each in result.tables.get("segments", [whole])
    )

"""Applies a check's waivers, which may stop it from blocking and never change its verdict."""

from __future__ import annotations

import datetime as dt
from dataclasses import replace

from fairchecks._judge.verdict import Outcome, is_excused, judge_again
from fairchecks._notes import Reason
from fairchecks._records import Waiver, WaiverState
from fairchecks._spec.rule import WaiverTerms

_MOST_TELLING_FIRST = ("applied", "unneeded", "void", "exceeded", "expired")


def today() -> dt.date:
    """Return the day by which waivers expire. Never a partition's, which a backfill rewinds."""
    return dt.datetime.now(dt.UTC).date()


def with_waiver(outcome: Outcome) -> Outcome:
    """Add the waiver that matters most. It may stop the check from blocking. The verdict stays."""
    latest_first = sorted(outcome.rule.waivers, key=lambda terms: terms.expires, reverse=True)
    waivers = [
        Waiver(terms.owner, terms.reason, terms.expires.isoformat(), terms.ceiling, state)
        for terms in latest_first
        for state in [_state_of_waiver(terms, outcome)]
    ]
    waiver = min(waivers, key=lambda waiver: _MOST_TELLING_FIRST.index(waiver.state))
    return replace(outcome, waiver=waiver, blocking=outcome.blocking and not waiver.applied)


def _state_of_waiver(terms: WaiverTerms, outcome: Outcome) -> WaiverState:
    if today() > terms.expires:
        return "expired"
    if outcome.verdict == "pass":
        return "unneeded"
    # A lack of evidence is covered, or a gap near the limit would block where a wider one does not.
    is_about_gap = outcome.reason in (None, Reason.TOO_FEW_ROWS, Reason.WEAK_PROXY)
    # A failure outranks other faults, so these show only once the limit is out of the way.
    if outcome.faulty or not is_about_gap or not _meets(outcome, None, None):
        return "void"
    if any(_is_beyond(part, terms.ceiling) for part in outcome.stretches if part.has_failed):
        return "exceeded"
    return "applied" if _is_covered(outcome, terms.ceiling) else "exceeded"


def _is_covered(outcome: Outcome, ceiling: float | None) -> bool:
    rule = outcome.rule
    if ceiling:  # the observed gap must meet it, and so must its bound where the check wants proof
        return all(_meets(outcome, ceiling, confidence) for confidence in {None, rule.confidence})
    # With no ceiling, a waiver of the limit leaves `max_worsening` as the only guard.
    worsening = outcome.baseline.verdict if outcome.baseline and rule.limit.is_set else "pass"
    return worsening == "pass" or (worsening != "fail" and is_excused(rule, Reason.TOO_FEW_ROWS))


def _is_beyond(stretch: Outcome, ceiling: float | None) -> bool:
    """Whether a window's newest partitions are proved to break what a waiver covers."""
    limit = stretch.rule.limit
    if ceiling:
        return judge_again(stretch, limit.at(ceiling), stretch.confidence).verdict == "fail"
    return stretch.has_worsened and limit.is_set


def _meets(outcome: Outcome, limit: float | None, confidence: float | None) -> bool:
    """Whether every segment passes a limit, or lacks only evidence that the check does not want."""
    rule, lack_of_evidence = outcome.rule, (Reason.TOO_FEW_ROWS, Reason.UNDEFINED_METRIC)
    return all(
        segment.verdict == "pass"
        or (segment.reason in lack_of_evidence and is_excused(rule, segment.reason))
        for segment in judge_again(outcome, rule.limit.at(limit), confidence).segments
    )

"""Whether a waiver lets a check through."""

from __future__ import annotations

import datetime as dt
from collections.abc import Sequence
from typing import Literal

from fairchecks._judge.over_time.baseline import Comparison
from fairchecks._judge.over_time.stretches import Stretch
from fairchecks._judge.verdict import Judgement, is_excused, judge
from fairchecks._notes import Reason
from fairchecks._options.waivers import WaiverTerms
from fairchecks._records import Waiver
from fairchecks._spec.rule import NO_LIMIT, Rule

_MOST_TELLING_FIRST = ("applied", "unneeded", "void", "exceeded", "expired")


def today() -> dt.date:
    """Return the day by which waivers expire. Never a partition's, which a backfill rewinds."""
    return dt.datetime.now(dt.UTC).date()


def choose_waiver(
    judgement: Judgement,
    baseline: Comparison | None,
    stretches: Sequence[Stretch],
    has_passed: bool,
    is_void: bool,
) -> Waiver:
    """Return the check's waiver that matters most, with what it does. The verdict stays."""

    def state(terms: WaiverTerms) -> Literal["applied", "unneeded", "expired", "exceeded", "void"]:
        if today() > terms.expires:
            return "expired"
        if has_passed:
            return "unneeded"
        # A failure outranks other faults, so these show only once the limit is out of the way.
        if is_void or not _meets(judgement, _no_limit(judgement.rule), None):
            return "void"
        if any(_is_beyond(each, terms.ceiling) for each in stretches if each.has_failed):
            return "exceeded"
        return "applied" if _is_covered(judgement, baseline, terms.ceiling) else "exceeded"

    waivers = (
        Waiver(terms.owner, terms.reason, terms.expires.isoformat(), terms.ceiling, state(terms))
        for terms in sorted(judgement.rule.waivers, key=lambda terms: terms.expires, reverse=True)
    )
    return min(waivers, key=lambda waiver: _MOST_TELLING_FIRST.index(waiver.state))


def _no_limit(rule: Rule) -> float:
    return 0 if rule.is_ratio else -NO_LIMIT if rule.is_floor else NO_LIMIT


def _is_covered(judgement: Judgement, baseline: Comparison | None, ceiling: float | None) -> bool:
    rule = judgement.rule
    if ceiling:  # the observed gap must meet it, and so must its bound where the check wants proof
        return all(_meets(judgement, ceiling, level) for level in {None, rule.confidence})
    # With no ceiling, a waiver of the tolerance leaves `max_worsening` as the only guard.
    worsening = baseline.verdict if baseline and rule.has_tolerance else "pass"
    return worsening == "pass" or (worsening != "fail" and is_excused(rule, Reason.TOO_FEW_ROWS))


def _is_beyond(stretch: Stretch, ceiling: float | None) -> bool:
    """Whether a window's newest partitions are proved to break what a waiver covers."""
    if ceiling:
        return judge(stretch.judgement.measurement.under(limit=ceiling)).verdict == "fail"
    return stretch.is_worse and stretch.judgement.rule.has_tolerance


def _meets(judgement: Judgement, limit: float, confidence: float | None) -> bool:
    """Whether every segment passes a limit, or lacks only evidence that the check does not want."""
    lacking = (Reason.TOO_FEW_ROWS, Reason.UNDEFINED_METRIC)
    return all(
        each.verdict == "pass"
        or (each.reason in lacking and is_excused(judgement.rule, each.reason))
        for each in judge(judgement.measurement.under(limit=limit, confidence=confidence)).segments
    )

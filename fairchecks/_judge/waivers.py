"""Applies a check's waivers, which may stop it from blocking and never change its verdict.

A waiver with `groups` or `segments` covers only the gaps that harm those groups, in those segments.
Several may share the work, and the check is let through once each gap has one that covers it.
"""

from __future__ import annotations

import datetime as dt
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from typing import NamedTuple

from fairchecks._judge.baseline import Change
from fairchecks._judge.comparisons import Comparisons
from fairchecks._judge.verdict import Outcome, is_excused, judge_again
from fairchecks._notes import Reason
from fairchecks._people import GroupId
from fairchecks._records import GroupRate, Waiver, WaiverState
from fairchecks._spec.rule import Rule, WaiverTerms
from fairchecks._spec.waivers import WARNING_DAYS
from fairchecks._util.arrays import Flags
from fairchecks._util.text import match_key

_MOST_TELLING_FIRST = ("applied", "unneeded", "void", "exceeded", "uncovered", "expired")
# What reports call a missing value, and so how a waiver lists it.
_MISSING = "(missing)"


def today() -> dt.date:
    """Return the day by which waivers expire. Never a partition's, which a backfill rewinds."""
    return dt.datetime.now(dt.UTC).date()


def with_waiver(outcome: Outcome) -> Outcome:
    """Add the waiver that matters most. It may stop the check from blocking. The verdict stays."""
    day = today()
    latest_first = sorted(outcome.rule.waivers, key=lambda terms: terms.expires, reverse=True)
    states = {terms: _state_alone(terms, outcome, day) for terms in latest_first}
    if "uncovered" in states.values() and "applied" not in states.values():
        states |= _states_together([terms for terms in states if day <= terms.expires], outcome)
        # They let the check through only until the first of them expires.
        needed = [terms for terms in reversed(states) if states[terms] == "applied"]
    else:
        needed = []
    shown = needed or [min(states, key=lambda terms: _MOST_TELLING_FIRST.index(states[terms]))]
    waiver, *others = (_record(terms, states[terms], day) for terms in shown)
    blocking = outcome.blocking and not waiver.applied
    return replace(outcome, waiver=waiver, other_waivers=tuple(others), blocking=blocking)


def _record(terms: WaiverTerms, state: WaiverState, day: dt.date) -> Waiver:
    days_left = (terms.expires - day).days
    return Waiver(
        owner=terms.owner,
        reason=terms.reason,
        expires=terms.expires.isoformat(),
        ceiling=terms.ceiling,
        state=state,
        groups=terms.groups,
        segments=terms.segments,
        days_left=days_left if 0 <= days_left <= WARNING_DAYS else None,
    )


def _state_alone(terms: WaiverTerms, outcome: Outcome, day: dt.date) -> WaiverState:
    if day > terms.expires:
        return "expired"
    if outcome.verdict == "pass":
        return "unneeded"
    # A lack of evidence is covered, or a gap near the limit would block where a wider one does not.
    is_about_gap = outcome.reason in (None, Reason.TOO_FEW_ROWS, Reason.WEAK_PROXY)
    # A failure outranks other faults, so these show only once the limit is out of the way.
    baseline = outcome.baseline
    is_faulty = outcome.faulty or (baseline and (baseline.is_crowded or baseline.lost))
    if is_faulty or not is_about_gap or not _meets(outcome, None, None):
        return "void"
    if terms.groups or terms.segments:
        return "uncovered"  # until `_states_together` finds otherwise
    if any(_is_beyond(part, terms.ceiling) for part in outcome.stretches if part.has_failed):
        return "exceeded"
    return "applied" if _is_covered(outcome, terms.ceiling) else "exceeded"


def _is_covered(outcome: Outcome, ceiling: float | None) -> bool:
    rule = outcome.rule
    if ceiling is not None:
        # The observed gap must meet it, and so must its bound where the check wants proof.
        return all(_meets(outcome, ceiling, confidence) for confidence in {None, rule.confidence})
    # With no ceiling, a waiver of the limit leaves `max_worsening` as the only guard.
    worsening = outcome.baseline.verdict if outcome.baseline and rule.limit.is_set else "pass"
    return worsening == "pass" or (worsening != "fail" and is_excused(rule, Reason.TOO_FEW_ROWS))


def _is_beyond(stretch: Outcome, ceiling: float | None) -> bool:
    """Whether a window's newest partitions are proved to break what a waiver covers."""
    limit = stretch.rule.limit
    if ceiling is not None:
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


# Waivers for some groups or segments


class _Place(NamedTuple):
    """A segment, and a group that is harmed in it. The group is None where that is not known."""

    segment: GroupId
    group: GroupId | None


def _states_together(
    waivers: Sequence[WaiverTerms], outcome: Outcome
) -> dict[WaiverTerms, WaiverState]:
    """Find a waiver for each gap that blocks, in the whole table and in each stretch that fails."""
    rule, parts = outcome.rule, [outcome, *(part for part in outcome.stretches if part.has_failed)]
    listed = {
        terms: [{_key(rule, name) for name in names} for names in (terms.segments, terms.groups)]
        for terms in waivers
    }

    def is_listed(place: _Place, terms: WaiverTerms) -> bool:
        segments, groups = listed[terms]
        return (not segments or place.segment in segments) and (not groups or place.group in groups)

    @cache
    def beyond(part: int, ceiling: float | None) -> set[_Place]:
        is_whole = part == 0
        if ceiling is None:
            return _worsened(parts[part], is_whole) if rule.limit.is_set else set()
        levels = {None, rule.confidence} if is_whole else {parts[part].confidence}
        judged = (judge_again(parts[part], rule.limit.at(ceiling), level) for level in levels)
        return {place for again in judged for place in _outside(again, is_whole)}

    needed, is_exceeded = set(), False
    for position, part in enumerate(parts):
        for place in _outside(part, position == 0) | _worsened(part, position == 0):
            if not (candidates := [terms for terms in waivers if is_listed(place, terms)]):
                return {}
            covering = [t for t in candidates if place not in beyond(position, t.ceiling)]
            needed |= set(covering[:1])
            is_exceeded |= not covering
    if is_exceeded:
        return dict.fromkeys(waivers, "exceeded")
    if not needed:
        return {} if outcome.blocking else dict.fromkeys(waivers, "unneeded")
    return dict.fromkeys(needed, "applied")


def _key(rule: Rule, values: GroupId) -> GroupId:
    return tuple(match_key(value or _MISSING, exact=rule.exact_groups) for value in values)


def _places(table: Comparisons, harmed: Sequence[GroupRate | None]) -> Iterator[_Place]:
    segment = _key(table.rule, tuple((table.segment or {}).values()))
    for row in harmed:
        yield _Place(segment, _key(table.rule, tuple(row.group.values())) if row else None)


def _outside(outcome: Outcome, needs_proof: bool) -> set[_Place]:
    """Say whom the gaps harm that break the limit or, with `needs_proof`, that prevent a pass."""
    places: set[_Place] = set()
    for table in outcome.comparisons:
        is_blocking = (table.fails | _is_unproved(table)) if needs_proof else table.fails
        if _is_own_figure(table):
            groups = table.owner[is_blocking].tolist()
        elif table.harmed_end:
            sides = table.low if table.harmed_end == "low" else table.high
            groups = table.group_of[sides[is_blocking]].tolist()
        else:
            places.update(_places(table, [None] * bool(is_blocking.any())))
            continue
        for group in set(groups):
            harmed = [table.rows[group]] if group >= 0 else _harmed_in_pool(table)
            places.update(_places(table, harmed))
    return places


def _is_own_figure(table: Comparisons) -> bool:
    """Whether each group is held to a figure that the suite gives, and to no other people."""
    counterpart = table.metric.counterpart
    return table.limit.is_level or bool(counterpart and counterpart.is_given)


def _is_unproved(table: Comparisons) -> Flags:
    """Say which comparisons would prevent a pass, once those that fail are out of the way."""
    is_unproved = table.is_outside_for_pass
    if not is_excused(table.rule, Reason.TOO_FEW_ROWS):
        is_unproved = is_unproved | table.is_unsettled
    if table.imprecision:
        value, error = table.sides.value, table.sides.error
        widest = table.limit.gap((value + error)[table.high], (value - error)[table.low])
        return is_unproved | (widest > table.limit.threshold)
    return is_unproved | (table.hidden_gap is not None)


def _is_on_harmed_side(table: Comparisons, row: GroupRate) -> bool:
    return bool(row.difference and (row.difference < 0) == (table.harmed_end == "low"))


def _harmed_in_pool(table: Comparisons) -> Sequence[GroupRate | None]:
    """Where a pool such as the rest is harmed, so is each group that is worse off than its own."""
    return [row for row in table.rows if _is_on_harmed_side(table, row)] or [None]


def _worsened(outcome: Outcome, needs_proof: bool) -> set[_Place]:
    """Say whom the gaps harm that grew too much or, with `needs_proof`, that may have."""
    needs_proof &= not is_excused(outcome.rule, Reason.TOO_FEW_ROWS)
    table_of = {id(row): table for table in outcome.comparisons for row in table.rows}
    return {
        place
        for change in (outcome.baseline.changes if outcome.baseline else ())
        if change.verdict == "fail" or (needs_proof and change.verdict != "pass")
        for table in [table_of[id(change.row)]]
        for place in _places(table, _harmed_by(change, table))
    }


def _harmed_by(change: Change, table: Comparisons) -> Sequence[GroupRate | None]:
    rule, row = table.rule, change.row
    if _is_own_figure(table):
        return [row]
    if table.harmed_end is None:
        return [None]
    if not rule.is_among_all_pairs:
        if _is_on_harmed_side(table, row):
            return [row]
        if rule.reference:  # which alone answers for no comparison
            return [other for group, other in enumerate(table.rows) if group not in table.owner]
        return _harmed_in_pool(table)
    if table.harmed_end == "low":
        return [row]
    # A change names only the gap of its low group that grew most. Any that is wide enough may have
    # grown too much.
    is_wide = table.gap - table.limit.no_gap > (rule.max_worsening or 0)
    is_of_row = table.group_of[table.low] == table.rows.index(row)
    above = [table.rows[group] for group in table.group_of[table.high[is_wide & is_of_row]]]
    return [*above, change.other] if change.other else above or [None]

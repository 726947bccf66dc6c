"""Finds the check that a waiver is for, and refuses one that would mean nothing there."""

from __future__ import annotations

import datetime as dt
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from fairchecks._spec.check import Check
from fairchecks._spec.options import LIMITS
from fairchecks._spec.rule import Rule, WaiverTerms
from fairchecks._util.text import printable, quote, series
from fairchecks.errors import SpecError


def owner_of(waiver: Mapping[str, Any], names: Sequence[str]) -> str:
    """Return the name of the check that a suite's waiver is for."""
    name = waiver.get("check")
    if name in names:
        return str(name)
    problem = "It names no check" if name is None else f"No check is named {quote(name)}"
    # In full, since a name must be copied exactly.
    listing = series([f"'{printable(known)}'" for known in names], last="or", most=20)
    raise SpecError(f"{problem}. Set check to {listing}, or give a check that name.")


def check_waiver(rule: Rule, waiver: Mapping[str, Any]) -> None:
    """Refuse a waiver for another check, or with a ceiling that would mean nothing."""
    if waiver.get("check", rule.name) != rule.name:
        raise SpecError(
            f"A waiver on {quote(rule.name)} names the check {quote(waiver['check'])}. "
            "Leave check out, or move the waiver to the suite."
        )
    option = rule.limit.option
    if wrong := [name for name in LIMITS if name in waiver and name != option]:
        raise SpecError(f"The check's limit is {option}, so write that in place of {wrong[0]}.")
    if (ceiling := waiver.get(option)) is None:
        return
    if rule.limit.is_set and rule.limit.allows(ceiling):
        raise SpecError(
            f"The waiver's {option} of {ceiling:g} allows no more than the check's own "
            f"{rule.limit.value:g}. Set it to the widest gap that the waiver should let through."
        )
    if ceiling >= 1 and rule.metric.is_bounded:
        raise SpecError(f"No gap exceeds the waiver's {option} of {ceiling:g}. Write 25% as 0.25.")


def with_waivers(rule: Rule, waivers: Sequence[Mapping[str, Any]]) -> Rule:
    """Put waivers on a rule and on its check, which then carries them through any entry point."""
    if not waivers:
        return rule
    terms = [{key: value for key, value in waiver.items() if key != "check"} for waiver in waivers]
    granted = [
        WaiverTerms(
            term["owner"],
            term["reason"],
            dt.date.fromisoformat(term["expires"]),
            term.get(rule.limit.option),
        )
        for term in terms
    ]
    check = Check.from_dict(rule.check.to_dict() | {"waivers": terms})
    return replace(rule, check=check, waivers=tuple(granted))

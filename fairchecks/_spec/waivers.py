"""Finds the check that a waiver is for, and refuses one that would mean nothing there."""

from __future__ import annotations

import datetime as dt
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from fairchecks._spec.check import Check
from fairchecks._spec.options import LIMITS
from fairchecks._spec.rule import Rule, WaiverTerms
from fairchecks._util.text import counted, plain_texts, printable, quote, series
from fairchecks.errors import SpecError

# People are told so many days before a waiver expires.
WARNING_DAYS = 14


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
    """Refuse a waiver for another check, or with terms that would mean nothing."""
    if waiver.get("check", rule.name) != rule.name:
        raise SpecError(
            f"A waiver on {quote(rule.name)} names the check {quote(waiver['check'])}. "
            "Leave check out, or move the waiver to the suite."
        )
    _check_places(rule, waiver)
    _check_ceiling(rule, waiver)


def _check_places(rule: Rule, waiver: Mapping[str, Any]) -> None:
    if "segments" in waiver and not rule.per:
        raise SpecError("The waiver lists segments, but the check has no per. Leave segments out.")
    if "groups" in waiver and rule.subgroups:
        raise SpecError("A search of subgroups has no groups to list. Leave groups out.")
    if "groups" in waiver and not knows_harm(rule):
        can_tell = not rule.classes and all(
            metric.harmed_end("positive") for metric in rule.metrics
        )
        fix = "Set favorable to the decision that is good for a person, or leave"
        raise SpecError(
            "The waiver's groups are those that a gap may harm, and this check does not know "
            f"which end of a gap is harmed. {fix if can_tell else 'Leave'} groups out."
        )
    for key, option, columns in (
        ("groups", "by", rule.group_columns),
        ("segments", "per", rule.per),
    ):
        for values in _listed(waiver, key):
            if len(values) != len(columns):
                raise SpecError(
                    f"An entry of the waiver's {key} has {counted(len(values), 'value')}, but "
                    f"{option} has {counted(len(columns), 'column')}. Write each entry as a list "
                    f"of one value for each column, in the order of {option}."
                )


def knows_harm(rule: Rule) -> bool:
    """Whether a check can tell which groups a failure harms.

    Where each group has a figure of its own to meet, they are the groups that miss it.
    """
    counterpart = rule.metric.counterpart
    if rule.limit.is_level or (counterpart and counterpart.is_given):
        return True
    return all(metric.harmed_end(rule.favorable) for metric in rule.metrics)


def _listed(waiver: Mapping[str, Any], key: str) -> tuple[tuple[str, ...], ...]:
    return tuple(map(plain_texts, waiver.get(key, ())))


def _check_ceiling(rule: Rule, waiver: Mapping[str, Any]) -> None:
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
    if option == "min_value" and ceiling <= rule.metric.span[0]:
        raise SpecError(
            f"No {rule.metric.display_name} is under the waiver's min_value of {ceiling:g}. Set it "
            "to the lowest figure that the waiver should let through, or leave it out."
        )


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
            _listed(term, "groups"),
            _listed(term, "segments"),
        )
        for term in terms
    ]
    check = Check.from_dict(rule.check.to_dict() | {"waivers": terms})
    return replace(rule, check=check, waivers=tuple(granted))

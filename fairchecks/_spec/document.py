"""A suite as plain data: the mapping that YAML and JSON hold, its JSON Schema, and its rules."""

from __future__ import annotations

import datetime as dt
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from numbers import Real
from typing import Any

from fairchecks._metrics import own
from fairchecks._metrics.registry import METRICS
from fairchecks._spec.check import (
    CHECK_KEYS,
    CRITERIA,
    Check,
    check_criterion,
    check_option,
    read_metric,
    takes,
)
from fairchecks._spec.options import (
    ALTERNATIVES,
    LIMITS,
    OPTIONS,
    read_option,
    read_options,
    unknown_key,
)
from fairchecks._spec.resolve import (
    BASELINES,
    NEEDING_A_COLUMN,
    is_positive_idle,
    resolve,
    without_column,
    without_groups,
)
from fairchecks._spec.rule import Rule
from fairchecks._spec.waivers import check_waiver, owner_of, with_waivers
from fairchecks._util.text import plain_text, quote
from fairchecks.errors import SpecError

FORMAT_VERSION = 1
SUITE_KEYS = ("version", "about", "checks", *OPTIONS)
# Stored suites may hold any other limit that none of their checks takes, so must still open.
_NEEDING_A_CHECK = ("min_value", "max_value", "shares", "relevance")

# The keys and list positions that lead from the top of a document to a place in it.
Place = tuple[str | int, ...]


@contextmanager
def _at(*place: str | int, prefix: str = "") -> Iterator[None]:
    """Attach to a fault its `place`, which a reader of files can turn into a line and column."""
    try:
        yield
    except SpecError as error:
        placed = SpecError(f"{prefix}{error}")
        vars(placed)["place"] = (*place, *getattr(error, "place", ()))
        raise placed from None


def read_document(data: object) -> tuple[list[Check], dict[str, Any]]:
    """Return the checks and the further arguments in a suite's mapping."""
    if not isinstance(data, Mapping):
        content = "nothing" if data is None else f"a {type(data).__name__}"
        raise SpecError(f"A suite is a mapping with a list under 'checks', but this is {content}.")
    with _at("version"):
        _check_version(data.get("version", FORMAT_VERSION))
    if "criterion" in data and "checks" not in data:
        with _at("criterion"):
            raise SpecError("This is one check, not a suite. Put it in a list under 'checks'.")
    _check_keys(data, SUITE_KEYS)
    with _at("checks"):
        entries = data.get("checks") or []
        if not isinstance(entries, list | tuple):
            raise SpecError("checks must be a list. Begin each check with '- criterion:'.")
    checks = []
    for index, entry in enumerate(entries):
        with _at("checks", index):
            checks.append(_read_check(entry))
    with _at("about"):
        about = read_about(data.get("about"))
    return checks, read_options({key: data[key] for key in data if key in OPTIONS}) | {
        "about": about
    }


def _check_version(version: object) -> None:
    if isinstance(version, bool) or not isinstance(version, int) or version < 1:
        raise SpecError(f"version must be {FORMAT_VERSION}, not {quote(version)}.")
    if version > FORMAT_VERSION:
        raise SpecError(
            f"This suite has version {version}, and this release reads up to version "
            f"{FORMAT_VERSION}. Upgrade fairchecks."
        )


def _check_keys(data: Mapping[Any, Any], known: Sequence[str]) -> None:
    for key, value in data.items():
        with _at(key):
            if key not in known:
                raise SpecError(unknown_key(str(key), known))
            if key in OPTIONS:
                read_option(key, value)


def _read_check(entry: Any) -> Check:
    if isinstance(entry, Mapping) and "criterion" in entry:
        with _at("criterion"):
            check_criterion(entry["criterion"])
    if isinstance(entry, Mapping):
        _check_keys(entry, CHECK_KEYS)
        if "criterion" in entry:
            with _at("metric"):
                metric = read_metric(entry["criterion"], entry.get("metric"))
            for key in (key for key in entry if key in OPTIONS):
                with _at(key):
                    check_option(entry["criterion"], metric, key, read_option(key, entry[key]))
    return Check.from_dict(entry)


def resolve_all(checks: Sequence[Check], shared: Mapping[str, Any]) -> tuple[Rule, ...]:
    """Turn a suite's checks into rules with names of their own."""
    if not checks:
        with _at("checks"):
            raise SpecError("The suite has no checks, so it could not fail. Add at least one.")
    rules: dict[str, Rule] = {}
    _refuse_idle_nulls(shared, {})
    for index, check in enumerate(checks):
        if not isinstance(check, Check):
            raise SpecError(
                f"Check {index + 1} is a {type(check).__name__}. Make it with a constructor, "
                "such as fairchecks.demographic_parity(by=...)."
            )
        with _at("checks", index, prefix=f"Check {index + 1} ({check.criterion}): "):
            _refuse_idle_nulls(check._options, shared)
            rule = resolve(check, shared)
            if rule.name in rules:
                raise SpecError(
                    f"Check {list(rules).index(rule.name) + 1} has the same name, "
                    f"{quote(rule.name)}. Remove one, or set name on one of them."
                )
        rules[rule.name] = rule
    _refuse_idle_options(checks, [*rules.values()], shared)
    rules |= _without_idle_positive(checks, rules, shared)
    if objection := _idle_limit(checks, [*rules.values()], shared):
        rules = {name: replace(rule, objection=objection) for name, rule in rules.items()}
    return _waived(rules, shared.get("waivers") or ())


def _without_idle_positive(
    checks: Sequence[Check], rules: Mapping[str, Rule], shared: Mapping[str, Any]
) -> dict[str, Rule]:
    """Where some check uses the suite's `positive`, keep it from those with no column for it."""
    inheriting = [
        (check, rule)
        for check, rule in zip(checks, rules.values(), strict=True)
        if "positive" in rule.check._options and "positive" not in check._options
    ]
    idle = [(check, rule) for check, rule in inheriting if is_positive_idle(rule.check._options)]
    if len(idle) == len(inheriting):
        return {}
    return {rule.name: resolve(check, {**shared, "positive": None}) for check, rule in idle}


def _idle_limit(
    checks: Sequence[Check], rules: Sequence[Rule], shared: Mapping[str, Any]
) -> str | None:
    """Find a limit of the suite that looks as if it held, while no check has one of its kind."""
    for option in (name for name in LIMITS if shared.get(name) is not None):
        if _inherit(checks, option) and not any(option in rule.check._options for rule in rules):
            return (
                f"The suite's {option} has no effect, as each check has a limit of another kind. "
                f"Remove `{option}` from the suite, or add a check that takes it."
            )
    return None


def _refuse_idle_options(
    checks: Sequence[Check], rules: Sequence[Rule], shared: Mapping[str, Any]
) -> None:
    """Refuse an option of the suite that has no effect on any of its checks."""
    for option in BASELINES:
        if shared.get(option) is not None and all(rule.max_worsening is None for rule in rules):
            with _at(option):
                raise SpecError(f"{option} has no effect without max_worsening. Set that too.")
    has_cutoff = [rule for rule in rules if "baseline_cutoff" in rule.check._options]
    if has_cutoff and not any(rule.decision for rule in has_cutoff):
        raise SpecError("baseline_cutoff has no effect on checks of the score itself. Remove it.")
    for option in NEEDING_A_COLUMN:
        is_used = any(option in rule.check._options for rule in rules)
        if shared.get(option) is not None and not is_used and _inherit(checks, option):
            with _at(option):
                raise SpecError(without_column(option))
    is_delayed = any(rule.label_delay_days is not None for rule in rules)
    if shared.get("label_delay_days") and not is_delayed and _inherit(checks, "label_delay_days"):
        with _at("label_delay_days"):
            raise SpecError("label_delay_days has no effect, as no check reads a label. Remove it.")
    for option in (name for name in _NEEDING_A_CHECK if shared.get(name) is not None):
        if not any(takes(check.criterion, check._metric, option) for check in checks):
            with _at(option):
                raise SpecError(
                    f"{option} has no effect, as no check of this suite takes it. Remove it, or "
                    "add a check that does."
                )
    if shared.get("probabilities") and not any(rule.probabilities for rule in rules):
        with _at("probabilities"):
            raise SpecError(
                "probabilities has no effect, as every check has its own by. Remove one."
            )
    split_by = {c for rule in rules for c in (*rule.by, *rule.within, *rule.per)}
    for column in (
        c for c, entry in (shared.get("recode") or {}).items() if entry and c not in split_by
    ):
        with _at("recode", column):
            raise SpecError(without_groups(column, split_by))


def _refuse_idle_nulls(options: Mapping[str, Any], shared: Mapping[str, Any]) -> None:
    """Refuse a column with no entry, as an unset template variable leaves, unless it undoes one."""
    for option in (name for name, value in options.items() if value and OPTIONS[name].is_by_column):
        for column, entry in options[option].items():
            if entry is None and column not in (shared.get(option) or ()):
                raise SpecError(
                    f"{option} has nothing for {quote(column)}. Fill it in or remove it: a null "
                    "only takes the suite's entry for that column away from a check."
                )


def _inherit(checks: Sequence[Check], option: str) -> bool:
    return any(option not in check._options for check in checks)


def _waived(rules: Mapping[str, Rule], shared: Sequence[Mapping[str, Any]]) -> tuple[Rule, ...]:
    """Give each rule its own waivers, and those of the suite that name it."""
    waivers_by_check = {
        name: list(rule.check._options.get("waivers", ())) for name, rule in rules.items()
    }
    for index, (name, waivers) in enumerate(waivers_by_check.items()):
        for position, waiver in enumerate(waivers):
            with _at("checks", index, "waivers", position, prefix=f"Check {index + 1}: "):
                check_waiver(rules[name], waiver)
    for position, waiver in enumerate(shared):
        with _at("waivers", position, prefix=f"Waiver {position + 1}: "):
            name = owner_of(waiver, list(rules))
            check_waiver(rules[name], waiver)
        waivers_by_check[name].append(waiver)
    return tuple(with_waivers(rule, waivers_by_check[name]) for name, rule in rules.items())


AboutEntries = Mapping[str, str | float | dt.date]

_ABOUT_SCHEMA = {
    "description": "What reports say of the run, such as the model and the reason for the limits.",
    "type": ["object", "null"],
    "additionalProperties": {"type": ["string", "number", "boolean"]},
}


def read_about(about: object) -> dict[str, str]:
    """Check the entries, and return them as text."""
    if not isinstance(about, Mapping | None):
        raise SpecError(f"about must be a mapping, as in {{model: v12}}, not {quote(about)}.")
    for name, value in (about or {}).items():
        if not (isinstance(name, str) and name.strip()):
            raise SpecError(f"Each name in about must be text, not {quote(name)}.")
        if not (isinstance(value, str | Real | dt.date) and (plain_text(value) or "").strip()):
            raise SpecError(
                f"{quote(name)} in about must be text, a number or a date, not {quote(value)}."
            )
    return {str(plain_text(name)): str(plain_text(value)) for name, value in (about or {}).items()}


def suite_schema() -> dict[str, Any]:
    """Describe the keys and the kinds of their values. The loader checks how they fit together."""
    definitions = {
        name: {"description": option.meaning, "anyOf": [option.kind.schema, {"type": "null"}]}
        | ({} if option.default is None else {"default": option.default})
        for name, option in OPTIONS.items()
    }
    options = {name: {"$ref": f"#/definitions/{name}"} for name in OPTIONS}
    not_both = [
        {
            "not": {
                "required": list(pair),
                "properties": {name: {"not": {"type": "null"}} for name in pair},
            }
        }
        for pair in ALTERNATIVES
    ]
    check = {
        "type": "object",
        "required": ["criterion"],
        "properties": {
            "criterion": {"description": "What must be equal.", "enum": list(CRITERIA)},
            "metric": {
                "description": "The metric of a check of parity or performance.",
                "anyOf": [{"enum": list(METRICS)}, own.SCHEMA],
            },
            **options,
        },
        "additionalProperties": False,
        "allOf": not_both,
        "if": {
            "properties": {
                "criterion": {
                    "enum": [criterion for criterion in CRITERIA if not CRITERIA[criterion]]
                }
            }
        },
        "then": {"required": ["metric"]},
        "else": {"not": {"required": ["metric"]}},
    }
    return {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "fairchecks suite",
        "type": "object",
        "required": ["checks"],
        "properties": {
            "version": {"description": "The version of this format.", "const": FORMAT_VERSION},
            "about": _ABOUT_SCHEMA,
            "checks": {"type": "array", "minItems": 1, "items": check},
            **options,
        },
        "additionalProperties": False,
        "allOf": not_both,
        "definitions": definitions,
    }

"""Waivers: a named person's leave for a check to fail until a date."""

from __future__ import annotations

import datetime as dt
import re
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from fairchecks._spec import kinds
from fairchecks._spec.kinds import Kind, UnfitError
from fairchecks._text import did_you_mean, quote, series

# A ceiling bears the name of the limit that it stands in for, which says which way is worse.
CEILINGS = ("max_difference", "min_ratio", "max_error", "max_strength", "max_flip_rate")
_REQUIRED = ("owner", "reason", "expires")
_DAY = r"[0-9]{4}-[0-9]{2}-[0-9]{2}"


class Leave(NamedTuple):
    """A waiver of one rule. It holds through the day that it `expires`, in UTC."""

    owner: str
    reason: str
    expires: dt.date
    ceiling: float | None


def _words(value: Any) -> str:
    if not isinstance(value, str) or not value.strip():
        raise UnfitError
    return str(value)


def _day(value: Any) -> str:
    text = value.isoformat() if isinstance(value, dt.date) else value
    if not isinstance(text, str) or not re.fullmatch(_DAY, text):
        raise UnfitError
    try:
        return dt.date.fromisoformat(text).isoformat()
    except ValueError:
        raise UnfitError from None


_WORDS = Kind("text", _words, kinds.TEXT.schema)
_FIELDS = {
    "check": kinds.TEXT,
    "owner": _WORDS,
    "reason": _WORDS,
    "expires": Kind("a day such as 2027-03-31", _day, {"type": "string", "pattern": f"^{_DAY}$"}),
    **dict.fromkeys(CEILINGS, kinds.number("a number above 0", exclusiveMinimum=0)),
}


def _waiver(entry: Any) -> dict[str, Any]:
    if not isinstance(entry, Mapping):
        raise UnfitError(" Each waiver is a mapping.")
    for key in (key for key in entry if key not in _FIELDS):
        hint = did_you_mean(str(key), _FIELDS) or (
            " For a ceiling on the gap, use the name of the check's limit, such as max_difference."
        )
        raise UnfitError(f" A waiver has no key {quote(key)}.{hint}")
    if lacking := [key for key in _REQUIRED if entry.get(key) is None]:
        raise UnfitError(f" A waiver lacks {series(lacking)}.")
    read = {}
    for key in (key for key in _FIELDS if entry.get(key) is not None):
        try:
            read[key] = _FIELDS[key].read(entry[key])
        except UnfitError as hint:
            wanted = _FIELDS[key].wanted
            raise UnfitError(f" {key} must be {wanted}, not {quote(entry[key])}.{hint}") from None
    return read


def _waivers(entries: Any) -> tuple[dict[str, Any], ...]:
    if not isinstance(entries, Iterable) or isinstance(entries, str | Mapping):
        raise UnfitError(" In YAML, begin each with '- check:'.")
    return tuple(map(_waiver, entries))


WAIVERS = Kind(
    "a list of waivers, each with check, owner, reason and expires",
    _waivers,
    {
        "type": "array",
        "items": {
            "type": "object",
            "required": list(_REQUIRED),
            "properties": {key: kind.schema for key, kind in _FIELDS.items()},
            "additionalProperties": False,
        },
    },
)

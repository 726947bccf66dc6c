"""Waivers: a named person's permission for a check to fail until a date."""

from __future__ import annotations

import datetime as dt
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from fairchecks._options import kinds
from fairchecks._options.kinds import Kind, UnfitError
from fairchecks._util.text import did_you_mean, quote, series

_REQUIRED = ("owner", "reason", "expires")


class WaiverTerms(NamedTuple):
    """A waiver of one rule. It holds through the day that it `expires`, in UTC."""

    owner: str
    reason: str
    expires: dt.date
    ceiling: float | None


def _words(value: Any) -> str:
    if not isinstance(value, str) or not value.strip():
        raise UnfitError
    return str(value)


_WORDS = Kind("text", _words, kinds.TEXT.schema)
_FIELDS = {
    "check": kinds.TEXT,
    "owner": _WORDS,
    "reason": _WORDS,
    "expires": Kind(
        "a day such as 2027-03-31",
        kinds.iso_day,
        {"type": "string", "pattern": f"^{kinds.DAY_PATTERN}$"},
    ),
}
_CEILING = kinds.number("a number above 0", exclusiveMinimum=0)


def _waiver(entry: Any, fields: Mapping[str, Kind]) -> dict[str, Any]:
    if not isinstance(entry, Mapping):
        raise UnfitError(" Each waiver is a mapping.")
    for key in (key for key in entry if key not in fields):
        hint = did_you_mean(str(key), fields) or (
            " For a ceiling on the gap, use the name of the check's limit, such as max_difference."
        )
        raise UnfitError(f" A waiver has no key {quote(key)}.{hint}")
    if lacking := [key for key in _REQUIRED if entry.get(key) is None]:
        raise UnfitError(f" A waiver lacks {series(lacking)}.")
    given = (key for key in fields if entry.get(key) is not None)
    return {key: fields[key].read_key(key, entry[key]) for key in given}


def waivers_kind(limits: Iterable[str]) -> Kind:
    """Return the kind of a list of waivers. A ceiling bears the name of the limit it replaces."""
    fields = _FIELDS | dict.fromkeys(limits, _CEILING)

    def read(entries: Any) -> tuple[dict[str, Any], ...]:
        if not isinstance(entries, Iterable) or isinstance(entries, str | Mapping):
            raise UnfitError(" In YAML, begin each with '- check:'.")
        return tuple(_waiver(entry, fields) for entry in entries)

    item = {
        "type": "object",
        "required": list(_REQUIRED),
        "properties": {key: kind.schema for key, kind in fields.items()},
        "additionalProperties": False,
    }
    wanted = "a list of waivers, each with check, owner, reason and expires"
    return Kind(wanted, read, {"type": "array", "items": item})

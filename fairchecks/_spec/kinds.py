"""The kinds of value that an option can take: how each is read, and its JSON Schema."""

from __future__ import annotations

import datetime as dt
import enum
import math
import operator
import os
import re
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence, Set
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal
from numbers import Real
from typing import Any, Literal

from fairchecks._util.caps import EXACT_BELOW
from fairchecks._util.text import (
    as_number,
    did_you_mean,
    match_key,
    nested_items,
    plain_text,
    quote,
    quote_all,
)
from fairchecks.errors import SpecError

DAY_PATTERN = "[0-9]{4}-[0-9]{2}-[0-9]{2}"


class UnfitError(Exception):
    """A value is not of the kind. The text, if any, is a further sentence with a space before."""


@dataclass(frozen=True)
class Kind:
    """A kind of value.

    Attributes:
        wanted: The end of the sentence "The option must be ...".
        read: Gives the value in its frozen, plain form, or raises `UnfitError`.
        schema: The JSON Schema of the value.
    """

    wanted: str
    read: Callable[[Any], Any]
    schema: Mapping[str, Any]

    def require(self, name: str, value: object) -> Any:
        """Read the value of an option or an argument, or say what it must be."""
        try:
            return self.read(value)
        except UnfitError as hint:
            raise SpecError(f"{name} must be {self.wanted}, not {quote(value)}.{hint}") from None

    def read_key(self, key: str, value: object) -> Any:
        """Read the value of a key inside an option, or say what it must be."""
        try:
            return self.read(value)
        except UnfitError as hint:
            raise UnfitError(f" {key} must be {self.wanted}, not {quote(value)}.{hint}") from None


def iso_day(value: Any) -> str:
    """Read a date, or a day in ISO 8601, as that text."""
    text = value.isoformat() if isinstance(value, dt.date) else value
    if not isinstance(text, str) or not re.fullmatch(DAY_PATTERN, text):
        raise UnfitError
    try:
        return dt.date.fromisoformat(text).isoformat()
    except ValueError:
        raise UnfitError from None


def _is_numpy(value: object, kind: str) -> bool:
    """NumPy is slow to import, and no value can be of its types until it has been."""
    return isinstance(value, getattr(sys.modules.get("numpy"), kind, ()))


def _is_list(value: object) -> bool:
    return isinstance(value, Iterable) and not isinstance(value, str | bytes | Mapping)


def read_each(read: Callable[[Any], Any], values: Any) -> tuple[Any, ...]:
    """Read each value of a list that is not empty."""
    if not _is_list(values):
        raise UnfitError
    items = [read(value) for value in values]
    if not items:
        raise UnfitError(" The list is empty.")
    return tuple(sorted(items, key=repr) if isinstance(values, Set) else items)


def _one_or_more(read: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """Read a value or a list of values. A list of one is the same as its value."""

    def read_any(value: Any) -> Any:
        items = read_each(read, value if _is_list(value) else [value])
        return items[0] if len(items) == 1 else items

    return read_any


def _or_list(schema: Mapping[str, Any]) -> Mapping[str, Any]:
    return {"anyOf": [schema, {"type": "array", "items": schema, "minItems": 1}]}


def _text(value: Any) -> str:
    if not isinstance(value, str):
        raise UnfitError(" Put it in quotes." if isinstance(value, Real) else "")
    if not value:
        raise UnfitError
    return str.__str__(value)


def _path(value: Any) -> str:
    if type(value).__name__ == "Report":
        raise UnfitError(" Save the report, or pass it as suite.evaluate(table, baseline=report).")
    return _text(os.fspath(value) if isinstance(value, os.PathLike) else value)


def _columns(value: Any) -> Any:
    columns = _one_or_more(_text)(value)
    if isinstance(columns, tuple) and len(set(columns)) < len(columns):
        raise UnfitError(" A column appears twice.")
    return columns


def _value(value: Any) -> str | bool | int | float:
    value = value.value if isinstance(value, enum.Enum) else value
    value = value.item() if _is_numpy(value, "generic") else value
    if isinstance(value, dt.date | dt.time | Decimal):
        value = plain_text(value)
    if not isinstance(value, str | bool | int | float):
        raise UnfitError
    if isinstance(value, float) and not math.isfinite(value):
        raise UnfitError
    if isinstance(value, str) and not value.strip():
        raise UnfitError(" A blank value counts as missing.")
    return value


def _flag(value: Any) -> bool:
    if not (isinstance(value, bool) or _is_numpy(value, "bool_")):
        raise UnfitError
    return bool(value)


def _meant_number(text: str) -> str:
    """Suggest the number that was meant by text such as 80%, 0,8 or a quoted 0.8."""
    meant = as_number(text.strip().removesuffix("%").strip().replace(",", "."))
    if meant is None:
        return ""
    return f" Write {plain_text(meant / 100 if '%' in text else meant)}, without quotes."


_COMPARISONS = {
    "minimum": operator.ge,
    "exclusiveMinimum": operator.gt,
    "maximum": operator.le,
    "exclusiveMaximum": operator.lt,
}


def number(wanted: str, *, whole: bool = False, share: bool = False, **limits: float) -> Kind:
    """A finite number within limits that are named as in JSON Schema."""

    def fits(value: float) -> bool:
        return all(_COMPARISONS[name](value, limit) for name, limit in limits.items())

    def read(value: Any) -> float:
        if isinstance(value, str):
            raise UnfitError(_meant_number(value))
        if isinstance(value, bool) or not isinstance(value, Real | Decimal):
            raise UnfitError
        try:
            # Through text, so that NumPy's float32 0.8 stays the 0.8 that the user wrote.
            as_float = float(str(value)) if _is_numpy(value, "floating") else float(value)
        except (OverflowError, ValueError):
            raise UnfitError from None
        if not math.isfinite(as_float) or (whole and not as_float.is_integer()):
            raise UnfitError
        if not fits(as_float):
            percent = share and as_float > 1 and fits(as_float / 100)
            raise UnfitError(f" For {as_float:g}%, write {as_float / 100:g}." if percent else "")
        return int(as_float) if as_float.is_integer() and abs(as_float) < 2**53 else as_float

    return Kind(wanted, read, {"type": "integer" if whole else "number", **limits})


def choice(*words: str) -> Kind:
    """One of a few words."""

    def read(value: Any) -> str:
        if not isinstance(value, str) or value not in words:
            raise UnfitError(did_you_mean(value, words) if isinstance(value, str) else "")
        return words[words.index(value)]

    return Kind(quote_all(words, last="or"), read, {"enum": list(words)})


_TEXT = {"type": "string", "minLength": 1}
_VALUE = {"type": ["string", "number", "boolean"]}
_values = _one_or_more(_value)

TEXT = Kind("text", _text, _TEXT)
DAY = Kind("a day such as 2027-03-31", iso_day, {"type": "string", "pattern": f"^{DAY_PATTERN}$"})
FLAG = Kind("true or false", _flag, {"type": "boolean"})
PATH = Kind("the path of a file", _path, _TEXT)
COLUMN = Kind("the name of a column", _text, _TEXT)
COLUMNS = Kind("the name of a column, or a list of names", _columns, _or_list(_TEXT))
VALUES = Kind("a value or a list of values", _values, _or_list(_VALUE))
GROUP = Kind("a group's value, or a list of one value for each column", _values, _or_list(_VALUE))
CLASSES = Kind(
    "'all' or a list of classes",
    lambda classes: (
        classes if isinstance(classes, str) and classes == "all" else read_each(_value, classes)
    ),
    {"anyOf": [{"const": "all"}, {"type": "array", "items": _VALUE, "minItems": 1}]},
)
GROUPS = Kind(
    "a list of groups",
    lambda groups: read_each(_values, groups),
    {"type": "array", "items": _or_list(_VALUE), "minItems": 1},
)


Side = Literal["at_least", "above", "below", "at_most"]
Cutoff = float | Mapping[str, float]

SIGNS: dict[Side, str] = {"at_least": ">=", "above": ">", "below": "<", "at_most": "<="}
_NUMBER = number("a number")


def _cutoff(value: Any) -> Any:
    if not isinstance(value, Mapping):
        return _NUMBER.read(value)
    if len(value) != 1 or (side := next(iter(value))) not in SIGNS:
        hint = did_you_mean(str(next(iter(value), "")), SIGNS) if len(value) == 1 else ""
        raise UnfitError(hint or f" Use one of {quote_all(SIGNS, last='or')}.")
    return {side: _NUMBER.read_key(side, value[side])}


CUTOFF = Kind(
    "a number, or a test such as {below: 0.3}",
    _cutoff,
    {
        "anyOf": [
            _NUMBER.schema,
            {
                "type": "object",
                "properties": dict.fromkeys(SIGNS, _NUMBER.schema),
                "additionalProperties": False,
                "minProperties": 1,
                "maxProperties": 1,
            },
        ]
    },
)


def side_and_number(cutoff: Any, side: Side = "at_least") -> tuple[Side, float]:
    """Return the side on which a score is positive, and the cutoff. A bare number has `side`."""
    return next(iter(cutoff.items())) if isinstance(cutoff, Mapping) else (side, cutoff)


LOWER_ENDS, UPPER_ENDS = ("at_least", "above"), ("below", "at_most")
# A band's number must fit a byte, beside the codes for what is in no band.
MOST_EDGES = 50


def _edge(value: Any) -> float | str:
    """Read a number, or a day as its ISO text."""
    text = plain_text(value) if isinstance(value, dt.date) else value
    if isinstance(text, str):
        with suppress(UnfitError):
            return iso_day(text)
        value = text if (number := as_number(text.strip())) is None else number
    edge: float = _NUMBER.read(value)
    if abs(edge) >= EXACT_BELOW:
        raise UnfitError(" From 2^53 on, numbers are not compared exactly. Scale the column down.")
    return edge


def _edges(values: Any) -> tuple[float | str, ...]:
    edges: Any = read_each(_edge, values)
    if len({isinstance(edge, str) for edge in edges}) > 1:
        raise UnfitError(" It mixes numbers and days.")
    if list(edges) != sorted(set(edges)):
        raise UnfitError(" Each must be above the one before.")
    if len(edges) > MOST_EDGES:
        raise UnfitError(f" There may be {MOST_EDGES} at most.")
    return tuple(edges)


def _merge(pools: Any) -> dict[str, Any]:
    if not isinstance(pools, Mapping) or not pools:
        raise UnfitError
    return {str(plain_text(VALUES.read(name))): _LIST.read(of) for name, of in pools.items()}


def _as_list(values: Any) -> tuple[Any, ...]:
    read = VALUES.read(values)
    return read if isinstance(read, tuple) else (read,)


def _mapping(fields: Mapping[str, Kind]) -> Mapping[str, Any]:
    properties = {name: kind.schema for name, kind in fields.items()}
    return {
        "type": "object",
        "properties": properties,
        "additionalProperties": False,
        "minProperties": 1,
    }


_LIST = Kind(VALUES.wanted, _as_list, VALUES.schema)
_EDGE = Kind("a number, or a day such as 2026-01-31", _edge, {"type": ["number", "string"]})
_TESTS = {**dict.fromkeys((*LOWER_ENDS, *UPPER_ENDS), _EDGE), "not": _LIST}
_RECODINGS = {
    "edges": Kind("a list of numbers or of days", _edges, {"type": "array", "items": _EDGE.schema}),
    "merge": Kind(
        "a mapping from each new group to its values",
        _merge,
        {"type": "object", "additionalProperties": _LIST.schema},
    ),
    "missing": _LIST,
}


def _fields(entry: Any, fields: Mapping[str, Kind]) -> dict[str, Any]:
    use = f" Use {quote_all(fields, last='or')}."
    if not isinstance(entry, Mapping) or not entry:
        raise UnfitError(use)
    for key in (key for key in entry if key not in fields):
        raise UnfitError(f" There is no key {quote(key)}.{did_you_mean(str(key), fields) or use}")
    return {key: kind.read_key(key, entry[key]) for key, kind in fields.items() if key in entry}


def _condition(entry: Any) -> Any:
    if not isinstance(entry, Mapping):
        return VALUES.read(entry)
    tests = _fields(entry, _TESTS)
    for pair in (pair for pair in (LOWER_ENDS, UPPER_ENDS) if tests.keys() >= set(pair)):
        raise UnfitError(f" Set only one of {quote_all(pair)}.")
    ends = [tests[name] for name in (*LOWER_ENDS, *UPPER_ENDS) if name in tests]
    if len(ends) == 2:
        if isinstance(ends[0], str) != isinstance(ends[1], str):
            raise UnfitError(" It mixes numbers and days.")
        is_point = ends[0] == ends[1] and tests.keys() >= {"at_least", "at_most"}
        if ends[0] >= ends[1] and not is_point:
            raise UnfitError(" No value lies in that range.")
    return tests


def _recoding(entry: Any) -> dict[str, Any]:
    read = _fields(entry, _RECODINGS)
    homes: dict[str, str | None] = {}
    pools = [(name, (name, *values)) for name, values in read.get("merge", {}).items()]
    for home, values in (*pools, (None, read.get("missing", ()))):
        for value in values:
            if homes.setdefault(match_key(str(plain_text(value))), home) != home:
                raise UnfitError(f" {quote(value)} is in two places. Keep one.")
    return read


def _by_column(wanted: str, read: Callable[[Any], Any], schema: Sequence[Any]) -> Kind:
    """A mapping from columns. A null takes away what the suite has for its column."""

    def read_all(given: Any) -> dict[str, Any]:
        if not isinstance(given, Mapping) or not given:
            raise UnfitError(" It is data, and no SQL or code." if isinstance(given, str) else "")
        by_column = {}
        for column, entry in given.items():
            try:
                by_column[COLUMN.read(column)] = None if entry is None else read(entry)
            except UnfitError as hint:
                raise UnfitError(f" See {quote(column)}.{hint}") from None
        return dict(sorted(by_column.items()))

    entries = {"anyOf": [*schema, {"type": "null"}]}
    return Kind(
        wanted, read_all, {"type": "object", "additionalProperties": entries, "minProperties": 1}
    )


WHERE = _by_column(
    "a mapping from each column to a value, a list, or a test such as {at_least: 18}",
    _condition,
    [VALUES.schema, _mapping(_TESTS)],
)
RECODE = _by_column(
    "a mapping from each column to its edges, merge or missing", _recoding, [_mapping(_RECODINGS)]
)


def _words(value: Any) -> str:
    if not isinstance(value, str) or not value.strip():
        raise UnfitError
    return str(value)


WORDS = Kind("text", _words, TEXT.schema)
_DECISIONS = {"positive": WORDS, "negative": WORDS}


def _decision_names(given: Any) -> dict[str, Any]:
    names = _fields(given, _DECISIONS)
    if len({*map(match_key, names.values())}) < len(_DECISIONS):
        raise UnfitError(" Give each of the two decisions a word of its own.")
    return names


DECISION_NAMES = Kind(
    "a mapping such as {positive: denied, negative: approved}",
    _decision_names,
    {**_mapping(_DECISIONS), "required": list(_DECISIONS)},
)


def _columns_by_group(given: Any) -> dict[str, str]:
    if not isinstance(given, Mapping) or not given:
        raise UnfitError
    read = {
        str(plain_text(VALUES.read([group]))): COLUMN.read_key(quote(group), column)
        for group, column in given.items()
    }
    if min(len({*map(match_key, read)}), len({*read.values()})) < len(given):
        raise UnfitError(" A group or a column appears twice.")
    return read


PROBABILITIES = Kind(
    "a mapping from each group to its column of probabilities",
    _columns_by_group,
    {"type": "object", "additionalProperties": COLUMN.schema},
)
_SHARE = number("above 0 and at most 1", share=True, exclusiveMinimum=0, maximum=1)
# Published shares are rounded, so they may add up to a little more than 1.
_MOST_IN_ALL = 1.02


def _nested_shares(shares: Any) -> dict[str, Any]:
    if not isinstance(shares, Mapping) or not shares:
        raise UnfitError
    read: dict[str, Any] = {}
    for group, share in shares.items():
        if isinstance(name := VALUES.read(group), tuple):
            raise UnfitError(" For several columns, nest one mapping in another.")
        try:
            read[str(plain_text(name))] = (
                _nested_shares(share) if isinstance(share, Mapping) else _SHARE.read(share)
            )
        except UnfitError as hint:
            raise UnfitError(f" See {quote(group)}.{hint}") from None
    if len(set(map(match_key, read))) < len(shares):
        raise UnfitError(" A group appears twice.")
    return read


def _shares(given: Any) -> dict[str, Any]:
    shares = _nested_shares(given)
    if (total := sum(share for _, share in nested_items(shares))) > _MOST_IN_ALL:
        raise UnfitError(f" They add up to {total:g}.")
    return shares


SHARES = Kind(
    "a mapping from each group to its share, above 0 and at most 1",
    _shares,
    {"type": "object", "additionalProperties": {"type": ["number", "object"]}},
)

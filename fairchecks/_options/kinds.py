"""The kinds of value that an option can take: how each is read, and its JSON Schema."""

from __future__ import annotations

import datetime as dt
import enum
import math
import operator
import os
import re
import sys
from collections.abc import Callable, Iterable, Mapping, Set
from dataclasses import dataclass
from decimal import Decimal
from numbers import Real
from typing import Any

from fairchecks._util.text import as_number, did_you_mean, plain_text, quote, quote_all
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


def each(read: Callable[[Any], Any], values: Any) -> tuple[Any, ...]:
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
        items = each(read, value if _is_list(value) else [value])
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
            found = float(str(value)) if _is_numpy(value, "floating") else float(value)
        except (OverflowError, ValueError):
            raise UnfitError from None
        if not math.isfinite(found) or (whole and not found.is_integer()):
            raise UnfitError
        if not fits(found):
            percent = share and found > 1 and fits(found / 100)
            raise UnfitError(f" For {found:g}%, write {found / 100:g}." if percent else "")
        return int(found) if found.is_integer() and abs(found) < 2**53 else found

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
FLAG = Kind("true or false", _flag, {"type": "boolean"})
PATH = Kind("the path of a file", _path, _TEXT)
COLUMN = Kind("the name of a column", _text, _TEXT)
COLUMNS = Kind("the name of a column, or a list of names", _columns, _or_list(_TEXT))
VALUES = Kind("a value or a list of values", _values, _or_list(_VALUE))
GROUP = Kind("a group's value, or a list of one value for each column", _values, _or_list(_VALUE))
CLASSES = Kind(
    "'all' or a list of classes",
    lambda classes: (
        classes if isinstance(classes, str) and classes == "all" else each(_value, classes)
    ),
    {"anyOf": [{"const": "all"}, {"type": "array", "items": _VALUE, "minItems": 1}]},
)
GROUPS = Kind(
    "a list of groups",
    lambda groups: each(_values, groups),
    {"type": "array", "items": _or_list(_VALUE), "minItems": 1},
)

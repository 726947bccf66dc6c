"""The shape of a report's JSON, taken from its classes' types: to read it, and to publish it."""

from __future__ import annotations

import datetime as dt
import inspect
import re
from collections.abc import Mapping
from dataclasses import MISSING, Field, fields, is_dataclass
from functools import cache
from types import NoneType, UnionType
from typing import Any, Literal, TypeVar, get_args, get_origin, get_type_hints

from fairchecks._text import quote

Built = TypeVar("Built")

_PLAIN = {str: "string", int: "integer", float: "number", bool: "boolean", NoneType: "null"}
_hints = cache(get_type_hints)


class ShapeError(ValueError):
    """A value is absent or of the wrong kind. The text says where."""


def _is_required(field: Field[Any]) -> bool:
    return field.default is MISSING and field.default_factory is MISSING


def build(cls: type[Built], data: object) -> Built:
    """Make a report, or a part of one. Keys that a later release added are passed over."""
    return _build(cls, data, "")  # type: ignore[no-any-return]


def _build(kind: Any, value: Any, place: str) -> Any:
    origin, inner = get_origin(kind), get_args(kind)
    if kind is Any or (origin is Literal and isinstance(value, str) and value in inner):
        return value
    if origin is UnionType:  # always of one type and None
        return None if value is None else _build(inner[0], value, place)
    if kind in _PLAIN and (type(value) is kind or (kind is float and type(value) is int)):
        if isinstance(value, str) or abs(value) < 1e308:
            return value
    elif kind is dt.datetime and isinstance(value, str):
        try:
            return dt.datetime.fromisoformat(value)
        except ValueError:
            pass
    elif origin is tuple and isinstance(value, list | tuple):
        return tuple(_build(inner[0], item, f"{place}[{at}]") for at, item in enumerate(value))
    elif origin is Mapping and isinstance(value, Mapping):
        return {
            key: _build(inner[1], item, f"{place}[{quote(key)}]") for key, item in value.items()
        }
    elif is_dataclass(kind) and isinstance(kind, type) and isinstance(value, Mapping):
        hints, found = _hints(kind), {}
        for field in fields(kind):
            at = f"{place}.{field.name}".removeprefix(".")
            if field.name in value:
                found[field.name] = _build(hints[field.name], value[field.name], at)
            elif _is_required(field):
                raise ShapeError(f"it lacks {at}")
        return kind(**found)
    raise ShapeError(f"{place or 'it'} has the wrong kind of value")


def schema_of(kind: Any) -> dict[str, Any]:
    """Give a type's JSON Schema, with the descriptions of its docstring."""
    origin, inner = get_origin(kind), get_args(kind)
    if kind is Any:
        return {}
    if kind in _PLAIN:
        return {"type": _PLAIN[kind]}
    if kind is dt.datetime:
        return {"type": "string", "format": "date-time"}
    if origin is Literal:
        return {"enum": list(inner)}
    if origin is UnionType:
        return {"anyOf": [schema_of(each) for each in inner]}
    if origin is tuple:
        return {"type": "array", "items": schema_of(inner[0])}
    if origin is Mapping:
        return {"type": "object", "additionalProperties": schema_of(inner[1])}
    described = re.findall(r"^    (\w+): (.*(?:\n        .*)*)", inspect.getdoc(kind) or "", re.M)
    meanings = {name: " ".join(text.replace("None", "null").split()) for name, text in described}
    return {
        "type": "object",
        "required": [field.name for field in fields(kind) if _is_required(field)],
        "properties": {
            name: {"description": meanings.get(name, "")} | schema_of(hint)
            for name, hint in _hints(kind).items()
        },
    }

"""The JSON Schema of a report, taken from the types and the docstrings of its classes."""

from __future__ import annotations

import datetime as dt
import inspect
import re
from collections.abc import Mapping
from dataclasses import MISSING, fields
from types import NoneType, UnionType
from typing import Any, Literal, get_args, get_origin, get_type_hints

from fairchecks._report.loading import FORMAT_VERSION, PROVENANCE
from fairchecks._report.report import Report

_PLAIN = {str: "string", int: "integer", float: "number", bool: "boolean", NoneType: "null"}


def report_schema() -> dict[str, Any]:
    """Describe a report's JSON. Later releases may add keys, so none is forbidden."""
    schema = _schema_of(Report)
    first = {
        "version": {
            "description": "The version of this format.",
            "enum": [*range(1, FORMAT_VERSION + 1)],
        },
        "passed": {"description": "Whether nothing blocks.", "type": "boolean"},
    }
    result_id = {"description": "The name as letters, digits and underscores.", "type": "string"}
    schema["properties"]["results"]["items"]["properties"]["id"] = result_id
    shareable = {"description": "The notes that a copy with hidden counts may keep."}
    last = {"shareable_notes": shareable | _schema_of(tuple[str, ...])}
    return {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "fairchecks report",
        "type": "object",
        "required": [*first, *schema["required"], *PROVENANCE],
        "properties": first | schema["properties"] | last,
    }


def _schema_of(kind: Any) -> dict[str, Any]:
    """Return a type's JSON Schema, with the descriptions of its docstring."""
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
        choices = [_schema_of(each) for each in inner if each is not int or float not in inner]
        return {"anyOf": choices} if choices[1:] else choices[0]
    if origin is tuple:
        return {"type": "array", "items": _schema_of(inner[0])}
    if origin is Mapping:
        return {"type": "object", "additionalProperties": _schema_of(inner[1])}
    described = re.findall(r"^    (\w+): (.*(?:\n        .*)*)", inspect.getdoc(kind) or "", re.M)
    meanings = {name: " ".join(text.replace("None", "null").split()) for name, text in described}
    return {
        "type": "object",
        "required": [
            field.name
            for field in fields(kind)
            if field.default is field.default_factory is MISSING
        ],
        "properties": {
            name: {"description": meanings.get(name, "")} | _schema_of(hint)
            for name, hint in get_type_hints(kind).items()
            if not name.startswith("_")
        },
    }

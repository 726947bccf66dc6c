"""What each column holds, by the type that its driver reports. Each driver has its own codes."""

from __future__ import annotations

import datetime as dt
from collections.abc import Sequence
from decimal import Decimal
from typing import Any

from sqlglot import exp
from sqlglot.errors import SqlglotError

from fairchecks._engines.sql.dialects import Kind
from fairchecks.sql._connections import fetch

_Type = exp.DataType.Type
_POSTGRES: dict[Kind, tuple[int, ...]] = {
    "number": (20, 21, 23, 701, 1700),
    "boolean": (16,),
    "float32": (700,),
    "text": (19, 25, 1042, 1043),
    "other": (17, 114, 1082, 1083, 1114, 1184, 1186, 2950, 3802),
}
# Text and binary strings share their codes.
_MYSQL: dict[Kind, tuple[int, ...]] = {
    "number": (0, 1, 2, 3, 5, 6, 8, 9, 13, 246),
    "bit": (16,),
    "float32": (4,),
    "text": (15, 247, 248, 249, 250, 251, 252, 253, 254),
    "other": (7, 10, 11, 12, 14, 245, 255),
}
_SNOWFLAKE: dict[Kind, tuple[int, ...]] = {
    "number": (0, 1),
    "boolean": (13,),
    "text": (2,),
    "other": (3, 4, 6, 7, 8, 9, 10, 11, 12),
}
_CODES = {"postgres": _POSTGRES, "redshift": _POSTGRES, "mysql": _MYSQL, "snowflake": _SNOWFLAKE}
# ODBC's drivers report Python's classes.
_CLASSES: dict[type, Kind] = {
    **{int: "number", Decimal: "number", bool: "bit", str: "text"},
    **dict.fromkeys((dt.date, dt.time, dt.datetime, bytes, bytearray), "other"),
}
_BY_PRECISION: dict[object, Kind] = {24: "float32", 53: "number"}


def describe(cursor: Any, dialect: str) -> list[tuple[str, Kind]]:
    """Return the name and kind of each column of the last result."""
    columns = [(column[0], column[1], _kind(column, dialect)) for column in cursor.description]
    lacking = {code for _, code, kind in columns if kind == "unknown" and isinstance(code, int)}
    found = _extension_types(cursor, lacking) if lacking and dialect == "postgres" else {}
    return [(name, found.get(code, kind) if found else kind) for name, code, kind in columns]


def _extension_types(cursor: Any, codes: set[int]) -> dict[int, Kind]:
    """Ask for the types whose codes differ from server to server, such as citext and enums."""
    listed = ", ".join(map(str, sorted(codes)))
    query = f"SELECT oid, typcategory IN ('S', 'E') AS is_text FROM pg_type WHERE oid IN ({listed})"
    return {int(code): "text" if is_text else "other" for code, is_text in fetch(cursor, query)}


def _kind(column: Sequence[Any], dialect: str) -> Kind:
    code = column[1]
    if dialect == "sqlite":  # where each value has a type of its own, which the query looks at
        return "number"
    if isinstance(code, int):
        listed = _CODES.get(dialect, {}).items()
        return next((kind for kind, codes in listed if code in codes), "unknown")
    if code is float:
        return _BY_PRECISION.get(column[4], "unknown")
    if isinstance(code, type):
        return _CLASSES.get(code, "unknown")
    name = getattr(code, "name", "") if dialect == "oracle" else str(code or "")
    return _named_kind(name.removeprefix("DB_TYPE_"), dialect)


def _named_kind(name: str, dialect: str) -> Kind:
    try:
        kind = exp.DataType.build(name, dialect=dialect)
    except (SqlglotError, ValueError):
        return "unknown"
    if kind.this == _Type.LOWCARDINALITY:
        kind = kind.expressions[0]
    if kind.this == _Type.FLOAT and dialect != "bigquery":  # whose driver means FLOAT64 by that
        return "float32"
    if kind.this in exp.DataType.NUMERIC_TYPES - {_Type.BIT}:
        return "number"
    if kind.this in exp.DataType.TEXT_TYPES | {_Type.ENUM}:
        return "text"
    return {_Type.BOOLEAN: "boolean", _Type.NULL: "number"}.get(kind.this, "other")  # type: ignore[return-value]

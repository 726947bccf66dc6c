"""Where SQL dialects differ in ways that could change a verdict, and that sqlglot leaves to us."""

from __future__ import annotations

import math
import sys
from typing import Literal

from sqlglot import exp

# What a column holds. A `bit` is a number that its driver hands over as something else.
Kind = Literal["number", "float32", "boolean", "bit", "text", "other", "unknown"]

# These store a name that was not quoted in capitals.
IN_CAPITALS = ("snowflake", "oracle")
# How to compare text by its bytes, whatever the collation of its column or its database.
_BY_BYTES = {
    "sqlite": "{} COLLATE BINARY",
    "postgres": 'CAST({} AS TEXT) COLLATE "C"',
    "duckdb": 'CAST({} AS TEXT) COLLATE "C"',
    # Bytes that are no text would all be converted to question marks.
    "mysql": "IF(CHARSET({0}) = 'binary', CAST({0} AS BINARY), "
    "CAST(CONVERT({0} USING utf8mb4) AS BINARY))",
    "tsql": "{} COLLATE Latin1_General_BIN2",
    **dict.fromkeys(("spark", "databricks"), "CAST({} AS BINARY)"),
    **dict.fromkeys(("snowflake", "bigquery"), "COLLATE({}, '')"),
}
# The same for text that functions will read.
_PLAIN_TEXT = {
    **dict.fromkeys(("postgres", "duckdb"), 'CAST({} AS TEXT) COLLATE "C"'),
    "mysql": "CONVERT({} USING utf8mb4) COLLATE utf8mb4_bin",
}
# These would take the day of a time in that value's own zone. SQL Server's sessions have none.
_IN_ONE_ZONE = {
    **dict.fromkeys(
        ("trino", "athena"),
        "AT_TIMEZONE(CAST({} AS TIMESTAMP(12) WITH TIME ZONE), CURRENT_TIMEZONE())",
    ),
    "snowflake": "CAST({} AS TIMESTAMP_LTZ)",
    "tsql": "SWITCHOFFSET(CAST({} AS DATETIMEOFFSET), 0)",
}
# These have no NaN. The others take one to equal another.
WITHOUT_NAN = ("sqlite", "mysql", "tsql")
_INFINITY = dict.fromkeys(("trino", "presto", "athena"), "Infinity")
# Under this, a product is 0 for our purposes, and far from where PostgreSQL raises an underflow.
_TINY = 1e-300


def by_bytes(sql: str, dialect: str) -> str:
    """Return text under no collation, since one may ignore letter case, accents or spaces."""
    return _BY_BYTES.get(dialect, "{}").format(sql)


def trimmed(sql: str, dialect: str) -> exp.Expression:
    """Return a value's text without outer spaces, tabs and line ends, and under no collation."""
    plain = _PLAIN_TEXT.get(dialect)
    text: exp.Expression = exp.Var(this=plain.format(sql) if plain else sql)
    text = text if plain else exp.cast(text, "text")
    for blank in "\t\r\n":
        text = exp.Anonymous(this="REPLACE", expressions=[text, *map(exp.convert, (blank, " "))])
    return exp.Trim(this=text)


def day(sql: str, dialect: str) -> exp.Expression:
    """Return the day of a date or a time, in the session's zone."""
    return exp.cast(exp.Var(this=_IN_ONE_ZONE.get(dialect, "{}").format(sql)), "date")


def double(value: exp.Expression) -> exp.Expression:
    """Cast to a 64-bit float."""
    return exp.Cast(this=value, to=exp.DataType.build("DOUBLE"))


def constant(value: float, dialect: str) -> exp.Expression:
    """Write a 64-bit float, which may be infinite."""
    if dialect in ("mysql", "tsql") and math.isinf(value):  # which have no infinity
        value = math.copysign(sys.float_info.max, value)
    text = repr(float(value))
    if dialect == "sqlite":
        number = exp.Literal.number(text.removeprefix("-").replace("inf", "9e999"))
        return exp.Paren(this=exp.Neg(this=number)) if value < 0 else number
    # As text, since a bare 0.7 is a decimal, which engines round in their own ways.
    return double(exp.Literal.string(text.replace("inf", _INFINITY.get(dialect, "inf"))))


def matches(text: exp.Expression, pattern: str, dialect: str) -> exp.Expression:
    """Test text against a regular expression."""
    if dialect == "mysql":  # MariaDB has only the operator
        return exp.Var(this=f"({text.sql(dialect)} REGEXP '{pattern}')")
    return exp.RegexpLike(this=text, expression=exp.Literal.string(pattern))


def product(one: exp.Expression, other: exp.Expression, dialect: str) -> exp.Expression:
    """Multiply. PostgreSQL raises where a product is too small for a float, and others give 0."""
    if dialect != "postgres":
        return one * other
    tiny, unit, zero = (constant(value, dialect) for value in (_TINY, 1, 0))
    size = exp.func("LEAST", exp.func("GREATEST", exp.Abs(this=other.copy()), tiny), unit)
    is_tiny = exp.Abs(this=one.copy()) < exp.Div(this=tiny.copy(), expression=size, typed=True)
    return exp.Case(ifs=[exp.If(this=is_tiny, true=zero)], default=one * other)

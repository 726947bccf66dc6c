"""The buckets of `_tally/buckets.py` in SQL."""

from __future__ import annotations

import sqlite3
from contextlib import suppress
from typing import Any

from sqlglot import exp

from fairchecks._engines.sql import dialects
from fairchecks._engines.sql.dialects import Kind
from fairchecks._tally import cells
from fairchecks._tally.buckets import LARGEST_FLOAT, NULL_IDS, UNFIT, bucket_of
from fairchecks._util.text import quote
from fairchecks._util.values import NAMES, NULL_TIME
from fairchecks.errors import DataError

_SQLITE_FUNCTION = "fairchecks_bucket"
# Those whose MD5 is of UTF-8, and comes as hex in lower case.
_WITH_MD5 = (
    *("postgres", "duckdb", "mysql", "spark", "databricks", "snowflake", "bigquery", "redshift"),
    *("trino", "presto", "athena"),
)
_DAY, _UUID = "____-__-__", "-".join("_" * size for size in (8, 4, 4, 4, 12))


def prepare_sqlite(cursor: Any) -> None:
    """Give SQLite the MD5 that it lacks."""
    with suppress(sqlite3.OperationalError):  # it has the function, and an open query may use it
        cursor.connection.create_function(_SQLITE_FUNCTION, 1, bucket_of, deterministic=True)


def bucket(column: str, values: exp.Expression, kind: Kind, dialect: str) -> exp.Expression:
    """Return the buckets of a column."""
    if kind in ("boolean", "bit"):
        cells.refuse_identifiers(column, "holds booleans")
    if dialect == "sqlite":
        return exp.Anonymous(this=_SQLITE_FUNCTION, expressions=[values])
    if dialect not in _WITH_MD5 or kind == "unknown":
        raise DataError(
            f"The cluster column {quote(column)} needs an MD5 that agrees with other engines', "
            f"and fairchecks knows none for its type in {dialect}. Load the rows into Polars."
        )
    word = dialects.trimmed(values.sql(dialect), dialect)
    is_null_word: exp.Expression = exp.Lower(this=word.copy()).isin(*NULL_IDS)
    if kind == "text":
        is_null_word = (is_null_word & ~word.isin(*NAMES)) | word.eq(NULL_TIME)
    case = exp.case().when(values.is_(exp.Null()) | is_null_word, exp.Null())
    if dialect == "mysql" and kind == "text":  # whose driver takes bytes for text
        case = case.when(
            exp.Var(this=f"CHARSET({values.sql(dialect)}) = 'binary'"), exp.convert(UNFIT)
        )
    for is_fit, text in _spellings(values, kind):
        digest = exp.Substring(
            this=_md5(text, dialect), start=exp.convert(1), length=exp.convert(2)
        )
        if is_fit is None:
            return case.else_(digest)
        case = case.when(is_fit, digest)
    return case.else_(exp.convert(UNFIT))


def _spellings(
    values: exp.Expression, kind: Kind
) -> list[tuple[exp.Expression | None, exp.Expression]]:
    """Return the texts to hash, each with the condition under which it holds."""
    if kind == "text":
        return [(None, values)]
    text: exp.Expression = exp.cast(values, "text")
    if kind == "other":
        for midnight in (" 00:00:00.000000", " 00:00:00"):
            text = exp.Anonymous(
                this="REPLACE", expressions=[text, *map(exp.convert, (midnight, ""))]
            )
        return [(text.like(_DAY) | text.like(_UUID), text)]
    is_whole = values.between(-LARGEST_FLOAT, LARGEST_FLOAT) & values.eq(
        exp.Floor(this=values.copy())
    )
    lower = exp.Lower(this=text.copy())
    is_digits = ~exp.or_(*(lower.like(f"%{mark}%") for mark in ".ei"))
    return [(is_whole, exp.cast(exp.cast(values, "bigint"), "text")), (is_digits, text)]


def _md5(text: exp.Expression, dialect: str) -> exp.Expression:
    if dialect == "postgres":
        return exp.Var(this=f"MD5(CONVERT_TO(CAST({text.sql(dialect)} AS TEXT), 'UTF8'))")
    if dialect == "mysql":
        return exp.Var(this=f"MD5({dialects.by_bytes(text.sql(dialect), dialect)})")
    return exp.MD5(this=exp.cast(text, "text"))

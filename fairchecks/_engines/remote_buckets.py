"""The buckets of `_tally/buckets.py` on Spark, DuckDB, Ibis and Dask. Narwhals has no MD5."""

from __future__ import annotations

from typing import Any

import narwhals.stable.v2 as nw
import polars as pl

from fairchecks._engines.pandas_types import pandas_column
from fairchecks._engines.polars.buckets import Buckets
from fairchecks._engines.sources import to_series
from fairchecks._tally import cells
from fairchecks._tally.buckets import LARGEST_FLOAT, TEXTS, UNFIT, is_null_id
from fairchecks._util.text import quote
from fairchecks.errors import DataError

# Ibis' own `hexdigest` is missing on some of these.
_WITH_MD5 = ("duckdb", "postgres", "mysql", "pyspark", "databricks", "snowflake")


def with_buckets(frame: nw.LazyFrame[Any], column: str, source: str, name: str) -> Any:
    """Add a column of buckets. `source` is the frame's name for the user's `column`."""
    dtype = frame.collect_schema()[source]
    if dtype.is_nested() or dtype in (nw.Binary, nw.Boolean, nw.Time, nw.Duration):
        cells.refuse_identifiers(column, f"has the type {type(dtype).__name__}")
    if frame.implementation.is_dask():
        native = frame.to_native()
        found = native[[source]].map_partitions(_of_pandas, meta=(name, "string"))
        return nw.from_native(native.assign(**{name: found}))
    text, is_missing, is_fit = _spelling(nw.col(source), dtype)
    frame = _hashed(frame.with_columns(text.alias(name)), column, name)
    bucket = nw.when(is_fit).then(nw.col(name).str.head(2)).otherwise(nw.lit(UNFIT))
    return frame.with_columns(nw.when(~is_missing).then(bucket).alias(name))


def _of_pandas(table: Any) -> Any:
    import pandas as pd

    values = to_series(pandas_column(table, 0))
    values = values.cast(pl.String) if values.dtype in (*cells.TEXT_TYPES, pl.Null) else values
    texts = pl.Series(TEXTS)[Buckets()(values)].to_list()
    return pd.Series(texts, index=table.index, dtype="string")


def _spelling(given: nw.Expr, dtype: Any) -> tuple[nw.Expr, nw.Expr, nw.Expr]:
    """Return what is hashed, whether that is missing, and whether all engines spell it alike."""
    is_missing, text = given.is_null(), given.cast(nw.String)
    is_fit = ~is_missing
    if dtype.is_float():
        is_missing |= given.is_nan()
        is_small = ~is_missing & given.is_between(-LARGEST_FLOAT, LARGEST_FLOAT)
        whole = nw.when(is_small).then(given).otherwise(nw.lit(0.0)).cast(nw.Int64)
        return whole.cast(nw.String), is_missing, is_small & (whole == given)
    if dtype.is_decimal():
        text = text.str.replace_all(r"[.]0*$", "")
        return text, is_missing, ~text.str.contains(".", literal=True)
    if dtype == nw.Datetime:
        day = given.dt.to_string("%Y-%m-%d")
        return day, is_missing, text == nw.concat_str(day, nw.lit(" 00:00:00"))
    return text, is_missing | is_null_id(text), is_fit


def _hashed(frame: nw.LazyFrame[Any], column: str, name: str) -> nw.LazyFrame[Any]:
    """Replace a column by its MD5 in hex."""
    native = frame.to_native()
    others = [each for each in frame.collect_schema().names() if each != name]
    if frame.implementation.is_duckdb():
        native = native.project(", ".join([*others, f"md5({name}) AS {name}"]))
    elif frame.implementation.is_ibis():
        native = native.mutate(**{name: _ibis_md5(native, column, native[name])})
    else:
        native = native.selectExpr(*others, f"md5({name}) AS {name}")
    return nw.from_native(native).lazy()  # type: ignore[no-any-return]


def _ibis_md5(table: Any, column: str, values: Any) -> Any:
    import ibis  # type: ignore[import-untyped,unused-ignore]

    def md5(text: str) -> None: ...

    if (backend := ibis.get_backend(table).name) not in _WITH_MD5:
        raise DataError(
            f"The cluster column {quote(column)} needs an MD5, which fairchecks cannot ask of "
            f"Ibis on {backend}. Use fairchecks.sql, or load the rows into Polars."
        )
    return ibis.udf.scalar.builtin(md5, signature=([values.type()], "string"))(values)

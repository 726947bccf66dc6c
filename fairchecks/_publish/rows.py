"""Writes a table to a staging file, reading it once."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import Any

import polars as pl

from fairchecks._engines.pandas_types import is_pandas_type
from fairchecks._engines.sources import gathered, is_instance
from fairchecks._util.interrupts import interruptibly
from fairchecks._util.text import printable, quote
from fairchecks.errors import DataError


def writer_of(table: Any) -> Callable[[Path], object]:
    """Return what writes a table as Parquet, or refuse a table that cannot be written from here."""
    if isinstance(table, pl.DataFrame | pl.LazyFrame):
        for name in (name for name, kind in table.collect_schema().items() if kind == pl.Object):
            raise DataError(f"Parquet cannot store the objects in {quote(name)}. Cast them first.")
        return lambda path: interruptibly(lambda: table.lazy().sink_parquet(path))
    if is_instance(table, "pandas", "DataFrame"):
        return lambda path: _write_stream(_from_pandas(table), path)
    if is_instance(table, "pyarrow.dataset", "Dataset"):
        return lambda path: _write_stream(table.scanner().to_reader(), path)
    if is_instance(table, "pyarrow.dataset", "Scanner"):
        return lambda path: _write_stream(table.to_reader(), path)
    if hasattr(table, "__arrow_c_stream__") and not is_instance(table, "pyspark.sql", "DataFrame"):
        return lambda path: _write_stream(table, path)
    raise DataError(
        f"publish cannot write a {type(table).__name__}. Pass a Polars, PyArrow, pandas or DuckDB "
        "table, or an Arrow C stream. On Spark or a database, write a staging table there, "
        "validate that, and then move it."
    )


def _from_pandas(frame: Any) -> Any:
    """Keep the named levels of the index, as the checks do."""
    import pyarrow as pa

    unnamed = [at for at, name in enumerate(frame.index.names) if name is None]
    try:
        named = frame.reset_index(unnamed, drop=True) if unnamed else frame
        # By default, an index of consecutive numbers would be no column.
        return pa.Table.from_pandas(named, preserve_index=len(unnamed) < frame.index.nlevels)
    except (pa.ArrowException, ValueError):  # its text quotes a value
        raise DataError(
            "A column holds objects of several types, or two have one name, which Parquet cannot "
            "store. Give each column one type and a name of its own."
        ) from None


def _write_stream(stream: Any, path: Path) -> None:
    import pyarrow as pa
    from pyarrow import parquet

    is_reader = isinstance(stream, pa.RecordBatchReader)
    reader = stream if is_reader else pa.RecordBatchReader.from_stream(stream)
    for field in reader.schema:
        if pa.types.is_dictionary(field.type) and is_pandas_type(field):
            raise DataError(
                f"Parquet cannot store the categories of {quote(field.name)}, as those of "
                "pandas.cut. Turn them into text, or make the bands with recode."
            )
    with path.open("wb") as file:
        try:
            writer = parquet.ParquetWriter(file, reader.schema, compression="zstd")
        except pa.ArrowNotImplementedError as error:
            raise DataError(
                f"Parquet cannot store a column's type ({printable(str(error))}). Cast it first."
            ) from None
        with writer:
            for batch in gathered(reader, reader.schema):
                writer.write_table(batch)

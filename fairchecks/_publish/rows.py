"""Writes a table to a staging file, reading it once."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import Any

import polars as pl

from fairchecks._engines.sources import gathered, is_instance
from fairchecks._util.interrupts import interruptibly
from fairchecks.errors import DataError


def writer_of(table: Any) -> Callable[[Path], object]:
    """Return what writes a table as Parquet, or refuse a table that cannot be written from here."""
    if isinstance(table, pl.DataFrame | pl.LazyFrame):
        return lambda path: interruptibly(lambda: table.lazy().sink_parquet(path))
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


def _write_stream(stream: Any, path: Path) -> None:
    import pyarrow as pa
    from pyarrow import parquet

    is_reader = isinstance(stream, pa.RecordBatchReader)
    reader = stream if is_reader else pa.RecordBatchReader.from_stream(stream)
    with (
        path.open("wb") as file,
        parquet.ParquetWriter(file, reader.schema, compression="zstd") as out,
    ):
        for batch in gathered(reader, reader.schema):
            out.write_table(batch)

"""Writes the table of any library as one Parquet file, with no value changed."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, Literal

import polars as pl
import pyarrow as pa

from fairchecks._engines.batches import gathered, is_pandas_type, polars_can_open
from fairchecks._engines.sources import is_instance
from fairchecks._util.mappings import arrow_table
from fairchecks._util.progress import interruptibly
from fairchecks._util.text import quote, quote_all
from fairchecks.errors import DataError

_UNSTORABLE_IN_PANDAS = (ValueError, TypeError, OverflowError)


def writer_of(table: Any, *, for_delta: bool) -> Callable[[Path], object]:
    """Return what writes a table as Parquet, or refuse a table that cannot be written from here."""
    # deltalake writes the rows again, so their staging file need not be small.
    compression: Literal["snappy", "zstd"] = "snappy" if for_delta else "zstd"
    write_stream = partial(_write_stream, compression=compression)
    if isinstance(table, pl.DataFrame | pl.LazyFrame):
        for name, kind in table.collect_schema().items():
            if kind == pl.Object:
                raise DataError(
                    f"Parquet cannot store the objects in {quote(name)}. Cast them first."
                )
            if for_delta and "Int128" in str(kind):
                raise DataError(
                    f"Delta has no type for the 128 bits of {quote(name)}. Cast it first."
                )
        return lambda path: interruptibly(
            lambda: table.lazy().sink_parquet(path, compression=compression)
        )
    if is_instance(table, "pandas", "DataFrame"):
        return lambda path: write_stream(_from_pandas(table, for_delta), path)
    if is_instance(table, "pyarrow.dataset", "Dataset"):
        return lambda path: write_stream(table.scanner().to_reader(), path)
    if is_instance(table, "pyarrow.dataset", "Scanner"):
        return lambda path: write_stream(table.to_reader(), path)
    if isinstance(table, Mapping):
        columns = arrow_table(table, range(len(table))).rename_columns([*map(str, table)])
        return lambda path: write_stream(columns, path)
    if hasattr(table, "__arrow_c_stream__") and not is_instance(table, "pyspark.sql", "DataFrame"):
        return lambda path: write_stream(table, path)
    raise DataError(
        f"publish cannot write a {type(table).__name__}. Pass a Polars, PyArrow, pandas or DuckDB "
        "table, a mapping of arrays, or an Arrow C stream. On Spark or a database, write a "
        "staging table there, validate that, and then move it."
    )


def read_back(table: object, path: Path) -> object:
    """Open the file that a table was written to."""
    if not isinstance(table, pl.DataFrame | pl.LazyFrame):
        from pyarrow import dataset, parquet

        if not polars_can_open(parquet.read_schema(path)):
            return dataset.dataset(path, format="parquet")
    return pl.scan_parquet(path, glob=False, hive_partitioning=False)


def _from_pandas(frame: Any, for_delta: bool) -> Any:
    """Keep the index, unless it only numbers the rows."""
    import pandas as pd

    _refuse_repeated([*map(str, frame.columns)])
    index = frame.index
    unnamed = [level for level, name in enumerate(index.names) if name is None]
    numberings = [level for level in unnamed if _is_numbering(index.get_level_values(level))]
    if unnamed != numberings and for_delta:
        raise DataError(
            "The frame's index has no name, and may hold identifiers that a Delta table would "
            "lose. Name it with rename_axis('id'), or drop it with reset_index(drop=True)."
        )
    frame = frame.reset_index(numberings, drop=True) if numberings else frame
    if sparse := [name for name, kind in frame.dtypes.items() if isinstance(kind, pd.SparseDtype)]:
        frame = frame.copy(deep=False)
        for name in sparse:
            frame[name] = frame[name].sparse.to_dense()
    names = [str(name) for name, values in frame.items() if _mixes_times(values)]
    try:
        if not names:
            return pa.Table.from_pandas(frame, preserve_index=len(numberings) < index.nlevels)
    except (*_UNSTORABLE_IN_PANDAS, pa.ArrowException):  # its text quotes a value
        names = [str(name) for name, values in frame.items() if not _has_one_type(values)]
    raise DataError(
        f"Parquet cannot store the values of {quote_all(names) or 'the index'}, as when they are "
        "objects of several types. Cast them to one type first."
    )


def _is_numbering(level: Any) -> bool:
    """Whether an index holds the numbers from 0 on, as it does after sorting too."""
    is_whole = level.dtype.kind == "i" and level.is_unique
    return not len(level) or bool(is_whole and level.min() == 0 and level.max() == len(level) - 1)


def _mixes_times(values: Any) -> bool:
    """PyArrow takes the type of the first, and drops the others' hours or zones in silence."""
    from pandas.api.types import infer_dtype

    if values.dtype != object or infer_dtype(values) not in ("date", "datetime"):
        return False
    kinds = {
        (hasattr(value, "hour"), not getattr(value, "tzinfo", None)) for value in values.dropna()
    }
    return len(kinds) > 1


def _has_one_type(values: Any) -> bool:

    try:
        pa.array(values, from_pandas=True)
    except (*_UNSTORABLE_IN_PANDAS, pa.ArrowException):
        return False
    return True


def _refuse_repeated(names: Sequence[str]) -> None:
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise DataError(
            f"Several columns are called {quote_all(repeated)}, which readers could not tell "
            "apart. Give each a name of its own."
        )


def _write_stream(stream: Any, path: Path, compression: str) -> None:
    from pyarrow import parquet

    is_reader = isinstance(stream, pa.RecordBatchReader)
    reader = stream if is_reader else pa.RecordBatchReader.from_stream(stream)
    _refuse_repeated(reader.schema.names)
    for field in reader.schema:
        if pa.types.is_dictionary(field.type) and is_pandas_type(field):
            raise DataError(
                f"Parquet cannot store the categories of {quote(field.name)}, as those of "
                "pandas.cut. Turn them into text, or make the bands with recode."
            )
        try:
            parquet.write_table(
                pa.Table.from_batches([], pa.schema([field])), pa.BufferOutputStream()
            )
        except pa.ArrowNotImplementedError:
            raise DataError(
                f"Parquet cannot store {quote(field.name)}, which is {quote(str(field.type))}. "
                "Cast it first."
            ) from None
    with (
        path.open("wb") as file,
        parquet.ParquetWriter(file, reader.schema, compression=compression) as writer,
    ):
        for batch in gathered(reader, reader.schema):
            writer.write_table(batch)

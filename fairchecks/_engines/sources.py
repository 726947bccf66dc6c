"""Tables of each library, opened as Polars frames of just the columns that are needed."""

from __future__ import annotations

import re
import sys
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from os import PathLike
from typing import Any, cast

import polars as pl

from fairchecks._engines.pandas_types import (
    is_pandas_type,
    pandas_column,
    pandas_names,
    spell_arrow,
)
from fairchecks._engines.structs import Field, fields_of
from fairchecks._engines.versions import IS_OLD_POLARS
from fairchecks._util.text import did_you_mean, plain_text, quote, quote_all
from fairchecks.errors import DataError

# Enough rows to hide the fixed cost of a group-by, and few enough to keep memory flat.
BATCH_ROWS = 500_000
_LEAST_CHUNK_ROWS = 1 << 14

# A plan that Polars can stream, or else at least one batch of rows.
Frames = pl.LazyFrame | Iterator[pl.DataFrame]


@dataclass(frozen=True)
class Source:
    """A table that has not been read yet.

    Attributes:
        names: The names of all its columns.
        read: Takes the positions of columns, and gives those columns in that order.
        rows: Its number of rows, if Polars holds it in memory.
        notes: What the report should say of it.
        origin: Its `name` and `version`, if it is stored.
    """

    names: Sequence[str]
    read: Callable[[list[int]], Frames]
    rows: int | None = None
    notes: tuple[str, ...] = ()
    origin: Mapping[str, str] | None = None

    def find(self, columns: Mapping[str, str]) -> list[int]:
        """Return the positions of columns. `columns` maps each to the option that names it."""
        return find_columns(self.names, columns)


def find_columns(names: Sequence[str], columns: Mapping[str, str]) -> list[int]:
    """Find columns by their exact names, or say which are lacking or appear twice."""
    listing = f" Its columns are {quote_all(names, most=20)}." if names else ""
    faults = []
    for column, option in columns.items():
        times = names.count(column)
        if times == 0:
            hint = did_you_mean(column, names) or listing
            faults.append(f"The table has no column {quote(column)} (set in {option}).{hint}")
        elif times > 1:
            faults.append(
                f"The table has {times} columns named {quote(column)} (set in {option}). "
                "Rename or drop all but one."
            )
    if faults:
        raise DataError(" ".join(faults))
    return [names.index(column) for column in columns]


def first_rows(source: Source, rows: int) -> pl.DataFrame:
    """Return the first rows of each column that has a name of its own."""
    times = Counter(source.names)
    places = [at for at, name in enumerate(source.names) if times[name] == 1]
    frames = source.read(places)
    start = frames.head(rows).collect() if isinstance(frames, pl.LazyFrame) else next(frames)
    return pl.DataFrame(
        dict(zip(map(source.names.__getitem__, places), start.head(rows), strict=True))
    )


def is_remote(table: object) -> bool:
    """Whether a table belongs to an engine that does its own counting."""
    return (
        is_instance(table, "pyspark.sql", "DataFrame")
        or is_instance(table, "duckdb", "DuckDBPyRelation")
        or is_instance(table, "ibis", "Table")
        or is_instance(table, "dask.dataframe", "DataFrame")
    )


def is_instance(table: object, module: str, *classes: str) -> bool:
    """Test for a class without importing its library: a table's library is already loaded."""
    loaded = sys.modules.get(module)
    return loaded is not None and isinstance(table, tuple(getattr(loaded, c) for c in classes))


def open_table(table: Any) -> Source:
    """Recognise a table. No row is read."""
    if isinstance(table, Source):
        return table
    if isinstance(table, pl.DataFrame | pl.LazyFrame):
        # By position, because Polars reads names such as * and ^a$ as patterns.
        rows = table.height if isinstance(table, pl.DataFrame) else None
        schema = table.collect_schema()
        source = Source(
            schema.names(), lambda at: _from_polars(table.lazy().select(pl.nth(at))), rows
        )
        return with_fields(source, schema.dtypes())
    if is_instance(table, "pandas", "DataFrame"):
        return Source(pandas_names(table), lambda at: _from_pandas(table, at))
    if is_instance(table, "pyarrow", "Table", "RecordBatch"):
        source = Source(table.schema.names, lambda at: _from_table(table.select(at)))
        return with_fields(source, table.schema.types)
    if is_instance(table, "pyarrow.dataset", "Dataset"):
        source = Source(table.schema.names, lambda at: _from_dataset(table, at))
        return with_fields(source, table.schema.types)
    if is_instance(table, "pyarrow.dataset", "Scanner"):
        table = table.to_reader()
    if hasattr(table, "__arrow_c_stream__"):
        return _open_stream(table)
    hint = " For a file, pass fairchecks.scan(path)."
    raise DataError(
        f"A {type(table).__name__} is not a table that fairchecks can read. Pass a Polars, "
        "PyArrow, pandas, Spark, DuckDB, Ibis, Dask, Delta or Iceberg table, or an Arrow C stream."
        + (hint if isinstance(table, str | PathLike) else "")
    )


def with_fields(source: Source, types: Iterable[Any]) -> Source:
    """Offer each field inside a struct as a column of its own."""
    if not (named := fields_of(zip(source.names, types, strict=True))):
        return source
    fields = [*(Field(at, ()) for at in range(len(source.names))), *(field for _, field in named)]

    def read(positions: list[int]) -> Frames:
        wanted = [fields[at] for at in positions]
        columns = list(dict.fromkeys(field.column for field in wanted))
        taken = {
            f"c{at}": field_at(columns.index(column), path)
            for at, (column, path) in enumerate(wanted)
        }
        frames = source.read(columns)
        if isinstance(frames, pl.LazyFrame):
            return frames.select(**taken)
        return (frame.select(**taken) for frame in frames)

    return replace(source, names=[*source.names, *(name for name, _ in named)], read=read)


def field_at(column: int, path: Iterable[str]) -> pl.Expr:
    """Read the field that a path leads to, from the column at a position."""
    return reduce(lambda held, name: held.struct.field(as_name(name)), path, pl.nth(column))


def as_name(name: str) -> str:
    """Escape a name such as * or ^a$, which Polars would read as a pattern."""
    is_pattern = name == "*" or (name.startswith("^") and name.endswith("$"))
    return f"^{pl.escape_regex(name)}$" if is_pattern else name


def is_one_shot(table: object) -> bool:
    """Whether reading may use a table up. The stream interface does not say, but a length does."""
    if hasattr(type(table), "_one_shot"):
        return bool(table._one_shot)  # type: ignore[attr-defined]
    if (
        isinstance(table, pl.LazyFrame)
        or is_instance(table, "pyarrow.dataset", "Dataset")
        or is_remote(table)
    ):
        return False
    streams = hasattr(table, "__arrow_c_stream__") or is_instance(
        table, "pyarrow.dataset", "Scanner"
    )
    return streams and not any(hasattr(type(table), name) for name in ("__len__", "num_rows"))


def _from_polars(frame: pl.LazyFrame) -> pl.LazyFrame:
    """Format as text the types of pandas, which Polars keeps as extensions that it cannot read."""

    def as_text(values: pl.Series) -> pl.Series:
        return _to_polars(values.to_frame().to_arrow()).to_series()

    if IS_OLD_POLARS:
        # It reads a name such as ^a$ as a pattern even by position, and cannot group the
        # categories of several batches.
        names = frame.collect_schema().names()
        frame = frame.rename({name: f"c{at}" for at, name in enumerate(names)})
        frame = frame.with_columns(pl.col(pl.Categorical).cast(pl.String))
    types = enumerate(frame.collect_schema().dtypes())
    places = [at for at, dtype in types if str(dtype).startswith("Extension('pandas.")]
    texts = [pl.nth(at).map_batches(as_text, pl.String, is_elementwise=True) for at in places]
    return frame.with_columns(texts) if texts else frame


def _open_stream(stream: Any) -> Source:
    import pyarrow as pa

    try:
        is_reader = isinstance(stream, pa.RecordBatchReader)
        reader = stream if is_reader else pa.RecordBatchReader.from_stream(stream)
    except pa.ArrowInvalid as error:
        raise DataError(
            f"This {type(stream).__name__} is a single column or a closed stream, not a table. "
            "Pass the whole table."
        ) from error

    unread = [reader]

    def read(positions: list[int]) -> Frames:
        if not unread:
            raise DataError(
                "The table is a stream that was read already, and this needs a second pass. "
                "Read the stream into a table first."
            )
        schema = pa.schema([reader.schema.field(position) for position in positions])
        return from_batches((batch.select(positions) for batch in unread.pop()), schema)

    return with_fields(Source(reader.schema.names, read), reader.schema.types)


def _from_dataset(dataset: Any, positions: list[int]) -> Frames:
    import pyarrow.dataset as ds

    # As expressions, because PyArrow reads a name that begins with a dot as a path.
    columns = {f"c{at}": ds.field(dataset.schema.names[at]) for at in positions}
    scanner = dataset.scanner(columns=columns, batch_readahead=2, fragment_readahead=2)
    return from_batches(scanner.to_batches(), scanner.projected_schema)


def _from_table(table: Any) -> Iterator[pl.DataFrame]:
    for start in range(0, max(table.num_rows, 1), BATCH_ROWS):
        yield _to_polars(table.slice(start, BATCH_ROWS))


def from_batches(batches: Iterable[Any], schema: Any) -> Iterator[pl.DataFrame]:
    """Turn Arrow record batches into frames."""
    return map(_to_polars, gathered(batches, schema))


def gathered(batches: Iterable[Any], schema: Any) -> Iterator[Any]:
    """Gather small Arrow record batches into at least one table."""
    import pyarrow as pa

    held, rows = [], 0
    for batch in batches:
        held.append(batch)
        rows += batch.num_rows
        if rows >= BATCH_ROWS:
            yield pa.Table.from_batches(held, schema)
            held, rows = [], 0
    yield pa.Table.from_batches(held, schema)


def _to_polars(table: Any) -> pl.DataFrame:
    columns = (
        spell_arrow(field, column) if is_pandas_type(field) else column
        for field, column in zip(table.schema, table.columns, strict=True)
    )
    return pl.DataFrame({f"c{at}": to_series(column) for at, column in enumerate(columns)})


def polars_can_open(schema: Any) -> bool:
    """Whether Polars can open a file of an Arrow schema. It panics on any column of these."""
    return not any(re.search(r"tz=[-+]|list_view<|decimal256", str(kind)) for kind in schema.types)


def to_series(column: Any) -> pl.Series:
    """Hand an Arrow column to Polars, first undoing the encodings that it does not read."""
    import pyarrow as pa
    import pyarrow.compute as pc

    kind = column.type
    if pa.types.is_run_end_encoded(kind):
        return to_series(pc.run_end_decode(column))
    if isinstance(kind, pa.BaseExtensionType):
        return to_series(column.cast(kind.storage_type))
    if pa.types.is_dictionary(kind) and not (
        pa.types.is_string(kind.value_type) or pa.types.is_large_string(kind.value_type)
    ):
        chunks = getattr(column, "chunks", [column])
        parts = [to_series(chunk.dictionary).gather(to_series(chunk.indices)) for chunk in chunks]
        return pl.concat(parts) if parts else pl.Series(dtype=pl.String)
    if pa.types.is_timestamp(kind) and (kind.tz or "").startswith(("+", "-")):
        return to_series(column.cast(pa.timestamp(kind.unit, "UTC")))
    if pa.types.is_interval(kind):
        return pl.Series([plain_text(value) for value in column.to_pylist()], dtype=pl.String)
    if pa.types.is_decimal256(kind):
        return to_series(column.cast(pa.string())).str.replace(r"\.0+$", "")
    rechunk = has_small_chunks(len(column), getattr(column, "num_chunks", 1))
    return cast("pl.Series", pl.from_arrow(column, rechunk=rechunk))


def has_small_chunks(rows: int, chunks: int) -> bool:
    """Whether to copy chunks into one. Large ones are quicker to read where they lie."""
    return rows < chunks * _LEAST_CHUNK_ROWS


def _from_pandas(table: Any, positions: list[int]) -> Frames:
    import pyarrow as pa

    return _from_table(pa.table({f"c{at}": pandas_column(table, at) for at in positions}))

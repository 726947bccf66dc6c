"""Opens the tables of each library as Polars frames, with just the columns that are needed.

Batches come from `batches_of`, and not from Polars' own `collect_batches`. That ends as if the
table were whole after a panic, and in 1.36 after any error, so a verdict would be given on only the
rows before the fault.
"""

from __future__ import annotations

import json
import queue
import re
import sys
import threading
from collections import Counter, deque
from collections.abc import Callable, Collection, Generator, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, replace
from functools import partial, reduce
from importlib import metadata
from os import PathLike
from typing import Any, NamedTuple, TypeVar, cast

import numpy as np
import polars as pl

from fairchecks._engines.days import arrow_filter, sql_filter
from fairchecks._storage.locations import Location, is_url, locate, table_faults
from fairchecks._tally.days import Period
from fairchecks._tally.plan import Plan
from fairchecks._util.extras import release
from fairchecks._util.mappings import arrow_table
from fairchecks._util.text import did_you_mean, plain_text, quote, quote_all
from fairchecks.errors import DataError


class Field(NamedTuple):
    """A field at any depth.

    Attributes:
        column: The position of its column.
        path: The names that lead from there to it.
    """

    column: int
    path: tuple[str, ...]


def fields_of(columns: Iterable[tuple[str, Any]]) -> list[tuple[str, Field]]:
    """Name the fields of columns whose types are Polars', PyArrow's or Narwhals'.

    A column that has the very name of a field hides it.
    """
    columns = list(columns)
    taken = {name for name, _ in columns}
    named_fields = (
        (".".join((name, *path)), Field(position, path))
        for position, (name, kind) in enumerate(columns)
        for path in _paths(kind)
    )
    return [(name, field) for name, field in named_fields if name not in taken]


def _paths(kind: Any) -> Iterator[tuple[str, ...]]:
    if type(kind).__name__ not in ("Struct", "StructType"):
        return
    for member in getattr(kind, "fields", kind):
        inner = member.dtype if hasattr(member, "dtype") else member.type
        yield from ((member.name, *path) for path in [*_paths(inner)] or [()])


_NAME, _SETTINGS = b"ARROW:extension:name", b"ARROW:extension:metadata"
_OWN_TYPES = ("pandas.period", "pandas.interval")


def _levels(table: Any) -> list[int]:
    """Return the named levels of the index. One that is a column too is read there."""
    columns = set(map(str, table.columns))
    names = enumerate(table.index.names)
    return [level for level, name in names if name is not None and str(name) not in columns]


def _pandas_names(table: Any) -> list[str]:
    """Name a frame's columns, and then the named levels of its index."""
    return [*map(str, table.columns), *(str(table.index.names[level]) for level in _levels(table))]


def pandas_column(table: Any, position: int) -> Any:
    """Return the column at a position among those names."""
    import pyarrow as pa

    level = position - len(table.columns)
    column = (
        table.iloc[:, position]
        if level < 0
        else table.index.get_level_values(_levels(table)[level])
    )
    # FITS, HDF5 and netCDF files give the other byte order.
    if isinstance(column.dtype, np.dtype) and not column.dtype.isnative:
        column = column.to_numpy().astype(column.dtype.newbyteorder("="))
    try:
        array = pa.array(column, from_pandas=True)
        kind = array.type.value_type if pa.types.is_dictionary(array.type) else array.type
        if not isinstance(kind, pa.BaseExtensionType):
            return array
    except (pa.ArrowException, TypeError, OverflowError, UnicodeError):
        pass
    return _spell(column.array)


def _spell(column: Any) -> Any:
    """Format mixed objects, periods and the intervals of `pandas.cut`, once for each value."""
    import pyarrow as pa

    if column.dtype.kind == "O" and column.dtype.name.startswith(("object", "str")):
        # pandas hashes text as UTF-8, so it takes all that holds a surrogate for one value.
        values = zip(column, column.isna(), strict=True)
        return pa.array(
            [None if is_null else plain_text(value) for value, is_null in values], pa.string()
        )
    codes, values = column.factorize()
    texts = pa.array([plain_text(value) for value in values], pa.string())
    return texts.take(pa.array(codes, mask=codes < 0))


def _extension(field: Any) -> tuple[str, bytes]:
    """Return a field's extension type, which is only metadata until pandas has registered it."""
    kind, metadata = getattr(field.type, "value_type", field.type), field.metadata or {}
    if hasattr(kind, "__arrow_ext_serialize__"):
        return kind.extension_name, kind.__arrow_ext_serialize__()
    return metadata.get(_NAME, b"").decode(errors="replace"), metadata.get(_SETTINGS, b"")


def is_pandas_type(field: Any) -> bool:
    """Whether an Arrow field holds periods or intervals, stored as numbers and structs."""
    return _extension(field)[0] in _OWN_TYPES


def _spell_arrow(field: Any, column: Any) -> Any:
    """Format such a field's column as in the frame that it came from."""
    import pyarrow as pa

    try:
        import pandas as pd
    except ModuleNotFoundError:
        raise DataError(
            f"The column {quote(field.name)} holds pandas' periods or intervals. Install pandas, "
            "or write the column as text."
        ) from None
    name, settings = _extension(field)
    options, parts = json.loads(settings), []
    for chunk in getattr(column, "chunks", [column]):
        is_coded = pa.types.is_dictionary(chunk.type)
        stored = chunk.dictionary if is_coded else chunk
        stored = getattr(stored, "storage", stored)
        if name == "pandas.period":
            ordinals = stored.fill_null(pd.NaT.value).to_numpy()
            values: Any = pd.arrays.PeriodArray(ordinals, dtype=pd.PeriodDtype(options["freq"]))
            texts = _spell(values)
        else:  # without the nulls, which would make whole numbers into floats
            known = stored.is_valid().to_numpy(zero_copy_only=False)
            left, right = (end.to_pandas() for end in stored.drop_null().flatten())
            values = pd.arrays.IntervalArray.from_arrays(left, right, options["closed"])
            texts = _spell(values).take(pa.array(known.cumsum() - 1, mask=~known))
        parts.append(texts.take(chunk.indices) if is_coded else texts)
    return pa.chunked_array(parts, pa.string())


_FULLY_SUPPORTED = "1.36.1"
IS_OLD_POLARS = release(pl.__version__) < release(_FULLY_SUPPORTED)


def collect(frame: pl.LazyFrame) -> pl.DataFrame:
    """Run a query. From a Python source, an old Polars gives the columns in another order."""
    rows = frame.collect(engine="streaming")
    if not IS_OLD_POLARS:
        return rows
    return pl.DataFrame([rows.get_column(name) for name in frame.collect_schema().names()])


def _refuse_old_polars(subject: str) -> None:
    """Refuse a kind of table that an old Polars is not known to read rightly."""
    if IS_OLD_POLARS:
        raise ImportError(
            f"Reading {subject} needs polars {_FULLY_SUPPORTED} or later, but {pl.__version__} is "
            "installed. Upgrade polars.",
            name="polars",
        )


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
        narrow: Takes a period and the `few_valued` columns, and gives the same table as it is best
            read for those. That may lack the rows of other days.
    """

    names: Sequence[str]
    read: Callable[[list[int]], Frames]
    rows: int | None = None
    notes: tuple[str, ...] = ()
    origin: Mapping[str, str] | None = None
    narrow: Callable[[Period | None, Collection[str]], Source] | None = None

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
    places = [position for position, name in enumerate(source.names) if times[name] == 1]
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
    return loaded is not None and isinstance(
        table, tuple(getattr(loaded, class_name) for class_name in classes)
    )


def open_table(table: Any) -> Source:
    """Recognise a table. No row is read."""
    if isinstance(table, Source):
        return table
    if isinstance(table, pl.DataFrame | pl.LazyFrame):
        # By position, because Polars reads names such as * and ^a$ as patterns.
        rows = table.height if isinstance(table, pl.DataFrame) else None
        schema = table.collect_schema()
        source = Source(
            schema.names(),
            lambda positions: _from_polars(table.lazy().select(pl.nth(positions))),
            rows,
        )
        return with_fields(source, schema.dtypes())
    if is_instance(table, "pandas", "DataFrame"):
        return Source(_pandas_names(table), lambda positions: _from_pandas(table, positions))
    if is_instance(table, "pyarrow", "Table", "RecordBatch"):
        source = Source(table.schema.names, lambda positions: _from_table(table.select(positions)))
        return with_fields(source, table.schema.types)
    if is_instance(table, "pyarrow.dataset", "Dataset"):
        return replace(_open_dataset(table), narrow=partial(_narrow_dataset, table))
    if is_instance(table, "pyarrow.dataset", "Scanner"):
        table = table.to_reader()
    if isinstance(table, Mapping):
        names = [*map(str, table)]
        return Source(names, lambda positions: _from_table(arrow_table(table, positions)))
    if hasattr(table, "__arrow_c_stream__"):
        return _open_stream(table)
    hint = " For a file, pass fairchecks.scan(path)."
    raise DataError(
        f"A {type(table).__name__} is not a table that fairchecks can read. Pass a Polars, "
        "PyArrow, pandas, Spark, DuckDB, Ibis, Dask, Delta or Iceberg table, a mapping of names "
        "to arrays, or an Arrow C stream." + (hint if isinstance(table, str | PathLike) else "")
    )


def with_fields(source: Source, types: Iterable[Any]) -> Source:
    """Offer each field inside a struct as a column of its own."""
    if not (named := fields_of(zip(source.names, types, strict=True))):
        return source
    fields = [
        *(Field(position, ()) for position in range(len(source.names))),
        *(field for _, field in named),
    ]

    def read(positions: list[int]) -> Frames:
        wanted = [fields[position] for position in positions]
        columns = list(dict.fromkeys(field.column for field in wanted))
        taken = {
            f"c{index}": field_at(columns.index(column), path)
            for index, (column, path) in enumerate(wanted)
        }
        frames = source.read(columns)
        if isinstance(frames, pl.LazyFrame):
            return frames.select(**taken)
        return (frame.select(**taken) for frame in frames)

    return replace(source, names=[*source.names, *(name for name, _ in named)], read=read)


def field_at(column: int, path: Iterable[str]) -> pl.Expr:
    """Read the field that a path leads to, from the column at a position."""
    return reduce(lambda parent, name: parent.struct.field(as_name(name)), path, pl.nth(column))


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
        return to_polars(values.to_frame().to_arrow()).to_series()

    if IS_OLD_POLARS:
        # It reads a name such as ^a$ as a pattern even by position, and cannot group the
        # categories of several batches.
        names = frame.collect_schema().names()
        frame = frame.rename({name: f"c{position}" for position, name in enumerate(names)})
        frame = frame.with_columns(pl.col(pl.Categorical).cast(pl.String))
    types = enumerate(frame.collect_schema().dtypes())
    places = [position for position, dtype in types if str(dtype).startswith("Extension('pandas.")]
    texts = [
        pl.nth(position).map_batches(as_text, pl.String, is_elementwise=True) for position in places
    ]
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


def _open_dataset(dataset: Any, needed_rows: Any = None) -> Source:
    import pyarrow.dataset as ds

    def read(positions: list[int]) -> Frames:
        # As expressions, because PyArrow reads a name that begins with a dot as a path.
        columns = {f"c{place}": ds.field(dataset.schema.names[place]) for place in positions}
        scanner = dataset.scanner(
            columns=columns, filter=needed_rows, batch_readahead=2, fragment_readahead=2
        )
        return from_batches(scanner.to_batches(), scanner.projected_schema)

    return with_fields(Source(dataset.schema.names, read), dataset.schema.types)


def _narrow_dataset(dataset: Any, period: Period | None, coded: Collection[str]) -> Source:
    needed_rows = _filter_for(period, dataset.schema, arrow_filter)
    return _open_dataset(_with_dictionaries(dataset, set(coded), needed_rows), needed_rows)


def _filter_for(period: Period | None, schema: Any, write: Callable[[Any, Period], Any]) -> Any:
    """Write the filter for a period, if its times are a whole column of an Arrow schema."""
    if period is None or period.column not in schema.names or period.column.startswith("."):
        return None
    return write(schema.field(period.column), period)


def _with_dictionaries(dataset: Any, columns: set[str], needed_rows: Any) -> Any:
    """Have a dataset of local Parquet files give text as the codes in which it is stored."""
    import pyarrow as pa
    import pyarrow.dataset as ds
    from pyarrow.fs import LocalFileSystem

    is_parquet = isinstance(getattr(dataset, "format", None), ds.ParquetFileFormat)
    if not (is_parquet and isinstance(dataset.filesystem, LocalFileSystem)):
        return dataset
    try:
        fragments = list(dataset.get_fragments(needed_rows))
    except ValueError:  # a dataset that has a filter of its own does not list them
        return dataset
    # Only text that every file holds as such, and that no folder gives.
    for schema in (dataset.schema, *(fragment.physical_schema for fragment in fragments)):
        columns = columns & {field.name for field in schema if is_text(field.type)}
    given = " ".join(str(fragment.partition_expression) for fragment in fragments)
    columns = {name for name in columns if name not in given}
    if not columns or dataset.format.read_options != ds.ParquetReadOptions():
        return dataset
    coded_format = ds.ParquetFileFormat(
        ds.ParquetReadOptions(columns), dataset.format.default_fragment_scan_options
    )
    coded_fragments = [
        coded_format.make_fragment(
            fragment.path,
            fragment.filesystem,
            fragment.partition_expression,
            [group.id for group in fragment.row_groups],
        )
        for fragment in fragments
    ]
    coded = pa.dictionary(pa.int32(), pa.string())
    fields = [
        field.with_type(coded) if field.name in columns else field for field in dataset.schema
    ]
    return ds.FileSystemDataset(
        coded_fragments, pa.schema(fields), coded_format, dataset.filesystem
    )


def _from_table(table: Any) -> Iterator[pl.DataFrame]:
    for start in range(0, max(table.num_rows, 1), BATCH_ROWS):
        yield to_polars(table.slice(start, BATCH_ROWS))


def from_batches(batches: Iterable[Any], schema: Any) -> Iterator[pl.DataFrame]:
    """Turn Arrow record batches into frames."""
    return map(to_polars, gathered(batches, schema))


def gathered(batches: Iterable[Any], schema: Any) -> Iterator[Any]:
    """Gather small Arrow record batches into at least one table."""
    import pyarrow as pa

    pending_batches, rows = [], 0
    for batch in batches:
        pending_batches.append(batch)
        rows += batch.num_rows
        if rows >= BATCH_ROWS:
            yield pa.Table.from_batches(pending_batches, schema)
            pending_batches, rows = [], 0
    yield pa.Table.from_batches(pending_batches, schema)


def to_polars(table: Any) -> pl.DataFrame:
    """Hand an Arrow table to Polars, with its columns named by position."""
    columns = (
        _spell_arrow(field, column) if is_pandas_type(field) else column
        for field, column in zip(table.schema, table.columns, strict=True)
    )
    return pl.DataFrame(
        {f"c{position}": to_series(column) for position, column in enumerate(columns)}
    )


def polars_can_open(schema: Any) -> bool:
    """Whether Polars can open a file of an Arrow schema. It panics on any column of these."""
    return not any(re.search(r"tz=[-+]|list_view<|decimal256", str(kind)) for kind in schema.types)


def to_series(column: Any) -> pl.Series:
    """Hand an Arrow column to Polars, first undoing the encodings that it does not read."""
    import pyarrow as pa

    kind, chunks = column.type, getattr(column, "chunks", [column])
    if pa.types.is_run_end_encoded(kind):
        import pyarrow.compute as pc  # which is slow to import

        return to_series(pc.run_end_decode(column))
    if isinstance(kind, pa.BaseExtensionType):
        return to_series(column.cast(kind.storage_type))
    if pa.types.is_dictionary(kind) and (IS_OLD_POLARS or not is_text(kind.value_type)):
        parts = [to_series(chunk.dictionary).gather(to_series(chunk.indices)) for chunk in chunks]
        return pl.concat(parts) if parts else pl.Series(dtype=pl.String)
    if pa.types.is_timestamp(kind) and (kind.tz or "").startswith(("+", "-")):
        return to_series(column.cast(pa.timestamp(kind.unit, "UTC")))
    if pa.types.is_interval(kind):
        return pl.Series([plain_text(value) for value in column.to_pylist()], dtype=pl.String)
    if pa.types.is_decimal256(kind):
        return to_series(column.cast(pa.string())).str.replace(r"\.0+$", "")
    rechunk = has_small_chunks(len(column), len(chunks))
    is_coded = pa.types.is_dictionary(kind) and kind.index_type == pa.int32()
    if len(chunks) > 1 and rechunk and (is_coded or pa.types.is_primitive(kind)):
        column = column.combine_chunks()  # which is faster than to hand over each
    elif len(chunks) > 1 and is_coded:
        return pl.concat(map(to_series, chunks))  # or Polars would first merge their dictionaries
    return cast("pl.Series", pl.from_arrow(column, rechunk=rechunk))


def is_text(kind: Any) -> bool:
    """Whether an Arrow type is plain text."""
    return str(kind) in ("string", "large_string", "string_view")


def few_valued(plan: Plan) -> set[str]:
    """Return the columns that are best read as the codes of a dictionary, if they hold text."""
    if IS_OLD_POLARS:  # which numbers the categories of each batch anew
        return set()
    keys = (key for group_by in plan.group_bys for key in group_by.keys)
    return (
        {key.column for key in keys if key.derivation in ("value", "listed")}
        - plan.numeric
        - plan.dated
    )


def has_small_chunks(rows: int, chunks: int) -> bool:
    """Whether to copy chunks into one. Large ones are quicker to read where they lie."""
    return rows < chunks * _LEAST_CHUNK_ROWS


def _from_pandas(table: Any, positions: list[int]) -> Frames:
    import pyarrow as pa

    return _from_table(
        pa.table({f"c{position}": pandas_column(table, position) for position in positions})
    )


_READS_MAPPED_COLUMNS = (1, 8)


def open_lakehouse(table: object) -> Source:
    """Open a table of deltalake or PyIceberg, or any other that `open_table` takes."""
    if is_instance(table, "deltalake", "DeltaTable"):
        return open_delta(table)
    if is_instance(table, "pyiceberg.table", "Table", "DataScan"):
        return open_iceberg(table)
    return open_table(table)


def faults_of(table: Any) -> AbstractContextManager[None]:
    """Restate the errors of reading a table of deltalake or PyIceberg, and of no other."""
    if is_instance(table, "deltalake", "DeltaTable"):
        return table_faults(table.table_uri)
    if is_instance(table, "pyiceberg.table", "Table", "DataScan"):
        return table_faults(
            (table.metadata if hasattr(table, "scan") else table.table_metadata).location
        )
    return table_faults(None)


def open_delta(table: Any, place: Location | None = None) -> Source:
    """Open a `DeltaTable` at the version that it has loaded. `place` is its root, if known."""
    from deltalake.exceptions import DeltaProtocolError

    _refuse_old_polars("a Delta table")
    _refuse_empty_commit(table, place)
    # Polars refuses mapped columns, or before 2.1 reads them by the wrong names.
    is_mapped = table.metadata().configuration.get("delta.columnMapping.mode", "none") != "none"
    protocol = table.protocol()
    may_be_mapped = protocol.min_reader_version == 2 or "columnMapping" in (
        protocol.reader_features or ()
    )
    try:
        source = _queried(table) if is_mapped or may_be_mapped else open_table(pl.scan_delta(table))
    except DeltaProtocolError:
        raise DataError(
            "The Delta table uses a feature that Polars cannot read. Read it with Spark, and pass "
            "that table."
        ) from None
    note = f"Read version {table.version()} of the Delta table."
    return replace(source, notes=(note,), origin=_origin(table.table_uri, table.version()))


def _refuse_empty_commit(table: Any, place: Location | None) -> None:
    """Deltalake takes a commit that was cut off for a version, with the rows of the one before."""
    name = f"{table.version():020}.json"
    if place is None and not is_url(table.table_uri):
        place = locate(table.table_uri, "The table")
    if place is None:
        is_empty = [commit.get("version") for commit in table.history(1)] != [table.version()]
    else:
        is_empty = (commit := place / "_delta_log" / name).is_file() and not commit.stat().st_size
    if is_empty:
        raise DataError(
            f"The Delta table's commit {name} records nothing, so its write was cut short. Remove "
            "that file from _delta_log, and write the rows again."
        )


def _queried(table: Any, needed_rows: str | None = None) -> Source:
    """Read a table with deltalake's own engine."""
    import pyarrow as pa
    from deltalake import QueryBuilder

    if release(metadata.version("deltalake")) < _READS_MAPPED_COLUMNS:
        raise DataError(
            "The Delta table has column mapping, which this deltalake cannot read. Upgrade it to "
            "1.8 or later."
        )
    whole = pa.schema(table.schema().to_arrow())

    def read(positions: list[int]) -> Iterator[pl.DataFrame]:
        names = (
            '"' + whole.names[position].replace('"', '""') + '"' for position in positions or [0]
        )
        query = f"SELECT {', '.join(names)} FROM source WHERE {needed_rows or 'TRUE'}"
        stream = QueryBuilder().register("source", table).execute(query)
        reader = pa.RecordBatchReader.from_stream(stream)
        kept = list(range(len(positions)))
        schema = pa.schema([reader.schema[position] for position in kept])
        return from_batches((batch.select(kept) for batch in reader), schema)

    def narrow(period: Period | None, _: Collection[str]) -> Source:
        return _queried(table, _filter_for(period, whole, sql_filter))

    return with_fields(Source(whole.names, read, narrow=narrow), whole.types)


def _origin(location: str, version: int | None) -> dict[str, str]:
    """Name a table without the user, password or signature that its URL may hold."""
    name = re.sub(r"(?<=://)[^/@]*:[^/@]*@|\?.*", "", location)
    return {"name": name} | ({} if version is None else {"version": str(version)})


def open_iceberg(table: Any) -> Source:
    """Open a `Table` at the snapshot that it has loaded, or a `DataScan` with its filter."""
    scan = table.scan() if hasattr(table, "scan") else table
    whole = scan.projection().as_arrow()
    names = whole.names

    def read(positions: list[int]) -> Iterator[pl.DataFrame]:
        import pyarrow as pa

        wanted = [names[position] for position in positions]
        try:
            reader = scan.select(*wanted or names[:1]).to_arrow_batch_reader()
        except ValueError as error:
            if "equality deletes" not in str(error):
                raise
            raise DataError(
                "The Iceberg table has equality deletes, which PyIceberg cannot apply. Compact "
                "it, or read it with Spark and pass that table."
            ) from None
        schema = pa.schema([reader.schema.field(name) for name in wanted])
        return from_batches((batch.select(wanted) for batch in reader), schema)

    def narrow(period: Period | None, _: Collection[str]) -> Source:
        needed_rows = _filter_for(period, whole, sql_filter)
        # Under a limit, a filter would bring other rows in.
        return open_iceberg(
            scan.filter(needed_rows) if needed_rows and scan.limit is None else scan
        )

    snapshot = scan.snapshot()
    note = f"Read snapshot {snapshot.snapshot_id} of the Iceberg table." if snapshot else ""
    notes = (note or "The Iceberg table has no snapshot.",)
    origin = _origin(scan.table_metadata.location, snapshot and snapshot.snapshot_id)
    return with_fields(Source(names, read, notes=notes, origin=origin, narrow=narrow), whole.types)


_POLL_SECONDS = 0.05
_BATCH_ROWS = 250_000


def batches_of(frame: pl.LazyFrame) -> Generator[pl.DataFrame, None, None]:
    """Return an empty batch, and then the rows in any order. Close this to stop the query."""
    yield pl.DataFrame(schema=frame.collect_schema())
    if IS_OLD_POLARS:
        # It has no sink for batches to rely on, and a function that waits in its plan deadlocks.
        yield from collect(frame).iter_slices(_BATCH_ROWS)
        return
    handed: queue.Queue[pl.DataFrame | None] = queue.Queue(1)
    closed = threading.Event()

    def hand(batch: pl.DataFrame | None) -> bool:
        """Wait until there is room, and say whether to stop."""
        while not closed.is_set():
            with suppress(queue.Full):
                handed.put(batch, timeout=_POLL_SECONDS)
                break
        return closed.is_set()

    def run() -> None:
        try:
            # Polars marks this method as unstable. This is its only use.
            frame.sink_batches(hand, maintain_order=False, engine="streaming")
        finally:
            hand(None)

    with ThreadPoolExecutor(1) as pool:
        try:
            query = pool.submit(run)
            while (batch := handed.get()) is not None:
                yield batch
        finally:
            closed.set()
    query.result()


Item = TypeVar("Item")
Returned = TypeVar("Returned")

_MOST_WORKERS = 8


def in_parallel(work: Callable[[Item], Returned], items: Iterable[Item]) -> Iterator[Returned]:
    """Work a few items ahead, in order. Unlike `Executor.map`, this keeps memory flat."""
    workers = min(pl.thread_pool_size(), _MOST_WORKERS)
    ahead: deque[Future[Returned]] = deque()
    with ThreadPoolExecutor(workers) as pool:
        for item in items:
            ahead.append(pool.submit(work, item))
            if len(ahead) > workers:
                yield ahead.popleft().result()
        while ahead:
            yield ahead.popleft().result()

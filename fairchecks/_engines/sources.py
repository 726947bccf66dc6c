"""Opens the tables of each library as a `Source`, which reads just the columns that are needed."""

from __future__ import annotations

import sys
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from os import PathLike
from typing import Any, NamedTuple

import polars as pl

from fairchecks._engines.batches import (
    IS_OLD_POLARS,
    Frames,
    from_batches,
    from_pandas,
    from_polars,
    from_table,
    is_text,
    pandas_names,
)
from fairchecks._engines.days import arrow_filter
from fairchecks._tally.days import Period
from fairchecks._tally.plan import Plan
from fairchecks._util.mappings import arrow_table
from fairchecks._util.text import did_you_mean, quote, quote_all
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
            lambda positions: from_polars(table.lazy().select(pl.nth(positions))),
            rows,
        )
        return with_fields(source, schema.dtypes())
    if is_instance(table, "pandas", "DataFrame"):
        return Source(pandas_names(table), lambda positions: from_pandas(table, positions))
    if is_instance(table, "pyarrow", "Table", "RecordBatch"):
        source = Source(table.schema.names, lambda positions: from_table(table.select(positions)))
        return with_fields(source, table.schema.types)
    if is_instance(table, "pyarrow.dataset", "Dataset"):
        return replace(_open_dataset(table), narrow=partial(_narrow_dataset, table))
    if is_instance(table, "pyarrow.dataset", "Scanner"):
        table = table.to_reader()
    if isinstance(table, Mapping):
        names = [*map(str, table)]
        return Source(names, lambda positions: from_table(arrow_table(table, positions)))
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
    needed_rows = filter_for(period, dataset.schema, arrow_filter)
    return _open_dataset(_with_dictionaries(dataset, set(coded), needed_rows), needed_rows)


def filter_for(period: Period | None, schema: Any, write: Callable[[Any, Period], Any]) -> Any:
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

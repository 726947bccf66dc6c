"""Write, audit, publish: rows are staged, judged, and then published or quarantined."""

from __future__ import annotations

import datetime as dt
import os
import re
import uuid
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, Protocol, Self, get_args

import polars as pl
import pyarrow as pa
from deltalake import Schema

from fairchecks._engines.sources import (
    fields_of,
    gathered,
    is_instance,
    is_pandas_type,
    polars_can_open,
    to_series,
)
from fairchecks._files.listing import table_format
from fairchecks._report.report import Report
from fairchecks._storage.files import Staged, make_folder, refuse_other_kind, staging, write_whole
from fairchecks._storage.locations import (
    Location,
    Name,
    Url,
    check_options,
    delta_arguments,
    fault_of,
    is_name,
    is_of_the_store,
    locate,
)
from fairchecks._storage.stores import StorageOptions, refuse_unpassed_settings
from fairchecks._util.extras import needs_extra
from fairchecks._util.progress import interruptibly
from fairchecks._util.text import printable, quote, quote_all
from fairchecks.errors import DataError, FairnessError, SpecError, StorageError

_UNSTORABLE_IN_PANDAS = (ValueError, TypeError, OverflowError)


def _writer_of(table: Any, *, for_delta: bool) -> Callable[[Path], object]:
    """Return what writes a table as Parquet, or refuse a table that cannot be written from here."""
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
        return lambda path: interruptibly(lambda: table.lazy().sink_parquet(path))
    if is_instance(table, "pandas", "DataFrame"):
        return lambda path: _write_stream(_from_pandas(table, for_delta), path)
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


def _read_back(table: object, path: Path) -> object:
    """Open the file that a table was written to."""
    if not isinstance(table, pl.DataFrame | pl.LazyFrame):
        from pyarrow import dataset, parquet

        if not polars_can_open(parquet.read_schema(path)):
            return dataset.dataset(path, format="parquet")
    return pl.scan_parquet(path, glob=False, hive_partitioning=False)


def _from_pandas(frame: Any, for_delta: bool) -> Any:
    """Keep the index, unless it only numbers the rows."""
    import pandas as pd
    import pyarrow as pa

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
    import pyarrow as pa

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


def _write_stream(stream: Any, path: Path) -> None:
    import pyarrow as pa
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
        parquet.ParquetWriter(file, reader.schema, compression="zstd") as writer,
    ):
        for batch in gathered(reader, reader.schema):
            writer.write_table(batch)


Mode = Literal["error", "append", "overwrite", "overwrite_partitions"]

# What another job's first write to a Delta table leaves, as it runs or if it is killed.
_OF_A_WRITE = re.compile(
    r"(part-[0-9]+-[0-9a-f-]{36}-c[0-9]+(\.\w+)?\.parquet|0{20}\.json)(#[0-9]+)?"
)
# deltalake gives these causes only in its text.
_OF_THE_SYSTEM = re.compile(r"\(os error ([0-9]+)\)|Os \{ code: ([0-9]+)")
_FOR_GOOD = re.compile(r"append-only|unsupported|feature", re.IGNORECASE)


@dataclass(frozen=True)
class DeltaDestination:
    """A Delta table, or the place for a new one."""

    place: Location
    mode: Mode

    def __post_init__(self) -> None:
        with needs_extra("delta", "deltalake", "A Delta table"):
            import deltalake  # noqa: F401
        kind = table_format(self.place)
        if self.place.is_file() or kind == "iceberg":
            raise SpecError(f"{self._name} exists, and is no Delta table. Choose another place.")
        delta_arguments(self.place, "table_uri")  # which refuses a name that it would misread
        if isinstance(self.place, Url):
            refuse_unpassed_settings(self.place.fs)
        if not kind and not all(_OF_A_WRITE.fullmatch(name) for name in _names_under(self.place)):
            raise SpecError(
                f"{self._name} holds files that a new Delta table would hide. Choose an empty "
                "place."
            )
        with self._faults():
            self._open()

    @property
    def _name(self) -> str:
        return printable(str(self.place))

    def shows(self, folder: Location) -> bool:
        """Whether a folder lies in the table."""
        return self.place.resolve() in (folder, *folder.parents)

    def commit(self, staged: Staged, judged: Collection[str]) -> None:
        """Make the one commit."""
        with self._faults():
            table = self._open()
            try:
                self._write(staged, judged, table)
            except Exception:
                # Another job may have made the table meanwhile, and then its types hold.
                if table is not None or (table := self._open()) is None:
                    raise
                self._write(staged, judged, table)

    def _open(self) -> Any:
        """Return the table, or None if it has no commit yet. Refuse one that the mode misfits."""
        from deltalake import DeltaTable

        arguments = delta_arguments(self.place, "table_uri")
        table = DeltaTable(**arguments) if DeltaTable.is_deltatable(**arguments) else None
        if table is not None and self.mode == "error":
            raise SpecError(
                f"The Delta table {self._name} exists. Set mode to 'append', 'overwrite' or "
                "'overwrite_partitions'."
            )
        if self.mode == "overwrite_partitions" and not (table and _partition_columns(table)):
            raise SpecError(
                "mode='overwrite_partitions' needs a Delta table with partitions, and "
                f"{self._name} is none. Make it first, with deltalake's DeltaTable.create(..., "
                "partition_by=...)."
            )
        settings = table.metadata().configuration if table else {}
        if self.mode != "append" and settings.get("delta.appendOnly", "").lower() == "true":
            raise SpecError(
                f"The Delta table {self._name} is append-only, so nothing in it can be "
                "overwritten. Set mode='append', or unset its delta.appendOnly."
            )
        return table

    def _write(self, staged: Staged, judged: Collection[str], table: Any) -> None:
        import pyarrow as pa
        from deltalake import CommitProperties, write_deltalake
        from pyarrow import parquet

        with parquet.ParquetFile(staged.path, pre_buffer=False) as file:
            schema = _fitting_schema(file, table and table.schema(), judged)
            if table is None:
                # With a retry, the second of two first writers would commit on top of the first.
                options = delta_arguments(self.place, "table_or_uri")
                options["commit_properties"] = CommitProperties(max_commit_retries=0)
            else:
                # The same object, so that a change of its schema meanwhile is a conflict.
                mode = "append" if self.mode == "append" else "overwrite"
                options = {"table_or_uri": table, "mode": mode}
                partitions = _partitions_of(file, schema, _partition_columns(table))
                if self.mode == "overwrite_partitions":
                    if not {*_partition_columns(table)} <= {*schema.names}:
                        raise DataError("The rows lack a column that parts the table. Add it.")
                    options["predicate"] = predicate(partitions)
            batches = (
                pa.record_batch([*map(converted, batch.columns, schema.types)], schema=schema)
                for batch in file.iter_batches()
            )
            write_deltalake(data=pa.RecordBatchReader.from_batches(schema, batches), **options)

    @contextmanager
    def _faults(self) -> Iterator[None]:
        """Restate deltalake's errors, whose text shows the rows that break a constraint."""
        try:
            yield
        except (DataError, SpecError, StorageError, MemoryError):
            raise
        except Exception as error:
            raise self._restated(error) from None

    def _restated(self, error: Exception) -> Exception:
        from deltalake.exceptions import CommitFailedError, DeltaProtocolError

        is_of_a_commit = isinstance(error, CommitFailedError | DeltaProtocolError)
        if is_of_a_commit and _FOR_GOOD.search(str(error)):
            return SpecError(
                f"The Delta table {self._name} has a setting or a feature under which deltalake "
                "cannot write, and is unchanged. Publish to it from Spark."
            )
        if is_of_the_store(self.place, error):
            return fault_of(self.place, error)
        if cause := _OF_THE_SYSTEM.search(str(error)):  # such as a full disk
            number = int(cause[1] or cause[2])
            return OSError(number, os.strerror(number), self._name)
        if isinstance(error, CommitFailedError):
            return StorageError(f"Another job changed the Delta table {self._name}. Try again.")
        if isinstance(error, OSError):
            return error
        return DataError(
            f"The Delta table {self._name} refused the rows ({type(error).__name__}), and is "
            "unchanged. Check that they meet its constraints, and that it is not damaged."
        )


def _partition_columns(table: Any) -> list[str]:
    return list(table.metadata().partition_columns)


def _names_under(folder: Location) -> Iterator[str]:
    if isinstance(folder, Url):
        return (entry.name for entry in folder.objects())
    return (entry.name for entry in folder.rglob("*") if entry.is_file())


PublishFormat = Literal["parquet", "delta"]

_OTHER_SUFFIXES = {".csv", ".tsv", ".txt", ".json", ".jsonl", ".ndjson", ".xlsx", ".gz"}
_OTHER_SUFFIXES |= {".arrow", ".feather", ".ipc", ".orc", ".avro"}


class Destination(Protocol):
    """A place whose fitness has been checked."""

    def shows(self, folder: Location) -> bool:
        """Whether its readers could take the files in a folder for its own."""

    def commit(self, staged: Staged, judged: Collection[str]) -> None:
        """Publish a Parquet file's rows all at once, with the `judged` columns unchanged."""


def _open_destination(place: Location, format: PublishFormat, mode: Mode | None) -> Destination:
    """Refuse whatever can be found wrong before the rows are made."""
    if format not in get_args(PublishFormat):
        raise SpecError(f"format must be 'parquet' or 'delta', not {quote(format)}.")
    if mode not in (None, *get_args(Mode)):
        raise SpecError(f"mode must be {quote_all(get_args(Mode), last='or')}, not {quote(mode)}.")
    for folder in place.resolve().parents:
        if table_format(folder):
            raise SpecError(
                f"{printable(str(folder))} is a Delta or Iceberg table, whose readers would not "
                "see what is written inside it. Name a Delta table's root, with format='delta'."
            )
    return (
        _Parquet(place, mode) if format == "parquet" else DeltaDestination(place, mode or "error")
    )


@dataclass(frozen=True)
class _Parquet:
    place: Location
    mode: Mode | None

    def __post_init__(self) -> None:
        place, name = self.place, printable(str(self.place))
        if self.mode not in (None, "overwrite"):
            raise SpecError(
                f"A Parquet file is replaced whole, so mode cannot be {quote(self.mode)}. "
                "Leave it out, or set format='delta'."
            )
        if not place.is_file() and place.exists():
            raise SpecError(f"{name} is no file. Name a Parquet file, or set format='delta'.")
        if place.suffix.lower() in _OTHER_SUFFIXES:
            raise SpecError(f"publish writes Parquet, so {name} would be misnamed. Use .parquet.")
        refuse_other_kind(place, "Parquet file")

    def shows(self, folder: Location) -> bool:
        above = (folder, *folder.parents)
        # A link has readers where it lies, and where it leads.
        named = self.place.absolute() if isinstance(self.place, Path) else self.place
        for file in (named, self.place.resolve()):
            parent = root = file.parent
            while "=" in root.name:  # a partition, whose readers start from the root of all of them
                root = root.parent
            if folder == parent.resolve() or (root != parent and root.resolve() in above):
                return True
        return self.place.resolve() in above

    def commit(self, staged: Staged, judged: Collection[str]) -> None:
        refuse_other_kind(self.place, "Parquet file")  # the plan may have run for hours
        staged.put(self.place)


@dataclass(frozen=True)
class Publication:
    """Where rows go if they pass, and where if they do not.

    Attributes:
        near: The local file that the staging file will become, if it will become one.
    """

    destination: Destination
    quarantine: Location | None
    near: Path | None

    @classmethod
    def of(
        cls,
        destination: Name,
        format: PublishFormat,
        mode: Mode | None,
        quarantine: Name | None,
        options: StorageOptions | None,
    ) -> Self:
        """Take the arguments of `Suite.publish`."""
        place = _locate(destination, "destination", options)
        if format == "parquet" and str(destination).endswith("/"):
            raise SpecError("destination names a folder. Name a file, or set format='delta'.")
        quarantine_folder = (
            None if quarantine is None else _locate(quarantine, "quarantine", options)
        )
        check_options(options, destination, quarantine)
        opened = _open_destination(place, format, mode)
        if quarantine_folder is not None and (
            opened.shows(quarantine_folder.resolve()) or quarantine_folder.is_file()
        ):
            raise SpecError(
                "quarantine must be a folder of its own, where no reader of the destination finds "
                "the blocked rows. Choose another place."
            )
        return cls(opened, quarantine_folder, place if isinstance(place, Path) else None)

    def run(
        self, table: object, gate: Callable[[object], Report], judged: Collection[str]
    ) -> Report:
        """Publish a table, unless `gate` raises for its staged rows."""
        write = _writer_of(table, for_delta=isinstance(self.destination, DeltaDestination))
        with staging(self.near) as staged, ThreadPoolExecutor(1) as pool:
            write(staged.path)
            flushed = pool.submit(staged.flush)  # the disk can work while the rows are judged
            try:
                report = gate(_read_back(table, staged.path))
                flushed.result()
                self.destination.commit(staged, judged)
            except (FairnessError, DataError) as error:
                self._hold(staged, error)
                raise
        return report

    def _hold(self, staged: Staged, error: FairnessError | DataError) -> None:
        """Keep the rows, and why they were stopped. A fault here must not hide the verdict."""
        if self.quarantine is None:
            return
        stem = f"{dt.datetime.now(dt.UTC):%Y%m%dT%H%M%SZ}-{uuid.uuid4().hex[:8]}"
        rows = self.quarantine / f"{stem}.parquet"
        is_judged = isinstance(error, FairnessError)
        why = error.report.render("json") if isinstance(error, FairnessError) else f"{error}\n"
        try:
            make_folder(self.quarantine)
            write_whole(self.quarantine / f"{stem}.{'json' if is_judged else 'txt'}", why.encode())
            staged.put(rows)
        except (OSError, StorageError) as fault:
            error.add_note(f"The rows could not be quarantined, and are not kept: {fault}")
        else:
            error.add_note(f"The rows are kept in {printable(str(rows))}.")


def _locate(name: object, what: str, options: StorageOptions | None) -> Location:
    if not is_name(name) or name == "":
        raise SpecError(f"{what} must be a path or a URL.")
    place = locate(name, what, options)
    return place.expanduser() if isinstance(place, Path) else place


# A value fits another of these as it is, or else the cast fails.
_WHOLE_NUMBERS = {"byte", "short", "integer", "long"}


def _fitting_schema(file: Any, stored: Any, judged: Collection[str]) -> pa.Schema:
    """Return the schema to which a Parquet file's rows can be cast with no value changed.

    Args:
        file: The staged file.
        stored: The Delta table's schema, or None for a new table.
        judged: The columns that the checks read, which must keep their type too.
    """
    # Values that are all null fit whatever type a table has, so any can stand for theirs.
    null = pa.null() if stored is None else pa.string()
    file_schema = pa.schema(_as_delta_has_it(field, null) for field in file.schema_arrow)
    uses = Counter(name.lower() for name in file_schema.names)
    if twins := [name for name in file_schema.names if uses[name.lower()] > 1]:
        raise DataError(f"Delta takes {quote_all(twins)} for one column. Rename one of them.")
    wanted = file_schema
    if stored is not None:
        _refuse_other_columns(file_schema.names, stored)
        _refuse_judged_casts(file_schema, stored, judged)
        types = pa.schema(stored.to_arrow())
        wanted = pa.schema(types.field(name).remove_metadata() for name in file_schema.names)
    for field, target in zip(file.schema_arrow, wanted, strict=True):
        is_same = field.type == target.type or (_is_text(field.type) and _is_text(target.type))
        if not is_same or (field.nullable and not target.nullable):
            _refuse_changes(file, field, target)
    return wanted


def converted(values: pa.Array, wanted: pa.DataType) -> pa.Array:
    """Cast a column. Decimals go by way of their digits, or 19.99 would gain or lose some."""
    if values.null_count == len(values):
        return pa.nulls(len(values), wanted)
    by_digits = _has_one_decimal(values.type, wanted) and not pa.types.is_integer(wanted)
    return (values.cast(pa.string()) if by_digits else values).cast(wanted)


def _has_one_decimal(one: pa.DataType, other: pa.DataType) -> bool:
    return bool(pa.types.is_decimal(one) != pa.types.is_decimal(other))


def _as_delta_has_it(field: pa.Field, null: pa.DataType) -> pa.Field:
    try:
        # PyArrow's cast of a list view loses values, and a period would become a bare number.
        if not re.search(r"list_view<|pandas\.period", f"{field.type} {field.metadata}"):
            plain = pa.schema([pa.field(field.name, _plain(field.type, null), field.nullable)])
            return pa.schema(Schema.from_arrow(plain).to_arrow())[0]
    except Exception:  # deltalake raises no narrower class
        pass
    raise DataError(
        f"Delta has no type for {quote(field.name)}, which is {quote(str(field.type))}. Cast it "
        "first."
    )


def _plain(kind: pa.DataType, null: pa.DataType) -> pa.DataType:
    """Delta's times are microseconds, in UTC if they have a zone."""
    if pa.types.is_null(kind):
        return null
    if pa.types.is_timestamp(kind):
        return pa.timestamp("us", "UTC" if kind.tz else None)
    if isinstance(kind, pa.BaseExtensionType):
        return _plain(kind.storage_type, null)
    if pa.types.is_dictionary(kind):
        return _plain(kind.value_type, null)
    if pa.types.is_struct(kind):
        return pa.struct([field.with_type(_plain(field.type, null)) for field in kind])
    if pa.types.is_map(kind):
        return pa.map_(_plain(kind.key_type, null), _plain(kind.item_type, null))
    if hasattr(kind, "value_field"):
        return pa.list_(_plain(kind.value_type, null))
    return pa.float32() if pa.types.is_float16(kind) else kind


def _is_text(kind: pa.DataType) -> bool:
    plain = kind.value_type if pa.types.is_dictionary(kind) else kind
    return str(plain) in ("string", "large_string", "string_view")


def _refuse_other_columns(names: Sequence[str], stored: Any) -> None:
    fields = {field.name: field.metadata for field in stored.fields}
    if extra := [name for name in names if name not in fields]:
        raise DataError(
            f"The Delta table has no column {quote_all(extra, last='or')}. Drop that from the "
            "rows, or add it to the table."
        )
    needed = (name for name in fields if "delta.generationExpression" not in fields[name])
    if lacking := [name for name in needed if name not in names]:
        raise DataError(f"The rows lack the Delta table's {quote_all(lacking)}. Add that to them.")


def _refuse_changes(file: Any, field: pa.Field, target: pa.Field) -> None:
    # PyArrow would read a name with a dot as a path.
    for batch in file.iter_batches(columns=None if "." in field.name else [field.name]):
        values = batch[field.name]
        if values.null_count and not target.nullable:
            raise DataError(
                f"{quote(field.name)} has nulls, which the Delta table does not allow there. Fill "
                "them in, or leave out those rows."
            )
        with suppress(pa.ArrowException):  # its text quotes a value
            converted(values, target.type)
            if _survives(values, target.type):
                continue
        raise DataError(
            f"{quote(field.name)} is {quote(str(field.type))} in the rows, and some of its "
            f"values could change in the Delta table's {quote(str(target.type))}. Cast or round "
            "it before you publish."
        )


def _survives(values: pa.Array, wanted: pa.DataType, *, is_nested: bool = False) -> bool:
    """Cast values there and back, which shows a lost zero, digit or fraction of a second."""
    kind, types = values.type, pa.types
    if types.is_dictionary(kind):
        return _survives(values.dictionary_decode(), wanted, is_nested=is_nested)
    if isinstance(kind, pa.BaseExtensionType):
        return _survives(values.storage, wanted, is_nested=is_nested)
    if values.null_count == len(values) or kind == wanted:
        return True
    if types.is_nested(kind) or types.is_nested(wanted):
        value_parts, wanted_parts = _parts(values), _parts(pa.nulls(0, wanted))
        return bool(value_parts) and all(
            name in wanted_parts and _survives(part, wanted_parts[name].type, is_nested=True)
            for name, part in value_parts.items()
        )
    if _is_text(kind) and types.is_temporal(wanted):  # which a cast reads exactly, or refuses
        return True
    # A number, or a time without a zone, would come back the same but mean another instant.
    meanings = {
        (types.is_temporal(data_type), bool(getattr(data_type, "tz", None)))
        for data_type in (kind, wanted)
    }
    if (len(meanings) > 1 and not _is_text(wanted)) or (
        is_nested and _has_one_decimal(kind, wanted)
    ):
        return False
    return to_series(values).equals(to_series(converted(converted(values, wanted), kind)))


def _parts(values: pa.Array) -> dict[object, pa.Array]:
    """Return what a struct, a map or a list holds."""
    if pa.types.is_struct(values.type):
        return dict(zip((field.name for field in values.type), values.flatten(), strict=True))
    if pa.types.is_map(values.type):
        return {0: values.keys, 1: values.items}
    return {None: values.flatten()} if pa.types.is_nested(values.type) else {}


def _refuse_judged_casts(schema: pa.Schema, stored: Any, judged: Collection[str]) -> None:
    """Even a cast that keeps each value could move a 32-bit score past its cutoff."""
    nested = dict(fields_of(zip(schema.names, schema.types, strict=True)))
    rows_schema = Schema.from_arrow(schema)
    for name in judged:
        position, path = nested.get(name) or (schema.get_field_index(name), ())
        rows_type, table_type = (
            _type_at(delta_schema, (schema[position].name, *path))
            for delta_schema in (rows_schema, stored)
        )
        if (
            position >= 0
            and rows_type != table_type
            and not {rows_type, table_type} <= _WHOLE_NUMBERS
        ):
            raise DataError(
                f"{quote(name)} is {rows_type} in the rows, but {table_type} in the Delta table, "
                "so its values could change after they were judged. Cast it before you publish."
            )


def _type_at(kind: Any, path: Sequence[str]) -> str:
    """Name the type that a path leads to, from a Delta schema down through its structs."""
    for name in path:
        kind = next(
            (field.type for field in getattr(kind, "fields", ()) if field.name == name), None
        )
    return "absent" if kind is None else str(kind.type)


def _partitions_of(file: Any, schema: pa.Schema, columns: Sequence[str]) -> list[dict[str, Any]]:
    """List the values that a Parquet file has in some columns, in the types of a schema."""
    names = [name for name in columns if name in schema.names]
    distinct_values: dict[tuple[Any, ...], None] = {}
    if len(names) < len(columns) or not names:  # only deltalake knows a generated column's values
        return []
    positions = [str(position) for position in range(len(names))]
    for batch in file.iter_batches(columns=None if any("." in name for name in names) else names):
        keys = pa.table(
            [converted(batch[name], schema.field(name).type) for name in names], positions
        )
        distinct = keys.group_by(positions).aggregate([]).to_pylist()
        distinct_values |= dict.fromkeys(
            tuple(row[position] for position in positions) for row in distinct
        )
    partitions = [dict(zip(names, values, strict=True)) for values in distinct_values]
    for name in (name for partition in partitions for name in partition if partition[name] == ""):
        raise DataError(
            f"The Delta table is partitioned by {quote(name)}, where it would store empty text as "
            "null. Fill in those values, or make them null."
        )
    return partitions


def predicate(partitions: Sequence[dict[str, Any]]) -> str:
    """Write the condition that picks some partitions, as deltalake's SQL."""
    if len(partitions) > 1:  # in halves, since a long chain would overflow its stack
        half = len(partitions) // 2
        return f"({predicate(partitions[:half])}) OR ({predicate(partitions[half:])})"
    return " AND ".join(map(_equals, partitions[0].items())) if partitions else "FALSE"


def _equals(pair: tuple[str, Any]) -> str:
    name, value = pair
    column = '"' + name.replace('"', '""') + '"'
    if value is None:
        return f"{column} IS NULL"
    if isinstance(value, bytes):
        raise DataError(f"Partitions of bytes, as in {quote(name)}, cannot be overwritten singly.")
    if isinstance(value, int):
        return f"{column} = {value}"
    text = value.isoformat() if isinstance(value, dt.date) else str(value)
    return f"""{column} = '{text.replace("'", "''")}'"""

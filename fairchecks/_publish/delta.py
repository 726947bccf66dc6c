"""Commits a staged file to a Delta table, in the types and partitions that the table has."""

from __future__ import annotations

import datetime as dt
import operator
import os
import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import reduce
from typing import Any, Literal

import polars as pl
import pyarrow as pa

from fairchecks._engines.batches import to_series
from fairchecks._engines.sources import fields_of
from fairchecks._files.listing import table_format
from fairchecks._storage.files import Staged
from fairchecks._storage.locations import (
    Location,
    Url,
    delta_arguments,
    fault_of,
    is_of_the_store,
)
from fairchecks._storage.stores import refuse_unpassed_settings
from fairchecks._util.extras import needs_extra
from fairchecks._util.text import printable, quote, quote_all
from fairchecks.errors import DataError, SpecError, StorageError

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

    def places(self, rows: Any) -> dict[str, Any]:
        """Split staged rows by the table's partitions. A table that has none is one place."""
        with self._faults():
            partitions = _split(rows, self._open())
        if len(partitions) < 2:  # which needs no filter
            partitions = dict.fromkeys(partitions or [""], rows)
        return {f"{self.place.resolve()} {name}": part for name, part in partitions.items()}

    def count_replaced(self, rows: Any) -> int:
        """Count the rows that a commit of some staged rows would delete."""
        from deltalake import QueryBuilder

        with self._faults():
            if (table := self._open()) is None:
                return 0
            query = QueryBuilder().register("stored", table)
            condition = "TRUE" if self.mode == "overwrite" else _any_of(list(_split(rows, table)))
            counts = query.execute(f"SELECT COUNT(*) FROM stored WHERE {condition}").read_all()
            return int(pa.table(counts)[0][0].as_py())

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
    from deltalake import Schema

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
    from deltalake import Schema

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


def _split(rows: Any, table: Any) -> dict[str, Any]:
    """Split a LazyFrame or a PyArrow dataset by a table's partitions, each under its condition."""
    from pyarrow import compute

    is_polars = isinstance(rows, pl.LazyFrame)
    names = _partition_columns(table) if table else []
    if not names or not {*names} <= {*(rows.collect_schema() if is_polars else rows.schema.names)}:
        return {}
    field = pl.col if is_polars else compute.field
    if is_polars:
        keys = rows.select(names).unique().collect().to_arrow()
    else:
        keys = rows.to_table(names).unify_dictionaries().group_by(names).aggregate([])
    types, stored = pa.schema(table.schema().to_arrow()), keys
    with suppress(pa.ArrowException):  # the commit says which column does not fit
        columns = [converted(keys[name].combine_chunks(), types.field(name).type) for name in names]
        stored = pa.table(columns, names)
    parts = {}
    for key, partition in zip(keys.to_pylist(), stored.to_pylist(), strict=True):
        tests = (
            field(name).is_null() if value is None else field(name) == value
            for name, value in key.items()
        )
        parts[predicate([partition])] = rows.filter(reduce(operator.and_, tests))
    return parts


def predicate(partitions: Sequence[dict[str, Any]]) -> str:
    """Write the condition that picks some partitions, as deltalake's SQL."""
    return _any_of([" AND ".join(map(_equals, partition.items())) for partition in partitions])


def _any_of(conditions: Sequence[str]) -> str:
    if len(conditions) > 1:  # in halves, since a long chain would overflow its stack
        half = len(conditions) // 2
        return f"({_any_of(conditions[:half])}) OR ({_any_of(conditions[half:])})"
    return conditions[0] if conditions else "FALSE"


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

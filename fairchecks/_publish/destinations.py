"""Where rows are published: a Parquet file, or one commit of a Delta table."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Literal, Protocol, get_args

from fairchecks._engines.structs import fields_of
from fairchecks._files.managed import table_format
from fairchecks._storage.delta import delta_arguments, is_of_the_store
from fairchecks._storage.locations import Location
from fairchecks._storage.objects import Url, fault_of
from fairchecks._storage.staging import Staged
from fairchecks._util.extras import needs_extra
from fairchecks._util.text import printable, quote, quote_all
from fairchecks.errors import DataError, SpecError

Format = Literal["parquet", "delta"]
Mode = Literal["error", "append", "overwrite"]

_OTHER_SUFFIXES = {".csv", ".tsv", ".txt", ".json", ".jsonl", ".ndjson", ".xlsx", ".gz"}
_OTHER_SUFFIXES |= {".arrow", ".feather", ".ipc", ".orc", ".avro"}
# What another job's first write to a Delta table leaves, as it runs or if it is killed.
_OF_A_WRITE = re.compile(
    r"(part-[0-9]+-[0-9a-f-]{36}-c[0-9]+(\.\w+)?\.parquet|0{20}\.json)(#[0-9]+)?"
)
# A value fits another of these as it is, or else the write fails.
_WHOLE_NUMBERS = {"byte", "short", "integer", "long"}


class Destination(Protocol):
    """A place whose fitness has been checked."""

    def shows(self, folder: Location) -> bool:
        """Whether its readers could take the files in a folder for its own."""

    def commit(self, staged: Staged, judged: Collection[str]) -> None:
        """Publish a Parquet file's rows all at once, with the `judged` columns unchanged."""


def open_destination(place: Location, format: Format, mode: Mode | None) -> Destination:
    """Refuse whatever can be found wrong before the rows are made."""
    if format not in get_args(Format):
        raise SpecError(f"format must be 'parquet' or 'delta', not {quote(format)}.")
    if mode not in (None, *get_args(Mode)):
        raise SpecError(f"mode must be {quote_all(get_args(Mode), last='or')}, not {quote(mode)}.")
    for folder in place.resolve().parents:
        if table_format(folder):
            raise SpecError(
                f"{printable(str(folder))} is a Delta or Iceberg table, whose readers would not "
                "see what is written inside it. Name a Delta table's root, with format='delta'."
            )
    return _Parquet(place, mode) if format == "parquet" else _Delta(place, mode or "error")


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

    def shows(self, folder: Location) -> bool:
        own = root = self.place.resolve().parent
        while "=" in root.name:  # a partition, whose readers start from the root of all of them
            root = root.parent
        above = (folder, *folder.parents)
        return folder == own or self.place.resolve() in above or (root != own and root in above)

    def commit(self, staged: Staged, judged: Collection[str]) -> None:
        staged.put(self.place)


@dataclass(frozen=True)
class _Delta:
    place: Location
    mode: Mode

    def __post_init__(self) -> None:
        with needs_extra("delta", "deltalake", "A Delta table"):
            import deltalake  # noqa: F401
        kind, name = table_format(self.place), printable(str(self.place))
        if self.place.is_file() or kind == "iceberg":
            raise SpecError(f"{name} exists, and is no Delta table. Choose another place.")
        delta_arguments(self.place, "table_uri")  # which refuses a name that it would misread
        if not kind and not all(_OF_A_WRITE.fullmatch(name) for name in _names_under(self.place)):
            raise SpecError(
                f"{name} holds files that a new Delta table would hide. Choose an empty place."
            )
        if kind and self.mode == "error":
            raise SpecError(f"The Delta table {name} exists. Set mode to 'append' or 'overwrite'.")

    def shows(self, folder: Location) -> bool:
        return self.place.resolve() in (folder, *folder.parents)

    def commit(self, staged: Staged, judged: Collection[str]) -> None:
        exists = bool(table_format(self.place.resolve()))
        try:
            self._write(staged, judged, exists=exists)
        except DataError:
            # Another job may have made the table meanwhile, so that this one's commit was refused.
            if exists or self.mode == "error" or not table_format(self.place.resolve()):
                raise
            self._write(staged, judged, exists=True)

    def _write(self, staged: Staged, judged: Collection[str], *, exists: bool) -> None:
        import pyarrow as pa
        from deltalake import DeltaTable, write_deltalake
        from pyarrow import parquet

        with self._faults(), parquet.ParquetFile(staged.path, pre_buffer=False) as file:
            # deltalake cannot partition by a dictionary.
            schema = pa.schema(
                field.with_type(field.type.value_type)
                if pa.types.is_dictionary(field.type)
                else field
                for field in file.schema_arrow
            )
            batches = (batch.cast(schema) for batch in file.iter_batches())
            rows = pa.RecordBatchReader.from_batches(schema, batches)
            target = delta_arguments(self.place, "table_or_uri")
            if exists:  # the same object, so that a change of its schema meanwhile is a conflict
                table = DeltaTable(**delta_arguments(self.place, "table_uri"))
                _refuse_casts(schema, table.schema(), judged)
                target = {"table_or_uri": table}
            write: Any = write_deltalake
            write(**target, data=rows, mode=self.mode if exists else "error")

    @contextmanager
    def _faults(self) -> Iterator[None]:
        """Restate deltalake's errors, whose text shows the rows that break a constraint."""
        from deltalake.exceptions import CommitFailedError

        try:
            yield
        except (DataError, MemoryError):
            raise
        except Exception as error:
            if isinstance(error, CommitFailedError) or is_of_the_store(self.place, error):
                raise fault_of(self.place, error) from None
            if isinstance(error, OSError):
                raise
            raise DataError(
                f"The Delta table {printable(str(self.place))} refused the rows "
                f"({type(error).__name__}), and is unchanged. Check that they have its columns, "
                "in types that Delta has, and that they meet its constraints."
            ) from None


def _names_under(folder: Location) -> Iterator[str]:
    if isinstance(folder, Url):
        return (each.name for each in folder.objects())
    return (each.name for each in folder.rglob("*") if each.is_file())


def _refuse_casts(schema: Any, stored: Any, judged: Collection[str]) -> None:
    """Deltalake casts to the table's types in silence, which could move a score past its cutoff."""
    import pyarrow as pa
    from deltalake import Schema

    nested = dict(fields_of(zip(schema.names, schema.types, strict=True)))
    for name in judged:
        at, path = nested.get(name) or (schema.get_field_index(name), ())
        if at < 0 or (column := schema.field(at)).name not in (f.name for f in stored.fields):
            continue
        ours, theirs = (
            _type_at(each, (column.name, *path))
            for each in (Schema.from_arrow(pa.schema([column])), stored)
        )
        if ours != theirs and not {ours, theirs} <= _WHOLE_NUMBERS:
            raise DataError(
                f"{quote(name)} is {ours} in the rows, but {theirs} in the Delta table, so "
                "its values could change after they were judged. Cast it before you publish."
            )


def _type_at(kind: Any, path: Sequence[str]) -> str:
    """Name the type that a path leads to, from a Delta schema down through its structs."""
    for name in path:
        kind = next((f.type for f in getattr(kind, "fields", ()) if f.name == name), None)
    return "absent" if kind is None else str(kind.type)

"""Publishes rows as one commit of a Delta table."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Literal

from fairchecks._files.managed import table_format
from fairchecks._storage.delta import delta_arguments, is_of_the_store
from fairchecks._storage.locations import Location
from fairchecks._storage.objects import Url, fault_of
from fairchecks._storage.staging import Staged
from fairchecks._storage.stores import refuse_unpassed_settings
from fairchecks._util.extras import needs_extra
from fairchecks._util.text import printable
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

        from fairchecks._publish.delta_partitions import partitions_of, predicate
        from fairchecks._publish.delta_types import converted, fitting_schema

        with parquet.ParquetFile(staged.path, pre_buffer=False) as file:
            schema = fitting_schema(file, table and table.schema(), judged)
            if table is None:
                # With a retry, the second of two first writers would commit on top of the first.
                options = delta_arguments(self.place, "table_or_uri")
                options["commit_properties"] = CommitProperties(max_commit_retries=0)
            else:
                # The same object, so that a change of its schema meanwhile is a conflict.
                mode = "append" if self.mode == "append" else "overwrite"
                options = {"table_or_uri": table, "mode": mode}
                partitions = partitions_of(file, schema, _partition_columns(table))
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
        return (each.name for each in folder.objects())
    return (each.name for each in folder.rglob("*") if each.is_file())

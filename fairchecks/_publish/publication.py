"""Stages rows, has them judged, and then commits them to their destination or quarantines them."""

from __future__ import annotations

import datetime as dt
import uuid
from collections.abc import Callable, Collection
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, Protocol, Self, get_args

from fairchecks._engines.dispatch import hiding_values
from fairchecks._files.listing import table_format
from fairchecks._publish.delta import DeltaDestination, Mode
from fairchecks._publish.staging import read_back, writer_of
from fairchecks._report.report import Report
from fairchecks._storage.files import Staged, make_folder, refuse_other_kind, staging, write_whole
from fairchecks._storage.locations import (
    Location,
    Name,
    check_options,
    is_name,
    locate,
)
from fairchecks._storage.stores import StorageOptions
from fairchecks._tally.history import History
from fairchecks._util.text import printable, quote, quote_all
from fairchecks.errors import DataError, FairnessError, SpecError, StorageError

PublishFormat = Literal["parquet", "delta"]

_OTHER_SUFFIXES = {".csv", ".tsv", ".txt", ".json", ".jsonl", ".ndjson", ".xlsx", ".gz"}
_OTHER_SUFFIXES |= {".arrow", ".feather", ".ipc", ".orc", ".avro"}


class Destination(Protocol):
    """A place whose fitness has been checked."""

    def places(self, rows: Any) -> dict[str, Any]:
        """Split staged rows by the places that can be replaced singly, and name each for good."""

    def count_replaced(self, rows: Any) -> int:
        """Count the rows that now lie in the places of some staged rows."""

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

    def places(self, rows: Any) -> dict[str, Any]:
        return {str(self.place.resolve()): rows}

    def count_replaced(self, rows: Any) -> int:
        from pyarrow import parquet

        if not (self.place.is_file() and self.place.stat().st_size):
            return 0
        with self.place.open("rb") as file:
            return int(parquet.read_metadata(file).num_rows)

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
        history: History | None,
        options: StorageOptions | None,
    ) -> Self:
        """Take the arguments of `Suite.publish`."""
        place = _locate(destination, "destination", options)
        if format == "parquet" and str(destination).endswith("/"):
            raise SpecError("destination names a folder. Name a file, or set format='delta'.")
        quarantine_folder = (
            None if quarantine is None else _locate(quarantine, "quarantine", options)
        )
        check_options(options, destination, quarantine, history._folder if history else None)
        opened = _open_destination(place, format, mode)
        if quarantine_folder is not None and (
            opened.shows(quarantine_folder.resolve()) or quarantine_folder.is_file()
        ):
            raise SpecError(
                "quarantine must be a folder of its own, where no reader of the destination finds "
                "the blocked rows. Choose another place."
            )
        if history is not None:
            folder = history._location.resolve()
            if opened.shows(folder) or (
                quarantine_folder and quarantine_folder.resolve() == folder
            ):
                raise SpecError(
                    "history must be a folder of its own, apart from the quarantine and from where "
                    "readers of the destination look. Choose another place."
                )
        return cls(opened, quarantine_folder, place if isinstance(place, Path) else None)

    def run(
        self, table: object, gate: Callable[[object], Report], judged: Collection[str]
    ) -> Report:
        """Publish a table, unless `gate` raises for its staged rows."""
        is_delta = isinstance(self.destination, DeltaDestination)
        write = writer_of(table, for_delta=is_delta)
        with staging(self.near) as staged, ThreadPoolExecutor(1) as pool:
            with hiding_values():
                write(staged.path)
            # The disk can work while the rows are judged. A Delta table does not keep this file.
            flushed = None if is_delta else pool.submit(staged.flush)
            try:
                report = gate(read_back(table, staged.path))
                if flushed:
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

"""Stages rows, has them judged, and then publishes or quarantines them."""

from __future__ import annotations

import datetime as dt
import uuid
from collections.abc import Callable, Collection
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from fairchecks._publish.delta import DeltaDestination, Mode
from fairchecks._publish.destinations import Destination, Format, open_destination
from fairchecks._publish.rows import read_back, writer_of
from fairchecks._report.report import Report
from fairchecks._storage.locations import Location, Name, check_options, is_name, locate
from fairchecks._storage.staging import Staged, staging
from fairchecks._storage.stores import StorageOptions
from fairchecks._storage.writing import make_folder, write_whole
from fairchecks._util.text import printable
from fairchecks.errors import DataError, FairnessError, SpecError, StorageError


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
        format: Format,
        mode: Mode | None,
        quarantine: Name | None,
        options: StorageOptions | None,
    ) -> Self:
        """Take the arguments of `Suite.publish`."""
        place = _locate(destination, "destination", options)
        if format == "parquet" and str(destination).endswith("/"):
            raise SpecError("destination names a folder. Name a file, or set format='delta'.")
        held = None if quarantine is None else _locate(quarantine, "quarantine", options)
        check_options(options, destination, quarantine)
        opened = open_destination(place, format, mode)
        if held is not None and (opened.shows(held.resolve()) or held.is_file()):
            raise SpecError(
                "quarantine must be a folder of its own, where no reader of the destination finds "
                "the blocked rows. Choose another place."
            )
        return cls(opened, held, place if isinstance(place, Path) else None)

    def run(
        self, table: object, gate: Callable[[object], Report], judged: Collection[str]
    ) -> Report:
        """Publish a table, unless `gate` raises for its staged rows."""
        write = writer_of(table, for_delta=isinstance(self.destination, DeltaDestination))
        with staging(self.near) as staged, ThreadPoolExecutor(1) as pool:
            write(staged.path)
            flushed = pool.submit(staged.flush)  # the disk can work while the rows are judged
            try:
                report = gate(read_back(table, staged.path))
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

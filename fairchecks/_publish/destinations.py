"""Where rows are published: a Parquet file, or one commit of a Delta table."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Protocol, get_args

from fairchecks._files.managed import table_format
from fairchecks._publish.delta import DeltaDestination, Mode
from fairchecks._storage.kinds import refuse_other_kind
from fairchecks._storage.locations import Location
from fairchecks._storage.staging import Staged
from fairchecks._util.text import printable, quote, quote_all
from fairchecks.errors import SpecError

Format = Literal["parquet", "delta"]

_OTHER_SUFFIXES = {".csv", ".tsv", ".txt", ".json", ".jsonl", ".ndjson", ".xlsx", ".gz"}
_OTHER_SUFFIXES |= {".arrow", ".feather", ".ipc", ".orc", ".avro"}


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
            own = root = file.parent
            while "=" in root.name:  # a partition, whose readers start from the root of all of them
                root = root.parent
            if folder == own.resolve() or (root != own and root.resolve() in above):
                return True
        return self.place.resolve() in above

    def commit(self, staged: Staged, judged: Collection[str]) -> None:
        refuse_other_kind(self.place, "Parquet file")  # the plan may have run for hours
        staged.put(self.place)

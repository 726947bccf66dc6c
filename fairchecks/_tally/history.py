"""A folder with one tally for each partition."""

from __future__ import annotations

import hashlib
import os
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

from fairchecks._storage.files import DRAFTS, make_folder
from fairchecks._storage.locations import (
    Location,
    Name,
    Url,
    check_options,
    check_url,
    is_name,
    is_url,
    locate,
)
from fairchecks._storage.stores import StorageOptions
from fairchecks._tally.by_day import DailyCounts
from fairchecks._tally.days import FIRST_DAY, LAST_DAY, today
from fairchecks._tally.partitions import PartitionId, Timeline, partition_id
from fairchecks._tally.tally import Tally, save_tally
from fairchecks._tally.window import RENAMING, WindowSpec, make_window
from fairchecks._util.text import counted, printable, quote
from fairchecks.errors import DataError, SpecError

_SUFFIX = ".tally.json"
# Capitals are escaped too, since some file systems would take two IDs for one.
_PLAIN = frozenset(b"abcdefghijklmnopqrstuvwxyz0123456789-_=")
_LONGEST_STEM = 200
_DRAFT_SECONDS = 24 * 60 * 60


class Contents(NamedTuple):
    """Some partitions: when each was saved, by its ID, and what gives its tally."""

    written: Mapping[str, int]
    load: Callable[[str], Tally]


@dataclass(frozen=True, init=False)
class History:
    """A folder of tallies, one for each partition, that any number of jobs may write at once.

    Args:
        folder: The folder, or its URL. `add` makes it if need be.
        storage_options: The arguments of fsspec's file system, for a URL.

    Examples:
        >>> history = fairchecks.History("history")
        >>> _ = history.add(suite.tally(table, partition="2026-04-01"))
        >>> suite.evaluate(history.window(last=7)).rows
        400
    """

    _folder: Name
    _storage_options: StorageOptions | None = field(default=None, compare=False)

    def __init__(self, folder: Name, *, storage_options: StorageOptions | None = None) -> None:
        if not is_name(folder) or folder == "":
            raise SpecError(f"history must be a folder or its URL, not {quote(folder)}.")
        check_url(folder, "history")
        check_options(storage_options, folder)
        # A URL stays a name, so that making or pickling a history needs no connection.
        object.__setattr__(self, "_folder", folder if is_url(folder) else locate(folder, "history"))
        object.__setattr__(self, "_storage_options", storage_options)

    @property
    def _location(self) -> Location:
        return locate(self._folder, "history", self._storage_options)

    def __repr__(self) -> str:
        return f"History({str(self._folder)!r})"

    @property
    def partitions(self) -> tuple[str, ...]:
        """The IDs of its partitions, oldest first."""
        files = self._files()
        return tuple(Timeline(files).ordered(files))

    def add(self, tally: Tally) -> None:
        """Save a tally in place of any earlier one of its partition, or with `time` of its days.

        Raises:
            DataError: If the history holds the tallies of a suite with another name, or if the
                tally would replace a day before its newest with under half as many rows.
        """
        partitions = as_partitions(tally)
        self._refuse_misfits(partitions)
        self._save(partitions)

    def _refuse_misfits(self, partitions: Sequence[Tally]) -> None:
        files = self._files(may_be_new=True)
        new = {tally.partitions[0]: tally for tally in partitions}
        ids = [*files, *new]
        timeline = Timeline(ids)
        timeline.refuse_mixed()
        timeline.refuse_twins(ids, new=new)
        # The newest stands for the others, since each of them was added by this test.
        for name in {*timeline.ordered(files)[-1:], *files.keys() & new}:
            _refuse_other_suite(partitions[0], files[name])
        for name in (name for name in list(new)[:-1] if name in files):
            _refuse_remnant(new[name], files[name])

    def _save(self, partitions: Sequence[Tally]) -> None:
        make_folder(folder := self._location)
        for tally in partitions:
            save_tally(tally, folder / _file_name(tally.partitions[0]))  # also over a damaged one
        # Jobs that were killed leave these.
        for draft in folder.glob(DRAFTS) if isinstance(folder, Path) else ():
            with suppress(OSError):
                if time.time() - draft.stat().st_mtime > _DRAFT_SECONDS:
                    draft.unlink()

    def rename(self, name: str | None) -> None:
        """Mark its tallies as those of the suite with this name, after the suite was renamed."""
        if not isinstance(name, str | None):
            raise SpecError(f"The name must be text, not {quote(name)}.")
        # The times of the files tell the order of some IDs, and whether the history is stale.
        for partition, path in sorted(self._files().items(), key=lambda item: _written(item[1])):
            written = _written(path)
            save_tally(replace(_load(partition, path), _suite_name=name or ""), path)
            if isinstance(path, Path):
                os.utime(path, ns=(written, written))

    def window(
        self,
        *,
        last: int | None = None,
        days: int | None = None,
        until: PartitionId | None = None,
        max_missing_days: int | None = None,
    ) -> Tally:
        """Return the sum of the latest partitions. Its report has a trend, and lists missing days.

        Args:
            last: The number of partitions, in the order of the dates or numbers in their IDs.
            days: In place of `last`, the number of days. Each ID must then hold a date.
            until: The window's last partition or day. By default, `last` ends with the newest
                partition and `days` ends today, in UTC.
            max_missing_days: The most days of the window that may have no rows. Without it, a
                window whose newest rows are old cannot pass.

        Raises:
            DataError: If the window is empty or lacks too many days, or a file is damaged.
        """
        end = None if until is None else partition_id(until, "until")
        spec = WindowSpec(last, days, end, max_missing_days, today())
        return make_window(spec, *self._contents())

    def _contents(self, unsaved: Sequence[Tally] = ()) -> Contents:
        """List the partitions, as they would be if some more were added."""
        files = self._files(may_be_new=bool(unsaved))
        new = {tally.partitions[0]: tally for tally in unsaved}
        if not (files or new):
            raise DataError(f"The history {printable(str(self._folder))} holds no tally yet.")
        written = {name: _written(path) for name, path in files.items()}
        written |= dict.fromkeys(new, time.time_ns())
        return Contents(written, cache(lambda name: new.get(name) or _load(name, files[name])))

    def _stored(self, partition: str) -> Tally | None:
        path = self._location / _file_name(partition)
        return _load(partition, path) if path.is_file() else None

    def _files(self, *, may_be_new: bool = False) -> dict[str, Location]:
        """Find each partition's file. One that `add` did not name is opened to find out."""
        folder = self._location
        try:
            paths: list[Location] = sorted(folder.iterdir())
        except OSError as error:
            if isinstance(error, FileNotFoundError) and (may_be_new or isinstance(folder, Url)):
                return {}  # a store has no empty folders
            name = printable(str(self._folder))
            raise DataError(f"Cannot read the history {name}: {error.strerror}.") from error
        files: dict[str, Location] = {}
        for path in paths:
            if not _may_be_tally(path):
                continue
            name = unquote(path.name.removesuffix(_SUFFIX), errors="replace")
            if not name.isprintable() or _file_name(name) != path.name:
                name = Tally.load(path).partitions[0]
            if files.setdefault(name, path) != path:
                raise DataError(
                    f"The history has the partition {quote(name)} twice, in "
                    f"{printable(str(files[name]))} and {printable(str(path))}. Remove one."
                )
        return files


def as_partitions(tally: Tally) -> list[Tally]:
    """Return what a history stores of a tally: itself if it is one partition, or else its days."""
    if isinstance(tally, Tally) and len(tally._parts) == 1:
        return [tally]
    if not isinstance(tally, Tally) or not tally._day_keys:
        raise SpecError(
            "A history takes the tally of one partition at a time, or of a suite with time. "
            "Make it with suite.tally(table, partition=...)."
        )
    key, *others = tally._day_keys
    if others or any(key not in group_by.keys for group_by in tally._tables):
        raise SpecError(
            "A history has one tally for each day, so all checks need the same time. Set it on "
            "the suite alone, or give the other checks a suite and a history of their own."
        )
    if not (days := DailyCounts(tally, key).partitions()):
        raise DataError(
            f"The table has no row with a day in {quote(key.column)}, so there is nothing to add "
            "to the history. Check the job that fills the table."
        )
    if (
        not FIRST_DAY.isoformat()
        <= days[0].partitions[0]
        <= days[-1].partitions[0]
        <= LAST_DAY.isoformat()
    ):
        raise DataError(
            f"The time column {quote(key.column)} has a day outside the years {FIRST_DAY.year} to "
            f"{LAST_DAY.year}. If that stands for a missing time, make it null."
        )
    days[-1] = replace(days[-1], _joins=tally._joins)  # they count the whole table
    return [replace(day, _notes=tally._notes) for day in days]


def _refuse_remnant(tally: Tally, path: Location) -> None:
    """A night's table often has a few late rows of the day before, which are not that whole day."""
    try:
        stored_rows = Tally.load(path).rows
    except DataError:  # a rerun may be what mends it
        return
    if 2 * tally.rows < stored_rows:
        raise DataError(
            f"The history has {counted(stored_rows, 'row')} for {quote(tally.partitions[0])}, and "
            f"this table would replace them with {tally.rows:,}. Tally whole days. If that day "
            "has really shrunk, add its tally by itself."
        )


def _refuse_other_suite(tally: Tally, path: Location) -> None:
    """An older tally fits any history, and a history whose suite had no name takes any tally."""
    try:
        stored_name = Tally.load(path)._suite_name
    except DataError:  # a rerun may be what mends it
        return
    if stored_name and tally._suite_name not in (None, stored_name):
        new = (
            f"the suite {quote(tally._suite_name)}" if tally._suite_name else "a suite with no name"
        )
        raise DataError(
            f"The history holds tallies of the suite {quote(stored_name)}, and this one is of "
            f"{new}. {RENAMING}"
        )


def is_in_history(path: Location, folder: Name) -> bool:
    """Whether a history would take a file for one of its tallies."""
    if is_url(folder) != isinstance(path, Url):
        return False
    return _may_be_tally(path) and path.resolve().parent == locate(folder, "history").resolve()


def _may_be_tally(path: Location) -> bool:
    return not path.name.startswith(".") and path.suffix.lower() in (".json", ".tally")


def _file_name(partition: str) -> str:
    stem = "".join(chr(byte) if byte in _PLAIN else f"%{byte:02X}" for byte in partition.encode())
    if len(stem) > _LONGEST_STEM:
        stem = f"long.{hashlib.sha256(partition.encode()).hexdigest()}"
    return stem + _SUFFIX


def _written(path: Location) -> int:
    try:
        return path.stat().st_mtime_ns
    except OSError:  # if the window holds it, loading it says what is wrong
        return 0


def _load(partition: str, path: Location) -> Tally:
    tally = Tally.load(path)
    if tally.partitions != (partition,):
        raise DataError(
            f"The tally {printable(str(path))} should hold the partition {quote(partition)} alone, "
            "but holds others. Move it out of the history, and add each partition by itself."
        )
    return tally

"""A folder with one tally for each partition."""

from __future__ import annotations

import datetime as dt
import hashlib
import os
import time
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from urllib.parse import unquote

from fairchecks._storage.locations import (
    Location,
    Name,
    check_options,
    check_url,
    is_name,
    is_url,
    locate,
)
from fairchecks._storage.objects import Url
from fairchecks._storage.stores import StorageOptions
from fairchecks._storage.writing import DRAFTS, make_folder
from fairchecks._tally.parts import PartitionId, partition_id
from fairchecks._tally.stored import save_tally
from fairchecks._tally.tally import Tally
from fairchecks._tally.timeline import Timeline
from fairchecks._tally.windows import RENAMING, Span, make_window
from fairchecks._util.text import printable, quote
from fairchecks.errors import DataError, SpecError

_SUFFIX = ".tally.json"
# Capitals are escaped too, since some file systems would take two IDs for one.
_PLAIN = frozenset(b"abcdefghijklmnopqrstuvwxyz0123456789-_=")
_LONGEST_STEM = 200
_DRAFT_SECONDS = 24 * 60 * 60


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
        """Save a tally of one partition, in place of any earlier one of that partition.

        Raises:
            DataError: If the history holds the tallies of a suite with another name.
        """
        if not isinstance(tally, Tally) or len(tally.partitions) != 1:
            raise SpecError(
                "A history takes the tally of one partition at a time. "
                "Make it with suite.tally(table, partition=...)."
            )
        make_folder(folder := self._location)
        files = self._files()
        ids = [*files, *tally.partitions]
        timeline = Timeline(ids)
        timeline.refuse_mixed()
        timeline.refuse_twins(ids, new=tally.partitions)
        # The newest stands for the others, since each of them was added by this test.
        for name in {*timeline.ordered(files)[-1:], *files.keys() & tally.partitions}:
            _refuse_other_suite(tally, files[name])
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
        for partition, path in sorted(self._files().items(), key=lambda each: _written(each[1])):
            written = _written(path)
            replace(_load(partition, path), _suite_name=name or "").save(path)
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
        span = Span(last, days, end, max_missing_days, dt.datetime.now(dt.UTC).date())
        files = self._files()
        if not files:
            raise DataError(f"The history {printable(str(self._folder))} holds no tally yet.")
        written = {name: _written(path) for name, path in files.items()}
        return make_window(span, written, lambda name: _load(name, files[name]))

    def _files(self) -> dict[str, Location]:
        """Find each partition's file. One that `add` did not name is opened to find out."""
        folder = self._location
        try:
            paths: list[Location] = sorted(folder.iterdir())
        except OSError as error:
            if isinstance(folder, Url) and isinstance(error, FileNotFoundError):
                return {}  # a store has no empty folders
            name = printable(str(self._folder))
            raise DataError(f"Cannot read the history {name}: {error.strerror}.") from error
        found: dict[str, Location] = {}
        for path in paths:
            if not _may_be_tally(path):
                continue
            name = unquote(path.name.removesuffix(_SUFFIX), errors="replace")
            if not name.isprintable() or _file_name(name) != path.name:
                name = Tally.load(path).partitions[0]
            if found.setdefault(name, path) != path:
                raise DataError(
                    f"The history has the partition {quote(name)} twice, in "
                    f"{printable(str(found[name]))} and {printable(str(path))}. Remove one."
                )
        return found


def _refuse_other_suite(tally: Tally, path: Location) -> None:
    """An older tally fits any history, and a history whose suite had no name takes any tally."""
    try:
        held = Tally.load(path)._suite_name
    except DataError:  # a rerun may be what mends it
        return
    if held and tally._suite_name not in (None, held):
        new = (
            f"the suite {quote(tally._suite_name)}" if tally._suite_name else "a suite with no name"
        )
        raise DataError(
            f"The history holds tallies of the suite {quote(held)}, and this one is of {new}. "
            f"{RENAMING}"
        )


def is_in_history(path: Location, folder: Name) -> bool:
    """Whether a history would take a file for one of its tallies."""
    if is_url(folder) != isinstance(path, Url):
        return False
    return _may_be_tally(path) and path.resolve().parent == locate(folder, "history").resolve()


def _may_be_tally(path: Location) -> bool:
    return not path.name.startswith(".") and path.suffix.lower() in (".json", ".tally")


def _file_name(partition: str) -> str:
    stem = "".join(chr(b) if b in _PLAIN else f"%{b:02X}" for b in partition.encode())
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

"""A folder with one tally for each partition.

`publish` saves a day in batches, one file for each place that it wrote to. So no job has to change
another's file, and a rerun replaces only its own counts. A day is read as the sum of its files.
"""

from __future__ import annotations

import hashlib
import os
import re
import time
import uuid
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

from fairchecks._storage.files import DRAFTS, make_folder, write_whole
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
from fairchecks._tally.by_day import DailyCounts, with_timeless, without_timeless
from fairchecks._tally.days import FIRST_DAY, LAST_DAY, today
from fairchecks._tally.partitions import PartitionId, Timeline, partition_id
from fairchecks._tally.tally import Tally, add_tallies, save_tally
from fairchecks._tally.window import RENAMING, WindowSpec, make_window
from fairchecks._util.text import counted, printable, quote
from fairchecks.errors import DataError, SpecError

_SUFFIX = ".tally.json"
# Capitals are escaped too, since some file systems would take two IDs for one.
_PLAIN = frozenset(b"abcdefghijklmnopqrstuvwxyz0123456789-_=")
_LONGEST_STEM = 200
_DRAFT_SECONDS = 24 * 60 * 60
_BATCH = re.compile(r"(?P<day>[0-9]{4}-[0-9]{2}-[0-9]{2})\.(?P<place>[0-9a-f]{16})(-[0-9a-f]{32})?")
# A rerun may lose a few rows of a day. With less than this share of them, it is only a part.
_WHOLE_DAY = 0.9


# The files of each partition, by its ID.
Files = Mapping[str, Sequence[Location]]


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
            DataError: If the history holds the tallies of a suite with another name, or if a day
                would lose over a tenth of its rows and was not named as the tally's `partition`.
        """
        partitions, files = as_partitions(tally), self._files(may_be_new=True)
        refuse_misfits(partitions, files, is_by_day=bool(tally._day_keys))
        # Saving a tally with `time` names its days too, but nobody chose those names.
        if tally._day_keys and (len(tally._parts) != 1 or tally._parts[0].file):
            for day in partitions:
                _refuse_remnant(day, files.get(day.partitions[0], []))
        new = {self._path(partition.partitions[0]): partition for partition in partitions}
        stored = (path for name in tally.partitions for path in files.get(name, []))
        self._save(new, list(filter(is_batch, stored)))

    def _path(self, partition: str) -> Location:
        return self._location / _file_name(partition)

    def _batch_path(self, day: str, place: str, *, is_appended: bool) -> Location:
        """Name the file for a day's rows in one place. Each append has a file of its own."""
        unique = f"-{uuid.uuid4().hex}" if is_appended else ""
        return self._location / f"{day}.{_digest(place)}{unique}{_SUFFIX}"

    def _try_writing(self) -> None:
        """Raise now what would keep a tally from being saved."""
        make_folder(folder := self._location)
        write_whole(draft := folder / f".{uuid.uuid4().hex}.tmp", b"")
        with suppress(OSError):  # a job that only adds may have no right to delete
            draft.unlink()

    def _save(self, new: Mapping[Location, Tally], replaced: Collection[Location]) -> None:
        make_folder(folder := self._location)
        for path, tally in new.items():
            save_tally(tally, path)  # also over a damaged one
        for path in replaced:
            if path not in new:
                path.unlink(missing_ok=True)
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
        files = [(partition, path) for partition, paths in self._files().items() for path in paths]
        for partition, path in sorted(files, key=lambda file: _written(file[1])):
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

    def _contents(self) -> Contents:
        if not (files := self._files()):
            raise DataError(f"The history {printable(str(self._folder))} holds no tally yet.")
        return contents_of(files, {})

    def _files(self, *, may_be_new: bool = False) -> dict[str, list[Location]]:
        """Find each partition's files. One with a name of another form is opened to find out."""
        folder = self._location
        try:
            paths: list[Location] = sorted(folder.iterdir())
        except OSError as error:
            if isinstance(error, FileNotFoundError) and (may_be_new or isinstance(folder, Url)):
                return {}  # a store has no empty folders
            name = printable(str(self._folder))
            raise DataError(f"Cannot read the history {name}: {error.strerror}.") from error
        files: dict[str, list[Location]] = {}
        for path in filter(_may_be_tally, paths):
            if batch := _batch(path):
                files.setdefault(batch["day"], []).append(path)
                continue
            name = unquote(path.name.removesuffix(_SUFFIX), errors="replace")
            if not name.isprintable() or _file_name(name) != path.name:
                name = Tally.load(path).partitions[0]
            if twins := [other for other in files.get(name, []) if not is_batch(other)]:
                raise DataError(
                    f"The history has the partition {quote(name)} twice, in "
                    f"{printable(str(twins[0]))} and {printable(str(path))}. Remove one."
                )
            files.setdefault(name, []).append(path)
        return files


def contents_of(files: Files, unsaved: Mapping[Location, Tally]) -> Contents:
    """List the partitions of some files, as they would be if more tallies were saved."""
    paths_of = {name: list(paths) for name, paths in files.items() if paths}
    times = {path: _written(path) for paths in files.values() for path in paths}
    for path, tally in unsaved.items():
        paths_of.setdefault(tally.partitions[0], []).append(path)
        times[path] = max(time.time_ns(), *times.values(), 0) + 1
    partition_of = {path: name for name, paths in paths_of.items() for path in paths}

    @cache
    def load(path: Location) -> Tally:
        return unsaved.get(path) or _load(partition_of[path], path)

    # A check that was added during the newest day needs a partition that it can start with.
    newest = max(paths_of)
    if len(paths := sorted(paths_of[newest], key=times.__getitem__)) > 1:
        with suppress(DataError):  # if a window holds it, loading it says what is wrong
            counted_by = [without_timeless(load(path))[0]._tables.keys() for path in paths]
            if changes := [i for i in range(1, len(paths)) if counted_by[i] != counted_by[i - 1]]:
                start = changes[-1]
                paths_of |= {newest: paths[:start], f"{newest}/2": paths[start:]}
    written = {name: max(map(times.__getitem__, paths)) for name, paths in paths_of.items()}
    return Contents(written, cache(lambda name: add_batches(name, [*map(load, paths_of[name])])))


def add_batches(name: str, batches: Sequence[Tally]) -> Tally:
    """Add up some tallies, each of one partition, as the one partition with this name."""
    if len(batches) == 1 and batches[0].partitions == (name,):
        return batches[0]
    dated, timeless = [], []
    for batch in batches:
        with_time, without_time = without_timeless(batch)
        if with_time._day_keys:  # none of its rows has a time
            timeless.append(batch)
        else:
            dated.append(with_time)
            timeless += filter(None, [without_time])
    numbered = [tally._of_partition(str(number)) for number, tally in enumerate(dated or timeless)]
    total = with_timeless(
        add_tallies(numbered), timeless if dated else [], batches[0].partitions[0]
    )
    sources = tuple(source for batch in batches for source in batch._all_sources)
    return replace(total, _sources=sources)._of_partition(name)


def refuse_misfits(partitions: Sequence[Tally], files: Files, *, is_by_day: bool) -> None:
    """Refuse tallies of another suite than a history's files, or of rows that those may count."""
    new = {tally.partitions[0] for tally in partitions}
    ids = [*files, *sorted(new)]
    timeline = Timeline(ids)
    timeline.refuse_mixed()
    timeline.refuse_twins(ids, new=new)
    if is_by_day:
        timeline.refuse_days_with_parts(new)
    # The newest stands for the others, since each of them was added by this test.
    for name in {*timeline.ordered(files)[-1:], *files.keys() & new}:
        _refuse_other_suite(partitions[0], files[name][-1])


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


def _refuse_remnant(tally: Tally, paths: Sequence[Location]) -> None:
    """A table may have only a few late rows of a day, which are not that whole day."""
    day, stored = tally.partitions[0], 0
    for path in paths:
        with suppress(DataError):  # a rerun may be what mends it
            stored += _rows_with_time(Tally.load(path))
    if (rows := _rows_with_time(tally)) < _WHOLE_DAY * stored:
        raise DataError(
            f"The history has {counted(stored, 'row')} for {quote(day)}, and this table would "
            f"replace them with {rows:,}. Tally whole days. To replace that day on purpose, tally "
            f"its rows alone, with partition={quote(day)} (--partition {day}), and add that "
            "tally without saving it first."
        )


def _rows_with_time(tally: Tally) -> int:
    return without_timeless(tally)[0].rows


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


def is_batch(path: Location) -> bool:
    """Whether `publish` saved a file, so that it is known where its rows lie."""
    return _batch(path) is not None


def places_include(places: Collection[str]) -> Callable[[Location], bool]:
    """Return a test of whether a file counts rows that were published to one of some places."""
    digests = set(map(_digest, places))
    return lambda path: (batch := _batch(path)) is not None and batch["place"] in digests


def _batch(path: Location) -> re.Match[str] | None:
    return _BATCH.fullmatch(path.name.removesuffix(_SUFFIX))


def _digest(place: str) -> str:
    return hashlib.sha256(os.fsencode(place)).hexdigest()[:16]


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

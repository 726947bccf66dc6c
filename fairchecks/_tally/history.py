"""A folder with one tally for each partition, and the rolling windows over it."""

from __future__ import annotations

import datetime as dt
import hashlib
import itertools
import os
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from numbers import Integral
from pathlib import Path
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
from fairchecks._tally.partitions import PartitionId, Timeline, partition_id
from fairchecks._tally.tally import Tally, Window, save_tally
from fairchecks._util.text import counted, printable, quote, quote_all, series
from fairchecks.errors import DataError, SpecError

_MOST_DAYS = 10_000
_RENAMING = (
    "Give each suite a folder of its own. If the suite was renamed, call "
    "fairchecks.History(folder).rename(new_name) first."
)
# Under so many rows, two partitions can have the same counts by chance.
_TELLING_ROWS = 1000
# A long weekend makes no window stale.
_FRESH_DAYS = 4
# The gaps that show a job's rhythm. An outage before those excuses nothing.
_RECENT_GAPS = 7
# A part of a day, such as a region, that has come so often is expected to come again.
_REGULAR_DAYS = 3


@dataclass(frozen=True)
class WindowSpec:
    """The arguments of `History.window`, and the day on which it is asked."""

    last: int | None
    days: int | None
    until: str | None
    max_missing_days: int | None
    today: dt.date

    def __post_init__(self) -> None:
        if (self.last is None) == (self.days is None):
            raise SpecError("A window is so many partitions or days. Set one of last and days.")
        for option, least in (("last", 1), ("days", 1), ("max_missing_days", 0)):
            value = getattr(self, option)
            is_whole = isinstance(value, Integral) and not isinstance(value, bool)
            if value is not None and not (is_whole and least <= value <= _MOST_DAYS):
                raise SpecError(
                    f"{option} must be a whole number from {least} to {_MOST_DAYS:,}, "
                    f"not {quote(value)}."
                )
        if self.days and self.until and not Timeline([self.until]).has_dates:
            raise SpecError(_undated(self.until))


def _undated(partition: str) -> str:
    return (
        f"Counting days needs a date such as 2026-01-31 in each ID, and {quote(partition)} has "
        "none that is beyond doubt. Use such dates as IDs, or count partitions with last."
    )


def _make_window(
    spec: WindowSpec, written: Mapping[str, int], load: Callable[[str], Tally]
) -> Window:
    """Choose the partitions, load them, and add them up. `written` says when each was saved."""
    timeline = Timeline([*written, *filter(None, [spec.until])])
    ordered, day_of = timeline.ordered(written), timeline.day_of
    undated = [name for name in ordered if not day_of(name)]
    if undated and (spec.days or spec.max_missing_days is not None):
        raise DataError(_undated(undated[0]))
    if undated:
        timeline.refuse_mixed()
    spec = _with_tomorrow(spec, timeline, ordered)
    chosen, first, end = _choose(spec, timeline, ordered)
    if not chosen:
        raise DataError(
            f"The window holds no partition. The history runs from {quote(ordered[0])} to "
            f"{quote(ordered[-1])}. Check the job that adds to it, or set until."
        )
    saved, newest_by_id, notes = _as_saved(spec, timeline, written), chosen[-1], []
    if timeline.is_evident and not timeline.has_restarted(saved):
        chosen = _whole_days(timeline, chosen, ordered)
        notes = _saved_later(timeline, chosen, saved, written)
    else:
        chosen = _confirmed(spec, timeline, chosen, saved, written)
    timeline.refuse_twins(chosen)
    timeline.refuse_twins(ordered, new=chosen)
    tallies = {name: load(name) for name in chosen}
    _refuse_other_suites(tallies.values())
    lacking = _days_without_rows(timeline, tallies, first, end) if first and end else []
    idle = _idle_days(spec, timeline, end, written) if end else []
    if spec.max_missing_days is not None and len(lacking + idle) > spec.max_missing_days:
        raise DataError(
            f"{_lacks(lacking + idle)} That is over max_missing_days ({spec.max_missing_days}). "
            "Tally those days."
        )
    missing = [] if _is_weekly(spec, timeline, chosen) else lacking
    total = sum(list(tallies.values())[1:], tallies[chosen[0]])
    names = timeline.ordered({*chosen, *missing}) if missing else chosen
    capacity = spec.last or (spec.days or 0) * len(chosen) // len({*map(day_of, chosen)})
    is_end_absent = spec.until and not end and spec.until not in tallies
    notes = [*_notes(spec, timeline, tallies, missing), *notes, *total._notes]
    return Window.of(
        replace(total, _notes=tuple(notes), _suite_name=None),
        _each=tuple((name, tallies.get(name)) for name in names),
        _capacity=capacity,
        _last_id=newest_by_id,
        _day_parts=timeline.day_parts(chosen),
        _stale=_staleness(spec, timeline, tallies, written, end) if end else None,
        _missing_days=len(lacking + idle) if end else None,
        _absent_end=spec.until if is_end_absent else None,
    )


def _refuse_other_suites(tallies: Iterable[Tally]) -> None:
    """Refuse tallies of suites with different names, which are probably of different models."""
    if len(names := sorted({tally._suite_name for tally in tallies if tally._suite_name})) > 1:
        raise DataError(
            f"The history would hold tallies of the suites {quote_all(names)}. {_RENAMING}"
        )


def _with_tomorrow(spec: WindowSpec, timeline: Timeline, ordered: Sequence[str]) -> WindowSpec:
    """End a window of days with the newest partition, if its time zone is ahead of UTC."""
    newest = timeline.day_of(ordered[-1])
    if spec.until or not spec.days or newest is None or newest <= spec.today:
        return spec
    if newest > spec.today + dt.timedelta(1):
        raise DataError(
            f"The partition {quote(ordered[-1])} lies in the future, so a window that ends today "
            "would leave it out. Remove its file, or set until."
        )
    return replace(spec, today=newest)


def _whole_days(timeline: Timeline, chosen: list[str], ordered: list[str]) -> list[str]:
    """Add the other parts of each day that is chosen, where they have no order in time."""
    parts = timeline.day_parts(ordered)
    days = {parts[name][0] for name in chosen if name in parts}
    return [name for name in ordered if parts[name][0] in days] if days else chosen


def _last_written(spec: WindowSpec, timeline: Timeline, written: Mapping[str, int]) -> dt.date:
    """Return the day on which the newest day was saved. A backfill's history is not stale."""
    newest = timeline.day_of(timeline.ordered(written)[-1])
    saved = max(time for name, time in written.items() if timeline.day_of(name) == newest)
    return min(dt.datetime.fromtimestamp(saved / 1e9, dt.UTC).date(), spec.today)


def _idle_days(
    spec: WindowSpec, timeline: Timeline, end: dt.date, written: Mapping[str, int]
) -> list[str]:
    """List the whole days since anything was added, where the newest partition ends a window."""
    if spec.until or spec.days:
        return []
    since = max(end, _last_written(spec, timeline, written))
    return [str(since + dt.timedelta(offset)) for offset in range(1, (spec.today - since).days)]


def _staleness(
    spec: WindowSpec,
    timeline: Timeline,
    tallies: Mapping[str, Tally],
    written: Mapping[str, int],
    end: dt.date,
) -> tuple[str, int] | None:
    """Return the day of the newest rows and their age, if no gap in the history explains that."""
    if spec.max_missing_days is not None:
        return None
    filled = [name for name, tally in tallies.items() if tally.rows] or list(tallies)
    newest = max(filter(None, map(timeline.day_of, filled)))
    days = sorted({day for day in map(timeline.day_of, written) if day and day <= newest})
    age = idle = (end - newest).days
    if not (spec.until or spec.days):
        age = (spec.today - newest).days
        idle = (spec.today - max(newest, _last_written(spec, timeline, written))).days
    if idle > _allowed_age(days):
        return str(newest), age
    names_of_part: dict[str, list[str]] = {}
    for name, (_, part) in timeline.day_parts(tallies).items():
        names_of_part.setdefault(part, []).append(name)
    for names in names_of_part.values():
        days = sorted(set(filter(None, map(timeline.day_of, names))))
        if len(days) >= _REGULAR_DAYS and (newest - days[-1]).days > _allowed_age(days):
            return quote(names[-1]), (end - days[-1]).days
    return None


def _allowed_age(days: Sequence[dt.date]) -> int:
    gaps = [(later - day).days for day, later in itertools.pairwise(days)][-_RECENT_GAPS:]
    return max(_FRESH_DAYS, 2 * max(gaps, default=0))


def _as_saved(spec: WindowSpec, timeline: Timeline, written: Mapping[str, int]) -> list[str]:
    """List the partitions up to the window's end, in the order in which they were saved."""
    saved = sorted(timeline.ordered(written), key=written.__getitem__)
    if spec.until and spec.until in written:
        return saved[: saved.index(spec.until) + 1]
    if spec.until:
        return [name for name in saved if timeline.place(name) <= timeline.place(spec.until)]
    return saved


def _saved_later(
    timeline: Timeline, chosen: list[str], saved: list[str], written: Mapping[str, int]
) -> list[str]:
    """Point out a partition that is left out and was saved last, unless its day is another."""
    if not saved or written[last := saved[-1]] <= max(written[name] for name in chosen):
        return []
    if timeline.day_of(last) != timeline.day_of(chosen[-1]):
        return []
    return [f"{quote(last)} was saved last, but is left out, as its ID comes earlier."]


def _confirmed(
    spec: WindowSpec,
    timeline: Timeline,
    chosen: list[str],
    saved: list[str],
    written: Mapping[str, int],
) -> list[str]:
    """Where IDs do not say which is newer, the choice must be those that were saved last."""
    newest = saved[-(spec.last or 0) :]
    is_guess = timeline.is_ambiguous and len(chosen) < len(written)
    if set(newest) == set(chosen) and not is_guess:
        return newest
    examples = quote_all(list(dict.fromkeys([chosen[-1], *reversed(saved), *written]))[:2])
    raise DataError(
        f"IDs such as {examples} do not say which partition is newer, so the window could leave "
        "out the newest. Name partitions by dates such as 2026-01-31, or by numbers that count up."
    )


def _days_without_rows(
    timeline: Timeline, tallies: dict[str, Tally], first: dt.date, end: dt.date
) -> list[str]:
    days_with_rows = {timeline.day_of(name) for name, tally in tallies.items() if tally.rows}
    days = (first + dt.timedelta(offset) for offset in range((end - first).days + 1))
    return [day.isoformat() for day in days if day not in days_with_rows]


def _is_weekly(spec: WindowSpec, timeline: Timeline, chosen: Sequence[str]) -> bool:
    """Whether partitions lie weeks or months apart, so that the days between are not missing."""
    dated = sorted(set(filter(None, map(timeline.day_of, chosen))))
    step = min((later - day for day, later in itertools.pairwise(dated)), default=dt.timedelta())
    return step.days >= 7 and bool(spec.last) and spec.max_missing_days is None


def _choose(
    spec: WindowSpec, timeline: Timeline, ordered: list[str]
) -> tuple[list[str], dt.date | None, dt.date | None]:
    """Return the window's partitions, and its first and last day if they have dates."""
    day_of = timeline.day_of
    end = day_of(spec.until) if spec.until else spec.today if spec.days else None
    if end and (spec.until is None or timeline.is_whole_day(spec.until)):
        ordered = [name for name in ordered if (day_of(name) or end) <= end]
    elif spec.until:
        ordered = [name for name in ordered if timeline.place(name) <= timeline.place(spec.until)]
    if spec.days and end:
        first = end - dt.timedelta(spec.days - 1)
        return [name for name in ordered if (day_of(name) or end) >= first], first, end
    chosen = ordered[-(spec.last or 0) :]
    return (chosen, day_of(chosen[0]), end or day_of(chosen[-1])) if chosen else ([], None, None)


def _lacks(missing: Sequence[str]) -> str:
    return f"The window has no rows for {counted(len(missing), 'day')}: {series(missing)}."


def _notes(
    spec: WindowSpec,
    timeline: Timeline,
    tallies: dict[str, Tally],
    missing: Sequence[str],
) -> Iterator[str]:
    names = list(tallies)
    reach = quote(names[0]) + (f" to {quote(names[-1])}" if names[1:] else "")
    short = f", of the {spec.last:,} asked for" if len(names) < (spec.last or 0) else ""
    yield f"The window holds {counted(len(names), 'partition')}{short}: {reach}."
    if missing:
        yield _lacks(missing)
    if empty := [name for name in names if not tallies[name].rows]:
        yield f"These partitions are empty: {quote_all(empty)}."
    newest = timeline.day_of(names[-1])
    if spec.last and not spec.until and newest and (age := (spec.today - newest).days) > 1:
        yield f"The newest partition is {counted(age, 'day')} old."
    for (one, before), (other, after) in itertools.pairwise(tallies.items()):
        if after.rows >= _TELLING_ROWS and before == after:
            yield f"{quote_all([one, other])} have the same counts, and both were counted."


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
        for partition, path in sorted(self._files().items(), key=lambda item: _written(item[1])):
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
        spec = WindowSpec(last, days, end, max_missing_days, dt.datetime.now(dt.UTC).date())
        files = self._files()
        if not files:
            raise DataError(f"The history {printable(str(self._folder))} holds no tally yet.")
        written = {name: _written(path) for name, path in files.items()}
        return _make_window(spec, written, lambda name: _load(name, files[name]))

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
            f"{new}. {_RENAMING}"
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

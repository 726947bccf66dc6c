"""Files as a table."""

from __future__ import annotations

import datetime as dt
import hashlib
import os
from collections import Counter, deque
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import polars as pl

from fairchecks._engines.dispatch import Deferred
from fairchecks._engines.polars import run_plan
from fairchecks._engines.sources import Source, first_rows
from fairchecks._files.listing import File, is_stream, list_files
from fairchecks._files.options import (
    SEPARATORS,
    Dates,
    Escape,
    InputFormat,
    Mark,
    Percent,
    Quotes,
    ReadOptions,
    Totals,
    loose,
    option,
)
from fairchecks._spec.kinds import FLAG
from fairchecks._storage.locations import (
    Name,
    Url,
    check_options,
    check_url,
    is_name,
)
from fairchecks._storage.stores import StorageOptions
from fairchecks._tally.days import Period
from fairchecks._tally.plan import Plan
from fairchecks._tally.tally import Tally
from fairchecks._util.caps import CELLS
from fairchecks._util.progress import current_progress
from fairchecks._util.text import counted
from fairchecks.errors import DataError, SpecError


@dataclass
class Reading:
    """What reading some tables has shown besides their rows. Their tally keeps it.

    Attributes:
        notes: What was skipped or assumed.
        origins: What a report says of each file or table.
        scales: For each column of numbers, whether it has shown a `%` or a `number` above 1.
        usable_options: For each set of options, the names of those that some file could use.
    """

    notes: list[str] = field(default_factory=list)
    origins: list[Mapping[str, Any]] = field(default_factory=list)
    scales: set[tuple[str, str]] = field(default_factory=set)
    usable_options: dict[ReadOptions, set[str]] = field(default_factory=dict)

    def refuse_unused_options(self, plan: Plan) -> None:
        """Refuse an option that no file could use."""
        if not plan.is_first_pass:  # which leaves out columns that an option may be for
            for options, usable in self.usable_options.items():
                options.refuse_unusable(usable)

    def attach_to(self, tally: Tally) -> Tally:
        """Return the tally of these tables, with all that is known of how they were read."""
        all_options = self.usable_options.keys()
        return replace(
            tally,
            _notes=(*self.notes, *tally._notes),
            _sources=tuple(self.origins),
            _scales=frozenset(self.scales),
            _literal=bool(all_options) and all(options.is_literal for options in all_options),
        )


@dataclass(frozen=True)
class Files(Deferred):
    """Files that are read once a suite says which columns it needs."""

    _names: tuple[Name, ...]
    _options: ReadOptions
    _storage_options: StorageOptions | None = field(default=None, repr=False, compare=False)
    _sha256: bool = False

    @property
    def _one_shot(self) -> bool:
        return any(map(is_stream, self._names))

    def _read(
        self,
        plan: Plan,
        reading: Reading,
        use: Callable[[Source], None],
        optional: Collection[str] = (),
        period: Period | None = None,
    ) -> None:
        """Give the rows of each file in turn to `use`.

        Files may lack the `optional` columns. Rows outside a `period` may be left out.
        """
        from fairchecks._files.source import Agreement, open_source  # these load PyArrow

        agreement = Agreement()
        usable = reading.usable_options.setdefault(self._options, set())
        files_by_note: dict[str, list[str]] = {}

        def read(files: list[File], listed: list[File]) -> bool:
            """Read some of the listed files, and say whether only folders give their days."""
            is_mixed = len(listed) > 1 and not all(file.is_parquet for file in listed)
            if self._sha256:
                for file in files:
                    _refuse_unhashable(file)
            current_progress().expect([file.size for file in files])
            pending, go_by_folders = deque(files), bool(files)
            while pending:
                with open_source(
                    pending, plan, self._options, optional, is_among_text=is_mixed, period=period
                ) as source:
                    source.consume(use)
                origins = [{**source.request.origin, **status(file)} for file in source.files]
                if not plan.is_first_pass:
                    reading.origins += (
                        map(_with_digest, source.files, origins) if self._sha256 else origins
                    )
                agreement.add(source)
                usable.update(source.request.usable)
                if not self._options.percent:  # which says how the two scales compare
                    reading.scales |= source.request.scales
                for note in source.request.notes:
                    files_by_note.setdefault(note, []).extend(file.shown for file in source.files)
                go_by_folders &= not (period and source.has_own(period.column))
            return go_by_folders

        folder_period = None if self._options.changes_values else period
        listing = list_files(self._names, self._storage_options, folder_period)
        if not read(listing.files, listing.files) and listing.other_days:
            # A folder may name another day than its rows, as that of a load. Footers tell which.
            done = {file.identity for file in listing.files}
            listing = list_files(self._names, self._storage_options)
            read([file for file in listing.files if file.identity not in done], listing.files)
        reading.notes += listing.notes
        for note, (first, *others) in files_by_note.items():
            more = f" and {counted(len(others), 'more file')}" if others else ""
            reading.notes.append(f"{first}{more}: {note}")

    def _tally(self, plan: Plan) -> Tally:
        reading = Reading()
        total: list[Tally] = []

        def count(source: Source) -> None:
            total[:] = [_add(plan, [*total, run_plan(plan, source)])]

        self._read(plan, reading, count, period=plan.period)
        reading.refuse_unused_options(plan)
        return reading.attach_to(total[0])

    def _preview(self, plan: Plan, rows: int) -> pl.DataFrame:
        from fairchecks._files.source import open_source  # this loads PyArrow

        file = list_files(self._names, self._storage_options).files[0]
        with open_source(deque([file]), plan, self._options, optional=plan.columns) as source:
            names = [*map(str.strip, source.request.names), *file.folder_names]
        # A column keeps the suite's spelling. The others are read as features are, by their values.
        planned, times = {loose(column) for column in plan.columns}, Counter(map(loose, names))
        others = [
            name
            for name in names
            if name and times[loose(name)] == 1 and loose(name) not in planned
        ]
        wide = replace(plan, group_bys=(), columns=dict.fromkeys(others, "features") | plan.columns)
        with open_source(deque([file]), wide, self._options, optional=wide.columns) as source:
            return source.consume(partial(first_rows, rows=rows))


def _add(plan: Plan, tallies: list[Tally]) -> Tally:
    """Add tallies, without the spare group-bys that one lacks or that could grow too large."""
    lost = {
        group_by
        for group_by in plan.spare
        if not all(group_by in tally._tables for tally in tallies)
        or sum(tally._tables[group_by].height for tally in tallies) > CELLS.value
    }
    first, *others = (
        replace(
            tally,
            _tables={
                group_by: table for group_by, table in tally._tables.items() if group_by not in lost
            },
        )
        for tally in tallies
    )
    return sum(others, first)


def scan(
    path: Name | Iterable[Name],
    *,
    input_format: InputFormat | None = None,
    sheet: str | None = None,
    encoding: str | None = None,
    separator: str | None = None,
    quotes: Quotes = "check",
    header_line: int | None = None,
    decimal: Mark | None = None,
    percent: Percent | None = None,
    dates: Dates | None = None,
    null_values: str | Iterable[str] | None = None,
    totals: Totals = "error",
    verbatim: bool = False,
    column_names: str | Iterable[str] | None = None,
    escape: Escape | None = None,
    storage_options: StorageOptions | None = None,
    sha256: bool = False,
) -> Files:
    """Name files as one table. Nothing is read until a suite is evaluated on it.

    An option that is None is worked out from each file, and the report notes what was assumed.

    Args:
        path: A file, a folder, a glob, a Delta or Iceberg table, or `-` for standard input, or
            several of these. Each may be a URL of S3, GCS or Azure.
        input_format: The format, where the content does not show it. `csv` is any delimited text.
        sheet: The name of a workbook's sheet.
        encoding: The encoding of text, by its name in Python.
        separator: One character, or `comma`, `semicolon`, `tab` or `pipe`.
        quotes: `check` refuses a quoted cell that seems to take in whole rows, `trust` accepts
            it, and `ignore` reads quotes as ordinary characters.
        header_line: The line of the header, from 1. All above it is skipped.
        decimal: The decimal mark. The other mark then stands for thousands.
        percent: Whether 45% is the `fraction` 0.45 or the `number` 45.
        dates: The order of day, month and year, or `text` to leave dates as they are written.
        null_values: The words that mean a missing value in any column, in place of the usual ones.
        totals: What to do with a row that looks like a total.
        verbatim: Whether column names must match exactly, and groups keep a `.0` and spaces.
        column_names: The names of all columns, for a file with no header: a list, or one text with
            commas. With `header_line`, they replace the header.
        escape: `backslash` where quotes are escaped as Spark and MySQL write them.
        storage_options: The arguments of fsspec's file system, for a URL.
        sha256: Whether the report gives each file's SHA-256, for which it is read again whole.

    Raises:
        SpecError: If an option is wrong. Reading raises it too, if no file can use an option.
        DataError: If no file is named.

    Examples:
        >>> table.write_csv("loans.csv")
        >>> suite.evaluate(fairchecks.scan("loans.csv")).rows
        400
    """
    names = [path] if isinstance(path, str) or not isinstance(path, Iterable) else list(path)
    if not names or not all(map(is_name, names)):
        raise DataError("scan takes the path of a file or a folder, or a list of at least one.")
    for name in names:  # now, so that no secret in a URL can show in a repr
        if "://" in str(name):
            check_url(name, "The table", DataError)
    check_options(storage_options, *names)
    if isinstance(separator, str):
        separator = (SEPARATORS | {"\\t": "\t"}).get(separator, separator)
    if null_values is not None:
        is_list = isinstance(null_values, Iterable) and not isinstance(null_values, str)
        null_values = tuple(null_values) if is_list else (str(null_values),)
    if isinstance(column_names, str):
        column_names = [name.strip() for name in column_names.split(",")]
    options = ReadOptions(
        input_format=input_format,
        sheet=sheet,
        encoding=encoding,
        separator=separator,
        quotes=quotes,
        header_line=header_line,
        decimal=decimal,
        percent=percent,
        dates=dates,
        null_values=null_values,
        totals=totals,
        verbatim=verbatim,
        column_names=tuple(column_names) if isinstance(column_names, Iterable) else column_names,
        escape=escape,
    )
    return Files(
        tuple(os.fspath(name) if isinstance(name, os.PathLike) else name for name in names),
        options,
        storage_options,
        bool(FLAG.require("sha256", sha256)),
    )


def _refuse_unhashable(file: File) -> None:
    """Refuse to hash what is not one file that can be read again."""
    if file.status is None:
        why = "a table, whose version names its rows" if file.table_format else "read only once"
        raise SpecError(
            f"{option('sha256')} is for files, and {file.shown} is {why}. Leave it out."
        )


def status(file: File) -> dict[str, Any]:
    """Return a file's name, and its size, time and version where it has those."""
    if file.status is None:
        return {"name": file.shown}
    stat = file.status
    written = dt.datetime.fromtimestamp(stat.st_mtime_ns // 10**9, dt.UTC)
    facts = {"name": file.shown, "bytes": stat.st_size, "modified": written.isoformat()}
    if isinstance(file.name, Url):
        *marks, _size = file.name.stat().version
        versions = (mark for mark in marks if mark != "None")
        facts |= {"version": version} if (version := next(versions, None)) else {}
    return facts


def _with_digest(file: File, before: Mapping[str, Any]) -> dict[str, Any]:
    """Add the SHA-256 of a file that has just been judged, unless it changed meanwhile."""
    with file.location.open("rb") as content:
        digest = hashlib.file_digest(content, "sha256").hexdigest()  # type: ignore[call-overload]
    file.refuse_changed()
    if status(replace(file)) != before:
        raise DataError(f"{file.shown} changed while it was read. Try again.")
    return {**before, "sha256": digest}

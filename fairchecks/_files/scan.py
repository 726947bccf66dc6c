"""Files as a table."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Collection, Generator, Iterable, Mapping
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING, Any

import polars as pl

from fairchecks._engines.dispatch import Deferred
from fairchecks._engines.polars.run import run_plan
from fairchecks._engines.sources import Source, first_rows
from fairchecks._files import provenance
from fairchecks._files.file import is_stream
from fairchecks._files.header import loose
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
)
from fairchecks._files.paths import list_files
from fairchecks._options import kinds
from fairchecks._storage.locations import (
    Name,
    check_options,
    check_url,
    is_name,
)
from fairchecks._storage.stores import StorageOptions
from fairchecks._tally.plan import Plan
from fairchecks._tally.tally import Tally
from fairchecks._util.caps import CELLS
from fairchecks._util.progress import current_progress
from fairchecks._util.text import counted
from fairchecks.errors import DataError

if TYPE_CHECKING:
    from fairchecks._files.source import FileSource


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

    def _sources(
        self,
        plan: Plan,
        notes: list[str] | None = None,
        optional: Collection[str] = (),
        usable: set[str] | None = None,
        named: Collection[tuple[str, str]] = (),
        origins: list[Mapping[str, Any]] | None = None,
    ) -> Generator[FileSource, None, None]:
        """Return a source for each file, which stays open until the next one is asked for.

        After the last, `notes` holds what was assumed, and `usable` the options that some file
        could use, and `origins` what a report says of each. The files may lack the `optional`
        columns, and `named` values are no null words.
        """
        from fairchecks._files.agreement import Agreement  # these load PyArrow
        from fairchecks._files.source import open_source

        notes, usable = [] if notes is None else notes, set() if usable is None else usable
        assumed: dict[str, list[str]] = {}
        agreement, listed = Agreement(), list_files(self._names, self._storage_options, notes)
        is_mixed = len(listed) > 1 and not all(file.is_parquet for file in listed)
        for file in listed if self._sha256 else ():
            provenance.refuse_unhashable(file)
        for at in current_progress().through([file.size for file in listed]):
            file = listed[at]
            with open_source(
                file, plan, self._options, optional, named, is_among_text=is_mixed
            ) as source:
                origin = {**source.request.origin, **provenance.status(file)}
                yield source
            if origins is not None and not plan.is_first_pass:
                origins.append(provenance.with_digest(file, origin) if self._sha256 else origin)
            agreement.add(source)
            usable |= source.request.usable
            for note in source.request.notes:
                assumed.setdefault(note, []).append(file.shown)
        for note, (first, *others) in assumed.items():
            more = f" and {counted(len(others), 'more file')}" if others else ""
            notes.append(f"{first}{more}: {note}")

    def _tally(self, plan: Plan) -> Tally:
        notes: list[str] = []
        usable: set[str] = set()
        tallies: list[Tally] = []
        scales: set[tuple[str, str]] = set()
        origins: list[Mapping[str, Any]] = []

        def count(source: Source) -> Tally:
            return _add(plan, [*tallies, run_plan(plan, source)])

        with closing(self._sources(plan, notes, (), usable, plan.named, origins)) as sources:
            for source in sources:
                tallies[:] = [source.consume(count)]
                scales |= self._scales_of(source)
        if not plan.is_first_pass:  # which leaves out columns that an option may be for
            self._options.refuse_unusable(usable)
        (tally,), is_literal = tallies, self._options.is_literal
        tally = replace(tally, _notes=(*notes, *tally._notes), _sources=tuple(origins))
        return replace(tally, _literal=is_literal, _scales=frozenset(scales))

    def _scales_of(self, source: FileSource) -> set[tuple[str, str]]:
        """Return how a file wrote its numbers, unless `percent` says how the ways compare."""
        return set() if self._options.percent else set(source.request.scales)

    def _preview(self, plan: Plan, rows: int) -> pl.DataFrame:
        with closing(self._sources(plan, optional=plan.columns, named=plan.named)) as sources:
            first = next(sources)
            names = [*map(str.strip, first.request.names), *first.file.partitions]
        # A column keeps the suite's spelling. The others are read as features are, by their values.
        own, times = {loose(column) for column in plan.columns}, Counter(map(loose, names))
        others = [
            name for name in names if name and times[loose(name)] == 1 and loose(name) not in own
        ]
        wide = replace(plan, groupings=(), columns=dict.fromkeys(others, "features") | plan.columns)
        with closing(self._sources(wide, optional=wide.columns, named=plan.named)) as sources:
            return next(sources).consume(partial(first_rows, rows=rows))


def _add(plan: Plan, tallies: list[Tally]) -> Tally:
    """Add tallies, without the spare groupings that one lacks or that could grow too large."""
    lost = {
        grouping
        for grouping in plan.spare
        if not all(grouping in tally._tables for tally in tallies)
        or sum(tally._tables[grouping].height for tally in tallies) > CELLS.value
    }
    first, *others = (
        replace(tally, _tables={g: table for g, table in tally._tables.items() if g not in lost})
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
        tuple(os.fspath(n) if isinstance(n, os.PathLike) else n for n in names),
        options,
        storage_options,
        bool(kinds.FLAG.require("sha256", sha256)),
    )

"""Files as a table."""

from __future__ import annotations

import os
from collections.abc import Collection, Generator, Iterable
from contextlib import closing
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from fairchecks._io.options import (
    SEPARATORS,
    Dates,
    InputFormat,
    Mark,
    Percent,
    Quotes,
    ReadOptions,
    Totals,
)
from fairchecks._io.paths import is_stream, list_files
from fairchecks._limits import CELLS
from fairchecks._tally.engines import Deferred
from fairchecks._tally.frames import run_plan
from fairchecks._tally.plan import Plan
from fairchecks._tally.progress import current_progress
from fairchecks._tally.tally import Tally
from fairchecks._text import counted, quote
from fairchecks.errors import DataError

if TYPE_CHECKING:
    from fairchecks._io.source import FileSource


@dataclass(frozen=True)
class Files(Deferred):
    """Files that are read once a suite says which columns it needs."""

    _names: tuple[str, ...]
    _options: ReadOptions

    @property
    def _one_shot(self) -> bool:
        return any(map(is_stream, self._names))

    def _sources(
        self, plan: Plan, notes: list[str] | None = None, optional: Collection[str] = ()
    ) -> Generator[FileSource, None, None]:
        """Give a source for each file, which stays open until the next one is asked for.

        After the last, `notes` holds what was assumed.
        """
        from fairchecks._io.source import BOOLEANS, NUMBERS, open_source  # loads PyArrow

        notes = [] if notes is None else notes
        assumed: dict[str, list[str]] = {}
        coded: dict[str, dict[str, str]] = {}
        listed = list_files(self._names, notes)
        for at in current_progress().through([file.size for file in listed]):
            file = listed[at]
            with open_source(file, plan, self._options, optional) as source:
                yield source
            for column, coding in source.codings.items():
                files = coded.setdefault(column, {})
                files.setdefault(coding, file.shown)
                if BOOLEANS in files and NUMBERS in files:
                    raise DataError(
                        f"{quote(column)} holds {BOOLEANS} in {files[BOOLEANS]}, but {NUMBERS} in "
                        f"{files[NUMBERS]}, which would split its groups. Write it in one way."
                    )
            for note in source.notes:
                assumed.setdefault(note, []).append(file.shown)
        for note, (first, *others) in assumed.items():
            more = f" and {counted(len(others), 'more file')}" if others else ""
            notes.append(f"{first}{more}: {note}")

    def _tally(self, plan: Plan) -> Tally:
        notes: list[str] = []
        tallies: list[Tally] = []
        with closing(self._sources(plan, notes)) as sources:
            for source in sources:
                with source.naming():
                    tallies = [_add(plan, [*tallies, run_plan(plan, source)])]
        return replace(tallies[0], _notes=(*notes, *tallies[0]._notes))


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
    path: str | os.PathLike[str] | Iterable[str | os.PathLike[str]],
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
) -> Files:
    """Name files as one table. Nothing is read until a suite is evaluated on it.

    An option that is None is worked out from each file, and the report notes what was assumed.

    Args:
        path: A file, a folder, a glob or `-` for standard input, or several of these.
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

    Raises:
        SpecError: If an option is wrong.
        DataError: If no file is named.
    """
    names = [path] if isinstance(path, str) or not isinstance(path, Iterable) else list(path)
    if not names or not all(isinstance(name, str | os.PathLike) for name in names):
        raise DataError("scan takes the path of a file or a folder, or a list of at least one.")
    if isinstance(separator, str):
        separator = (SEPARATORS | {"\\t": "\t"}).get(separator, separator)
    if null_values is not None:
        is_list = isinstance(null_values, Iterable) and not isinstance(null_values, str)
        null_values = tuple(null_values) if is_list else (str(null_values),)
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
    )
    return Files(tuple(os.fspath(name) for name in names), options)

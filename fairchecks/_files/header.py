"""Finds the header and its columns by the names that the suite asks for."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from fairchecks._files.options import Request, option
from fairchecks._util.text import counted, did_you_mean, fold, quote, quote_all, series
from fairchecks.errors import DataError

# How far down a header is looked for.
SEARCHED_LINES = 100
_NO_HEADER = f"If the file has no header, give its columns in {option('column_names')}."

# For each needed column, its positions in the file: more than one if its name is repeated.
Found = dict[str, list[int]]


class Line(NamedTuple):
    """A row that may be the header."""

    number: int
    cells: Sequence[str]


def loose(name: str) -> str:
    """Remove the differences of letter case, spacing, underscores and hyphens from a name."""
    return re.sub(r"[\s_-]+", " ", fold(name).strip('\ufeff\u200b" ')).strip()


def _positions(column: str, names: Sequence[str]) -> list[int]:
    wanted = loose(column)
    exact = [at for at, name in enumerate(names) if name.strip() == column.strip()]
    return exact or [at for at, name in enumerate(names) if wanted and loose(name) == wanted]


def fit(names: Sequence[str], request: Request) -> tuple[bool, int]:
    """Say whether names hold all the columns that a file must have, and how many they hold."""
    keys = set(map(loose, names))
    held = {column for column in request.columns if loose(column) in keys}
    return bool(held) and set(request.columns) <= held | set(request.optional), len(held)


def best_line(lines: Iterable[Line], request: Request) -> Line | None:
    """Return the first of the lines that fit best, or the one that the option names."""
    if (chosen := request.options.header_line) is not None:
        return next((line for line in lines if line.number == chosen), None)
    if not request.columns:  # where they are only to be listed, a title is narrower than the header
        lines = list(lines)
        widest = max(map(_filled, lines), default=0)
        return next((line for line in lines if _filled(line) > widest / 2), None)
    return max(lines, key=lambda line: fit(line.cells, request), default=None)


def read_header(lines: Sequence[Line], request: Request, unit: str) -> tuple[Line, Found]:
    """Choose the header among a file's first lines. `unit` is what the format calls a line."""
    header, chosen = best_line(lines, request), request.options.header_line
    if header is None:
        raise DataError(
            f"No row begins on {unit} {chosen}. Check {option('header_line')}."
            if chosen and lines
            else "It is empty. Check the step that writes it."
        )
    if names := request.options.column_names:
        number = chosen or _before_rows(lines, names, request, unit)
        return Line(number, names), find_columns(names, request)
    required = [column for column in request.columns if column not in request.optional]
    matched = fit(header.cells, request)[1]
    if required and not matched:
        # The lines may be people's rows, so none of them is quoted.
        raise DataError(
            f"Found no header that names {quote_all(required, last='or')}. Check the names in the "
            f"suite. If they are right, set {option('header_line')} or {option('separator')}. "
            + _NO_HEADER
        )
    # One match may be a value that happens to equal a name, and names are rarely numbers.
    is_sure = matched > 1 and not any(re.search(r"\d{3}|^\W*\d", cell) for cell in header.cells)
    found = find_columns(header.cells, request, listed=is_sure, hint=_NO_HEADER)
    if chosen is None:
        _skip([line for line in lines if line.number < header.number], header, request, unit)
    return header, found


def _before_rows(lines: Sequence[Line], names: Sequence[str], request: Request, unit: str) -> int:
    """Return the last line above the rows of a file with no header: that of a title, or else 0."""

    def is_title(line: Line) -> bool:
        is_narrow = len(line.cells) == 1 or (unit == "row" and _filled(line) == 1)
        return not _filled(line) or (is_narrow and len(names) > 2)

    above = list(itertools.takewhile(is_title, lines))
    if len(above) == len(lines):
        return 0
    if titles := sum(map(bool, map(_filled, above))):
        request.assume(f"Skipped {counted(titles, unit)} of text above the rows", "header_line")
    return above[-1].number if above else 0


def _filled(line: Line) -> int:
    return sum(bool(cell.strip()) for cell in line.cells)


def _skip(above: Sequence[Line], header: Line, request: Request, unit: str) -> None:
    above = [line for line in above if _filled(line)]
    for line in above:
        if _filled(line) > max(1, 0.75 * _filled(header)) and not line.cells[0].startswith("#"):
            raise DataError(
                f"The header is on {unit} {header.number}, but {unit} {line.number} above it looks "
                f"like a row. To skip all above the header, set {option('header_line')} to "
                f"{header.number}."
            )
    if above:
        request.assume(
            f"Took {unit} {header.number} as the header, and skipped "
            f"{counted(len(above), unit)} of text above it",
            "header_line",
        )


def find_columns(
    names: Sequence[str], request: Request, *, listed: bool = True, hint: str = ""
) -> Found:
    """Find the needed columns. An error shows the names if they may be `listed`, or else `hint`."""
    request.names[:] = names
    found = {column: at for column in request.columns if (at := _positions(column, names))}
    faults = [
        f"It has no column {quote(column)} (set in {role}).{did_you_mean(column, names)}"
        for column, role in request.columns.items()
        if column not in found and column not in request.optional
    ]
    if faults:
        listing = [f"Its columns are {quote_all(names, most=20)}."] if listed and names else [hint]
        raise DataError(" ".join(faults + listing).strip())
    if respelt := [(names[at[0]], c) for c, at in found.items() if names[at[0]] != c]:
        pairs = [f"{quote(name)} as {quote(column)}" for name, column in respelt]
        if request.options.verbatim:
            raise DataError(
                f"With {option('verbatim')}, names must match exactly, so it cannot read "
                f"{series(pairs)}. Change the names in the suite."
            )
        request.assume(
            f"Read the {'columns' if pairs[1:] else 'column'} {series(pairs)}", "verbatim"
        )
    return found


def positions(found: Found) -> list[int]:
    """List the positions to read. At least one is needed to count the rows."""
    return sorted({at for places in found.values() for at in places}) or [0]


def repeated_name(column: str, where: str = "") -> DataError:
    """Return the error for a name under which the file has different columns."""
    return DataError(
        f"Several columns are named {quote(column)}, and they differ{where}. "
        "Rename or drop all but one."
    )

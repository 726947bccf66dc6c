"""What the readers of text share: blocks of lines, the header, and batches of cells."""

from __future__ import annotations

import codecs
import itertools
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import polars as pl

from fairchecks._files.options import Request, loose, option
from fairchecks._util.caps import ROW_BYTES
from fairchecks._util.text import (
    counted,
    did_you_mean,
    find_encoding,
    quote,
    quote_all,
    series,
)
from fairchecks.errors import DataError


class TextBlock(NamedTuple):
    """Some lines of a file.

    Attributes:
        data: The lines.
        line: The number of the first of them.
        unended: Whether the file stops here without a line end, so that one was added.
    """

    data: bytes
    line: int
    unended: bool = False

    def line_at(self, offset: int) -> int:
        """Return the number of the line in which a byte stands."""
        return self.line + self.data.count(b"\n", 0, offset)

    def after(self, offset: int) -> TextBlock:
        """Return the rest, from the start of some line."""
        return TextBlock(self.data[offset:], self.line_at(offset), self.unended)


def count_bytes(data: bytes, character: str) -> int:
    """Count an ASCII character, several times as fast as `bytes.count` does."""
    codes, step = np.frombuffer(data, np.uint8), 1 << 20
    parts = (codes[start : start + step] for start in range(0, len(codes), step))
    return sum(int(np.count_nonzero(part == ord(character))) for part in parts)


def count_lines(data: bytes) -> int:
    """Count line feeds."""
    return count_bytes(data, "\n")


def read_blocks(chunks: Iterator[bytes], request: Request) -> Iterator[TextBlock]:
    """Decode by the option, or else by the first bytes that are not ASCII."""
    encoding = request.options.encoding
    fault = f"not text in {quote(encoding)}" if encoding else "neither all UTF-8 nor all cp1252"
    try:
        yield from _lines(_recode(chunks, encoding) if encoding else _decode(chunks, request))
    except UnicodeError:
        raise DataError(
            f"The file is {fault}, or is cut short. Save it as UTF-8, or set "
            f"{option('encoding')} to the encoding in which it was saved."
        ) from None


def _decode(chunks: Iterator[bytes], request: Request) -> Iterator[bytes]:
    for chunk in chunks:
        if chunk.isascii():
            yield chunk
            continue
        sample = chunk + next(chunks, b"")  # a chunk may end inside a character
        encoding = find_encoding(sample, otherwise="cp1252")
        rest: Iterator[bytes] = itertools.chain([sample], chunks)
        if codecs.lookup(encoding).name == "cp1252":
            request.assume("Read the text as cp1252, since it is not UTF-8", "encoding")
            rest = _without_utf8(rest)
        yield from _recode(rest, encoding)


def _without_utf8(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """Refuse UTF-8 among cp1252, which would split a group in two, and a stop inside a letter."""
    decoder, chunk = codecs.getincrementaldecoder("utf-8")("ignore"), b""
    for chunk in chunks:
        if not decoder.decode(chunk).isascii():
            raise UnicodeError
        yield chunk
    if chunk.endswith((b"\xc2", b"\xc3")):
        raise UnicodeError


def _recode(chunks: Iterable[bytes], encoding: str) -> Iterator[bytes]:
    return (text.encode() for text in codecs.iterdecode(chunks, encoding))


def _lines(chunks: Iterable[bytes]) -> Iterator[TextBlock]:
    line, rest, most = 1, b"", ROW_BYTES.value
    for chunk in chunks:
        # A carriage return at the very end may have its line feed in the next chunk.
        end = chunk.rfind(b"\n") + 1 or chunk.rfind(b"\r", 0, -1) + 1
        if end:
            block = _block(b"".join([rest, memoryview(chunk)[:end]]), line)
            line, rest = line + count_lines(block.data), b""
            yield block
        rest += chunk[end:]
        if len(rest) > most:
            raise DataError(f"Line {line} is over {most:,} bytes long. {ROW_BYTES.advice}")
    # DOS ended text files with Ctrl-Z, and `copy a + b` still does.
    if rest := rest.removesuffix(b"\x1a"):
        unended = bool(rest.rpartition(b"\r")[2].strip())
        yield _block(rest + b"\n", line)._replace(unended=unended)


def _count_crlf(data: bytes) -> int:
    pairs = (np.frombuffer(data, "<u2", (len(data) - start) // 2, start) for start in (0, 1))
    return sum(int(np.count_nonzero(part == int.from_bytes(b"\r\n", "little"))) for part in pairs)


def _block(data: bytes, line: int) -> TextBlock:
    if b"\r" in data:
        if count_bytes(data, "\r") == _count_crlf(data):  # the usual case, and much faster
            data = data.replace(b"\r", b"")
        else:
            data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    if b"\xef" in data:  # files that were concatenated have a byte order mark each
        data = data.removeprefix(codecs.BOM_UTF8).replace(b"\n" + codecs.BOM_UTF8, b"\n")
    block = TextBlock(data, line)
    if (position := block.data.find(b"\0")) >= 0:
        raise DataError(
            f"Line {block.line_at(position)} holds a NUL byte, so the file is damaged or is not "
            f"text. If it is UTF-16 with no byte order mark, set {option('encoding')} to "
            "'utf-16-le'."
        )
    return block


# How far down a header is looked for.
SEARCHED_LINES = 100
_NO_HEADER = f"If the file has no header, give its columns in {option('column_names')}."

# For each needed column, its positions in the file: more than one if its name is repeated.
ColumnPositions = dict[str, list[int]]


class Line(NamedTuple):
    """A row that may be the header."""

    number: int
    cells: Sequence[str]


def _positions(column: str, names: Sequence[str]) -> list[int]:
    wanted = loose(column)
    exact = [position for position, name in enumerate(names) if name.strip() == column.strip()]
    return exact or [
        position for position, name in enumerate(names) if wanted and loose(name) == wanted
    ]


def fit(names: Sequence[str], request: Request) -> tuple[bool, int]:
    """Say whether names hold all the columns that a file must have, and how many they hold."""
    keys = set(map(loose, names))
    matched = {column for column in request.columns if loose(column) in keys}
    return bool(matched) and set(request.columns) <= matched | set(request.optional), len(matched)


def best_line(lines: Iterable[Line], request: Request) -> Line | None:
    """Return the first of the lines that fit best, or the one that the option names."""
    if (chosen := request.options.header_line) is not None:
        return next((line for line in lines if line.number == chosen), None)
    if not request.columns:  # where they are only to be listed, a title is narrower than the header
        lines = list(lines)
        widest = max(map(_filled, lines), default=0)
        return next((line for line in lines if _filled(line) > widest / 2), None)
    best, best_fit = None, (False, -1)
    for line in lines:
        if (line_fit := fit(line.cells, request)) > best_fit:
            best, best_fit = line, line_fit
        if best_fit == (True, len(request.columns)):  # no line could fit better
            break
    return best


def read_header(lines: Sequence[Line], request: Request, unit: str) -> tuple[Line, ColumnPositions]:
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
    if not (request.columns or chosen or _is_unlike_rows(header, lines)):
        raise DataError(
            f"Found no header: {unit} {header.number} could be a row. If it is the header, "
            f"set {option('header_line')} to {header.number}. " + _NO_HEADER
        )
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
    column_positions = find_columns(header.cells, request, listed=is_sure, hint=_NO_HEADER)
    if chosen is None:
        _skip([line for line in lines if line.number < header.number], header, request, unit)
    return header, column_positions


def _is_unlike_rows(header: Line, lines: Sequence[Line]) -> bool:
    """Whether a line shows that it holds names, and so may be printed, with no name to look for.

    None of its cells comes again below it, though some column has numbers or repeats its values.
    """
    names = [*map(loose, header.cells)]
    rows = ([*map(loose, line.cells)] for line in lines if line.number > header.number)
    columns = itertools.zip_longest(names, *(row for row in rows if row != names), fillvalue="")
    is_telling = False
    for name, *cells in columns:
        values = [*filter(None, cells)]
        if name in values:
            return False
        has_numbers = bool(values) and all(re.search(r"\d", value) for value in values)
        is_telling |= len(set(values)) < len(values) or (has_numbers and not re.search(r"\d", name))
    return is_telling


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
) -> ColumnPositions:
    """Find the needed columns. An error shows the names if they may be `listed`, or else `hint`."""
    request.names[:] = names
    column_positions = {
        column: places for column in request.columns if (places := _positions(column, names))
    }
    faults = [
        f"It has no column {quote(column)} (set in {role}).{did_you_mean(column, names)}"
        for column, role in request.columns.items()
        if column not in column_positions and column not in request.optional
    ]
    if faults:
        listing = [f"Its columns are {quote_all(names, most=20)}."] if listed and names else [hint]
        raise DataError(" ".join(faults + listing).strip())
    if respelt := [
        (names[places[0]], column)
        for column, places in column_positions.items()
        if names[places[0]] != column
    ]:
        pairs = [f"{quote(name)} as {quote(column)}" for name, column in respelt]
        if request.options.verbatim:
            raise DataError(
                f"With {option('verbatim')}, names must match exactly, so it cannot read "
                f"{series(pairs)}. Change the names in the suite."
            )
        request.assume(
            f"Read the {'columns' if pairs[1:] else 'column'} {series(pairs)}", "verbatim"
        )
    return column_positions


def positions(column_positions: ColumnPositions) -> list[int]:
    """List the positions to read. At least one is needed to count the rows."""
    return sorted({position for places in column_positions.values() for position in places}) or [0]


def repeated_name(column: str, where: str = "") -> DataError:
    """Return the error for a name under which the file has different columns."""
    return DataError(
        f"Several columns are named {quote(column)}, and they differ{where}. "
        "Rename or drop all but one."
    )


@dataclass(frozen=True)
class Batch:
    """Some rows of a file, as text. Columns are named by their positions in the file.

    Attributes:
        cells: The columns that are needed. Those with few values may be categorical.
        lines: Gives the line on which each row begins. It may be slow.
        whole: Gives every column. It may be slow, and is None if every row is surely a person.
        suspect: Whether `whole` must be searched even if `cells` shows nothing odd.
        unended: Whether the file stops after these rows without a line end.
        unit: What the format calls a line.
    """

    cells: pl.DataFrame
    lines: Callable[[], pl.Series]
    whole: Callable[[], pl.DataFrame] | None = None
    suspect: bool = True
    unended: bool = False
    unit: str = "line"

    def where(self, rows: pl.Series) -> str:
        """Name the line of the first row of a mask."""
        return f"{self.unit} {self.lines().filter(rows)[0]}"

    def without(self, rows: pl.Series) -> Batch:
        """Drop the rows of a mask."""
        if not rows.any():
            return self
        return replace(
            self,
            cells=self.cells.filter(~rows),
            lines=lambda: self.lines().filter(~rows),
            whole=None,
            unended=self.unended and not rows[-1],
        )


@dataclass(frozen=True)
class TextTable:
    """A file whose cells are text.

    Attributes:
        typed: Whether the format has numbers of its own, which arrive in plain form. Text in
            a column of numbers then arrives with a space after it, to tell it from them.
        points: Whether the format speaks against a decimal comma, as commas between cells do.
    """

    names: Sequence[str]
    column_positions: ColumnPositions
    batches: Iterator[Batch]
    typed: bool = False
    points: bool = False

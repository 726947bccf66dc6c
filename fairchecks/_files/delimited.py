"""Reads CSV and its kin as text, so that 01 stays apart from 1 and NA can name a group.

PyArrow parses the rows. `Dialect` has patterns for what it cannot do: to find the header and the
line of a row, to refuse a stray quote, and to mend a block that PyArrow has refused.

Where backslashes escape characters, each escape is masked by a NUL and a letter before the text is
split, and restored in the cells. A file with a NUL of its own has been refused by then. Other
pairs, such as MySQL's null, stay as they are.
"""

from __future__ import annotations

import itertools
import re
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from functools import cache

import numpy as np
import polars as pl
import pyarrow as pa
from pyarrow import csv

from fairchecks._engines.batches import in_parallel
from fairchecks._files.cells import TOTAL, TOTAL_HINTS
from fairchecks._files.options import SEPARATORS, Request, is_separator, option
from fairchecks._files.text import (
    SEARCHED_LINES,
    Batch,
    Line,
    TextBlock,
    TextTable,
    best_line,
    count_lines,
    fit,
    positions,
    read_header,
)
from fairchecks._util.caps import ROW_BYTES
from fairchecks._util.text import counted, quote
from fairchecks.errors import DataError


class _Escapes:
    """The escapes of text with one separator."""

    def __init__(self, separator: str) -> None:
        self._plain = {"\0b": "\\", "\0q": '"', "\0s": separator, "\0n": "\n"}
        self._masks = {f"\\{char}".encode(): mask.encode() for mask, char in self._plain.items()}
        self._pattern = re.compile(b"|".join(map(re.escape, self._masks)))

    def mask(self, block: TextBlock) -> TextBlock:
        """Mask the escapes in some whole rows. The last line end stays one."""
        data = self._pattern.sub(lambda match: self._masks[match[0]], block.data)
        return block._replace(data=data[:-2] + b"\\\n" if data.endswith(b"\0n") else data)

    def masked(self, blocks: Iterable[TextBlock]) -> Iterator[TextBlock]:
        """Mask each block. One that ends in an escaped line end is joined to the next."""
        pending = None
        for block in blocks:
            pending = (
                block._replace(data=pending.data + block.data, line=pending.line)
                if pending
                else block
            )
            slashes = len(pending.data) - 1 - len(pending.data[:-1].rstrip(b"\\"))
            if slashes % 2 == 0 or len(pending.data) > ROW_BYTES.value:
                yield self.mask(pending)
                pending = None
        if pending:
            yield self.mask(pending)

    def as_spark_means(self, row: bytes) -> bytes:
        """Spark escapes only inside quotes, so its bare cells can end in a backslash."""
        for mask in ("\0s", "\0n"):
            row = row.replace(mask.encode(), b"\0b" + self._plain[mask].encode())
        return row

    def restore(self, cell: str) -> str:
        """Return one cell's own text."""
        return re.sub("\0.", lambda match: self._plain[match[0]], cell)

    def restore_all(self, cells: pl.DataFrame) -> pl.DataFrame:
        """Return every cell's own text."""
        return cells.select(pl.all().cast(pl.String).str.replace_many(self._plain))


_ESCAPE_HINT = f"If a backslash escapes quotes, as in Spark, set {option('escape')} to 'backslash'."
_FIX = (
    f"Close the quote, and double each quote inside a quoted cell. {_ESCAPE_HINT} "
    f"If quotes are ordinary characters in this file, set {option('quotes')} to 'ignore'."
)


class Dialect:
    """A separator, and whether quotes count. A quote counts only at the start of a cell."""

    def __init__(self, separator: str, *, quoted: bool, escaped: bool = False) -> None:
        self.separator, self.quoted = separator, quoted
        self.escapes = _Escapes(separator) if escaped else None
        mark = re.escape(separator.encode())
        starts = rb"(?<![^%b\n])" % mark if quoted else rb"(?!)"
        cell = starts + rb'"(?:[^"]++|"")*+"'
        self._quoted = re.compile(cell)
        self._unclosed = re.compile(rb'"(?:[^"]++|"")*+\Z')
        self._row = re.compile(rb'(?:[^"\n]++|%b|")*+\n' % cell)
        self._sound_rows = re.compile(
            rb'(?:(?:[^"\n]++|%b(?= *[%b\n])|(?!%b)")*+\n)*+' % (cell, mark, starts)
        )
        self._sound_cells = re.compile(
            rb'(?:[^"\n]++|%b(?= *[%b\n])|(?!%b)")*+' % (cell, mark, starts)
        )
        self._cell = re.compile(rb"(%b)?([^%b\n]*+)[%b\n]" % (cell, mark, mark))
        self._padding = re.compile(rb"(%b|^) *+(%b)?" % (mark, cell.removeprefix(starts)), re.M)

    def rows(self, block: TextBlock) -> Iterator[tuple[int, bytes]]:
        """Return each row that is not an empty line, with the number of its first line."""
        line = block.line
        for match in self._row.finditer(block.data):
            if (row := match[0]) != b"\n":
                yield line, row
            line += row.count(b"\n")

    def cells(self, row: bytes) -> list[str]:
        """Split a row."""
        matches = self._cell.findall(row)
        cells = [(inner[1:-1].replace(b'""', b'"') + rest).decode() for inner, rest in matches]
        return [*map(self.escapes.restore, cells)] if self.escapes else cells

    def width(self, row: bytes) -> int:
        """Count the cells of a row."""
        plain = self._quoted.sub(b"", row) if b'"' in row else row
        return plain.count(self.separator.encode()) + 1

    def unpad(self, block: TextBlock) -> TextBlock:
        """Remove the spaces after separators, so that a quote after them counts."""
        return block._replace(data=self._padding.sub(rb"\1\2", block.data))

    def whole_rows(self, blocks: Iterable[TextBlock]) -> Iterator[TextBlock]:
        """Cut blocks anew so that each ends with a row, and refuse quotes that do not pair up."""
        rest = None
        for block in blocks:
            if rest:
                block, rest = TextBlock(rest.data + block.data, rest.line, block.unended), None
            if not self.quoted or b'"' not in block.data or self._is_regular(block.data):
                yield block
                continue
            end = self._end_of_rows(block)
            if end < len(block.data):
                block, rest = TextBlock(block.data[:end], block.line), block.after(end)
            if rest and len(rest.data) > ROW_BYTES.value:
                raise DataError(
                    f"A quote in the row on line {rest.line} is still open after "
                    f"{ROW_BYTES.value:,} bytes. {_FIX} {ROW_BYTES.advice}"
                )
            yield block
        if rest:
            raise DataError(
                f"A quote in the row on line {rest.line} never closes, or the file is cut short. "
                + _FIX
            )

    def _end_of_rows(self, block: TextBlock) -> int:
        data = block.data
        end = _end(self._sound_rows, data, 0)
        fault = _end(self._sound_cells, data, end)
        if end < len(data) and not self._unclosed.match(data, fault):
            raise DataError(
                f"A quoted cell that opens on line {block.line_at(fault)} does not end at a "
                f"separator. {_FIX}"
            )
        return end

    def _is_regular(self, data: bytes) -> bool:
        """Whether quotes simply pair up around cells. This spares most blocks the slow patterns."""
        codes = np.frombuffer(data, np.uint8)
        quotes = np.flatnonzero(codes == ord('"'))
        # Position -1 is the block's last line feed, which serves for a quote at the very start.
        outside = (codes[quotes[::2] - 1], codes[1:][quotes[1::2]])
        bounds = b'"\n' + self.separator.encode()
        return len(quotes) % 2 == 0 and not any(
            side.tobytes().translate(None, bounds) for side in outside
        )


def _end(pattern: re.Pattern[bytes], data: bytes, start: int) -> int:
    match = pattern.match(data, start)
    return match.end() if match else start


@dataclass(frozen=True)
class Parser:
    """The layout of a file's rows.

    Attributes:
        needed: The positions of the columns to give.
        spare: Whether the last of the `width` cells is only a separator at the end of each row.
        source: Where the `width` comes from.
        coded: The positions of the columns to give as categories.
    """

    dialect: Dialect
    width: int
    needed: list[int]
    spare: bool
    quotes: str
    source: str = "the header"
    coded: Collection[int] = ()

    def parse(self, block: TextBlock) -> Batch:
        """Parse whole rows. This runs in several threads at once."""
        try:
            cells = self._read(block, self.needed, self.coded)
        except pa.ArrowInvalid:
            block = self._repair(block)
            cells = self._read(block, self.needed, self.coded)
        batch = Batch(
            self._restored(cells, block),
            lambda: pl.Series([line for line, _ in self.dialect.rows(block)], dtype=pl.Int64),
            whole := cache(lambda: self._restored(self._read(block, range(self.width)), block)),
            suspect=all(_holds(block.data, hint) for hint in TOTAL_HINTS),
            unended=block.unended,
        )
        if self.spare and (filled := whole()[:, -1].is_not_null()).any():
            raise self._ragged(batch.where(filled), self.width)
        may_span = b'"' in block.data and count_lines(block.data) > len(cells)
        if may_span and self.quotes == "check":
            self._refuse_swallowed(whole(), batch)
        return batch

    def _restored(self, cells: pl.DataFrame, block: TextBlock) -> pl.DataFrame:
        escapes = self.dialect.escapes
        return escapes.restore_all(cells) if escapes and b"\0" in block.data else cells

    def _read(
        self, block: TextBlock, columns: Iterable[int], coded: Collection[int] = ()
    ) -> pl.DataFrame:
        """Read with PyArrow, which refuses a row of another width. Polars would let it by."""
        names = list(map(str, columns))
        # The line feed keeps PyArrow from refusing an empty block, or dropping a byte order mark.
        data = block.data if block.data[:1] not in b"\xef" else b"\n" + block.data
        table = csv.read_csv(
            pa.BufferReader(data),
            csv.ReadOptions(
                column_names=list(map(str, range(self.width))),
                use_threads=False,
                block_size=len(data) + 1,
            ),
            csv.ParseOptions(
                delimiter=self.dialect.separator,
                quote_char=self.dialect.quoted and b'"' in data and '"',  # it is faster with none
                newlines_in_values=True,
            ),
            csv.ConvertOptions(
                check_utf8=False,
                include_columns=names,
                column_types=dict.fromkeys(names, pa.string()),
                null_values=[""],
                strings_can_be_null=True,
            ),
        )
        return pl.DataFrame(
            {
                name: _categories(table[name]) if int(name) in coded else pl.Series(table[name])
                for name in names
            }
        )

    def _repair(self, block: TextBlock) -> TextBlock:
        """Empty blank rows and fill up short totals. Any other row of a wrong width is damage."""
        mark = self.dialect.separator.encode()
        parts, reached = [], block.line
        for line, row in self.dialect.rows(block):
            if self.dialect.escapes and self.dialect.width(row) != self.width:
                rows = list(
                    self.dialect.rows(TextBlock(self.dialect.escapes.as_spark_means(row), line))
                )
                if all(self.dialect.width(row) == self.width for _, row in rows):
                    parts += [b"\n" * (line - reached), *(row for _, row in rows)]
                    reached = line + row.count(b"\n")
                    continue
            if (width := self.dialect.width(row)) != self.width:
                filled = [cell for cell in self.dialect.cells(row) if cell.strip()]
                if not filled:
                    continue
                if width > self.width or not re.match(TOTAL, filled[0]):
                    is_last = block.unended and block.data.endswith(row)
                    error = self._ragged(f"line {line}", width, is_last=is_last)
                    is_escaped = b"\\" in row and not self.dialect.escapes
                    raise DataError(f"{error} {_ESCAPE_HINT}") if is_escaped else error
                row = row[:-1] + mark * (self.width - width) + b"\n"
            parts += [b"\n" * (line - reached), row]
            reached = line + row.count(b"\n")
        return block._replace(data=b"".join(parts))

    def _ragged(self, where: str, width: int, *, is_last: bool = False) -> DataError:
        fix = "Fix the row, or remove it if it is a remark."
        if width >= self.width:
            fix = f"Fix the row, or quote the cells that hold {quote(self.dialect.separator)}."
        elif is_last:
            fix = "The file seems cut short: write or copy it again."
        elif self.spare:
            fix = "The rows above end in a separator. End all rows in the same way."
        return DataError(
            f"{where.capitalize()} has {counted(width, 'cell')}, but {self.source} has "
            f"{self.width - self.spare}. {fix}"
        )

    def _refuse_swallowed(self, whole: pl.DataFrame, batch: Batch) -> None:
        """Refuse a cell whose lines would all be whole rows, were its two quotes mere strays."""
        mark = self.dialect.separator
        for position, column in enumerate(whole):
            spans = column.str.contains("\n", literal=True)
            spans &= column.str.count_matches(mark, literal=True) >= max(self.width - 1, 1)
            for cell in column.filter(spans):
                lines = (mark * position + cell + mark * (self.width - 1 - position)).split("\n")
                if all(line.count(mark) == self.width - 1 for line in lines if line):
                    raise DataError(
                        f"A quote in the row on {batch.where(column == cell)} takes in "
                        f"{counted(len(lines) - 1, 'more line')} with the cells of whole rows. "
                        f"Remove it, or set {option('quotes')} to 'trust' if that is one cell."
                    )


def _categories(column: pa.ChunkedArray) -> pl.Series:
    """Code a column of text. Where each cell is one character, as 0 or 1, that takes no hashing."""
    if column.num_chunks == 1 and len(column) and not column.null_count:  # so no cell is empty
        _, ends, data = column.chunk(0).buffers()
        if np.frombuffer(ends, np.int32)[len(column)] == len(column):
            codes = np.frombuffer(data, np.uint8, len(column))
            first, last = int(codes.min()), int(codes.max())
            characters = pl.Series([*map(chr, range(first, last + 1))], dtype=pl.Categorical)
            return characters[codes - first]
    return pl.Series(column.dictionary_encode())


def _holds(data: bytes, pattern: str) -> bool:
    """Search with Polars, which is many times as fast as `re`, and needs no copy of the text."""
    ends = pa.py_buffer(np.array([0, len(data)], np.int64))  # pa.array would import pandas
    text = pa.Array.from_buffers(pa.large_string(), 1, [None, ends, pa.py_buffer(data)])
    return bool(pl.select(pl.lit(pl.Series(text)).str.contains(pattern)).item())


def open_delimited(blocks: Iterator[TextBlock], request: Request, usual: str) -> TextTable:
    """Find the separator and the header. The `usual` separator for the file's name gets no note."""
    options = request.options
    top = _top(blocks, (options.header_line or 0) + SEARCHED_LINES)
    dialect, rows = _choose_dialect(top, request, usual)
    lines = [Line(number, dialect.cells(row)) for number, row in rows]
    header, column_positions = read_header(lines, request, "line")
    names = list(header.cells)
    below = [line.cells for line in lines if line.number > header.number and "".join(line.cells)]
    # Some programs end the header, or else every row, with a separator.
    spare = bool(below) and all(len(row) == len(names) + 1 and not row[-1] for row in below)
    if spare:
        names.append("")
    while below and not names[-1] and all(len(row) < len(names) for row in below):
        names.pop()
    raw = dict(rows).get(header.number, b"\n")
    body = header.number + raw.count(b"\n") + raw.count(b"\0n")
    if raw.count(b"\n") > 1:  # a quote in the header may take in rows too
        Parser(dialect, len(dialect.cells(raw)), [0], False, options.quotes).parse(
            TextBlock(raw, header.number)
        )
    rest = TextBlock(b"".join(top.data.split(b"\n", body - 1)[body - 1 :]), body, top.unended)
    source = option("column_names") if options.column_names else "the header"
    coded = {
        places[0]
        for column, places in column_positions.items()
        if column in request.few_valued and not (places[1:] or request.may_be_number(column))
    }
    needed = positions(column_positions)
    parser = Parser(dialect, len(names), needed, spare, options.quotes, source, coded)
    blocks = itertools.chain([rest], blocks)
    blocks = dialect.escapes.masked(blocks) if dialect.escapes else blocks
    first, which = (
        (below[0], "first row") if options.column_names and below else (header.cells, "header")
    )
    if first[1:] and all(cell.startswith(" ") for cell in first[1:]) and not options.verbatim:
        request.assume(f"Skipped the spaces after each separator, as in the {which}", "verbatim")
        blocks = map(dialect.unpad, blocks)
    batches = in_parallel(parser.parse, dialect.whole_rows(blocks))
    return TextTable(names, column_positions, batches, points=dialect.separator == ",")


def _top(blocks: Iterator[TextBlock], lines: int) -> TextBlock:
    top = TextBlock(b"", 1)
    while count_lines(top.data) < lines and (block := next(blocks, None)):
        top = TextBlock(top.data + block.data, 1, block.unended)
    return top


def _choose_dialect(
    top: TextBlock, request: Request, usual: str
) -> tuple[Dialect, list[tuple[int, bytes]]]:
    options = request.options
    stated = re.match(rb'(?i)"?sep=(.)"?\W*?\n', top.data)
    chosen = options.separator or (stated[1].decode() if stated else "")
    top = top.after(top.data.index(b"\n") + 1) if stated else top
    # Names often hold spaces, so only a known number of cells can show that spaces separate them.
    marks = dict.fromkeys([usual, *SEPARATORS.values(), *" " * bool(options.column_names)])
    candidates = []
    for mark in [chosen] if is_separator(chosen) else marks:
        dialect = Dialect(mark, quoted=options.quotes != "ignore", escaped=bool(options.escape))
        rows = dialect.rows(dialect.escapes.mask(top) if dialect.escapes else top)
        first = list(itertools.islice(rows, (options.header_line or 0) + SEARCHED_LINES))
        candidates.append((_merit(dialect, first, request), dialect, first))
        if candidates[-1][0][2]:
            break
    _, dialect, first = max(candidates, key=lambda candidate: candidate[0][:2])
    if not chosen and dialect.separator != usual:
        request.assume(f"Took {quote(dialect.separator)} as the separator", "separator")
    return dialect, first


def _merit(
    dialect: Dialect, rows: list[tuple[int, bytes]], request: Request
) -> tuple[bool, int, bool]:
    """Say whether a dialect fits, how well, and whether no other need be tried."""
    if names := request.options.column_names:
        cells = [dialect.cells(row) for _, row in rows]
        fitting = sum(len(row) >= len(names) and not "".join(row[len(names) :]) for row in cells)
        fits = 2 * fitting > len(rows)
        return fits, 0, fits
    header = best_line((Line(number, dialect.cells(row)) for number, row in rows), request)
    if not request.columns:  # they are only to be listed, so the separator is what splits them most
        return True, len(header.cells) if header else 0, False
    fits, matched_columns = fit(header.cells if header else [], request)
    return fits, matched_columns, fits and header is not None and header.number == rows[0][0]

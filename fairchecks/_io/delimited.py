"""Reads CSV and its kin as text, so that 01 stays apart from 1 and NA can name a group.

PyArrow parses each block, since Polars lets short and long rows by.
"""

from __future__ import annotations

import itertools
import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache

import polars as pl
import pyarrow as pa
from pyarrow import csv

from fairchecks._io.header import SEARCHED_LINES, Line, best_line, fit, positions, read_header
from fairchecks._io.options import SEPARATORS, Request, is_separator, option
from fairchecks._io.quoting import Dialect
from fairchecks._io.rows import TOTAL, TOTAL_HINT, Batch, TextTable
from fairchecks._io.text import Block, count_lines
from fairchecks._text import counted, quote
from fairchecks.errors import DataError

_MOST_WORKERS = 8


def open_delimited(blocks: Iterator[Block], request: Request, usual: str) -> TextTable:
    """Find the separator and the header. The `usual` separator for the file's name gets no note."""
    top = _top(blocks, (request.options.header_line or 0) + SEARCHED_LINES)
    dialect, rows = _choose_dialect(top, request, usual)
    lines = [Line(number, dialect.cells(row)) for number, row in rows]
    header, found = read_header(lines, request, "line")
    names = list(header.cells)
    below = [line.cells for line in lines[lines.index(header) + 1 :] if "".join(line.cells)]
    # Some programs end the header, or else every row, with a separator.
    spare = bool(below) and all(len(row) == len(names) + 1 and not row[-1] for row in below)
    if spare:
        names.append("")
    while below and not names[-1] and all(len(row) < len(names) for row in below):
        names.pop()
    body = header.number + dict(rows)[header.number].count(b"\n")
    rest = Block(b"".join(top.data.split(b"\n", body - 1)[body - 1 :]), body, top.unended)
    parser = _Parser(dialect, len(names), positions(found), spare, request.options.quotes)
    batches = _in_parallel(parser.parse, dialect.whole_rows(itertools.chain([rest], blocks)))
    return TextTable(names, found, batches, points=dialect.separator == ",")


def _top(blocks: Iterator[Block], lines: int) -> Block:
    top = Block(b"", 1)
    while count_lines(top.data) < lines and (block := next(blocks, None)):
        top = Block(top.data + block.data, 1, block.unended)
    return top


def _choose_dialect(
    top: Block, request: Request, usual: str
) -> tuple[Dialect, list[tuple[int, bytes]]]:
    options = request.options
    stated = re.match(rb'(?i)"?sep=(.)"?\W*?\n', top.data)
    chosen = options.separator or (stated[1].decode() if stated else "")
    candidates = []
    for mark in [chosen] if is_separator(chosen) else dict.fromkeys([usual, *SEPARATORS.values()]):
        dialect = Dialect(mark, quoted=options.quotes != "ignore")
        rows = dialect.rows(top.after(top.data.index(b"\n") + 1) if stated else top)
        first = list(itertools.islice(rows, (options.header_line or 0) + SEARCHED_LINES))
        header = best_line((Line(number, dialect.cells(row)) for number, row in first), request)
        candidates.append((fit(header.cells if header else [], request), dialect, first))
    _, dialect, first = max(candidates, key=lambda candidate: candidate[0])
    if not chosen and dialect.separator != usual:
        request.assume(f"Took {quote(dialect.separator)} as the separator", "separator")
    return dialect, first


def _in_parallel(parse: Callable[[Block], Batch], blocks: Iterable[Block]) -> Iterator[Batch]:
    """Parse a few blocks ahead, in order. Unlike `Executor.map`, this keeps memory flat."""
    workers = min(pl.thread_pool_size(), _MOST_WORKERS)
    ahead: deque[Future[Batch]] = deque()
    with ThreadPoolExecutor(workers) as pool:
        for block in blocks:
            ahead.append(pool.submit(parse, block))
            if len(ahead) > workers:
                yield ahead.popleft().result()
        while ahead:
            yield ahead.popleft().result()


@dataclass(frozen=True)
class _Parser:
    dialect: Dialect
    width: int
    needed: list[int]
    spare: bool
    quotes: str

    def parse(self, block: Block) -> Batch:
        try:
            cells = self._read(block, self.needed)
        except pa.ArrowInvalid:
            block = self._mend(block)
            cells = self._read(block, self.needed)
        batch = Batch(
            cells,
            lambda: pl.Series([line for line, _ in self.dialect.rows(block)], dtype=pl.Int64),
            whole := cache(lambda: self._read(block, range(self.width))),
            suspect=_holds(block.data, TOTAL_HINT),
            unended=block.unended,
        )
        if self.spare and (filled := whole()[:, -1].is_not_null()).any():
            raise self._ragged(batch.where(filled), self.width)
        if self.quotes == "check" and b'"' in block.data and count_lines(block.data) > len(cells):
            self._refuse_swallowed(whole(), batch)
        return batch

    def _read(self, block: Block, columns: Iterable[int]) -> pl.DataFrame:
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
                quote_char=self.dialect.quoted and '"',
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
        return pl.DataFrame({name: pl.Series(table[name]) for name in names})

    def _mend(self, block: Block) -> Block:
        """Empty blank rows and fill up short totals. Any other row of a wrong width is damage."""
        mark = self.dialect.separator.encode()
        parts, reached = [], block.line
        for line, row in self.dialect.rows(block):
            if (width := self.dialect.width(row)) != self.width:
                filled = [cell for cell in self.dialect.cells(row) if cell.strip()]
                if not filled:
                    continue
                if width > self.width or not re.match(TOTAL, filled[0]):
                    is_last = block.unended and block.data.endswith(row)
                    raise self._ragged(f"line {line}", width, is_last=is_last)
                row = row[:-1] + mark * (self.width - width) + b"\n"
            parts += [b"\n" * (line - reached), row]
            reached = line + row.count(b"\n")
        return block._replace(data=b"".join(parts))

    def _ragged(self, where: str, width: int, *, is_last: bool = False) -> DataError:
        fix = "Mend the row, or remove it if it is a remark."
        if width >= self.width:
            fix = f"Mend the row, or quote the cells that hold {quote(self.dialect.separator)}."
        elif is_last:
            fix = "The file seems cut short: write or copy it again."
        elif self.spare:
            fix = "The rows above end in a separator. End all rows in the same way."
        return DataError(
            f"The row on {where} has {counted(width, 'cell')}, but the header has "
            f"{self.width - self.spare}. {fix}"
        )

    def _refuse_swallowed(self, whole: pl.DataFrame, batch: Batch) -> None:
        """Refuse a cell whose lines would all be whole rows, were its two quotes mere strays."""
        mark = self.dialect.separator
        for at, column in enumerate(whole):
            spans = column.str.contains("\n", literal=True)
            spans &= column.str.count_matches(mark, literal=True) >= max(self.width - 1, 1)
            for cell in column.filter(spans):
                lines = (mark * at + cell + mark * (self.width - 1 - at)).split("\n")
                if all(line.count(mark) == self.width - 1 for line in lines if line):
                    raise DataError(
                        f"A quote in the row on {batch.where(column == cell)} takes in "
                        f"{counted(len(lines) - 1, 'more line')} with the cells of whole rows. "
                        f"Remove it, or set {option('quotes')} to 'trust' if that is one cell."
                    )


def _holds(data: bytes, pattern: str) -> bool:
    """Search with Polars, which is many times as fast as `re`, and needs no copy of the text."""
    ends = pa.array([0, len(data)], pa.int64()).buffers()[1]
    text = pa.Array.from_buffers(pa.large_string(), 1, [None, ends, pa.py_buffer(data)])
    return bool(pl.Series(text).str.contains(pattern)[0])

"""Parses a block of delimited text, and proves that each row has as many cells as the header."""

from __future__ import annotations

import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import cache

import numpy as np
import polars as pl
import pyarrow as pa
from pyarrow import csv

from fairchecks._files.batches import Batch
from fairchecks._files.csv.quoting import ESCAPE_HINT, Dialect
from fairchecks._files.options import option
from fairchecks._files.rows import TOTAL, TOTAL_HINT
from fairchecks._files.text import Block, count_bytes, count_lines
from fairchecks._util.text import counted, quote
from fairchecks.errors import DataError

_PLAIN = re.compile(rb'[0-9A-Za-wyz"]')


@dataclass(frozen=True)
class Parser:
    """The layout of a file's rows.

    Attributes:
        needed: The positions of the columns to give.
        spare: Whether the last of the `width` cells is only a separator at the end of each row.
        source: Where the `width` comes from.
    """

    dialect: Dialect
    width: int
    needed: list[int]
    spare: bool
    quotes: str
    source: str = "the header"

    def parse(self, block: Block) -> Batch:
        """Parse whole rows. This runs in several threads at once."""
        quick = self._read_quickly(block)
        try:
            cells = self._read(block, self.needed) if quick is None else quick
        except pa.ArrowInvalid:
            block = self._repair(block)
            cells = self._read(block, self.needed)
        batch = Batch(
            self._restored(cells, block),
            lambda: pl.Series([line for line, _ in self.dialect.rows(block)], dtype=pl.Int64),
            whole := cache(lambda: self._restored(self._read(block, range(self.width)), block)),
            suspect=_holds(block.data, TOTAL_HINT),
            unended=block.unended,
        )
        if self.spare and (filled := whole()[:, -1].is_not_null()).any():
            raise self._ragged(batch.where(filled), self.width)
        may_span = quick is None and b'"' in block.data and count_lines(block.data) > len(cells)
        if may_span and self.quotes == "check":
            self._refuse_swallowed(whole(), batch)
        return batch

    def _restored(self, cells: pl.DataFrame, block: Block) -> pl.DataFrame:
        escapes = self.dialect.escapes
        return escapes.restore_all(cells) if escapes and b"\0" in block.data else cells

    def _read_quickly(self, block: Block) -> pl.DataFrame | None:
        """Read with Polars, which is faster but lets ragged rows by, if none can be ragged.

        No row is short if each has a last cell. Then none is long if the separators add up.
        """
        data, mark = block.data, self.dialect.separator
        rows, last = count_lines(data), str(self.width - 1)
        if count_bytes(data, mark) != rows * (self.width - 1) or not block.is_regular:
            return None
        with suppress(pl.exceptions.PolarsError):
            # The header keeps Polars from taking the first bytes for a mark of compression.
            names = list(map(str, range(self.width)))
            frame = pl.scan_csv(
                mark.join(names).encode() + b"\n" + data if not _PLAIN.match(data) else data,
                has_header=not _PLAIN.match(data),
                schema=dict.fromkeys(names, pl.String),
                separator=mark,
                quote_char='"' if self.dialect.quoted and b'"' in data else None,
            )
            cells = frame.select(*dict.fromkeys([*map(str, self.needed), last])).collect()
            if len(cells) == rows and not cells[last].has_nulls():
                return cells[:, : len(self.needed)]
        return None

    def _read(self, block: Block, columns: Iterable[int]) -> pl.DataFrame:
        """Read with PyArrow, which refuses a row of another width."""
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

    def _repair(self, block: Block) -> Block:
        """Empty blank rows and fill up short totals. Any other row of a wrong width is damage."""
        mark = self.dialect.separator.encode()
        parts, reached = [], block.line
        for line, row in self.dialect.rows(block):
            if self.dialect.escapes and self.dialect.width(row) != self.width:
                rows = list(
                    self.dialect.rows(Block(self.dialect.escapes.as_spark_means(row), line))
                )
                if all(self.dialect.width(each) == self.width for _, each in rows):
                    parts += [b"\n" * (line - reached), *(each for _, each in rows)]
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
                    raise DataError(f"{error} {ESCAPE_HINT}") if is_escaped else error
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
    ends = pa.py_buffer(np.array([0, len(data)], np.int64))  # pa.array would import pandas
    text = pa.Array.from_buffers(pa.large_string(), 1, [None, ends, pa.py_buffer(data)])
    return bool(pl.Series(text).str.contains(pattern)[0])

"""Where the rows and cells of delimited text begin, given that quotes may hold line ends."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator

import numpy as np

from fairchecks._files.csv.escapes import Escapes
from fairchecks._files.options import option
from fairchecks._files.text import Block
from fairchecks._util.caps import ROW_BYTES
from fairchecks.errors import DataError

ESCAPE_HINT = f"If a backslash escapes quotes, as in Spark, set {option('escape')} to 'backslash'."
_FIX = (
    f"Close the quote, and double each quote inside a quoted cell. {ESCAPE_HINT} "
    f"If quotes are ordinary characters in this file, set {option('quotes')} to 'ignore'."
)


class Dialect:
    """A separator, and whether quotes count. A quote counts only at the start of a cell."""

    def __init__(self, separator: str, *, quoted: bool, escaped: bool = False) -> None:
        self.separator, self.quoted = separator, quoted
        self.escapes = Escapes(separator) if escaped else None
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

    def rows(self, block: Block) -> Iterator[tuple[int, bytes]]:
        """Return each row that is not an empty line, with the number of its first line."""
        line = block.line
        for match in self._row.finditer(block.data):
            if (row := match[0]) != b"\n":
                yield line, row
            line += row.count(b"\n")

    def cells(self, row: bytes) -> list[str]:
        """Split a row."""
        found = self._cell.findall(row)
        cells = [(inner[1:-1].replace(b'""', b'"') + rest).decode() for inner, rest in found]
        return [*map(self.escapes.restore, cells)] if self.escapes else cells

    def width(self, row: bytes) -> int:
        """Count the cells of a row."""
        plain = self._quoted.sub(b"", row) if b'"' in row else row
        return plain.count(self.separator.encode()) + 1

    def unpad(self, block: Block) -> Block:
        """Remove the spaces after separators, so that a quote after them counts."""
        return block._replace(data=self._padding.sub(rb"\1\2", block.data))

    def whole_rows(self, blocks: Iterable[Block]) -> Iterator[Block]:
        """Cut blocks anew so that each ends with a row, and refuse quotes that do not pair up."""
        rest = None
        for block in blocks:
            if rest:
                block, rest = Block(rest.data + block.data, rest.line, block.unended), None
            if not self.quoted or b'"' not in block.data or self._is_regular(block.data):
                yield block._replace(is_regular=True)
                continue
            end = self._end_of_rows(block)
            if end < len(block.data):
                block, rest = Block(block.data[:end], block.line), block.after(end)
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

    def _end_of_rows(self, block: Block) -> int:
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

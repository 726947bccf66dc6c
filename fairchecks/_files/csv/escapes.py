"""Backslash escapes, as Spark and MySQL write them.

Each escape is masked by a NUL and a letter before the text is split, and restored in the cells. A
file with a NUL of its own has been refused by then. Other pairs, such as MySQL's null, stay as
they are.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator

import polars as pl

from fairchecks._files.text import Block
from fairchecks._util.caps import ROW_BYTES


class Escapes:
    """The escapes of text with one separator."""

    def __init__(self, separator: str) -> None:
        self._plain = {"\0b": "\\", "\0q": '"', "\0s": separator, "\0n": "\n"}
        self._masks = {f"\\{char}".encode(): mask.encode() for mask, char in self._plain.items()}
        self._pattern = re.compile(b"|".join(map(re.escape, self._masks)))

    def mask(self, block: Block) -> Block:
        """Mask the escapes in some whole rows. The last line end stays one."""
        data = self._pattern.sub(lambda match: self._masks[match[0]], block.data)
        return block._replace(data=data[:-2] + b"\\\n" if data.endswith(b"\0n") else data)

    def masked(self, blocks: Iterable[Block]) -> Iterator[Block]:
        """Mask each block. One that ends in an escaped line end is joined to the next."""
        held = None
        for block in blocks:
            held = block._replace(data=held.data + block.data, line=held.line) if held else block
            slashes = len(held.data) - 1 - len(held.data[:-1].rstrip(b"\\"))
            if slashes % 2 == 0 or len(held.data) > ROW_BYTES.value:
                yield self.mask(held)
                held = None
        if held:
            yield self.mask(held)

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
        return cells.select(pl.all().str.replace_many(self._plain))

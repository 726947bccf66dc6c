"""Turns bytes into blocks of whole lines in UTF-8, each line ending in a line feed."""

from __future__ import annotations

import codecs
import itertools
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from fairchecks._io.options import Request, option
from fairchecks._limits import ROW_BYTES
from fairchecks._text import quote
from fairchecks.errors import DataError

# UTF-32 comes first, because its mark begins with that of UTF-16.
_MARKS = {
    (codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE): "utf-32",
    (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE): "utf-16",
}


class Block(NamedTuple):
    """Some lines of a file.

    Attributes:
        data: The lines.
        line: The number of the first of them.
        unended: Whether the file stops here without a line end, so that one was added.
        is_regular: Whether it is known that every quote opens or closes a cell, or is doubled.
    """

    data: bytes
    line: int
    unended: bool = False
    is_regular: bool = False

    def line_at(self, offset: int) -> int:
        """Give the number of the line in which a byte stands."""
        return self.line + self.data.count(b"\n", 0, offset)

    def after(self, offset: int) -> Block:
        """Give the rest, from the start of some line."""
        return Block(self.data[offset:], self.line_at(offset), self.unended)


def count_bytes(data: bytes, character: str) -> int:
    """Count an ASCII character, several times as fast as `bytes.count` does."""
    codes, step = np.frombuffer(data, np.uint8), 1 << 20
    parts = (codes[start : start + step] for start in range(0, len(codes), step))
    return sum(int(np.count_nonzero(part == ord(character))) for part in parts)


def count_lines(data: bytes) -> int:
    """Count line feeds."""
    return count_bytes(data, "\n")


def read_blocks(chunks: Iterator[bytes], request: Request) -> Iterator[Block]:
    """Decode by the option, or else the byte order mark, or else UTF-8, or else cp1252."""
    first = next(chunks, b"")
    marked = (name for marks, name in _MARKS.items() if first.startswith(marks))
    encoding = request.options.encoding or next(marked, None)
    chunks = itertools.chain([first], chunks)
    if encoding:
        return _lines(_recode(chunks, encoding))
    return _guess(_lines(chunks), request)


def _recode(chunks: Iterable[bytes], encoding: str) -> Iterator[bytes]:
    try:
        for text in codecs.iterdecode(chunks, encoding):
            yield text.encode()
    except UnicodeError:
        raise DataError(
            f"The file is not text in {quote(encoding)}, or is cut short. "
            f"Set {option('encoding')} to the encoding in which it was saved."
        ) from None


def _lines(chunks: Iterable[bytes]) -> Iterator[Block]:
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


def _block(data: bytes, line: int) -> Block:
    if b"\r" in data:
        if count_bytes(data, "\r") == _count_crlf(data):  # the usual case, and much faster
            data = data.replace(b"\r", b"")
        else:
            data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    if b"\xef" in data:  # files that were concatenated have a byte order mark each
        data = data.removeprefix(codecs.BOM_UTF8).replace(b"\n" + codecs.BOM_UTF8, b"\n")
    block = Block(data, line)
    if (at := block.data.find(b"\0")) >= 0:
        raise DataError(
            f"Line {block.line_at(at)} holds a NUL byte, so the file is damaged or is not text. "
            f"If it is UTF-16 with no byte order mark, set {option('encoding')} to 'utf-16-le'."
        )
    return block


def _guess(blocks: Iterable[Block], request: Request) -> Iterator[Block]:
    seen = set()
    for block in blocks:
        if block.data.isascii():
            yield block
            continue
        data, at = block.data, 0
        try:
            data.decode()
            seen.add("utf-8")
        except UnicodeDecodeError as error:
            at = error.start
            seen.add("cp1252")
            # A stop inside a character, or some sound UTF-8 beside the fault, rules cp1252 out.
            is_cut = block.unended and data[-2] in b"\xc2\xc3"
            if is_cut or not data.decode(errors="ignore").isascii():
                seen.add("utf-8")
            try:
                data = data.decode("cp1252").encode()
            except UnicodeDecodeError:
                seen.add("another")
            request.assume("Read the text as cp1252, since it is not UTF-8", "encoding")
        if len(seen) > 1:
            raise DataError(
                f"By line {block.line_at(at)}, the text is neither all UTF-8 nor all cp1252. "
                f"Save the file as UTF-8, or set {option('encoding')}."
            )
        yield block._replace(data=data)

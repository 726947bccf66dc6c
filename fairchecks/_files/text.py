"""Turns bytes into blocks of whole lines in UTF-8, each line ending in a line feed."""

from __future__ import annotations

import codecs
import itertools
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from fairchecks._files.options import Request, option
from fairchecks._util.caps import ROW_BYTES
from fairchecks._util.encoding import UNICODE, find_encoding
from fairchecks._util.text import quote
from fairchecks.errors import DataError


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
        """Return the number of the line in which a byte stands."""
        return self.line + self.data.count(b"\n", 0, offset)

    def after(self, offset: int) -> Block:
        """Return the rest, from the start of some line."""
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
        encoding = find_encoding(sample, (*UNICODE, "cp1252"), "cp1252")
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

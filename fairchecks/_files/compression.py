"""Decompresses a file whole, however many streams it has, or fails."""

from __future__ import annotations

import bz2
import gzip
import io
import lzma
import re
from collections.abc import Callable
from functools import partial
from typing import IO, Any

import pyarrow as pa

_READ_BYTES = 1 << 16


class _Streams(io.RawIOBase):
    """Reads one stream after another. `bz2.open` and `lzma.open` stop quietly at a damaged one."""

    def __init__(self, start: Callable[[], Any], file: IO[bytes]) -> None:
        self._start, self._file, self._stream = start, file, start()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = b""
        while not data and (packed := self._input()) is not None:
            data = self._stream.decompress(packed, len(buffer))
        buffer[: len(data)] = data
        return len(data)

    def _input(self) -> bytes | None:
        """Return the next compressed bytes, or None after the last stream."""
        if not self._stream.eof:
            packed = self._file.read(_READ_BYTES) if self._stream.needs_input else b""
            if self._stream.needs_input and not packed:
                raise EOFError
            return packed
        packed = self._stream.unused_data
        while not (packed := packed.lstrip(b"\0")):  # zeros may pad a stream
            if not (packed := self._file.read(_READ_BYTES)):
                return None
        self._stream = self._start()
        return packed


def _buffered(start: Callable[[], Any], file: IO[bytes]) -> IO[bytes]:
    return io.BufferedReader(_Streams(start, file))


_BY_START: dict[bytes, Callable[[Any], Any]] = {
    rb"\x1f\x8b": gzip.open,
    rb"BZh\d(1AY&SY|\x17rE8P)": partial(_buffered, bz2.BZ2Decompressor),
    rb"\xfd7zXZ": partial(_buffered, partial(lzma.LZMADecompressor, lzma.FORMAT_XZ)),
    rb"\x28\xb5\x2f\xfd": lambda file: pa.CompressedInputStream(file, "zstd"),
}


def decompressor(start: bytes) -> Callable[[Any], Any] | None:
    """Return what opens a file that begins with these bytes, if they mark a compression."""
    return next((opener for mark, opener in _BY_START.items() if re.match(mark, start)), None)

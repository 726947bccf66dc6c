"""Opens a file by what it holds, whatever its name says."""

from __future__ import annotations

import io
import itertools
import re
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import IO

from fairchecks._files.batches import TextTable
from fairchecks._files.cells import read_cells
from fairchecks._files.columnar import Selection, read_ipc, read_parquet
from fairchecks._files.compression import decompressor
from fairchecks._files.csv.delimited import open_delimited
from fairchecks._files.file import STANDARD_INPUT, File, database_kind, is_stream
from fairchecks._files.jsonlines import open_json_lines
from fairchecks._files.options import FORMATS, InputFormat, Request, option
from fairchecks._files.tables import read_table
from fairchecks._files.text import Block, read_blocks
from fairchecks._files.workbook import open_workbook
from fairchecks._storage.objects import Url
from fairchecks._util.progress import Progress, current_progress
from fairchecks.errors import DataError

# Enough to hide the fixed costs of a batch, and little enough to keep memory flat.
CHUNK_BYTES = 4 << 20

_PARQUET = rb"PAR1[^A-Za-z0-9_,;|\t]"
_STARTS: dict[bytes, InputFormat] = {
    _PARQUET: "parquet",
    rb"ARROW1[^A-Za-z0-9_,;|\t]|\xff\xff\xff\xff": "ipc",
    rb"PK\x03\x04": "xlsx",
}
_BINARY_SUFFIXES = {".parquet", ".pq", ".arrow", ".arrows", ".ipc", ".feather", ".xlsx", ".xlsm"}
_LONGEST_START = 16


class _Rewound(io.RawIOBase):
    """A stream with its first bytes put back, since a pipe can neither seek nor surely peek."""

    def __init__(self, stream: IO[bytes], progress: Progress | None = None) -> None:
        self._stream, self._progress = stream, progress
        self.start = self._unread = stream.read(_LONGEST_START)

    def readable(self) -> bool:
        return True

    def read(self, size: int = CHUNK_BYTES, /) -> bytes:
        first, self._unread = self._unread[:size], self._unread[size:]
        data = first + self._stream.read(size - len(first))
        if self._progress:
            self._progress.file_bytes += len(data)
        return data


def read_file(file: File, request: Request, cleanup: ExitStack) -> Iterator[Selection]:
    """Return the needed columns that a file has. A further way is for when the first fails."""
    kind = request.options.input_format
    if file.table_format or kind in ("delta", "iceberg"):
        return iter([read_table(file, request)])
    if kind in (None, "parquet") and re.match(_PARQUET, file.start):
        return read_parquet(file, request)
    name, path = (
        file.name,
        Path(file.location.name) if isinstance(file.name, Url) else Path(file.name),
    )
    if name == STANDARD_INPUT and (sys.stdin is None or sys.stdin.isatty()):
        raise DataError("Nothing is piped in. Pipe a table in, or name a file.")
    opened = (
        sys.stdin.buffer
        if name == STANDARD_INPUT
        else cleanup.enter_context(file.location.open("rb"))
    )
    stream = _Rewound(opened, current_progress())
    if unpack := decompressor(stream.start):
        stream = _Rewound(cleanup.enter_context(unpack(stream)))
    chunks = iter(lambda: stream.read(CHUNK_BYTES), b"")
    kind = kind or _recognise(stream.start, path)
    if kind in _STARTS.values() and (unpack or is_stream(name) or isinstance(name, Url)):
        # These formats are read from the end.
        path = Path(cleanup.enter_context(tempfile.TemporaryDirectory())) / "table"
        with path.open("wb") as copy:
            copy.writelines(chunks)
    if kind == "parquet":
        return read_parquet(File(str(path)), request)
    if kind == "ipc":
        return iter([read_ipc(path, request)])
    if kind == "xlsx":
        _use("xlsx", request)
        table = open_workbook(path, request)
    else:
        table = _open_text(read_blocks(chunks, request), kind, path, request)
    return iter([(table.found, read_cells(table, request))])


def _use(kind: InputFormat, request: Request) -> None:
    request.usable.update(name for name, formats in FORMATS.items() if kind in formats)


def _recognise(start: bytes, path: Path) -> InputFormat | None:
    for pattern, kind in _STARTS.items():
        if re.match(pattern, start):
            return kind
    if start.startswith(b"\xd0\xcf\x11\xe0"):
        raise DataError("It is an old xls workbook, or has a password. Save it as xlsx or CSV.")
    if database_kind(start):
        raise DataError(
            "It is a database. On the command line, name it alone as a local file, and set "
            "--sql-table or --sql-query. In Python, use fairchecks.sql.scan."
        )
    if path.suffix.lower() in _BINARY_SUFFIXES:
        raise DataError(
            f"It is empty or damaged, or is not {path.suffix} at all. "
            f"If it is text, set {option('input_format')}."
        )
    return "jsonl" if {".jsonl", ".ndjson"} & set(map(str.lower, path.suffixes)) else None


def _open_text(
    blocks: Iterator[Block], kind: InputFormat | None, path: Path, request: Request
) -> TextTable:
    first = list(itertools.islice(blocks, 1))
    blocks = itertools.chain(first, blocks)
    is_json = first and re.match(rb'\s*(\[\s*)?\{\s*["}]', first[0].data)
    if kind == "jsonl" or (kind is None and is_json):
        _use("jsonl", request)
        return open_json_lines(blocks, request)
    _use("csv", request)
    is_tabbed = {".tsv", ".tab"} & set(map(str.lower, path.suffixes))
    return open_delimited(blocks, request, usual="\t" if is_tabbed else ",")

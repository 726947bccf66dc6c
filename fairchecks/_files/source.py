"""Opens a file by what it holds, whatever its name says, as a `Source` whose errors name it."""

from __future__ import annotations

import bz2
import gzip
import io
import itertools
import lzma
import re
import sys
import tempfile
from collections import deque
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO, Any, TypeVar

import numpy as np
import polars as pl
import pyarrow as pa

from fairchecks._engines.batches import IS_OLD_POLARS, Frames
from fairchecks._engines.days import Frame
from fairchecks._engines.sources import Source, few_valued
from fairchecks._files.cells import PERCENT_ADVICE, DateReader, is_null, read_cells
from fairchecks._files.columnar import POLARS_FAULTS, Selection, read_ipc, read_table
from fairchecks._files.delimited import open_delimited
from fairchecks._files.faults import naming
from fairchecks._files.jsonlines import open_json_lines
from fairchecks._files.listing import STANDARD_INPUT, File, database_kind, is_stream
from fairchecks._files.options import (
    FORMATS,
    OUTCOMES,
    InputFormat,
    ReadOptions,
    Request,
    loose,
    option,
)
from fairchecks._files.parquet import OpenFile, open_part, read_parquet
from fairchecks._files.text import TextBlock, TextTable, read_blocks
from fairchecks._files.workbook import open_workbook
from fairchecks._storage.locations import Url
from fairchecks._tally.days import Period
from fairchecks._tally.plan import Plan
from fairchecks._util.progress import Progress, current_progress
from fairchecks._util.text import fold, quote
from fairchecks.errors import DataError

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


def _decompressor(start: bytes) -> Callable[[Any], Any] | None:
    """Return what opens a file that begins with these bytes, if they mark a compression."""
    return next((opener for mark, opener in _BY_START.items() if re.match(mark, start)), None)


# Enough to hide the fixed costs of a batch, and little enough to keep memory flat.
CHUNK_BYTES = 8 << 20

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


def _read_file(file: File, request: Request, cleanup: ExitStack) -> Iterator[Selection]:
    """Return the needed columns that a file has. A further way is for when the first fails."""
    kind = request.options.input_format
    if file.table_format or kind in ("delta", "iceberg"):
        return iter([read_table(file, request)])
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
    if unpack := _decompressor(stream.start):
        stream = _Rewound(cleanup.enter_context(unpack(stream)))
    chunks = iter(lambda: stream.read(CHUNK_BYTES), b"")
    kind = kind or _recognise(stream.start, path)
    if kind in _STARTS.values() and (unpack or is_stream(name) or isinstance(name, Url)):
        # These formats are read from the end.
        path = Path(cleanup.enter_context(tempfile.TemporaryDirectory())) / "table"
        with path.open("wb") as copy:
            copy.writelines(chunks)
    if kind == "parquet":
        return read_parquet(open_part(file, path, request), (), request)
    if kind == "ipc":
        return iter([read_ipc(path, request)])
    if kind == "xlsx":
        _use("xlsx", request)
        table = open_workbook(path, request)
    else:
        table = _open_text(read_blocks(chunks, request), kind, path, request)
    return iter([(table.column_positions, read_cells(table, request))])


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
    blocks: Iterator[TextBlock], kind: InputFormat | None, path: Path, request: Request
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


Returned = TypeVar("Returned")

BOOLEANS, NUMBERS, _OTHER = "true and false", "numbers", "other values"
# How far down the queue to look for files that could be read together.
_MOST_PARTS = 1000


@dataclass(frozen=True, kw_only=True)
class FileSource(Source):
    """The columns of a plan in a file, or in Parquet files that are alike. It can be read once.

    Attributes:
        files: The files, of which only the first is known before the rows are read. A fault that
            they share is blamed on that one.
        request: What was asked of the file, and what was assumed once its rows have been read.
        codings: How each column of groups spells them. This too is known only after reading.
        others: Further ways to read the file.
    """

    files: Sequence[File]
    request: Request
    codings: dict[str, str]
    others: Iterator[Source]

    def has_own(self, column: str) -> bool:
        """Whether the file holds a column itself, which then outranks its folders."""
        return loose(column) in map(loose, self.request.names)

    def consume(self, use: Callable[[Source], Returned]) -> Returned:
        """Return `use(self)`, with the file named in errors. A LazyFrame fails only in there."""
        with naming(self.files[0]):
            try:
                return use(self)
            except POLARS_FAULTS:
                if (other := next(self.others, None)) is None:
                    raise
            return use(other)


@contextmanager
def open_source(
    pending: deque[File],
    plan: Plan,
    options: ReadOptions,
    optional: Collection[str],
    *,
    is_among_text: bool = False,
    period: Period | None = None,
) -> Iterator[FileSource]:
    """Take the next file from a queue, with those after it that can be read together with it.

    It may lack the `optional` columns, and those that its folders give.
    """
    file = pending.popleft()
    given = [column for column in plan.columns if loose(column) in file.partitions]
    request = Request(
        plan.columns,
        plan.numeric,
        {*given, *optional},
        options,
        plan.named,
        is_among_text,
        few_valued(plan),
        period,
    )
    codings: dict[str, str] = {}
    with ExitStack() as cleanup:
        with naming(file):
            current_progress().begin(file.size)
            if _is_parquet(file, options):
                parts = _Parts(open_part(file, file.location, request), pending, request)
                cleanup.enter_context(parts.first.data)
                files, selections = parts.files, read_parquet(parts.first, parts.later(), request)
                folders = _FolderValues(given, parts.candidates, parts.ends)
            else:
                files, selections = [file], _read_file(file, request, cleanup)
                folders = _FolderValues(given, files)
            sources = (_source(selection, folders, request, codings) for selection in selections)
            first = next(sources)
        yield FileSource(
            first.names,
            first.read,
            files=files,
            request=request,
            codings=codings,
            others=sources,
        )
    for each in files:
        with naming(each):
            each.refuse_changed()


def _is_parquet(file: File, options: ReadOptions) -> bool:
    return options.input_format in (None, "parquet") and bool(re.match(_PARQUET, file.start))


class _Parts:
    """Parquet files that are read together. Each is opened while those before it are being read.

    Attributes:
        first: The first of them.
        candidates: Its file, and those after it that may turn out to have its layout.
        files: The files that were opened so far.
        ends: For each of those, the number of rows up to its end.
    """

    def __init__(self, first: OpenFile, pending: deque[File], request: Request) -> None:
        self.first, self._pending, self._request = first, pending, request
        self.files, self.ends = [first.file], [first.height]
        is_alone = request.changes_values or first.is_for_polars  # the former names a file's row
        following = itertools.islice(pending, 0 if is_alone else _MOST_PARTS - 1)
        self.candidates = [first.file, *itertools.takewhile(self._is_alike, following)]

    def _is_alike(self, file: File) -> bool:
        has_same_folders = file.partitions.keys() == self.first.file.partitions.keys()
        return has_same_folders and _is_parquet(file, self._request.options)

    def later(self) -> Iterator[OpenFile]:
        """Take the other files from the queue. Each is closed once nothing refers to it."""
        progress = current_progress()
        for file in self.candidates[1:]:
            with naming(file):
                part = open_part(file, file.location, self._request, self.first)
            if part.layout is not self.first.layout or part.is_for_polars:
                return
            self.files.append(self._pending.popleft())
            self.ends.append(self.ends[-1] + part.height)
            progress.extend(file.size, part.height)
            yield part


@dataclass(frozen=True)
class _FolderValues:
    """The columns that folders give to files whose rows come in order.

    Attributes:
        ends: If there are several, the rows up to the end of each that has been opened.
    """

    columns: Sequence[str]
    files: Sequence[File]
    ends: Sequence[int] = ()

    def read(self, column: str, request: Request) -> pl.Series:
        """Return each file's value."""
        request.usable.add("dates")
        values = pl.Series([file.partitions[loose(column)] for file in self.files], dtype=pl.String)
        if request.options.null_values:
            values = values.set(is_null(values, (), request), None)
        dates = DateReader(column, request).respell(values.drop_nulls(), lambda _: "its path")
        return values.replace(dates) if dates else values

    def spread(self, values: pl.Series, start: int, height: int) -> pl.Expr:
        """Give each file's value to its rows among some, of which `start` is the first."""
        if len(values) == 1:
            return pl.lit(values[0], pl.String)
        ends = np.clip([0, *self.ends], start, start + height)
        files = np.arange(len(self.ends), dtype=np.uint32).repeat(np.diff(ends))
        return pl.lit((values if IS_OLD_POLARS else values.cast(pl.Categorical)).gather(files))


def _source(
    selection: Selection, folders: _FolderValues, request: Request, codings: dict[str, str]
) -> Source:
    """Add the columns that folders give to a file's own, and note the `codings`."""
    column_positions, frames = selection
    constants = {
        column: folders.read(column, request)
        for column in folders.columns
        if column not in column_positions
    }
    names = [*column_positions, *constants]
    groups = {
        column
        for column in column_positions
        if request.columns[column] not in OUTCOMES and column not in request.numeric
    }

    def select(frame: Frame, positions: list[int], start: int = 0, height: int = 0) -> Frame:
        # By position, because Polars reads names such as * and ^a$ as patterns.
        frame_columns = frame.collect_schema().names()
        for name in groups - codings.keys():
            if coding := _coding(frame, frame_columns.index(name)):
                codings[name] = coding

        def column(name: str) -> pl.Expr:
            if name in constants:
                return folders.spread(constants[name], start, height)
            return pl.nth(frame_columns.index(name))

        columns = {f"c{index}": column(names[place]) for index, place in enumerate(positions)}
        if constants.keys() >= set(names):  # literals alone would make one row
            return frame.with_columns(**columns).select(*columns)
        return frame.select(**columns)

    def select_from_parts(
        parts: Iterator[pl.DataFrame], positions: list[int]
    ) -> Iterator[pl.DataFrame]:
        start = 0
        with naming(folders.files[0]):
            for part in parts:
                yield select(part, positions, start, part.height)
                start += part.height

    def read(positions: list[int]) -> Frames:
        if isinstance(frames, pl.LazyFrame):
            return select(frames, positions)
        return select_from_parts(frames, positions)

    return Source(names, read)


def _coding(frame: pl.DataFrame | pl.LazyFrame, position: int) -> str | None:
    """Say how a column spells its groups, going by its type or else by its first values."""
    dtype = frame.collect_schema().dtypes()[position]
    if dtype == pl.Boolean or dtype.is_numeric():
        return BOOLEANS if dtype == pl.Boolean else NUMBERS
    if dtype not in (pl.String, pl.Categorical) or isinstance(frame, pl.LazyFrame):
        return _OTHER
    values = {fold(text) for text in frame[:100, position] if text} - {""}
    if not values:
        return None
    if values <= {"true", "false"}:
        return BOOLEANS
    return NUMBERS if values <= {"0", "1"} else _OTHER


class Agreement:
    """Remembers, for each column, the first file that wrote it in each way."""

    def __init__(self) -> None:
        self._first: dict[str, dict[str, str]] = {}

    def add(self, source: FileSource) -> None:
        """Take a file that has been read."""
        for column, way in (*source.codings.items(), *sorted(source.request.scales)):
            files = self._first.setdefault(column, {})
            files.setdefault(way, source.files[0].shown)
            if BOOLEANS in files and NUMBERS in files:
                raise DataError(
                    f"{quote(column)} holds {BOOLEANS} in {files[BOOLEANS]}, but {NUMBERS} in "
                    f"{files[NUMBERS]}, which would split its groups. Write it in one way."
                )
            if "%" in files and "number" in files:
                raise DataError(
                    f"{quote(column)} holds percentages in {files['%']}, but a number above 1 with "
                    f"no % sign in {files['number']}. {PERCENT_ADVICE}"
                )

"""Reads Parquet and Arrow IPC, whose values have types."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import polars as pl
import pyarrow as pa
from pyarrow import parquet

from fairchecks._engines.pandas_types import is_pandas_type
from fairchecks._engines.polars.batches import batches_of
from fairchecks._engines.sources import (
    Frames,
    Source,
    from_batches,
    open_table,
    polars_can_open,
    with_fields,
)
from fairchecks._files import typed
from fairchecks._files.file import File
from fairchecks._files.footers import check_arrow, check_parquet, concatenated, has_checksums
from fairchecks._files.header import Found, find_columns, loose, positions, repeated_name
from fairchecks._files.options import Request
from fairchecks._storage.locations import (
    Location,
)
from fairchecks._storage.objects import Url
from fairchecks._storage.stores import is_s3, rust_options
from fairchecks._util.progress import current_progress
from fairchecks.errors import DataError

_END_OF_STREAM = b"\xff\xff\xff\xff\x00\x00\x00\x00"
# It raises an OSError for a store, which PyArrow then reads through fsspec or says why not.
POLARS_FAULTS = pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError

# Where the needed columns are in a file, and their rows under the suite's names.
Selection = tuple[Found, Frames]


def read_parquet(source: File, request: Request) -> Iterator[Selection]:
    """Read with Polars, which is faster, and then with PyArrow, which knows more encodings."""
    path = source.location
    data = (
        pa.PythonFile(path.open("rb", 0), "r")
        if isinstance(path, Url)
        else pa.OSFile(os.fsencode(path))
    )
    file = parquet.ParquetFile(data, page_checksum_verification=True, pre_buffer=False)
    schema = file.schema_arrow
    rows = current_progress().file_rows = check_parquet(data, file.metadata)
    # Polars refuses a repeated name or keeps one column in silence, and trusts the footer's total.
    is_plain = len(set(schema.names)) == len(schema) and rows == file.metadata.num_rows
    is_plain = is_plain and polars_can_open(schema)
    # Nor does it verify checksums.
    if is_plain and not (has_checksums(source.start) or typed.has_work(request)):
        special = {loose(field.name) for field in schema if is_pandas_type(field)}
        if special.isdisjoint(map(loose, request.columns)) and (frame := _scan(path)) is not None:
            with suppress(*POLARS_FAULTS):
                yield select(open_table(frame), request)

    def batches(at: list[int]) -> Iterator[pa.RecordBatch]:
        names, left = [schema.names[position] for position in at], rows
        by_name = all(schema.names.count(name) == 1 and "." not in name for name in names)
        for batch in file.iter_batches(columns=names if by_name else None):
            left -= batch.num_rows
            yield batch.select(names if by_name else at)
        if left:
            raise EOFError

    yield select(_source(batches, schema), request)


def _scan(path: Location) -> pl.LazyFrame | None:
    """Have Polars read a file, or an object of S3, with the credentials that s3fs found."""
    options: dict[str, Any] = {"glob": False, "hive_partitioning": False}
    if isinstance(path, Path):
        return pl.scan_parquet(path.absolute(), **options)  # so that no name is taken for a URL
    if not (is_s3(path.fs) and path.is_plain):
        return None
    options |= {"storage_options": rust_options(path.fs), "credential_provider": None}
    return pl.scan_parquet(str(path), **options)


def read_ipc(path: Path, request: Request) -> Selection:
    """Read an Arrow file or stream. PyArrow does that, since it can validate."""
    try:
        return _read_ipc(_mapped(path), request)
    except TypeError:  # from pandas, once it has registered its types with PyArrow
        raise DataError(
            "PyArrow cannot open it beside pandas, as happens with the categories of pandas.cut. "
            "Write that column as text, or use the command line."
        ) from None


def _read_ipc(data: pa.Buffer, request: Request) -> Selection:
    if data[:6].to_pybytes() == b"ARROW1":
        file = pa.ipc.open_file(data)
        check_arrow(_bytes(data))
        schema, batches = file.schema, map(file.get_batch, range(file.num_record_batches))
    # A stream that is cut between two batches would otherwise read as a shorter table.
    elif data[-len(_END_OF_STREAM) :].to_pybytes() != _END_OF_STREAM:
        raise DataError("The Arrow stream has no end mark: it is damaged or cut short.")
    else:
        reader = pa.BufferReader(data)
        stream = pa.ipc.open_stream(reader)
        schema, batches = stream.schema, _to_the_end(stream, reader)
    return select(_source(lambda at: (each.select(at) for each in batches), schema), request)


def _mapped(path: Path) -> pa.Buffer:
    return pa.memory_map(os.fsencode(path)).read_buffer()


def _bytes(data: pa.Buffer) -> memoryview:
    return memoryview(data).cast("B")


def _to_the_end(stream: Iterator[pa.RecordBatch], reader: pa.BufferReader) -> Any:
    yield from stream
    if reader.tell() < reader.size():
        raise concatenated("Arrow stream")


def _source(batches: Callable[[list[int]], Iterator[pa.RecordBatch]], schema: pa.Schema) -> Source:
    def sound(batch: pa.RecordBatch) -> pa.RecordBatch:
        batch.validate(full=True)  # damaged offsets would otherwise be followed
        return batch

    def read(at: list[int]) -> Frames:
        fields = pa.schema([schema.field(position) for position in at])
        return from_batches(map(sound, batches(at)), fields)

    return with_fields(Source(schema.names, read), schema.types)


def select(source: Source, request: Request) -> Selection:
    """Find the needed columns of typed rows, and apply the options for reading."""
    # In the file's order, which Polars reads faster.
    found = dict(sorted(find_columns(source.names, request).items(), key=lambda item: item[1]))
    read = positions(found)
    frames = source.read(read)

    def named(frame: pl.LazyFrame) -> pl.LazyFrame:
        columns = {c: [pl.nth(read.index(at)) for at in places] for c, places in found.items()}
        for column, (first, *repeats) in columns.items():
            for other in repeats:
                differ = first.cast(pl.String).ne_missing(other.cast(pl.String)).any()
                if frame.select(differ).collect(engine="streaming").item():
                    raise repeated_name(column)
        firsts = [first.alias(column) for column, (first, *_) in columns.items()]
        return frame.select(firsts) if firsts else frame

    if isinstance(frames, pl.LazyFrame):
        if not typed.has_work(request):
            return found, named(frames)
        frames = batches_of(frames)
    selected = (named(frame.lazy()).collect() for frame in frames)
    return found, typed.respell(selected, request) if typed.has_work(request) else selected

"""Reads Parquet and Arrow IPC, whose values have types and are taken as they are."""

from __future__ import annotations

import os
from collections.abc import Iterator
from pathlib import Path

import polars as pl
import pyarrow as pa
from pyarrow import parquet

from fairchecks._io.header import Found, find_columns, positions, repeated_name
from fairchecks._io.options import Request
from fairchecks._tally.progress import current_progress
from fairchecks._tally.sources import Frames, Source, from_batches, open_table
from fairchecks.errors import DataError

_END_OF_STREAM = b"\xff\xff\xff\xff\x00\x00\x00\x00"


def read_parquet(path: Path, request: Request) -> tuple[Found, Frames]:
    """Give the needed columns under the suite's names."""
    file = parquet.ParquetFile(pa.OSFile(os.fsencode(path)))
    names = file.schema_arrow.names
    current_progress().file_rows = file.metadata.num_rows
    if len(set(names)) < len(names):  # Polars refuses these, or keeps one column in silence
        return _select(_batches(file.iter_batches(), file.schema_arrow), request)
    # Absolute, so that no name can be taken for a URL.
    frame = pl.scan_parquet(path.absolute(), glob=False, hive_partitioning=False)
    return _select(open_table(frame), request)


def read_ipc(path: Path, request: Request) -> tuple[Found, Frames]:
    """Give the needed columns under the suite's names. PyArrow reads, since it can validate."""
    data = pa.memory_map(os.fsencode(path)).read_buffer()
    if data[:6].to_pybytes() == b"ARROW1":
        file = pa.ipc.open_file(data)
        batches = map(file.get_batch, range(file.num_record_batches))
        return _select(_batches(batches, file.schema), request)
    # A stream that is cut between two batches would otherwise read as a shorter table.
    if data[-len(_END_OF_STREAM) :].to_pybytes() != _END_OF_STREAM:
        raise DataError("The Arrow stream has no end mark: it is damaged or cut short.")
    stream = pa.ipc.open_stream(data)
    return _select(_batches(stream, stream.schema), request)


def _batches(batches: Iterator[pa.RecordBatch], schema: pa.Schema) -> Source:
    def sound(batch: pa.RecordBatch) -> pa.RecordBatch:
        batch.validate(full=True)  # damaged offsets would otherwise be followed
        return batch

    def read(at: list[int]) -> Frames:
        fields = pa.schema([schema.field(position) for position in at])
        return from_batches((sound(batch.select(at)) for batch in batches), fields)

    return Source(schema.names, read)


def _select(source: Source, request: Request) -> tuple[Found, Frames]:
    # In the file's order, which Polars reads faster.
    found = dict(sorted(find_columns(source.names, request).items(), key=lambda item: item[1]))
    read = positions(found)
    frames = source.read(read)

    def select(frame: pl.LazyFrame) -> pl.LazyFrame:
        columns = {c: [pl.nth(read.index(at)) for at in places] for c, places in found.items()}
        for column, (first, *repeats) in columns.items():
            for other in repeats:
                differ = first.cast(pl.String).ne_missing(other.cast(pl.String)).any()
                if frame.select(differ).collect(engine="streaming").item():
                    raise repeated_name(column)
        named = [first.alias(column) for column, (first, *_) in columns.items()]
        return frame.select(named) if named else frame

    if isinstance(frames, pl.LazyFrame):
        return found, select(frames)
    return found, (select(frame.lazy()).collect() for frame in frames)

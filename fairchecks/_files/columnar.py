"""Reads typed formats: Arrow IPC, Delta and Iceberg. Parquet builds on it."""

from __future__ import annotations

import os
import re
import struct
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import polars as pl
import pyarrow as pa

from fairchecks._engines.batches import Frames, batches_of, gathered, in_parallel, to_polars
from fairchecks._engines.days import Frame
from fairchecks._engines.lakehouse import open_delta, open_iceberg
from fairchecks._engines.sources import Source, with_fields
from fairchecks._files.cells import DateReader, NumberReader, is_null, outcomes_without_nulls
from fairchecks._files.faults import concatenated
from fairchecks._files.listing import File, iceberg_versions
from fairchecks._files.options import OUTCOMES, Request, option
from fairchecks._files.text import (
    Batch,
    ColumnPositions,
    find_columns,
    positions,
    repeated_name,
)
from fairchecks._storage.locations import (
    Location,
    Url,
    delta_arguments,
)
from fairchecks._tally.cells import TEXT_TYPES, as_text
from fairchecks._util.extras import needs_extra
from fairchecks._util.text import quote, quote_all
from fairchecks.errors import DataError

# The places of the lists of dictionaries and of record batches, among an Arrow footer's fields.
_BLOCK_FIELDS, _BLOCK = (2, 3), struct.Struct("<qi4xq")


def _check_arrow(data: memoryview) -> None:
    """Refuse Arrow files that were concatenated, whose last footer describes too little data.

    PyArrow has opened the file, so that footer is sound.
    """
    start = len(data) - 10 - int.from_bytes(data[-10:-6], "little")
    short = start - max(_block_ends(data[start:]), default=0)
    if re.search(b"ARROW1\0\0", data[1 : max(short, 0) + 8]):
        raise concatenated("Arrow file")


def _block_ends(footer: memoryview) -> Iterator[int]:
    """Read the footer, a FlatBuffers table, for the offsets that PyArrow does not give."""

    def number(form: str, position: int) -> int:
        return int(struct.unpack_from(f"<{form}", footer, position)[0])

    table = number("I", 0)
    fields = table - number("i", table)
    for entry in (4 + 2 * field for field in _BLOCK_FIELDS):
        if entry < number("H", fields) and (place := number("H", fields + entry)):
            blocks = table + place + number("I", table + place)
            size = number("I", blocks) * _BLOCK.size
            yield from map(sum, _BLOCK.iter_unpack(footer[blocks + 4 :][:size]))


def respell(frames: Iterator[pl.DataFrame], request: Request) -> Iterator[pl.DataFrame]:
    """Return each frame with the options applied to its columns."""
    numbers = NumberReader(request, typed=False, points=True)
    dates = {column: DateReader(column, request) for column in request.columns}
    first = 1
    for frame in frames:
        rows = partial(pl.Series, range(first, first + len(frame)))
        batch, first = Batch(frame, rows, unit="row"), first + len(frame)
        yield pl.DataFrame(
            [
                _column(values, batch, request, numbers, dates[values.name]).alias(values.name)
                if values.name in dates
                else values
                for values in frame.get_columns()
            ]
        )


def _column(
    named: pl.Series, batch: Batch, request: Request, numbers: NumberReader, dates: DateReader
) -> pl.Series:
    column, values, options = named.name, named.alias(""), request.options
    if values.dtype.is_nested():  # the group-by refuses it
        return values
    is_text, is_number = isinstance(values.dtype, TEXT_TYPES), column in request.numeric
    is_outcome = request.columns[column] in OUTCOMES and not is_number
    text = as_text(values) if is_text or options.null_values else values

    def where(value: str) -> str:
        return batch.where(text == value)

    values = text if is_text else values
    if options.null_values:
        if is_outcome:
            outcomes_without_nulls(column, text.drop_nulls().unique(), request, where)
        values = values.zip_with(~is_null(text, (), request), values.clear(len(values)))
    if is_text and is_number and (options.decimal or options.percent):
        request.usable.update(["decimal", "percent"])
        values = numbers.read({column: values.set(is_null(values, (), request), None)}, batch)[
            column
        ]
    elif is_text and not (is_number or is_outcome) and options.dates:
        request.usable.add("dates")
        values = values.replace(dates.respell(values.drop_nulls().unique(), where))
    elif is_number and (is_text or values.dtype.is_numeric()):
        numbers.watch_scale(column, values.cast(pl.Float64, strict=False))
    return values


_END_OF_STREAM = b"\xff\xff\xff\xff\x00\x00\x00\x00"
# It raises an OSError for a store, which PyArrow then reads through fsspec or says why not.
POLARS_FAULTS = pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError

# Where the needed columns are in a file, and their rows under the suite's names.
Selection = tuple[ColumnPositions, Frames]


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
        _check_arrow(_bytes(data))
        schema, batches = file.schema, map(file.get_batch, range(file.num_record_batches))
    # A stream that is cut between two batches would otherwise read as a shorter table.
    elif data[-len(_END_OF_STREAM) :].to_pybytes() != _END_OF_STREAM:
        raise DataError("The Arrow stream has no end mark: it is damaged or cut short.")
    else:
        reader = pa.BufferReader(data)
        stream = pa.ipc.open_stream(reader)
        schema, batches = stream.schema, _to_the_end(stream, reader)
    return select(
        _source(lambda places: (batch.select(places) for batch in batches), schema), request
    )


def _mapped(path: Path) -> pa.Buffer:
    return pa.memory_map(os.fsencode(path)).read_buffer()


def _bytes(data: pa.Buffer) -> memoryview:
    return memoryview(data).cast("B")


def _to_the_end(stream: Iterator[pa.RecordBatch], reader: pa.BufferReader) -> Any:
    yield from stream
    if reader.tell() < reader.size():
        raise concatenated("Arrow stream")


def _source(batches: Callable[[list[int]], Iterator[pa.RecordBatch]], schema: pa.Schema) -> Source:
    def sound(table: pa.Table) -> pl.DataFrame:
        table.validate(full=True)  # damaged offsets would otherwise be followed
        return to_polars(table)

    def read(places: list[int]) -> Frames:
        fields = pa.schema([schema.field(position) for position in places])
        return in_parallel(sound, gathered(batches(places), fields))

    return with_fields(Source(schema.names, read), schema.types)


def select(source: Source, request: Request) -> Selection:
    """Find the needed columns of typed rows, and apply the options for reading."""
    # In the file's order, which Polars reads faster.
    column_positions = dict(
        sorted(find_columns(source.names, request).items(), key=lambda item: item[1])
    )
    read = positions(column_positions)
    frames = source.read(read)

    def named(frame: Frame) -> Frame:
        columns = {
            column: [pl.nth(read.index(position)) for position in places]
            for column, places in column_positions.items()
        }
        for column, (first, *repeats) in columns.items():
            for other in repeats:
                differ = first.cast(pl.String).ne_missing(other.cast(pl.String)).any()
                if frame.lazy().select(differ).collect(engine="streaming").item():
                    raise repeated_name(column)
        firsts = [first.alias(column) for column, (first, *_) in columns.items()]
        return frame.select(firsts) if firsts else frame

    if isinstance(frames, pl.LazyFrame):
        if not request.changes_values:
            return column_positions, named(frames)
        frames = batches_of(frames)
    selected = map(named, frames)
    return column_positions, respell(selected, request) if request.changes_values else selected


def read_table(file: File, request: Request) -> Selection:
    """Return the needed columns of the table's newest version, and note which that is."""
    if (wanted := request.options.input_format) not in (None, file.table_format):
        actual = f"a table in {file.table_format}" if file.table_format else "no such table"
        raise DataError(f"It is {actual}, but {option('input_format')} is {quote(wanted)}.")
    if file.table_format == "delta":
        with needs_extra("delta", "deltalake", "A Delta table"):
            from deltalake import DeltaTable
        table = DeltaTable(**delta_arguments(file.location, "table_uri"))
        source = open_delta(table, file.location)
    else:
        source = open_iceberg(_iceberg_table(_metadata_file(file.location, request)))
    request.notes.extend(source.notes)
    request.origin.update(source.origin or {})
    if source.narrow and not request.changes_values:
        source = source.narrow(request.period, request.few_valued)
    return select(source, request)


def _metadata_file(place: Location, request: Request) -> Location:
    """Find the current version. Without a hint, only the catalogue knows it for certain."""
    if place.is_file():
        return place
    numbered = {name: int(re.findall("[0-9]+", name)[0]) for name in iceberg_versions(place)}
    if (hint := place / "metadata" / "version-hint.text").is_file():
        text = hint.read_bytes().decode(errors="replace").strip()
        names = [
            file_name
            for file_name in numbered
            if text in (file_name, file_name.partition(".")[0], str(numbered[file_name]))
        ]
        if len(names) != 1:
            raise DataError("Its version-hint.text names no one version. Name a metadata file.")
        # The hint is written after the commit, so it may be behind. Other readers look on from it.
        current = names[0]
        while later := [
            file_name
            for file_name in numbered
            if re.match(rf"v{numbered[current] + 1}\.", file_name)
        ]:
            current = later[0]
        if numbered[current] == max(numbered.values()):
            return place / "metadata" / current
        raise DataError(
            f"Its version-hint.text leads to {quote(current)}, but there are later versions that "
            "only its catalogue can confirm. Name the current file, or load it from the catalogue."
        )
    # Two first versions are those of a table that was dropped, and of a new one in its place.
    for number in (0, max(numbered.values())):
        if len(names := [name for name in numbered if numbered[name] == number]) > 1:
            raise DataError(
                f"{quote_all(sorted(names))} are the same version, and only its catalogue knows "
                "which counts. Name the current file, or load the table from the catalogue."
            )
    _refuse_abandoned(place / "metadata", names[0], numbered)
    request.notes.append(
        f"Took {quote(names[0])} as current. If its catalogue never committed that, load the table "
        "from the catalogue."
    )
    return place / "metadata" / names[0]


def _refuse_abandoned(folder: Location, highest: str, numbered: dict[str, int]) -> None:
    """Refuse a table that was written after its highest version, as after a restore or a drop."""
    content = _iceberg_table(folder / highest).metadata
    lineage = {highest, *(entry.metadata_file.rpartition("/")[2] for entry in content.metadata_log)}
    if not (others := numbered.keys() - lineage):
        return
    other = max(sorted(others), key=numbered.__getitem__)
    from pyiceberg.exceptions import ValidationError

    try:
        written = _iceberg_table(folder / other).metadata.last_updated_ms
    except (ValidationError, EOFError):  # it was cut short, and so never committed
        return
    if written > content.last_updated_ms:
        raise DataError(
            f"{quote(other)} was written after its highest version, {quote(highest)}, and only its "
            "catalogue knows which counts. Name the current file, or load it from the catalogue."
        )


def _iceberg_table(metadata: Location) -> Any:
    with needs_extra("iceberg", "pyiceberg", "An Iceberg table"):
        from pyiceberg.catalog.noop import NoopCatalog
        from pyiceberg.io.pyarrow import PyArrowFileIO
        from pyiceberg.serializers import FromInputFile
        from pyiceberg.table import StaticTable

        from fairchecks._storage.iceberg import StoreIO

    io = StoreIO(metadata.fs) if isinstance(metadata, Url) else PyArrowFileIO()
    name = str(metadata.resolve())
    content = FromInputFile.table_metadata(io.new_input(name))
    return StaticTable(("fairchecks", name), content, name, io, NoopCatalog("fairchecks"))

"""Reads Parquet. Files of one schema are read together, since each pass has a fixed cost.

PyArrow reads the rows: it verifies checksums, knows every encoding, and gives the dictionary codes
in which groups are stored. Polars is faster on a large file, which it counts as it reads, and on an
object of S3, for which it makes many requests at once. It gets those that need no such care.

A file is read from the footer at its end. In files that were concatenated, that is the last one's
footer, whose offsets lead to the first one's rows. The data that it describes then end short of it,
by at least the length of all that stands before the last file.
"""

from __future__ import annotations

import datetime as dt
import itertools
import json
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import polars as pl
import pyarrow as pa
from pyarrow import parquet

from fairchecks._engines import batches
from fairchecks._engines.batches import (
    IS_OLD_POLARS,
    Frames,
    in_parallel,
    is_pandas_type,
    is_text,
    polars_can_open,
    to_polars,
)
from fairchecks._engines.days import within
from fairchecks._engines.sources import Source, open_table, with_fields
from fairchecks._files.columnar import POLARS_FAULTS, Selection, select
from fairchecks._files.faults import concatenated, naming
from fairchecks._files.listing import File
from fairchecks._files.options import Request, loose
from fairchecks._storage.locations import Location, Url
from fairchecks._storage.stores import is_s3, rust_options
from fairchecks._tally.days import ONE_DAY, Period
from fairchecks._tally.group_by import moment_of
from fairchecks._util.progress import current_progress
from fairchecks.errors import DataError

# A page begins with this byte, since the first field of its header is its type.
_PAGE_START = b"\x15"
# A first page whose header has a fourth number, which is its checksum.
_CHECKSUMMED = re.compile(rb"PAR1(\x15[\x80-\xff]*[\x00-\x7f]){3}\x15")
# From here on, a file is worth a pass of its own.
LARGE_ROWS = 1_000_000
# macOS lets a process have 256 open by default.
_MOST_OPEN_FILES = 160
_EPOCH = dt.date(1970, 1, 1)
_UNITS_IN_A_DAY = {
    "milliseconds": 86_400 * 10**3,
    "microseconds": 86_400 * 10**6,
    "nanoseconds": 86_400 * 10**9,
}

# The first and the last day of some rows, in UTC.
Days = tuple[dt.date, dt.date]


class _Layout:
    """How a schema is stored. A column of the table is one or more leaves of the file.

    Attributes:
        schema: The columns of the table.
        owners: The name of the column to which each leaf belongs.
        flat: The first leaf that has one value for each row, if there is one.
        time: The leaf that holds the times by which row groups are skipped, if there is one.
    """

    def __init__(self, file: parquet.ParquetReader, request: Request) -> None:
        self.schema = file.schema_arrow.remove_metadata()
        self._stored = stored = file.metadata.schema
        self._metadata = file.metadata.metadata
        self.owners = [path[0] for path in file.column_paths]
        leaves = range(len(self.owners))
        flat = (leaf for leaf in leaves if not stored.column(leaf).max_repetition_level)
        self.flat = list(itertools.islice(flat, 1))
        self.time: list[int] = []
        # An option may make a time missing, and its errors give a row's number in the whole file.
        if request.period and not request.changes_values:
            name = request.period.column
            if self.owners.count(name) == 1 and [name] in file.column_paths:
                self.time = self.leaves([name])
                self._time = stored.column(self.time[0])
                self._time_type = json.loads(self._time.logical_type.to_json())

    def days(self, group: Any) -> Days | None:
        """Return the days of a row group, if its statistics show that each row has a time."""
        chunk = group.column(self.time[0]) if self.time else None
        if chunk is None or chunk.physical_type != self._time.physical_type:
            return None  # asking for the statistics of a damaged type would abort the process
        statistics = chunk.statistics
        if not (statistics and statistics.has_min_max and statistics.has_null_count):
            return None
        if statistics.null_count:
            return None
        least, most, kind = statistics.min_raw, statistics.max_raw, self._time_type["Type"]
        if kind in ("Date", "Timestamp", "String") and least > most:  # its rows would be skipped
            raise DataError("Its footer is damaged, and misdates its rows. Write or copy it again.")
        with suppress(OverflowError, ValueError):  # beyond the calendar
            if kind in ("Date", "Timestamp"):
                units = _UNITS_IN_A_DAY[self._time_type["timeUnit"]] if kind == "Timestamp" else 1
                return _EPOCH + least // units * ONE_DAY, _EPOCH + most // units * ONE_DAY
            if kind == "String" and moment_of(least.decode()) and moment_of(most.decode()):
                first, last = (dt.date.fromisoformat(end[:10].decode()) for end in (least, most))
                zones = ONE_DAY * (least != most or len(most) > 10)
                return first - zones, last + zones
        return None

    def may_hide_faults(self, group: Any) -> bool:
        """Whether a row group with `days` has text of several, between which any text may sort."""
        statistics = group.column(self.time[0]).statistics
        is_text = self._time_type["Type"] == "String"
        return is_text and bool(statistics.min_raw[:10] != statistics.max_raw[:10])

    def fits(self, file: parquet.ParquetReader) -> bool:
        """Whether a file has this layout."""
        return bool(self._stored.equals(file.metadata.schema)) and (
            file.metadata.metadata == self._metadata  # from which the rest of the schema comes
            or self.schema.equals(file.schema_arrow.remove_metadata(), check_metadata=True)
        )

    def leaves(self, names: Sequence[str]) -> list[int]:
        """Return all the leaves of some columns."""
        return [leaf for leaf, owner in enumerate(self.owners) if owner in names]

    @cached_property
    def checked(self) -> list[int]:
        """The leaves that a footer is checked by: those of a flat column, and of the last."""
        return self.leaves([*(self.owners[leaf] for leaf in self.flat), *self.owners[-1:]])


@dataclass(frozen=True)
class OpenFile:
    """A file whose footer has been checked. It stays open, so that it cannot be replaced.

    Attributes:
        file: What errors name.
        rows: The number of rows in each row group that is to be read.
    """

    file: File
    data: pa.NativeFile
    metadata: Any
    layout: _Layout
    rows: dict[int, int]

    @property
    def height(self) -> int:
        """The number of rows that are to be read."""
        return sum(self.rows.values())

    @property
    def is_for_polars(self) -> bool:
        """Whether Polars would read it rightly, and faster."""
        place, schema = self.file.name, self.layout.schema
        if isinstance(place, Url):
            is_faster = is_s3(place.fs) and place.is_plain
        else:  # an old Polars would hold the rows in memory
            is_faster = self.metadata.num_rows == self.height >= LARGE_ROWS and not IS_OLD_POLARS
        return (
            is_faster
            # Polars verifies no checksum. It trusts the footer's total of rows, and refuses a
            # repeated name or keeps one of the columns in silence.
            and self.file.start.startswith(b"PAR1")
            and not _CHECKSUMMED.match(self.file.start)
            and self.metadata.num_rows == sum(group.num_rows for group in _groups(self.metadata))
            and len(set(schema.names)) == len(schema)
            and polars_can_open(schema)
        )


def open_part(
    file: File, place: Location, request: Request, before: OpenFile | None = None
) -> OpenFile:
    """Open the Parquet that a file holds. It shares the layout of the one `before` if it can."""
    data = (
        pa.PythonFile(place.open("rb", 0), "r")
        if isinstance(place, Url)
        else pa.OSFile(os.fsencode(place))
    )
    opened = _reader(data, pre_buffer=False, buffer_size=64)  # so `_open_chunks` reads no page
    layout = before.layout if before and before.layout.fits(opened) else _Layout(opened, request)
    groups = _groups(opened.metadata)
    _open_chunks(opened, sorted({*layout.checked, *layout.time}))
    _check_footer(data, opened.metadata, groups, layout)
    # By the row groups, since the footer's own total may lie.
    rows = {index: group.num_rows for index, group in enumerate(groups)}
    part = OpenFile(file, data, opened.metadata, layout, rows)
    return _in_period(part, groups, request.period) if request.period and layout.time else part


def _in_period(part: OpenFile, groups: list[Any], period: Period) -> OpenFile:
    """Leave out the row groups that have only other days."""
    layout = part.layout

    def is_needed(index: int) -> bool:
        days = layout.days(groups[index])
        if days is None or period.overlaps(*days):
            return True
        if not layout.may_hide_faults(groups[index]):
            return False
        position = layout.schema.names.index(period.column)
        times = _RowGroupReader(layout, [position], set()).read([(part, [index])])
        return not within(times, 0, period).is_empty()

    return replace(
        part, rows={index: rows for index, rows in part.rows.items() if is_needed(index)}
    )


def _reader(data: pa.NativeFile, **options: Any) -> parquet.ParquetReader:
    """Open a file as `ParquetFile` does, without the index of names that takes as long again."""
    reader = parquet.ParquetReader()
    reader.open(data, **options)
    return reader


def _groups(metadata: Any) -> list[Any]:
    return [metadata.row_group(index) for index in range(metadata.num_row_groups)]


def _open_chunks(file: parquet.ParquetReader, leaves: list[int]) -> None:
    """Raise for a damaged description of a column, where `RowGroupMetaData.column` would abort."""
    for group in range(file.num_row_groups) if leaves else ():
        next(file.iter_batches(0, [group], leaves, use_threads=False), None)


def _check_footer(data: pa.NativeFile, metadata: Any, groups: list[Any], layout: _Layout) -> None:
    chunks = [groups[-1].column(leaf) for leaf in layout.checked] if groups else []
    end = max((_start(chunk) + chunk.total_compressed_size for chunk in chunks), default=4)
    short = data.size() - 8 - metadata.serialized_size - end
    for match in re.finditer(b"PAR1", data.read_at(short + 4, 0) if short > 0 else b""):
        # Indexes leave a gap too, and a value may spell the mark. Pages must lie where it implies.
        pages = (match.start() + _start(chunk) for chunk in chunks if chunk.num_values)
        if match.start() and all(data.read_at(1, page) == _PAGE_START for page in pages):
            raise concatenated("Parquet file")
    for group, leaf in itertools.product(groups, layout.flat):
        if group.column(leaf).num_values != group.num_rows:
            raise DataError(
                "Its footer is damaged, and miscounts its rows. Write or copy it again."
            )


def _start(chunk: Any) -> int:
    return int(min(filter(None, [chunk.dictionary_page_offset, chunk.data_page_offset]), default=4))


def read_parquet(
    first: OpenFile, later: Iterable[OpenFile], request: Request
) -> Iterator[Selection]:
    """Read parts of one layout, in order. A further way is for when the first fails."""
    schema = first.layout.schema
    current_progress().file_rows = first.height
    if first.is_for_polars and not request.changes_values:
        special = {loose(field.name) for field in schema if is_pandas_type(field)}
        if special.isdisjoint(map(loose, request.columns)):
            with suppress(*POLARS_FAULTS):
                yield select(open_table(_scan(first.file.location)), request)
    few_valued = set(map(loose, request.few_valued))

    def read(positions: list[int]) -> Frames:
        reader = _RowGroupReader(first.layout, positions, few_valued)
        return in_parallel(reader.read, _batches(first, later))

    yield select(with_fields(Source(schema.names, read), schema.types), request)


def _scan(place: Location) -> pl.LazyFrame:
    """Have Polars read a local file, or an object of S3 with the credentials that s3fs found."""
    if not isinstance(place, Url):
        with place.open("rb") as file:  # since it refuses a name that is not UTF-8
            return pl.scan_parquet(file)
    return pl.scan_parquet(
        str(place),
        glob=False,
        hive_partitioning=False,
        storage_options=rust_options(place.fs),
        credential_provider=None,
    )


# Some row groups of each of some parts.
_Batch = list[tuple[OpenFile, list[int]]]


def _batches(first: OpenFile, later: Iterable[OpenFile]) -> Iterator[_Batch]:
    """Gather row groups into at least one batch."""
    # Besides a batch for each worker, one waits and one is being gathered.
    most_files = _MOST_OPEN_FILES // (batches.workers() + 2)
    batch: _Batch = []
    height = 0
    for part in itertools.chain([first], later):
        for group, rows in part.rows.items():
            is_new = not batch or batch[-1][0] is not part
            if height >= batches.BATCH_ROWS or (is_new and len(batch) == most_files):
                yield batch
                batch, height = [], 0
            if is_new or not batch:
                batch.append((part, []))
            batch[-1][1].append(group)
            height += rows
    yield batch or [(first, [])]


class _RowGroupReader:
    """Reads some columns of batches, in several threads at once."""

    def __init__(self, layout: _Layout, positions: list[int], few_valued: set[str]) -> None:
        fields = [layout.schema.field(position) for position in positions]
        names = [field.name for field in fields]
        self._leaves = layout.leaves(names)
        self._coded = layout.leaves(
            [
                field.name
                for field in fields
                if loose(field.name) in few_valued and is_text(field.type)
            ]
        )
        # A name that is repeated brings all its columns.
        self._brought = [place for place, name in enumerate(layout.schema.names) if name in names]
        self._order = [*map(self._brought.index, positions)]

    def read(self, batch: _Batch) -> pl.DataFrame:
        table = pa.concat_tables(itertools.starmap(self._read_groups, batch))
        return to_polars(table.select(self._order))

    def _read_groups(self, part: OpenFile, groups: list[int]) -> pa.Table:
        with naming(part.file):
            file = _reader(
                part.data,
                metadata=part.metadata,
                read_dictionary=self._coded,
                page_checksum_verification=True,
                pre_buffer=False,
            )
            if not groups:  # which PyArrow 18 takes for a request of row group -1
                return pa.Table.from_batches([], file.schema_arrow).select(self._brought)
            table = file.read_row_groups(groups, self._leaves, use_threads=False)
            if table.num_rows != sum(map(part.rows.__getitem__, groups)):
                raise EOFError
            table.validate(full=True)  # damaged offsets and codes would otherwise be followed
            return table

"""Proves that a footer accounts for its whole file.

Parquet and Arrow files are read from the footer at their end. In files that were concatenated,
that is the last one's footer, whose offsets lead to the first one's rows. The data that it
describes then end short of it, by at least the length of all that stands before the last file.
"""

from __future__ import annotations

import re
import struct
from collections.abc import Iterator
from typing import Any

import pyarrow as pa
from pyarrow import parquet

from fairchecks.errors import DataError

# A page of Parquet begins with this byte, since the first field of its header is its type.
_PAGE_START = b"\x15"
# A first page whose header has a fourth number, which is its checksum.
_CHECKSUMMED = re.compile(rb"PAR1(\x15[\x80-\xff]*[\x00-\x7f]){3}\x15")
# The places of the lists of dictionaries and of record batches, among an Arrow footer's fields.
_BLOCK_FIELDS, _BLOCK = (2, 3), struct.Struct("<qi4xq")


def concatenated(kind: str) -> DataError:
    """Return the error for several files in one."""
    return DataError(
        f"It holds more than one {kind}, as when files are joined with cat or appended to, and "
        "only one would be read. Pass those files one by one."
    )


def has_checksums(start: bytes) -> bool:
    """Whether a Parquet file's pages carry checksums, as Spark's do."""
    return bool(_CHECKSUMMED.match(start))


def check_parquet(data: pa.NativeFile, metadata: Any) -> int:
    """Return a Parquet file's number of rows, by its row groups. The footer's own total may lie."""
    groups = [metadata.row_group(at) for at in range(metadata.num_row_groups)]
    columns = range(metadata.num_columns if groups else 0)
    flat = [at for at in columns if not metadata.schema.column(at).max_repetition_level][:1]
    fields = [metadata.schema.column(at).path.partition(".")[0] for at in columns]
    wanted = {fields[at] for at in (*flat, *columns[-1:])}
    looked_at = [at for at in columns if fields[at] in wanted]
    _open_chunks(data, metadata, looked_at)
    chunks = [groups[-1].column(at) for at in looked_at]
    end = max((_start(chunk) + chunk.total_compressed_size for chunk in chunks), default=4)
    short = data.size() - 8 - metadata.serialized_size - end
    for match in re.finditer(b"PAR1", data.read_at(short + 4, 0) if short > 0 else b""):
        # Indexes leave a gap too, and a value may spell the mark. Pages must lie where it implies.
        pages = (match.start() + _start(chunk) for chunk in chunks if chunk.num_values)
        if match.start() and all(data.read_at(1, page) == _PAGE_START for page in pages):
            raise concatenated("Parquet file")
    if any(group.column(at).num_values != group.num_rows for group in groups for at in flat):
        raise DataError("Its footer is damaged, and miscounts its rows. Write or copy it again.")
    return sum(group.num_rows for group in groups)


def _open_chunks(data: pa.NativeFile, metadata: Any, columns: list[int]) -> None:
    """Raise for a damaged description of a column, where `RowGroupMetaData.column` would abort."""
    file = parquet.ParquetFile(data, metadata=metadata, pre_buffer=True)
    if columns:
        next(file.reader.iter_batches(0, range(metadata.num_row_groups), columns), None)


def _start(chunk: Any) -> int:
    return int(min(filter(None, [chunk.dictionary_page_offset, chunk.data_page_offset]), default=4))


def check_arrow(data: memoryview) -> None:
    """Check an Arrow IPC file that PyArrow has opened, and whose footer is therefore sound."""
    start = len(data) - 10 - int.from_bytes(data[-10:-6], "little")
    short = start - max(_block_ends(data[start:]), default=0)
    if re.search(b"ARROW1\0\0", data[1 : max(short, 0) + 8]):
        raise concatenated("Arrow file")


def _block_ends(footer: memoryview) -> Iterator[int]:
    """Read the footer, a FlatBuffers table, for the offsets that PyArrow does not give."""

    def number(form: str, at: int) -> int:
        return int(struct.unpack_from(f"<{form}", footer, at)[0])

    table = number("I", 0)
    fields = table - number("i", table)
    for entry in (4 + 2 * field for field in _BLOCK_FIELDS):
        if entry < number("H", fields) and (place := number("H", fields + entry)):
            blocks = table + place + number("I", table + place)
            size = number("I", blocks) * _BLOCK.size
            yield from map(sum, _BLOCK.iter_unpack(footer[blocks + 4 :][:size]))

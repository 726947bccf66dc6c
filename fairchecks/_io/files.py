"""Opens a file by what it holds, whatever its name says."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

import polars as pl
import pyarrow as pa

from fairchecks._io.delimited import open_delimited
from fairchecks._tally.sources import Source, open_table
from fairchecks._text import printable
from fairchecks.errors import DataError

_PARQUET, _IPC_FILE, _IPC_STREAM = b"PAR1", b"ARROW1", b"\xff\xff\xff\xff"
_BINARY_SUFFIXES = {".parquet", ".pq", ".arrow", ".arrows", ".ipc", ".feather"}


@contextmanager
def open_file(path: Path, columns: Collection[str]) -> Iterator[Source]:
    """Open a Parquet, Arrow IPC or CSV file. Errors while it is read name the file."""
    name = printable(str(path))
    try:
        yield _open(path, columns)
    except DataError as error:
        raise DataError(f"{name}: {error}") from None
    except (
        OSError,
        pa.ArrowException,
        pl.exceptions.PolarsError,
        pl.exceptions.PanicException,
    ) as error:
        # The libraries' own messages may quote rows.
        cause = getattr(error, "strerror", None) or "the file is damaged or cut short"
        raise DataError(f"Cannot read {name}: {cause}.") from None


def _open(path: Path, columns: Collection[str]) -> Source:
    if path.is_dir():
        raise DataError("This is a folder. Name the files in it.")
    if path.exists() and not path.is_file():
        raise DataError("This is a pipe or a device. Save the table to a file first.")
    with path.open("rb") as file:
        start = file.read(8)
    # Absolute, so that no library takes the name for a URL.
    path = path.absolute()
    if start.startswith(_PARQUET):
        return open_table(pl.scan_parquet(path, glob=False))
    if start.startswith(_IPC_FILE):
        return open_table(pl.scan_ipc(path, glob=False))
    if start.startswith(_IPC_STREAM):
        return open_table(pa.ipc.open_stream(pa.memory_map(str(path))))
    if path.suffix.lower() in _BINARY_SUFFIXES:
        raise DataError("The file is empty or damaged: it is neither Parquet nor Arrow IPC.")
    return open_delimited(path, columns)

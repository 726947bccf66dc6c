"""Restates what goes wrong in reading a file as an error that names it, and quotes no row."""

from __future__ import annotations

import lzma
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager

import polars as pl
import pyarrow as pa

from fairchecks._files.listing import File
from fairchecks._storage.locations import table_faults
from fairchecks.errors import DataError

_DAMAGE = (
    OSError,
    EOFError,
    UnicodeError,
    NotImplementedError,
    zlib.error,
    lzma.LZMAError,
    zipfile.BadZipFile,
    pa.ArrowException,
    pl.exceptions.PolarsError,
    pl.exceptions.PanicException,
)


@contextmanager
def naming(file: File) -> Iterator[None]:
    """Name a file in the errors of reading it, unless they name a file already."""
    try:
        with table_faults(file.name if file.table_format else None):
            yield
    except DataError as error:
        if hasattr(error, "_file"):
            raise
        raise _about(file, f"{file.shown}: {error}") from None
    except _DAMAGE as error:
        # The libraries' own messages may quote rows.
        cause = getattr(error, "strerror", None)
        cause = cause or "it is damaged or cut short. Write or copy it again"
        raise _about(file, f"Cannot read {file.shown}: {cause}.") from None


def _about(file: File, message: str) -> DataError:
    file.refuse_changed()  # which would explain the fault
    error = DataError(message)
    vars(error)["_file"] = file.shown
    return error


def concatenated(kind: str) -> DataError:
    """Return the error for several files in one."""
    return DataError(
        f"It holds more than one {kind}, as when files are joined with cat or appended to, and "
        "only one would be read. Pass those files one by one."
    )

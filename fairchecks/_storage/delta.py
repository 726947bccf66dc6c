"""How deltalake is told of a place, and how the errors of a table's library are told apart."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from fairchecks._storage.locations import Location, Name, is_url
from fairchecks._storage.objects import Url, fault_of
from fairchecks._storage.stores import rust_options
from fairchecks._util.text import printable
from fairchecks.errors import DataError, SpecError, StorageError

# deltalake and Polars give the cause only in their text.
_MISSING = re.compile(r"not found|NoSuchKey|No such (file|object)|404 Not Found", re.IGNORECASE)
_OF_THE_STORE = re.compile(r"Generic \w+ error|object.?store|HTTP error", re.IGNORECASE)


def delta_arguments(place: Location, name: str) -> dict[str, Any]:
    """Return a table's place under the name of an argument, with its `storage_options`."""
    if isinstance(place, Url):
        is_plain = place.is_plain and not re.search(r'[^!-~]|[{}^|"<>`\\]', place.key)
        marks = "a space, an accent, or a mark such as #, ?, % or a bracket"
    else:
        is_plain = not re.search(r"[\[\]|]|%[0-9A-Fa-f]{2}", str(place.resolve()))
        marks = "a bracket, | or an escape such as %20"
    if not is_plain:
        raise DataError(
            f"deltalake would misread the name {printable(str(place))}, which holds {marks}. "
            "Keep the table under another name."
        )
    if not isinstance(place, Url):
        return {name: str(place.resolve())}
    # Azure's account and host go in the options, where every cloud can be named.
    url = re.sub(r"^abfss?://([^/@]*)(@[^/]*)?|^az://([^/@]*)@[^/]*", r"az://\1\3", str(place))
    return {name: url.replace("gcs://", "gs://", 1), "storage_options": rust_options(place.fs)}


def is_of_the_store(place: Name, error: Exception) -> bool:
    """Whether an error comes from an object store, and not from the table."""
    return is_url(place) and bool(isinstance(error, OSError) or _OF_THE_STORE.search(str(error)))


@contextmanager
def table_faults(place: Name | None) -> Iterator[None]:
    """Restate the errors of a table's library, whose text may quote a row or a signed URL."""
    try:
        yield
    except (DataError, SpecError, StorageError, ImportError, MemoryError):
        raise
    except Exception as error:
        if place is None:
            raise
        raise _fault(place, error) from None


def _fault(place: Name, error: Exception) -> Exception:
    if isinstance(error, FileNotFoundError) or _MISSING.search(str(error)):
        return DataError("A file of this version of the table is missing. Restore the table.")
    if is_of_the_store(place, error):
        return fault_of(str(place).partition("?")[0], error)
    if isinstance(error, OSError) and error.strerror:
        return error
    return DataError(
        f"The Delta or Iceberg table is damaged, or cannot be read ({type(error).__name__}). "
        "Open it with its own library to see more."
    )

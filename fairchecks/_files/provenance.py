"""What a report says of a file that was read."""

from __future__ import annotations

import datetime as dt
import hashlib
from collections.abc import Mapping
from typing import Any

from fairchecks._files.file import File, is_stream
from fairchecks._files.options import option
from fairchecks._storage.objects import Url
from fairchecks.errors import DataError, SpecError


def refuse_unhashable(file: File) -> None:
    """Refuse to hash what is not one file that can be read again."""
    if file.table_format or is_stream(file.name):
        why = "a table, whose version names its rows" if file.table_format else "read only once"
        raise SpecError(
            f"{option('sha256')} is for files, and {file.shown} is {why}. Leave it out."
        )


def status(file: File) -> dict[str, Any]:
    """Return a file's name, and its size, time and version where it has those."""
    if file.table_format or is_stream(file.name):
        return {"name": file.shown}
    found = file.location.stat()
    written = dt.datetime.fromtimestamp(found.st_mtime_ns // 10**9, dt.UTC)
    facts = {"name": file.shown, "bytes": found.st_size, "modified": written.isoformat()}
    if isinstance(file.name, Url):
        *marks, _size = file.name.stat().version
        versions = (each for each in marks if each != "None")
        facts |= {"version": version} if (version := next(versions, None)) else {}
    return facts


def with_digest(file: File, before: Mapping[str, Any]) -> dict[str, Any]:
    """Add the SHA-256 of a file that has just been judged, unless it changed meanwhile."""
    with file.location.open("rb") as content:
        digest = hashlib.file_digest(content, "sha256").hexdigest()  # type: ignore[call-overload]
    file.refuse_changed()
    if status(file) != before:
        raise DataError(f"{file.shown} changed while it was read. Try again.")
    return {**before, "sha256": digest}

"""Opens small files: suites, contracts, and the reports and tallies that fairchecks saved."""

from __future__ import annotations

import json
import math
from collections.abc import Mapping
from typing import Any

from fairchecks._storage.locations import Location, Name, check_options, is_name, locate
from fairchecks._storage.objects import Url
from fairchecks._storage.stores import StorageOptions
from fairchecks._util.caps import STORED_BYTES, Cap
from fairchecks._util.text import printable, quote
from fairchecks.errors import DataError

# A key that only this kind of document has.
_MARKS = {"tally": "groupings", "report": "results", "suite": "checks"}


def read_limited(path: Location, limit: Cap, kind: str, fault: type[Exception]) -> bytearray:
    """Read a file, a pipe or an object of at most so many bytes. Raise `fault` if that fails."""
    subject, most, raw = f"{kind} {printable(str(path))}", limit.value, bytearray()
    try:
        if isinstance(path, Url):
            size = path.stat().st_size
            raw += path.read_bytes() if size <= most else b""
        else:
            with path.open("rb") as file:
                while len(raw) <= most and (part := file.read(1 << 22)):
                    raw += part
            size = len(raw)
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", None) or "that is not the name of a file"
        raise fault(f"Cannot read the {subject}: {cause}.") from error
    if size > most:
        raise fault(f"The {subject} is larger than {most:,} bytes. {limit.advice}")
    return raw


def read_stored(name: Name, kind: str, options: StorageOptions | None) -> tuple[Any, str]:
    """Return a file's values, and the words with which an error about it begins."""
    if not is_name(name):
        raise DataError(f"A {kind} is opened by its path, not from a {type(name).__name__}.")
    check_options(options, name)
    path = locate(name, f"The {kind}", options, DataError)
    raw = read_limited(path, STORED_BYTES, kind, DataError)
    subject = f"The {kind} {printable(str(path))}"
    try:
        data = json.loads(raw, parse_float=_finite, parse_constant=_finite, object_pairs_hook=_once)
    except (ValueError, RecursionError):
        # The parser's own message could quote the file, which may be a table given by mistake.
        raise DataError(
            f"{subject} is damaged or cut short, or is no {kind} in JSON. Make it again."
        ) from None
    return data, subject


def _finite(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise ValueError
    return number


def _once(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(found := dict(pairs)) < len(pairs):
        raise ValueError
    return found


def check_kind(data: object, kind: str, newest: int, subject: str) -> Mapping[str, Any]:
    """Refuse another kind of document, or a version that this release does not know."""
    found = data if isinstance(data, Mapping) else {}
    other = next((name for name, key in _MARKS.items() if key in found), None)
    version = found.get("version")
    is_number = isinstance(version, int) and not isinstance(version, bool)
    if other in (kind, None) and is_number and found["version"] > newest:
        raise DataError(
            f"{subject} has version {quote(version)}, and this release reads up to version "
            f"{newest}. Upgrade fairchecks."
        )
    if other != kind:
        holds = f"holds a {other}" if other else f"is not a {kind} that fairchecks saved"
        raise DataError(f"{subject} {holds}. Check that it is the right file.")
    if not is_number or found["version"] < 1:
        raise DataError(f"{subject} is damaged: it has no version. Make it again.")
    return found

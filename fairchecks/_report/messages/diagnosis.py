"""A diagnosis, as a report's tables hold it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

TITLES = ("diagnosis", "diagnosis_notes", "changes")
_MOST_SHARES = 6


class Part(NamedTuple):
    """One check's sentences and largest shares. The last part is of no one check."""

    check: str | None
    sentences: list[str]
    shares: list[tuple[str, float]]


def parts_of(tables: Mapping[str, Sequence[Mapping[str, Any]]]) -> list[Part]:
    """Return the parts, or none if the report has no diagnosis."""
    parts: dict[str | None, Part] = {}
    for row in tables.get("diagnosis_notes", ()):
        parts.setdefault(row["check"], Part(row["check"], [], [])).sentences.append(row["note"])
    for row in tables.get("diagnosis", ()):
        shares = parts[row["check"]].shares
        if row["explained"] is not None and len(shares) < _MOST_SHARES:
            shares.append((row["column"], round(row["explained"], 2) + 0.0))
    return list(parts.values())

"""Where a tally's rows came from: its partitions, and the tables that were joined to them."""

from __future__ import annotations

import datetime as dt
from collections.abc import Iterable
from numbers import Integral
from typing import NamedTuple

from fairchecks._tally.group_by import Grouping
from fairchecks._util.text import counted, printable, quote, quote_all
from fairchecks.errors import DataError, SpecError

PartitionId = str | int | dt.date

_LONGEST_ID = 200


class Part(NamedTuple):
    """A partition, what was counted in it, and the file that it was loaded from."""

    partition: str
    rows: int
    groupings: tuple[Grouping, ...]
    file: str | None = None

    def __str__(self) -> str:
        return quote(self.partition) + (f" ({printable(self.file)})" if self.file else "")


class Match(NamedTuple):
    """How one joined table matched the predictions.

    Attributes:
        columns: The columns that it gave.
        rows: The rows of predictions.
        unmatched: Those of them for which it had no row.
        spare: Its own rows that matched no prediction.
    """

    columns: tuple[str, ...]
    rows: int
    unmatched: int
    spare: int

    def __str__(self) -> str:
        return (
            f"Joined {quote_all(self.columns)}: {self.unmatched:,} of "
            f"{counted(self.rows, 'prediction')} found no match, and "
            f"{counted(self.spare, 'row')} of the joined table found no prediction."
        )


def partition_id(value: object, option: str = "partition") -> str:
    """Return a partition's ID as text."""
    if isinstance(value, dt.date):
        return value.isoformat()
    if isinstance(value, Integral) and not isinstance(value, bool):
        return str(value)
    if not isinstance(value, str) or not value.strip():
        raise SpecError(f"{option} must be text or a date, such as 2026-01-31, not {quote(value)}.")
    if not value.strip().isprintable() or len(value) > _LONGEST_ID:
        raise SpecError(f"{option} must be printable, and {_LONGEST_ID} characters at most.")
    return value.strip()


def add_parts(parts: Iterable[Part]) -> tuple[Part, ...]:
    """Refuse a partition that appears twice, since its people would count twice."""
    seen: dict[str, Part] = {}
    for part in parts:
        if (first := seen.get(part.partition)) is not None:
            files = [printable(each.file) for each in (first, part) if each.file]
            where = f", from {' and '.join(files)}" if files else ""
            raise DataError(
                f"The partition {quote(part.partition)} is given twice{where}, so its people "
                "would count twice. Keep one, or give each partition an ID of its own."
            )
        seen[part.partition] = part
    return tuple(seen.values())


def add_matches(matches: Iterable[Match]) -> tuple[Match, ...]:
    """Add up the counts of joins that gave the same columns."""
    sums: dict[tuple[str, ...], Match] = {}
    for match in matches:
        held = sums.get(match.columns, Match(match.columns, 0, 0, 0))
        sums[match.columns] = Match(
            match.columns,
            held.rows + match.rows,
            held.unmatched + match.unmatched,
            held.spare + match.spare,
        )
    return tuple(sums.values())

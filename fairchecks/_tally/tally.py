"""The tally: how many people have each combination of raw values."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import polars as pl

from fairchecks._tally.arrays import Cells
from fairchecks._tally.cells import add_cells
from fairchecks._tally.grouping import Grouping, Key
from fairchecks._text import quote, series
from fairchecks.errors import DataError


@dataclass(frozen=True, eq=False, repr=False)
class Tally:
    """The counts that a suite needs from a table. Get one from `Suite.tally`.

    Tallies of one suite add up with `+` or `sum`, and `Suite.evaluate` takes one in place of
    a table.
    """

    _tables: Mapping[Grouping, pl.DataFrame]
    # What a reader of files assumed, for the report.
    _notes: tuple[str, ...] = ()

    @cached_property
    def rows(self) -> int:
        """The number of rows that were read."""
        return int(next(iter(self._tables.values()))["rows"].sum())

    def __add__(self, other: Tally) -> Tally:
        if not isinstance(other, Tally):
            return NotImplemented
        if self._tables.keys() != other._tables.keys():
            raise DataError(
                "These tallies count different things, so they cannot be added. "
                "Make both with the same suite."
            )
        return Tally(
            {
                key: add_cells(key, [table, other._tables[key]])
                for key, table in self._tables.items()
            },
            tuple(dict.fromkeys(self._notes + other._notes)),
        )

    def __radd__(self, other: int) -> Tally:
        return self if other == 0 else NotImplemented  # `sum` starts from 0

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Tally):
            return NotImplemented
        return self._tables.keys() == other._tables.keys() and all(
            table.equals(other._tables[key]) for key, table in self._tables.items()
        )

    def __repr__(self) -> str:
        return f"<Tally of {self.rows:,} rows>"

    @cached_property
    def _arrays(self) -> dict[Grouping, Cells]:
        return {grouping: Cells(grouping, table) for grouping, table in self._tables.items()}

    def _cells(self, needed: Grouping, check: str) -> Cells:
        serving = [grouping for grouping in self._tables if grouping.covers(needed)]
        if not serving:
            lacking = series(list(dict.fromkeys(map(_describe, needed.keys))))
            raise DataError(
                f"The check {quote(check)} needs counts by {lacking}, which this tally lacks. "
                "Evaluate the table itself, or tally it again with this suite."
            )
        return self._arrays[min(serving, key=lambda grouping: len(grouping.keys))]


def _describe(key: Key) -> str:
    if key.reading == "cutoff":
        return f"{quote(key.column)} at the cutoff {key.setting:g}"
    return quote(key.column) + (f" as {key.reading}" if key.reading in ("count", "weight") else "")

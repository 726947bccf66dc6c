"""The tally: how many people have each combination of raw values."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import polars as pl

from fairchecks._stats.arms import Floats, Indices
from fairchecks._tally.cells import add_cells
from fairchecks._tally.grouping import Grouping, Key, Term
from fairchecks._tally.readings import Finding
from fairchecks._text import quote, series
from fairchecks.errors import DataError


class Coded(NamedTuple):
    """A key's distinct values, and for each cell the position of its value among them."""

    values: list[str | None]
    codes: Indices


class Cells:
    """The cells of one group-by that hold anyone, as arrays."""

    def __init__(self, grouping: Grouping, table: pl.DataFrame) -> None:
        self._grouping = grouping
        self._all = table
        self._table = table.filter(table["people"] > 0) if grouping.count else table
        self._coded: dict[Key, Coded] = {}
        self.rows = self._floats("rows")
        self.people = self._floats("people")
        self.weight = self._floats("weight")
        self.squared_weight = self._floats("squared_weight")

    def _floats(self, name: str) -> Floats:
        return self._table[name].to_numpy()

    def __getitem__(self, key: Key) -> Coded:
        if key not in self._coded:
            column = self.text(key)
            values = column.unique().sort().to_list()
            ranks = column.rank("dense").fill_null(0).to_numpy().astype(np.intp)
            self._coded[key] = Coded(values, ranks if column.has_nulls() else ranks - 1)
        return self._coded[key]

    def text(self, key: Key) -> pl.Series:
        """Give each cell's value of a key."""
        return self._table[self._grouping.key_name(key)]

    def numbers(self, key: Key) -> Floats:
        """Give each cell's bin or score."""
        return self.text(key).cast(pl.Float64).to_numpy()

    def findings(self, key: Key) -> Indices:
        """Give each cell's `Finding`."""
        values, codes = self[key]
        return np.array([Finding[str(value).upper()] for value in values], dtype=np.intp)[codes]

    def faults(self, key: Key) -> dict[Finding, float]:
        """Count the rows for each thing that is wrong with a count or a weight."""
        name = self._grouping.key_name(key)
        faulty = self._all.filter(self._all[name] != Finding.SOUND.name.lower())
        if faulty.is_empty():
            return {}
        found = faulty.group_by(name).agg(pl.sum("rows")).sort(name)
        return {Finding[finding.upper()]: rows for finding, rows in found.iter_rows()}

    def moments(self, term: Term, mass: str) -> tuple[Floats, Floats]:
        """Give each cell's mean of a term, and its squared deviations, both weighted by `mass`."""
        mass = mass if mass in self._grouping.masses else "weight"
        mean, spread = self._grouping.moment_names(term, mass)
        return self._floats(mean), self._floats(spread)

    def extremes(self, key: Key) -> tuple[Floats, Floats]:
        """Give the least and the greatest score in each cell of a histogram."""
        least, most = self._grouping.extreme_names(key)
        return self._floats(least), self._floats(most)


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

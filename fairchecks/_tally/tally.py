"""The tally: how many people have each combination of raw values."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import polars as pl

from fairchecks._stats.arms import Floats, Indices
from fairchecks._tally.plan import Grouping, Key
from fairchecks._text import quote, series
from fairchecks.errors import DataError

# A table of cells has one text column for each key, named by `key_name`, and then these. They are
# floats, which hold whole numbers exactly up to 2^53 and do not wrap around beyond.
SUMS = ("rows", "people", "weight", "squared_weight")

# What the readings `cutoff`, `count` and `weight` can find. Null means a missing score, or a
# sound count or weight.
BELOW, ABOVE, NOT_A_NUMBER = "below", "above", "not a number"
NEGATIVE, MISSING, INFINITE, FRACTION = "negative", "null or NaN", "infinite", "not a whole number"
FINDINGS = (BELOW, ABOVE, NOT_A_NUMBER, NEGATIVE, MISSING, INFINITE, FRACTION)


def key_name(position: int) -> str:
    """Name a key's column. Users' own names could mean something to an engine."""
    return f"k{position}"


def add_cells(tables: Iterable[pl.DataFrame]) -> pl.DataFrame:
    """Add up tables of cells that have the same columns."""
    cells = pl.concat(tables)
    keys = [name for name in cells.columns if name not in SUMS]
    return cells.group_by(keys).sum().sort(keys)


class Coded(NamedTuple):
    """A key's distinct values, and for each cell the position of its value among them."""

    values: list[str | None]
    codes: Indices


class Cells:
    """The cells of one group-by that hold anyone, as arrays."""

    def __init__(self, grouping: Grouping, table: pl.DataFrame) -> None:
        self._keys = grouping.keys
        self._all = table
        self._table = table.filter(table["people"] > 0) if grouping.count else table
        self._coded: dict[Key, Coded] = {}
        self.rows: Floats = self._table["rows"].to_numpy()
        self.people: Floats = self._table["people"].to_numpy()
        self.weight: Floats = self._table["weight"].to_numpy()
        self.squared_weight: Floats = self._table["squared_weight"].to_numpy()

    def __getitem__(self, key: Key) -> Coded:
        if key not in self._coded:
            column = self._table[key_name(self._keys.index(key))]
            values = column.unique().sort().to_list()
            ranks = column.rank("dense").fill_null(0).to_numpy().astype(np.intp)
            self._coded[key] = Coded(values, ranks if column.has_nulls() else ranks - 1)
        return self._coded[key]

    def faults(self, key: Key) -> dict[str, float]:
        """Count the rows for each thing that is wrong with a count or a weight."""
        name = key_name(self._keys.index(key))
        if self._all[name].null_count() == self._all.height:
            return {}
        found = self._all.drop_nulls(name).group_by(name).agg(pl.sum("rows")).sort(name)
        return dict(found.iter_rows())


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
            {key: add_cells([table, other._tables[key]]) for key, table in self._tables.items()},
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
        for grouping in self._tables:
            if grouping.covers(needed):
                return self._arrays[grouping]
        lacking = series([_describe(key) for key in needed.keys])
        raise DataError(
            f"The check {quote(check)} needs counts by {lacking}, which this tally lacks. "
            "Tally the table again with this suite."
        )


def _describe(key: Key) -> str:
    detail = {"value": "", "cutoff": f" at the cutoff {key.cutoff:g}"}
    return quote(key.column) + detail.get(key.reading, f" as {key.reading}")

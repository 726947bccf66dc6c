"""The cells of one group-by as arrays, which is how evaluation reads them."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import polars as pl

from fairchecks._stats.arms import Floats, Indices
from fairchecks._tally.grouping import Grouping, Key, Term
from fairchecks._tally.readings import Finding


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

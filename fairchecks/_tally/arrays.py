"""The cells of one group-by as arrays, which is how evaluation reads them."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple, TypeVar, TypeVarTuple

import numpy as np
import polars as pl

from fairchecks._tally.derived import Status
from fairchecks._tally.features import Feature, read_feature
from fairchecks._tally.filters import Condition
from fairchecks._tally.group_by import HEAVIEST, Grouping, Key, Term
from fairchecks._util.arrays import Flags, Floats, Indices

Found = TypeVar("Found")
Settings = TypeVarTuple("Settings")
# Up to here, a loop in Python takes less time than Polars needs to start.
_FEW_CELLS = 2000


class Coded(NamedTuple):
    """A key's distinct values, and for each cell the position of its value among them."""

    values: list[str | None]
    codes: Indices


class Cells:
    """The cells of one group-by that hold anyone, as arrays.

    Attributes:
        is_literal: Whether words such as NULL are values like any other.
        unfiltered: The cells that a filter took these from, if one did.
    """

    is_literal = False
    unfiltered: Cells | None = None

    def __init__(self, grouping: Grouping, table: pl.DataFrame, is_literal: bool = False) -> None:
        self._grouping, self.is_literal = grouping, is_literal
        self._all = table
        self._table = table.filter(table["people"] > 0) if grouping.count else table
        self._shared: dict[object, Any] = {}
        self.rows = self._floats("rows")
        self.people = self._floats("people")
        self.weight = self._floats("weight")
        self.squared_weight = self._floats("squared_weight")

    @cached_property
    def is_weighted(self) -> bool:
        """Whether anyone weighs other than 1."""
        weights = self.weight, self.squared_weight
        return not all(np.array_equal(each, self.people) for each in weights)

    def _floats(self, name: str) -> Floats:
        return self._table[name].to_numpy()

    def shared(self, read: Callable[[Cells, *Settings], Found], *settings: *Settings) -> Found:
        """Return `read(self, *settings)`, worked out once for all checks. None may change it."""
        key = read, settings
        if key not in self._shared:
            self._shared[key] = read(self, *settings)
        return self._shared[key]  # type: ignore[no-any-return]

    def meeting(self, conditions: tuple[Condition, ...]) -> Cells:
        """Return the cells that meet all of some conditions."""
        return self.shared(Cells._meeting, conditions) if conditions else self

    def _meeting(self, conditions: tuple[Condition, ...]) -> Cells:
        meets = np.logical_and.reduce([self.shared(Cells._meets, each) for each in conditions])
        kept = Cells(
            self._grouping, self._all.filter(pl.Series(meets, dtype=pl.Boolean)), self.is_literal
        )
        kept.unfiltered = self
        return kept

    def _meets(self, condition: Condition) -> Flags:
        texts = self._all[self._grouping.key_name(condition.key)].to_list()
        values = list(set(texts))
        holds = dict(zip(values, condition.holds(values), strict=True))
        return np.array([holds[text] for text in texts], dtype=np.bool_)

    def people_by_value(self, key: Key) -> dict[str, float]:
        """Count the people who hold each value of a key."""
        values, codes = self[key]
        sizes = np.bincount(codes, self.people, len(values)).tolist()
        return {value: size for value, size in zip(values, sizes, strict=True) if value is not None}

    def left_out_by(self, condition: Condition) -> tuple[int, int]:
        """Count the rows that do not meet a condition, and their people."""
        others = ~self.shared(Cells._meets, condition)
        rows, people = (int(self._all[name].to_numpy() @ others) for name in ("rows", "people"))
        return rows, people

    def __getitem__(self, key: Key) -> Coded:
        return self.shared(Cells._code, key)

    def _code(self, key: Key) -> Coded:
        """Sort the values, with null first."""
        column = self.text(key)
        null: list[str | None] = [None] * column.has_nulls()
        if len(column) <= _FEW_CELLS:
            listed = column.to_list()
            values = null + sorted(set(listed) - {None})
            place = {value: at for at, value in enumerate(values)}
            return Coded(values, np.array([place[text] for text in listed], dtype=np.intp))
        # Cells are sorted, so their first keys come in long runs.
        lengths, texts = column.rle().struct.unnest()
        known = texts.unique().drop_nulls().sort()
        codes = texts.cast(pl.Enum(known)).to_physical().cast(pl.Int64)
        codes = codes.fill_null(-1) + 1 if null else codes
        return Coded(null + known.to_list(), codes.to_numpy().repeat(lengths.to_numpy()))

    def text(self, key: Key) -> pl.Series:
        """Return each cell's value of a key."""
        return self._table[self._grouping.key_name(key)]

    def feature(self, column: str) -> Feature:
        """Return each cell's value of a feature."""
        return self.shared(Cells._feature, column)

    def _feature(self, column: str) -> Feature:
        return read_feature(column, self.text(Key(column)), self.people, is_literal=self.is_literal)

    def numbers(self, key: Key) -> Floats:
        """Return each cell's bin or score."""
        return self.shared(Cells._numbers, key)

    def _numbers(self, key: Key) -> Floats:
        return self.text(key).cast(pl.Float64).to_numpy()

    def statuses(self, key: Key) -> Indices:
        """Return each cell's `Status`."""
        return self.shared(Cells._statuses, key)

    def _statuses(self, key: Key) -> Indices:
        values, codes = self[key]
        return np.array([Status[str(value).upper()] for value in values], dtype=np.intp)[codes]

    def faults(self, key: Key) -> dict[Status, float]:
        """Count the rows for each thing that is wrong with a count or a weight."""
        name = self._grouping.key_name(key)
        faulty = self._all.filter(self._all[name] != Status.SOUND.name.lower())
        if faulty.is_empty():
            return {}
        found = faulty.group_by(name).agg(pl.sum("rows")).sort(name)
        return {Status[status.upper()]: rows for status, rows in found.iter_rows()}

    def has(self, term: Term) -> bool:
        """Whether the cells hold a term's moments."""
        return term in self._grouping.terms

    @property
    def heaviest(self) -> Floats | None:
        """Each cell's largest weight, if the tally has those."""
        return self._floats(HEAVIEST) if self._grouping.has_heaviest else None

    def moments(self, term: Term, weighting: str) -> tuple[Floats, Floats]:
        """Return each cell's mean of a term and its squared deviations, under a weighting."""
        weighting = weighting if weighting in self._grouping.weightings else "weight"
        mean, spread = self._grouping.moment_names(term, weighting)
        return self._floats(mean), self._floats(spread)

    def extremes(self, key: Key) -> tuple[Floats, Floats]:
        """Return the least and the greatest score in each cell of a histogram."""
        least, most = self._grouping.extreme_names(key)
        return self._floats(least), self._floats(most)

    def extremes_of(self, term: Term) -> tuple[Floats, Floats] | None:
        """Return a term's least and greatest value in each cell, if the tally has those."""
        if term not in self._grouping.extremes:
            return None
        least, most = self._grouping.extreme_names(term)
        return self._floats(least), self._floats(most)

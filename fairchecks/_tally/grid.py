"""Totals in arrays that have an axis for each key, with a place for each of its codes."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from fairchecks._stats.arms import Floats, Indices
from fairchecks._tally.coding import MOST_CODES, Codes
from fairchecks._tally.readings import Row

_START: dict[np.ufunc, float] = {np.add: 0.0, np.minimum: np.inf, np.maximum: -np.inf}


class Grid:
    """One thread's totals for one grouping.

    Attributes:
        shape: The room on each axis, which never shrinks.
    """

    def __init__(self) -> None:
        self.shape: Sequence[int] = ()
        self._totals: dict[tuple[str, np.ufunc], Floats] = {}

    def add(self, row: Row, codes: Sequence[Codes], shape: Sequence[int], rows: int) -> None:
        """Add a batch. A single code or amount stands for all of its rows."""
        self.shape = shape
        at = _places(codes, shape, rows)
        amounts = {np.add: {"rows": 1.0, **row.sums}, np.minimum: row.least, np.maximum: row.most}
        for merge, named in amounts.items():
            for name, values in named.items():
                merge.at(self._total(name, merge, shape).reshape(-1), at, np.asarray(values))

    def _total(self, name: str, merge: np.ufunc, shape: Sequence[int]) -> Floats:
        held = self._totals.get((name, merge))
        if held is None or held.shape != tuple(shape):
            self._totals[name, merge] = resized = np.full(shape, _START[merge])
            if held is not None:
                resized[tuple(map(slice, held.shape))] = held
        return self._totals[name, merge]

    @staticmethod
    def merge(grids: Sequence[Grid], shape: Sequence[int]) -> dict[str, Floats]:
        """Give the totals of all threads, by name."""
        return {
            name: merge.reduce([grid._total(name, merge, shape) for grid in grids])
            for name, merge in grids[0]._totals
        }


def _places(codes: Sequence[Codes], shape: Sequence[int], rows: int) -> Indices:
    """Do as `np.ravel_multi_index` does, in numbers that are no wider than they must be."""
    places = np.zeros(rows, dtype=np.int16)
    for axis, (column, size) in enumerate(zip(codes, shape, strict=True)):
        if size > 1:
            if math.prod(shape[: axis + 1]) >= MOST_CODES:
                places = places.astype(np.int32, copy=False)
            places *= size
            places += column
    return places.astype(np.intp)

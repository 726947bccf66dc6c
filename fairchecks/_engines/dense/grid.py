"""Totals in arrays that have an axis for each key, with a place for each of its codes."""

from __future__ import annotations

import threading
from collections.abc import Sequence
from typing import Any

import numpy as np

from fairchecks._engines.dense.coding import MOST_CODES, Codes
from fairchecks._tally.derived import Row
from fairchecks._util.arrays import Floats, Indices

_START: dict[np.ufunc, float] = {np.add: 0.0, np.minimum: np.inf, np.maximum: -np.inf}


class Grid:
    """One grouping's totals. Threads share them, so that memory does not grow with the cores.

    Attributes:
        shape: The room on each axis, which never shrinks.
        totals: The arrays, by name. There are none before the first batch.
    """

    def __init__(self, axes: int) -> None:
        self.shape = (0,) * axes
        self.totals: dict[str, Floats] = {}
        self._lock = threading.Lock()

    def add(self, row: Row, codes: Sequence[Codes], shape: Sequence[int], rows: int) -> None:
        """Add a batch whose codes fit a shape. A single code or amount stands for all its rows."""
        at = _places(codes, shape, rows)
        amounts = {np.add: {"rows": 1.0, **row.sums}, np.minimum: row.least, np.maximum: row.most}
        with self._lock:
            self.shape = tuple(map(max, self.shape, shape))
            if self.shape != tuple(shape):  # another thread has seen more values since
                at = _places(codes, self.shape, rows)
            for merge, named in amounts.items():
                for name, values in named.items():
                    merge.at(self._total(name, _START[merge]).reshape(-1), at, np.asarray(values))

    def _total(self, name: str, start: float) -> Floats:
        held = self.totals.get(name)
        if held is None or held.shape != self.shape:
            self.totals[name] = resized = np.full(self.shape, start)
            if held is not None:
                resized[tuple(map(slice, held.shape))] = held
        return self.totals[name]


def _places(codes: Sequence[Codes], shape: Sequence[int], rows: int) -> Indices:
    """Do as `np.ravel_multi_index` does, in numbers that are no wider than they must be."""
    places: Any = np.int16(0)
    reach = 1
    for column, size in zip(codes, shape, strict=True):
        if reach == 1:
            places = column
        elif size > 1:
            kind = np.int16 if reach * size < MOST_CODES else np.int32
            places = np.multiply(places, size, dtype=kind) + column
        reach *= size
    return np.broadcast_to(places, rows).astype(np.intp)

"""Keeps a column of identifiers from using up the memory of a streaming group-by."""

from __future__ import annotations

import math
import threading

import numpy as np
import polars as pl

from fairchecks._tally import cells
from fairchecks._tally.group_by import Grouping
from fairchecks._util.caps import CELLS


class Guard:
    """Stops a streaming group-by that is making a cell for each row, before memory runs out.

    It looks at a small sample of a batch. Where most of the sample's keys differ, it counts the
    batch's keys. Otherwise it lets as many rows by as the limit has cells before it looks
    again. So an ordinary table pays almost nothing.
    """

    _SAMPLE = 512

    def __init__(self, grouping: Grouping) -> None:
        self._grouping = grouping
        self._keys = [grouping.key_name(key) for key in grouping.keys]
        self._limit = CELLS.value
        self._trusted = 0
        self._seen: list[pl.Series] = []
        self._lock = threading.Lock()
        self._culprit: pl.DataFrame | None = None

    def __enter__(self) -> Guard:
        return self

    def __exit__(self, *_: object) -> None:
        # Polars would wrap an error that is raised inside it.
        if self._culprit is not None:
            cells.refuse_size(self._grouping, self._culprit)

    def __call__(self, batch: pl.DataFrame) -> pl.DataFrame:
        with self._lock:
            self._trusted -= batch.height
            if self._trusted > 0 or batch.is_empty():
                return batch
            self._trusted = 0
        columns = [batch.get_column(name) for name in self._keys]
        if self._repeat(columns):
            self._trusted = self._limit
        else:
            keys = pl.DataFrame(columns)
            hashes = keys.hash_rows().unique()
            with self._lock:
                self._seen.append(hashes)
                if sum(map(len, self._seen)) > 2 * self._limit:
                    self._seen = [pl.concat(self._seen).unique()]
                    if len(self._seen[0]) > self._limit:
                        self._culprit = keys
                        raise OverflowError
        return batch

    def _repeat(self, columns: list[pl.Series]) -> bool:
        """Whether a sample has the same keys several times."""
        height = len(columns[0])
        rows = np.arange(0, height, max(1, height // self._SAMPLE), dtype=np.uint32)
        sample, most = [column[rows] for column in columns], 0.95 * len(rows)
        # The first test often settles it, and need not wait for Polars' threads, which are busy.
        return (
            math.prod(column.n_unique() for column in sample) <= most
            or pl.DataFrame(sample).hash_rows().n_unique() <= most
        )

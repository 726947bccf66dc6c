"""Keeps a column of identifiers from using up the memory of a streaming group-by."""

from __future__ import annotations

import threading

import numpy as np
import polars as pl

from fairchecks._limits import CELLS
from fairchecks._tally import cells
from fairchecks._tally.grouping import Grouping


class Guard:
    """Stops a streaming group-by that is making a cell for each row, before memory runs out.

    It looks at a small sample of a batch. Where most of the sample's keys differ, it counts the
    batch's keys. Otherwise it lets rows by, though too few to reach the limit, before it looks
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
        # Each of these is one call into Polars, where `select` would plan a query.
        keys = pl.DataFrame([batch.get_column(name) for name in self._keys])
        rows = np.arange(0, keys.height, max(1, keys.height // self._SAMPLE), dtype=np.uint32)
        sample = keys[rows].hash_rows()
        if sample.n_unique() <= 0.95 * len(sample):
            self._trusted = self._limit // 4
        else:
            hashes = keys.hash_rows().unique()
            with self._lock:
                self._seen.append(hashes)
                if sum(map(len, self._seen)) > 2 * self._limit:
                    self._seen = [pl.concat(self._seen).unique()]
                    if len(self._seen[0]) > self._limit:
                        self._culprit = keys
                        raise OverflowError
        return batch

"""Counts batches in arrays that have a place for every combination of keys.

Each column is coded once, however many groupings use it, and a row then costs each grouping little
more than an addition. That holds only while the combinations are few. Otherwise the rows are handed
back, for Polars to count.
"""

from __future__ import annotations

import math
import threading

import numpy as np
import polars as pl

from fairchecks._engines.dense.binning import Binner
from fairchecks._engines.dense.coding import MOST_CODES, Coder, Codes, can_code
from fairchecks._engines.dense.expressions import NumPyOperations
from fairchecks._engines.dense.grid import Grid
from fairchecks._tally import cells
from fairchecks._tally.derived import RowExpressions
from fairchecks._tally.group_by import Grouping, Key
from fairchecks._tally.plan import Plan

_MOST_PLACES = 1 << 19
# The first slice is small, since every row of it is new to the coders. The others are large, since
# threads wait for the interpreter at each call.
_FIRST_ROWS, _SLICE_ROWS = 2048, 1 << 19


class DenseCounter:
    """Takes batches of a plan's columns, from several threads at once.

    Attributes:
        is_open: Whether it still counts rows.
    """

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        # Polars does a single group-by at least as well, unless it has the cells of a histogram.
        pays = len(plan.groupings) > 1 or bool(plan.groupings[0].ranks)
        # Other terms keep their precision by a shift, which Polars finds for each batch.
        self.is_open = pays and all(term.unit for each in plan.groupings for term in each.terms)
        self.is_open &= not plan.clusters
        self._coders: dict[Key, Coder] = {}
        self._binners: dict[Key, Binner] = {}
        self._grids = {each: Grid(len(each.keys)) for each in plan.groupings}
        self._first: pl.DataFrame | None = None
        self._is_new = True
        self._lock = threading.Lock()

    def count(self, batch: pl.DataFrame) -> pl.DataFrame:
        """Count what can be counted here, and return the other rows."""
        done = 0
        if self.is_open and batch.height and self._fits(batch):
            while done < batch.height and self.is_open:
                part = batch.slice(done, _FIRST_ROWS if self._is_new else _SLICE_ROWS)
                with np.errstate(all="ignore"):
                    done += self._count(part)
        return batch.slice(done)

    def _fits(self, batch: pl.DataFrame) -> bool:
        with self._lock:
            if self._first is None:
                # Kept, since Polars numbers categories anew once it holds no column of them.
                self._first = batch.head(1)
                types = dict(zip(self._plan.columns, batch.dtypes, strict=True))
                keys = {key for grouping in self._plan.groupings for key in grouping.keys}
                self.is_open = all(_suits(key, types[key.column]) for key in keys)
                self._coders = {key: Coder() for key in keys if self.is_open}
            return batch.dtypes == self._first.dtypes

    def _count(self, batch: pl.DataFrame) -> int:
        """Count all of the rows or none, and return their number."""
        # Renamed, because Polars reads names such as * and ^a$ as patterns.
        nameless = (column.alias("") for column in batch.get_columns())
        columns = dict(zip(self._plan.columns, nameless, strict=True))
        operations = NumPyOperations(columns)
        reader = RowExpressions(operations)
        codes = {key: self._code(key, operations) for key in self._coders}
        found = []
        for grouping in self._plan.groupings:
            row = reader.amounts(grouping, {})
            shape = [_with_room(len(self._coders[key].texts)) for key in grouping.keys]
            if math.prod(shape) > _MOST_PLACES or max(shape) >= MOST_CODES:
                self.is_open = False
                return 0
            found.append((grouping, row, shape))
        for grouping, row, shape in found:
            self._grids[grouping].add(
                row, [codes[key] for key in grouping.keys], shape, batch.height
            )
        self._is_new = False
        return batch.height

    def _code(self, key: Key, operations: NumPyOperations) -> Codes:
        coder = self._coders[key]
        if not key.reads_number:
            return coder.code(operations.raw(key.column))
        if key.derivation != "rank":
            return coder.code_whole(RowExpressions(operations).key(key))
        scores = np.asarray(operations.number(key.column).value)
        with self._lock:
            if key not in self._binners:
                self._binners[key] = Binner(coder, scores)
        return self._binners[key].code(scores)

    def cells(self, grouping: Grouping) -> pl.DataFrame | None:
        """Return the cells that were counted, in the order of their keys, if there are any."""
        shape, totals = self._grids[grouping].shape, self._grids[grouping].totals
        if not totals:
            return None
        # A slice that was handed back may have left more values than the grid has room for.
        texts = [
            pl.Series(list(self._coders[key].texts)[:size], dtype=pl.String)
            for key, size in zip(grouping.keys, shape, strict=True)
        ]
        orders = [
            cells.key_text(key, values).arg_sort().to_numpy()
            for key, values in zip(grouping.keys, texts, strict=True)
        ]
        filled = totals["rows"][np.ix_(*orders)].nonzero()
        at = tuple(order[places] for order, places in zip(orders, filled, strict=True))
        columns = {name: pl.Series(values[at]) for name, values in totals.items()}
        for key, values, codes in zip(grouping.keys, texts, at, strict=True):
            columns[grouping.key_name(key)] = values[codes]
        return cells.from_result(grouping, pl.DataFrame(columns), {})


def _suits(key: Key, dtype: pl.DataType) -> bool:
    if key.derivation == "listed" and dtype.is_numeric():
        # The coders keep only text, and a listed 1.0 must find the number 1.
        return can_code(dtype) and all(value.lstrip("-").isdigit() for value in key.values)
    if not key.reads_number:
        return key.derivation != "day_bands" and can_code(dtype)
    # A window's values are scores. Those of the other derivations are whole numbers.
    return key.derivation != "window" and (dtype.is_numeric() or dtype == pl.Boolean)


def _with_room(size: int) -> int:
    """Round a large size up a little, so that a new value seldom makes the arrays grow."""
    step = 1 << max(size.bit_length() - 4, 0)
    return -(-size // step) * step

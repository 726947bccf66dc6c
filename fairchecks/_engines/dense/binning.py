"""Finds most scores' bins in a table, which takes a fraction of the time of a logarithm.

The leading bits of a float name a narrow range of numbers, called a slot. Where both ends of a slot
lie in one bin, so does all between. Scores in the other slots have their bins computed.
"""

from __future__ import annotations

from functools import lru_cache
from typing import Any

import numpy as np
import polars as pl

from fairchecks._engines.dense.coding import UNKNOWN, Coder, Codes
from fairchecks._engines.dense.expressions import NumPyOperations
from fairchecks._tally.derived import RowExpressions
from fairchecks._tally.group_by import Key
from fairchecks._util.arrays import Floats, Indices

# Each doubling of the score has 2^14 slots. The table has 16 doublings, most under the median.
_FRACTION_BITS, _KEPT_BITS, _DOUBLINGS, _BELOW = 52, 14, 16, 11
_DROPPED_BITS = _FRACTION_BITS - _KEPT_BITS
_SLOTS = _DOUBLINGS << _KEPT_BITS


class Binner:
    """Codes a `rank` key, batch after batch and in several threads at once."""

    def __init__(self, coder: Coder, sample: Floats) -> None:
        self._coder = coder
        usable = np.sort(sample[(sample > 1e-30) & (sample < 1e30)])
        median = usable[len(usable) // 2] if len(usable) else np.float64(0.5)
        self._origin = ((int(median.view(np.int64)) >> _FRACTION_BITS) - _BELOW) << _KEPT_BITS
        self._codes = np.full(1, UNKNOWN, dtype=np.int16)
        self._bins_held = 0

    def code(self, scores: Floats) -> Codes:
        """Return the code of each score's bin."""
        slots = scores.view(np.int64) >> _DROPPED_BITS
        slots -= self._origin
        codes = self._codes.take(slots, mode="clip")
        rows = (codes == UNKNOWN).nonzero()[0]
        if len(rows):
            codes[rows] = self._coder.code_whole(_bins(scores.take(rows)))
        # Only bins that occur have codes, so the table is filled anew as they become more.
        if len(self._coder.texts) > 1.25 * self._bins_held:
            self._bins_held = len(self._coder.texts)
            bins, lengths, straddles = _runs(self._origin)
            table = self._coder.known(bins).repeat(lengths)
            table[straddles] = UNKNOWN
            self._codes = table
        return codes


def _bins(scores: Floats) -> Any:
    return RowExpressions(NumPyOperations({"score": pl.Series(scores)})).key(Key("score", "rank"))


@lru_cache(maxsize=4)
def _runs(origin: int) -> tuple[Indices, Indices, Indices]:
    """Return the bins in which slots begin, how many begin in each, and which slots end in another.

    The first slot and the last stand for all scores beyond the table, so they have no bin either.
    """
    starts = (np.arange(origin, origin + _SLOTS + 1) << _DROPPED_BITS).view(np.float64)
    bins = np.asarray(_bins(starts)).astype(np.intp)
    straddles = bins[:-1] != bins[1:]
    straddles[[0, -1]] = True
    lasts = straddles.nonzero()[0]
    return bins[lasts], np.diff(lasts, prepend=-1), lasts

"""The buckets of `_tally/buckets.py` for a Polars column."""

from __future__ import annotations

from functools import cached_property

import numpy as np
import polars as pl
from numpy.typing import NDArray

from fairchecks._tally.buckets import (
    LARGEST_FLOAT,
    TEXTS,
    UNFIT,
    UUID_BYTES,
    first_bytes,
    is_null_id,
)

_MISSING, _UNFIT = TEXTS.index(None), TEXTS.index(UNFIT)
# So few take less time to hash than the table of `Buckets` takes to make.
_FEW_ROWS = 20_000
_SLOT_BITS, _CODE_BITS = 22, np.uint64(9)


class Buckets:
    """Codes batches of identifiers of one type, from several threads at once.

    Polars has no MD5, and Python's takes far longer than a group-by. So codes are remembered in a
    table of fixed size, beside Polars' own 64-bit hash of their identifiers. Each has two slots.
    """

    def __init__(self) -> None:
        self._rows = 0

    @cached_property
    def _table(self) -> NDArray[np.uint64]:
        return np.zeros(1 << _SLOT_BITS, np.uint64)

    def __call__(self, identifiers: pl.Series) -> pl.Series:
        self._rows += len(identifiers)
        if self._rows < _FEW_ROWS:
            return _codes(identifiers)
        hashes, table = identifiers.hash().to_numpy(), self._table
        mask, shift = np.uint64(len(table) - 1), np.uint64(_SLOT_BITS)
        # The top bit keeps an entry apart from an empty slot.
        tags = (hashes | np.uint64(1 << 63)) >> _CODE_BITS
        entries = table[(hashes & mask).astype(np.intp)]
        new = np.flatnonzero(entries >> _CODE_BITS != tags)
        entries[new] = table[(hashes[new] >> shift & mask).astype(np.intp)]
        new = new[entries[new] >> _CODE_BITS != tags[new]]
        if len(new):
            fresh, first, place = np.unique(hashes[new], return_index=True, return_inverse=True)
            found = tags[new[first]] << _CODE_BITS | _codes(identifiers[new[first]]).to_numpy()
            entries[new] = found[place]
            one, other = (fresh & mask).astype(np.intp), (fresh >> shift & mask).astype(np.intp)
            table[np.where(table[one] == 0, one, other)] = found
        return pl.Series(entries.astype(np.uint16) & ((1 << int(_CODE_BITS)) - 1))


def _codes(identifiers: pl.Series) -> pl.Series:
    given, dtype = pl.col("id"), identifiers.dtype
    is_missing, is_fit, text = given.is_null(), pl.lit(True), given
    if dtype == pl.String:
        is_missing |= is_null_id(given)
    elif dtype == pl.Binary:
        is_fit = given.bin.size() == UUID_BYTES
        text = given.bin.encode("hex").str.replace(
            "(.{8})(.{4})(.{4})(.{4})", "${1}-${2}-${3}-${4}-"
        )
    elif dtype.is_float():
        given = given.cast(pl.Float64)
        is_missing |= given.is_nan()
        is_fit = (given == given.floor()) & (given.abs() <= LARGEST_FLOAT)
        text = given.cast(pl.Int64, strict=False)
    elif dtype.is_decimal():
        text = given.cast(pl.String).str.replace(r"\.0*$", "")
        is_fit = ~text.str.contains(".", literal=True)
    elif isinstance(dtype, pl.Datetime):  # pandas has no date type: its dates arrive as midnights
        is_fit, text = (given == given.dt.truncate("1d")) & (not dtype.time_zone), given.dt.date()
    text = text.cast(pl.String).cast(pl.Binary)
    fault = pl.when(is_missing).then(_MISSING).when(~is_fit).then(_UNFIT).cast(pl.UInt16)
    spelt, faults = identifiers.to_frame("id").select(text.fill_null(b""), fault=fault)
    codes = np.frombuffer(first_bytes(spelt.to_list()), np.uint8)
    return faults.fill_null(pl.Series(codes, dtype=pl.UInt16))

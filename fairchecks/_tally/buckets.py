"""The bucket of a cluster: the first byte of the MD5 of its identifier, as two hex digits.

Buckets stand in for clusters, so a tally holds no identifier, and a person who returns falls in the
same bucket. The hash is part of the stored format, and the same on every engine. It is taken of
text in UTF-8, of bytes as they are, of a whole number's digits, or of a day as in 2026-01-31.
"""

from __future__ import annotations

import hashlib
from collections.abc import Iterable
from functools import cached_property

import numpy as np
import polars as pl
from numpy.typing import NDArray

from fairchecks._util.values import NAMES, NULL_TIME, NULL_WORDS

BUCKETS = 256
# In place of a bucket, for a value that engines spell differently: a fraction, or a time of day.
UNFIT = "unfit"
NULL_IDS = ("", *NULL_WORDS)
# Up to here, a float that is whole fits a 64-bit integer.
LARGEST_FLOAT = 9e18

_MISSING, _UNFIT = BUCKETS, BUCKETS + 1
_NAMES = pl.Series([*(f"{bucket:02x}" for bucket in range(BUCKETS)), None, UNFIT])
# So few take less time to hash than the table of `Buckets` takes to make.
_FEW_ROWS = 20_000
_SLOT_BITS, _CODE_BITS = 22, np.uint64(9)


def named(codes: pl.Series) -> pl.Series:
    """Turn the codes of `Buckets` into the text that a tally holds."""
    return _NAMES[codes]


def bucket_of(value: object) -> str | None:
    """Return the bucket of one value of SQLite."""
    if isinstance(value, float):
        if not (abs(value) <= LARGEST_FLOAT and value.is_integer()):
            return UNFIT
        value = int(value)
    if isinstance(value, bytes):
        return f"{_first_bytes([value])[0]:02x}" if value else None
    word = str(value).strip()
    if value is None or word == NULL_TIME or (word.lower() in NULL_IDS and word not in NAMES):
        return None
    return f"{_first_bytes([str(value).encode()])[0]:02x}"


def _first_bytes(identifiers: Iterable[bytes]) -> bytes:
    md5 = hashlib.md5
    return bytes([md5(each, usedforsecurity=False).digest()[0] for each in identifiers])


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
        word = given.str.strip_chars()
        is_null_word = word.str.to_lowercase().is_in(NULL_IDS) & ~word.is_in(NAMES)
        is_missing |= is_null_word | (word == NULL_TIME)
    elif dtype == pl.Binary:
        is_missing |= given == b""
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
    text = text if dtype == pl.Binary else text.cast(pl.String).cast(pl.Binary)
    fault = pl.when(is_missing).then(_MISSING).when(~is_fit).then(_UNFIT).cast(pl.UInt16)
    spelt, faults = identifiers.to_frame("id").select(text.fill_null(b""), fault=fault)
    codes = np.frombuffer(_first_bytes(spelt.to_list()), np.uint8)
    return faults.fill_null(pl.Series(codes, dtype=pl.UInt16))

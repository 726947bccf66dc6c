"""The draw of randomised cutoffs: a number from 0 to 1 that a seed and a person's key fix.

It is the first 53 bits of the SHA-256 of `seed:key` in UTF-8, over 2^53, with the key as plain
text. People's decisions depend on it, so it never changes. Polars' own hash may, in any release.
"""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from numbers import Integral

import numpy as np
import polars as pl

from fairchecks._tally.buckets import is_null_id
from fairchecks._tally.cells import as_text, refuse_type
from fairchecks._util.arrays import Flags, Floats
from fairchecks._util.text import quote
from fairchecks.errors import DataError, SpecError

# Cutoffs in rising order, each with its chance.
Draw = tuple[tuple[float, float], ...]


def read_key(key: object, taken: Sequence[str]) -> str:
    """Return the name of the key column, which may be none of the group and score columns."""
    if not isinstance(key, str) or not key:
        found = "" if key is None else f", not {quote(key)}"
        raise SpecError(
            f"Randomised cutoffs draw by a key. Set key to the name of the column that identifies "
            f"a person{found}."
        )
    if key in taken:
        raise SpecError(
            f"The key {quote(key)} is a group or the score, so all who share it would get one "
            "draw. Set key to the column that identifies a person."
        )
    return key


def read_seed(seed: object) -> int:
    """Return the seed."""
    if isinstance(seed, bool) or not isinstance(seed, Integral):
        raise SpecError(f"seed must be a whole number, not {quote(seed)}.")
    return int(seed)


def uniforms(column: str, keys: pl.Series, wanted: Flags, seed: int) -> Floats:
    """Return the draws of some rows. Every row must have a key, whether its draw matters or not."""
    if keys.dtype.is_nested() or keys.dtype == pl.Object:
        refuse_type(column, keys.dtype.base_type(), as_number=False)
    texts = as_text(keys)
    if texts.has_nulls() or is_null_id(texts).any():
        raise DataError(
            f"The key column {quote(column)} is null, NaN or blank in some rows, counting words "
            "such as NULL. Give every row an identifier."
        )
    digests = b"".join(
        hashlib.sha256(f"{seed}:{text}".encode()).digest()[:8]
        for text in texts.filter(pl.Series(wanted)).to_list()
    )
    return np.asarray((np.frombuffer(digests, ">u8") >> np.uint64(11)) / 2.0**53)

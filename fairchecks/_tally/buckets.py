"""The bucket of a cluster: the first byte of the MD5 of its identifier, as two hex digits.

Buckets stand in for clusters, so a tally holds no identifier, and a person who returns falls in the
same bucket. The hash is part of the stored format, and the same on every engine. It is taken of
text in UTF-8, of a whole number's digits, of a day as in 2026-01-31, or of a UUID's usual text.
"""

from __future__ import annotations

import hashlib
import uuid
from collections.abc import Iterable
from typing import TYPE_CHECKING, TypeVar

from fairchecks._util.values import NAMES, NULL_TIME, NULL_WORDS

if TYPE_CHECKING:
    import narwhals as nw
    import polars as pl

Texts = TypeVar("Texts", "pl.Expr", "pl.Series", "nw.Expr")

BUCKETS = 256
# In place of a bucket, for a value that engines spell differently: a fraction, or a time of day.
UNFIT = "unfit"
NULL_IDS = ("", *NULL_WORDS)
# Up to here, a float that is whole fits a 64-bit integer.
LARGEST_FLOAT = 9e18
# Parquet and Arrow keep a UUID as so many bytes.
UUID_BYTES = 16
# What a tally holds, by the codes of an engine that gives numbers.
TEXTS = (*(f"{bucket:02x}" for bucket in range(BUCKETS)), None, UNFIT)


def is_null_id(texts: Texts) -> Texts:
    """Say which identifiers are blank, or an exporter's word for null."""
    words = texts.str.strip_chars()
    return (words.str.to_lowercase().is_in(NULL_IDS) & ~words.is_in(NAMES)) | (words == NULL_TIME)


def bucket_of(value: object) -> str | None:
    """Return the bucket of one value of SQLite."""
    if isinstance(value, float):
        if not (abs(value) <= LARGEST_FLOAT and value.is_integer()):
            return UNFIT
        value = int(value)
    if isinstance(value, bytes):
        return bucket_of(uuid.UUID(bytes=value)) if len(value) == UUID_BYTES else UNFIT
    word = str(value).strip()
    if value is None or word == NULL_TIME or (word.lower() in NULL_IDS and word not in NAMES):
        return None
    return f"{first_bytes([str(value).encode()])[0]:02x}"


def first_bytes(identifiers: Iterable[bytes]) -> bytes:
    """Return the first byte of each one's MD5."""
    md5 = hashlib.md5
    return bytes([md5(each, usedforsecurity=False).digest()[0] for each in identifiers])

"""Gives each distinct value of a column a small number, faster than a hash table of rows can.

A value is looked up by its bytes in a table of those that were seen before. Whatever that does not
find for certain is sorted out the slow way, so the lookup can cost time but never an answer.
"""

from __future__ import annotations

import threading
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from fairchecks._stats.arms import Flags, Indices
from fairchecks._tally.cells import TEXT_TYPES, as_text

Codes = NDArray[np.int32]

_SLOT_BITS = 17
_UNKNOWN = -1
# Arrow keeps text of up to this many bytes, with its length, inside a view of two 64-bit words.
_INLINE = 12
_SCRAMBLE = np.uint64(0x9E3779B97F4A7C15)
_NUMBERS = {f"{kind}{size}" for kind in ("Int", "UInt") for size in (8, 16, 32, 64)}


def can_code(dtype: pl.DataType) -> bool:
    """Whether a `Coder` takes columns of a type."""
    others = (*TEXT_TYPES, pl.Boolean, pl.Date, pl.Float32, pl.Float64)
    return isinstance(dtype, others) or str(dtype) in _NUMBERS


class Coder:
    """Numbers the values of one column, batch after batch and in several threads at once.

    Attributes:
        texts: The code of each value's plain text. Codes count up from 0, and never change.
    """

    def __init__(self) -> None:
        self.texts: dict[str | None, int] = {}
        self._codes = np.full(1 << _SLOT_BITS, _UNKNOWN, dtype=np.int32)
        self._views = np.zeros((1 << _SLOT_BITS, 2), dtype=np.uint64)
        self._origin: np.int64 | None = None
        self._lock = threading.Lock()

    def code(self, values: pl.Series) -> Codes:
        """Give each row's code. Every batch must have the same type, and at least one row."""
        array = _physical(values).to_arrow(compat_level=pl.CompatLevel.newest())
        views = _data(array, np.dtype((np.uint64, 2))) if values.dtype == pl.String else None
        slots, codes = self._find(_numbers(array)) if views is None else self._find_text(views)
        if array.null_count:
            codes[~_bits(array, 0)] = self._code_texts([None])[0]
        if codes.min() == _UNKNOWN:
            rows = (codes == _UNKNOWN).nonzero()[0]
            missed = values[rows]
            encoded = _physical(missed).to_arrow().dictionary_encode()
            places = _data(encoded.indices, np.dtype(np.int32))
            examples = np.empty(len(encoded.dictionary), dtype=np.intp)
            examples[places] = np.arange(len(places))
            codes[rows] = self._code_texts(as_text(missed[examples]).to_list())[places]
            self._learn(rows[examples], slots, codes, views)
        return codes

    def code_whole(self, numbers: Any) -> Codes:
        """Do the same for whole numbers that were computed. One number stands for all rows."""
        whole = np.asarray(numbers).reshape(-1).astype(np.int64)
        slots, codes = self._find(whole)
        if codes.min() == _UNKNOWN:
            rows = (codes == _UNKNOWN).nonzero()[0]
            found, examples, places = np.unique(whole[rows], return_index=True, return_inverse=True)
            codes[rows] = self._code_texts(list(map(str, found.tolist())))[places]
            self._learn(rows[examples], slots, codes, None)
        return codes

    def _find_text(self, views: Any) -> tuple[Indices, Codes]:
        mixed = views[:, 0] + views[:, 1]
        mixed *= _SCRAMBLE
        mixed >>= np.uint64(64 - _SLOT_BITS)
        slots = mixed.view(np.int64)
        # In this order, since another thread fills a slot's view first and then its code.
        codes = self._codes.take(slots, mode="clip")
        differs = self._views.take(slots, axis=0, mode="clip") != views
        if differs.any():
            codes[differs.view(np.uint16).ravel() != 0] = _UNKNOWN
        return slots, codes

    def _find(self, numbers: Any) -> tuple[Indices, Codes]:
        """Whole numbers near the first batch's median have a slot each. The ends stay empty."""
        with np.errstate(invalid="ignore"):
            whole = numbers.astype(np.int64, copy=False)
        with self._lock:
            if self._origin is None:
                self._origin = (np.sort(whole) - len(self._codes) // 2)[len(whole) // 2]
        slots = whole - self._origin
        if numbers.dtype.kind == "f":
            slots[whole != numbers] = 0
        return slots, self._codes.take(slots, mode="clip")

    def _code_texts(self, texts: list[str | None]) -> Indices:
        with self._lock:
            return np.array([self.texts.setdefault(text, len(self.texts)) for text in texts])

    def _learn(self, rows: Indices, slots: Indices, codes: Codes, views: Any) -> None:
        """Put the values of some rows into their slots, where those are still empty."""
        rows = rows[(slots[rows] > 0) & (slots[rows] < len(self._codes) - 1)]
        if views is not None:  # a longer text's view only says where in this batch it lies
            rows = rows[views[rows].view(np.uint32)[:, 0] <= _INLINE]
        if not len(rows):
            return
        with self._lock:
            rows = rows[self._codes[slots[rows]] == _UNKNOWN]
            rows = rows[np.unique(slots[rows], return_index=True)[1]]
            if views is not None:
                self._views[slots[rows]] = views[rows]
            self._codes[slots[rows]] = codes[rows]


def _physical(values: pl.Series) -> pl.Series:
    return values.to_physical() if values.dtype in (pl.Categorical, pl.Enum, pl.Date) else values


def _data(array: Any, dtype: np.dtype[Any]) -> Any:
    """Give an Arrow array's values without a copy. Those of nulls mean nothing."""
    return np.frombuffer(array.buffers()[1], dtype, len(array), array.offset * dtype.itemsize)


def _bits(array: Any, buffer: int) -> Flags:
    first, skipped = divmod(array.offset, 8)
    packed = np.frombuffer(array.buffers()[buffer], np.uint8, offset=first)
    bits = np.unpackbits(packed, count=skipped + len(array), bitorder="little")
    return bits[skipped:].view(np.bool_)


def _numbers(array: Any) -> Any:
    kind = {"float": "float32"}.get(str(array.type), str(array.type))
    return _bits(array, 1) if kind == "bool" else _data(array, np.dtype(kind))

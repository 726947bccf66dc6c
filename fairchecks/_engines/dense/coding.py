"""Gives each distinct value of a column a small number, faster than a hash table of rows can.

A value is looked up by its bytes in a table of those that were seen before. Whatever that does not
find for certain is sorted out the slow way, so the lookup can cost time but never an answer.
"""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from fairchecks._engines.sources import has_small_chunks
from fairchecks._tally.cells import TEXT_TYPES, as_text
from fairchecks._util.arrays import Flags, Indices

Codes = NDArray[np.int16]
Texts = Iterable[str | None]

UNKNOWN = -1
# With more values than this, codes are wrong. The caller must look at `texts` before it uses them.
MOST_CODES = 1 << 15
_SLOT_BITS = 17
_FEW_NUMBERS = 128
_PIECE_ROWS = 1 << 17
# Arrow keeps text of up to this many bytes, with its length, inside a view of two 64-bit words.
_INLINE = 12
# Where a larger share of the rows is longer, Polars finds the texts faster.
_LONG_SHARE = 0.2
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
        self._codes = np.full(1 << _SLOT_BITS, UNKNOWN, dtype=np.int16)
        self._views = np.zeros((1 << _SLOT_BITS, 2), dtype=np.uint64)
        self._origin: np.int64 | None = None
        self._is_often_long = False
        self._lock = threading.Lock()

    def code(self, values: pl.Series) -> Codes:
        """Return each row's code. Every batch must have the same type, and at least one row."""
        if values.dtype == pl.String:
            return self._code_text(values)
        array = _arrow(values.to_physical())
        numbers = _numbers(array)
        is_whole = not (array.null_count or values.dtype.is_float())
        if is_whole and (codes := self._in_step(numbers)) is not None:
            return codes
        slots, codes = self._find(numbers)
        self._code_nulls(array, codes)
        return self._code_new(numbers, slots, codes, lambda rows: as_text(values[rows]).to_list())

    def code_whole(self, numbers: Any) -> Codes:
        """Do the same for whole numbers that were computed. One number stands for all rows."""
        numbers = np.asarray(numbers).reshape(-1)
        if (codes := self._in_step(numbers)) is not None:
            return codes
        whole = numbers.astype(np.int64)
        return self._code_new(
            whole, *self._find(whole), lambda rows: map(str, whole[rows].tolist())
        )

    def known(self, whole: Indices) -> Codes:
        """Return the codes that whole numbers have so far, or `UNKNOWN`."""
        return self._find(whole)[1]

    def _in_step(self, whole: Any) -> Codes | None:
        """Where small numbers such as 0 and 1 have codes that count up with them, just add."""
        low, high = int(whole.min()), int(whole.max())
        if self._origin is None or not -_FEW_NUMBERS < low <= high < _FEW_NUMBERS:
            return None
        known = self.known(np.arange(low, high + 1)).tolist()
        if known[0] == UNKNOWN or known != list(range(known[0], known[0] + len(known))):
            return None
        codes: Codes = whole.astype(np.int16)
        if known[0] != low:
            codes -= low
            codes += known[0]
        return codes

    def _code_new(
        self, numbers: Any, slots: Indices, codes: Codes, texts_at: Callable[[Indices], Texts]
    ) -> Codes:
        """Code the numbers that were not found: in order, to keep their codes in step with them."""
        if codes.min() == UNKNOWN:
            rows = (codes == UNKNOWN).nonzero()[0]
            _, examples, places = np.unique(numbers[rows], return_index=True, return_inverse=True)
            found = self._number(texts_at(rows[examples]))
            codes[rows] = found[places]
            self._learn(slots[rows[examples]], found)
        return codes

    def _code_text(self, values: pl.Series) -> Codes:
        if self._is_often_long:
            codes = self._find_long_text(values)
        else:
            first, *others = map(self._find_text, _pieces(values))
            codes = np.concatenate([first, *others]) if others else first
        if codes.min() == UNKNOWN:
            rows = (codes == UNKNOWN).nonzero()[0]
            encoded = values[rows].to_arrow().dictionary_encode()
            found, places = self._number(encoded.dictionary.to_pylist()), encoded.indices.to_numpy()
            codes[rows] = found[places]
            views = _views(_arrow(pl.Series(encoded.dictionary)))
            # A longer text's view only says where in its batch it lies.
            is_short = views.view(np.uint32)[:, 0] <= _INLINE
            self._learn(_slots(views[is_short]), found[is_short], views[is_short])
            if np.count_nonzero(~is_short[places]) > _LONG_SHARE * len(values):
                self._is_often_long = True
        return codes

    def _find_long_text(self, values: pl.Series) -> Codes:
        with self._lock:
            known = {text: code for text, code in self.texts.items() if text is not None}
        found = values.cast(pl.Enum(list(known)), strict=False).to_physical()
        places = found.cast(pl.Int64).fill_null(len(known)).to_numpy()
        codes: Codes = np.array([*known.values(), UNKNOWN]).astype(np.int16).take(places)
        if values.has_nulls():
            codes[values.is_null().to_numpy()] = self._number([None])[0]
        return codes

    def _find_text(self, array: Any) -> Codes:
        views = _views(array)
        slots = _slots(views)
        # In this order, since another thread fills a slot's view first and then its code.
        codes: Codes = self._codes.take(slots, mode="clip")
        differs = self._views.take(slots, axis=0, mode="clip") != views
        if differs.any():
            codes[differs.view(np.uint16).ravel() != 0] = UNKNOWN
        self._code_nulls(array, codes)
        return codes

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

    def _code_nulls(self, array: Any, codes: Codes) -> None:
        if array.null_count:
            codes[~_bits(array, 0)] = self._number([None])[0]

    def _number(self, texts: Texts) -> Codes:
        with self._lock:
            codes = [self.texts.setdefault(text, len(self.texts)) for text in texts]
        return np.array(codes).astype(np.int16)

    def _learn(self, slots: Indices, codes: Codes, views: Any = None) -> None:
        """Put values into their slots, where those are still empty."""
        at = ((slots > 0) & (slots < len(self._codes) - 1)).nonzero()[0]
        with self._lock:
            at = at[self._codes[slots[at]] == UNKNOWN]
            at = at[np.unique(slots[at], return_index=True)[1]]
            if views is not None:
                self._views[slots[at]] = views[at]
            self._codes[slots[at]] = codes[at]


def _pieces(values: pl.Series) -> Iterator[Any]:
    """Return Arrow arrays that are small enough for the processor's cache."""
    as_one = values.n_chunks() == 1 or has_small_chunks(len(values), values.n_chunks())
    for chunk in map(_arrow, [values] if as_one else values.get_chunks()):
        yield from (chunk.slice(at, _PIECE_ROWS) for at in range(0, len(chunk), _PIECE_ROWS))


def _slots(views: Any) -> Indices:
    mixed = views[:, 0] + views[:, 1]
    mixed *= _SCRAMBLE
    mixed >>= np.uint64(64 - _SLOT_BITS)
    return mixed.view(np.int64)  # type: ignore[no-any-return]


def _arrow(values: pl.Series) -> Any:
    return values.to_arrow(compat_level=pl.CompatLevel.newest())


def _views(array: Any) -> Any:
    return _data(array, np.dtype((np.uint64, 2)))


def _data(array: Any, dtype: np.dtype[Any]) -> Any:
    """Return an Arrow array's values without a copy. Those of nulls mean nothing."""
    return np.frombuffer(array.buffers()[1], dtype, len(array), array.offset * dtype.itemsize)


def _bits(array: Any, buffer: int) -> Flags:
    first, skipped = divmod(array.offset, 8)
    packed = np.frombuffer(array.buffers()[buffer], np.uint8, offset=first)
    bits = np.unpackbits(packed, count=skipped + len(array), bitorder="little")
    return bits[skipped:].view(np.bool_)


def _numbers(array: Any) -> Any:
    kind = {"float": "float32"}.get(str(array.type), str(array.type))
    return _bits(array, 1) if kind == "bool" else _data(array, np.dtype(kind))

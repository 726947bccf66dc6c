"""Counts batches in NumPy arrays that have a place for every combination of keys.

Without this module, the AUC takes three times as long. Other modules use only `DenseCounter`.

`DenseCounter` codes each column once, however many group-bys use it, and a row then costs each
group-by little more than an addition. That holds only while the combinations are few. Otherwise
the rows are handed back, for Polars to count.

`Coder` looks a value up by its bytes in a table of those that were seen before. Whatever that does
not find for certain is sorted out the slow way, so the lookup can cost time but never an answer.

`Binner` uses the leading bits of a float, which name a narrow range of numbers, called a slot.
Where both ends of a slot lie in one bin, so does all between. Scores in the other slots have their
bins computed.
"""

from __future__ import annotations

import math
import operator
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cache, lru_cache
from typing import Any, Literal, NoReturn

import numpy as np
import polars as pl
from numpy.typing import NDArray

from fairchecks._engines.batches import has_small_chunks
from fairchecks._engines.days import days_of
from fairchecks._tally.cells import TEXT_TYPES, as_text, bits_of, from_result, key_text
from fairchecks._tally.derived import GroupByInputs, Number, Operations, RowExpressions
from fairchecks._tally.group_by import GroupBy, Key
from fairchecks._tally.plan import Plan
from fairchecks._util.arrays import Flags, Floats, Indices

Codes = NDArray[np.int16]
Texts = Iterable[str | None]

_UNSEEN = -1
# With more values than this, codes are wrong. The caller must look at `texts` before it uses them.
_MOST_CODES = 1 << 15
_SLOT_BITS = 17
_FEW_NUMBERS = 128
_PIECE_ROWS = 1 << 17
# Arrow keeps text of up to this many bytes, with its length, inside a view of two 64-bit words.
_INLINE = 12
# Where a larger share of the rows is longer, Polars finds the texts faster.
_LONG_SHARE = 0.2
_SCRAMBLE = np.uint64(0x9E3779B97F4A7C15)
_NUMBERS = {f"{kind}{size}" for kind in ("Int", "UInt") for size in (8, 16, 32, 64)}


def _can_code(dtype: pl.DataType) -> bool:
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
        self._codes = np.full(1 << _SLOT_BITS, _UNSEEN, dtype=np.int16)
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
        if known[0] == _UNSEEN or known != list(range(known[0], known[0] + len(known))):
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
        if codes.min() == _UNSEEN:
            rows = (codes == _UNSEEN).nonzero()[0]
            _, examples, places = np.unique(numbers[rows], return_index=True, return_inverse=True)
            new_codes = self._number(texts_at(rows[examples]))
            codes[rows] = new_codes[places]
            self._learn(slots[rows[examples]], new_codes)
        return codes

    def _code_text(self, values: pl.Series) -> Codes:
        if self._is_often_long:
            codes = self._find_long_text(values)
        else:
            first, *others = map(self._find_text, _pieces(values))
            codes = np.concatenate([first, *others]) if others else first
        if codes.min() == _UNSEEN:
            rows = (codes == _UNSEEN).nonzero()[0]
            encoded = values[rows].to_arrow().dictionary_encode()
            new_codes, places = (
                self._number(encoded.dictionary.to_pylist()),
                encoded.indices.to_numpy(),
            )
            codes[rows] = new_codes[places]
            views = _views(_arrow(pl.Series(encoded.dictionary)))
            # A longer text's view only says where in its batch it lies.
            is_short = views.view(np.uint32)[:, 0] <= _INLINE
            self._learn(_slots(views[is_short]), new_codes[is_short], views[is_short])
            if np.count_nonzero(~is_short[places]) > _LONG_SHARE * len(values):
                self._is_often_long = True
        return codes

    def _find_long_text(self, values: pl.Series) -> Codes:
        with self._lock:
            known = {text: code for text, code in self.texts.items() if text is not None}
        enum_indices = values.cast(pl.Enum(list(known)), strict=False).to_physical()
        places = enum_indices.cast(pl.Int64).fill_null(len(known)).to_numpy()
        codes: Codes = np.array([*known.values(), _UNSEEN]).astype(np.int16).take(places)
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
            codes[differs.view(np.uint16).ravel() != 0] = _UNSEEN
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
        positions = ((slots > 0) & (slots < len(self._codes) - 1)).nonzero()[0]
        with self._lock:
            positions = positions[self._codes[slots[positions]] == _UNSEEN]
            positions = positions[np.unique(slots[positions], return_index=True)[1]]
            if views is not None:
                self._views[slots[positions]] = views[positions]
            self._codes[slots[positions]] = codes[positions]


def _pieces(values: pl.Series) -> Iterator[Any]:
    """Return Arrow arrays that are small enough for the processor's cache."""
    as_one = values.n_chunks() == 1 or has_small_chunks(len(values), values.n_chunks())
    for chunk in map(_arrow, [values] if as_one else values.get_chunks()):
        yield from (chunk.slice(start, _PIECE_ROWS) for start in range(0, len(chunk), _PIECE_ROWS))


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


def _settled(compare: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    def method(values: _RangedArray, other: Any) -> Any:
        if values.ends and np.ndim(other) == 0:
            low, high = values.ends
            if not low <= other <= high or (
                compare is not operator.eq and compare(low, other) == compare(high, other)
            ):
                return np.bool_(compare(low, other))
        return compare(np.asarray(values), other)

    return method


class _RangedArray(np.ndarray[Any, Any]):
    """Numbers that know their range, which answers most comparisons without a look at the rows.

    What is computed from them knows no range, and neither do numbers that hold a NaN.
    """

    ends: tuple[float, float] | None = None

    __lt__, __le__, __gt__, __ge__, __eq__ = map(
        _settled, (operator.lt, operator.le, operator.gt, operator.ge, operator.eq)
    )


def _polars_log(values: Any) -> Any:
    return pl.Series(np.asarray(values).reshape(-1)).log().to_numpy()


def _system_log(values: Any) -> Any:
    from scipy.special import xlogy  # SciPy is slow to import

    return xlogy(1.0, np.asarray(values))


@cache
def _fastest_log() -> Callable[[Any], Any]:
    """Some builds of NumPy differ from Polars in the last bit, which could move a score's bin.

    Polars itself comes last, since a call waits for its threads, which may be busy reading.
    """
    trial = np.geomspace(1e-9, 1e9, 50_000) * math.pi
    logs, expected = (np.log, _system_log), _polars_log(trial)
    return next((log for log in logs if np.array_equal(log(trial), expected)), _polars_log)


class _NumPyOperations(Operations):
    """The operations in NumPy, over one batch whose numbers are not text."""

    def __init__(self, columns: Mapping[str, pl.Series]) -> None:
        self._columns = columns
        self._numbers: dict[str, Number] = {}

    def raw(self, column: str) -> pl.Series:
        return self._columns[column]

    def number(self, column: str) -> Number:
        if column not in self._numbers:
            values = self._columns[column]
            floats = values.cast(pl.Float64).to_numpy().view(_RangedArray)
            low, high = float(floats.min()), float(floats.max())
            floats.ends = None if math.isnan(low) else (low, high)
            self._numbers[column] = Number(floats, bits=bits_of(values.dtype))
        return self._numbers[column]

    def day(self, column: str) -> pl.Series:
        times = self._columns[column]
        if isinstance(times.dtype, pl.Categorical | pl.Enum):  # whose few texts are read afterwards
            return times
        return times.to_frame().select(days_of(pl.first(), times.dtype)).to_series()

    def bucket(self, column: str) -> NoReturn:
        raise AssertionError("Polars counts a plan that reads clusters")

    def constant(self, value: float) -> np.float64:
        return np.float64(value)

    def code(self, status: int) -> np.int8:
        return np.int8(status)

    def equal(self, one: Any, other: Any) -> Any:
        return one == other

    def function(self, name: Literal["abs", "floor", "log"], value: Any) -> Any:
        if name == "log":
            return _fastest_log()(value)
        return np.abs(value) if name == "abs" else np.floor(value)

    def case(self, branches: Sequence[tuple[Any, Any]], otherwise: Any) -> Any:
        mixed = []
        for condition, value in branches:
            if condition.all():
                otherwise = value
                break
            if condition.any():
                mixed.append((condition, value))
        for condition, value in reversed(mixed):
            if value.dtype == np.int8:  # `where` is slow if the condition cannot be foreseen
                otherwise = otherwise + condition * (value - otherwise)
            else:
                otherwise = np.where(condition, value, otherwise)
        return otherwise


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
        self._codes = np.full(1, _UNSEEN, dtype=np.int16)
        self._bins_held = 0

    def code(self, scores: Floats) -> Codes:
        """Return the code of each score's bin."""
        slots = scores.view(np.int64) >> _DROPPED_BITS
        slots -= self._origin
        codes = self._codes.take(slots, mode="clip")
        rows = (codes == _UNSEEN).nonzero()[0]
        if len(rows):
            codes[rows] = self._coder.code_whole(_bins(scores.take(rows)))
        # Only bins that occur have codes, so the table is filled anew as they become more.
        if len(self._coder.texts) > 1.25 * self._bins_held:
            self._bins_held = len(self._coder.texts)
            bins, lengths, straddles = _runs(self._origin)
            table = self._coder.known(bins).repeat(lengths)
            table[straddles] = _UNSEEN
            self._codes = table
        return codes


def _bins(scores: Floats) -> Any:
    return RowExpressions(_NumPyOperations({"score": pl.Series(scores)})).key(Key("score", "rank"))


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


_START: dict[np.ufunc, float] = {np.add: 0.0, np.minimum: np.inf, np.maximum: -np.inf}


class SumArrays:
    """One group-by's totals. Threads share them, so that memory does not grow with the cores.

    Attributes:
        shape: The room on each axis, which never shrinks.
        totals: The arrays, by name. There are none before the first batch.
    """

    def __init__(self, axes: int) -> None:
        self.shape = (0,) * axes
        self.totals: dict[str, Floats] = {}
        self._lock = threading.Lock()

    def add(
        self, row: GroupByInputs, codes: Sequence[Codes], shape: Sequence[int], rows: int
    ) -> None:
        """Add a batch whose codes fit a shape. A single code or amount stands for all its rows."""
        flat_indices = _places(codes, shape, rows)
        amounts = {np.add: {"rows": 1.0, **row.sums}, np.minimum: row.least, np.maximum: row.most}
        with self._lock:
            self.shape = tuple(map(max, self.shape, shape))
            if self.shape != tuple(shape):  # another thread has seen more values since
                flat_indices = _places(codes, self.shape, rows)
            for merge, named in amounts.items():
                for name, values in named.items():
                    merge.at(
                        self._total(name, _START[merge]).reshape(-1),
                        flat_indices,
                        np.asarray(values),
                    )

    def _total(self, name: str, start: float) -> Floats:
        previous = self.totals.get(name)
        if previous is None or previous.shape != self.shape:
            self.totals[name] = resized = np.full(self.shape, start)
            if previous is not None:
                resized[tuple(map(slice, previous.shape))] = previous
        return self.totals[name]


def _places(codes: Sequence[Codes], shape: Sequence[int], rows: int) -> Indices:
    """Do as `np.ravel_multi_index` does, in numbers that are no wider than they must be."""
    places: Any = np.int16(0)
    reach = 1
    for column, size in zip(codes, shape, strict=True):
        if reach == 1:
            places = column
        elif size > 1:
            kind = np.int16 if reach * size < _MOST_CODES else np.int32
            places = np.multiply(places, size, dtype=kind) + column
        reach *= size
    return np.broadcast_to(places, rows).astype(np.intp)


_MOST_PLACES = 1 << 19
# The first slice is small, since every row of it is new to the coders. The others are large, since
# threads wait for the interpreter at each call.
_FIRST_ROWS, _SLICE_ROWS = 2048, 1 << 18


class DenseCounter:
    """Takes batches of a plan's columns, from several threads at once.

    Attributes:
        is_open: Whether it still counts rows.
    """

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        # Other aggregates keep their precision by a shift, and are left to Polars.
        self.is_open = all(
            aggregate.unit for group_by in plan.group_bys for aggregate in group_by.aggregates
        )
        self.is_open &= not plan.clusters
        self._coders: dict[Key, Coder] = {}
        self._binners: dict[Key, Binner] = {}
        self._grids = {group_by: SumArrays(len(group_by.keys)) for group_by in plan.group_bys}
        self._first: pl.DataFrame | None = None
        self._is_new = True
        self._lock = threading.Lock()

    def takes(self, dtypes: Sequence[pl.DataType]) -> bool:
        """Whether it would count columns of these types, and do it faster than Polars."""
        group_bys, types = self._plan.group_bys, dict(zip(self._plan.columns, dtypes, strict=True))
        keys = [key for group_by in group_bys for key in group_by.keys]
        # Coding text takes as long as one group-by, unless that has the cells of a histogram.
        has_text = any(types[key.column] == pl.String for key in keys)
        pays = len(group_bys) > 1 or bool(group_bys[0].ranks) or not has_text
        return self.is_open and pays and all(_suits(key, types[key.column]) for key in keys)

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
                keys = {key for group_by in self._plan.group_bys for key in group_by.keys}
                self.is_open = self.takes(batch.dtypes)
                self._coders = {key: Coder() for key in keys if self.is_open}
            return batch.dtypes == self._first.dtypes

    def _count(self, batch: pl.DataFrame) -> int:
        """Count all of the rows or none, and return their number."""
        # Renamed, because Polars reads names such as * and ^a$ as patterns.
        nameless = (column.alias("") for column in batch.get_columns())
        columns = dict(zip(self._plan.columns, nameless, strict=True))
        operations = _NumPyOperations(columns)
        reader = RowExpressions(operations)
        codes = {key: self._code(key, operations) for key in self._coders}
        additions = []
        for group_by in self._plan.group_bys:
            row = reader.amounts(group_by, {})
            shape = [_with_room(len(self._coders[key].texts)) for key in group_by.keys]
            if math.prod(shape) > _MOST_PLACES or max(shape) >= _MOST_CODES:
                self.is_open = False
                return 0
            additions.append((group_by, row, shape))
        for group_by, row, shape in additions:
            self._grids[group_by].add(
                row, [codes[key] for key in group_by.keys], shape, batch.height
            )
        self._is_new = False
        return batch.height

    def _code(self, key: Key, operations: _NumPyOperations) -> Codes:
        coder = self._coders[key]
        if not key.reads_number:
            return coder.code(RowExpressions(operations).key(key))
        if key.derivation != "rank":
            return coder.code_whole(RowExpressions(operations).key(key))
        scores = np.asarray(operations.number(key.column).value)
        with self._lock:
            if key not in self._binners:
                self._binners[key] = Binner(coder, scores)
        return self._binners[key].code(scores)

    def cells(self, group_by: GroupBy) -> pl.DataFrame | None:
        """Return the cells that were counted, in the order of their keys, if there are any."""
        shape, totals = self._grids[group_by].shape, self._grids[group_by].totals
        if not totals:
            return None
        # A slice that was handed back may have left more values than the grid has room for.
        texts = [
            pl.Series(list(self._coders[key].texts)[:size], dtype=pl.String)
            for key, size in zip(group_by.keys, shape, strict=True)
        ]
        orders = [
            key_text(key, values).arg_sort().to_numpy()
            for key, values in zip(group_by.keys, texts, strict=True)
        ]
        filled = totals["rows"][np.ix_(*orders)].nonzero()
        indices = tuple(order[places] for order, places in zip(orders, filled, strict=True))
        columns = {name: pl.Series(values[indices]) for name, values in totals.items()}
        for key, values, codes in zip(group_by.keys, texts, indices, strict=True):
            columns[group_by.key_name(key)] = values[codes]
        return from_result(group_by, pl.DataFrame(columns), {})


def _suits(key: Key, dtype: pl.DataType) -> bool:
    if key.derivation == "listed" and dtype.is_numeric():
        # The coders keep only text, and a listed 1.0 must find the number 1.
        return _can_code(dtype) and all(value.lstrip("-").isdigit() for value in key.values)
    if key.derivation in ("day", "day_bands"):
        return isinstance(dtype, (*TEXT_TYPES, pl.Date, pl.Datetime))
    if not key.reads_number:
        return _can_code(dtype)
    # A window's values are scores. Those of the other derivations are whole numbers.
    return key.derivation != "window" and (dtype.is_numeric() or dtype == pl.Boolean)


def _with_room(size: int) -> int:
    """Round a large size up a little, so that a new value seldom makes the arrays grow."""
    step = 1 << max(size.bit_length() - 4, 0)
    return -(-size // step) * step

"""Runs a plan on Polars' streaming engine, in one pass over the rows."""

from __future__ import annotations

import itertools
import math
import re
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from functools import cached_property
from typing import Literal, cast

import numpy as np
import polars as pl
from numpy.typing import NDArray

from fairchecks._engines.batches import BATCH_ROWS, Frames, batches_of, in_parallel
from fairchecks._engines.days import Frame, days_of, within
from fairchecks._engines.dense import DenseCounter
from fairchecks._engines.identifiers import only_listed, with_one_unlisted_number
from fairchecks._engines.sources import Source, few_valued
from fairchecks._tally.cells import (
    TEXT_TYPES,
    add_cells,
    bits_of,
    count_about,
    refuse_days,
    refuse_identifiers,
    refuse_size,
    refuse_type,
)
from fairchecks._tally.derived import GroupByInputs, Number, Operations, RowExpressions
from fairchecks._tally.group_by import (
    COARSENED,
    LARGEST_FLOAT,
    TEXTS,
    UNFIT,
    UUID_BYTES,
    Aggregate,
    GroupBy,
    first_bytes,
    is_null_id,
)
from fairchecks._tally.plan import Plan
from fairchecks._tally.tally import Tally
from fairchecks._util.caps import CELLS
from fairchecks._util.extras import release
from fairchecks._util.mappings import single_values
from fairchecks._util.progress import current_progress, interruptibly
from fairchecks._util.text import ANSWERS
from fairchecks.errors import DataError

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
            fresh, place = np.unique(hashes[new], return_inverse=True)
            examples = np.empty(len(fresh), np.intp)
            examples[place] = new  # `return_index` would take a slower sort
            new_entries = tags[examples] << _CODE_BITS | _codes(identifiers[examples]).to_numpy()
            entries[new] = new_entries[place]
            one, other = (fresh & mask).astype(np.intp), (fresh >> shift & mask).astype(np.intp)
            table[np.where(table[one] == 0, one, other)] = new_entries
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


class PolarsOperations(Operations):
    """The operations in Polars, over a frame of just the plan's columns."""

    def __init__(self, plan: Plan, schema: pl.Schema) -> None:
        self._labels, self._memo = plan.labels, plan.memo
        self._columns = {
            name: (pl.nth(position), dtype)
            for position, (name, dtype) in enumerate(
                zip(plan.columns, schema.dtypes(), strict=True)
            )
        }

    def raw(self, column: str) -> pl.Expr:
        values, dtype = self._columns[column]
        if dtype.is_nested() or dtype == pl.Object:
            refuse_type(column, dtype.base_type(), as_number=False)
        return values

    def number(self, column: str) -> Number:
        values, dtype = self._columns[column]
        if isinstance(dtype, TEXT_TYPES):
            text = values.cast(pl.String).str.strip_chars()
            text = text.str.to_lowercase().replace(ANSWERS) if column in self._labels else text
            number = text.cast(pl.Float64, strict=False)
            return Number(number, number.is_null() & (text != ""))
        if isinstance(dtype, pl.Duration):  # in seconds
            per_second = {"ms": 1e3, "us": 1e6, "ns": 1e9}[dtype.time_unit]
            return Number(values.to_physical().cast(pl.Float64) / per_second)
        if not (dtype.is_numeric() or dtype in (pl.Boolean, pl.Null)):
            refuse_type(column, dtype.base_type(), as_number=True)
        return Number(values.cast(pl.Float64), bits=bits_of(dtype))

    def day(self, column: str) -> pl.Expr:
        values, dtype = self._columns[column]
        if not isinstance(dtype, (*TEXT_TYPES, pl.Datetime, pl.Date, pl.Null)):
            refuse_days(column, dtype.base_type())
        return days_of(values, dtype)

    def bucket(self, column: str) -> pl.Expr:
        values, dtype = self._columns[column]
        if isinstance(dtype, (*TEXT_TYPES, pl.Null)):
            values, dtype = values.cast(pl.String), pl.String()
        if not (dtype.is_numeric() or dtype in (pl.String, pl.Binary, pl.Date, pl.Datetime)):
            refuse_identifiers(column, f"has the type {dtype.base_type()}")
        if (Buckets, dtype) not in self._memo:
            self._memo[Buckets, dtype] = Buckets()
        return values.map_batches(self._memo[Buckets, dtype], pl.UInt16, is_elementwise=True)

    def constant(self, value: float) -> pl.Expr:
        return pl.lit(float(value), pl.Float64)

    def code(self, status: int) -> pl.Expr:
        return pl.lit(int(status), pl.UInt8)

    def equal(self, one: pl.Expr, other: pl.Expr) -> pl.Expr:
        return one == other

    def function(self, name: Literal["abs", "floor", "log"], value: pl.Expr) -> pl.Expr:
        return {"abs": value.abs, "floor": value.floor, "log": value.log}[name]()

    def case(
        self, branches: Sequence[tuple[pl.Expr, pl.Expr]], otherwise: pl.Expr | None
    ) -> pl.Expr:
        chosen = pl.lit(None) if otherwise is None else otherwise
        for condition, value in reversed(branches):
            chosen = pl.when(condition).then(value).otherwise(chosen)
        return chosen


class _Guard:
    """Stops a streaming group-by that is making a cell for each row, before memory runs out.

    It looks at a small sample of a batch. Where most of the sample's keys differ, it counts the
    batch's keys. Otherwise it lets as many rows by as the limit has cells before it looks
    again. So an ordinary table pays almost nothing.
    """

    _SAMPLE = 512

    def __init__(self, group_by: GroupBy) -> None:
        self._group_by = group_by
        self._keys = [group_by.key_name(key) for key in group_by.grouped_keys]
        self._limit = CELLS.value
        self._trusted = 0
        self._seen: list[pl.Series] = []
        self._lock = threading.Lock()
        self._culprit: pl.DataFrame | None = None

    def __enter__(self) -> _Guard:
        return self

    def __exit__(self, *_: object) -> None:
        # Polars would wrap an error that is raised inside it.
        if self._culprit is not None:
            refuse_size(self._group_by, self._culprit)

    def __call__(self, batch: pl.DataFrame) -> pl.DataFrame:
        with self._lock:
            self._trusted -= batch.height
            if self._trusted > 0 or batch.is_empty():
                return batch
            self._trusted = 0
        columns = [batch.get_column(name) for name in self._keys]
        if self._repeat(columns):
            self._trusted = self._limit
        else:
            keys = pl.DataFrame(columns)
            hashes = keys.hash_rows().unique()
            with self._lock:
                self._seen.append(hashes)
                if sum(map(len, self._seen)) > 2 * self._limit:
                    self._seen = [pl.concat(self._seen).unique()]
                    if len(self._seen[0]) > self._limit:
                        self._culprit = keys
                        raise OverflowError
        return batch

    def _repeat(self, columns: list[pl.Series]) -> bool:
        """Whether a sample has the same keys several times."""
        height = len(columns[0])
        rows = np.arange(0, height, max(1, height // self._SAMPLE), dtype=np.uint32)
        sample, most = [column[rows] for column in columns], 0.95 * len(rows)
        # The first test often settles it, and need not wait for Polars' threads, which are busy.
        return (
            math.prod(column.n_unique() for column in sample) <= most
            or pl.DataFrame(sample).hash_rows().n_unique() <= most
        )


PILOT_ROWS = 1000
_PARTS_HELD = 16
# Up to here, the streaming engine takes longer to start than it saves.
_TINY_ROWS = 5000
_KEEPS_DICTIONARIES = release(pl.__version__) >= (2, 2)
# A line of a query's plan that only reads some first rows, or works on each row by itself.
_PLAIN_STEP = re.compile(
    r" *(DF \[|(Parquet|Ipc|Csv) SCAN |PROJECT |SLICE: Positive|ESTIMATED |simple π |SELECT \["
    r"|WITH_COLUMNS:|RENAME|\[|$)"
)

# For each group-by, tables of cells that are still to be added up.
Parts = dict[GroupBy, list[pl.DataFrame]]


def run_plan(plan: Plan, source: Source) -> Tally:
    """Read the source once and count what the plan asks for."""
    # Polars reads Parquet a tenth faster if the columns are asked for in their own order.
    in_source_order = sorted(zip(source.find(plan.columns), plan.columns, strict=True))
    plan = replace(plan, columns={name: plan.columns[name] for _, name in in_source_order})
    source = source.narrow(plan.period, few_valued(plan)) if source.narrow else source
    frames = _reduced(plan, source.read([position for position, _ in in_source_order]))
    counter = DenseCounter(plan)
    if isinstance(frames, pl.LazyFrame) and any(map(_is_list, frames.collect_schema().dtypes())):
        with closing(batches_of(frames)) as batches:
            return _finish(plan, _stream(plan, batches, counter), counter)
    if isinstance(frames, pl.LazyFrame) and source.rows is not None:
        if source.rows <= BATCH_ROWS:  # too few to need a guard on their cells
            return _finish(plan, _count_each(plan, [frames.collect(engine="in-memory")]), counter)
        if counter.takes(frames.collect_schema().dtypes()):
            # It does better on larger batches than the streaming engine gives.
            frames = frames.collect(engine="in-memory").iter_slices(BATCH_ROWS)
    return _finish(plan, interruptibly(lambda: _stream(plan, frames, counter)), counter)


def _reduced(plan: Plan, frames: Frames) -> Frames:
    """Leave out the rows of other days, and merge the numbers that no filter lists."""
    period, listed = plan.period, only_listed(plan)

    def reduce(frame: Frame) -> Frame:
        if period:
            frame = within(frame, list(plan.columns).index(period.column), period)
        return with_one_unlisted_number(frame, listed) if listed else frame

    return reduce(frames) if isinstance(frames, pl.LazyFrame) else map(reduce, frames)


def _is_list(dtype: pl.DataType) -> bool:
    return isinstance(dtype, pl.List | pl.Array)


def _without_lists(plan: Plan, batch: pl.DataFrame) -> pl.DataFrame:
    """Read a model's output of shape (n, 1) as its values."""
    if not any(map(_is_list, batch.dtypes)):
        return batch
    # Other lists, such as tags, are no fault in a column that the plan can do without.
    spare = {key.column for group_by in plan.spare for key in group_by.keys}
    for group_by in set(plan.group_bys) - plan.spare:
        spare -= {key.column for key in group_by.keys}
        spare -= {aggregate.column for aggregate in group_by.aggregates}
    columns = zip(plan.columns, batch, strict=True)
    return pl.DataFrame(
        [column if name in spare else single_values(name, column) for name, column in columns]
    )


def _stream(plan: Plan, frames: Frames, counter: DenseCounter) -> Parts:
    """Offer each batch to the counter, and have Polars count whatever that leaves."""
    progress = current_progress()
    # Once glibc has freed a large block, it keeps smaller ones for reuse. Otherwise each batch's
    # buffers come from the system anew, which can take half as long again.
    np.empty(30 << 20, dtype=np.uint8)

    def sift(batch: pl.DataFrame) -> pl.DataFrame:
        progress.add_rows(batch.height)
        return counter.count(batch)

    def count(batches: Iterator[pl.DataFrame]) -> Parts:
        batches = (_without_lists(plan, batch) for batch in batches)
        uncounted = in_parallel(sift, batches) if counter.is_open else map(sift, batches)
        return _count_each(plan, _gathered(uncounted))

    if not isinstance(frames, pl.LazyFrame):
        return count(frames)
    (group_by, *others) = plan.group_bys
    frames = _with_categories(plan, frames)
    if _filters_identifiers(plan, frames):
        # Each identifier is a cell until the unlisted ones are merged, which follows each batch.
        with closing(batches_of(frames)) as batches:
            return count(rows for batch in batches for rows in batch.iter_slices(BATCH_ROWS))
    is_shifted = not all(aggregate.unit for aggregate in group_by.aggregates)
    # Polars is fastest where one group-by of few cells can follow its own scan.
    is_histogram = group_by.ranks and counter.takes(frames.collect_schema().dtypes())
    if is_histogram or others or plan.spare or (is_shifted and not _has_quick_start(frames)):
        with closing(batches_of(frames)) as batches:
            return count(batches)
    reader = RowExpressions(PolarsOperations(plan, frames.collect_schema()))
    rest = _tapped(frames, sift) if progress.is_watched else frames

    def count_whole(shifts: Mapping[Aggregate, float]) -> pl.DataFrame:
        row = _in_order(reader.row(group_by, shifts), group_by, list(plan.columns))
        with _Guard(group_by) as guard:
            return _group(rest, row, guard)

    return {group_by: [count_about(group_by, _shifts(frames, group_by, reader), count_whole)]}


def _filters_identifiers(plan: Plan, frame: pl.LazyFrame) -> bool:
    """Whether a filter lists values of a column whose first rows are mostly distinct."""
    keys = (key for group_by in plan.group_bys for key in group_by.keys)
    listed = {key.column for key in keys if key.derivation == "listed"}
    places = [place for place, column in enumerate(plan.columns) if column in listed]
    if not (places and _has_quick_start(frame)):
        return False
    first = frame.head(PILOT_ROWS).select(pl.nth(places)).collect()
    return any(column.dtype != pl.Object and 2 * column.n_unique() > PILOT_ROWS for column in first)


def _has_quick_start(frame: pl.LazyFrame) -> bool:
    """Whether its first rows come straight from memory or a file. Other queries run only once."""
    steps = frame.head(1).explain()
    return "python" not in steps and all(map(_PLAIN_STEP.match, steps.strip().splitlines()))


def _with_categories(plan: Plan, frame: pl.LazyFrame) -> pl.LazyFrame:
    """Keep text as the codes in which Parquet stores it. Elsewhere, the cast would cost time."""
    if not _KEEPS_DICTIONARIES or "Parquet SCAN" not in frame.explain(optimized=False):
        return frame
    types = zip(plan.columns, frame.collect_schema().dtypes(), strict=True)
    return frame.with_columns(
        pl.nth(position).cast(pl.Categorical(pl.Categories.random()))
        for position, (column, dtype) in enumerate(types)
        if dtype == pl.String and column in few_valued(plan)
    )


def _in_order(row: GroupByInputs, group_by: GroupBy, columns: list[str]) -> GroupByInputs:
    """Sort the keys as their columns stand, since Polars reads columns as they are first named."""
    keys = sorted(group_by.grouped_keys, key=lambda key: columns.index(key.column))
    return row._replace(keys={name: row.keys[name] for name in map(group_by.key_name, keys)})


def _tapped(frame: pl.LazyFrame, tap: Callable[[pl.DataFrame], pl.DataFrame]) -> pl.LazyFrame:
    """Have Polars' threads pass each batch, whole, through a function."""
    return frame.map_batches(
        tap,
        streamable=True,
        validate_output_schema=False,
        predicate_pushdown=False,
        projection_pushdown=False,
        slice_pushdown=False,
    )


def _gathered(frames: Iterable[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    """Put small batches of the same types together, since each group-by has a fixed cost."""
    for _, alike in itertools.groupby(frames, key=lambda frame: frame.schema):
        pending_frames: list[pl.DataFrame] = []
        rows = 0
        for frame in alike:
            pending_frames += [frame] if frame.height or not pending_frames else []
            if (rows := rows + frame.height) >= BATCH_ROWS:
                yield pl.concat(pending_frames, rechunk=False)
                pending_frames, rows = [], 0
        if pending_frames:
            yield pl.concat(pending_frames, rechunk=False)


def _count_each(plan: Plan, frames: Iterable[pl.DataFrame]) -> Parts:
    parts: Parts = {group_by: [] for group_by in plan.group_bys}
    schema = None
    for frame in frames:
        if frame.is_empty() and frame.schema == schema:
            continue  # its types were found fit
        schema = frame.schema
        reader = RowExpressions(PolarsOperations(plan, schema))
        for group_by, partial_counts in list(parts.items()):
            with _sparing(plan, group_by, parts):
                partial_counts.append(_count(frame, group_by, reader))
                if (
                    len(partial_counts) > _PARTS_HELD
                    or sum(part.height for part in partial_counts) > CELLS.value
                ):
                    partial_counts[:] = [add_cells(group_by, partial_counts)]
    return parts


def _finish(plan: Plan, parts: Parts, counter: DenseCounter) -> Tally:
    for group_by, partial_counts in list(parts.items()):
        with _sparing(plan, group_by, parts):
            counted = counter.cells(group_by)
            is_coarser = any(key.derivation in COARSENED for key in group_by.keys)
            if (
                counted is not None
                and not is_coarser
                and all(part.is_empty() for part in partial_counts)
            ):
                partial_counts[:] = [counted]
            else:
                partial_counts[:] = [
                    add_cells(
                        group_by, partial_counts if counted is None else [*partial_counts, counted]
                    )
                ]
    return Tally({group_by: table for group_by, (table,) in parts.items()})


@contextmanager
def _sparing(plan: Plan, group_by: GroupBy, parts: Parts) -> Iterator[None]:
    """Drop a group-by that cannot be counted, if the plan can do without it."""
    try:
        yield
    except DataError:
        if group_by not in plan.spare:
            raise
        del parts[group_by]


def _count(frame: pl.DataFrame, group_by: GroupBy, reader: RowExpressions) -> pl.DataFrame:
    shifts = _shifts(frame, group_by, reader)
    return count_about(group_by, shifts, lambda kept: _group(frame, reader.row(group_by, kept)))


def _shifts(
    rows: pl.DataFrame | pl.LazyFrame, group_by: GroupBy, reader: RowExpressions
) -> dict[Aggregate, float]:
    return {
        aggregate: _mean_of_first(rows.lazy(), reader.pilot(aggregate))
        for aggregate in group_by.aggregates
        if not aggregate.unit
    }


def _mean_of_first(frame: pl.LazyFrame, value: pl.Expr) -> float:
    """Average the first values that are not null. Polars would compute them for every row."""
    wanted = value.drop_nulls().head(PILOT_ROWS)
    first = frame.head(10 * PILOT_ROWS).select(wanted).collect(engine="in-memory").to_series()
    if len(first) < PILOT_ROWS:
        first = frame.select(wanted).collect(engine="streaming").to_series()
    return cast("float | None", first.mean()) or 0.0


def _sum(name: str) -> pl.Expr:
    """Sum a column. Polars adds row by row, which could move a mean of a million past its limit.

    So the leading 24 bits of a mean's terms, which add up with no rounding, are summed apart.
    """
    terms = pl.col(name)
    if not name.startswith("mean"):
        return terms.sum()
    scaled = terms * (2.0**29 + 1)  # Veltkamp's split
    leading = scaled - (scaled - terms)
    return (leading.sum() + (terms - leading).sum()).alias(name)


def _group(
    rows: pl.DataFrame | pl.LazyFrame, row: GroupByInputs, guard: _Guard | None = None
) -> pl.DataFrame:
    keys, sums, least, most = row
    frame = rows.lazy().select(**keys, **sums, **least, **most)
    if guard is not None:
        frame = _tapped(frame, guard)
    totals = [pl.len().alias("rows"), *map(_sum, sums), *map(pl.min, least), *map(pl.max, most)]
    is_tiny = isinstance(rows, pl.DataFrame) and rows.height <= _TINY_ROWS
    return frame.group_by(*keys).agg(totals).collect(engine="in-memory" if is_tiny else "streaming")

"""Runs a plan on Polars' streaming engine, in one pass over the rows."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import replace

import numpy as np
import polars as pl

from fairchecks._engines.dense.counter import DenseCounter
from fairchecks._engines.polars.batches import batches_of
from fairchecks._engines.polars.expressions import PolarsOperations
from fairchecks._engines.polars.guard import Guard
from fairchecks._engines.sources import BATCH_ROWS, Frames, Source
from fairchecks._tally import cells
from fairchecks._tally.derived import Row, RowExpressions
from fairchecks._tally.group_by import COARSENED, Grouping
from fairchecks._tally.plan import Plan
from fairchecks._tally.tally import Tally
from fairchecks._util.caps import CELLS
from fairchecks._util.extras import release
from fairchecks._util.interrupts import interruptibly
from fairchecks._util.progress import current_progress
from fairchecks._util.threads import in_parallel
from fairchecks.errors import DataError

PILOT_ROWS = 1000
_PARTS_HELD = 16
# Up to here, the streaming engine takes longer to start than it saves.
_TINY_ROWS = 5000
_KEEPS_DICTIONARIES = release(pl.__version__) >= (2, 2)

# For each grouping, tables of cells that are still to be added up.
Parts = dict[Grouping, list[pl.DataFrame]]


def run_plan(plan: Plan, source: Source) -> Tally:
    """Read the source once and count what the plan asks for."""
    # Polars reads Parquet a tenth faster if the columns are asked for in their own order.
    found = sorted(zip(source.find(plan.columns), plan.columns, strict=True))
    plan = replace(plan, columns={name: plan.columns[name] for _, name in found})
    frames = source.read([position for position, _ in found])
    counter = DenseCounter(plan)
    if isinstance(frames, pl.LazyFrame) and source.rows is not None:
        if source.rows <= BATCH_ROWS:  # too few to need a guard on their cells
            return _finish(plan, _count_each(plan, [frames.collect(engine="in-memory")]), counter)
        if counter.is_open:  # it does better on larger batches than the streaming engine gives
            frames = frames.collect(engine="in-memory").iter_slices(BATCH_ROWS)
    return _finish(plan, interruptibly(lambda: _stream(plan, frames, counter)), counter)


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
        left = in_parallel(sift, batches) if counter.is_open else map(sift, batches)
        return _count_each(plan, _gathered(left))

    if not isinstance(frames, pl.LazyFrame):
        return count(frames)
    (grouping, *others) = plan.groupings
    if counter.is_open or others or plan.spare or not all(term.unit for term in grouping.terms):
        frames = _with_categories(plan, frames) if counter.is_open else frames
        with closing(batches_of(frames)) as batches:
            return count(batches)
    reader = RowExpressions(PolarsOperations(plan, frames.collect_schema()))
    rest = _tapped(frames, sift) if progress.is_watched else frames
    row = _in_order(reader.row(grouping, {}), grouping, list(plan.columns))
    with Guard(grouping) as guard:
        return {grouping: [cells.from_result(grouping, _group(rest, row, guard), {})]}


def _with_categories(plan: Plan, frame: pl.LazyFrame) -> pl.LazyFrame:
    """Keep text as the codes in which Parquet stores it. Elsewhere, the cast would cost time."""
    if not _KEEPS_DICTIONARIES or "Parquet SCAN" not in frame.explain(optimized=False):
        return frame
    types = zip(plan.columns, frame.collect_schema().dtypes(), strict=True)
    return frame.with_columns(
        pl.nth(at).cast(pl.Categorical(pl.Categories.random()))
        for at, (column, dtype) in enumerate(types)
        if dtype == pl.String and column not in plan.numeric
    )


def _in_order(row: Row, grouping: Grouping, columns: list[str]) -> Row:
    """Sort the keys as their columns stand, since Polars reads columns as they are first named."""
    keys = sorted(grouping.keys, key=lambda key: columns.index(key.column))
    return row._replace(keys={name: row.keys[name] for name in map(grouping.key_name, keys)})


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
        held: list[pl.DataFrame] = []
        rows = 0
        for frame in alike:
            held += [frame] if frame.height or not held else []
            if (rows := rows + frame.height) >= BATCH_ROWS:
                yield pl.concat(held, rechunk=False)
                held, rows = [], 0
        if held:
            yield pl.concat(held, rechunk=False)


def _count_each(plan: Plan, frames: Iterable[pl.DataFrame]) -> Parts:
    parts: Parts = {grouping: [] for grouping in plan.groupings}
    schema = None
    for frame in frames:
        if frame.is_empty() and frame.schema == schema:
            continue  # its types were found fit
        schema = frame.schema
        reader = RowExpressions(PolarsOperations(plan, schema))
        for grouping, held in list(parts.items()):
            with _sparing(plan, grouping, parts):
                held.append(_count(frame, grouping, reader))
                if len(held) > _PARTS_HELD or sum(part.height for part in held) > CELLS.value:
                    held[:] = [cells.add_cells(grouping, held)]
    return parts


def _finish(plan: Plan, parts: Parts, counter: DenseCounter) -> Tally:
    for grouping, held in list(parts.items()):
        with _sparing(plan, grouping, parts):
            counted = counter.cells(grouping)
            is_coarser = any(key.derivation in COARSENED for key in grouping.keys)
            if counted is not None and not is_coarser and all(part.is_empty() for part in held):
                held[:] = [counted]
            else:
                held[:] = [cells.add_cells(grouping, held if counted is None else [*held, counted])]
    return Tally({grouping: table for grouping, (table,) in parts.items()})


@contextmanager
def _sparing(plan: Plan, grouping: Grouping, parts: Parts) -> Iterator[None]:
    """Drop a grouping that cannot be counted, if the plan can do without it."""
    try:
        yield
    except DataError:
        if grouping not in plan.spare:
            raise
        del parts[grouping]


def _count(frame: pl.DataFrame, grouping: Grouping, reader: RowExpressions) -> pl.DataFrame:
    shifts = {
        term: frame.select(reader.pilot(term).drop_nulls().head(PILOT_ROWS).mean()).item() or 0.0
        for term in grouping.terms
        if not term.unit
    }
    return cells.count_about(
        grouping, shifts, lambda kept: _group(frame, reader.row(grouping, kept))
    )


def _group(rows: pl.DataFrame | pl.LazyFrame, row: Row, guard: Guard | None = None) -> pl.DataFrame:
    keys, sums, least, most = row
    frame = rows.lazy().select(**keys, **sums, **least, **most)
    if guard is not None:
        frame = _tapped(frame, guard)
    totals = [pl.len().alias("rows"), *map(pl.sum, sums), *map(pl.min, least), *map(pl.max, most)]
    is_tiny = isinstance(rows, pl.DataFrame) and rows.height <= _TINY_ROWS
    return frame.group_by(*keys).agg(totals).collect(engine="in-memory" if is_tiny else "streaming")

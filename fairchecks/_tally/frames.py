"""Runs a plan on Polars' streaming engine, in one pass over the rows."""

from __future__ import annotations

import threading
from collections.abc import Iterable, Iterator, Sequence
from typing import Literal

import polars as pl

from fairchecks._limits import CELLS
from fairchecks._tally import cells
from fairchecks._tally.grouping import Grouping, Term
from fairchecks._tally.plan import Plan
from fairchecks._tally.readings import Finding, Number, Reader
from fairchecks._tally.sources import BATCH_ROWS, Source
from fairchecks._tally.tally import Tally

PILOT_ROWS = 1000
_PARTS_HELD = 16


def run_plan(plan: Plan, source: Source) -> Tally:
    """Read the source once and count what the plan asks for."""
    frames = source.read(source.find(plan.columns))
    if not isinstance(frames, pl.LazyFrame):
        return _tally(plan, frames)
    reader = Reader(_Polars(plan, frames.collect_schema()))
    (grouping, *others) = plan.groupings
    if others or not all(term.unit for term in grouping.terms) or source.rows_are_few:
        return _tally(plan, [frames.collect()] if source.rows_are_few else _batches(frames))
    with _Guard(grouping) as guard:
        found = _group(frames, grouping, reader, {}, guard)
    return Tally({grouping: cells.add_cells(grouping, [found])})


def _batches(frame: pl.LazyFrame) -> Iterator[pl.DataFrame]:
    """Feed several group-bys from one pass. `collect_all` would read the source once for each."""
    yield pl.DataFrame(schema=frame.collect_schema())
    # Polars marks this method as unstable. This is its only use.
    yield from frame.collect_batches(
        chunk_size=BATCH_ROWS, maintain_order=False, engine="streaming"
    )


def _tally(plan: Plan, frames: Iterable[pl.DataFrame]) -> Tally:
    parts: dict[Grouping, list[pl.DataFrame]] = {grouping: [] for grouping in plan.groupings}
    for frame in frames:
        reader = Reader(_Polars(plan, frame.schema))
        for grouping, held in parts.items():
            shifts = {
                term: frame.select(reader.pilot(term).drop_nulls().head(PILOT_ROWS).mean()).item()
                or 0.0
                for term in grouping.terms
                if not term.unit
            }
            held.append(_group(frame.lazy(), grouping, reader, shifts))
            if len(held) > _PARTS_HELD or sum(part.height for part in held) > CELLS.value:
                held[:] = [cells.add_cells(grouping, held)]
    return Tally({grouping: cells.add_cells(grouping, held) for grouping, held in parts.items()})


def _group(
    frame: pl.LazyFrame,
    grouping: Grouping,
    reader: Reader,
    shifts: dict[Term, float],
    guard: _Guard | None = None,
) -> pl.DataFrame:
    keys, sums, least, most = reader.row(grouping, shifts)
    frame = frame.select(**keys, **sums, **least, **most)
    if guard is not None:
        frame = frame.map_batches(guard, streamable=True, validate_output_schema=False)
    totals = [pl.len().alias("rows"), *map(pl.sum, sums), *map(pl.min, least), *map(pl.max, most)]
    result = frame.group_by(*keys).agg(totals).collect(engine="streaming")
    return cells.from_result(grouping, result, shifts)


class _Guard:
    """Stops a streaming group-by that is making a cell for each row, before memory runs out.

    It looks at a small sample of each batch. Only where most of the sample's keys differ does it
    count the batch's keys, so an ordinary table pays almost nothing.
    """

    _SAMPLE = 512

    def __init__(self, grouping: Grouping) -> None:
        self._grouping = grouping
        self._keys = [grouping.key_name(key) for key in grouping.keys]
        self._limit = CELLS.value
        self._seen: list[pl.Series] = []
        self._lock = threading.Lock()
        self._culprit: pl.DataFrame | None = None

    def __enter__(self) -> _Guard:
        return self

    def __exit__(self, *_: object) -> None:
        # Polars would wrap an error that is raised inside it.
        if self._culprit is not None:
            cells.refuse_size(self._grouping, self._culprit)

    def __call__(self, batch: pl.DataFrame) -> pl.DataFrame:
        keys = batch[self._keys]
        sample = keys[:: max(1, keys.height // self._SAMPLE)].hash_rows()
        if sample.n_unique() > 0.95 * len(sample):
            hashes = keys.hash_rows().unique()
            with self._lock:
                self._seen.append(hashes)
                if sum(map(len, self._seen)) > 2 * self._limit:
                    self._seen = [pl.concat(self._seen).unique()]
                    if len(self._seen[0]) > self._limit:
                        self._culprit = keys
                        raise OverflowError
        return batch


class _Polars:
    """Polars' spelling of the operations, over a frame of just the plan's columns."""

    def __init__(self, plan: Plan, schema: pl.Schema) -> None:
        self._columns = {
            name: (pl.nth(at), dtype)
            for at, (name, dtype) in enumerate(zip(plan.columns, schema.dtypes(), strict=True))
        }

    def raw(self, column: str) -> pl.Expr:
        values, dtype = self._columns[column]
        if dtype.is_nested() or dtype == pl.Object:
            cells.refuse_type(column, dtype.base_type(), as_number=False)
        return values

    def number(self, column: str) -> Number:
        values, dtype = self._columns[column]
        if isinstance(dtype, cells.TEXT_TYPES):
            text = values.cast(pl.String).str.strip_chars()
            number = text.cast(pl.Float64, strict=False)
            return Number(number, number.is_null() & (text != ""))
        if not (dtype.is_numeric() or dtype in (pl.Boolean, pl.Null)):
            cells.refuse_type(column, dtype.base_type(), as_number=True)
        return Number(
            values.cast(pl.Float64), bits={"Float16": 16, "Float32": 32}.get(str(dtype), 64)
        )

    def constant(self, value: float) -> pl.Expr:
        return pl.lit(float(value), pl.Float64)

    def code(self, finding: Finding) -> pl.Expr:
        return pl.lit(int(finding), pl.UInt8)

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

"""Runs a plan on Polars' streaming engine, in one pass over the rows."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping

import polars as pl

from fairchecks._tally import tally as t
from fairchecks._tally.plan import Grouping, Key, Plan
from fairchecks._tally.sources import BATCH_ROWS, Source
from fairchecks._text import plain_text, quote
from fairchecks.errors import DataError

_TEXTS = (pl.String, pl.Categorical, pl.Enum)
_FINDING = pl.Enum(t.FINDINGS)
_PARTS_HELD = 16

# Each of the user's columns, as an expression with its type.
Columns = Mapping[str, tuple[pl.Expr, pl.DataType]]


def run_plan(plan: Plan, source: Source) -> t.Tally:
    """Read the source once and count what the plan asks for."""
    frames = source.read(source.find(plan.columns))
    if isinstance(frames, pl.LazyFrame):
        if len(plan.groupings) == 1:
            return _tally(plan, [frames])
        _columns(plan, frames)
        frames = _batches(frames)
    return _tally(plan, (frame.lazy() for frame in frames))


def _batches(frame: pl.LazyFrame) -> Iterator[pl.DataFrame]:
    """Feed several group-bys from one pass. `collect_all` would read the source once for each."""
    yield pl.DataFrame(schema=frame.collect_schema())
    # Polars marks this method as unstable. This is its only use.
    yield from frame.collect_batches(
        chunk_size=BATCH_ROWS, maintain_order=False, engine="streaming"
    )


def _tally(plan: Plan, frames: Iterable[pl.LazyFrame]) -> t.Tally:
    parts: dict[Grouping, list[pl.DataFrame]] = {grouping: [] for grouping in plan.groupings}
    for frame in frames:
        columns = _columns(plan, frame)
        for grouping, held in parts.items():
            held.append(_count(frame, grouping, columns))
            if len(held) > _PARTS_HELD:
                held[:] = [t.add_cells(held)]
    return t.Tally({grouping: t.add_cells(held) for grouping, held in parts.items()})


def _columns(plan: Plan, frame: pl.LazyFrame) -> Columns:
    columns = {}
    types = frame.collect_schema().dtypes()
    for position, ((name, option), dtype) in enumerate(
        zip(plan.columns.items(), types, strict=True)
    ):
        if dtype.is_nested() or dtype == pl.Object:
            raise DataError(
                f"The column {quote(name)} (set in {option}) has the type {dtype.base_type()}. "
                "Give it one plain value in each row."
            )
        columns[name] = pl.nth(position), dtype
    return columns


def _count(frame: pl.LazyFrame, grouping: Grouping, columns: Columns) -> pl.DataFrame:
    keys = {t.key_name(at): _key(key, *columns[key.column]) for at, key in enumerate(grouping.keys)}
    terms = {}
    if grouping.count:
        terms["people"] = _amount(grouping.count, *columns[grouping.count])
    if grouping.weight:
        weight = _amount(grouping.weight, *columns[grouping.weight])
        terms["weight"] = weight * terms["people"] if grouping.count else weight
        terms["squared_weight"] = terms["weight"] * weight
    sums = [pl.len().cast(pl.Float64).alias("rows"), *(pl.sum(name) for name in terms)]
    cells = frame.select(**keys, **terms).group_by(*keys).agg(sums).collect(engine="streaming")
    people = cells["people" if grouping.count else "rows"]
    return pl.DataFrame(
        {name: as_text(cells[name]) for name in keys}
        | {name: cells[name] if name in cells.columns else people for name in t.SUMS}
    )


def _key(key: Key, column: pl.Expr, dtype: pl.DataType) -> pl.Expr:
    if key.reading == "value":
        return column
    number = _number(key.column, column, dtype)
    missing = number.is_null() | number.is_nan()
    findings: list[tuple[pl.Expr, str | None]] = []
    if isinstance(dtype, _TEXTS):
        written = column.cast(pl.String).str.strip_chars() != ""
        findings.append((number.is_null() & written, t.NOT_A_NUMBER))
    if key.reading == "cutoff":
        # Polars puts NaN above every number, so missing scores are found first.
        above = number >= _in_precision(key.cutoff, dtype)
        findings += [(missing, None), (above, t.ABOVE), (~above, t.BELOW)]
    else:
        findings += [(missing, t.MISSING), (number < 0, t.NEGATIVE)]
        findings.append((number.is_infinite(), t.INFINITE))
        if key.reading == "count":
            findings.append((number != number.floor(), t.FRACTION))
    found = pl.lit(None, _FINDING)
    for condition, finding in reversed(findings):
        found = pl.when(condition).then(pl.lit(finding, _FINDING)).otherwise(found)
    return found


def _in_precision(cutoff: float, dtype: pl.DataType) -> float:
    """Round a cutoff as its column rounds scores, so that a 32-bit 0.7 meets a cutoff of 0.7."""
    if dtype.is_float() and dtype != pl.Float64:
        return float(pl.Series([cutoff], dtype=pl.Float64).cast(dtype).item())
    return cutoff


def _number(name: str, column: pl.Expr, dtype: pl.DataType) -> pl.Expr:
    if isinstance(dtype, _TEXTS):
        return column.cast(pl.String).str.strip_chars().cast(pl.Float64, strict=False)
    if dtype.is_numeric() or dtype in (pl.Boolean, pl.Null):
        return column.cast(pl.Float64)
    raise DataError(
        f"The column {quote(name)} must hold numbers, but has the type {dtype.base_type()}. "
        "Check the options score, count and weight."
    )


def _amount(name: str, column: pl.Expr, dtype: pl.DataType) -> pl.Expr:
    """Read a count or weight. A faulty one adds nothing here, and is counted by its key."""
    number = _number(name, column, dtype)
    return pl.when(number.is_finite() & (number > 0)).then(number).otherwise(0.0)


def as_text(values: pl.Series) -> pl.Series:
    """Spell raw values as plain text, so that cells from any library and type can be added."""
    dtype = values.dtype
    if isinstance(dtype, (*_TEXTS, pl.Boolean, pl.Null)) or dtype.is_integer():
        return values.cast(pl.String)
    if dtype.is_float() and dtype != pl.Float64:
        values = values.cast(pl.String).cast(pl.Float64)
    distinct = values.drop_nulls().unique()
    texts = pl.Series([plain_text(value) for value in distinct], dtype=pl.String)
    lookup = pl.DataFrame({"value": distinct, "text": texts})
    return values.to_frame("value").join(lookup, "value", "left", maintain_order="left")["text"]

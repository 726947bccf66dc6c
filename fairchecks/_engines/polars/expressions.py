"""The operations of `_tally/derived.py` as Polars expressions."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal

import polars as pl

from fairchecks._engines.polars.buckets import Buckets
from fairchecks._tally import cells
from fairchecks._tally.bands import OFFSET_PATTERN
from fairchecks._tally.derived import Number, Operations
from fairchecks._tally.plan import Plan
from fairchecks._util.values import ANSWERS


class PolarsOperations(Operations):
    """The operations in Polars, over a frame of just the plan's columns."""

    def __init__(self, plan: Plan, schema: pl.Schema) -> None:
        self._labels, self._memo = plan.labels, plan.memo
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
            text = text.str.to_lowercase().replace(ANSWERS) if column in self._labels else text
            number = text.cast(pl.Float64, strict=False)
            return Number(number, number.is_null() & (text != ""))
        if not (dtype.is_numeric() or dtype in (pl.Boolean, pl.Null)):
            cells.refuse_type(column, dtype.base_type(), as_number=True)
        return Number(values.cast(pl.Float64), bits=cells.bits_of(dtype))

    def day(self, column: str) -> pl.Expr:
        values, dtype = self._columns[column]
        if isinstance(dtype, pl.Datetime):
            return (values.dt.convert_time_zone("UTC") if dtype.time_zone else values).dt.date()
        if not isinstance(dtype, (*cells.TEXT_TYPES, pl.Date, pl.Null)):
            cells.refuse_days(column, dtype.base_type())
        if dtype == pl.Date:
            return values
        text = values.cast(pl.String).str.strip_chars()
        return pl.when(text.str.contains(OFFSET_PATTERN)).then(text).otherwise(text.str.head(10))

    def bucket(self, column: str) -> pl.Expr:
        values, dtype = self._columns[column]
        if isinstance(dtype, (*cells.TEXT_TYPES, pl.Null)):
            values, dtype = values.cast(pl.String), pl.String()
        if not (dtype.is_numeric() or dtype in (pl.String, pl.Binary, pl.Date, pl.Datetime)):
            cells.refuse_identifiers(column, f"has the type {dtype.base_type()}")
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

"""GX's row conditions as Polars expressions.

They keep the rows that GX's pandas engine would, so that a suite means the same on both sources:
NaN is null, and a null fails every comparison except "not equal" and "not in".
"""

from __future__ import annotations

import datetime as dt
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import polars as pl
from great_expectations.expectations.row_conditions import deserialize_row_condition

from fairchecks import DataError
from fairchecks._util.text import quote

_OPERATORS: dict[str, Callable[[pl.Expr, pl.Expr], pl.Expr]] = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}

# Each column that a condition names, as an expression with its type.
Columns = Mapping[str, tuple[pl.Expr, pl.DataType]]


def condition_of(domain: Mapping[str, Any]) -> Any:
    """Return the row condition of a metric's or an expectation's domain, if it has one."""
    return deserialize_row_condition(domain.get("row_condition") or None)


def is_pandas_query(condition: Any) -> bool:
    """Whether a condition is GX's deprecated text for `pandas.DataFrame.query`."""
    return isinstance(condition, str) or getattr(condition, "type", None) == "pass_through"


def named_columns(condition: Any, names: Sequence[str]) -> list[str]:
    """List the columns that a condition reads. For a query's text, those that it may read."""
    if condition is None:
        return []
    if is_pandas_query(condition):
        text = getattr(condition, "pass_through_filter", condition)
        return [name for name in names if name in text]
    if condition.type in ("and", "or"):
        return [name for part in condition.conditions for name in named_columns(part, names)]
    other = getattr(condition, "other_column", None)
    return [condition.column.name, *([] if other is None else [other.name])]


def translate(condition: Any, columns: Columns) -> pl.Expr:
    """Return the expression that is true for the rows that meet a condition."""
    if condition.type in ("and", "or"):
        combine = pl.all_horizontal if condition.type == "and" else pl.any_horizontal
        return combine(translate(part, columns) for part in condition.conditions)
    column, dtype = columns[condition.column.name]
    column = _comparable(column, dtype)
    if condition.type == "nullity":
        return column.is_null() if condition.is_null else column.is_not_null()
    sign = getattr(condition.operator, "value", condition.operator)
    if condition.type == "column_comparison":
        other = _comparable(*columns[condition.other_column.name])
        return _OPERATORS[sign](column, other).fill_null(False)
    if condition.type != "comparison":
        raise DataError(
            f"A row_condition of the type {quote(condition.type)} cannot run on Polars."
        )
    if sign in ("IN", "NOT_IN"):
        equal = [column == _literal(value, dtype) for value in condition.parameter]
        found = pl.any_horizontal(pl.lit(False), *equal).fill_null(False)
        return found if sign == "IN" else ~found
    return _OPERATORS[sign](column, _literal(condition.parameter, dtype)).fill_null(sign == "!=")


def _comparable(column: pl.Expr, dtype: pl.DataType) -> pl.Expr:
    if dtype.is_float():
        return column.fill_nan(None)
    return column.cast(pl.String) if isinstance(dtype, pl.Categorical | pl.Enum) else column


def _literal(value: Any, dtype: pl.DataType) -> pl.Expr:
    """A date comes back from a saved suite as text."""
    if isinstance(value, str) and isinstance(dtype, pl.Date | pl.Datetime):
        value = dt.datetime.fromisoformat(value)
    zone = getattr(dtype, "time_zone", None)
    if zone and isinstance(value, dt.datetime):
        moment = pl.lit(value).dt
        return moment.convert_time_zone(zone) if value.tzinfo else moment.replace_time_zone(zone)
    return pl.lit(value)

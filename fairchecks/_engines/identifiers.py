"""Keeps a filter that lists identifiers from giving an engine a cell for each person."""

from __future__ import annotations

from collections import defaultdict

import polars as pl

from fairchecks._engines.days import Frame
from fairchecks._tally.group_by import listed_numbers
from fairchecks._tally.plan import Plan


def only_listed(plan: Plan) -> dict[int, list[str]]:
    """Return the values that filters list, by the position of each column that only they read."""
    listed: dict[str, list[str]] = defaultdict(list)
    read_otherwise: set[str | None] = set()
    for group_by in plan.group_bys:
        read_otherwise |= {key.column for key in group_by.keys if key.derivation != "listed"}
        read_otherwise |= {group_by.count, group_by.weight}
        for aggregate in group_by.aggregates:
            read_otherwise |= {aggregate.column, aggregate.minus}
        for key in (key for key in group_by.keys if key.derivation == "listed"):
            listed[key.column] += key.values
    return {
        position: listed[column]
        for position, column in enumerate(plan.columns)
        if column in listed and column not in read_otherwise
    }


def with_one_unlisted_number(frame: Frame, listed: dict[int, list[str]]) -> Frame:
    """In columns of whole numbers, put one number in place of all that are not listed."""
    dtypes = frame.collect_schema().dtypes()
    columns = [
        _listed_or_other(pl.nth(position), dtypes[position], texts)
        for position, texts in listed.items()
        if dtypes[position].is_integer()
    ]
    return frame.with_columns(columns) if columns else frame


def _listed_or_other(numbers: pl.Expr, dtype: pl.DataType, listed: list[str]) -> pl.Expr:
    kept, other = kept_and_other(dtype, listed)
    if other is None:
        return numbers
    is_kept = numbers.is_in(kept.implode()) | numbers.is_null()
    return pl.when(is_kept).then(numbers).otherwise(pl.lit(other, dtype))


def kept_and_other(dtype: pl.DataType, listed: list[str]) -> tuple[pl.Series, int | None]:
    """Return the whole numbers of a type that a list finds, and another, if the type has one."""
    texts = pl.Series(["0", "1", *listed_numbers(listed)])  # a listed true or false finds 1 or 0
    kept = texts.cast(dtype, strict=False).drop_nulls()
    other = min(set(range(len(kept) + 1)) - set(kept))
    return kept, pl.Series([other]).cast(dtype, strict=False).item()

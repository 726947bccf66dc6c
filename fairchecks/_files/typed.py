"""Applies the options about values to Parquet and Arrow files, whose columns have types."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

import polars as pl

from fairchecks._files.batches import Batch
from fairchecks._files.dates import DateReader
from fairchecks._files.nulls import is_null, outcomes_without_nulls
from fairchecks._files.numbers import NumberReader
from fairchecks._files.options import OUTCOMES, Request
from fairchecks._tally.cells import TEXT_TYPES, as_text


def has_work(request: Request) -> bool:
    """Whether the values must be looked at, and so cannot go straight to the group-by."""
    options = request.options
    is_compared = request.is_among_text and bool(request.numeric)  # with their percentages
    chosen = options.null_values or options.decimal or options.percent or options.dates
    return is_compared or bool(chosen)


def respell(frames: Iterator[pl.DataFrame], request: Request) -> Iterator[pl.DataFrame]:
    """Return each frame with the options applied to its columns."""
    numbers = NumberReader(request, typed=False, points=True)
    dates = {column: DateReader(column, request) for column in request.columns}
    first = 1
    for frame in frames:
        rows = partial(pl.Series, range(first, first + len(frame)))
        batch, first = Batch(frame, rows, unit="row"), first + len(frame)
        yield pl.DataFrame(
            [
                _column(values, batch, request, numbers, dates[values.name]).alias(values.name)
                if values.name in dates
                else values
                for values in frame.get_columns()
            ]
        )


def _column(
    named: pl.Series, batch: Batch, request: Request, numbers: NumberReader, dates: DateReader
) -> pl.Series:
    column, values, options = named.name, named.alias(""), request.options
    if values.dtype.is_nested():  # the group-by refuses it
        return values
    is_text, is_number = isinstance(values.dtype, TEXT_TYPES), column in request.numeric
    is_outcome = request.columns[column] in OUTCOMES and not is_number
    text = as_text(values) if is_text or options.null_values else values

    def where(value: str) -> str:
        return batch.where(text == value)

    values = text if is_text else values
    if options.null_values:
        if is_outcome:
            outcomes_without_nulls(column, text.drop_nulls().unique(), request, where)
        values = values.zip_with(~is_null(text, (), request), values.clear(len(values)))
    if is_text and is_number and (options.decimal or options.percent):
        request.usable.update(["decimal", "percent"])
        values = numbers.read({column: values.set(is_null(values, (), request), None)}, batch)[
            column
        ]
    elif is_text and not (is_number or is_outcome) and options.dates:
        request.usable.add("dates")
        values = values.replace(dates.respell(values.drop_nulls().unique(), where))
    elif is_number and (is_text or values.dtype.is_numeric()):
        numbers.watch_scale(column, values.cast(pl.Float64, strict=False))
    return values

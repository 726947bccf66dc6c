"""Feature columns, which a tally holds as text.

Values decide what a feature is, and not types, so it is the same in a file and in a database.
"""

from __future__ import annotations

import numpy as np
import polars as pl

from fairchecks._evaluate.table import Table
from fairchecks._stats.arms import Floats, Indices
from fairchecks._tally.grouping import Key

_DAY = r"^([0-9]{4}-[0-9]{2}-[0-9]{2})(?:$|[T ])"
_CLOCK = r"(?:^|[T ])([0-9]{2}):([0-9]{2}):([0-9]{2}(?:\.[0-9]+)?)"


def _texts(table: Table, column: str, cells: Indices) -> pl.Series:
    return table.cells.text(Key(column)).gather(cells).str.strip_chars().replace("", None)


def levels(table: Table, column: str, cells: Indices) -> Indices:
    """Number a feature's distinct values in the order of their text. Missing ones share 0."""
    return _texts(table, column, cells).fill_null("").rank("dense").to_numpy().astype(np.intp) - 1


def numbers(table: Table, column: str, cells: Indices) -> Floats | None:
    """Give a feature as numbers, if each value is one or is a time. A leading 0 marks a code."""
    texts = _texts(table, column, cells)
    values = _read(texts)
    if values.null_count() > texts.null_count() or texts.str.contains(r"^-?0[0-9]+$").any():
        return None
    return values.fill_null(np.nan).to_numpy()


def order(table: Table, column: str, cells: Indices) -> Floats:
    """Put any feature in order: by number where most values are one, and otherwise by text."""
    texts = _texts(table, column, cells)
    values = _read(texts)
    if 2 * values.count() < texts.count():
        return levels(table, column, cells).astype(np.float64)
    return values.fill_null(np.nan).to_numpy()


def _read(texts: pl.Series) -> pl.Series:
    """Read numbers, and dates and times as seconds. Anything else gives null."""
    values = texts.cast(pl.Float64, strict=False).clip(-1e70, 1e70)
    if values.null_count() == texts.null_count():
        return values
    days = texts.str.extract(_DAY).str.to_date("%Y-%m-%d", strict=False).cast(pl.Int64) * 86400.0
    hours, minutes, seconds = (texts.str.extract(_CLOCK, at).cast(pl.Float64) for at in (1, 2, 3))
    clock = hours * 3600 + minutes * 60 + seconds
    return values.fill_null(days + clock.fill_null(0)).fill_null(clock)

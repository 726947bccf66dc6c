"""Feature columns, which a tally holds as text."""

from __future__ import annotations

import numpy as np
import polars as pl

from fairchecks._evaluate.table import Table
from fairchecks._stats.arms import Floats, Indices
from fairchecks._tally.grouping import Key


def levels(table: Table, column: str, cells: Indices) -> Indices:
    """Number a feature's distinct values. Missing values share a number."""
    texts = table.cells.text(Key(column)).gather(cells).fill_null("").str.strip_chars()
    return texts.rank("dense").to_numpy().astype(np.intp) - 1


def numbers(table: Table, column: str, cells: Indices) -> Floats | None:
    """Give a feature as numbers, with NaN where it is missing, unless it is a category.

    Values decide and not types, so that a feature is the same in a CSV file and in a database.
    Dates count as numbers. A leading zero marks a code.
    """
    texts = table.cells.text(Key(column)).gather(cells).str.strip_chars().replace("", None)
    if texts.str.contains(r"^-?0[0-9]").any() and not texts.str.contains("^[0-9]{4}-").any():
        return None
    values = texts.cast(pl.Float64, strict=False)
    if values.null_count() > texts.null_count():
        values = texts.str.head(10).str.to_date("%Y-%m-%d", strict=False).cast(pl.Float64)
    if values.null_count() > texts.null_count():
        return None
    return values.clip(-1e70, 1e70).fill_null(np.nan).to_numpy()

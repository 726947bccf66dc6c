"""Tables as CSV, for a spreadsheet."""

from __future__ import annotations

import polars as pl

from fairchecks._util.text import inert, printable

# A spreadsheet takes a cell that begins with one of these for a formula.
_FORMULA = ("=", "+", "-", "@")


def to_csv(table: pl.DataFrame) -> str:
    """Write a table. Text that would be a formula gets an apostrophe before it."""

    def cell(value: str) -> str:
        text = inert(printable(value))
        return f"'{text}" if text.lstrip().startswith(_FORMULA) else text

    return table.with_columns(
        texts.replace({value: cell(value) for value in texts.drop_nulls().unique()})
        for texts in table.select(pl.col(pl.String))
    ).write_csv()

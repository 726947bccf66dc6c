"""Reads CSV as text, so that 01 stays apart from 1 and NA can name a group."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

import polars as pl
import pyarrow as pa
from pyarrow import csv

from fairchecks._tally.sources import Source, from_batches
from fairchecks._text import did_you_mean, quote_all
from fairchecks.errors import DataError


def open_delimited(path: Path, columns: Collection[str]) -> Source:
    """Open UTF-8 text with a header line. PyArrow reads it, since Polars lets ragged rows by."""
    separator = "\t" if path.suffix.lower() in (".tsv", ".tab") else ","
    ragged: list[Any] = []

    def refuse(row: Any) -> str:
        ragged.append(row)
        return "error"

    def explain() -> DataError:
        if not ragged:
            return DataError("The file is not CSV in UTF-8 with a header. Save it in that form.")
        row = ragged[0]
        return DataError(
            f"Row {row.number} (the header is row 1) has {row.actual_columns} cells, but the "
            f"header has {row.expected_columns}. Mend the row, or quote cells that hold a comma."
        )

    parse = csv.ParseOptions(
        delimiter=separator, newlines_in_values=True, invalid_row_handler=refuse
    )
    try:
        names = csv.open_csv(path, csv.ReadOptions(use_threads=False), parse).schema.names
    except (pa.ArrowInvalid, UnicodeDecodeError):
        raise explain() from None
    if not any(column in names or did_you_mean(column, names) for column in columns):
        # The first line may be somebody's row, so it is not quoted.
        raise DataError(
            f"The first line names none of the columns {quote_all(columns)}. "
            "Check that it is the header, and that commas separate it."
        )

    def read(positions: list[int]) -> Iterator[pl.DataFrame]:
        wanted = [names[position] for position in positions]
        convert = csv.ConvertOptions(
            column_types=dict.fromkeys(wanted, pa.string()),
            include_columns=wanted,
            null_values=["", "NaN"],
            strings_can_be_null=True,
        )
        try:
            reader = csv.open_csv(path, csv.ReadOptions(use_threads=False), parse, convert)
            yield from from_batches(reader, reader.schema)
        except pa.ArrowInvalid:
            raise explain() from None

    return Source(names, read)

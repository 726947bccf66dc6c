"""What the readers of text and workbooks give: batches of rows whose cells are text."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import polars as pl

from fairchecks._files.header import Found


@dataclass(frozen=True)
class Batch:
    """Some rows of a file, as text. Columns are named by their positions in the file.

    Attributes:
        cells: The columns that are needed.
        lines: Gives the line on which each row begins. It may be slow.
        whole: Gives every column. It may be slow, and is None if every row is surely a person.
        suspect: Whether `whole` must be searched even if `cells` shows nothing odd.
        unended: Whether the file stops after these rows without a line end.
        unit: What the format calls a line.
    """

    cells: pl.DataFrame
    lines: Callable[[], pl.Series]
    whole: Callable[[], pl.DataFrame] | None = None
    suspect: bool = True
    unended: bool = False
    unit: str = "line"

    def where(self, rows: pl.Series) -> str:
        """Name the line of the first row of a mask."""
        return f"{self.unit} {self.lines().filter(rows)[0]}"

    def without(self, rows: pl.Series) -> Batch:
        """Drop the rows of a mask."""
        if not rows.any():
            return self
        return replace(
            self,
            cells=self.cells.filter(~rows),
            lines=lambda: self.lines().filter(~rows),
            whole=None,
            unended=self.unended and not rows[-1],
        )


@dataclass(frozen=True)
class TextTable:
    """A file whose cells are text.

    Attributes:
        typed: Whether the format has numbers of its own, which arrive in plain form. Text in
            a column of numbers then arrives with a space after it, to tell it from them.
        points: Whether the format speaks against a decimal comma, as commas between cells do.
    """

    names: Sequence[str]
    found: Found
    batches: Iterator[Batch]
    typed: bool = False
    points: bool = False

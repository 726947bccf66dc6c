"""Turns the text of a file's cells into the values that a clean file would hold."""

from __future__ import annotations

from collections.abc import Iterator

import polars as pl

from fairchecks._files.batches import Batch, TextTable
from fairchecks._files.dates import DateReader
from fairchecks._files.header import repeated_name
from fairchecks._files.nulls import (
    is_null,
    outcomes_without_nulls,
    without_null_numbers,
    without_nulls,
)
from fairchecks._files.numbers import NumberReader, not_numbers
from fairchecks._files.options import CLUSTERS, OUTCOMES, Request
from fairchecks._files.rows import RowSieve
from fairchecks._tally.cells import refuse_identifiers
from fairchecks._util.text import quote
from fairchecks._util.values import ANSWERS, NAMES, NULL_NUMBERS
from fairchecks.errors import DataError

# Up to this many values, comparing with each is faster than hashing.
_FEW = 8
# What would be refused as an identifier, had the file a type for it. Midnights stand for days.
_NO_ID = r"(?i)^(true|false|-?[0-9]*\.[0-9]*[1-9][0-9]*|[0-9/.-]{8,10}[t ]0*:?0*:?0*[1-9].*)$"


def read_cells(table: TextTable, request: Request) -> Iterator[pl.DataFrame]:
    """Return the needed columns under the suite's names: at least one frame."""
    sieve, reader = RowSieve(table, request), _CellReader(table, request)
    words = [str(at[0]) for column, at in table.found.items() if column not in request.numeric]
    distinct: dict[str, pl.Series] = {}
    for batch in table.batches:
        distinct = {at: _distinct(batch.cells[at], distinct.get(at)) for at in words}
        people = sieve.sift(batch, list(distinct.values()))
        if people is not batch:
            distinct = {at: _distinct(people.cells[at], None) for at in words}
        yield sieve.sift_sum(reader.read(people, distinct), people)
    sieve.finish()


def _distinct(text: pl.Series, before: pl.Series | None) -> pl.Series:
    """Return the distinct values: the same object as before if they are the same."""
    if before is not None and len(before) <= _FEW:
        counts = [text.null_count() if v is None else (text == v).sum() for v in before]
        if all(counts) and sum(counts) == len(text):
            return before
    found = text.unique(maintain_order=True)
    if before is not None and len(before) == len(found) and before.sort().equals(found.sort()):
        return before
    return found


class _CellReader:
    def __init__(self, table: TextTable, request: Request) -> None:
        self._table, self._request = table, request
        self._numbers = NumberReader(request, typed=table.typed, points=table.points)
        self._dates = {column: DateReader(column, request) for column in table.found}
        self._is_number = {c: True for c in table.found if c in request.numeric}
        self._plain_words: dict[str, pl.Series] = {}
        self._is_float: dict[str, bool] = {}
        self._before: dict[str, pl.Series] = {}

    def read(self, batch: Batch, distinct: dict[str, pl.Series]) -> pl.DataFrame:
        if batch.unended:
            self._check_end(batch, distinct)
        if len(batch.cells):
            self._before = distinct
        columns, spelt = {}, {}
        for column, (at, *repeats) in self._table.found.items():
            text = batch.cells[str(at)]
            for other in repeats:
                if (differ := text.ne_missing(batch.cells[str(other)])).any():
                    raise repeated_name(column, f" on {batch.where(differ)}")
            is_number = self._holds_numbers(column, distinct.get(str(at)))
            if is_number is None:
                columns[column] = pl.Series(dtype=pl.Null).extend_constant(None, len(text))
            elif not is_number:
                columns[column] = self._words(column, text, distinct[str(at)], batch)
                if self._table.typed and self._request.may_be_number(column):
                    columns[column] = columns[column].str.strip_suffix(" ")
            elif (numbers := self._plain(column, text)) is not None:
                columns[column] = numbers
            else:
                text = without_nulls(column, text, NULL_NUMBERS, self._request)
                if self._request.columns[column] == "label":  # as for a mean error
                    answers = text.str.strip_chars().str.to_lowercase()
                    text = answers.replace_strict(ANSWERS, default=None).fill_null(text)
                if (numbers := self._numbers.read_plain(column, text)) is None:
                    spelt[column] = text
                else:
                    columns[column] = numbers
        columns |= self._numbers.read(spelt, batch)
        for column, values in columns.items():
            if values.dtype == pl.Float64:
                columns[column] = without_null_numbers(values, self._request)
        return pl.DataFrame(columns) if columns else batch.cells

    def _holds_numbers(self, column: str, values: pl.Series | None) -> bool | None:
        """A feature is judged by the first batch that has any value of it."""
        if values is None or self._request.columns[column] != "features":
            return column in self._is_number
        if column not in self._is_number:
            values = values.filter(~is_null(values, NULL_NUMBERS, self._request)).drop_nulls()
            if values.is_empty():
                return None
            is_code = values.str.contains(r"^\s*0[0-9]")
            self._is_number[column] = not (not_numbers(values) | is_code).any()
        return self._is_number[column]

    def _plain(self, column: str, text: pl.Series) -> pl.Series | None:
        if self._request.options.null_values:  # they may be numbers, such as -999
            return None
        return self._numbers.read_plain(column, text)

    def _words(self, column: str, text: pl.Series, values: pl.Series, batch: Batch) -> pl.Series:
        """Respell a column of groups or outcomes, working on its distinct values."""
        if self._plain_words.get(column) is values:
            return text
        distinct, values = values, values.drop_nulls()

        def where(value: str) -> str:
            return batch.where(text == value)

        if self._request.columns[column] in CLUSTERS and (
            values.str.contains(_NO_ID).sum() > len(values) / 2
        ):
            refuse_identifiers(column, "holds fractions, times or booleans")
        if self._request.columns[column] in OUTCOMES:
            plain = outcomes_without_nulls(column, values, self._request, where)
            plain = plain.str.replace(r"^\s*(-?[01]),00?\s*$", "${1}")
        else:
            # Nan is a name too, so only the spellings that programs write count as missing.
            is_name = values.str.strip_chars().is_in(NAMES)
            plain = without_nulls(column, values.set(is_name, None), (), self._request)
            plain = self._whole_numbers(column, values.zip_with(is_name, plain))
            dates = self._dates[column].respell(values, where)
            plain = plain.replace(dates) if dates else plain
        changed = plain.ne_missing(values)
        if changed.any():
            return text.replace(values.filter(changed), plain.filter(changed))
        self._plain_words[column] = distinct
        return text

    def _whole_numbers(self, column: str, values: pl.Series) -> pl.Series:
        """Read 1.0 as 1 in a column of floats. pandas writes integers so if any is missing."""
        zeros = "0+" if self._request.columns[column] in CLUSTERS else "0"  # as decimals have
        pattern = rf"^(-?(0|[1-9][0-9]*))\.{zeros}$"
        if column not in self._is_float and values.count():
            self._is_float[column] = values.str.contains(pattern).all()
        if self._request.options.verbatim or not self._is_float.get(column):
            return values
        self._request.assume(f"Read the numbers in {quote(column)} without their '.0'", "verbatim")
        return values.str.replace(pattern, "${1}")

    def _check_end(self, batch: Batch, distinct: dict[str, pl.Series]) -> None:
        """A file that stops inside its last cell still has rows of the right width."""
        at = str(len(self._table.names) - 1)
        if at in batch.cells.columns and len(batch.cells):
            last = batch.cells[at][-1] or ""
            others = pl.concat([self._before.get(at, batch.cells[at][:0]), batch.cells[at][:-1]])
            begins_another = not (others.fill_null("") == last).any() and (
                others.str.starts_with(last).any()
            )
            if begins_another if at in distinct or not last else last[-1] in ".,eE-":
                raise DataError(
                    f"The file stops on line {batch.lines()[-1]} in what looks like part of a "
                    "value, so it seems cut short. If it is whole, end it with a line break."
                )
        self._request.assume("Took the last line as whole, though it has no line end")

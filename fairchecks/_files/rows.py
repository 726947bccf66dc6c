"""Finds the rows that are not people: blank rows, repeated headers and totals."""

from __future__ import annotations

import math
import operator
from collections import defaultdict
from collections.abc import Sequence

import polars as pl

from fairchecks._files.batches import Batch, TextTable
from fairchecks._files.header import loose
from fairchecks._files.options import Request, option
from fairchecks._util.text import counted
from fairchecks.errors import DataError

_SURELY = (
    r"(grand |sub[- ]?)?totals?|totaa?le?|totales|totaux|total g[eé]n[eé]ral|sous-total"
    r"|(zwischen|gesamt)?summe|(ins)?gesamt|gesamtergebnis"
)
_PERHAPS = r"(grand |sub[- ]?)?totals?\b.*|.*\btotal|sum|all|overall|average|mean"
TOTAL = rf"(?i)^\W*({_SURELY})\W*$"
# These are names too, so they mark a total only in a row with an empty cell, or in a group column.
_PERHAPS_TOTAL = rf"(?i)^\W*({_SURELY}|{_PERHAPS})\W*$"
_GROUP_TOTAL = rf"(?i)^\W*({_SURELY}|all|overall|.* total|total \(.*\))\W*$"
# Text with none of these holds no total row.
TOTAL_HINT = r"(?i-u)tota|gesamt|sum|all|average|mean"


class RowSieve:
    """Takes blank rows, repeated headers and totals out of the batches of one file."""

    def __init__(self, table: TextTable, request: Request) -> None:
        self._request = request
        self._names = [loose(name) for name in table.names]
        self._needed = {str(at[0]): column for column, at in table.found.items()}
        self._headers = self._totals = 0
        self._sums: dict[str, float] = defaultdict(float)
        self._harmless: Sequence[pl.Series] | None = None

    def sift(self, batch: Batch, distinct: Sequence[pl.Series]) -> Batch:
        """Keep the people. `distinct` has the values of each needed column of text."""
        if batch.whole is None and self._request.options.totals == "drop":
            totals = self._find_totals(_trimmed(batch.cells))
            self._count_totals(totals, batch)
            return batch.without(totals)
        if batch.whole is None or not (batch.suspect or self._hints(distinct)):
            return batch
        whole = _trimmed(batch.whole())
        blank = _rows(whole, pl.all_horizontal(pl.all() == ""))
        headers = self._find_headers(whole, batch)
        totals = self._find_totals(whole) & ~headers
        self._count_totals(totals, batch)
        self._headers += int(headers.sum())
        return batch.without(blank | headers | totals)

    def sift_sum(self, values: pl.DataFrame, batch: Batch) -> pl.DataFrame:
        """Catch a total with no label: a last row of no group that holds the sum of a column."""
        if self._request.options.totals == "keep" or len(values) == 0:
            return values
        last, is_sum = values.row(-1, named=True), False
        numbers = [column for column in last if column in self._request.numeric]
        for column in numbers:
            self._sums[column] += float(values[column].fill_nan(None).sum())
            value = last.pop(column)
            is_sum |= bool(value) and math.isclose(2 * value, self._sums[column], rel_tol=1e-4)
        if not (is_sum and last) or any(str(v or "").strip() for v in last.values()):
            return values
        self._count_totals(pl.int_range(len(values), eager=True) == len(values) - 1, batch)
        return values[:-1]

    def _count_totals(self, totals: pl.Series, batch: Batch) -> None:
        if totals.any() and self._request.options.totals == "error":
            raise DataError(
                f"{batch.where(totals).capitalize()} looks like a total, which would count people "
                f"twice. Set {option('totals')} to 'drop' to leave out such rows, or to 'keep' if "
                "they are people."
            )
        self._totals += int(totals.sum())

    def finish(self) -> None:
        """Note what was taken out."""
        if self._headers:
            self._request.assume(f"Skipped {counted(self._headers, 'repeat')} of the header")
        if self._totals:
            self._request.assume(f"Left out {counted(self._totals, 'total row')}", "totals")

    def _hints(self, distinct: Sequence[pl.Series]) -> bool:
        if self._harmless and all(map(operator.is_, distinct, self._harmless)):
            return False
        blank = all(v.has_nulls() or (v.str.strip_chars() == "").any() for v in distinct)
        if blank or any(_loose(values).is_in(self._names).any() for values in distinct):
            return True
        self._harmless = distinct
        return False

    def _find_headers(self, whole: pl.DataFrame, batch: Batch) -> pl.Series:
        names = {name: self._names[int(name)] for name in self._needed}
        if not any(_loose(whole[name].unique()).is_in(self._names).any() for name in names):
            return _rows(whole, pl.lit(False))
        keys = pl.DataFrame([_loose(column) for column in whole])
        same = [pl.nth(at) == name for at, name in enumerate(self._names)]
        repeats = _rows(keys, pl.all_horizontal(same))
        in_place = [pl.col(at) == name for at, name in names.items()]
        anywhere = [pl.any_horizontal(pl.all() == name) for name in names.values()]
        moved = _rows(keys, pl.all_horizontal(anywhere) & ~pl.all_horizontal(in_place))
        if len(names) > 1 and moved.any():
            raise DataError(
                f"{batch.where(moved).capitalize()} is a header with the columns in another order, "
                "as when files are joined. Pass those files one by one."
            )
        others = keys.filter(~repeats)
        if repeats.any() and all((others[at] == name).any() for at, name in names.items()):
            raise DataError(
                f"{batch.where(repeats).capitalize()} may be a person or a repeat of the header, "
                "since the names of the columns are among their values. Rename the columns."
            )
        return repeats

    def _find_totals(self, whole: pl.DataFrame) -> pl.Series:
        request = self._request
        if request.options.totals == "keep":
            return _rows(whole, pl.lit(False))
        first = pl.coalesce(pl.when(pl.col(at) != "").then(at) for at in whole.columns)
        needed = [pl.col(at) for at in self._needed] or [pl.first()]
        lacks = pl.any_horizontal(column == "" for column in needed)
        # A table of counts may have a total over any of its columns.
        anywhere = [pl.all()] if "count" in request.columns.values() else []
        found = [first.str.contains(TOTAL), lacks & first.str.contains(_PERHAPS_TOTAL)]
        found += [column.str.contains(_GROUP_TOTAL) for column in needed + anywhere]
        return _rows(whole, pl.any_horizontal(found))


def _trimmed(cells: pl.DataFrame) -> pl.DataFrame:
    return cells.select(pl.all().str.strip_chars().fill_null(""))


def _rows(frame: pl.DataFrame, condition: pl.Expr) -> pl.Series:
    return frame.with_columns(found=condition.fill_null(False))["found"]


def _loose(values: pl.Series) -> pl.Series:
    """Do to many values what `loose` does to one."""
    folded = values.str.normalize("NFKC").str.to_lowercase().str.replace_all("ß", "ss")
    return folded.str.replace_all(r"[\s_-]+", " ").str.strip_chars('\ufeff\u200b" ')

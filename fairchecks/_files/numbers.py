"""Reads numbers as people write them, and refuses those that could mean two things."""

from __future__ import annotations

from collections.abc import Mapping

import polars as pl

from fairchecks._files.batches import Batch
from fairchecks._files.options import Mark, Request, option
from fairchecks._util.text import quote
from fairchecks.errors import DataError


def _pattern(decimal: str, thousands: str) -> str:
    grouped = [
        rf"[1-9][0-9]{{0,2}}({mark}[0-9]{{3}})+|[1-9][0-9]?({mark}[0-9]{{2}})+{mark}[0-9]{{3}}"
        for mark in (thousands, " ", "'")
    ]
    whole = "|".join([*grouped, "[0-9]+"])
    return rf"(?i)^[-+]?((({whole})({decimal}[0-9]*)?|{decimal}[0-9]+)(e[-+]?[0-9]+)?|inf(inity)?)$"


_PATTERNS: dict[Mark, str] = {"point": _pattern(r"\.", ","), "comma": _pattern(",", r"\.")}
_AMBIGUOUS = r"^[-+]?[1-9][0-9]{0,2}[.,][0-9]{3}$"
PERCENT_ADVICE = (
    f"Set {option('percent')} to 'number' to read 45% as 45, or to 'fraction' to read it as 0.45."
)


def _bare(text: pl.Series) -> pl.Series:
    """Leave the sign, the digits and the marks between them."""
    return (
        text.str.replace_all(r"\s+", " ")
        .str.replace_all("[\u2212\u2013]", "-")
        .str.replace_all("\u2019", "'")
        .str.replace(r" ?\p{Sc} ?| ?% ?$", "")
        .str.strip_chars()
        .str.replace(r"^\((.*)\)$|^(.*[0-9])-$", "-${1}${2}")
    )


def not_numbers(text: pl.Series) -> pl.Series:
    """Mark the text that is a number under neither decimal mark."""
    bare = _bare(text)
    return ~(bare.str.contains(_PATTERNS["point"]) | bare.str.contains(_PATTERNS["comma"]))


class NumberReader:
    """Reads the number columns of one file, and remembers the decimal mark of each."""

    def __init__(self, request: Request, *, typed: bool, points: bool) -> None:
        """`typed` formats have numbers of their own. With `points`, a lone 1.234 is a fraction."""
        self._request, self._typed, self._points = request, typed, points
        self._marks: dict[str, Mark] = {}

    def read_plain(self, column: str, text: pl.Series) -> pl.Series | None:
        """Read a column at full speed, if it is plain numbers whose meaning is beyond doubt."""
        numbers = None if (column, "%") in self._request.scales else self._plain(column, text)
        if numbers is not None:
            self.watch_scale(column, numbers)
        return numbers

    def watch_scale(self, column: str, numbers: pl.Series) -> None:
        """Remember that a column has a bare number above 1, which no percentage may join."""
        scales = self._request.scales
        if (column, "number") not in scales and _is_over_one(numbers).any():
            scales.add((column, "number"))

    def _plain(self, column: str, text: pl.Series) -> pl.Series | None:
        mark = self._request.options.decimal or self._marks.get(column)
        numbers = text.cast(pl.Float64, strict=False)
        if numbers.null_count() > text.null_count():
            return None
        if self._typed or mark == "point" or not text.str.contains(".", literal=True).any():
            return numbers
        if mark is None and _shows_point(text.head(1000)):
            self._marks[column] = "point"
            return numbers
        return None

    def read(self, texts: Mapping[str, pl.Series], batch: Batch) -> dict[str, pl.Series]:
        """Read columns in any spelling. One column may settle the decimal mark for another."""
        bare = {column: _bare(text) for column, text in texts.items()}
        if self._typed:
            # The format's own numbers say nothing of how its text is written.
            own = {column: text.cast(pl.Float64, strict=False) for column, text in texts.items()}
            bare = {c: text.set(own[c].is_not_null(), None) for c, text in bare.items()}
        for column, text in bare.items():
            self._learn(column, text, batch)
        numbers = {c: self._convert(c, texts[c], text, batch) for c, text in bare.items()}
        if self._typed:
            numbers = {c: values.fill_null(own[c]) for c, values in numbers.items()}
        for column, values in numbers.items():
            self._check_scale(column, texts[column], values, batch)
        return numbers

    def _learn(self, column: str, bare: pl.Series, batch: Batch) -> None:
        fits = {mark: bare.str.contains(pattern) for mark, pattern in _PATTERNS.items()}
        if (neither := ~(fits["point"] | fits["comma"])).any():
            raise DataError(
                f"On {batch.where(neither)}, {quote(column)} holds text that is not a number. "
                f"Fix it, or list it in {option('null_values')} if it means a missing value."
            )
        shown = [(bad.arg_true()[0], m) for m, ok in fits.items() if (bad := ~ok).any()]
        mark = self._request.options.decimal or self._marks.get(column)
        if mark is None and shown:
            mark = self._marks[column] = "comma" if min(shown)[1] == "point" else "point"
        if mark and not fits[mark].all():
            raise DataError(
                f"On {batch.where(~fits[mark])}, {quote(column)} holds a number that does not fit "
                f"a decimal {mark}, by which the column is read. Write all its numbers in one "
                f"way, and check {option('decimal')}."
            )

    def _settle(self, column: str, bare: pl.Series, batch: Batch) -> Mark:
        """Choose a mark for a column whose own numbers have not shown one."""
        doubtful = bare.str.contains(_AMBIGUOUS)
        if not doubtful.any():
            return "point"
        marks = set(self._marks.values())
        has_comma = bare.str.contains(",", literal=True).any()
        is_count = self._request.columns[column] == "count"
        has_fraction = (doubtful & ~bare.str.ends_with("000")).any()
        mark: Mark
        if len(marks) == 1:
            mark = marks.pop()
        elif self._points and not (has_comma or is_count or marks):
            mark = "point"
        elif is_count and (has_comma or not self._points) and has_fraction:
            mark = "point" if has_comma else "comma"  # a count has none
        else:
            raise DataError(
                f"On {batch.where(doubtful)}, {quote(column)} holds a number such as "
                f"{'1,234' if has_comma else '1.234'}, whose mark may stand for thousands or for a "
                f"fraction. Set {option('decimal')} to 'point' or 'comma'."
            )
        self._request.assume(f"Read {quote(column)} with a decimal {mark}", "decimal")
        self._marks[column] = mark
        self._learn(column, bare, batch)
        return mark

    def _convert(self, column: str, text: pl.Series, bare: pl.Series, batch: Batch) -> pl.Series:
        request = self._request
        mark = request.options.decimal or self._marks.get(column)
        mark = mark or self._settle(column, bare, batch)
        if not request.options.decimal and bare.str.contains(r"[, ']|\..*\.").any():
            request.assume(f"Read {quote(column)} with a decimal {mark}", "decimal")
        digits = bare.str.replace_all("[, ']" if mark == "point" else "[. ']", "")
        digits = digits.str.replace(",", ".", literal=True)
        numbers = digits.cast(pl.Float64, strict=False)
        percents = text.str.contains("%", literal=True).fill_null(False)
        if request.options.percent == "number" or not percents.any():
            return numbers
        if request.options.percent is None:
            request.assume(f"Read percentages in {quote(column)} as fractions of 1", "percent")
        # Through text, since 57.1 / 100 is not the float 0.571.
        fractions = (digits + "e-2").cast(pl.Float64, strict=False).fill_null(numbers / 100)
        return fractions.zip_with(percents, numbers)

    def _check_scale(self, column: str, text: pl.Series, values: pl.Series, batch: Batch) -> None:
        if self._request.options.percent is not None:
            return
        percents, scales = text.str.contains("%", literal=True), self._request.scales
        bare = ~percents & _is_over_one(values)
        self.watch_scale(column, values.filter(bare))
        if percents.any():
            scales.add((column, "%"))
        if {(column, "%"), (column, "number")} <= scales:
            fault = (
                f"percentages, but on {batch.where(bare)} a number above 1 with no % sign"
                if bare.any()
                else f"numbers above 1 with no % sign, but on {batch.where(percents)} a percentage"
            )
            raise DataError(f"{quote(column)} holds {fault}. {PERCENT_ADVICE}")


def _is_over_one(numbers: pl.Series) -> pl.Series:
    return (numbers.abs() > 1) & numbers.is_not_nan()


def _shows_point(plain: pl.Series) -> bool:
    return (plain.str.contains(".", literal=True) & ~plain.str.contains(_AMBIGUOUS)).any()

"""Turns the text of a file's cells into the rows and values that a clean file would hold."""

from __future__ import annotations

import datetime as dt
import math
import operator
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import suppress

import polars as pl

from fairchecks._files.options import CLUSTERS, OUTCOMES, Dates, Mark, Request, loose, option
from fairchecks._files.text import Batch, TextTable, repeated_name
from fairchecks._tally.cells import refuse_identifiers
from fairchecks._tally.days import TIME_PATTERN
from fairchecks._util.text import (
    ANSWERS,
    MONTHS,
    NAMES,
    NULL_NUMBERS,
    NULL_OUTCOMES,
    as_number,
    counted,
    plain_text,
    quote,
    quote_all,
)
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
# Text with a total row matches both. The first is quick, and the second rules out such as "small".
# A word may begin after a masked escape, and an underscore may be the separator.
TOTAL_HINTS = (
    r"(?i-u)tota|gesamt|(summe|sum|all|average|mean)(\b|_)",
    r"(?i-u)tota|gesamt|summe|(\b|_|\x00[a-z])(sum|all|overall|average|mean)(\b|_)",
)


class _RowSieve:
    """Takes blank rows, repeated headers and totals out of the batches of one file."""

    def __init__(self, table: TextTable, request: Request) -> None:
        self._request = request
        self._names = [loose(name) for name in table.names]
        self._needed = {str(places[0]): column for column, places in table.column_positions.items()}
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
        if not (is_sum and last) or any(str(cell or "").strip() for cell in last.values()):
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
        blank = all(
            values.has_nulls() or (values.str.strip_chars() == "").any() for values in distinct
        )
        if blank or any(_loose(values).is_in(self._names).any() for values in distinct):
            return True
        self._harmless = distinct
        return False

    def _find_headers(self, whole: pl.DataFrame, batch: Batch) -> pl.Series:
        names = {name: self._names[int(name)] for name in self._needed}
        if not any(_loose(whole[name].unique()).is_in(self._names).any() for name in names):
            return _rows(whole, pl.lit(False))
        keys = pl.DataFrame([_loose(column) for column in whole])
        same = [pl.nth(position) == name for position, name in enumerate(self._names)]
        repeats = _rows(keys, pl.all_horizontal(same))
        in_place = [pl.col(position) == name for position, name in names.items()]
        anywhere = [pl.any_horizontal(pl.all() == name) for name in names.values()]
        moved = _rows(keys, pl.all_horizontal(anywhere) & ~pl.all_horizontal(in_place))
        if len(names) > 1 and moved.any():
            raise DataError(
                f"{batch.where(moved).capitalize()} is a header with the columns in another order, "
                "as when files are joined. Pass those files one by one."
            )
        others = keys.filter(~repeats)
        if repeats.any() and all(
            (others[position] == name).any() for position, name in names.items()
        ):
            raise DataError(
                f"{batch.where(repeats).capitalize()} may be a person or a repeat of the header, "
                "since the names of the columns are among their values. Rename the columns."
            )
        return repeats

    def _find_totals(self, whole: pl.DataFrame) -> pl.Series:
        request = self._request
        if request.options.totals == "keep":
            return _rows(whole, pl.lit(False))
        first = pl.coalesce(
            pl.when(pl.col(position) != "").then(position) for position in whole.columns
        )
        needed = [pl.col(position) for position in self._needed] or [pl.first()]
        lacks = pl.any_horizontal(column == "" for column in needed)
        # A table of counts may have a total over any of its columns.
        anywhere = [pl.all()] if "count" in request.columns.values() else []
        signs_of_total = [first.str.contains(TOTAL), lacks & first.str.contains(_PERHAPS_TOTAL)]
        signs_of_total += [column.str.contains(_GROUP_TOTAL) for column in needed + anywhere]
        return _rows(whole, pl.any_horizontal(signs_of_total))


def _trimmed(cells: pl.DataFrame) -> pl.DataFrame:
    return cells.select(pl.all().str.strip_chars().fill_null(""))


def _rows(frame: pl.DataFrame, condition: pl.Expr) -> pl.Series:
    return frame.with_columns(found=condition.fill_null(False))["found"]


def _loose(values: pl.Series) -> pl.Series:
    """Do to many values what `loose` does to one."""
    folded = values.str.normalize("NFKC").str.to_lowercase().str.replace_all("ß", "ss")
    return folded.str.replace_all(r"[\s_-]+", " ").str.strip_chars('\ufeff\u200b" ')


def _words(text: pl.Series) -> pl.Series:
    return text.str.strip_chars().str.to_lowercase()


def is_null(text: pl.Series, usual: Collection[str], request: Request) -> pl.Series:
    """Mark the missing cells. Where -999 is listed, the -999.0 of a column of floats is too."""
    chosen = request.options.null_values
    words = list(usual) if chosen is None else [word.strip().lower() for word in chosen]
    whole = [word.removesuffix(".0") for word in words if as_number(word) is not None]
    words += [number + end for number in whole for end in ("", ".0", ".00", ",0", ",00")]
    cell_words = _words(text)
    if whole and usual is not NULL_NUMBERS:  # in which 9.000 may be nine thousand
        cell_words = cell_words.str.replace(r"^(-?[0-9]+)\.0+$", "${1}")
    return cell_words.is_in(["", "nan", *words]).fill_null(False)


def _without_null_numbers(numbers: pl.Series, request: Request) -> pl.Series:
    """Make null the numbers that `null_values` lists, however the file wrote them."""
    parsed = (as_number(word.strip()) for word in request.options.null_values or ())
    listed = [float(number) for number in parsed if number is not None]
    return numbers.set(numbers.is_in(listed).fill_null(False), None) if listed else numbers


def _without_nulls(
    column: str, text: pl.Series, usual: Collection[str], request: Request
) -> pl.Series:
    """Make the missing cells null, and note which words were taken for that."""
    nulls = is_null(text, usual, request)
    words = set(text.filter(nulls).unique().str.strip_chars()) - {""}
    if words and request.options.null_values is None:
        request.assume(
            f"Read {quote_all(sorted(words))} in {quote(column)} as missing", "null_values"
        )
    return text.set(nulls, None)


def outcomes_without_nulls(
    column: str, values: pl.Series, request: Request, where: Callable[[str], str]
) -> pl.Series:
    """Do the same for a label or a prediction. `where` finds a value's line."""
    named = {value.strip().lower() for name, value in request.named if name == column}
    usual = [word for word in NULL_OUTCOMES if word not in named]
    plain = _without_nulls(column, values, usual, request)
    if not request.options.is_literal and len(
        unlisted_nulls := plain.filter(_words(plain).is_in(usual))
    ):
        raise DataError(
            f"On {where(unlisted_nulls[0])}, {quote(column)} holds {quote(unlisted_nulls[0])}, "
            f"which usually means a missing value, but is not in {option('null_values')}. List it "
            "there, or in the suite's positive or negative if it is an outcome."
        )
    return plain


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


def _not_numbers(text: pl.Series) -> pl.Series:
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
            native_numbers = {
                column: text.cast(pl.Float64, strict=False) for column, text in texts.items()
            }
            bare = {
                column: text.set(native_numbers[column].is_not_null(), None)
                for column, text in bare.items()
            }
        for column, text in bare.items():
            self._learn(column, text, batch)
        numbers = {
            column: self._convert(column, texts[column], text, batch)
            for column, text in bare.items()
        }
        if self._typed:
            numbers = {
                column: values.fill_null(native_numbers[column])
                for column, values in numbers.items()
            }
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
        shown = [
            (bad.arg_true()[0], candidate)
            for candidate, fitting in fits.items()
            if (bad := ~fitting).any()
        ]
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


_PART = r"([0-9]{1,4}|[a-z]{3,9})(?:st|nd|rd|th)?"
_BETWEEN = r"([-/]|[.,]? |\.)"
_TIME = r"([0-9]{1,2}):([0-9]{2})(?::([0-9]{2}(?:\.[0-9]+)?))? ?([ap]m)? ?(z|utc|[-+][0-9:]{2,5})?"
_SHAPE = rf"(?i)^\s*{_PART}{_BETWEEN}{_PART}{_BETWEEN}{_PART}(?:(?:t|,? ){_TIME})?\s*$"
_ISO_TIME = (
    r"^([12][0-9]{3}-[0-9]{2}-[0-9]{2})[T ]((?:[01][0-9]|2[0-3])(?::[0-5][0-9]){2})(?:\.0+)?$"
)
_ORDERS = {"dmy": "day first", "mdy": "month first", "ymd": "year first"}


def _readings(text: str, chosen: Dates | None) -> dict[str, str]:
    """Return the date that a text means under each order. The key "" says that none is needed."""
    if not (match := re.match(_SHAPE, text.lower())):
        return {}
    first, mark, second, other_mark, third, *time = match.groups()
    parts = (first, second, third)
    if not (first + second + third).isdigit():
        orders = {"": "mdy" if first.isalpha() else "ymd" if len(first) == 4 else "dmy"}
        if chosen == "ymd" and len(third) <= 2 and second.isalpha():
            orders = {"": "ymd"}
    elif mark != other_mark or mark == " ":
        return {}
    elif len(first) == 4:
        orders = {"": "ymd"}
    elif len(third) == 4 or mark == "/" or chosen or len(first + second + third) == 6:
        # Other short forms, such as 1.2.10, are more often codes.
        orders = {order: order for order in (["ymd"] if chosen == "ymd" else ["dmy", "mdy"])}
    else:
        return {}
    readings = {}
    for key, order in orders.items():
        with suppress(ValueError, OverflowError):
            readings[key] = _spell(dict(zip(order, parts, strict=True)), *time)
    return readings


def _spell(date: dict[str, str], *time: str | None) -> str:
    if len(date["y"]) not in (2, 4) or any(date[part][2:].isdigit() for part in "md"):
        raise ValueError
    year = int(date["y"])
    if len(date["y"]) == 2:
        year += 2000 if year < 69 else 1900  # the rule of POSIX
    month = MONTHS.get(date["m"]) or int(date["m"])
    hour, minute, second, half, zone = time
    hours = int(hour or 0) % 12 + 12 * (half == "pm") if half else int(hour or 0)
    offset = "Z" if zone in ("z", "utc") else zone or ""
    day = dt.date(year, month, int(date["d"]))
    moment = dt.datetime.fromisoformat(
        f"{day}T{hours:02}:{minute or '00'}:{second or '00'}{offset}"
    )
    return plain_text(moment) or ""


def _without_plain_times(text: pl.Series) -> pl.Series:
    return text.filter(~text.cast(pl.String).str.contains(TIME_PATTERN).fill_null(False))


class DateReader:
    """Reads the dates of one column, and remembers whether days or months come first."""

    def __init__(self, column: str, request: Request) -> None:
        self._column, self._request = column, request
        self._order: str | None = request.options.dates

    def respell(self, values: pl.Series, where: Callable[[str], str]) -> dict[str, str]:
        """Return the plain spelling of each value that is a date. `where` finds a value's line."""
        chosen = self._request.options.dates
        if chosen == "text":
            return {}
        if self._request.columns[self._column] == "time":  # where ISO 8601 is read as it stands
            values = _without_plain_times(values)
        shaped = values.filter(values.str.contains(_SHAPE))
        # Timestamps are many, and mostly in ISO 8601, so those are spelt all at once.
        times = shaped.str.replace(_ISO_TIME, "${1}T${2}")
        is_iso = shaped.str.contains(_ISO_TIME)
        is_iso &= times.str.head(10).str.to_date("%Y-%m-%d", strict=False).is_not_null()
        times = times.filter(is_iso).str.strip_suffix("T00:00:00")
        dates = {
            text: readings
            for text in shaped.filter(~is_iso)
            if (readings := _readings(text, chosen))
        }
        if self._order is None:
            sure = (next(iter(readings)) for readings in dates.values() if len(readings) == 1)
            self._order = next(filter(None, sure), None)
        plain = dict(zip(shaped.filter(is_iso).to_list(), times.to_list(), strict=True))
        for text, readings in dates.items():
            if "" in readings or (self._order is None and len(set(readings.values())) == 1):
                plain[text] = next(iter(readings.values()))
            elif self._order in readings:
                plain[text] = readings[self._order]
            else:
                raise self._unclear(where(text))
        plain = {text: date for text, date in plain.items() if date != text}
        if plain and chosen is None:
            order = f", {_ORDERS[self._order]}," if self._order else ""
            self._request.assume(
                f"Read {quote(self._column)} as dates{order} and spelt them as ISO 8601", "dates"
            )
        return plain

    def _unclear(self, where: str) -> DataError:
        problem = "in which day and month could be either way round"
        if self._order:
            problem = f"that cannot be read {_ORDERS[self._order]}, as the column is"
        return DataError(
            f"On {where}, {quote(self._column)} holds a date {problem}. Set {option('dates')} to "
            "'dmy', 'mdy' or 'ymd', or to 'text' to leave the values as they are written."
        )


# What would be refused as an identifier, had the file a type for it. Midnights stand for days.
_NO_ID = r"(?i)^(true|false|-?[0-9]*\.[0-9]*[1-9][0-9]*|[0-9/.-]{8,10}[t ]0*:?0*:?0*[1-9].*)$"


def read_cells(table: TextTable, request: Request) -> Iterator[pl.DataFrame]:
    """Return the needed columns under the suite's names: at least one frame."""
    sieve, reader = _RowSieve(table, request), _CellReader(table, request)
    words = {
        str(places[0]): request.columns[column]
        for column, places in table.column_positions.items()
        if column not in request.numeric
    }

    def distinct_in(batch: Batch, before: dict[str, pl.Series]) -> dict[str, pl.Series]:
        found = {}
        for position, role in words.items():
            # Times are nearly all distinct, and those in ISO 8601 need no further look.
            text = batch.cells[position]
            text = _without_plain_times(text) if role == "time" else text
            found[position] = _distinct(text, before.get(position))
        return found

    distinct: dict[str, pl.Series] = {}
    for batch in table.batches:
        distinct = distinct_in(batch, distinct)
        people = sieve.sift(batch, list(distinct.values()))
        if people is not batch:
            distinct = distinct_in(people, {})
        yield sieve.sift_sum(reader.read(people, distinct), people)
    sieve.finish()


def _distinct(text: pl.Series, before: pl.Series | None) -> pl.Series:
    """Return the distinct values: the same object as before if they are the same."""
    distinct = text.unique(maintain_order=True).cast(pl.String)
    # In Python, since Polars would wait for its threads, which are busy with the next batches.
    if before is not None and len(before) == len(distinct) and set(before) == set(distinct):
        return before
    return distinct


class _CellReader:
    def __init__(self, table: TextTable, request: Request) -> None:
        self._table, self._request = table, request
        self._numbers = NumberReader(request, typed=table.typed, points=table.points)
        self._dates = {column: DateReader(column, request) for column in table.column_positions}
        self._is_number = {
            column: True for column in table.column_positions if column in request.numeric
        }
        self._plain_words: dict[str, pl.Series] = {}
        self._is_float: dict[str, bool] = {}
        self._before: dict[str, pl.Series] = {}

    def read(self, batch: Batch, distinct: dict[str, pl.Series]) -> pl.DataFrame:
        if batch.unended:
            self._check_end(batch, distinct)
        if len(batch.cells):
            self._before = distinct
        columns, spelt = {}, {}
        for column, (position, *repeats) in self._table.column_positions.items():
            text = batch.cells[str(position)]
            for other in repeats:
                if (differ := text.ne_missing(batch.cells[str(other)])).any():
                    raise repeated_name(column, f" on {batch.where(differ)}")
            is_number = self._holds_numbers(column, distinct.get(str(position)))
            if is_number is None:
                columns[column] = pl.Series(dtype=pl.Null).extend_constant(None, len(text))
            elif not is_number:
                columns[column] = self._words(column, text, distinct[str(position)], batch)
                if self._table.typed and self._request.may_be_number(column):
                    columns[column] = columns[column].str.strip_suffix(" ")
            elif (numbers := self._plain(column, text)) is not None:
                columns[column] = numbers
            else:
                text = _without_nulls(column, text, NULL_NUMBERS, self._request)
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
                columns[column] = _without_null_numbers(values, self._request)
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
            self._is_number[column] = not (_not_numbers(values) | is_code).any()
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
            plain = _without_nulls(column, values.set(is_name, None), (), self._request)
            plain = self._whole_numbers(column, values.zip_with(is_name, plain))
            dates = self._dates[column].respell(values, where)
            plain = plain.replace(dates) if dates else plain
        changed = plain.ne_missing(values)
        if changed.any():
            respelt = text.cast(pl.String).replace(values.filter(changed), plain.filter(changed))
            return respelt.cast(text.dtype)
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
        last_position = str(len(self._table.names) - 1)
        if last_position in batch.cells.columns and len(batch.cells):
            cells = batch.cells[last_position].cast(pl.String)
            last = cells[-1] or ""
            others = pl.concat([self._before.get(last_position, cells[:0]), cells[:-1]])
            begins_another = not (others.fill_null("") == last).any() and (
                others.str.starts_with(last).any()
            )
            if begins_another if last_position in distinct or not last else last[-1] in ".,eE-":
                raise DataError(
                    f"The file stops on line {batch.lines()[-1]} in what looks like part of a "
                    "value, so it seems cut short. If it is whole, end it with a line break."
                )
        self._request.assume("Took the last line as whole, though it has no line end")

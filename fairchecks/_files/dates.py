"""Spells dates as 2026-01-31, so that a date is the same group in every file."""

from __future__ import annotations

import datetime as dt
import re
from collections.abc import Callable
from contextlib import suppress

import polars as pl

from fairchecks._files.options import Dates, Request, option
from fairchecks._util.text import MONTHS, plain_text, quote
from fairchecks.errors import DataError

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
    found = {}
    for key, order in orders.items():
        with suppress(ValueError, OverflowError):
            found[key] = _spell(dict(zip(order, parts, strict=True)), *time)
    return found


def _spell(date: dict[str, str], *time: str | None) -> str:
    if len(date["y"]) not in (2, 4):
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
        shaped = values.filter(values.str.contains(_SHAPE))
        # Timestamps are many, and mostly in ISO 8601, so those are spelt all at once.
        times = shaped.str.replace(_ISO_TIME, "${1}T${2}")
        is_iso = shaped.str.contains(_ISO_TIME)
        is_iso &= times.str.head(10).str.to_date("%Y-%m-%d", strict=False).is_not_null()
        times = times.filter(is_iso).str.strip_suffix("T00:00:00")
        dates = {t: found for t in shaped.filter(~is_iso) if (found := _readings(t, chosen))}
        if self._order is None:
            sure = (next(iter(found)) for found in dates.values() if len(found) == 1)
            self._order = next(filter(None, sure), None)
        plain = dict(zip(shaped.filter(is_iso).to_list(), times.to_list(), strict=True))
        for text, found in dates.items():
            if "" in found or (self._order is None and len(set(found.values())) == 1):
                plain[text] = next(iter(found.values()))
            elif self._order in found:
                plain[text] = found[self._order]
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

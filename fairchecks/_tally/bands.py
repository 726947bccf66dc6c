"""Bands of numbers or of days.

A cut is text such as `>=40` or `>2026-01-31`. A value's band is the number of cuts that it passes.
A tally holds that number as text, null for a missing value, and `?` before what is unreadable.
"""

from __future__ import annotations

import datetime as dt
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from decimal import Decimal, InvalidOperation
from typing import NamedTuple

from fairchecks._util.text import plain_text
from fairchecks._util.values import NULL_NUMBERS, normalize

UNREADABLE = "?"
# What an engine gives in place of a band's number.
MISSING_CODE, UNREADABLE_CODE = 126, 127
_DAY = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}(?![0-9])")
_TIME = re.compile(rf"{_DAY.pattern}[tT ][0-9]{{2}}:")
# The end of a time that is not in UTC, whose day an engine cannot take from its first characters.
OFFSET_PATTERN = r":[0-9.]+(?: ?[AaPp][Mm])? ?[-+](?:0[1-9]|[12][0-9]|00:?[1-9]).*$"


class Cut(NamedTuple):
    """The lower end of a band. Cuts sort as the bands do."""

    edge: Decimal | dt.date
    is_strict: bool = False

    @classmethod
    def at(cls, edge: object, *, is_strict: bool = False) -> Cut:
        """Make a cut at a number or an ISO day."""
        text = str(plain_text(edge))
        return cls(dt.date.fromisoformat(text) if _DAY.match(text) else Decimal(text), is_strict)

    @classmethod
    def parse(cls, text: str) -> Cut:
        """Read what `str` gave."""
        return cls.at(text.lstrip(">="), is_strict=not text.startswith(">="))

    @property
    def is_day(self) -> bool:
        """Whether it lies between days."""
        return isinstance(self.edge, dt.date)

    def __str__(self) -> str:
        return f"{'>' if self.is_strict else '>='}{plain_text(self.edge)}"


def is_day(text: str) -> bool:
    """Whether text is a day in ISO 8601, and no more."""
    return _DAY.fullmatch(text) is not None


def moment_of(text: str) -> dt.datetime | None:
    """Read a time in ISO 8601, in UTC if it has an offset, and a plain day as its midnight."""
    if _TIME.match(word := text.strip()) or is_day(word):
        with suppress(ValueError, OverflowError):
            # Snowflake writes a space before the offset, and Java the zone's name after it.
            moment = dt.datetime.fromisoformat(re.sub(r" (?=[-+Z])|\[.*\]$", "", word.upper()))
            return moment.astimezone(dt.UTC).replace(tzinfo=None) if moment.tzinfo else moment
    return None


def without_time(text: str) -> str:
    """Return the day of a time in ISO 8601, in UTC if it has an offset. Other text is kept."""
    if not _TIME.match(word := text.strip()):
        return text
    moment = moment_of(word)
    return moment.date().isoformat() if moment else word[:10]


def as_listed(texts: Iterable[str], listed: Iterable[str]) -> list[str]:
    """Respell each time as a list has it, or else as its day if that is listed."""
    listed = [value.strip() for value in listed]
    days = set(filter(is_day, listed))
    times = {
        moment: value for value in listed if value not in days and (moment := moment_of(value))
    }
    if not (days or times):
        return list(texts)

    def respelt(text: str) -> str:
        if times and (moment := moment_of(text)) in times:
            return times[moment]
        return day if (day := without_time(text)) in days else text

    return [*map(respelt, texts)]


def band_of(text: str | None, cuts: Sequence[Cut]) -> str | None:
    """Return the band of a value's plain text. A time of day counts for nothing."""
    word = normalize(without_time(text or ""))
    if not word or word in NULL_NUMBERS:
        return None
    if text and re.search(OFFSET_PATTERN, text) and not moment_of(text):  # its day is not known
        return f"{UNREADABLE}{normalize(text)}"
    with suppress(ValueError, InvalidOperation, TypeError):
        day = _DAY.match(word)
        point = Cut(dt.date.fromisoformat(day[0]) if day else Decimal(word))
        return str(sum(cut <= point for cut in cuts))
    return f"{UNREADABLE}{word}"

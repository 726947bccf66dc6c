"""The days that a run is for: its `as_of`, each check's span, and the rows that must be read."""

from __future__ import annotations

import datetime as dt
import operator
from collections.abc import Callable
from contextlib import suppress
from functools import reduce
from typing import Any, NamedTuple

from fairchecks._tally.group_by import UTC_CLOCK, moment_of
from fairchecks._util.text import quote
from fairchecks.errors import SpecError

Day = dt.date | str

ONE_DAY = dt.timedelta(1)
# The days that a partition's ID can name. Any other is a slip, or stands for "never".
FIRST_DAY, LAST_DAY = dt.date(1900, 1, 1), dt.date(2099, 12, 31)
_IN_ANY_YEAR = (
    "(?:0[1-9]|1[0-2])-(?:0[1-9]|1[0-9]|2[0-8])|(?:0[13-9]|1[0-2])-(?:29|30)|(?:0[13578]|1[02])-31"
)
_HOUR, _MINUTE = "(?:[01][0-9]|2[0-3])", "[0-5][0-9]"
_ZONED_CLOCK = f"[T ]{_HOUR}:{_MINUTE}(?::{_MINUTE}(?:[.][0-9]+)?)? ?[-+]{_HOUR}(?::?{_MINUTE})?"
# Text that is surely a time, and so may be skipped unread. Rarer times are read like faulty ones.
TIME_PATTERN = f"^[12][0-9]{{3}}-(?:{_IN_ANY_YEAR})(?:{UTC_CLOCK}|{_ZONED_CLOCK})$"


def today() -> dt.date:
    """Return the day in UTC."""
    return dt.datetime.now(dt.UTC).date()


class AsOf(NamedTuple):
    """The day that a run is for.

    Attributes:
        day: The day.
        is_given: Whether someone chose it. Later rows are then left out, as in a backfill.
    """

    day: dt.date
    is_given: bool


def read_as_of(given: Day | AsOf | None) -> AsOf:
    """Read a date, a time or their ISO text. A time with a zone goes by its day in UTC."""
    if isinstance(given, AsOf):
        return given
    if given is None:
        return AsOf(today(), is_given=False)
    with suppress(ValueError):  # pandas' NaT is a datetime
        text = given.isoformat() if isinstance(given, dt.date) else given
        moment = moment_of(text) if isinstance(text, str) else None
        if moment and FIRST_DAY <= moment.date() <= LAST_DAY:
            return AsOf(moment.date(), is_given=True)
    raise SpecError(f"as_of must be a day such as 2026-01-31, not {quote(given)}.")


class Span(NamedTuple):
    """The days from `first` to `last`, both included. None leaves that end open."""

    first: dt.date | None
    last: dt.date | None

    def overlaps(self, first: dt.date, last: dt.date) -> bool:
        """Whether it has any of the days from one to another."""
        return (self.first or first) <= last and first <= (self.last or last)


class Period(NamedTuple):
    """The days of a column of times that a plan needs.

    An engine may skip the rows of other days, and need not. It never skips a row whose time is
    missing or unreadable, since the checks must notice those.
    """

    column: str
    spans: tuple[Span, ...]

    def overlaps(self, first: dt.date, last: dt.date) -> bool:
        """Whether it needs any of the days from one to another, as those of a file."""
        return any(span.overlaps(first, last) for span in self.spans)

    def widened(self) -> Period:
        """Add a day at each end, for times that are compared in another zone than UTC."""
        spans = (
            Span(first and first - ONE_DAY, last and last + ONE_DAY) for first, last in self.spans
        )
        return self._replace(spans=tuple(spans))

    def condition(self, times: Any, midnight: Callable[[dt.date], Any]) -> Any:
        """Say which times lie in it, in a form by which an engine can skip files.

        Args:
            times: The column, as an expression that has Python's operators.
            midnight: Gives the start of a day, as a value that the column can be compared with.
        """

        def lies_in(span: Span) -> Any:
            ends = [times >= midnight(span.first)] if span.first else []
            ends += [times < midnight(span.last + ONE_DAY)] if span.last else []
            return reduce(operator.and_, ends)

        return reduce(operator.or_, map(lies_in, self.spans))

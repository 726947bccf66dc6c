"""Which partitions a rolling window holds, and which days it lacks."""

from __future__ import annotations

import datetime as dt
import itertools
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from numbers import Integral

from fairchecks._tally.tally import Tally, Window
from fairchecks._text import counted, quote, quote_all, series
from fairchecks.errors import DataError, SpecError

_DAY = re.compile(r"(?<![0-9])((?:19|20)[0-9]{2})([-/_]?)([0-9]{2})\2([0-9]{2})(?![0-9])")
_MOST_DAYS = 10_000
# Under so many rows, two partitions can have the same counts by chance.
_TELLING_ROWS = 1000


@dataclass(frozen=True)
class Span:
    """The arguments of `History.window`, and the day on which it is asked."""

    last: int | None
    days: int | None
    until: str | None
    max_missing_days: int | None
    today: dt.date

    def __post_init__(self) -> None:
        if (self.last is None) == (self.days is None):
            raise SpecError("A window is so many partitions or days. Set one of last and days.")
        for option, least in (("last", 1), ("days", 1), ("max_missing_days", 0)):
            value = getattr(self, option)
            is_whole = isinstance(value, Integral) and not isinstance(value, bool)
            if value is not None and not (is_whole and least <= value <= _MOST_DAYS):
                raise SpecError(
                    f"{option} must be a whole number from {least} to {_MOST_DAYS:,}, "
                    f"not {quote(value)}."
                )
        if self.days and self.until and not day_of(self.until):
            raise SpecError(_undated(self.until))


def _undated(partition: str) -> str:
    return (
        f"Counting days needs a date such as 2026-01-31 in each ID, and {quote(partition)} has "
        "none. Use dates as IDs, or count partitions with last."
    )


def day_of(partition: str) -> dt.date | None:
    """Find the date in an ID, as in 2026-01-31, 20260131T02 or day=2026-01-31/eu."""
    match = _DAY.search(partition)
    try:
        return dt.date(*map(int, match.group(1, 3, 4))) if match else None
    except ValueError:
        return None


def natural_order(partition: str) -> tuple[dt.date, list[tuple[int, str]], str]:
    """Order IDs by their date, and then so that night-2 comes before night-10."""
    runs = re.findall("[0-9]+|[^0-9]+", partition)
    parts = [(int(run), "") if run[0] in "0123456789" else (-1, run) for run in runs]
    return day_of(partition) or dt.date.min, parts, partition


def check_ids(partitions: Sequence[str]) -> None:
    """Refuse IDs that cannot be put in order, or that spell one day in two ways."""
    fix = "Name all partitions in one way, and remove the file of any that is named otherwise."
    dated, undated = ([p for p in partitions if bool(day_of(p)) is has] for has in (True, False))
    if dated and undated:
        raise DataError(
            f"The ID {quote(dated[-1])} holds a date and {quote(undated[-1])} does not, so their "
            f"order is not known. {fix}"
        )
    days: dict[dt.date | None, str] = {}
    for name in filter(_DAY.fullmatch, dated):
        if (other := days.setdefault(day_of(name), name)) != name:
            raise DataError(
                f"{quote_all([other, name])} are one day, which would count twice. {fix}"
            )


def make_window(span: Span, partitions: Sequence[str], load: Callable[[str], Tally]) -> Window:
    """Choose the partitions, load them, and add them up."""
    ordered = sorted(partitions, key=natural_order)
    undated = [name for name in ordered if not day_of(name)]
    if undated and (span.days or span.max_missing_days is not None):
        raise DataError(_undated(undated[0]))
    check_ids([*ordered, *filter(None, [span.until])] if undated else ordered)
    chosen, first, end = _choose(span, ordered)
    if not chosen:
        raise DataError(
            f"The window holds no partition. The history runs from {quote(ordered[0])} to "
            f"{quote(ordered[-1])}. Check the job that adds to it, or set until."
        )
    tallies = {name: load(name) for name in chosen}
    missing = _missing(span, tallies, first, end) if first and end else []
    if span.max_missing_days is not None and len(missing) > span.max_missing_days:
        raise DataError(
            f"{_lacks(missing)} That is over max_missing_days ({span.max_missing_days}). "
            "Tally those days."
        )
    total = sum(list(tallies.values())[1:], tallies[chosen[0]])
    each = sorted(
        [*tallies.items(), *((day, None) for day in missing if day not in tallies)], key=_by_id
    )
    notes = (*_notes(span, tallies, missing), *total._notes)
    return Window(total._tables, notes, total._parts, total._joins, tuple(each))


def _missing(span: Span, tallies: dict[str, Tally], first: dt.date, end: dt.date) -> list[str]:
    """List the days that have no rows. Partitions that are weeks or months apart lack none."""
    dated = sorted({day for name in tallies if (day := day_of(name))})
    step = min((later - day for day, later in itertools.pairwise(dated)), default=dt.timedelta())
    if step.days >= 7 and span.last and span.max_missing_days is None:
        return []
    held = {day_of(name) for name, tally in tallies.items() if tally.rows}
    days = (first + dt.timedelta(at) for at in range((end - first).days + 1))
    return [day.isoformat() for day in days if day not in held]


def _by_id(item: tuple[str, object]) -> tuple[object, ...]:
    return natural_order(item[0])


def _choose(span: Span, ordered: list[str]) -> tuple[list[str], dt.date | None, dt.date | None]:
    """Give the window's partitions, and its first and last day if they have dates."""
    end = day_of(span.until) if span.until else span.today if span.days else None
    if end and (span.until is None or _DAY.fullmatch(span.until)):  # all of that day
        ordered = [name for name in ordered if (day_of(name) or end) <= end]
    elif span.until:
        ordered = [name for name in ordered if natural_order(name) <= natural_order(span.until)]
    if span.days and end:
        first = end - dt.timedelta(span.days - 1)
        return [name for name in ordered if (day_of(name) or end) >= first], first, end
    chosen = ordered[-(span.last or 0) :]
    return (chosen, day_of(chosen[0]), end or day_of(chosen[-1])) if chosen else ([], None, None)


def _lacks(missing: Sequence[str]) -> str:
    return f"The window has no rows for {counted(len(missing), 'day')}: {series(missing)}."


def _notes(span: Span, tallies: dict[str, Tally], missing: Sequence[str]) -> Iterator[str]:
    names = list(tallies)
    reach = quote(names[0]) + (f" to {quote(names[-1])}" if names[1:] else "")
    short = f", of the {span.last:,} asked for" if len(names) < (span.last or 0) else ""
    yield f"The window holds {counted(len(names), 'partition')}{short}: {reach}."
    if missing:
        yield _lacks(missing)
    if empty := [name for name in names if not tallies[name].rows]:
        yield f"These partitions are empty: {quote_all(empty)}."
    newest = day_of(names[-1])
    if span.until and not newest and span.until not in tallies:
        yield f"The history has no partition {quote(span.until)}."
    if span.last and not span.until and newest and (age := (span.today - newest).days) > 1:
        yield f"The newest partition is {counted(age, 'day')} old."
    for (one, before), (other, after) in itertools.pairwise(tallies.items()):
        if after.rows >= _TELLING_ROWS and before == after:
            yield f"{quote_all([one, other])} have the same counts. Check that they differ."

"""Which partitions a rolling window holds, and which days it lacks."""

from __future__ import annotations

import datetime as dt
import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral

from fairchecks._tally.tally import Tally, Window
from fairchecks._tally.timeline import Timeline
from fairchecks._util.text import counted, quote, quote_all, series
from fairchecks.errors import DataError, SpecError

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
        if self.days and self.until and not Timeline([self.until]).has_dates:
            raise SpecError(_undated(self.until))


def _undated(partition: str) -> str:
    return (
        f"Counting days needs a date such as 2026-01-31 in each ID, and {quote(partition)} has "
        "none that is beyond doubt. Use such dates as IDs, or count partitions with last."
    )


def make_window(span: Span, written: Mapping[str, int], load: Callable[[str], Tally]) -> Window:
    """Choose the partitions, load them, and add them up. `written` says when each was saved."""
    timeline = Timeline([*written, *filter(None, [span.until])])
    ordered, day_of = timeline.ordered(written), timeline.day_of
    undated = [name for name in ordered if not day_of(name)]
    if undated and (span.days or span.max_missing_days is not None):
        raise DataError(_undated(undated[0]))
    if undated:
        timeline.refuse_mixed()
    chosen, first, end = _choose(span, timeline, ordered)
    if not chosen:
        raise DataError(
            f"The window holds no partition. The history runs from {quote(ordered[0])} to "
            f"{quote(ordered[-1])}. Check the job that adds to it, or set until."
        )
    saved, newest_by_id = _as_saved(span, timeline, written), chosen[-1]
    if timeline.is_evident and not timeline.has_restarted(saved):
        doubts = _saved_later(timeline, chosen, saved, written)
    else:
        chosen, doubts = _confirmed(span, timeline, chosen, saved, written)
    timeline.refuse_twins(chosen)
    tallies = {name: load(name) for name in chosen}
    missing = _missing(span, timeline, tallies, first, end) if first and end else []
    if span.max_missing_days is not None and len(missing) > span.max_missing_days:
        raise DataError(
            f"{_lacks(missing)} That is over max_missing_days ({span.max_missing_days}). "
            "Tally those days."
        )
    total = sum(list(tallies.values())[1:], tallies[chosen[0]])
    names = timeline.ordered({*chosen, *missing}) if missing else chosen
    later = [] if span.until or not span.days else ordered[ordered.index(chosen[-1]) + 1 :]
    notes = (*_notes(span, timeline, tallies, missing, later), *doubts, *total._notes)
    each = tuple((name, tallies.get(name)) for name in names)
    capacity = span.last or (span.days or 0) * len(chosen) // len({*map(day_of, chosen)})
    shared = total._parts, total._joins, total._literal, total._scales
    return Window(total._tables, notes, *shared, each, capacity, newest_by_id)


def _as_saved(span: Span, timeline: Timeline, written: Mapping[str, int]) -> list[str]:
    """List the partitions up to the window's end, in the order in which they were saved."""
    saved = sorted(timeline.ordered(written), key=written.__getitem__)
    if span.until and span.until in written:
        return saved[: saved.index(span.until) + 1]
    if span.until:
        return [name for name in saved if timeline.place(name) <= timeline.place(span.until)]
    return saved


def _saved_later(
    timeline: Timeline, chosen: list[str], saved: list[str], written: Mapping[str, int]
) -> list[str]:
    """Point out a partition that is left out and was saved last, unless its day is another."""
    if not saved or written[last := saved[-1]] <= max(written[name] for name in chosen):
        return []
    if timeline.day_of(last) != timeline.day_of(chosen[-1]):
        return []
    return [f"{quote(last)} was saved last, but is left out, as its ID comes earlier."]


def _confirmed(
    span: Span, timeline: Timeline, chosen: list[str], saved: list[str], written: Mapping[str, int]
) -> tuple[list[str], list[str]]:
    """Where IDs do not say which is newer, hold the choice to the order in which they were saved.

    Return the partitions, oldest first, and any notes.
    """
    newest = saved[-(span.last or 0) :]
    is_guess = timeline.is_ambiguous and len(chosen) < len(written)
    if set(newest) == set(chosen) and not is_guess:
        return newest, []
    examples = quote_all(list(dict.fromkeys([chosen[-1], *reversed(saved), *written]))[:2])
    doubt = (
        f"IDs such as {examples} do not say which partition is newer, so the window could leave "
        "out the newest. Name partitions by dates such as 2026-01-31, or by numbers that count up."
    )
    # Names of several forms are no series in time, and their order is all that was asked for.
    if timeline.has_dates or timeline.has_one_form:
        raise DataError(doubt)
    return chosen, [doubt]


def _missing(
    span: Span, timeline: Timeline, tallies: dict[str, Tally], first: dt.date, end: dt.date
) -> list[str]:
    """List the days that have no rows. Partitions that are weeks or months apart lack none."""
    day_of = timeline.day_of
    dated = sorted({day for name in tallies if (day := day_of(name))})
    step = min((later - day for day, later in itertools.pairwise(dated)), default=dt.timedelta())
    if step.days >= 7 and span.last and span.max_missing_days is None:
        return []
    held = {day_of(name) for name, tally in tallies.items() if tally.rows}
    days = (first + dt.timedelta(at) for at in range((end - first).days + 1))
    return [day.isoformat() for day in days if day not in held]


def _choose(
    span: Span, timeline: Timeline, ordered: list[str]
) -> tuple[list[str], dt.date | None, dt.date | None]:
    """Return the window's partitions, and its first and last day if they have dates."""
    day_of = timeline.day_of
    end = day_of(span.until) if span.until else span.today if span.days else None
    if end and (span.until is None or timeline.is_whole_day(span.until)):
        ordered = [name for name in ordered if (day_of(name) or end) <= end]
    elif span.until:
        ordered = [name for name in ordered if timeline.place(name) <= timeline.place(span.until)]
    if span.days and end:
        first = end - dt.timedelta(span.days - 1)
        return [name for name in ordered if (day_of(name) or end) >= first], first, end
    chosen = ordered[-(span.last or 0) :]
    return (chosen, day_of(chosen[0]), end or day_of(chosen[-1])) if chosen else ([], None, None)


def _lacks(missing: Sequence[str]) -> str:
    return f"The window has no rows for {counted(len(missing), 'day')}: {series(missing)}."


def _notes(
    span: Span,
    timeline: Timeline,
    tallies: dict[str, Tally],
    missing: Sequence[str],
    later: Sequence[str],
) -> Iterator[str]:
    names = list(tallies)
    reach = quote(names[0]) + (f" to {quote(names[-1])}" if names[1:] else "")
    short = f", of the {span.last:,} asked for" if len(names) < (span.last or 0) else ""
    yield f"The window holds {counted(len(names), 'partition')}{short}: {reach}."
    if missing:
        yield _lacks(missing)
    if empty := [name for name in names if not tallies[name].rows]:
        yield f"These partitions are empty: {quote_all(empty)}."
    if later:
        yield f"Left out as later than today in UTC: {quote_all(later)}. Set until to take them in."
    newest = timeline.day_of(names[-1])
    if span.until and not newest and span.until not in tallies:
        yield f"The history has no partition {quote(span.until)}."
    if span.last and not span.until and newest and (age := (span.today - newest).days) > 1:
        yield f"The newest partition is {counted(age, 'day')} old."
    for (one, before), (other, after) in itertools.pairwise(tallies.items()):
        if after.rows >= _TELLING_ROWS and before == after:
            yield f"{quote_all([one, other])} have the same counts. Check that they differ."

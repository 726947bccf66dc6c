"""Chooses the partitions of a window, adds them up, and finds whether they are too old."""

from __future__ import annotations

import datetime as dt
import itertools
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Integral
from statistics import median_low

from fairchecks._tally.by_day import with_timeless, without_timeless
from fairchecks._tally.group_by import is_day
from fairchecks._tally.partitions import Timeline
from fairchecks._tally.plan import Need
from fairchecks._tally.tally import Tally, Window, add_tallies
from fairchecks._util.text import counted, quote, quote_all, series
from fairchecks.errors import DataError, SpecError

MOST_DAYS = 10_000
RENAMING = (
    "Give each suite a folder of its own. If the suite was renamed, call "
    "fairchecks.History(folder).rename(new_name) first."
)
# Under so many rows, two partitions can have the same counts by chance.
_TELLING_ROWS = 1000
# A long weekend makes no window stale.
FRESH_DAYS = 4
# The gaps that show a job's rhythm. It takes two to show one, since the longest may be an outage.
RECENT_GAPS = 7
# A job that has run only twice has one gap, which is believed up to a month.
LONGEST_FIRST_GAP = 31
# Some people, or a day's rows, are as good as gone with less than this part of their usual share.
REMNANT = 0.05
# A part of a day, such as a region, that has come so often is expected to come again.
_REGULAR_DAYS = 3


@dataclass(frozen=True)
class WindowSpec:
    """The arguments of `History.window`, the day on which it is asked, and what notes call it."""

    last: int | None
    days: int | None
    until: str | None
    max_missing_days: int | None
    today: dt.date
    name: str = "The window"

    def __post_init__(self) -> None:
        if (self.last is None) == (self.days is None):
            raise SpecError("A window is so many partitions or days. Set one of last and days.")
        for option, least in (("last", 1), ("days", 1), ("max_missing_days", 0)):
            value = getattr(self, option)
            is_whole = isinstance(value, Integral) and not isinstance(value, bool)
            if value is not None and not (is_whole and least <= value <= MOST_DAYS):
                raise SpecError(
                    f"{option} must be a whole number from {least} to {MOST_DAYS:,}, "
                    f"not {quote(value)}."
                )
        if self.days and self.until and not Timeline([self.until]).has_dates:
            raise SpecError(undated_error(self.until))


def undated_error(partition: str) -> str:
    return (
        f"Counting days needs a date such as 2026-01-31 in each ID, and {quote(partition)} has "
        "none that is beyond doubt. Use such dates as IDs, or count partitions with last."
    )


def make_window(
    spec: WindowSpec, written: Mapping[str, int], load: Callable[[str], Tally]
) -> Window:
    """Choose the partitions, load them, and add them up. `written` says when each was saved."""
    timeline = Timeline([*written, *filter(None, [spec.until])])
    ordered, day_of = timeline.ordered(written), timeline.day_of
    undated = [name for name in ordered if not day_of(name)]
    if undated and (spec.days or spec.max_missing_days is not None):
        raise DataError(undated_error(undated[0]))
    if undated:
        timeline.refuse_mixed()
    spec = _with_tomorrow(spec, timeline, ordered)
    chosen, first, end = _choose(spec, timeline, ordered)
    if not chosen:
        raise DataError(
            f"The window holds no partition. The history runs from {quote(ordered[0])} to "
            f"{quote(ordered[-1])}. Check the job that adds to it, or set until."
        )
    saved, newest_by_id, notes = _as_saved(spec, timeline, written), chosen[-1], []
    if timeline.is_evident and not timeline.has_restarted(saved):
        chosen = _whole_days(timeline, chosen, ordered)
        notes = _saved_later(timeline, chosen, saved, written)
    else:
        chosen = _confirmed(spec, timeline, chosen, saved, written)
    timeline.refuse_twins(chosen)
    timeline.refuse_twins(ordered, new=chosen)
    loaded = {name: without_timeless(load(name)) for name in chosen}
    tallies = {name: dated for name, (dated, _) in loaded.items()}
    _refuse_other_suites(tallies.values())
    lacking = _days_without_rows(timeline, tallies, first, end) if first and end else []
    idle = _idle_days(spec, timeline, end, written) if end else []
    if spec.max_missing_days is not None and len(lacking + idle) > spec.max_missing_days:
        raise DataError(
            f"{_lacks(lacking + idle)} That is over max_missing_days ({spec.max_missing_days}). "
            "Tally those days."
        )
    missing = [] if _is_weekly(spec, timeline, chosen) else lacking
    total = add_tallies(list(tallies.values()))
    timeless = [rows for _, rows in loaded.values() if rows]
    total = with_timeless(total, timeless, chosen[-1])
    names = timeline.ordered({*chosen, *missing}) if missing else chosen
    capacity = spec.last or (spec.days or 0) * len(chosen) // len({*map(day_of, chosen)})
    is_end_absent = spec.until and not end and spec.until not in tallies
    notes = [*_notes(spec, timeline, tallies, missing), *notes, *total._notes]
    return Window.of(
        replace(total, _notes=tuple(notes), _suite_name=None),
        _each=tuple((name, tallies.get(name)) for name in names),
        _capacity=capacity,
        _last_id=newest_by_id,
        _day_parts=timeline.day_parts(chosen),
        _stale=_staleness(spec, timeline, tallies, written, end)
        if end
        else _staleness_by_saving(spec, written, chosen[-1]),
        _missing_days=len(lacking + idle) if end else None,
        _absent_end=spec.until if is_end_absent else None,
    )


def newest_that_serve(window: Window, needs: Sequence[Need]) -> Window | None:
    """Keep the partitions since the last that lacks a check's counts, as before it was added."""
    kept = list(
        itertools.takewhile(
            lambda entry: entry[1] is None or all(map(entry[1]._serves, needs)),
            reversed(window._each),
        )
    )
    each = tuple(itertools.dropwhile(lambda entry: entry[1] is None, reversed(kept)))
    if not (tallies := [tally for _, tally in each if tally]):
        return None
    total = add_tallies(tallies)
    note = (
        f"The check {quote(needs[0].check)} starts with {quote(each[0][0])}, since the tally "
        "before that lacks its counts."
    )
    notes = (*window._notes, note)
    return replace(window, _tables=total._tables, _parts=total._parts, _each=each, _notes=notes)


def _refuse_other_suites(tallies: Iterable[Tally]) -> None:
    """Refuse tallies of suites with different names, which are probably of different models."""
    if len(names := sorted({tally._suite_name for tally in tallies if tally._suite_name})) > 1:
        raise DataError(
            f"The history would hold tallies of the suites {quote_all(names)}. {RENAMING}"
        )


def _with_tomorrow(spec: WindowSpec, timeline: Timeline, ordered: Sequence[str]) -> WindowSpec:
    """Add tomorrow to a window of days, if the newest partition's zone is ahead of UTC."""
    newest = timeline.day_of(ordered[-1])
    if spec.until or not spec.days or newest is None or newest <= spec.today:
        return spec
    if newest > spec.today + dt.timedelta(1):
        raise DataError(
            f"The partition {quote(ordered[-1])} lies in the future, so a window that ends today "
            "would leave it out. Remove its file, or set until."
        )
    return replace(spec, today=newest, days=min(spec.days + 1, MOST_DAYS))


def _whole_days(timeline: Timeline, chosen: list[str], ordered: list[str]) -> list[str]:
    """Add the other parts of each day that is chosen, where they have no order in time."""
    parts = timeline.day_parts(ordered)
    days = {parts[name][0] for name in chosen if name in parts}
    return [name for name in ordered if parts[name][0] in days] if days else chosen


def _last_written(spec: WindowSpec, timeline: Timeline, written: Mapping[str, int]) -> dt.date:
    """Return the day on which the newest day was saved. A backfill's history is not stale."""
    newest = timeline.day_of(timeline.ordered(written)[-1])
    saved = max(time for name, time in written.items() if timeline.day_of(name) == newest)
    return min(_day_of_saving(saved), spec.today)


def _day_of_saving(nanoseconds: int) -> dt.date:
    return dt.datetime.fromtimestamp(nanoseconds / 1e9, dt.UTC).date()


def _idle_days(
    spec: WindowSpec, timeline: Timeline, end: dt.date, written: Mapping[str, int]
) -> list[str]:
    """List the whole days since anything was added, where the newest partition ends a window."""
    if spec.until or spec.days:
        return []
    since = max(end, _last_written(spec, timeline, written))
    return [str(since + dt.timedelta(offset)) for offset in range(1, (spec.today - since).days)]


def _staleness(
    spec: WindowSpec,
    timeline: Timeline,
    tallies: Mapping[str, Tally],
    written: Mapping[str, int],
    end: dt.date,
) -> tuple[str, int] | None:
    """Return the newest day and its age, if the history's usual gaps do not explain that."""
    if spec.max_missing_days is not None:
        return None
    newest = _newest_full_day(timeline, tallies)
    days = sorted({day for day in map(timeline.day_of, written) if day and day <= newest})
    age = idle = (end - newest).days
    if not (spec.until or spec.days):
        age = (spec.today - newest).days
        idle = (spec.today - max(newest, _last_written(spec, timeline, written))).days
    if idle > _allowed_age(days):
        return str(newest), age
    names_of_part: dict[str, list[str]] = {}
    for name, (_, part) in timeline.day_parts(tallies).items():
        names_of_part.setdefault(part, []).append(name)
    for names in names_of_part.values():
        days = sorted(set(filter(None, map(timeline.day_of, names))))
        if len(days) >= _REGULAR_DAYS and (newest - days[-1]).days > _allowed_age(days):
            return quote(names[-1]), (end - days[-1]).days
    return None


def _newest_full_day(timeline: Timeline, tallies: Mapping[str, Tally]) -> dt.date:
    """A few stray rows make no day, or they would keep a dead table fresh."""
    rows: Counter[dt.date] = Counter()
    for name, tally in tallies.items():
        if day := timeline.day_of(name):
            rows[day] += tally.rows
    usual = median_low([*filter(None, rows.values())] or [0])
    return max(day for day in rows if rows[day] >= REMNANT * usual)


def _staleness_by_saving(
    spec: WindowSpec, written: Mapping[str, int], newest: str
) -> tuple[str, int] | None:
    """Without dates, only a job that has saved its partitions on several days can be missed."""
    days = sorted({_day_of_saving(time) for time in written.values()})
    age = (spec.today - days[-1]).days
    is_missed = not spec.until and len(days) >= _REGULAR_DAYS and age > _allowed_age(days)
    return (quote(newest), age) if is_missed else None


def _allowed_age(days: Sequence[dt.date]) -> int:
    gaps = sorted([(later - day).days for day, later in itertools.pairwise(days)][-RECENT_GAPS:])
    usual = gaps[-2] if len(gaps) > 1 else min(max(gaps, default=0), LONGEST_FIRST_GAP)
    return max(FRESH_DAYS, 2 * usual)


def _as_saved(spec: WindowSpec, timeline: Timeline, written: Mapping[str, int]) -> list[str]:
    """List the partitions up to the window's end, in the order in which they were saved."""
    saved = sorted(timeline.ordered(written), key=written.__getitem__)
    if spec.until and spec.until in written:
        return saved[: saved.index(spec.until) + 1]
    if spec.until:
        return [name for name in saved if timeline.place(name) <= timeline.place(spec.until)]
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
    spec: WindowSpec,
    timeline: Timeline,
    chosen: list[str],
    saved: list[str],
    written: Mapping[str, int],
) -> list[str]:
    """Where IDs do not say which is newer, the choice must be those that were saved last."""
    newest = saved[-(spec.last or 0) :]
    is_guess = timeline.is_ambiguous and len(chosen) < len(written)
    if set(newest) == set(chosen) and not is_guess:
        return newest
    examples = quote_all(list(dict.fromkeys([chosen[-1], *reversed(saved), *written]))[:2])
    raise DataError(
        f"IDs such as {examples} do not say which partition is newer, so the window could leave "
        "out the newest. Name partitions by dates such as 2026-01-31, or by numbers that count up."
    )


def _days_without_rows(
    timeline: Timeline, tallies: dict[str, Tally], first: dt.date, end: dt.date
) -> list[str]:
    days_with_rows = {timeline.day_of(name) for name, tally in tallies.items() if tally.rows}
    days = (first + dt.timedelta(offset) for offset in range((end - first).days + 1))
    return [day.isoformat() for day in days if day not in days_with_rows]


def _is_weekly(spec: WindowSpec, timeline: Timeline, chosen: Sequence[str]) -> bool:
    """Whether partitions lie weeks or months apart, so that the days between are not missing."""
    dated = sorted(set(filter(None, map(timeline.day_of, chosen))))
    step = min((later - day for day, later in itertools.pairwise(dated)), default=dt.timedelta())
    return step.days >= 7 and bool(spec.last) and spec.max_missing_days is None


def _choose(
    spec: WindowSpec, timeline: Timeline, ordered: list[str]
) -> tuple[list[str], dt.date | None, dt.date | None]:
    """Return the window's partitions, and its first and last day if they have dates."""
    day_of = timeline.day_of
    end = day_of(spec.until) if spec.until else spec.today if spec.days else None
    if end and (spec.until is None or timeline.is_whole_day(spec.until)):
        ordered = [name for name in ordered if (day_of(name) or end) <= end]
    elif spec.until:
        ordered = [name for name in ordered if timeline.place(name) <= timeline.place(spec.until)]
    if spec.days and end:
        first = end - dt.timedelta(spec.days - 1)
        return [name for name in ordered if (day_of(name) or end) >= first], first, end
    chosen = ordered[-(spec.last or 0) :]
    return (chosen, day_of(chosen[0]), end or day_of(chosen[-1])) if chosen else ([], None, None)


def _lacks(missing: Sequence[str], window: str = "The window") -> str:
    return f"{window} has no rows for {counted(len(missing), 'day')}: {series(missing)}."


def _notes(
    spec: WindowSpec,
    timeline: Timeline,
    tallies: dict[str, Tally],
    missing: Sequence[str],
) -> Iterator[str]:
    names = list(tallies)
    reach = quote(names[0]) + (f" to {quote(names[-1])}" if names[1:] else "")
    short = f", of the {spec.last:,} asked for" if len(names) < (spec.last or 0) else ""
    unit = "day" if all(map(is_day, names)) and not spec.last else "partition"
    yield f"{spec.name} holds {counted(len(names), unit)}{short}: {reach}."
    if missing:
        yield _lacks(missing, spec.name)
    if empty := [name for name in names if not tallies[name].rows]:
        yield f"These partitions are empty: {quote_all(empty)}."
    newest = timeline.day_of(names[-1])
    if spec.last and not spec.until and newest and (age := (spec.today - newest).days) > 1:
        yield f"The newest partition is {counted(age, 'day')} old."
    for (one, before), (other, after) in itertools.pairwise(tallies.items()):
        if after.rows >= _TELLING_ROWS and before == after:
            yield f"{quote_all([one, other])} have the same counts, and both were counted."

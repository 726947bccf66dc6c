"""Gives each check the counts that it is judged on: a whole table, or its own window of days.

A table with `time` is counted by day, and from then on is treated as a history is.
"""

from __future__ import annotations

import datetime as dt
from collections.abc import Callable, Iterable, Mapping, Sequence, Set
from dataclasses import replace
from functools import cache
from typing import Any, NamedTuple

import polars as pl

from fairchecks._judge.window import stale_data
from fairchecks._notes import About, Inconclusive, Reason
from fairchecks._spec.rule import Rule
from fairchecks._tally.by_day import DailyCounts, with_timeless
from fairchecks._tally.days import FIRST_DAY, ONE_DAY, AsOf, Span
from fairchecks._tally.group_by import Key
from fairchecks._tally.history import Contents
from fairchecks._tally.partitions import Match, Part, Timeline
from fairchecks._tally.plan import Need, make_plan
from fairchecks._tally.tally import EmptyWindow, Tally, Window, column_names
from fairchecks._tally.window import (
    FRESH_DAYS,
    MOST_DAYS,
    WindowSpec,
    make_window,
    newest_that_serve,
    undated_error,
)
from fairchecks._util.text import quote
from fairchecks.errors import DataError, SpecError


class Provenance(NamedTuple):
    """What a report says of the rows that were judged, and of where they came from."""

    rows: int
    parts: tuple[Part, ...]
    notes: tuple[str, ...]
    joins: tuple[Match, ...]
    sources: tuple[Mapping[str, Any], ...]


class Counts:
    """What was counted for a run.

    Args:
        counted: The tally of a table, or the contents of a history.
        as_of: The day that the run is for.
        all_days: If rows were skipped, what lists the days of a column of times. It takes a pass
            over the table, so it is asked only about a window whose newest rows are old.
    """

    def __init__(
        self,
        counted: Tally | Contents,
        as_of: AsOf,
        all_days: Callable[[str], Iterable[str]] | None = None,
    ) -> None:
        self.counted, self.as_of = counted, as_of
        self._all_days = all_days and cache(all_days)
        self._daily: dict[str, DailyCounts] = {}
        self._windows: dict[object, tuple[Span | None, Window | Inconclusive]] = {}
        self._of_rule: dict[Rule, Tally] = {}

    def of(self, rule: Rule) -> Tally:
        """Return what a check is judged on. Checks with the same days get the same object."""
        if rule not in self._of_rule:
            self._of_rule[rule] = self._choose(rule)
        return self._of_rule[rule]

    def days_of(self, rule: Rule) -> Span | None:
        """Return the days that a check is judged on, if its own options choose them."""
        if self._is_judged_as_given(rule) or rule.awaits_labels(self.as_of.day):
            return None
        return self._window(rule)[0]

    def account(self, rules: Iterable[Rule]) -> Provenance:
        """Say what some checks were judged on, all together."""
        tallies = list({id(tally): tally for tally in map(self.of, rules)}.values())
        given = [self.counted] if isinstance(self.counted, Tally) else []
        parts = {part.partition: part for tally in tallies for part in tally._parts}
        if len(tallies) > 1:
            parts = {name: parts[name] for name in Timeline(parts).ordered(parts)}
        windows = [tally for tally in tallies if isinstance(tally, Window)]
        timeless = (window.rows - sum(part.rows for part in window._parts) for window in windows)
        in_windows = sum(part.rows for part in parts.values()) + max(timeless, default=0)
        sources = {
            repr(source): source for tally in given or tallies for source in tally._all_sources
        }
        return Provenance(
            max(in_windows, *(tally.rows for tally in tallies)),
            tuple(parts.values()),
            tuple(dict.fromkeys(note for tally in (*given, *tallies) for note in tally._notes)),
            (given or tallies)[0]._joins,
            tuple(sources.values()),
        )

    def _is_judged_as_given(self, rule: Rule) -> bool:
        return isinstance(self.counted, Window) or (
            isinstance(self.counted, Tally) and not rule.time
        )

    def _choose(self, rule: Rule) -> Tally:
        chosen: Tally | Inconclusive
        if isinstance(self.counted, Tally) and self._is_judged_as_given(rule):
            refuse_idle_window(rule, is_window=isinstance(self.counted, Window))
            chosen = self.counted
        else:
            chosen = self._window(rule)[1]
        needs = [model.need for model in (rule, rule.present_model) if model]
        if isinstance(chosen, Window) and not all(map(chosen._serves, needs)):
            chosen = newest_that_serve(chosen, needs) or self._unserved(rule, chosen, needs)
        return self._empty(rule, chosen) if isinstance(chosen, Inconclusive) else chosen

    def _unserved(self, rule: Rule, window: Window, needs: Sequence[Need]) -> Inconclusive:
        """A check that was added to a history waits for the labels of its first days."""
        if rule.label_delay_days and isinstance(self.counted, Contents):
            span = Span(rule.last_day(self.as_of.day), self.as_of.day)
            known = sorted(set(filter(None, _days_of_partitions(self.counted).values())))
            later = self._window_of(replace(rule, label_delay_days=None), span, known, self.counted)
            if isinstance(later, Window) and (served := newest_that_serve(later, needs)):
                first = Timeline(served.partitions).day_of(served.partitions[0])
                return _while_waiting(replace(rule, since=first), served)
        return Inconclusive.of(Reason.STALE_DATA, About.UNSERVED_WINDOW, newest=window._last_id)

    def _empty(self, rule: Rule, why: Inconclusive) -> EmptyWindow:
        """Keep the rows that have no time, which may be why no day has any."""
        daily = self._daily.get(rule.time or "")
        if daily and daily.timeless:
            return EmptyWindow(daily.timeless._tables, _why=why)
        (group_by,) = make_plan([rule.need]).group_bys
        names = column_names(group_by)
        schema = dict.fromkeys(names, pl.Float64) | dict.fromkeys(
            names[: len(group_by.keys)], pl.String
        )
        return EmptyWindow({group_by: pl.DataFrame(schema=schema)}, _why=why)

    def _window(self, rule: Rule) -> tuple[Span | None, Window | Inconclusive]:
        options = rule.time, rule.window_days, rule.label_delay_days or 0, rule.since
        if options not in self._windows:
            self._windows[options] = (
                self._window_of_table(rule, self.counted)
                if isinstance(self.counted, Tally)
                else self._window_of_history(rule, self.counted)
            )
        return self._windows[options]

    def _window_of_history(
        self, rule: Rule, contents: Contents
    ) -> tuple[Span | None, Window | Inconclusive]:
        days = _days_of_partitions(contents)
        if undated := [name for name, day in days.items() if day is None]:
            if rule.has_days or self.as_of.is_given:
                raise DataError(undated_error(undated[0]))
            return None, make_window(
                WindowSpec(len(days), None, None, None, self.as_of.day), *contents
            )
        known = sorted(set(filter(None, days.values())))
        span = self._span(rule, known, "The history")
        return span, self._window_of(rule, span, known, contents)

    def _window_of_table(self, rule: Rule, tally: Tally) -> tuple[Span, Window | Inconclusive]:
        daily = self._daily_counts(rule, tally)
        known = [*map(dt.date.fromisoformat, daily.days)]
        span = self._span(rule, known, f"The time column {quote(rule.time)}")

        def window_among(days: Iterable[dt.date]) -> Window | Inconclusive:
            days = sorted(day for day in days if Span(FIRST_DAY, span.last).overlaps(day, day))
            written = dict.fromkeys(map(str, days), 0)
            return self._window_of(rule, span, days, Contents(written, daily.tally))

        if self._all_days is None:
            window = window_among(known)
        else:
            # Days that were skipped must not look like a gap, which would excuse an old window.
            own = {day for day in known if span.overlaps(day, day)}
            window = window_among(own)
            if span.first and (_is_stale(window) or _ends_early(own, span)):
                listed = map(dt.date.fromisoformat, self._all_days(daily.key.column))
                window = window_among({*own, *(day for day in listed if day < span.first)})
        if isinstance(window, Inconclusive):
            return span, window
        return span, with_timeless(window, [*filter(None, [daily.timeless])], str(span.last))

    def _daily_counts(self, rule: Rule, tally: Tally) -> DailyCounts:
        key = Key(str(rule.time), "day")
        if key.column not in self._daily:
            self._daily[key.column] = DailyCounts(tally, key)
        if not any(group_by.covers(rule.need.group_by.with_key(key)) for group_by in tally._tables):
            raise DataError(
                f"The check {quote(rule.name)} needs its counts for each day of "
                f"{quote(rule.time)}, which this tally lacks. Evaluate the table or its History, "
                "or tally the table again with this suite."
            )
        return self._daily[key.column]

    def _span(self, rule: Rule, known: Sequence[dt.date], subject: str) -> Span:
        """Find a window's days. By default it ends today, and takes in tomorrow if that began."""
        as_of, extra = self.as_of.day, dt.timedelta()
        if known and known[-1] > as_of and not (self.as_of.is_given or rule.label_delay_days):
            if known[-1] > as_of + ONE_DAY:
                raise DataError(
                    f"{subject} has rows that lie in the future, after {as_of + ONE_DAY}, so no "
                    "check would judge them. Correct their times, or set as_of."
                )
            extra = ONE_DAY
        if rule.since and rule.since > as_of + extra:
            raise SpecError(
                f"The check {quote(rule.name)} has no day to judge, since it starts on "
                f"{rule.since} and this run is for {as_of}. Set an earlier since, or a later as_of."
            )
        if rule.awaits_labels(as_of):
            return Span(rule.since, as_of)
        return Span(rule.first_day(as_of), rule.last_day(as_of) + extra)

    def _window_of(
        self, rule: Rule, span: Span, known: Sequence[dt.date], contents: Contents
    ) -> Window | Inconclusive:
        """Make the window of a span, or say why there is none. `known` has the days with rows."""
        last, awaits_labels = span.last or self.as_of.day, rule.awaits_labels(self.as_of.day)
        is_delayed = bool(rule.label_delay_days) and not awaits_labels
        if not (inside := [day for day in known if span.overlaps(day, day)]):
            newest = max((day for day in known if day <= last), default=None)
            return Inconclusive.of(
                Reason.STALE_DATA,
                About.EMPTY_WINDOW,
                first=span.first and str(span.first),
                last=str(last),
                newest=newest and str(newest),
                is_delayed=is_delayed,
            )
        if (length := (last - (span.first or inside[0])).days + 1) > MOST_DAYS:
            raise DataError(
                f"The check {quote(rule.name)} would judge over {MOST_DAYS:,} days, from "
                f"{span.first or inside[0]} on. Set window_days, or a later since."
            )
        name = "The window whose labels are due" if is_delayed else "The window"
        spec = WindowSpec(None, length, str(last), None, self.as_of.day, name)
        window = make_window(spec, *contents)
        return _while_waiting(rule, window) if awaits_labels else window


def _days_of_partitions(contents: Contents) -> dict[str, dt.date | None]:
    timeline = Timeline(contents.written)
    return {name: timeline.day_of(name) for name in contents.written}


def _while_waiting(rule: Rule, window: Window) -> Inconclusive:
    """A check that has no label to judge yet blocks only if its rows have stopped coming."""
    if fault := stale_data(rule, window):
        return Inconclusive(fault.reason, fault.note)
    due = rule.since and rule.since + dt.timedelta(rule.label_delay_days or 0)
    facts = {"since": str(rule.since), "due": str(due)}
    return Inconclusive.of(Reason.LABELS_NOT_DUE, About.LABELS_NOT_DUE, **facts)


def _ends_early(days: Set[dt.date], span: Span) -> bool:
    last = span.last
    return last is not None and all((last - day).days > FRESH_DAYS for day in days)


def _is_stale(window: Window | Inconclusive) -> bool:
    if isinstance(window, Inconclusive):
        return window.reason == Reason.STALE_DATA
    return window._stale is not None


def refuse_idle_window(rule: Rule, *, is_window: bool = False) -> None:
    """Refuse a check's own window, where the rows have no days or were chosen in another way."""
    if not rule.window_options or (rule.time and not is_window):
        return
    subject = f"The check {quote(rule.name)} has {rule.window_options[0]}"
    if is_window:
        raise SpecError(
            f"{subject}, so it chooses its own days. Evaluate the History itself, and leave out "
            "last, days and until."
        )
    raise SpecError(
        f"{subject}, which needs the day of each row. Set time to the column of days or times, or "
        "evaluate a History whose partitions are named by their days."
    )

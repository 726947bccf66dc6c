"""Which rows of an exported query lie in a check's window of days, and whether they are recent.

A day goes by its `age`: the number of days before the window's end, once any delay of labels is
taken off. A row with no time has no age. It stays in the window, as a row with a missing value.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from fairchecks._spec.rule import Rule
from fairchecks._sql_export.steps import AMOUNT, Steps, count_if, double, number_in
from fairchecks._tally.window import FRESH_DAYS, LONGEST_FIRST_GAP, RECENT_GAPS, REMNANT
from fairchecks._util.text import NULL_NUMBERS, quote

_TOMORROW = -1
# Enough for every day of the calendar.
_STRETCH_SIZES = tuple(2**power for power in range(22))
_SORTS_AS_ITS_DAY = "^[0-9][0-9][0-9][0-9]-(0[1-9]|1[0-2])-(0[1-9]|[12][0-9]|3[01]).*$"


class DaysStep(NamedTuple):
    """The days of a window.

    Attributes:
        rows: The step of its rows, each with its `age`.
        days: A step with a row for each day that has rows: its `age`, its `people` before any
            filter, its `place` from 1 for the newest, the `fresh_age` of the newest full day, the
            `usual_gap` between days, and whether the check `is_waiting` for its first labels.
        stretches: A step for the newest 1, 2, 4, … days, short of the whole window. Each `stretch`
            is the age of its oldest day, and has `table_now` of the window's `table_in_all` people.
        span: A step of one row, for `faults`.
        faults: Why the core would raise a `DataError`, each with an aggregate condition.
    """

    rows: str
    days: str
    stretches: str
    span: str
    faults: list[tuple[str, str]]


def _days_ago(steps: Steps, day: str) -> str:
    return f"DATEDIFF({steps.as_of()}, CAST({day} AS DATE), DAY)"


def _is_waiting(steps: Steps, rule: Rule) -> str:
    """Whether a check began so lately that no label is due. It then looks at all its days."""
    if not (rule.since and rule.label_delay_days):
        return "1 = 0"
    return f"{_days_ago(steps, repr(str(rule.since)))} < {rule.label_delay_days}"


def _age(steps: Steps, rule: Rule, day: str) -> str:
    delay = f"CASE WHEN {_is_waiting(steps, rule)} THEN 0 ELSE {rule.label_delay_days or 0} END"
    return f"({_days_ago(steps, day)} - {delay})"


def days_back(rule: Rule) -> int | None:
    """Return how many days before `as_of` a query looks, or None if it takes them all.

    It looks at twice the window, since earlier gaps show how often rows come. An offset from UTC
    moves a time by a day at most.
    """
    return rule.window_days and 2 * rule.window_days + (rule.label_delay_days or 0)


def without_early_days(steps: Steps, rule: Rule, texts: str) -> str:
    """Drop the rows that are plainly too old, since reading a time in full is slow."""
    if not (reach := days_back(rule)):
        return texts
    first = f"CAST(CAST({steps.as_of()} - INTERVAL '{reach}' DAY AS DATE) AS TEXT)"
    is_early = f"SUBSTRING(moment, 1, 10) < {first} AND REGEXP_LIKE(moment, '{_SORTS_AS_ITS_DAY}')"
    return steps.add("recent", f"SELECT * FROM {texts} WHERE moment IS NULL OR NOT ({is_early})")


def add_days(steps: Steps, rule: Rule, times: str, has_unread_offset: str) -> DaysStep:
    """Add the steps that choose the window's rows. `times` has read the column `moment`."""
    nulls = ", ".join(map(steps.text, NULL_NUMBERS))
    is_unreadable = f"(moment_day IS NULL AND NOT moment_word IN ('', {nulls}))"
    dated = steps.add(
        "dated",
        f"SELECT *, {_age(steps, rule, 'moment_day')} AS age, "
        f"CASE WHEN {is_unreadable} OR {has_unread_offset} THEN 1 ELSE 0 END AS is_unreadable "
        f"FROM {times}",
    )
    # Where the day is the clock's, the rows may come from a zone that is ahead of UTC.
    is_open = "1 = 0" if rule.label_delay_days else f"{steps.given_day()} IS NULL"
    newest = f"CASE WHEN {is_open} AND MIN(age) = {_TOMORROW} THEN {_TOMORROW} ELSE 0 END"
    is_waiting, oldest = _is_waiting(steps, rule), "MAX(age)"
    if rule.window_days:
        oldest = str(rule.window_days - 1)
    if rule.since:
        since = _age(steps, rule, f"'{rule.since}'")
        is_later = f"{is_waiting} OR {since} < {oldest}" if rule.window_days else "1 = 1"
        oldest = f"CASE WHEN {is_later} THEN {since} ELSE {oldest} END"
    span = steps.add(
        "span",
        f"SELECT {newest} AS newest, {oldest} AS oldest, "
        f"{count_if('is_unreadable = 1')} AS unreadable, "
        f"{count_if(f'{is_open} AND age < {_TOMORROW}')} AS in_future FROM {dated}",
    )
    placed = steps.add(
        "placed",
        f"SELECT d.*, s.newest AS newest, s.oldest AS oldest FROM {dated} AS d "
        f"CROSS JOIN {span} AS s WHERE d.age IS NULL OR d.age >= s.newest",
    )
    is_judged = f"age IS NULL OR (age <= oldest AND NOT ({is_waiting}))"
    rows = steps.add("window", f"SELECT * FROM {placed} WHERE {is_judged}")
    people = f"SUM({number_in('count_text', AMOUNT)})" if rule.count else "COUNT(*)"
    days = steps.add(
        "all_days",
        f"SELECT age, CAST({people} AS DOUBLE) AS people, COUNT(*) AS day_rows, "
        "CASE WHEN age <= MAX(oldest) THEN 1 ELSE 0 END AS is_inside, "
        "MAX(oldest - newest + 1) AS size, ROW_NUMBER() OVER (ORDER BY age) AS place, "
        "MAX(age) OVER (ORDER BY age ROWS BETWEEN CURRENT ROW AND 1 FOLLOWING) - age AS gap "
        f"FROM {placed} WHERE NOT age IS NULL GROUP BY age",
    )
    days = steps.add(
        "days",
        f"SELECT *, CASE WHEN {is_waiting} THEN 1 ELSE 0 END AS is_waiting "
        f"FROM {_add_rhythm(steps, days)} WHERE is_inside = 1",
    )
    sizes = steps.add(
        "stretch_sizes",
        "SELECT age AS stretch, place, COUNT(*) OVER () AS places, "
        "SUM(people) OVER (ORDER BY age) AS table_now, SUM(people) OVER () AS table_in_all "
        f"FROM {days}",
    )
    stretches = steps.add(
        "stretches", f"SELECT * FROM {sizes} WHERE place IN {_STRETCH_SIZES} AND place < places"
    )
    return DaysStep(rows, days, stretches, span, list(_faults(rule)))


def _add_rhythm(steps: Steps, days: str) -> str:
    """Add the `fresh_age` and the `usual_gap`, as `_tally/window.py` finds them."""
    is_full = f"is_inside = 1 AND day_rows >= {double(REMNANT)} * median_rows"
    is_recent = f"place >= fresh_place AND place < fresh_place + {RECENT_GAPS}"
    layers = {
        "by_size": "ROW_NUMBER() OVER (ORDER BY is_inside DESC, day_rows DESC) AS size_rank, "
        "SUM(is_inside) OVER () AS days_inside",
        "median": "MAX(CASE WHEN 2 * size_rank > days_inside THEN is_inside * day_rows END) "
        "OVER () AS median_rows",
        "fresh": f"MIN(CASE WHEN {is_full} THEN age END) OVER () AS fresh_age, "
        f"MIN(CASE WHEN {is_full} THEN place END) OVER () AS fresh_place",
        "recent": f"CASE WHEN {is_recent} THEN gap ELSE 0 END AS recent_gap",
        "by_gap": "ROW_NUMBER() OVER (ORDER BY recent_gap DESC) AS gap_rank",
        "gaps": "MAX(CASE WHEN gap_rank = 2 THEN recent_gap ELSE 0 END) OVER () AS second_gap, "
        "MAX(recent_gap) OVER () AS longest_gap",
        "rhythm": "CASE WHEN second_gap > 0 THEN second_gap "
        f"ELSE LEAST(longest_gap, {LONGEST_FIRST_GAP}) END AS usual_gap",
    }
    for name, columns in layers.items():
        days = steps.add(f"days_{name}", f"SELECT *, {columns} FROM {days}")
    return days


def _faults(rule: Rule) -> Iterator[tuple[str, str]]:
    subject = f"The time column {quote(rule.time)}"
    yield f"{subject} holds a value that is no day or time in ISO 8601.", "MAX(unreadable) > 0"
    yield f"{subject} has days after tomorrow, which no window would judge.", "MAX(in_future) > 0"
    if rule.since:
        is_ahead = "MAX(oldest - newest) < 0"
        yield f"The check has no day to judge, since it starts on {rule.since}.", is_ahead


def is_stale(rule: Rule) -> str:
    """Return the aggregate condition on the days that they are too old, or too few."""
    if rule.max_missing_days is not None:
        return f"MAX(size) - COUNT(*) > {rule.max_missing_days}"
    return f"MAX(fresh_age) > {FRESH_DAYS} AND MAX(fresh_age) > 2 * MAX(usual_gap)"

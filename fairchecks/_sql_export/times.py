"""Days and times in an exported query, which has only their text, as `_tally/bands.py` reads them.

A column `name` that may hold times gets three more: `name_day` in UTC, which is null for what is
no day, and `name_minute` and `name_second` within that day, which are null for what is no time.
"""

from __future__ import annotations

import datetime as dt
from collections.abc import Sequence

from fairchecks._sql_export.steps import Steps, double, trimmed
from fairchecks._tally.bands import OFFSET_PATTERN

_MINUTES_OF_A_DAY = 24 * 60
_IN_ANY_YEAR = "(0[1-9]|1[0-2])-(0[1-9]|1[0-9]|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31"
_FOURTH = "(0[48]|[2468][048]|[13579][26])"
# A day that the calendar has, since a cast of any other would stop the query.
_DAY = f"([0-9][0-9][0-9][0-9]-({_IN_ANY_YEAR})|([0-9][0-9]{_FOURTH}|{_FOURTH}00)-02-29)"
_HOUR, _MINUTE = "([01][0-9]|2[0-3])", "[0-5][0-9]"
_ZONE = f" ?(z|[-+]{_HOUR}(:?{_MINUTE})?)"
_TIME = f"{_DAY}[t ]{_HOUR}:{_MINUTE}(:{_MINUTE}([.][0-9]+)?)?({_ZONE})?"
_OFFSET = OFFSET_PATTERN.replace("(?:", "(")  # Snowflake has only plain groups
_PARTS = ("day", "minute", "second")


def columns_of(name: str) -> list[str]:
    """Name the columns that `add_times` gives to a column."""
    return [f"{name}_{part}" for part in _PARTS]


def add_times(steps: Steps, step: str, names: Sequence[str]) -> str:
    """Add the steps that read some columns of a step as times."""
    for title, make in (("words", _word), ("clocks", _clock), ("local", _local), ("times", _utc)):
        columns = ", ".join(column for name in names for column in make(name))
        step = steps.add(title, f"SELECT *, {columns} FROM {step}") if names else step
    return step


def _word(name: str) -> list[str]:
    return [f"{trimmed(name)} AS {name}_word"]


def _clock(name: str) -> list[str]:
    """Cut out the day, and the digits that follow it, each only where it can be cast."""
    word = f"{name}_word"
    is_day = f"REGEXP_LIKE({word}, '^{_DAY}([^0-9].*)?$') AND NOT {word} LIKE '0000%'"
    digits = f"REPLACE(SUBSTRING({word}, 12), ':', '')"
    return [
        f"CASE WHEN {is_day} THEN SUBSTRING({word}, 1, 10) END AS {name}_date",
        f"CASE WHEN REGEXP_LIKE({word}, '^{_TIME}$') THEN {digits} END AS {name}_clock",
    ]


def _local(name: str) -> list[str]:
    """Count the minutes from the written day's start in UTC, and read the seconds."""
    clock = f"{name}_clock"
    offset = (
        f"CASE WHEN REGEXP_LIKE({clock}, '^.*[-+][0-9][0-9]$') THEN RIGHT({clock}, 2) || '00' "
        f"WHEN REGEXP_LIKE({clock}, '^.*[-+][0-9]+$') THEN RIGHT({clock}, 4) ELSE '0000' END"
    )
    sign = f"CASE WHEN {clock} LIKE '%-%' THEN -1 ELSE 1 END"
    seconds = f"'0' || REGEXP_REPLACE(SUBSTRING({clock}, 5), '[-+ z].*$', '')"
    return [
        f"{_minutes(clock)} - ({sign}) * {_minutes(offset)} AS {name}_minutes",
        f"CAST({seconds} AS DOUBLE) AS {name}_second",
    ]


def _minutes(digits: str) -> str:
    hours, minutes = (f"CAST(SUBSTRING({digits}, {at}, 2) AS INT)" for at in (1, 3))
    return f"({hours} * 60 + {minutes})"


def _utc(name: str) -> list[str]:
    minutes, date = f"{name}_minutes", f"{name}_date"
    before, after = (
        f"CAST(CAST(CAST({date} AS DATE) {sign} INTERVAL '1' DAY AS DATE) AS TEXT)" for sign in "-+"
    )
    return [
        f"CASE WHEN {minutes} < 0 THEN {before} WHEN {minutes} >= {_MINUTES_OF_A_DAY} "
        f"THEN {after} ELSE {date} END AS {name}_day",
        f"({minutes} + {_MINUTES_OF_A_DAY}) % {_MINUTES_OF_A_DAY} AS {name}_minute",
    ]


def is_on(name: str, day: str) -> str:
    """Whether a value is a time on a day."""
    has_hour = f"REGEXP_LIKE({trimmed(name)}, '^..........[t ][0-9][0-9]:.*$')"
    return f"({name}_day = '{day}' AND {has_hour})"


def is_at(name: str, moment: dt.datetime) -> str:
    """Whether a value is a time in UTC. A plain day is its midnight."""
    is_plain = f"CASE WHEN {trimmed(name)} = {name}_day THEN 0 END"
    return (
        f"({name}_day = '{moment.date()}' "
        f"AND COALESCE({name}_minute, {is_plain}) = {moment.hour * 60 + moment.minute} "
        f"AND COALESCE({name}_second, 0) = {double(f'{moment:%S.%f}')})"
    )


def has_unread_offset(name: str) -> str:
    """Whether a value has an offset in a rare form, so that its day in UTC is not known."""
    return f"({name}_minute IS NULL AND REGEXP_LIKE({trimmed(name)}, '^.*{_OFFSET}'))"

"""Finds the day of a time, and has each library skip what lies outside the days of a plan.

No filter here leaves out a row whose time is missing, or is text that may be no time.
Text may give a time in any zone, so it is compared with a day more at each end.
"""

from __future__ import annotations

import datetime as dt
from typing import Any, TypeVar

import polars as pl

from fairchecks._tally.days import ONE_DAY, TIME_PATTERN, Period
from fairchecks._tally.group_by import SAFE_TO_CUT_PATTERN

Frame = TypeVar("Frame", pl.DataFrame, pl.LazyFrame)


def days_of(times: pl.Expr, dtype: pl.DataType) -> pl.Expr:
    """Return each time's day in UTC. Rare text is kept whole, to be read afterwards."""
    if isinstance(dtype, pl.Datetime):
        return (times.dt.convert_time_zone("UTC") if dtype.time_zone else times).dt.date()
    if dtype == pl.Date:
        return times
    text = times.cast(pl.String).str.strip_chars()
    is_safe = text.str.contains(SAFE_TO_CUT_PATTERN)
    return pl.when(is_safe).then(text.str.head(10)).otherwise(_days_by_offset(text, ~is_safe))


def _days_by_offset(text: pl.Expr, is_wanted: pl.Expr) -> pl.Expr:
    """Read the usual offsets here. Kept whole, each time would be a cell, for Python to read."""
    wanted = pl.when(is_wanted).then(text)
    usual = pl.when(wanted.str.contains(TIME_PATTERN)).then(text)
    to_the_minute = usual.str.replace("^(.{10}).(.{5})[^-+]*", "${1}T${2}")
    times = to_the_minute.str.to_datetime("%Y-%m-%dT%H:%M%#z", time_zone="UTC", strict=False)
    return times.dt.date().cast(pl.String).fill_null(text)


def within(frame: Frame, position: int, period: Period) -> Frame:
    """Filter a frame by the times at a position. Polars then skips files and row groups."""
    times, dtype = pl.nth(position), frame.collect_schema().dtypes()[position]
    if dtype == pl.Date:
        is_needed = period.condition(times, pl.lit)
    elif isinstance(dtype, pl.Datetime):
        zone = dt.UTC if dtype.time_zone else None
        is_needed = period.condition(times, lambda day: pl.lit(_midnight(day, zone)).cast(dtype))
    elif dtype == pl.String:
        is_needed = period.widened().condition(times, lambda day: pl.lit(day.isoformat()))
        is_needed |= ~times.str.contains(TIME_PATTERN)
    else:
        return frame
    return frame.filter(is_needed | times.is_null())


def _midnight(day: dt.date, zone: dt.tzinfo | None) -> dt.datetime:
    return dt.datetime.combine(day, dt.time(), zone)


def arrow_filter(field: Any, period: Period) -> Any:
    """Return the filter of a PyArrow dataset by an Arrow field, or None if it holds no times."""
    import pyarrow as pa
    import pyarrow.compute as pc

    times, kind = pc.field(field.name), field.type
    if pa.types.is_date(kind):
        is_needed = period.condition(times, lambda day: pa.scalar(day, kind))
    elif pa.types.is_timestamp(kind):
        is_needed = period.condition(times, lambda day: pa.scalar(_midnight(day, dt.UTC), kind))
    elif kind in (pa.string(), pa.large_string()):
        is_needed = period.widened().condition(times, dt.date.isoformat)
        is_needed |= ~pc.match_substring_regex(times, TIME_PATTERN)
    else:
        return None
    return is_needed | times.is_null()


def sql_filter(field: Any, period: Period) -> str | None:
    """Do the same as text that deltalake and PyIceberg read, for dates and timestamps."""
    import pyarrow as pa

    is_timestamp = pa.types.is_timestamp(field.type)
    if not (field.name.isidentifier() and (is_timestamp or pa.types.is_date(field.type))):
        return None

    def compare(operator: str, day: dt.date) -> str:
        start = _midnight(day, dt.UTC if field.type.tz else None) if is_timestamp else day
        return f"\"{field.name}\" {operator} '{start.isoformat()}'"

    options = [f'"{field.name}" IS NULL']
    for first, last in period.spans:
        ends = [compare(">=", first)] if first else []
        ends += [compare("<", last + ONE_DAY)] if last else []
        options.append(f"({' AND '.join(ends)})")
    return " OR ".join(options)

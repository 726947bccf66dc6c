"""Has Polars skip the rows that lie outside the days that a plan needs."""

from __future__ import annotations

import datetime as dt

import polars as pl

from fairchecks._tally.days import ISO_DAY_PATTERN, Period


def within(frame: pl.LazyFrame, position: int, period: Period) -> pl.LazyFrame:
    """Filter a frame by the times at a position. Polars then skips files and row groups."""
    times, dtype = pl.nth(position), frame.collect_schema().dtypes()[position]
    if dtype == pl.Date:
        is_needed = period.condition(times, pl.lit)
    elif isinstance(dtype, pl.Datetime):
        zone = dt.UTC if dtype.time_zone else None
        is_needed = period.condition(
            times, lambda day: pl.lit(dt.datetime.combine(day, dt.time(), zone)).cast(dtype)
        )
    elif dtype == pl.String:
        is_needed = period.widened().condition(times, lambda day: pl.lit(day.isoformat()))
        is_needed |= ~times.str.contains(ISO_DAY_PATTERN)
    else:
        return frame
    return frame.filter(is_needed | times.is_null())

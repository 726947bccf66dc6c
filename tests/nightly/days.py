"""Synthetic tables that have a day for each row."""

import datetime as dt

import numpy as np
import polars as pl

import fairchecks as fc
from tests.helpers import confusions, selections

END = dt.date(2026, 6, 30)
EVEN = selections(a=(300, 500), b=(300, 500))
UNEVEN = selections(a=(300, 500), b=(60, 500))
RIGHT = confusions(a=(240, 60, 60, 240), b=(240, 60, 60, 240))
MISSES_B = confusions(a=(240, 60, 60, 240), b=(120, 180, 180, 120))
UNLABELLED = RIGHT.with_columns(y=pl.lit(None, pl.Int64))


def before(days, end=END):
    return end - dt.timedelta(days)


def today():
    return dt.datetime.now(dt.UTC).date()


def by_day(days, table_of, end=END):
    """Rows for some days before the end. `table_of` is given how many days before it each is."""
    agos = range(days) if isinstance(days, int) else days
    return pl.concat(table_of(ago).with_columns(day=before(ago, end)) for ago in agos)


def parity(**options):
    usual = {"by": "g", "prediction": "p", "time": "day", "window_days": 14}
    return fc.Suite(fc.demographic_parity(min_ratio=0.8), **usual | options)


def with_late_labels(**options):
    checks = [fc.demographic_parity(min_ratio=0.8), fc.equal_opportunity(max_difference=0.1)]
    usual = {"time": "day", "window_days": 14, "label_delay_days": 30}
    return fc.Suite(checks, by="g", label="y", prediction="p", **usual | options)


def random_case(seed):
    """A table with a time `at`, a suite with two windows, and the day that the run is for."""
    rng = np.random.default_rng(seed)
    size, days = 1500, rng.choice(40, rng.integers(25, 40), replace=False)
    # Many lie within an hour of midnight, where a zone matters.
    seconds = rng.choice([0, 1800, 43_200, 84_600, 86_399], size)
    label = rng.random(size) < 0.5
    group = rng.choice(list("abc"), size)
    score = np.clip(0.3 * label + 0.1 * (group == "a") + 0.6 * rng.random(size), 0, 1)
    midnight = dt.datetime.combine(END, dt.time())
    times = [
        midnight + dt.timedelta(-int(ago), int(second))
        for ago, second in zip(rng.choice(days, size), seconds, strict=True)
    ]
    table = pl.DataFrame({"g": group, "y": label, "s": score, "p": score >= 0.5, "at": times})
    checks = [
        fc.demographic_parity(min_ratio=0.8, window_days=int(rng.integers(3, 9))),
        fc.equalized_odds(max_difference=0.2),
        fc.parity("mean_score", max_difference=0.1),
    ]
    window = {"window_days": int(rng.integers(5, 12)), "label_delay_days": int(rng.integers(0, 12))}
    since = {"since": before(int(rng.integers(20, 30)))} if seed % 2 else {}
    roles = {"by": "g", "label": "y", "prediction": "p", "score": "s", "time": "at"}
    return table, fc.Suite(checks, **roles, **window, **since), before(int(rng.integers(0, 5)))


# The same instants, in each form that a column of times can have.
SPELLINGS = {
    "date": pl.col("at").dt.date(),
    "time": pl.col("at"),
    "zoned": pl.col("at").dt.replace_time_zone("UTC").dt.convert_time_zone("Asia/Tokyo"),
    "text": pl.col("at").dt.to_string("%Y-%m-%d %H:%M:%S"),
    "offset": (pl.col("at") - pl.duration(hours=5)).dt.to_string("%Y-%m-%dT%H:%M:%S-05:00"),
}


# Each is on 28 February 2026 in UTC.
ZONED_TIMES = [
    "2026-03-01T02:00:00,5+05:00",
    "2026-03-01 02:00 +0500",
    "2026-03-01T02:00:00+09:00[Asia/Tokyo]",
    "2026-02-28 11:00 PM",
    "2026-02-28 23:00:00 +0000 UTC",
]
# Each begins like a day that lies long before any window.
UNREADABLE_TIMES = [
    "2020-02-30",
    "2020-06-301",
    "2020-06-30T02+05:00",
    "2020-06-30 02:00:00 GMT+0500",
    "2020-06-30 02:00:00 Asia/Tokyo",
    "2020-06-30T02:00[Asia/Tokyo]",
]

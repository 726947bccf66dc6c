"""What each warehouse's SQL must agree with Polars on.

A warehouse has a `dialect`, a DB-API `connection`, and `load(table)`, which gives a table's name.
"""

import contextlib
import datetime as dt
import itertools
import random

import polars as pl
import pytest

import fairchecks as fc
from fairchecks import sql
from fairchecks._sql_export.dbt import findings_query
from fairchecks.contracts._export import make_query
from tests.contracts.cases import dated_check, dated_table, filtered_case, random_case
from tests.contracts.support import core_finding
from tests.engines.test_conformance import FAULTS, conforms
from tests.helpers import FOUR_FIFTHS, UNFAIR, approximately, figures


def scan(warehouse, table):
    return sql.scan(warehouse.connection, table=[warehouse.load(table)], dialect=warehouse.dialect)


def fetch(warehouse, query):
    with contextlib.closing(warehouse.connection.cursor()) as cursor:
        cursor.execute(query)
        return [tuple(row) for row in cursor.fetchall()]


def assert_counts_agree(warehouse):
    one_check = fc.Suite(fc.demographic_parity(by="text", prediction="p", min_ratio=0.8))
    # Snowflake stores the column g as G.
    faults = [f for f in FAULTS if warehouse.dialect != "snowflake" or f[1] != {"by": "G"}]
    conforms(lambda table: scan(warehouse, table), one_check, faults)


def assert_filters_agree(warehouse, cases=12):
    rng = random.Random(1)
    for frame, suite in (filtered_case(rng) for _ in range(cases)):
        table = scan(warehouse, frame)
        assert core_finding(table, suite) == core_finding(frame, suite), suite


def assert_exported_sql_agrees(warehouse, cases):
    rng, seen = random.Random(3), set()
    for case in [random_case, filtered_case] * (cases // 2):
        frame, suite = case(rng)
        texts = {name for name, dtype in frame.schema.items() if dtype == pl.String}
        query = make_query(suite._rules[0], warehouse.dialect, texts)
        ((found,),) = fetch(warehouse, query.replace("{object}", warehouse.load(frame)))
        assert found == core_finding(frame, suite), (suite, frame)
        seen.add(found)
    assert seen >= {0, 1}
    query = findings_query(FOUR_FIFTHS._rules[0], warehouse.dialect, warehouse.load(UNFAIR))
    assert [row[1] for row in fetch(warehouse, query)] == ["fail"]


END = dt.date(2026, 3, 31)
ZONED = pl.col("t").dt.replace_time_zone("UTC")
FORMS_OF_TIMES = {
    "date": pl.col("t").dt.date(),
    "time": pl.col("t"),
    "zoned": ZONED,
    "text": ZONED.dt.convert_time_zone("Asia/Kolkata").dt.to_string("%FT%T%:z"),
}


def timed_rows(rng, size=150):
    """Rows of twelve days round END, at any hour, and a few with no time."""
    start = dt.datetime.combine(END - dt.timedelta(9), dt.time())
    times = [start + dt.timedelta(minutes=30 * rng.randrange(12 * 48)) for _ in range(size)]
    columns = {"g": "ab", "y": (0, 1), "p": (0, 1), "s": (0.1, 0.4, 0.8)}
    drawn = {name: rng.choices(values, k=size) for name, values in columns.items()}
    return pl.DataFrame(drawn | {"t": [None, None, *times[2:]]})


def assert_windows_agree(warehouse, form, seed=0, before_reading=lambda: None):
    rng = random.Random(seed)
    frame = timed_rows(rng).with_columns(t=FORMS_OF_TIMES[form])
    table = scan(warehouse, frame)
    before_reading()
    checks = [
        fc.demographic_parity(window_days=rng.randint(1, 4)),
        fc.equalized_odds(window_days=rng.randint(1, 3), label_delay_days=rng.randint(3, 6)),
        fc.parity("mean_score", score="s", since=END - dt.timedelta(rng.randint(0, 2))),
    ]
    options = {"by": "g", "label": "y", "prediction": "p", "time": "t", "max_difference": 0.3}
    suite = fc.Suite(checks, missing_values="exclude", **options)
    found, expected = (figures(suite.evaluate(rows, as_of=END)) for rows in (table, frame))
    assert found == approximately(expected)


def assert_exported_windows_agree(warehouse, cases):
    rng, today = random.Random(5), dt.datetime.now(dt.UTC).date()
    for _ in range(cases):
        suite = dated_check(rng, today)
        frame = dated_table(rng, suite, today)
        query = make_query(suite._rules[0], warehouse.dialect, {"g", "h"})
        ((found,),) = fetch(warehouse, query.replace("{object}", warehouse.load(frame)))
        assert found == core_finding(frame, suite), suite

    # The last hour of END is unfair, and would be on another day in a zone ahead of UTC.
    rows = [
        (group, int(at < (1 if (hour, group) == (23, "a") else 5)), END, hour)
        for hour, group, at in itertools.product((1, 23), "ab", range(10))
    ]
    frame = pl.DataFrame(rows, ["g", "p", "day", "hour"], orient="row")
    times = pl.col("day").cast(pl.Datetime("us", "UTC")) + pl.duration(hours="hour")
    name = warehouse.load(frame.select("g", "p", t=times, h=pl.lit("u")))
    rule = fc.Suite(FOUR_FIFTHS.checks, time="t", window_days=1, where={"h": "u"})._rules[0]
    found = fetch(warehouse, findings_query(rule, warehouse.dialect, name, f"'{END}'"))
    assert [(row[1], row[5]) for row in found] == [("fail", pytest.approx(6 / 20))]

"""Every engine that counts by itself takes the same rows for a window as Polars does."""

import duckdb
import polars as pl
import pytest

import fairchecks as fc
import fairchecks.sql
from tests.helpers import approximately, figures
from tests.nightly.days import END, EVEN, SPELLINGS, UNREADABLE_TIMES, by_day, parity, random_case


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_a_window_has_the_same_figures(remote, spelling):
    table, suite, as_of = random_case(len(spelling))
    suite = fc.Suite(suite.checks[:2])
    expected = figures(suite.evaluate(table, as_of=as_of))
    table = remote(table.with_columns(SPELLINGS[spelling]))
    assert figures(suite.evaluate(table, as_of=as_of)) == approximately(expected)


@pytest.mark.parametrize(("time", "fault"), [(None, "is null"), ("30/06/2026", "other than a day")])
def test_a_row_of_no_day_is_never_skipped(remote, time, fault):
    table = by_day(3, lambda _: EVEN)
    table = table if time is None else table.cast({"day": pl.String})
    table = pl.concat([table, table.head(1).with_columns(day=pl.lit(time, table["day"].dtype))])
    with pytest.raises(fc.DataError, match=f"time column 'day' .*{fault}"):
        parity().evaluate(remote(table), as_of=END)


def test_a_zone_that_cannot_be_read_is_an_error_on_any_day(remote):
    table = by_day(3, lambda _: EVEN).cast({"day": pl.String})
    odd = table.head(len(UNREADABLE_TIMES)).with_columns(day=pl.Series(UNREADABLE_TIMES))
    table = pl.concat([table, odd])
    for each in (table, table.to_arrow(), remote(table)):
        with pytest.raises(fc.DataError, match=f"time column 'day' .* in {odd.height} rows"):
            parity().evaluate(each, as_of=END)


def test_duckdbs_session_does_not_move_a_day():
    table, suite, as_of = random_case(0)
    with duckdb.connect() as connection:
        connection.execute("SET TimeZone = 'America/Los_Angeles'")
        rows = connection.from_arrow(table.with_columns(SPELLINGS["zoned"]).to_arrow())
        found = figures(suite.evaluate(rows, as_of=as_of))
    assert found == approximately(figures(suite.evaluate(table, as_of=as_of)))


@pytest.mark.newest
@pytest.mark.parametrize("zone", [None, "UTC"])
def test_duckdb_keeps_the_last_nanosecond_of_a_day_in_it(zone, tmp_path):
    table = by_day(1, lambda _: EVEN)
    late = pl.col("day").cast(pl.Datetime("ns")) + pl.duration(days=1, nanoseconds=-1)
    table.with_columns(late.dt.replace_time_zone(zone)).write_parquet(tmp_path / "rows.parquet")
    with duckdb.connect() as connection:
        connection.execute("SET TimeZone = 'Asia/Tokyo'")
        rows = connection.read_parquet(str(tmp_path / "rows.parquet"))
        rows.create_view("rows")
        for each in (rows, fairchecks.sql.scan(connection, table="rows")):
            assert parity().evaluate(each, as_of=END).rows == len(table)


@pytest.mark.spark
def test_sparks_session_does_not_move_a_day(spark, tmp_path):
    table, suite, as_of = random_case(0)
    table.with_columns(SPELLINGS["zoned"]).write_parquet(tmp_path / "rows.parquet")
    zone = spark.conf.get("spark.sql.session.timeZone")
    spark.conf.set("spark.sql.session.timeZone", "America/Los_Angeles")
    try:
        report = suite.evaluate(spark.read.parquet(str(tmp_path / "rows.parquet")), as_of=as_of)
    finally:
        spark.conf.set("spark.sql.session.timeZone", zone)
    assert figures(report) == approximately(figures(suite.evaluate(table, as_of=as_of)))

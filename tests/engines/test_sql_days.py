"""A column of times in a database: its days, and the rows that are skipped."""

import datetime as dt
import sqlite3
from contextlib import closing

import duckdb
import polars as pl
import pytest

import fairchecks as fc
from fairchecks import sql
from tests.helpers import FAIR, FOUR_FIFTHS
from tests.nightly.days import UNREADABLE_TIMES, ZONED_TIMES
from tests.warehouses import agreement
from tests.warehouses.agreement import END
from tests.warehouses.engines import Database

RECENT = fc.Suite(FOUR_FIFTHS.checks, time="t", window_days=2)
# Each sets a session's zone to UTC, and then to one that is far from it.
ZONES = {
    "sqlite": ("SELECT 1", "SELECT 1"),
    "duckdb": ("SET TimeZone = 'UTC'", "SET TimeZone = 'Pacific/Kiritimati'"),
    "postgres": ("SET TimeZone = 'UTC'", "SET TimeZone = 'Etc/GMT+12'"),
    "mysql": ("SET time_zone = '+00:00'", "SET time_zone = '+13:00'"),
}


@pytest.fixture(params=ZONES)
def warehouse(request):
    if request.param == "postgres":
        psycopg = pytest.importorskip("psycopg")
        connection = psycopg.connect(request.getfixturevalue("postgres"), autocommit=True)
    elif request.param == "mysql":
        connection = pytest.importorskip("pymysql").connect(**request.getfixturevalue("mariadb"))
    else:
        connection = duckdb.connect() if request.param == "duckdb" else sqlite3.connect(":memory:")
    with closing(connection):
        yield Database(request.param, connection)


def execute(warehouse, statement):
    # DuckDB's cursor is a session of its own.
    is_duckdb = warehouse.dialect == "duckdb"
    (warehouse.connection if is_duckdb else warehouse.connection.cursor()).execute(statement)


def test_windows_give_the_figures_of_polars_in_any_zone(warehouse):
    in_utc, far_away = ZONES[warehouse.dialect]
    for seed, form in enumerate(agreement.FORMS_OF_TIMES):
        execute(warehouse, in_utc)
        agreement.assert_windows_agree(warehouse, form, seed, lambda: execute(warehouse, far_away))


@pytest.mark.parametrize("odd", [None, "", "01/02/2020", "2020-13-01", "soon", *UNREADABLE_TIMES])
def test_a_time_that_is_missing_or_unreadable_is_never_skipped(warehouse, odd):
    rows = [FAIR.with_columns(t=pl.lit(str(END))), FAIR[:1].with_columns(t=pl.lit(odd, pl.String))]
    with pytest.raises(fc.DataError, match="The time column 't' .* in 1 row"):
        RECENT.evaluate(agreement.scan(warehouse, pl.concat(rows)), as_of=END)


def test_text_goes_by_its_day_in_utc(warehouse):
    table = pl.concat(FAIR.with_columns(t=pl.lit(time)) for time in ZONED_TIMES)
    report = RECENT.evaluate(agreement.scan(warehouse, table), as_of="2026-02-28")
    assert report.rows == table.height


@pytest.mark.parametrize("warehouse", ["mysql"], indirect=True)
def test_the_zero_date_of_mysql_is_never_skipped(warehouse):
    name = warehouse.load(FAIR.with_columns(t=END))
    execute(warehouse, f"UPDATE {name} SET t = '0000-00-00' LIMIT 1")
    with pytest.raises(fc.DataError, match="The time column 't' .* in 1 row"):
        sql.evaluate(RECENT, warehouse.connection, table=[name], as_of=END)


@pytest.mark.parametrize("warehouse", ["postgres"], indirect=True)
@pytest.mark.parametrize("kind", ["date", "timestamp", "timestamptz"])
def test_postgres_reads_only_the_partitions_of_the_window(warehouse, kind):
    with warehouse.connection.transaction(force_rollback=True):
        for statement in (
            f"CREATE TABLE nights (g text, p int, t {kind}) PARTITION BY RANGE (t)",
            "CREATE TABLE early PARTITION OF nights FOR VALUES FROM (MINVALUE) TO ('2026-03-01')",
            "CREATE TABLE late PARTITION OF nights FOR VALUES FROM ('2026-03-01') TO (MAXVALUE)",
            f"INSERT INTO late SELECT i % 2, i / 2, '{END} 12:00' FROM generate_series(0, 3) AS i",
        ):
            execute(warehouse, statement)
        assert sql.evaluate(RECENT, warehouse.connection, table="nights", as_of=END).passed
        scans = "SELECT relname FROM pg_stat_xact_user_tables WHERE seq_scan > 0"
        assert {"early", "late"} & {name for (name,) in agreement.fetch(warehouse, scans)} == {
            "late"
        }


def test_the_printed_query_has_the_window():
    query = sql.render(RECENT, dialect="duckdb", table="loans", as_of=END)
    days = pl.concat(FAIR.with_columns(t=END - dt.timedelta(age)) for age in range(-2, 5))
    with duckdb.connect() as connection:
        connection.register("loans", days.to_arrow())
        assert connection.sql(query).pl()["n"].sum() == 2 * FAIR.height


@pytest.mark.parametrize("warehouse", ["duckdb", "postgres"], indirect=True)
def test_a_duration_is_a_score_in_seconds(warehouse):
    query = "SELECT * FROM (VALUES ('a', INTERVAL '90 s'), ('b', INTERVAL '1 day')) AS v (g, s)"
    suite = fc.Suite(fc.parity("mean_score", by="g", score="s", max_difference=60))
    (result,) = sql.evaluate(suite, warehouse.connection, query=query).results
    assert sorted(row.value for row in result.groups) == [90, 86400]

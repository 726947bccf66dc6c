import sqlite3
import traceback

import polars as pl
import pytest
import sqlalchemy
import sqlglot

import fairchecks as fc
from fairchecks import sql
from tests.engines.conftest import quoted
from tests.engines.test_conformance import ADDITIVE
from tests.helpers import FAIR, FOUR_FIFTHS, ROOT, UNFAIR, judge, rates, succeeds
from tests.services import PASSWORD

NIGHTS = pl.concat(
    [FAIR.with_columns(night=pl.lit("50%")), UNFAIR.with_columns(night=pl.lit("a;\n b"))]
)


def test_a_table_a_query_and_a_condition_choose_the_rows(database):
    name = database.load(NIGHTS)

    def ratio(**rows):
        return sql.evaluate(FOUR_FIFTHS, database.connection, **rows).results[0].observed.value

    assert ratio(table=name) == 0.75
    assert ratio(table=name, where=f"{name}.night LIKE '50%' -- a comment") == 1
    assert ratio(query=f"SELECT * FROM {name} WHERE night = 'a;\n b';") == 0.5
    assert (
        ratio(query=f"WITH x AS (SELECT * FROM {name}) SELECT * FROM x", where="night <> '50%'")
        == 0.5
    )
    assert ratio(table=name, where="1 = 0") is None


@pytest.mark.parametrize("name", ['x"; DROP TABLE kept; --', "order", "My Table", "100%", "a.b"])
def test_odd_names_and_values_cannot_alter_the_query(database, name):
    table = UNFAIR.with_columns(g=pl.col("g").replace("a", name)).rename({"g": name})
    database.load(table, name)
    for spelt in ([name], quoted(name)):
        found = judge(sql.scan(database.connection, table=spelt), by=name, reference=name)
        assert rates(found) == {name: 0.6, "b": 0.3}


def test_a_table_in_a_schema(database):
    schema = {"sqlite": "main", "duckdb": "temp", "postgres": "public"}[database.dialect]
    table = f"{schema}.{database.load(UNFAIR)}"
    assert sql.evaluate(FOUR_FIFTHS, database.connection, table=table).rows == 120


def test_sqlite_does_not_read_a_mistyped_column_as_one_group():
    connection = sqlite3.connect(":memory:")
    connection.executescript("CREATE TABLE t (gender, p); INSERT INTO t VALUES ('a', 1), ('b', 0)")
    assert connection.execute('SELECT DISTINCT "gendr" FROM t').fetchall() == [("gendr",)]
    with pytest.raises(fc.DataError, match="no column 'gendr'.*'gender'"):
        judge(sql.scan(connection, table="t"), by="gendr")
    connection.close()


def test_sqlite_booleans_and_collations_name_the_same_groups():
    connection = sqlite3.connect(":memory:")
    connection.row_factory = lambda cursor, row: dict(enumerate(row))
    connection.execute("CREATE TABLE t (g TEXT COLLATE NOCASE, h BOOLEAN, p)")
    connection.executemany("INSERT INTO t VALUES (?, ?, ?)", [("a", True, 1), ("A", False, 0)] * 3)
    table = sql.scan(connection, table="t")
    assert rates(judge(table, exact_groups=True)) == {"a": 1, "A": 0}
    assert rates(judge(table, by="h")) == {"false": 0, "true": 1}
    table = sql.scan(connection, query="SELECT * FROM t")
    assert judge(table, by="h", reference=True, direction="below").verdict == "fail"
    connection.close()


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({}, "exactly one"),
        ({"table": "t", "query": "SELECT 1"}, "exactly one"),
        ({"table": "t", "where": "1 = 1) OR (1 = 1"}, "balanced brackets"),
        ({"table": "t", "where": "1 = 1; DROP TABLE t"}, "no ';'"),
        ({"table": "t", "where": " "}, "one piece"),
        ({"query": "SELECT 'open"}, "never closed"),
        ({"table": "t", "dialect": "postgress"}, "Did you mean 'postgres'"),
    ],
)
def test_a_wrong_choice_of_rows_is_refused(options, words):
    with pytest.raises(fc.SpecError, match=words):
        sql.render(FOUR_FIFTHS, **{"dialect": "postgres"} | options)


def test_printed_sql_runs_and_gives_the_counts(database):
    text = sql.render(FOUR_FIFTHS, dialect=database.dialect, table=database.load(UNFAIR))
    rows = database.connection.execute(text).fetchall()
    assert sorted(rows) == [("a", 0, 32), ("a", 1, 48), ("b", 0, 28), ("b", 1, 12)]


@pytest.mark.parametrize("dialect", ["snowflake", "bigquery", "databricks"])
def test_sql_for_warehouses_parses_and_keeps_odd_names_as_names(dialect):
    queries = sqlglot.parse(sql.render(ADDITIVE, dialect=dialect, table="db.loans"), read=dialect)
    columns = {c.name for query in queries for c in query.find_all(sqlglot.exp.Column) if c.table}
    assert set(map(str.upper if dialect == "snowflake" else str, ["text", "s32", "w"])) < columns
    assert any('b "c" `d`' in name for name in columns)
    tables = {
        table.name.lower() for query in queries for table in query.find_all(sqlglot.exp.Table)
    }
    assert tables == {"loans"}


def test_a_sqlalchemy_engine_works_and_its_password_is_never_shown(postgres, caplog):
    caplog.set_level("DEBUG")
    url = postgres.replace("postgresql:", "postgresql+psycopg:")
    engine = sqlalchemy.create_engine(url)
    query = "SELECT * FROM (VALUES ('a%', 1), ('a%', 1), ('b', 0)) AS t (g, p)"
    shown = [
        sql.evaluate(FOUR_FIFTHS, engine, query=query).render("json"),
        repr(sql.scan(engine, table="t")),
    ]
    assert '"a%"' in shown[0]
    with engine.connect() as connection:
        connection.exec_driver_sql("CREATE TEMPORARY TABLE mine AS SELECT 'a' AS g, 1 AS p")
        assert sql.evaluate(FOUR_FIFTHS, connection, table="mine").rows == 1
    wrong = sqlalchemy.create_engine(
        url.replace("/postgres", "/absent").replace("tests:", "nobody:")
    )
    for connection in (url, wrong, engine):
        with pytest.raises(
            Exception, match="create_engine|authentication|does not exist"
        ) as caught:
            sql.evaluate(FOUR_FIFTHS, connection, table="absent")
        shown += traceback.format_exception(caught.value)
    engine.dispose()
    assert PASSWORD not in "".join(shown) + caplog.text


def test_a_database_sends_back_no_more_than_the_limit(database, monkeypatch):
    monkeypatch.setenv("FAIRCHECKS_MAX_CELLS", "10")
    assert sql.render(FOUR_FIFTHS, dialect=database.dialect, table="t").endswith("LIMIT 11;\n")
    with pytest.raises(fc.DataError, match="over 10 cells"):
        judge(database.scan(UNFAIR.with_columns(id=pl.int_range(120))), by="id")


@pytest.mark.newest
def test_the_sample_pipeline_publishes_only_the_fair_batch():
    assert succeeds(ROOT / "sample_pipelines/warehouse.py").splitlines() == [
        "uses_postcode=False: passed=True, published=100000",
        "uses_postcode=True: passed=False, published=100000",
    ]


def test_a_query_with_a_repeated_column_is_refused(database):
    query = f"SELECT g, p, 1 - p AS p FROM {database.load(FAIR)}"
    with pytest.raises(fc.DataError, match="2 columns named 'p'"):
        sql.evaluate(FOUR_FIFTHS.checks[0], database.connection, query=query)

"""Each database's own types and collations give the verdict that Polars gives."""

import contextlib
import sqlite3
import uuid

import duckdb
import numpy as np
import polars as pl
import pytest
import sqlalchemy

import fairchecks as fc
from fairchecks import sql
from tests.engines.conftest import store
from tests.engines.test_conformance import FAULTS, SUITE, mixed
from tests.helpers import FOUR_FIFTHS, UNFAIR, approximately, figures, judge, rates, selections

SPELLINGS = selections(a=(1, 3), A=(2, 3), e=(1, 2), é=(3, 4), **{"e ": (0, 2)})
EXACT = {"a": 1 / 3, "A": 2 / 3, "e": 0.5, "é": 0.75, "e ": 0}
VALUES = ", ".join(f"('{g}', {p})" for g, p in SPELLINGS.rows())


def new_name():
    return f"t{uuid.uuid4().hex}"


def run(connection, *statements):
    with contextlib.closing(connection.cursor()) as cursor:
        for statement in statements:
            cursor.execute(statement)


@pytest.fixture
def mysql(mariadb):
    import pymysql

    with pymysql.connect(**mariadb) as connection:
        yield connection


@pytest.fixture
def pg(postgres):
    import psycopg

    with psycopg.connect(postgres, autocommit=True) as connection:
        yield connection


def loaded(connection, table):
    store(connection, table, name := new_name(), "%s")
    return sql.scan(connection, table=name)


def test_mysql_conforms(mysql):
    """It has no NaN or infinity, and its booleans are numbers."""
    table = mixed().with_columns(
        pl.col(pl.Float64).fill_nan(None).clip(-1e300, 1e300), pl.col("flag").cast(pl.Int64)
    )
    for rows in (table, table.clear()):
        found, expected = SUITE.evaluate(loaded(mysql, rows)), SUITE.evaluate(rows)
        assert figures(found) == approximately(figures(expected), 1e-5)
    for bad, options, words in (fault for fault in FAULTS if str(fault[0]) not in ("nan", "inf")):
        column = pl.Series(["1" if isinstance(bad, str) else 1.0] * 119 + [bad])
        with pytest.raises(fc.DataError, match=words):
            judge(loaded(mysql, UNFAIR.with_columns(x=column)), **options)


def test_mysql_reads_a_float_a_bit_and_text_as_they_are(mysql, mariadb):
    run(
        mysql,
        f"CREATE TABLE {(name := new_name())} (g BIT(1), s FLOAT, t VARCHAR(9), u TEXT, d DATE)",
        f"INSERT INTO {name} VALUES (1, 0.7, 'n/a', 'inf', NULL), (1, 0.1, '1', '-inf', NULL), "
        "(0, 0.9, '1', '0.7', NULL), (0, 0.1, '0', '0.1', NULL)",
    )
    engine = sqlalchemy.create_engine("mysql+pymysql://", connect_args=mariadb)
    for table in (sql.scan(mysql, table=name), sql.scan(engine, table=name)):
        for score in "su":
            assert rates(judge(table, score=score, cutoff=0.7)) == {"0": 0.5, "1": 0.5}
        with pytest.raises(fc.DataError, match="not a number in 1 row"):
            judge(table, score="t", cutoff=0.7, missing_values="exclude")
        with pytest.raises(fc.DataError, match="must hold numbers"):
            judge(table, score="d", cutoff=0.7)
    engine.dispose()


def test_numbers_are_refused_where_the_driver_gives_no_types():
    with contextlib.closing(sqlite3.connect(":memory:")) as connection:
        store(connection, UNFAIR, "t", "?")
        table = sql.scan(connection, table="t", dialect="trino")
        assert judge(table).observed.value == pytest.approx(0.3)
        for options in ({"score": "p", "cutoff": 0.5}, {"weight": "p"}, {"count": "p"}):
            with pytest.raises(fc.DataError, match="does not tell its type"):
                judge(table, **options)


def assert_exact(table):
    assert rates(judge(table, exact_groups=True)) == pytest.approx(EXACT)
    assert len(judge(table).groups) == 3  # an accent is no mere spelling


@pytest.mark.filterwarnings("ignore:fetch_arrow_table:DeprecationWarning")  # Ibis calls it
@pytest.mark.parametrize("setting", [False, True])
def test_duckdbs_collations_merge_no_groups(setting):
    import ibis

    backend = ibis.duckdb.connect()
    connection = backend.con
    connection.execute("SET default_collation = 'nocase.noaccent'" if setting else "SELECT 1")
    kind = "VARCHAR" if setting else "VARCHAR COLLATE NOCASE.NOACCENT"
    connection.execute(f"CREATE TABLE t (g {kind}, p INT); INSERT INTO t VALUES {VALUES}")
    for table in (connection.table("t"), sql.scan(connection, table="t"), backend.table("t")):
        assert_exact(table)


@pytest.mark.parametrize("kind", ["citext", "text COLLATE blind", "spelling"])
def test_postgres_collations_and_extension_types_merge_no_groups(pg, kind):
    schema = new_name()
    run(
        pg,
        "CREATE EXTENSION IF NOT EXISTS citext SCHEMA public",
        f"CREATE SCHEMA {schema}; SET search_path = {schema}, public",
        "CREATE COLLATION blind (provider = icu, locale = 'und-u-ks-level1', deterministic=false)",
        "CREATE TYPE spelling AS ENUM ('a', 'A', 'e', 'é', 'e ')",
        f"CREATE TABLE t (g {kind}, p int); INSERT INTO t VALUES {VALUES}",
    )
    assert_exact(sql.scan(pg, table="t"))
    if kind != "citext":  # a type that Ibis does not know
        import ibis

        assert_exact(ibis.postgres.from_connection(pg).table("t", database=schema))


@pytest.mark.parametrize("kind", ["VARCHAR(5)", "TEXT CHARACTER SET latin1"])
def test_mysqls_default_collation_merges_no_groups(mysql, kind):
    name = new_name()
    run(mysql, f"CREATE TABLE {name} (g {kind}, p INT)", f"INSERT INTO {name} VALUES {VALUES}")
    assert_exact(sql.scan(mysql, table=name))


@pytest.mark.spark
@pytest.mark.newest  # Spark 3 has none
def test_sparks_collations_merge_no_groups(spark):
    query = f"SELECT g COLLATE UNICODE_CI_AI AS g, p FROM VALUES {VALUES} AS t(g, p)"
    assert_exact(spark.sql(query))


def test_postgres_takes_scores_and_weights_whose_products_underflow(pg):
    rng = np.random.default_rng(0)
    table = pl.DataFrame(
        {
            "g": list("ab") * 30,
            "y": rng.integers(2, size=60),
            "s": rng.choice([1e-90, 1e-200, 5e-324, 0.0, 0.4, 1.0], 60),
            "w": rng.choice([1e-120, 0.5, 2.0], 60),
        }
    ).with_columns(text=pl.col("s").clip(1e-310).cast(pl.String))
    metrics = ("brier_score", "mean_score", "mean_absolute_error", "auc")
    checks = [fc.calibration(max_error=0.1), *map(fc.parity, metrics)]
    for options in ({"score": "s"}, {"score": "s", "weight": "w"}, {"score": "text"}):
        suite = fc.Suite(checks, by="g", label="y", max_difference=0.1, **options)
        expected = approximately(figures(suite.evaluate(table)), 1e-6)
        assert figures(suite.evaluate(loaded(pg, table))) == expected


def test_a_join_works_with_rows_that_are_mappings(postgres):
    import psycopg

    rows = UNFAIR.with_columns(k=pl.int_range(120))
    with psycopg.connect(postgres, row_factory=psycopg.rows.dict_row) as connection:
        tables = loaded(connection, rows.drop("g")), loaded(connection, rows.drop("p"))
        assert rates(judge(fc.join(*tables, on="k"))) == {"a": 0.6, "b": 0.3}


@pytest.mark.parametrize(
    ("kinds", "keys", "unmatched"),
    [
        (("INT", "TEXT"), "'01'", 1),
        (("INT", "TEXT"), "'1'", 0),
        (("", ""), "'1'", 0),
        (("REAL", "TEXT"), "'1'", 0),
        (("INT", "REAL"), "1", 0),
    ],
)
def test_sqlite_matches_keys_by_their_text(kinds, keys, unmatched):
    with contextlib.closing(sqlite3.connect(":memory:")) as connection:
        connection.executescript(f"""
            CREATE TABLE a (k {kinds[0]}, p); INSERT INTO a VALUES (1, 1);
            CREATE TABLE b (k {kinds[1]}, g); INSERT INTO b VALUES ({keys}, 'f');
        """)
        joined = fc.join(*(sql.scan(connection, table=name) for name in "ab"), on="k")
        assert FOUR_FIFTHS.evaluate(joined).tables["joins"][0]["unmatched"] == unmatched


def test_a_collation_matches_no_other_key(mysql):
    local, lite = duckdb.connect(), sqlite3.connect(":memory:")
    for connection, kind in (
        (mysql, "VARCHAR(5)"),
        (local, "TEXT COLLATE NOCASE"),
        (lite, "TEXT COLLATE NOCASE"),
    ):
        a, b = new_name(), new_name()
        run(
            connection,
            f"CREATE TABLE {a} (k {kind}, p INT)",
            f"CREATE TABLE {b} (k {kind}, g TEXT)",
            f"INSERT INTO {a} VALUES ('x', 1), ('X', 0), ('y', 1)",
            f"INSERT INTO {b} VALUES ('x', 'f'), ('X', 'm'), ('Y', 'm')",
        )
        pairs = [[sql.scan(connection, table=name) for name in (a, b)]]
        pairs += [[local.table(a), local.table(b)]] if connection is local else []
        for tables in pairs:
            result = judge(fc.join(*tables, on="k"), expected_groups=["f", "m"])
            assert rates(result) == {"f": 1, "m": 0, "None": 1}
    lite.close()


def test_each_dialect_gets_an_infinity_that_it_can_read():
    suite = fc.Suite(fc.demographic_parity(by="g", score="s", cutoff=0.5, min_ratio=0.8))
    for dialect in ("trino", "presto", "athena"):
        text = sql.render(suite, dialect=dialect, table="t")
        assert "'-Infinity'" in text
        assert "inf'" not in text
    assert "inf" not in sql.render(suite, dialect="mysql", table="t").lower()


def test_an_attribute_may_be_the_index_of_a_dask_frame():
    import dask.dataframe

    table = dask.dataframe.from_pandas(UNFAIR.to_pandas().set_index("g"), 2)
    assert rates(judge(table)) == {"a": 0.6, "b": 0.3}


def test_mysql_keeps_apart_bytes_that_are_no_text_and_floats_that_round_alike(mysql):
    run(
        mysql,
        f"CREATE TABLE {(name := new_name())} (g BINARY(1), f FLOAT, p INT)",
        *[f"INSERT INTO {name} VALUES (x'fe', 1234567, 1), (x'ff', 1234568, 0)"] * 2,
    )
    table = sql.scan(mysql, table=name)
    assert rates(judge(table)) == {"\\xfe": 1, "\\xff": 0}
    assert rates(judge(table, by="f")) == {"1234567": 1, "1234568": 0}


@pytest.mark.parametrize(
    ("kinds", "keys", "unmatched"),
    [
        (
            ("CHAR(1) COLLATE utf8mb4_general_ci", "CHAR(1) COLLATE utf8mb4_unicode_ci"),
            "'x' 'x'",
            0,
        ),
        (("BINARY(1)", "BINARY(1)"), "x'fe' x'ff'", 1),
        (("DATE", "INT"), "'2026-01-31' 20260131", 1),
        (("TEXT", "TEXT"), "'\t' '\t'", 1),
    ],
)
def test_mysql_matches_keys_as_polars_does(mysql, kinds, keys, unmatched):
    names = new_name(), new_name()
    for name, kind, key, column in zip(names, kinds, keys.split(" "), "pg", strict=True):
        run(mysql, f"CREATE TABLE {name} (k {kind}, {column} INT)")
        run(mysql, f"INSERT INTO {name} VALUES ({key}, 1)")
    joined = fc.join(*(sql.scan(mysql, table=name) for name in names), on="k")
    assert FOUR_FIFTHS.evaluate(joined).tables["joins"][0]["unmatched"] == unmatched


@pytest.mark.parametrize("keys", [[1.0, float("nan")], ["x", "\t"], ["x", "\r\n"]])
def test_a_missing_key_matches_nothing_in_any_database(database, keys):
    tables = (database.scan(pl.DataFrame({"k": keys, column: [0, 1]})) for column in "pg")
    assert FOUR_FIFTHS.evaluate(fc.join(*tables, on="k")).tables["joins"][0]["unmatched"] == 1


def test_a_score_as_text_may_have_a_tab_or_a_line_end_around_it(database, mysql):
    table = pl.DataFrame({"g": list("aabb"), "s": ["0.9\r", "\t0.9", "0.9\n", "0.1"]})
    for rows in (database.scan(table), loaded(mysql, table)):
        assert rates(judge(rows, score="s", cutoff=0.5)) == {"a": 1, "b": 0.5}

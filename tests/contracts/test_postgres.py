"""Exported SQL, run on a real PostgreSQL."""

import random

import duckdb
import polars as pl
import pytest

import fairchecks as fc
from fairchecks.contracts._export import make_query
from tests.contracts.cases import filtered_case, random_case
from tests.contracts.support import core_finding, run
from tests.helpers import FOUR_FIFTHS
from tests.services import postgres  # noqa: F401
from tests.warehouses import agreement
from tests.warehouses.engines import Database

psycopg = pytest.importorskip("psycopg", reason="psycopg is not installed")
TYPES = {pl.String: "text", pl.Int64: "bigint", pl.Float64: "float8", pl.Boolean: "boolean"}
TYPES |= {pl.Date: "date", pl.Datetime("us"): "timestamp"}


def test_postgres_and_the_core_agree_on_random_tables_and_checks(postgres):  # noqa: F811
    rng, seen = random.Random(2), set()
    with psycopg.connect(postgres) as connection:
        connection.execute("SET jit = off")
        for case in [random_case] * 45 + [filtered_case] * 15:
            frame, suite = case(rng)
            columns = ", ".join(f"{name} {TYPES[dtype]}" for name, dtype in frame.schema.items())
            texts = {name for name, dtype in frame.schema.items() if dtype == pl.String}
            query = make_query(suite._rules[0], "postgres", texts).replace("{object}", "loans")
            with connection.transaction(force_rollback=True), connection.cursor() as cursor:
                cursor.execute(f"CREATE TEMPORARY TABLE loans ({columns})")
                with cursor.copy("COPY loans FROM STDIN") as copy:
                    for row in frame.rows():
                        copy.write_row(row)
                ((found,),) = cursor.execute(query).fetchall()
            expected = core_finding(frame, suite)
            assert found == expected, suite
            seen.add(found)
    assert seen >= {0, 1, 2, 3}


def test_postgres_and_the_core_agree_on_windows_in_any_zone(postgres):  # noqa: F811
    options = "-c jit=off -c TimeZone=Pacific/Kiritimati"
    with psycopg.connect(postgres, options=options) as connection:
        agreement.assert_exported_windows_agree(Database("postgres", connection), cases=6)
        connection.rollback()


def test_a_collation_merges_no_groups(postgres):  # noqa: F811
    rule = fc.Suite(FOUR_FIFTHS.checks, exact_groups=True)._rules[0]
    rows = "INSERT INTO loans VALUES ('a', 1), ('A', 0), ('b', 1), ('b', 0)"
    blind = "(provider = icu, locale = 'und-u-ks-level1', deterministic = false)"
    with psycopg.connect(postgres) as connection, connection.transaction(force_rollback=True):
        connection.execute(f"CREATE COLLATION pg_temp.blind {blind}")
        for engine, dialect, name in (
            (connection, "postgres", "pg_temp.blind"),
            (duckdb.connect(), "duckdb", "NOCASE"),
        ):
            engine.execute(f"CREATE TEMPORARY TABLE loans (g TEXT COLLATE {name}, p INT); {rows}")
            query = make_query(rule, dialect, {"g"}).replace("{object}", "loans")
            assert engine.execute(query).fetchall() == [(1,)]


@pytest.mark.parametrize("other", ["\ufeffa", "a\u2003", "\x0c", "NULL\u3000", "NaT\t", "\u200ea"])
def test_no_mark_or_blank_makes_a_second_group_in_a_column_of_no_declared_type(other):
    frame = pl.DataFrame({"g": ["a", "a", other, other], "p": [1, 0, 1, 0]})
    query = make_query(FOUR_FIFTHS._rules[0], "duckdb", ())
    assert run(query, frame) == core_finding(frame, FOUR_FIFTHS) == 3

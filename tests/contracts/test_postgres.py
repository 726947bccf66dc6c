"""Exported SQL, run on a real PostgreSQL."""

import random

import polars as pl
import pytest

from fairchecks.contracts._query import make_query
from tests.contracts.cases import random_case
from tests.contracts.support import core_finding
from tests.services import postgres  # noqa: F401

psycopg = pytest.importorskip("psycopg", reason="psycopg is not installed")
TYPES = {pl.String: "text", pl.Int64: "bigint", pl.Float64: "float8", pl.Boolean: "boolean"}


def test_postgres_and_the_core_agree_on_random_tables_and_checks(postgres):  # noqa: F811
    rng, seen = random.Random(2), set()
    with psycopg.connect(postgres) as connection:
        connection.execute("SET jit = off")
        for _ in range(60):
            frame, suite = random_case(rng)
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
            assert found in ({3, 4, 5, 6, 7} if expected == "empty" else {expected}), suite
            seen.add(found)
    assert seen >= {0, 1, 2, 3}

"""What each warehouse's SQL must agree with Polars on.

A warehouse has a `dialect`, a DB-API `connection`, and `load(table)`, which gives a table's name.
"""

import contextlib
import random

import polars as pl

import fairchecks as fc
from fairchecks import sql
from fairchecks._sql_export.dbt import findings_query
from fairchecks.contracts._export import make_query
from tests.contracts.cases import filtered_case, random_case
from tests.contracts.support import core_finding
from tests.engines.test_conformance import FAULTS, conforms
from tests.helpers import FOUR_FIFTHS, UNFAIR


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

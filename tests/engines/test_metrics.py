"""The metrics of distributions, rankings and whole confusion matrices, on every engine."""

import datetime as dt

import polars as pl

import fairchecks as fc
from tests.helpers import approximately, figures, judge, people, rates, suite_of

COST = {"name": "cost", "numerator": {"fn": 5, "fp": 1}, "denominator": {"tp": 1, "fn": 1}}
METRICS = ("root_mean_squared_error", "average_precision", "matthews_correlation", COST)
SUITE = suite_of(fc.distribution_parity(), *map(fc.parity, METRICS))
TABLE = people(200).select("g", "y", "p", "s")


def test_a_database_gives_the_same_figures(database):
    expected = approximately(figures(SUITE.evaluate(TABLE)))
    assert figures(SUITE.evaluate(database.scan(TABLE))) == expected


def test_a_remote_engine_gives_the_same_figures(remote):
    assert figures(SUITE.evaluate(remote(TABLE))) == approximately(figures(SUITE.evaluate(TABLE)))


def test_a_remote_engine_reads_durations_as_seconds(remote):
    seconds = [172_890.5, -1.25, 3, 4]
    waits = [dt.timedelta(seconds=wait) for wait in seconds]
    table = remote(pl.DataFrame({"g": list("aabb"), "s": seconds, "wait": waits}))
    if hasattr(type(table), "toDF"):  # Spark reads Parquet's durations as plain numbers
        table = table.selectExpr("g", "make_dt_interval(0, 0, 0, s) AS wait")
    result = judge(table, "parity", metric="mean_score", score="wait")
    assert rates(result) == {"a": 86_444.625, "b": 3.5}

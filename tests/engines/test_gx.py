"""The expectations on GX's SQL and Spark engines."""

import contextlib
import datetime as dt
import sqlite3
import uuid

import great_expectations as gx
import polars as pl
import pytest
from great_expectations.expectations.row_conditions import Column

import fairchecks.gx
from fairchecks.gx import ExpectDemographicParity
from tests.engines.conftest import store
from tests.gx.conftest import quiet, suite_of, whole_table
from tests.helpers import FAIR, UNFAIR

NIGHTS = pl.concat(
    [FAIR.with_columns(night=pl.lit("early")), UNFAIR.with_columns(night=pl.lit("50% 'late'"))]
)


def judge(batch, late="50% 'late'"):
    options = {"by": "g", "prediction": "p", "min_ratio": 0.7}
    suite = suite_of(
        ExpectDemographicParity(**options),
        ExpectDemographicParity(**options, row_condition=Column("night") == late),
        ExpectDemographicParity(**options | {"by": "gg"}),
        ExpectDemographicParity(**options, row_condition=Column("Nihgt") != "early"),
        gx.expectations.ExpectTableRowCountToEqual(value=240),
    )
    whole, late, mistyped, misconditioned, built_in = batch.validate(suite).results
    assert (whole.success, whole.result["observed_value"]) == (True, 0.75)
    assert (late.success, late.result["observed_value"]) == (False, 0.5)
    assert not mistyped.success
    assert "no column 'gg'" in mistyped.exception_info["exception_message"]
    assert not misconditioned.success
    assert built_in.success


@pytest.fixture(params=["sqlite", "postgres"])
def source(request, tmp_path):
    sources = quiet(gx.get_context(mode="ephemeral")).data_sources
    name = f"t{uuid.uuid4().hex}"
    if request.param == "sqlite":
        with contextlib.closing(sqlite3.connect(tmp_path / "t.db")) as connection:
            store(connection, NIGHTS, name, "?")
        made = sources.add_sqlite("source", connection_string=f"sqlite:///{tmp_path}/t.db")
    else:
        import psycopg

        url = request.getfixturevalue("postgres")
        with psycopg.connect(url) as connection:
            store(connection, NIGHTS, name, "%s")
        made = sources.add_postgres("source", connection_string=url.replace("ql:", "ql+psycopg2:"))
    yield made, name
    made.get_execution_engine().close()
    made.get_engine().dispose()


@pytest.mark.parametrize("asset", ["table", "query"])
def test_the_database_does_the_grouping(source, asset, monkeypatch):
    source, name = source
    if asset == "table":
        data = source.add_table_asset("asset", table_name=name)
    else:
        data = source.add_query_asset("asset", query=f"SELECT * FROM {name} WHERE g LIKE '%'")
    from fairchecks.sql import _api

    fetch, sizes = _api.fetch, []
    monkeypatch.setattr(_api, "fetch", lambda *args: sizes.append(fetch(*args)) or sizes[-1])
    judge(data.add_batch_definition_whole_table("whole").get_batch())
    assert max(map(len, sizes)) == 4


def test_a_window_is_judged_in_the_database_and_a_stale_one_fails(source):
    source, name = source
    day = "CASE WHEN night = 'early' THEN '2026-01-01' ELSE '2026-01-02' END"
    data = source.add_query_asset("asset", query=f"SELECT g, p, {day} AS day FROM {name}")
    batch = data.add_batch_definition_whole_table("whole").get_batch()
    options = {"by": "g", "prediction": "p", "min_ratio": 0.7, "time": "day"}
    suite = suite_of(*(ExpectDemographicParity(**options, window_days=days) for days in (1, 2)))

    def details(day):
        with fairchecks.gx.as_of(dt.date(2026, 1, day)):
            return [result.result["details"] for result in batch.validate(suite).results]

    assert [result["observed"]["value"] for result in details(2)] == [0.5, 0.75]
    assert [result["reason"] for result in details(20)] == ["stale_data"] * 2


@pytest.mark.spark
def test_spark_does_the_grouping(spark, tmp_path):
    NIGHTS.with_columns(pl.col("night").str.replace_all("'", "")).write_parquet(
        tmp_path / "t.parquet"
    )
    source = quiet(gx.get_context(mode="ephemeral")).data_sources.add_spark("source")
    table = spark.read.parquet(str(tmp_path / "t.parquet"))
    judge(whole_table(source).get_batch({"dataframe": table}), late="50% late")

"""The SQL for warehouses, on engines that speak it. Databricks' is in tests/engines."""

import contextlib
import functools

import pytest

import fairchecks as fc
from fairchecks import sql
from tests.contracts.support import RULE, save
from tests.helpers import FAIR, UNFAIR
from tests.warehouses import agreement, engines

pytestmark = pytest.mark.filterwarnings("ignore:Arrow output on a DB-API result")  # fakesnow's
ALL = ["zetasql", "clickhouse", "snowflake", "trino"]


def on(*names):
    cases = [pytest.param(name, marks=pytest.mark.xdist_group(name)) for name in names]
    return pytest.mark.parametrize("name", cases)


@pytest.fixture(scope="module")
def warehouses():
    """Gives a warehouse by its name, and starts each only once."""
    with contextlib.ExitStack() as running:
        yield functools.cache(lambda name: running.enter_context(getattr(engines, name)()))


@on(*ALL)
def test_the_counts_give_the_report_of_polars(warehouses, name):
    agreement.assert_counts_agree(warehouses(name))


@on(*ALL)
def test_filters_of_days_times_and_odd_text(warehouses, name):
    agreement.assert_filters_agree(warehouses(name))


@on("zetasql", "clickhouse", "snowflake")
def test_exported_sql_gives_the_verdict_of_polars(warehouses, name):
    agreement.assert_exported_sql_agrees(warehouses(name), cases=24)


@on(*ALL)
@pytest.mark.parametrize("form", agreement.FORMS_OF_TIMES)
def test_windows_of_days_give_the_figures_of_polars(warehouses, name, form):
    agreement.assert_windows_agree(warehouses(name), form)


@on("zetasql", "clickhouse", "snowflake")
def test_exported_windows_give_the_verdict_of_polars(warehouses, name):
    agreement.assert_exported_windows_agree(warehouses(name), cases=5)


@on("trino")
def test_a_time_with_a_zone_is_on_its_day_in_utc(warehouses, name):
    query = (
        "SELECT *, TIMESTAMP '2026-02-01 00:30:00 +05:30' AS made "
        "FROM (VALUES ('f', 0), ('m', 1)) AS t (g, p)"
    )
    check = fc.demographic_parity(by="g", prediction="p", min_ratio=0.8)
    suite = fc.Suite(check, where={"made": {"at_most": "2026-01-31"}})
    report = sql.evaluate(suite, warehouses(name).connection, query=query, dialect="trino")
    assert report.results[0].verdict == "fail"


@on("snowflake")
def test_a_contract_names_the_database_and_needs_no_capitals(
    warehouses, name, cli, monkeypatch, tmp_path
):
    warehouse = warehouses(name)
    for statement in (
        f"CREATE TABLE loans AS SELECT * FROM {warehouse.load(FAIR)}",
        "CREATE DATABASE prod",
        "CREATE SCHEMA prod.public",
        f"CREATE TABLE prod.public.loans AS SELECT * FROM tests.public.{warehouse.load(UNFAIR)}",
        "USE SCHEMA tests.public",
    ):
        agreement.fetch(warehouse, statement)
    # The emulator has no URL for SQLAlchemy.
    monkeypatch.setattr(
        "fairchecks._cli.flags._open_url", lambda _: contextlib.nullcontext(warehouse.connection)
    )
    monkeypatch.setattr("fairchecks.sql._api._DRIVERS", {"fakesnow": "snowflake"})
    monkeypatch.setenv("WAREHOUSE", "snowflake://")
    server = {"server": "s", "type": "snowflake", "database": "prod", "schema": "public"}
    contract = save(tmp_path, {"name": "loans", "quality": [RULE]}, servers=[server])
    assert cli("validate", "--contract", contract, "--connection-env", "WAREHOUSE")[0] == 1

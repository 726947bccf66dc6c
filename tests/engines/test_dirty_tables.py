"""A dirty table gets one verdict, or one refusal, from every engine and every entry point."""

import json
import warnings
from collections import Counter
from pathlib import Path

import great_expectations as gx
import pandera.polars
import pytest
from hypothesis import settings

import fairchecks as fc
import fairchecks.gx
import fairchecks.pandera
from fairchecks import contracts, sql
from tests.contracts.support import core_finding, export, run, save, table_for
from tests.engines.conftest import store
from tests.engines.dirty import dirty_case
from tests.helpers import approximately

SEEDS = range(2 * settings().max_examples)
REFUSED = "refused"


def summary(result):
    """What must agree. A file may spell a group in a way of its own, so names are left out."""
    rows = sorted([row["people"], round(row["value"] or 0, 9)] for row in result["groups"])
    excluded = sorted([each["reason"], each["people"]] for each in result["excluded"])
    return [result[key] for key in ("verdict", "reason", "blocking", "observed")] + rows + excluded


def outcome(suite, table):
    try:
        report = suite.evaluate(table)
    except fc.DataError:
        return REFUSED
    assert fc.Report.from_dict(report.to_dict()) == report
    return summary(report.results[0].to_dict())


def assert_agrees(find, seeds=SEEDS):
    for seed in seeds:
        table, suite = dirty_case(seed)
        assert (seed, find(table, suite)) == (seed, approximately(outcome(suite, table), 1e-6))


def test_the_cases_have_every_kind_of_outcome():
    found = [outcome(*dirty_case(seed)[::-1]) for seed in range(120)]
    kinds = Counter(each if each == REFUSED else each[0] for each in found)
    assert min(kinds[kind] for kind in (REFUSED, "pass", "fail", "inconclusive")) >= 8


@pytest.mark.parametrize("convert", ["lazy", "to_arrow", "to_pandas"])
def test_tables_in_memory(convert):
    assert_agrees(lambda table, suite: outcome(suite, getattr(table, convert)()))


@pytest.mark.parametrize("form", ["csv", "ndjson", "parquet", "ipc", "xlsx"])
def test_files(form, tmp_path):
    def find(table, suite):
        getattr(table, f"write_{form}".replace("xlsx", "excel"))(tmp_path / f"t.{form}")
        return outcome(suite, fc.scan(tmp_path / f"t.{form}"))

    assert_agrees(find)


def test_databases(database):
    assert_agrees(lambda table, suite: outcome(suite, database.scan(table)))


def test_mysql(mariadb):
    import pymysql

    def find(table, suite):
        connection.query("DROP TABLE IF EXISTS dirty")
        store(connection, table, "dirty", "%s")
        return outcome(suite, sql.scan(connection, table="dirty"))

    with pymysql.connect(**mariadb) as connection:
        assert_agrees(find)


def test_dataframe_engines(remote, request):
    seeds = SEEDS if request.node.callspec.id == "duckdb" else SEEDS[:18]
    assert_agrees(lambda table, suite: outcome(suite, remote(table)), seeds)


def test_saved_tallies_of_two_halves(tmp_path):
    def find(table, suite):
        try:
            for at, half in enumerate((table[:25], table[25:].to_pandas())):
                suite.tally(half, partition=at).save(tmp_path / f"{at}.json")
        except fc.DataError:
            return REFUSED
        return outcome(suite, sum(fc.Tally.load(tmp_path / f"{at}.json") for at in (0, 1)))

    assert_agrees(find)


def test_the_command_line_with_a_contract(cli):
    def find(table, suite):
        table.write_csv("table.csv")
        contract = save(Path(), table_for(table, suite))
        status, out, _ = cli("validate", "table.csv", "--contract", contract, "--format", "json")
        return REFUSED if status == 2 else summary(json.loads(out)["results"][0])

    assert_agrees(find)


def test_pandera():
    for table, suite in map(dirty_case, SEEDS):
        schema, found = (
            pandera.polars.DataFrameSchema(checks=fairchecks.pandera.checks(suite)),
            None,
        )
        with warnings.catch_warnings(action="ignore", category=fc.FairnessWarning):
            try:
                schema.validate(table.lazy())
            except pandera.errors.SchemaError as error:
                found = summary(error.result.to_dict()) if hasattr(error, "result") else REFUSED
        expected = outcome(suite, table)
        assert found == (approximately(expected) if expected == REFUSED or expected[2] else None)


def test_great_expectations():
    def find(table, suite):
        checks = gx.ExpectationSuite(name="dirty", expectations=fairchecks.gx.expectations(suite))
        (found,) = fairchecks.gx.evaluate(table, checks).results
        assert found.result or not found.success
        return summary(found.result["details"]) if found.result else REFUSED

    assert_agrees(find, SEEDS[:24])


def test_exported_sql(tmp_path):
    """It keeps spellings of a group apart, so only its verdicts on gaps may differ for those."""
    compared = 0
    for table, suite in map(dirty_case, range(2 * len(SEEDS))):
        try:
            (query,) = export(tmp_path, table, suite)
        except fc.SpecError:  # SQL cannot express the check
            continue
        assert contracts.load(tmp_path / "contract.odcs.yaml").checks == suite.checks
        found, expected = run(query, table), core_finding(table, suite)
        if table["g"].dtype.is_numeric() or {found, expected} & {2, 3}:
            assert found == expected
            compared += 1
    assert compared >= len(SEEDS) // 4

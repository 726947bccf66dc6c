"""What all the calculations share: the tables that they read, and the charts' figures."""

import datetime as dt
import json
import sqlite3

import duckdb
import polars as pl
import pytest

import fairchecks as fc
import fairchecks.sql
from fairchecks import analysis
from tests.analysis.oracle import COLUMNS, synthetic
from tests.helpers import Watched, figures, succeeds

TABLE = synthetic(600).with_columns(pl.col("s").round(1))
PARITY = fc.demographic_parity(by="g", max_difference=0.15)
SUITE = fc.Suite([fc.equal_opportunity(by="g", max_difference=0.15)], **COLUMNS)
CALCULATIONS = [analysis.feasibility, analysis.sweep, analysis.cutoffs, analysis.frontier]


def stream(table):
    return table.to_arrow().to_reader(100)


def in_sqlite(connection):
    connection.execute(f"create table t ({', '.join(TABLE.columns)})")
    connection.executemany("insert into t values (?, ?, ?, ?, ?, ?)", TABLE.rows())
    return fairchecks.sql.scan(connection, table="t")


@pytest.mark.parametrize("calculate", CALCULATIONS)
def test_every_kind_of_table_gives_the_same_answer_from_one_scan(calculate, tmp_path):
    TABLE.write_csv(tmp_path / "t.csv")
    halves = [
        analysis.tally(SUITE, half, partition=str(at))
        for at, half in enumerate(TABLE.iter_slices(300))
    ]
    sum(halves).save(tmp_path / "t.json")
    watched, connection = Watched(TABLE), sqlite3.connect(":memory:")
    tables = [watched.frame, fc.Tally.load(tmp_path / "t.json")]
    if calculate is analysis.feasibility:  # they all read in the same way
        tables += [stream(TABLE), fc.scan(tmp_path / "t.csv"), in_sqlite(connection)]
        tables += [duckdb.from_arrow(TABLE.to_arrow())]
    answers = {str(calculate(SUITE, table)) for table in tables}
    connection.close()
    assert len(answers) == 1
    assert len(watched.scans) == 1
    assert watched.scans[0] <= {"g", "y", "s", "p"}


@pytest.mark.parametrize("calculate", CALCULATIONS)
def test_a_result_needs_no_predictions_and_is_neither_true_nor_false(calculate):
    found = calculate(SUITE, stream(TABLE.drop("p")))
    assert "present" not in str(found)
    assert repr(found).startswith(f"<{type(found).__name__}: ")
    with pytest.raises(TypeError, match="neither true nor false"):
        bool(found)


def test_a_plain_tally_serves_feasibility_and_says_what_it_lacks_for_the_rest():
    tally = SUITE.tally(TABLE)
    assert analysis.feasibility(SUITE, tally).upper == analysis.feasibility(SUITE, TABLE).upper
    assert list(analysis.explain(SUITE, tally).tables) == ["feasibility", "caveats"]
    with pytest.raises(fc.DataError, match="fairchecks.analysis.tally"):
        analysis.sweep(SUITE, tally)


@pytest.mark.parametrize("calculate", CALCULATIONS)
@pytest.mark.parametrize("table", [TABLE.clear(), TABLE.drop("g"), TABLE.with_columns(y=2)])
def test_a_table_that_does_not_fit_is_refused(calculate, table):
    with pytest.raises(fc.DataError):
        calculate(SUITE, table)


@pytest.mark.parametrize(
    ("calculate", "suite", "options", "fault"),
    [
        (analysis.sweep, fc.Suite([PARITY], prediction="p"), {}, "Set score"),
        (analysis.feasibility, fc.Suite([PARITY], prediction="p"), {}, "Set label"),
        (analysis.sweep, TABLE, {}, "must be a Suite"),
        (analysis.sweep, SUITE, {"points": 1}, "points must be"),
        (analysis.sweep, SUITE, {"checks": "parity"}, "no check named 'parity'"),
        (analysis.cutoffs, SUITE, {"margin": -1}, "margin must be"),
        (analysis.cutoffs, fc.Suite([PARITY], severity="info", **COLUMNS), {}, "does not block"),
        (analysis.cutoffs, SUITE, {"values": {"tp": 1}}, "a number for each of"),
        (analysis.frontier, SUITE, {"volume": 5}, "both values"),
        (analysis.feasibility, SUITE, {"time_limit": 0}, "time_limit must be"),
    ],
)
def test_a_wrong_request_is_refused_with_the_fix(calculate, suite, options, fault):
    with pytest.raises(fc.SpecError, match=fault):
        calculate(suite, TABLE, **options)


def test_the_charts_get_strict_json_from_the_suites_one_scan():
    watched = Watched(synthetic(230))
    suite = fc.Suite([PARITY], label="y", score="s", cutoff=0.5)
    report = analysis.explain(suite, watched.frame)
    tables = report.to_dict()["tables"]
    json.dumps(tables, allow_nan=False)
    assert len(watched.scans) == 1
    assert list(tables) == ["sweep", "passing_cutoffs", "frontier", "feasibility", "caveats"]
    assert all(0 < len(rows) <= 250 for rows in tables.values())
    (own,) = (row for row in tables["sweep"] if row["present"])
    (result,) = suite.evaluate(watched.frame).results
    assert report.results[0].message == result.message
    assert own["gaps"] == {result.name: result.observed.value}


@pytest.mark.parametrize("form", [pl.DataFrame.lazy, stream])
@pytest.mark.parametrize(
    "table",
    [
        TABLE.drop("s"),
        TABLE.drop("s", "y"),
        TABLE.with_columns(s=pl.lit("oops")),
        TABLE.with_columns(s=dt.date(2026, 1, 1)),
        TABLE.with_columns(s=None, y=pl.col("w")),
        synthetic(600),
    ],
)
def test_charts_never_stop_a_run_that_the_suite_would_complete(table, form, monkeypatch):
    monkeypatch.setenv("FAIRCHECKS_MAX_CELLS", "100")
    suite = fc.Suite([PARITY], **COLUMNS)
    report = analysis.explain(suite, form(table))
    assert figures(report) == figures(suite.evaluate(table))
    assert "sweep" not in report.tables


def test_a_bad_score_in_a_file_stops_a_sweep_and_not_the_gate(tmp_path):
    TABLE.with_columns(s=pl.lit("oops")).write_csv(tmp_path / "t.csv")
    rows = fc.scan(tmp_path / "t.csv")
    assert figures(analysis.explain(SUITE, rows)) == figures(SUITE.evaluate(TABLE))
    with pytest.raises(fc.DataError, match="'s' holds text that is not a number"):
        analysis.sweep(SUITE, rows)


def test_absent_columns_are_found_in_the_schema_and_take_no_second_scan(tmp_path):
    table = TABLE.drop("p")
    table.write_csv(tmp_path / "t.csv")
    watched, expected = Watched(table), str(analysis.feasibility(SUITE, table))
    joined = fc.join(
        *(table.with_row_index().lazy().drop(c) for c in ("g", "^[^gi].*$")), on="index"
    )
    for rows in (
        watched.frame,
        fc.scan(tmp_path / "t.csv"),
        duckdb.from_arrow(table.to_arrow()),
        joined,
    ):
        assert str(analysis.feasibility(SUITE, rows)) == expected
    assert watched.scans == [{"g", "y", "s"}]


@pytest.mark.newest
def test_importing_loads_neither_scipy_nor_pandas():
    loaded = succeeds("-c", "import sys, fairchecks.analysis; print(*sys.modules)").split()
    assert not {"scipy", "pandas"} & set(loaded)

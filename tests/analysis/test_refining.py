"""Scores that crowd into few bins are read again."""

import sqlite3

import duckdb
import polars as pl
import pytest

import fairchecks as fc
import fairchecks.sql
from fairchecks import analysis
from fairchecks.analysis import _reading
from tests.analysis.oracle import COLUMNS, synthetic
from tests.helpers import Watched, figures

TABLE = synthetic(2000).with_columns(pl.col("y", "p").cast(pl.Int8))
SUITE = fc.Suite([fc.equalized_odds(by="g", max_difference=0.03)], **COLUMNS)
SCALES = {
    "near a half": 0.47 + 0.06 * pl.col("s"),
    "near 1,000": 993 + 13 * pl.col("s"),
    "skewed in one bin": -1e9 + pl.col("s") ** 4,
    "32 bits": (993 + 13 * pl.col("s")).cast(pl.Float32),
    "in one group": pl.when(g=0).then(0.5 + pl.col("s") / 100).otherwise("s"),
    "with outliers": pl.when(pl.col("s") > 0.97).then(1e12).otherwise(50 + pl.col("s") / 100),
}


@pytest.fixture(params=["few rows", "many rows"])
def _either_way(request, monkeypatch):
    if request.param == "many rows":
        monkeypatch.setattr(_reading, "_FEW_ROWS", 0)


@pytest.fixture(scope="module")
def spread_out():
    return analysis.cutoffs(SUITE, TABLE, margin=0).accuracy


@pytest.mark.usefixtures("_either_way")
@pytest.mark.parametrize("scale", SCALES)
def test_the_same_ranking_gives_the_same_accuracy_on_any_scale(scale, spread_out):
    table = TABLE.with_columns(s=SCALES[scale])
    found = analysis.cutoffs(SUITE, table, margin=0)
    decided = table.with_columns(p=found.expression())
    assert found.accuracy == pytest.approx(spread_out, abs=0.002)
    assert found.accuracy == pytest.approx((decided["p"] == decided["y"]).mean())
    assert SUITE.evaluate(decided).passed
    assert not found.notes


@pytest.mark.newest
def test_files_and_databases_are_read_again_too(tmp_path, monkeypatch):
    monkeypatch.setattr(_reading, "_FEW_ROWS", 0)  # each engine writes the cuts in its own way
    monkeypatch.setattr(_reading, "_CUT_KEYS", 2)  # long statements are slow to build
    monkeypatch.setattr(_reading, "_CUTS_IN_A_KEY", 15)
    monkeypatch.setattr(_reading, "_MOST_PASSES", 1)
    table = TABLE.head(70).with_columns(s=SCALES["near 1,000"])
    table.write_csv(tmp_path / "t.csv")
    connection = sqlite3.connect(":memory:")
    connection.execute(f"create table t ({', '.join(table.columns)})")
    connection.executemany("insert into t values (?, ?, ?, ?, ?, ?)", table.rows())
    tables = [table, fc.scan(tmp_path / "t.csv"), fairchecks.sql.scan(connection, table="t")]
    tables += [duckdb.from_arrow(table.to_arrow())]
    answers = {str(analysis.cutoffs(SUITE, each, margin=0)) for each in tables}
    connection.close()
    assert len(answers) == 1
    assert "share a bin" not in answers.pop()


def test_only_crowded_scores_take_a_second_pass_and_a_stream_says_that_it_had_none():
    crowded = TABLE.with_columns(s=SCALES["near a half"])
    for table, passes in ((TABLE, 1), (TABLE.with_columns(pl.col("s").round(1)), 1), (crowded, 2)):
        watched = Watched(table)
        assert "share a bin" not in str(analysis.sweep(SUITE, watched.frame, points=2))
        assert len(watched.scans) == passes
    assert "share a bin" in str(analysis.sweep(SUITE, crowded.to_arrow().to_reader(), points=2))


def test_finer_bins_change_no_verdict_of_the_gate():
    suite = fc.Suite([*SUITE.checks, fc.parity("auc", by="g", max_difference=0.1)], **COLUMNS)
    table = TABLE.with_columns(s=SCALES["skewed in one bin"])
    report = analysis.explain(suite, table)
    assert figures(report) == figures(suite.evaluate(table))
    assert "share a bin" not in str(report.tables["caveats"])

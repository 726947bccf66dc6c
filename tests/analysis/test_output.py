"""What reaches a report, standard output and a notebook."""

import ctypes
import itertools
import os
import pickle
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from scipy import optimize

import fairchecks as fc
from fairchecks import analysis
from fairchecks.analysis import _explain
from tests.analysis.oracle import COLUMNS, scored, synthetic

REST = fc.Suite([fc.demographic_parity(by="g", max_difference=0.05, compare="rest")], **COLUMNS)
CALCULATIONS = [analysis.sweep, analysis.cutoffs, analysis.frontier]


@pytest.mark.newest
def test_a_report_is_the_same_however_slow_the_machine_and_has_a_frontier_for_many_groups(
    monkeypatch,
):
    monkeypatch.setattr(_explain, "_WORK", 0.8)
    table = synthetic(4000, 60).with_columns(pl.col("s").round(2))
    tables = analysis.explain(REST, table).tables
    by_group = [row for row in tables["frontier"] if row["kind"] == "cutoffs_by_group"]
    assert len(by_group) >= 5
    assert max(row["accuracy"] for row in by_group if row["within"]) > 0.7
    monkeypatch.setattr(time, "monotonic", itertools.count(step=1000).__next__)
    assert analysis.explain(REST, table).tables == tables


@pytest.mark.skipif(sys.platform == "win32", reason="prints through the C library of POSIX")
def test_what_highs_prints_stays_off_standard_output_and_what_others_print_does_not(
    monkeypatch, capfd
):
    solve, libc, calls = optimize.milp, ctypes.CDLL(None), []

    def noisy(*arguments, **options):
        if options["integrality"].any():  # as some releases of HiGHS do, on some programmes
            libc.puts(b"HighsMipSolverData::transformNewIntegerFeasibleSolution tmpSolver.run();")
            calls.append(other.submit(os.write, 1, b"another thread\n").result())
        return solve(*arguments, **options)

    monkeypatch.setattr(optimize, "milp", noisy)
    table = scored(np.random.default_rng(0), [(g, "a") for g in "abc"], 8)
    with ThreadPoolExecutor(1) as other:
        analysis.cutoffs(fc.Suite(REST.checks, count="n"), table, margin=0)
    libc.fflush(None)
    assert calls
    assert capfd.readouterr().out == "another thread\n" * len(calls)


@pytest.mark.parametrize("calculate", CALCULATIONS)
def test_a_notebook_gets_a_table_and_a_chart_with_users_text_escaped(calculate):
    odd = "<script>alert(1)</script>"
    table = synthetic(400, 2).with_columns(
        pl.format(odd + "{}", "g").alias(odd), pl.col("s").round(1)
    )
    checks = [fc.demographic_parity(name=odd, min_ratio=0.7), fc.equalized_odds(name=f"{odd}!")]
    shared = {"by": odd, "max_difference": 0.3}
    found = calculate(fc.Suite(checks, **shared, **COLUMNS), table)
    shown = found._repr_html_()
    assert all(part in shown for part in ("<table", "<svg", "&lt;script&gt;", "Lowest ratio"))
    assert not any(part in shown for part in ("<script", "<html", "<!DOCTYPE"))
    assert ("often unlawful" in shown) == (calculate is not analysis.sweep)


@pytest.mark.newest
@pytest.mark.parametrize("name", ["sweep", "cutoffs", "frontier"])
def test_a_result_that_an_earlier_release_stored_shows_too(name):
    stored = Path(__file__).parents[1] / "compat" / "v1-objects" / f"{name}.pickle"
    assert "<svg" in pickle.loads(stored.read_bytes())._repr_html_()


def test_without_matplotlib_a_notebook_gets_the_table(monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    shown = analysis.sweep(REST, synthetic(100), points=3)._repr_html_()
    assert "<table" in shown
    assert "fairchecks[plots]" in shown
    assert "<svg" not in shown
    assert shown.count("<details") == shown.count("<details open")

"""Advice is judged as the gate judges clusters, horizons and a history's window."""

import numpy as np
import polars as pl
import pytest

import fairchecks as fc
from fairchecks import analysis
from tests.analysis.oracle import COLUMNS, synthetic


def repeated(people, seed):
    """Each person has ten rows that differ little, and shares a shop with others."""
    table = synthetic(people, 2, seed).with_row_index("person")
    table = pl.concat([table] * 10).with_columns(shop=pl.col("person") % 97)
    noise = np.random.default_rng(seed).normal(0, 0.01, table.height)
    return table.with_columns(s=(pl.col("s") + noise).round(2))


@pytest.mark.parametrize("seed", range(6))
def test_met_is_the_gates_verdict_whichever_check_has_clusters(seed):
    clusters = [("person", None), (None, "person"), ("shop", "person")][seed % 3]
    checks = [
        check(by="g", max_difference=0.12, confidence=0.95, cluster=cluster, horizon=30)
        for check, cluster in zip(
            (fc.demographic_parity, fc.equal_opportunity), clusters, strict=True
        )
    ]
    suite, table = fc.Suite(checks, **COLUMNS), repeated(36 if seed < 3 else 2000, seed)
    counts = analysis.tally(suite, table) if seed % 2 else table
    found = analysis.cutoffs(suite, counts, margin=0)
    report = suite.evaluate(table.with_columns(p=found.expression()))
    assert found.met == report.passed == (seed >= 3)
    assert found.checks["verdict_after"].to_list() == [each.verdict for each in report.results]
    assert analysis.feasibility(suite, counts).with_score.upper >= found.accuracy


NEWEST = {
    "sound": pl.col("s"),
    "unfair": pl.col("s") - 0.3 * (1 - pl.col("g")),
    "one decision": pl.lit(0.0),
}


@pytest.mark.parametrize(
    ("newest", "horizon"),
    [("sound", 365), ("unfair", None), ("unfair", 365), ("one decision", None)],
)
def test_a_window_is_judged_by_its_stretches_and_its_newest_partition(newest, horizon, tmp_path):
    check = fc.demographic_parity(by="g", max_difference=0.1, confidence=0.95, horizon=horizon)
    suite = fc.Suite([check], **COLUMNS)
    nights = [synthetic(2000, 2, seed) for seed in range(2, 5)]
    nights[-1] = nights[-1].with_columns(s=NEWEST[newest])
    nights = [night.with_columns(pl.col("s").round(2)) for night in nights]

    def window(name, count, **decision):
        history = fc.History(tmp_path / name)
        for at, night in enumerate(nights):
            history.add(
                count(suite, night.with_columns(**decision), partition=f"2026-01-0{at + 1}")
            )
        return history.window(last=5)

    before = window("before", analysis.tally)
    found = analysis.cutoffs(suite, before)
    report = suite.evaluate(window("after", fc.Suite.tally, p=found.expression()))
    is_caught = newest in ("one decision", "unfair")
    assert found.met == report.passed == (not is_caught)
    assert found.checks["verdict_after"][0] == report.results[0].verdict
    swept = analysis.sweep(suite, before, points=4).checks
    for cutoff, verdict in swept.select("cutoff", "verdict").rows()[:: swept.height // 3]:
        counts = window(f"at {cutoff}", fc.Suite.tally, p=pl.col("s") >= cutoff)
        assert suite.evaluate(counts).results[0].verdict == verdict

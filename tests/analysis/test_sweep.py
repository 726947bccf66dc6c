import numpy as np
import polars as pl
import pytest
from fairlearn.metrics import MetricFrame
from sklearn.metrics import f1_score

import fairchecks as fc
from fairchecks.analysis import sweep
from tests.analysis.oracle import random_checks, synthetic

SCALES = {
    "probability": pl.col("s"),
    "32 bits": pl.col("s").round(1).cast(pl.Float32),
    "deciles": (pl.col("s") * 10).ceil().cast(pl.Int8),
    "rare": pl.col("s") ** 6 * 1e-7,
    "signed": (pl.col("s") - 0.5) * 1e9,
    "crowded": 1e6 + pl.col("s") * 3000,
    "text": pl.col("s").round(2).cast(pl.String),
    "holes": pl.when(pl.col("w") > 0.5).then("s").otherwise(float("nan")),
}
OPTIONS = [{}, {"confidence": 0.6}, {"weight": "w"}, {"per": "h"}, {"within": "h"}]
PARITY = fc.demographic_parity(by="g", max_difference=0.1)


@pytest.mark.parametrize("seed", range(10))
def test_each_verdict_and_gap_is_the_gates_at_that_cutoff(seed):
    rng = np.random.default_rng(seed)
    named = pl.col("g").replace_strict({0: "a", 1: "b", 2: "B "})
    table = synthetic(400, seed=seed).with_columns(named, s=list(SCALES.values())[seed % 8])
    options = {"label": "y", "score": "s", "missing_values": "exclude", **OPTIONS[seed % 5]}
    options["on_inconclusive"] = "warn" if seed % 3 == 0 else "block"
    checks = random_checks(rng, ["g"])
    found = sweep(fc.Suite(checks, prediction="p", **options), table, points=6)
    for cutoff, passed in found.to_polars().select("cutoff", "passed").rows()[::3]:
        report = fc.Suite(checks, cutoff=cutoff, **options).evaluate(table)
        said = found.checks.filter(cutoff=cutoff)
        assert said["verdict"].to_list() == [result.verdict for result in report.results]
        assert said["gap"].to_list() == pytest.approx([r.observed.value for r in report.results])
        assert passed == report.passed == any(a <= cutoff <= b for a, b in found.passing)


def test_the_ends_of_a_passing_run_are_found_between_the_first_cutoffs():
    # Below 50 both groups select alike. From 51, a selects half and b one in a hundred fewer.
    scores = {"a": [*range(50), *[100] * 50], "b": range(100)}
    table = pl.DataFrame([(g, s) for g in scores for s in scores[g]], ["g", "s"], orient="row")
    found = sweep(fc.Suite([PARITY], score="s", cutoff=70, label="y"), table, points=8)
    assert found.passing == ((1, 60),)
    assert 70 in found.to_polars()["cutoff"].to_list()
    assert found.to_polars()["accuracy"].is_null().all()
    assert "cutoffs: 1 to 60." in str(found)


def test_every_metric_and_gap_agrees_with_fairlearn():
    table = synthetic(500)
    found = sweep(fc.Suite([PARITY], label="y", score="s", cutoff=0.4), table, points=2)
    theirs = MetricFrame(
        metrics=f1_score,
        y_true=table["y"].to_numpy(),
        y_pred=table["s"].to_numpy() >= 0.4,
        sensitive_features=table["g"].to_numpy(),
    )
    assert found.rates.filter(cutoff=0.4)["f1"].to_list() == pytest.approx(list(theirs.by_group))
    gaps = found.gaps.filter(cutoff=0.4, metric="f1").select("difference", "ratio").row(0)
    assert gaps == pytest.approx((theirs.difference(), theirs.ratio()))


def test_a_check_that_no_cutoff_moves_still_blocks():
    suite = fc.Suite(
        [PARITY, fc.parity("mean_score", by="g", max_difference=0.01)], score="s", cutoff=0.5
    )
    found = sweep(suite, synthetic(500), points=10)
    assert found.passing == ()
    assert "blocks whatever the cutoff" in str(found)
    assert sweep(suite, synthetic(500), points=10, checks=suite.names[0]).passing


def test_nothing_is_known_to_pass_while_a_blocking_check_is_left_out():
    flips = fc.counterfactual_fairness(by="g", counterfactual="w", max_flip_rate=0.1)
    suite = fc.Suite([PARITY, flips], score="s", cutoff=0.5)
    found = sweep(suite, synthetic(500), points=10)
    assert found.passing is None
    assert set(found.to_polars()["passed"]) == {False, None}
    assert list(found.left_out) == [suite.names[1]]

"""Checks that could only mislead are refused, and models that are inverted cannot pass."""

import numpy as np
import polars as pl
import pytest

import fairchecks as fc
from tests.helpers import judge, people, suite_of

COST = {
    "name": "cost",
    "numerator": {"fn": 5, "fp": 1},
    "denominator": {"tp": 1, "fp": 1, "fn": 1, "tn": 1},
}
LOSSES = ["log_loss", "brier_score", "mean_absolute_error", "root_mean_squared_error", COST]


@pytest.mark.parametrize("metric", LOSSES)
def test_a_suite_with_a_floor_on_a_loss_opens_and_does_not_run(metric):
    suite = fc.Suite.from_yaml(suite_of(fc.performance(metric, min_value=0.1)).to_yaml())
    with pytest.raises(fc.SpecError, match=r"better when it is lower.*Set max_value"):
        suite.evaluate(people())


@pytest.mark.parametrize("options", [{"q": 0.5}, {"bins": 10}])
def test_an_idle_option_is_refused_at_its_default_too(options):
    suite = suite_of(fc.parity("auc", **options))
    with pytest.raises(fc.SpecError, match=f"auc does not take {next(iter(options))}"):
        suite.evaluate(people())


@pytest.mark.parametrize("check", [{"metric": "auc"}, {"metric": "f1", "classes": "all"}])
def test_decision_names_need_a_yes_or_no_decision(check):
    names = {"positive": "denied", "negative": "approved"}
    with pytest.raises(fc.SpecError, match="decision_names has no effect"):
        suite_of(fc.parity(**check, decision_names=names))


@pytest.mark.parametrize("metric", ["log_loss", "brier_score"])
@pytest.mark.parametrize("shape", [(1, 1), (4, 4), (1, 8)])
def test_calibrated_scores_pass_and_their_inverse_does_not(metric, shape):
    rng = np.random.default_rng(0)
    score = rng.beta(*shape, 4000)
    table = pl.DataFrame({"g": np.arange(4000) % 2, "s": score, "y": rng.random(4000) < score})
    assert judge(table, "parity", metric=metric, max_difference=0.2).verdict == "pass"
    inverted = table.with_columns(s=1 - pl.col("s"))
    result = judge(inverted, "parity", metric=metric, max_difference=0.2)
    assert result.reason == "inverted_prediction"


def test_a_score_that_says_nothing_is_seldom_taken_for_an_inverted_one():
    def reason(rng):
        columns = {"g": np.arange(60) % 2, "s": rng.beta(1, 5, 60), "y": rng.random(60) < 0.2}
        return judge(pl.DataFrame(columns), "parity", metric="brier_score").reason

    assert [*map(reason, np.random.default_rng(0).spawn(100))].count("inverted_prediction") <= 1

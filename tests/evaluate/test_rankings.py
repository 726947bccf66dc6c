"""Decisions by rank, and exposure."""

import math

import numpy as np
import polars as pl
import pytest
import statsmodels.api as sm

import fairchecks as fc
from benchmarks import hidden_groups as simulated

ROLES = {"by": "g", "rank": "rank", "query_id": "query", "min_ratio": 0.8}
LISTS = pl.DataFrame(
    {
        "query": [1, 1, 1, 2, 2, 2],
        "g": ["a", "b", "b", "a", "a", "b"],
        "rank": [1, 3, None, 1, 1, 7],
        "merit": [2, 1, 1, 1, 1, 0],
    }
)


def judge(table=LISTS, criterion="exposure", **options):
    return fc.evaluate(table, fc.Check(criterion, **ROLES | options)).results[0]


@pytest.mark.parametrize(
    ("options", "a", "b"),
    [
        ({}, 1, (1 / 2 + 1 / 3) / 3),
        ({"top": 3}, 1, 1 / 2 / 3),
        ({"relevance": "merit"}, 3 / 4, (1 / 2 + 1 / 3) / 2),
        ({"query_id": None}, 1, (1 / 2 + 1 / 3) / 3),
        ({"criterion": "demographic_parity", "top": 3}, 1, 1 / 3),
    ],
)
def test_by_hand_with_a_tie_and_one_who_was_not_shown(options, a, b):
    result = judge(**options)
    assert [row.value for row in result.groups] == pytest.approx([a, b])
    assert (result.verdict, result.observed.value) == ("fail", pytest.approx(b / a))
    assert "'rank' is missing for 1 person, which means not shown" in result.notes[0]


def test_the_standard_errors_are_those_of_statsmodels():
    table = simulated.lists(np.random.default_rng(0), 12)  # each in a bucket of its own
    for row in judge(table).tables["clusters"]:
        own = table.filter(g=row["group"]["g"])
        seen = 1 / np.log2(1 + own["rank"].to_numpy())
        fit = sm.OLS(seen, np.ones(len(own))).fit(
            cov_type="cluster",
            cov_kwds={"groups": own["query"].to_numpy(), "use_correction": False},
        )
        k = row["effective_clusters"]
        assert row["standard_error"] == pytest.approx(fit.bse[0] * math.sqrt(k / (k - 1)))


def test_errors_at_the_limit_are_rare():
    check = fc.exposure(**ROLES | {"min_ratio": 0.888}, confidence=0.95)
    assert max(simulated.shares(check, lambda rng: simulated.lists(rng, 100), 100)) <= 0.1


@pytest.mark.parametrize("options", [{}, {"criterion": "demographic_parity", "top": 3}])
@pytest.mark.parametrize(
    ("rank", "message"),
    [(0, "under 1"), (-1, "under 1"), (1.5, "not a whole"), (math.inf, "infinite"), ("x", "text")],
)
def test_what_is_no_rank_is_refused(rank, message, options):
    ranks = pl.Series([rank, 1, 2, 3, 4, 5], strict=False)
    with pytest.raises(fc.DataError, match=f"rank column 'rank' .*{message}.* in 1 row"):
        judge(LISTS.with_columns(rank=ranks), **options)


@pytest.mark.parametrize("rank", [None, 1])
@pytest.mark.parametrize(
    "options", [{"relevance": "merit"}, {"criterion": "demographic_parity", "top": 3}]
)
def test_ranks_that_set_nobody_apart_do_not_pass(rank, options):
    result = judge(LISTS.with_columns(rank=pl.lit(rank, pl.Int64), merit=1), **options)
    assert result.reason == "constant_prediction"


def test_relevance_must_be_there_and_not_negative():
    assert (
        judge(LISTS.with_columns(merit=pl.col("g") == "a"), relevance="merit").reason
        == "undefined_metric"
    )
    for merit, message in ((-1, "negative"), (None, "null")):
        with pytest.raises(fc.DataError, match=f"relevance column 'merit' is {message}"):
            judge(
                LISTS.with_columns(merit=pl.lit(merit, pl.Int64)),
                relevance="merit",
                missing_values="exclude",
            )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"rank": None}, "Set rank"),
        ({"query_id": None, "confidence": 0.95}, "Set query_id"),
        ({"criterion": "demographic_parity"}, "Set top"),
        ({"criterion": "demographic_parity", "rank": None, "top": 2}, "without rank"),
        ({"criterion": "demographic_parity", "top": 2, "prediction": "p"}, "alternatives"),
        ({"criterion": "parity", "metric": "mean_score", "score": "s", "top": 2}, "reads none"),
        ({"top": 0}, "at least 1"),
    ],
)
def test_refused(options, message):
    with pytest.raises(fc.SpecError, match=message):
        judge(**options)


def test_a_new_ranker_is_held_to_the_present_one():
    table = simulated.lists(np.random.default_rng(0), 300, handicap=0, spread=0)
    table = table.with_columns(new=pl.struct("g", "rank").rank("ordinal").over("query"))
    options = {"min_ratio": None, "max_worsening": 0.05, "confidence": 0.95}
    for own in ({}, {"criterion": "demographic_parity", "top": 3}):
        result = judge(table, rank="new", baseline_score="rank", **options, **own)
        assert result.verdict == "fail"
        assert "all were read as shown" in result.notes[0]

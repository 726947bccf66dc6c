"""Draws between cutoffs."""

import hashlib
import pickle

import numpy as np
import polars as pl
import pytest
from fairlearn.postprocessing import ThresholdOptimizer
from sklearn.linear_model import LinearRegression

import fairchecks as fc
from fairchecks.analysis import cutoffs, feasibility
from tests.analysis.oracle import COLUMNS, RATES, by_cutoff, random_checks, scored, synthetic


def coarse(rows, groups=3, seed=0):
    table = synthetic(rows, groups, seed).with_columns(s=(4 * pl.col("s")).ceil())
    return table.with_row_index("id")


def suite(check=fc.demographic_parity, gap=0.02, **options):
    return fc.Suite([check(by="g", max_difference=gap)], **COLUMNS, **options)


@pytest.fixture(scope="module")
def found():
    return cutoffs(suite(), coarse(3000), margin=0, randomize=True)


@pytest.mark.parametrize(
    ("check", "constraint"),
    [
        (fc.demographic_parity, "demographic_parity"),
        (fc.equal_opportunity, "true_positive_rate_parity"),
        (fc.equalized_odds, "equalized_odds"),
    ],
)
def test_exact_parity_is_as_accurate_as_fairlearns(check, constraint):
    table = coarse(2000)
    scores, labels = table.select("s").to_numpy(), table["y"].cast(pl.Int8).to_numpy()
    groups = {"sensitive_features": table["g"].to_numpy()}
    theirs = ThresholdOptimizer(
        estimator=LinearRegression(), constraints=constraint, predict_method="predict"
    )
    chances = theirs.fit(scores, labels, **groups)._pmf_predict(scores, **groups)
    ours = cutoffs(suite(check, 0), table, margin=0, randomize=True)
    assert 0 <= ours.accuracy - chances[np.arange(2000), labels].mean() + 1e-9 < 0.001
    assert ours.checks["after"][0] < 1e-8
    with pytest.raises(fc.DataError, match="randomize=True"):
        cutoffs(suite(check, 0), table, margin=0)


@pytest.mark.parametrize("seed", [0, 1, 5, 9])
def test_the_expected_counts_are_within_the_tolerance_and_between_the_other_answers(seed):
    rng = np.random.default_rng(seed)
    table, metric = scored(rng, [(g, "a") for g in "abc"]), list(RATES)[seed]
    checks = [fc.parity(metric, by="g", max_difference=0.15), *random_checks(rng, ["g"], 1)]
    whole = fc.Suite(checks, count="n", **COLUMNS)
    drawn, counts = cutoffs(whole, table, margin=0, randomize=True), {}
    for group, cutoff, chance in drawn.to_polars().rows():
        own = by_cutoff(table.filter(g=group["g"]))[int(np.ceil(np.clip(cutoff, 0, 4)))]
        counts[group["g"]] = counts.get(group["g"], 0) + chance * own
    assert np.ptp([RATES[metric](*each) for each in counts.values()]) <= 0.15 + 1e-7
    assert drawn.accuracy == pytest.approx(RATES["accuracy"](*sum(counts.values())))
    assert drawn.accuracy <= feasibility(whole, table).with_score.upper + 1e-9
    try:
        plain = cutoffs(whole, table, margin=0).accuracy
    except fc.DataError:
        plain = 0
    assert drawn.accuracy >= plain - 1e-9


def test_a_decision_follows_from_the_documented_hash_of_the_seed_and_the_key(found):
    table, draws = coarse(300, seed=1), found.to_polars().unnest("group")
    assert draws.height > 3

    def decide(id_, group, score):
        digest = hashlib.sha256(f"7:{id_}".encode()).digest()
        drawn = (int.from_bytes(digest[:8]) >> 11) / 2**53
        own = draws.filter(g=str(group))
        return score >= own["cutoff"][int((own["probability"].cum_sum() <= drawn).sum())]

    expected = [decide(*row) for row in table.select("id", "g", "s").rows()]
    rule = pickle.loads(pickle.dumps(found)).expression(key="id", seed=7)
    for kind in (pl.UInt32, pl.Float64, pl.String):
        rows = table.with_columns(pl.col("id").cast(kind)).reverse().lazy()
        assert rows.select(rule).collect(engine="streaming")["decision"].to_list() == expected[::-1]
    assert table.select(found.expression(key="id"))["decision"].to_list() != expected
    assert table.clear().select(rule).schema == {"decision": pl.Boolean}


def test_a_draw_that_may_block_is_not_called_met(found):
    table = coarse(3000)
    decided = (table.with_columns(p=found.expression(key="id", seed=seed)) for seed in range(20))
    assert not all(suite().evaluate(each).passed for each in decided)
    assert found.met is None
    assert "a draw may NOT pass" in str(found)
    assert "often unlawful" in str(found)


def test_with_the_margin_and_enough_rows_every_draw_passes():
    table, whole = coarse(40_000, 2), suite(gap=0.03)
    drawn = cutoffs(whole, table, randomize=True)
    assert (drawn.met, drawn.to_polars().height > 2) == (True, True)
    for seed in range(5):
        decided = table.with_columns(p=drawn.expression(key="id", seed=seed))
        assert whole.evaluate(decided).passed
        assert (decided["p"] == decided["y"]).mean() == pytest.approx(drawn.accuracy, abs=0.004)


def test_a_draw_that_only_matches_one_decision_for_everyone_is_refused():
    with pytest.raises(fc.DataError, match="useless: they do no better"):
        cutoffs(suite(), coarse(500).with_columns(s=1, g=pl.col("id") % 2), randomize=True)


@pytest.mark.parametrize("key", [None, " ", "NULL", "NaT", float("nan"), [1]])
def test_a_row_without_a_key_gets_no_decision(found, key):
    with pytest.raises(fc.DataError, match="column 'id'"):
        pl.DataFrame({"g": [0], "s": [0], "id": [key]}).select(found.expression(key="id"))


def test_unseen_groups_and_missing_scores_are_treated_as_without_a_draw():
    drawn = cutoffs(suite(missing_values="exclude"), coarse(900), margin=0, randomize=True)
    table = pl.DataFrame({"g": [9, 9, 0], "s": [2, 3, None], "id": [1, 2, 3]})
    decided = table.select(drawn.expression(key="id", unseen=3))
    assert decided["decision"].to_list() == [False, True, None]


@pytest.mark.parametrize(
    ("options", "fault"),
    [
        ({}, "Set key to the name"),
        ({"key": 3}, "not 3"),
        ({"key": "g"}, "is a group or the score"),
        ({"key": "id", "seed": 0.5}, "seed must be a whole number"),
    ],
)
def test_a_draw_needs_a_key_and_a_whole_seed(found, options, fault):
    with pytest.raises(fc.SpecError, match=fault):
        found.expression(**options)


def test_options_of_a_draw_are_refused_where_there_is_none():
    plain = cutoffs(suite(gap=0.1), synthetic(300))
    assert plain.to_polars().columns == ["group", "cutoff"]
    for options in ({"key": "id"}, {"seed": 1}):
        with pytest.raises(fc.SpecError, match="randomize=True"):
            plain.expression(**options)
    with pytest.raises(fc.SpecError, match="randomize must be true or false"):
        cutoffs(suite(), synthetic(300), randomize="no")

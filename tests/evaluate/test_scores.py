"""Calibration, AUC, means and scoring rates."""

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats
from sklearn import metrics as sk
from sklearn.calibration import calibration_curve
from statsmodels.stats.weightstats import DescrStatsW

import fairchecks as fc
from tests.helpers import Watched, approximately, figures, judge, people, rates, repeated


def by_group(table):
    return {group: part for (group,), part in table.sort("g").group_by("g", maintain_order=True)}


def test_a_score_of_80_percent_that_means_50_in_one_group_fails():
    table = repeated(
        "g y s", ("a", 1, 0.8, 80), ("a", 0, 0.8, 20), ("b", 1, 0.8, 50), ("b", 0, 0.8, 50)
    )
    result = judge(table, "calibration", max_error=0.05)
    assert (result.verdict, rates(result)) == ("fail", pytest.approx({"a": 0, "b": 0.3}))
    assert result.message.startswith("The calibration error is 0.300 for 'b' (100 people), over")
    sigma = np.sqrt(100 * 0.25) / 100
    lower, upper = (
        0.3 - stats.norm.isf(0.05 / (2 * 2**10)) * sigma,
        0.3 + stats.norm.isf(0.05) * sigma,
    )
    assert (result.observed.lower, result.observed.upper) == pytest.approx((lower, upper))


def test_two_groups_that_are_equally_miscalibrated_both_fail():
    table = repeated("g y s", *[(g, y, 0.9, 50) for g in "ab" for y in (0, 1)])
    assert [row.verdict for row in judge(table, "calibration", max_error=0.05).groups] == [
        "fail"
    ] * 2


def test_the_reliability_table_is_scikit_learns():
    table = people(3000)
    result = judge(table, "calibration", max_error=0.05, bins=7)
    for group, part in by_group(table).items():
        observed, scores = calibration_curve(part["y"], part["s"], n_bins=7)
        rows = [row for row in result.tables["reliability"] if row["group"] == {"g": group}]
        assert [row["positive_rate"] for row in rows] == pytest.approx(observed)
        assert [row["mean_score"] for row in rows] == pytest.approx(scores)
        expected = np.average(abs(observed - scores), weights=[row["people"] for row in rows])
        assert rates(result)[group] == pytest.approx(expected)


@pytest.mark.parametrize("dtype", [pl.Float64, pl.Float32])
def test_a_score_on_an_edge_begins_its_bin(dtype):
    table = repeated("g y s", *[(g, 1, s, 1) for g in "ab" for s in (0.0, 0.3, 0.7, 1.0)]).cast(
        {"s": dtype}
    )
    rows = judge(table, "calibration", max_error=0.5).tables["reliability"]
    assert [row["from"] for row in rows[:4]] == [0, 0.3, 0.7, 0.9]


@pytest.mark.parametrize(
    ("criterion", "options", "score", "words"),
    [
        ("calibration", {"max_error": 0.1}, 8.0, "outside 0 to 1 in 1 row"),
        ("calibration", {"max_error": 0.1}, -0.1, "outside 0 to 1"),
        ("parity", {"metric": "brier_score"}, 1.5, "needs probabilities"),
        ("parity", {"metric": "mean_score"}, float("inf"), "infinite"),
        ("parity", {"metric": "mean_score", "min_ratio": 0.8}, -1.0, "negative.*max_difference"),
        ("parity", {"metric": "auc"}, float("nan"), "missing_values"),
        ("parity", {"metric": "scoring_rate"}, None, "missing_values"),
    ],
)
def test_a_score_that_the_metric_cannot_use_is_an_error(criterion, options, score, words):
    with pytest.raises(fc.DataError, match=words):
        judge(repeated("g y s", ("a", 1, 0.5, 5), ("b", 0, score, 1)), criterion, **options)


SCALES = {
    "deciles": lambda z: np.clip(np.round(2 * z + 5), 1, 10),
    "spread": special.expit,
    "rare": lambda z: special.expit(z - 9),
    "nearly certain": lambda z: special.expit(z + 9),
    "log-odds": lambda z: 3 * z,
    "points": lambda z: 650 + 60 * z,
}


@pytest.mark.parametrize("weight", [None, "w"])
@pytest.mark.parametrize("scale", SCALES)
def test_auc_is_within_a_thousandth_of_scikit_learns(scale, weight):
    table = people(20_000)
    noise = np.random.default_rng(1).normal(size=20_000)
    table = table.with_columns(s=SCALES[scale](noise + table["y"].to_numpy()))

    def area(part):
        return sk.roc_auc_score(part["y"], part["s"], sample_weight=part["w"] if weight else None)

    result = judge(table, "parity", metric="auc", weight=weight, compare="rest")
    within = 1e-12 if scale == "deciles" else 0.001
    for row in result.groups:
        own = pl.col("g") == row.group["g"]
        assert row.value == pytest.approx(area(table.filter(own)), abs=within)
        assert row.value - row.difference == pytest.approx(area(table.filter(~own)), abs=within)
    assert result.notes == ()


def test_auc_says_so_and_widens_its_bounds_where_binning_could_cost_more():
    table = people(20_000).with_columns(pl.col("s") * 1e-4 + 0.5001)
    result = judge(table, "parity", metric="auc", on_inconclusive="warn")
    assert "could move a group's AUC by up to 0.5" in result.notes[0]
    assert (result.reason, result.blocking, result.observed.upper > 0.5) == (
        "crowded_scores",
        True,
        True,
    )
    table = pl.concat([table.with_columns(h=1), people(2000).with_columns(h=2)])
    assert judge(table, "parity", metric="auc", per="h").notes[0].startswith("h='1': Many scores")


def test_a_suites_positive_does_not_turn_a_quantity_into_a_yes_or_no():
    with pytest.raises(fc.DataError, match="Set positive to null"):
        judge(people(), "parity", metric="mean_error", label="n", positive=1)


def test_auc_is_undefined_for_a_group_with_one_kind_of_label():
    table = repeated("g y s", ("a", 1, 0.9, 5), ("a", 0, 0.1, 5), ("b", 1, 0.5, 5))
    result = judge(table, "parity", metric="auc")
    assert (result.reason, rates(result)) == ("undefined_metric", {"a": 1, "b": None})


def test_a_mean_price_differs_by_30():
    table = repeated("g s", ("a", 100, 20), ("a", 120, 20), ("b", 130, 20), ("b", 150, 20))
    result = judge(table, "parity", metric="mean_score", max_difference=10)
    assert (result.verdict, result.observed.value) == ("fail", pytest.approx(30))
    assert judge(table, "parity", metric="mean_score", max_difference=30).verdict == "pass"
    assert judge(
        table, "parity", metric="mean_score", min_ratio=0.8
    ).observed.value == pytest.approx(110 / 140)


@pytest.mark.parametrize("weight", [None, "w"])
@pytest.mark.parametrize(
    ("metric", "label", "reference"),
    [
        ("brier_score", "y", sk.brier_score_loss),
        ("mean_absolute_error", "n", sk.mean_absolute_error),
        ("mean_error", "n", lambda y, s, sample_weight: np.average(s - y, weights=sample_weight)),
    ],
)
def test_errors_are_scikit_learns(metric, label, reference, weight):
    table = people()
    found = rates(judge(table, "parity", metric=metric, label=label, weight=weight))
    for group, part in by_group(table).items():
        weights = part["w"].to_numpy() if weight else None
        expected = reference(part[label].to_numpy(), part["s"].to_numpy(), sample_weight=weights)
        assert found[group] == pytest.approx(expected)


def test_an_error_against_a_label_in_words_uses_positive():
    table = people().with_columns(word=pl.col("y").replace_strict({True: "bad", False: "good"}))
    in_words = judge(table, "parity", metric="mean_error", label="word", positive="bad")
    assert rates(in_words) == pytest.approx(rates(judge(table, "parity", metric="mean_error")))


@pytest.mark.parametrize("offset", [0, 1e9])
def test_bounds_on_means_are_statsmodels_t_limits_with_one_more_row_at_any_offset(offset):
    table = people().filter(pl.col("g") != "c")
    high, low = (part["s"].to_numpy() for part in by_group(table).values())
    # Half a standard error is more than any row gives here, so the imaginary rows are the extremes.
    upper = DescrStatsW(np.append(high, table["s"].max())).tconfint_mean(0.1)[1]
    lower = DescrStatsW(np.append(low, table["s"].min())).tconfint_mean(0.1)[0]
    arms = [upper - high.mean(), low.mean() - lower]
    suite = fc.Suite(fc.parity("mean_score"), by="g", score="s", max_difference=1)
    table = table.with_columns(pl.col("s") + offset)
    for source in (table, suite.tally(table[:77].lazy()) + suite.tally(table[77:].to_arrow())):
        upper = suite.evaluate(source).results[0].observed.upper
        assert upper == pytest.approx(high.mean() - low.mean() + np.hypot(*arms), abs=1e-6)


def test_the_mean_of_one_person_proves_nothing():
    table = repeated("g s", ("a", 1.0, 50), ("a", 2.0, 50), ("b", 1.5, 1))
    for limit in ({"max_difference": 100}, {"min_ratio": 0.5}):
        result = judge(table, "parity", metric="mean_score", confidence=0.95, **limit)
        assert result.reason == "too_few_rows"
        assert "limited by '(withheld)'" in result.message


@pytest.mark.parametrize("metric", ["mean_score", "auc", "scoring_rate"])
def test_one_score_for_everyone_is_not_fairness(metric):
    assert (
        judge(people().with_columns(s=0.3), "parity", metric=metric).reason == "constant_prediction"
    )


def test_the_scoring_rate_counts_scores_strictly_above_the_median():
    table = repeated(
        "g s", ("a", 1, 10), ("a", 2, 10), ("a", 3, 20), ("b", 1, 20), ("b", 2, 10), ("b", 3, 10)
    )
    result = judge(table, "parity", metric="scoring_rate", min_ratio=0.8)
    assert (result.verdict, result.observed.value, rates(result)) == (
        "fail",
        0.5,
        {"a": 0.5, "b": 0.25},
    )


SCORE = st.sampled_from([-3.0, 0.0, 0.5, 0.5000001, 0.5000002, 1.0, 1e9, 1e9 + 1]) | st.floats(
    -9, 9
)


@given(st.lists(st.tuples(st.sampled_from(["a", "b", None]), SCORE, st.integers(2, 4)), min_size=1))
def test_the_median_is_numpys_over_everyone_with_a_score(rows):
    table = pl.DataFrame(
        rows, schema={"g": pl.String, "s": pl.Float64, "n": pl.Int64}, orient="row"
    )
    median = np.quantile(np.repeat(table["s"], table["n"]), 0.5, method="lower")
    table = pl.concat([table, pl.DataFrame([("a", None, 7)], schema=table.schema, orient="row")])
    options = {"count": "n", "missing_group": "exclude", "missing_values": "exclude"}
    for row in judge(table, "parity", metric="scoring_rate", **options).groups:
        above = table.filter(pl.col("s") > median, g=row.group["g"])
        assert row.numerator == above["n"].sum()


def test_the_scoring_rate_reads_twice_and_so_refuses_a_stream_and_a_tally():
    suite = fc.Suite(fc.parity("scoring_rate"), by="g", score="s", min_ratio=0.8)
    watched = Watched(people())
    assert not suite.evaluate(watched.frame).passed
    assert watched.scans == [{"s"}, {"s", "g"}]
    with pytest.raises(fc.DataError, match="read only once"):
        suite.evaluate(people().to_arrow().to_reader())
    with pytest.raises(fc.SpecError, match="median of all rows"):
        suite.tally(people())


@pytest.mark.parametrize("options", [{}, {"weight": "w"}])
def test_score_checks_share_one_scan_add_up_and_take_counts(options):
    checks = [fc.parity(name) for name in ("auc", "brier_score", "mean_score", "mean_error")]
    checks += [fc.calibration(), fc.parity("mean_score", compare="rest", within="h")]
    shared = {
        "by": "g",
        "label": "y",
        "score": "s",
        "max_difference": 0.1,
        "max_error": 0.1,
    } | options
    suite, table = fc.Suite(checks, **shared), people()
    watched = Watched(table)
    whole = approximately(figures(suite.evaluate(watched.frame)))
    assert len(watched.scans) == 1
    assert (
        figures(suite.evaluate(suite.tally(table[:99]) + suite.tally(table[99:].reverse())))
        == whole
    )
    rows = table[np.repeat(np.arange(600), table["n"])]
    by_count = fc.Suite(checks, count="n", **shared).evaluate(table)
    assert figures(by_count) == approximately(figures(suite.evaluate(rows)))

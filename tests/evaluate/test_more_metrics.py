"""The mean squared error, balanced accuracy and the standardised score."""

from dataclasses import astuple

import duckdb
import numpy as np
import polars as pl
import pytest
from sklearn import metrics as sk

import fairchecks as fc
from fairchecks.sql import scan
from tests.helpers import judge, people, rates, repeated

TABLE = people(1500)


def of_each_group(function, *columns, weight=None):
    return {
        group: function(*part.select(columns), sample_weight=part[weight] if weight else None)
        for (group,), part in TABLE.group_by("g")
    }


@pytest.mark.parametrize("weight", [None, "w"])
@pytest.mark.parametrize("label", ["y", "n"])
def test_the_mean_squared_error_is_scikit_learns(label, weight):
    result = judge(
        TABLE, "parity", metric="mean_squared_error", max_difference=9, label=label, weight=weight
    )
    expected = of_each_group(sk.mean_squared_error, label, "s", weight=weight)
    assert rates(result) == pytest.approx(expected)


def test_errors_that_cancel_in_the_mean_show_in_the_mean_square():
    table = repeated(
        "g y s", ("a", 10, 11, 50), ("a", 10, 9, 50), ("b", 9, 12, 50), ("b", 9, 6, 50)
    )
    assert judge(table, "parity", metric="mean_error", max_difference=0.5).verdict == "pass"
    result = judge(table, "parity", metric="mean_squared_error", min_ratio=0.8)
    assert (result.verdict, result.observed.value) == ("fail", pytest.approx(1 / 9))


def balanced(table, **options):
    return judge(table, "parity", metric="balanced_accuracy", **{"max_difference": 0.1} | options)


@pytest.mark.parametrize("weight", [None, "w"])
def test_balanced_accuracy_is_scikit_learns(weight):
    expected = of_each_group(sk.balanced_accuracy_score, "y", "p", weight=weight)
    assert rates(balanced(TABLE, weight=weight)) == pytest.approx(expected)


def test_missing_every_rare_positive_keeps_accuracy_and_fails_balanced_accuracy():
    table = repeated("g y p", ("a", 1, 1, 5), ("a", 0, 0, 95), ("b", 1, 0, 5), ("b", 0, 0, 95))
    assert judge(table, "parity", metric="accuracy", max_difference=0.1).verdict == "pass"
    assert (balanced(table).verdict, rates(balanced(table))) == ("fail", {"a": 1, "b": 0.5})


def test_a_gap_in_balanced_accuracy_exactly_at_the_limit_passes():
    rows = ("a", 1, 1, 8), ("a", 1, 0, 2), ("b", 1, 1, 6), ("b", 1, 0, 4)
    table = repeated("g y p", *rows, ("a", 0, 0, 7), ("b", 0, 0, 3))
    verdicts = [balanced(table, max_difference=limit).verdict for limit in (0.1, 0.099999)]
    assert verdicts == ["pass", "fail"]


def test_a_group_with_one_outcome_has_no_balanced_accuracy():
    table = repeated("g y p", ("a", 1, 1, 50), ("a", 0, 0, 50), ("b", 0, 0, 50))
    assert balanced(table).reason == "undefined_metric"


def test_each_class_has_its_own_balanced_accuracy():
    right = [(g, kind, kind, 20) for g in "ab" for kind in "xyz"]
    result = balanced(repeated("g y p", *right, ("b", "x", "y", 20)), classes="all")
    found = {row.positive: row.value for row in result.groups if row.group == {"g": "b"}}
    assert found == pytest.approx({"x": (1 / 2 + 1) / 2, "y": (1 + 2 / 3) / 2, "z": 1})


@pytest.mark.parametrize(("positives", "recall", "specificity"), [(20, 0.5, 0.99), (200, 0.8, 0.8)])
def test_the_bounds_on_balanced_accuracy_hold_the_truth(positives, recall, specificity):
    rng, groups = np.random.default_rng(0), 2000
    hits, rejections = (
        rng.binomial(positives, recall, groups),
        rng.binomial(200, specificity, groups),
    )
    cells = (1, 1, hits), (1, 0, positives - hits), (0, 0, rejections), (0, 1, 200 - rejections)
    table = pl.concat(
        pl.DataFrame({"g": range(groups), "y": y, "p": p, "n": n}) for y, p, n in cells
    )
    rows, truth = balanced(table, count="n").groups, (recall + specificity) / 2
    assert np.mean([row.lower > truth for row in rows]) <= 0.05
    assert np.mean([row.upper < truth for row in rows]) <= 0.05


def standardized(table, **options):
    return judge(table, "parity", metric="standardized_score", max_difference=0.3, **options)


def test_the_standardised_mean_difference_by_hand():
    table = repeated("g s", ("a", 1, 1), ("a", 3, 1), ("b", 5, 1), ("b", 7, 1))
    result = standardized(table)  # the squared deviations from 4 add up to 20
    assert (result.verdict, result.observed.value) == ("fail", pytest.approx(4 / np.sqrt(20 / 3)))


@pytest.mark.parametrize(
    ("options", "weights"),
    [
        ({}, {}),
        ({"count": "n"}, {"fweights": TABLE["n"]}),
        ({"weight": "w"}, {"aweights": TABLE["w"]}),
    ],
)
def test_the_standard_deviation_is_numpys(options, weights):
    means = rates(judge(TABLE, "parity", metric="mean_score", max_difference=1, **options))
    deviation = np.sqrt(np.cov(TABLE["s"], **weights))
    expected = {group: mean / deviation for group, mean in means.items()}
    assert rates(standardized(TABLE, **options)) == pytest.approx(expected)


def test_the_standard_deviation_counts_groups_that_are_left_out_and_no_missing_score():
    rows = ("a", 1, 9), ("a", None, 5), ("b", 2, 9), ("c", 30, 1), (None, -8, 2)
    table = repeated("g s", *rows)
    result = standardized(table, min_group_size=3, missing_values="exclude")
    assert result.observed.value == pytest.approx(1 / table["s"].std())


def test_neither_the_unit_nor_the_origin_nor_adding_tallies_changes_the_standardised_gap():
    suite = fc.Suite(fc.parity("standardized_score", max_difference=0.3), by="g", score="s")
    moved = TABLE.with_columns(s=1e6 + 250 * pl.col("s"))
    (whole,) = suite.evaluate(TABLE).results
    (parts,) = suite.evaluate(suite.tally(moved[:400]) + suite.tally(moved[400:])).results
    assert astuple(parts.observed) == pytest.approx(astuple(whole.observed), abs=1e-9)


@pytest.mark.parametrize("score", [0.0, 0.1, 1e9])
def test_scores_without_a_spread_are_inconclusive(score):
    assert standardized(TABLE.with_columns(s=score)).reason == "constant_prediction"


def test_a_standardised_score_has_no_ratio():
    with pytest.raises(fc.SpecError, match="min_ratio"):
        fc.parity("standardized_score", min_ratio=0.8)


@pytest.mark.parametrize("engine", ["polars", "relation", "sql"])
@pytest.mark.parametrize(
    ("metric", "outlier"), [("mean_squared_error", 1e10), ("mean_absolute_error", 1e20)]
)
def test_an_outlier_that_is_left_out_rounds_nobody_else_away(metric, outlier, engine):
    rows = repeated("g y s", (None, outlier, 0.0, 1), ("a", 0.0, 0.5, 100), ("b", 0.0, 3.0, 100))
    with duckdb.connect() as connection:
        connection.register("t", rows.to_arrow())
        table = {
            "polars": rows,
            "relation": connection.table("t"),
            "sql": scan(connection, table="t"),
        }
        result = judge(table[engine], "parity", metric=metric, missing_group="exclude")
    power = 2 if "squared" in metric else 1
    assert (result.verdict, rates(result)) == ("fail", {"a": 0.5**power, "b": 3**power})


@pytest.mark.parametrize(
    ("stray", "options"),
    [
        ([(None, "u", 999.0, 1)], {"missing_group": "exclude"}),
        ([("c", "u", 999.0, 1)], {"min_group_size": 5}),
        ([("a", "u", 9999.0, 1)], {}),
        ([(g, "v", s, 50) for g in "ab" for s in (500.0, 700.0)], {"per": "k"}),
    ],
)
def test_a_unit_that_an_outlier_or_a_segment_stretches_hides_no_gap(stray, options):
    rows = [(g, "u", s, 50) for g, s in (("a", 0.3), ("a", 0.5), ("b", 0.5), ("b", 0.7))]
    result = standardized(repeated("g k s", *stray, *rows), **options)
    assert (result.reason, result.blocking) == ("crowded_scores", True)


def test_strata_must_keep_most_people_of_each_label_for_balanced_accuracy():
    both = [(g, "u", y, y, n) for g in "ab" for y, n in ((1, 20), (0, 980))]
    table = repeated("g k y p", *both, ("a", "v", 1, 1, 200), ("b", "v", 1, 0, 200))
    assert balanced(table, within="k").reason == "no_overlap"
    opposite = [(g, "v", y, y, n) for g in "ab" for y, n in ((0, 20), (1, 980))]
    assert balanced(repeated("g k y p", *both, *opposite), within="k").verdict == "pass"


@pytest.mark.parametrize("metric", ["balanced_accuracy", "auc"])
@pytest.mark.parametrize(("positives", "is_hidden"), [(9, True), (10, False)])
def test_a_confidence_interval_that_tells_a_small_count_is_hidden(metric, positives, is_hidden):
    cells = (1, 1, 2), (1, 0, positives - 2), (0, 0, 170), (0, 1, 30)
    table = repeated("g y p", *[("b", *c) for c in cells], *[("a", y, p, 99) for y, p, _ in cells])
    check = fc.parity(metric, by="g", label="y", prediction="p", score="p", max_difference=0.1)
    (result,) = fc.evaluate(table, check).hide_counts(10).results
    assert result.groups[1].is_hidden == is_hidden

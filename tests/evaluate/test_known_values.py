"""Figures from hand arithmetic and from published tables."""

import polars as pl
import pytest

from tests.helpers import DRIVERS, UNFAIR, confusions, judge, rates, selections

# ProPublica, "How We Analyzed the COMPAS Recidivism Algorithm" (2016): TP, FN, FP, TN.
COMPAS = confusions(Black=(1369, 532, 805, 990), White=(505, 461, 349, 1139))


@pytest.mark.parametrize(
    ("criterion", "limit", "verdict", "gap"),
    [
        ("equalized_odds", 0.1, "fail", 540 / 600 - 240 / 400),
        ("equal_opportunity", 0.1, "fail", 0.3),
        ("predictive_equality", 0.2, "pass", 95 / 400 - 40 / 600),
        ("predictive_parity", 0.05, "pass", 240 / 280 - 540 / 635),
        ("sufficiency", 0.05, "fail", 305 / 365 - 560 / 720),
        ("demographic_parity", 0.1, "fail", 0.635 - 0.28),
    ],
)
def test_each_criterion_measures_its_textbook_gap(criterion, limit, verdict, gap):
    result = judge(DRIVERS, criterion, max_difference=limit)
    assert (result.verdict, result.blocking) == (verdict, verdict == "fail")
    assert result.observed.value == pytest.approx(gap)


@pytest.mark.parametrize(
    ("metric", "numerator", "denominator"),
    [
        ("selection_rate", 280, 1000),
        ("prevalence", 400, 1000),
        ("true_positive_rate", 240, 400),
        ("false_negative_rate", 160, 400),
        ("false_positive_rate", 40, 600),
        ("true_negative_rate", 560, 600),
        ("precision", 240, 280),
        ("false_discovery_rate", 40, 280),
        ("negative_predictive_value", 560, 720),
        ("false_omission_rate", 160, 720),
        ("accuracy", 800, 1000),
        ("f1", 480, 680),
    ],
)
def test_each_metric_counts_its_cells(metric, numerator, denominator):
    minority = judge(DRIVERS, "parity", metric=metric).groups[1]
    assert (minority.numerator, minority.denominator) == (numerator, denominator)
    assert minority.value == numerator / denominator


def test_groups_are_shown_against_the_highest_with_bounds_on_the_worst_gap():
    result = judge(DRIVERS, "equalized_odds")
    minority = result.groups[1]
    assert (minority.difference, minority.ratio) == pytest.approx((-0.3, 0.6667), abs=1e-4)
    assert (result.observed.lower, result.observed.upper) == pytest.approx((0.237, 0.346), abs=5e-4)


def test_compas_has_the_error_rates_that_propublica_published():
    result = judge(COMPAS, "equalized_odds", reference="White", confidence=0.95)
    assert result.verdict == "fail"
    false_positives = {"Black": 0.4485, "White": 0.2345}
    assert rates(result, "false_positive_rate") == pytest.approx(false_positives, abs=5e-5)
    true_positives = {"Black": 0.7201, "White": 0.5228}
    assert rates(result, "true_positive_rate") == pytest.approx(true_positives, abs=5e-5)


def test_compas_has_close_precision_as_its_maker_argued():
    table = pl.concat([COMPAS, confusions(Hispanic=(103, 129, 87, 318))])
    table = table.with_columns(p=pl.col("p").replace_strict({1: "High", 0: "Low"}))
    options = {"positive": ["Medium", "High"], "positive_label": 1, "min_group_size": 1000}
    result = judge(table, "predictive_parity", max_difference=0.05, **options)
    assert (result.verdict, round(result.observed.value, 4)) == ("pass", 0.0384)
    assert [(e.group, e.people) for e in result.excluded] == [({"g": "Hispanic"}, 637)]


def test_precisions_of_85_and_84_percent_pass_as_observed_but_are_too_few_to_be_sure():
    table = confusions(a=(170, 50, 30, 150), b=(168, 50, 32, 150))
    observed = judge(table, "predictive_parity", max_difference=0.05)
    assert (observed.verdict, observed.observed.value) == ("pass", pytest.approx(0.01))
    assert "too few to be sure" in observed.message
    bounded = judge(table, "predictive_parity", max_difference=0.05, confidence=0.95)
    assert (bounded.verdict, bounded.reason, bounded.blocking) == (
        "inconclusive",
        "too_few_rows",
        True,
    )
    assert (bounded.observed.lower, bounded.observed.upper) == pytest.approx((0, 0.073), abs=2e-3)


def test_the_four_fifths_rule_fails_12_of_40_against_48_of_80():
    result = judge(UNFAIR, min_ratio=0.8)
    assert (result.verdict, result.observed.value) == ("fail", 0.5)


def test_opposite_gaps_do_not_cancel():
    result = judge(confusions(a=(30, 10, 10, 30), b=(20, 20, 20, 20)), "equalized_odds")
    assert (result.verdict, result.observed.value) == ("fail", 0.25)


def test_groups_are_not_pooled_against_the_reference():
    result = judge(selections(ref=(20, 40), a=(40, 40), b=(0, 40)), reference="ref")
    assert (result.verdict, result.observed.value) == ("fail", 0.5)


THREE = selections(high=(70, 100), mid=(50, 100), low=(80, 200))


@pytest.mark.parametrize(
    ("options", "gap", "failing"),
    [
        ({}, 0.3, ["low", "mid"]),
        ({"reference": "mid"}, 0.2, ["high"]),
        ({"reference": "mid", "direction": "below"}, 0.1, []),
        ({"reference": "mid", "direction": "above"}, 0.2, ["high"]),
        ({"reference": "low", "direction": "below"}, 0, []),
        ({"compare": "rest"}, 0.7 - 130 / 300, ["high", "low"]),
        ({"compare": "rest", "direction": "below"}, 0.2, ["low"]),
        ({"min_ratio": 0.8}, 4 / 7, ["low", "mid"]),
        ({"min_ratio": 0.8, "reference": "mid"}, 5 / 7, ["high"]),
        ({"min_ratio": 0.8, "reference": "mid", "direction": "below"}, 0.8, []),
        ({"min_ratio": 0.8, "reference": "low", "direction": "below"}, 1, []),
        ({"min_ratio": 0.8, "compare": "rest", "direction": "below"}, 0.4 / 0.6, ["low"]),
    ],
)
def test_the_comparison_and_direction_choose_the_gap(options, gap, failing):
    result = judge(THREE, **options)
    assert result.observed.value == pytest.approx(gap)
    assert [row.group["g"] for row in result.groups if row.verdict == "fail"] == failing
    assert result.verdict == ("fail" if failing else "pass")


def test_an_intersection_shows_what_each_attribute_hides():
    table = selections(ax=(30, 40), ay=(10, 40), bx=(10, 40), by=(30, 40))
    table = table.with_columns(g=pl.col("g").str.head(1), h=pl.col("g").str.tail(1))
    assert judge(table, by="g").verdict == judge(table, by="h").verdict == "pass"
    both = judge(table, by=["g", "h"], reference=["a", "x"])
    assert rates(both) == {"a&x": 0.75, "a&y": 0.25, "b&x": 0.25, "b&y": 0.75}
    assert (both.verdict, both.observed.value) == ("fail", 0.5)

"""Conflicts between criteria: the theorems, and when a report states them."""

import itertools
from collections import defaultdict
from fractions import Fraction

import polars as pl
import pytest

import fairchecks as fc
from fairchecks._judge.conflicts import THEOREMS
from tests.helpers import confusions

# ProPublica's published counts, as (TP, FN, FP, TN).
COMPAS = confusions(black=(1369, 532, 805, 990), white=(505, 461, 349, 1139))
ODDS, PRECISION = fc.equalized_odds(name="odds"), fc.predictive_parity(name="precision")
SELECTION = fc.demographic_parity(name="selection")


def conflicts(table, *checks, **options):
    shared = {"by": "g", "label": "y", "prediction": "p", "max_difference": 0.05} | options
    suite = fc.Suite(checks, **shared)
    tally = suite.tally(table)
    return suite.evaluate(tally).conflicts


def textbook(tp, fn, fp, tn):
    everyone = tp + fn + fp + tn
    shares = {
        "base": (tp + fn, everyone),
        "selection_rate": (tp + fp, everyone),
        "accuracy": (tp + tn, everyone),
        "true_positive_rate": (tp, tp + fn),
        "false_positive_rate": (fp, fp + tn),
        "precision": (tp, tp + fp),
        "negative_predictive_value": (tn, tn + fn),
    }
    return {name: Fraction(*share) for name, share in shares.items() if share[1]}


MATRICES = [textbook(*cells) for cells in itertools.product(range(7), repeat=4)]


@pytest.mark.parametrize("theorem", THEOREMS[:-1], ids=lambda theorem: theorem.subject)
def test_among_all_small_matrices_only_the_stated_exception_escapes(theorem):
    odds = ("true_positive_rate", "false_positive_rate")
    alike = defaultdict(list)
    for matrix in MATRICES:
        if {*theorem.metrics, *odds} <= matrix.keys():
            alike[tuple(matrix[name] for name in theorem.metrics)].append(matrix)
    escapes = [m for same in alike.values() if len({m["base"] for m in same}) > 1 for m in same]
    assert all(theorem.excepts(*(float(m[name]) for name in odds)) for m in escapes)
    assert bool(escapes) == ("The only exception" in theorem.why)


def test_compas_gets_both_sides_and_the_base_rates():
    (conflict,) = conflicts(COMPAS, ODDS, PRECISION)
    assert (conflict.by, conflict.checks) == (("g",), ("odds", "precision"))
    assert [(row.numerator, row.denominator) for row in conflict.base_rates] == [
        (1901, 3696),
        (966, 2454),
    ]
    assert "51.4% of 'black' and 39.4% of 'white'" in conflict.message
    # Bayes' rule at the pooled rates, 1874/2867 and 1154/3283.
    assert "the precision would be 66.3% for 'black' and 54.7% for 'white'" in conflict.message
    assert conflict.message.startswith("Different base rates may explain part of this failure")


def test_limits_that_leave_room_do_not_excuse_a_failure():
    (conflict,) = conflicts(COMPAS, ODDS, fc.predictive_parity(max_difference=0.12))
    assert conflict.message.startswith("Different base rates do not force this failure")


def test_each_pair_is_stated_once():
    found = conflicts(
        COMPAS, SELECTION, ODDS, PRECISION, fc.sufficiency(name="both"), fc.equal_opportunity()
    )
    assert {conflict.checks for conflict in found} == {
        ("odds", "both"),
        ("odds", "precision"),
        ("selection", "odds"),
        ("selection", "both"),
    }


def test_a_criterion_may_be_spelt_as_its_metrics_or_their_complements():
    names = ("false_negative_rate", "true_negative_rate", "false_discovery_rate")
    (conflict,) = conflicts(COMPAS, *(fc.parity(name, name=name) for name in names))
    assert conflict.checks == names
    assert "Equalized odds and predictive parity cannot" in conflict.message


OTHERS = COMPAS.with_columns(q=pl.col("p"), z=pl.col("y"), site=pl.lit("one"))
SILENT = {
    "compatible criteria": (COMPAS, SELECTION, PRECISION),
    "nothing fails": (COMPAS, fc.equalized_odds(max_difference=0.3), PRECISION),
    "equal base rates": (
        confusions(a=(400, 100, 200, 300), b=(250, 250, 50, 450)),
        ODDS,
        PRECISION,
    ),
    "chance": (confusions(a=(10, 2, 4, 4), b=(4, 4, 1, 11)), ODDS, PRECISION),
    "no false positives": (confusions(a=(500, 100, 0, 400), b=(150, 150, 0, 700)), ODDS, PRECISION),
    "another model": (OTHERS, ODDS, fc.predictive_parity(prediction="q")),
    "another label": (OTHERS, ODDS, fc.predictive_parity(label="z")),
    "strata": (OTHERS, ODDS, fc.demographic_parity(within="site")),
    "one direction": (COMPAS, ODDS, fc.demographic_parity(reference="white", direction="above")),
    "other people": (
        pl.concat([COMPAS, COMPAS.with_columns(y=pl.lit(None, pl.Int64))]),
        fc.equalized_odds(missing_values="exclude"),
        SELECTION,
    ),
}


@pytest.mark.parametrize("case", SILENT)
def test_no_conflict_is_claimed_where_the_theorem_says_nothing(case):
    assert conflicts(*SILENT[case]) == ()


def test_a_trifling_gap_in_a_huge_table_explains_nothing():
    counts = {"g": list("aaaabbbb"), "y": [1, 1, 0, 0] * 2, "p": [1, 0] * 4}
    table = pl.DataFrame(
        counts | {"n": [n * 10**6 for n in (400, 101, 200, 299, 250, 250, 50, 450)]}
    )
    assert conflicts(table, ODDS, PRECISION, count="n") == ()


def test_the_conflict_names_the_segment_in_which_base_rates_differ():
    even = confusions(black=(400, 100, 200, 300), white=(250, 250, 50, 450))
    parts = [even.with_columns(site=pl.lit("north")), COMPAS.with_columns(site=pl.lit("south"))]
    (conflict,) = conflicts(pl.concat(parts), ODDS, PRECISION, per="site")
    assert "cannot both hold exactly in site='south'" in conflict.message


def test_the_conflict_names_the_class():
    (conflict,) = conflicts(COMPAS, ODDS, PRECISION, classes=[0])
    assert "for the class '0'" in conflict.message
    assert "60.6% of 'white' and 48.6% of 'black'" in conflict.message


def test_a_calibrated_score_cannot_have_equal_means():
    table = COMPAS.with_columns(s=pl.col("y").mean().over("g"))
    checks = fc.calibration(max_error=0.05), fc.parity("mean_score")
    (conflict,) = conflicts(table, *checks, score="s")
    assert "Calibration and equal mean scores cannot" in conflict.message

"""Two models on the same rows."""

import numpy as np
import polars as pl
import pytest
from scipy import stats

import fairchecks as fc
from tests.helpers import people, repeated

KINDS = [(1, 1), (1, 0), (0, 1), (0, 0)]


def decisions(**groups):
    """A table from each group's counts of (old, new): both, only old, only new, neither."""
    rows = [(g, *kind, n) for g, ns in groups.items() for kind, n in zip(KINDS, ns, strict=True)]
    return repeated("g old p", *rows)


def gate(criterion="demographic_parity", **options):
    shared = {"by": "g", "prediction": "p", "baseline_prediction": "old", "max_worsening": 0.02}
    return fc.Suite(fc.Check(criterion, **shared | {"confidence": 0.95} | options))


def compare(table, *criterion, **options):
    return gate(*criterion, **options).evaluate(table).results[0]


WORSE = decisions(a=(980, 20, 20, 980), b=(680, 120, 20, 1180))
MANY = people(20_000).with_columns(old=pl.col("p"), id=pl.col("ssn") // 2)


def test_the_bounds_are_those_of_paired_proportions():
    def variance(*counts):
        q, a = (np.array(counts) + 1) / 2004, np.array([0, -1, 1, 0])
        return (q @ a**2 - (q @ a) ** 2) / 2000

    error = np.sqrt(variance(980, 20, 20, 980) + variance(680, 120, 20, 1180))
    row = compare(WORSE).tables["worsening"][0]
    assert (row["worsening"], row["verdict"]) == (pytest.approx(0.05), "fail")
    assert row["lower"] == pytest.approx(0.05 - stats.norm.ppf(0.975) * error)
    assert row["upper"] == pytest.approx(0.05 + stats.norm.ppf(0.95) * error)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"min_ratio": 0.01},
        {"reference": "b", "direction": "below"},
        {"compare": "rest"},
        {"compare": "overall"},
        {"within": "h"},
        {"per": "h"},
        {"cluster": "id"},
        {"horizon": 365},
        {"classes": "all"},
    ],
    ids=str,
)
@pytest.mark.parametrize("metric", ["selection_rate", "false_positive_rate", "balanced_accuracy"])
def test_a_copy_passes_and_a_worse_model_fails(metric, options):
    options = {"metric": metric, "label": "y", "max_worsening": 0.02} | options
    table = MANY.with_columns(old=pl.col("s") > 0.4, p=pl.col("s") > 0.4)
    assert compare(table, "parity", **options).verdict == "pass"
    is_hit = (pl.col("g") == "c") & (pl.col("ssn") % 2 == 0)
    assert (
        compare(table.with_columns(p=pl.col("p") & ~is_hit), "parity", **options).verdict != "pass"
    )


def test_few_rows_that_all_agree_prove_nothing():
    assert compare(decisions(a=(20, 0, 0, 20), b=(15, 0, 0, 25))).reason == "too_few_rows"


def test_few_people_who_all_agree_prove_nothing_however_many_their_rows():
    table = decisions(a=(10, 0, 0, 10), b=(8, 0, 0, 12)).with_row_index("id").with_columns(n=500)
    assert compare(table, count="n").verdict == "pass"
    assert compare(table, count="n", cluster="id").reason == "too_few_rows"


def test_groups_that_change_places_keep_their_gap():
    assert (
        compare(decisions(a=(8000, 2000, 0, 10_000), b=(8000, 0, 2000, 10_000))).verdict == "pass"
    )


def test_a_group_may_catch_up_with_the_highest():
    table = decisions(a=(10_000, 0, 0, 10_000), b=(6000, 0, 2000, 12_000), c=(6000, 0, 0, 14_000))
    assert compare(table).verdict == "pass"


@pytest.mark.parametrize(
    "options", [{"metric": "precision"}, {"metric": "accuracy", "weight": "w"}]
)
def test_precision_and_weighted_checks_keep_the_cautious_bounds(options):
    result = compare(MANY.head(3000), "parity", label="y", **options)
    assert result.reason == "too_few_rows"


def test_a_tally_that_lacks_the_joint_counts_keeps_them_too_with_a_note():
    apart = [
        fc.demographic_parity(by=by, prediction=column, max_difference=0.1)
        for by, column in ((["g", "h", "i"], "p"), (["g", "j", "k"], "old"))
    ]
    result = compare(fc.Suite(apart).tally(MANY.head(3000)))
    assert result.reason == "too_few_rows"
    assert any("bounds are not paired" in note for note in result.notes)


def test_rows_with_one_decision_are_not_paired():
    table = MANY.with_columns(old=pl.when(pl.col("ssn") > 0).then("old"))
    result = compare(table, missing_values="exclude")
    assert any("only one model's decision" in note for note in result.notes)


@pytest.mark.parametrize(
    "options",
    [
        {"prediction": None, "score": "s", "cutoff": 0.5},
        {"prediction": None, "score": "s", "cutoff": 0.5, "baseline_score": "t"},
        {"baseline_score": "t"},
    ],
)
def test_the_present_model_may_have_a_cutoff_of_its_own(options):
    table = MANY.with_columns(old=pl.col("s") >= 0.4, t="s")
    by_cutoff = compare(table, baseline_prediction=None, baseline_cutoff=0.4, **options)
    assert by_cutoff.tables["worsening"] == compare(table).tables["worsening"]


@pytest.mark.parametrize(
    ("options", "fault"),
    [
        ({}, "are alternatives"),
        ({"baseline_prediction": None, "max_worsening": None, "min_ratio": 0.8}, "no effect"),
        ({"baseline_prediction": None}, "Set baseline_score"),
        (
            {"baseline_prediction": None, "prediction": None, "score": "s", "cutoff": 0},
            "Set baseline",
        ),
    ],
)
def test_a_cutoff_that_would_have_no_effect_is_refused(options, fault):
    with pytest.raises(fc.SpecError, match=fault):
        gate(baseline_cutoff=0, **options)


def test_a_check_of_scores_refuses_a_baseline_cutoff():
    roles = {"prediction": None, "baseline_prediction": None, "score": "s", "baseline_score": "t"}
    with pytest.raises(fc.SpecError, match="baseline_cutoff has no effect"):
        gate("parity", metric="mean_score", baseline_cutoff=0.5, **roles)


def test_gaps_that_narrowed_are_reported_and_one_that_turned_round_is_not():
    better = compare(decisions(a=(500, 0, 0, 500), b=(300, 0, 150, 550)))
    (row,) = better.tables["narrowed"]
    assert (row["group"], row["baseline_gap"], row["gap"]) == ({"g": "b"}, 0.2, pytest.approx(0.05))
    assert any(note.startswith("1 gap narrowed") for note in better.notes)
    assert "narrowed" not in compare(decisions(a=(500, 0, 0, 500), b=(300, 0, 500, 200))).tables


def test_each_groups_change_in_accuracy_is_reported_if_the_table_has_the_label():
    result = compare(WORSE.with_columns(y="old"), label="y")
    changes = {row["group"]["g"]: row["change"] for row in result.tables["accuracy"]}
    assert changes == pytest.approx({"a": -0.02, "b": -0.07})
    assert "Accuracy went from 100.0% to 93.0% for 'b' and 100.0% to 98.0% for 'a'." in result.notes
    for table in (WORSE, WORSE.with_columns(y=None), WORSE.with_columns(y=pl.lit("paid"))):
        result = compare(table, label="y")
        assert (result.verdict, "accuracy" in result.tables) == ("fail", False)


def test_a_label_that_no_check_needs_may_be_absent_or_unfit():
    for table in (
        WORSE.drop("y", strict=False),
        WORSE.with_columns(y=[1]),
        WORSE.with_columns(y="g"),
    ):
        assert compare(table, label="y").verdict == "fail"


def test_a_fault_of_the_scan_is_raised_and_the_scan_does_not_run_again():
    scans = []

    def fail_once(batch):
        scans.append(batch.height)
        if len(scans) == 1:
            raise OSError("the disk failed")
        return batch

    table = WORSE.with_columns(y="p").lazy().map_batches(fail_once, projection_pushdown=False)
    with pytest.raises((OSError, pl.exceptions.ComputeError), match="the disk failed"):
        compare(table, label="y")
    assert len(scans) == 1

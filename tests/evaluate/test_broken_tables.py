"""Tables whose gaps are small only because something upstream broke."""

import copy

import numpy as np
import polars as pl
import pytest

import fairchecks as fc
from fairchecks import analysis
from tests.helpers import DRIVERS, FOUR_FIFTHS, confusions, judge, people, rates, selections

RARE = confusions(a=(0, 2, 0, 98), b=(0, 4, 0, 96))
OF_ERRORS = [
    fc.calibration(max_error=0.5),
    *map(fc.parity, ("brier_score", "mean_error", "mean_absolute_error")),
]
WARN = {"missing_values": "exclude", "on_inconclusive": "warn"}


@pytest.mark.parametrize("options", [{}, {"positive_label": 1}, {"weight": "w"}])
@pytest.mark.parametrize("score", [0.0, 0.03, 0.3])
def test_one_score_for_everyone_passes_no_check_of_errors(score, options):
    suite = fc.Suite(OF_ERRORS, by="g", label="y", score="s", max_difference=0.1, **options)
    table = RARE.with_columns(s=pl.lit(score), w=pl.int_range(200) / 7)
    assert {r.reason for r in suite.evaluate(table).results} == {"constant_prediction"}
    varied = table.with_columns(s=pl.col("s") + pl.int_range(200) % 3 * 1e-3)
    assert suite.evaluate(varied).passed


@pytest.mark.parametrize("check", OF_ERRORS)
def test_earlier_nights_do_not_carry_one_whose_scores_are_all_zero(check, tmp_path):
    limit = {} if check.criterion == "calibration" else {"max_difference": 0.3}
    suite = fc.Suite(check, by="g", label="y", score="s", **limit)
    history = fc.History(tmp_path)
    for night, table in enumerate([people(3000), people().with_columns(s=0.0)]):
        history.add(suite.tally(table, partition=night))
    assert suite.evaluate(history.window(last=2)).results[0].reason == "constant_prediction"


@pytest.mark.parametrize("blank", [None, float("nan"), "", " ", "NULL", "NA"])
def test_a_proxy_with_any_feature_that_is_all_missing_blocks(blank):
    table, limit = people().with_columns(x=pl.lit(blank)), {"max_strength": 0.5}
    for features in ("x", ["x", "h"]):
        result = judge(table, "proxy", features=features, on_inconclusive="warn", **limit)
        assert (result.reason, result.blocking) == ("empty_table", True)
        assert "'x' (set in features) is missing in every row" in result.message


@pytest.mark.parametrize("criterion", ["proxy", "individual_fairness"])
def test_a_word_among_a_features_numbers_gets_a_note(criterion):
    limit = {"max_strength": 0.5} if criterion == "proxy" else {}
    table = people().with_columns(x=pl.col("n").cast(pl.String).replace("0", "Exempt"))
    assert "'Exempt'" in judge(table, criterion, features="x", **limit).notes[0]
    private = table.with_columns(pl.col("x").replace("Exempt", "000-12-3456"))
    assert "also other text" in judge(private, criterion, features="x", **limit).notes[0]
    assert "categories" not in " ".join(judge(table, criterion, features="h", **limit).notes)


def lose(table, group, column="p", value=None):
    return table.with_columns(pl.when(g=group).then(value).otherwise(column).alias(column))


THREE = selections(a=(50, 100), b=(50, 100), c=(2, 4)).with_columns(w=1.0)
LOSSES = [(lose(THREE, "c"), {}), (lose(THREE, "c", "w", 0.0), {"weight": "w"})]


@pytest.mark.parametrize(("table", "options"), LOSSES)
@pytest.mark.parametrize("named", [{"expected_groups": ["c"]}, {"reference": "c"}])
def test_a_named_group_that_loses_every_row_blocks_under_warn(table, options, named):
    result = judge(table, **WARN, **options, **named)
    assert (result.reason, result.blocking) == ("absent_group", True)
    assert not judge(table, **WARN, **options).blocking


@pytest.mark.parametrize(("table", "options"), LOSSES)
def test_so_does_a_group_of_the_baseline(table, options):
    roles = {"by": "g", "prediction": "p", **WARN, **options}
    baseline = fc.evaluate(THREE, fc.demographic_parity(max_difference=0.1, **roles))
    suite = fc.Suite(fc.demographic_parity(max_worsening=0.1, **roles))
    (result,) = suite.evaluate(table, baseline=baseline).results
    assert (result.reason, result.blocking) == ("absent_group", True)
    assert suite.evaluate(THREE, baseline=baseline).passed


def test_one_group_that_is_left_is_no_comparison():
    result = judge(lose(THREE.filter(pl.col("g") != "c"), "b"), **WARN)
    assert (result.reason, result.blocking) == ("too_few_groups", True)


@pytest.mark.parametrize(
    "change",
    [
        {"value": 1.3},
        {"value": -0.1},
        {"value": 0.05},
        {"numerator": 41},
        {"numerator": -12, "denominator": -40},
        {"people": -1},
        {"difference": -1.5},
        {"difference": -0.9},
        {"ratio": 0.01},
        {"upper": 7},
    ],
)
def test_a_saved_report_with_an_impossible_figure_does_not_load(change):
    data = FOUR_FIFTHS.evaluate(selections(a=(48, 80), b=(12, 40))).to_dict()
    edited = copy.deepcopy(data)
    edited["results"][0]["groups"][1] |= change
    with pytest.raises(fc.DataError, match=r"damaged.*groups\[1\]"):
        fc.Report.from_dict(edited)
    data["results"][0]["observed"]["value"] = 1.5
    with pytest.raises(fc.DataError, match="impossible gap"):
        fc.Report.from_dict(data)


def test_a_model_that_is_inverted_cannot_pass():
    inverted = DRIVERS.with_columns(p=1 - pl.col("p"), s=1.0 - pl.col("p"))
    suite = fc.Suite(
        [fc.equalized_odds(), fc.parity("auc")],
        **{"by": "g", "label": "y", "prediction": "p", "score": "s", "max_difference": 0.5},
    )
    report = suite.evaluate(inverted)
    assert [result.reason for result in report.results] == ["inverted_prediction"] * 2
    # (60 + 160) of 1,000 positives are found, and (305 + 560) of 1,000 negatives are flagged.
    assert (
        "is 22.0%, which is far under the false positive rate of 86.5%" in report.results[0].message
    )
    assert "AUC of only 0.17" in report.results[1].message
    assert "inverted" in str(analysis.audit(inverted, by="g", label="y", prediction="p"))


@pytest.mark.parametrize(
    "table",
    [
        DRIVERS,
        confusions(a=(9, 1, 300, 690), b=(9, 1, 300, 690)),
        confusions(a=(0, 2, 1, 1), b=(1, 1, 2, 0)),
    ],
)
def test_a_sound_model_of_a_rare_outcome_or_a_tiny_table_gets_none(table):
    assert not judge(table, "equalized_odds").notes


def many_groups(groups, size=40, seed=0):
    rng = np.random.default_rng(seed)
    group = np.arange(groups * size) % groups
    features = {f"x{at}": rng.normal(size=len(group)) for at in range(6)}
    return pl.DataFrame({"g": group, "p": rng.random(len(group)) < 0.5, **features})


@pytest.mark.parametrize("apart", [0, 0.5])
def test_small_groups_get_the_matches_that_a_tree_of_their_own_gives(apart, monkeypatch):
    table = many_groups(40).with_columns(pl.col("x0") + apart * pl.col("g"))
    table = pl.concat([table, table[:200].with_columns(g=pl.col("g") // 2)])  # shared points
    options = {"features": ["x0", "x1"], "max_difference": 0.5}
    shared = judge(table, "individual_fairness", **options)
    monkeypatch.setattr("fairchecks._metrics.matches._MOST_TREES", 1000)
    own = judge(table, "individual_fairness", **options)
    assert [row.difference for row in shared.groups] == pytest.approx(
        [row.difference for row in own.groups]
    )


def test_a_sample_of_the_others_gives_a_proxy_nearly_its_whole_strength(monkeypatch):
    names = [f"x{at}" for at in range(6)]
    table = many_groups(60, 200).with_columns(pl.col(names) + 0.8 * (pl.col("g") % 10 == 0))
    sampled = judge(table, "proxy", features=names, max_strength=0.4)
    monkeypatch.setattr("fairchecks._metrics.proxy._WHOLE_GROUPS", 1000)
    whole = judge(table, "proxy", features=names, max_strength=0.4)
    assert ("sample" in sampled.notes[0], whole.notes) == (True, ())
    assert sampled.verdict == whole.verdict == "fail"
    assert sampled.observed.value == pytest.approx(whole.observed.value, abs=0.02)
    assert np.median([abs(rates(sampled)[g] - v) for g, v in rates(whole).items()]) < 0.01

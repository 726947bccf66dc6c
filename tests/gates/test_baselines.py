"""No worse than before."""

import json
from pathlib import Path

import great_expectations as gx
import numpy as np
import pandera.polars as pa
import polars as pl
import pytest
from pandera.errors import SchemaError

import fairchecks as fc
import fairchecks.gx
import fairchecks.pandera
from fairchecks._spec.check import CRITERIA
from tests.helpers import Watched, confusions, people, selections

ROLES = {"by": "g", "label": "y", "prediction": "p"}


def percent(size=100, **groups):
    return selections(**{name: (rate * size // 100, size) for name, rate in groups.items()})


def compare(then, now, criterion="demographic_parity", **options):
    options = {"max_worsening": 0.02} | options
    plain = {k: v for k, v in options.items() if k not in ("max_worsening", "confidence")}
    limit = {} if "min_ratio" in options else {"max_difference": 0.01}
    baseline = fc.evaluate(then, fc.Check(criterion, **plain | limit), **ROLES)
    suite = fc.Suite(fc.Check(criterion, **options), **ROLES)
    return suite.evaluate(now, baseline=baseline).results[0]


@pytest.mark.parametrize(
    ("then", "now", "options", "verdict"),
    [
        ({"a": 60, "b": 30}, {"a": 60, "b": 30}, {}, "pass"),
        ({"a": 60, "b": 30}, {"a": 60, "b": 28}, {}, "pass"),
        ({"a": 60, "b": 30}, {"a": 60, "b": 27}, {}, "fail"),
        ({"a": 60, "b": 30}, {"a": 63, "b": 30}, {}, "fail"),
        ({"a": 60, "b": 30}, {"a": 40, "b": 50}, {}, "pass"),
        ({"a": 60, "b": 30}, {"a": 20, "b": 60}, {}, "fail"),
        ({"a": 60, "b": 30}, {"a": 60, "b": 30}, {"max_worsening": 0}, "pass"),
        # The widest gap stays, and must not hide c's fall. b's rise must not count against c.
        ({"a": 60, "b": 30, "c": 60}, {"a": 60, "b": 30, "c": 35}, {}, "fail"),
        ({"a": 60, "b": 30, "c": 30}, {"a": 60, "b": 55, "c": 30}, {}, "pass"),
        ({"a": 60, "b": 30, "c": 30}, {"a": 60, "b": 61, "c": 30}, {}, "pass"),
        ({"a": 60, "b": 60, "c": 30}, {"a": 60, "b": 31, "c": 61}, {}, "fail"),
        # A new group is held to the widest earlier gap.
        ({"a": 60, "b": 30}, {"a": 60, "b": 30, "c": 31}, {}, "pass"),
        ({"a": 60, "b": 30}, {"a": 60, "b": 30, "c": 20}, {}, "fail"),
        ({"a": 60, "b": 30, "c": 50}, {"A": 60, "B": 30, "C": 40}, {}, "fail"),
        # From 0.5 to 0.48 and to 0.46.
        ({"a": 50, "b": 25}, {"a": 50, "b": 24}, {"min_ratio": 0.1}, "pass"),
        ({"a": 50, "b": 25}, {"a": 50, "b": 23}, {"min_ratio": 0.1}, "fail"),
        ({"a": 25, "b": 50}, {"a": 23, "b": 50}, {"min_ratio": 0.1, "reference": "a"}, "fail"),
        ({"a": 50, "b": 60}, {"a": 50, "b": 70}, {"reference": "a"}, "fail"),
        ({"a": 50, "b": 60}, {"a": 50, "b": 70}, {"reference": "a", "direction": "below"}, "pass"),
        ({"a": 50, "b": 60}, {"a": 50, "b": 45}, {"reference": "a", "direction": "below"}, "fail"),
        ({"a": 50, "b": 60}, {"a": 50, "b": 70}, {"compare": "rest"}, "fail"),
        # A tolerance holds beside it.
        ({"a": 60, "b": 30}, {"a": 60, "b": 30}, {"max_difference": 0.1}, "fail"),
        ({"a": 60, "b": 60}, {"a": 60, "b": 55}, {"max_difference": 0.1}, "fail"),
    ],
)
def test_a_gap_may_grow_by_max_worsening_and_no_more(then, now, options, verdict):
    result = compare(percent(**then), percent(**now), **options)
    assert (result.verdict, result.blocking) == (verdict, verdict == "fail")
    assert "e+300" not in json.dumps(result.to_dict())


def test_the_failure_names_the_group_and_both_gaps():
    result = compare(percent(a=60, b=30, c=60), percent(a=60, b=30, c=35))
    assert result.message.startswith(
        "The difference in selection rate for 'c' (35 of 100) against 'a' went from 0.000 in the "
        "baseline to 0.250: worse by 0.250, over the 0.02 that max_worsening allows."
    )
    assert [row.verdict for row in result.groups] == ["pass", "pass", "fail"]
    assert result.limit == {"max_worsening": 0.02}


def test_one_metric_does_not_hide_the_other():
    then = confusions(a=(90, 10, 10, 90), b=(50, 50, 10, 90))
    now = confusions(a=(90, 10, 10, 90), b=(50, 50, 30, 70))
    assert "false positive rate" in compare(then, now, "equalized_odds").message


def test_a_gap_does_not_close_by_losing_its_group_or_its_table():
    then = percent(a=60, b=30, c=60)
    for now, reason in [
        (percent(a=60, c=60), "absent_group"),
        (then.clear(), "empty_table"),
        (then.with_columns(p=1), "constant_prediction"),
    ]:
        result = compare(then, now)
        assert (result.reason, result.blocking) == (reason, True)


def test_a_tiny_group_in_the_baseline_neither_excuses_others_nor_blocks():
    then = selections(a=(500, 1000), b=(500, 1000), top=(2, 2), bottom=(0, 2))
    tiny = {"top": (2, 2), "bottom": (0, 2)}
    same = compare(then, selections(a=(500, 1000), b=(500, 1000)))
    assert same.verdict == "pass"
    assert "'bottom' and 'top'" in same.notes[0]
    for now in (
        selections(a=(600, 1000), b=(150, 1000)),
        selections(a=(900, 1000), b=(500, 1000), **tiny),
        selections(a=(500, 1000), b=(500, 1000), new=(10, 1000), **tiny),
    ):
        assert compare(then, now).verdict == compare(then, now, confidence=0.95).verdict == "fail"


def test_a_group_cannot_vanish_from_a_segment_or_into_an_exclusion():
    fair, unfair = percent(1000, a=60, b=60, c=60), percent(1000, a=60, b=60, c=30)
    then = pl.concat([fair.with_columns(k=1), unfair.with_columns(k=2)])
    for now in (then.filter((pl.col("k") == 1) | (pl.col("g") != "c")), then.filter(k=1)):
        assert compare(then, now, per="k").reason == "absent_group"
    assert compare(then, then.with_columns(pl.col("k") + 2), per="k").verdict == "pass"
    shrunk = selections(a=(600, 1000), b=(600, 1000), c=(0, 20))
    assert compare(unfair, shrunk, min_group_size=30).reason == "absent_group"


def test_a_waiver_of_the_tolerance_covers_a_worsening_only_up_to_a_ceiling():
    def state(b, **ceiling):
        waivers = [{"owner": "risk team", "reason": "known", "expires": "2999-01-01", **ceiling}]
        tables = percent(a=60, b=40), percent(a=60, b=b)
        return compare(*tables, max_difference=0.1, waivers=waivers).waiver.state

    assert [state(40), state(30), state(30, max_difference=0.3)] == [
        "applied",
        "exceeded",
        "applied",
    ]


def test_with_confidence_the_bounds_of_both_tables_decide():
    def verdict(then, now, b):
        tables = percent(then, a=60, b=30), percent(now, a=60, b=b)
        return compare(*tables, max_worsening=0.05, confidence=0.95).verdict

    assert [verdict(100, 100, 20), verdict(2000, 2000, 20)] == ["inconclusive", "fail"]
    assert [verdict(100, 2000, 30), verdict(2000, 2000, 30)] == ["inconclusive", "pass"]


def test_the_bounds_match_the_normal_ones_in_large_tables():
    rows = compare(percent(4000, a=60, b=30), percent(1000, a=60, b=30)).tables["worsening"]
    (row,) = [row for row in rows if row["group"] == {"g": "b"}]
    error = np.sqrt((0.6 * 0.4 + 0.3 * 0.7) * (1 / 4000 + 1 / 1000))
    assert (row["lower"], row["upper"]) == pytest.approx((-1.96 * error, 1.645 * error), rel=0.04)


TABLE = (
    people(900)
    .with_columns(old_s=pl.col("s") - 0.15 * (pl.col("g") == "a") * (pl.col("s") > 0.15))
    .with_columns(old_p=pl.col("old_s") >= 0.5)
)


@pytest.mark.parametrize(
    "check",
    [
        fc.equalized_odds(prediction="p", baseline_prediction="old_p"),
        fc.demographic_parity(cutoff=0.5, baseline_score="old_s", per="h", weight="w"),
        fc.demographic_parity(cutoff=0.5, baseline_prediction="old_p", within="h"),
        fc.parity("mean_score", baseline_score="old_s"),
    ],
    ids=repr,
)
def test_the_present_models_column_is_a_baseline_in_the_same_scan(check, tmp_path):
    suite = fc.Suite(check, by="g", label="y", score="s", max_worsening=0.05)
    watched = Watched(TABLE)
    assert suite.evaluate(watched.frame).results[0].verdict == "fail"
    assert len(watched.scans) == 1
    assert suite.evaluate(TABLE.with_columns(old_p="p", old_s="s")).passed
    suite.tally(TABLE, partition=1).save(tmp_path / "t.json")
    assert not suite.evaluate(fc.Tally.load(tmp_path / "t.json")).passed


# These need other columns, or take no max_worsening.
LEFT_OUT = ("representation", "exposure", "distribution_parity")
ROLES_OF_ALL = ROLES | {"score": "s", "features": ["n"], "counterfactual": "old_p"}
COMPARISONS = [
    {},
    {"min_ratio": 0.01},
    {"compare": "rest"},
    {"reference": "a", "min_ratio": 0.01},
    {"within": "h"},
    {"per": "h", "weight": "w"},
]


@pytest.mark.parametrize(
    ("check", "options"),
    [(fc.Check(name), {}) for name in CRITERIA if CRITERIA[name] and name not in LEFT_OUT]
    + [(fc.exposure(rank="r"), {})]
    + [(fc.parity(m), o) for m in ("f1", "auc", "mean_score") for o in COMPARISONS]
    + [(fc.equalized_odds(classes="all", label="i", prediction="j"), o) for o in COMPARISONS],
    ids=repr,
)
@pytest.mark.parametrize("rows", [40, 900])
def test_no_table_is_worse_than_itself(check, options, rows):
    own = {"calibration": "max_error", "proxy": "max_strength"}
    own["counterfactual_fairness"] = "max_flip_rate"
    limits = {} if "min_ratio" in options else {own.get(check.criterion, "max_difference"): 0.99}
    plain = fc.Suite(check, **ROLES_OF_ALL, **limits, **options)
    table = TABLE[:rows].with_columns(r=pl.col("s").rank("min"))
    earlier = fc.Report.from_dict(plain.evaluate(table).to_dict())
    guarded = fc.Suite(plain.checks, max_worsening=0)
    if earlier.results[0].reason not in (None, "undefined_metric"):
        with pytest.raises(fc.DataError, match="no gap to compare"):
            guarded.evaluate(table, baseline=earlier)
        return
    (result,) = json.loads(guarded.evaluate(table, baseline=earlier).render("json"))["results"]
    # Where scores share a bin, a worsening of exactly 0 cannot be shown.
    allowed = {"pass", "inconclusive"} if "binning" in result["tables"] else {"pass"}
    assert {"pass"} <= {row["verdict"] for row in result["tables"]["worsening"]} <= allowed


def test_a_level_is_compared_group_by_group():
    then = pl.DataFrame({"g": list("ab") * 100, "y": [0, 0, 1, 1] * 50, "s": 0.5})
    suite = fc.Suite(fc.calibration(by="g", label="y", score="s", max_worsening=0.05))
    baseline = fc.evaluate(then, fc.calibration(by="g", label="y", score="s", max_error=0.1))
    (result,) = suite.evaluate(then.with_columns(s=0.6), baseline=baseline).results
    assert [row["worsening"] for row in result.tables["worsening"]] == pytest.approx([0.1, 0.1])
    assert result.blocking


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"max_worsening": 1}, "could not fail"),
        ({"max_worsening": 0.1}, "has max_worsening but no baseline"),
        ({"max_difference": 0.1, "baseline": "r.json"}, "no effect without max_worsening"),
        ({"max_difference": 0.1, "baseline_prediction": "q"}, "no effect without max_worsening"),
        ({"max_worsening": 0.1, "baseline_prediction": "p"}, "reads already"),
        ({"max_worsening": 0.1, "baseline_score": "q"}, "Set baseline_prediction"),
        ({"max_worsening": 0.1, "baseline": "r", "baseline_prediction": "q"}, "alternatives"),
    ],
)
def test_a_baseline_that_would_do_nothing_is_refused(options, message):
    with pytest.raises(fc.SpecError, match=message):
        fc.evaluate(TABLE, fc.demographic_parity(), **ROLES, **options)
    with pytest.raises(fc.SpecError, match=message):
        fc.evaluate(TABLE, fc.demographic_parity(**options), **ROLES)


def test_a_report_that_cannot_serve_is_refused():
    def report(table=TABLE, **options):
        return fc.evaluate(table, fc.demographic_parity(**ROLES | options))

    suite = fc.Suite(fc.demographic_parity(name="mine", max_worsening=0.1), **ROLES)
    assert suite.evaluate(TABLE, baseline=report(max_difference=0.1, severity="warning")).passed
    for baseline, message in [
        (report(min_ratio=0.8), "set a min_ratio"),
        (report(max_difference=0.1, name="mine", by="h"), "there it measures"),
        (report(TABLE.clear(), max_difference=0.1), "no gap to compare"),
        (report(max_difference=0.1).hide_counts(5), "hidden"),
        ("absent.json", "Cannot read the report absent.json"),
    ]:
        with pytest.raises(fc.DataError, match=message):
            suite.evaluate(TABLE, baseline=baseline)
    with pytest.raises(fc.SpecError, match="no check would be compared"):
        fc.Suite(fc.demographic_parity(min_ratio=0.8), **ROLES).evaluate(TABLE, baseline="r.json")


@pytest.mark.parametrize(("rate", "blocked"), [(30, False), (20, True)])
def test_a_saved_report_is_a_baseline_through_every_entry_point(rate, blocked, cli):
    old = fc.evaluate(percent(a=60, b=30), fc.demographic_parity(max_difference=0.1), **ROLES)
    Path("old.json").write_text(old.render("json"))
    check, table = fc.demographic_parity(max_worsening=0.02), percent(a=60, b=rate)
    table.write_csv("t.csv")
    fc.Suite(check, **ROLES).to_yaml("bare.yaml")
    suite = fc.Suite(check, baseline=Path("old.json"), **ROLES)
    suite.to_yaml("suite.yaml")
    assert cli("validate", "t.csv", "--suite", "bare.yaml", "--baseline", "old.json")[0] == blocked
    assert cli("validate", "t.csv", "--suite", "suite.yaml")[0] == blocked
    assert "also an input" in cli("validate", "t.csv", "--suite=suite.yaml", "--output=old.json")[2]
    expectations = gx.ExpectationSuite(name="s", expectations=fairchecks.gx.expectations(suite))
    assert fairchecks.gx.evaluate(table, expectations).success != blocked
    schema = pa.DataFrameSchema(checks=fairchecks.pandera.checks(suite))
    if blocked:
        with pytest.raises(SchemaError, match="in the baseline"):
            schema.validate(table)
    else:
        schema.validate(table)


def scored(noise_of_b, *, crowded=False):
    """Scores that rank group a well. Crowded ones keep their order, and all lie in one bin."""
    rng = np.random.default_rng(0)
    label, group = np.tile([0, 1], 1000), np.repeat(["a", "b"], 1000)
    score = 1 / (1 + np.exp(0.5 - label - rng.normal(0, np.where(group == "a", 0.5, noise_of_b))))
    return pl.DataFrame({"g": group, "y": label, "s": 0.5001 + score * 1e-7 if crowded else score})


@pytest.mark.parametrize("options", [{}, {"confidence": 0.95, "on_inconclusive": "warn"}])
@pytest.mark.parametrize("crowded", ["then", "now"])
@pytest.mark.parametrize("source", ["column", "report", "released report"])
def test_binning_on_either_side_leaves_a_change_in_auc_undecided(source, crowded, options):
    # Crowded then, the gap only seems to grow. Crowded now, it grows unseen.
    then = scored(3 if crowded == "then" else 0.5, crowded=crowded == "then")
    now = scored(3, crowded=crowded == "now")
    roles = {"by": "g", "label": "y", "score": "s"}
    check = fc.parity("auc", max_worsening=0.02, **roles, **options)
    if source == "column":
        report = fc.evaluate(now.with_columns(old=then["s"]), check, baseline_score="old")
    else:
        alone = fc.parity("auc", max_worsening=0.9, baseline_score="old", **roles)
        earlier = fc.evaluate(then.with_columns(old=scored(0.5)["s"]), alone).to_dict()
        # Release 0.1 passed such a table, where max_worsening was the only limit.
        earlier["results"][0] |= {"verdict": "pass", "reason": None, "blocking": False}
        if source == "released report" and crowded == "then":
            note = "Many scores share a bin, which could move a group's AUC by up to 0.5000."
            earlier["results"][0] |= {"tables": {}, "notes": [note]}
        baseline = fc.Report.from_dict(earlier | {"passed": True})
        report = fc.Suite(check).evaluate(now, baseline=baseline)
    (result,) = report.results
    assert (result.verdict, result.reason, result.blocking) == (
        "inconclusive",
        "crowded_scores",
        True,
    )


def test_scores_that_spread_out_decide_a_change_in_auc():
    check = fc.parity("auc", by="g", label="y", score="s", max_worsening=0.02, baseline_score="old")
    tables = [scored(noise).with_columns(old=scored(0.5)["s"]) for noise in (0.5, 3)]
    assert [fc.evaluate(table, check).results[0].verdict for table in tables] == ["pass", "fail"]

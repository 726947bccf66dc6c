"""A waiver lets a known gap through for a time, and nothing else."""

import datetime as dt
import json
import pickle
import warnings
from pathlib import Path

import great_expectations as gx
import jsonschema
import numpy as np
import pandera.polars as pa
import polars as pl
import pytest
from pandera.errors import SchemaError

import fairchecks as fc
import fairchecks.gx
import fairchecks.pandera
from fairchecks import contracts
from fairchecks._spec.document import suite_schema
from fairchecks.testing import assert_fair
from tests.airflow.tables import CONTRACT
from tests.helpers import FAIR, UNFAIR, confusions, selections

WAIVER = {"check": "parity", "owner": "risk team", "reason": "Retraining", "expires": "2999-03-31"}
EXPIRED = {"expires": "2020-03-31"}


def waived(*waivers, criterion="demographic_parity", **options):
    options = {"by": "g", "label": "y", "prediction": "p"} | options
    limit = {} if "max_difference" in options else {"min_ratio": 0.8}
    entries = [WAIVER | each for each in waivers or [{}]]
    return fc.Suite([fc.Check(criterion, name="parity", **limit)], waivers=entries, **options)


def outcome(suite, table):
    (result,) = suite.evaluate(table).results
    return result.verdict, result.blocking, result.waiver.state


@pytest.mark.parametrize(
    ("table", "waivers", "expected"),
    [
        (UNFAIR, [{}], ("fail", False, "applied")),
        (UNFAIR, [EXPIRED], ("fail", True, "expired")),
        (UNFAIR, [{"min_ratio": 0.5}], ("fail", False, "applied")),
        (UNFAIR, [{"min_ratio": 0.51}], ("fail", True, "exceeded")),
        (UNFAIR, [EXPIRED, {"min_ratio": 0.6}], ("fail", True, "exceeded")),
        (UNFAIR, [{"min_ratio": 0.6}, {"expires": "2998-01-01"}], ("fail", False, "applied")),
        (FAIR, [{}], ("pass", False, "unneeded")),
        (FAIR, [EXPIRED], ("pass", False, "expired")),
        (FAIR.clear(), [{}], ("inconclusive", True, "void")),
        (FAIR.filter(g="a"), [{}], ("inconclusive", True, "void")),
        (FAIR.with_columns(p=1), [{}], ("inconclusive", True, "void")),
    ],
)
def test_what_a_waiver_does(table, waivers, expected):
    assert outcome(waived(*waivers), table) == expected


def test_it_holds_through_its_last_day(monkeypatch):
    suite = waived({"expires": dt.date(2027, 3, 31)})
    for day, state in ((dt.date(2027, 3, 31), "applied"), (dt.date(2027, 4, 1), "expired")):
        monkeypatch.setattr("fairchecks._judge.waivers.today", lambda day=day: day)
        assert outcome(suite, UNFAIR)[2] == state


def test_a_failure_does_not_hide_a_broken_table_from_the_waiver():
    segments = pl.concat([UNFAIR.with_columns(k=1), FAIR.filter(g="a").with_columns(k=2)])
    assert outcome(waived(per="k"), segments) == ("fail", True, "void")
    approved_all = confusions(a=(90, 0, 10, 0), b=(40, 0, 60, 0))
    suite = waived(
        criterion="predictive_parity", prediction=None, score="p", cutoff=1, on_inconclusive="warn"
    )
    assert outcome(suite, approved_all) == ("fail", True, "void")
    unlabelled = confusions(a=(90, 10, 5, 95), b=(40, 60, 5, 95), c=(0, 0, 5, 95))
    assert outcome(waived(criterion="equal_opportunity"), unlabelled) == ("fail", True, "void")


def test_with_confidence_a_smaller_gap_is_waived_too_and_the_ceiling_needs_proof():
    near = selections(a=(48, 80), b=(19, 40))
    assert outcome(waived(confidence=0.95), near) == ("inconclusive", False, "applied")
    assert outcome(waived({"min_ratio": 0.7}, confidence=0.95), near)[1:] == (True, "exceeded")
    lenient = waived({"min_ratio": 0.6}, confidence=0.95, on_inconclusive="warn")
    assert outcome(lenient, selections(a=(600, 1000), b=(8, 30))) == ("fail", True, "exceeded")


def test_a_waiver_covers_its_own_check_alone():
    checks = [fc.demographic_parity(name=name, min_ratio=0.8) for name in ("parity", "other")]
    report = fc.evaluate(UNFAIR, checks, by="g", prediction="p", waivers=[WAIVER])
    assert [result.blocking for result in report.results] == [False, True]


@pytest.mark.parametrize("format", ["text", "json", "markdown", "junit", "html"])
@pytest.mark.parametrize("table", [FAIR, UNFAIR], ids=["unneeded", "applied"])
def test_every_report_shows_it(format, table):
    text = waived({"reason": "Retraining \x1b[2J<b>"}).evaluate(table).render(format)
    assert all(part in text for part in ("risk team", "Retraining", "2999-03-31"))
    assert "\x1b" not in text
    assert format in ("text", "json") or "<b>" not in text.partition("Retraining")[2][:30]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"check": "parit"}, "No check is named 'parit'. Set check to 'parity'"),
        ({"check": None}, "It names no check"),
        ({"owner": " "}, "owner must be text"),
        ({"reason": None, "expires": None}, "lacks reason and expires"),
        ({"expires": "31/03/2027"}, "a day such as"),
        ({"expires": "2027-02-30"}, "a day such as"),
        ({"expires": dt.datetime(2027, 3, 31, 12)}, "a day such as"),
        ({"expiry": "2027-03-31"}, "Did you mean 'expires'"),
        ({"ceiling": 0.5}, "use the name of the check's limit"),
        ({"max_difference": 0.5}, "limit is min_ratio"),
        ({"min_ratio": 0.9}, "allows no more than"),
        ({"min_ratio": 0}, "a number above 0"),
        ({"groups": ["b"]}, "Set favorable"),
        ({"groups": []}, "The list is empty"),
        ({"groups": None}, "groups is empty"),
        ({"groups": "b"}, "must be a list of groups"),
        ({"segments": ["card"]}, "has no per"),
    ],
)
def test_a_waiver_that_is_wrong_is_refused(change, message):
    with pytest.raises(fc.SpecError, match=message):
        waived(change)


def percent(size=100, **groups):
    return selections(**{name: (rate * size // 100, size) for name, rate in groups.items()})


def products(**tables):
    return pl.concat(table.with_columns(k=pl.lit(name)) for name, table in tables.items())


@pytest.mark.parametrize(
    ("rates", "options", "change", "state"),
    [
        ({"f": 30, "m": 50, "x": 50}, {}, {}, "applied"),
        ({"F": 30, "m": 50, "x": 45}, {}, {}, "applied"),
        ({"f": 30, "m": 50, "x": 20}, {}, {}, "uncovered"),
        ({"f": 30, "m": 50, "x": 90}, {}, {}, "uncovered"),
        ({"f": 50, "m": 30}, {}, {}, "uncovered"),
        ({"f": 50, "m": 30}, {"favorable": "negative"}, {}, "applied"),
        ({"f": 30, "m": 50}, {"favorable": "negative"}, {}, "uncovered"),
        ({"f": 30, "m": 50}, {}, {"min_ratio": 0.6}, "applied"),
        ({"f": 29, "m": 50}, {}, {"min_ratio": 0.6}, "exceeded"),
        ({"f": 30, "m": 50, "x": 50}, {"reference": "m"}, {}, "applied"),
        ({"f": 30, "m": 50, "x": 70}, {"reference": "m"}, {}, "uncovered"),
        ({"f": 30, "m": 50, "x": 50}, {"reference": "f"}, {}, "applied"),
        # The rest of m is too low because of f. The rest of x is too low because of m as well.
        ({"f": 20, "m": 50, "x": 50}, {"compare": "rest"}, {}, "applied"),
        ({"f": 30, "m": 50, "x": 90}, {"compare": "rest"}, {}, "uncovered"),
        # A waiver for f must not excuse x from proof.
        ({"f": 10, "m": 50, "x": 45}, {"confidence": 0.95}, {}, "uncovered"),
        (
            {"f": 10, "m": 50, "x": 45},
            {"confidence": 0.95, "on_inconclusive": "warn"},
            {},
            "applied",
        ),
    ],
)
def test_a_waiver_with_groups_covers_harm_to_those_alone(rates, options, change, state):
    suite = waived({"groups": ["f"]} | change, **{"favorable": "positive"} | options)
    assert outcome(suite, percent(**rates)) == ("fail", state != "applied", state)


def test_groups_are_listed_as_reports_name_them():
    table = percent(f=30, m=50).with_columns(h=True, g=pl.col("g").replace("f", None))
    table = pl.concat([table, percent(x=50, m=50).with_columns(h=False)])
    options = {"by": ["g", "h"], "favorable": "positive"}
    assert outcome(waived({"groups": [["(missing)", True]]}, **options), table)[2] == "applied"
    with pytest.raises(fc.SpecError, match="has 1 value, but by has 2 columns"):
        waived({"groups": ["f"]}, **options)


def test_each_gap_needs_a_waiver_for_its_own_segment_and_group():
    card = {"groups": ["f"], "segments": ["card"], "min_ratio": 0.4}
    auto = {"groups": ["x"], "segments": ["auto"], "min_ratio": 0.6, "expires": "2998-01-01"}
    fair, of_f, of_x = percent(f=50, m=50, x=50), percent(f=20, m=50), percent(m=50, x=30)

    def state(*waivers, **tables):
        return outcome(waived(*waivers, per="k", favorable="positive"), products(**tables))[2]

    assert state(card, card=of_f, auto=fair) == "applied"
    assert state(card, card=of_f, auto=of_x) == state(card, card=fair, auto=of_f) == "uncovered"
    assert state(card, auto, card=of_x, auto=of_f) == "uncovered"
    assert state(card, auto | EXPIRED, card=of_f, auto=of_x) == "uncovered"
    assert state(card, auto, card=of_f, auto=percent(m=50, x=25)) == "exceeded"
    assert state(card, {"min_ratio": 0.6}, card=of_f, auto=of_x) == "applied"
    assert state(card, card=of_f, auto=fair.filter(g="m")) == "void"
    assert outcome(waived({"segments": ["card"]}, per="k"), products(card=of_f))[2] == "applied"

    both = waived(card, auto, per="k", favorable="positive")
    report = fc.Report.from_dict(both.evaluate(products(card=of_f, auto=of_x)).to_dict())
    (result,) = report.results
    assert report.passed
    assert [w.segments for w in (result.waiver, *result.other_waivers)] == [
        (("auto",),),
        (("card",),),
    ]


@pytest.mark.parametrize(("newest", "state"), [(50, "applied"), (20, "uncovered")])
def test_a_new_gap_in_the_newest_partition_is_not_covered(newest, state, tmp_path):
    suite, history = waived({"groups": ["f"]}, favorable="positive"), fc.History(tmp_path)
    for part, rate in enumerate([50, 50, 50, newest]):
        history.add(suite.tally(percent(1000, f=30, m=50, x=rate), partition=f"part {part}"))
    assert outcome(suite, history.window(last=4))[2] == state


@pytest.mark.parametrize("favorable", ["positive", "negative"])
@pytest.mark.parametrize("options", [{}, {"reference": "m"}, {"within": "k"}])
@pytest.mark.parametrize(("rate", "state"), [(50, "applied"), (42, "uncovered")])
def test_a_worsening_for_another_group_is_not_covered(favorable, options, rate, state):
    def table(**rates):
        rows = percent(**rates).with_columns(k=1)
        return rows.with_columns(p=pl.col("p") == int(favorable == "positive"))

    options = {"by": "g", "prediction": "p", "favorable": favorable} | options
    check = fc.demographic_parity(name="parity", **options)
    baseline = fc.evaluate(table(f=45, m=50, x=50), check, max_difference=0.1)
    suite = fc.Suite(check, max_worsening=0.02, waivers=[WAIVER | {"groups": ["f"]}])
    (result,) = suite.evaluate(table(f=30, m=50, x=rate), baseline=baseline).results
    assert (result.verdict, result.waiver.state) == ("fail", state)


def test_groups_are_let_through_exactly_when_every_other_group_is_within_the_limit():
    rng = np.random.default_rng(0)
    seen = set()
    for _ in range(60):
        rates = dict(zip("abcd", rng.integers(34, 51, 4).tolist(), strict=True))
        listed = rng.choice(list("abcd"), 2, replace=False).tolist()
        harmed = {group for group, rate in rates.items() if 5 * rate < 4 * max(rates.values())}
        report = waived({"groups": listed}, favorable="positive").evaluate(percent(**rates))
        assert report.passed == (harmed <= set(listed))
        seen.add(report.results[0].waiver.state)
    assert seen == {"applied", "unneeded", "uncovered"}


@pytest.mark.parametrize(
    ("floor", "ceiling", "mean", "state"),
    [
        (-1, -3, -2, "applied"),
        (-1, -3, -4, "exceeded"),
        (1, 0, 0.5, "applied"),
        (1, 0, -1, "exceeded"),
    ],
)
def test_a_floor_can_be_waived_to_zero_and_below(floor, ceiling, mean, state):
    check = fc.performance("mean_score", name="parity", by="g", score="s", min_value=floor)
    table = pl.DataFrame({"g": [*"aabb"], "s": [2.0, 3.0, mean - 0.5, mean + 0.5]})
    for groups in ({}, {"groups": ["b"]}):
        suite = fc.Suite(check, waivers=[WAIVER | {"min_value": ceiling} | groups])
        assert outcome(suite, table) == ("fail", state != "applied", state)


def test_a_floor_that_no_rate_can_be_under_is_refused():
    check = fc.performance("accuracy", name="parity", by="g", label="y", prediction="p")
    with pytest.raises(fc.SpecError, match="No accuracy is under"):
        fc.Suite(check, min_value=0.9, waivers=[WAIVER | {"min_value": 0}])


@pytest.mark.parametrize(("days", "days_left"), [(15, None), (14, 14), (0, 0), (-1, None)])
def test_it_warns_from_14_days_before_it_expires(days, days_left):
    suite = waived({"expires": dt.datetime.now(dt.UTC).date() + dt.timedelta(days)})
    assert suite.evaluate(UNFAIR).results[0].waiver.days_left == days_left
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", fc.FairnessWarning)
        suite.validate(FAIR)
    assert ["It expires" in str(w.message) for w in caught] == [True] * (days_left is not None)


def test_yaml_gives_the_line_of_a_stray_waiver_and_round_trips_a_sound_one():
    suite = waived({"min_ratio": 0.5})
    jsonschema.validate(suite.to_dict(), suite_schema())
    assert fc.Suite.from_yaml(suite.to_yaml()) == pickle.loads(pickle.dumps(suite)) == suite
    assert fc.Suite(suite.checks) == suite != waived()
    with pytest.raises(fc.SpecError, match="line 6, column 5: Waiver 1: No check"):
        fc.Suite.from_yaml(suite.to_yaml().replace("check: parity", "check: gone"))


def blocks(call, error):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", fc.FairnessWarning)
        try:
            call()
        except error:
            return True
    assert "Waived until 2999-03-31" in str(caught[0].message)
    return False


@pytest.mark.parametrize(
    ("table", "change", "expected"),
    [
        (UNFAIR, {}, False),
        (UNFAIR, EXPIRED, True),
        (UNFAIR, {"min_ratio": 0.6}, True),
        (UNFAIR.clear(), {}, True),
    ],
)
@pytest.mark.newest
def test_it_has_the_same_effect_through_every_entry_point(table, change, expected, cli):
    check = fc.demographic_parity(by="g", prediction="p", min_ratio=0.8)
    suite = fc.Suite(check, waivers=[WAIVER | {"check": fc.Suite(check).names[0]} | change])
    suite.to_yaml("suite.yaml")
    table.write_parquet("t.parquet")
    Path("c.yaml").write_text(CONTRACT.replace("by: g,", "by: g, severity: info,"))
    contracts.write(suite, "c.yaml", table="lenient")
    schema = pa.DataFrameSchema(checks=fairchecks.pandera.checks(suite))
    schema = pa.DataFrameSchema.from_yaml(schema.to_yaml())
    expectations = gx.ExpectationSuite(name="s", expectations=fairchecks.gx.expectations(suite))
    expectations = gx.ExpectationSuite(**json.loads(json.dumps(expectations.to_json_dict())))
    (result,) = fairchecks.gx.evaluate(table, expectations).results
    assert result.result["details"]["waiver"]["owner"] == "risk team"
    assert [
        blocks(lambda: suite.validate(table), fc.FairnessError),
        blocks(lambda: assert_fair(table, suite), AssertionError),
        blocks(lambda: schema.validate(table.lazy()), SchemaError),
        not result.success,
        cli("validate", "t.parquet", "--suite", "suite.yaml")[0],
        cli("validate", "t.parquet", "--contract", "c.yaml", "--table", "lenient")[0],
    ] == [expected] * 6

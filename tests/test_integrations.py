"""What must hold alike in pandera, Great Expectations and `assert_fair`."""

import datetime as dt
import json
import logging
import pickle

import great_expectations as gx
import pandera.polars as pa
import polars as pl
import pytest

import fairchecks as fc
import fairchecks.gx
import fairchecks.pandera
from fairchecks.pandera._gate import IS_OLD
from fairchecks.testing import assert_fair
from tests.helpers import FAIR, FOUR_FIFTHS, UNFAIR, Watched, confusions

pytestmark = pytest.mark.filterwarnings("ignore::fairchecks.FairnessWarning")


def blocked_in(schema, table, as_of):
    try:
        with fairchecks.pandera.as_of(as_of):
            schema.validate(table.lazy(), lazy=True)
    except pa.errors.SchemaErrors as errors:
        return [error.result.name for error in errors.schema_errors]
    return []


def saved_schema(suite):
    schema = pa.DataFrameSchema(checks=fairchecks.pandera.checks(suite))
    if IS_OLD:
        return pickle.loads(pickle.dumps(schema))
    return pa.DataFrameSchema.from_yaml(schema.to_yaml())


def saved_gx_suite(suite):
    saved = gx.ExpectationSuite("suite", fairchecks.gx.expectations(suite)).to_json_dict()
    return gx.ExpectationSuite(**json.loads(json.dumps(saved)))


def in_schema(suite, table, as_of=None):
    return blocked_in(saved_schema(suite), table, as_of)


def in_model(suite, table, as_of=None):
    class Decisions(pa.DataFrameModel):
        class Config:
            fairness = suite

    return blocked_in(Decisions, table, as_of)


def in_gx(suite, table, as_of=None):
    run = fairchecks.gx.evaluate(table, saved_gx_suite(suite), as_of=as_of)
    return [result.result["details"]["name"] for result in run.results if not result.success]


def in_a_test(suite, table, as_of=None):
    try:
        assert_fair(table, suite, as_of=as_of)
    except AssertionError as error:
        return [name for name in suite.names if f" {name}\n" in str(error)]
    return []


@pytest.fixture(params=[in_schema, in_model, in_gx, in_a_test])
def blocked(request):
    """Give the names of the checks that block, after saving and loading where a tool does that."""
    return request.param


END = dt.date(2026, 6, 30)
RIGHT = confusions(a=(160, 40, 40, 160), b=(160, 40, 40, 160))
FEWER_OF_B = confusions(a=(160, 40, 40, 160), b=(10, 190, 0, 200))
RANDOM_IN_B = confusions(a=(200, 0, 0, 200), b=(100, 100, 100, 100))


def nightly(**options):
    checks = [
        fc.demographic_parity(name="selection", min_ratio=0.8),
        fc.equal_opportunity(name="recall", max_difference=0.1),
    ]
    days = {"time": "day", "window_days": 3, "label_delay_days": 10}
    return fc.Suite(checks, by="g", label="y", prediction="p", **days | options)


def loans(odd_days=None, end=END, unlabelled=10):
    """Twenty days, each `RIGHT` unless `odd_days` has a table for so many days before the end."""
    return pl.concat(
        (odd_days or {})
        .get(ago, RIGHT)
        .with_columns(day=end - dt.timedelta(ago), y=pl.when(ago >= unlabelled).then("y"))
        for ago in range(20)
    )


@pytest.mark.parametrize(
    ("table", "options", "as_of", "expected"),
    [
        pytest.param(loans({5: FEWER_OF_B}), {}, END, [], id="before the window"),
        pytest.param(loans({1: FEWER_OF_B}), {}, END, ["selection"], id="in the window"),
        pytest.param(loans({1: FEWER_OF_B}), {}, "2026-06-28", [], id="backfill"),
        pytest.param(loans({10: RANDOM_IN_B}), {}, END, ["recall"], id="late labels"),
        pytest.param(loans(unlabelled=12), {}, END, ["recall"], id="dead feed"),
        pytest.param(loans({1: FEWER_OF_B}), {"since": END}, END, [], id="rollback"),
        pytest.param(loans(unlabelled=0), {}, "2026-07-08", ["selection"], id="stale"),
    ],
)
def test_each_check_judges_its_own_days(blocked, table, options, as_of, expected):
    assert blocked(nightly(**options), table, as_of) == expected


def test_a_window_ends_today_by_default(blocked):
    assert blocked(nightly(), loans(end=dt.datetime.now(dt.UTC).date(), unlabelled=0)) == []
    assert blocked(nightly(), loans()) == ["selection", "recall"]


def test_checks_with_other_days_or_none_share_one_scan(blocked):
    checks = [
        fc.demographic_parity(name="recent", time="day", window_days=3),
        fc.demographic_parity(name="by other", time="other", window_days=3),
        fc.demographic_parity(name="ever"),
    ]
    table = loans({1: FEWER_OF_B}).with_columns(other=pl.col("day") + dt.timedelta(5))
    watched = Watched(table)
    suite = fc.Suite(checks, by="g", prediction="p", min_ratio=0.8)
    assert (blocked(suite, watched.frame, END), len(watched.scans)) == (["recent"], 1)


def test_a_stream_whose_window_is_stale_gets_a_verdict_in_gx():
    stream = loans(unlabelled=0).to_arrow().to_reader()
    assert in_gx(nightly(), stream, "2026-07-08") == ["selection"]


def test_what_is_saved_during_a_backfill_does_not_keep_its_day():
    with fairchecks.pandera.as_of(END):
        schema, gx_suite = saved_schema(nightly()), saved_gx_suite(nightly())
        schema.validate(loans())
        assert fairchecks.gx.evaluate(loans(), gx_suite).success
    with pytest.raises(pa.errors.SchemaError):
        schema.validate(loans())
    assert not fairchecks.gx.evaluate(loans(), gx_suite).success


@pytest.mark.parametrize(
    "make",
    [
        lambda **options: fairchecks.pandera.checks(FOUR_FIFTHS, **options),
        lambda **options: fairchecks.pandera.FairnessCheck(FOUR_FIFTHS, **options),
        lambda **options: fairchecks.gx.expectations(FOUR_FIFTHS, **options),
        lambda **options: fairchecks.gx.ExpectDemographicParity(by="g", **options),
    ],
)
def test_a_check_cannot_hold_a_day(make):
    with pytest.raises(fc.SpecError, match=r"with fairchecks\.(pandera|gx)\.as_of\(day\)"):
        make(as_of=END)


@pytest.mark.parametrize("make", [fairchecks.pandera.checks, fairchecks.gx.expectations])
def test_a_window_without_time_is_refused_when_it_is_declared(make):
    with pytest.raises(fc.SpecError, match="'recent' has window_days"):
        make(
            fc.demographic_parity(name="recent", by="g", min_ratio=0.8, window_days=3),
            prediction="p",
        )


def test_a_day_that_cannot_be_read_is_refused(blocked):
    with pytest.raises(fc.SpecError, match="as_of must be a day"):
        blocked(FOUR_FIFTHS, FAIR, "30/06/2026")


@pytest.mark.parametrize("table", [FAIR, UNFAIR], ids=["passes", "only warns"])
def test_a_run_that_is_let_through_logs_its_report_once(blocked, table, caplog):
    caplog.set_level(logging.INFO, "fairchecks")
    blocked(fc.Suite(FOUR_FIFTHS.checks, severity="warning", owner="risk"), table, END)
    (report,) = (record.report for record in caplog.records if record.name == "fairchecks")
    assert (report.passed, report.as_of, report.results[0].check["owner"]) == (True, END, "risk")


def test_the_self_tests_log_no_report(caplog):
    caplog.set_level(logging.INFO, "fairchecks")
    fairchecks.gx._saving.confirm_round_trip()
    fairchecks.pandera._gate._stops_an_unfair_table.cache_clear()
    fairchecks.pandera.checks(FOUR_FIFTHS)
    assert [record for record in caplog.records if record.name == "fairchecks"] == []


COST = {"name": "cost", "numerator": {"fn": 5, "fp": 1}, "denominator": {"tp": 1, "fn": 1}}
WAIVER = {"owner": "risk", "reason": "Retraining", "expires": "2999-01-01"}


def test_an_own_metric_and_a_distribution_are_judged(blocked):
    # The costs are 1.2 and 4.75. The scores have one mean, and at a cutoff of 60 differ by half.
    table = FEWER_OF_B.with_columns(
        s=50 + pl.when(g="a").then(1).otherwise(40) * (pl.int_range(800) % 2 * 2 - 1)
    )
    checks = [
        fc.parity(COST, name="cost", max_difference=3.5),
        fc.parity(COST, name="lenient cost", max_difference=3.6),
        fc.performance(COST, name="ceiling", max_value=4.7),
        fc.distribution_parity(name="scores", score="s", max_difference=0.45),
        fc.distribution_parity(name="lenient scores", score="s", max_difference=0.55),
    ]
    suite = fc.Suite(checks, by="g", label="y", prediction="p")
    assert blocked(suite, table) == ["cost", "ceiling", "scores"]


@pytest.mark.parametrize(("group", "expected"), [("b", []), ("a", ["rates"])])
def test_a_waiver_covers_only_its_groups(blocked, group, expected):
    waivers = [WAIVER | {"groups": [group]}]
    check = fc.demographic_parity(name="rates", min_ratio=0.8, waivers=waivers)
    suite = fc.Suite(check, by="g", prediction="p", favorable="positive")
    assert blocked(suite, UNFAIR) == expected


def test_the_names_of_the_decisions_reach_the_report(blocked, caplog):
    names = {"positive": "hired", "negative": "turned down"}
    assert blocked(fc.Suite(FOUR_FIFTHS.checks, decision_names=names), UNFAIR)
    assert caplog.records[-1].report.results[0].check["decision_names"] == names

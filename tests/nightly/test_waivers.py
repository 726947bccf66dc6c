"""A waiver lets a known gap through for a time, and nothing else."""

import datetime as dt
import json
import pickle
import warnings
from pathlib import Path

import great_expectations as gx
import jsonschema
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
    ],
)
def test_a_waiver_that_is_wrong_is_refused(change, message):
    with pytest.raises(fc.SpecError, match=message):
        waived(change)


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

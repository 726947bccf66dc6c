"""A saved report opens again, and fits its schema."""

import copy
import hashlib
import json
from pathlib import Path

import jsonschema
import polars as pl
import pytest

import fairchecks as fc
from fairchecks._report.words import answer
from tests.helpers import DRIVERS, FOUR_FIFTHS, ROOT, UNFAIR, people

FORMATS = ("text", "json", "markdown", "junit", "html")
SCHEMA = json.loads((ROOT / "docs/report.schema.json").read_text())
TABLE = people(400).with_columns(y=pl.when(pl.col("ssn") % 9 > 0).then("y"), q=pl.col("s") > 0.4)
WAIVER = {"check": "odds", "owner": "risk team", "reason": "Retraining", "expires": "2999-03-31"}
SUITE = fc.Suite(
    [
        fc.equalized_odds(name="odds", max_difference=0.01),
        fc.demographic_parity(min_ratio=0.9, per="h", weight="w"),
        fc.predictive_parity(max_worsening=0.01, baseline_prediction="q"),
        fc.parity("accuracy", classes="all", within="i", max_difference=0.1),
        fc.calibration(max_error=0.1),
        fc.proxy(features=["h", "i"], max_strength=0.2),
    ],
    by="g",
    label="y",
    prediction="p",
    score="s",
    missing_values="exclude",
    waivers=[WAIVER],
)


@pytest.fixture(scope="module")
def reports(tmp_path_factory):
    history = fc.History(tmp_path_factory.mktemp("history"))
    for day in (1, 3):
        history.add(SUITE.tally(TABLE[day::2], partition=f"2026-01-0{day}"))
    window = SUITE.evaluate(history.window(last=2))
    rivals = [fc.equalized_odds(), fc.demographic_parity(), fc.sufficiency()]
    roles = {"by": "g", "label": "y", "prediction": "p", "max_difference": 0.01}
    conflicted = fc.evaluate(DRIVERS, rivals, **roles)
    assert conflicted.conflicts
    return [window, window.hide_counts(10), conflicted, SUITE.evaluate(TABLE.clear())]


@pytest.mark.parametrize("at", range(4))
def test_a_report_fits_the_schema_and_loads_as_it_was(reports, at, tmp_path, no_charts):
    report = reports[at]
    (tmp_path / "r.json").write_text(report.render("json"), encoding="utf-8")
    jsonschema.validate(json.loads(report.render("json")), SCHEMA)
    loaded = fc.Report.load(tmp_path / "r.json")
    for format in FORMATS:
        assert loaded.render(format) == report.render(format)


def places(value, path=()):
    yield path
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(min(len(value), 1)):
            yield from places(value[key], (*path, key))


def test_any_wrong_value_is_refused_or_still_renders(reports):
    sound, refused = reports[2].to_dict(), 0
    for *path, key in filter(None, places(sound)):
        for wrong in (None, "\x1b[2J", [], {}, -1, ...):
            parent = data = copy.deepcopy(sound)
            for step in path:
                parent = parent[step]
            parent.pop(key) if wrong is ... else parent.__setitem__(key, wrong)
            try:
                report = fc.Report.from_dict(data)
            except fc.DataError:
                refused += 1
            else:
                assert "\x1b" not in report.render("markdown") + report.render("junit")
                assert "tables" not in path or answer(report.results[0])
    assert refused > 200


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"version": 1', '"version": 5', "Upgrade fairchecks"),
        ('"passed": false', '"passed": true', "'passed' does not agree"),
        ('"verdict": "fail"', '"verdict": "pass"', "'blocking' does not agree"),
        ('"rows": 120', '"rows": NaN', "damaged"),
        ('"rows": 120', '"rows": 120, "rows": 1', "damaged"),
        ('"numerator": 48', '"numerator": "48"', r"results\[0\].groups\[0\].numerator"),
        ("selection_rate", "new_rate", "does not know"),
        ('"reason": null', '"reason": null, "groups_omitted": 3', "abridged"),
    ],
)
def test_a_report_that_cannot_be_trusted_is_refused_by_name(old, new, message, tmp_path):
    text = FOUR_FIFTHS.evaluate(UNFAIR).render("json")
    (tmp_path / "r.json").write_text(text.replace(old, new))
    with pytest.raises(fc.DataError, match=f"r.json .*{message}"):
        fc.Report.load(tmp_path / "r.json")


def test_keys_of_a_later_release_are_passed_over():
    report = FOUR_FIFTHS.evaluate(UNFAIR)
    data = json.loads(report.render("json").replace('"message"', '"later": 1, "message"'))
    data["results"][0]["groups"][0]["later"] = data["later"] = 1
    assert fc.Report.from_dict(data) == report


def test_the_command_renders_a_saved_report_and_prints_the_schema(cli):
    report = FOUR_FIFTHS.evaluate(UNFAIR)
    Path("r.json").write_text(report.render("json"), encoding="utf-16")
    assert cli("render", "r.json") == (0, str(report), "")
    assert cli("render", "r.json", "--output", "r.md", "--hide-counts-under", 20)[0] == 0
    assert Path("r.md").read_text() == report.hide_counts(20).render("markdown")
    assert "also an input" in cli("render", "r.json", "--output", "r.json")[2]
    assert json.loads(cli("schema", "report")[1]) == SCHEMA


@pytest.mark.parametrize(
    "change",
    [{"limit": {"min_ratio": float("nan")}}, {"name": "\ud800"}, {"check": {"bins": 10**400}}],
)
def test_values_that_no_file_could_hold_are_refused(change):
    data = FOUR_FIFTHS.evaluate(UNFAIR).to_dict()
    with pytest.raises(fc.DataError, match="damaged"):
        fc.Report.from_dict(data | {"results": [data["results"][0] | change]})


@pytest.mark.parametrize(
    ("name", "slug"),
    [
        ("Approvals by race & sex", "approvals_by_race_sex"),
        ("s>=0.5", "s_0_5_" + hashlib.sha256(b"s>=0.5").hexdigest()[:8]),
        ("性別", "check_" + hashlib.sha256("性別".encode()).hexdigest()[:8]),
    ],
)
def test_a_result_has_an_id_that_other_tools_accept(name, slug):
    check = fc.demographic_parity(by="g", prediction="p", min_ratio=0.8, name=name)
    report = fc.evaluate(UNFAIR, check)
    assert report.results[0].id == report.to_dict()["results"][0]["id"] == slug
    assert {name: report.metrics()[name] for name in ("passed", "rows", f"{slug}_value")} == {
        "passed": 0,
        "rows": 120,
        f"{slug}_value": 0.5,
    }


def test_two_checks_with_one_id_have_no_metrics():
    checks = [fc.demographic_parity(by="g", min_ratio=0.8, name=name) for name in ("a b", "A_b")]
    with pytest.raises(fc.SpecError, match="have the same id, a_b"):
        fc.evaluate(UNFAIR, checks, prediction="p").metrics()

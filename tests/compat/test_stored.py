"""What users stored with a release still opens whole. The files here never change."""

import json
import pickle
import runpy
import shutil
from pathlib import Path

import great_expectations as gx
import jsonschema
import pandera.polars as pa
import polars as pl
import pytest

import fairchecks as fc
import fairchecks.gx
import fairchecks.pandera
from fairchecks import contracts
from tests.helpers import DRIVERS, ROOT, approximately, figures, succeeds

V1 = Path(__file__).parent / "v1"
SUITE = fc.Suite.from_yaml(V1 / "suite.yaml")
WORDING = {"message", "notes", "created", "library_version", "method"}
WORDING |= {"shareable_notes", "sources"}
WORDING |= {"harmed", "as_of"}  # which earlier releases did not record


def like(stored, new):
    """The new value with only the keys that the stored one has, apart from wording."""
    if isinstance(stored, dict):
        return {key: like(stored[key], new[key]) for key in stored.keys() - WORDING}
    if isinstance(stored, list):
        return [like(*pair) for pair in zip(stored, new, strict=True)]
    return new


def assert_same_or_less_sure(stored, new):
    """All figures are as stored, except that bounds on means and clusters may be wider."""
    if isinstance(stored, dict):
        for key in stored.keys() - WORDING:
            if key in ("lower", "upper") and None not in (stored[key], new[key]):
                # Releases of SciPy differ in the ninth digit of Student's t.
                assert (new[key] - stored[key]) * (1 if key == "upper" else -1) > -1e-7
            else:
                assert_same_or_less_sure(stored[key], new[key])
    elif isinstance(stored, list):
        for pair in zip(stored, new, strict=True):
            assert_same_or_less_sure(*pair)
    else:
        assert new == approximately(stored, 1e-7)


def test_the_script_runs():
    succeeds(V1 / "script.py")


def test_the_suite_gives_the_stored_report_with_its_names_and_digest():
    stored = json.loads((V1 / "report.json").read_text())
    assert like(stored, SUITE.evaluate(DRIVERS).to_dict()) == approximately(like(stored, stored))


@pytest.mark.parametrize("form", ["yaml", "json"])
def test_a_pandera_schema_opens(form):
    schema = getattr(pa.DataFrameSchema, f"from_{form}")(V1 / f"pandera.{form}")
    assert schema.checks == fairchecks.pandera.checks(SUITE)


def test_a_pickled_suite_and_pandera_checks_open():
    suite, checks = pickle.loads((V1 / "objects.pickle").read_bytes())
    assert suite == SUITE
    with pytest.raises(pa.errors.SchemaErrors) as caught:
        pa.DataFrameSchema(checks=checks).validate(DRIVERS.lazy(), lazy=True)
    assert caught.value.error_counts == {"DATAFRAME_CHECK": 2}


def test_the_report_loads_with_every_value_that_it_stored():
    stored = json.loads((V1 / "report.json").read_text())
    report = fc.Report.load(V1 / "report.json")
    assert like(stored, report.to_dict()) == like(stored, stored)
    assert [r.message for r in report.results] == [r["message"] for r in stored["results"]]
    jsonschema.validate(stored, json.loads((ROOT / "docs/report.schema.json").read_text()))
    for format in ("text", "markdown", "junit", "html"):
        assert "precision of the score" in report.render(format)
    no_worse = fc.Suite(SUITE.checks, max_worsening=0, confidence=None)
    assert all("worsening" in r.tables for r in no_worse.evaluate(DRIVERS, baseline=report).results)


@pytest.mark.newest  # it holds arrays of NumPy 2, which NumPy 1 cannot unpickle
def test_a_pickled_tally_and_report_open():
    tally, report = pickle.loads((V1 / "results.pickle").read_bytes())
    stored = json.loads((V1 / "report.json").read_text())
    for each in (report, SUITE.evaluate(tally)):
        assert like(stored, each.to_dict()) == approximately(like(stored, stored))


NIGHTLY = V1.with_name("v1-nightly")


def test_the_nightly_script_runs(tmp_path):
    runpy.run_path(NIGHTLY / "script.py")["main"](tmp_path)


def test_a_history_of_saved_tallies_gives_the_stored_report(monkeypatch):
    monkeypatch.chdir(NIGHTLY)
    stored = json.loads(Path("report.json").read_text())
    suite = fc.Suite.from_yaml("suite.yaml")
    report = suite.evaluate(fc.History("history").window(days=3, until="2026-01-03"))
    # On 80 rows, a calibration error of 0.32 is no longer held against a limit of 0.3.
    corrected = json.loads(json.dumps(stored))
    corrected["results"][-1]["tables"]["trend"][0]["verdict"] = "pass"
    assert_same_or_less_sure(corrected, report.to_dict())
    assert like(stored, fc.Report.load("report.json").to_dict()) == like(stored, stored)


def test_a_saved_tally_counts_as_this_release_does():
    """A key's reading or a bin's edges that changed would spoil every sum with an old tally."""
    suite = fc.Suite.from_yaml(NIGHTLY / "suite.yaml")
    table = runpy.run_path(NIGHTLY / "script.py")["night"](1)
    old = fc.Tally.load(NIGHTLY / "history/2026-01-01.tally.json")
    both = suite.evaluate(old + suite.tally(table, partition="again"))
    fresh = figures(suite.evaluate(pl.concat([table, table])))
    for result in fresh:  # the old tally does not cross the label with both models
        result["tables"].pop("accuracy", None)
    assert like(fresh, figures(both)) == approximately(like(fresh, fresh))
    sure = fc.Suite(suite.checks[1], confidence=0.95).evaluate(old).results[0]
    assert any("does not hold the largest weights" in note for note in sure.notes)


def test_a_gx_suite_opens():
    suite = gx.ExpectationSuite(**json.loads((V1 / "gx_suite.json").read_text()))
    assert suite.expectations == fairchecks.gx.expectations(SUITE)


def test_a_gx_data_source_opens():
    assets = [{"name": "table", "type": "dataframe", "batch_metadata": {}}]
    source = fairchecks.gx.PolarsDatasource(type="fairchecks_polars", name="polars", assets=assets)
    assert source.get_asset_names() == {"table"}


def test_a_contract_opens_and_its_exported_rules_are_found_again(tmp_path):
    path = Path(shutil.copy(V1 / "contract.odcs.yaml", tmp_path))
    assert len(contracts.load(path).checks) == 2
    contracts.export_sql(path)
    assert path.read_text().count("fairchecks-sql") == 3  # one is for errors in its warning


@pytest.mark.parametrize("name", ["v2", "v2-designs", "v3"])
def test_a_later_suite_its_tally_and_its_report_open(name):
    folder = V1.with_name(name)
    suite, stored = (
        fc.Suite.from_yaml(folder / "suite.yaml"),
        fc.Report.load(folder / "report.json"),
    )
    report = suite.evaluate(fc.Tally.load(folder / "tally.json")).to_dict()
    assert_same_or_less_sure(stored.to_dict(), report)


def test_a_report_of_days_owners_and_a_waiver_for_one_group_opens():
    folder = V1.with_name("v4")
    saved, stored = (
        json.loads((folder / "report.json").read_text()),
        fc.Report.load(folder / "report.json"),
    )
    assert like(saved, stored.to_dict()) == like(saved, saved)
    denials = stored.results[0]
    assert (saved["version"], str(stored.as_of), denials.harmed) == (4, "2026-03-10", ({"g": "a"},))
    assert (denials.days.first, denials.waiver.groups) == ("2026-03-09", (("a",),))
    assert "denied rate" in stored.render("disclosure")
    report = fc.Suite.from_yaml(folder / "suite.yaml").evaluate(
        fc.scan(folder / "counts.csv"), as_of="2026-03-10"
    )
    assert_same_or_less_sure(saved, report.to_dict())

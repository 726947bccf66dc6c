"""Each public object, as an earlier release pickled or saved it, still loads and works."""

import copy
import json
import pickle
import re
import runpy
import shutil
from operator import attrgetter
from pathlib import Path
from types import SimpleNamespace

import great_expectations as gx
import pandera.polars as pa
import pytest

import fairchecks as fc
import fairchecks.gx
import fairchecks.pandera
from fairchecks import contracts
from tests.helpers import approximately, figures, succeeds

HERE = Path(__file__).parent
SCRIPTS = {"v1": "v1-objects", "v2": "v2-objects", "v3": "v2-objects"}
later_releases = pytest.mark.parametrize("release", ["v2", "v3"], indirect=True)
pytestmark = pytest.mark.newest  # they hold arrays of NumPy 2, which NumPy 1 cannot unpickle


@pytest.fixture(params=SCRIPTS)
def release(request, monkeypatch, tmp_path):
    """One release's files, in a working folder with the tables that they name."""
    shutil.copytree(HERE / f"{request.param}-objects", tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    script = runpy.run_path(HERE / SCRIPTS[request.param] / "make.py")
    table = script["table"]()
    table.write_csv("people.csv", separator=";")
    table.drop("g").write_csv("scores.csv")
    table.select("id", "g").write_csv("groups.csv")
    return SimpleNamespace(
        suite=script["SUITE"], errors=script["ERRORS"], table=table, objects=script["objects"]
    )


def load(name):
    return pickle.loads(Path(f"{name}.pickle").read_bytes())


def without(report, *keys):
    """A report's figures, without wording and what an earlier release did not record."""
    return [result | dict.fromkeys(("notes", "harmed", *keys)) for result in figures(report)]


def test_a_check_and_an_error(release):
    assert load("check") == release.suite.checks[-1]
    expected = without(release.suite.evaluate(release.table), "tables")
    assert without(load("error").report, "tables") == approximately(expected)


@later_releases
def test_a_suite_a_report_and_a_result(release):
    report = release.suite.evaluate(release.table)
    assert load("suite") == release.suite
    assert without(load("report")) == approximately(without(report))
    assert load("report").about == {"model": "v12"}
    assert load("result").groups == report.results[1].groups


@pytest.mark.parametrize("name", ["scan", "join"])
def test_files_are_read(release, name):
    suite = release.suite
    assert figures(suite.evaluate(load(name))) == figures(suite.evaluate(release.table))


def test_a_tally_adds_up_with_one_of_this_release(release):
    gap = release.errors.evaluate(release.table).results[0].observed.value
    report = release.errors.evaluate(load("tally") + release.errors.tally(release.table))
    assert (report.rows, report.results[0].observed.value) == (800, pytest.approx(gap))


@pytest.mark.parametrize("release", ["v1"], indirect=True)
def test_a_history_takes_a_new_night(release):
    history = load("history")
    history.add(release.errors.tally(release.table, partition="01-04-2026"))
    assert release.errors.evaluate(history.window(last=2)).rows == 800
    assert release.errors.evaluate(load("window")).rows == 800


@later_releases
def test_a_window_keeps_its_partitions(release):
    (then, _), (now, _) = (
        release.suite.evaluate(window).results
        for window in (load("window"), load("history").window(days=3, until="2026-03-31"))
    )
    assert [row["rows"] for row in then.tables["trend"]] == [400, None, 400, 400]
    assert (then.groups, then.tables["trend"]) == (now.groups, now.tables["trend"])


def test_the_results_of_analysis(release):
    now = release.objects()
    # A pickle keeps the sentences of its release, and lacks the figures that came later.
    for name in ("cutoffs", "sweep"):
        assert str(load(name)).replace("tolerance", "limit") == str(now[name])
    for name, kept in (("feasibility", ("status", "upper")), ("recommendation", ("criterion",))):
        assert attrgetter(*kept)(load(name)) == attrgetter(*kept)(now[name])
    then, anew = (each.to_polars()[:, :7] for each in (load("frontier"), now["frontier"]))
    assert (then.equals(anew), "One cutoff" in str(load("frontier"))) == (True, True)
    # The bounds on means have widened since.
    then, anew = (
        re.sub(r" \([\d.]+ to [\d.]+\)", "", str(each)) for each in (load("audit"), now["audit"])
    )
    assert then.split() == anew.split()
    assert all("<table" in load("audit").render(form) for form in ("html", "disclosure"))
    decisions = release.table.select(load("cutoffs").expression())
    assert decisions.equals(release.table.select(now["cutoffs"].expression()))


@later_releases
def test_a_diagnosis_and_a_sample_size(release):
    now = release.objects()
    assert load("diagnosis").to_polars().equals(now["diagnosis"].to_polars())
    assert "age" in load("diagnosis").render("markdown")
    assert load("sample_size").to_polars().columns == now["sample_size"].to_polars().columns


@later_releases
def test_the_files_of_other_tools(release):
    checks = fairchecks.pandera.checks(release.suite)
    assert load("pandera") == pa.DataFrameSchema.from_yaml("pandera.yaml").checks == checks
    stored = gx.ExpectationSuite(**json.loads(Path("gx_suite.json").read_text()))
    assert stored.expectations == fairchecks.gx.expectations(release.suite)
    assert contracts.load("contract.odcs.yaml").checks == release.suite.checks


def test_a_pickle_opens_in_a_program_that_has_imported_nothing(release):
    program = "import pickle, sys; [pickle.load(open(name, 'rb')) for name in sys.argv[1:]]"
    succeeds("-c", program, "window.pickle", "audit.pickle", "join.pickle")


@pytest.mark.parametrize("release", ["v3"], indirect=True)
def test_new_pickles_hold_the_stored_formats(release):
    objects = release.objects()
    for name, value in objects.items():
        for twin in (pickle.loads(pickle.dumps(value)), copy.copy(value), copy.deepcopy(value)):
            assert (type(twin), repr(twin)) == (type(value), repr(value)), name
    for name in ("suite", "check", "tally", "window", "report"):
        stored = pickle.dumps(objects[name])
        assert not re.findall(rb"fairchecks(?:\.\w+)*\._\w+|polars|numpy", stored), name
        assert pickle.loads(stored) == objects[name]
    window, twin = objects["window"], pickle.loads(pickle.dumps(objects["window"]))
    assert isinstance(twin, fc.Tally)
    assert release.suite.evaluate(twin) == release.suite.evaluate(window)

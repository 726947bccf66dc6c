"""A pickle of each public object, as version 1 wrote it, still loads and works."""

import copy
import pickle
import re
import runpy
import shutil
from pathlib import Path

import pytest

import fairchecks as fc
from tests.helpers import approximately, figures

FOLDER = Path(__file__).parent / "v1-objects"
MADE = runpy.run_path(FOLDER / "make.py")
SUITE, ERRORS, TABLE = MADE["SUITE"], MADE["ERRORS"], MADE["table"]()
pytestmark = pytest.mark.slow  # they hold arrays of NumPy 2, which NumPy 1 cannot unpickle


def load(name):
    return pickle.loads((FOLDER / f"{name}.pickle").read_bytes())


@pytest.fixture(autouse=True)
def _beside_their_files(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(FOLDER / "history", "history")
    TABLE.write_csv("people.csv", separator=";")
    TABLE.drop("g").write_csv("scores.csv")
    TABLE.select("id", "g").write_csv("groups.csv")


def test_a_check_and_an_error():
    assert load("check") == SUITE.checks[0]
    now = [result | {"tables": {}} for result in figures(SUITE.evaluate(TABLE))]
    assert [result | {"tables": {}} for result in figures(load("error").report)] == approximately(
        now
    )


@pytest.mark.parametrize("name", ["scan", "join"])
def test_files_are_read(name):
    assert figures(SUITE.evaluate(load(name))) == figures(SUITE.evaluate(TABLE))


def test_tallies_add_up_with_those_of_this_release():
    history, gap = load("history"), ERRORS.evaluate(TABLE).results[0].observed.value
    history.add(ERRORS.tally(TABLE, partition="01-04-2026"))
    for tally in (history.window(last=2), load("window"), load("tally") + ERRORS.tally(TABLE)):
        report = ERRORS.evaluate(tally)
        assert (report.rows, report.results[0].observed.value) == (800, pytest.approx(gap))


def test_the_results_of_analysis():
    now = MADE["objects"]()
    for name in ("cutoffs", "feasibility", "frontier", "recommendation", "sweep"):
        assert str(load(name)) == str(now[name])
    # The bounds on means have widened since.
    then, anew = (
        re.sub(r" \([\d.]+ to [\d.]+\)", "", str(each)) for each in (load("audit"), now["audit"])
    )
    assert then == anew
    decide = load("cutoffs").expression()
    assert TABLE.select(decide).equals(TABLE.select(now["cutoffs"].expression()))
    assert isinstance(load("window"), fc.Tally)


def test_a_new_pickle_names_no_module_that_could_move():
    made = MADE["objects"]() | {"suite": SUITE, "report": SUITE.evaluate(TABLE)}
    for name, value in made.items():
        stored = pickle.dumps(value)
        assert not re.findall(rb"fairchecks(?:\.\w+)*\._\w+", stored), name
        for twin in (pickle.loads(stored), copy.copy(value), copy.deepcopy(value)):
            assert (type(twin), repr(twin)) == (type(value), repr(value))

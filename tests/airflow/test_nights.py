"""Tallies, windows, joins, baselines and waivers under real Airflow, from dags/nights.py."""

import pytest

from tests.airflow import test_databases
from tests.airflow.tables import with_helpers
from tests.helpers import FAIR, FOUR_FIFTHS, UNFAIR


def fill(folder):
    keyed = UNFAIR.with_row_index("id")
    keyed.drop("g").write_csv(folder / "p.csv")
    keyed.drop("p").reverse().write_csv(folder / "g.csv")
    (folder / "dags/baseline.json").write_text(FOUR_FIFTHS.evaluate(FAIR).render("json"))
    return test_databases.fill(folder)


@pytest.fixture
def run(run_dags):
    return run_dags("nights", with_helpers("nights.py"), [("nights", {})], fill)[0]


def ratio(run, task):
    return run.xcoms[task]["results"][0]["observed"]["value"]


def test_mapped_tallies_give_no_verdict_and_their_sum_is_judged(run):
    assert run.states["parts[0]"] == run.states["parts[1]"] == "success"
    assert (run.outcome("sum"), ratio(run, "sum")) == (("failed", 1), pytest.approx(0.75))
    assert "'fair' is given twice" in run.error("twice")


def test_a_gate_adds_its_night_to_the_history_and_judges_the_window(run):
    assert (run.outcome("window"), ratio(run, "window")) == (("failed", 1), pytest.approx(0.75))
    assert "2025-12-30" in run.xcoms["window"]["notes"][1]
    assert "2025-12-31" in (run.folder / "window.html").read_text(encoding="utf-8")
    assert (run.states["history_alone"], ratio(run, "history_alone")) == ("success", 1)
    assert (run.states["function"], run.xcoms["function"]["rows"]) == ("success", 360)


def test_a_window_ends_with_the_runs_day_unless_another_is_given(run):
    assert (run.xcoms["run_day"]["as_of"], ratio(run, "run_day")) == ("2026-01-01", 0.5)
    assert (run.xcoms["chosen_day"]["as_of"], ratio(run, "chosen_day")) == ("2025-12-31", 1)
    assert run.outcome("blank_day") == ("failed", 1)
    assert "as_of must be a day" in run.error("blank_day")


def test_only_a_suite_with_time_needs_no_partition_for_its_history(run):
    assert (run.xcoms["by_day"]["rows"], ratio(run, "by_day")) == (240, pytest.approx(0.75))
    assert "Set partition, or set time" in run.error("no_id")


@pytest.mark.parametrize(("task", "spare"), [("joined", 0), ("sql_joined", 1200)])
def test_attributes_are_joined(run, task, spare):
    assert (run.outcome(task), ratio(run, task)) == (("failed", 1), 0.5)
    assert run.xcoms[task]["tables"]["joins"][0]["spare"] == spare


def test_a_baseline_and_a_waiver_have_their_effect(run):
    assert "in the baseline" in run.error("worse")
    assert run.states["waived"] == "success"
    assert run.xcoms["waived"]["results"][0]["verdict"] == "fail"
    assert run.outcome("waived_empty") == ("failed", 1)

"""on_block="skip" under real Airflow. The tasks are in dags/skips.py."""

import json

import pytest

from tests.airflow.tables import with_helpers, write_tables

NAMES = ["blocked", "broken", "failed_beside", "watched"]


@pytest.fixture
def runs(run_dags):
    wanted = [(name, {}) for name in NAMES]
    done = run_dags("skips", with_helpers("skips.py"), wanted, write_tables)
    return dict(zip(NAMES, done, strict=True))


def test_a_blocked_gate_is_skipped_keeps_its_report_and_emits_no_asset_event(runs):
    run = runs["blocked"]
    assert (run.state, run.outcome("gate")) == ("success", ("skipped", 1))
    assert run.xcoms["gate"]["passed"] is False
    assert json.loads((run.folder / "report.json").read_text())["passed"] is False
    assert run.asset_events() == set()


def test_no_trigger_rule_lets_a_downstream_task_run(runs):
    states = {name: state for name, state in runs["blocked"].states.items() if "child_" in name}
    assert list(states.values()) == ["skipped"] * 12, states


@pytest.mark.parametrize(("name", "copies"), [("mapped", 2), ("late", 1)])
def test_mapped_tasks_are_skipped_whether_or_not_they_are_expanded(runs, name, copies):
    states = [state for task, state in runs["blocked"].states.items() if task.startswith(name)]
    assert len(states) >= copies
    assert set(states) == {"skipped"}


def test_a_teardown_runs_but_what_follows_it_does_not(runs):
    states = runs["blocked"].states
    assert (states["teardown"], states["after_teardown"]) == ("success", "skipped")


def test_too_few_rows_skip_and_a_fair_table_is_published(runs):
    run = runs["blocked"]
    assert run.xcoms["few_rows"]["results"][0]["reason"] == "too_few_rows"
    assert (run.states["few_rows"], run.states["publish_fair"]) == ("skipped", "success")


def test_in_a_mapped_group_only_the_unfair_batch_is_held_back(runs):
    states = runs["blocked"].states
    assert (states["each.publish[0]"], states["each.publish[1]"]) == ("success", "skipped")


@pytest.mark.parametrize(
    "name", ["no_file", "no_column", "bad_suite", "empty", "absent_group", "unwritable"]
)
def test_a_broken_run_fails_and_is_not_skipped(runs, name):
    run = runs["broken"]
    assert (run.state, run.outcome(name)) == ("failed", ("failed", 1))
    assert run.states[f"publish_{name}"] == "upstream_failed"


def test_a_skip_does_not_hide_the_failure_of_another_branch(runs):
    run = runs["failed_beside"]
    assert (run.states["gate"], run.states["publish"]) == ("skipped", "upstream_failed")
    assert run.state == "failed"


def test_a_task_that_watches_for_failures_still_runs(runs):
    assert runs["watched"].states == {"gate": "skipped", "failing": "failed", "alert": "success"}

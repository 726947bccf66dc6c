"""@task.fairness_check under real Airflow. The tasks are in dags/decorated.py."""

import json

import pytest

from tests.airflow.tables import PRIVATE, with_helpers, write_tables


def fill(folder):
    write_tables(folder)
    (folder / "old.json").write_text('{"passed": true}')


@pytest.fixture
def run(run_dags):
    return run_dags("decorated", with_helpers("decorated.py"), [("decorated", {})], fill)[0]


def test_only_the_fair_table_is_published(run):
    assert run.states["publish_fair"] == "success"
    assert run.states["publish_unfair"] == "upstream_failed"
    assert json.loads((run.folder / "unfair.json").read_text())["passed"] is False


@pytest.mark.parametrize("name", ["unfair", "lazy", "arrow", "mapped[1]"])
def test_the_returned_table_is_gated(run, name):
    assert run.outcome(name) == ("failed", 1)
    assert run.xcoms[name]["results"][0]["observed"]["value"] == 0.5


@pytest.mark.parametrize("name", ["fair", "mapped[0]", "contract"])
def test_the_output_is_the_report(run, name):
    assert (run.states[name], run.xcoms[name]["passed"]) == ("success", True)


def test_about_is_rendered_into_the_report_and_a_blank_entry_is_refused(run):
    assert run.xcoms["fair"]["about"] == {"model": "v12", "day": "2026-01-01"}
    assert run.outcome("blank_about") == ("failed", 1)
    assert "'model' in about must be text" in run.error("blank_about")


def test_no_row_reaches_the_log_or_an_xcom(run):
    assert "Nothing blocks" in run.log
    assert PRIVATE not in run.log + json.dumps(run.xcoms)


@pytest.mark.parametrize(
    ("name", "words"), [("returns_none", "returned None"), ("returns_true", "is not a table")]
)
def test_a_function_that_returns_no_table_fails(run, name, words):
    assert run.outcome(name) == ("failed", 1)
    assert words in run.error(name)


def test_an_error_in_the_function_retries_and_leaves_no_old_report(run):
    assert run.outcome("flaky") == ("success", 2)
    assert run.outcome("crashes") == ("failed", 2)
    assert not (run.folder / "old.json").exists()

"""FairnessCheckOperator under real Airflow. The tasks are in dags/files.py."""

import json

import polars as pl
import pytest

from tests.airflow.tables import PRIVATE, with_helpers, write_tables
from tests.helpers import FAIR, FOUR_FIFTHS, UNFAIR, figures, selections

STALE = ["no_suite_file", "no_file", "no_column", "bad_template"]


def fill(folder):
    write_tables(folder)
    FAIR.write_csv(folder / "piped.txt", separator="|")
    (folder / "suite.json").write_text(json.dumps(FOUR_FIFTHS.to_dict()))
    groups = {f"large{n}": (5, 10) for n in range(3000)} | {f"small{n}": (1, 2) for n in range(900)}
    selections(**groups, **{"worst\0": (1, 10)}).write_parquet(folder / "many.parquet")
    (folder / "old").mkdir()
    (folder / "baseline.json").write_text(FOUR_FIFTHS.evaluate(FAIR).render("json"))
    FAIR.write_ndjson(folder / "old/table.json")
    for name in STALE:
        (folder / "old" / f"{name}.json").write_text('{"passed": true}')


@pytest.fixture
def run(run_dags):
    return run_dags("files", with_helpers("files.py"), [("files", {})], fill)[0]


def test_a_fair_table_is_published(run):
    assert run.states["fair"] == run.states["publish_fair"] == "success"
    assert run.xcoms["fair"]["passed"] is True


def test_an_unfair_table_fails_with_no_retry_and_is_not_published(run):
    assert run.outcome("unfair") == ("failed", 1)
    assert run.states["publish_unfair"] == "upstream_failed"
    assert "Blocked by 1 of 1 check" in run.error("unfair")
    assert run.asset_events() == {"fair"}


@pytest.mark.parametrize(("name", "table"), [("fair", FAIR), ("unfair", UNFAIR)])
def test_the_xcom_and_the_file_hold_the_same_report_as_python_gives(run, name, table):
    stored = json.loads((run.folder / "reports/2026-01-01" / f"{name}.json").read_text())
    (expected,) = figures(FOUR_FIFTHS.evaluate(table))
    assert stored["results"][0].items() >= expected.items()
    stored["results"][0] |= {"groups_omitted": 0, "excluded_omitted": 0}
    assert run.xcoms[name] == stored


def test_a_warning_is_logged_and_does_not_block(run):
    assert run.states["warning"] == "success"
    assert "FAIL (not blocking): only-a-warning" in run.log


def test_an_empty_table_fails_and_its_report_is_strict_json(run):
    assert run.outcome("empty") == ("failed", 1)
    (result,) = run.xcoms["empty"]["results"]
    assert (result["reason"], result["observed"]["value"]) == ("empty_table", None)


def test_thousands_of_groups_give_a_small_xcom_and_a_whole_file(run):
    (result,) = run.xcoms["many_groups"]["results"]
    assert len(json.dumps(result)) < 25_000
    assert (len(result["groups"]), result["groups_omitted"]) == (50, 2951)
    assert (len(result["excluded"]), result["excluded_omitted"]) == (50, 850)
    assert {"g": "worst\ufffd"} in [row["group"] for row in result["groups"]]
    (whole,) = json.loads((run.folder / "many.json").read_text())["results"]
    assert (len(whole["groups"]), len(whole["excluded"])) == (3001, 900)


def test_do_xcom_push_is_respected_and_the_suffix_sets_the_format(run):
    assert run.states["no_xcom"] == "failed"
    assert "no_xcom" not in run.xcoms
    assert "| --" in (run.folder / "report.md").read_text().replace(":", "")


def test_several_paths_make_one_table_and_a_path_object_is_rendered(run):
    assert run.xcoms["several"]["rows"] == 240


def test_read_options_reach_the_reader(run):
    assert (run.states["read_options"], run.xcoms["read_options"]["rows"]) == ("success", 120)


def test_each_copy_of_a_mapped_gate_has_its_own_verdict(run):
    assert (run.states["mapped[0]"], run.outcome("mapped[1]")) == ("success", ("failed", 1))


@pytest.mark.parametrize(
    "name", ["yaml_text", "mapping", "suite_object", "from_xcom", "contract_lenient"]
)
def test_each_form_of_suite_sets_the_limit(run, name):
    assert run.states[name] == "success"
    assert run.xcoms[name]["results"][0]["limit"] == {"min_ratio": 0.4}


def test_rendered_text_gets_the_type_of_its_option(run):
    check = run.xcoms["mapping"]["results"][0]["check"]
    assert (check["min_group_size"], check["exact_groups"], check["name"]) == (10, True, "01")


def test_the_text_of_a_suite_object_an_xcom_or_a_report_is_not_rendered(run):
    assert run.xcoms["read"] == {"name": "{{ 6 * 7 }}", "passed": True}
    assert run.xcoms["from_xcom"]["results"][0]["name"] == "{{ 6 * 7 }}"


def test_a_contract_blocks_by_the_rules_of_the_chosen_table(run):
    assert run.outcome("contract_strict") == ("failed", 1)
    assert run.xcoms["contract_strict"]["results"][0]["limit"] == {"min_ratio": 0.8}


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("contract_unchosen", "lenient"),
        ("unknown_read_option", "read_options has no 'sep'"),
        ("blank_limit", "min_ratio must be"),
        ("blank_path", "path must name one file or several, but it is empty"),
        ("no_suite_file", "absent.yaml"),
        ("no_file", "absent.parquet"),
        ("no_column", "no column 'sex'"),
        ("report_is_input", "is also an input"),
        ("report_is_table", "report_path must end in"),
    ],
)
def test_a_lasting_fault_fails_with_no_retry(run, name, words):
    assert run.outcome(name) == ("failed", 1)
    assert words in run.error(name)
    assert name not in run.xcoms


def test_a_passing_fault_in_reading_retries(run):
    assert run.outcome("passing_fault") == ("success", 2)


@pytest.mark.parametrize("name", STALE)
def test_a_run_with_no_verdict_leaves_no_old_report(run, name):
    assert run.states[name] == "failed"
    assert not (run.folder / "old" / f"{name}.json").exists()


def test_a_report_never_replaces_an_input(run):
    assert json.loads((run.folder / "suite.json").read_text()) == FOUR_FIFTHS.to_dict()
    assert pl.read_parquet(run.folder / "unfair.parquet").height == 120
    assert pl.read_ndjson(run.folder / "old/table.json").height == 120
    assert json.loads((run.folder / "baseline.json").read_text())["passed"]
    assert run.states["report_is_baseline"] == run.states["report_is_among_tables"] == "failed"


def test_a_report_that_cannot_be_written_retries_unless_the_verdict_blocks(run):
    assert run.outcome("unwritable_fair") == ("failed", 2)
    assert "unwritable_fair" not in run.xcoms
    assert run.outcome("unwritable_unfair") == ("failed", 1)
    assert run.xcoms["unwritable_unfair"]["passed"] is False


def test_no_row_reaches_the_log_or_an_xcom(run):
    assert "Blocked by" in run.log
    assert PRIVATE not in run.log + json.dumps(run.xcoms)


def test_a_rendered_list_in_a_filter_is_a_list_again(run):
    assert run.xcoms["listed"]["results"][0]["check"]["where"] == {"g": {"not": ["x", "y"]}}


def test_junit_holds_an_error_when_the_checks_cannot_run(run):
    assert "<error" in (run.folder / "error.xml").read_text()

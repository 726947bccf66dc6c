"""What happens while Airflow parses a DAG, in a new process."""

import json

import pytest

from tests.airflow.conftest import settings
from tests.helpers import python, succeeds

HEAVY = ["polars", "pyarrow", "numpy", "scipy", "pandas", "narwhals", "sqlglot", "ruamel.yaml"]

OTHER_RENDERING = """
from unittest.mock import patch
from airflow.sdk import BaseOperator

with patch.object(BaseOperator, "render_template_fields"):
    try:
        from fairchecks.airflow import FairnessCheckOperator
    except ImportError as error:
        seen["other rendering"] = str(error)
"""

PARSE = """
from airflow.sdk import DAG, task
from fairchecks.airflow import FairnessCheckOperator, SQLFairnessCheckOperator

opened = []
sys.addaudithook(lambda event, args: event == "open" and opened.append(str(args[0])))
with DAG("parsed") as dag:
    FairnessCheckOperator(task_id="a", path="mine.parquet", suite="mine.yaml")
    SQLFairnessCheckOperator(task_id="b", conn_id="absent", sql="mine.sql", contract="mine.yaml")
    task.fairness_check(task_id="c", suite={"checks": []})(lambda: None)()
dag.resolve_template_files()
fields = [dag.get_task("a").suite, dag.get_task("b").sql]
extensions = [ext for each in dag.tasks for ext in each.template_ext]
seen["parsing"] = [sorted(sys.modules), [*opened], fields, extensions]
"""

MISTAKES = """
from fairchecks import SpecError
from fairchecks.airflow import FairnessTallyOperator as Tally
from fairchecks.airflow import FairnessCheckOperator as Files, SQLFairnessCheckOperator as SQL

def error(operator, **options):
    try:
        operator(task_id="gate", **options)
    except SpecError as error:
        return str(error)

seen["mistakes"] = [
    error(Files, path="a"),
    error(Files, path="a", suite="s", contract="c"),
    error(Files, path="a", suite="s", contract_table="t"),
    error(Files, path="a", suite="s", on_block="warn"),
    error(Files, path="a", suite="s", report_url="http://127.0.0.1"),
    error(SQL, suite="s"),
    error(SQL, suite="s", table="t", sql="q"),
    error(Files, suite="s", history="h", last=7, read_options={"separator": ";"}),
    error(Tally, path="a", suite="s", history="h", partition=1, on_block="skip"),
]
"""

PROVIDERS = """
from airflow.providers_manager import ProvidersManager
seen["providers"] = [*ProvidersManager().providers]
"""

SECRETS = """
from importlib import import_module
from airflow.sdk import DAG
from fairchecks.airflow import FairnessCheckOperator as Files

options = {"storage_options": {"account_name": "lake", "account_key": "{{ made }}"}}
joined = {"path": "b", "on": "id", "read_options": {"storage_options": {"key": "another-key"}}}
with DAG("masked"):
    gate = Files(task_id="a", path="a", suite="s", read_options=options, join=joined)
gate.render_template_fields({"made": "a-key-of-the-account"})
try:
    masker = import_module("airflow.sdk._shared.secrets_masker")
except ImportError:
    masker = import_module("airflow.sdk.execution_time.secrets_masker")
seen["fields"] = masker.redact(f"{gate.read_options} {gate.join}")
"""


RUN_DAYS = """
import pendulum
from airflow.timetables.base import TimeRestriction
from airflow.timetables.interval import CronDataIntervalTimetable as Interval
from airflow.timetables.trigger import CronTriggerTimetable as Trigger
from airflow.sdk import DAG
from fairchecks.airflow._worker import interval_of_run

def day(timetable, interval, logical_date):
    ends = {"data_interval_start": interval.start, "data_interval_end": interval.end}
    dag = DAG("days", schedule=timetable)
    return str(interval_of_run(ends | {"logical_date": logical_date}, dag).last.date())

def first_run(timetable):
    restriction = TimeRestriction(pendulum.datetime(2026, 3, 1), None, catchup=True)
    run = timetable.next_dagrun_info(last_automated_data_interval=None, restriction=restriction)
    return day(timetable, run.data_interval, run.logical_date)

daily, noon = Interval("@daily", timezone="UTC"), pendulum.datetime(2026, 3, 2, 12)
seen["days"] = {
    "daily": first_run(daily),
    "monthly": first_run(Interval("@monthly", timezone="UTC")),
    "in Tokyo": first_run(Interval("@daily", timezone="Asia/Tokyo")),
    "in New York": first_run(Interval("@daily", timezone="America/New_York")),
    "trigger": first_run(Trigger("@daily", timezone="UTC")),
    "by hand": day(daily, daily.infer_manual_data_interval(run_after=noon), noon),
    "no date": interval_of_run({}, DAG("days")),
}
"""


@pytest.fixture(scope="module")
def seen(needs_airflow, tmp_path_factory):
    """What the scripts above find. They share a process, since Airflow is slow to import."""
    scripts = [OTHER_RENDERING, PARSE, MISTAKES, PROVIDERS, SECRETS, RUN_DAYS]
    code = "\n".join(["import json, sys", "seen = {}", *scripts, "print(json.dumps(seen))"])
    printed = succeeds("-c", code, env=settings(tmp_path_factory.mktemp("home")))
    return json.loads(printed.splitlines()[-1])


def test_parsing_imports_nothing_heavy_and_reads_no_file(seen):
    modules, opened, fields, extensions = seen["parsing"]
    assert [name for name in (*HEAVY, "fairchecks._suite") if name in modules] == []
    assert [path for path in opened if "mine." in path] == []
    assert (fields, extensions) == (["mine.yaml", "mine.sql"], [])


def test_wrong_arguments_are_refused_while_parsing(seen):
    *errors, of_a_tally = seen["mistakes"]
    assert "on_block" in of_a_tally
    assert errors == [
        *["A fairness check takes either suite or contract. Set exactly one."] * 2,
        "contract_table chooses a table of a contract. Set contract too.",
        "on_block must be 'fail' or 'skip', not 'warn'.",
        "report_url is where a browser finds report_path. Set report_path too.",
        *["A SQL fairness check takes either table or sql. Set exactly one."] * 2,
        "read_options are for the files in path. Set path, or remove them.",
    ]


def test_a_runs_day_is_the_last_that_it_covers(seen):
    assert seen["days"] == {
        "daily": "2026-03-01",
        "monthly": "2026-03-31",
        "in Tokyo": "2026-03-02",  # from 15:00 UTC on 1 March to 15:00 on the next day
        "in New York": "2026-03-01",
        "trigger": "2026-03-01",
        "by hand": "2026-03-01",  # as for the scheduled run of the same interval
        "no date": None,
    }


def test_airflow_lists_the_provider(seen):
    assert "fairchecks" in seen["providers"]


def test_provider_discovery_does_not_import_airflow_in_a_circle():
    code = "import sys, fairchecks.airflow._provider; print('airflow' in sys.modules)"
    assert succeeds("-c", code) == "False\n"


def test_an_airflow_that_renders_by_another_method_is_refused(seen):
    assert "would leave an earlier report in place" in seen["other rendering"]


def test_without_airflow_the_error_names_the_extra():
    code = "import sys; sys.modules['airflow'] = None\n"
    run = python("-c", f"{code}from fairchecks.airflow import FairnessCheckOperator")
    assert "pip install 'fairchecks[airflow]'" in run.stderr


@pytest.mark.newest
def test_the_credentials_in_templated_fields_are_masked(seen):
    shown = seen["fields"]
    assert ("lake" in shown, "-key" in shown, shown.count("***")) == (True, False, 2)

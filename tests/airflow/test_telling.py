"""What a gate tells callbacks, Airflow's interface and OpenLineage. See dags/telling.py."""

import json
from importlib import metadata

import pytest

from tests.airflow.tables import with_helpers, write_tables
from tests.helpers import UNFAIR


@pytest.fixture
def run(run_dags, postgres):
    psycopg = pytest.importorskip("psycopg")
    for provider in ("openlineage", "postgres"):
        try:
            metadata.version(f"apache-airflow-providers-{provider}")
        except metadata.PackageNotFoundError:
            pytest.skip(f"Airflow's {provider} provider is not installed")

    def fill(folder):
        write_tables(folder)
        with psycopg.connect(postgres) as connection:
            connection.execute(
                "CREATE SCHEMA telling; CREATE TABLE telling.decisions (g text, p int)"
            )
            connection.cursor().executemany(
                "INSERT INTO telling.decisions VALUES (%s, %s)", UNFAIR.rows()
            )
        transport = {"type": "file", "log_file_path": str(folder / "events.json"), "append": True}
        return {
            "AIRFLOW_CONN_LOANS": postgres.replace("postgresql:", "postgres:"),
            "AIRFLOW__API__BASE_URL": "http://127.0.0.1:8080/",
            "AIRFLOW__OPENLINEAGE__TRANSPORT": json.dumps(transport),
            "AIRFLOW__OPENLINEAGE__EXECUTION_TIMEOUT": "300",
            "OPENLINEAGE_DISABLED": "false",
        }

    (done,) = run_dags("telling", with_helpers("telling.py"), [("telling", {})], fill)
    return done


def test_a_callback_tells_an_unfair_table_from_a_wrong_suite_and_has_the_report(run):
    assert {path.stem: json.loads(path.read_text()) for path in run.folder.glob("*.told")} == {
        "fair": [None, "pass"],
        "unfair": ["FairnessError", "fail"],
        "table": ["FairnessError", "fail"],
        "wrong_suite": ["SpecError", None],
        "wrong_url": ["SpecError", None],
        "wrong_table": ["DataError", None],
        "function": ["KeyError", None],
    }


def test_a_task_links_to_its_report_if_it_has_one(run):
    links = run.links
    assert links["fair"] == "http://127.0.0.1/telling"
    assert links["unfair"].startswith("http://127.0.0.1:8080/dags/telling/runs/manual__")
    assert links["unfair"].endswith("/tasks/unfair/xcom")
    assert not links.get("wrong_suite")
    assert not links.get("wrong_url")


def last_event(run, task):
    events = map(json.loads, (run.folder / "events.json").read_text().splitlines())
    (event,) = (
        e for e in events if e["job"]["name"] == f"telling.{task}" and e["eventType"] != "START"
    )
    return event


def assertions(dataset):
    found = dataset["facets"]["dataQualityAssertions"]["assertions"]
    return [(each["assertion"], each["success"]) for each in found]


@pytest.mark.parametrize(("task", "kind"), [("fair", "COMPLETE"), ("unfair", "FAIL")])
def test_the_verdict_on_a_file_reaches_openlineage(run, task, kind):
    event = last_event(run, task)
    (dataset,) = event["inputs"]
    assert (event["eventType"], dataset["name"]) == (kind, str(run.folder / f"{task}.parquet"))
    assert assertions(dataset) == [("demographic_parity", task == "fair")]
    assert [each["name"] for each in event["outputs"]] == ["/loans/judged"] * (task == "fair")


@pytest.mark.newest
def test_the_verdict_on_a_table_reaches_openlineage(run):
    (dataset,) = last_event(run, "table")["inputs"]
    assert dataset["name"] == "postgres.telling.decisions"
    assert assertions(dataset) == [("demographic_parity", False)]
    (found,) = dataset["facets"]["dataQualityAssertions"]["assertions"]
    assert (found["severity"], found["expected"], found["actual"]) == (
        "error",
        "at least 0.8",
        "0.500",
    )

"""The sample DAGs, and the DAGs in the docs, under real Airflow."""

import json
import re
import sqlite3
from contextlib import closing
from importlib.util import find_spec

import pytest

from tests.helpers import FAIR, ROOT, UNFAIR

SAMPLES = [path for path in (ROOT / "sample_pipelines/airflow").iterdir() if path.is_file()]


IN_DOCS = ["nightly", "warehouse", "scoring"]


def fill_from_docs(folder):
    page = (ROOT / "docs/integrations/airflow.md").read_text(encoding="utf-8")
    for title, body in re.findall(r'^```\w+ title="(.+?)"\n(.*?)^```', page, re.M | re.S):
        (folder / "dags" / title).write_text(body.replace('"/data/', '"data/'), encoding="utf-8")
    (folder / "data/decisions").mkdir(parents=True)
    with closing(sqlite3.connect(folder / "warehouse.db")) as database, database:
        database.execute("CREATE TABLE decisions (decided_on, sex, approved)")
        for day in range(1, 7):
            table, ds = FAIR if day % 2 else UNFAIR, f"2026-01-0{day}"
            database.executemany(f"INSERT INTO decisions VALUES ('{ds}', ?, ?)", table.rows())
            table = table.rename({"g": "sex", "p": "approved"})
            table.write_parquet(folder / f"data/decisions/{ds}.parquet")
    warehouse = {"conn_type": "sqlite", "host": str(folder / "warehouse.db")}
    return {"AIRFLOW_CONN_WAREHOUSE": json.dumps(warehouse)}


@pytest.fixture
def runs(run_dags):
    """For each DAG, a run on a fair batch and then one on an unfair batch."""
    names = [
        *IN_DOCS,
        "loans_operator",
        *["loans_checkpoint"] * bool(find_spec("great_expectations")),
    ]
    wanted = [
        (name, {} if name in IN_DOCS else {"folder": name, "uses_postcode": unfair})
        for name in names
        for unfair in (False, True)
    ]
    done = run_dags("samples", SAMPLES, wanted, fill_from_docs)
    return {name: done[2 * at : 2 * at + 2] for at, name in enumerate(names)}


@pytest.mark.parametrize(
    ("name", "fair_day", "words"),
    [
        ("loans_operator", "2026-01-07", "Blocked by 2 of 2 checks"),
        ("loans_checkpoint", "2026-01-09", "Checkpoint failed: expect_equal_opportunity"),
    ],
)
def test_a_sample_publishes_the_fair_batch_and_not_the_unfair_one(runs, name, fair_day, words):
    if name not in runs:
        pytest.skip("great_expectations is not installed")
    fair, unfair = runs[name]
    assert fair.states == {"score": "success", "gate": "success", "publish": "success"}
    assert unfair.states == {"score": "success", "gate": "failed", "publish": "upstream_failed"}
    assert unfair.tries["gate"] == 1
    assert words in unfair.log
    assert [path.stem for path in (fair.folder / name / "published").iterdir()] == [fair_day]


@pytest.mark.parametrize("name", IN_DOCS)
def test_a_dag_in_the_docs_passes_a_fair_day_and_stops_an_unfair_one(runs, name):
    assert [run.states["gate"] for run in runs[name]] == ["success", "failed"]
    assert [run.xcoms["gate"]["passed"] for run in runs[name]] == [True, False]

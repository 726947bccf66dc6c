"""The sample DAGs, and the DAGs in the docs, under real Airflow."""

import json
import re
import sqlite3
from contextlib import closing
from importlib.util import find_spec

import pytest

from tests.helpers import FAIR, ROOT, UNFAIR

SAMPLES = [path for path in (ROOT / "sample_pipelines/airflow").iterdir() if path.is_file()]


@pytest.mark.parametrize("name", ["loans_operator", "loans_checkpoint"])
def test_a_sample_publishes_the_fair_batch_and_not_the_unfair_one(run_dags, name):
    if name == "loans_checkpoint" and not find_spec("great_expectations"):
        pytest.skip("great_expectations is not installed")
    wanted = [(name, {"folder": "loans", "uses_postcode": each}) for each in (False, True)]
    fair, unfair = run_dags(name, SAMPLES, wanted)
    assert fair.states == {"score": "success", "gate": "success", "publish": "success"}
    assert unfair.states == {"score": "success", "gate": "failed", "publish": "upstream_failed"}
    assert unfair.tries["gate"] == 1
    assert re.search("(Blocked by 2 of 2|Checkpoint failed: expect_equal_opportunity)", unfair.log)
    published = [path.name for path in (fair.folder / "loans/published").iterdir()]
    assert published == ["2026-01-01.parquet"]


def fill_from_docs(folder):
    page = (ROOT / "docs/airflow.md").read_text(encoding="utf-8")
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


def test_the_dags_in_the_docs_pass_a_fair_day_and_stop_an_unfair_one(run_dags):
    wanted = [(name, {}) for name in ("nightly", "warehouse", "scoring") for _ in range(2)]
    runs = run_dags("docs", [], wanted, fill_from_docs)
    assert [run.states["gate"] for run in runs] == ["success", "failed"] * 3
    assert [run.xcoms["gate"]["passed"] for run in runs] == [True, False] * 3

"""The sample DAGs, and the DAGs in the docs, under real Airflow."""

import datetime as dt
import json
import re
import sqlite3
import threading
from contextlib import closing
from http.server import BaseHTTPRequestHandler, HTTPServer
from importlib.util import find_spec

import polars as pl
import pytest

from tests.airflow.test_databases import connections
from tests.helpers import FAIR, ROOT, selections

SAMPLES = [path for path in (ROOT / "sample_pipelines/airflow").iterdir() if path.is_file()]


# The DAGs in the docs run on 1 to 6 January: each before the model turns unfair, and then after.
# Run by hand, as here, the nightly one has the data interval of the day before.
IN_DOCS = {"others": ["loans", "cards"], "nightly": ["gate"], "alerts": ["gate"]}
DOC_RUNS = [*IN_DOCS, *IN_DOCS]
SAMPLE_RUNS = [
    (name, uses_postcode)
    for name in ["loans_operator", *["loans_checkpoint"] * bool(find_spec("great_expectations"))]
    for uses_postcode in (False, True)
]


def write_data(folder):
    """The labels of the first runs' last 30 days have not come."""
    end, first_unfair = dt.date(2026, 1, 6), dt.date(2026, 1, 4)
    days = [end - dt.timedelta(ago) for ago in range(60)]
    loans = pl.concat(
        (FAIR if day < first_unfair else selections(a=(240, 400), b=(20, 400))).select(
            sex="g", approved="p", decided_on=day, product=pl.lit("card")
        )
        for day in days
    ).with_row_index("application")
    outcomes = loans.filter(pl.col("decided_on") <= end - dt.timedelta(30))
    outcomes = outcomes.select("application", repaid=1)
    for name, table in {"decisions": loans, "outcomes": outcomes}.items():
        table.write_parquet(folder / f"data/{name}/part.parquet", mkdir=True)
    loans = loans.join(outcomes, on="application", how="left")
    loans.write_parquet(folder / "data/loans.parquet")
    with closing(sqlite3.connect(folder / "dwh.db")) as database, database:
        rows = loans.select(pl.col("decided_on").cast(str), "sex", "approved", "repaid").rows()
        database.execute("CREATE TABLE loans (decided_on, sex, approved, repaid)")
        database.executemany("INSERT INTO loans VALUES (?, ?, ?, ?)", rows)


class Inbox(BaseHTTPRequestHandler):
    def do_POST(self):
        with self.server.file.open("ab") as file:
            file.write(self.rfile.read(int(self.headers["Content-Length"])) + b"\n")
        self.send_response(204)
        self.end_headers()


@pytest.fixture
def runs(run_dags):
    """For each DAG, a run on fair days and then one on unfair days."""

    def fill(folder):
        page = (ROOT / "docs/integrations/airflow.md").read_text(encoding="utf-8")
        for title, body in re.findall(r'^```\w+ title="(.+?)"\n(.*?)^```', page, re.M | re.S):
            (folder / "dags" / title).write_text(body.replace('"/data/', '"data/'), "utf-8")
        write_data(folder)
        server.file = folder / "alerts.jsonl"
        return connections(
            dwh={"conn_type": "sqlite", "host": str(folder / "dwh.db")},
            alerts={"conn_type": "http", "host": "127.0.0.1", "port": server.server_port},
        )

    wanted = [(name, {}) for name in DOC_RUNS]
    wanted += [(name, {"folder": name, "uses_postcode": unfair}) for name, unfair in SAMPLE_RUNS]
    with HTTPServer(("127.0.0.1", 0), Inbox) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            done = run_dags("samples", SAMPLES, wanted, fill)
        finally:
            server.shutdown()
    by_name = {}
    for (name, _), run in zip(wanted, done, strict=True):
        by_name.setdefault(name, []).append(run)
    return by_name


@pytest.mark.parametrize(
    ("name", "fair_day", "words"),
    [
        ("loans_operator", "2026-01-06", "Blocked by 2 of 2 checks"),
        ("loans_checkpoint", "2026-01-08", "Checkpoint failed: expect_equal_opportunity"),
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
def test_a_dag_in_the_docs_judges_the_days_up_to_its_run(runs, name):
    for task in IN_DOCS[name]:
        assert [run.states[task] for run in runs[name]] == ["success", "failed"]
        reports = [run.xcoms[task] for run in runs[name]]
        first = 0 if name == "nightly" else 1
        days = [f"2026-01-0{at}" for at, dag in enumerate(DOC_RUNS, first) if dag == name]
        assert [report["as_of"] for report in reports] == days
        assert [result["verdict"] for result in reports[1]["results"]] == ["fail", "pass"]


def test_airflows_own_notifier_sends_the_gates_message(runs):
    (alert,) = (runs["alerts"][0].folder / "alerts.jsonl").read_text().splitlines()
    assert json.loads(alert)["text"].startswith("Blocked by 1 of 2 checks")

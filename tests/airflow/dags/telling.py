"""Gates that tell others of their verdict: callbacks, a link and OpenLineage."""

import json
from pathlib import Path

from airflow.sdk import Asset, task
from shared import new_dag, suite

from fairchecks.airflow import FairnessCheckOperator, SQLFairnessCheckOperator

HOME = Path(__file__).parent.parent


def tell(context):
    gate = context["task"]
    error = None if gate.error is None else type(gate.error).__name__
    verdict = None if gate.report is None else gate.report.results[0].verdict
    (HOME / f"{gate.task_id}.told").write_text(json.dumps([error, verdict]))


def gate(name, table="unfair", **options):
    options = {"path": str(HOME / f"{table}.parquet"), "suite": "suite.yaml"} | options
    return FairnessCheckOperator(task_id=name, **options)


@task.fairness_check(suite="suite.yaml")
def function():
    raise KeyError("lost")


CALLBACKS = {f"on_{state}_callback": tell for state in ("success", "failure")}

with new_dag("telling", default_args=CALLBACKS | {"retries": 0}):
    page = {
        "report_path": str(HOME / "fair.html"),
        "report_url": "http://127.0.0.1/{{ dag.dag_id }}",
    }
    gate("fair", "fair", outlets=[Asset("file:///loans/judged")], **page)
    gate("unfair")
    gate("wrong_suite", suite=suite(min_ratio=80))
    gate("wrong_table", suite=suite(by="sex"))
    gate("wrong_url", **page | {"report_path": str(HOME / "x.html"), "report_url": "javascript:x"})
    function()
    SQLFairnessCheckOperator(
        task_id="table", conn_id="loans", table="telling.decisions", suite="suite.yaml"
    )

from pathlib import Path

from airflow.sdk import task
from shared import Step, new_dag, suite


@task.fairness_check(suite=suite(min_ratio="{{ params.ratio }}"))
def gate(batch, library="polars", ds=None) -> dict:
    import polars as pl

    assert ds == "2026-01-01"
    table = pl.read_parquet(f"{batch}.parquet")
    return {"polars": table, "lazy": table.lazy(), "arrow": table.to_arrow()}[library]


@task.fairness_check(suite="suite.yaml")
def returns(value):
    return value


@task.fairness_check(suite="suite.yaml")
def flaky():
    import fairchecks as fc

    if not Path("tried").exists():
        Path("tried").touch()
        raise ConnectionResetError
    return fc.scan("fair.parquet")


@task.fairness_check(suite="suite.yaml", report_path="old.json", on_block="skip")
def crashes():
    raise KeyError("model")


with new_dag("decorated", params={"ratio": 0.8, "batch": "fair"}):
    fair = gate.override(task_id="fair", about={"model": "v12", "day": "{{ ds }}"})
    fair("{{ params.batch }}") >> Step(task_id="publish_fair")
    gate.override(task_id="blank_about", about={"model": "{{ '' }}"})("fair")
    unfair = gate.override(task_id="unfair", report_path="unfair.json")("unfair")
    unfair >> Step(task_id="publish_unfair")
    gate.override(task_id="lazy")("unfair", "lazy")
    gate.override(task_id="arrow")("unfair", "arrow")
    gate.override(task_id="mapped").expand(batch=["fair", "unfair"])
    contract = {"suite": None, "contract": "contract.odcs.yaml", "contract_table": "lenient"}
    gate.override(task_id="contract", **contract)("unfair")
    returns.override(task_id="returns_none")(None)
    returns.override(task_id="returns_true")(True)
    flaky()
    crashes()

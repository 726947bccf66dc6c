from airflow.sdk import task
from shared import new_dag, suite

from fairchecks.airflow import (
    FairnessCheckOperator,
    FairnessTallyOperator,
    SQLFairnessCheckOperator,
    SQLFairnessTallyOperator,
)

WAIVER = {"owner": "risk team", "reason": "Retraining", "expires": "2999-01-01"}


@task.fairness_check(
    suite="suite.yaml", history="history", partition="{{ ds }}T12", last=9, trigger_rule="all_done"
)
def function():
    import polars as pl

    return pl.scan_parquet("fair.parquet")


def gate(name, **options):
    return FairnessCheckOperator(task_id=name, **{"suite": "suite.yaml"} | options)


with new_dag("nights", params={"days": 3, "ceiling": 0.5}, default_args={"conn_id": "loans"}):
    parts = FairnessTallyOperator.partial(task_id="parts", suite="suite.yaml").expand_kwargs(
        [
            {"path": f"{name}.parquet", "partition": name, "tally_path": f"tallies/{name}.json"}
            for name in ("fair", "unfair")
        ]
    )
    gate("sum", tallies=parts.output)
    parts >> gate("twice", tallies=["tallies/fair.json"] * 2)

    earlier = SQLFairnessTallyOperator(
        task_id="earlier",
        table="decisions",
        partition_clause="day = '2025-12-31'",
        suite="suite.yaml",
        partition="2025-12-31",
        history="history",
    )
    tonight = {"history": "history", "partition": "{{ ds }}", "days": "{{ params.days }}"}
    window = gate("window", path="unfair.parquet", report_path="window.html", **tonight)
    earlier >> window >> function()
    earlier >> gate("history_alone", history="history", last=1, until=earlier.output)

    gate("joined", path="p.csv", join={"path": "g.csv", "on": "id"})
    people = {"sql": "SELECT rowid AS id, g FROM decisions", "on": "id"}
    SQLFairnessCheckOperator(
        task_id="sql_joined",
        sql="SELECT rowid AS id, p FROM decisions WHERE day = '{{ ds }}'",
        join=[people],
        suite="suite.yaml",
    )
    no_worse = suite(min_ratio=0.1, max_worsening=0.05)
    gate("worse", path="unfair.parquet", suite=no_worse, baseline="baseline.json")
    dated = suite(time="day", window_days="{{ 1 }}")
    for name, as_of in {"run_day": None, "chosen_day": "{{ macros.ds_add(ds, -1) }}"}.items():
        SQLFairnessCheckOperator(task_id=name, table="decisions", suite=dated, as_of=as_of)
    SQLFairnessCheckOperator(task_id="blank_day", table="decisions", suite=dated, as_of="{{ '' }}")
    days = SQLFairnessTallyOperator(task_id="days", table="decisions", suite=dated, history="days")
    gate("by_day", suite=suite(time="day", window_days=2), history="days", as_of=days.output)
    FairnessTallyOperator(task_id="no_id", path="fair.parquet", suite="suite.yaml", history="h")
    waived = suite(waivers=[WAIVER | {"min_ratio": "{{ params.ceiling }}"}])
    gate("waived", path="unfair.parquet", suite=waived)
    gate("waived_empty", path="empty.parquet", suite=waived)

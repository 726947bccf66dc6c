import json
from dataclasses import asdict
from pathlib import Path

from shared import Step, keep_error, new_dag, suite

from fairchecks.airflow import SQLFairnessCheckOperator

TONIGHT, LAST_NIGHT = "day = '{{ ds }}'", "day = '{{ macros.ds_add(ds, -1) }}'"


def gate(name, **options):
    if "sql" not in options:
        options.setdefault("table", "decisions")
    if "contract" not in options:
        options.setdefault("suite", "suite.yaml")
    return SQLFairnessCheckOperator(task_id=name, **options)


def keep_lineage(context):
    results = [asdict(each) for each in getattr(context["task"], "check_results", [])]
    Path("lineage.json").write_text(json.dumps(results))
    keep_error(context)


def mount(context):
    Path("unmounted").rename("mounted")


with new_dag("databases", default_args={"conn_id": "loans"}, params={"nothing": ""}):
    gate("fair", partition_clause=LAST_NIGHT) >> Step(task_id="publish_fair")
    options = {"report_path": "unfair.json", "on_failure_callback": keep_lineage}
    gate("unfair", partition_clause=TONIGHT, **options) >> Step(task_id="publish_unfair")
    gate("whole", table="main.decisions")
    gate("query", sql=f"SELECT g, p FROM decisions WHERE {TONIGHT}")
    gate("filtered", suite=suite(where={"day": {"at_least": "{{ ds }}"}}))
    gate("query_file", sql="tonight.sql")
    gate("query_partition", sql="SELECT * FROM decisions", partition_clause=TONIGHT)
    gate(
        "contract", partition_clause=TONIGHT, contract="contract.odcs.yaml", contract_table="strict"
    )
    gate("asked_to_retry", partition_clause=TONIGHT, retry_on_failure=True)
    skips = gate("skips", partition_clause=TONIGHT, on_block="skip")
    skips >> Step(task_id="publish_skips", trigger_rule="none_failed")

    gate("empty_partition", partition_clause="day = '1999-01-01'", on_block="skip")
    gate("blank_partition", partition_clause="{{ params.nothing }}")
    gate("no_column", suite=suite(by="sex"))
    gate("no_query_file", sql="absent.sql")
    gate("no_conn_id", conn_id=None)
    gate("comes_back", conn_id="away", partition_clause=LAST_NIGHT, on_retry_callback=mount)


with new_dag("postgres", default_args={"conn_id": "server"}):
    gate("fair", table="airflow_loans.decisions", partition_clause=LAST_NIGHT)
    gate("unfair", table="airflow_loans.decisions", partition_clause=TONIGHT)
    gate("lost", sql="SELECT * FROM airflow_loans.decisions WHERE airflow_loans.hang_up()")
    gate("refused", conn_id="refused", on_block="skip", report_path="old.json")
    gate("quotes_password", conn_id="quotes_password")

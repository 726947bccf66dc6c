"""Gates whose every path is a URL."""

from datetime import timedelta

from airflow.sdk import DAG, task

from fairchecks.airflow import FairnessCheckOperator, FairnessTallyOperator

LAKE, RETRY = "s3://lake/airflow", {"retries": 1, "retry_delay": timedelta(0)}

with DAG("storage", default_args=RETRY | {"suite": f"{LAKE}/suite.yaml"}):
    fair = {"path": f"{LAKE}/fair.parquet"}
    saved = FairnessTallyOperator(
        task_id="tally", **fair, partition="1", tally_path=f"{LAKE}/1.json", storage_conn_id="lake"
    )
    FairnessCheckOperator(task_id="sum", tallies=saved.output, storage_conn_id="{{ 'lake' }}")
    FairnessCheckOperator(task_id="missing", path=f"{LAKE}/absent.csv", storage_conn_id="lake")
    FairnessCheckOperator(task_id="no_connection", **fair, storage_conn_id="absent")
    FairnessCheckOperator(task_id="down", **fair, storage_conn_id="down")

    @task.fairness_check(storage_conn_id="lake", suite=f"{LAKE}/suite.yaml")
    def function():
        import fairchecks

        return fairchecks.scan(f"{LAKE}/delta")

    function()

"""An Airflow DAG whose tasks share no disk. It scores to S3, and judges a rolling window there.

It needs the `s3` extra, Airflow's Amazon provider, and a connection called `lake`.
"""

from airflow.sdk import DAG, ObjectStoragePath, task
from loan_tasks import DAY, LABEL_DELAY, NIGHTLY, decisions

from fairchecks.airflow import FairnessCheckOperator


@task
def score(day: str, params=None) -> str:
    """Stage the two days that have changed: tonight's, and the one whose labels have come."""
    url = f"{params['lake']}/staged/{day}.parquet"
    rows = decisions(day, [0, LABEL_DELAY], uses_postcode=params["uses_postcode"])
    with ObjectStoragePath(url, conn_id="lake").open("wb") as file:
        rows.write_parquet(file)
    return url


@task
def publish(url: str, day: str, params=None) -> None:
    """Have the store copy the object that was judged. The copy appears whole or not at all."""
    published = ObjectStoragePath(f"{params['lake']}/published/{day}.parquet", conn_id="lake")
    ObjectStoragePath(url, conn_id="lake").copy(published)


with DAG("loans_s3", schedule=NIGHTLY, params={"lake": "s3://lake/loans", "uses_postcode": False}):
    staged = score(DAY)
    gate = FairnessCheckOperator(
        task_id="gate",
        path=staged,
        suite="lending.yaml",
        storage_conn_id="lake",
        history="{{ params.lake }}/history",
        report_path="{{ params.lake }}/reports/" + DAY + ".json",
        retries=2,
    )
    gate >> publish(staged, DAY)

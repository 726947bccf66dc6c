"""An Airflow DAG that scores, gates with the operator, and publishes.

airflow dags test loans_operator --conf '{"uses_postcode": true}'
"""

from airflow.sdk import DAG
from loan_tasks import DAY, NIGHTLY, PARAMS, publish, score

from fairchecks.airflow import FairnessCheckOperator

with DAG("loans_operator", schedule=NIGHTLY, params=PARAMS):
    staged = score(DAY)
    gate = FairnessCheckOperator(
        task_id="gate",
        path=staged,
        suite="lending.yaml",
        report_path="{{ params.folder }}/reports/" + DAY + ".json",
        retries=2,
    )
    gate >> publish(staged)

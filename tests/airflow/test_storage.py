"""Tasks that share no disk, with credentials from a connection alone."""

import json
from importlib import metadata

import pytest

import fairchecks as fc
from tests.airflow.conftest import HERE
from tests.airflow.test_samples import SAMPLES
from tests.helpers import FAIR, FOUR_FIFTHS
from tests.stores import KEY, SECRET


def connection(endpoint):
    extra = {"endpoint_url": endpoint, "region_name": "us-east-1"}
    return json.dumps({"conn_type": "aws", "login": KEY, "password": SECRET, "extra": extra})


def test_a_window_on_s3_and_the_faults_of_a_store(run_dags, s3):
    try:
        metadata.version("apache-airflow-providers-amazon")
    except metadata.PackageNotFoundError:
        pytest.skip("Airflow's Amazon provider is not installed")

    def fill(folder):
        given = {"storage_options": s3.options}
        FOUR_FIFTHS.to_yaml("s3://lake/airflow/suite.yaml", **given)
        FOUR_FIFTHS.publish(FAIR, "s3://lake/airflow/fair.parquet", **given)
        FOUR_FIFTHS.publish(FAIR, "s3://lake/airflow/delta", format="delta", **given)
        return {
            "AIRFLOW_CONN_LAKE": connection(s3.endpoint),
            "AIRFLOW_CONN_DOWN": connection("http://127.0.0.1:1"),
        }

    wanted = [("loans_s3", {}), ("loans_s3", {"uses_postcode": True}), ("storage", {})]
    fair, unfair, others = run_dags("storage", [*SAMPLES, HERE / "dags/storage.py"], wanted, fill)
    assert (fair.state, unfair.outcome("gate")) == ("success", ("failed", 1))
    assert s3.files.find("lake/loans/published") == ["lake/loans/published/2025-12-31.parquet"]
    report = fc.Report.load("s3://lake/loans/reports/2026-01-01.json", storage_options=s3.options)
    assert (report.passed, report.rows) == (False, 100_000)

    assert [others.outcome(task) for task in ("tally", "sum", "function")] == [("success", 1)] * 3
    assert (others.outcome("missing"), others.outcome("down")) == (("failed", 1), ("failed", 2))
    assert others.states["no_connection"] == "failed"
    assert "`absent` isn't defined" in others.log
    assert SECRET not in others.log


LINEAGE = """
from airflow.sdk import DAG
from fairchecks.airflow import FairnessCheckOperator
from tests.helpers import FAIR, FOUR_FIFTHS

with DAG("told"):
    gate = FairnessCheckOperator(task_id="a", path="s3a://lake/t.parquet", suite="s")
gate.report = FOUR_FIFTHS.evaluate(FAIR)
(dataset,) = gate.get_openlineage_facets_on_complete(None).inputs
print(dataset.namespace, dataset.name)
"""


@pytest.mark.services
def test_lineage_spells_a_bucket_as_airflow_does(airflow_python):
    pytest.importorskip("openlineage.client")
    assert airflow_python(LINEAGE) == "s3://lake t.parquet"

"""An Airflow DAG that scores, gates with a Great Expectations Checkpoint, and publishes.

airflow dags test loans_checkpoint --conf '{"uses_postcode": true}'
"""

from pathlib import Path

from airflow.sdk import DAG, task
from loan_tasks import DAY, NIGHTLY, PARAMS, publish, score

try:
    from airflow.sdk.exceptions import AirflowFailException
except ImportError:  # before Airflow 3.2
    from airflow.exceptions import AirflowFailException


@task(retries=2)
def gate(path: str, day: str) -> None:
    # Imported here, because Airflow parses this file again and again, and GX takes seconds to load.
    import great_expectations as gx
    import polars as pl

    import fairchecks as fc
    import fairchecks.gx

    fairness = fairchecks.gx.expectations(
        fc.Suite.from_yaml(Path(__file__).parent / "lending.yaml")
    )
    complete = gx.expectations.ExpectColumnValuesToNotBeNull(column="race")

    context = gx.get_context(mode="ephemeral")
    suite = context.suites.add(gx.ExpectationSuite("lending", expectations=[complete, *fairness]))
    asset = context.data_sources.add_fairchecks_polars("polars").add_dataframe_asset("decisions")
    data = asset.add_batch_definition_whole_dataframe("nightly")
    definition = gx.ValidationDefinition(name="lending", data=data, suite=suite)
    definitions = [context.validation_definitions.add(definition)]
    checkpoint = context.checkpoints.add(
        gx.Checkpoint(name="gate", validation_definitions=definitions)
    )

    with fairchecks.gx.as_of(day):  # so that a backfill judges the right days
        result = checkpoint.run({"dataframe": pl.scan_parquet(path)})
    # A Checkpoint does not raise when it fails, so without this the task would succeed.
    if not result.success:
        (run,) = result.run_results.values()
        failed = [each.expectation_config.type for each in run.results if not each.success]
        raise AirflowFailException(f"The Checkpoint failed: {', '.join(failed)}.")


with DAG("loans_checkpoint", schedule=NIGHTLY, params=PARAMS):
    staged = score(DAY)
    gate(staged, DAY) >> publish(staged)

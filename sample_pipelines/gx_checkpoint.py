"""Run built-in and fairness expectations on a LazyFrame in a Checkpoint, and build Data Docs.

python sample_pipelines/gx_checkpoint.py FOLDER

The first run makes a GX project in FOLDER. Later runs load it from there.
"""

import sys

import great_expectations as gx
from synthetic import LENDING_SUITE, applications, decide

import fairchecks as fc
import fairchecks.gx


def set_up(context) -> None:
    suite = context.suites.add(gx.ExpectationSuite(name="lending"))
    suite.add_expectation(gx.expectations.ExpectColumnValuesToBeUnique(column="applicant"))
    for expectation in fairchecks.gx.expectations(fc.Suite.from_yaml(LENDING_SUITE)):
        suite.add_expectation(expectation)
    asset = context.data_sources.add_fairchecks_polars("polars").add_dataframe_asset("decisions")
    data = asset.add_batch_definition_whole_dataframe("nightly")
    definition = gx.ValidationDefinition(name="lending", data=data, suite=suite)
    context.checkpoints.add(
        gx.Checkpoint(
            name="gate",
            validation_definitions=[context.validation_definitions.add(definition)],
            actions=[gx.checkpoint.UpdateDataDocsAction(name="docs")],
        )
    )


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    context = gx.get_context(mode="file", project_root_dir=sys.argv[1])
    if not context.checkpoints.all():
        set_up(context)
    for uses_postcode in (False, True):
        decisions = decide(applications(), uses_postcode=uses_postcode)
        result = context.checkpoints.get("gate").run({"dataframe": decisions})
        print(f"uses_postcode={uses_postcode}: success={result.success}")
    print(f"Data Docs: {context.get_docs_sites_urls()[0]['site_url']}")

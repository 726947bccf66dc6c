"""Score, gate and publish synthetic loans: one model passes and one is stopped.

`publish` gates a lazy Polars pipeline. The same suite then gives the same verdict through
pandera and Great Expectations. Run it with `make demo`.
"""

import tempfile
from pathlib import Path

import great_expectations as gx
import pandera.polars as pa
import polars as pl
from synthetic import LENDING_SUITE, applications, decide

import fairchecks as fc
import fairchecks.gx
import fairchecks.pandera

suite = fc.Suite.from_yaml(LENDING_SUITE)
schema = pa.DataFrameSchema({"approved": pa.Column(bool)}, checks=fairchecks.pandera.checks(suite))
gx_suite = gx.ExpectationSuite(name="lending", expectations=fairchecks.gx.expectations(suite))


def publish(decisions: pl.LazyFrame, path: Path) -> None:
    try:
        print(suite.publish(decisions, path, quarantine=path.parent / "held"))
    except fc.FairnessError as error:
        print(error.report)
    worst = fairchecks.gx.evaluate(decisions, gx_suite).get_max_severity_failure()
    print(f"Great Expectations: {f'{worst.value} failure' if worst else 'success'}")
    try:
        schema.validate(decisions)
    except pa.errors.SchemaError as error:
        print(f"pandera: stopped by {error.check.name}")
    else:
        print("pandera: valid")
    print("Published.\n" if path.exists() else "Nothing was published.\n")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        print("=== A model that uses the credit score ===\n")
        publish(decide(applications(), uses_postcode=False), Path(folder, "first.parquet"))
        print("=== A model that also uses the postcode ===\n")
        publish(decide(applications(), uses_postcode=True), Path(folder, "second.parquet"))

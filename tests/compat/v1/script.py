"""A program written against the first release. It must keep working unchanged."""

import pickle

import great_expectations as gx
import pandera.polars as pa
import polars as pl

import fairchecks as fc
import fairchecks.gx
import fairchecks.pandera
from fairchecks.testing import assert_fair

table = pl.DataFrame(
    {"sex": list("ffffmmmm"), "repaid": [1, 1, 0, 0] * 2, "approved": [1, 0, 0, 0, 1, 1, 1, 0]}
)
suite = fc.Suite(
    [
        fc.demographic_parity(by="sex", min_ratio=0.8),
        fc.equalized_odds(by=["sex"], max_difference=0.1, confidence=0.95),
        fc.parity("negative_predictive_value", by="sex", max_difference=0.05, severity="warning"),
    ],
    label="repaid",
    prediction="approved",
)
report = suite.evaluate(suite.tally(table[:3]) + suite.tally(table[3:].lazy()))
assert not report.passed
assert [result.verdict for result in report.results] == ["fail", "inconclusive", "fail"]
assert report.to_dict()["results"][0]["observed"]["value"] == report.to_polars()["value"][0]
assert fc.Suite.from_yaml(suite.to_yaml()) == suite
assert all(report.render(format) for format in ("text", "json", "markdown", "junit"))

stopped = []
try:
    fc.validate(table, fc.demographic_parity(by="sex", min_ratio=0.8), prediction="approved")
except fc.FairnessError as error:
    stopped.append(pickle.loads(pickle.dumps(error)).report.rows)
try:
    pa.DataFrameSchema(checks=fairchecks.pandera.checks(suite.checks[0])).validate(table.lazy())
except pa.errors.SchemaError as error:
    stopped.append(error.result.verdict)
assert stopped == [8, "fail"]

expectations = fairchecks.gx.expectations(suite)
assert not fairchecks.gx.evaluate(table, gx.ExpectationSuite("lending", expectations)).success
assert assert_fair(table, fc.parity("prevalence", by="sex", label="repaid", min_ratio=0.8)).passed

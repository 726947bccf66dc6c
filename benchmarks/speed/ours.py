"""fairchecks' entries. Each takes a file, prepares, and gives what to time and how to read it."""

import dataclasses
import json
import subprocess
import sys
import warnings
from pathlib import Path

import polars as pl

import fairchecks as fc
from benchmarks.speed import answers, tables
from benchmarks.speed.data import LAST_DAY, RACES, WINDOW_DAYS

CRITERIA = (fc.demographic_parity, fc.equalized_odds, fc.predictive_parity, fc.sufficiency)


def suite(groupings=answers.BY, more=()):
    checks = [criterion(by=list(by)) for criterion in CRITERIA for by in groupings]
    roles = {"label": "y", "prediction": "p", "score": "score"}
    return fc.Suite([*checks, *more], **roles, max_difference=0.1, confidence=0.95)


def _evaluating(checks, table):
    return lambda: checks.evaluate(table), lambda report: answers.of_report(report.to_dict())


def on(path, form):
    """The suite, on the table in one of the forms of `tables`."""
    return _evaluating(suite(), getattr(tables, form)(path))


def as_dict(path):
    """The same in memory, with all that the report holds. Much of that is made when first read."""
    checks, table = suite(), tables.memory(path)
    return lambda: checks.evaluate(table).to_dict(), answers.of_report


def scan(path):
    return _evaluating(suite(), fc.scan(path))


def mean(path):
    check = fc.parity("mean_score", by="race", score="amount", max_difference=500)
    return _evaluating(fc.Suite(check), fc.scan(path))


def scoring_rate(path):
    check = fc.parity("scoring_rate", by="race", score="score", min_ratio=0.8)
    return _evaluating(fc.Suite(check), fc.scan(path))


def recent(path, form=None, *, is_counted=False):
    """The suite on the last days. On a table that `is_counted` already, only judging is left."""
    checks = fc.Suite(suite().checks, time="day", window_days=WINDOW_DAYS)
    table = _in_database(path, form) if form == "duckdb" else fc.scan(path)
    tally = checks.tally(table) if is_counted else None

    def run():
        return checks.evaluate(dataclasses.replace(tally) if tally else table, as_of=LAST_DAY)

    return run, lambda report: answers.of_report(report.to_dict())


def judging_recent(path):
    return recent(path, is_counted=True)


def _in_database(path, form):
    import fairchecks.sql

    return fairchecks.sql.scan(getattr(tables, form)(path), table="decisions")


def sql(path, form):
    return _evaluating(suite(), _in_database(path, form))


def wide(path, form=None):
    return _evaluating(suite(tables.WIDE_BY), tables.lazy(path) if form else fc.scan(path))


def scores(path):
    more = [fc.calibration(by=list(by), max_error=0.05) for by in answers.BY]
    more += [fc.parity("auc", by=list(by)) for by in answers.BY]
    return _evaluating(suite(more=more), tables.memory(path))


def after_the_scan(path, reads_rows=False):
    checks = suite([("branch",)])
    tally = checks.tally(pl.scan_parquet(path))

    def run():
        # A copy, since a tally keeps what evaluation has worked out from it.
        report = checks.evaluate(dataclasses.replace(tally))
        for result in report.results if reads_rows else ():
            _ = result.groups, result.message
        return report

    return run, _evaluating(checks, tally)[1]


def pandera(path):
    import pandera.polars as pa

    import fairchecks.pandera

    schema = pa.DataFrameSchema(checks=fairchecks.pandera.checks(suite()))
    table = tables.memory(path)
    warnings.simplefilter("ignore", fc.FairnessWarning)

    def run():
        try:
            schema.validate(table, lazy=True)
        except pa.errors.SchemaErrors as errors:
            return [error.result for error in errors.schema_errors]
        return []

    # pandera tells only of the checks that block.
    return run, lambda found: answers.of_report({"results": [each.to_dict() for each in found]})


def gx(path):
    import great_expectations

    import fairchecks.gx

    expectations = fairchecks.gx.expectations(suite())
    checks = great_expectations.ExpectationSuite(name="speed", expectations=expectations)
    table = tables.memory(path)

    def read(found):
        return answers.of_report({"results": [each.result["details"] for each in found.results]})

    return lambda: fairchecks.gx.evaluate(table, checks), read


def command(path):
    suite().to_yaml(stored := Path(path).with_name("suite.yaml"))
    words = ["-m", "fairchecks", "validate", path, "--suite", stored, "--format", "json"]

    def run():
        return subprocess.run([sys.executable, *words], stdout=subprocess.PIPE, check=False).stdout

    return run, lambda text: answers.of_report(json.loads(text))


def publish(path):
    checks = fc.Suite.from_dict(suite().to_dict() | {"max_difference": 0.99})
    return lambda: checks.publish(pl.scan_parquet(path), Path(path).with_name("out.parquet")), None


def publish_to_delta(path):
    checks = fc.Suite.from_dict(suite().to_dict() | {"max_difference": 0.99})
    target = Path(path).with_name("out.delta")
    options = {"format": "delta", "mode": "overwrite"}
    return lambda: checks.publish(pl.scan_parquet(path), target, **options), None


def on_s3(path):
    return scan(f"s3://lake/{Path(path).name}")


def reshaped(path):
    """The suite by race and by a band of age, on a range of incomes."""
    options = {"where": {"income": {"at_least": 20_000}}, "recode": {"age": {"edges": [40]}}}
    return _evaluating(
        fc.Suite.from_dict(suite(answers.BY_AGE).to_dict() | options), tables.memory(path)
    )


def clustered(path, column, form=None):
    table = getattr(tables, form)(path) if form else fc.scan(path)
    return _evaluating(fc.Suite(suite().checks, cluster=column), table)


def subgroups(path):
    from benchmarks.hidden_groups import search

    def read(report):
        worst = [row["group"] for row in report.results[0].tables["subgroups"]]
        rates = [row for row in report.results[0].groups if row.group in worst]
        return {answers.subgroup(row.group.items()): row.value for row in rates}

    return lambda: fc.evaluate(fc.scan(path), search()), read


def exposure(path):
    check = fc.exposure(by="g", rank="rank", query_id="query", min_ratio=0.8, confidence=0.95)
    return _evaluating(fc.Suite(check), fc.scan(path))


def probabilities(path):
    check = fc.demographic_parity(probabilities={race: race for race in RACES}, min_ratio=0.8)
    return _evaluating(fc.Suite(check, prediction="p", confidence=0.95), fc.scan(path))


def diagnose(path):
    from benchmarks.planted_causes import SUITE
    from fairchecks import analysis

    return lambda: analysis.diagnose(SUITE, fc.scan(path)), None

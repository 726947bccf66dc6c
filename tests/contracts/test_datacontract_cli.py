"""The real datacontract-cli. It holds DuckDB back, so it has an environment of its own."""

import datetime as dt
import json
import os
import subprocess
from pathlib import Path

import polars as pl
import pytest

import fairchecks as fc
from fairchecks import contracts
from tests.contracts.support import save, table_for
from tests.helpers import FAIR, FOUR_FIFTHS, ROOT, UNFAIR, repeated, selections, succeeds

PROGRAM = os.environ.get("FAIRCHECKS_DATACONTRACT")
needs_program = pytest.mark.skipif(
    not PROGRAM, reason="Set FAIRCHECKS_DATACONTRACT to the path of the datacontract program."
)

# Python imports this file as it starts. It records and stops any attempt to reach the network.
OFFLINE = """
import pathlib, sys

log = pathlib.Path(__file__).with_name("network.log")
log.write_text("")

def watch(event, arguments):
    if event in ("socket.connect", "socket.getaddrinfo", "socket.gethostbyname", "socket.sendto"):
        log.write_text(event)
        raise OSError("This test is offline.")

sys.addaudithook(watch)
"""


def datacontract(path):
    """Run `datacontract test`. Gives its status, and each table's SQL rules as (result, value)."""
    folder = path.parent
    (folder / "sitecustomize.py").write_text(OFFLINE)
    run = subprocess.run(
        [Path(PROGRAM).absolute(), "test", path, "--output", "out.json", "--output-format", "json"],
        cwd=folder,
        env={"PATH": os.environ["PATH"], "HOME": str(folder), "PYTHONPATH": str(folder)},
        capture_output=True,
        encoding="utf-8",
        timeout=300,
        check=False,
    )
    assert (folder / "network.log").read_text() == ""
    assert not (folder / ".duckdb/extensions").exists()
    found = {}
    for check in json.loads((folder / "out.json").read_text())["checks"]:
        if check["type"] == "model_quality_sql":
            value = (check.get("diagnostics") or {}).get("value", check.get("reason"))
            found.setdefault(check["model"], []).append((check["result"], value))
        else:
            assert check["result"] in ("passed", "warning"), check
    return run.returncode, found


def contract_of(folder, cases, export=True):
    for name, (frame, _) in cases.items():
        frame.write_parquet(folder / f"{name}.parquet")
    server = {"server": "s", "type": "local", "format": "parquet", "path": "{model}.parquet"}
    tables = [table_for(frame, suite, name) for name, (frame, suite) in cases.items()]
    path = save(folder, *tables, servers=[server])
    for name in cases if export else ():
        contracts.export_sql(path, table=name)
    return path


@needs_program
def test_it_ignores_our_own_rules(tmp_path):
    path = contract_of(tmp_path, {"loans": (UNFAIR, FOUR_FIFTHS)}, export=False)
    assert not contracts.load(path).evaluate(UNFAIR).passed
    assert datacontract(path) == (0, {})


@needs_program
def test_a_suite_that_was_written_by_default_stops_an_unfair_table(tmp_path):
    sure = fc.Suite(FOUR_FIFTHS.checks, confidence=0.9)
    cases = {"plain": (UNFAIR, FOUR_FIFTHS), "sure": (UNFAIR, sure)}
    path = contract_of(tmp_path, cases, export=False)
    contract = json.loads(path.read_text())
    contract["schema"] = [table | {"quality": []} for table in contract["schema"]]
    path.write_text(json.dumps(contract))
    for name, (_, suite) in cases.items():
        contracts.write(suite, path, table=name)
    assert datacontract(path) == (1, {"plain": [("failed", 1)], "sure": [("failed", 10)]})


@needs_program
def test_it_enforces_the_sample_contract_once_exported(tmp_path):
    from sample_pipelines.synthetic import applications, decide

    decide(applications(), uses_postcode=True).sink_parquet(tmp_path / "decisions.parquet")
    path = tmp_path / "lending.odcs.yaml"
    path.write_bytes((ROOT / "expectations" / path.name).read_bytes())
    contracts.export_sql(path)
    assert datacontract(path) == (1, {"decisions": [("failed", 1), ("warning", 1), ("passed", 0)]})


@needs_program
def test_it_enforces_the_guards_and_odd_text_alters_nothing(tmp_path):
    def suite(**options):
        return fc.Suite([fc.demographic_parity(**options)], by="g", prediction="p", min_ratio=0.8)

    def scores(low):
        return repeated("g p", ("a", 0.9, 5), ("a", 0.1, 5), ("b", low, 5), ("b", 0.1, 5))

    value, name = "o'k {object} ${HOME} '{table}' \\", "it's; -- a b"
    odd = suite(by=name, reference=value, count="n", weight="w")
    renamed = {"g": pl.col("g").replace("a", value), "n": 2, "w": 0.1}
    scored = suite(score="p", cutoff=0.5)
    recent, today = suite(time="day", window_days=7), dt.datetime.now(dt.UTC).date()
    cases = {
        "recent": (FAIR.with_columns(day=today), recent, 0),
        "stale": (FAIR.with_columns(day=today - dt.timedelta(6)), recent, 9),
        "fair": (FAIR, FOUR_FIFTHS, 0),
        "unfair": (UNFAIR, FOUR_FIFTHS, 1),
        "at_the_limit": (selections(a=(7, 10), b=(14, 25)), suite(compare="rest"), 0),
        "one_group": (selections(a=(5, 10)), FOUR_FIFTHS, 3),
        "no_rows": (FAIR.clear(), FOUR_FIFTHS, 3),
        "constant": (selections(a=(5, 5), b=(5, 5)), FOUR_FIFTHS, 6),
        "nan_scores": (scores(float("nan")), scored, 2),
        "just_under": (scores(0.49999), scored, 1),
        "odd_fair": (FAIR.with_columns(**renamed).rename({"g": name}), odd, 0),
        "odd_unfair": (UNFAIR.with_columns(**renamed).rename({"g": name}), odd, 1),
    }
    path = contract_of(tmp_path, {key: case[:2] for key, case in cases.items()})
    expected = {key: [("failed" if n else "passed", n)] for key, (_, _, n) in cases.items()}
    assert datacontract(path) == (1, expected)


@needs_program
def test_it_hides_undeclared_columns_and_rounds_plain_numbers(tmp_path):
    """These are why an export refuses such columns."""
    frame = pl.DataFrame({"s": [0.49999], "hidden": [1]})
    frame.write_parquet(tmp_path / "t.parquet")
    queries = ["SELECT COUNT(*) FROM {object} WHERE s >= 0.5", "SELECT SUM(hidden) FROM {object}"]
    table = {
        "name": "t",
        "properties": [{"name": "s", "logicalType": "number"}],
        "quality": [{"type": "sql", "query": query, "mustBe": 1} for query in queries],
    }
    server = {"server": "s", "type": "local", "format": "parquet", "path": "t.parquet"}
    rounded, hidden = datacontract(save(tmp_path, table, servers=[server]))[1]["t"]
    assert rounded == ("passed", 1)
    assert 'column "hidden" not found' in hidden[1]


def test_the_sample_pipeline_publishes_one_batch_and_stops_the_other(tmp_path):
    out = succeeds(ROOT / "sample_pipelines/contract.py", tmp_path)
    assert "credit_only: published" in out
    assert "with_postcode: stopped by equal_opportunity by race" in out
    published = pl.read_parquet(tmp_path / "decisions.parquet")
    assert published["approved"].equals(published["credit"] > -0.3)
    assert (tmp_path / "lending.odcs.yaml").read_text().count("- type: sql") == 3

"""Made the files of this folder with commit cb52483, and those of v3-objects with commit 50a2a0f.

It was run from each folder. The files never change.
"""

import json
import pickle
from pathlib import Path

import great_expectations as gx
import numpy as np
import pandera.polars as pa
import polars as pl

import fairchecks as fc
import fairchecks.gx
import fairchecks.pandera
from fairchecks import analysis, contracts

CHECKS = [
    fc.equal_opportunity(max_difference=0.1),
    fc.demographic_parity(min_ratio=0.9, favorable="positive", where={"age": {"at_least": 21}}),
]
SUITE = fc.Suite(CHECKS, name="loans", by="g", label="y", score="s", cutoff=0.5)
ERRORS = fc.Suite(
    [fc.parity("mean_error", max_difference=0.5)], by="g", label="y", score="s", cluster="age"
)
CONTRACT = """\
apiVersion: v3.1.0
kind: DataContract
id: loans
version: 1.0.0
status: active
schema:
  - name: decisions
    properties:
      - {name: g, logicalType: string}
      - {name: y, logicalType: integer}
      - {name: s, logicalType: number, physicalType: double}
      - {name: age, logicalType: integer}
"""


def table():
    """Synthetic people, with lower scores in group b."""
    row = np.arange(400)
    label, group = row % 5 < 2, np.where(row % 2, "b", "a")
    score = (row * 37 % 10) / 20 + 0.4 * label + 0.2 * (group == "a")
    columns = {"id": row, "g": group, "y": label.astype(int), "s": score.round(2)}
    return pl.DataFrame(columns | {"age": 18 + row % 13})


def objects():
    rows, history = table(), fc.History("history")
    one_check = fc.Suite(CHECKS[0], by="g", label="y", score="s", cutoff=0.5)
    try:
        SUITE.validate(rows)
    except fc.FairnessError as caught:
        error = caught
    return {
        "check": SUITE.checks[1],
        "suite": SUITE,
        "report": SUITE.evaluate(rows, about={"model": "v12"}),
        "result": SUITE.evaluate(rows).results[1],
        "error": error,
        "history": history,
        "window": history.window(days=3, until="2026-03-31"),
        "tally": ERRORS.tally(rows),
        "scan": fc.scan("people.csv", separator=";"),
        "join": fc.join(fc.scan("scores.csv"), fc.scan("groups.csv"), on="id"),
        "audit": analysis.audit(rows, by="g", label="y", score="s", cutoff=0.5),
        "cutoffs": analysis.cutoffs(one_check, rows, margin=0),
        "diagnosis": analysis.diagnose(SUITE, rows),
        "feasibility": analysis.feasibility(one_check, rows),
        "frontier": analysis.frontier(one_check, rows),
        "recommendation": analysis.recommend("resource"),
        "sample_size": analysis.sample_size(fc.Suite(SUITE.checks, confidence=0.95), rows),
        "sweep": analysis.sweep(one_check, rows),
        "pandera": fairchecks.pandera.checks(SUITE),
    }


if __name__ == "__main__":
    for part in ("2026-03-29/eu", "2026-03-31/eu", "2026-03-31/us"):
        fc.History("history").add(SUITE.tally(table(), partition=part))
    for name, value in objects().items():
        Path(f"{name}.pickle").write_bytes(pickle.dumps(value))
    pa.DataFrameSchema(checks=fairchecks.pandera.checks(SUITE)).to_yaml("pandera.yaml")
    stored = gx.ExpectationSuite("loans", expectations=fairchecks.gx.expectations(SUITE))
    Path("gx_suite.json").write_text(json.dumps(stored.to_json_dict(), indent=2) + "\n")
    Path("contract.odcs.yaml").write_text(CONTRACT)
    contracts.write(SUITE, "contract.odcs.yaml")
    contracts.export_sql("contract.odcs.yaml", dialect="duckdb")

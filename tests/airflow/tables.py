"""The synthetic files that the DAGs in dags/ read."""

from pathlib import Path

import polars as pl

from tests.helpers import FAIR, FOUR_FIFTHS, UNFAIR

DAGS = Path(__file__).parent / "dags"
# Stands in every row, in a column that no check reads.
PRIVATE = "applicant-private-4711"

CONTRACT = """\
apiVersion: v3.1.0
kind: DataContract
id: loans
version: 1.0.0
status: active
schema:
  - name: strict
    quality:
      - type: custom
        engine: fairchecks
        implementation: {criterion: demographic_parity, by: g, prediction: p, min_ratio: 0.8}
  - name: lenient
    quality:
      - type: custom
        engine: fairchecks
        implementation: {criterion: demographic_parity, by: g, prediction: p, min_ratio: 0.4}
"""


def with_helpers(name):
    return [DAGS / name, DAGS / "shared.py"]


def write_tables(folder):
    """The ratio of selection rates is 1 in fair.parquet and 0.5 in unfair.parquet."""
    for name, table in {"fair": FAIR, "unfair": UNFAIR, "empty": FAIR.clear()}.items():
        table.with_columns(who=pl.lit(PRIVATE)).write_parquet(folder / f"{name}.parquet")
    FOUR_FIFTHS.to_yaml(folder / "dags" / "suite.yaml")
    (folder / "dags" / "contract.odcs.yaml").write_text(CONTRACT, encoding="utf-8")

"""Dagster assets that decide on synthetic loans, check the decisions, and publish them.

python sample_pipelines/dagster_assets.py       runs a fair, an unfair and a broken table
dagster dev -f sample_pipelines/dagster_assets.py
"""

import tempfile
from pathlib import Path

import dagster as dg
import polars as pl
from synthetic import LENDING_SUITE, applications, decide

import fairchecks.dagster


class Model(dg.Config):
    """What goes wrong in a run."""

    uses_postcode: bool = False
    loses_labels: bool = False


class Readers(dg.Config):
    """Where readers look for the decisions."""

    path: str = str(Path(tempfile.gettempdir()) / "fairchecks-decisions.parquet")


@dg.asset
def decisions(config: Model) -> pl.DataFrame:
    rows = decide(applications(), uses_postcode=config.uses_postcode).collect()
    return (
        rows.with_columns(repaid=pl.when("north").then("repaid")) if config.loses_labels else rows
    )


@dg.asset
def published(config: Readers, decisions: pl.DataFrame) -> None:
    decisions.write_parquet(config.path)


fairness = fairchecks.dagster.asset_checks(LENDING_SUITE, asset=decisions)
defs = dg.Definitions(assets=[decisions, published], asset_checks=[fairness])

if __name__ == "__main__":
    models = {
        "fair": Model(),
        "unfair": Model(uses_postcode=True),
        "broken": Model(loses_labels=True),
    }
    with tempfile.TemporaryDirectory() as folder:
        for name, model in models.items():
            path = Path(folder, f"{name}.parquet")
            run = dg.materialize(
                [decisions, published, fairness],
                run_config=dg.RunConfig(
                    ops={"decisions": model, "published": Readers(path=str(path))},
                    loggers={"console": {"config": {"log_level": "CRITICAL"}}},
                ),
                raise_on_error=False,
            )
            print(f"The {name} table is {'published' if path.exists() else 'held back'}.")
            for check in run.get_asset_check_evaluations():
                if not check.passed:
                    print(f"  {check.check_name}: {check.metadata['message'].value}")

"""The steps before and after the gate, which the sample DAGs use. The loans are synthetic."""

import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path

from airflow.sdk import task
from airflow.timetables.interval import CronDataIntervalTimetable

# Under this schedule, the data interval of the run at midnight is the day that has just ended.
NIGHTLY = CronDataIntervalTimetable("@daily", timezone="UTC")
# A run that is triggered by hand may have no interval. It takes today, as the gate does.
DAY = "{{ (dag_run.data_interval_start or dag_run.run_after) | ds }}"
PARAMS = {"uses_postcode": False, "folder": str(Path(tempfile.gettempdir()) / "fairchecks-loans")}
LABEL_DELAY = 30


def decisions(day: str, days_ago: Sequence[int], *, uses_postcode: bool):
    """Return some earlier days' loans, as known on a day. Group C mostly lives in the north."""
    import numpy as np
    import polars as pl

    rng, rows = np.random.default_rng(0), 50_000
    race = rng.choice(["A", "B", "C"], rows, p=[0.6, 0.25, 0.15])
    north = rng.random(rows) < np.where(race == "C", 0.8, 0.1)
    means = rng.normal(size=rows)
    credit = means + rng.normal(scale=0.5, size=rows) - 0.9 * north * uses_postcode
    repaid = means + rng.normal(scale=0.7, size=rows) > -0.6
    age = rng.choice(days_ago, rows)
    columns = {"decided_on": np.datetime64(day) - age, "race": race, "approved": credit > -0.3}
    outcome = pl.when(pl.Series(age >= LABEL_DELAY)).then(pl.Series(repaid))
    return pl.DataFrame(columns).with_columns(repaid=outcome)


@task
def score(day: str, params=None) -> str:
    """Stage the table, with all its days, in a file."""
    path = Path(params["folder"], "staged", f"{day}.parquet")
    path.parent.mkdir(parents=True, exist_ok=True)
    decisions(day, range(45), uses_postcode=params["uses_postcode"]).write_parquet(path)
    return str(path)


@task
def publish(path: str, params=None) -> None:
    """Copy the file that was gated to where its readers look."""
    folder = Path(params["folder"], "published")
    folder.mkdir(exist_ok=True)
    shutil.copy(path, folder)

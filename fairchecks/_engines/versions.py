"""What differs on the older versions of Polars, which Airflow 3.0's constraints pin."""

from __future__ import annotations

import polars as pl

from fairchecks._util.extras import release

_FULLY_SUPPORTED = "1.36.1"
IS_OLD_POLARS = release(pl.__version__) < release(_FULLY_SUPPORTED)


def collect(frame: pl.LazyFrame) -> pl.DataFrame:
    """Run a query. From a Python source, an old Polars gives the columns in another order."""
    rows = frame.collect(engine="streaming")
    if not IS_OLD_POLARS:
        return rows
    return pl.DataFrame([rows.get_column(name) for name in frame.collect_schema().names()])


def refuse_old_polars(subject: str) -> None:
    """Refuse a kind of table that an old Polars is not known to read rightly."""
    if IS_OLD_POLARS:
        raise ImportError(
            f"Reading {subject} needs polars {_FULLY_SUPPORTED} or later, but {pl.__version__} is "
            "installed. Upgrade polars.",
            name="polars",
        )

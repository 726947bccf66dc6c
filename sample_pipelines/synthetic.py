"""Seeded synthetic loan applications, and two models that decide on them."""

import datetime as dt
from pathlib import Path

import numpy as np
import polars as pl

LENDING_SUITE = Path(__file__).parent.parent / "expectations" / "lending.yaml"


def applications(rows: int = 100_000, seed: int = 0) -> pl.LazyFrame:
    """The last 14 days' applicants. Each group repays equally often, but C lives in the north."""
    today = np.datetime64(dt.datetime.now(dt.UTC).date())
    rng = np.random.default_rng(seed)
    race = rng.choice(["A", "B", "C"], rows, p=[0.6, 0.25, 0.15])
    means = rng.normal(size=rows)
    return pl.LazyFrame(
        {
            "applicant": np.arange(rows),
            "decided_on": today - 1 - np.arange(rows) % 14,
            "sex": rng.choice(["female", "male"], rows),
            "race": race,
            "north": rng.random(rows) < np.where(race == "C", 0.8, 0.1),
            "credit": means + rng.normal(scale=0.5, size=rows),
            "repaid": means + rng.normal(scale=0.7, size=rows) > -0.6,
        }
    )


def decide(applicants: pl.LazyFrame, *, uses_postcode: bool) -> pl.LazyFrame:
    """Neither model sees race, but one marks down the north."""
    penalty = 0.9 * pl.col("north") if uses_postcode else 0
    return applicants.with_columns(approved=pl.col("credit") - penalty > -0.3)

"""A gap that probabilities hide when they are used as weights."""

from pathlib import Path

import numpy as np
import polars as pl

import fairchecks as fc

SUITE = fc.Suite.from_yaml(Path(__file__).parent.parent / "expectations/bisg.yaml")


def decisions(size: int = 40_000) -> pl.DataFrame:
    """Synthetic decisions. The true ratio for Black applicants is 0.7, and race is not recorded."""
    rng = np.random.RandomState(0)
    tract, mixes = rng.randint(50, size=size), rng.dirichlet([3, 4, 4, 12], 50)
    shares = rng.gamma(1.5 * mixes[tract]) + 1e-9
    shares /= shares.sum(axis=1, keepdims=True)
    is_black = rng.random_sample(size) < shares[:, 1]
    table = pl.DataFrame(shares, ["p_asian", "p_black", "p_hispanic", "p_white"], orient="row")
    return table.with_columns(tract=tract, approved=rng.random_sample(size) < 0.7 - 0.21 * is_black)


if __name__ == "__main__":
    print(SUITE.evaluate(decisions()))
    print(fc.Suite(SUITE.checks, area="tract").evaluate(decisions()))

"""Shortlists from a ranker that marks women down."""

from pathlib import Path

import numpy as np
import polars as pl

import fairchecks as fc

SUITE = fc.Suite.from_yaml(Path(__file__).parent.parent / "expectations/ranking.yaml")


def shortlists(handicap: float, jobs: int = 400, candidates: int = 40) -> pl.DataFrame:
    """Synthetic candidates of equal merit. The best 20 for each job are shown."""
    rng, size = np.random.RandomState(0), jobs * candidates
    sex = rng.choice(["female", "male"], size)
    score = rng.normal(size=size) - handicap * (sex == "female")
    table = pl.DataFrame({"query": np.arange(size) // candidates, "sex": sex, "score": score})
    rank = pl.col("score").rank("min", descending=True).over("query")
    return table.with_columns(rank=pl.when(rank <= 20).then(rank))


if __name__ == "__main__":
    for handicap in (0, 0.4):
        print(SUITE.evaluate(shortlists(handicap)))

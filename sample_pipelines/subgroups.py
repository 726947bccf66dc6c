"""Each attribute passes by itself, and a search finds the subgroup that is refused more often."""

from pathlib import Path

import numpy as np
import polars as pl

import fairchecks as fc

SUITE = fc.Suite.from_yaml(Path(__file__).parent.parent / "expectations/subgroups.yaml")


def decisions(size: int = 100_000) -> pl.DataFrame:
    """Synthetic decisions. Women of race C in the north are approved 30 points less often."""
    rng = np.random.RandomState(0)
    race, sex = rng.choice(["A", "B", "C"], size), rng.choice(["female", "male"], size)
    region = rng.choice(["north", "east", "south", "west"], size)
    is_harmed = (race == "C") & (sex == "female") & (region == "north")
    people = {"race": race, "sex": sex, "age": rng.randint(18, 80, size), "region": region}
    return pl.DataFrame(people | {"approved": rng.random_sample(size) < 0.6 - 0.3 * is_harmed})


if __name__ == "__main__":
    each = [fc.demographic_parity(by=column) for column in ("race", "sex", "region")]
    print(fc.evaluate(decisions(), each, prediction="approved", max_difference=0.1))
    print(SUITE.evaluate(decisions()))

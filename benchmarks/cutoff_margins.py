"""How often cutoffs by group break their tolerance on fresh rows, with a margin and without.

Cutoffs are chosen on one synthetic sample, and judged on another of the same size.
"""

import sys

import numpy as np
import polars as pl

import fairchecks as fc
from fairchecks.analysis import cutoffs

# The check, the number of groups and the rows in a sample.
CASES = [
    (fc.demographic_parity(max_difference=0.05), 2, 20_000),
    (fc.demographic_parity(min_ratio=0.8), 5, 50_000),
    (fc.equal_opportunity(max_difference=0.05), 5, 50_000),
    (fc.demographic_parity(max_difference=0.05), 5, 2_000),
]


def sample(rng: np.random.Generator, groups: int, rows: int) -> pl.DataFrame:
    """A calibrated score, whose mean log-odds differ by 1 between the outermost groups."""
    group = rng.integers(0, groups, rows)
    odds = np.exp(1.3 * rng.normal(size=rows) + group / (groups - 1) - 0.8)
    score = odds / (1 + odds)
    return pl.DataFrame({"group": group, "score": score, "label": rng.random(rows) < score})


def main(trials: int) -> None:
    rng = np.random.default_rng(0)
    for check, groups, rows in CASES:
        suite = fc.Suite([check], by="group", label="label", score="score", prediction="decision")
        found: dict[object, list[tuple[bool, float]]] = {0: [], "auto": []}
        for _ in range(trials):
            tuning, fresh = sample(rng, groups, rows), sample(rng, groups, rows)
            for margin, outcomes in found.items():
                judged = fresh.with_columns(cutoffs(suite, tuning, margin=margin).expression())
                accuracy = (judged["decision"] == judged["label"]).mean()
                outcomes.append((not suite.evaluate(judged).passed, accuracy))
        print(f"{check}, {groups} groups, {rows:,} rows")
        for margin, outcomes in found.items():
            broken, accuracy = np.mean(outcomes, axis=0)
            print(f"  margin={margin}: broken {broken:.0%} of the time, accuracy {accuracy:.1%}")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 200)

"""False alarms of a nightly gate on a small group, and against a baseline, on synthetic data.

python benchmarks/nightly_rates.py [seeds]
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import polars as pl

import fairchecks as fc

sys.path.insert(0, str(Path(__file__).parent.parent))
from sample_pipelines.small_group import FIRST_BIASED, WINDOW_DAYS, run

TRIALS_FOR_A_SEED = 5
ALLOWED = 0.05


def gates(seeds: int) -> None:
    verdicts = []
    for seed in range(seeds):
        with tempfile.TemporaryDirectory() as folder:
            verdicts.append([[r.results[0].verdict for r in rs] for _, *rs in run(folder, seed)])
    print("| Gate | Fair nights blocked | Months with a false alarm | Bias caught | On night |")
    for title, each in zip(("Plain nightly", "Rolling"), np.moveaxis(verdicts, 2, 0), strict=True):
        fair, biased = np.hsplit(each == "fail", [FIRST_BIASED - 1])
        first = biased.argmax(axis=1)[biased.any(axis=1)] + FIRST_BIASED
        print(
            f"| {title} | {fair.mean():.1%} | {fair.any(axis=1).mean():.1%} | "
            f"{biased.any(axis=1).mean():.1%} | {np.median(first):.0f} (last: {first.max()}) |"
        )
    unsure = (each[:, WINDOW_DAYS - 1 : FIRST_BIASED - 1] == "inconclusive").mean()
    print(f"Full fair windows that are inconclusive: {unsure:.0%}")


def sample(rng: np.random.Generator, rates: np.ndarray, size: int) -> pl.DataFrame:
    yes, groups = rng.binomial(size, rates), np.arange(len(rates))
    return pl.DataFrame(
        {"g": np.tile(groups, 2), "p": np.repeat([1, 0], len(rates)), "n": [*yes, *(size - yes)]}
    )


def baselines(trials: int) -> None:
    """The lowest group's gap of 0.2 grows by exactly what is allowed."""
    suite = fc.Suite(
        fc.demographic_parity(by="g", max_worsening=ALLOWED),
        prediction="p",
        count="n",
        confidence=0.95,
    )
    plain = fc.Suite(fc.demographic_parity(by="g", max_difference=0.1), prediction="p", count="n")
    rng = np.random.default_rng(0)
    print("\n| Groups | People in each, then and now | False failures | False passes |")
    for groups, then, now in ((2, 100, 100), (2, 5000, 5000), (2, 500, 5000), (6, 5000, 500)):
        before = np.array([0.3, *[0.5] * (groups - 1)])
        after = before - ALLOWED * (np.arange(groups) == 0)
        verdicts = np.array(
            [
                suite.evaluate(
                    sample(rng, after, now), baseline=plain.evaluate(sample(rng, before, then))
                )
                .results[0]
                .verdict
                for _ in range(trials)
            ]
        )
        rates = " | ".join(f"{(verdicts == verdict).mean():.1%}" for verdict in ("fail", "pass"))
        print(f"| {groups} | {then:,} and {now:,} | {rates} |")


if __name__ == "__main__":
    seeds = int(sys.argv[1]) if len(sys.argv) > 1 else 400
    gates(seeds)
    baselines(TRIALS_FOR_A_SEED * seeds)

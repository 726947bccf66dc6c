"""How often `diagnose` finds a planted cause, and names a change between like tables.

python -m benchmarks.planted_causes [trials]

The tables are seeded and synthetic. Each has 20 other columns, of which several go with the group
or with the decision.
"""

import sys

import numpy as np
import polars as pl
from scipy.special import expit

import fairchecks as fc
from fairchecks.analysis import diagnose

SUITE = fc.Suite(
    fc.demographic_parity(by="g", min_ratio=0.9), prediction="p", score="s", favorable="positive"
)
# Each fault, and the columns that it runs through.
FAULTS = {
    "Income is null in one channel": ("income", "channel"),
    "Income is in thousands in one channel": ("income", "channel"),
    "The model leans on a number that differs by group": ("x0",),
    "The model leans on a category that differs by group": ("c0",),
}


def applicants(rng, size, fault=None):
    """The smaller group uses the broker far more often."""
    is_small = rng.random(size) < 0.3
    numbers = rng.normal(size=(10, size)) - np.outer(np.linspace(0.5, 0, 10), is_small)
    lean = np.linspace(0.25, 0, 8)[:, np.newaxis] * is_small
    kinds = np.where(rng.random((8, size)) < lean, 0, rng.integers(5, size=(8, size)))
    broker = rng.random(size) < np.where(is_small, 0.5, 0.1)
    income = rng.lognormal(10.8, 0.5, size)
    name = list(FAULTS).index(fault) if fault else None
    income = np.where(broker, {0: np.nan, 1: income / 1000}.get(name, income), income)
    merit = 1.5 * (np.log(np.nan_to_num(income, nan=10_000)) - 10.8) + 0.6 * numbers[5:].sum(axis=0)
    merit += 2 * numbers[0] * (name == 2) - 4 * (kinds[0] == 0) * (name == 3)
    score = expit(merit + 0.5 + 0.4 * is_small + rng.normal(size=size))
    return pl.DataFrame(
        {
            "id": rng.permutation(size),
            "g": pl.Series(["large", "small"]).gather(is_small.astype(int)),
            "p": score >= 0.5,
            "s": score,
            "risk": 100 * (1 - score),
            "income": pl.Series(income).fill_nan(None),
            "channel": pl.Series(["web", "broker"]).gather(broker.astype(int)),
            **{f"x{at}": values for at, values in enumerate(numbers)},
            **{f"c{at}": pl.Series(list("abcde")).gather(each) for at, each in enumerate(kinds)},
        }
    )


def found(fault, size, trials):
    """The share of failing tables with a planted cause in the first two places."""
    rng, hits = np.random.default_rng(0), []
    for _ in range(trials):
        columns = diagnose(SUITE, applicants(rng, size, fault)).to_polars()["column"]
        hits += [FAULTS[fault][0] in columns[:2]] if len(columns) else []
    return np.mean(hits)


def changed(size, trials, fault=None):
    """The share of tables in which a change is named. The previous one has `fault`, or the same."""
    rng, now = np.random.default_rng(1), next(iter(FAULTS))
    pairs = ((applicants(rng, size, now), applicants(rng, size, fault)) for _ in range(trials))
    return np.mean([len(diagnose(SUITE, one, previous=other).changes) > 0 for one, other in pairs])


if __name__ == "__main__":
    trials, sizes = int(sys.argv[1]) if sys.argv[1:] else 100, (1000, 10_000)
    print("| | 1,000 rows | 10,000 rows |\n| --- | ---: | ---: |")
    for fault in FAULTS:
        print(f"| {fault} | {' | '.join(f'{found(fault, n, trials):.0%}' for n in sizes)} |")
    for title, before in (
        ("the null incomes are new", None),
        ("the tables are alike", next(iter(FAULTS))),
    ):
        rates = " | ".join(f"{changed(n, trials, before):.0%}" for n in sizes)
        print(f"| A change is named, where {title} | {rates} |", flush=True)

"""How processor time grows with ten times the groups or classes, on seeded synthetic data."""

import statistics
import time
from functools import partial

import numpy as np
import polars as pl

import fairchecks as fc

ROWS_EACH, SIZES, RUNS = 200, (10, 100, 1000), 3
FEATURES = [f"x{at}" for at in range(5)]


def by_groups(groups):
    rng, rows = np.random.default_rng(0), groups * ROWS_EACH
    features = {name: rng.normal(size=rows) for name in FEATURES}
    return pl.DataFrame({"g": np.arange(rows) % groups, "p": rng.random(rows) < 0.5, **features})


def by_classes(classes):
    rng, rows = np.random.default_rng(0), classes * ROWS_EACH
    label, guess = rng.integers(classes, size=(2, rows))
    decision = np.where(rng.random(rows) < 0.5, label, guess)
    return pl.DataFrame({"g": rng.integers(4, size=rows), "y": label, "p": decision})


WORK = {
    "`proxy`, groups": (by_groups, fc.proxy(features=FEATURES, max_strength=0.2)),
    "`individual_fairness`, groups": (by_groups, fc.individual_fairness(features=FEATURES)),
    "`equalized_odds`, classes": (by_classes, fc.equalized_odds(classes="all")),
}


def seconds(run):
    def once():
        start = time.process_time()
        run()
        return time.process_time() - start

    return statistics.median([once() for _ in range(RUNS + 1)][1:])


def refuse_yaml():
    try:
        fc.Suite.from_yaml("by: [" + "a, " * 600_000 + "]\n")
    except fc.SpecError:
        return
    raise AssertionError("the document is over the limit")


def main():
    print(f"| Work | {' | '.join(f'ms at {size:,}' for size in SIZES)} | Growth |")
    print(f"| --- |{' ---: |' * len(SIZES)} --- |")
    for title, (make, check) in WORK.items():
        suite = fc.Suite(check, by="g", label="y", prediction="p", max_difference=0.1)
        times = np.array([seconds(partial(suite.evaluate, make(size))) for size in SIZES])
        growth = " and ".join(f"{ratio:.1f}" for ratio in times[1:] / times[:-1])
        print(f"| {title} | {' | '.join(f'{t * 1000:,.0f}' for t in times)} | {growth} times |")
    print(f"\nA YAML text of 600,000 values is refused in {seconds(refuse_yaml):.1f} s.")


if __name__ == "__main__":
    main()

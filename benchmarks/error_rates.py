"""How often the gate is wrong, by seeded simulation. Run it with `make simulate`.

With the true gap exactly at the tolerance, a failure is a false failure and a pass is a false
pass, each at its worst. Group sizes go as rank^-1.5, with at least 5 people in a group.
"""

import argparse
import itertools
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import polars as pl

import fairchecks as fc
from fairchecks._judge.gate import judge
from fairchecks._stats.design import INDEPENDENT, ShareSums

GROUPS = (2, 6, 20, 100)
# The two true rates, and the tolerance at which they lie.
GAPS = (
    (0.3, 0.4, {"max_difference": 0.1}),
    (0.02, 0.12, {"max_difference": 0.1}),
    (0.4, 0.5, {"min_ratio": 0.8}),
)


class Scenario(NamedTuple):
    """Groups' sizes and true rates, and the options of the check."""

    sizes: np.ndarray
    rates: np.ndarray
    options: dict


def skewed(groups: int, rows: int) -> np.ndarray:
    shares = np.arange(1, groups + 1) ** -1.5
    return np.maximum(5, np.round(rows * shares / shares.sum())).astype(int)


def at_the_tolerance(groups: int, rows: int) -> Iterator[Scenario]:
    for low, high, limit in GAPS:
        options = {"confidence": 0.95, **limit}
        # False failures are likeliest where many pairs lie at the limit.
        yield Scenario(skewed(groups, rows), np.resize([high, low], groups), options)
        # False passes are likeliest where only one does.
        middle = [(low + high) / 2] * (groups - 2)
        yield Scenario(skewed(groups, rows), np.array([low, *middle, high]), options)


def suite_for(scenario: Scenario) -> fc.Suite:
    return fc.Suite(fc.demographic_parity(**scenario.options), by="g", prediction="p")


def draws(scenario: Scenario, trials: int) -> np.ndarray:
    rng = np.random.default_rng([len(scenario.sizes), scenario.sizes.sum()])
    return rng.binomial(scenario.sizes, scenario.rates, (trials, len(scenario.sizes)))


def small_table(groups: int) -> pl.DataFrame:
    """Return a table whose comparisons serve as a form, into which drawn counts are put."""
    names = [f"{group:03}" for group in range(groups)]
    return pl.DataFrame({"g": names * 4, "p": [True] * 2 * groups + [False] * 2 * groups})


def verdicts(scenario: Scenario, trials: int) -> Iterator[str]:
    """Judge drawn counts by the gate's own comparison, without building tables and messages."""
    suite = suite_for(scenario)
    (rule,), counts = suite._rules, draws(scenario, trials)
    (table,) = judge(rule, suite.tally(small_table(len(scenario.sizes)))).comparisons
    groups = np.arange(len(scenario.sizes))
    for hits in counts.astype(float):
        misses = scenario.sizes - hits
        shares = INDEPENDENT.shares(ShareSums(hits, misses, hits, misses, hits + misses))
        highest = shares.value.argmax()
        judged = groups[groups != highest]
        drawn = replace(
            table, by_group=shares, sides=shares, judged=judged, other=np.full_like(judged, highest)
        )
        if drawn.fails.any():
            yield "fail"
        else:
            is_open = drawn.is_unsettled.any() or drawn.undefined_groups.any()
            yield "inconclusive" if is_open else "pass"


def share(scenario: Scenario, trials: int) -> Counter:
    return Counter({v: n / trials for v, n in Counter(verdicts(scenario, trials)).items()})


def worst_errors(groups: int, sizes: tuple[int, ...], trials: int) -> tuple[float, float]:
    """Return the highest rates of false failures and of false passes over the scenarios."""
    scenarios = itertools.chain.from_iterable(at_the_tolerance(groups, rows) for rows in sizes)
    found = [share(scenario, trials) for scenario in scenarios]
    return max(each["fail"] for each in found), max(each["pass"] for each in found)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=10_000)
    trials = parser.parse_args().trials
    print("| Groups | False failures | False passes |\n| --- | --- | --- |")
    for groups in GROUPS:
        fails, passes = worst_errors(groups, (100, 2_000, 50_000, 10_000_000), trials)
        print(f"| {groups} | {fails:.1%} | {passes:.1%} |", flush=True)

    sizes = (500, 5_000, 20_000, 100_000)
    print(f"\n| Groups | {' | '.join(f'{rows:,} rows' for rows in sizes)} |\n{'| --- ' * 5}|")
    for groups in GROUPS[:3]:
        fair = [
            Scenario(skewed(groups, n), np.full(groups, 0.3), {"min_ratio": 0.8}) for n in sizes
        ]
        alarms = [share(scenario, trials)["fail"] for scenario in fair]
        print(f"| {groups} | {' | '.join(f'{rate:.0%}' for rate in alarms)} |")

    print("\n| Rows in each group | A gap of 0.2 fails | Fair data pass |\n| --- | --- | --- |")
    for size in (200, 500, 1_000):
        options = {"max_difference": 0.1, "confidence": 0.95}
        unfair, fair = (
            share(Scenario(np.full(6, size), np.array([first] + [0.3] * 5), options), trials)
            for first in (0.5, 0.3)
        )
        print(f"| {size:,} | {unfair['fail']:.0%} | {fair['pass']:.0%} |")


if __name__ == "__main__":
    main()

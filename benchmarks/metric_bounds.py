"""The error rates of the bounds on distributions, losses, rankings and confusion matrices.

python -m benchmarks.metric_bounds [--trials N] [WORD]...

In each seeded, synthetic table a small group is served worse than 2,000 others. The limit is the
true gap between the two, and then the small group's own true figure. So every failure and every
pass is a false one. Words choose the scenarios whose names hold them.
"""

import argparse
from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import polars as pl
from scipy import integrate, special, stats

import fairchecks as fc
from fairchecks._judge.gate import judge

OTHERS, SIZES = 2_000, (30, 200, 2_000)
EVERYONE = {"tp": 1, "fp": 1, "fn": 1, "tn": 1}


class Group(NamedTuple):
    """How a group's columns are drawn, and its true figure."""

    draw: Callable
    truth: float


class Scenario(NamedTuple):
    """A metric, or None for `distribution_parity`, with the two groups and any further options."""

    metric: object
    small: Group
    others: Group
    options: dict | None = None


def scores(distribution, truth):
    return Group(lambda rng, n: {"s": distribution.rvs(n, random_state=rng)}, truth)


def distance(one, other, **options):
    """The gap is the Kolmogorov-Smirnov distance, so it stands as the small group's figure."""
    cutoffs = one.ppf(np.linspace(0, 1, 200_001)[1:-1])
    gap = np.abs(one.cdf(cutoffs) - other.cdf(cutoffs)).max()
    return Scenario(None, scores(one, gap), scores(other, 0.0), options)


def quantile(q, one, other):
    return Scenario("quantile", scores(one, one.ppf(q)), scores(other, other.ppf(q)), {"q": q})


def errors(distribution):
    def draw(rng, n):
        label = rng.normal(100, 20, n)
        return {"y": label, "s": label + distribution.rvs(n, random_state=rng)}

    return Group(draw, np.sqrt(distribution.moment(2)))


def calibrated(a, b):
    """A probability that is right, whose log loss is therefore its mean entropy."""

    def draw(rng, n):
        score = rng.beta(a, b, n)
        return {"s": score, "y": rng.random(n) < score}

    return Group(draw, stats.beta(a, b).expect(lambda s: special.entr(s) + special.entr(1 - s)))


def ranked(prevalence, apart):
    """Normal scores, whose mean is higher by `apart` for the positives."""

    def draw(rng, n):
        label = rng.random(n) < prevalence
        return {"y": label, "s": special.expit(rng.normal(size=n) + apart * label - 2)}

    def precision(recall):
        false_rate = stats.norm.sf(apart + stats.norm.isf(recall))
        return prevalence * recall / (prevalence * recall + (1 - prevalence) * false_rate)

    return Group(draw, integrate.quad(precision, 0, 1)[0])


def matrix(metric, small, others, **options):
    """Each group is given by its prevalence, and its true and false positive rates."""

    def group(prevalence, true_rate, false_rate):
        def draw(rng, n):
            # With `cluster`, three rows in four repeat the outcome of their person's first row.
            person = np.arange(n) // 5 * 5
            source = np.where(rng.random(n) < 0.75 * ("cluster" in options), person, np.arange(n))
            label = rng.random(n) < prevalence
            decision = rng.random(n) < np.where(label, true_rate, false_rate)
            return {"y": label[source], "p": decision[source], "id": rng.integers(2**40) + person}

        tp, fp = prevalence * true_rate, (1 - prevalence) * false_rate
        cells = {"tp": tp, "fp": fp, "fn": prevalence - tp, "tn": 1 - prevalence - fp}
        if metric == MCC:
            spread = prevalence * (1 - prevalence) * (tp + fp) * (1 - tp - fp)
            return Group(draw, (tp - prevalence * (tp + fp)) / np.sqrt(spread))
        top, bottom = (
            sum(weight * cells[cell] for cell, weight in metric[key].items())
            for key in ("numerator", "denominator")
        )
        return Group(draw, top / bottom)

    return Scenario(metric, group(*small), group(*others), options)


def own(name, numerator, denominator=EVERYONE):
    return {"name": name, "numerator": numerator, "denominator": denominator}


RMSE, AP, MCC = "root_mean_squared_error", "average_precision", "matthews_correlation"
COST, RARE_COST = own("cost", {"fn": 5, "fp": 1}), own("cost", {"fn": 50, "fp": 1})
F2 = own("F2", {"tp": 5}, {"tp": 5, "fn": 4, "fp": 1})
USUAL, RARE = ((0.3, 0.7, 0.2), (0.3, 0.8, 0.1)), ((0.03, 0.5, 0.05), (0.03, 0.8, 0.02))
NORMAL, SKEWED = stats.norm(), stats.lognorm(1)
SCENARIOS = {
    "Distribution, normal": distance(stats.norm(-0.4), NORMAL),
    "Distribution, log-normal of another spread": distance(stats.lognorm(2), SKEWED),
    "Distribution, five grades": distance(stats.binom(4, 0.4), stats.binom(4, 0.5)),
    "Distribution, weighted": distance(stats.norm(-0.4), NORMAL, weight="w"),
    "Median, normal": quantile(0.5, stats.norm(0.5), NORMAL),
    "0.9 quantile, log-normal": quantile(0.9, stats.lognorm(1, scale=1.5), SKEWED),
    "Log loss": Scenario("log_loss", calibrated(2, 2), calibrated(1, 1)),
    "Log loss, rare outcome": Scenario("log_loss", calibrated(1, 15), calibrated(1, 30)),
    "RMSE, normal": Scenario(RMSE, errors(stats.norm(0, 1.3)), errors(NORMAL)),
    "RMSE, exponential": Scenario(RMSE, errors(stats.expon(0, 1.3)), errors(stats.expon())),
    "RMSE, log-normal": Scenario(RMSE, errors(stats.lognorm(1, scale=1.3)), errors(SKEWED)),
    "Average precision": Scenario(AP, ranked(0.3, 1), ranked(0.3, 1.5)),
    "Average precision, rare outcome": Scenario(AP, ranked(0.03, 1.5), ranked(0.03, 2.2)),
    "Average precision, rare negatives": Scenario(AP, ranked(0.9, 1), ranked(0.9, 2)),
    "Average precision, weighted": Scenario(AP, ranked(0.3, 1), ranked(0.3, 1.5), {"weight": "w"}),
    "Matthews": matrix(MCC, *USUAL),
    "Matthews, rare outcome": matrix(MCC, *RARE),
    "Matthews, clustered": matrix(MCC, *USUAL, cluster="id"),
    "Matthews, in strata": matrix(MCC, *USUAL, within="h"),
    "Own cost": matrix(COST, *USUAL),
    "Own cost, of rare and dear misses": matrix(RARE_COST, *RARE),
    "Own cost, weighted": matrix(COST, *USUAL, weight="w"),
    "Own cost, clustered": matrix(COST, *USUAL, cluster="id"),
    "Own F2, rare outcome": matrix(F2, *RARE),
    "Own net benefit, rare outcome": matrix(own("benefit", {"tp": 1, "fp": -0.25}), *RARE),
    "Own FN / FP": matrix(own("balance", {"fn": 1}, {"fp": 1}), (0.3, 0.6, 0.1), (0.3, 0.8, 0.1)),
}


def suite_of(scenario):
    """Return a check of the gap, and one of the small group's own figure where there is one."""
    metric, small, others, options = scenario
    gap, options = abs(small.truth - others.truth), options or {}
    if metric is None:
        checks = [fc.distribution_parity(max_difference=gap)]
    else:
        limit = "min_value" if small.truth < others.truth else "max_value"
        checks = [fc.parity(metric, max_difference=gap)]
        checks += [] if "within" in options else [fc.performance(metric, **{limit: small.truth})]
    roles = {"by": "g", "label": "y", "prediction": "p", "score": "s"}
    return fc.Suite(checks, confidence=0.95, **roles, **options)


def false_verdicts(name, size, trials):
    """Return, for each check, the shares of tables that fail and that pass."""
    scenario, rng = SCENARIOS[name], np.random.default_rng(size)
    suite = suite_of(scenario)
    found = [Counter() for _ in suite._rules]
    for _ in range(trials):
        small, others = scenario.small.draw(rng, size), scenario.others.draw(rng, OTHERS)
        columns = {column: np.append(small[column], others[column]) for column in small}
        rows = size + OTHERS
        design = {"w": rng.lognormal(0, 0.7, rows), "h": rng.integers(3, size=rows)}
        tally = suite.tally(pl.DataFrame({"g": np.arange(rows) < size, **columns, **design}))
        # The gate's own verdict, without the time that its message takes.
        for verdicts, rule in zip(found, suite._rules, strict=True):
            verdicts[judge(rule, tally).verdict] += 1
    return [(verdicts["fail"] / trials, verdicts["pass"] / trials) for verdicts in found]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=2_000)
    parser.add_argument("words", nargs="*")
    arguments = parser.parse_args()
    print("False failures and false passes: of the gap; of the small group's floor or ceiling\n")
    print(f"| Scenario | {' | '.join(f'{size:,} people' for size in SIZES)} |\n{'| --- ' * 4}|")
    for name in SCENARIOS:
        if arguments.words and not any(word in name for word in arguments.words):
            continue
        by_size = (false_verdicts(name, size, arguments.trials) for size in SIZES)
        cells = ("; ".join(f"{f:.1%}, {p:.1%}" for f, p in rates) for rates in by_size)
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()

"""The error rates of the other bounds, by seeded simulation through the whole gate.

In each scenario the true figure lies exactly at the tolerance. Run it with `make simulate`.
"""

import argparse
from collections import Counter

import numpy as np
import polars as pl
from scipy import special, stats

import fairchecks as fc

SIZES = (250, 2_500)
SHARED = {"by": "g", "label": "y", "confidence": 0.95}
DECIDED = {"prediction": "p", "max_difference": 0.1}


def weights(rng, low):
    """Heavy weights on few of those who are selected."""
    heavy = rng.random(len(low)) < 0.05
    chance = np.where(heavy, 0.8, 0.1) - 0.1 * low
    return {"w": np.where(heavy, 10.0, 1.0), "p": rng.random(len(low)) < chance}


def auc(rng, low):
    label = rng.random(len(low)) < 0.3
    apart = np.sqrt(2) * special.ndtri(np.where(low, 0.7, 0.8))
    return {"y": label, "s": special.expit(rng.normal(size=len(low)) + apart * label)}


def mean(rng, low):
    return {"s": 100 + 20 * rng.normal(size=len(low)) - 5 * low}


def skewed_mean(rng, low):
    return {"s": 100 * rng.lognormal(-0.5, 1, len(low)) * np.where(low, 0.8, 1)}


def calibration(rng, low):
    score = rng.uniform(0.1, 0.9, len(low))
    return {"s": score, "y": rng.random(len(low)) < score + 0.1 * low}


def strata(rng, low):
    """Groups choose strata differently, and the strata's own rates differ widely."""
    stratum = rng.binomial(3, np.where(low, 0.6, 0.4))
    return {"h": stratum, "p": rng.random(len(low)) < 0.2 + 0.2 * stratum - 0.1 * low}


def classes(rng, low):
    draw = rng.random(len(low))
    return {"p": np.select([draw < 0.3 + 0.1 * low, draw < 0.7], [0, 1], 2)}


def flips(rng, low):
    decision = rng.random(len(low)) < 0.5
    return {"p": decision, "q": decision ^ (rng.random(len(low)) < np.where(low, 0.1, 0.02))}


def proxy(rng, low):
    chance = np.where(low, 0.65, 0.35)
    return {"x": rng.random(len(low)) < chance, "noise": rng.integers(0, 5, len(low))}


def individuals(rng, low):
    merit, other = rng.normal(size=(2, len(low)))
    chance = 0.2 + 0.6 * stats.norm.cdf(merit - 0.5 * low) - 0.1 * low
    return {"x": merit - 0.5 * low, "z": other, "p": rng.random(len(low)) < chance}


SCENARIOS = {
    "Sampling weights": (weights, fc.demographic_parity(weight="w", **DECIDED)),
    "AUC": (auc, fc.parity("auc", score="s", max_difference=0.1)),
    "Mean of normal scores": (mean, fc.parity("mean_score", score="s", max_difference=5)),
    "Ratio of log-normal means": (skewed_mean, fc.parity("mean_score", score="s", min_ratio=0.8)),
    "Calibration": (calibration, fc.calibration(score="s", max_error=0.1)),
    "Within 4 strata": (strata, fc.demographic_parity(within="h", **DECIDED)),
    "Per 4 segments": (strata, fc.demographic_parity(per="h", **DECIDED)),
    "3 classes": (classes, fc.demographic_parity(classes="all", **DECIDED)),
    "Flip rate": (
        flips,
        fc.counterfactual_fairness(prediction="p", counterfactual="q", max_flip_rate=0.1),
    ),
    "Proxy": (proxy, fc.proxy(features=["x", "noise"], max_strength=0.3)),
    "Individuals": (individuals, fc.individual_fairness(features=["x", "z"], **DECIDED)),
}


def errors(name: str, rows: int, trials: int) -> tuple[float, float]:
    """Return the rates of false failures and of false passes, with groups of 1 to 4."""
    draw, check = SCENARIOS[name]
    suite, rng = fc.Suite(check, **SHARED), np.random.default_rng(rows)
    low = np.arange(rows) < rows // 5
    found = Counter(
        suite.evaluate(pl.DataFrame({"g": low, **draw(rng, low)})).results[0].verdict
        for _ in range(trials)
    )
    return found["fail"] / trials, found["pass"] / trials


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=400)
    trials = parser.parse_args().trials
    titles = [f"False {kind}, {rows:,} rows" for rows in SIZES for kind in ("failures", "passes")]
    print(f"| Bound | {' | '.join(titles)} |\n{'| --- ' * 5}|")
    for name in SCENARIOS:
        found = [f"{rate:.1%}" for rows in SIZES for rate in errors(name, rows, trials)]
        print(f"| {name} | {' | '.join(found)} |", flush=True)


if __name__ == "__main__":
    main()

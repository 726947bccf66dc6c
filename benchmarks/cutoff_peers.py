"""Cutoffs by group against fairlearn's ThresholdOptimizer and OxonFair, in accuracy and time.

python benchmarks/cutoff_peers.py [compas-scores-two-years.csv] [--rows 1000000]

ProPublica collected and labelled the COMPAS table for "Machine Bias" (2016). Given the path of
their CSV, this compares accuracies on it. It then times each library on synthetic rows. It needs
fairlearn, and uses oxonfair if that is installed. Times are of the processor, over all threads.
"""

import argparse
import time
from collections.abc import Callable
from functools import partial
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import polars as pl
from cutoff_margins import sample
from fairlearn.postprocessing import ThresholdOptimizer
from sklearn.base import BaseEstimator

import fairchecks as fc
from fairchecks.analysis import cutoffs

# Each criterion with its name in fairlearn.
CRITERIA = {
    "selection rate": (fc.demographic_parity, "demographic_parity"),
    "true positive rate": (fc.equal_opportunity, "true_positive_rate_parity"),
    "equalized odds": (fc.equalized_odds, "equalized_odds"),
}
GAPS = (0.0, 0.02, 0.1)


class Score(BaseEstimator):
    """A fitted model, whose one feature is its score."""

    is_fitted_ = True

    def fit(self, features: np.ndarray, labels: np.ndarray) -> "Score":
        """Learn nothing."""
        return self

    def predict(self, features: np.ndarray) -> np.ndarray:
        """Return the score."""
        return np.asarray(features)[:, 0]


def ours(table: pl.DataFrame, criterion: str, gap: float, **options: object) -> float | None:
    check = CRITERIA[criterion][0](max_difference=gap)
    suite = fc.Suite([check], by="group", label="label", score="score", prediction="decision")
    try:
        return cutoffs(suite, table, **options).accuracy
    except fc.DataError:
        return None


def fairlearn(table: pl.DataFrame, criterion: str, gap: float) -> Callable[[], float] | None:
    """Fit, and return the means to find the expected accuracy, which is not timed."""
    if gap and criterion == "equalized odds":  # it has no tolerance for that
        return None
    scores, groups = table.select("score").to_numpy().astype(float), table["group"].to_numpy()
    labels = table["label"].cast(pl.Int8).to_numpy()
    fitted = ThresholdOptimizer(
        estimator=Score(),
        constraints=CRITERIA[criterion][1],
        prefit=True,
        predict_method="predict",
        tol=gap or None,
    ).fit(scores, labels, sensitive_features=groups)

    def accuracy() -> float:
        chances = fitted._pmf_predict(scores, sensitive_features=groups)
        return float(chances[np.arange(len(labels)), labels].mean())

    return accuracy


def oxonfair(table: pl.DataFrame, criterion: str, gap: float) -> Callable[[], float]:
    """Do the same. Its constraint is the widest gap between groups, as ours is."""
    from oxonfair import FairPredictor, group_metrics

    scores, labels = table["score"].to_numpy(), table["label"].cast(pl.Int8).to_numpy()
    data = {"data": np.column_stack([1 - scores, scores]), "target": labels}
    data["groups"] = table["group"].to_numpy()
    fitted = FairPredictor(lambda rows: rows.copy(), data)
    rate = {"selection rate": "pos_pred_rate", "true positive rate": "recall"}[criterion]
    fitted.fit(group_metrics.accuracy, getattr(group_metrics, rate).max_diff, gap)
    return lambda: float((np.asarray(fitted.predict(data)) == labels).mean())


def timed(work: Callable[[], object], times: int = 1) -> tuple[object, float]:
    """Return a result, and the least time that it took."""
    seconds = []
    for _ in range(times):
        start = time.process_time()
        found = work()
        seconds.append(time.process_time() - start)
    return found, min(seconds)


def cell(work: Callable[[], object], times: int = 1) -> str:
    found, seconds = timed(work, times)
    accuracy = found() if callable(found) else found
    return "none" if accuracy is None else f"{accuracy:.2%} ({seconds:.2f} s)"


def on_compas(path: Path) -> None:
    rows = pl.read_csv(path, glob=False, infer_schema_length=None)
    ways = ["fairlearn", "Randomised, `margin=0`", "Randomised", "`margin=0`", "Default"]
    print(f"| By | Criterion | Gap | {' | '.join(ways)} |")
    for by in ("race", "sex"):
        table = rows.select(group=by, label="two_year_recid", score="decile_score")
        for criterion in CRITERIA:
            for gap in GAPS:
                own = partial(ours, table, criterion, gap)
                works = [partial(fairlearn, table, criterion, gap)]
                works += [partial(own, margin=0, randomize=True), partial(own, randomize=True)]
                works += [partial(own, margin=0), own]
                cells = " | ".join(cell(work, 2) for work in works)
                print(f"| {by} | {criterion} | {gap:g} | {cells} |")


def on_synthetic(rows: int) -> None:
    print(f"\n{rows:,} synthetic rows, selection rates within 0.05")
    for groups in (2, 5):
        case = sample(np.random.default_rng(0), groups, rows), "selection rate", 0.05
        works = {
            "`margin=0`": (partial(ours, *case, margin=0), 3),
            "default": (partial(ours, *case), 3),
            "randomised": (partial(ours, *case, margin=0, randomize=True), 3),
            f"fairlearn {version('fairlearn')}": (partial(fairlearn, *case), 1),
        }
        if find_spec("oxonfair"):
            works[f"oxonfair {version('oxonfair')}"] = (partial(oxonfair, *case), 1 + (groups == 2))
        for name, work in works.items():
            print(f"| {groups} groups | {name} | {cell(*work)} |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("csv", nargs="?", type=Path)
    parser.add_argument("--rows", type=int, default=1_000_000)
    given = parser.parse_args()
    if given.csv:
        on_compas(given.csv)
    on_synthetic(given.rows)

"""Times each feature through each interface, beside a hand-written Polars query of the same rows.

python -m benchmarks.sweep [--seed N] [--rows N]... [WORD]... runs the features that have one of the
words in their names. The seed changes the synthetic table: its groups, their names and their sizes.
"""

import argparse
import datetime as dt
import statistics
import tempfile
import time
from functools import partial
from pathlib import Path

import duckdb
import great_expectations as gx
import numpy as np
import pandera.polars
import polars as pl

import fairchecks as fc
import fairchecks.gx
import fairchecks.pandera

RUNS, DAYS = 5, 365
TODAY = dt.datetime.now(dt.UTC).date()
ROLES = {"by": "race", "label": "y", "prediction": "p", "score": "score", "confidence": 0.95}
# No check fails, so that each interface does the same work.
LENIENT = {"on_inconclusive": "warn", "severity": "info"}
LEFT_OUT = list(range(100))
CELLS = ("race", "y", "p")
SCORE, COST = pl.col("score"), {"name": "cost", "numerator": {"fn": 5, "fp": 1}}


def synthetic(rows, seed):
    rng = np.random.default_rng(seed)
    names = [f"Group {number} " + "x" * rng.integers(30) for number in range(rng.integers(4, 9))]
    shares = rng.dirichlet(np.full(len(names), 3.0))
    label = rng.random(rows) < rng.uniform(0.2, 0.6)
    score = np.clip(0.25 * label + 0.75 * rng.random(rows), 0.001, 0.999)
    table = pl.DataFrame(
        {
            "race": pl.Series(names)[rng.choice(len(names), rows, p=shares)],
            "sex": pl.Series(["female", "male"])[rng.integers(2, size=rows)],
            "region": rng.integers(rng.integers(3, 12), size=rows),
            "age": rng.integers(18, 90, size=rows),
            "person": rng.integers(rows // 3, size=rows),
            "weight": rng.uniform(0.5, 2, rows),
            "y": label,
            "score": score,
            "p": score >= 0.5,
        }
    )
    days_ago = (pl.len() - 1 - pl.int_range(pl.len())).cast(pl.Int64) * DAYS // pl.len()
    return table.with_columns(day=TODAY - pl.duration(days=days_ago))


def grouped(*keys, sums=(), where=True):
    return lambda table: table.filter(where).group_by(*keys).agg(pl.len(), *sums)


def histogram(*keys):
    return grouped(*keys, (SCORE * 2000).floor())


MOMENTS = (SCORE.mean().alias("mean"), SCORE.var())
FEATURES = {
    "Rates": (fc.equalized_odds(by=["race", "sex"]), grouped(*CELLS, "sex")),
    "Own metric": (
        fc.parity(COST | {"denominator": {"tp": 5, "fn": 5, "fp": 5, "tn": 5}}),
        grouped(*CELLS),
    ),
    "`where`": (
        fc.equalized_odds(where={"age": {"at_least": 40}}),
        grouped(*CELLS, where=pl.col("age") >= 40),
    ),
    "`where`, 100 people": (
        fc.equalized_odds(where={"person": {"not": LEFT_OUT}}),
        grouped(*CELLS, where=~pl.col("person").is_in(LEFT_OUT)),
    ),
    "`per`": (fc.equalized_odds(per="age"), grouped(*CELLS, "age")),
    "`recode`": (
        fc.equalized_odds(by="age", recode={"age": {"edges": [40]}}),
        grouped("y", "p", pl.col("age") >= 40),
    ),
    "Two models": (
        fc.equalized_odds(baseline_score="score", baseline_cutoff=0.45, max_worsening=0.5),
        grouped(*CELLS, SCORE >= 0.45),
    ),
    "`within`": (fc.equalized_odds(within="region"), grouped(*CELLS, "region")),
    "`weight`": (fc.equalized_odds(weight="weight"), grouped(*CELLS, sums=[pl.sum("weight")])),
    "`cluster`": (fc.equalized_odds(cluster="person"), grouped(*CELLS, "person")),
    "`subgroups`": (
        fc.demographic_parity(by=["race", "sex", "region"], subgroups=2, min_group_size=30),
        grouped("race", "sex", "region", "p"),
    ),
    "14 of 365 days": (
        fc.equalized_odds(time="day", window_days=14),
        grouped(*CELLS, "day", where=pl.col("day") > TODAY - dt.timedelta(14)),
    ),
    "Mean": (fc.parity("mean_score"), grouped("race", sums=MOMENTS)),
    "Log loss": (fc.parity("log_loss"), grouped("race", "y", sums=[SCORE.log().mean()])),
    "Calibration": (
        fc.calibration(max_error=0.9),
        grouped("race", "y", (SCORE * 10).floor().alias("bin"), sums=MOMENTS),
    ),
    "AUC": (fc.parity("auc"), histogram("race", "y")),
    "Distribution": (fc.distribution_parity(), histogram("race")),
    "Quantile": (fc.parity("quantile", q=0.9), grouped("race", sums=[SCORE.quantile(0.9)])),
    "`scoring_rate`": (fc.parity("scoring_rate"), grouped("race", SCORE.median() < SCORE)),
}


def suite_of(check):
    limit = {} if "max_error" in check.to_dict() else {"max_difference": 0.9}
    return fc.Suite(check, **ROLES, **LENIENT, **limit)


def interfaces(suite, table, file):
    """Return for each interface the call to time, and the rows that the hand-written query gets."""
    schema = pandera.polars.DataFrameSchema(checks=fairchecks.pandera.checks(suite))
    expectations = gx.ExpectationSuite("sweep", fairchecks.gx.expectations(suite))
    in_memory, on_disk = table.lazy(), pl.scan_parquet(file)
    return {
        "DataFrame": (partial(suite.evaluate, table), in_memory),
        "pandera": (partial(schema.validate, table), in_memory),
        "GX": (partial(fairchecks.gx.evaluate, table, expectations), in_memory),
        "LazyFrame": (partial(suite.evaluate, on_disk), on_disk),
        "`fc.scan`": (lambda: suite.evaluate(fc.scan(file)), on_disk),
        "DuckDB": (lambda: suite.evaluate(duckdb.read_parquet(str(file))), on_disk),
    }


def seconds(*calls):
    """Let some calls take turns, and return the median time of each after a warm-up."""
    times = [[] for _ in calls]
    for _ in range(RUNS + 1):
        for call, taken in zip(calls, times, strict=True):
            start = time.perf_counter()
            call()
            taken.append(time.perf_counter() - start)
    return [statistics.median(taken[1:]) for taken in times]


def sweep(table, file, words):
    has_header = False
    for name, (check, query) in FEATURES.items():
        if words and not any(word in name for word in words):
            continue
        cells = {}
        for title, (call, rows) in interfaces(suite_of(check), table, file).items():
            ours, by_hand = seconds(call, query(rows).collect)
            cells[title] = f"{ours * 1000:,.0f} ({ours / by_hand:.1f})"
        if not has_header:
            print(f"\n| ms (ratio), {table.height:,} rows | {' | '.join(cells)} |")
            print(f"| --- |{' ---: |' * len(cells)}")
            has_header = True
        print(f"| {name} | {' | '.join(cells.values())} |", flush=True)


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.sweep", description=__doc__)
    parser.add_argument("words", nargs="*")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--rows", type=int, action="append")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        for rows in options.rows or (10_000, 5_000_000):
            table, file = synthetic(rows, options.seed), Path(folder, f"{rows}.parquet")
            table.write_parquet(file)
            sweep(table, file, options.words)


if __name__ == "__main__":
    main()

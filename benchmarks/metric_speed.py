"""Each further metric against the usual way to get it exactly for each group, on synthetic rows.

python -m benchmarks.metric_speed [--rows N]

Times are by the clock, on a table in memory, and the best of three. Memory is the peak of a
process of its own that streams a Parquet file, of a quarter of the rows and then of all.
"""

import argparse
import itertools
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import polars as pl

import fairchecks as fc
from benchmarks.speed.data import write

COST = {
    "name": "cost",
    "numerator": {"fn": 5, "fp": 1},
    "denominator": {"tp": 1, "fp": 1, "fn": 1, "tn": 1},
}
ROLES = {"by": "race", "label": "y", "prediction": "p", "score": "score", "max_difference": 0.1}
CHECKS = {
    "quantile": fc.parity("quantile", q=0.9),
    "distribution_parity": fc.distribution_parity(),
    "log_loss": fc.parity("log_loss"),
    "root_mean_squared_error": fc.parity("root_mean_squared_error"),
    "average_precision": fc.parity("average_precision"),
    "matthews_correlation": fc.parity("matthews_correlation"),
    "An own cost": fc.parity(COST),
}


def peers():
    """Return, for each check, a library's name and its way from a table to the widest gap."""
    from scipy import stats
    from sklearn import metrics

    def gap(function, column):
        def run(table):
            groups = table.select("race", "y", column).partition_by("race")
            values = [function(rows["y"].to_numpy(), rows[column].to_numpy()) for rows in groups]
            return max(values) - min(values)

        return "scikit-learn", run

    def quantile(table):
        values = table.group_by("race").agg(pl.col("score").quantile(0.9, "linear"))["score"]
        return values.max() - values.min()

    def distance(table):
        groups = table.select("race", "score").partition_by("race")
        pairs = itertools.combinations([rows["score"].to_numpy() for rows in groups], 2)
        return max(stats.ks_2samp(*pair, method="asymp").statistic for pair in pairs)

    def cost(label, decision):
        _, fp, fn, _ = metrics.confusion_matrix(label, decision).ravel()
        return (5 * fn + fp) / len(label)

    return {
        "quantile": ("Polars", quantile),
        "distribution_parity": ("SciPy", distance),
        "log_loss": gap(metrics.log_loss, "score"),
        "root_mean_squared_error": gap(metrics.root_mean_squared_error, "score"),
        "average_precision": gap(metrics.average_precision_score, "score"),
        "matthews_correlation": gap(metrics.matthews_corrcoef, "p"),
        "An own cost": gap(cost, "p"),
    }


def ours(name):
    suite = fc.Suite(CHECKS[name], **ROLES)
    return lambda table: suite.evaluate(table).results[0].observed.value


def timed(run, table):
    """Return the least time of three runs, and the answer."""
    seconds = []
    for _ in range(3):
        start = time.perf_counter()
        answer = run(table)
        seconds.append(time.perf_counter() - start)
    return min(seconds), answer


def in_own_process(*arguments):
    """A child starts with its parent's peak of memory, so this one must hold no table yet."""
    command = [sys.executable, "-m", "benchmarks.metric_speed", *map(str, arguments)]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout.strip()


def compare(rows, folder):
    paths = [folder / f"decisions-{size}.parquet" for size in (rows // 4, rows)]
    for path in paths:
        in_own_process("--write", path)
    peaks = {name: [in_own_process("--peak", name, path) for path in paths] for name in CHECKS}
    table = pl.read_parquet(paths[-1], columns=["race", "y", "p", "score"])
    print(f"| {rows:,} rows | Seconds | The usual way | Times as fast | Gap is off by | MiB |")
    print("| --- " * 6 + "|")
    for name, (library, peer) in peers().items():
        (seconds, gap), (usual, exact) = timed(ours(name), table), timed(peer, table)
        print(
            f"| {name} | {seconds:.2f} | {library}, {usual:.2f} | {usual / seconds:.1f} "
            f"| {abs(gap - exact):.0e} | {' to '.join(peaks[name])} |",
            flush=True,
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--write", help=argparse.SUPPRESS)
    parser.add_argument("--peak", nargs=2, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.write:
        write(arguments.write, seed=0)
    elif arguments.peak:
        name, path = arguments.peak
        ours(name)(fc.scan(path))
        unit = 2**20 if sys.platform == "darwin" else 2**10
        print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // unit)
    else:
        with tempfile.TemporaryDirectory() as folder:
            compare(arguments.rows, Path(folder))


if __name__ == "__main__":
    main()

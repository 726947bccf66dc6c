"""Time `fairchecks.scan` on CSV against plain `polars.scan_csv` with the same group-by.

python benchmarks/csv_speed.py [--rows 10000000] [--repeats 5]

Each figure is the best of several runs in a process of its own. Peak memory needs Linux or macOS.
"""

import argparse
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl

import fairchecks as fc

FORMS = {
    "clean": {},
    "quoted text": {"quote_style": "non_numeric"},
    "CRLF": {"line_terminator": "\r\n"},
}
SUITE = fc.Suite([fc.equalized_odds(by="sex", max_difference=0.1)], label="y", prediction="p")
READERS = {
    "polars": lambda path: (
        pl.scan_csv(path).group_by("sex", "y", "p").len().collect(engine="streaming")
    ),
    "fairchecks": lambda path: SUITE.tally(fc.scan(path)),
}


def write(path, rows, form):
    rng = np.random.default_rng(0)
    with path.open("wb") as file:
        for start in range(0, rows, 250_000):
            size = min(250_000, rows - start)
            columns = {
                "id": np.arange(start, start + size),
                "sex": pl.Series(["female", "male"]).gather(rng.integers(0, 2, size)),
                "race": pl.Series(list("ABCDE")).gather(rng.integers(0, 5, size)),
                "age": rng.integers(18, 90, size),
                "income": rng.uniform(1e4, 1e5, size).round(2),
                "score": rng.random(size).round(4),
                "y": rng.integers(0, 2, size),
                "p": rng.integers(0, 2, size),
            }
            pl.DataFrame(columns).write_csv(file, include_header=start == 0, **form)


def measure(reader, path, repeats):
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        READERS[reader](path)
        times.append(time.perf_counter() - start)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    print(min(times), peak / (2**20 if sys.platform == "darwin" else 2**10))


def run(reader, path, repeats):
    words = [sys.executable, __file__, "--repeats", str(repeats), "--measure", reader, str(path)]
    return map(float, subprocess.check_output(words).split())


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--measure", nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.measure:
        measure(*options.measure, options.repeats)
        return
    print("| File | Rows | `scan_csv` | `scan` | Ratio | Peak memory of `scan` |")
    print("| --- | ---: | ---: | ---: | ---: | ---: |")
    cases = [("clean", options.rows // 4), *((name, options.rows) for name in FORMS)]
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "table.csv"
        for name, rows in cases:
            write(path, rows, FORMS[name])
            plain, _ = run("polars", path, options.repeats)
            ours, peak = run("fairchecks", path, options.repeats)
            figures = f"{plain:.2f} s | {ours:.2f} s | {ours / plain:.1f} | {peak:.0f} MiB"
            print(f"| {name} | {rows:,} | {figures} |", flush=True)


if __name__ == "__main__":
    main()

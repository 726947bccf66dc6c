"""Times `fairchecks status` on a year of 50 gates, against parsing the same JSON.

python benchmarks/status_page.py [GATES [DAYS]]

Each side is a process of its own, timed by its CPU. The reports are synthetic: each has three
checks, and 12 figures of groups.
"""

import datetime as dt
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import polars as pl

import fairchecks as fc

ROUNDS, TABLES = 3, 60
PARSE = """
import json, pathlib, sys
for path in pathlib.Path(sys.argv[1]).rglob("*.json"):
    json.loads(path.read_bytes())
"""
CHECKS = [
    fc.demographic_parity(by="race", min_ratio=0.8),
    fc.demographic_parity(by="sex", min_ratio=0.8),
    fc.equalized_odds(by="age", max_difference=0.1),
]
GROUPS = {"race": [*"ABCD"], "sex": ["female", "male"], "age": ["<30", "30 to 60", ">60"]}


def report_text(rng: np.random.Generator, rows: int = 3000) -> str:
    table = pl.DataFrame({column: rng.choice(values, rows) for column, values in GROUPS.items()})
    means = rng.normal(size=rows)
    table = table.with_columns(repaid=means > -0.5, approved=means + rng.normal(size=rows) > 0)
    suite = fc.Suite(CHECKS, name="NAME", owner="risk", label="repaid", prediction="approved")
    return suite.evaluate(table, as_of="2001-01-01").render("json")


def save_reports(folder: Path, gates: int, days: int) -> None:
    rng, today = np.random.default_rng(0), dt.datetime.now(dt.UTC).date()
    texts = [report_text(rng) for _ in range(TABLES)]
    for gate in range(gates):
        (folder / str(gate)).mkdir(parents=True)
        for day in (today - dt.timedelta(ago) for ago in range(days)):
            text = texts[rng.integers(TABLES)].replace("NAME", f"model {gate}")
            (folder / f"{gate}/{day}.json").write_text(text.replace("2001-01-01", str(day)))


def run(*words: object) -> tuple[float, float]:
    """Return a command's seconds of CPU, and its peak memory in MiB."""
    process = subprocess.Popen([sys.executable, *map(str, words)], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        sys.exit(f"{words} failed.")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def main(gates: int = 50, days: int = 365) -> None:
    with tempfile.TemporaryDirectory() as folder:
        reports, page = Path(folder, "reports"), Path(folder, "index.html")
        save_reports(reports, gates, days)
        size = sum(path.stat().st_size for path in reports.rglob("*.json"))
        rounds = [
            (
                run("-c", PARSE, reports),
                run("-m", "fairchecks", "status", reports, "--output", page),
            )
            for _ in range(ROUNDS)
        ]
        (parsing, _), (seconds, memory) = map(min, zip(*rounds, strict=True))
        print(
            f"{gates} gates by {days} days: {size / 1e6:.0f} MB of JSON, parsed in {parsing:.2f} s."
        )
        print(f"The page takes {seconds:.2f} s ({seconds / parsing:.2f} times as long),", end=" ")
        print(f"in {memory:.0f} MiB, and has {page.stat().st_size / 1e6:.2f} MB.")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))

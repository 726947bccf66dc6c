"""Thirty synthetic nights, under a plain nightly gate and under a rolling gate with confidence.

python sample_pipelines/small_group.py [report.html]

The model is fair for 19 nights. From night 20 on, it approves the smallest group far less often.
"""

import datetime as dt
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl

import fairchecks as fc

NIGHTS, FIRST_BIASED, APPLICANTS, WINDOW_DAYS = 30, 20, 600, 7

NIGHTLY = fc.Suite([fc.demographic_parity(by="race", min_ratio=0.8)], prediction="approved")
# A proved gap or an empty night blocks. While the evidence is too thin, the gate warns.
ROLLING = fc.Suite(
    NIGHTLY.checks, name="Rolling week", confidence=0.95, horizon=365, on_inconclusive="warn"
)


def decisions(night: int, seed: int) -> pl.DataFrame:
    """Group D has about 30 applicants a night."""
    rng = np.random.default_rng([seed, night])
    race = rng.choice(["A", "B", "C", "D"], APPLICANTS, p=[0.6, 0.25, 0.1, 0.05])
    rate = np.where((race == "D") & (night >= FIRST_BIASED), 0.15, 0.5)
    return pl.DataFrame({"race": race, "approved": rng.random(APPLICANTS) < rate})


def run(folder: str, seed: int = 0) -> Iterator[tuple[int, fc.Report, fc.Report]]:
    """Return each night's number, and the reports of the two gates."""
    history = fc.History(folder)
    for night in range(1, NIGHTS + 1):
        day, table = dt.date(2026, 4, night), decisions(night, seed)
        history.add(ROLLING.tally(table, partition=day))
        window = history.window(days=min(night, WINDOW_DAYS), until=day)
        yield night, NIGHTLY.evaluate(table), ROLLING.evaluate(window)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        nights = list(run(folder))
    for title, at in (("plain nightly", 1), ("rolling", 2)):
        blocked = [each[0] for each in nights if not each[at].passed]
        false_alarms = sum(night < FIRST_BIASED for night in blocked)
        caught = min(night for night in blocked if night >= FIRST_BIASED)
        print(f"The {title} gate: {false_alarms} false alarms, and blocks on night {caught}.")
    _, _, report = nights[caught - 1]
    print(f"\n{report}")
    if len(sys.argv) > 1:
        Path(sys.argv[1]).write_text(report.render("html"), encoding="utf-8")

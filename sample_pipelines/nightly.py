"""Ninety synthetic nights of loan decisions under one suite, and three things that go wrong.

python sample_pipelines/nightly.py [report.html]

The table grows by a day each night, and each loan's outcome arrives 30 days after its decision.
"""

import datetime as dt
import itertools
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl

import fairchecks as fc

SUITE = """\
version: 1
name: loans
by: race
prediction: approved
label: repaid
time: decided_on
window_days: 14
label_delay_days: 30
checks:
  - {name: approvals, criterion: demographic_parity, min_ratio: 0.8}
  - {name: good borrowers, criterion: equal_opportunity, max_difference: 0.1}
"""

NIGHTS, EARLIER_NIGHTS, APPLICANTS, LABEL_DELAY = 90, 45, 3000, 30

# The model drifts, and approves group C half as often. It is then rolled back.
DRIFT = range(10, 15)
# No outcome arrives. The feed is then repaired, and catches up.
DEAD_FEED = range(50, 55)
# A new model approves as many in group C, but picks them at random. Only their outcomes show that,
# 30 nights later. It is then rolled back too.
RANDOM_PICKS = range(35, 70)
ROLLBACKS = (DRIFT.stop, RANDOM_PICKS.stop)


def day_of(night: int) -> dt.date:
    return dt.date(2026, 3, 31) + dt.timedelta(night)


def decisions(night: int, seed: int) -> pl.DataFrame:
    """Return a night's decisions, with the outcomes that they will have."""
    rng = np.random.default_rng([seed, EARLIER_NIGHTS + night])
    race = rng.choice(["A", "B", "C"], APPLICANTS, p=[0.5, 0.3, 0.2])
    repaid = rng.random(APPLICANTS) < 0.6
    chance = np.where(repaid, 0.9, 0.15)
    if night in DRIFT:
        chance[race == "C"] /= 2
    if night in RANDOM_PICKS:
        chance[race == "C"] = 0.6
    approved = rng.random(APPLICANTS) < chance
    columns = {"decided_on": day_of(night), "race": race, "approved": approved, "repaid": repaid}
    return pl.DataFrame(columns)


def table_on(night: int, loans: pl.DataFrame) -> pl.DataFrame:
    """Return what is known on a night: no later decision, and only the outcomes that have come."""
    last_delivery = DEAD_FEED.start - 1 if night in DEAD_FEED else night
    has_outcome = pl.col("decided_on") <= day_of(last_delivery - LABEL_DELAY)
    known = loans.filter(pl.col("decided_on") <= day_of(night))
    return known.with_columns(repaid=pl.when(has_outcome).then("repaid"))


def suite_on(night: int) -> fc.Suite:
    """After a rollback, one more line leaves out the days of the model that was taken away."""
    rollbacks = [rollback for rollback in ROLLBACKS if rollback <= night]
    return fc.Suite.from_yaml(SUITE + (f"since: {day_of(rollbacks[-1])}\n" if rollbacks else ""))


def run(seed: int = 0) -> Iterator[tuple[int, fc.Report]]:
    """Return each night's number and report."""
    loans = pl.concat(decisions(night, seed) for night in range(-EARLIER_NIGHTS, NIGHTS + 1))
    for night in range(1, NIGHTS + 1):
        yield night, suite_on(night).evaluate(table_on(night, loans), as_of=day_of(night))


if __name__ == "__main__":
    for passed, stretch in itertools.groupby(run(), key=lambda entry: entry[1].passed):
        nights, reports = zip(*stretch, strict=True)
        print(f"Nights {nights[0]} to {nights[-1]}: {'published' if passed else 'blocked'}.")
        for result in reports[0].results:
            if result.blocking:
                print(f"  {result.name}: {result.message}")
        if not passed and len(sys.argv) > 1:
            Path(sys.argv[1]).write_text(reports[0].render("html"), encoding="utf-8")

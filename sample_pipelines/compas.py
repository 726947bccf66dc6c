"""COMPAS: equalized odds fails while predictive parity holds.

python sample_pipelines/compas.py [compas-scores-two-years.csv] [--html compas.html]

ProPublica collected and labelled the data for "Machine Bias" (2016), and published the counts
below. Given the path of their CSV, this reads its rows in place of the counts, and
the page also shows what other cutoffs on the decile score would do.
"""

import argparse
from pathlib import Path

import polars as pl

import fairchecks as fc
from fairchecks.analysis import explain

PUBLISHED_COUNTS = pl.LazyFrame(
    [
        ("African-American", 1, True, 1369),
        ("African-American", 1, False, 532),
        ("African-American", 0, True, 805),
        ("African-American", 0, False, 990),
        ("Caucasian", 1, True, 505),
        ("Caucasian", 1, False, 461),
        ("Caucasian", 0, True, 349),
        ("Caucasian", 0, False, 1139),
    ],
    schema=["race", "two_year_recid", "higher_risk", "defendants"],
    orient="row",
)

CHECKS = [fc.equalized_odds(max_difference=0.1), fc.predictive_parity(max_difference=0.05)]
SHARED = {"name": "COMPAS", "by": "race", "label": "two_year_recid", "min_group_size": 1000}
# A positive decision is "higher risk", so it is the negative one that is good for a defendant.
SHARED |= {"favorable": "negative"}

if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("csv", nargs="?", type=Path)
    parser.add_argument("--html", type=Path)
    given = parser.parse_args()
    if given.csv:
        table = pl.scan_csv(given.csv, glob=False)
        suite = fc.Suite(CHECKS, score="decile_score", cutoff=5, **SHARED)
    else:
        table = PUBLISHED_COUNTS
        suite = fc.Suite(CHECKS, prediction="higher_risk", count="defendants", **SHARED)
    print(suite.evaluate(table))
    if given.html:
        given.html.write_text(explain(suite, table).render("html"), encoding="utf-8")

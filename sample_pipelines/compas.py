"""COMPAS: equalized odds fails while predictive parity holds.

python sample_pipelines/compas.py [compas-scores-two-years.csv]

ProPublica collected and labelled the data for "Machine Bias" (2016), and published the counts
below. Given the path of their CSV, this reads its rows in place of the counts.
"""

import sys

import polars as pl

import fairchecks as fc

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

suite = fc.Suite(
    [fc.equalized_odds(max_difference=0.1), fc.predictive_parity(max_difference=0.05)],
    name="COMPAS",
    by="race",
    label="two_year_recid",
    prediction="higher_risk",
    count="defendants",
    min_group_size=1000,
)

if __name__ == "__main__":
    table = PUBLISHED_COUNTS
    if len(sys.argv) > 1:
        rows = pl.scan_csv(sys.argv[1], glob=False)
        table = rows.with_columns(higher_risk=pl.col("decile_score") >= 5, defendants=1)
    print(suite.evaluate(table))

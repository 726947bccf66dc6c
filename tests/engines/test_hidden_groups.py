"""Subgroups, ranks and probabilities give the same figures on every engine."""

import numpy as np
import polars as pl
import pytest

import fairchecks as fc
from benchmarks import hidden_groups as simulated
from tests.helpers import approximately, figures

RNG = np.random.default_rng(0)
TABLE = simulated.lists(RNG, 200).hstack(simulated.applicants(RNG, 2000, (0.3, 0, 0)))
TABLE = TABLE.with_columns(
    pl.col("area") // 10, rank=pl.when(pl.col("rank") < 9).then("rank"), c=1 - pl.col("b")
)
RANKS = {"by": "g", "rank": "rank", "query_id": "query"}
SUITE = fc.Suite(
    [
        fc.demographic_parity(by=["g", "is_in", "area"], subgroups=2, min_group_size=50),
        fc.demographic_parity(top=3, **RANKS),
        fc.exposure(**RANKS),
        fc.exposure(top=5, relevance="relevance", **RANKS),
        fc.demographic_parity(probabilities={"B": "b", "C": "c"}),
        fc.demographic_parity(probabilities={"B": "b"}, area="area"),
    ],
    prediction="p",
    min_ratio=0.8,
    confidence=0.95,
)
FAULTS = {"under 1": {"rank": pl.col("rank") - 1}, "add up to over": {"c": 0.9}}


def agrees(load):
    assert figures(SUITE.evaluate(load(TABLE))) == approximately(
        figures(SUITE.evaluate(TABLE)), 1e-7
    )
    for message, change in FAULTS.items():
        with pytest.raises(fc.DataError, match=message):
            SUITE.evaluate(load(TABLE.with_columns(**change)))


def test_databases(database):
    agrees(lambda table: database.scan(table.with_columns(pl.col("is_in").cast(pl.String))))


def test_other_engines(remote):
    agrees(remote)


def test_streams_and_saved_tallies():
    agrees(lambda table: table.to_arrow().to_reader(300))
    agrees(lambda table: fc.Tally.from_dict(SUITE.tally(table, partition="1").to_dict()))

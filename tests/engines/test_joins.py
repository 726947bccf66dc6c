"""A join on an engine gives what it gives in Polars. `tests/nightly` has the finer points."""

import polars as pl
import pytest

import fairchecks as fc
from tests.helpers import figures, people

WHOLE = people(200).select("g", "y", "p", pl.col("ssn").alias("the.key"))
PREDICTIONS = WHOLE[:180].drop("y").with_columns(pl.col("the.key").replace({3: None, 4: None}))
LABELS = WHOLE[20:].select("y", pl.col("the.key").replace({199: None}))
CHECK = fc.equalized_odds(
    by="g", label="y", prediction="p", max_difference=0.1, missing_values="exclude"
)


def conforms(load):
    expected, found = (
        fc.evaluate(fc.join(put(PREDICTIONS), put(LABELS), on="the.key"), CHECK)
        for put in (pl.DataFrame.lazy, load)
    )
    assert figures(found) == figures(expected)
    assert found.tables["joins"] == ({"columns": ["y"], "rows": 180, "unmatched": 20, "spare": 20},)


def test_a_database_joins(database):
    conforms(database.scan)


@pytest.mark.parametrize(
    "remote", ["ibis", "dask", pytest.param("spark", marks=pytest.mark.spark)], indirect=True
)
def test_a_dataframe_engine_joins(remote):
    conforms(remote)

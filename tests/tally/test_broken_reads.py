"""A read that fails part of the way gives an error, and never a verdict on the rows before."""

import polars as pl
import pytest

import fairchecks as fc
from tests.helpers import Watched, people

# One for each way in which Polars' tables are counted.
CHECKS = {
    "one group-by": [fc.demographic_parity(by="g")],
    "a histogram": [fc.parity("auc", by="g")],
    "several groupings": [fc.demographic_parity(by=by) for by in "ghij"],
    "a mean": [fc.parity("mean_score", by="g")],
    "two passes": [fc.parity("scoring_rate", by="g")],
}


@pytest.fixture(params=CHECKS)
def suite(request):
    return fc.Suite(CHECKS[request.param], label="y", prediction="p", score="s", max_difference=0.5)


def test_a_query_that_fails_near_its_end(suite):
    def query(table):
        return Watched(table).frame.with_columns(pl.col("g").cast(pl.Enum(known)).cast(pl.String))

    table = people(3000)
    known = table["g"].unique()
    assert suite.evaluate(query(table)).rows == 3000
    with pytest.raises(pl.exceptions.PolarsError):
        suite.evaluate(query(table.with_columns(table["g"].scatter(2990, "unknown"))))


def test_a_parquet_file_whose_last_rows_are_damaged(suite, tmp_path):
    from pyarrow import parquet

    path = tmp_path / "t.parquet"
    people(3000).write_parquet(path, row_group_size=250)
    last = parquet.read_metadata(path).row_group(11)
    with path.open("r+b") as file:
        for column in map(last.column, range(last.num_columns)):
            file.seek(column.data_page_offset)
            file.write(b"\xff" * 12)
    with pytest.raises(fc.DataError, match="damaged"):
        suite.evaluate(fc.scan(path))
    with pytest.raises((pl.exceptions.PolarsError, OSError)):
        suite.evaluate(pl.scan_parquet(path))

"""A read that fails part of the way gives an error, and never a verdict on the rows before."""

import itertools

import polars as pl
import pytest
from polars.io.plugins import register_io_source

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


@pytest.mark.parametrize("error", [pl.exceptions.PanicException, StopIteration, MemoryError])
def test_a_query_that_is_cut_off_by_no_ordinary_error(suite, error):
    def step(batch):
        if batch["id"].max() > 2900:
            raise error
        return batch

    frame = Watched(people(3000).with_row_index("id")).frame
    with pytest.raises((error, RuntimeError)):
        suite.evaluate(frame.map_batches(step, streamable=True, projection_pushdown=False))


@pytest.mark.newest  # the oldest Polars hands over no batches, and would read for ever
def test_a_query_is_stopped_when_its_rows_are_refused(monkeypatch):
    monkeypatch.setenv("FAIRCHECKS_MAX_CELLS", "100")
    table = people(3000).with_row_index("id")
    endless = register_io_source(
        lambda names, *_: itertools.repeat(table[names or table.columns]), schema=table.schema
    )
    check = fc.parity("mean_score", by="id", score="s", max_difference=0.5)
    with pytest.raises(fc.DataError, match="over 100 cells"):
        fc.evaluate(endless, check)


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

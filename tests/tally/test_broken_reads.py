"""A read that fails part of the way gives an error, and never a verdict on the rows before."""

import itertools
import traceback

import polars as pl
import pyarrow.dataset as ds
import pytest
from polars.io.plugins import register_io_source

import fairchecks as fc
import fairchecks.sql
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


def with_a_word(tmp_path, last="a,0.5,SECRET"):
    """A CSV whose last line is faulty, beyond the lines from which readers infer types."""
    path = tmp_path / "t.csv"
    path.write_text("g,s,p\n" + "a,0.5,1\nb,0.5,0\n" * 100_000 + f"{last}\n")
    return path


def words(tmp_path):
    return pl.read_csv(with_a_word(tmp_path), infer_schema=False)


def on_duckdb(tmp_path, query):
    table = words(tmp_path).to_arrow()
    return pytest.importorskip("duckdb").connect().from_arrow(table).project(query)


QUOTING_QUERIES = {
    "polars cast": lambda path: words(path).lazy().cast({"p": pl.Int64}),
    "polars dates": lambda path: words(path).lazy().with_columns(pl.col("p").str.to_date("%d")),
    "polars csv": lambda path: pl.scan_csv(with_a_word(path)),
    "arrow csv": lambda path: ds.dataset(with_a_word(path), format="csv"),
    "arrow ragged csv": lambda path: ds.dataset(with_a_word(path, "SECRET,1"), format="csv"),
    "duckdb cast": lambda path: on_duckdb(path, "g, p::int as p"),
    "duckdb csv": lambda path: (
        pytest.importorskip("duckdb").connect().read_csv(str(with_a_word(path)))
    ),
}
DECISIONS = fc.Suite(fc.demographic_parity(by="g", prediction="p", max_difference=0.5))


def assert_quotes_nothing(read):
    with pytest.raises(Exception, match="failed on a value") as caught:
        read()
    assert "SECRET" not in "".join(traceback.format_exception(caught.value)) + repr(caught.value)
    assert caught.value.__context__ is None


@pytest.mark.parametrize("query", QUOTING_QUERIES)
def test_the_error_of_a_query_quotes_no_row(query, tmp_path):
    make, place = QUOTING_QUERIES[query], tmp_path / "published.parquet"
    assert_quotes_nothing(lambda: DECISIONS.evaluate(make(tmp_path)))
    assert_quotes_nothing(lambda: DECISIONS.publish(make(tmp_path), place))
    assert not place.exists()


def test_the_error_of_postgres_quotes_no_row(postgres):
    query = "select g, p::int as p from (values ('a', '1'), ('b', 'SECRET')) as t (g, p)"
    with pytest.importorskip("psycopg").connect(postgres) as connection:
        assert_quotes_nothing(lambda: fairchecks.sql.evaluate(DECISIONS, connection, query=query))


@pytest.mark.spark
def test_the_error_of_spark_quotes_no_row(spark):
    table = spark.createDataFrame([("a", "1"), ("b", "SECRET")], "g string, p string")
    assert_quotes_nothing(lambda: DECISIONS.evaluate(table.selectExpr("g", "to_number(p, '9') p")))

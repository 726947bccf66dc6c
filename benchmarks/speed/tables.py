"""One file as a table of each library."""

import os
from pathlib import Path

from benchmarks.speed.data import ATTRIBUTES

WIDE_BY = [*((name,) for name in ATTRIBUTES), ("a0", "a3"), ("a4", "a7")]


def lazy(path):
    import polars as pl

    scans = {".csv": pl.scan_csv, ".jsonl": pl.scan_ndjson, ".arrow": pl.scan_ipc}
    return scans.get(Path(path).suffix, pl.scan_parquet)(path)


def memory(path):
    return lazy(path).collect()


def arrow(path):
    from pyarrow import parquet

    return parquet.read_table(path)


def dataset(path):
    from pyarrow import dataset

    return dataset.dataset(path)


def pandas(path):
    import pandas as pd

    return pd.read_parquet(path)


def duckdb(path):
    """A connection, with the table `decisions`."""
    import duckdb

    connection = duckdb.connect()
    connection.execute("SET enable_progress_bar = false")
    connection.read_parquet(path).create("decisions")
    return connection


def relation(path):
    return duckdb(path).table("decisions")


def postgres(_):
    """A connection to the server that the benchmark started and filled."""
    import psycopg

    return psycopg.connect(os.environ["FAIRCHECKS_BENCH_POSTGRES"], autocommit=True)


def spark(path):
    from tests.services import spark_session

    return spark_session(Path(path).parent).read.parquet(path)


def s3(path):
    import polars as pl

    options = {"aws_allow_http": "true", "aws_region": "us-east-1"}
    return pl.scan_parquet(
        f"s3://lake/{Path(path).name}", storage_options=options, credential_provider=None
    )


def delta(path):
    import polars as pl

    return pl.scan_delta(path)

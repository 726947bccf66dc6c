import contextlib
import sqlite3
import uuid
from decimal import Decimal

import duckdb
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import fairchecks.sql

POSTGRES_TYPES = {
    pl.Boolean: "boolean",
    pl.Int64: "bigint",
    pl.Float32: "real",
    pl.Float64: "float8",
    pl.Decimal: "numeric(9, 2)",
    pl.Date: "date",
    pl.Datetime: "timestamp",
}


def pytest_collection_modifyitems(items):
    """Spark's tests are long. Run first, they share one session and keep no worker waiting."""
    items.sort(key=lambda item: item.get_closest_marker("spark") is None)


def quoted(name):
    return '"' + name.replace('"', '""') + '"'


def ticked(name):
    return "`" + name.replace("`", "``") + "`"


def store(connection, table, name, marker):
    """Create a table through a DB-API connection."""
    is_sqlite = isinstance(connection, sqlite3.Connection)
    is_mysql = type(connection).__module__.startswith("pymysql")
    types = POSTGRES_TYPES | ({pl.Float32: "float", pl.Datetime: "datetime(6)"} if is_mysql else {})
    quote = ticked if is_mysql else quoted
    kinds = [
        "" if is_sqlite and t != pl.Boolean else types.get(t.base_type(), "text")
        for t in table.dtypes
    ]
    columns = ", ".join(f"{quote(c)} {kind}" for c, kind in zip(table.columns, kinds, strict=True))
    if is_sqlite:  # which has neither 32-bit floats nor dates
        table = table.with_columns(
            pl.col(pl.Float32).cast(pl.String).cast(pl.Float64), pl.col(pl.Date).cast(pl.String)
        )
    rows = [
        [float(v) if is_sqlite and isinstance(v, Decimal) else v for v in row]
        for row in table.rows()
    ]
    with contextlib.closing(connection.cursor()) as cursor:
        cursor.execute(f"CREATE TABLE {quote(name)} ({columns})")
        target = quote(name) if is_sqlite else quote(name).replace("%", "%%")
        cursor.executemany(
            f"INSERT INTO {target} VALUES ({', '.join([marker] * table.width)})", rows
        )
    connection.commit()


@pytest.fixture(params=["sqlite", "duckdb", "postgres"])
def database(request):
    """A DB-API connection as `.connection`, and `.load(table)`, which gives the table's name."""
    if request.param == "postgres":
        import psycopg

        connection = psycopg.connect(request.getfixturevalue("postgres"), autocommit=True)
    else:
        connection = duckdb.connect() if request.param == "duckdb" else sqlite3.connect(":memory:")

    class Database:
        dialect = request.param

        def load(self, table, name=None):
            name = name or f"t{uuid.uuid4().hex}"
            if request.param == "duckdb":
                connection.register(name, connection.from_arrow(table.to_arrow()).to_arrow_table())
            else:
                store(connection, table, name, "?" if request.param == "sqlite" else "%s")
            return name

        def scan(self, table):
            return fairchecks.sql.scan(connection, table=self.load(table))

    Database.connection = connection
    with contextlib.closing(connection):
        yield Database()


@pytest.fixture(params=["duckdb", "ibis", "dask", pytest.param("spark", marks=pytest.mark.spark)])
def remote(request, tmp_path):
    """Turns a Polars table into one of another engine."""

    def convert(table):
        if request.param == "duckdb":
            return duckdb.connect().from_arrow(table.to_arrow())
        if request.param == "ibis":
            import ibis

            plain = table.with_columns(pl.col(pl.Categorical).cast(pl.String))
            return ibis.memtable(plain.to_arrow())
        if request.param == "dask":
            import dask.dataframe

            # Dask would turn decimals that are Python objects into text.
            kinds = {pa.decimal128(9, 2): pd.ArrowDtype(pa.decimal128(9, 2))}
            return dask.dataframe.from_pandas(
                table.to_pandas(types_mapper=kinds.get), npartitions=3
            )
        path = tmp_path / f"{uuid.uuid4().hex}.parquet"
        table.rename(lambda name: f"c{table.columns.index(name)}").write_parquet(path)
        return request.getfixturevalue("spark").read.parquet(str(path)).toDF(*table.columns)

    return convert

"""Engines that speak a warehouse's SQL on this machine."""

import datetime as dt
import itertools
import os
import subprocess
import tempfile
import time
import uuid
from contextlib import closing, contextmanager
from pathlib import Path

import polars as pl
import pytest
from sqlglot import exp

from tests.stores import free_ports

TYPES = {
    pl.Boolean: "BOOLEAN",
    pl.Int64: "BIGINT",
    pl.Int32: "BIGINT",
    pl.Float32: "FLOAT",
    pl.Float64: "DOUBLE",
    pl.Decimal: "DECIMAL(9, 2)",
    pl.Date: "DATE",
    pl.Datetime: "DATETIME",
}
ZONED = {
    "mysql": "TIMESTAMP NULL",
    "clickhouse": "Nullable(DateTime('Pacific/Kiritimati'))",
    "trino": "TIMESTAMP WITH TIME ZONE",
}
# Where ZetaSQL packs the year, the month and so on of a time.
SHIFTS = (26, 22, 17, 12, 6, 0)


def is_zoned(dtype):
    return bool(getattr(dtype, "time_zone", None))


def new_name():
    return f"T{uuid.uuid4().hex.upper()}"


class Cursor:
    """A DB-API cursor, and its connection, round a function from SQL to columns and rows."""

    def __init__(self, run):
        self._run = run

    def cursor(self):
        return self

    def execute(self, query):
        columns, self._rows = self._run(query)
        self.description = [(name, kind, *[None] * 5) for name, kind in columns]

    def fetchall(self):
        return self._rows

    def close(self):
        pass


class ZetaSql:
    """The reference engine of BigQuery's SQL."""

    dialect = "bigquery"

    def __init__(self):
        self.connection, self._tables = Cursor(self._run), {}

    def load(self, table):
        self._tables[name := new_name()] = table
        return name

    def _run(self, query):
        from zetasql import api, types

        kinds = types.TypeKind
        by_type = {pl.Boolean: kinds.TYPE_BOOL, pl.Int64: kinds.TYPE_INT64}
        by_type |= {pl.Date: kinds.TYPE_DATE, pl.Datetime: kinds.TYPE_DATETIME}
        by_type |= dict.fromkeys((pl.Float32, pl.Float64, pl.Decimal), kinds.TYPE_DOUBLE)
        ((name, table),) = ((n, t) for n, t in self._tables.items() if n in query)
        # BigQuery has no 32-bit floats.
        table = table.with_columns(pl.col(pl.Float32, pl.Decimal).cast(pl.String).cast(pl.Float64))
        declared = api.TableBuilder(name)
        for column, dtype in table.schema.items():
            kind = by_type.get(dtype.base_type(), kinds.TYPE_STRING)
            declared.add_column(column, kinds.TYPE_TIMESTAMP if is_zoned(dtype) else kind)
        language = types.LanguageOptions.maximum_features()
        language.product_mode = types.ProductMode.PRODUCT_EXTERNAL
        functions = types.ZetaSQLBuiltinFunctionOptions(language_options=language)
        catalog = api.CatalogBuilder("tests").add_table(declared.build())
        rows = [types.TableData.Row(cell=[*map(_to_zetasql, row)]) for row in table.rows()]
        prepared = (
            api.PreparedQuery.builder()
            # This build has no collations, so there is none to remove. And BigQuery allows no
            # backtick in a column's name, so sqlglot does not escape one as ZetaSQL does.
            .set_sql(query.replace("COLLATE(", "CONCAT(").replace("``", "\\`"))
            .set_analyzer_options(types.AnalyzerOptions(language_options=language))
            .set_catalog(catalog.with_builtin_functions(functions).build())
            .set_table_content({name: types.TableContent(table_data=types.TableData(row=rows))})
            .prepare()
        )
        with prepared:
            found = prepared.execute().content.table_data
            names = {kinds.TYPE_DOUBLE: "FLOAT64"}
            columns = [
                (c.name, names.get(c.type.type_kind) or kinds(c.type.type_kind).name[5:])
                for c in prepared.columns
            ]
            return columns, [[*map(_from_zetasql, row.cell)] for row in found.row] if found else []


def _to_zetasql(value):
    from zetasql import api, types

    makers = {bool: api.Value.bool, int: api.Value.int64, float: api.Value.double}
    makers |= {str: api.Value.string, dt.date: lambda day: api.Value.date(*day.timetuple()[:3])}
    if isinstance(value, dt.datetime) and value.tzinfo:
        return api.Value.timestamp(value).to_proto()
    if isinstance(value, dt.datetime):
        bits = sum(part << shift for part, shift in zip(value.timetuple(), SHIFTS, strict=False))
        packed = types.Value.Datetime(bit_field_datetime_seconds=bits, nanos=0)
        return types.Value(datetime_value=packed)
    return types.Value() if value is None else makers[type(value)](value).to_proto()


def _from_zetasql(cell):
    if cell.date_value is not None:
        return dt.date(1970, 1, 1) + dt.timedelta(cell.date_value)
    if cell.datetime_value is not None:
        bits = cell.datetime_value.bit_field_datetime_seconds
        ends = itertools.pairwise((64, *SHIFTS))
        return dt.datetime(*(bits % (1 << top) >> shift for top, shift in ends))
    values = (cell.bool_value, cell.int64_value, cell.double_value, cell.string_value)
    return next((value for value in values if value is not None), None)


class Database:
    """An engine with a DB-API driver of its own."""

    def __init__(self, dialect, connection, suffix=""):
        self.dialect, self.connection, self._suffix = dialect, connection, suffix

    def load(self, table):
        name, dialect = new_name(), self.dialect
        if dialect == "snowflake":  # where a plain name is in capitals, and every float has 64 bits
            table = table.rename(lambda column: column.upper() if column.isalnum() else column)
            table = table.with_columns(pl.col(pl.Float32).cast(pl.String).cast(pl.Float64))
        kinds = [self._type(dtype) for dtype in table.dtypes]
        names = (exp.to_identifier(column, quoted=True).sql(dialect) for column in table.columns)
        columns = ", ".join(map("{} {}".format, names, kinds))
        rows = (", ".join(map(self._literal, row, kinds)) for row in table.rows())
        statements = [f"CREATE TABLE {name} ({columns}){self._suffix}"]
        statements += [f"INSERT INTO {name} VALUES ({'), ('.join(rows)})"] * bool(table.height)
        for statement in statements:
            with closing(self.connection.cursor()) as cursor:
                cursor.execute(statement)
                if cursor.description:
                    cursor.fetchall()
        return name.lower() if dialect in ("trino", "postgres") else name

    def _type(self, dtype):
        if is_zoned(dtype):
            return ZONED.get(self.dialect, "TIMESTAMPTZ")
        kind = exp.DataType.build(TYPES.get(dtype.base_type(), "TEXT"))
        kind.set("nullable", True)
        return kind.sql(self.dialect)

    def _literal(self, value, kind):
        text = str(value).lower() if isinstance(value, bool) else str(value)
        if isinstance(value, float):
            text = text.replace("inf", "Infinity").replace("nan", "NaN")
        if isinstance(value, dt.datetime) and self.dialect in ("mysql", "clickhouse"):
            text = text.removesuffix("+00:00")  # they take no offset, and load in UTC
            if self.dialect == "clickhouse":
                return f"toDateTime('{text}', 'UTC')"
        literal = "NULL" if value is None else exp.Literal.string(text).sql(self.dialect)
        is_bare = isinstance(value, str) or self.dialect in ("mysql", "sqlite")
        return literal if is_bare else f"CAST({literal} AS {kind})"


@contextmanager
def zetasql():
    yield ZetaSql()


@contextmanager
def clickhouse():
    from chdb import dbapi

    with closing(dbapi.connect()) as connection:
        yield Database("clickhouse", connection, " ENGINE = Memory")


@contextmanager
def snowflake():
    """An emulator, which takes the place of Snowflake's connector and opens no connection."""
    import fakesnow
    from snowflake import connector

    with fakesnow.patch(), closing(connector.connect(database="tests", schema="public")) as opened:
        yield Database("snowflake", opened)


@contextmanager
def trino():
    """One node on loopback, with only the memory connector."""
    from trino import dbapi

    if not (home := os.environ.get("FAIRCHECKS_TRINO")):
        pytest.skip("FAIRCHECKS_TRINO does not name Trino's folder")
    (port,) = free_ports(1)
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "etc/catalog").mkdir(parents=True)
        Path(folder, "plugin").mkdir()
        Path(folder, "plugin/memory").symlink_to(Path(home, "plugin/memory"))
        Path(folder, "etc/catalog/memory.properties").write_text("connector.name=memory\n")
        Path(folder, "etc/config.properties").write_text(
            f"coordinator=true\nhttp-server.http.port={port}\nweb-ui.enabled=false\n"
            f"discovery.uri=http://127.0.0.1:{port}\nnode.environment=tests\n"
            "node.bind-ip=127.0.0.1\nnode.internal-address=127.0.0.1\n"
        )
        words = ["java", "-Xmx2G", "-XX:TieredStopAtLevel=1", "-Djdk.attach.allowAttachSelf=true"]
        words += ["-Dconfig=etc/config.properties", "-cp", f"{home}/lib/*"]
        log = Path(folder, "log")
        with (
            log.open("w") as output,
            subprocess.Popen(
                [*words, "io.trino.server.TrinoServer"], cwd=folder, stdout=output, stderr=output
            ) as run,
        ):
            try:
                while "SERVER STARTED" not in log.read_text():
                    assert run.poll() is None, log.read_text()[-3000:]
                    time.sleep(0.2)
                place = {"host": "127.0.0.1", "port": port, "user": "tests", "timezone": "UTC"}
                with dbapi.connect(**place, catalog="memory", schema="default") as connection:
                    yield Database("trino", connection)
            finally:
                run.kill()


class Databricks:
    """Databricks' dialect, on the Spark that it is built on."""

    dialect = "databricks"

    def __init__(self, spark, folder):
        self._spark, self._folder, self.connection = spark, folder, Cursor(self._run)

    def load(self, table):
        path = str(self._folder / f"{(name := new_name())}.parquet")
        table.rename(lambda column: f"c{table.columns.index(column)}").write_parquet(path)
        self._spark.read.parquet(path).toDF(*table.columns).createTempView(name)
        return name

    def _run(self, query):
        found = self._spark.sql(query)
        return found.dtypes, found.collect()

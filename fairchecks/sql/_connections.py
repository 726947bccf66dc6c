"""Talking to a DB-API driver. Nothing here ever shows a connection, which may hold a password."""

from __future__ import annotations

import sys
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from typing import Any

from fairchecks._util.interrupts import interruptibly
from fairchecks.errors import SpecError

_DRIVERS = {
    "sqlite3": "sqlite",
    "duckdb": "duckdb",
    "_duckdb": "duckdb",
    "psycopg": "postgres",
    "psycopg2": "postgres",
    "pg8000": "postgres",
    **dict.fromkeys(("pymysql", "MySQLdb", "mysql.connector", "mariadb"), "mysql"),
    "snowflake": "snowflake",
    "google.cloud.bigquery": "bigquery",
    "databricks": "databricks",
}


def _is_sqlalchemy(connection: object, *classes: str) -> bool:
    engine = sys.modules.get("sqlalchemy.engine")
    return engine is not None and isinstance(connection, tuple(getattr(engine, c) for c in classes))


def dialect_of(connection: Any) -> str:
    """Tell the dialect from the connection's class."""
    if _is_sqlalchemy(connection, "Engine", "Connection"):
        return str(connection.dialect.name)
    if not hasattr(connection, "cursor"):
        raise SpecError(
            f"connection must be a DB-API connection or a SQLAlchemy engine, not a "
            f"{type(connection).__name__}. For a URL, pass sqlalchemy.create_engine(url)."
        )
    inner = getattr(connection, "dbapi_connection", connection)
    for cls in type(inner).__mro__:
        for module, dialect in _DRIVERS.items():
            if f"{cls.__module__}.".startswith(f"{module}."):
                return dialect
    raise SpecError(
        f"The SQL dialect of a {type(inner).__module__}.{type(inner).__name__} is not known. "
        "Set dialect to one of sqlglot's, such as 'postgres'."
    )


@contextmanager
def cursor_of(connection: Any) -> Iterator[Any]:
    """Return a cursor in the user's own session, so that it sees what they have not committed."""
    if _is_sqlalchemy(connection, "Engine"):
        with connection.connect() as opened, cursor_of(opened) as cursor:
            yield cursor
    elif hasattr(connection, "register") and hasattr(connection, "fetchall"):
        yield connection  # DuckDB's cursor is a new session, without the temporary tables
    else:
        raw = connection.connection if _is_sqlalchemy(connection, "Connection") else connection
        with closing(raw.cursor()) as cursor:
            yield cursor


def fetch(cursor: Any, sql: str) -> list[tuple[Any, ...]]:
    """Run a query, and return its rows as tuples whatever the connection's row factory."""

    def query() -> Any:
        cursor.execute(sql)
        return cursor.fetchall()

    connection = getattr(cursor, "connection", cursor)
    cancel = getattr(connection, "interrupt", None) or getattr(connection, "cancel", None)
    rows = interruptibly(query, cancel)
    return [tuple(row.values() if isinstance(row, Mapping) else row) for row in rows]

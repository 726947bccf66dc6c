"""The command line's own connection to a database. Its password is never shown."""

from __future__ import annotations

import os
import re
import sqlite3
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote

from fairchecks._cli.flags import FILE_URL, Reading
from fairchecks._files.file import database_kind
from fairchecks._storage.locations import is_url
from fairchecks._util.text import printable, quote
from fairchecks.errors import DataError, SpecError

if TYPE_CHECKING:
    from fairchecks.contracts._servers import Server

Scan = Callable[[str | Sequence[str] | None, str | None], object]

# A password before the host, and the value of any parameter.
_SECRETS = re.compile(
    r"://[^:/]*:(.*)@|[?&][^=&]*(?:pass|pwd|secret|token|key|odbc)[^=&]*=([^&]+)", re.I
)


@contextmanager
def database(data: list[str] | None, flags: Reading, server: Server | None) -> Iterator[Scan]:
    """Connect, and return what names a table or a query there."""
    from fairchecks import sql
    from fairchecks.sql._connections import dialect_of
    from fairchecks.sql._source import checked_dialect, stored_name

    url, file = _address(data, flags, server)

    def scan(table: str | Sequence[str] | None, query: str | None) -> object:
        if (table is None) == (query is None):
            raise SpecError("Set exactly one of --sql-table and --sql-query.")
        if isinstance(table, tuple):  # a contract's plain names are in the database's own case
            dialect = checked_dialect(dialect_of(connection))
            table = [stored_name(part, dialect) for part in table]
        rows = sql.scan(connection, table=table, query=query)
        with _explained(url, "read that table"):
            rows._probe()
        return rows

    with ExitStack() as cleanup:
        with _explained(url, "connect"):
            connection = cleanup.enter_context(_open_file(file) if file else _open_url(url))
        try:
            yield scan
        except Exception as error:
            if not _is_of_a_driver(error):
                raise
            raise DataError(  # its text could quote a row
                f"The database stopped the query ({type(error).__name__}). To see why, evaluate "
                "the same suite from Python."
            ) from None


def _address(data: list[str] | None, flags: Reading, server: Server | None) -> tuple[str, str]:
    """Return a database's URL, or else its file."""
    if flags.connection_env is None:
        if server and not data:
            return server.address()
        if not data or len(data) > 1 or is_url(data[0]):
            raise SpecError(
                "Name the database: one local DuckDB or SQLite file, or --connection-env."
            )
        return "", data[0]
    if data:
        raise SpecError("--connection-env stands in for DATA. Give only one of the two.")
    if not re.fullmatch(r"\w+", flags.connection_env):
        raise SpecError(
            "--connection-env takes the name of an environment variable, not its value."
        )
    if not (url := os.environ.get(flags.connection_env, "").strip()):
        raise SpecError(
            f"The environment variable {quote(flags.connection_env)} is not set. Set it to a "
            "SQLAlchemy URL, such as postgresql+psycopg://user:password@host/database."
        )
    if (match := FILE_URL.fullmatch(url)) and match[2]:
        raise SpecError("The URL of a DuckDB or SQLite file takes no query here. Remove it.")
    return ("", match[1]) if match else (url, "")


def _open_file(name: str) -> Any:
    """Open a file for reading alone, or a mistyped name would make an empty database."""
    path = Path(name).expanduser()
    try:
        with path.open("rb") as file:
            kind = database_kind(file.read(16))
    except OSError as error:
        raise DataError(f"Cannot read {printable(name)}: {error.strerror}.") from None
    if kind is None:
        raise DataError(f"{printable(name)} is no DuckDB or SQLite file, so it takes no SQL.")
    if kind == "sqlite":
        return closing(sqlite3.connect(f"{path.resolve().as_uri()}?mode=ro", uri=True))
    return closing(_library("duckdb").connect(str(path), read_only=True))


@contextmanager
def _open_url(url: str) -> Iterator[Any]:
    sqlalchemy = _library("sqlalchemy")
    try:
        parsed = sqlalchemy.engine.make_url(re.sub("^postgres://", "postgresql://", url))
    except (sqlalchemy.exc.ArgumentError, ValueError):
        parsed = None
    if parsed is None or "@" in (parsed.host or ""):
        raise SpecError(
            "The connection is no SQLAlchemy URL. Write it as "
            "dialect+driver://user:password@host/database, with any @ in the password as %40."
        )
    engine = sqlalchemy.create_engine(parsed, poolclass=sqlalchemy.pool.NullPool)
    with engine.connect() as connection:
        yield connection


def _library(name: str) -> Any:
    try:
        return import_module(name)
    except ModuleNotFoundError:
        raise SpecError(f"This database needs {name}. Install it: pip install {name}.") from None


def _is_of_a_driver(error: Exception) -> bool:
    """Go by the base class that DB-API asks of every driver."""
    return any(kind.__name__ in ("Error", "SQLAlchemyError") for kind in type(error).__mro__)


@contextmanager
def _explained(url: str, aim: str) -> Iterator[None]:
    """Pass on the driver's own words, at a step that reads no row."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise SpecError(f"The database's driver is missing. Install {error.name}.") from None
    except Exception as error:
        if not _is_of_a_driver(error):
            raise
        text = str(getattr(error, "orig", None) or error).strip().partition("\n")[0]
        for secret in filter(None, (part for found in _SECRETS.findall(url) for part in found)):
            text = text.replace(secret, "***").replace(unquote(secret), "***")
        raise DataError(f"Cannot {aim}: {text}") from None

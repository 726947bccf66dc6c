"""The flags of the commands, and the table that they name: files or a database, and its joins."""

from __future__ import annotations

import functools
import glob
import inspect
import os
import re
import sqlite3
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, fields
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any
from urllib.parse import unquote

import typer
from typer.core import TyperCommand

from fairchecks._files.listing import database_kind
from fairchecks._files.options import (
    Dates,
    Escape,
    InputFormat,
    Mark,
    Percent,
    Quotes,
    Totals,
    option,
)
from fairchecks._storage import files
from fairchecks._storage.locations import check_url, is_url
from fairchecks._util.text import as_number, printable, quote, quote_all
from fairchecks.errors import DataError, SpecError

# The URL of a database that is a file, and any query.
_FILE_URL = re.compile(r"(?:sqlite|duckdb)(?:\+\w+)?:///([^?]+)(\?.*)?")

if TYPE_CHECKING:
    from fairchecks.contracts._load import Server as ContractServer


def _flag(metavar: str | None, help: str) -> Any:
    return typer.Option(metavar=metavar, help=help)


# Names are text and not paths, which would make s3://bucket a folder's name, and ./- into -.
Data = Annotated[list[str] | None, typer.Argument(metavar="DATA", hidden=True)]
Suite = Annotated[str | None, _flag("FILE", "The suite, in YAML.")]
Contract = Annotated[str | None, _flag("FILE", "A data contract, in place of --suite.")]
Table = Annotated[str | None, _flag("NAME", "The contract's table, if it has several.")]
Server = Annotated[str | None, _flag("NAME", "The contract's server, if it has several.")]
Format = Annotated[
    files.Format | None,
    _flag(None, "The report's format. By default the output's suffix decides, or text."),
]
Output = Annotated[
    list[str] | None, _flag("FILE", "Write the report to this file. Repeat it for more.")
]
HideCounts = Annotated[
    int | None,
    typer.Option(metavar="N", min=2, help="Hide counts under N, and what would give them away."),
]
About = Annotated[
    list[str] | None,
    _flag("NAME=VALUE", "What the report is about, as in model=v12. Repeat it for more."),
]
AsOf = Annotated[str | None, _flag("DAY", "The day that the run is for. By default, today in UTC.")]
NotifyEnv = Annotated[
    list[str] | None,
    _flag("NAME", "Send an alert to the Apprise URLs in this environment variable. It may repeat."),
]
Baseline = Annotated[str | None, _flag("FILE", "An earlier JSON report, for max_worsening.")]

Tallies = Annotated[
    list[str] | None, _flag("FILE", "A saved tally, or a glob of them. Repeat it for more.")
]
History = Annotated[str | None, _flag("FOLDER", "A folder with a tally for each partition.")]
Partition = Annotated[str | None, _flag("ID", "The ID under which DATA goes into the history.")]
Last = Annotated[int | None, _flag("N", "Judge the history's last N partitions.")]
Days = Annotated[int | None, _flag("N", "Judge the history's last N days.")]
Until = Annotated[str | None, _flag("ID", "The window's last partition or day.")]
MaxMissingDays = Annotated[int | None, _flag("N", "Stop if the window lacks over N days.")]


@dataclass(frozen=True, kw_only=True)
class ReadFlags:
    """How to read the table: the flags of a database, of `join`, and each option of `scan`."""

    connection_env: Annotated[
        str | None,
        _flag("NAME", "In place of DATA, a variable that holds a database's SQLAlchemy URL."),
    ] = None
    sql_table: Annotated[
        str | None,
        _flag("NAME", "The table or view of that database, or of a DuckDB or SQLite file."),
    ] = None
    sql_query: Annotated[str | None, _flag("SQL", "A query, in place of --sql-table.")] = None
    join: Annotated[
        list[str] | None,
        _flag("DATA", "A table of labels or attributes to join. Repeat it for more."),
    ] = None
    on: Annotated[list[str] | None, _flag("KEY", "The key: a column, or several with commas.")] = (
        None
    )
    many_to_one: Annotated[
        bool, typer.Option("--many-to-one", help="Let several predictions have the same key.")
    ] = False
    input_format: Annotated[
        InputFormat | None, _flag(None, "The data's format. By default the content decides.")
    ] = None
    sheet: Annotated[str | None, _flag("NAME", "The sheet of a workbook.")] = None
    encoding: Annotated[str | None, _flag("NAME", "The encoding of text, such as cp1250.")] = None
    separator: Annotated[
        str | None, _flag("MARK", "A character, or comma, semicolon, tab or pipe.")
    ] = None
    quotes: Annotated[
        Quotes,
        _flag(None, "Refuse a quoted cell that seems to take in rows, trust it, or ignore quotes."),
    ] = "check"
    header_line: Annotated[
        int | None, _flag("N", "The header's line. All above it is skipped.")
    ] = None
    decimal: Annotated[Mark | None, _flag(None, "The decimal mark.")] = None
    percent: Annotated[Percent | None, _flag(None, "Read 45% as 0.45, or as 45.")] = None
    dates: Annotated[
        Dates | None, _flag(None, "The order of day, month and year, or leave dates as text.")
    ] = None
    null_values: Annotated[
        list[str] | None, _flag("WORD", "A word that means a missing value. Repeat it for more.")
    ] = None
    totals: Annotated[Totals, _flag(None, "What to do with a row that looks like a total.")] = (
        "error"
    )
    verbatim: Annotated[
        bool, typer.Option("--verbatim", help="Match column names exactly, and keep .0 and spaces.")
    ] = False
    column_names: Annotated[
        str | None, _flag("NAMES", "The columns of a file with no header, with commas.")
    ] = None
    escape: Annotated[
        Escape | None, _flag(None, "How quotes are escaped, if they are not doubled.")
    ] = None
    sha256: Annotated[
        bool, typer.Option("--sha256", help="Give each file's SHA-256 in the report.")
    ] = False

    def sources(self, data: list[str] | None) -> list[str]:
        """List the names of all that is read."""
        url = os.environ.get(self.connection_env or "", "").strip()
        file = [match[1]] if (match := _FILE_URL.fullmatch(url)) else []
        # DuckDB's queries can name files.
        quoted = re.findall(r"""['"]([^'"]+\.\w+)['"]""", self.sql_query or "")
        queried = [name for name in quoted if glob.glob(name, recursive=True)]  # noqa: PTH207
        return [*(data or ()), *(self.join or ()), *file, *queried]


def entries(pairs: list[str] | None) -> dict[str, str]:
    """Read the uses of `--about`."""
    by_name: dict[str, str] = {}
    for pair in pairs or ():
        name, equals, value = pair.partition("=")
        if not equals or name.strip() in by_name:
            raise SpecError(f"--about takes each name once, as in model=v12, not {quote(pair)}.")
        by_name[name.strip()] = value
    return by_name


def reads_files(command: Callable[..., None]) -> Callable[..., None]:
    """Add to a command the flags of `ReadFlags`, in place of its parameter `reading`."""
    shared = inspect.signature(ReadFlags, eval_str=True).parameters

    @functools.wraps(command)
    def run(**given: Any) -> None:
        reading = ReadFlags(**{name: given.pop(name) for name in shared})
        command(**given, reading=reading)

    declared = inspect.signature(command, eval_str=True).parameters
    parameters = [parameter for parameter in declared.values() if parameter.name != "reading"]
    parameters += shared.values()
    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run


Values = Annotated[
    list[str] | None,
    typer.Option(
        metavar="OUTCOME=AMOUNT",
        help="What a true_positive, false_positive, false_negative or true_negative is worth. "
        "Give all four, and --volume, for the frontier in money.",
    ),
]
Volume = Annotated[
    float | None, typer.Option(metavar="N", help="The number of decisions to price.")
]


def amounts(pairs: list[str] | None) -> dict[str, float] | None:
    """Read the uses of `--value`, if there are any."""
    by_outcome = {}
    for pair in pairs or ():
        outcome, _, amount = pair.partition("=")
        outcome, number = outcome.strip().replace("-", "_"), as_number(amount.strip())
        if number is None or outcome in by_outcome:
            raise SpecError(
                f"--value takes each outcome once, as in false_positive=-250, not {quote(pair)}."
            )
        by_outcome[outcome] = float(number)
    return by_outcome or None


class Command(TyperCommand):
    """Refuses a second value for a flag that takes one. Left to itself, Typer keeps the last."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """Parse as Typer does, and then check what was given."""
        words = list(args)
        rest = super().parse_args(ctx, args)
        flags = {
            name: flag
            for flag in self.params
            for name in (*flag.opts, *flag.secondary_opts)
            if name.startswith("--")
        }
        given: dict[Any, list[str]] = defaultdict(list)
        remaining = iter(words)
        for word in iter(lambda: next(remaining, "--"), "--"):
            name, equals, value = word.partition("=")
            if (flag := flags.get(name)) is not None:
                is_switch = getattr(flag, "is_flag", False)
                given[flag].append(name if is_switch else value if equals else next(remaining))
        for flag, values in given.items():
            for value in values if flag.metavar in ("FILE", "FOLDER") else ():
                check_url(value, flag.opts[0])
            if len(set(values)) > 1 and not flag.multiple:
                raise SpecError(
                    f"{flag.opts[0]} takes one value, but is given as "
                    f"{quote_all(dict.fromkeys(values))}. Keep one."
                )
        return rest


_OF_A_DATABASE = ("connection_env", "sql_table", "sql_query")
_OF_A_JOIN = ("join", "on", "many_to_one")
_HOW_TO_JOIN = (
    "A join takes DATA, --join for each further table, and --on once for all of them or once for "
    "each. For a key of several columns, write --on first,second."
)


@contextmanager
def named_table(
    data: list[str] | None, flags: ReadFlags, server: ContractServer | None = None
) -> Iterator[object]:
    """Return the table, or None if nothing names one. Flags come before a contract's `server`."""
    given = {flag.name: getattr(flags, flag.name) for flag in fields(flags)}
    given = {
        name: value for name, value in given.items() if value not in (getattr(ReadFlags, name), [])
    }
    options = {
        name: value for name, value in given.items() if name not in (*_OF_A_DATABASE, *_OF_A_JOIN)
    }
    if given.keys() & _OF_A_DATABASE or (server and not server.files):
        for name in options:
            raise SpecError(f"{option(name)} says how to read files, and this reads a database.")
        with database(data, flags, server) as scan_table:
            is_named = flags.sql_table is not None or flags.sql_query is not None
            rows = scan_table(
                server.table if server and not is_named else flags.sql_table, flags.sql_query
            )
            yield _joined(rows, flags, lambda name: scan_table(name, None))
        return
    from fairchecks import scan

    if server and server.files:
        served: dict[str, Any] = {**server.read_options, **options}
        yield _joined(scan(server.files, **served), flags, lambda name: scan([name], **options))
    elif data:
        yield _joined(scan(data, **options), flags, lambda name: scan([name], **options))
    elif given:
        if given.keys() & _OF_A_JOIN:
            raise SpecError(_HOW_TO_JOIN)
        raise SpecError(f"{option(next(iter(given)))} says how to read DATA, and there is none.")
    else:
        yield None


def _joined(rows: object, flags: ReadFlags, name: Callable[[str], object]) -> object:
    from fairchecks import join

    others, keys, many = flags.join or [], flags.on or [], flags.many_to_one
    if (others or keys or many) and not (others and len(keys) in (1, len(others))):
        raise SpecError(_HOW_TO_JOIN)
    for other, key in zip(others, keys * len(others), strict=False):
        rows = join(rows, name(other), on=key.split(","), many_to_one=many)
    return rows


Scan = Callable[[str | Sequence[str] | None, str | None], object]

# A password before the host, and the value of any parameter.
_SECRETS = re.compile(
    r"://[^:/]*:(.*)@|[?&][^=&]*(?:pass|pwd|secret|token|key|odbc)[^=&]*=([^&]+)", re.I
)


@contextmanager
def database(
    data: list[str] | None, flags: ReadFlags, server: ContractServer | None
) -> Iterator[Scan]:
    """Connect, and return what names a table or a query there."""
    from fairchecks import sql
    from fairchecks.sql._api import checked_dialect, dialect_of, stored_name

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


def _address(
    data: list[str] | None, flags: ReadFlags, server: ContractServer | None
) -> tuple[str, str]:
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
    if (match := _FILE_URL.fullmatch(url)) and match[2]:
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
        for secret in filter(None, (part for match in _SECRETS.findall(url) for part in match)):
            text = text.replace(secret, "***").replace(unquote(secret), "***")
        raise DataError(f"Cannot {aim}: {text}") from None

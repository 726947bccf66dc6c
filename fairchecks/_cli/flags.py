"""The arguments and flags of the commands."""

import functools
import glob
import inspect
import os
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any

import typer

from fairchecks import _records
from fairchecks._files.options import (
    Dates,
    Escape,
    InputFormat,
    Mark,
    Percent,
    Quotes,
    Totals,
)
from fairchecks._util.text import quote
from fairchecks.errors import SpecError

# The URL of a database that is a file, and any query.
FILE_URL = re.compile(r"(?:sqlite|duckdb)(?:\+\w+)?:///([^?]+)(\?.*)?")


def _flag(metavar: str | None, help: str) -> Any:
    return typer.Option(metavar=metavar, help=help)


# Names are text and not paths, which would make s3://bucket a folder's name, and ./- into -.
Data = Annotated[list[str] | None, typer.Argument(metavar="DATA", hidden=True)]
Suite = Annotated[str | None, _flag("FILE", "The suite, in YAML.")]
Contract = Annotated[str | None, _flag("FILE", "A data contract, in place of --suite.")]
Table = Annotated[str | None, _flag("NAME", "The contract's table, if it has several.")]
Server = Annotated[str | None, _flag("NAME", "The contract's server, if it has several.")]
Format = Annotated[
    _records.Format | None,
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
class Reading:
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
        file = [match[1]] if (match := FILE_URL.fullmatch(url)) else []
        # DuckDB's queries can name files.
        quoted = re.findall(r"""['"]([^'"]+\.\w+)['"]""", self.sql_query or "")
        queried = [name for name in quoted if glob.glob(name, recursive=True)]  # noqa: PTH207
        return [*(data or ()), *(self.join or ()), *file, *queried]


def entries(pairs: list[str] | None) -> dict[str, str]:
    """Read the uses of `--about`."""
    found: dict[str, str] = {}
    for pair in pairs or ():
        name, equals, value = pair.partition("=")
        if not equals or name.strip() in found:
            raise SpecError(f"--about takes each name once, as in model=v12, not {quote(pair)}.")
        found[name.strip()] = value
    return found


def reads_files(command: Callable[..., None]) -> Callable[..., None]:
    """Add to a command the flags of `Reading`, in place of its parameter `reading`."""
    shared = inspect.signature(Reading).parameters

    @functools.wraps(command)
    def run(**given: Any) -> None:
        reading = Reading(**{name: given.pop(name) for name in shared})
        command(**given, reading=reading)

    own = inspect.signature(command, eval_str=True).parameters
    parameters = [each for each in own.values() if each.name != "reading"] + [*shared.values()]
    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {each.name: each.annotation for each in parameters}
    return run

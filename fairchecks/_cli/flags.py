"""The arguments and flags of the commands."""

import functools
import inspect
from collections.abc import Callable
from dataclasses import asdict, dataclass, fields
from pathlib import Path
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
    option,
)
from fairchecks.errors import SpecError


def _flag(metavar: str | None, help: str) -> Any:
    return typer.Option(metavar=metavar, help=help)


# Text and not paths, which would turn s3://bucket into a folder's name, and ./- into -.
Data = Annotated[list[str], typer.Argument(metavar="DATA", hidden=True)]
OptionalData = Annotated[list[str] | None, typer.Argument(metavar="DATA", hidden=True)]
Suite = Annotated[Path | None, _flag("FILE", "The suite, in YAML.")]
Contract = Annotated[Path | None, _flag("FILE", "A data contract, in place of --suite.")]
Table = Annotated[str | None, _flag("NAME", "The contract's table, if it has several.")]
Format = Annotated[
    _records.Format | None,
    _flag(None, "The report's format. By default the output's suffix decides, or text."),
]
Output = Annotated[
    list[Path] | None, _flag("FILE", "Write the report to this file. Repeat it for more.")
]
HideCounts = Annotated[
    int | None,
    typer.Option(metavar="N", min=2, help="Hide counts under N, and what would give them away."),
]
Baseline = Annotated[Path | None, _flag("FILE", "An earlier JSON report, for max_worsening.")]

Tallies = Annotated[
    list[str] | None, _flag("FILE", "A saved tally, or a glob of them. Repeat it for more.")
]
History = Annotated[Path | None, _flag("FOLDER", "A folder with a tally for each partition.")]
Partition = Annotated[str | None, _flag("ID", "The ID under which DATA goes into the history.")]
Last = Annotated[int | None, _flag("N", "Judge the history's last N partitions.")]
Days = Annotated[int | None, _flag("N", "Judge the history's last N days.")]
Until = Annotated[str | None, _flag("ID", "The window's last partition or day.")]
MaxMissingDays = Annotated[int | None, _flag("N", "Stop if the window lacks over N days.")]


@dataclass(frozen=True, kw_only=True)
class Reading:
    """The flags that say how to read DATA: those of `join`, and then each option of `scan`."""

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

    def sources(self, data: list[str] | None) -> list[str]:
        """List the names of all that is read."""
        return [*(data or ()), *(self.join or ())]

    def table(self, data: list[str] | None) -> object:
        """Name the table, with each of the others joined to it."""
        from fairchecks import join, scan

        options = asdict(self)
        others, keys = options.pop("join") or [], options.pop("on") or []
        many = options.pop("many_to_one")
        if (others or keys or many) and not (data and others and len(keys) in (1, len(others))):
            raise SpecError(
                "A join takes DATA, --join for each further table, and --on once for all of them "
                "or once for each. For a key of several columns, write --on first,second."
            )
        if not data and (
            stray := [f.name for f in fields(self) if getattr(self, f.name) != f.default]
        ):
            raise SpecError(f"{option(stray[0])} says how to read DATA, and there is none.")
        rows: object = scan(data, **options) if data else None
        for other, key in zip(others, keys * len(others), strict=False):
            rows = join(rows, scan([other], **options), on=key.split(","), many_to_one=many)
        return rows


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

"""The arguments and flags of the commands. Each flag for reading is an option of `scan`."""

import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

from fairchecks._io.scan import Files, scan
from fairchecks._join import join
from fairchecks._report import report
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
    report.Format | None,
    _flag(None, "The report's format. By default the output's suffix decides, or text."),
]
Output = Annotated[Path | None, _flag("FILE", "Write the report to this file.")]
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

Join = Annotated[
    list[str] | None, _flag("DATA", "A table of labels or attributes to join. Repeat it for more.")
]
On = Annotated[list[str] | None, _flag("KEY", "The key: a column, or several with commas.")]
ManyToOne = Annotated[
    bool, typer.Option("--many-to-one", help="Let several predictions have the same key.")
]

# What `reads_files` hands a command: `scan`, with the options that the user gave.
Read = Callable[[list[str]], Files]

_READING = {
    "input_format": _flag(None, "The data's format. By default the content decides."),
    "sheet": _flag("NAME", "The sheet of a workbook."),
    "encoding": _flag("NAME", "The encoding of text, such as cp1250."),
    "separator": _flag("MARK", "A character, or comma, semicolon, tab or pipe."),
    "quotes": _flag(
        None, "Refuse a quoted cell that seems to take in rows, trust it, or ignore quotes."
    ),
    "header_line": _flag("N", "The header's line. All above it is skipped."),
    "decimal": _flag(None, "The decimal mark."),
    "percent": _flag(None, "Read 45% as 0.45, or as 45."),
    "dates": _flag(None, "The order of day, month and year, or leave dates as text."),
    "null_values": _flag("WORD", "A word that means a missing value. Repeat it for more."),
    "totals": _flag(None, "What to do with a row that looks like a total."),
    "verbatim": typer.Option(
        "--verbatim", help="Match column names exactly, and keep .0 and spaces."
    ),
}


def reads_files(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command a flag for each option of `scan`, in place of its parameter `read`."""

    @functools.wraps(command)
    def run(**given: Any) -> None:
        options = {name: given.pop(name) for name in _READING}
        command(**given, read=functools.partial(scan, **options))

    own = inspect.signature(command, eval_str=True).parameters
    of_scan = inspect.signature(scan, eval_str=True).parameters
    parameters = [each for each in own.values() if each.name != "read"]
    for name, flag in _READING.items():
        kind: Any = list[str] | None if name == "null_values" else of_scan[name].annotation
        parameters.append(of_scan[name].replace(annotation=Annotated[kind, flag]))
    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {each.name: each.annotation for each in parameters}
    return run


def joined(
    read: Read,
    data: list[str] | None,
    others: list[str] | None,
    on: list[str] | None,
    many: bool,
) -> object:
    """Name the table, with each of the others joined to it."""
    others, keys = others or [], on or []
    if (others or keys or many) and not (data and others and len(keys) in (1, len(others))):
        raise SpecError(
            "A join takes DATA, --join for each further table, and --on once for all of them or "
            "once for each. For a key of several columns, write --on first,second."
        )
    rows: object = read(data) if data else None
    for other, key in zip(others, keys * len(others), strict=False):
        rows = join(rows, read([other]), on=key.split(","), many_to_one=many)
    return rows

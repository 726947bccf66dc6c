"""The arguments and flags of the commands. Each flag for reading is an option of `scan`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from fairchecks._io import options
from fairchecks._report import report


def _flag(metavar: str | None, help: str) -> Any:
    return typer.Option(metavar=metavar, help=help)


# Text and not paths, which would turn s3://bucket into a folder's name, and ./- into -.
Data = Annotated[list[str], typer.Argument(metavar="DATA", hidden=True)]
Suite = Annotated[Path | None, _flag("FILE", "The suite, in YAML.")]
Contract = Annotated[Path | None, _flag("FILE", "A data contract, in place of --suite.")]
Table = Annotated[str | None, _flag("NAME", "The contract's table, if it has several.")]
Format = Annotated[
    report.Format | None,
    _flag(None, "The report's format. By default the output's suffix decides, or text."),
]
Output = Annotated[Path | None, _flag("FILE", "Write the report to this file.")]

InputFormat = Annotated[
    options.InputFormat | None, _flag(None, "The data's format. By default the content decides.")
]
Sheet = Annotated[str | None, _flag("NAME", "The sheet of a workbook.")]
Encoding = Annotated[str | None, _flag("NAME", "The encoding of text, such as cp1250.")]
Separator = Annotated[str | None, _flag("MARK", "A character, or comma, semicolon, tab or pipe.")]
Quotes = Annotated[
    options.Quotes,
    _flag(None, "Refuse a quoted cell that seems to take in rows, trust it, or ignore quotes."),
]
HeaderLine = Annotated[int | None, _flag("N", "The header's line. All above it is skipped.")]
Decimal = Annotated[options.Mark | None, _flag(None, "The decimal mark.")]
Percent = Annotated[options.Percent | None, _flag(None, "Read 45% as 0.45, or as 45.")]
Dates = Annotated[
    options.Dates | None, _flag(None, "The order of day, month and year, or leave dates as text.")
]
NullValues = Annotated[
    list[str] | None, _flag("WORD", "A word that means a missing value. Repeat it for more.")
]
Totals = Annotated[options.Totals, _flag(None, "What to do with a row that looks like a total.")]
Verbatim = Annotated[
    bool, typer.Option("--verbatim", help="Match column names exactly, and keep .0 and spaces.")
]

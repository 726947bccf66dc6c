"""The commands and their exit statuses."""

from __future__ import annotations

import json
import sys
from pathlib import Path
from typing import Annotated, NoReturn

import typer

from fairchecks._cli import flags
from fairchecks._cli.contract import contract as write_contract
from fairchecks._cli.output import Output, OutputError, emit
from fairchecks._io.scan import scan
from fairchecks._spec.schema import suite_schema
from fairchecks._suite import Suite
from fairchecks._text import printable
from fairchecks._version import __version__
from fairchecks.errors import DataError, SpecError

NOTHING_BLOCKS, BLOCKED, COULD_NOT_RUN = 0, 1, 2

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _show_version(wanted: bool) -> None:
    if wanted:
        emit(f"fairchecks {__version__}\n", sys.stdout)
        raise typer.Exit


@app.callback()
def _program(
    version: Annotated[
        bool,
        typer.Option("--version", help="Show the version.", callback=_show_version, is_eager=True),
    ] = False,
) -> None:
    """Fairness as a data-quality check."""


@app.command()
def validate(
    data: flags.Data,
    suite: flags.Suite = None,
    contract: flags.Contract = None,
    table: flags.Table = None,
    format: flags.Format = None,
    output: flags.Output = None,
    input_format: flags.InputFormat = None,
    sheet: flags.Sheet = None,
    encoding: flags.Encoding = None,
    separator: flags.Separator = None,
    quotes: flags.Quotes = "check",
    header_line: flags.HeaderLine = None,
    decimal: flags.Decimal = None,
    percent: flags.Percent = None,
    dates: flags.Dates = None,
    null_values: flags.NullValues = None,
    totals: flags.Totals = "error",
    verbatim: flags.Verbatim = False,
) -> None:
    """Judge a table of predictions by a suite, or by the rules of a data contract.

    DATA is one table: files, folders or globs of Parquet, Arrow IPC, CSV, JSON Lines or xlsx,
    or - for standard input.

    Exit status: 0 if nothing blocks, 1 if a check blocks, 2 if it could not run.
    """
    destination = Output.prepare(output, format, data=data, inputs=[suite, contract])
    checks = _load(suite, contract, table)
    files = scan(
        data,
        input_format=input_format,
        sheet=sheet,
        encoding=encoding,
        separator=separator,
        quotes=quotes,
        header_line=header_line,
        decimal=decimal,
        percent=percent,
        dates=dates,
        null_values=null_values,
        totals=totals,
        verbatim=verbatim,
    )
    report = checks.evaluate(files)
    destination.write(report)
    raise typer.Exit(NOTHING_BLOCKS if report.passed else BLOCKED)


def _load(suite: Path | None, contract: Path | None, table: str | None) -> Suite:
    if contract is not None and suite is None:
        from fairchecks import contracts

        return contracts.load(contract, table=table)
    if contract is not None or suite is None:
        raise SpecError("Give exactly one of --suite FILE and --contract FILE.")
    if table is not None:
        raise SpecError("--table names a table of a contract. Use it with --contract.")
    return Suite.from_yaml(suite)


app.command()(write_contract)


@app.command()
def schema() -> None:
    """Print the JSON Schema of a suite, for editors."""
    emit(json.dumps(suite_schema(), indent=2) + "\n", sys.stdout)


def main() -> None:
    """Run the command line."""
    try:
        app(prog_name="fairchecks")
    except (SpecError, DataError, OutputError) as error:
        _stop(str(error))
    except ImportError as error:
        _stop(str(error))
    except Exception as error:
        # Python would exit with 1, which here means a verdict. The text could quote a row.
        _stop(
            f"An unexpected {type(error).__name__} stopped the run. To see where, "
            "evaluate the same suite and table from Python."
        )


def _stop(message: str) -> NoReturn:
    emit(f"fairchecks: {printable(message)}\n", sys.stderr)
    sys.exit(COULD_NOT_RUN)

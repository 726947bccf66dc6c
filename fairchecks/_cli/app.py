"""The program and its commands.

Each command imports what it runs only as it runs, so that help and mistakes come at once.
"""

from __future__ import annotations

import json
import sys
from typing import Annotated, Literal

import typer

from fairchecks._cli import gate
from fairchecks._cli.audit import audit
from fairchecks._cli.command import Command
from fairchecks._cli.contract import contract
from fairchecks._cli.diagnose import diagnose
from fairchecks._cli.export import export
from fairchecks._cli.holding import release_ctrl_c
from fairchecks._cli.output import emit
from fairchecks._cli.template import template
from fairchecks._version import __version__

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
    context: typer.Context,
    version: Annotated[
        bool,
        typer.Option("--version", help="Show the version.", callback=_show_version, is_eager=True),
    ] = False,
) -> None:
    """Fairness as a data-quality check."""
    # For these, see `output.clearing`.
    if context.invoked_subcommand not in ("validate", "render", "audit", "diagnose"):
        release_ctrl_c()


for _command in (*gate.COMMANDS, audit, diagnose, template, contract):
    app.command(cls=Command)(_command)
app.add_typer(export)


@app.command()
def schema(
    of: Annotated[
        Literal["suite", "report"], typer.Argument(metavar="[suite|report]", show_default=False)
    ] = "suite",
) -> None:
    """Print the JSON Schema of a suite, for editors, or that of a report."""
    from fairchecks._report.schema import report_schema
    from fairchecks._spec.schema import suite_schema

    found = suite_schema() if of == "suite" else report_schema()
    emit(json.dumps(found, indent=2) + "\n", sys.stdout)

"""The command that writes rules into a data contract."""

from __future__ import annotations

import sys
from typing import Annotated

import typer

from fairchecks._cli.holding import load_polars
from fairchecks._cli.output import OutputError, emit
from fairchecks._storage.locations import (
    locate,
)
from fairchecks._util.text import printable
from fairchecks.errors import SpecError

_OUT_OF_DATE = 1


def contract(
    path: Annotated[
        str, typer.Argument(metavar="CONTRACT", help="An Open Data Contract Standard v3 file.")
    ],
    suite: Annotated[
        str | None, typer.Option(metavar="FILE", help="Write this suite into the contract.")
    ] = None,
    sql: Annotated[
        bool, typer.Option("--sql", help="Export the checks as SQL rules, for datacontract-cli.")
    ] = False,
    table: Annotated[
        str | None, typer.Option(metavar="NAME", help="The table, if the contract has several.")
    ] = None,
    dialect: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="The dialect of --sql. By default the servers decide."),
    ] = None,
    check: Annotated[
        bool, typer.Option("--check", help="Write nothing, and say whether the file would change.")
    ] = False,
) -> None:
    """Write a suite, or SQL rules, into a data contract. All else in it stays as it is.

    Exit status: 0 if the contract is up to date, 1 if --check finds that it is not, 2 if it could
    not run.
    """
    load_polars()
    from fairchecks._suite import Suite

    if suite is None and not sql:
        raise SpecError("Say what to write into the contract: --suite FILE, --sql, or both.")
    if dialect is not None and not sql:
        raise SpecError("--dialect belongs to --sql. Add --sql, or leave --dialect out.")
    try:
        from fairchecks.contracts._write import revise
    except ModuleNotFoundError as error:
        raise SpecError(str(error)) from error
    checks = None if suite is None else Suite.from_yaml(locate(suite, "--suite"))
    revision = revise(locate(path, "The contract"), table, suite=checks, sql=sql, dialect=dialect)
    name = printable(str(path))
    if revision.after == revision.before:
        emit(f"{name} is up to date.\n", sys.stdout)
    elif check:
        emit(f"{name} is out of date. Run this command without --check.\n", sys.stdout)
        raise typer.Exit(_OUT_OF_DATE)
    else:
        try:
            revision.save()
        except OSError as error:
            raise OutputError(f"Cannot write {path}: {error.strerror}.") from None
        emit(f"Updated {name}.\n", sys.stdout)

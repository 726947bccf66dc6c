"""The commands that write a suite in another tool's form."""

from __future__ import annotations

import sys
from pathlib import Path
from typing import Annotated

import typer

from fairchecks._cli.command import Command
from fairchecks._cli.holding import load_polars
from fairchecks._cli.output import emit, writing
from fairchecks._storage.locations import locate
from fairchecks._util.extras import needs_extra
from fairchecks._util.text import inert, printable
from fairchecks.errors import SpecError

_OUT_OF_DATE = 1

export = typer.Typer(
    name="export",
    help="Write a suite in the form of another tool.",
    no_args_is_help=True,
    rich_markup_mode=None,
)


@export.command(cls=Command)
def dbt(
    suite: Annotated[str, typer.Option(metavar="FILE", help="The suite.")],
    model: Annotated[
        str,
        typer.Option(metavar="NAME", help="A model, as in picks or picks.v2, or source:raw.picks."),
    ],
    output: Annotated[
        str, typer.Option(metavar="FOLDER", help="A folder inside the project's tests.")
    ],
    check: Annotated[
        bool, typer.Option("--check", help="Write nothing, and say which files would change.")
    ] = False,
) -> None:
    """Write a dbt test for each check, which runs in the warehouse.

    Tests that an earlier export wrote for the same suite and model are replaced or removed.

    Exit status: 0 if the tests are up to date, 1 if --check finds that they are not, 2 if it could
    not run.
    """
    load_polars()
    from fairchecks._suite import Suite

    with needs_extra("sql", "sqlglot", "fairchecks export dbt"):
        from fairchecks._sql_export.dbt_project import Project, target_as_written
        from fairchecks._sql_export.dbt_tests import plan_export

    folder = locate(output, "--output")
    if not output or not isinstance(folder, Path) or folder.is_file():
        raise SpecError("--output must be a local folder, inside the dbt project's tests.")
    checks = Suite.from_yaml(locate(suite, "--suite"))
    with writing():
        as_written, project = target_as_written(model), Project.around(folder)
        targets = project and project.targets(model)
        changes = plan_export(checks, suite, model, targets or [as_written], folder)
        if project:
            project.refuse_idle_tests(folder, changes.tests)
        if not targets:
            cause = (
                "The project's folders are templated"
                if project
                else f"{folder} is in no dbt project"
            )
            note = f"{cause}, so the model's name was not checked."
            emit(f"fairchecks: {inert(printable(note))}\n", sys.stderr)
        if not check:
            changes.apply()
    verbs = ("Out of date:", "Left over:") if check else ("Wrote", "Removed")
    lines = [
        f"{verb} {path}"
        for verb, paths in zip(verbs, (changes.written, changes.removed), strict=True)
        for path in paths
    ]
    for line in lines or [f"The tests of {model} are up to date."]:
        emit(f"{inert(printable(line))}\n", sys.stdout)
    if check and lines:
        emit("Run this command without --check.\n", sys.stdout)
        raise typer.Exit(_OUT_OF_DATE)

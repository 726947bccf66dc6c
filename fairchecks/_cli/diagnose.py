"""The command that says which columns go with a gap."""

from __future__ import annotations

from dataclasses import replace
from typing import Annotated, Literal

import typer

from fairchecks._cli import flags
from fairchecks._cli.gate import load_suite, suite_files
from fairchecks._cli.holding import load_polars
from fairchecks._cli.output import Output, clearing
from fairchecks._cli.table import named_table
from fairchecks.errors import SpecError


@flags.reads_files
def diagnose(
    data: flags.Data = None,
    suite: flags.Suite = None,
    contract: flags.Contract = None,
    table: flags.Table = None,
    server: flags.Server = None,
    column: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="Look only at this column. Repeat it for more."),
    ] = None,
    previous: Annotated[
        list[str] | None,
        typer.Option(
            metavar="DATA",
            help="The files of an earlier table, or its name in the database. Repeat it for more.",
        ),
    ] = None,
    baseline: flags.Baseline = None,
    about: flags.About = None,
    format: Annotated[
        Literal["text", "json", "markdown", "html", "csv"] | None,
        typer.Option(help="The format. By default the output's suffix decides, or text."),
    ] = None,
    output: flags.Output = None,
    *,
    reading: flags.Reading,
) -> None:
    """Rank the other columns of DATA by how much of each failing gap they account for.

    With --previous, it also says what changed for the group that is harmed. An association is no
    cause, and no justification.

    Exit status: 0 whatever the verdicts, 2 if it could not run.
    """
    destination = Output.of(output, format)
    if "junit" in destination.formats:
        raise SpecError("A diagnosis has no verdicts for JUnit. Use text, json, markdown or html.")
    load_polars()
    from fairchecks import analysis
    from fairchecks._job import Job

    job = Job(
        tables=[*reading.sources(data), *(previous or ())],
        suite_source=suite_files(suite, contract),
        outputs=destination.files,
        baseline=baseline,
    )
    with clearing():
        checks, served = load_suite(job, data, reading, suite, contract, table, server)
    checks = checks._with_about(flags.entries(about))
    earlier: tuple[list[str] | None, flags.Reading] = None, flags.Reading()
    if previous and (reading.sql_table or reading.sql_query):
        if previous[1:]:
            raise SpecError("In a database, --previous names one table.")
        earlier = data, replace(reading, sql_table=previous[0], sql_query=None)
    elif previous:
        earlier = previous, reading
    with named_table(data, reading, served) as rows, named_table(*earlier) as before:
        if rows is None:
            raise SpecError("Nothing to diagnose. Give DATA, or a database.")
        found = analysis.diagnose(checks, rows, column or None, before, baseline=baseline)
    destination.write(found, lambda *_, **__: found.render())

"""The commands that run a suite: `validate`, `tally` and `diagnose`."""

from __future__ import annotations

import sys
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from fairchecks._cli import flags, load_polars, release_ctrl_c
from fairchecks._cli.flags import amounts, entries, named_table, reads_files
from fairchecks._cli.output import Output, clearing, emit, output_place, send_alert, writing
from fairchecks._outputs import Inputs
from fairchecks._storage.locations import (
    Location,
    locate,
)
from fairchecks._util.text import counted, printable, quote, series
from fairchecks.errors import DataError, SpecError

if TYPE_CHECKING:
    from fairchecks._job import Job
    from fairchecks._report.report import Report
    from fairchecks._suite import Suite
    from fairchecks.contracts._load import Server

NOTHING_BLOCKS, BLOCKED = 0, 1


@reads_files
def validate(
    data: flags.Data = None,
    suite: flags.Suite = None,
    contract: flags.Contract = None,
    table: flags.Table = None,
    server: flags.Server = None,
    format: flags.Format = None,
    output: flags.Output = None,
    hide_counts_under: flags.HideCounts = None,
    notify_env: flags.NotifyEnv = None,
    about: flags.About = None,
    value: flags.Values = None,
    volume: flags.Volume = None,
    as_of: flags.AsOf = None,
    baseline: flags.Baseline = None,
    tally: flags.Tallies = None,
    history: flags.History = None,
    partition: flags.Partition = None,
    last: flags.Last = None,
    days: flags.Days = None,
    until: flags.Until = None,
    max_missing_days: flags.MaxMissingDays = None,
    *,
    reading: flags.ReadFlags,
) -> None:
    """Judge a table of predictions by a suite, or by the rules of a data contract.

    DATA is one table: files, folders or globs of Parquet, Arrow IPC, CSV, JSON Lines or xlsx,
    a Delta or Iceberg table, a DuckDB or SQLite file, or - for standard input. A path may be a URL
    of S3, GCS or Azure. In place of DATA, give a database, saved tallies or a history, or let the
    contract's server say. With both a table and a history, the table goes into the history, and the
    window that ends with it is judged.

    Exit status: 0 if nothing blocks, 1 if a check blocks, 2 if it could not run.
    """
    destination = Output.of(output, format)
    load_polars()
    from fairchecks._job import Job

    job = Job(
        tables=reading.sources(data),
        suite_source=suite_files(suite, contract),
        outputs=destination.files,
        as_of=as_of,
        baseline=baseline,
        tallies=tally or (),
        history=history,
        partition=partition,
        last=last,
        days=days,
        until=until,
        max_missing_days=max_missing_days,
    )
    with destination.reporting_errors():
        with clearing():
            checks, served = _load_suite(job, data, reading, suite, contract, table, server)
        checks = checks._with_about(entries(about))
        is_priced = bool(value) or volume is not None
        if is_priced and (destination.formats.isdisjoint(["html", "json"]) or hide_counts_under):
            raise SpecError("Money shows in html and json, with no counts hidden. Set --format.")
        evaluate: Callable[..., Report] = type(checks).evaluate
        is_page = "html" in destination.formats and not hide_counts_under
        if is_page or is_priced:
            from fairchecks.analysis import explain

            evaluate = partial(explain, values=amounts(value), volume=volume)
        with writing(), named_table(data, reading, served) as rows:
            report = job.evaluate(checks, rows, evaluate)
            if is_page and history is None:
                report = _with_diagnosis(report, checks, rows, baseline, as_of)
    shown = report.hide_counts(hide_counts_under) if hide_counts_under else report
    destination.write(shown)
    if notify_env:
        from fairchecks._report.alerts import alert_of

        send_alert(notify_env, alert_of(shown))
    raise typer.Exit(NOTHING_BLOCKS if report.passed else BLOCKED)


def _with_diagnosis(
    report: Report, suite: Suite, rows: object, baseline: str | None, as_of: str | None
) -> Report:
    """Say on the page what goes with a failure, where that takes only a further pass over files."""
    from fairchecks._files.scan import Files
    from fairchecks.analysis import diagnose

    if isinstance(rows, Files) and any(result.verdict == "fail" for result in report.results):
        with suppress(DataError, SpecError):  # the verdict stands without it
            diagnosis_tables = diagnose(
                suite, replace(rows, _sha256=False), as_of=as_of, baseline=baseline
            ).report.tables
            return replace(report, tables={**diagnosis_tables, **report.tables})
    return report


@reads_files
def tally(
    data: flags.Data = None,
    partition: Annotated[
        str | None,
        typer.Option(
            metavar="ID", help="The rows' ID, such as their day, unless the suite has time."
        ),
    ] = None,
    suite: flags.Suite = None,
    contract: flags.Contract = None,
    table: flags.Table = None,
    server: flags.Server = None,
    output: Annotated[
        list[str] | None, typer.Option(metavar="FILE", help="Write to this file. It may repeat.")
    ] = None,
    history: flags.History = None,
    *,
    reading: flags.ReadFlags,
) -> None:
    """Save the counts that a suite needs from DATA, to judge later with validate.

    Exit status: 0 if the tally is saved, 2 if it could not be. It gives no verdict.
    """
    if reading.sha256:
        raise SpecError("A tally lists no sources, so --sha256 has no effect. Leave it out.")
    if bool(output) == (history is not None):
        raise SpecError("Give exactly one of --output FILE and --history FOLDER.")
    paths = [*map(output_place, output or ())]
    load_polars()
    from fairchecks._job import Job

    source = suite_files(suite, contract)
    job = Job(
        tables=reading.sources(data), suite_source=source, history=history, partition=partition
    )
    with writing():
        checks, served = _load_suite(
            job, data, reading, suite, contract, table, server, needs_rows=True
        )
        with named_table(data, reading, served) as rows:
            if rows is None:
                raise SpecError("Nothing to count. Give DATA, or a database.")
            counts = job.save_tally(checks, rows, paths)
    where = series([*map(str, paths or _given(history))])
    first, *later = counts.partitions
    reach = quote(first) + (f" to {quote(later[-1])}" if later else "")
    saved = f"Saved {counted(counts.rows, 'row')} of {reach} in {where}."
    lines = [*counts._notes, *map(str, counts._joins), saved]
    emit("".join(f"{printable(line)}\n" for line in lines), sys.stderr)


def render(
    report: Annotated[str, typer.Argument(metavar="REPORT", help="A report that is in JSON.")],
    format: flags.Format = None,
    output: flags.Output = None,
    hide_counts_under: flags.HideCounts = None,
) -> None:
    """Write a saved report in another format, or without its small counts.

    Exit status: 0 if it is written, whatever its verdicts, and 2 if it could not be.
    """
    destination = Output.of(output, format).clear(Inputs(reports=[report]))
    from fairchecks._report.report import Report

    loaded = Report.load(report)
    destination.write(loaded.hide_counts(hide_counts_under) if hide_counts_under else loaded)


def _given(*names: str | None) -> list[Location]:
    return [locate(name, "The file") for name in names if name is not None]


def suite_files(*names: str | None) -> list[Location]:
    """Name the suite's files. One that cannot be opened must not keep a stale report in place."""
    try:
        return _given(*names)
    except (SpecError, ImportError):
        return []


def _load_suite(
    job: Job,
    data: list[str] | None,
    reading: flags.ReadFlags,
    suite: str | None,
    contract: str | None,
    table: str | None,
    server: str | None,
    *,
    needs_rows: bool = False,
) -> tuple[Suite, Server | None]:
    """Read the suite or contract. Where nothing else names the rows, find the contract's server."""
    from fairchecks._suite import Suite

    served = None
    is_window = job.history is not None and job.partition is None and not needs_rows
    wants_rows = not (data or job.tallies or is_window or reading.sql_query or reading.sql_table)

    def read() -> Suite:
        nonlocal served
        if not all(path.is_file() for path in _given(suite, contract)):
            release_ctrl_c()  # a pipe may stay open for ever
        if (contract is None) == (suite is None):
            raise SpecError("Give exactly one of --suite FILE and --contract FILE.")
        if server is not None and (contract is None or not wants_rows):
            raise SpecError("--server names the rows of a contract. Use it with --contract alone.")
        if suite is not None:
            if table is not None:
                raise SpecError("--table names a table of a contract. Use it with --contract.")
            return Suite.from_yaml(*_given(suite))
        from fairchecks.contracts._load import (
            choose_server,
            choose_table,
            read_contract,
            read_suite,
        )

        chosen = choose_table(read_contract(*_given(contract)), table)
        checks = read_suite(chosen)
        if wants_rows:
            served = choose_server(chosen, server, is_connected=reading.connection_env is not None)
            job.tables = [*job.tables, *served.sources]
        return checks

    return job.load(read), served


COMMANDS = (validate, tally, render)


@reads_files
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
    as_of: flags.AsOf = None,
    baseline: flags.Baseline = None,
    about: flags.About = None,
    format: Annotated[
        Literal["text", "json", "markdown", "html", "csv"] | None,
        typer.Option(help="The format. By default the output's suffix decides, or text."),
    ] = None,
    output: flags.Output = None,
    *,
    reading: flags.ReadFlags,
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
        checks, served = _load_suite(job, data, reading, suite, contract, table, server)
    checks = checks._with_about(entries(about))
    earlier: tuple[list[str] | None, flags.ReadFlags] = None, flags.ReadFlags()
    if previous and (reading.sql_table or reading.sql_query):
        if previous[1:]:
            raise SpecError("In a database, --previous names one table.")
        earlier = data, replace(reading, sql_table=previous[0], sql_query=None)
    elif previous:
        earlier = previous, reading
    with named_table(data, reading, served) as rows, named_table(*earlier) as before:
        if rows is None:
            raise SpecError("Nothing to diagnose. Give DATA, or a database.")
        diagnosis = analysis.diagnose(
            checks, rows, column or None, before, as_of=as_of, baseline=baseline
        )
    destination.write(diagnosis, analysis.Diagnosis._terminal_blocks)

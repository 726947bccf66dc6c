"""The commands of the gate."""

from __future__ import annotations

import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from fairchecks._cli import flags, money
from fairchecks._cli.holding import load_polars, release_ctrl_c
from fairchecks._cli.output import Output, check_place, clearing, emit, writing
from fairchecks._files.inputs import Inputs
from fairchecks._util.text import counted, printable, quote, series
from fairchecks.errors import SpecError

if TYPE_CHECKING:
    from fairchecks._report.report import Report
    from fairchecks._suite import Suite

NOTHING_BLOCKS, BLOCKED = 0, 1


@flags.reads_files
def validate(
    data: flags.OptionalData = None,
    suite: flags.Suite = None,
    contract: flags.Contract = None,
    table: flags.Table = None,
    format: flags.Format = None,
    output: flags.Output = None,
    hide_counts_under: flags.HideCounts = None,
    value: money.Values = None,
    volume: money.Volume = None,
    baseline: flags.Baseline = None,
    tally: flags.Tallies = None,
    history: flags.History = None,
    partition: flags.Partition = None,
    last: flags.Last = None,
    days: flags.Days = None,
    until: flags.Until = None,
    max_missing_days: flags.MaxMissingDays = None,
    *,
    reading: flags.Reading,
) -> None:
    """Judge a table of predictions by a suite, or by the rules of a data contract.

    DATA is one table: files, folders or globs of Parquet, Arrow IPC, CSV, JSON Lines or xlsx,
    or - for standard input. In its place, give saved tallies or a history. With both DATA and a
    history, the table goes into the history, and the window that ends with it is judged.

    Exit status: 0 if nothing blocks, 1 if a check blocks, 2 if it could not run.
    """
    destination = Output.of(output, format)
    load_polars()
    from fairchecks._job import Job

    job = Job(
        tables=reading.sources(data),
        suite_source=_given(suite, contract),
        outputs=destination.files,
        baseline=baseline,
        tallies=tally or (),
        history=history,
        partition=partition,
        last=last,
        days=days,
        until=until,
        max_missing_days=max_missing_days,
    )
    with clearing():
        checks = job.load(lambda: _load(suite, contract, table))
    is_priced = bool(value) or volume is not None
    if is_priced and (destination.formats.isdisjoint(["html", "json"]) or hide_counts_under):
        raise SpecError("Money shows in html and json, with no counts hidden. Set --format.")
    evaluate: Callable[..., Report] = type(checks).evaluate
    if ("html" in destination.formats and not hide_counts_under) or is_priced:
        from fairchecks.analysis import explain

        evaluate = partial(explain, values=money.amounts(value), volume=volume)
    with writing():
        report = job.evaluate(checks, reading.table(data), evaluate)
    destination.write(report.hide_counts(hide_counts_under) if hide_counts_under else report)
    raise typer.Exit(NOTHING_BLOCKS if report.passed else BLOCKED)


@flags.reads_files
def tally(
    data: flags.Data,
    partition: Annotated[str, typer.Option(metavar="ID", help="The rows' ID, such as their day.")],
    suite: flags.Suite = None,
    contract: flags.Contract = None,
    table: flags.Table = None,
    output: Annotated[
        list[Path] | None, typer.Option(metavar="FILE", help="Write to this file. It may repeat.")
    ] = None,
    history: flags.History = None,
    *,
    reading: flags.Reading,
) -> None:
    """Save the counts that a suite needs from DATA, to judge later with validate.

    Exit status: 0 if the tally is saved, 2 if it could not be. It gives no verdict.
    """
    if bool(output) == (history is not None):
        raise SpecError("Give exactly one of --output FILE and --history FOLDER.")
    for path in output or ():
        check_place(path)
    load_polars()
    from fairchecks._job import Job

    source = _given(suite, contract)
    job = Job(
        tables=reading.sources(data), suite_source=source, history=history, partition=partition
    )
    with writing():
        rows, checks = reading.table(data), job.load(lambda: _load(suite, contract, table))
        counts = job.save_tally(checks, rows, output or ())
    where = series([*map(str, output or _given(history))])
    saved = f"Saved {counted(counts.rows, 'row')} of {quote(partition)} in {where}."
    lines = [*counts._notes, *map(str, counts._joins), saved]
    emit("".join(f"{printable(line)}\n" for line in lines), sys.stderr)


def render(
    report: Annotated[Path, typer.Argument(metavar="REPORT", help="A report that is in JSON.")],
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


def _given(*paths: Path | None) -> list[Path]:
    return [path for path in paths if path is not None]


def _load(suite: Path | None, contract: Path | None, table: str | None) -> Suite:
    from fairchecks._suite import Suite

    if not all(path.is_file() for path in _given(suite, contract)):
        release_ctrl_c()  # a pipe may stay open for ever
    if contract is not None and suite is None:
        from fairchecks import contracts

        return contracts.load(contract, table=table)
    if contract is not None or suite is None:
        raise SpecError("Give exactly one of --suite FILE and --contract FILE.")
    if table is not None:
        raise SpecError("--table names a table of a contract. Use it with --contract.")
    return Suite.from_yaml(suite)


COMMANDS = (validate, tally, render)

"""The commands of the gate."""

from __future__ import annotations

import sys
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from fairchecks._cli import flags, money
from fairchecks._cli.holding import load_polars, release_ctrl_c
from fairchecks._cli.output import Output, check_place, emit, writing
from fairchecks._io.inputs import Inputs
from fairchecks._report import Report
from fairchecks._text import counted, printable, quote, series
from fairchecks.errors import SpecError

if TYPE_CHECKING:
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
    tables = [*reading.sources(data), *(tally or ())]
    inputs = Inputs(tables, _given(baseline), _given(suite, contract), is_loaded=False)
    load_polars()
    try:
        if not all(path.is_file() for path in (suite, contract) if path):
            release_ctrl_c()  # a pipe may stay open for ever
        checks = _load(suite, contract, table)
        inputs = replace(inputs, reports=[*inputs.reports, *_baselines(checks)], is_loaded=True)
    finally:  # whether or not the suite loads, an earlier report must not pass for this run's
        if history is not None and (history.exists() or not data):
            inputs = replace(inputs, tables=[*tables, history])
        destination = Output.prepare(output, format, inputs)
    from fairchecks._evidence import Evidence

    evidence = Evidence(
        bool(data), tally or (), history, partition, last, days, until, max_missing_days
    )
    is_priced = bool(value) or volume is not None
    formats = set(destination.formats.values())
    if is_priced and (formats.isdisjoint(["html", "json"]) or hide_counts_under):
        raise SpecError("Money shows in html and json, with no counts hidden. Set --format.")
    rows = reading.table(data)
    with writing(history):
        judged = evidence.gather(checks, rows)
    if ("html" in formats and not hide_counts_under) or is_priced:
        from fairchecks.analysis import explain

        report = explain(
            checks, judged, baseline=baseline, values=money.amounts(value), volume=volume
        )
    else:
        report = checks.evaluate(judged, baseline=baseline)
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
    from fairchecks._history import History

    if bool(output) == (history is not None):
        raise SpecError("Give exactly one of --output FILE and --history FOLDER.")
    load_polars()
    rows, checks = reading.table(data), _load(suite, contract, table)
    for path in output or ():
        check_place(
            path, Inputs(reading.sources(data), _baselines(checks), _given(suite, contract))
        )
    counts = checks.tally(rows, partition=partition)
    places = output or _given(history)
    for path in places:
        with writing(path):
            if history is None:
                counts.save(path)
            else:
                History(path).add(counts)
    where = series([*map(str, places)])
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
    destination = Output.prepare(output, format, Inputs(reports=[report]))
    loaded = Report.load(report)
    destination.write(loaded.hide_counts(hide_counts_under) if hide_counts_under else loaded)


def _given(*paths: Path | None) -> list[Path]:
    return [path for path in paths if path is not None]


def _baselines(suite: Suite) -> list[str]:
    return [rule.baseline for rule in suite._rules if rule.baseline]


def _load(suite: Path | None, contract: Path | None, table: str | None) -> Suite:
    from fairchecks._suite import Suite

    if contract is not None and suite is None:
        from fairchecks import contracts

        return contracts.load(contract, table=table)
    if contract is not None or suite is None:
        raise SpecError("Give exactly one of --suite FILE and --contract FILE.")
    if table is not None:
        raise SpecError("--table names a table of a contract. Use it with --contract.")
    return Suite.from_yaml(suite)


COMMANDS = (validate, tally, render)

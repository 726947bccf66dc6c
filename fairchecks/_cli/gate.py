"""The commands of the gate."""

from __future__ import annotations

from pathlib import Path

import typer

from fairchecks._cli import flags
from fairchecks._cli.output import Output
from fairchecks._suite import Suite
from fairchecks.errors import SpecError

NOTHING_BLOCKS, BLOCKED = 0, 1


@flags.reads_files
def validate(
    data: flags.Data,
    suite: flags.Suite = None,
    contract: flags.Contract = None,
    table: flags.Table = None,
    format: flags.Format = None,
    output: flags.Output = None,
    *,
    read: flags.Read,
) -> None:
    """Judge a table of predictions by a suite, or by the rules of a data contract.

    DATA is one table: files, folders or globs of Parquet, Arrow IPC, CSV, JSON Lines or xlsx,
    or - for standard input.

    Exit status: 0 if nothing blocks, 1 if a check blocks, 2 if it could not run.
    """
    destination = Output.prepare(output, format, data=data, inputs=[suite, contract])
    checks = _load(suite, contract, table)
    report = checks.evaluate(read(data))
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


COMMANDS = (validate,)

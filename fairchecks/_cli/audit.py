"""The command that measures a table without a suite."""

from __future__ import annotations

import sys
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from fairchecks._cli import flags, load_polars, release_ctrl_c
from fairchecks._cli.flags import amounts, named_table, reads_files
from fairchecks._cli.output import Output, OutputError, emit, output_place, writing
from fairchecks._outputs import Inputs
from fairchecks._spec.options import OPTIONS, Use
from fairchecks._storage.files import make_folder
from fairchecks._storage.locations import Location, Url, locate
from fairchecks._util.text import printable
from fairchecks.errors import SpecError


def _option(name: str, metavar: str | None = "COLUMN", more: str = "") -> Any:
    """Make a flag that means what a suite's option does."""
    return typer.Option(metavar=metavar, help=f"{OPTIONS[name].meaning} {more}".strip())


_REPEAT = "Repeat it for more."


@reads_files
def audit(
    by: Annotated[
        list[str] | None,
        typer.Option(
            metavar="COLUMN",
            help="The group column. Repeat it to audit each, and their intersection.",
        ),
    ] = None,
    data: flags.Data = None,
    label: Annotated[str | None, _option("label")] = None,
    prediction: Annotated[str | None, _option("prediction")] = None,
    score: Annotated[str | None, _option("score")] = None,
    cutoff: Annotated[str | None, _option("cutoff", "NUMBER")] = None,
    label_cutoff: Annotated[str | None, _option("label_cutoff", "NUMBER")] = None,
    where: Annotated[str | None, _option("where", "YAML", "As in '{action: [1, 3]}'.")] = None,
    recode: Annotated[
        str | None, _option("recode", "YAML", "As in '{age: {edges: [40]}}'.")
    ] = None,
    positive: Annotated[list[str] | None, _option("positive", "VALUE", _REPEAT)] = None,
    positive_label: Annotated[list[str] | None, _option("positive_label", "VALUE")] = None,
    negative: Annotated[list[str] | None, _option("negative", "VALUE", _REPEAT)] = None,
    negative_label: Annotated[list[str] | None, _option("negative_label", "VALUE")] = None,
    count: Annotated[str | None, _option("count")] = None,
    weight: Annotated[str | None, _option("weight")] = None,
    reference: Annotated[
        list[str] | None, _option("reference", "GROUP", "Give one for each --by.")
    ] = None,
    favorable: Annotated[Literal["positive", "negative"] | None, _option("favorable", None)] = None,
    decision_names: Annotated[
        str | None,
        _option("decision_names", "YAML", "As in '{positive: denied, negative: approved}'."),
    ] = None,
    time: Annotated[str | None, _option("time")] = None,
    window_days: Annotated[int | None, _option("window_days", "N")] = None,
    label_delay_days: Annotated[int | None, _option("label_delay_days", "N")] = None,
    since: Annotated[str | None, _option("since", "DAY")] = None,
    as_of: flags.AsOf = None,
    confidence: Annotated[
        float | None,
        typer.Option(metavar="LEVEL", help="The level of the bounds, 0.95 by default."),
    ] = None,
    min_group_size: Annotated[int | None, _option("min_group_size", "N")] = None,
    missing_group: Annotated[
        Literal["group", "exclude", "error"] | None, _option("missing_group", None)
    ] = None,
    missing_values: Annotated[
        Literal["error", "exclude"] | None, _option("missing_values", None)
    ] = None,
    exact_groups: Annotated[
        bool, typer.Option("--exact-groups", help=OPTIONS["exact_groups"].meaning)
    ] = False,
    intersect: Annotated[
        bool, typer.Option(help="Whether to audit the intersection of several --by too.")
    ] = True,
    use: Annotated[
        Use | None, typer.Option(help="How the output is used, to recommend a criterion.")
    ] = None,
    value: flags.Values = None,
    volume: flags.Volume = None,
    write_suite: Annotated[
        str | None, typer.Option(metavar="FILE", help="Write a starter suite to this new file.")
    ] = None,
    format: Annotated[
        Literal["text", "json", "markdown", "html", "csv", "disclosure"] | None,
        typer.Option(help="The format. By default the output's suffix decides, or text."),
    ] = None,
    output: flags.Output = None,
    brief: Annotated[
        bool, typer.Option("--brief", help="Show only the summary in the terminal.")
    ] = False,
    hide_counts_under: flags.HideCounts = None,
    *,
    reading: flags.ReadFlags,
) -> None:
    """Measure every group and every criterion in a table, with no suite and no verdict.

    DATA is one table: files, folders or globs of Parquet, Arrow IPC, CSV, JSON Lines or xlsx,
    a Delta or Iceberg table, a DuckDB or SQLite file, or - for standard input. A path may be a URL
    of S3, GCS or Azure. In place of DATA, give a database. With no flags, it lists the table's
    columns and suggests a command.

    Exit status: 0 whatever the gaps, 2 if it could not run.
    """
    if reading.sha256:
        raise SpecError("An audit lists no sources, so --sha256 has no effect. Leave it out.")
    if not by:
        given = [
            value
            for name, value in locals().items()
            if name not in ("data", "reading", "intersect")
        ]
        _suggest(data, reading, is_lacking=any(value not in (None, False, []) for value in given))
        return
    inputs = Inputs(reading.sources(data))
    new_suite = None if write_suite is None else _new_file(write_suite, output or [], inputs)
    destination = Output.of(output, format)
    if not destination.formats.isdisjoint(["junit", "prometheus"]):
        raise SpecError(
            "An audit has no verdicts for JUnit or Prometheus. Use text, json, markdown or html."
        )
    destination.clear(inputs)
    if brief and destination.standard not in (None, "text"):
        raise SpecError("--brief is for the text in the terminal. Leave it or --format out.")
    load_polars()
    from fairchecks.analysis._audit import audit as run_audit
    from fairchecks.analysis._audit_layout import plain_blocks
    from fairchecks.analysis._first_steps import starter_yaml

    with named_table(data, reading) as rows:
        if rows is None:
            raise SpecError("Nothing to audit. Give DATA, or a database.")
        result = run_audit(
            rows,
            by=by,
            label=label,
            prediction=prediction,
            score=score,
            cutoff=_cutoff("cutoff", cutoff),
            label_cutoff=_cutoff("label_cutoff", label_cutoff),
            where=_mapping("where", where),
            recode=_mapping("recode", recode),
            positive=positive or None,
            positive_label=positive_label or None,
            negative=negative or None,
            negative_label=negative_label or None,
            count=count,
            weight=weight,
            reference=reference or None,
            favorable=favorable,
            decision_names=_mapping("decision_names", decision_names),
            time=time,
            window_days=window_days,
            label_delay_days=label_delay_days,
            since=since,
            as_of=as_of,
            confidence=confidence,
            min_group_size=min_group_size,
            missing_group=missing_group,
            missing_values=missing_values,
            exact_groups=exact_groups or None,
            intersect=intersect,
            use=use,
            values=amounts(value),
            volume=volume,
        )
    starter = None if new_suite is None else starter_yaml(result)
    result = result.hide_counts(hide_counts_under) if hide_counts_under else result
    destination.write(result, partial(plain_blocks, brief=brief))
    if new_suite is not None and starter is not None:
        with writing():
            if isinstance(new_suite, Url):
                new_suite.write_bytes(starter.encode())
            else:
                make_folder(new_suite.parent)
                with new_suite.open("x", encoding="utf-8") as file:
                    file.write(starter)
        emit(f"Wrote {printable(str(new_suite))}. Set its limits yourself.\n", sys.stderr)


def _suggest(data: list[str] | None, reading: flags.ReadFlags, *, is_lacking: bool) -> None:
    """List the columns. Where other flags ask for an audit, that is then an error."""
    release_ctrl_c()
    load_polars()
    from fairchecks.analysis._first_steps import suggestion

    if is_lacking:
        raise SpecError("Set --by to the column of groups. With no flags, audit lists the columns.")
    with named_table(data, reading) as rows:
        if rows is None:
            raise SpecError("Nothing to audit. Give DATA, or a database.")
        emit(suggestion(rows, ["fairchecks", *sys.argv[1:]]), sys.stdout)


def _mapping(name: str, text: str | None) -> Any:
    """Read a flag as a suite's YAML would have it."""
    from fairchecks._spec import yaml

    if text is None:
        return None
    indented = "".join(f"  {line}\n" for line in text.splitlines())
    return yaml.load(f"{name}:\n{indented}", f"--{name.replace('_', '-')}").data[name] or text


def _cutoff(name: str, text: str | None) -> Any:
    """Read a number, or a test such as {below: 0.3}."""
    try:
        return None if text is None else float(text)
    except ValueError:
        return _mapping(name, text)


def _new_file(name: str, outputs: list[str], inputs: Inputs) -> Location:
    """Refuse before the scan, which may be long."""
    suite = locate(name, "--write-suite")
    if suite.exists() or (isinstance(suite, Path) and suite.is_symlink()):
        raise OutputError(
            f"{suite} exists, and may hold your edits. Remove it, or choose a new name."
        )
    inputs.refuse(output_place(name))
    if suite.resolve() in (locate(output, "--output").resolve() for output in outputs):
        raise OutputError("--output and --write-suite name the same file. Choose two.")
    return suite

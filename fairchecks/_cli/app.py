"""The program, and its commands that read no table.

Each command imports what it runs only as it runs, so that help and mistakes come at once.

A mistyped flag stops the program before any flag is known. So `after_a_failure` reads the words of
the command line itself, to find the earlier reports that it must set aside, and whom to tell.
"""

from __future__ import annotations

import difflib
import itertools
import json
import sys
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Annotated, Literal

import typer

from fairchecks._cli import COULD_NOT_RUN, load_polars, release_ctrl_c
from fairchecks._cli.audit import audit
from fairchecks._cli.flags import Command
from fairchecks._cli.gate import COMMANDS, diagnose, suite_files
from fairchecks._cli.many import diff, status
from fairchecks._cli.output import (
    OutputError,
    emit,
    has_cleared,
    known_outputs,
    problem_of,
    say_set_aside,
    send_alert,
    writing,
)
from fairchecks._outputs import Inputs, ReportFiles
from fairchecks._storage.locations import locate
from fairchecks._util.extras import needs_extra
from fairchecks._util.text import did_you_mean, inert, printable, quote, quote_all
from fairchecks._version import __version__
from fairchecks.errors import DataError, SpecError, StorageError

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
        from fairchecks._sql_export.dbt import Project, plan_export, target_as_written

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


def contract(
    path: Annotated[
        str, typer.Argument(metavar="CONTRACT", help="An Open Data Contract Standard v3 file.")
    ],
    suite: Annotated[
        str | None, typer.Option(metavar="FILE", help="Write this suite into the contract.")
    ] = None,
    sql: Annotated[
        bool | None,
        typer.Option(
            "--sql/--no-sql",
            help="Export the checks as SQL rules, for datacontract-cli. By default --suite does, "
            "and checks that have no SQL get a rule that always fails.",
        ),
    ] = None,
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
    if revision.has_guard:
        emit(
            "These checks have no SQL, so datacontract-cli gets a rule that always fails. Add "
            "--sql to see why, or --no-sql to leave that rule out.\n",
            sys.stderr,
        )


_PACKAGE = Path(__file__).parent.parent


def template(
    name: Annotated[str | None, typer.Argument(metavar="[NAME]", show_default=False)] = None,
) -> None:
    """Print a ready-made suite to edit, or list them."""
    # A wheel holds a copy of the checkout's folder.
    folder = next(
        filter(Path.is_dir, (_PACKAGE / "_expectations", _PACKAGE.parent / "expectations"))
    )
    files = sorted(path for path in folder.glob("*.yaml") if len(path.suffixes) == 1)
    # The first two lines point an editor to the checkout's schema.
    suites = {path.stem: path.read_text(encoding="utf-8").split("\n", 2)[2] for path in files}
    if name is None:
        width = max(map(len, suites))
        titles = {name: text.partition("\n")[0].lstrip("# ") for name, text in suites.items()}
        listing = "".join(f"{name:{width}}  {title}\n" for name, title in titles.items())
        emit(f"{listing}\nTo start from one: fairchecks template NAME > suite.yaml\n", sys.stdout)
    elif name in suites:
        emit(suites[name], sys.stdout, encoding="utf-8")
    else:
        hint = did_you_mean(name, suites) or f" Use {quote_all(suites, last='or', most=20)}."
        raise SpecError(f"There is no template {quote(name)}.{hint}")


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


for _command in (*COMMANDS, audit, diagnose, diff, status, template, contract):
    app.command(cls=Command)(_command)
app.add_typer(export)


@app.command()
def schema(
    of: Annotated[
        Literal["suite", "report"], typer.Argument(metavar="[suite|report]", show_default=False)
    ] = "suite",
) -> None:
    """Print the JSON Schema of a suite, for editors, or that of a report."""
    from fairchecks._report.report import report_schema
    from fairchecks._spec.document import suite_schema

    json_schema = suite_schema() if of == "suite" else report_schema()
    emit(json.dumps(json_schema, indent=2) + "\n", sys.stdout)


_SHORT = ("-o", "--o", "--out")
_WITHOUT_REPORTS = ("tally", "diff", "status", "export", "contract", "template", "schema")


@contextmanager
def after_a_failure(words: Sequence[str]) -> Iterator[None]:
    """Set earlier reports aside if the command fails early, and alert if it cannot run."""
    has_cleared.set(False)
    try:
        yield
    except (Exception, SystemExit) as stop:
        has_failed = not isinstance(stop, SystemExit) or stop.code
        if has_failed and words and words[0] not in _WITHOUT_REPORTS:
            _set_aside(_flags_in(words))
        if not isinstance(stop, SystemExit):
            _tell(problem_of(stop), _flags_in(words))
        elif stop.code == COULD_NOT_RUN:  # Typer exits as it handles a mistake in the flags
            mistake = getattr(stop.__context__, "format_message", None)
            _tell(mistake() if mistake else "The command line is wrong.", _flags_in(words))
        raise


def _tell(problem: str, given: dict[str, list[str]]) -> None:
    """Send the alert of a run that gave no verdict, with its suite's name and owners if it can."""
    if not given["--notify-env"]:
        return
    from fairchecks._report.alerts import alert_of_error

    files = [*given["--suite"], *given["--contract"], "a suite"]
    # The file's name alone, since a URL may hold a token.
    name, owners = Path(files[0].partition("?")[0]).name, []
    with suppress(Exception):  # the suite may be what is wrong
        if (file := locate(files[0], "The suite")).is_file():  # a pipe cannot be read again
            if given["--suite"]:
                from fairchecks._suite import Suite

                suite = Suite.from_yaml(file)
            else:
                from fairchecks.contracts import load

                suite = load(file, table=next(iter(given["--table"]), None))
            name = suite.name or suite._title or name
            owners = [rule.owner for rule in suite._rules]
    send_alert(given["--notify-env"], alert_of_error(problem, name, owners))


def _flags_in(words: Sequence[str]) -> dict[str, list[str]]:
    """Return the words that follow each word."""
    given: dict[str, list[str]] = defaultdict(list)
    words = [
        part for word in words for part in (word.split("=", 1) if word[:2] == "--" else [word])
    ]
    for before, word in itertools.pairwise(words):
        is_output = difflib.get_close_matches(before, ["--output"], cutoff=0.8) or before in _SHORT
        given["--output" if is_output and before[0] == "-" else before].append(word)
    return given


def _set_aside(given: dict[str, list[str]]) -> None:
    suites = suite_files(*given["--suite"], *given["--contract"])
    inputs = Inputs((), [*given["--baseline"], *given["render"]], suites, is_complete=False)
    # A flag that lacks its value takes --output for that, so the command may not know of one.
    cleared = known_outputs.get() if has_cleared.get() else ()
    for name in (name for name in given["--output"] if name not in cleared):
        # The error that stopped the command matters more.
        with suppress(OSError, ImportError, DataError, SpecError, StorageError):
            ReportFiles({locate(name, "The output"): "text"}, say_set_aside).retire(inputs)

"""The commands for those who run many gates: `diff` and `status`."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from fairchecks._cli import flags
from fairchecks._cli.output import emit, output_place, show, writing
from fairchecks._storage.files import make_folder, refuse_other_kind, write_whole
from fairchecks._storage.locations import locate
from fairchecks._util.extras import needs_extra
from fairchecks.errors import SpecError

if TYPE_CHECKING:
    from fairchecks._spec.rule import Rule
    from fairchecks._spec.yaml import Document

_NOT_AS_STRICT = 1


def diff(
    old: Annotated[str, typer.Argument(metavar="OLD", help="A suite, a policy or a contract.")],
    new: Annotated[str, typer.Argument(metavar="NEW", help="The suite or contract to hold to it.")],
    table: Annotated[
        str | None, typer.Option(metavar="NAME", help="Compare only this table of a contract.")
    ] = None,
    format: Annotated[
        Literal["text", "markdown", "json"], typer.Option(help="The format.")
    ] = "text",
) -> None:
    """Say how the checks changed from OLD to NEW: stricter, looser or different.

    NEW is at least as strict if no table can pass it that OLD blocks.

    Exit status: 0 if NEW is at least as strict as OLD, 1 if it is not, 2 if it could not run.
    """
    from fairchecks._gates.diff import Diff, compare
    from fairchecks._judge.waivers import today
    from fairchecks._spec import yaml
    from fairchecks._spec.rule import refuse_objections

    documents = [yaml.load_file(locate(name, "The suite")) for name in (old, new)]
    contracts = sum(map(_is_contract, documents))
    if table is not None and not contracts:
        raise SpecError("--table names a table of a contract, and both files are suites.")
    is_by_table = contracts == 2 and table is None
    tables: list[dict[str | None, tuple[Rule, ...]]] = [
        _rules_by_table(document) if is_by_table else {None: _rules(document, table)}
        for document in documents
    ]
    before, after = tables
    # An old suite that cannot run may be what the change mends.
    refuse_objections(rule for rules in after.values() for rule in rules)
    if not any([*before.values(), *after.values()]):
        raise SpecError("Neither contract has a rule with 'engine: fairchecks' to compare.")
    difference = Diff(
        [
            change
            for name in before | after
            for change in compare(before.get(name, ()), after.get(name, ()), today(), name)
        ]
    )
    if format == "text":
        show(difference.blocks(), sys.stdout)
    else:
        text = difference.to_json() if format == "json" else difference.to_markdown()
        emit(text, sys.stdout, encoding="utf-8")
    raise typer.Exit(0 if difference.is_as_strict else _NOT_AS_STRICT)


def _is_contract(document: Document) -> bool:
    return isinstance(document.data, dict) and "apiVersion" in document.data


def _rules(document: Document, table: str | None) -> tuple[Rule, ...]:
    """Return the checks of a suite, or of one table of a contract, which may have none."""
    from fairchecks._suite import Suite

    if not _is_contract(document):
        try:
            return Suite.from_dict(document.data)._rules
        except SpecError as error:
            raise SpecError(f"{document.locate(getattr(error, 'place', ()))}: {error}") from None
    with needs_extra("contracts", "open_data_contract_standard", "Comparing contracts"):
        import open_data_contract_standard  # noqa: F401
    from fairchecks.contracts._load import ENGINE, choose_table, read_suite, refuse_strays

    refuse_strays(document)
    chosen = choose_table(document, table)
    has_checks = any(rule.get("engine") == ENGINE for _, rule in chosen.rules())
    return read_suite(chosen)._rules if has_checks else ()


def _rules_by_table(document: Document) -> dict[str | None, tuple[Rule, ...]]:
    tables = document.data.get("schema")
    if not (isinstance(tables, list) and tables and all(isinstance(t, dict) for t in tables)):
        return {None: _rules(document, None)}  # which says what is wrong
    return {name: _rules(document, name) for name in (str(table.get("name")) for table in tables)}


def status(
    reports: Annotated[
        list[str],
        typer.Argument(metavar="REPORT...", help="Reports in JSON: files, folders, globs or URLs."),
    ],
    output: Annotated[
        str | None, typer.Option(metavar="FILE", help="Write a page in HTML as well.")
    ] = None,
    days: Annotated[
        int, typer.Option(metavar="N", min=1, max=10_000, help="Show at most so many days.")
    ] = 365,
    as_of: Annotated[
        str | None, typer.Option(metavar="DAY", help="Show the gates as of this day, not today.")
    ] = None,
    hide_counts_under: flags.HideCounts = None,
) -> None:
    """Show how each gate has done from day to day, from its saved reports.

    Reports belong to one gate if their suites have one name.

    Exit status: 0 whatever the verdicts, 2 if it could not run.
    """
    from fairchecks._gates.reports import Damaged, find_reports, load_reports
    from fairchecks._gates.status import Overview
    from fairchecks._tally.days import read_as_of

    page = None if output is None else output_place(output)
    if page is not None:
        if page.suffix.lower() not in (".html", ".htm"):
            raise SpecError("--output takes the status page, so its name must end in .html.")
        with writing():
            refuse_other_kind(page, "status page")
    loaded = load_reports(find_reports(reports))
    if hide_counts_under:
        loaded = (
            (file, report if isinstance(report, Damaged) else report.hide_counts(hide_counts_under))
            for file, report in loaded
        )
    gates = Overview.of(loaded, read_as_of(as_of), days)
    if page is not None:
        from fairchecks._gates.page import status_html

        with writing():
            make_folder(page.parent)
            write_whole(page, status_html(gates).encode())
    show(gates.blocks(), sys.stdout)

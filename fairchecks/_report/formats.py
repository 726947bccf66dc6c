"""The report for a terminal, and as Markdown, JUnit XML, CSV and JSON. `page.py` has the HTML."""

from __future__ import annotations

import json
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from fairchecks._records import Result
from fairchecks._report.blocks import Badge, Block, Grid, Paragraph, Section, bullets
from fairchecks._report.tables import Rows, brief_grids, full_grids, further_grid, further_grids
from fairchecks._report.words import (
    about_lines,
    as_of_lines,
    bounds_of,
    gap_of,
    headline,
    limit_of,
    next_steps,
    reading_lines,
    remarks,
    result_text,
    scope_lines,
    source_lines,
    status,
    waiver_lines,
)
from fairchecks._util.text import MARK_OF_CI, inert, inert_markup, printable, shorten

if TYPE_CHECKING:
    import polars as pl

    from fairchecks._report.report import Report


_MOST_IN_TERMINAL = {"groups": 10, "label_coverage": 10, "trend": 14}
_MOST_GROUPS_IN_MARKDOWN, _MOST_ROWS_IN_MARKDOWN = 25, 60
_ONLY_WITHOUT_A_PASS = ("comparisons", "stretches", "trend")
_MOST_SHARES, _LONGEST_BAR = 6, 30
_SENTENCE_END = re.compile(
    r"(?<=[\w)']\.) "
    r"(?=(?:The|If|That|Whether|Within|For|So|Compared|With|Chance|At|Use|Too|To|In|[0-9,]+) )"
)
# A spreadsheet takes a cell that begins with one of these for a formula.
_FORMULA = ("=", "+", "-", "@")
# JSON leaves these as they are, but terminals and CI servers act on them.
_UNSAFE = re.compile(MARK_OF_CI + "|[\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def badge_of(result: Result) -> Badge:
    """Return a result's verdict, as a heading shows it."""
    return Badge(status(result), result.verdict, result.blocking)


def terminal_blocks(report: Report) -> Iterator[Block]:
    """Lay the report out with the checks that block last, where a log's reader looks first."""
    if report.suite_name:
        yield Section(report.suite_name, [])
    yield from bullets([*about_lines(report), *as_of_lines(report), *report.notes])
    for result in sorted(report.results, key=lambda r: (r.blocking, r.verdict != "pass")):
        yield Section(result.name, list(_terminal_details(result)), status=badge_of(result))
    for conflict in report.conflicts:
        yield Section("Conflict", [Paragraph(conflict.message)])
    yield from bullets(next_steps(report))
    yield Paragraph(f"{headline(report)}.", "pass" if report.passed else "fail")


def _terminal_details(result: Result) -> Iterator[Block]:
    yield Paragraph(_SENTENCE_END.sub("\n", result.message))
    yield from (Paragraph(line, "inconclusive") for line in waiver_lines(result))
    yield from bullets([*scope_lines(result), *reading_lines(result)])
    if result.verdict == "pass":
        return
    yield from brief_grids(result, _MOST_IN_TERMINAL["groups"])
    for title in ("label_coverage", "trend"):
        if rows := result.tables.get(title):
            yield further_grid(title, rows, _MOST_IN_TERMINAL[title])


def markdown_blocks(report: Report) -> Iterator[Block]:
    """Lay out a table of all checks, and then each check's finding."""
    yield Section(report.suite_name or "Fairness report", [], level=1)
    yield Paragraph(f"{headline(report)}.", "strong")
    overview = [
        (status(result), result.name, gap_of(result), bounds_of(result), limit_of(result))
        for result in report.results
    ]
    yield Grid(
        "Checks", ("Verdict", "Check", "Gap", "Bounds on the gap", "Limit"), overview, labels=2
    )
    sources = (f"Source: {line}" for line in source_lines(report, _MOST_GROUPS_IN_MARKDOWN))
    yield from bullets([*about_lines(report), *as_of_lines(report), *sources])
    yield from map(Paragraph, report.notes)
    yield from (Paragraph(conflict.message, lead="Conflict.") for conflict in report.conflicts)
    for result in report.results:
        details = [
            Paragraph(result.message),
            *bullets(remarks(result)),
            *full_grids(result, _MOST_GROUPS_IN_MARKDOWN),
            *(
                grid._replace(shows_title=True)
                for title, grid in further_grids(result, _MOST_ROWS_IN_MARKDOWN)
                if result.verdict != "pass" or title not in _ONLY_WITHOUT_A_PASS
            ),
        ]
        yield Section(result.name, details, status=badge_of(result))
    yield Paragraph(f"fairchecks {report.library_version}. Bounds: {report.method}.")


def diagnosis_blocks(
    tables: Mapping[str, Rows], show_shares: Callable[[list[tuple[str, float]]], Iterable[Block]]
) -> Iterator[Block]:
    """Lay out the diagnosis that a report's tables hold, if they hold one.

    `show_shares` takes the columns with the largest shares of a check's gap.
    """
    sentences: dict[str | None, list[Block]] = defaultdict(list)
    for row in tables.get("diagnosis_notes", ()):
        sentences[row["check"]].append(Paragraph(row["note"]))
    for check, paragraphs in sentences.items():
        shares = [
            (row["column"], round(row["explained"], 2) + 0.0)
            for row in tables["diagnosis"]
            if row["check"] == check and row["explained"] is not None
        ]
        shown = show_shares(shares[:_MOST_SHARES]) if shares else []
        yield from [Section(check, [*paragraphs, *shown], level=3)] if check else paragraphs


def share_grid(shares: Sequence[tuple[str, float]]) -> list[Block]:
    """Tabulate the shares of a gap."""
    rows = [(column, f"{share:.0%}") for column, share in shares]
    return [Grid("Shares", ("column", "share of the gap"), rows)]


def share_bars(shares: Sequence[tuple[str, float]]) -> list[Block]:
    """Draw the shares of a gap for a terminal."""
    rows = [
        (
            shorten(printable(column), 40),
            f"{share:5.0%}",
            "#" * round(_LONGEST_BAR * min(share, 1.5)),
        )
        for column, share in shares
    ]
    return [Grid("Shares", ("", "", ""), rows)]


def to_json(data: object) -> str:
    """Write plain values as strict JSON."""
    text = json.dumps(data, indent=2, ensure_ascii=False, allow_nan=False)
    return _UNSAFE.sub(lambda char: f"\\u{ord(char[0]):04x}", text) + "\n"


def to_csv(table: pl.DataFrame) -> str:
    """Write a table. Text that would be a formula gets an apostrophe before it."""

    def cell(value: str) -> str:
        text = inert(printable(value))
        return f"'{text}" if text.lstrip().startswith(_FORMULA) else text

    return table.with_columns(
        texts.replace({value: cell(value) for value in texts.drop_nulls().unique()})
        for texts in table
        if texts.dtype.to_python() is str
    ).write_csv()


def to_junit(report: Report) -> str:
    """Write a test case for each check.

    A check that blocks is a failure. One that neither passes nor blocks is marked as skipped,
    which is the only state in JUnit that is neither green nor red.
    """
    name = printable(report.suite_name or "fairchecks")
    failures = sum(result.blocking for result in report.results)
    unpassed = sum(result.verdict != "pass" for result in report.results)
    totals = {"tests": str(len(report.results)), "failures": str(failures), "errors": "0"}
    root = Element("testsuites", totals)
    suite = SubElement(
        root,
        "testsuite",
        totals,
        name=name,
        skipped=str(unpassed - failures),
        timestamp=report.created.strftime("%Y-%m-%dT%H:%M:%S"),
    )
    as_of = {"as_of": str(report.as_of)} if as_of_lines(report) else {}
    if facts := as_of | dict(report.about):
        properties = SubElement(suite, "properties")
        for key, value in facts.items():
            SubElement(properties, "property", name=printable(key), value=printable(value))
    for result in report.results:
        case = SubElement(suite, "testcase", classname=name, name=printable(result.name))
        if result.blocking:
            detail = SubElement(case, "failure", message=result.message, type=result.verdict)
        elif result.verdict != "pass":
            detail = SubElement(case, "skipped", message=f"{status(result)}: {result.message}")
        else:
            detail = SubElement(case, "system-out")
        conflicts = [
            conflict.message for conflict in report.conflicts if result.name in conflict.checks
        ]
        detail.text = "\n  ".join([result_text(result), *conflicts])
    if report.notes:
        SubElement(suite, "system-out").text = "\n".join(map(printable, report.notes))
    return _document(root)


def error_to_junit(message: str) -> str:
    """Write one test case that holds an error, for a run whose checks could not run."""
    totals = {"tests": "1", "failures": "0", "errors": "1"}
    root = Element("testsuites", totals)
    suite = SubElement(root, "testsuite", totals, name="fairchecks", skipped="0")
    case = SubElement(suite, "testcase", classname="fairchecks", name="The checks could not run")
    SubElement(case, "error", message=printable(message)).text = printable(message)
    return _document(root)


def _document(root: Element) -> str:
    indent(root)
    xml = inert_markup(tostring(root, encoding="unicode"))
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{xml}\n'

"""The report for a terminal. Users' text goes in as `Text`, in which Rich reads no markup."""

from __future__ import annotations

import io
import re
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from rich.console import Console, RenderableType
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from fairchecks._records import Result
from fairchecks._report.messages import tables, words
from fairchecks._report.messages.answers import is_floor, is_harmed, mark
from fairchecks._util.text import counted, inert, printable

if TYPE_CHECKING:
    from fairchecks._report.report import Report

WIDTH = 100
_MOST_GROUPS, _MOST_PARTITIONS = 10, 14
_SENTENCE_END = re.compile(
    r"(?<=[\w)']\.) (?=(?:The|If|That|Whether|Within|Meeting|With|Chance|At|Use|Too|[0-9,]+) )"
)
_COLOURS = {"pass": "green", "fail": "red", "inconclusive": "yellow"}
_MARKS = {"pass": "", "fail": "over the limit", "inconclusive": "unsettled"}


def to_text(report: Report, *, width: int = WIDTH, colour: bool = False) -> str:
    """Write the report with the checks that block last, where a log's reader looks first."""
    return print_all(_parts(report), width=width, colour=colour)


def print_all(parts: Iterable[RenderableType], *, width: int, colour: bool) -> str:
    """Lay things out one under another."""
    page = io.StringIO()
    console = Console(
        file=page,
        width=width,
        height=25,
        color_system="standard" if colour else None,
        force_terminal=colour,
        force_jupyter=False,
        no_color=not colour,
    )
    for part in parts:
        console.print(part)
    return inert("".join(f"{line.rstrip(' ')}\n" for line in page.getvalue().splitlines()))


def _parts(report: Report) -> Iterator[RenderableType]:
    if report.suite_name:
        yield from (Text(printable(report.suite_name), "bold"), "")
    if lines := [*words.about(report), *report.notes]:
        yield from (Text(line, "dim") for line in lines)
        yield ""
    for result in sorted(report.results, key=lambda r: (r.blocking, r.verdict != "pass")):
        style = "yellow" if result.verdict == "fail" and not result.blocking else None
        label = Text(words.status(result), f"bold {style or _COLOURS[result.verdict]}")
        yield Text.assemble(label, "  ", (printable(result.name), "bold"))
        yield from (Padding(part, (0, 0, 0, 2), expand=False) for part in _details(result))
        yield ""
    for conflict in report.conflicts:
        yield Text("Conflict", "bold")
        yield Padding(Text(conflict.message), (0, 0, 1, 2), expand=False)
    yield from (Text(line, "dim") for line in words.next_steps(report))
    yield Text(f"{words.headline(report)}.", "bold green" if report.passed else "bold red")


def _details(result: Result) -> Iterator[RenderableType]:
    yield Text(_SENTENCE_END.sub("\n", result.message))
    waiver = words.waiver(result)
    yield from (Text(line, "yellow" if line in waiver else "dim") for line in words.remarks(result))
    for table in [] if result.verdict == "pass" else tables.group_tables(result, _MOST_GROUPS):
        yield from _block(_table(table, result), table.hidden)
    for title, most in (("label_coverage", _MOST_GROUPS), ("trend", _MOST_PARTITIONS)):
        if rows := result.tables.get(title):
            _, header, lines, hidden = tables.further_table(title, rows, most)
            yield from _block(_further(header, lines), hidden)


def _block(table: Table, hidden: int) -> Iterator[RenderableType]:
    yield Text(" ")
    yield table
    if hidden:
        yield Text(f"and {counted(hidden, 'more row')} in the JSON report", "dim")


def _further(header: list[str], lines: list[list[str]]) -> Table:
    table = Table(box=None, header_style="dim", pad_edge=False)
    for title in header:
        is_name = title in ("segment", "group", "partition", "verdict")
        table.add_column(Text(title), justify="left" if is_name else "right", overflow="fold")
    for line in lines:
        table.add_row(*map(Text, line))
    return table


def _table(groups: tables.GroupTable, result: Result) -> Table:
    table = Table(box=None, header_style="dim", pad_edge=False)
    for at, title in enumerate((*groups.header, "")):
        is_figure = title and at >= groups.labels
        table.add_column(Text(title), justify="right" if is_figure else "left", overflow="fold")
    marks = _MARKS | ({"fail": "under the limit"} if is_floor(result) else {})
    harmed = marks | {"fail": "disadvantaged"}
    if (stretches := result.tables.get("stretches")) and not stretches[-1]["failed"]:
        marks["fail"] = harmed["fail"] = "failed in the newest partitions"
    for row, cells in groups.rows:
        verdict = mark(result, row) or "pass"
        style = None if verdict == "pass" else _COLOURS[verdict]
        word = (harmed if is_harmed(result, row) else marks)[verdict]
        table.add_row(*(Text(cell) for cell in (*cells, word)), style=style)
    return table

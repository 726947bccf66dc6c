"""The report for a terminal. Users' text goes in as `Text`, in which Rich reads no markup."""

from __future__ import annotations

import io
import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

from rich.console import Console, RenderableType
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from fairchecks._report import tables, words
from fairchecks._report.result import Result
from fairchecks._text import counted, printable

if TYPE_CHECKING:
    from fairchecks._report.report import Report

WIDTH = 100
_MOST_GROUPS = 10
_SENTENCE_END = re.compile(
    r"(?<=[\w)']\.) (?=(?:The|Within|Meeting|With|Chance|At|Use|Too|[0-9,]+) )"
)
_COLOURS = {"pass": "green", "fail": "red", "inconclusive": "yellow"}
_MARKS = {"pass": "", "fail": "over the limit", "inconclusive": "unsettled"}


def to_text(report: Report, *, width: int = WIDTH, colour: bool = False) -> str:
    """Write the report with the checks that block last, where a log's reader looks first."""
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
    if report.suite_name:
        console.print(Text(printable(report.suite_name), "bold"), end="\n\n")
    for note in report.notes:
        console.print(Text(note, "dim"))
    if report.notes:
        console.print()
    for result in sorted(report.results, key=lambda r: (r.blocking, r.verdict != "pass")):
        style = "yellow" if result.verdict == "fail" and not result.blocking else None
        label = Text(words.status(result), f"bold {style or _COLOURS[result.verdict]}")
        console.print(Text.assemble(label, "  ", (printable(result.name), "bold")))
        for part in _details(result):
            console.print(Padding(part, (0, 0, 0, 2), expand=False))
        console.print()
    console.print(Text(f"{words.headline(report)}.", "bold green" if report.passed else "bold red"))
    return "".join(f"{line.rstrip(' ')}\n" for line in page.getvalue().splitlines())


def _details(result: Result) -> Iterator[RenderableType]:
    yield Text(_SENTENCE_END.sub("\n", result.message))
    yield from (Text(remark, "dim") for remark in words.remarks(result))
    if result.verdict == "pass":
        return
    for table in tables.group_tables(result, _MOST_GROUPS):
        yield Text(" ")
        yield _table(table, result)
        if table.hidden:
            yield Text(f"and {counted(table.hidden, 'more row')} in the JSON report", "dim")


def _table(groups: tables.GroupTable, result: Result) -> Table:
    table = Table(box=None, header_style="dim", pad_edge=False)
    for at, title in enumerate((*groups.header, "")):
        is_figure = title and at >= groups.labels
        table.add_column(Text(title), justify="right" if is_figure else "left", overflow="fold")
    marks = _MARKS | ({"fail": "under the limit"} if "min_ratio" in result.limit else {})
    for row, cells in groups.rows:
        style = None if row.verdict == "pass" else _COLOURS[row.verdict]
        table.add_row(*(Text(cell) for cell in (*cells, marks[row.verdict])), style=style)
    return table

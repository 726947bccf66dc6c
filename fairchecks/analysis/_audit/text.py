"""An audit for a terminal, and as Markdown."""

from __future__ import annotations

from typing import TYPE_CHECKING

from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from fairchecks._report.messages.words import extent
from fairchecks._report.render import markdown
from fairchecks._report.render.text import WIDTH, print_all
from fairchecks._report.report import METHOD
from fairchecks._version import __version__
from fairchecks.analysis._audit import outline
from fairchecks.analysis._audit.measure import Section
from fairchecks.analysis._audit.summary import TITLE

if TYPE_CHECKING:
    from rich.console import RenderableType

    from fairchecks.analysis._audit.result import Audit

_MOST_GROUPS = 25


def _grids(section: Section) -> list[outline.Grid]:
    groups = outline.group_grids(section, _MOST_GROUPS)
    return [*groups, outline.gap_grid(section), *outline.cost_grids(section)]


def _headline(audit: Audit) -> str:
    return f"Audited {extent(audit.rows, [audit.options])}. {outline.NO_VERDICT}."


def to_text(audit: Audit, *, width: int = WIDTH, colour: bool = False, brief: bool = False) -> str:
    """Write the audit in no colour that could be taken for a verdict."""
    ranked = Table.grid(padding=(0, 1))
    for at, sentence in enumerate(audit.summary, 1):
        ranked.add_row(f"  {at}.", Text(sentence))
    blocks: list[RenderableType] = [Text(TITLE, "bold"), ranked, ""]
    blocks += [Text(line, "dim") for line in outline.preamble(audit)]
    if brief:
        remarks = (line for section in audit._sections for line in outline.remarks(section))
        blocks += [Text(line, "dim") for line in dict.fromkeys(remarks)]
    for section in () if brief else audit._sections:
        parts: list[RenderableType] = [Text(line, "dim") for line in outline.remarks(section)]
        for grid in _grids(section):
            parts += [Text(" "), Text(grid.title, "bold"), _table(grid)]
            parts += [Text(more, "dim")] if (more := outline.more(grid)) else []
        for conflict in section.conflicts:
            parts += [Text(" "), Text.assemble(("Conflict. ", "bold"), conflict.message)]
        blocks += ["", Text(f"By {outline.columns(section)}", "bold")]
        blocks += [Padding(part, (0, 0, 0, 2), expand=False) for part in parts]
    if audit.recommendation:
        blocks += ["", Text(str(audit.recommendation))]
    return print_all([*blocks, "", Text(_headline(audit), "bold")], width=width, colour=colour)


def _table(grid: outline.Grid) -> Table:
    table = Table(box=None, header_style="dim", pad_edge=False)
    for at, title in enumerate(grid.header):
        cells = [str(row[at]) for row in grid.rows]
        if at < grid.labels:
            table.add_column(Text(title), overflow="fold")
        else:
            # A long title wraps, so that the figures need not.
            width = max(map(len, [*cells, *title.split()]))
            table.add_column(Text(title), justify="right", overflow="fold", max_width=width)
    for row in grid.rows:
        table.add_row(*(Text(str(cell)) for cell in row))
    return table


def to_markdown(audit: Audit) -> str:
    """Write the audit for a pull request or a job's summary."""
    escape = markdown.escape
    blocks = ["# Fairness audit", f"**{_headline(audit)}**"]
    blocks += [f"{TITLE}:", "\n".join(f"1. {escape(line)}" for line in audit.summary)]
    blocks += map(escape, outline.preamble(audit))
    blocks += [escape(str(audit.recommendation))] if audit.recommendation else []
    for section in audit._sections:
        blocks.append(f"## By {escape(outline.columns(section))}")
        blocks.append("\n".join(f"- {escape(line)}" for line in outline.remarks(section)))
        for grid in _grids(section):
            align = ("l" * grid.labels).ljust(len(grid.header), "r")
            rows = ([str(cell) for cell in row] for row in grid.rows)
            blocks += [f"### {grid.title}", markdown.table(grid.header, align, rows)]
            blocks.append(outline.more(grid))
        blocks += [f"**Conflict.** {escape(conflict.message)}" for conflict in section.conflicts]
    blocks.append(f"fairchecks {__version__}. Bounds: {METHOD}.")
    return "\n\n".join(filter(None, blocks)) + "\n"

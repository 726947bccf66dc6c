"""The report as Markdown, for a pull request or a job's summary."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from fairchecks._report import tables, words
from fairchecks._text import counted, printable

if TYPE_CHECKING:
    from fairchecks._report.report import Report

_MOST_GROUPS, _MOST_FURTHER = 25, 60
# Markup, and what GitHub turns into links, mentions, emoji or formulas.
_MARKUP = re.compile(
    r"[\\`*\[\]<>|~#$@!]|&(?=\S)|(?<![^\W_])_|_(?![^\W_])|:(?=\S)|(?<=www)\.", re.IGNORECASE
)


def _escape(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", printable(text))


def _table(header: Sequence[str], align: str, rows: Iterable[Sequence[str]]) -> str:
    def line(cells: Iterable[str]) -> str:
        return f"| {' | '.join(cells)} |"

    rule = line("---:" if side == "r" else "---" for side in align)
    return "\n".join([line(map(_escape, header)), rule, *(line(map(_escape, r)) for r in rows)])


def _more(hidden: int) -> str:
    return f"And {counted(hidden, 'more row')} in the JSON report."


def to_markdown(report: Report) -> str:
    """Write a table of all checks, and then each check's finding."""
    overview = [
        (words.status(r), r.name, words.gap(r), words.bounds(r), words.tolerance(r))
        for r in report.results
    ]
    blocks = [
        f"# {_escape(report.suite_name or 'Fairness report')}",
        f"**{words.headline(report)}.**",
        _table(("Verdict", "Check", "Gap", "Bounds", "Limit"), "llrrr", overview),
    ]
    blocks += map(_escape, report.notes)
    for result in report.results:
        blocks += [f"## {words.status(result)}: {_escape(result.name)}", _escape(result.message)]
        if remarks := words.remarks(result):
            blocks.append("\n".join(f"- {_escape(remark)}" for remark in remarks))
        for table in tables.group_tables(result, _MOST_GROUPS):
            rows = [(*cells, row.verdict) for row, cells in table.rows]
            blocks.append(
                _table(
                    (*table.header, "verdict"),
                    ("l" * table.labels).ljust(len(table.header), "r") + "l",
                    rows,
                )
            )
            if table.hidden:
                blocks.append(_more(table.hidden))
        for title, header, lines, hidden in tables.further_tables(result, _MOST_FURTHER):
            blocks += [f"{title}:", _table(header, "l" * len(header), lines)]
            blocks += [_more(hidden)] if hidden else []
    blocks.append(f"fairchecks {report.library_version}. Bounds: {report.method}.")
    return "\n\n".join(blocks) + "\n"

"""The report as Markdown, for a pull request or a job's summary."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from fairchecks._report.messages import tables, words
from fairchecks._report.messages.published import published_tables
from fairchecks._util.text import counted, printable

if TYPE_CHECKING:
    from fairchecks._report.report import Report

_MOST_GROUPS, _MOST_FURTHER = 25, 60
# Markup, and what GitHub turns into links, mentions, emoji or formulas.
_MARKUP = re.compile(
    r"[\\`*\[\]<>|~#$@!]|&(?=\S)|(?<![^\W_])_|_(?![^\W_])|:(?=\S)|(?<=www)\.", re.IGNORECASE
)


def escape(text: str) -> str:
    """Make text stay text."""
    return _MARKUP.sub(r"\\\g<0>", printable(text))


def table(header: Sequence[str], align: str, rows: Iterable[Sequence[str]]) -> str:
    """Write a table. `align` has an l or an r for each column."""

    def line(cells: Iterable[str]) -> str:
        return f"| {' | '.join(cells)} |"

    rule = line("---:" if side == "r" else "---" for side in align)
    return "\n".join([line(map(escape, header)), rule, *(line(map(escape, r)) for r in rows)])


def _item(text: str) -> str:
    """Escape the start of a list's item too, where a dash or a number would begin another list."""
    return re.sub(r"^([0-9]*)([-+.)])", r"\1\\\2", escape(text))


def _more(hidden: int) -> str:
    return f"And {counted(hidden, 'more row')} in the JSON report."


def to_markdown(report: Report) -> str:
    """Write a table of all checks, and then each check's finding."""
    overview = [
        (words.status(r), r.name, words.gap(r), words.bounds(r), words.tolerance(r))
        for r in report.results
    ]
    blocks = [
        f"# {escape(report.suite_name or 'Fairness report')}",
        f"**{words.headline(report)}.**",
        table(("Verdict", "Check", "Gap", "Bounds", "Limit"), "llrrr", overview),
    ]
    if facts := [
        *words.about(report),
        *(f"Source: {s}" for s in words.sources(report, _MOST_GROUPS)),
    ]:
        blocks.append("\n".join(f"- {_item(fact)}" for fact in facts))
    blocks += map(escape, report.notes)
    blocks += [f"**Conflict.** {escape(conflict.message)}" for conflict in report.conflicts]
    for result in report.results:
        blocks += [f"## {words.status(result)}: {escape(result.name)}", escape(result.message)]
        if remarks := words.remarks(result):
            blocks.append("\n".join(f"- {escape(remark)}" for remark in remarks))
        for groups in published_tables(result, _MOST_GROUPS):
            align = ("l" * groups.labels).ljust(len(groups.header), "r")
            blocks.append(table(groups.header, align, groups.lines))
            if groups.hidden:
                blocks.append(_more(groups.hidden))
        for title, header, lines, hidden in tables.further_tables(result, _MOST_FURTHER):
            blocks += [f"{escape(title)}:", table(header, "l" * len(header), lines)]
            blocks += [_more(hidden)] if hidden else []
    blocks.append(escape(f"fairchecks {report.library_version}. Bounds: {report.method}."))
    return "\n\n".join(blocks) + "\n"

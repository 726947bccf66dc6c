"""The order of a report's parts."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from fairchecks._report import tables, words
from fairchecks._report.html import checks, shell, summary, trade_offs
from fairchecks._report.html.dots import Dot, Panel, named_dots
from fairchecks._report.html.markup import Content, Html, bullets, figure, join, section, tag
from fairchecks._report.result import Conflict, GroupRate, Result
from fairchecks._text import counted

if TYPE_CHECKING:
    from fairchecks._report.report import Report

_KIND = "Fairness report"
_ORDER = ("fail", "inconclusive", "pass")


def to_html(report: Report) -> str:
    """Write one page that needs no other file, no network and no script."""
    _, outcome = summary.outcome(report)
    return shell.document(f"{report.suite_name or _KIND} · {outcome}", _body(report, linked=True))


def to_fragment(report: Report) -> str:
    """Write the same for a notebook. It has no ids, so any number of reports can share a page."""
    return shell.fragment(_body(report, linked=False))


def _body(report: Report, *, linked: bool) -> Html:
    results = sorted(report.results, key=lambda r: (not r.blocking, _ORDER.index(r.verdict)))
    anchors = {r.name: f"check-{at}" for at, r in enumerate(results, 1)} if linked else {}
    columns = ", ".join(dict.fromkeys(column for r in results for column in r.by))
    titles = summary.titles(results)
    gauges = {r.name: trade_offs.Gauge(titles[r.name], r.limit) for r in results}
    others = [each for each in report.tables.items() if each[0] not in trade_offs.TITLES]
    return join(
        shell.masthead(
            _KIND,
            report.suite_name or f"Fairness by {columns}",
            report.created,
            counted(len(results), "check"),
            words.extent(report.rows, (r.check for r in results)),
        ),
        summary.verdict(report),
        bullets(report.notes),
        section("In plain words", summary.findings(report, results, anchors)),
        section("Where the criteria conflict", _conflicts(report.conflicts, results)),
        section(
            "The checks", (checks.check(r, titles[r.name], anchors.get(r.name)) for r in results)
        ),
        section("What could change", trade_offs.trade_offs(report.tables, gauges)),
        section("Further figures", (checks.further_table(*each) for each in others)),
        section("Terms", summary.glossary(row.metric for r in results for row in r.groups)),
        shell.imprint(report.library_version, report.method, f"Suite: {report.suite_digest}"),
    )


def _conflicts(conflicts: Sequence[Conflict], results: Sequence[Result]) -> Iterator[Content]:
    """For each pair of groups, set their base rates above every side of the dispute."""
    titles = summary.titles(results)
    pairs: dict[str, list[Conflict]] = {}
    for conflict in conflicts:
        pairs.setdefault(repr(conflict.base_rates), []).append(conflict)
    for alike in pairs.values():
        base = alike[0].base_rates
        sides = [r for r in results if any(r.name in conflict.checks for conflict in alike)]
        panels = [Panel("Base rate: how often the outcome is positive", [Dot(row) for row in base])]
        panels += [panel for result in sides for panel in _sides(result, base, titles[result.name])]
        yield figure(
            named_dots(panels),
            "Values in a shaded band meet that check's limit. ",
            checks.legend(sides, panels),
        )
        yield (tag("p", conflict.message) for conflict in alike)


def _sides(result: Result, base: Sequence[GroupRate], title: str) -> Iterator[Panel]:
    """Show groups whose base rates differ, their yardstick, and one that fails."""
    place = base[0].segment, base[0].positive
    here = [row for row in result.groups if (row.segment, row.positive) == place]
    for metric in dict.fromkeys(row.metric for row in here):
        rows = [row for row in here if row.metric == metric]
        shown = [row for one in base for row in rows if row.group == one.group]
        failing = [row for row in rows if row.verdict == "fail"]
        if failing and all(row.verdict != "fail" for row in shown):
            shown.append(max(failing, key=lambda row: abs(row.difference or 0)))
        if shown and (other := tables.measured_against(result, shown[0])) and other not in shown:
            shown.append(other)
        dots = [checks.dot(result, row) for row in shown]
        if dots:
            yield Panel(checks.heading(rows[0]), dots, f"{title}: {words.status(result)}")

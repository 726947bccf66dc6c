"""What a report's page shows."""

from __future__ import annotations

import datetime as dt
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from fairchecks._metrics.registry import ALL_METRICS
from fairchecks._records import WORST_FIRST, Conflict, GroupRate, Result
from fairchecks._report.messages import meanings, tables, words
from fairchecks._report.messages.diagnosis import TITLES
from fairchecks._report.render.html import checks, diagnosis, trade_offs
from fairchecks._report.render.html.canvas import can_draw
from fairchecks._report.render.html.dots import Dot, Panel, named_dots
from fairchecks._report.render.html.markup import Figure, capital, render
from fairchecks._util.text import counted

if TYPE_CHECKING:
    from fairchecks._report.report import Report

_KIND = "Fairness report"
_SHOWN_APART = (*trade_offs.TITLES, *TITLES[:2])
_MOST_SOURCES = 12


def to_html(report: Report, *, is_document: bool = True) -> str:
    """Write a page that needs no other file, network or script, or else a part of a notebook."""
    results = sorted(report.results, key=lambda r: (not r.blocking, WORST_FIRST.index(r.verdict)))
    columns = ", ".join(dict.fromkeys(column for r in results for column in r.by))
    titles, (tone, outcome) = _titles(results), _outcome(report)
    gauges = {r.name: trade_offs.Gauge(titles[r.name], r.limit) for r in results}
    others = {name: rows for name, rows in report.tables.items() if name not in _SHOWN_APART}
    return render(
        "report.html",
        is_document=is_document,
        can_draw=can_draw(),
        kind=_KIND,
        title=f"{report.suite_name or _KIND} · {outcome}",
        heading=report.suite_name or f"Fairness by {columns}",
        facts=[
            counted(len(results), "check"),
            words.extent(report.rows, (r.check for r in results)),
        ],
        created=report.created.astimezone(dt.UTC),
        version=report.library_version,
        method=report.method,
        terms=meanings.terms(row.metric for r in results for row in r.groups),
        report=report,
        sources=words.sources(report, _MOST_SOURCES),
        titles=titles,
        diagnosis=diagnosis.views(report.tables),
        tone=tone,
        outcome=outcome,
        waived=sum(bool(r.waiver and r.waiver.applied) for r in results),
        checks=[checks.check(r, titles[r.name]) for r in results],
        positives=meanings.positives((r.check, {row.metric for row in r.groups}) for r in results),
        conflicts=list(_conflicts(report.conflicts, results)),
        trade_offs=trade_offs.trade_offs(report.tables, gauges),
        others=[checks.further(name, rows) for name, rows in others.items() if rows],
    )


def _outcome(report: Report) -> tuple[str, str]:
    """Return the verdict's tone and words. Only a clean report looks like a pass."""
    unpassed = [result for result in report.results if result.verdict != "pass"]
    if any(result.blocking and result.verdict == "fail" for result in unpassed):
        return "fail", "Blocked: a fairness check failed"
    if not report.passed:
        return "fail", "Blocked: a fairness check could not be decided"
    if unpassed:
        return "inconclusive", f"Not blocked, but {counted(len(unpassed), 'check')} did not pass"
    return "pass", "Every check passed"


def _titles(results: Sequence[Result]) -> dict[str, str]:
    """Name each check briefly, unless that would confuse it with another."""

    def brief(result: Result) -> str:
        metric = ALL_METRICS.get(result.check.get("metric", ""))
        kind = {"min_value": "floor", "max_value": "ceiling"}.get(
            next(iter(result.limit)), "parity"
        )
        name = f"{metric.display_name} {kind}" if metric else result.criterion.replace("_", " ")
        by = " & ".join(result.by) if "by" in result.check else "estimated group"
        by = f"subgroups of {', '.join(result.by)}" if "subgroups" in result.check else by
        return result.check.get("name") or f"{capital(name)} by {by}"

    briefs = [brief(result) for result in results]
    return {
        result.name: title if briefs.count(title) == 1 else result.name
        for result, title in zip(results, briefs, strict=True)
    }


def _conflicts(
    conflicts: Sequence[Conflict], results: Sequence[Result]
) -> Iterator[tuple[Figure, list[Conflict]]]:
    """For each pair of groups, set their base rates above every side of the dispute."""
    titles = _titles(results)
    pairs: dict[str, list[Conflict]] = {}
    for conflict in conflicts:
        pairs.setdefault(repr(conflict.base_rates), []).append(conflict)
    for alike in pairs.values():
        base = alike[0].base_rates
        sides = [r for r in results if any(r.name in conflict.checks for conflict in alike)]
        panels = [Panel("Base rate: how often the outcome is positive", [Dot(row) for row in base])]
        panels += [panel for result in sides for panel in _sides(result, base, titles[result.name])]
        has_band = any(dot.allowed for panel in panels for dot in panel.dots)
        caption = "Values in a shaded band meet that check's limit. " * has_band
        caption += checks.legend(sides, panels)
        yield Figure(named_dots(panels), caption), alike


def _sides(result: Result, base: Sequence[GroupRate], title: str) -> Iterator[Panel]:
    """Show groups whose base rates differ, their comparison group, and one that fails."""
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
        dots = checks.dots_of(result, shown)
        if dots:
            yield Panel(checks.heading(rows[0]), dots, f"{title}: {words.status(result)}")

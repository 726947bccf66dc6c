"""An audit as a page for people."""

from __future__ import annotations

import datetime as dt
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from fairchecks._records import GroupRate
from fairchecks._report.messages import answers, meanings, words
from fairchecks._report.render.html import curves, trade_offs
from fairchecks._report.render.html.canvas import can_draw
from fairchecks._report.render.html.dots import MOST_NAMED, Dot, Panel, named_dots, ranked_dots
from fairchecks._report.render.html.markup import MOST_ROWS, Figure, capital, render
from fairchecks._report.report import METHOD
from fairchecks._version import __version__
from fairchecks.analysis._audit import outline
from fairchecks.analysis._audit.measure import Gap, Section
from fairchecks.analysis._audit.summary import TITLE

if TYPE_CHECKING:
    from fairchecks.analysis._audit.result import Audit

_KIND = "Fairness audit"
_IN_SUMMARY = ("demographic_parity", "equalized_odds", "predictive_parity", "calibration")
_DISPUTED = {
    "prevalence": "",
    "selection_rate": "Demographic parity",
    "true_positive_rate": "Equalized odds",
    "false_positive_rate": "Equalized odds",
    "precision": "Predictive parity, sufficiency",
    "negative_predictive_value": "Sufficiency",
}


def to_html(audit: Audit, *, is_document: bool = True) -> str:
    """Write a page that needs no other file, network or script, or else a part of a notebook."""
    parts, level = audit._sections, words.level(audit.confidence)
    columns = ", ".join(dict.fromkeys(column for part in parts for column in part.by))
    shown = ("prevalence", *(m for each in outline.METRIC_TABLES.values() for m in each))
    return render(
        "audit.html",
        is_document=is_document,
        can_draw=can_draw(),
        kind=_KIND,
        title=_KIND,
        heading=f"Audit by {columns}",
        facts=[words.extent(audit.rows, [audit.options])],
        created=audit.created.astimezone(dt.UTC),
        version=__version__,
        method=METHOD,
        terms=meanings.terms(metric for metric in shown if metric in parts[0].rates),
        sections=[_section(part, level) for part in parts],
        summary=(TITLE, audit.summary),
        recommendation=audit.recommendation,
        preamble=outline.preamble(audit),
        MOST_NAMED=MOST_NAMED,
    )


def _section(part: Section, level: str) -> dict[str, Any]:
    gaps = [gap for gap in part.gaps if gap.name in _IN_SUMMARY] or outline.shown_gaps(part)
    caption = f"Lines show each group's own {level} confidence bounds."
    errors, reliability = (
        part.rates.get("calibration_error", {}),
        part.tables.get("reliability", ()),
    )
    gauges = {gap.name: trade_offs.Gauge(capital(outline.title(gap.name)), {}) for gap in part.gaps}
    return {
        "section": part,
        "columns": outline.columns(part),
        "findings": [
            (outline.title(g.name), meanings.question(g.name), _answer(part, g, level))
            for g in gaps
        ],
        "remarks": outline.remarks(part),
        "gaps": outline.gap_grid(part),
        "disputed": _disputed(part, caption) if part.conflicts else None,
        "groups": [
            (grid, _charts(part, grid, caption)) for grid in outline.group_grids(part, MOST_ROWS)
        ],
        "calibration": curves.calibration(reliability, [errors[g] for g in part.people if errors]),
        "trade_offs": trade_offs.trade_offs(part.tables, gauges),
        "costs": list(outline.cost_grids(part)),
    }


def _answer(part: Section, gap: Gap, level: str) -> str:
    """Return the surest gap and, if its groups are small, the largest groups' figures too."""
    # The most significant pair may be hidden, where the widest is not.
    ends, found = (gap.surest, gap.surest_difference) if gap.surest else (gap.ends, gap.difference)
    if not ends or found.value is None:
        return "It cannot be shown here."
    metric, least = ends[0].metric, found.lower
    lead = f"The {outline.metric_words(metric)} is {_figures(ends)}"
    if len(ends) == 1:
        sentences, subject = [f"{lead}."], "that error"
    else:
        sentences, subject = [f"{lead}: a gap of {answers.size(metric, found.value)}."], "that gap"
    sentences.append(
        f"With {level} confidence, {subject} is at least {answers.size(metric, least)}."
        if least
        else "Chance could explain it."
    )
    largest = [part.rates[metric][group] for group in list(part.people)[:2]]
    if min(row.people or 0 for row in ends) < (largest[-1].people or 0) / 2:
        sentences.append(f"In the two largest groups, the figures are {_figures(largest)}.")
    return " ".join(sentences)


def _figures(rows: Sequence[GroupRate]) -> str:
    return " and ".join(map(words.named_value, rows))


def _disputed(part: Section, caption: str) -> Figure:
    pair = [tuple(row.group.values()) for row in part.conflicts[0].base_rates]
    panels = [_panel(part, metric, pair)._replace(remark=r) for metric, r in _DISPUTED.items()]
    return Figure(named_dots(panels), caption)


def _panel(part: Section, metric: str, groups: Sequence[tuple[str | None, ...]]) -> Panel:
    dots = [Dot(part.rates[metric][group]) for group in groups]
    return Panel(capital(outline.metric_words(metric)), dots)


def _charts(part: Section, grid: outline.Grid, caption: str) -> list[Figure]:
    metrics = [
        metric for metric in outline.METRIC_TABLES.get(grid.title, ()) if metric in part.rates
    ]
    # With two groups in conflict, the chart above has shown their rates.
    if (
        not (metrics and part.people)
        or grid.title == "Scores"
        or (part.conflicts and len(part.people) <= 2)
    ):
        return []
    panels = [_panel(part, metric, list(part.people)) for metric in metrics]
    if len(part.people) <= MOST_NAMED:
        return [Figure(named_dots(panels), caption)]
    return [Figure(ranked_dots(panel.heading, panel.dots), caption) for panel in panels]

"""An audit as a page for people."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from fairchecks._report import GroupRate, meanings, words
from fairchecks._report.html import answers, curves, shell, summary, trade_offs
from fairchecks._report.html.dots import MOST_NAMED, Dot, Panel, named_dots, ranked_dots
from fairchecks._report.html.markup import (
    MOST_ROWS,
    Content,
    Html,
    bullets,
    capital,
    figure,
    fold,
    join,
    section,
    table,
    tag,
)
from fairchecks._report.report import METHOD
from fairchecks._text import counted
from fairchecks._version import __version__
from fairchecks.analysis._audit import outline
from fairchecks.analysis._audit.section import Gap, Section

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


def to_html(audit: Audit) -> str:
    """Write one page that needs no other file, no network and no script."""
    return shell.document(_KIND, _body(audit))


def to_fragment(audit: Audit) -> str:
    """Write the same for a notebook."""
    return shell.fragment(_body(audit))


def _body(audit: Audit) -> Html:
    parts, level, advice = audit._sections, words.level(audit.confidence), audit.recommendation
    columns = ", ".join(dict.fromkeys(column for part in parts for column in part.by))
    shown = ("prevalence", *(m for each in outline.METRIC_TABLES.values() for m in each))
    return join(
        shell.masthead(
            _KIND, f"Audit by {columns}", audit.created, words.extent(audit.rows, [audit.options])
        ),
        summary.banner(
            "neutral",
            "Measurements, and no verdict",
            "An audit sets no limit. It shows how the groups differ. Whether a gap is acceptable "
            "is for people to decide, and this page is no legal finding.",
        ),
        section(
            "In plain words",
            (_findings(part, level) for part in parts),
            tag("p", tag("strong", "Where to start. "), str(advice)) if advice else None,
            (tag("p", line, kind="aside") for line in outline.preamble(audit)),
        ),
        (section(f"By {outline.columns(part)}", _details(part, level)) for part in parts),
        section("Terms", summary.glossary(m for m in shown if m in parts[0].rates)),
        shell.imprint(__version__, METHOD),
    )


def _findings(part: Section, level: str) -> Iterator[Content]:
    gaps = [gap for gap in part.gaps if gap.name in _IN_SUMMARY] or outline.shown_gaps(part)
    yield tag("h3", f"By {outline.columns(part)}: {counted(len(part.people), 'group')}")
    items = []
    for gap in gaps:
        name = tag("p", capital(outline.title(gap.name)), kind="aside")
        items.append(summary.finding(name, meanings.question(gap.name), _answer(part, gap, level)))
    yield bullets(items, kind="findings")
    yield summary.dilemma(part.conflicts)
    yield bullets(outline.remarks(part))


def _answer(part: Section, gap: Gap, level: str) -> str:
    """Give the widest gap and, since small groups often make that, the largest groups' too."""
    if not gap.ends or gap.difference.value is None:
        return "It cannot be measured here."
    metric, least = gap.ends[0].metric, gap.difference.lower
    lead = f"the {outline.metric_words(metric)} is {_figures(gap.ends)}"
    if len(gap.ends) == 1:
        sentences, subject = [f"At the worst, {lead}."], "some group's error"
    else:
        size = answers.size(metric, gap.difference.value)
        sentences, subject = [f"At the widest, {lead}: a gap of {size}."], "some gap"
    sentences.append(
        f"With {level} confidence, {subject} is at least {answers.size(metric, least)}."
        if least
        else "Chance could explain it."
    )
    largest = [part.rates[metric][group] for group in list(part.people)[:2]]
    if min(row.people or 0 for row in gap.ends) < (largest[-1].people or 0) / 2:
        sentences.append(f"In the two largest groups, the figures are {_figures(largest)}.")
    return " ".join(sentences)


def _figures(rows: Sequence[GroupRate]) -> str:
    return " and ".join(map(words.named_value, rows))


def _details(part: Section, level: str) -> Iterator[Content]:
    lines = f"Lines show each group's own {level} bounds."
    yield _grid(outline.gap_grid(part))
    if part.conflicts:
        pair = [tuple(row.group.values()) for row in part.conflicts[0].base_rates]
        panels = [_panel(part, metric, pair)._replace(remark=r) for metric, r in _DISPUTED.items()]
        yield tag("h3", "Where the criteria conflict")
        yield figure(named_dots(panels), lines)
        yield (tag("p", conflict.message) for conflict in part.conflicts)
    first, *others = outline.group_grids(part, MOST_ROWS)
    yield _grid(first)
    for grid in others:
        metrics = [metric for metric in outline.METRIC_TABLES[grid.title] if metric in part.rates]
        # With two groups in conflict, the chart above has shown their rates.
        drawn = (len(part.people) > 2 or not part.conflicts) and grid.title != "Scores"
        yield _grid(grid, _charts(part, metrics, lines) if drawn else None)
    if rows := part.tables.get("reliability"):
        yield curves.calibration(rows, [part.rates["calibration_error"][g] for g in part.people])
    gauges = {gap.name: trade_offs.Gauge(capital(outline.title(gap.name)), {}) for gap in part.gaps}
    yield trade_offs.trade_offs(part.tables, gauges)
    yield (_grid(grid._replace(footnote="")) for grid in outline.cost_grids(part))


def _panel(part: Section, metric: str, groups: Sequence[tuple[str | None, ...]]) -> Panel:
    dots = [Dot(part.rates[metric][group]) for group in groups]
    return Panel(capital(outline.metric_words(metric)), dots)


def _charts(part: Section, metrics: Sequence[str], caption: str) -> Html:
    panels = [_panel(part, metric, list(part.people)) for metric in metrics]
    if len(part.people) <= MOST_NAMED:
        return figure(named_dots(panels), caption)
    return join(figure(ranked_dots(panel.heading, panel.dots), caption) for panel in panels)


def _grid(grid: outline.Grid, charts: Html | None = None) -> Html:
    rows = [
        [(cell.figure, cell.detail and tag("small", " ", cell.detail)) for cell in row]
        for row in grid.rows
    ]
    figures = table(grid.title, grid.header, rows, labels=grid.labels, hidden=grid.hidden)
    long = len(rows) > MOST_NAMED
    return join(
        tag("h3", grid.title),
        charts,
        fold("Every group's figures", figures, printed=long) if charts or long else figures,
        grid.footnote and tag("p", grid.footnote, kind="aside"),
    )

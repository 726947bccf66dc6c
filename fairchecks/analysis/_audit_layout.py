"""An audit as blocks: for a terminal or Markdown, and with charts for a page."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

from fairchecks._metrics.registry import ALL_METRICS
from fairchecks._people import GroupId, as_mapping
from fairchecks._records import Observed
from fairchecks._report.blocks import (
    Answer,
    Answers,
    Banner,
    Block,
    Bullets,
    Detailed,
    Figure,
    Fold,
    Grid,
    Paragraph,
    Section,
    bullets,
    to_markdown,
)
from fairchecks._report.html import (
    MOST_NAMED,
    MOST_ROWS,
    Dot,
    Page,
    Panel,
    calibration_chart,
    can_draw,
    named_dots,
    ranked_dots,
    to_html,
)
from fairchecks._report.page import dilemma, glossary, made_by
from fairchecks._report.report import METHOD
from fairchecks._report.trade_offs import Gauge, trade_off_blocks
from fairchecks._report.words import (
    HIDDEN,
    LEGAL_WARNING,
    amount,
    capital,
    exclusion_lines,
    extent,
    figure,
    gap_size,
    group_cell,
    group_name,
    level,
    named_value,
    own_bounds,
    percent,
    positives,
    question_about,
    value_of,
)
from fairchecks._spec.check import CRITERIA
from fairchecks._util.text import counted, printable
from fairchecks._version import __version__
from fairchecks.analysis._audit_figures import Breakdown, CriterionGap

if TYPE_CHECKING:
    from fairchecks.analysis._audit import Audit

_KIND = "Fairness audit"
_SUMMARY_TITLE = "The most significant gaps, largest first"
_MOST_GROUPS = 25
# The other rates are complements or blends of these, and stand in the JSON.
_METRIC_TABLES = {
    "Decisions and errors": ("selection_rate", "true_positive_rate", "false_positive_rate"),
    "How often decisions are right": ("precision", "negative_predictive_value", "accuracy"),
    "Scores": ("mean_score", "auc", "calibration_error"),
}
_SHOWN_GAPS = (*CRITERIA, "accuracy", "auc", "mean_score", "prevalence")
# Gaps in rates share a scale. The later lists serve where there is no decision.
_RANKED = (
    ("demographic_parity", "equal_opportunity", "predictive_equality", "predictive_parity"),
    ("auc", "prevalence"),
    ("mean_score",),
)
_MOST, _MOST_OF_ONE = 5, 2


def columns_of(breakdown: Breakdown) -> str:
    """Name a breakdown's group columns."""
    return printable(" & ".join(breakdown.by))


def _criterion_title(name: str) -> str:
    """Name a gap in words."""
    if name == "prevalence":
        return "base rates"
    return name.replace("_", " ") if name in CRITERIA else f"{metric_name(name)} parity"


def metric_name(metric: str) -> str:
    """Name a metric in words."""
    return "base rate" if metric == "prevalence" else ALL_METRICS[metric].display_name


def summary(audit: Audit) -> list[str]:
    """Name the few largest gaps that the data are sure of.

    Every grouping gets a place before any gets three.
    """

    def sureness(gap: CriterionGap) -> tuple[float, float]:
        return -(gap.surest_difference.lower or 0), -(gap.surest_difference.value or 0)

    for names in _RANKED:
        candidates = [
            (rank >= _MOST_OF_ONE, sureness(gap), breakdown, gap)
            for breakdown in audit._sections
            for rank, gap in enumerate(sorted(_pairs(breakdown, names), key=sureness))
        ]
        if kept := sorted(candidates, key=lambda candidate: candidate[:2])[:_MOST]:
            kept.sort(key=lambda candidate: candidate[1])
            return [_summary_sentence(audit, breakdown, gap) for _, _, breakdown, gap in kept]
    return ["No gap can be ranked here."]


def _pairs(breakdown: Breakdown, names: Sequence[str]) -> list[CriterionGap]:
    return [gap for gap in breakdown.gaps if gap.name in names and len(gap.surest) == 2]


def _summary_sentence(audit: Audit, breakdown: Breakdown, gap: CriterionGap) -> str:
    metric, least = gap.surest[0].definition, gap.surest_difference.lower
    high, low = (f"{value_of(row)} for {group_name(row.group.values())}" for row in gap.surest)
    lead = f"By {columns_of(breakdown)}, the {metric_name(metric.name)} is {high} and {low}"
    if not least:
        return f"{lead}, which chance could explain."
    harm = ""
    if end := metric.harmed_end(audit._question.favorable):
        harm = f", to the disadvantage of {group_name(gap.surest[end == 'low'].group.values())}"
    return f"{lead}, at least {gap_size(metric, least)} apart{harm}."


def plain_blocks(audit: Audit, *, brief: bool = False) -> Iterator[Block]:
    """Lay an audit out with no charts, and in no colour that could be taken for a verdict."""
    yield Section(_SUMMARY_TITLE, [Bullets(audit.summary, is_numbered=True)])
    yield from _preamble(audit)
    if brief:
        yield from bullets(
            dict.fromkeys(line for breakdown in audit._sections for line in _remarks_on(breakdown))
        )
    for breakdown in () if brief else audit._sections:
        blocks = bullets(_remarks_on(breakdown))
        grids = [(grid, "") for grid in _group_grids(breakdown, _MOST_GROUPS)]
        for grid, footnote in [*grids, _gap_grid(breakdown), *_cost_grids(breakdown)]:
            blocks += [grid._replace(shows_title=True), *aside(footnote)]
        yield Section(f"By {columns_of(breakdown)}", blocks)
        yield from (
            Section("Conflict", [Paragraph(conflict.message)], 3)
            for conflict in breakdown.conflicts
        )
    if audit.recommendation:
        yield Paragraph(str(audit.recommendation))
    yield _headline(audit)


def _headline(audit: Audit) -> Paragraph:
    size = extent(audit.rows, [audit._question])
    return Paragraph(f"Audited {size}. An audit sets no limit, so it gives no verdict.", "strong")


def audit_markdown(audit: Audit) -> str:
    """Write an audit for a pull request or a job's summary."""
    imprint = Paragraph(f"fairchecks {__version__}. Bounds: {METHOD}.")
    *blocks, headline = plain_blocks(audit)  # a terminal shows the end, and a page the top
    return to_markdown([Section(_KIND, [headline, *blocks, imprint], level=1)])


def aside(text: str) -> list[Block]:
    """Return a footnote, or nothing if it is empty."""
    return [Paragraph(text, "aside")] if text else []


def _preamble(audit: Audit) -> Iterator[Block]:
    """Say how to read the figures."""
    question = audit._question
    metrics = [ALL_METRICS[name] for breakdown in audit._sections for name in breakdown.rates]
    lines = positives([(question, metrics)])
    lines.append(f"Beside each figure are its one-sided {level(audit.confidence)} bounds.")
    if question.reference:
        lines.append("Gaps are to the reference group.")
    if question.weight:
        lines.append("Rates and confusion matrices are weighted.")
    if not any(metric.needs_label for metric in metrics):
        lines.append("With no label, errors cannot be measured.")
    if not any(metric.needs_decision for metric in metrics):
        lines.append("With no prediction and no cutoff, there are no decisions to measure.")
    yield from (Paragraph(line, "aside") for line in [" ".join(lines), *audit.notes])


def _remarks_on(breakdown: Breakdown) -> list[str]:
    """List who was left out, and the notes."""
    # A group can lose different people to different figures. The most that it lost stands.
    ordered = sorted(breakdown.excluded, key=lambda exclusion: exclusion.people or 0)
    most = {(*exclusion.group.values(), exclusion.reason): exclusion for exclusion in ordered}
    return [*exclusion_lines(list(most.values())), *breakdown.notes]


def _group_grids(breakdown: Breakdown, most: int) -> Iterator[Grid]:
    """Tabulate the largest groups: their confusion matrices, and their metrics."""
    groups, hidden = list(breakdown.people)[:most], max(len(breakdown.people) - most, 0)

    def grid(
        title: str, counts: Mapping[GroupId, Mapping[str, float]], metrics: Iterable[str]
    ) -> Grid:
        metrics = [metric for metric in metrics if metric in breakdown.rates]
        rows: list[list[str | Detailed]] = []
        for group in groups:
            rates = (breakdown.rates[metric][group] for metric in metrics)
            name = group_cell(as_mapping(breakdown.by, group))
            figures = (Detailed(value_of(rate), own_bounds(rate)) for rate in rates)
            rows.append([name, *map(amount, counts.get(group, {}).values()), *figures])
        count_titles = (name.replace("_", " ") for name in next(iter(counts.values()), {}))
        header = [columns_of(breakdown), *count_titles, *map(metric_name, metrics)]
        return Grid(title, header, rows, hidden=hidden)

    counts = {
        group: {"people": breakdown.people[group], **(breakdown.confusion(group) or {})}
        for group in groups
    }
    has_matrices = any(len(of_group) > 1 for of_group in counts.values())
    yield grid("Confusion matrices" if has_matrices else "Groups", counts, ["prevalence"])
    for title, metrics in _METRIC_TABLES.items():
        if breakdown.rates.keys() & set(metrics):
            yield grid(title, {}, metrics)


def _shown_gaps(breakdown: Breakdown) -> list[CriterionGap]:
    """Return the gaps that are worth a reader's time."""
    return [gap for gap in breakdown.gaps if gap.name in _SHOWN_GAPS]


def _gap_grid(breakdown: Breakdown) -> tuple[Grid, str]:
    """Tabulate each criterion's gap, and return the table's footnote too."""

    def cell(gap: Observed) -> Detailed:
        upper = "any" if gap.upper is None else figure(gap.upper)
        bounds = "" if gap.lower is None else f"{figure(gap.lower)} to {upper}"
        is_hidden = gap.value is None and breakdown.has_hidden
        return Detailed(HIDDEN if is_hidden else figure(gap.value), bounds)

    rows: list[list[str | Detailed]] = [
        [
            _criterion_title(gap.name),
            " over ".join(group_cell(row.group) for row in gap.ends),
            cell(gap.difference),
            cell(gap.ratio) if gap.ends and gap.ends[0].definition.is_count else "",
        ]
        for gap in _shown_gaps(breakdown)
    ]
    footnotes = {
        "equalized_odds": "Of a criterion's two metrics, the worse counts.",
        "calibration": "Calibration gives the worst group's own error.",
    }
    footnote = " ".join(footnotes[gap.name] for gap in breakdown.gaps if gap.name in footnotes)
    header = "criterion", "widest for", "difference", "lowest ratio"
    return Grid("Gaps", header, rows, labels=2), footnote


def _cost_grids(breakdown: Breakdown) -> Iterator[tuple[Grid, str]]:
    """Tabulate, from the frontier, the best that the score can do at half of each gap."""
    frontier = breakdown.tables.get("frontier", ())
    utility = "money" if any(row["money"] is not None for row in frontier) else "accuracy"
    rows: list[list[str | Detailed]] = []
    for now in (row for row in frontier if row["kind"] == "present" and row["gap"]):
        for kind in ("present", "one_cutoff", "cutoffs_by_group"):
            widest = now["gap"] if kind == "present" else now["gap"] / 2
            points = [
                row for row in frontier if (row["check"], row["kind"]) == (now["check"], kind)
            ]
            if within := [point for point in points if point["gap"] <= widest]:
                best = max(within, key=lambda point: point[utility])
                cutoff = "" if best["cutoff"] is None else f"at {best['cutoff']:.6g}"
                figures = [figure(best["gap"]), percent(best["accuracy"])]
                figures += [f"{best['money']:,.0f}"] if utility == "money" else []
                way = Detailed(kind.replace("_", " "), cutoff)
                rows.append([_criterion_title(now["check"]), way, *figures])
    if rows:
        header = ["criterion", "decided by", "difference", "accuracy", "value"][: len(rows[0])]
        caveats = [row["note"] for row in breakdown.tables.get("caveats", ())]
        footnote = " ".join(dict.fromkeys([LEGAL_WARNING, *caveats]))
        yield Grid("The cost of halving each gap", header, rows, labels=2), footnote


_IN_SUMMARY = ("demographic_parity", "equalized_odds", "predictive_parity", "calibration")
_DISPUTED = {
    "prevalence": "",
    "selection_rate": "Demographic parity",
    "true_positive_rate": "Equalized odds",
    "false_positive_rate": "Equalized odds",
    "precision": "Predictive parity, sufficiency",
    "negative_predictive_value": "Sufficiency",
}
_NO_VERDICT = (
    "An audit sets no limit. It shows how the groups differ. Whether a gap is acceptable is for "
    "people to decide, and this page is no legal finding."
)


def audit_html(audit: Audit, *, is_document: bool = True) -> str:
    """Write an audit as a page, or else as a part of a notebook."""
    breakdowns, confidence = audit._sections, level(audit.confidence)
    columns = ", ".join(
        dict.fromkeys(column for breakdown in breakdowns for column in breakdown.by)
    )
    page = Page(
        _KIND,
        title=_KIND,
        heading=f"Audit by {columns}",
        facts=[extent(audit.rows, [audit._question])],
        created=audit.created,
        imprint=made_by(__version__, METHOD),
    )
    in_words: list[Block] = [_answers(breakdown, confidence) for breakdown in breakdowns]
    if audit.recommendation:
        in_words.append(Paragraph(str(audit.recommendation), lead="Where to start."))
    tabulated = ("prevalence", *itertools.chain(*_METRIC_TABLES.values()))
    caption = f"Lines show each group's own {confidence} confidence bounds."
    blocks: list[Block] = [
        Banner("plain", "Measurements, and no verdict", [_NO_VERDICT]),
        Section(_SUMMARY_TITLE, [Bullets(audit.summary, is_numbered=True)]),
        Section("In plain words", [*in_words, *_preamble(audit)]),
        *(
            Section(f"By {columns_of(breakdown)}", list(_details(breakdown, caption)))
            for breakdown in breakdowns
        ),
        glossary(ALL_METRICS[name] for name in tabulated if name in breakdowns[0].rates),
    ]
    return to_html(blocks, page, is_document=is_document)


def _answers(breakdown: Breakdown, confidence: str) -> Section:
    gaps = [gap for gap in breakdown.gaps if gap.name in _IN_SUMMARY] or _shown_gaps(breakdown)
    answers = [
        Answer(
            capital(_criterion_title(gap.name)),
            question_about(gap.name),
            _answer(breakdown, gap, confidence),
        )
        for gap in gaps
    ]
    title = f"By {columns_of(breakdown)}: {counted(len(breakdown.people), 'group')}"
    remarks = bullets(_remarks_on(breakdown))
    return Section(title, [Answers(answers), *dilemma(breakdown.conflicts), *remarks], level=3)


def _answer(breakdown: Breakdown, gap: CriterionGap, confidence: str) -> str:
    """Give the surest gap and, if its groups are small, the largest groups' figures too."""
    # The most significant pair may be hidden, where the widest is not.
    ends, observed = (
        (gap.surest, gap.surest_difference) if gap.surest else (gap.ends, gap.difference)
    )
    if not ends or observed.value is None:
        return "It cannot be shown here."
    metric = ends[0].definition
    lead = f"The {metric_name(metric.name)} is {' and '.join(map(named_value, ends))}"
    if len(ends) == 1:
        sentences, what = [f"{lead}."], "that error"
    else:
        sentences, what = [f"{lead}: a gap of {gap_size(metric, observed.value)}."], "that gap"
    if observed.lower:
        least = gap_size(metric, observed.lower)
        sentences.append(f"With {confidence} confidence, {what} is at least {least}.")
    else:
        sentences.append("Chance could explain it.")
    largest = [breakdown.rates[metric.name][group] for group in list(breakdown.people)[:2]]
    if min(row.people or 0 for row in ends) < (largest[-1].people or 0) / 2:
        figures = " and ".join(map(named_value, largest))
        sentences.append(f"In the two largest groups, the figures are {figures}.")
    return " ".join(sentences)


def _details(breakdown: Breakdown, caption: str) -> Iterator[Block]:
    yield _titled(*_gap_grid(breakdown))
    if breakdown.conflicts:
        pair = [tuple(row.group.values()) for row in breakdown.conflicts[0].base_rates]
        panels = [
            _panel(breakdown, metric, pair)._replace(remark=remark)
            for metric, remark in _DISPUTED.items()
        ]
        messages = (Paragraph(conflict.message) for conflict in breakdown.conflicts)
        yield Section(
            "Where the criteria conflict", [Figure(named_dots(panels), caption), *messages], 3
        )
    for grid in _group_grids(breakdown, MOST_ROWS):
        yield _titled(grid, charts=_charts(breakdown, grid.title, caption))
    if errors := breakdown.rates.get("calibration_error"):
        rows = [errors[group] for group in breakdown.people]
        yield from filter(None, [calibration_chart(breakdown.reliability, rows)])
    gauges = {gap.name: Gauge(capital(_criterion_title(gap.name))) for gap in breakdown.gaps}
    yield from trade_off_blocks(breakdown.tables, gauges)
    yield from (_titled(grid) for grid, _ in _cost_grids(breakdown))


def _titled(grid: Grid, footnote: str = "", charts: Sequence[Figure] = ()) -> Section:
    """A table that is long, or that a chart shows already, starts shut."""
    is_long = len(grid.rows) > MOST_NAMED
    table: Block = grid
    if is_long or (charts and can_draw()):
        table = Fold("Every group's figures", [grid], is_printed=is_long)
    return Section(grid.title, [*charts, table, *aside(footnote)], level=3)


def _panel(breakdown: Breakdown, metric: str, groups: Iterable[GroupId]) -> Panel:
    dots = [Dot(breakdown.rates[metric][group]) for group in groups]
    return Panel(capital(metric_name(metric)), dots)


def _charts(breakdown: Breakdown, title: str, caption: str) -> list[Figure]:
    metrics = [name for name in _METRIC_TABLES.get(title, ()) if name in breakdown.rates]
    # With two groups in conflict, the chart above has shown their rates.
    is_shown = breakdown.conflicts and len(breakdown.people) <= 2
    if not (metrics and breakdown.people) or title == "Scores" or is_shown:
        return []
    panels = [_panel(breakdown, metric, breakdown.people) for metric in metrics]
    if len(breakdown.people) <= MOST_NAMED:
        return [Figure(named_dots(panels), caption)]
    return [Figure(ranked_dots(panel.heading, panel.dots), caption) for panel in panels]

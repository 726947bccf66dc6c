"""An audit as blocks: for a terminal or Markdown, with charts for a page, and as a disclosure."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

from fairchecks._metrics.registry import ALL_METRICS
from fairchecks._people import GroupId, as_mapping
from fairchecks._records import GroupRate, Observed, Question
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
    section,
    to_markdown,
)
from fairchecks._report.disclosure import Disclosed, disclosure_html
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
from fairchecks._report.tables import Rows
from fairchecks._report.trade_offs import (
    Gauge,
    best_within,
    frontier_chart,
    sweep_chart,
    sweep_grid,
)
from fairchecks._report.words import (
    HIDDEN,
    LEGAL_WARNING,
    amount,
    bound,
    capital,
    days_of,
    exclusion_lines,
    extent,
    figure,
    gap_size,
    group_cell,
    group_name,
    interval_title,
    level,
    named_value,
    own_bounds,
    positives,
    question_about,
    value_of,
)
from fairchecks._spec.check import CRITERIA
from fairchecks._util.text import counted, printable, series
from fairchecks._version import __version__
from fairchecks.analysis._audit_figures import TINY, Breakdown, CriterionGap, least_gap, metric_name

if TYPE_CHECKING:
    from fairchecks.analysis._audit import Audit

_KIND = "Fairness audit"
_SUMMARY_TITLE = "The most significant gaps"
_NO_VERDICT = (
    "An audit shows how the groups differ, and sets no limit. Whether a gap is acceptable is for "
    "people to decide. This page is not a legal finding."
)
_WITHOUT_TINY = f"These gaps leave out the groups of under {TINY} people."
# What text shows: so many groups, and of an intersection so many of the tables below.
_MOST_GROUPS, _MOST_OF_INTERSECTION = 25, 2
# The other rates are complements or blends of these, and stand in the JSON.
_METRIC_TABLES = {
    "Decisions and errors": ("selection_rate", "true_positive_rate", "false_positive_rate"),
    "How often decisions are right": ("precision", "negative_predictive_value", "accuracy"),
    "Scores": ("mean_score", "auc", "calibration_error"),
}
_ANSWERED = ("demographic_parity", "equalized_odds", "predictive_parity", "calibration")
# Gaps in rates share a scale. The later lists serve where there is no decision.
_RANKED = (
    ("demographic_parity", "equal_opportunity", "predictive_equality", "predictive_parity"),
    ("auc", "prevalence"),
    ("mean_score",),
)
_MOST, _MOST_OF_ONE = 5, 2
# The rates that are drawn, each with the criterion that compares it.
_DRAWN = {
    "selection_rate": "Demographic parity",
    "true_positive_rate": "Equalized odds",
    "false_positive_rate": "Equalized odds",
    "precision": "Predictive parity",
}
_MOST_CALIBRATED = 3
# A disclosure gives the first of these that was measured.
_DISCLOSED = ("favorable_rate", "selection_rate", "mean_score", "prevalence")


def _columns(breakdown: Breakdown) -> str:
    return printable(" & ".join(breakdown.by))


def _criterion_title(name: str) -> str:
    if name == "prevalence":
        return "base rates"
    return name.replace("_", " ") if name in CRITERIA else f"{metric_name(name, None)} parity"


def _is_telling(ends: Sequence[GroupRate], gap: Observed) -> bool:
    """Whether a gap is beyond chance, or else rests on enough people to be worth a look."""
    return bool(gap.lower) or all(_size(row) >= TINY for row in ends)


def _size(row: GroupRate) -> float:
    """Count the people behind a figure. Weights may be on any scale."""
    return row.denominator if isinstance(row.denominator, int) else row.people or 0


def summary(audit: Audit) -> list[str]:
    """Name the few largest gaps that chance could not explain.

    Every grouping gets a place before any gets three.
    """

    def sureness(gap: CriterionGap) -> float:
        return -(gap.surest_difference.lower or 0)

    measured = {gap.name for gap in audit._sections[0].gaps}
    names = next((names for names in _RANKED if measured & set(names)), ())
    paired = [
        (breakdown, [gap for gap in breakdown.gaps if gap.name in names and len(gap.surest) == 2])
        for breakdown in audit._sections
    ]
    candidates = [
        (rank >= _MOST_OF_ONE, sureness(gap), breakdown, gap)
        for breakdown, gaps in paired
        for rank, gap in enumerate(sorted(filter(sureness, gaps), key=sureness))
    ]
    kept = sorted(candidates, key=lambda candidate: candidate[:2])[:_MOST]
    kept.sort(key=lambda candidate: candidate[1])
    if kept:
        return [
            _summary_sentence(audit, breakdown, gap) + _wider_gap(breakdown, gap)
            for _, _, breakdown, gap in kept
        ]
    if audit.hidden_under or not any(gaps for _, gaps in paired):
        return ["No gap can be shown here."]
    return ["Chance could explain each of the main gaps. That does not show that there is none."]


def _summary_sentence(audit: Audit, breakdown: Breakdown, gap: CriterionGap) -> str:
    metric, question = gap.surest[0].definition, audit._question
    high, low = (f"{value_of(row)} for {group_name(row.group.values())}" for row in gap.surest)
    harm = ""
    if end := metric.harmed_end(question.favorable):
        harm = f", to the disadvantage of {group_name(gap.surest[end == 'low'].group.values())}"
    return (
        f"By {_columns(breakdown)}, the {metric_name(metric.name, question.decision_names)} is "
        f"{high} and {low}, at least {least_gap(metric, gap.surest_difference.lower or 0)} "
        f"apart{harm}."
    )


def _wider_gap(breakdown: Breakdown, gap: CriterionGap) -> str:
    """Name the widest gap, where it is beyond chance but another is more significant."""
    widest = next((shown for shown in breakdown.shown_gaps if shown.name == gap.name), gap)
    is_other = [row.group for row in widest.ends] != [row.group for row in gap.surest]
    is_wider = (widest.difference.value or 0) > (gap.surest_difference.value or 0)
    if not (widest.difference.lower and widest.ends[1:] and is_other and is_wider):
        return ""
    return f" The widest gap is {' against '.join(map(named_value, widest.ends))}."


def plain_blocks(audit: Audit, *, brief: bool = False) -> Iterator[Block]:
    """Lay an audit out with no charts, and in no colour that could be taken for a verdict."""
    yield Section(_SUMMARY_TITLE, [Bullets(audit.summary, is_numbered=True)])
    yield from _preamble(audit)
    if brief:
        lines = (line for breakdown in audit._sections for line in _remarks_on(breakdown))
        yield from bullets(dict.fromkeys(lines))
    for breakdown in () if brief else audit._sections:
        grids = [*_group_grids(audit, breakdown, _MOST_GROUPS)]
        grids = grids[:_MOST_OF_INTERSECTION] if breakdown.by[1:] else grids
        grids += [*_gap_grids(breakdown), *_cost_grids(audit, breakdown)]
        blocks = [*bullets(_remarks_on(breakdown)), *(g._replace(shows_title=True) for g in grids)]
        yield Section(f"By {_columns(breakdown)}", blocks)
        yield from _conflicts(breakdown)
    if audit.recommendation:
        yield Paragraph(str(audit.recommendation), lead="Where to start.")
    yield _headline(audit)


def _headline(audit: Audit) -> Paragraph:
    size = extent(audit.rows, [audit._question])
    return Paragraph(f"Audited {size}. An audit sets no limit, so it gives no verdict.", "strong")


def audit_markdown(audit: Audit) -> str:
    """Write an audit for a pull request or a job's summary."""
    imprint = Paragraph(made_by(__version__, audit._method))
    *blocks, headline = plain_blocks(audit)  # a terminal shows the end, and a page the top
    return to_markdown([Section(_KIND, [headline, *blocks, imprint], level=1)])


def _preamble(audit: Audit) -> Iterator[Block]:
    """Say how to read the figures."""
    question = audit._question
    metrics = [ALL_METRICS[name] for breakdown in audit._sections for name in breakdown.rates]
    lines = [*_day_lines(audit), *positives([(question, metrics)])]
    lines.append(
        f'"At least" holds with {level(audit.confidence)} confidence, and a range is a '
        f"{interval_title(audit.confidence)}."
    )
    if question.reference:
        lines.append("Gaps are to the reference group.")
    if question.weight:
        lines.append("Rates and confusion matrices are weighted.")
    if not any(metric.needs_label for metric in metrics):
        lines.append("With no label, errors cannot be measured.")
    if not any(metric.needs_decision for metric in metrics):
        lines.append("With no prediction and no cutoff, there are no decisions to measure.")
    yield from (Paragraph(line, "aside") for line in [" ".join(lines), *audit.notes])


def _day_lines(audit: Audit) -> Iterator[str]:
    if days := audit.days:
        yield f"These are the rows {days_of(days.first, days.last)}."
    if days := audit.label_days:
        yield f"Figures that need the outcome use the rows {days_of(days.first, days.last)}."


def _remarks_on(breakdown: Breakdown) -> list[str]:
    """List who was left out, and the notes."""
    # A group can lose different people to different figures. The most that it lost stands.
    ordered = sorted(breakdown.excluded, key=lambda exclusion: exclusion.people or 0)
    most = {(*exclusion.group.values(), exclusion.reason): exclusion for exclusion in ordered}
    return [*exclusion_lines(list(most.values())), *breakdown.notes]


def _conflicts(breakdown: Breakdown) -> list[Block]:
    """An intersection would only repeat the conflicts of its columns."""
    conflicts = () if breakdown.by[1:] else breakdown.conflicts
    messages = (Paragraph(conflict.message, "aside") for conflict in conflicts)
    return section("Where the criteria conflict", messages, 3)


def _group_grids(audit: Audit, breakdown: Breakdown, most: int) -> Iterator[Grid]:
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
        titles = (metric_name(metric, audit._question.decision_names) for metric in metrics)
        return Grid(title, [_columns(breakdown), *count_titles, *titles], rows, hidden=hidden)

    if not groups:
        return
    counts = {
        group: {"people": breakdown.people[group], **(breakdown.confusion(group) or {})}
        for group in groups
    }
    has_matrices = any(len(of_group) > 1 for of_group in counts.values())
    yield grid("Confusion matrices" if has_matrices else "Groups", counts, ["prevalence"])
    for title, metrics in _METRIC_TABLES.items():
        if breakdown.rates.keys() & set(metrics):
            yield grid(title, {}, metrics)


def _gap_grids(breakdown: Breakdown) -> list[Grid]:
    """Tabulate each criterion's widest gap."""

    def cell(gap: Observed) -> Detailed:
        upper = "any" if gap.upper is None else bound(gap.upper, "upper")
        bounds = "" if gap.lower is None else f"{bound(gap.lower, 'lower')} to {upper}"
        is_hidden = gap.value is None and breakdown.has_hidden
        return Detailed(HIDDEN if is_hidden else figure(gap.value), bounds)

    shown = breakdown.shown_gaps
    rows: list[list[str | Detailed]] = [
        [
            _criterion_title(gap.name),
            *[*(group_cell(row.group) for row in gap.ends), "", ""][:2],
            cell(gap.difference),
            cell(gap.ratio) if gap.ends and gap.ends[0].definition.is_count else "",
        ]
        for gap in shown
    ]
    footnotes = {
        "equalized_odds": "Where a criterion has two rates, the wider gap counts.",
        "calibration": "Calibration gives the worst group's own error.",
    }
    notes = [footnotes[gap.name] for gap in shown if gap.name in footnotes]
    notes += [_WITHOUT_TINY] if breakdown.gaps_without_tiny else []
    header = "criterion", "higher group", "lower group", "difference", "lowest ratio"
    return [Grid("Gaps", header, rows, labels=3, note=" ".join(notes))] if rows else []


def _halvable(audit: Audit, breakdown: Breakdown) -> dict[str, Gauge]:
    """Return the criteria whose gaps are worth narrowing: the recommended, then the clearest."""
    swept = {name for row in breakdown.tables.get("sweep", ()) for name in row["gaps"]}
    is_priced = any(row["money"] is not None for row in breakdown.tables.get("frontier", ()))
    names = audit._question.decision_names
    return {
        gap.name: Gauge(capital(_criterion_title(gap.name)), decision_names=names)
        for gap in breakdown.clearest_first(audit.recommendation)
        if gap.name in swept and (gap.difference.lower or is_priced)
    }


def _frontier(breakdown: Breakdown, criteria: Iterable[str]) -> Rows:
    points = breakdown.tables.get("frontier", ())
    return [point for criterion in criteria for point in points if point["check"] == criterion]


def _cost_grids(audit: Audit, breakdown: Breakdown) -> list[Grid]:
    """Tabulate the best that the score can do at half of each gap."""
    gauges = _halvable(audit, breakdown)
    if not (points := _frontier(breakdown, gauges)):
        return []
    grid = best_within(points, gauges)
    caveats = (row["note"] for row in breakdown.tables.get("caveats", ()))
    scope = [_WITHOUT_TINY] if breakdown.gaps_without_tiny else []
    scale = "Each gap is a difference, so it can shrink while the ratio between groups does not."
    note = " ".join([scale, grid.note, *scope, LEGAL_WARNING, *caveats])
    return [grid._replace(title="The cost of halving each gap", note=note)]


def audit_html(audit: Audit, *, is_document: bool = True) -> str:
    """Write an audit as a page, or else as a part of a notebook."""
    breakdowns = audit._sections
    columns = dict.fromkeys(column for breakdown in breakdowns for column in breakdown.by)
    page = Page(
        _KIND,
        title=_KIND,
        heading=f"Audit by {series([*columns], most=len(columns))}",
        facts=[extent(audit.rows, [audit._question])],
        created=audit.created,
        imprint=made_by(__version__, audit._method),
    )
    opening: list[Block] = [Bullets(audit.summary, is_numbered=True), *_preamble(audit)]
    if audit.recommendation:
        opening.append(Paragraph(str(audit.recommendation), lead="Where to start."))
    tabulated = ("prevalence", *(name for names in _METRIC_TABLES.values() for name in names))
    metrics = (ALL_METRICS[name] for name in tabulated if name in breakdowns[0].rates)
    blocks: list[Block] = [
        Banner("plain", "Measurements, and no verdict", [_NO_VERDICT]),
        Section(_SUMMARY_TITLE, opening),
        *(
            Section(
                f"By {_columns(breakdown)}: {counted(len(breakdown.people), 'group')}",
                list(_details(audit, breakdown)),
            )
            for breakdown in breakdowns
        ),
        glossary(metrics, (gap.name for gap in breakdowns[0].gaps), audit._question.decision_names),
    ]
    return to_html(blocks, page, is_document=is_document)


def _details(audit: Audit, breakdown: Breakdown) -> Iterator[Block]:
    """Say what one grouping shows. An intersection has many small groups, and so no charts."""
    is_single, names = len(breakdown.by) == 1, audit._question.decision_names
    gaps = [gap for gap in breakdown.gaps if gap.name in _ANSWERED]
    yield Answers(
        [
            Answer(
                capital(_criterion_title(gap.name)),
                question_about(gap.name, names),
                [_answer(audit, breakdown, gap)],
            )
            for gap in gaps or breakdown.gaps
        ]
    )
    yield from dilemma(breakdown.conflicts if is_single else (), audit._question.outcome)
    yield from bullets(_remarks_on(breakdown))
    charts = _rate_charts(audit, breakdown) if is_single and can_draw() else []
    yield from charts
    gap_grids = [*map(_on_one_line, _gap_grids(breakdown))]
    if grids := [*_group_grids(audit, breakdown, MOST_ROWS), *([] if is_single else gap_grids)]:
        grids = [grid._replace(shows_title=True) for grid in grids]
        is_named = len(breakdown.people) <= MOST_NAMED
        is_open = is_single and is_named and not charts
        yield Fold("Every group's figures", grids, is_open, is_printed=is_single and not is_named)
    if is_single and gap_grids:
        yield Fold("The widest gaps", gap_grids, is_open=not charts, is_printed=True)
    yield from _conflicts(breakdown)
    if is_single:
        yield from section("Calibration", _calibration(audit, breakdown), 3)
        yield from _trade_offs(audit, breakdown)


def _on_one_line(grid: Grid) -> Grid:
    """Give each range a column, which halves a table's height on paper and stacks on a phone."""
    titles = (
        text
        for title in grid.header[grid.labels :]
        for text in (title, f"range of the {title.split()[-1]}")
    )
    rows = [
        [*row[: grid.labels], *(text for cell in row[grid.labels :] for text in cell or ("", ""))]
        for row in grid.rows
    ]
    return grid._replace(header=[*grid.header[: grid.labels], *titles], rows=rows)


def _answer(audit: Audit, breakdown: Breakdown, gap: CriterionGap) -> str:
    """Give the most significant gap and, if its groups are small, the largest groups' figures."""
    # The most significant pair may be hidden, where the widest is not.
    ends, observed = (
        (gap.surest, gap.surest_difference) if gap.surest else (gap.ends, gap.difference)
    )
    if not ends or observed.value is None:
        return "It cannot be shown here."
    metric, what = ends[0].definition, "gap" if ends[1:] else "error"
    name = metric_name(metric.name, audit._question.decision_names)
    largest = [breakdown.rates[metric.name][group] for group in list(breakdown.people)[:2]]
    of_largest = f"{' and '.join(map(named_value, largest))}"
    if not _is_telling(ends, observed):
        lead = "" if breakdown.has_hidden else f"Chance could explain every {what}. "
        return f"{lead}In the largest groups, the {name} is {of_largest}."
    size = f": a gap of {gap_size(metric, observed.value)}" if ends[1:] else ""
    sentences = [f"The {name} is {' and '.join(map(named_value, ends))}{size}."]
    if observed.lower:
        least = least_gap(metric, observed.lower)
        sentences.append(f"With {level(audit.confidence)} confidence, it is at least {least}.")
    else:
        sentences.append(f"Chance could explain that {what}.")
    if observed.lower and min(row.people or 0 for row in ends) < (largest[-1].people or 0) / 2:
        sentences.append(f"In the two largest groups, the {name} is {of_largest}.")
    return " ".join(sentences) + (_wider_gap(breakdown, gap) if gap.surest else "")


def _rate_charts(audit: Audit, breakdown: Breakdown) -> list[Figure]:
    panels = [
        Panel(
            capital(metric_name(metric, audit._question.decision_names)),
            [Dot(breakdown.rates[metric][group]) for group in breakdown.people],
            criterion,
        )
        for metric, criterion in _DRAWN.items()
        if metric in breakdown.rates and breakdown.people
    ]
    caption = f"Each line is a group's {interval_title(audit.confidence)}."
    if len(breakdown.people) > MOST_NAMED:
        return [Figure(ranked_dots(panel.heading, panel.dots), caption) for panel in panels]
    return [Figure(named_dots(panels), caption)] if panels else []


def _calibration(audit: Audit, breakdown: Breakdown) -> list[Block]:
    """Draw the groups whose scores are furthest off, of those where chance could not explain it."""
    errors = [row for row in breakdown.rates.get("calibration_error", {}).values() if row.lower]
    worst = sorted(errors, key=lambda row: -(row.lower or 0))[:_MOST_CALIBRATED]
    outcome = audit._question.outcome
    drawn = calibration_chart(breakdown.reliability, worst, outcome, is_judged=False)
    drawn = drawn if can_draw() else None
    if drawn and len(errors) > len(worst):
        more = f"Of {len(errors):,} groups whose scores are off, these are the clearest."
        drawn = drawn._replace(caption=f"{drawn.caption} {more}")
    return [drawn] if drawn else []


def _trade_offs(audit: Audit, breakdown: Breakdown) -> Iterator[Block]:
    """Draw the first gap that is worth narrowing, and tabulate all of them."""
    if not (gauges := _halvable(audit, breakdown)):
        return
    first = dict([*gauges.items()][:1])
    rows = breakdown.tables["sweep"]
    decided = breakdown.rates["selection_rate"].values()
    rate = sum(row.numerator or 0 for row in decided) / sum(row.denominator or 0 for row in decided)
    blocks: list[Block] = [sweep_chart(rows, first, rate)]
    blocks.append(Fold("Every cutoff's figures", [sweep_grid(rows, gauges)], not can_draw()))
    yield Section("Would another cutoff help?", blocks, 3)
    for grid in _cost_grids(audit, breakdown):
        yield Section(grid.title, [grid, frontier_chart(_frontier(breakdown, first), first)], 3)


def audit_disclosure(audit: Audit) -> str:
    """Write each group's rate of favourable decisions, or else its mean score or base rate."""
    disclosed, names = [], audit._question.decision_names
    for grouping, breakdown in zip(audit._groupings, audit._sections, strict=True):
        metric = next(name for name in _DISCLOSED if name in breakdown.rates)
        rows = list(breakdown.rates[metric].values())
        question = Question.of({**audit.options, **grouping, "decision_names": names}, {})
        positions = breakdown.excluded_from.get(metric, range(len(breakdown.excluded)))
        excluded = [breakdown.excluded[position] for position in positions]
        notes = breakdown.notes if breakdown.has_hidden else ()
        disclosed.append(Disclosed(breakdown.by, question, rows, excluded, notes=notes))
    days = audit.days
    return disclosure_html(
        disclosed,
        rows=audit.rows,
        created=audit.created,
        version=__version__,
        hidden_under=audit.hidden_under,
        facts=[("Days", capital(days_of(days.first, days.last)))] if days else [],
    )

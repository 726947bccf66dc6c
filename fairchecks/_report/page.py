"""What a report's page shows: the answers first, then each check's charts and tables."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from fractions import Fraction
from typing import TYPE_CHECKING

from fairchecks._metrics.base import Description, Metric
from fairchecks._records import WORST_FIRST, Conflict, GroupRate, Question, Result
from fairchecks._report.blocks import (
    Answer,
    Answers,
    Banner,
    Block,
    Definitions,
    Figure,
    Fold,
    Grid,
    Paragraph,
    Section,
    bullets,
    section,
)
from fairchecks._report.formats import badge_of, diagnosis_blocks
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
    share_chart,
    to_html,
    trend_chart,
)
from fairchecks._report.tables import (
    as_shown,
    full_grids,
    further_grid,
    further_grids,
    measured_against,
    panel_of,
    rows_by_metric,
    whole_window,
)
from fairchecks._report.trade_offs import TRADE_OFF_TABLES, Gauge, trade_off_blocks
from fairchecks._report.words import (
    BASE_RATES_LEAD,
    answer,
    as_of_lines,
    capital,
    comparison_group,
    description_of,
    extent,
    fails_only_lately,
    group_name,
    groups_of,
    headline,
    interval_title,
    measure_of,
    next_steps,
    positives,
    question_about,
    question_of,
    reading_lines,
    segment_name,
    source_lines,
    status,
    step_for,
    subject,
    value_of,
)
from fairchecks._spec.check import CRITERIA
from fairchecks._util.text import counted

if TYPE_CHECKING:
    from fairchecks._report.report import Report

_KIND = "Fairness report"
_SHOWN_APART = (*TRADE_OFF_TABLES, "diagnosis", "diagnosis_notes")
_MINOR = ("comparisons", "stretches", "significance")
_MOST_SOURCES = 12
_LIMITS_ARE_CHOSEN = (
    "The limits were chosen by whoever wrote the checks. A verdict compares the data with those "
    "limits. It is not a legal finding."
)
_TO_UNBLOCK = (
    "The data stay blocked until the checks pass. To accept a known gap for a while, the owner can "
    "add a waiver, with a reason and an end date."
)


def report_html(report: Report, *, is_document: bool = True) -> str:
    """Write the report as a page, or else as a part of a notebook."""
    results = sorted(report.results, key=lambda r: (not r.blocking, WORST_FIRST.index(r.verdict)))
    columns = ", ".join(dict.fromkeys(column for result in results for column in result.by))
    banner = _banner(report)
    page = Page(
        _KIND,
        title=f"{report.suite_name or _KIND} · {banner.verdict}",
        heading=report.suite_name or f"Fairness by {columns}",
        facts=[
            counted(len(results), "check"),
            extent(report.rows, (result.question for result in results)),
            *([f"as of {report.as_of}"] if as_of_lines(report) else []),
        ],
        created=report.created,
        imprint=f"{made_by(report.library_version, report.method)} Suite: {report.suite_digest}",
    )
    return to_html([banner, *_blocks(report, results)], page, is_document=is_document)


def made_by(version: str, method: str) -> str:
    """Return the sentences that end a page."""
    return f"Made by fairchecks {version}. Confidence bounds: {method}."


def _banner(report: Report) -> Banner:
    """Only a clean report looks like a pass."""
    unpassed = [result for result in report.results if result.verdict != "pass"]
    lines = [f"{headline(report)}."]
    if waived := sum(bool(result.waiver and result.waiver.applied) for result in unpassed):
        lines.append(f"{counted(waived, 'check')} would block, but for a waiver.")
    if blocking := [result.verdict for result in unpassed if result.blocking]:
        count = blocking.count("fail") or len(blocking)
        checks = "a fairness check" if count == 1 else f"{count:,} fairness checks"
        what = "failed" if "fail" in blocking else "could not be decided"
        return Banner("fail", f"Blocked: {checks} {what}", lines)
    if unpassed:
        verdict = f"Not blocked, but {counted(len(unpassed), 'check')} did not pass"
        return Banner("inconclusive", verdict, lines)
    return Banner("pass", "Every check passed", lines)


def _blocks(report: Report, results: Sequence[Result]) -> Iterator[Block]:
    titles = _titles(results)
    anchors = {result.name: f"check-{number}" for number, result in enumerate(results, 1)}
    facts = [
        (capital(key.replace("_", " ")), " ".join(value.split()))
        for key, value in report.about.items()
    ]
    for number, source in enumerate(source_lines(report, _MOST_SOURCES)):
        facts.append(("" if number else "Data", source))
    yield from [Definitions(facts)] if facts else []
    yield from bullets(report.notes)

    answers = [
        Answer(
            badge_of(checked),
            question_of(checked),
            answer(checked),
            titles[checked.name],
            anchors[checked.name],
        )
        for checked in results
    ]
    meanings = positives(
        (checked.question, {row.definition for row in checked.groups}) for checked in results
    )
    reading = Paragraph(" ".join([*meanings, _LIMITS_ARE_CHOSEN]), "aside")
    trends = (
        chart._replace(caption=f"{titles[result.name]}. {chart.caption}")
        for result in results
        if fails_only_lately(result) and (chart := _trend_chart(result))
    )
    rivals = {name for conflict in report.conflicts[:1] for name in conflict.checks}
    conflict = dilemma(report.conflicts, _outcome(r for r in results if r.name in rivals))
    yield Section("In plain words", [Answers(answers), *trends, *conflict, reading])
    yield from section("What to do next", _steps(report, results, titles))

    diagnosis = (
        block._replace(title=titles.get(block.title, block.title))
        if isinstance(block, Section)
        else block
        for block in diagnosis_blocks(report.tables, share_chart)
    )
    if report.tables.get("diagnosis"):  # or it had no column to look at
        yield from section("Columns associated with the gaps", diagnosis)
    yield from section("Where the criteria conflict", _conflicts(report.conflicts, results, titles))
    checks = [
        Section(
            titles[checked.name],
            list(_check(checked, titles[checked.name])),
            3,
            badge_of(checked),
            anchors[checked.name],
        )
        for checked in results
    ]
    yield Section("The checks", checks)
    gauges = {
        result.name: Gauge(
            titles[result.name], result.question.limit, result.question.decision_names
        )
        for result in results
    }
    yield from section("What could change", trade_off_blocks(report.tables, gauges))
    others = {
        name: rows for name, rows in report.tables.items() if rows and name not in _SHOWN_APART
    }
    folds = (
        _folded(further_grid(name, rows, MOST_ROWS), is_minor=name == "partitions")
        for name, rows in others.items()
    )
    yield from section("Further figures", folds)
    measured = (
        measure_of(result.question, row)
        for result in results
        for row in {row.metric: row for row in result.groups}.values()
    )
    yield _terms(measured, [(r.criterion, r.question.decision_names) for r in results])


def _outcome(results: Iterable[Result]) -> str:
    """Say what a positive label is, in the first of some checks that reads one."""
    labelled = (r for r in results if any(row.definition.needs_label for row in r.groups))
    return next((result.question.outcome for result in labelled), "the outcome is positive")


def _steps(report: Report, results: Sequence[Result], titles: Mapping[str, str]) -> Iterator[Block]:
    for result in results:
        if result.blocking or result.verdict == "fail":
            yield Paragraph(step_for(result), lead=f"{titles[result.name]}.")
    if any(result.blocking and result.verdict == "fail" for result in results):
        yield Paragraph(_TO_UNBLOCK)
    if commands := next_steps(report):
        yield Paragraph(" ".join(commands), "aside", "For engineers.")


def glossary(
    metrics: Iterable[Metric], criteria: Iterable[str], decision_names: Mapping[str, str] | None
) -> Section:
    """Define some criteria, some metrics, and their bounds."""
    return _terms(
        (description_of(metric, decision_names) for metric in metrics),
        ((criterion, decision_names) for criterion in criteria),
    )


def _terms(
    metrics: Iterable[Description], criteria: Iterable[tuple[str, Mapping[str, str] | None]]
) -> Section:
    terms = {
        capital(criterion.replace("_", " ")): question_about(criterion, decision_names)
        for criterion, decision_names in criteria
        if CRITERIA.get(criterion)
    }
    terms |= {capital(metric.name): metric.definition for metric in metrics if metric.definition}
    terms["Confidence bounds"] = (
        "How far the true value may lie from the observed one, if these people are a random "
        "sample. A one-sided bound limits it in one direction, so two 95% bounds make a 90% "
        "confidence interval. Small groups have wide intervals."
    )
    return Section("Terms", [Definitions(list(terms.items()))])


def _titles(results: Sequence[Result]) -> dict[str, str]:
    """Name each check briefly, unless that would confuse it with another."""

    def brief(result: Result) -> str:
        question = result.question
        what = result.criterion.replace("_", " ")
        if question.chosen_metric:
            kind = "floor" if question.limit.is_floor else "ceiling"
            aim = kind if question.limit.is_level else "parity"
            metric = description_of(question.chosen_metric, question.decision_names)
            what = f"{metric.name} {aim}"
        return question.name or f"{capital(what)} by {groups_of(question, result.by)}"

    briefs = [brief(result) for result in results]
    return {
        result.name: title if briefs.count(title) == 1 else result.name
        for result, title in zip(results, briefs, strict=True)
    }


def _check(result: Result, title: str) -> Iterator[Block]:
    """Draw and tabulate one result. Its message stands among the answers."""
    if title != result.name:
        yield Paragraph(result.name, "aside")
    yield from bullets(reading_lines(result))
    tables = dict(sorted(further_grids(result, MOST_ROWS), key=lambda t: t[0] != "comparisons"))
    is_lately = fails_only_lately(result)
    if is_lately:  # this table explains the failure, and the trend stands in the summary
        yield _folded(tables.pop("stretches"))
    yield from _group_charts(result)
    if grids := full_grids(result, MOST_ROWS):
        # On a screen, the chart gives the same figures in less room.
        is_open = not can_draw() or len(result.groups) > MOST_NAMED or bool(result.excluded)
        yield Fold("Every group's figures", grids, is_open=is_open, is_printed=not is_open)
    for name, grid in tables.items():
        chart = _trend_chart(result) if name == "trend" and not is_lately else None
        if name == "reliability":
            chart = calibration_chart(result.tables[name], result.groups, result.question.outcome)
        yield from filter(None, [chart])
        is_drawn = can_draw() and name in ("trend", "reliability")
        is_failure = name == "stretches" and any(row["failed"] for row in result.tables[name][:-1])
        yield _folded(grid, is_minor=is_drawn or (name in _MINOR and not is_failure))


def _trend_chart(result: Result) -> Figure | None:
    rows = result.tables.get("trend")
    return trend_chart(result, rows) if rows else None


def _folded(grid: Grid, *, is_minor: bool = False) -> Fold:
    """A table that is long starts shut. So does a minor one, which is not printed either."""
    is_open = not is_minor and len(grid.rows) <= MOST_NAMED
    return Fold(grid.title, [grid], is_open=is_open, is_printed=not is_minor)


def _group_charts(result: Result) -> Iterator[Figure]:
    result = as_shown(result)
    question, named = result.question, list(rows_by_metric(result, MOST_NAMED))
    if not named:
        return
    dots_by_heading: dict[str, list[Dot]] = defaultdict(list)
    for dot in _dots(result, (row for rows, _ in named for row in rows)):
        dots_by_heading[_heading(question, dot.row)].append(dot)
    panels = [Panel(heading, dots) for heading, dots in dots_by_heading.items()]
    caption = [_band(result)] if any(dot.allowed for panel in panels for dot in panel.dots) else []
    caption.append(_legend([result], panels))
    if len(named) == 2:
        caption.insert(0, "Either measure can fail the check.")
    if window := whole_window(result):
        caption.insert(0, f"These are the figures{window}. The failure is in its newest part.")
    if hidden := sum(count for _, count in named):
        caption.append(f"These are the groups furthest off. {hidden:,} more figures are not named.")
    yield Figure(named_dots(panels), " ".join(caption))
    if question.per or question.classes:
        return
    for metric in dict.fromkeys(row.metric for row in result.groups):
        rows = [row for row in result.groups if row.metric == metric and row.value is not None]
        if len(rows) > MOST_NAMED:
            verdicts = Counter(row.verdict for row in rows)
            counts = (
                f"Within the limit: {verdicts['pass']:,}. Outside it: {verdicts['fail']:,}. "
                f"Inconclusive: {verdicts['inconclusive']:,}."
            )
            title = f"{_heading(question, rows[0])} of {counted(len(rows), 'group')}"
            chart = ranked_dots(title, _dots(result, rows))
            yield Figure(chart, "Each dot is a group." if question.is_neutral else counts)


def _dots(result: Result, rows: Iterable[GroupRate]) -> list[Dot]:
    """Set some groups against the values that would meet the check's limit."""
    question = result.question
    panels: dict[str, list[GroupRate]] = defaultdict(list)
    for row in result.groups:
        panels[panel_of(row)] += [] if row.value is None else [row]
    # The figures are those of the whole window, which did not fail.
    is_lately = fails_only_lately(result)
    if question.is_neutral:
        has_hidden = any(row.is_hidden for row in result.groups)
        widest = {
            panel: min(rivals, key=lambda row: row.difference or 0)
            for panel, rivals in panels.items()
            if rivals and not has_hidden
        }
        failed = {panel_of(row) for row in result.groups if row.verdict == "fail" and not is_lately}
        return [
            _neutral_dot(question, row, widest.get(panel_of(row)), panel_of(row) in failed)
            for row in rows
        ]
    lowest = {
        panel: min((row.value or 0 for row in rivals), default=None)
        for panel, rivals in panels.items()
    }
    return [
        Dot(row, None if is_lately else row.verdict, _allowed(question, row, lowest[panel_of(row)]))
        for row in rows
    ]


def _neutral_dot(
    question: Question, row: GroupRate, lowest: GroupRate | None, has_failed: bool
) -> Dot:
    """Where neither end is known to be harmed, centre the band between them, and mark both."""
    limit = question.limit
    if lowest is None or limit.value is None or question.chooses_cutoffs or row.value is None:
        return Dot(row)
    if limit.is_ratio and row.ratio is not None and lowest.ratio is not None:
        highest = row.value / row.ratio if row.ratio else row.value - (row.difference or 0)
        most = highest * (1 + lowest.ratio) / (1 + limit.value)
        least = most * limit.value
    elif not limit.is_ratio and row.difference is not None and lowest.difference is not None:
        middle = row.value - row.difference + lowest.difference / 2
        least, most = middle - limit.value / 2, middle + limit.value / 2
    else:
        return Dot(row)
    return Dot(
        row, "fail" if has_failed and not least <= row.value <= most else None, (least, most)
    )


def _allowed(
    question: Question, row: GroupRate, lowest: float | None
) -> tuple[float, float] | None:
    """Return the least and the greatest figure that would meet the limit, where that is known."""
    limit, metric = question.limit, row.definition
    if limit.value is None:
        return None
    if limit.is_level:
        return (limit.value, metric.span[1]) if limit.is_floor else (metric.span[0], limit.value)
    if row.difference is None or question.chooses_cutoffs:
        return None
    if question.is_among_all_pairs and metric.harmed_end(question.favorable) == "high":
        if lowest is None or question.within:
            return None
        return lowest, float(limit.most_allowed(Fraction(lowest)))
    # Worked back from the gap, so that the band fits a gap within strata or against the rest too.
    value = row.value or 0
    other = value / row.ratio if limit.is_ratio and row.ratio else value - row.difference
    least, most = (
        float(limit.least_allowed(Fraction(other))),
        float(limit.most_allowed(Fraction(other))),
    )
    if question.is_among_all_pairs:
        return least, other
    if metric.counterpart and metric.counterpart.is_given:
        return (least, math.inf) if row.ratio else None
    if question.direction is None:
        return least, most
    # A group that is above in one decision is below in the other.
    is_ceiling = (question.direction == "above") != metric.is_mirror
    return (-math.inf, most) if is_ceiling else (least, math.inf)


def _heading(question: Question, row: GroupRate) -> str:
    """Name a metric, with its class and its segment."""
    heading = capital(subject(measure_of(question, row).name, row.positive))
    if row.metric == "prevalence" and not question.classes:
        heading = f"How often {question.outcome}"
    return heading if row.segment is None else f"{heading} in {segment_name(row.segment)}"


def _legend(results: Sequence[Result], panels: Sequence[Panel]) -> str:
    """Say how to read the marks of groups."""
    failing = ((r.question, [row for row in r.groups if row.verdict == "fail"]) for r in results)
    are_harmed = all(all(map(question.is_harmed, rows)) for question, rows in failing)
    marks = {
        "pass": "Circle: within the limit.",
        "fail": f"Diamond: outside the limit{', and at a disadvantage' if are_harmed else ''}.",
        "inconclusive": "Hollow square: inconclusive.",
    }
    dots = [dot for panel in panels for dot in panel.dots]
    seen = {dot.verdict for dot in dots if dot.row.value is not None}
    sentences = [meaning for mark, meaning in marks.items() if mark in seen]
    if any(dot.row.lower is not None for dot in dots):
        titles = dict.fromkeys(interval_title(result.confidence) for result in results)
        sentences.append(f"Lines: each group's own {' or '.join(titles)}.")
    return " ".join(sentences)


def _band(result: Result) -> str:
    question = result.question
    if question.limit.is_level:
        return "Values in the shaded band meet the limit."
    adjusted = ", after allowing for the strata" if question.within else ""
    if question.is_neutral:
        return f"To meet the limit, all groups must fit into a band this wide{adjusted}."
    decider = " The bounds on the gap decide." if result.decided_by == "bounds" else ""
    against = f"{comparison_group(question)}{adjusted}"
    return f"Values in the shaded band meet the limit, compared with {against}.{decider}"


def dilemma(conflicts: Sequence[Conflict], outcome: str) -> Iterator[Block]:
    """Say in a few words whether base rates explain a failure, and how they differ."""
    for conflict in conflicts[:1]:
        high, low = (
            f"{value_of(row)} of {group_name(row.group.values())}"
            for row in (conflict.base_rates[0], conflict.base_rates[-1])
        )
        segment = conflict.base_rates[0].segment
        place = f" in {segment_name(segment)}" if segment else ""
        lead = "Some of these criteria conflict."
        if conflict.message.startswith(BASE_RATES_LEAD):
            lead = f"{conflict.message.partition('. ')[0]}."
        yield Paragraph(
            f"A base rate is how often {outcome}: here {high} and {low}{place}. When those rates "
            "differ, closing one gap tends to open another. That does not excuse any gap: people "
            "must decide which one matters most.",
            lead=lead,
        )


def _conflicts(
    conflicts: Sequence[Conflict], results: Sequence[Result], titles: Mapping[str, str]
) -> Iterator[Block]:
    """For each pair of groups, set their base rates above every side of the dispute."""
    by_pair: dict[str, list[Conflict]] = defaultdict(list)
    for conflict in conflicts:
        by_pair[repr(conflict.base_rates)].append(conflict)
    for alike in by_pair.values():
        base_rates = alike[0].base_rates
        sides = [
            result
            for result in results
            if any(result.name in conflict.checks for conflict in alike)
        ]
        panels = [Panel(f"Base rate: how often {_outcome(sides)}", [*map(Dot, base_rates)])]
        panels += [
            panel
            for result in sides
            for panel in _disputed(result, base_rates, titles[result.name])
        ]
        has_band = any(dot.allowed for panel in panels for dot in panel.dots)
        band = "Values in a shaded band meet that check's limit. " if has_band else ""
        yield Figure(named_dots(panels), band + _legend(sides, panels))
        yield from (Paragraph(conflict.message) for conflict in alike)


def _disputed(result: Result, base_rates: Sequence[GroupRate], title: str) -> Iterator[Panel]:
    """Show groups whose base rates differ, their comparison group, and one that fails."""
    result = as_shown(result)
    place = base_rates[0].segment, base_rates[0].positive
    here = [row for row in result.groups if (row.segment, row.positive) == place]
    for metric in dict.fromkeys(row.metric for row in here):
        rows = [row for row in here if row.metric == metric]
        drawn = [row for base in base_rates for row in rows if row.group == base.group]
        failing = [row for row in rows if row.verdict == "fail"]
        if failing and all(row.verdict != "fail" for row in drawn):
            drawn.append(max(failing, key=lambda row: abs(row.difference or 0)))
        if drawn and (other := measured_against(result, drawn[0])) and other not in drawn:
            drawn.append(other)
        verdict = "no failure here" if result.verdict == "fail" and not failing else status(result)
        if drawn:
            yield Panel(
                _heading(result.question, rows[0]),
                _dots(result, drawn),
                f"{title}: {verdict}",
            )

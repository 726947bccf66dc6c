"""A short page of figures to publish, as New York's Local Law 144 asks. It has no verdict."""

from __future__ import annotations

import datetime as dt
from collections.abc import Iterator, Sequence
from pathlib import PurePosixPath
from typing import TYPE_CHECKING, NamedTuple

from fairchecks._people import Exclusion
from fairchecks._records import GroupRate, Question, Result
from fairchecks._report.blocks import Block, Definitions, Paragraph, Section, bullets
from fairchecks._report.html import Page, to_html
from fairchecks._report.notes import MEDIAN_LEAD
from fairchecks._report.tables import Rows, as_shown, is_impact, published_grid
from fairchecks._report.words import (
    REASONS,
    capital,
    days_of,
    exclusion_lines,
    extent,
    groups_of,
    interval_title,
    level,
    measure_of,
    method_of,
    outcome_lines,
)
from fairchecks._util.text import counted, quote_all, series

if TYPE_CHECKING:
    from fairchecks._report.report import Report

_KIND = "Summary of results"
_MOST_SOURCES = 5
_TOO_SMALL = ("min_group_size", "min_group_share")


class Disclosed(NamedTuple):
    """The figures of one set of groups.

    Attributes:
        by: The group columns.
        question: What was asked of them.
        rows: Each metric of each group.
        excluded: Everyone who was left out.
        small_groups: The figures of the groups that were left out for their size.
        notes: What a reader must know beside the figures.
    """

    by: tuple[str, ...]
    question: Question
    rows: Sequence[GroupRate]
    excluded: Sequence[Exclusion]
    small_groups: Rows = ()
    notes: Sequence[str] = ()


def report_disclosure(report: Report) -> str:
    """Write a report's disclosure."""
    facts = [
        (capital(key.replace("_", " ")), " ".join(value.split()))
        for key, value in report.about.items()
    ]
    # Where a file lies is not for the public.
    files = [PurePosixPath(str(source.get("name"))).name for source in report.sources]
    facts += [("Source", series(files, most=_MOST_SOURCES))] if files else []
    facts += [("As of", report.as_of.isoformat())] if report.as_of else []
    return disclosure_html(
        [_disclosed(result) for result in report.results],
        rows=report.rows,
        created=report.created,
        version=report.library_version,
        hidden_under=report.hidden_under,
        facts=facts,
    )


def _disclosed(result: Result) -> Disclosed:
    notes = [note for note in result.notes if note.startswith(MEDIAN_LEAD)]
    reasons = {exclusion.reason for exclusion in result.excluded}
    if "min_group_size" in reasons and (size := result.check.get("min_group_size")):
        notes.append(f"Groups of under {size:,} people are not compared.")
    if "min_group_share" in reasons and (share := result.check.get("min_group_share")):
        notes.append(f"Groups of under {level(share)} of the people are not compared.")
    if result.days:
        notes.append(f"These are the rows {days_of(result.days.first, result.days.last)}.")
    notes += (
        f"The condition {row['condition']} leaves out {counted(row['rows'], 'row')}."
        for row in result.tables.get("where", ())
    )
    # Small numbers show in the intervals. Any other doubt about the table does not.
    if result.reason in REASONS.keys() - {"too_few_rows"}:
        notes.append(f"Read these figures with care. {REASONS[result.reason or '']}")
    named = as_shown(result)
    small_groups = named.tables.get("left_out", ())
    return Disclosed(result.by, result.question, named.groups, named.excluded, small_groups, notes)


def disclosure_html(
    breakdowns: Sequence[Disclosed],
    *,
    rows: int,
    created: dt.datetime,
    version: str,
    hidden_under: int | None,
    facts: Sequence[tuple[str, str]] = (),
) -> str:
    """Write the page. `facts` say what was judged, each after its name."""
    columns = list(dict.fromkeys(column for breakdown in breakdowns for column in breakdown.by))
    heading = f"Outcomes by {series(columns)}"
    size = extent(rows, (breakdown.question for breakdown in breakdowns))
    outcomes = outcome_lines(
        (breakdown.question, {row.definition for row in breakdown.rows}) for breakdown in breakdowns
    )
    judged = [*facts, ("Data", " ".join([f"{size}.", *outcomes]))]
    tables: list[Block] = []
    for section in (section for breakdown in breakdowns for section in _sections(breakdown)):
        if section not in tables:  # two limits on one metric have the same figures
            tables.append(section)
    blocks = [
        Section("What was measured", [Definitions(judged)]),
        Section("Results", tables),
        Section("Method", [Definitions(list(_method(breakdowns, hidden_under)))]),
    ]
    page = Page(_KIND, heading, heading, [size], created, f"Made by fairchecks {version}.", True)
    return to_html(blocks, page, is_document=True)


def _sections(breakdown: Disclosed) -> Iterator[Section]:
    """Give each metric a table, with those who are not in it beneath."""
    question = breakdown.question
    groups = groups_of(question, breakdown.by)
    # The tables list small groups, with their figures.
    has_table = bool(breakdown.rows) and not question.classes
    small: list[Exclusion] = []
    unlisted: list[Exclusion] = []
    for exclusion in breakdown.excluded:
        (small if has_table and exclusion.reason in _TOO_SMALL else unlisted).append(exclusion)
    remarks = [*exclusion_lines(unlisted), *_scope(question), *breakdown.notes]
    if not breakdown.rows:
        yield Section(f"By {groups}", [Paragraph("There are no figures."), *bullets(remarks)], 3)
    for metric in dict.fromkeys(row.metric for row in breakdown.rows):
        rows = [row for row in breakdown.rows if row.metric == metric]
        grid = published_grid(question, rows, small, breakdown.small_groups)
        aside = [Paragraph(" ".join(remarks), "aside")] if remarks else []
        yield Section(f"{capital(grid.title)} by {groups}", [grid, *aside], 3)


def _scope(question: Question) -> Iterator[str]:
    if question.where:
        yield f"Only some rows count, chosen by {quote_all(question.where)}."
    if question.within:
        yield f"Adjusted figures compare only people with the same {quote_all(question.within)}."
    if question.weight:
        yield f"People are weighted by {quote_all([question.weight])}."
    if question.probabilities:
        yield "The groups are estimated, under assumptions that the data cannot test."
    if question.reference:
        yield f"Each group is compared with {quote_all(question.reference, last='&')}."
    elif question.counterpart:
        yield f"Each group is compared with {question.counterpart.description}."
    elif question.pool:
        yield f"Each group is compared with everyone{' else' * (question.pool == 'rest')}."


def _method(breakdowns: Sequence[Disclosed], hidden_under: int | None) -> Iterator[tuple[str, str]]:
    measured = [
        (breakdown.question, row)
        for breakdown in breakdowns
        for row in {row.metric: row for row in breakdown.rows}.values()
    ]
    descriptions = (measure_of(question, row) for question, row in measured)
    yield from {
        capital(each.name): each.definition for each in descriptions if each.definition
    }.items()
    if any(is_impact(question, row.definition) for question, row in measured):
        yield (
            "Impact ratio",
            "A group's rate divided by the highest rate among the groups compared.",
        )
    if any(
        not (is_impact(question, row.definition) or question.limit.is_level)
        for question, row in measured
    ):
        yield (
            "Ratio, difference",
            "How a group compares with the one that the column's heading names. Where a high rate "
            "is bad for a person, that is the lowest group.",
        )
    for confidence in dict.fromkeys(question.confidence for question, _ in measured):
        yield (
            interval_title(confidence),
            "Where the true value probably lies, if these people are a random sample. Method: "
            f"{method_of((row.definition for _, row in measured), has_gaps=False)}.",
        )
    if any(
        exclusion.reason in _TOO_SMALL
        for breakdown in breakdowns
        for exclusion in breakdown.excluded
    ):
        yield "Too small", "A group under the chosen minimum size is listed, and not compared."
    if hidden_under:
        yield (
            "Hidden",
            f"Counts under {hidden_under} are hidden, with the figures that would reveal them.",
        )

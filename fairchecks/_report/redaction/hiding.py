"""A report without its small counts, for readers outside the team."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from numbers import Integral
from typing import TYPE_CHECKING

from fairchecks._metrics.registry import ALL_METRICS
from fairchecks._records import GroupRate, Observed, Result
from fairchecks._report.messages import words
from fairchecks._report.messages.answers import is_gap, is_neutral
from fairchecks._report.redaction.counts import find_counts, unit_of
from fairchecks._report.redaction.suppression import Unit, choose_hidden
from fairchecks._report.redaction.views import telling_checks
from fairchecks._util.text import counted, quote, series
from fairchecks.errors import SpecError

if TYPE_CHECKING:
    from fairchecks._report.report import Report

_FIGURES = ("value", "numerator", "denominator", "people", "lower", "upper")


def check_size(under: int, hidden_under: int | None) -> None:
    """Refuse a size that hides nothing, and what has had its counts hidden already."""
    if isinstance(under, bool) or not isinstance(under, Integral) or under < 2:
        raise SpecError(f"The size to hide under must be 2 or more, not {quote(under)}.")
    if hidden_under is not None:
        raise SpecError("Its counts are hidden already. Start from the whole report or audit.")


def hide_counts(report: Report, under: int) -> Report:
    """Return the report with the same verdicts, and without counts of under so many people."""
    check_size(under, report.hidden_under)
    hidden = choose_hidden(find_counts(report), under)
    shareable = set(report._shareable_notes)
    searches = {result.name for result in report.results if "subgroups" in result.check}
    whole = searches | telling_checks((r for r in report.results if r.name not in searches), under)
    results = tuple(
        _hide(r, None if r.name in whole else hidden, shareable) for r in report.results
    )
    notes = [f"Counts under {under} are hidden, with the figures that would give them away."]
    holders: list[Report | Result] = [report, *report.results]
    titles = {title for each in holders for title in each.tables}
    gone = [f"the table {quote(title)}" for title in sorted(titles)]
    conflicts = [
        each
        for each in report.conflicts
        if hidden.isdisjoint(map(unit_of, each.base_rates)) and whole.isdisjoint(each.checks)
    ]
    unsafe = [n for each in holders for n in each.notes if n not in shareable]
    gone += [counted(len(unsafe), "note")] * bool(unsafe)
    gone += ["a conflict"] * (len(conflicts) < len(report.conflicts))
    notes += [f"Left out for the same reason: {series(gone)}."] * bool(gone)
    return replace(
        report,
        results=results,
        notes=(*(note for note in report.notes if note in shareable), *notes),
        _shareable_notes=(),
        conflicts=tuple(conflicts),
        tables={},
        # The size of a file in a folder such as race=Asian tells about how many it holds.
        sources=tuple({**each, "bytes": None} for each in report.sources),
        hidden_under=int(under),
    )


def _has_unlisted_sides(result: Result) -> bool:
    """Whether groups are compared with strata or counterparts, whose counts are in no row."""
    metrics = (ALL_METRICS[row.metric] for row in result.groups[:1])
    return "within" in result.check or any(metric.counterpart for metric in metrics)


def _hide(result: Result, hidden: set[Unit] | None, shareable: set[str]) -> Result:
    """Hide some groups' figures, or with None all."""
    notes = tuple(note for note in result.notes if note in shareable)
    if "subgroups" in result.check:  # two that overlap may differ by a few people
        findings = words.worst_subgroups(result)
        kept = [row for row in result.groups if row.group in findings] or result.groups[:1]
        result = replace(result, groups=tuple(kept))
    if hidden is None:
        hidden = {*map(unit_of, result.groups), *map(unit_of, result.excluded)}
    excluded = tuple(
        replace(e, people=None) if unit_of(e) in hidden else e for e in result.excluded
    )
    is_touched = any(unit_of(row) in hidden for row in result.groups)
    if is_touched:
        rows = tuple(_rows(result, hidden))
        result = replace(result, groups=rows, observed=Observed(_shown_gap(result, rows)))
    # A message may name those sides too, or the counts of a baseline or of some partitions.
    is_beyond_rows = _has_unlisted_sides(result) or "max_worsening" in result.check
    stretches = result.tables.get("stretches", ())
    is_beyond_rows |= any(row["failed"] or row.get("reason") for row in stretches[:-1])
    if is_touched or excluded != result.excluded or is_beyond_rows:
        result = replace(result, message=_message(result))
    return replace(result, excluded=excluded, notes=notes, tables={})


def _rows(result: Result, hidden: set[Unit]) -> Iterator[GroupRate]:
    """A gap to a hidden group, or to a rest that holds one, would give that group's rate."""
    is_blind = "compare" in result.check or _has_unlisted_sides(result)
    comparison_groups = {
        (row.segment and tuple(row.segment.items()), row.positive, row.metric)
        for row in result.groups
        if row.difference == 0 and unit_of(row) not in hidden
    }
    for row in result.groups:
        is_hidden = unit_of(row) in hidden
        place = (row.segment and tuple(row.segment.items()), row.positive, row.metric)
        if is_hidden or is_blind or place not in comparison_groups:
            row = replace(row, difference=None, ratio=None)
        yield replace(row, **dict.fromkeys(_FIGURES)) if is_hidden else row  # type: ignore[arg-type]


def _shown_gap(result: Result, rows: Sequence[GroupRate]) -> float | None:
    """Keep the worst gap if it can be read off the rows that are left. Its bounds rest on all."""
    gap = result.observed.value
    for row in rows:
        if "min_ratio" in result.limit:
            own = row.ratio and min(row.ratio, 1 / row.ratio)
        else:
            own = row.difference if is_gap(result) else row.value
        if gap is not None and own is not None and math.isclose(abs(own), abs(gap)):
            return gap
    return None


def _message(result: Result) -> str:
    limit = words.tolerance(result)
    if "max_worsening" in result.check.keys() - result.limit.keys():
        limit += f", and at most {result.check['max_worsening']} worse than the baseline"
    lead = {
        "pass": f"The check passes its limit ({limit}).",
        "fail": f"The check fails (its limit is {limit}).",
        "inconclusive": f"No verdict could be given ({str(result.reason).replace('_', ' ')}).",
    }[result.verdict]
    rows = [row for row in result.groups if row.verdict == result.verdict != "pass"]
    names = dict.fromkeys(words.row_name(result, row.group) for row in rows)
    concern = f" This concerns {series(list(names))}." if names and not is_neutral(result) else ""
    return f"{lead}{concern} The details are hidden, since they could give counts away."

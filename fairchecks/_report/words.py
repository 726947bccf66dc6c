"""The wording and the choice of rows that all formats share. Nothing here escapes markup."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from fairchecks._report.result import Group, GroupRate, Result
from fairchecks._spec.metrics import METRICS
from fairchecks._text import counted, people, printable, quote, series, shorten

if TYPE_CHECKING:
    from fairchecks._report.report import Report

MISSING = "(missing)"
_WORST_FIRST = {"fail": 0, "inconclusive": 1, "pass": 2}


def group_name(values: Iterable[str | None]) -> str:
    """Name a group inside a sentence."""
    return " & ".join(MISSING if value is None else quote(value) for value in values)


def group_cell(group: Group) -> str:
    """Name a group in a table. Quotes appear only where the bare text would mislead."""

    def cell(value: str | None) -> str:
        if value is None:
            return MISSING
        bare = value == value.strip() and value != MISSING
        return shorten(printable(value)) if bare else quote(value)

    return " & ".join(cell(value) for value in group.values())


def figure(value: float | None, apart_from: float | None = None) -> str:
    """Show a gap to three decimals, or to as many as keep it apart from its limit."""
    if value is None:
        return "undefined"
    digits = 3
    if apart_from is not None and abs(value - apart_from) > 1e-15:
        while digits < 16 and (round(value, digits) - apart_from) * (value - apart_from) <= 0:
            digits += 1
    return f"{value:.{digits}f}"


def percent(value: float | None) -> str:
    """Show a rate, with more digits where one decimal would hide it."""
    if value is None:
        return "undefined"
    digits = 1
    while digits < 8 and 0 < min(value, 1 - value) < 10 ** -(digits + 1):
        digits += 1
    return f"{value:.{digits}%}"


def amount(number: float) -> str:
    """Show a count, or a sum of weights."""
    return f"{number:,.0f}" if number == int(number) or number >= 1000 else f"{number:.4g}"


def level(confidence: float) -> str:
    """Show a confidence level."""
    return f"{confidence * 100:.10g}%"


def status(result: Result) -> str:
    """Give the verdict, and say where a check that did not pass lets the table through."""
    quiet = result.verdict != "pass" and not result.blocking
    return result.verdict.upper() + (" (not blocking)" if quiet else "")


def headline(report: Report) -> str:
    """Sum the report up in one line."""
    blocking = sum(result.blocking for result in report.results)
    verdicts: Counter[str] = Counter(result.verdict for result in report.results)
    words = {"fail": "failed", "inconclusive": "inconclusive", "pass": "passed"}
    parts = [f"{verdicts[verdict]} {word}" for verdict, word in words.items() if verdicts[verdict]]
    checks = counted(len(report.results), "check")
    lead = f"Blocked by {blocking} of {checks}" if blocking else f"Nothing blocks in {checks}"
    return f"{lead} on {counted(report.rows, 'row')}: {', '.join(parts)}"


def finding(result: Result) -> str:
    """Give one result as plain text."""
    lines = [f"{status(result)}: {printable(result.name)}", result.message, *remarks(result)]
    return "\n  ".join(lines)


def offenders(result: Result) -> list[str]:
    """Describe each group that breaks the limit or, if none does, that prevents a pass."""
    rates: dict[str, list[str]] = {}
    for row in result.groups:
        if row.verdict == result.verdict != "pass":
            name = " & ".join(f"{printable(c)}={group_name([v])}" for c, v in row.group.items())
            count = f"{amount(row.numerator)} of {amount(row.denominator)}"
            rate = f"{METRICS[row.metric].words} {percent(row.value)} ({count})"
            rates.setdefault(name, []).append(rate)
    return [f"{name}: {', '.join(parts)}" for name, parts in rates.items()]


def failure_text(report: Report) -> str:
    """Give the text of the error that stops a pipeline."""
    findings = [finding(result) for result in report.results if result.blocking]
    return "\n".join([f"{headline(report)}.", *findings, *report.notes])


def remarks(result: Result) -> list[str]:
    """List who was left out, and the notes."""
    lines = []
    for reason in dict.fromkeys(exclusion.reason for exclusion in result.excluded):
        left_out = [exclusion for exclusion in result.excluded if exclusion.reason == reason]
        left_out.sort(key=lambda exclusion: -exclusion.people)
        groups = [f"{group_name(e.group.values())} ({e.people:,})" for e in left_out]
        total = people(sum(exclusion.people for exclusion in left_out))
        lines.append(f"Left out by {reason}: {total}, from {series(groups, most=6)}.")
    return [*lines, *result.notes]


def bounds(result: Result) -> str:
    """Show the bounds on the gap."""
    (limit,) = result.limit.values()
    if result.observed.lower is None:
        return ""
    return f"{figure(result.observed.lower, limit)} to {figure(result.observed.upper, limit)}"


def gap(result: Result) -> str:
    """Show the gap."""
    (limit,) = result.limit.values()
    return figure(result.observed.value, limit)


def tolerance(result: Result) -> str:
    """Show the limit."""
    ((option, limit),) = result.limit.items()
    return f"{'at least' if option.startswith('min_') else 'at most'} {limit:.10g}"


@dataclass(frozen=True)
class GroupTable:
    """One metric's groups as text. `hidden` counts the groups that did not fit."""

    header: tuple[str, ...]
    rows: list[tuple[GroupRate, tuple[str, ...]]]
    hidden: int


def group_tables(result: Result, most: int) -> list[GroupTable]:
    """Tabulate each metric, from the highest group down, keeping the groups that matter most."""
    is_ratio = "min_ratio" in result.limit
    tables = []
    for metric in dict.fromkeys(row.metric for row in result.groups):
        rows = [row for row in result.groups if row.metric == metric]
        shown = rows if len(rows) <= most else _most_telling(rows, most)
        shown = sorted(shown, key=lambda row: (row.value is None, -(row.value or 0)))
        by = shorten(printable(" & ".join(result.by)))
        header = (by, METRICS[metric].words, "count", "ratio" if is_ratio else "difference")
        cells = [(row, _cells(row, is_ratio=is_ratio)) for row in shown]
        tables.append(GroupTable(header, cells, len(rows) - len(shown)))
    return tables


def abridge(result: Result, most: int) -> Result:
    """Keep, for each metric, only the groups that matter most."""
    kept = {id(row) for table in group_tables(result, most) for row, _ in table.rows}
    return replace(result, groups=tuple(row for row in result.groups if id(row) in kept))


def _most_telling(rows: list[GroupRate], most: int) -> list[GroupRate]:
    """Keep the group that the others are measured against, and those that are furthest off."""
    anchor = min(rows, key=lambda row: abs(1 if row.difference is None else row.difference))
    others = [row for row in rows if row is not anchor]
    others.sort(key=lambda row: (_WORST_FIRST[row.verdict], -abs(row.difference or 0)))
    return [anchor, *others][:most]


def _cells(row: GroupRate, *, is_ratio: bool) -> tuple[str, ...]:
    if is_ratio:
        versus = "" if row.ratio is None else f"{row.ratio:.3f}"
    else:
        versus = "" if row.difference is None else f"{row.difference:+.3f}"
        versus = "0.000" if versus[1:] == "0.000" else versus
    count = f"{amount(row.numerator)} of {amount(row.denominator)}"
    return group_cell(row.group), percent(row.value), count, versus

"""The wording and the choice of rows that all formats share. Nothing here escapes markup."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from typing import TYPE_CHECKING

from fairchecks._report.result import Group, GroupRate, Result
from fairchecks._spec.metrics import ALL_METRICS, Metric
from fairchecks._text import counted, people, printable, quote, series, shorten

if TYPE_CHECKING:
    from fairchecks._report.report import Report

MISSING = "(missing)"


def group_name(values: Iterable[str | None]) -> str:
    """Name a group inside a sentence."""
    return " & ".join(MISSING if value is None else quote(value) for value in values)


def segment_name(group: Group) -> str:
    """Name a segment or a group, with its columns."""
    return " & ".join(f"{printable(column)}={group_name([v])}" for column, v in group.items())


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


def shown(metric: Metric, value: float | None) -> str:
    """Show a group's figure: a rate as a percentage, and anything else as a number."""
    if metric.counts:
        return percent(value)
    if value is None or value == 0 or 0.01 <= abs(value) < 1000 or metric.is_bounded:
        return figure(value)
    return f"{value:.3g}" if abs(value) < 1 else f"{value:,.2f}"


def count(row: GroupRate) -> str:
    """Show what a group's figure rests on."""
    if row.numerator is None:
        return people(row.denominator)
    return f"{amount(row.numerator)} of {amount(row.denominator)}"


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
            name = segment_name({**(row.segment or {}), **row.group})
            metric = ALL_METRICS[row.metric]
            of_class = "" if row.positive is None else f" of {quote(row.positive)}"
            rate = f"{metric.words}{of_class} {shown(metric, row.value)} ({count(row)})"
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
        groups = [
            f"{group_name([*(e.segment or {}).values(), *e.group.values()])} ({e.people:,})"
            for e in left_out
        ]
        total = people(sum(exclusion.people for exclusion in left_out))
        lines.append(f"Left out by {reason}: {total}, from {series(groups, most=6)}.")
    return [*lines, *result.notes]


def bounds(result: Result) -> str:
    """Show the bounds on the gap."""
    (limit,) = result.limit.values()
    lower, upper = result.observed.lower, result.observed.upper
    if lower is None:
        return ""
    return f"{figure(lower, limit)} to {'any' if upper is None else figure(upper, limit)}"


def gap(result: Result) -> str:
    """Show the gap."""
    (limit,) = result.limit.values()
    return figure(result.observed.value, limit)


def tolerance(result: Result) -> str:
    """Show the limit."""
    ((option, limit),) = result.limit.items()
    return f"{'at least' if option.startswith('min_') else 'at most'} {limit:.10g}"

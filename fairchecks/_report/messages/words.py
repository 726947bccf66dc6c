"""The wording and the choice of rows that all formats share. Nothing here escapes markup."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from fairchecks._metrics.base import Metric
from fairchecks._metrics.registry import ALL_METRICS
from fairchecks._metrics.sample import Subgroup, named
from fairchecks._records import Exclusion, Group, GroupRate, Result
from fairchecks._util.text import counted, headcount, inert, printable, quote, series, shorten

if TYPE_CHECKING:
    from fairchecks._report.report import Report

MISSING = "(missing)"
HIDDEN = "hidden"
EVERYONE = "everyone"
_WAIVER_STATES = {
    "applied": "Waived until {expires}",
    "unneeded": "A waiver until {expires} was not needed",
    "expired": "The waiver expired on {expires}",
    "exceeded": "The waiver until {expires} does not apply: the gap is beyond what it covers",
    "void": "The waiver until {expires} does not apply: the table is unfit to judge",
}


def group_name(values: Iterable[str | None]) -> str:
    """Name a group inside a sentence."""
    if isinstance(values, Subgroup) and values:
        return segment_name(named((), values))
    return " & ".join(MISSING if value is None else quote(value) for value in values) or EVERYONE


def plain_name(values: Iterable[str | None]) -> str:
    """Name a group in a table of data, by its values as they are."""
    return " & ".join(MISSING if value is None else value for value in values)


def segment_name(group: Group) -> str:
    """Name a segment or a group, with its columns."""
    return " & ".join(f"{printable(column)}={group_name([v])}" for column, v in group.items())


def group_cell(group: Group, *, whole: bool = False) -> str:
    """Name a group in a table. Quotes appear only where the bare text would mislead."""

    def cell(value: str | None) -> str:
        if value is None:
            return MISSING
        bare = value == value.strip() and value != MISSING and not value.startswith("::")
        if whole:
            return printable(value if bare else f"'{value}'")
        return shorten(printable(value)) if bare else quote(value)

    return " & ".join(cell(value) for value in group.values()) or EVERYONE


def subject(metric: str, positive: str | None) -> str:
    """Name what is measured: a metric's display name, with its class if there are several."""
    return metric if positive is None else f"{metric} of the class {quote(positive)}"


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
    if metric.description.counts:
        return percent(value)
    if value is None or value == 0 or 0.01 <= abs(value) < 1000 or metric.is_bounded:
        return figure(value)
    return f"{value:.3g}" if abs(value) < 1 else f"{value:,.2f}"


def value(row: GroupRate) -> str:
    """Show a group's figure, or say why there is none."""
    return HIDDEN if row.is_hidden else shown(ALL_METRICS[row.metric], row.value)


def count(row: GroupRate) -> str:
    """Show what a group's figure rests on."""
    if row.denominator is None:
        return HIDDEN
    if row.numerator is None:
        return headcount(row.denominator)
    return f"{amount(row.numerator)} of {amount(row.denominator)}"


def named_value(row: GroupRate) -> str:
    """Return a group's figure with its name and counts: the widest gap is often a tiny group's."""
    return f"{value(row)} for {group_name(row.group.values())} ({count(row)})"


def amount(number: float) -> str:
    """Show a count, or a sum of weights."""
    return f"{number:,.0f}" if number == int(number) or number >= 1000 else f"{number:.4g}"


def level(confidence: float) -> str:
    """Show a confidence level."""
    return f"{confidence * 100:.10g}%"


def status(result: Result) -> str:
    """Return the verdict, and say where a check that did not pass lets the table through."""
    if result.waiver and result.waiver.applied:
        return f"{result.verdict.upper()} (waived)"
    quiet = result.verdict != "pass" and not result.blocking
    return result.verdict.upper() + (" (not blocking)" if quiet else "")


def extent(rows: int, checks: Iterable[Mapping[str, Any]]) -> str:
    """Say how large a table is. With the option `count`, a row is not a person."""
    return counted(rows, "row") + " of counts" * any("count" in check for check in checks)


def headline(report: Report) -> str:
    """Sum the report up in one line."""
    blocking = sum(result.blocking for result in report.results)
    verdicts: Counter[str] = Counter(result.verdict for result in report.results)
    words = {"fail": "failed", "inconclusive": "inconclusive", "pass": "passed"}
    parts = [f"{verdicts[verdict]} {word}" for verdict, word in words.items() if verdicts[verdict]]
    waived = sum(bool(result.waiver and result.waiver.applied) for result in report.results)
    checks = counted(len(report.results), "check")
    lead = f"Blocked by {blocking} of {checks}" if blocking else f"Nothing blocks in {checks}"
    tail = f" ({waived} waived)" if waived else ""
    rows = extent(report.rows, (result.check for result in report.results))
    return f"{lead} on {rows}: {', '.join(parts)}{tail}"


def result_text(result: Result) -> str:
    """Return one result as plain text."""
    lines = [f"{status(result)}: {printable(result.name)}", result.message, *remarks(result)]
    return inert("\n  ".join(lines))


def row_name(result: Result, group: Group) -> str:
    """Name one of a result's groups inside a sentence."""
    return group_name(Subgroup(group) if "subgroups" in result.check else group.values())


def worst_subgroups(result: Result) -> list[Group]:
    """Return the subgroups that a search names. Any other check has none."""
    return [each["group"] for each in result.tables.get("subgroups", ())]


def offenders(result: Result) -> list[str]:
    """Describe each group that breaks the limit or, if none does, that prevents a pass."""
    rates: dict[str, list[str]] = {}
    findings = worst_subgroups(result)
    for row in result.groups:
        if row.verdict == result.verdict != "pass" and (not findings or row.group in findings):
            name = segment_name({**(row.segment or {}), **row.group})
            metric = ALL_METRICS[row.metric]
            of_class = "" if row.positive is None else f" of {quote(row.positive)}"
            rate = f"{metric.display_name}{of_class} {value(row)} ({count(row)})"
            rates.setdefault(name, []).append(rate)
    return [f"{name}: {', '.join(parts)}" for name, parts in rates.items()]


def failure_text(report: Report) -> str:
    """Return the text of the error that stops a pipeline."""
    findings = [result_text(result) for result in report.results if result.blocking]
    conflicts = [conflict.message for conflict in report.conflicts]
    return inert(
        "\n".join(
            [f"{headline(report)}.", *findings, *conflicts, *report.notes, *next_steps(report)]
        )
    )


def next_steps(report: Report) -> list[str]:
    """Name the command that says why a gap failed, and the option that says whom it harms."""
    failed = [r for r in report.results if r.verdict == "fail" and "comparisons" in r.tables]
    failed = [r for r in failed if not r.check.keys() & {"subgroups", "probabilities"}]
    failed = [r for r in failed if r.criterion != "exposure"]
    lines = ["To see which columns go with a gap, run fairchecks diagnose, or analysis.diagnose."]
    if any(not result.check.keys() & {"favorable", "classes"} for result in failed):
        lines.append(
            "To see who is harmed, set favorable to the decision that is good for a person."
        )
    return lines if failed else []


def about(report: Report) -> list[str]:
    """Say what the report is about, a line for each entry."""
    return [printable(f"{name}: {' '.join(value.split())}") for name, value in report.about.items()]


def sources(report: Report, most: int) -> list[str]:
    """Say what was read, a line for each source."""
    lines = []
    for source in report.sources[:most]:
        facts = [] if source.get("bytes") is None else [counted(int(source["bytes"] or 0), "byte")]
        names = {"modified": "modified", "version": "version", "sha256": "SHA-256"}
        facts += [f"{name} {source[key]}" for key, name in names.items() if source.get(key)]
        details = f" ({', '.join(facts)})" if facts else ""
        lines.append(printable(f"{source.get('name')}{details}"))
    more = len(report.sources) - most
    return lines + [f"And {counted(more, 'more source')} in the JSON report."] * (more > 0)


def waiver(result: Result) -> list[str]:
    """Say what a check's waiver did, if it has one."""
    if result.waiver is None:
        return []
    owner, reason, ceiling = result.waiver.owner, result.waiver.reason, result.waiver.ceiling
    lead = _WAIVER_STATES[result.waiver.state].format(expires=result.waiver.expires)
    kinds = {
        "min_ratio": "ratio of at least",
        "min_value": "figure of at least",
        "max_value": "figure of at most",
    }
    kind = kinds.get(next(iter(result.limit)), "gap of at most")
    limit = "" if ceiling is None else f" It covers a {kind} {ceiling:.10g}."
    why = printable(" ".join(reason.split())).rstrip(".")
    return [f"{lead}.{limit} Owner: {printable(owner)}. Reason: {why}."]


def remarks(result: Result) -> list[str]:
    """Return the waiver, who was left out, and the notes."""
    return [
        *waiver(result),
        *exclusions(result.excluded, is_search="subgroups" in result.check),
        *result.notes,
    ]


def exclusions(excluded: Sequence[Exclusion], *, is_search: bool = False) -> list[str]:
    """Say who was left out, in a line for each reason."""
    lines = []
    for reason in dict.fromkeys(exclusion.reason for exclusion in excluded):
        left_out = [exclusion for exclusion in excluded if exclusion.reason == reason]
        left_out.sort(key=lambda exclusion: -(exclusion.people or 0))
        names = (Subgroup({**(e.segment or {}), **e.group}) for e in left_out)
        groups = [
            f"{group_name(name if is_search else [*name])} "
            f"({HIDDEN if e.people is None else f'{e.people:,}'})"
            for name, e in zip(names, left_out, strict=True)
        ]
        sizes = [exclusion.people for exclusion in left_out if exclusion.people is not None]
        total = headcount(sum(sizes)) if len(sizes) == len(left_out) else "some people"
        lines.append(f"Left out by {reason}: {total}, from {series(groups, most=6)}.")
    return lines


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
    if result.observed.value is None and any(row.is_hidden for row in result.groups):
        return HIDDEN
    return figure(result.observed.value, limit)


def tolerance(result: Result) -> str:
    """Show the limit."""
    ((option, limit),) = result.limit.items()
    if option == "max_worsening":
        return f"at most {limit:.10g} worse"
    return f"{'at least' if option.startswith('min_') else 'at most'} {limit:.10g}"

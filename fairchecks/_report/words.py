"""The words that all formats share: for groups, figures, results and reports. None is escaped."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from decimal import Decimal
from typing import TYPE_CHECKING

from fairchecks._limits import Limit
from fairchecks._metrics.base import Metric
from fairchecks._metrics.registry import ALL_METRICS
from fairchecks._people import Exclusion, Group, Subgroup, as_mapping
from fairchecks._records import GroupRate, Question, Result, Waiver
from fairchecks._util.text import (
    counted,
    headcount,
    inert,
    printable,
    quote,
    quote_all,
    series,
    shorten,
)

if TYPE_CHECKING:
    from fairchecks._report.report import Report

MISSING = "(missing)"
HIDDEN = "hidden"
ALL_PEOPLE = "everyone"
LEGAL_WARNING = (
    "Cutoffs by group use the protected attribute at decision time, which is often unlawful. "
    "Take legal advice before you apply them."
)
_QUESTIONS = {
    "demographic_parity": "Does each group get positive decisions equally often?",
    "equal_opportunity": "Are people who qualify missed equally often in each group?",
    "predictive_equality": "Are wrong positive decisions equally likely in each group?",
    "equalized_odds": "Are both kinds of mistake equally common in each group?",
    "predictive_parity": "Is a positive decision right equally often in each group?",
    "sufficiency": "Are positive and negative decisions right equally often in each group?",
    "calibration": "Does the score match the real chance of the outcome in each group?",
    "exposure": "Is each group as visible in the ranked lists?",
    "representation": "Is each group as common here as it is expected to be?",
    "proxy": "Is a person's group hard to guess from the other data?",
    "individual_fairness": "Are similar people from different groups treated alike?",
    "counterfactual_fairness": "Would decisions stay the same if people were in another group?",
}
_REASONS = {
    "empty_table": "There was nobody to count.",
    "too_few_groups": "There were not two groups to compare.",
    "absent_group": "A group that should be in the data is not.",
    "too_much_excluded": "Too many people were left out.",
    "no_overlap": "The groups have too few comparable people.",
    "crowded_scores": "The scores lie too close together, for their scale, to rule a gap out.",
    "constant_prediction": "Everyone got the same decision or score.",
    "constant_label": "Everyone has the same outcome.",
    "undefined_metric": "A group has nobody to whom the measure applies.",
    "weak_proxy": "The probabilities say too little about who is in which group.",
    "inverted_prediction": "The model is wrong far more often than chance, as if inverted.",
    "stale_data": "The newest data are too old.",
    "labels_not_due": "The true outcomes are not due yet.",
    "too_few_rows": "There are too few people to tell.",
}
_WAIVER_STATES = {
    "applied": "Waived until {expires}",
    "unneeded": "A waiver until {expires} was not needed",
    "expired": "The waiver expired on {expires}",
    "exceeded": "The waiver until {expires} does not apply: the gap is beyond what it covers",
    "uncovered": (
        "The waiver until {expires} does not apply: it does not list every harmed group and "
        "failing segment"
    ),
    "void": "The waiver until {expires} does not apply: the table is unfit to judge",
}


def group_name(values: Iterable[str | None]) -> str:
    """Name a group inside a sentence."""
    if isinstance(values, Subgroup) and values:
        return segment_name(as_mapping((), values))
    return " & ".join(MISSING if value is None else quote(value) for value in values) or ALL_PEOPLE


def plain_name(values: Iterable[str | None]) -> str:
    """Name a group in a table of data, by its values as they are."""
    return " & ".join(MISSING if value is None else value for value in values)


def segment_name(group: Group) -> str:
    """Name a segment or a group, with its columns."""
    return " & ".join(
        f"{printable(column)}={group_name([value])}" for column, value in group.items()
    )


def group_cell(group: Group, *, whole: bool = False) -> str:
    """Name a group in a table. Quotes appear only where the bare text would mislead."""

    def cell(value: str | None) -> str:
        if value is None:
            return MISSING
        bare = value == value.strip() and value != MISSING and not value.startswith("::")
        if whole:
            return printable(value if bare else f"'{value}'")
        return shorten(printable(value)) if bare else quote(value)

    return " & ".join(cell(value) for value in group.values()) or ALL_PEOPLE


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


def value_of(row: GroupRate) -> str:
    """Show a group's figure, or say why there is none."""
    return HIDDEN if row.is_hidden else shown(row.definition, row.value)


def counts_of(row: GroupRate) -> str:
    """Show what a group's figure rests on."""
    if row.denominator is None:
        return HIDDEN
    if row.numerator is None:
        return headcount(row.denominator)
    return f"{amount(row.numerator)} of {amount(row.denominator)}"


def named_value(row: GroupRate) -> str:
    """Return a group's figure with its name and counts: the widest gap is often a tiny group's."""
    return f"{value_of(row)} for {group_name(row.group.values())} ({counts_of(row)})"


def amount(number: float) -> str:
    """Show a count, or a sum of weights."""
    return f"{number:,.0f}" if number == int(number) or number >= 1000 else f"{number:.4g}"


def level(confidence: float) -> str:
    """Show a confidence level."""
    return f"{confidence * 100:.10g}%"


def days_of(first: str | None, last: str | None) -> str:
    """Name some days, of which either end may be open."""
    if first and last:
        return f"on {first}" if first == last else f"from {first} to {last}"
    return f"since {first}" if first else f"up to {last}"


def status(result: Result) -> str:
    """Return the verdict, and say where a check that did not pass lets the table through."""
    if result.waiver and result.waiver.applied:
        return f"{result.verdict.upper()} (waived)"
    quiet = result.verdict != "pass" and not result.blocking
    return result.verdict.upper() + (" (not blocking)" if quiet else "")


def extent(rows: int, questions: Iterable[Question]) -> str:
    """Say how large a table is. With the option `count`, a row is not a person."""
    return counted(rows, "row") + (" of counts" if any(q.count for q in questions) else "")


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
    rows = extent(report.rows, (result.question for result in report.results))
    return f"{lead} on {rows}: {', '.join(parts)}{tail}"


def result_text(result: Result) -> str:
    """Return one result as plain text."""
    lines = [f"{status(result)}: {printable(result.name)}", result.message, *remarks(result)]
    return inert("\n  ".join(lines))


def row_name(result: Result, group: Group) -> str:
    """Name one of a result's groups inside a sentence."""
    return group_name(Subgroup(group) if result.question.subgroups else group.values())


def named_subgroups(result: Result) -> list[Group]:
    """Return the subgroups that a search names. Any other check has none."""
    return [row["group"] for row in result.tables.get("subgroups", ())]


def offenders(result: Result) -> list[str]:
    """Describe each group that breaks the limit or, if none does, that prevents a pass."""
    rates: dict[str, list[str]] = {}
    findings = named_subgroups(result)
    for row in result.groups:
        if row.verdict == result.verdict != "pass" and (not findings or row.group in findings):
            name = segment_name({**(row.segment or {}), **row.group})
            metric = row.definition
            of_class = "" if row.positive is None else f" of {quote(row.positive)}"
            rate = f"{metric.display_name}{of_class} {value_of(row)} ({counts_of(row)})"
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
    failed = [
        question
        for result in report.results
        if result.verdict == "fail" and result.criterion != "exposure"
        for question in [result.question]
        if "comparisons" in result.tables and not (question.subgroups or question.probabilities)
    ]
    lines = ["To see which columns go with a gap, run fairchecks diagnose, or analysis.diagnose."]
    if any(not (question.favorable or question.classes) for question in failed):
        lines.append(
            "To see who is harmed, set favorable to the decision that is good for a person."
        )
    return lines if failed else []


def about_lines(report: Report) -> list[str]:
    """Say what the report is about, a line for each entry."""
    return [printable(f"{name}: {' '.join(value.split())}") for name, value in report.about.items()]


def source_lines(report: Report, most: int) -> list[str]:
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


def waiver_lines(result: Result) -> list[str]:
    """Say what each of a check's waivers did."""
    waivers = filter(None, [result.waiver, *result.other_waivers])
    return [_waiver_line(waiver, result.question.limit) for waiver in waivers]


def _waiver_line(waiver: Waiver, limit: Limit) -> str:
    sentences = [_WAIVER_STATES[waiver.state].format(expires=waiver.expires)]
    if (days := waiver.days_left) is not None:
        when = {0: "today", 1: "tomorrow"}.get(days, f"in {days} days")
        sentences.append(f"It expires {when}")
    if waiver.ceiling is not None:
        what = "value" if limit.is_level else "ratio" if limit.is_ratio else "gap"
        side = "at least" if limit.is_floor else "at most"
        sentences.append(f"It covers a {what} of {side} {waiver.ceiling:.10g}")
    if waiver.groups or waiver.segments:
        groups, segments = (
            series([*map(group_name, listed)], most=len(listed)) if listed else ""
            for listed in (waiver.groups, waiver.segments)
        )
        sentences.append(f"It is for {groups or 'every group'}{segments and f' in {segments}'}")
    reason = printable(" ".join(waiver.reason.split())).rstrip(".")
    sentences += [f"Owner: {printable(waiver.owner)}", f"Reason: {reason}"]
    return ". ".join(sentences) + "."


def remarks(result: Result) -> list[str]:
    """Return the owner and the days, the waiver, who was left out, and the notes."""
    return [*scope_lines(result), *waiver_lines(result), *reading_lines(result)]


def scope_lines(result: Result) -> list[str]:
    """Say which days a check judged, and who answers for it."""
    lines = (
        [f"Judged the rows {days_of(result.days.first, result.days.last)}."] if result.days else []
    )
    return lines + ([f"Owner of the check: {printable(result.owner)}."] if result.owner else [])


def reading_lines(result: Result) -> list[str]:
    """Return who was left out, and the notes."""
    is_search = bool(result.question.subgroups)
    return [*exclusion_lines(result.excluded, is_search=is_search), *result.notes]


def exclusion_lines(excluded: Sequence[Exclusion], *, is_search: bool = False) -> list[str]:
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
        total = _excluded_people(left_out)
        lines.append(f"Left out by {reason}: {total}, from {series(groups, most=6)}.")
    return lines


def bounds_of(result: Result) -> str:
    """Show the bounds on the gap."""
    (limit,) = result.limit.values()
    lower, upper = result.observed.lower, result.observed.upper
    if lower is None:
        return ""
    return f"{figure(lower, limit)} to {'any' if upper is None else figure(upper, limit)}"


def gap_of(result: Result) -> str:
    """Show the gap."""
    (limit,) = result.limit.values()
    if result.observed.value is None and any(row.is_hidden for row in result.groups):
        return HIDDEN
    return figure(result.observed.value, limit)


def limit_of(result: Result) -> str:
    """Show the limit."""
    question = result.question
    if question.limit.value is None:
        return f"at most {question.max_worsening:.10g} worse"
    return f"{'at least' if question.limit.is_floor else 'at most'} {question.limit.value:.10g}"


def capital(name: str) -> str:
    """Begin with a capital, and keep those that are there, as in AUC."""
    return name[:1].upper() + name[1:]


def own_bounds(row: GroupRate) -> str:
    """Show the bounds on one group's figure."""
    if row.lower is None or row.upper is None:
        return ""
    return " to ".join(shown(row.definition, end) for end in (row.lower, row.upper))


def gap_size(metric: Metric, gap: float) -> str:
    """Show a gap. Between two percentages, it is in points."""
    rounded = Decimal(figure(gap))
    return (
        f"{rounded.scaleb(2):f} percentage points" if metric.description.counts else f"{rounded:,f}"
    )


def question_about(name: str) -> str:
    """Return the question that a criterion asks, or the parity of a metric."""
    if name in _QUESTIONS:
        return _QUESTIONS[name]
    metric = ALL_METRICS[name].description
    return metric.question or f"Is the {metric.name} the same in each group?"


def question_of(result: Result) -> str:
    """Return the question that a check asks, for a reader who is no statistician."""
    limit, metric = result.question.limit, result.question.chosen_metric
    if not limit.is_set:
        return "Have the gaps between groups stayed as narrow as before?"
    if metric and limit.is_level:
        enough = "high enough" if limit.is_floor else "low enough"
        return f"Is the {metric.display_name} {enough} in each group?"
    return question_about(metric.name if metric else result.criterion)


def answer(result: Result) -> str:
    """Answer it with the check's message, and with whatever a reader must know beside that."""
    question = result.question
    leads = {"pass": "Yes, within the limit.", "fail": "No.", "inconclusive": "It cannot be said."}
    sentences = [leads[result.verdict], _REASONS.get(result.reason or "", ""), result.message]
    if question.direction:
        sentences.append(
            f"Only groups that lie {question.direction} {comparison_group(question)} count."
        )
    if question.within:
        strata = quote_all(question.within)
        sentences.append(f"People are compared only with others of the same {strata}.")
    if question.probabilities:
        sentences.append("The groups are estimated, under assumptions that the table cannot test.")
    if question.where:
        sentences.append(f"Only some rows count, chosen by {quote_all(question.where)}.")
    if result.excluded:
        sentences.append(f"The check leaves out {_excluded_people(result.excluded)}.")
    return " ".join(filter(None, [*sentences, *waiver_lines(result)]))


def _excluded_people(excluded: Sequence[Exclusion]) -> str:
    sizes = [exclusion.people for exclusion in excluded if exclusion.people is not None]
    return headcount(sum(sizes)) if len(sizes) == len(excluded) else "some people"


def comparison_group(question: Question) -> str:
    """Name what each group is compared with."""
    if question.counterpart:
        return question.counterpart.description
    if question.pool:
        return "everyone" if question.pool == "overall" else "everyone else"
    if question.reference:
        return "the reference group"
    return "the best served group" if question.favorable else "the highest group"


def positives(checks: Iterable[tuple[Question, Collection[Metric]]]) -> list[str]:
    """Say what counts as positive, given each check's question and the metrics that it reads."""
    sentences, favorable = [], set()
    for question, metrics in checks:
        favorable |= {question.favorable} if question.favorable else set()
        if question.classes:
            continue
        if any(metric.needs_decision for metric in metrics):
            sentences.append(f"A decision is positive where {question.decision}.")
        if any(metric.needs_label and "target" not in metric.reads for metric in metrics):
            sentences.append(f"An outcome is positive where {question.label}.")
    ending = "Positive need not mean favourable, so a gap alone does not say who is harmed."
    if len(favorable) == 1:
        ending = f"A {favorable.pop()} decision is the favourable one."
    return [*dict.fromkeys(sentences), ending] if sentences else []

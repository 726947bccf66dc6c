"""The words that all formats share: for groups, figures, results and reports. None is escaped."""

from __future__ import annotations

import math
import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from decimal import Decimal
from typing import TYPE_CHECKING, Literal

from fairchecks._limits import Limit, as_written
from fairchecks._metrics.base import Description, Metric
from fairchecks._metrics.registry import metric_of
from fairchecks._people import Exclusion, Group, Subgroup, as_mapping
from fairchecks._records import GroupRate, Observed, Question, Result, Waiver, public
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
# How a conflict's message begins where it says whether base rates explain a failure.
BASE_RATES_LEAD = "Different base rates"
# Where a message turns to another metric, or from its finding to the window.
_NEW_PARAGRAPH = re.compile(
    r"(?<=[\w)']\.) (?=(?:The|Within \S+, the) [\w ']+ is \S+ for |The gap began|The whole window)"
)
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
    "distribution_parity": (
        "Would each group get positive decisions equally often, wherever the cutoff is put?"
    ),
    "exposure": "Is each group as visible in the ranked lists?",
    "representation": "Is each group as common here as it is expected to be?",
    "proxy": "Is a person's group hard to guess from the other data?",
    "individual_fairness": "Are similar people from different groups treated alike?",
    "counterfactual_fairness": "Would decisions stay the same if people were in another group?",
}
REASONS = {
    "empty_table": "There was nobody to count.",
    "too_few_groups": "There were not two groups to compare.",
    "absent_group": "A group that should be in the data is not.",
    "too_much_excluded": "Too many people were left out.",
    "no_overlap": "The groups have too few comparable people.",
    "opposite_gaps": "Large gaps in opposite directions cancel out.",
    "crowded_scores": "The scores are too close together to rule out a gap.",
    "constant_prediction": "Everyone got the same decision or score.",
    "constant_label": "Everyone has the same outcome.",
    "undefined_metric": "A group has nobody to whom the measure applies.",
    "weak_proxy": "The probabilities say too little about who is in which group.",
    "inverted_prediction": "The model is wrong far more often than chance, as if inverted.",
    "stale_data": "The newest data are too old.",
    "labels_not_due": "The true outcomes are not due yet.",
    "too_few_rows": "There are too few people to tell.",
}
_MOST_IN_A_STEP = 3
_WAIVER_STATES = {
    "applied": "Waived until {expires}",
    "unneeded": "A waiver until {expires} was not needed",
    "expired": "The waiver expired on {expires}",
    "exceeded": "The waiver until {expires} does not apply: the gap is beyond what it covers",
    "uncovered": (
        "The waiver until {expires} does not apply: it does not list every harmed group and "
        "failing segment"
    ),
    "void": "The waiver until {expires} does not apply: the table cannot be judged",
}


def group_name(values: Iterable[str | None]) -> str:
    """Name a group inside a sentence."""
    if isinstance(values, Subgroup) and values:
        return segment_name(as_mapping((), values))
    names = (MISSING if value is None else quote(value) for value in map(public, values))
    return " & ".join(names) or ALL_PEOPLE


def plain_name(values: Iterable[str | None]) -> str:
    """Name a group in a table of data, by its values as they are."""
    return " & ".join(MISSING if value is None else value for value in map(public, values))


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

    return " & ".join(cell(public(value)) for value in group.values()) or ALL_PEOPLE


def subject(metric: str, positive: str | None) -> str:
    """Name what is measured: a metric's display name, with its class if there are several."""
    return metric if positive is None else f"{metric} of the class {quote(positive)}"


def description_of(metric: Metric, decision_names: Mapping[str, str] | None) -> Description:
    """Describe a metric, with the user's own names for the two decisions."""
    description = metric.description
    if not (decision_names and metric.needs_decision):
        return description
    positive, negative = decision_names["positive"], decision_names["negative"]
    counts = {
        "true positives": f"correct {quote(positive)} decisions",
        "false positives": f"wrong {quote(positive)} decisions",
        "true negatives": f"correct {quote(negative)} decisions",
        "false negatives": f"wrong {quote(negative)} decisions",
    }
    renamed = Description(
        *(
            with_names(text, decision_names) if isinstance(text, str) else text
            for text in description
        )  # type: ignore[arg-type]
    )
    return renamed._replace(counts=counts.get(description.counts, renamed.counts))


def with_names(text: str, decision_names: Mapping[str, str] | None) -> str:
    """Put the user's names for the two decisions into one of our own sentences."""
    if not decision_names:
        return text
    positive, negative = decision_names["positive"], decision_names["negative"]
    phrases = {
        "selection rate": f"{printable(positive)} rate",
        "favourable rate": f"{printable(negative)} rate",
        "positive and negative decisions": f"{quote(positive)} and {quote(negative)} decisions",
        "a positive decision": f"the decision {quote(positive)}",
        "a negative decision": f"the decision {quote(negative)}",
        "positive decisions": f"{quote(positive)} decisions",
        "negative decisions": f"{quote(negative)} decisions",
    }
    return re.sub("|".join(phrases), lambda phrase: phrases[phrase[0]], text)


def measure_of(question: Question, row: GroupRate) -> Description:
    """Describe a row's metric as its check knows it: as "median", say, and not as "quantile"."""
    chosen = question.chosen_metric
    metric = chosen if chosen and chosen.name == row.metric else row.definition
    return description_of(metric, question.decision_names)


End = Literal["lower", "upper"]
_MOST_DECIMALS = 16


def figure(value: float | None, apart_from: float | None = None) -> str:
    """Show a gap to three decimals, or to as many as keep it apart from its limit."""
    return bound(value, None, apart_from)


def bound(value: float | None, end: End | None, apart_from: float | None = None) -> str:
    """Show a confidence bound in the same way. It is rounded outwards, so that it stays true."""
    if value is None:
        return "undefined"
    decimals = 3
    if apart_from is not None and abs(value - apart_from) > 1e-15:
        # Beside a small limit, three decimals would leave under two significant digits.
        size = max(abs(value), abs(apart_from))
        decimals = max(decimals, 1 - math.floor(math.log10(size)))
        while (
            decimals < _MOST_DECIMALS
            and (_rounded(value, decimals, end) - apart_from) * (value - apart_from) <= 0
        ):
            decimals += 1
    return f"{_rounded(value, decimals, end):.{decimals}f}"


def _rounded(value: float, decimals: int, end: End | None) -> float:
    if end is None or not math.isfinite(value):
        return round(value, decimals)
    outwards = math.floor if end == "lower" else math.ceil
    scale: int = 10**decimals
    return outwards(as_written(float(value)) * scale) / scale


def exact(cutoff: float) -> str:
    """Show a cutoff with every digit that it needs. A rounded one can select other people."""
    return repr(cutoff).removesuffix(".0")


def percent(value: float | None, end: End | None = None) -> str:
    """Show a rate, with more digits where one decimal would hide it."""
    if value is None:
        return "undefined"
    decimals = 1
    while decimals < 8 and 0 < min(value, 1 - value) < 10 ** -(decimals + 1):
        decimals += 1
    return f"{_rounded(value, decimals + 2, end) if end else value:.{decimals}%}"


def shown(metric: Metric, value: float | None, end: End | None = None) -> str:
    """Show a group's figure, or one `end` of its interval. A rate is shown as a percentage."""
    if metric.description.counts:
        return percent(value, end)
    if value is None or value == 0 or 0.01 <= abs(value) < 1000 or metric.is_bounded:
        return bound(value, end)
    if abs(value) < 1:
        return f"{_rounded(value, 2 - math.floor(math.log10(abs(value))), end):.3g}"
    return f"{_rounded(value, 2, end):,.2f}"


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


def interval_title(confidence: float) -> str:
    """Name the interval that two one-sided bounds at a level make together."""
    return f"{level(round(2 * confidence - 1, 12))} confidence interval"


def days_of(first: str | None, last: str | None) -> str:
    """Name some days, of which either end may be open."""
    if first and last:
        return f"on {first}" if first == last else f"from {first} to {last}"
    return f"since {first}" if first else f"up to {last}"


def partition_word(partitions: Collection[object]) -> str:
    """Call a partition a day, where each one's ID is just that."""
    are_days = all(re.fullmatch(r"\d{4}-\d\d-\d\d", str(name)) for name in partitions)
    return "day" if partitions and are_days else "partition"


def failing_since(trend: Iterable[tuple[str, Observed]], limit: Limit) -> str | None:
    """Return the first of the newest partitions whose bounds all break a limit.

    A small day can break it by chance, so its gap alone would date nothing.
    """
    since = None
    for partition, gap in trend:
        best = gap.upper if limit.is_floor else gap.lower
        if best is None or limit.value is None:
            continue
        is_proved = best < limit.value if limit.is_floor else best > limit.value
        since = (since or partition) if is_proved else None
    return since


def fails_only_lately(result: Result) -> bool:
    """Whether a window's newest days fail, while the whole window does not."""
    *newest, whole = result.tables.get("stretches") or [{}]
    return any(row["failed"] for row in newest) and not whole["failed"]


def method_of(metrics: Iterable[Metric], *, has_gaps: bool = True) -> str:
    """Say how the confidence bounds of some metrics were computed."""
    methods = series(list(dict.fromkeys(metric.method for metric in metrics)))
    if not (methods and has_gaps):
        return methods or "none"
    return f"{methods}, combined by MOVER for a gap; each bound is one-sided"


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
    findings, question = named_subgroups(result), result.question
    for row in result.groups:
        if row.verdict == result.verdict != "pass" and (not findings or row.group in findings):
            name = segment_name({**(row.segment or {}), **row.group})
            metric = measure_of(question, row)
            of_class = "" if row.positive is None else f" of {quote(row.positive)}"
            rate = f"{metric.name}{of_class} {value_of(row)} ({counts_of(row)})"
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
        (result.question, result.groups[0].definition)
        for result in report.results
        if result.verdict == "fail" and result.criterion != "exposure"
        if "comparisons" in result.tables
        and not (result.question.subgroups or result.question.probabilities)
    ]
    lines = []
    if failed and "diagnosis_notes" not in report.tables:
        lines.append(
            "To see which columns are associated with a gap, run fairchecks diagnose or "
            "analysis.diagnose."
        )
    if any(
        metric.harmed_end("positive") and not (question.knows_harm or question.classes)
        for question, metric in failed
    ):
        lines.append(
            "To see who is harmed, set favorable to the decision that is good for a person."
        )
    return lines


def step_for(result: Result) -> str:
    """Tell a reader who is no engineer whom to ask about a check that did not pass, and what."""
    ask = f"Ask {printable(result.owner) if result.owner else 'the team that runs this check'}"
    if result.verdict != "fail":
        if result.reason == "too_few_rows":
            return f"{ask} to run it on more people, since these are too few to tell."
        return f"{ask} to check the data. {REASONS.get(result.reason or '', '')}".rstrip()
    question = result.question
    rows = [row for row in result.groups if row.verdict == "fail"]
    names = dict.fromkeys(
        row_name(result, row.group) + (f" in {segment_name(row.segment)}" if row.segment else "")
        for row in rows
    )
    who = series(list(names), most=_MOST_IN_A_STEP)
    if fails_only_lately(result):
        trend = (
            (row["partition"], Observed(row["value"], row["lower"], row["upper"]))
            for row in result.tables.get("trend", ())
        )
        first = next(row["from"] for row in result.tables["stretches"] if row["failed"])
        whom = f" for {who}" if who and not question.is_neutral else ""
        since = quote(failing_since(trend, question.limit) or first)
        return f"{ask} what changed{whom} around {since}, such as a new model or a new data source."
    if result.criterion == "calibration" and who:
        return f"{ask} to correct the score, which is off for {who}."
    if any(row.metric == "prevalence" for row in rows) and not question.limit.is_level:
        alike = f", among people with the same {quote_all(question.within)}" * bool(question.within)
        return f"{ask} to find out why {question.outcome} more often in some groups{alike}."
    if who and question.limit.is_level:
        return f"{ask} to find out why the limit is broken for {who}, and to correct the cause."
    if who and all(map(question.is_harmed, rows)):
        verb = "is" if len(names) == 1 else "are"
        return (
            f"{ask} to find out why {who} {verb} worse off, and to correct the model or the data."
        )
    groups = groups_of(question, result.by)
    return f"{ask} to find out what causes the gap by {groups}, and whom it harms."


def as_of_lines(report: Report) -> list[str]:
    """Name the day that the run was for, where that chose the rows or is not the day it ran."""
    has_days = any(result.days for result in report.results)
    is_telling = report.as_of and (has_days or report.as_of != report.created.date())
    return [f"As of {report.as_of}."] if is_telling else []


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
    lines = []
    if result.days and "The whole window" not in result.message:
        lines.append(f"The window holds the rows {days_of(result.days.first, result.days.last)}.")
    return lines + ([f"Owner of the check: {printable(result.owner)}."] if result.owner else [])


def reading_lines(result: Result) -> list[str]:
    """Return who was left out, and the notes that the message does not repeat."""
    is_search = bool(result.question.subgroups)
    notes = (note for note in result.notes if note not in result.message)
    return [*exclusion_lines(result.excluded, is_search=is_search), *notes]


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
        lead = f"{capital(total)} {'was' if total == headcount(1) else 'were'} excluded because"
        if reason == "missing_group":
            unknown = (c for e in left_out for c, value in e.group.items() if value is None)
            columns = series([*map(printable, dict.fromkeys(unknown))], last="or")
            lines.append(f"{lead} their {columns or 'group'} is missing.")
            continue
        why = f"their group is smaller than {printable(reason)}"
        if reason == "missing_values":
            why = "a value that the check needs is missing"
        lines.append(f"{lead} {why}: {series(groups, most=6)}.")
    return lines


def bounds_of(result: Result) -> str:
    """Show the bounds on the gap."""
    (limit,) = result.limit.values()
    lower, upper = result.observed.lower, result.observed.upper
    if lower is None:
        return ""
    least = bound(lower, "lower", limit)
    return f"{least} or more" if upper is None else f"{least} to {bound(upper, 'upper', limit)}"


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
    metric = row.definition
    return f"{shown(metric, row.lower, 'lower')} to {shown(metric, row.upper, 'upper')}"


def gap_size(metric: Metric, gap: float) -> str:
    """Show a gap. Between two percentages, it is in points."""
    rounded = Decimal(figure(gap))
    return (
        f"{rounded.scaleb(2):f} percentage points" if metric.description.counts else f"{rounded:,f}"
    )


def question_about(name: str, decision_names: Mapping[str, str] | None = None) -> str:
    """Return the question that a criterion asks, or the parity of a metric."""
    if name in _QUESTIONS:
        return with_names(_QUESTIONS[name], decision_names)
    return _parity_question(description_of(metric_of(name), decision_names))


def _parity_question(metric: Description) -> str:
    return metric.question or f"Is the {metric.name} the same in each group?"


def question_of(result: Result) -> str:
    """Return the question that a check asks, and of which groups."""
    question = result.question
    limit, names = question.limit, question.decision_names
    metric = question.chosen_metric and description_of(question.chosen_metric, names)
    if not limit.is_set:
        asked = "Have the gaps between groups stayed as narrow as before?"
    elif metric and limit.is_level:
        asked = f"Is the {metric.name} {'high' if limit.is_floor else 'low'} enough in each group?"
    elif question.chosen_metric and question.chosen_metric.name == "prevalence":
        asked = f"Is each group alike in how often {question.outcome}?"
    else:
        asked = _parity_question(metric) if metric else question_about(result.criterion, names)
    return f"By {groups_of(question, result.by)}: {asked[0].lower()}{asked[1:]}"


def groups_of(question: Question, by: Sequence[str]) -> str:
    """Say what a check's groups are made of."""
    if question.probabilities:
        return "estimated group"
    return f"subgroups of {', '.join(by)}" if question.subgroups else " & ".join(by)


def answer(result: Result) -> list[str]:
    """Answer it in paragraphs: the check's message, and what a reader must know beside that."""
    question = result.question
    leads = {"pass": "Yes, within the limit.", "fail": "No.", "inconclusive": "It cannot be said."}
    # A message about too few rows begins by saying so.
    reason = "" if result.reason == "too_few_rows" else REASONS.get(result.reason or "", "")
    first, *paragraphs = _NEW_PARAGRAPH.split(result.message)
    if paragraphs and " for " not in first:  # it only says which days or segments are meant
        first = f"{first} {paragraphs.pop(0)}"
    sentences = []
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
    sentences += [*scope_lines(result), *waiver_lines(result)]
    opening = " ".join(filter(None, [leads[result.verdict], reason, first]))
    return [opening, *paragraphs, *[" ".join(sentences)] * bool(sentences)]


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
    return "the best treated group" if question.knows_harm else "the highest group"


def outcome_lines(checks: Iterable[tuple[Question, Collection[Metric]]]) -> list[str]:
    """Say what counts as positive, given each check's question and the metrics that it reads."""
    sentences = []
    for question, metrics in checks:
        if question.classes:
            continue
        if any(metric.needs_decision for metric in metrics):
            name = quote(names["positive"]) if (names := question.decision_names) else "positive"
            sentences.append(f"A decision is {name} where {question.decision}.")
        if any(metric.needs_label and "target" not in metric.reads for metric in metrics):
            sentences.append(f"An outcome is positive where {question.label}.")
    return list(dict.fromkeys(sentences))


def positives(checks: Iterable[tuple[Question, Collection[Metric]]]) -> list[str]:
    """Say the same, and which decision is good for a person."""
    checks = list(checks)
    endings = set()
    for question, metrics in checks:
        if question.favorable and any(metric.needs_decision for metric in metrics):
            decision = with_names(f"a {question.favorable} decision", question.decision_names)
            endings.add(f"{capital(decision)} is the favourable one.")
        elif not all(metric.harmed_end(question.favorable) for metric in metrics):
            endings.add("A gap alone does not say which group is harmed.")
    sentences = outcome_lines(checks)
    return [*sentences, *sorted(endings)] if sentences else []

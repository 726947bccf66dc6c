"""The top of a report: the verdict, and each finding in plain words."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING

from fairchecks._report import meanings, words
from fairchecks._report.html.answers import answer, question
from fairchecks._report.html.markup import Content, Html, bullets, capital, join, tag
from fairchecks._report.result import Conflict, Result
from fairchecks._spec.metrics import ALL_METRICS
from fairchecks._text import counted

if TYPE_CHECKING:
    from fairchecks._report.report import Report

_SIGNS = {"pass": "✓", "fail": "✕", "inconclusive": "?"}


def badge(result: Result) -> Html:
    """Show a verdict by a word and a sign as well as by colour."""
    sign = tag("span", f"{_SIGNS[result.verdict]} ", aria_hidden="true")
    return tag("span", sign, words.status(result), kind=f"badge {result.verdict}")


def banner(tone: str, verdict: str, *lines: str) -> Html:
    """Make the box that a reader sees first."""
    told = (tag("p", line) for line in lines)
    return tag("div", tag("p", verdict, kind="verdict"), told, kind=f"banner {tone}")


def outcome(report: Report) -> tuple[str, str]:
    """Give the verdict's tone and words. Only a clean report looks like a pass."""
    unpassed = [result for result in report.results if result.verdict != "pass"]
    if any(result.blocking and result.verdict == "fail" for result in unpassed):
        return "fail", "Blocked: a fairness check failed"
    if not report.passed:
        return "fail", "Blocked: a fairness check could not be decided"
    if unpassed:
        return "inconclusive", f"Not blocked, but {counted(len(unpassed), 'check')} did not pass"
    return "pass", "Every check passed"


def verdict(report: Report) -> Html:
    """Say whether the data were stopped, and whether a waiver let them through."""
    lines = [f"{words.headline(report)}."]
    if waived := sum(bool(r.waiver and r.waiver.applied) for r in report.results):
        lines.append(f"{counted(waived, 'check')} would block, but for a waiver.")
    return banner(*outcome(report), *lines)


def titles(results: Sequence[Result]) -> dict[str, str]:
    """Name each check briefly, unless that would confuse it with another."""

    def brief(result: Result) -> str:
        metric = ALL_METRICS.get(result.check.get("metric", ""))
        name = f"{metric.words} parity" if metric else result.criterion.replace("_", " ")
        return result.check.get("name") or f"{capital(name)} by {' & '.join(result.by)}"

    briefs = [brief(result) for result in results]
    return {
        result.name: title if briefs.count(title) == 1 else result.name
        for result, title in zip(results, briefs, strict=True)
    }


def finding(margin: Content, asked: str, answered: str, *more: Content) -> Html:
    """Put a question and its answer, with something in the margin."""
    return join(
        tag("div", margin), tag("div", tag("p", tag("strong", asked)), tag("p", answered), more)
    )


def findings(report: Report, results: Sequence[Result], anchors: Mapping[str, str]) -> Html:
    """Put each check as a question with its answer, and say what the words stand for."""
    items, names = [], titles(results)
    for result in results:
        name = names[result.name]
        link = tag("a", name, href=f"#{anchors[result.name]}") if anchors else name
        source = tag("p", link, kind="aside")
        items.append(finding(badge(result), question(result), answer(result), source))
    terms = meanings.positives((r.check, {row.metric for row in r.groups}) for r in results)
    limits = (
        "The limits were chosen by whoever wrote the checks. A verdict is a measurement against "
        "them, and no legal finding."
    )
    return join(
        bullets(items, kind="findings"),
        dilemma(report.conflicts),
        tag("p", " ".join([*terms, limits]), kind="aside"),
    )


def dilemma(conflicts: Sequence[Conflict]) -> Html:
    """Say in brief that criteria conflict, if they do."""
    if not conflicts:
        return Html()
    rates = " and ".join(
        f"{words.value(row)} of {words.group_name(row.group.values())}"
        for row in conflicts[0].base_rates
    )
    segment = conflicts[0].base_rates[0].segment
    where = f" in {words.segment_name(segment)}" if segment else ""
    return tag(
        "p",
        tag("strong", "Some of these aims pull against each other. "),
        f"The outcome is positive for {rates}{where}. When those rates differ, closing one gap "
        "tends to open another. That excuses none of them: which gap matters most is for people "
        "to decide.",
    )


def glossary(metrics: Iterable[str]) -> Html:
    """Define the metrics that a page shows."""
    terms = meanings.terms(metrics).items()
    return tag("dl", ((tag("dt", capital(term)), tag("dd", meaning)) for term, meaning in terms))

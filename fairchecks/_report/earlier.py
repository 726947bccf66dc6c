"""Finds each check's result in the earlier report that is its baseline."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache

from fairchecks._judge.over_time.baseline import is_usable
from fairchecks._records import Result
from fairchecks._report.report import Report
from fairchecks._spec.check import Check
from fairchecks._spec.options import OPTIONS
from fairchecks._spec.resolve import measure_of
from fairchecks._spec.rule import Rule
from fairchecks._storage.locations import (
    Name,
    check_url,
    is_name,
)
from fairchecks._util.text import printable, quote, series
from fairchecks.errors import DataError, SpecError

Baseline = Report | Name
# The suite itself cannot make its first baseline, since it needs one.
_MAKE_ONE = "To make a baseline, run this check with a tolerance and no max_worsening."


def earlier_results(rules: Sequence[Rule], given: Baseline | None) -> dict[str, Result]:
    """Return a result for each rule that compares with a report. `given` replaces their own."""
    wanting = [rule for rule in rules if rule.max_worsening is not None and not rule.before]
    if given is not None and not wanting:
        raise SpecError(
            "A baseline report is given, but no check would be compared with it. Set "
            "max_worsening, on checks that have no baseline_prediction or baseline_score."
        )
    if not (isinstance(given, Report | None) or is_name(given)):
        raise SpecError(f"baseline must be a Report or its path, not a {type(given).__name__}.")
    load: Callable[..., Report] = cache(Report.load)
    found = {}
    for rule in wanting:
        check_url(rule.baseline or "", "The baseline", DataError)  # the report will show it
        source = rule.baseline if given is None else given
        if source is None:
            raise SpecError(
                f"The check {quote(rule.name)} has max_worsening but no baseline. Give an earlier "
                "report as baseline, or the present model's column as baseline_prediction. "
                f"{_MAKE_ONE}"
            )
        found[rule.name] = _find(rule, source if isinstance(source, Report) else load(source))
    return found


def _measure(result: Result) -> str:
    try:
        return measure_of(Check.from_dict(result.check))
    except SpecError:  # an option of a newer release
        return result.name


def _find(rule: Rule, report: Report) -> Result:
    """Go by the name, or else by what is measured, which a new name or severity leaves alone."""
    if report.hidden_under is not None:
        raise DataError("The baseline's counts are hidden. Use the whole report.")
    wanted = measure_of(rule.check)
    named = [result for result in report.results if result.name == rule.name]
    alike = named or [result for result in report.results if _measure(result) == wanted]
    subject = f"The baseline cannot serve the check {quote(rule.name)}"
    if not alike:
        names = series([f"'{printable(result.name)}'" for result in report.results])
        hint = "" if rule.has_tolerance else " To compare ratios, set a min_ratio, however low."
        raise DataError(f"{subject}: it has only {names}. {_MAKE_ONE}{hint}")
    result = alike[0]
    if _what(result) != _what_of(rule):
        raise DataError(
            f"{subject}: there it measures '{printable(_measure(result))}', and here "
            f"'{printable(wanted)}'. {_MAKE_ONE}"
        )
    if not is_usable(result):
        raise DataError(f"{subject}: it has no gap to compare with. {result.message}")
    return result


# A check that is named by hand may read a new model's columns, but must ask the same question.
_QUESTION = ("criterion", "metric", *(name for name, each in OPTIONS.items() if each.is_question))


def _what(result: Result) -> list[object]:
    return [*map(result.check.get, _QUESTION), "min_ratio" in result.check]


def _what_of(rule: Rule) -> list[object]:
    return [*map(rule.check.to_dict().get, _QUESTION), rule.is_ratio]

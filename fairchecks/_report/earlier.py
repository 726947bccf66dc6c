"""Finds each check's result in the earlier report that is its baseline."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cache
from typing import Any

from fairchecks._judge.over_time.baseline import is_usable
from fairchecks._records import GroupRate, Result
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
from fairchecks._util.text import plain_text, printable, quote, series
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
    then, now = _question(result.check), _question(rule.check.to_dict())
    if differing := [option for option in now if then[option] != now[option]]:
        raise DataError(
            f"{subject}, since they differ in {series(differing)}: there it measures "
            f"'{printable(_measure(result))}', and here '{printable(wanted)}'. {_MAKE_ONE}"
        )
    if not rule.metric.is_by_class and any(row.positive for row in result.groups):
        raise DataError(f"{subject}: it has a figure for each class, not one for all. {_MAKE_ONE}")
    if not is_usable(result):
        raise DataError(f"{subject}: it has no gap to compare with. {result.message}")
    mirror = rule.metrics[-1]
    if mirror.is_mirror and all(row.metric != mirror.name for row in result.groups):
        mirrored = (_mirrored(row, mirror.name) for row in result.groups)
        return replace(result, groups=(*result.groups, *mirrored))
    return result


def _mirrored(row: GroupRate, metric: str) -> GroupRate:
    """Return the rate of the negative decisions, for a report that has only the positive ones."""
    value, lower, upper = (None if x is None else 1 - x for x in (row.value, row.upper, row.lower))
    difference = row.difference and -row.difference
    other = None if value is None or difference is None else value - difference
    ratio = value / other if value is not None and other else None
    figures = {"value": value, "difference": difference, "ratio": ratio}
    return replace(row, metric=metric, numerator=None, lower=lower, upper=upper, **figures)  # type: ignore[arg-type]


# A check that is named by hand may read a new model's columns, but must ask the same question.
_QUESTION = ("criterion", "metric", *(name for name, each in OPTIONS.items() if each.is_question))


def _question(check: Mapping[str, Any]) -> dict[str, object]:
    found = {
        option: _unordered(check.get(option)) if option == "recode" else check.get(option)
        for option in _QUESTION
    }
    return found | {"min_ratio": "min_ratio" in check}


def _unordered(value: object) -> object:
    """Return a `recode` in a form that does not depend on the order of its lists."""
    if isinstance(value, Mapping):
        return {key: _unordered(item) for key, item in value.items()}
    return {*map(plain_text, value)} if isinstance(value, list) else value

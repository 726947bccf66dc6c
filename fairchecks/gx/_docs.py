"""Fairness expectations in Data Docs.

GX writes templates, table cells and tracebacks as raw HTML, and substitutes `$x` in them. Only a
template's parameters are escaped, so all text goes through `_text`.
"""

from __future__ import annotations

from typing import Any

import msgspec
from great_expectations.core.suite_parameters import get_suite_parameter_key, is_suite_parameter
from great_expectations.expectations.row_conditions import deserialize_row_condition
from great_expectations.render import RenderedStringTemplateContent, RenderedTableContent

from fairchecks import Result
from fairchecks._integration import ALL_METRICS, CRITERIA, POOLS, tables, words
from fairchecks._util.text import counted, printable

_MOST_GROUPS = 20
_SAID = {
    "metric",
    "by",
    "max_difference",
    "min_ratio",
    "reference",
    "compare",
    "confidence",
    "name",
}
_OWN_LIMITS = {"max_error", "max_strength", "max_flip_rate", "min_value", "max_value"}
_NOT_OPTIONS = {"batch_id", "result_format", "catch_exceptions", "condition_parser", "windows"}
_COLOURS = {"fail": "text-danger", "inconclusive": "text-secondary", "pass": "text-body"}


def _text(text: str, *classes: str, tag: str = "span") -> RenderedStringTemplateContent:
    template = {"template": "$text", "params": {"text": text}, "tag": tag}
    styling = {"styling": {"classes": list(classes)}} if classes else {}
    return RenderedStringTemplateContent(string_template=template | styling)


def _value(value: Any) -> str:
    if is_suite_parameter(value):
        return f"the parameter {printable(get_suite_parameter_key(value))}"
    if isinstance(value, list | tuple):
        return " & ".join(map(_value, value))
    return printable(str(value))


def sentence(criterion: str, configuration: Any) -> list[RenderedStringTemplateContent]:
    """Say what an expectation demands."""
    given = {key: _value(value) for key, value in configuration.kwargs.items() if value is not None}
    names = CRITERIA[criterion] or [given.get("metric", "")]
    metrics = " and the ".join(
        ALL_METRICS[n].display_name if n in ALL_METRICS else n for n in names
    )
    between = f"between any two groups of {given.get('by')}"
    if "reference" in given or given.get("compare") in POOLS:
        other = given.get("reference") or POOLS[given["compare"]]
        between = f"between each group of {given.get('by')} and {other}"
    if criterion == "individual_fairness":
        metrics, between = "outcome", f"between each group of {given.get('by')} and its matches"
    if criterion == "representation":
        between = f"between each group of {given.get('by')} and its expected share"
    if own_limit := given.keys() & _OWN_LIMITS:
        end = "least" if "min_value" in own_limit else "most"
        demand = f"must be at {end} {given[own_limit.pop()]} for every group of {given.get('by')}"
    elif "min_ratio" in given:
        demand = f"must keep a ratio of at least {given['min_ratio']} {between}"
    elif "max_difference" in given:
        demand = f"must differ by at most {given['max_difference']} {between}"
    else:
        demand = (
            f"must stay within max_worsening of the baseline for the groups of {given.get('by')}"
        )
    if "confidence" in given:
        demand += f", with confidence {given['confidence']}"
    if condition := configuration.kwargs.get("row_condition"):
        given["row_condition"] = printable(repr(deserialize_row_condition(condition)))
    title = given.get("name") or criterion.replace("_", " ").capitalize()
    others = [
        f"{key}: {text}"
        for key, text in given.items()
        if key not in _SAID | _OWN_LIMITS | _NOT_OPTIONS
    ]
    return [_text(f"{title}: the {metrics} {demand} ({'; '.join(others)}).")]


def _details(validation: Any) -> tuple[Result, int] | None:
    details = dict((validation.result or {}).get("details") or {})
    hidden = details.pop("groups_not_shown", 0)
    return (msgspec.convert(details, Result), hidden) if details else None


def statement(validation: Any) -> list[RenderedStringTemplateContent]:
    """Return the gate's message, or what kept the check from running."""
    info = validation.exception_info or {}
    for raised in [info] if "raised_exception" in info else info.values():
        if raised["raised_exception"]:
            message = f"The check could not run. {raised['exception_message']}"
            return [_text(message, "text-danger", "mt-2", tag="div")]
    if (found := _details(validation)) is None:
        return []
    result, _ = found
    colour = "text-body" if validation.success else "text-danger"
    lines = [_text(f"{result.verdict.capitalize()}. {result.message}", colour, "mt-2", tag="div")]
    return lines + [_text(remark, "text-muted", tag="div") for remark in words.remarks(result)]


def group_tables(validation: Any) -> list[Any]:
    """Return a table of the groups for each metric."""
    if (found := _details(validation)) is None:
        return []
    result, hidden = found
    blocks: list[Any] = []
    for table in tables.group_tables(result, _MOST_GROUPS):
        hidden += table.hidden
        rows = [
            [_text(cell, _COLOURS[row.verdict]) for cell in (*cells, row.verdict)]
            for row, cells in table.rows
        ]
        header = [_text(title) for title in (*table.header, "verdict")]
        styling = {"body": {"classes": ["table-bordered", "table-sm", "mt-3"]}}
        blocks.append(RenderedTableContent(table=rows, header_row=header, styling=styling))
    if hidden:
        blocks.append(_text(f"{counted(hidden, 'more row')} not shown.", "text-muted", tag="div"))
    return blocks


def observed(validation: Any) -> RenderedStringTemplateContent | str:
    """Return the gap and its bounds."""
    if (found := _details(validation)) is None:
        return "--"
    result, _ = found
    bounds = words.bounds(result)
    return _text(words.gap(result) + (f" (bounds {bounds})" if bounds else ""))

"""The report in Prometheus's text format. Dashboards store these names, so they are permanent."""

from __future__ import annotations

import datetime as dt
from collections import Counter
from collections.abc import Iterator
from typing import TYPE_CHECKING

from fairchecks._records import WORST_FIRST, Result
from fairchecks._report.words import plain_name
from fairchecks._util.extras import needs_extra
from fairchecks._util.text import inert, printable

if TYPE_CHECKING:
    from fairchecks._report.report import Report

_GAUGES = {
    "passed": "1 if no check blocks, and otherwise 0.",
    "rows": "The number of rows that were read.",
    "created_timestamp_seconds": "When the suite was evaluated.",
    "as_of_timestamp_seconds": "The start of the day that the run was for, in UTC.",
    "check_blocking": "1 if the check stops the pipeline, and otherwise 0.",
    "check_verdict": "1 for the check's verdict, and 0 for the other two.",
    "check_value": "The worst gap or, under a floor or a ceiling, the worst group's figure.",
    "check_lower": "A one-sided lower confidence bound on the check's value.",
    "check_upper": "A one-sided upper confidence bound on the check's value.",
    "check_limit": "The check's limit.",
    "waiver_expiry_timestamp_seconds": "When the check's waiver stops holding.",
    "group_value": "A group's rate, or other figure.",
    "group_people": "The number of people in a group.",
}
_DAY = 86_400
# A gauge, its labels and its value. A figure that is undefined or hidden is None.
Sample = tuple[str, dict[str, str], float | None]


def to_prometheus(report: Report) -> str:
    """Write the verdicts, the gaps and each group's figures as gauges."""
    with needs_extra("notify", "prometheus_client", "The format prometheus"):
        from prometheus_client import CollectorRegistry, Gauge, generate_latest

    registry, gauges = CollectorRegistry(), {}
    seen: Counter[tuple[str, ...]] = Counter()
    for name, labels, value in _samples(report):
        texts = {"suite": report.suite_name or "", **labels}
        texts = {label: _as_text(text) for label, text in texts.items()}
        # Two groups may read alike, as the missing one and one called (missing) do.
        seen[key := (name, *texts.values())] += 1
        if seen[key] > 1:
            texts["group" if "group" in texts else "check"] += f" ({seen[key]})"
        if value is None:
            continue
        if name not in gauges:
            gauges[name] = Gauge(f"fairchecks_{name}", _GAUGES[name], texts, registry=registry)
        gauges[name].labels(**texts).set(value)
    return generate_latest(registry).decode()


def _samples(report: Report) -> Iterator[Sample]:
    yield "passed", {}, report.passed
    yield "rows", {}, report.rows
    yield "created_timestamp_seconds", {}, int(report.created.timestamp())
    yield "as_of_timestamp_seconds", {}, _start_of(report.as_of) if report.as_of else None
    for result in report.results:
        yield from _samples_of_check(result)


def _samples_of_check(result: Result) -> Iterator[Sample]:
    check = {"check": result.name, "owner": result.owner or ""}
    yield "check_blocking", check, result.blocking
    for verdict in WORST_FIRST:
        yield "check_verdict", check | {"verdict": verdict}, result.verdict == verdict
    yield "check_value", check, result.observed.value
    yield "check_lower", check, result.observed.lower
    yield "check_upper", check, result.observed.upper
    for option, limit in result.limit.items():
        yield "check_limit", check | {"option": option}, limit
    if result.waiver:
        last_day = dt.date.fromisoformat(result.waiver.expires)
        yield "waiver_expiry_timestamp_seconds", check, _start_of(last_day) + _DAY
    for row in result.groups:
        group = check | {
            "by": " & ".join(row.group),
            "group": plain_name(row.group.values()),
            "segment": plain_name((row.segment or {}).values()),
            "metric": row.metric,
            "positive": row.positive or "",
        }
        yield "group_value", group, row.value
        yield "group_people", group, row.people


def _start_of(day: dt.date) -> float:
    return dt.datetime.combine(day, dt.time(), dt.UTC).timestamp()


def _as_text(label: str) -> str:
    """Escape what a terminal or a CI server would act on. The format escapes new lines itself."""
    return inert("\n".join(map(printable, label.split("\n"))))

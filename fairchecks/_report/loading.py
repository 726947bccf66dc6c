"""A saved report, opened again, and the JSON Schema that it fits."""

from __future__ import annotations

import datetime as dt
import json
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any, TypedDict

from fairchecks._metrics.registry import ALL_METRICS
from fairchecks._records import Result
from fairchecks._report.plausibility import impossible_figure
from fairchecks._spec.check import Check
from fairchecks._storage.documents import check_kind
from fairchecks._util.text import printable, quote
from fairchecks.errors import DataError, SpecError

if TYPE_CHECKING:
    from fairchecks._report.report import Report

# Their classes have defaults for these, which would pass this moment off as the report's.
PROVENANCE = ("created", "library_version", "method")
FORMAT_VERSION = 3
_OF_VERSION_2 = {"where", "label_cutoff", "cluster", "horizon", "baseline_cutoff", "favorable"}
_OF_VERSION_2 |= {"rank", "query_id", "subgroups", "probabilities", "recode"}
_CUTOFFS = ("cutoff", "label_cutoff", "baseline_cutoff")
_REASONS_OF_VERSION_3 = ("inverted_prediction", "stale_data")


class _Row(TypedDict):
    group: dict[str, str | None]
    metric: str


class _Gap(_Row):
    value: float | None
    lower: float | None
    upper: float | None


class _Comparison(_Gap):
    against: dict[str, str | None] | None
    beyond_chance: bool


class _Test(_Row):
    z: float


class _Tables(TypedDict, total=False):
    """What the formats read of a result's further tables, beyond showing them."""

    comparisons: list[_Comparison]
    significance: list[_Test]
    subgroups: list[_Gap]


def version_of(results: Iterable[Result]) -> int:
    """Return the first version whose release would describe every check rightly."""
    return max(map(_version, results), default=1)


def _version(result: Result) -> int:
    check = result.check
    is_of_pairs = "probabilities" in check and "compare" not in check
    has_side = any(isinstance(check.get(option), Mapping) for option in _CUTOFFS)
    has_mirror = any(ALL_METRICS[row.metric].is_mirror for row in result.groups[-1:])
    is_new = result.reason in _REASONS_OF_VERSION_3 or "max_missing_days" in check
    if is_of_pairs or has_side or has_mirror or is_new:
        return 3
    # A release of version 1 would show a failed stretch as a failure of the whole window.
    failed = [row["failed"] for row in result.tables.get("stretches", ())]
    is_stretch = any(failed) and not failed[-1]
    return 1 + bool(check.keys() & _OF_VERSION_2 or check.get("compare") == "overall" or is_stretch)


def read_report(cls: type[Report], data: object, subject: str) -> Report:
    """Make a report from its JSON's values. `subject` begins each error."""
    import msgspec

    data = check_kind(data, "report", FORMAT_VERSION, subject)
    try:  # keys that a later release added are passed over
        report = msgspec.convert({**data, "_shareable_notes": data.get("shareable_notes", ())}, cls)
        for result in report.results:
            msgspec.convert(result.tables, _Tables)
        fault = next(_faults(report, data), None)
        # What a file of JSON could not hold, the formats could not show.
        text = json.dumps(data, allow_nan=False, ensure_ascii=False, default=dict)
        json.loads(text.encode(), parse_int=lambda digits: float(int(digits)))
    except (msgspec.ValidationError, OverflowError) as error:
        fault = printable(str(error))
    except (ValueError, TypeError):
        fault = "it holds a value that JSON cannot"
    if fault:
        raise DataError(f"{subject} is damaged: {fault}. Make it again.")
    if any(r.get("groups_omitted") or r.get("excluded_omitted") for r in data["results"]):
        raise DataError(f"{subject} is abridged, as an XCom is. Use the whole report's file.")
    for result in report.results:
        _refuse_newer(result, subject)
    # The formats trust these sentences to be printable, as they are when fairchecks words them.
    return replace(
        report,
        results=tuple(
            replace(r, message=printable(r.message), notes=tuple(map(printable, r.notes)))
            for r in report.results
        ),
        conflicts=tuple(replace(c, message=printable(c.message)) for c in report.conflicts),
        notes=tuple(map(printable, report.notes)),
    )


def _faults(report: Report, data: Mapping[str, Any]) -> Iterator[str]:
    yield from (f"it lacks {key}" for key in PROVENANCE if key not in data)
    if not report.results:
        yield "it has no results"
    if report.rows < 0:
        yield "it has fewer than no rows"
    if data.get("passed") is not report.passed:
        yield "'passed' does not agree with its results"
    for at, result in enumerate(report.results):
        if len(result.limit) != 1 or not result.by:
            yield f"results[{at}] lacks its one limit, or its groups' columns"
        is_waived = result.waiver is not None and result.waiver.applied
        must_block = result.verdict == "fail" and result.severity == "critical" and not is_waived
        if result.blocking != must_block and result.verdict != "inconclusive":
            yield f"'blocking' does not agree with the verdict in results[{at}]"
        if fault := impossible_figure(result):
            yield f"results[{at}] has {fault}"
        try:
            dt.date.fromisoformat(result.waiver.expires if result.waiver else "2000-01-01")
        except ValueError:
            yield f"the waiver in results[{at}] has no date"


def _refuse_newer(result: Result, subject: str) -> None:
    unknown = [row.metric for row in result.groups if row.metric not in ALL_METRICS]
    try:
        Check(result.criterion, metric=result.check.get("metric"))
    except SpecError:
        unknown.append(result.criterion)
    if unknown:
        raise DataError(
            f"{subject} has a check of {quote(unknown[0])}, which this release does not know. "
            "Upgrade fairchecks."
        )

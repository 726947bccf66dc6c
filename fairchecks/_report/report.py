"""The report of a whole suite, and how it stops a program or warns it."""

from __future__ import annotations

import datetime as dt
import inspect
import json
import math
import re
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import MISSING, dataclass, field, fields, replace
from functools import partial
from types import NoneType, UnionType
from typing import (
    TYPE_CHECKING,
    Any,
    Literal,
    NoReturn,
    TypedDict,
    get_args,
    get_origin,
    get_type_hints,
)

from fairchecks._metrics.registry import is_known
from fairchecks._records import Conflict, GroupRate, Result, plain, refuse_same_ids
from fairchecks._report.blocks import to_markdown, to_text
from fairchecks._report.formats import markdown_blocks, terminal_blocks, to_csv, to_json, to_junit
from fairchecks._report.tables import by_subgroup
from fairchecks._report.words import failure_text, headline, method_of, plain_name, result_text
from fairchecks._spec.check import Check
from fairchecks._spec.options import LIMITS, OF_DAYS
from fairchecks._storage.files import Format, check_kind, read_stored
from fairchecks._storage.locations import (
    Name,
)
from fairchecks._storage.stores import StorageOptions
from fairchecks._util.lazy import on_first_use
from fairchecks._util.pickles import through_dict
from fairchecks._util.text import printable, quote, series
from fairchecks._version import __version__
from fairchecks.errors import DataError, FairnessError, FairnessWarning, SpecError

if TYPE_CHECKING:
    import polars as pl

# Their classes have defaults for these, which would pass this moment off as the report's.
PROVENANCE = ("created", "library_version", "method")
FORMAT_VERSION = 4
_OF_VERSION_2 = {"where", "label_cutoff", "cluster", "horizon", "baseline_cutoff", "favorable"}
_OF_VERSION_2 |= {"rank", "query_id", "subgroups", "probabilities", "recode"}
_NOT_JSON = "it holds a value that JSON cannot"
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


class _Significance(_Row):
    z: float


class _Tables(TypedDict, total=False):
    """What the formats read of a result's further tables, beyond showing them."""

    comparisons: list[_Comparison]
    significance: list[_Significance]
    subgroups: list[_Gap]


def version_of(results: Iterable[Result]) -> int:
    """Return the first version whose release would describe every check rightly."""
    return max(map(_version, results), default=1)


def _version(result: Result) -> int:
    check = result.check
    # An earlier release would show some days as the whole table, and a waiver as one for everyone.
    is_narrowed = any(terms.keys() & {"groups", "segments"} for terms in check.get("waivers", ()))
    # It would also take a favourable decision to say who is harmed by any gap, as in base rates.
    has_no_end = any(row.definition.rises_with is None for row in result.groups[:1])
    is_misjudged = has_no_end and "favorable" in check and result.criterion == "parity"
    if (
        check.keys() & set(OF_DAYS)
        or is_narrowed
        or is_misjudged
        or result.reason == "opposite_gaps"
    ):
        return 4
    is_of_pairs = "probabilities" in check and "compare" not in check
    has_side = any(isinstance(check.get(option), Mapping) for option in _CUTOFFS)
    has_mirror = any(row.definition.is_mirror for row in result.groups[-1:])
    is_new = result.reason in _REASONS_OF_VERSION_3 or "max_missing_days" in check
    if is_of_pairs or has_side or has_mirror or is_new:
        return 3
    # A release of version 1 would show a failed stretch as a failure of the whole window.
    failed = [row["failed"] for row in result.tables.get("stretches", ())]
    is_stretch = any(failed) and not failed[-1]
    return 1 + bool(check.keys() & _OF_VERSION_2 or check.get("compare") == "overall" or is_stretch)


def convert_report(cls: type[Report], data: object, subject: str) -> Report:
    """Check the values of a report's JSON, and convert them. `subject` begins each error."""
    import msgspec

    data = check_kind(data, "report", FORMAT_VERSION, subject)
    # The method is what the file says, and is never worked out anew.
    stored = {"method": data.get("method") or "unknown"}
    stored["_shareable_notes"] = data.get("shareable_notes", ())
    try:  # keys that a later release added are passed over
        report = msgspec.convert({**data, **stored}, cls)
        for result in report.results:
            msgspec.convert(result.tables, _Tables)
            _refuse_newer(result, subject)
        fault = next(_faults(report, data), None)
    except (msgspec.ValidationError, OverflowError, SpecError) as error:
        fault = printable(str(error))
    except DataError:
        raise
    except (ValueError, TypeError):
        fault = _NOT_JSON
    if fault:
        raise _damaged(subject, fault)
    if any(
        stored_result.get("groups_omitted") or stored_result.get("excluded_omitted")
        for stored_result in data["results"]
    ):
        raise DataError(f"{subject} is abridged, as an XCom is. Use the whole report's file.")
    return report


def _damaged(subject: str, fault: str) -> DataError:
    return DataError(f"{subject} is damaged: {fault}. Make it again.")


def read_report(cls: type[Report], data: object, subject: str) -> Report:
    """Do the same, for a report that every format must be able to show."""
    report = convert_report(cls, data, subject)
    try:
        text = json.dumps(data, allow_nan=False, ensure_ascii=False, default=dict)
        json.loads(text.encode(), parse_int=lambda digits: float(int(digits)))
    except (ValueError, TypeError, OverflowError):
        raise _damaged(subject, _NOT_JSON) from None
    # The formats trust these sentences to be printable, as they are when fairchecks words them.
    return replace(
        report,
        results=tuple(
            replace(
                stored_result,
                message=printable(stored_result.message),
                notes=tuple(map(printable, stored_result.notes)),
            )
            for stored_result in report.results
        ),
        conflicts=tuple(
            replace(conflict, message=printable(conflict.message)) for conflict in report.conflicts
        ),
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
    for position, result in enumerate(report.results):
        if len(result.limit) != 1 or not result.by:
            yield f"results[{position}] lacks its one limit, or its groups' columns"
        is_waived = result.waiver is not None and result.waiver.applied
        must_block = result.verdict == "fail" and result.severity == "critical" and not is_waived
        if result.blocking != must_block and result.verdict != "inconclusive":
            yield f"'blocking' does not agree with the verdict in results[{position}]"
        yield from (f"results[{position}] has {fault}" for fault in _impossible_figures(result))
        try:
            dt.date.fromisoformat(result.waiver.expires if result.waiver else "2000-01-01")
        except ValueError:
            yield f"the waiver in results[{position}] has no date"


def _refuse_newer(result: Result, subject: str) -> None:
    unknown = [row.metric for row in result.groups if not is_known(row.metric)]
    unknown += [option for option in result.limit if option not in (*LIMITS, "max_worsening")]
    try:
        Check(result.criterion, metric=result.check.get("metric"))
    except SpecError:
        unknown.append(result.criterion)
    if unknown:
        raise DataError(
            f"{subject} has a check of {quote(unknown[0])}, which this release does not know. "
            "Upgrade fairchecks."
        )


# Enough for a tool that rounded the file's numbers to six places.
_ROUNDING = 1e-5


def _impossible_figures(result: Result) -> Iterator[str]:
    """Name each figure that is out of range, or that its own counts contradict."""
    question, observed = result.question, result.observed
    is_share = question.limit.is_ratio or all(row.definition.is_bounded for row in result.groups)
    is_to_expected = question.limit.is_ratio and result.criterion == "representation"
    least = -math.inf if question.limit.is_level and not is_share else 0
    most = 1 if is_share and not is_to_expected else math.inf
    if not _lie_within(least, most, observed.value, observed.lower, observed.upper):
        yield "an impossible gap"
    if not 0.5 < result.confidence < 1:
        yield "an impossible confidence level"
    if not _lie_within(0, math.inf, *(exclusion.people for exclusion in result.excluded)):
        yield "a negative count"
    is_plain = not (question.has_adjusted_gaps or question.counterpart)
    for position, row in enumerate(result.groups):
        for fault in _of_row(row, is_plain):
            yield f"{fault} in groups[{position}]"


def _of_row(row: GroupRate, is_plain: bool) -> Iterator[str]:
    metric = row.definition
    least, most = metric.span
    if not _lie_within(0, math.inf, row.numerator, row.denominator, row.people):
        yield "a negative count"
    if not _lie_within(least, most, row.value, row.lower, row.upper):
        yield f"an impossible {metric.display_name}"
    if row.numerator is not None and row.denominator is not None:
        rate = row.numerator / row.denominator if row.denominator else None
        if not _agree(row.value, rate):
            yield f"a {metric.display_name} that is not its numerator over its denominator"
    if not (
        _lie_within(least - most, most - least, row.difference)
        and _lie_within(min(least, 0), math.inf, row.ratio)
    ):
        yield "an impossible gap"
    if is_plain and row.value is not None and row.difference is not None:
        other = row.value - row.difference
        size = max(abs(row.value), abs(other), 1) * max(abs(row.ratio or 0), 1)
        is_off = row.ratio is not None and abs(row.ratio * other - row.value) > _ROUNDING * size
        # Rounding errors grow with the figures, so the range is tested on their scale.
        scale = 1 if metric.is_bounded else size
        if is_off or not _lie_within(least / scale, most / scale, other / scale):
            yield f"a gap that does not fit its {metric.display_name}"


def _lie_within(least: float, most: float, *figures: float | None) -> bool:
    # A loop, since all() with a generator would take a quarter of the time to read many reports.
    for figure in figures:
        if figure is not None and not least - _ROUNDING <= figure <= most + _ROUNDING:
            return False
    return True


def _agree(one: float | None, other: float | None) -> bool:
    return one is other if one is None or other is None else abs(one - other) <= _ROUNDING


_PLAIN = {str: "string", int: "integer", float: "number", bool: "boolean", NoneType: "null"}


def schema_of_report(cls: type[Report]) -> dict[str, Any]:
    """Describe a report's JSON. Later releases may add keys, so none is forbidden."""
    schema = _schema_of(cls)
    first = {
        "version": {
            "description": "The version of this format.",
            "enum": [*range(1, FORMAT_VERSION + 1)],
        },
        "passed": {"description": "Whether nothing blocks.", "type": "boolean"},
    }
    result_id = {"description": "The name as letters, digits and underscores.", "type": "string"}
    schema["properties"]["results"]["items"]["properties"]["id"] = result_id
    shareable = {"description": "The notes that a copy with hidden counts may keep."}
    last = {"shareable_notes": shareable | _schema_of(tuple[str, ...])}
    return {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "fairchecks report",
        "type": "object",
        "required": [*first, *schema["required"], *PROVENANCE],
        "properties": first | schema["properties"] | last,
    }


def _schema_of(kind: Any) -> dict[str, Any]:
    """Return a type's JSON Schema, with the descriptions of its docstring."""
    origin, inner = get_origin(kind), get_args(kind)
    if kind is Any:
        return {}
    if kind in _PLAIN:
        return {"type": _PLAIN[kind]}
    if kind is dt.datetime:
        return {"type": "string", "format": "date-time"}
    if kind is dt.date:
        return {"type": "string", "format": "date"}
    if origin is Literal:
        return {"enum": list(inner)}
    if origin is UnionType:
        choices = [
            _schema_of(member) for member in inner if member is not int or float not in inner
        ]
        return {"anyOf": choices} if choices[1:] else choices[0]
    if origin is tuple:
        return {"type": "array", "items": _schema_of(inner[0])}
    if origin is Mapping:
        return {"type": "object", "additionalProperties": _schema_of(inner[1])}
    described = re.findall(r"^    (\w+): (.*(?:\n        .*)*)", inspect.getdoc(kind) or "", re.M)
    meanings = {name: " ".join(text.replace("None", "null").split()) for name, text in described}
    return {
        "type": "object",
        "required": [
            field.name
            for field in fields(kind)
            if field.default is field.default_factory is MISSING
        ],
        "properties": {
            name: {"description": meanings.get(name, "")} | _schema_of(hint)
            for name, hint in get_type_hints(kind).items()
            if not name.startswith("_")
        },
    }


@dataclass(frozen=True, repr=False, slots=True, weakref_slot=True)
class Report:
    """What a suite found in a table. It holds counts, and never a row.

    Attributes:
        results: One result for each check, in the suite's order.
        rows: The number of rows that were read.
        suite_name: The suite's name, if it has one.
        suite_digest: A hash of the checks with all their options.
        notes: What was assumed in reading files.
        created: When the suite was evaluated.
        library_version: The version of fairchecks that evaluated it.
        method: How the bounds were computed.
        conflicts: The criteria that cannot hold at once in this table.
        tables: Further figures by title, which belong to no one check.
        hidden_under: The size under which counts were hidden, if they were.
        about: What the user said of the run, such as the model, the period and the author.
        sources: The files and tables that were read. Each has a `name`, and where those are
            known its `bytes`, `modified`, `version` and `sha256`.
        as_of: The day that the run was for. Reports of older releases have None.
    """

    results: tuple[Result, ...]
    rows: int
    suite_name: str | None
    suite_digest: str
    notes: tuple[str, ...] = ()
    created: dt.datetime = field(default_factory=lambda: dt.datetime.now(dt.UTC), compare=False)
    library_version: str = __version__
    method: str = ""
    conflicts: tuple[Conflict, ...] = ()
    tables: Mapping[str, tuple[Mapping[str, Any], ...]] = field(default_factory=dict)
    hidden_under: int | None = None
    # The notes, of the report and of its results, that `hide_counts` may keep.
    _shareable_notes: tuple[str, ...] = field(default=(), compare=False)
    about: Mapping[str, str] = field(default_factory=dict)
    sources: tuple[Mapping[str, str | int | None], ...] = field(default=(), compare=False)
    as_of: dt.date | None = field(default=None, compare=False)

    def __post_init__(self) -> None:
        if not self.method:
            object.__setattr__(self, "method", partial(_method, self.results))

    @classmethod
    def load(cls, path: Name, *, storage_options: StorageOptions | None = None) -> Report:
        """Open a report that was saved as JSON, by its path or URL.

        Raises:
            DataError: If the file is no report, is damaged, or comes from a newer release.
        """
        return read_report(cls, *read_stored(path, "report", storage_options))

    @classmethod
    def from_dict(cls, data: Mapping[str, Any]) -> Report:
        """Make a report from what `to_dict` gave."""
        return read_report(cls, data, "The report")

    def hide_counts(self, under: int) -> Report:
        """Return a copy to share, with the same verdicts and no count of fewer than `under` people.

        A group with such a count loses all its figures, and so do as many other groups as it takes
        to keep totals from giving them away. Further tables are left out.
        """
        from fairchecks._report.hiding import hide_counts

        return hide_counts(self, under)

    def __reduce__(self) -> tuple[Any, ...]:
        return through_dict(self)

    @property
    def passed(self) -> bool:
        """Whether nothing blocks."""
        return not any(result.blocking for result in self.results)

    def __bool__(self) -> NoReturn:
        raise TypeError("A report is neither true nor false. Use report.passed.")

    def __repr__(self) -> str:
        return f"<Report: {headline(self)}>"

    def __str__(self) -> str:
        return self.render()

    def to_dict(self) -> dict[str, Any]:
        """Return the report as plain values that are strict JSON."""
        return {
            "version": version_of(self.results),
            "passed": self.passed,
            "rows": self.rows,
            "suite_name": self.suite_name,
            "suite_digest": self.suite_digest,
            "created": self.created.isoformat(timespec="seconds"),
            "as_of": self.as_of and self.as_of.isoformat(),
            "library_version": self.library_version,
            "method": self.method,
            "notes": list(self.notes),
            "results": [result.to_dict() for result in self.results],
            "conflicts": plain(self.conflicts),
            "tables": plain(self.tables),
            "hidden_under": self.hidden_under,
            "about": dict(self.about),
            "sources": plain(self.sources),
        } | ({"shareable_notes": list(self._shareable_notes)} if self._shareable_notes else {})

    def metrics(self) -> dict[str, float]:
        """Return the figures by names of letters, digits and underscores, as for MLflow.

        They are `passed` and `rows` and, after each result's `id`, `_passed`, `_blocking`,
        `_value`, `_lower` and `_upper`. A figure that is undefined or hidden is left out.

        Raises:
            SpecError: If two checks have one `id`.
        """
        refuse_same_ids(result.name for result in self.results)
        figures: dict[str, float | None] = {"passed": self.passed, "rows": self.rows}
        for result in self.results:
            verdicts = {"passed": result.verdict == "pass", "blocking": result.blocking}
            figures |= {
                f"{result.id}_{k}": figure
                for k, figure in (verdicts | plain(result.observed)).items()
            }
        return {name: float(value) for name, value in figures.items() if value is not None}

    def to_polars(self, table: Literal["checks", "groups"] = "checks") -> pl.DataFrame:
        """Return a row for each of the `checks`, or for each metric of their `groups`."""
        if table not in ("checks", "groups"):
            raise ValueError(f"Unknown table {table!r}. Use checks or groups.")
        return (
            _frame_of_checks(self.results) if table == "checks" else _frame_of_groups(self.results)
        )

    def render(self, format: Format = "text") -> str:
        """Write the report in a format.

        Args:
            format: `text`, `json`, `markdown`, `junit` XML, an `html` page, `csv`, `prometheus`
                metrics, or a `disclosure`: a short page of figures to publish, with no verdict.
        """
        match format:
            case "text":
                return to_text(terminal_blocks(self))
            case "json":
                return to_json(self.to_dict())
            case "markdown":
                return to_markdown(markdown_blocks(self))
            case "junit":
                return to_junit(self)
            case "html":
                from fairchecks._report.page import report_html  # Jinja is slow to import

                return report_html(self)
            case "disclosure":
                from fairchecks._report.disclosure import report_disclosure

                return report_disclosure(self)
            case "csv":
                return to_csv(self.to_polars("groups"))
            case "prometheus":
                from fairchecks._report.prometheus import to_prometheus

                return to_prometheus(self)
        raise ValueError(f"Unknown format {format!r}. Use {series(get_args(Format), last='or')}.")

    def notify(self, urls: str | Iterable[str]) -> bool:
        """Send a short message through Apprise if a check blocks, or a waiver is about to expire.

        A message that cannot be sent gives a warning, and never an error.

        Args:
            urls: One Apprise URL or several, such as `slack://...` or `mailto://...`.

        Returns:
            Whether there was a message, and every service took it.
        """
        from fairchecks._report.alerts import notify

        return notify(self, urls)

    def _repr_html_(self) -> str:
        from fairchecks._report.page import report_html

        return report_html(self, is_document=False)


on_first_use(Report, "method", "conflicts")


def _method(results: Sequence[Result]) -> str:
    rows = {row.metric: row for result in results for row in result.groups}
    has_gaps = not all(result.question.limit.is_level for result in results)
    return method_of((row.definition for row in rows.values()), has_gaps=has_gaps)


def report_schema() -> dict[str, Any]:
    """Describe a report's JSON."""
    return schema_of_report(Report)


_FIGURES = ("value", "numerator", "denominator", "difference", "ratio", "lower", "upper")


def _frame_of_checks(results: Sequence[Result]) -> pl.DataFrame:
    """Return a row for each check."""
    import polars as pl  # rendering a saved report needs no Polars

    schema: dict[str, Any] = {
        "name": pl.String,
        "criterion": pl.String,
        "by": pl.List(pl.String),
        "verdict": pl.String,
        "blocking": pl.Boolean,
        "reason": pl.String,
        "severity": pl.String,
        "value": pl.Float64,
        "lower": pl.Float64,
        "upper": pl.Float64,
        "limit": pl.Float64,
        "message": pl.String,
    }
    rows = [
        (
            *(
                result.name,
                result.criterion,
                list(result.by),
                result.verdict,
                result.blocking,
                result.reason,
                result.severity,
            ),
            *(result.observed.value, result.observed.lower, result.observed.upper),
            *(*result.limit.values(), result.message),
        )
        for result in results
    ]
    return pl.DataFrame(rows, schema=schema, orient="row")


def _frame_of_groups(results: Sequence[Result]) -> pl.DataFrame:
    """Return a row for each metric of each group that was compared."""
    import polars as pl

    names = ("check", "by", "segment", "group", "metric", "positive")
    schema: dict[str, Any] = dict.fromkeys(names, pl.String) | dict.fromkeys(_FIGURES, pl.Float64)
    rows = [
        (
            *(result.name, " & ".join(result.by), row.segment and plain_name(row.segment.values())),
            *(plain_name(row.group.values()), row.metric, row.positive),
            *(getattr(row, name) for name in _FIGURES),
            *(row.people, row.verdict),
        )
        for result in map(by_subgroup, results)
        for row in result.groups
    ]
    return pl.DataFrame(rows, schema | {"people": pl.Int64, "verdict": pl.String}, orient="row")


def enforce(report: Report, depth: int) -> Report:
    """Raise if a check blocks. `depth` counts the frames up to the user's, for a warning."""
    if not report.passed:
        raise FairnessError(failure_text(report), report)
    warn_unpassed(report.results, stacklevel=depth + 1)
    return report


def warn_unpassed(
    results: Iterable[Result], *, stacklevel: int, category: type[Warning] = FairnessWarning
) -> None:
    """Warn of each result that is no pass or whose waiver expires soon, unless it is `info`."""
    for result in results:
        is_expiring = result.waiver is not None and result.waiver.days_left is not None
        if (result.verdict != "pass" or is_expiring) and result.severity != "info":
            warnings.warn(result_text(result), category, stacklevel=stacklevel + 1)


def enforce_when_run(table: pl.LazyFrame, judge: Callable[[pl.DataFrame], Report]) -> pl.LazyFrame:
    """Put a check into a plan, as a step that sees all the rows and that nothing moves past."""

    def check(rows: pl.DataFrame) -> pl.DataFrame:
        enforce(judge(rows), depth=1)
        return rows

    return table.map_batches(
        check,
        streamable=False,
        predicate_pushdown=False,
        projection_pushdown=False,
        slice_pushdown=False,
    )

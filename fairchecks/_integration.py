"""What the integrations share. They reach the core's private parts through this module alone."""

from __future__ import annotations

import datetime as dt
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple

import polars as pl

from fairchecks._engines.batches import Frames
from fairchecks._engines.dispatch import Deferred, preview
from fairchecks._engines.sources import Source, find_columns, is_one_shot, is_remote, open_table
from fairchecks._job import Job
from fairchecks._judge.days import Counts, refuse_idle_window
from fairchecks._metrics.registry import ALL_METRICS
from fairchecks._outputs import BY_SUFFIX, ReportFiles
from fairchecks._records import refuse_same_ids, slug
from fairchecks._report import tables, words
from fairchecks._report.report import Report, warn_unpassed
from fairchecks._spec.check import CRITERIA, Check
from fairchecks._spec.options import OPTIONS, Options
from fairchecks._spec.rule import POOLS
from fairchecks._storage.locations import Location, Name, is_name, is_url, locate
from fairchecks._storage.stores import stores_from
from fairchecks._suite import Suite, as_suite, earlier_results
from fairchecks._tally.days import Day, Span, read_as_of
from fairchecks._util.extras import needs_extra, release
from fairchecks._util.text import counted, printable, quote, series
from fairchecks.errors import DataError, SpecError

# An integration proves that its tool can be trusted on `unfair_table`, which must fail demographic
# parity with these options.
UNFAIR_OPTIONS: dict[str, Any] = {
    "name": "self-test of fairchecks",
    "by": "group",
    "prediction": "decision",
    "min_ratio": 0.8,
}


def unfair_table() -> pl.LazyFrame:
    """Return a table in which one group is always selected, and the other never."""
    return pl.LazyFrame({"group": ["a", "a", "b", "b"], "decision": [True, True, False, False]})


__all__ = [
    "ALL_METRICS",
    "CRITERIA",
    "OPTIONS",
    "POOLS",
    "Counts",
    "Day",
    "Deferred",
    "Frames",
    "Job",
    "Location",
    "Name",
    "Options",
    "RunInterval",
    "SharedScan",
    "Source",
    "as_of",
    "as_suite",
    "columns_of",
    "counted",
    "find_columns",
    "has_time",
    "is_name",
    "is_one_shot",
    "is_url",
    "locate",
    "needs_extra",
    "open_table",
    "passes_as_critical",
    "printable",
    "quote",
    "refuse_as_of",
    "refuse_idle_windows",
    "refuse_same_ids",
    "release",
    "report_file",
    "report_on",
    "series",
    "slug",
    "stores_from",
    "tables",
    "warn_unpassed",
    "words",
]


def report_file(target: object) -> ReportFiles:
    """Return where the whole report goes, which may be nowhere."""
    if target is None:
        return ReportFiles()
    path = locate(target, "report_path") if is_name(target) else None
    if path is None or path.suffix.lower() not in BY_SUFFIX:
        raise SpecError(
            f"report_path must end in one of {', '.join(BY_SUFFIX)}, which sets the format, "
            f"but it is {str(target)!r}."
        )
    return ReportFiles({path: BY_SUFFIX[path.suffix.lower()]})


_chosen_day: ContextVar[Day | None] = ContextVar("fairchecks_as_of", default=None)


@contextmanager
def as_of(day: Day) -> Iterator[None]:
    """End the windows of pandera checks and GX expectations with a day other than today.

    The day belongs to the runs inside the block, in this thread, so nothing that is saved holds it.

    Args:
        day: A date, a time or their ISO text. A time with a zone goes by its day in UTC.

    Examples:
        >>> import pandera.polars as pa
        >>> check = fairchecks.demographic_parity(by="sex", prediction="approved", min_ratio=0.5)
        >>> schema = pa.DataFrameSchema(checks=fairchecks.pandera.checks(check))
        >>> with fairchecks.pandera.as_of("2026-06-30"):
        ...     valid = schema.validate(table)
    """
    token = _chosen_day.set(day if day is None else read_as_of(day).day)
    try:
        yield
    finally:
        _chosen_day.reset(token)


def refuse_as_of(options: Mapping[str, object], module: str) -> None:
    """Refuse a day among the options of something that is stored."""
    if "as_of" in options:
        raise SpecError(
            "as_of belongs to a run. A check that kept it would judge the same days every night. "
            f"Validate inside `with fairchecks.{module}.as_of(day):`."
        )


def refuse_idle_windows(suite: Suite) -> None:
    """Refuse a window without `time`, in a tool that judges only tables and never a history."""
    for rule in suite._rules:
        refuse_idle_window(rule)


def _merge(suites: Sequence[Suite]) -> Suite:
    checks = [check.to_dict() for suite in suites for check in suite._runnable_checks]
    return Suite(
        Check.from_dict(check | {"name": str(position)}) for position, check in enumerate(checks)
    )


def columns_of(suites: Sequence[Suite]) -> list[str]:
    """List the columns that some suites read."""
    return list(_merge(suites)._plan.columns)


def has_time(suite: Suite) -> bool:
    """Whether a suite knows the day of each row."""
    return any(rule.time for rule in suite._rules)


_WITH_OFFSET = r"(?i):[0-9.]+(?: ?[ap]m)? ?(?:Z|UTC|[-+][0-9]{2})"
_ROWS_TO_TELL_A_ZONE = 100


class RunInterval(NamedTuple):
    """The first and last moments that a scheduler's run covers, in the zone of its schedule."""

    first: dt.datetime
    last: dt.datetime

    @property
    def days(self) -> Span:
        """The days on which its rows lie, in its own zone or in UTC."""
        days = [time.date() for moment in self for time in (moment, moment.astimezone(dt.UTC))]
        return Span(min(days), max(days))

    def last_day(self, suite: Suite, table: object, *, needs_whole_days: bool = False) -> dt.date:
        """Return the day on which the run's last rows lie.

        Dates, and times with no zone, hold the schedule's own days. Times with a zone go by UTC.
        """
        local = self.first.date(), self.last.date()
        in_utc = self.first.astimezone(dt.UTC).date(), self.last.astimezone(dt.UTC).date()
        if local == in_utc or table is None or not (column := _zoned_column(suite, table)):
            return local[1]
        own_days, days_in_utc = ((last - first).days + 1 for first, last in (local, in_utc))
        cause = (
            f"The times in {quote(column)} have a zone, so they go by their day in UTC, and this "
            f"run's rows lie on {days_in_utc} such days."
        )
        if needs_whole_days and own_days < days_in_utc:
            raise DataError(
                f"{cause} A history needs whole days. Set time to a column of local dates."
            )
        if any(own_days <= (rule.window_days or 0) < days_in_utc for rule in suite._rules):
            raise DataError(
                f"{cause} The window would miss some. Set window_days to {days_in_utc} or more, "
                "or set time to a column of local dates."
            )
        return in_utc[1]


def _zoned_column(suite: Suite, table: object) -> str | None:
    """Name a suite's column of times, if its values have a zone or an offset."""
    if not has_time(suite):
        return None
    if is_one_shot(table):
        raise DataError(
            "This run's days are not those of UTC, and a stream cannot be read beforehand to see "
            "whether its times have a zone. Set as_of, or give a table."
        )
    rows = preview(table, suite._plan, _ROWS_TO_TELL_A_ZONE)
    for name in (rule.time for rule in suite._rules if rule.time and rule.time in rows.columns):
        is_text = rows[name].dtype in (pl.String, pl.Categorical, pl.Enum)
        has_offset = is_text and rows[name].cast(pl.String).str.contains(_WITH_OFFSET).any()
        if has_offset or getattr(rows[name].dtype, "time_zone", None):
            return name
    return None


def _readable(suites: Sequence[Suite], table: Any) -> list[Suite]:
    """Return the suites whose columns are in a table's schema. No row is read."""
    if isinstance(table, Deferred):
        names = preview(table, _merge(suites)._plan, rows=0).columns
    else:
        names = [*map(str, table.columns if is_remote(table) else open_table(table).names)]

    def is_there(column: str) -> bool:
        return column in names or column.partition(".")[0] in names  # it may be a field

    return [suite for suite in suites if all(map(is_there, suite._plan.columns))]


class SharedScan:
    """One pass over a table for several suites, of which an integration judges each by itself.

    A suite that names an absent column stays out of the pass, so that its error hides no other
    suite's verdict.
    """

    def __init__(self, suites: Sequence[Suite], table: object) -> None:
        self._suites, self._table = suites, table
        self._as_of = read_as_of(_chosen_day.get())
        self._sharing: Sequence[Suite] | None = None
        self._outcome: Counts | DataError | None = None

    def counts(self, suite: Suite) -> Counts:
        """Return counts that serve one of the suites, or raise what kept them from being made."""
        if self._sharing is None:
            self._sharing = _readable(self._suites, self._table)
        if suite not in self._sharing:
            return suite._count(self._table, self._as_of)  # the engine says what it lacks
        if self._outcome is None:
            try:
                self._outcome = _merge(self._sharing)._count(self._table, self._as_of)
            except DataError as error:
                self._outcome = error
        if isinstance(self._outcome, DataError):
            raise self._outcome
        return self._outcome


def report_on(suite: Suite, counts: Counts, title: str | None) -> Report:
    """Judge counts, and log the report unless it is of an integration's test of its tool.

    `title` names the report of a suite that has no name.
    """
    if suite.names == (UNFAIR_OPTIONS["name"],):
        return suite._judge(counts, {})
    return suite._with_title(title).evaluate(counts)


def passes_as_critical(suite: Suite, counts: Counts) -> bool:
    """Whether the check of a suite of one would let a table through at any severity."""
    (check,), (name,) = suite.checks, suite.names  # a baseline finds the check by its name
    critical = Suite(Check.from_dict(check.to_dict() | {"severity": "critical", "name": name}))
    return critical._judge(counts, earlier_results(critical._rules, None)).passed

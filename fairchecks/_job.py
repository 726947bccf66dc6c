"""One run of a gate, as the command line and every scheduler do it.

A job loads its suite, clears the way for its report, gathers what to judge, evaluates that, and
writes the report. Its caller opens the table, and turns the verdict into its own kind of status.
"""

from __future__ import annotations

import datetime as dt
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

from fairchecks._files.listing import expand_glob
from fairchecks._judge.days import refuse_idle_window
from fairchecks._outputs import Inputs, ReportFiles
from fairchecks._report.report import Report
from fairchecks._spec.rule import Rule
from fairchecks._storage.files import make_folder, refuse_other_kind
from fairchecks._storage.locations import (
    Location,
    Name,
    is_name,
)
from fairchecks._suite import Suite, earlier_results
from fairchecks._tally.days import Day, Span, read_as_of
from fairchecks._tally.history import History, is_in_history
from fairchecks._tally.partitions import PartitionId, Timeline, partition_id
from fairchecks._tally.tally import Tally, add_tallies
from fairchecks._tally.window import WindowSpec
from fairchecks._util.text import series
from fairchecks.errors import DataError, SpecError

_OF_A_WINDOW = ("partition", "last", "days", "until", "max_missing_days")


@dataclass(kw_only=True)
class Job:
    """What to run. From `baseline` on, the fields have these names in every entry point.

    Attributes:
        tables: The files, folders and globs of its table.
        suite_source: The suite or contract: its file, or else its text.
        outputs: Where the report goes.
        run_day: The day that a scheduler runs for. It stands in where no `as_of` is given.
        run_days: The days on which that run's own rows may lie. A table that has no others is
            that run's partition, and must be judged whole.
    """

    tables: Sequence[Name] = ()
    suite_source: Sequence[Location | str] = ()
    outputs: ReportFiles = field(default_factory=ReportFiles)
    run_day: Day | None = None
    run_days: Span | None = None
    baseline: Name | None = None
    as_of: Day | None = None
    tallies: Sequence[Name] = ()
    history: Name | None = None
    partition: PartitionId | None = None
    last: int | None = None
    days: int | None = None
    until: PartitionId | None = None
    max_missing_days: int | None = None
    _suite: Suite | None = field(default=None, init=False)

    @property
    def _inputs(self) -> Inputs:
        rules = self._suite._rules if self._suite else ()
        reports = [
            name for name in (self.baseline, *(rule.baseline for rule in rules)) if is_name(name)
        ]
        is_complete = self._suite is not None and (
            self.baseline is not None or not any(map(_lacks_baseline, rules))
        )
        return Inputs([*self.tables, *self.tallies], reports, self.suite_source, is_complete)

    def load(self, read: Callable[[], Suite]) -> Suite:
        """Read the suite. Whether or not it loads, an earlier report must not pass for this one."""
        try:
            self._suite = read()
        finally:
            self.clear()
        return self._suite

    def clear(self) -> None:
        """Remove earlier reports, unless they are inputs."""
        self.outputs.clear(self._inputs)
        if is_name(self.history) and any(
            is_in_history(path, self.history) for path in self.outputs.formats
        ):
            raise SpecError(
                "The output lies in the history, which holds tallies only, and would be read "
                "among them. Choose another place."
            )

    def evaluate(
        self, suite: Suite, table: object, by: Callable[..., Report] = Suite.evaluate
    ) -> Report:
        """Judge a table, or with None saved tallies or a window. A table joins its history first.

        Raises:
            SpecError: If the options do not fit together. That is found before any row is read.
        """
        self._refuse_misfits(suite, has_table=table is not None)
        gathered, added = table, None
        if self.tallies:
            files = (file for name in self.tallies for file in expand_glob(name))
            gathered = add_tallies([*map(Tally.load, files)])
        elif self.history is not None:
            gathered, added = self._from_history(suite, table, History(self.history))
        elif self.run_days and all(rule.time for rule in suite._rules):
            gathered = added = suite._read(table)
        report = by(suite, gathered, as_of=self._day(), baseline=self.baseline)
        if added is None:
            return report
        _refuse_unjudged(added, report, self.run_days)
        if added is gathered:
            return report
        return replace(report, sources=(*added._sources, *report.sources))

    def save_tally(self, suite: Suite, table: object, paths: Sequence[Location]) -> Tally:
        """Count a table, and save that in the history or else in some files."""
        replace(self._inputs, tables=self.tables).refuse(*paths)
        for path in paths:  # before the scan, which may be long
            refuse_other_kind(path, "tally")
        if self.partition is None and not _has_time(suite):
            raise SpecError("A saved tally needs an ID. Set partition, or set time in the suite.")
        tally = suite.tally(table, partition=self.partition)
        if self.history is not None:
            History(self.history).add(tally)
        for path in paths:
            make_folder(path.parent)
            tally.save(path)
        return tally

    def _day(self) -> dt.date | None:
        """Return the day that the run is for, or None for today. A dated partition tells it too."""
        day = self.as_of
        if day is None and self.partition is not None:
            name = partition_id(self.partition)
            day = Timeline([name]).day_of(name)
        day = self.run_day if day is None else day
        return None if day is None else read_as_of(day).day

    def _from_history(
        self, suite: Suite, table: object, history: History
    ) -> tuple[object, Tally | None]:
        """Add any table to the history. Return what to judge, and the table's tally."""
        has_own_windows = any(rule.has_days for rule in suite._rules)
        is_by_suite = has_own_windows and self.last is None and self.days is None
        end = self._end(suite)
        # What can be refused is refused before the scan, and before a partition is replaced.
        if is_by_suite and (self.until is not None or self.max_missing_days is not None):
            raise SpecError(
                "The suite chooses its own days. Set as_of in place of until, and set "
                "max_missing_days in the suite."
            )
        if not is_by_suite:
            WindowSpec(self.last, self.days, end, self.max_missing_days, dt.date.min)
            for rule in suite._rules:
                refuse_idle_window(rule, is_window=True)
        earlier_results(suite._rules, self.baseline)
        added = None if table is None else self.save_tally(suite, table, ())
        if is_by_suite:
            return history, added
        options = {"last": self.last, "days": self.days, "max_missing_days": self.max_missing_days}
        return history.window(until=end, **options), added

    def _end(self, suite: Suite) -> str | None:
        """Return the partition or the day with which a window of `last` or `days` ends."""
        for option in ("partition", "until"):
            if (given := getattr(self, option)) is not None:
                return partition_id(given, option)
        day = self._day() if self.as_of is not None or _has_time(suite) else None
        return day.isoformat() if day else None

    def _refuse_misfits(self, suite: Suite, *, has_table: bool) -> None:
        if self.tallies and (has_table or self.history is not None):
            raise SpecError(
                "Saved tallies stand in for a table or a history, so give only one of the three. "
                "For several tallies on the command line, repeat --tally or quote a glob."
            )
        if self.history is None:
            if stray := [name for name in _OF_A_WINDOW if getattr(self, name) is not None]:
                raise SpecError(f"{stray[0]} belongs to a window of a history. Set history too.")
            if not (has_table or self.tallies):
                raise SpecError(
                    "Nothing to judge. Give a table (DATA, or path), tallies or a history."
                )
        elif has_table and (
            self.until is not None or (self.partition is None and not _has_time(suite))
        ):
            raise SpecError(
                "A table goes into the history under its partition, where the window then ends. "
                "Set partition, and leave until out."
            )
        elif not has_table and self.partition is not None:
            raise SpecError("partition names a table's rows. To end a window there, set until.")


def _refuse_unjudged(added: Tally, report: Report, run_days: Span | None) -> None:
    """Refuse a pass that rests only on other days than those of the table that was given."""
    judged = {row["partition"] for row in report.tables.get("partitions", ())}
    if not (report.passed and judged):
        return
    if judged.isdisjoint(added.partitions):
        raise DataError(
            f"The table's rows end on {added.partitions[-1]}, and none of them lies in a window of "
            f"this run, which is for {report.as_of}. Set as_of to their day, or only tally them."
        )
    unjudged = [day for day in added.partitions if day not in judged]
    days = map(Timeline(added.partitions).day_of, added.partitions)
    if unjudged and run_days and all(day and run_days.overlaps(day, day) for day in days):
        raise DataError(
            f"The partition has rows of {series(unjudged, most=5)}, which lie in no window of this "
            f"run, for {report.as_of}. Widen window_days. If its times are in UTC, give them that "
            "zone, or set as_of."
        )


def _has_time(suite: Suite) -> bool:
    return any(rule.time for rule in suite._rules)


def _lacks_baseline(rule: Rule) -> bool:
    """Whether it has none, or takes a report's name for a column."""
    if rule.present_model is None:
        return rule.max_worsening is not None and rule.baseline is None
    return any(column.endswith(".json") for column in rule.present_model.need.columns)

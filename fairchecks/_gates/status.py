"""How each gate has done from day to day, by the verdicts that its saved reports really gave."""

from __future__ import annotations

import datetime as dt
import itertools
import math
import statistics
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal, NamedTuple

from fairchecks._gates.diff import SuiteChange, compare, describe
from fairchecks._gates.reports import Damaged, created_in_utc, day_of
from fairchecks._records import GroupRate, Result
from fairchecks._report.blocks import Block, Grid, Paragraph, Tone, section
from fairchecks._report.report import Report
from fairchecks._spec.check import Check
from fairchecks._spec.document import resolve_all
from fairchecks._spec.waivers import WARNING_DAYS
from fairchecks._storage.locations import Location
from fairchecks._tally.days import ONE_DAY, AsOf
from fairchecks._util.text import counted, printable, quote, series, shorten
from fairchecks.errors import DataError, SpecError

# What a check or a gate did on one day. It is `let through` where it neither passed nor blocked.
State = Literal["blocked", "damaged", "let through", "passed"]
WORST_FIRST: tuple[State, ...] = ("blocked", "damaged", "let through", "passed")

# Of a check with more rows than this, the failing and the largest groups are followed.
_MOST_ROWS = 64
_MOST_CHANGES_OF_SUITE = 10
_RECENT_DAYS = 14
_LONGEST_DELAY = dt.timedelta(2)  # a gate that is later than this counts as silent


def state_of(result: Result) -> State:
    """Say what a check did."""
    return "blocked" if result.blocking else "passed" if result.verdict == "pass" else "let through"


def key_of(row: GroupRate) -> Hashable:
    """Return what a group's figure is known by from day to day."""
    return row.metric, row.positive, row.segment and (*row.segment.values(),), *row.group.items()


def notable_rows(result: Result) -> list[GroupRate]:
    """Return a check's rows, with the failing and then the largest groups first."""
    rows = sorted(result.groups, key=lambda row: (row.verdict != "fail", -(row.people or 0)))
    return rows[:_MOST_ROWS]


class CheckFigures(NamedTuple):
    """What is kept of one check on one day. A figure that is undefined or hidden is None.

    Attributes:
        newest_value: The gap of a window's newest days, where those alone failed.
        cause: What blocked it, if that was not the gap itself.
    """

    state: State
    value: float | None
    limit: float | None
    figures: Mapping[Hashable, float | None]
    newest_value: float | None
    cause: str | None


class GateRun(NamedTuple):
    """What is kept of one report, or of the reports that together make one run."""

    created: dt.datetime
    state: State
    digests: tuple[str, ...] = ()
    readings: Mapping[str, CheckFigures] = {}
    is_hidden: bool = False

    @property
    def precedence(self) -> tuple[Any, ...]:
        """Of a day's runs the last one counts, and of those made in one second the worst."""
        return self.created, -WORST_FIRST.index(self.state), self.is_hidden


def _standing(runs: Sequence[GateRun]) -> list[int]:
    """Return the positions of a day's reports that no later one replaces, the latest first.

    pandera and GX make a report for each check, so one replaces only those that share a check.
    """
    standing: list[int] = []
    judged: set[str] = set()
    for position in sorted(range(len(runs)), key=lambda n: runs[n].precedence, reverse=True):
        if judged.isdisjoint(runs[position].readings):
            standing.append(position)
            judged.update(runs[position].readings)
    return standing


def _as_one_run(runs: Sequence[GateRun]) -> GateRun:
    if len(runs) == 1:
        return runs[0]
    parts = [runs[position] for position in _standing(runs)]
    return parts[0]._replace(
        state=min((part.state for part in parts), key=WORST_FIRST.index),
        digests=tuple(sorted(digest for part in parts for digest in part.digests)),
        readings={name: reading for part in parts for name, reading in part.readings.items()},
    )


class Notice(NamedTuple):
    """Something about a gate that needs attention. A lower `rank` is more urgent."""

    rank: int
    tone: Tone
    text: str


@dataclass
class Gate:
    """One suite's runs.

    Attributes:
        name: The suite's name.
        today: The day from which it is seen.
        all_runs: Each day's runs.
        blocked_days: The days on which any run blocked, even if a later one did not.
        newest_day: The latest day that has a report which could be read.
        checks: The checks of each version of the suite, by its digest.
    """

    name: str
    today: dt.date
    all_runs: dict[dt.date, list[GateRun]] = field(default_factory=dict)
    blocked_days: set[dt.date] = field(default_factory=set)
    newest_day: dt.date | None = None
    checks: dict[str, list[Mapping[str, Any]]] = field(default_factory=dict)
    _of_newest_day: list[tuple[GateRun, Report]] = field(default_factory=list)

    def add(self, day: dt.date, report: Report) -> None:
        """Keep what the page needs of a report."""
        readings = {result.name: _reading(result) for result in report.results}
        state = min((reading.state for reading in readings.values()), key=WORST_FIRST.index)
        is_hidden = report.hidden_under is not None
        run = GateRun(created_in_utc(report), state, (report.suite_digest,), readings, is_hidden)
        self.add_run(day, run)
        if report.suite_digest not in self.checks:
            self.checks[report.suite_digest] = [result.check for result in report.results]
        if self.newest_day is None or day > self.newest_day:
            self.newest_day, self._of_newest_day = day, []
        if day == self.newest_day:
            self._of_newest_day.append((run, report))

    def add_run(self, day: dt.date, run: GateRun) -> None:
        """Add a run to its day."""
        if run.state == "blocked":
            self.blocked_days.add(day)
        self.all_runs.setdefault(day, []).append(run)

    @cached_property
    def runs(self) -> dict[dt.date, GateRun]:
        """The run that counts for each day."""
        return {day: _as_one_run(runs) for day, runs in self.all_runs.items()}

    @cached_property
    def newest(self) -> Report | None:
        """The report of the latest run that could be read, with the results of all its parts."""
        positions = _standing([run for run, _ in self._of_newest_day])
        if not (parts := [self._of_newest_day[position][1] for position in positions]):
            return None
        return replace(parts[0], results=tuple(r for part in parts for r in part.results))

    @cached_property
    def days(self) -> list[dt.date]:
        """The days that have a run, in order."""
        return sorted(self.runs)

    @property
    def results(self) -> Sequence[Result]:
        """The newest report's results, the worst first."""
        results = () if self.newest is None else self.newest.results
        return sorted(results, key=lambda result: WORST_FIRST.index(state_of(result)))

    @property
    def owners(self) -> list[str]:
        """Who answers for its checks."""
        return [*dict.fromkeys(result.owner for result in self.results if result.owner)]

    @cached_property
    def _gaps(self) -> list[int]:
        """The days between its recent runs, the fewest first."""
        recent = self.days[-_RECENT_DAYS - 1 :]
        return sorted((later - earlier).days for earlier, later in itertools.pairwise(recent)) or [
            1
        ]

    @property
    def is_silent(self) -> bool:
        """Whether its next report is long overdue."""
        # The longest gap may be an outage. The next is a weekend, or the gate's own schedule.
        return (self.today - self.days[-1]).days > max(1.5 * self._gaps[-2:][0], 2)

    @cached_property
    def next_day(self) -> dt.date:
        """The day that its next report should be for."""
        gap, recent = statistics.median_low(self._gaps), self.days[-_RECENT_DAYS:]
        day = self.days[-1] + dt.timedelta(31 if 28 <= gap <= 31 else gap)  # months differ
        skips_weekdays = gap == 1 and (recent[-1] - recent[0]).days >= 7
        while skips_weekdays and all(day.weekday() != other.weekday() for other in recent):
            day += ONE_DAY
        return day

    @property
    def is_due(self) -> bool:
        """Whether its next report, or a part of its last, should have come by the end of today."""
        # A gate may judge an earlier day than it runs on. The longer delays are those of backfills.
        delays = [self.runs[day].created.date() - day for day in self.days[-_RECENT_DAYS:]]
        delay = statistics.median_low(delays) if delays[1:] else dt.timedelta()
        delay = delay if dt.timedelta() <= delay <= _LONGEST_DELAY else dt.timedelta()
        return self.next_day + delay <= self.today or bool(self.absent_checks)

    @property
    def absent_checks(self) -> list[str]:
        """The checks whose own reports the last run lacks, where its other parts are unchanged."""
        last, before = (self.runs[day] for day in (self.days[-1], self.days[-2:][0]))
        if not (last.digests and set(last.digests) < set(before.digests)):
            return []
        return [name for name in before.readings if name not in last.readings]

    @property
    def is_current(self) -> bool:
        """Whether the newest report says how the gate stands now."""
        return self.newest_day == self.days[-1] and self.state not in ("damaged", "silent", "due")

    @property
    def state(self) -> str:
        """What it last did. An old pass says nothing of today."""
        state = self.runs[self.days[-1]].state
        if self.is_silent and state != "blocked":
            return "silent"
        return "due" if self.is_due and state not in ("blocked", "damaged") else state

    @cached_property
    def changes(self) -> list[tuple[dt.date, SuiteChange]]:
        """How its checks changed, the newest first, in the last few versions of its suite."""
        read = [(day, self.runs[day].digests) for day in self.days if self.runs[day].readings]
        steps = [(day, old, new) for (_, old), (day, new) in itertools.pairwise(read) if old != new]
        return [
            (day, change)
            for day, old, new in reversed(steps[-_MOST_CHANGES_OF_SUITE:])
            for change in _changes(self._checks_of(old), self._checks_of(new), day)
        ]

    def _checks_of(self, digests: Sequence[str]) -> list[Mapping[str, Any]]:
        return [check for digest in digests for check in self.checks[digest]]

    @cached_property
    def notices(self) -> list[Notice]:
        """What needs attention, the most urgent first."""
        return sorted(self._notices(), key=lambda notice: notice.rank)

    def _notices(self) -> Iterator[Notice]:
        last, state = self.days[-1], self.runs[self.days[-1]].state
        if state == "blocked":
            streak = [*itertools.takewhile(self.blocked_days.__contains__, reversed(self.days))]
            names = [quote(result.name) for result in self.results if result.blocking]
            when = f"since {streak[-1]}, on {counted(len(streak), 'day')}"
            when = when if streak[1:] else f"on {last}"
            yield Notice(0, "fail", f"Blocked {when}, by {series(names, most=3)}.")
        elif last in self.blocked_days:
            yield Notice(3, "inconclusive", f"A run for {last} blocked, and a later one did not.")
        if state == "damaged":
            yield Notice(1, "fail", f"Its report for {last} cannot be read.")
        if self.is_silent:
            age = counted((self.today - last).days, "day")
            yield Notice(2, "fail", f"It has stopped reporting. Its last report is {age} old.")
        if self.absent_checks:
            absent = series([*map(quote, self.absent_checks)], most=3)
            yield Notice(3, "inconclusive", f"Its run for {last} has no report of {absent}.")
        elif self.state == "due":
            text = f"Its report for {self.next_day} has not come. Its last is for {last}."
            yield Notice(3, "inconclusive", text)
        for result in self.results:
            yield from self._waiver_notices(result)
        for day, change in self.changes:
            # A new baseline is routine, and may come with every run.
            is_notable = change.effect != "stricter" and change.option != "baseline"
            if is_notable and (self.today - day).days <= _RECENT_DAYS:
                verb = "Loosened" if change.effect == "looser" else "Changed"
                yield Notice(5, "inconclusive", f"{verb} on {day}. {describe(change)}")

    def _waiver_notices(self, result: Result) -> Iterator[Notice]:
        for waiver in filter(None, [result.waiver, *result.other_waivers]):
            days_left = (dt.date.fromisoformat(waiver.expires) - self.today).days
            if waiver.state != "expired" and days_left <= WARNING_DAYS:
                when = (
                    f"expires in {counted(days_left, 'day')}, on" if days_left else "expires today,"
                )
                when = "expired on" if days_left < 0 else when
                subject = f"The waiver of {quote(result.name)} {when} {waiver.expires}"
                yield Notice(4, "inconclusive", f"{subject}. Its owner is {quote(waiver.owner)}.")


def _reading(result: Result) -> CheckFigures:
    rows = result.groups if len(result.groups) <= _MOST_ROWS else notable_rows(result)
    ((option, limit),) = result.limit.items()
    # The last stretch is the whole window.
    failed = [row for row in result.tables.get("stretches", ()) if row["failed"]]
    newest = failed[0] if failed and not result.tables["stretches"][-1]["failed"] else None
    cause = "the newest days" if newest else result.reason and result.reason.replace("_", " ")
    return CheckFigures(
        state_of(result),
        result.observed.value,
        None if option == "max_worsening" else limit,  # which is no limit on the value
        {key_of(row): row.value for row in rows},
        newest.get("value") if newest else None,
        cause if result.blocking else None,
    )


def _changes(
    old: Sequence[Mapping[str, Any]], new: Sequence[Mapping[str, Any]], day: dt.date
) -> list[SuiteChange]:
    try:
        before, after = (resolve_all([*map(Check.from_dict, checks)], {}) for checks in (old, new))
    except SpecError:  # an option of a newer release
        return [
            SuiteChange("different", None, "the suite", "checks", "earlier ones", "unknown ones")
        ]
    return compare(before, after, day)


_MARKS: dict[State | None, str] = {
    "blocked": "X",
    "damaged": "?",
    "let through": "~",
    "passed": ".",
    None: "_",
}
_TONES: dict[str, Tone] = {"passed": "plain", "let through": "inconclusive", "due": "inconclusive"}


@dataclass(frozen=True)
class Overview:
    """All the gates.

    Attributes:
        gates: The gates, with those that need attention first.
        problems: A sentence for each file that could not be used.
        first: The first day that is shown.
        last: The last one.
    """

    gates: Sequence[Gate]
    problems: Sequence[str]
    first: dt.date
    last: dt.date

    @classmethod
    def of(
        cls, reports: Iterable[tuple[Location, Report | Damaged]], as_of: AsOf, days: int
    ) -> Overview:
        """Sort reports by gate and by day, as seen on one day, and show so many days."""
        gates: dict[Hashable, Gate] = {}
        problems = []
        damaged: list[tuple[Location, Damaged]] = []
        in_folder: dict[str, set[Hashable]] = defaultdict(set)
        # East of Greenwich, a run's own date is ahead of UTC for some hours.
        latest = as_of.day if as_of.is_given else as_of.day + ONE_DAY

        def gate(key: Hashable, name: str) -> Gate:
            return gates.get(key) or gates.setdefault(key, Gate(name, as_of.day))

        for file, report in reports:
            if isinstance(report, Damaged):
                problems.append(report.problem)
                damaged.append((file, report))
            elif (day := day_of(report)) <= latest:
                key, name = _identity(report)
                gate(key, name).add(day, report)
                in_folder[str(file.parent)].add(key)
            elif not as_of.is_given:
                problems.append(f"The report {file} is for {day}, which has not come yet.")
        for file, (_, suite, damaged_day) in damaged:
            # A file that names no suite belongs to the gate that has its folder to itself.
            keys = [suite] if suite else [*in_folder[str(file.parent)]]
            if len(keys) == 1 and damaged_day and damaged_day <= latest:
                # Nothing says when it was made, so it may be the day's last.
                run = GateRun(dt.datetime.max.replace(tzinfo=dt.UTC), "damaged")
                gate(keys[0], suite or "").add_run(damaged_day, run)
        if not gates:
            cause = problems[0] if problems else f"Every report is for a day after {as_of.day}."
            raise DataError(f"There is no report to show. {cause}")
        last = max(as_of.day, *(gate.days[-1] for gate in gates.values()))
        first = max(last - dt.timedelta(days - 1), min(gate.days[0] for gate in gates.values()))
        return cls(sorted(gates.values(), key=_urgency), problems, first, last)

    @property
    def headline(self) -> str:
        """Sum all the gates up in one sentence."""
        states = [gate.state for gate in self.gates]
        order = ("blocked", "damaged", "silent", "due", "let through", "passed")
        counts = ", ".join(f"{states.count(state):,} {state}" for state in order if state in states)
        unused = f" {counted(len(self.problems), 'file')} could not be used." * bool(self.problems)
        return f"{counted(len(self.gates), 'gate')} on {self.last}: {counts}.{unused}"

    @property
    def tone(self) -> Tone:
        """How the headline should strike the reader."""
        tones = {notice.tone for gate in self.gates for notice in gate.notices}
        if self.problems or "fail" in tones:
            return "fail"
        is_plain = not tones and all(gate.state == "passed" for gate in self.gates)
        return "pass" if is_plain else "inconclusive"

    def days_of(self, gate: Gate) -> list[dt.date]:
        """Return the days that are shown and on which a gate ran."""
        return [day for day in gate.days if day >= self.first]

    def blocked_days(self, gate: Gate) -> str:
        """Say on how many of those it blocked."""
        days = self.days_of(gate)
        return f"{len(gate.blocked_days.intersection(days)):,} of {len(days):,}"

    def blocks(self) -> Iterator[Block]:
        """Lay out what needs attention, and a line for each gate, for a terminal."""
        notices = [
            Paragraph(printable(notice.text), notice.tone, f"{shorten(printable(gate.name))}:")
            for gate in self.gates
            for notice in gate.notices
        ]
        problems = [Paragraph(printable(problem), "fail") for problem in self.problems]
        yield from section("Needs attention", problems + notices)
        count = min((self.last - self.first).days + 1, _RECENT_DAYS)
        recent = [self.last - dt.timedelta(back) for back in reversed(range(count))]
        rows = [
            (
                gate.state.upper(),
                shorten(printable(gate.name), 26),
                shorten(printable(", ".join(gate.owners)), 16),
                str(gate.days[-1]),
                "".join(
                    _MARKS[gate.runs[day].state if day in gate.runs else None] for day in recent
                ),
                self.blocked_days(gate),
            )
            for gate in self.gates
        ]
        header = ("state", "gate", "owner", "last run", f"last {counted(count, 'day')}", "blocked")
        tones = [_TONES.get(gate.state, "fail") for gate in self.gates]
        yield Grid("Gates", header, rows, labels=5, tones=tones)
        key = "   ".join(f"{mark} {state or 'no report'}" for state, mark in _MARKS.items())
        yield Paragraph(key, "aside")
        yield Paragraph(self.headline, self.tone)


def _identity(report: Report) -> tuple[Hashable, str]:
    """Return what tells a report's gate from others, and its name: the suite's, or a check's."""
    if report.suite_name:
        return report.suite_name, report.suite_name
    names = [result.name for result in report.results]
    return frozenset(names), series(names, most=1)


def _urgency(gate: Gate) -> tuple[Any, ...]:
    rank = min((notice.rank for notice in gate.notices), default=math.inf)
    return rank, gate.state == "passed", gate.name.casefold()

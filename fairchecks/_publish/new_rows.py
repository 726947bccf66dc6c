"""Holds the rows that are about to be published to the days that are judged, and to a history."""

from __future__ import annotations

import datetime as dt
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import TYPE_CHECKING

from fairchecks._judge.days import Counts, refuse_idle_window
from fairchecks._judge.gate import refuse_unfit
from fairchecks._publish.delta import DeltaDestination, Mode
from fairchecks._publish.publication import Destination
from fairchecks._spec.rule import Rule
from fairchecks._storage.locations import Location
from fairchecks._tally.by_day import DailyCounts, without_timeless
from fairchecks._tally.days import ONE_DAY, AsOf
from fairchecks._tally.group_by import Key
from fairchecks._tally.history import (
    Contents,
    Files,
    History,
    add_batches,
    as_partitions,
    contents_of,
    is_batch,
    places_include,
    refuse_misfits,
)
from fairchecks._tally.tally import Stretch, Tally, Window
from fairchecks._util.text import counted, quote, series
from fairchecks.errors import DataError, FairnessWarning, StorageError

if TYPE_CHECKING:
    from fairchecks._suite import Suite


class NewRows:
    """The rows of one call of `publish`.

    Once they are published, a history gains their counts, and loses those of the rows that they
    replaced. They are judged with the history as it will then be.
    """

    def __init__(
        self,
        suite: Suite,
        as_of: AsOf,
        history: History | None,
        destination: Destination,
        mode: Mode | None,
    ) -> None:
        self._suite, self._as_of, self._history = suite, as_of, history
        self._destination, self._mode = destination, mode
        self._batches: dict[Location, Tally] = {}
        self._replaced: set[Location] = set()
        for rule in suite._rules if history is None else ():
            refuse_idle_window(rule)

    def counts(self, staged: object) -> Counts:
        """Return what to judge: the staged rows, together with the history if there is one."""
        if self._history is not None:
            return self._with(self._history, staged)
        tally, rules = self._suite._read(staged), self._suite._rules
        counts = Counts(tally, self._as_of)
        refusals = []
        for column in dict.fromkeys(rule.time for rule in rules if rule.time):
            daily = DailyCounts(tally, Key(column, "day"))
            days = [*map(daily.tally, daily.days)]
            self._refuse_future(days, quote(column))
            own_rules = [rule for rule in rules if rule.time == column]
            refusals.append(self._why_unjudged(days, quote(column), own_rules, counts))
        # A check with no time reads every row, and so may the checks of any one column of times.
        if all(rule.time for rule in rules) and all(refusals):
            raise DataError(refusals[0])
        return counts

    def add_to_history(self) -> None:
        """Save the tallies of the rows, which have been published."""
        if self._history is None:
            return
        try:
            self._history._save(self._batches, self._replaced)
        except (OSError, StorageError) as error:
            lack = "The rows are published, but the history may lack them."
            if self._mode != "append":
                error.add_note(f"{lack} Publish them again.")
                raise
            # An error would have a scheduler run the job again, and append the rows twice.
            fix = "Tally their whole days from the table, and add that to the history."
            warnings.warn(f"{lack} {fix} The cause: {error}", FairnessWarning, stacklevel=3)

    def _with(self, history: History, staged: object) -> Counts:
        tally, rules = self._suite.tally(staged), self._suite._rules
        if not tally.rows:  # which would otherwise pass on the strength of the earlier days
            raise DataError("The table has no rows to publish. Check the job that makes it.")
        if not tally._day_keys:
            refuse_unfit(rules, tally)
            tally = tally._of_partition(self._as_of.day.isoformat())
        days = as_partitions(tally)
        subject = quote(rules[0].time) if rules[0].time else "the day"
        self._refuse_future(days, subject)
        files = history._files(may_be_new=True)
        refuse_misfits(days, files, is_by_day=True)

        places = self._destination.places(staged)
        for place, rows in places.items():
            for batch in self._count_place(rows, days) if len(places) > 1 else days:
                day, is_appended = batch.partitions[0], self._mode == "append"
                self._batches[history._batch_path(day, place, is_appended=is_appended)] = batch
        if sum(batch.rows for batch in self._batches.values()) != tally.rows:
            raise DataError(
                "The rows cannot be told apart by the table's partitions, as when such a column "
                "holds NaN. Cast those columns to the table's types, and make NaN null."
            )
        self._replaced = self._find_replaced(files, list(places), days, staged)
        kept = {
            name: [path for path in paths if path not in self._replaced]
            for name, paths in files.items()
        }
        _refuse_lost_days(kept, days)

        counts = _CountsWithNewRows(contents_of(kept, self._batches), self._as_of, days)
        if refusal := self._why_unjudged(days, subject, rules, counts):
            raise DataError(refusal)
        return counts

    def _count_place(self, rows: object, days: Sequence[Tally]) -> list[Tally]:
        """Count some of the new rows by day. If they have no time, they go with the newest day."""
        tally = replace(self._suite._read(rows), _suite_name=days[-1]._suite_name)
        newest = days[-1].partitions[0]
        return as_partitions(tally if tally.partitions else tally._of_partition(newest))

    def _find_replaced(
        self, files: Files, places: Sequence[str], days: Sequence[Tally], staged: object
    ) -> set[Location]:
        """Find the history's files that count rows which the commit will delete."""
        paths = {path for paths in files.values() for path in paths}
        if self._mode == "append":
            return set()
        is_whole = self._mode == "overwrite" and isinstance(self._destination, DeltaDestination)
        published = set(filter(places_include(places), paths))
        # The other rows may be here too, as after `History.add` or a move. Their number tells.
        new = {day.partitions[0]: day for day in days}
        at_stake = paths if is_whole else {path for name in new for path in files.get(name, [])}
        if not (others := {path: Tally.load(path) for path in at_stake - published}):
            return published
        deleted = self._destination.count_replaced(staged)
        deleted -= sum(Tally.load(path).rows for path in published)
        if deleted <= 0:  # the rows are further ones, unless they were tallied beforehand
            return published | {
                path
                for path, tally in others.items()
                if not is_batch(path) and tally == new.get(tally.partitions[0])
            }
        stored = sum(tally.rows for tally in others.values())
        if deleted == stored or (is_whole and deleted > stored):
            return published | others.keys()
        names = series(sorted({tally.partitions[0] for tally in others.values()}), most=5)
        raise DataError(
            f"The history has {counted(stored, 'row')} for {names} that were not published to "
            f"this place, and this call replaces {deleted:,}, so it cannot tell which counts stay. "
            "Publish without history, and then add those whole days to it with history.add."
        )

    def _refuse_future(self, days: Sequence[Tally], subject: str) -> None:
        last = self._as_of.day if self._as_of.is_given else self._as_of.day + ONE_DAY
        if later := [day for day in days if _date(day) > last]:
            where = f"after as_of, {self._as_of.day}"
            raise DataError(_unjudged(later, subject, where, "Set as_of to their last day"))

    def _why_unjudged(
        self, days: Sequence[Tally], subject: str, rules: Sequence[Rule], counts: Counts
    ) -> str | None:
        """Find days that no window reaches. A table that stands by itself has its older days."""
        spans = [span for rule in rules if (span := counts.days_of(rule))]
        outside = [
            day for day in days if not any(span.overlaps(_date(day), _date(day)) for span in spans)
        ]
        end = max((span.last or dt.date.max for span in spans), default=dt.date.min)
        if recent := [day for day in outside if _date(day) > end]:
            fix = "Add a check that needs no label, such as demographic_parity"
            return _unjudged(recent, subject, "too recent for any label to be due", fix)
        adds_rows = self._history is not None or self._mode in ("append", "overwrite_partitions")
        if outside and adds_rows:
            starts = (span.first for span in spans if span.first)
            start = min(first for first in starts if first > _date(outside[-1]))
            where = f"before the window that starts on {start}"
            return _unjudged(outside, subject, where, "Publish them with an as_of of their own")
        return None


def _date(day: Tally) -> dt.date:
    return dt.date.fromisoformat(day.partitions[0])


def _unjudged(days: Sequence[Tally], subject: str, where: str, fix: str) -> str:
    rows = counted(sum(without_timeless(day)[0].rows for day in days), "row")
    return (
        f"In {rows}, {subject} is {where}, so they would be published without being judged. "
        f"{fix}, or leave them out."
    )


def _refuse_lost_days(kept: Files, days: Sequence[Tally]) -> None:
    """Rows that are about to be deleted must not vouch for new ones, nor vanish in silence."""
    new = {day.partitions[0] for day in days}
    if lost := [name for name, paths in kept.items() if not paths and name not in new]:
        raise DataError(
            f"This call would delete the published rows of {series(lost, most=5)}, which the "
            "history counts. To keep earlier days, append, or give each day a file or a partition "
            "of its own. To drop them, first delete their files from the history."
        )


@dataclass(frozen=True, eq=False, repr=False)
class _WindowWithNewRows(Window):
    """A window in which the new rows are a further stretch, so that stored rows hide nothing."""

    _new_rows: Tally = field(kw_only=True)

    @cached_property
    def _stretches(self) -> list[Stretch]:
        # New rows may be those of one segment. The others are missed only in named partitions.
        among = self._of_partition("window")
        return [*super()._stretches, Stretch(self._new_rows.partitions, self._new_rows, among)]


class _CountsWithNewRows(Counts):
    """The counts of a history that has gained some days' new rows."""

    def __init__(self, contents: Contents, as_of: AsOf, days: Sequence[Tally]) -> None:
        super().__init__(contents, as_of)
        self._days = [without_timeless(day)[0] for day in days]
        self._with_new_rows: dict[int, tuple[Window, Window]] = {}

    def _choose(self, rule: Rule) -> Tally:
        window, span = super()._choose(rule), self.days_of(rule)
        days = [day for day in self._days if span and span.overlaps(_date(day), _date(day))]
        if not (isinstance(window, Window) and days):
            return window
        new_rows = add_batches("new rows", days)
        is_judged_already = any(
            tally.partitions == tuple(day.partitions[0] for day in days)
            and sum(part.rows for part in tally._parts) == new_rows.rows
            for tally in (window, *(stretch.tally for stretch in window._stretches))
        )
        # Nor need one batch have anyone whom a check's filter keeps.
        if is_judged_already or not new_rows._cells(rule.need).people.any():
            return window
        values: Mapping[str, object] = {
            attribute.name: getattr(window, attribute.name) for attribute in fields(Window)
        }
        wider = _WindowWithNewRows(**values, _new_rows=new_rows)  # type: ignore[arg-type]
        # Checks that share a window must get one object. Keeping the window keeps its id unique.
        return self._with_new_rows.setdefault(id(window), (window, wider))[1]

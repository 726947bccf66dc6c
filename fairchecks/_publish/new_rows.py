"""Holds the rows that are about to be published to the days that are judged, and to a history."""

from __future__ import annotations

import datetime as dt
from collections.abc import Sequence
from dataclasses import replace

from fairchecks._judge.days import Counts, refuse_idle_window
from fairchecks._judge.gate import refuse_unfit
from fairchecks._publish.delta import Mode
from fairchecks._spec.rule import Rule
from fairchecks._tally.by_day import DailyCounts, with_timeless, without_timeless
from fairchecks._tally.days import ONE_DAY, AsOf
from fairchecks._tally.group_by import Key
from fairchecks._tally.history import History, as_partitions
from fairchecks._tally.tally import Tally, add_tallies
from fairchecks._util.text import counted, quote
from fairchecks.errors import DataError


class NewRows:
    """The rows of one call of `publish`. A history gains them only once they are published."""

    def __init__(
        self, rules: Sequence[Rule], as_of: AsOf, history: History | None, mode: Mode | None
    ) -> None:
        self._rules, self._as_of, self._history, self._mode = rules, as_of, history, mode
        self._partitions: list[Tally] = []
        for rule in rules if history is None else ():
            refuse_idle_window(rule)

    def counts(self, tally: Tally) -> Counts:
        """Return what to judge: the new rows, together with the history if there is one."""
        counts = (
            Counts(tally, self._as_of)
            if self._history is None
            else self._with(self._history, tally)
        )
        self._refuse_unjudged(tally, counts)
        return counts

    def add_to_history(self) -> None:
        """Save the tallies of the rows, which have been published."""
        if self._history is not None:
            self._history._save(self._partitions)

    def _with(self, history: History, tally: Tally) -> Counts:
        if not tally.rows:  # which would otherwise pass on the strength of the earlier days
            raise DataError("The table has no rows to publish. Check the job that makes it.")
        if not tally._day_keys:
            refuse_unfit(self._rules, tally)
            tally = tally._of_partition(self._as_of.day.isoformat())
        self._partitions = as_partitions(tally)
        if self._mode == "append":
            self._partitions = [
                _added(history._stored(new.partitions[0]), new) for new in self._partitions
            ]
        history._refuse_misfits(self._partitions)
        return Counts(history._contents(self._partitions), self._as_of)

    def _refuse_unjudged(self, tally: Tally, counts: Counts) -> None:
        """Refuse rows that no window reaches. A table that is replaced whole has its older days."""
        timed = [rule for rule in self._rules if rule.time]
        adds_rows = self._mode in ("append", "overwrite_partitions")
        # New rows have no labels yet, so the checks that wait for them do not decide.
        for rule in [rule for rule in timed if not rule.label_delay_days] or timed:
            daily, span = DailyCounts(tally, Key(str(rule.time), "day")), counts.days_of(rule)
            days = {dt.date.fromisoformat(day): day for day in daily.days}
            last = self._as_of.day if self._as_of.is_given else self._as_of.day + ONE_DAY
            first = (span.first if span else rule.since) if adds_rows else None
            if outside := [days[day] for day in days if day > last]:
                where, fix = f"after as_of, {self._as_of.day}", "Set as_of to their last day"
            elif outside := [days[day] for day in days if first and day < first]:
                where = f"before the window of {quote(rule.name)}, which starts on {first}"
                fix = "Publish them with an as_of of their own"
            else:
                continue
            rows = counted(sum(daily.tally(day).rows for day in outside), "row")
            raise DataError(
                f"In {rows}, {quote(rule.time)} is {where}, so they would be published without "
                f"being judged. {fix}, or leave them out."
            )


def _added(stored: Tally | None, new: Tally) -> Tally:
    """Add appended rows to those that their day has."""
    if stored is None:
        return new
    day = new.partitions[0]
    (before, timeless_before), (now, timeless_now) = map(without_timeless, (stored, new))
    total = add_tallies([before._of_partition("stored"), now._of_partition("new")])
    total = with_timeless(total, [*filter(None, [timeless_before, timeless_now])], day)
    return replace(total, _suite_name=new._suite_name)._of_partition(day)

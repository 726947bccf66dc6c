"""Splits a tally that counts by a column of times into one tally for each day."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import TypeVar

import polars as pl

from fairchecks._tally.group_by import UNREADABLE, GroupBy, Key
from fairchecks._tally.tally import Tally, add_tallies, column_names, moved_columns, narrowed

AnyTally = TypeVar("AnyTally", bound=Tally)


class DailyCounts:
    """The part of a tally that counts by one key of days.

    Attributes:
        key: That key.
        timeless: The rows whose time is missing or unreadable, if there are any. It keeps the key.
    """

    def __init__(self, tally: Tally, key: Key) -> None:
        self.key = key
        self._blank = Tally(
            {}, (), (), (), tally._literal, tally._scales, _suite_name=tally._suite_name
        )
        self._tables = {
            group_by: table for group_by, table in tally._tables.items() if key in group_by.keys
        }
        self._of_day: dict[str, dict[GroupBy, pl.DataFrame]] = {}
        timeless = {}
        for group_by, table in self._tables.items():
            days = table[group_by.key_name(key)]
            has_day = (days != UNREADABLE).fill_null(False)
            timeless[group_by] = table.filter(~has_day)
            plain = replace(group_by, keys=tuple(other for other in group_by.keys if other != key))
            dated = narrowed(plain, group_by, table).with_columns(day=days).filter(has_day)
            for (day,), cells in dated.partition_by("day", as_dict=True, include_key=False).items():
                self._of_day.setdefault(str(day), {})[plain] = cells
        has_timeless = any(table.height for table in timeless.values())
        self.timeless = replace(self._blank, _tables=timeless) if has_timeless else None

    def partitions(self) -> list[Tally]:
        """Return a tally for each day, to be saved. Rows that have no time go with the newest."""
        tallies = [*map(self.tally, self.days)]
        if tallies and self.timeless:
            newest = self.days[-1]
            tallies[-1] = with_timeless(tallies[-1], [self.timeless], newest)._of_partition(newest)
        return tallies

    @property
    def days(self) -> list[str]:
        """The days that have rows, oldest first."""
        return sorted(self._of_day)

    def tally(self, day: str) -> Tally:
        """Return one day's counts as a partition. It lacks the key, as that of any other table."""
        return replace(self._blank, _tables=self._of_day[day])._of_partition(day)


def with_timeless(tally: AnyTally, timeless: Sequence[Tally], day: str) -> AnyTally:
    """Add the rows that have no time. The key of days comes back, to tell them from the others."""
    if not timeless:
        return tally
    (key,) = timeless[0]._day_keys
    tables = {}
    for group_by, table in tally._tables.items():
        wide = group_by.with_key(key)
        columns = moved_columns(group_by, source=group_by, target=wide)
        columns[wide.key_name(key)] = pl.lit(day)
        tables[wide] = table.select(**columns).select(column_names(wide))
    # As partitions, they add up in all that they share, even if the suite changed in between.
    parts = enumerate([Tally(tables), *timeless])
    total = add_tallies([part._of_partition(str(number)) for number, part in parts])
    return replace(tally, _tables=total._tables)


def without_timeless(tally: Tally) -> tuple[Tally, Tally | None]:
    """Part the tally of one partition into the rows that have a time, and those that have none."""
    if len(tally._day_keys) != 1:
        return tally, None
    daily = DailyCounts(tally, *tally._day_keys)
    if not daily.days:
        return tally, None
    dated = replace(tally, _tables=add_tallies([*map(daily.tally, daily.days)])._tables)
    (part,) = tally._parts
    part = part._replace(rows=dated.rows, group_bys=tuple(dated._tables))
    return replace(dated, _parts=(part,)), daily.timeless

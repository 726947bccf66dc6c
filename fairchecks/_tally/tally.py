"""The tally: how many people have each combination of raw values."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any, NamedTuple

import polars as pl

from fairchecks._storage.kinds import refuse_other_kind
from fairchecks._storage.locations import (
    Name,
    locate_one,
)
from fairchecks._storage.stores import StorageOptions
from fairchecks._tally.arrays import Cells
from fairchecks._tally.group_by import Grouping, Key
from fairchecks._tally.parts import Match, Part, add_matches, add_parts
from fairchecks._tally.plan import Need
from fairchecks._tally.rolling_up import add_shared
from fairchecks._tally.stored import load_tally, save_tally, tally_from_dict, tally_to_dict
from fairchecks._tally.timeline import Timeline
from fairchecks._util.pickles import PublicMethod
from fairchecks._util.text import quote, quote_all, series
from fairchecks.errors import DataError


@dataclass(frozen=True, eq=False, repr=False)
class Tally:
    """The counts that a suite needs from a table. Get one from `Suite.tally`.

    Tallies of one suite add up with `+` or `sum`, and `Suite.evaluate` takes one in place of
    a table. Tallies of partitions add up even if the suite changed, in all that they share.
    """

    _tables: Mapping[Grouping, pl.DataFrame]
    # What a reader of files assumed, for the report.
    _notes: tuple[str, ...] = ()
    _parts: tuple[Part, ...] = ()
    _joins: tuple[Match, ...] = ()
    # Whether the reader was told that no word means a missing value.
    _literal: bool = False
    # The columns in which files had percentages (`%`), or a `number` above 1 with no such sign.
    _scales: frozenset[tuple[str, str]] = frozenset()
    # The files and tables that were read, as a report has them. A saved tally is its own source.
    _sources: tuple[Mapping[str, Any], ...] = field(default=(), kw_only=True)
    # The name of the suite that made it, or "" if that has none. Older tallies have None.
    _suite_name: str | None = field(default=None, kw_only=True)

    @property
    def _all_sources(self) -> tuple[Mapping[str, Any], ...]:
        files = dict.fromkeys(part.file for part in self._parts if part.file)
        return (*self._sources, *({"name": file} for file in files))

    @cached_property
    def rows(self) -> int:
        """The number of rows that were read."""
        return int(next(iter(self._tables.values()))["rows"].sum())

    @property
    def partitions(self) -> tuple[str, ...]:
        """The IDs of the partitions that were counted."""
        return tuple(part.partition for part in self._parts)

    def save(self, path: Name, *, storage_options: StorageOptions | None = None) -> None:
        """Write the counts to a small JSON file, whole or not at all.

        Raises:
            SpecError: If the tally has no partition, or the path is that of another kind of file.
        """
        place = locate_one(path, "The tally's path", storage_options)
        refuse_other_kind(place, "tally")
        save_tally(self, place)

    @staticmethod
    def load(path: Name, *, storage_options: StorageOptions | None = None) -> Tally:
        """Open a saved tally, by its path or URL.

        Raises:
            DataError: If the file is no tally, is damaged, or comes from a newer release.
        """
        return load_tally(Tally, path, storage_options)

    def to_dict(self) -> dict[str, Any]:
        """Return the counts as the values of JSON, for an XCom or a database."""
        return tally_to_dict(self)

    @staticmethod
    def from_dict(data: Mapping[str, Any]) -> Tally:
        """Make a tally from what `to_dict` gave.

        Raises:
            DataError: If that is no tally, was edited, or comes from a newer release.
        """
        return tally_from_dict(Tally, data, "The tally")

    def __add__(self, other: Tally) -> Tally:
        if not isinstance(other, Tally):
            return NotImplemented
        parts = add_parts(self._parts + other._parts)
        may_differ = bool(self._parts and other._parts)
        if may_differ:
            ids = [part.partition for part in parts]
            Timeline(ids).refuse_twins(ids, new=other.partitions)
        is_alike = _keys(self) == _keys(other)
        if not (is_alike or may_differ) or not (tables := add_shared(self._tables, other._tables)):
            which = "These tallies"
            if may_differ:
                which = f"The tallies of {self._parts[-1]} and {other._parts[0]}"
            raise DataError(
                f"{which} count different things, so they cannot be added. "
                "Make both with the same suite."
            )
        notes = tuple(dict.fromkeys(self._notes + other._notes))
        joins = add_matches(self._joins + other._joins)
        scales = self._scales | other._scales
        if mixed := [c for c, scale in scales if scale == "%" and (c, "number") in scales]:
            raise DataError(
                f"{quote(min(mixed))} holds percentages in one tally, but a number above 1 with "
                "no % sign in another. Set percent (--percent), and tally those tables again."
            )
        is_literal, sources = self._literal and other._literal, self._sources + other._sources
        name = self._suite_name if self._suite_name == other._suite_name else None
        return Tally(
            tables, notes, parts, joins, is_literal, scales, _sources=sources, _suite_name=name
        )

    def __radd__(self, other: int) -> Tally:
        return self if other == 0 else NotImplemented  # `sum` starts from 0

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Tally):
            return NotImplemented
        return self._tables.keys() == other._tables.keys() and all(
            table.equals(other._tables[key]) for key, table in self._tables.items()
        )

    def __repr__(self) -> str:
        return f"<Tally of {self.rows:,} rows>"

    def __reduce__(self) -> tuple[Any, ...]:
        files = [part.file for part in self._parts]
        return PublicMethod("Tally._unpickle"), (self.to_dict(), files, self._sources, {})

    @staticmethod
    def _unpickle(
        stored: Mapping[str, Any],
        files: Sequence[str | None],
        sources: tuple[Mapping[str, Any], ...],
        window: Mapping[str, Any],
    ) -> Tally:
        """Make a tally from its stored format, and from what that leaves out."""
        tally = Tally.from_dict(stored)
        parts = (part._replace(file=file) for part, file in zip(tally._parts, files, strict=True))
        tally = replace(tally, _parts=tuple(parts), _sources=sources)
        return Window.of(tally, **window) if window else tally

    def _of_partition(self, partition: str) -> Tally:
        return replace(self, _parts=(Part(partition, self.rows, tuple(self._tables)),))

    @cached_property
    def _arrays(self) -> dict[Grouping, Cells]:
        return {each: Cells(each, table, self._literal) for each, table in self._tables.items()}

    def _serves(self, need: Need) -> bool:
        return any(grouping.covers(need.grouping) for grouping in self._tables)

    def _cells(self, need: Need) -> Cells:
        needed, check = need.grouping, need.check
        serving = [grouping for grouping in self._tables if grouping.covers(needed)]
        if not serving:
            wanted = series(list(dict.fromkeys(map(_describe, needed.keys))))
            parts = [str(p) for p in self._parts if not any(g.covers(needed) for g in p.groupings)]
            lacking = "this tally lacks"
            if parts:
                lacking = f"the {'tallies' if parts[1:] else 'tally'} of {series(parts, most=5)} "
                lacking += "lack" if parts[1:] else "lacks"
            raise DataError(
                f"The check {quote(check)} needs counts by {wanted}, which {lacking}. "
                "Evaluate the table itself, or tally it again with this suite."
            )
        return self._arrays[min(serving, key=lambda grouping: len(grouping.keys))].meeting(
            need.where
        )


class Recent(NamedTuple):
    """Some of a window's newest partitions.

    Attributes:
        partitions: Their IDs, oldest first.
        tally: Their sum.
        among: The sum of them and of the earlier partitions that they should resemble.
    """

    partitions: tuple[str, ...]
    tally: Tally
    among: Tally


@dataclass(frozen=True, eq=False, repr=False)
class Window(Tally):
    """The sum of some partitions of a history, which keeps each of them for the trend."""

    # Oldest first, with None for a day that has no partition.
    _each: tuple[tuple[str, Tally | None], ...] = ()
    # The number of partitions that it holds once the history is long enough.
    _capacity: int = 0
    # The last by its ID. Where the order is in doubt, `_each` ends with the last that was saved.
    _last_id: str | None = None

    # For each part of a day, such as a region: its day, and its name within the day.
    _day_parts: Mapping[str, tuple[str, str]] = field(default_factory=dict)
    # The day of its newest rows, and their age in days, if that is too great.
    _stale: tuple[str, int] | None = None
    # The number of its days that have no rows, if its partitions have dates.
    _missing_days: int | None = None
    # The partition with no date that it should end with, if the history lacks it.
    _absent_end: str | None = None

    @classmethod
    def of(cls, total: Tally, **facts: Any) -> Window:
        """Make a window from the sum of its partitions, and the values of its further fields."""
        return cls(**{each.name: getattr(total, each.name) for each in fields(Tally)}, **facts)

    def __reduce__(self) -> tuple[Any, ...]:
        unpickle, (*arguments, _) = super().__reduce__()
        further = fields(Window)[len(fields(Tally)) :]
        return unpickle, (*arguments, {each.name: getattr(self, each.name) for each in further})

    @cached_property
    def _stretches(self) -> list[Recent]:
        """Each part of its newest day, then its newest 1, 2, 4, … periods, short of the whole."""
        held = {name: tally for name, tally in self._each if tally}
        by_period: dict[str, list[str]] = {}
        for name in held:
            by_period.setdefault(self._day_parts.get(name, (name,))[0], []).append(name)
        *earlier, newest = periods = list(by_period.values())

        def add(names: Sequence[str]) -> Tally:
            return sum((held[name] for name in names[1:]), held[names[0]])

        def beside_its_like(names: Sequence[str]) -> Recent:
            """One region need not have the groups of another, which may not have landed yet."""
            before = [name for period in earlier for name in period]
            parts = {name: self._day_parts.get(name, ("", ""))[1] for name in held}
            alike = [name for name in before if parts[name] in map(parts.get, names)]
            among = [*(alike or before), *names]
            return Recent(tuple(names), add(names), self if len(among) == len(held) else add(among))

        found = [beside_its_like([name]) for name in newest if newest[1:]]
        if self._last_id in held and self._last_id not in newest:
            found.append(Recent((self._last_id,), held[self._last_id], self))
        found += [beside_its_like(newest)] if earlier else []
        size = 1
        while 2 * size < len(periods):
            older = [name for period in periods[-2 * size : -size] for name in period]
            total = add(older) + found[-1].tally
            found.append(Recent((*older, *found[-1].partitions), total, self))
            size *= 2
        return found


def _keys(tally: Tally) -> set[Grouping]:
    """Return what a tally groups by. Releases differ in the further sums that they keep."""
    return {
        replace(grouping, terms=(), has_heaviest=False, extremes=()) for grouping in tally._tables
    }


def _describe(key: Key) -> str:
    if key.derivation == "cutoff":
        return f"{quote(key.column)} at the cutoff {key.setting:g}"
    if key.derivation == "listed":
        return f"whether {quote(key.column)} is {quote_all(key.values, last='or')}"
    if key.derivation == "position":
        return f"the ranks in {quote(key.column)}" + f" up to {key.setting:g}" * bool(key.setting)
    if key.derivation == "total":
        return f"the total of {quote_all(key.values)}"
    if key.values:
        return f"{quote(key.column)} in the bands {', '.join(key.values)}"
    if key.derivation == "bucket":
        return f"the clusters of {quote(key.column)}"
    if key.derivation == "bins":
        return f"{quote(key.column)} in {key.setting:g} bins"
    return quote(key.column) + (
        f" as {key.derivation}" if key.derivation in ("count", "weight") else ""
    )

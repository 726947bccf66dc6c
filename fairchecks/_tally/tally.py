"""The tally: how many people have each combination of raw values. Its file format is permanent."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from itertools import groupby
from typing import Any, NamedTuple

import polars as pl

from fairchecks._notes import Inconclusive
from fairchecks._storage.files import check_kind, read_stored, refuse_other_kind, write_whole
from fairchecks._storage.locations import (
    Location,
    Name,
    locate_one,
)
from fairchecks._storage.stores import StorageOptions
from fairchecks._tally.cells import SUMS, Cells, add_cells, extreme_columns, unpacked
from fairchecks._tally.group_by import HEAVIEST, RARE_MARK, UNREADABLE, Aggregate, GroupBy, Key
from fairchecks._tally.partitions import Match, Part, Timeline, add_matches, add_parts, partition_id
from fairchecks._tally.plan import Need
from fairchecks._util.pickles import PublicMethod
from fairchecks._util.text import (
    LEAST_QUOTED_PEOPLE,
    listed_words,
    match_key,
    printable,
    quote,
    quote_all,
    series,
)
from fairchecks._version import __version__
from fairchecks.errors import DataError, SpecError

Tables = Mapping[GroupBy, pl.DataFrame]


def add_tallies(tallies: Sequence[Tally]) -> Tally:
    """Add up at least one tally, in time that grows only as their cells do."""
    first = tallies[0]
    if len(tallies) == 1:
        return first
    parts = add_parts(part for tally in tallies for part in tally._parts)
    if len(named := [tally for tally in tallies if tally._parts]) > 1:
        ids = [part.partition for part in parts]
        Timeline(ids).refuse_twins(ids, new=named[-1].partitions if len(named) == 2 else None)
    scales = frozenset[tuple[str, str]]().union(*(tally._scales for tally in tallies))
    if mixed := [
        column for column, scale in scales if scale == "%" and (column, "number") in scales
    ]:
        raise DataError(
            f"{quote(min(mixed))} holds percentages in one tally, but a number above 1 with "
            "no % sign in another. Set percent (--percent), and tally those tables again."
        )
    names = {tally._suite_name for tally in tallies}
    return Tally(
        _add_tables(tallies),
        tuple(dict.fromkeys(note for tally in tallies for note in tally._notes)),
        parts,
        add_matches(match for tally in tallies for match in tally._joins),
        all(tally._literal for tally in tallies),
        scales,
        _sources=tuple(source for tally in tallies for source in tally._sources),
        _suite_name=first._suite_name if len(names) == 1 else None,
    )


def _add_tables(tallies: Sequence[Tally]) -> Tables:
    """Add up the cells. Only partitions may be of suites that differ, since suites change."""
    total: Tables = {}
    previous = None
    for group_bys, alike in groupby(tallies, key=lambda tally: tally._tables.keys()):
        run = list(alike)
        tables = {
            group_by: add_cells(group_by, [tally._tables[group_by] for tally in run])
            for group_by in group_bys
        }
        if previous is None:
            total = tables
        else:
            may_differ = bool(previous._parts and run[0]._parts)
            is_alike = _count_the_same(previous, run[0])
            if not (is_alike or may_differ) or not (total := _add_shared(total, tables)):
                which = "These tallies"
                if may_differ:
                    which = f"The tallies of {previous._parts[-1]} and {run[0]._parts[0]}"
                raise DataError(
                    f"{which} count different things, so they cannot be added. "
                    "Make both with the same suite."
                )
        previous = run[-1]
    return total


def _add_shared(one: Tables, other: Tables) -> dict[GroupBy, pl.DataFrame]:
    """Add up the widest group-bys that can be had from both."""
    sources = {
        shared: (left, right) for left in one for right in other if (shared := _shared(left, right))
    }
    return {
        shared: add_cells(
            shared, [narrowed(shared, left, one[left]), narrowed(shared, right, other[right])]
        )
        for shared, (left, right) in sources.items()
        if not any(_is_wider(other, shared) for other in sources)
    }


def _is_wider(one: GroupBy, other: GroupBy) -> bool:
    """Whether a group-by serves all that another does, and more."""
    return one.covers(other) and not other.covers(one)


def _shared(one: GroupBy, other: GroupBy) -> GroupBy | None:
    keys = tuple(key for key in one.keys if key in other.keys)
    if not keys or (one.count, one.weight) != (other.count, other.weight):
        return None
    aggregates = tuple(aggregate for aggregate in one.aggregates if aggregate in other.aggregates)
    extremes = tuple(aggregate for aggregate in one.extremes if aggregate in other.extremes)
    has_heaviest = one.has_heaviest and other.has_heaviest
    return GroupBy(keys, one.count, one.weight, aggregates, has_heaviest, extremes)


def narrowed(narrow: GroupBy, wide: GroupBy, table: pl.DataFrame) -> pl.DataFrame:
    """Take a narrower group-by's columns from a wider one's table."""
    return table.select(**moved_columns(narrow, source=wide, target=narrow))


def moved_columns(group_by: GroupBy, *, source: GroupBy, target: GroupBy) -> dict[str, pl.Expr]:
    """Read a group-by's columns from the table of one that covers it, under another's names."""
    names = zip(column_names(group_by, source), column_names(group_by, target), strict=True)
    return {new: pl.col(old) for old, new in names}


def parted(whole: GroupBy, table: pl.DataFrame, parts: Sequence[GroupBy]) -> Tables:
    """Make the cells of some group-bys from those of the one that counted for them all."""
    lists, tables = unpacked(whole, table), {}
    for part in parts:
        plain = replace(part, keys=tuple(key for key in part.keys if key not in lists))
        columns = moved_columns(plain, source=whole, target=part)
        columns |= {part.key_name(key): lists[key] for key in part.keys if key in lists}
        tables[part] = add_cells(part, [table.select(**columns).select(column_names(part))])
    return tables


def column_names(group_by: GroupBy, within: GroupBy | None = None) -> list[str]:
    """Name a group-by's columns in order: in its own table, or in that of a wider one."""
    home = within or group_by
    moments = [
        home.moment_names(aggregate, weighting)
        for aggregate in group_by.aggregates
        for weighting in group_by.weightings
    ]
    further = [*(name for pair in moments for name in pair), *extreme_columns(group_by, home)]
    return [*map(home.key_name, group_by.keys), *SUMS, *further]


FORMAT_VERSION = 4
# The first version with each derivation of a key, and each form of aggregate. Any other is newer.
_VERSIONS = {
    **dict.fromkeys(("value", "cutoff", "count", "weight", "number", "bins", "rank", "window"), 1),
    **dict.fromkeys(("plain", "absolute", "square"), 1),
    **dict.fromkeys(("listed", "bands", "day_bands", "text_bands", "bucket", "grid"), 2),
    **dict.fromkeys(("position", "total", "exposure"), 2),
    "log_loss": 3,
}


def save_tally(tally: Tally, path: Location) -> None:
    """Write a tally whole, or not at all."""
    tally = tally if tally._parts else _with_days_as_partitions(tally)
    if not tally._parts or sum(part.rows for part in tally._parts) != tally.rows:
        raise SpecError(
            "A saved tally needs a partition, so that it cannot be counted twice. "
            "Make it with suite.tally(table, partition=...)."
        )
    write_whole(path, f"{json.dumps(_tally_to_dict(tally), separators=(',', ':'))}\n".encode())


def _with_days_as_partitions(tally: Tally) -> Tally:
    """Name a tally's days as its partitions. Rows with no day go with the newest."""
    for group_by, table in tally._tables.items():
        for key in (key for key in group_by.keys if key.derivation == "day"):
            day = pl.col(group_by.key_name(key)).replace(UNREADABLE, None)
            rows = table.group_by(day=day.fill_null(day.max())).agg(pl.sum("rows")).drop_nulls()
            group_bys = tuple(tally._tables)
            parts = (
                Part(name, int(size), group_bys) for name, size in rows.sort("day").iter_rows()
            )
            return replace(tally, _parts=tuple(parts))
    return tally


def _tally_to_dict(tally: Tally) -> dict[str, Any]:
    """Return what a tally's file holds."""
    data = {
        "version": max(map(_version, tally._tables)),
        "library_version": __version__,
        "partitions": [{"partition": part.partition, "rows": part.rows} for part in tally._parts],
        "notes": list(tally._notes),
        "joins": [match._asdict() | {"columns": [*match.columns]} for match in tally._joins],
        "groupings": [_write(group_by, table) for group_by, table in tally._tables.items()],
    } | ({"literal": True} if tally._literal else {})
    data |= {"scales": sorted(map(list, tally._scales))} if tally._scales else {}
    data |= {} if tally._suite_name is None else {"suite": tally._suite_name}
    try:
        return data | {"sha256": _checksum(data)}
    except ValueError:
        raise DataError("The tally's sums are too large to save. Rescale the weights.") from None


def _version(group_by: GroupBy) -> int:
    """Return the first version whose release can read a group-by, so that older ones refuse it.

    They pass over the `heaviest` weights, the extremes and the `suite`, which does no harm.
    """
    names = [
        *(key.derivation for key in group_by.keys),
        *(aggregate.form for aggregate in group_by.aggregates),
    ]
    has_values = any(key.values for key in group_by.keys)
    return max(1 + has_values, *(_VERSIONS.get(name, FORMAT_VERSION) for name in names))


def _checksum(data: Mapping[str, Any]) -> str:
    """Hash the values and not the bytes, so that a change of layout or line ends does no harm."""
    text = json.dumps(data, sort_keys=True, separators=(",", ":"), allow_nan=False)
    return hashlib.sha256(text.encode()).hexdigest()


def _short(value: Any) -> Any:
    is_whole = isinstance(value, float) and value.is_integer() and abs(value) < 2**53
    return int(value) if is_whole else value


def _write(group_by: GroupBy, table: pl.DataFrame) -> dict[str, Any]:
    return {
        "keys": [
            {"column": key.column, "reading": key.derivation, "setting": _short(key.setting)}
            | ({"values": list(key.values)} if key.values else {})
            for key in group_by.keys
        ],
        "count": group_by.count,
        "weight": group_by.weight,
        "terms": [
            {
                name: _short(getattr(aggregate, name))
                for name in ("column", "form", "minus", "offset", "unit")
            }
            for aggregate in group_by.aggregates
        ],
        "cells": {name: [*map(_short, table[name].to_list())] for name in column_names(group_by)},
    }


def _load_tally(cls: type[Tally], path: Name, options: StorageOptions | None) -> Tally:
    """Open a tally's file, or say by its name what is wrong with it."""
    return _tally_from_dict(cls, *read_stored(path, "tally", options), origin=str(path))


def _tally_from_dict(cls: type[Tally], document: object, subject: str, origin: str = "") -> Tally:
    """Make a tally from its values. One that has an `origin`, in a file, needs partitions."""
    data = dict(check_kind(document, "tally", FORMAT_VERSION, subject))
    damaged = DataError(f"{subject} is damaged, or was edited. Tally its partition again.")
    try:
        if data.pop("sha256", None) != _checksum(data):
            raise ValueError
        tables = dict(map(_read, data["groupings"]))
        parts = add_parts(
            Part(partition_id(entry["partition"]), int(entry["rows"]), (*tables,), origin)
            for entry in data["partitions"]
        )
        joins = tuple(
            Match(tuple(entry["columns"]), *(int(entry[name]) for name in Match._fields[1:]))
            for entry in data["joins"]
        )
        notes = tuple(map(printable, data["notes"]))
        scales = frozenset((str(column), str(scale)) for column, scale in data.get("scales", ()))
        name = str(data["suite"]) if "suite" in data else None
        is_literal = data.get("literal") is True
        tally = cls(tables, notes, parts, joins, is_literal, scales, _suite_name=name)
    except (LookupError, TypeError, ValueError, AttributeError, pl.exceptions.PolarsError):
        raise damaged from None
    totals = {table["rows"].sum() for table in tables.values()}
    if len(totals) != 1 or (origin and (not parts or totals != {sum(part.rows for part in parts)})):
        raise damaged
    return tally


def _read(data: Mapping[str, Any]) -> tuple[GroupBy, pl.DataFrame]:
    keys = tuple(
        Key(
            key["column"],
            key["reading"],
            key["setting"],
            values=tuple(map(str, key.get("values", ()))),
        )
        for key in data["keys"]
    )
    aggregates = tuple(Aggregate(**aggregate) for aggregate in data["terms"])
    if keys != tuple(sorted({*keys})):
        raise ValueError
    group_by = GroupBy(keys, data["count"], data["weight"], aggregates, HEAVIEST in data["cells"])
    extremes = (
        aggregate
        for aggregate in aggregates
        if group_by.extreme_names(aggregate)[0] in data["cells"]
    )
    group_by = replace(group_by, extremes=tuple(extremes))
    names = column_names(group_by)
    columns = [pl.Series(name, data["cells"][name], pl.String) for name in names[: len(keys)]]
    columns += [
        pl.Series(name, [*map(float, data["cells"][name])], pl.Float64)
        for name in names[len(keys) :]
    ]
    return group_by, pl.DataFrame(columns)


@dataclass(frozen=True, eq=False, repr=False)
class Tally:
    """The counts that a suite needs from a table. Get one from `Suite.tally`.

    Tallies of one suite add up with `+` or `sum`, and `Suite.evaluate` takes one in place of
    a table. Tallies of partitions add up even if the suite changed, in all that they share.
    """

    _tables: Mapping[GroupBy, pl.DataFrame]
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
        """The IDs of the partitions that were counted. With `time`, those are its days."""
        parts = self._parts or _with_days_as_partitions(self)._parts
        return tuple(part.partition for part in parts)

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
        return _load_tally(Tally, path, storage_options)

    def to_dict(self) -> dict[str, Any]:
        """Return the counts as the values of JSON, for an XCom or a database."""
        return _tally_to_dict(self)

    @staticmethod
    def from_dict(data: Mapping[str, Any]) -> Tally:
        """Make a tally from what `to_dict` gave.

        Raises:
            DataError: If that is no tally, was edited, or comes from a newer release.
        """
        return _tally_from_dict(Tally, data, "The tally")

    def __add__(self, other: Tally) -> Tally:
        return add_tallies([self, other]) if isinstance(other, Tally) else NotImplemented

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

    @property
    def _day_keys(self) -> list[Key]:
        """The columns of times by whose days it counts."""
        keys = (key for group_by in self._tables for key in group_by.keys)
        return sorted({key for key in keys if key.derivation == "day"})

    def _of_partition(self, partition: str) -> Tally:
        return replace(self, _parts=(Part(partition, self.rows, tuple(self._tables)),))

    @cached_property
    def _arrays(self) -> dict[GroupBy, Cells]:
        return {
            group_by: Cells(group_by, table, self._literal)
            for group_by, table in self._tables.items()
        }

    def _serves(self, need: Need) -> bool:
        return any(group_by.covers(need.group_by) for group_by in self._tables)

    def _cells(self, need: Need) -> Cells:
        needed, check = need.group_by, need.check
        serving = [group_by for group_by in self._tables if group_by.covers(needed)]
        if not serving:
            wanted = series(list(dict.fromkeys(map(_describe, needed.keys))))
            parts = [
                str(part)
                for part in self._parts
                if not any(group_by.covers(needed) for group_by in part.group_bys)
            ]
            lacking = "this tally lacks"
            if parts:
                lacking = f"the {'tallies' if parts[1:] else 'tally'} of {series(parts, most=5)} "
                lacking += "lack" if parts[1:] else "lacks"
            raise DataError(
                f"The check {quote(check)} needs counts by {wanted}, which {lacking}. "
                "Evaluate the table itself, or tally it again with this suite."
            )
        return self._arrays[min(serving, key=lambda group_by: len(group_by.keys))].meeting(
            need.where
        )


class Stretch(NamedTuple):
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
        return cls(
            **{attribute.name: getattr(total, attribute.name) for attribute in fields(Tally)},
            **facts,
        )

    def __reduce__(self) -> tuple[Any, ...]:
        unpickle, (*arguments, _) = super().__reduce__()
        further = fields(Window)[len(fields(Tally)) :]
        return unpickle, (
            *arguments,
            {attribute.name: getattr(self, attribute.name) for attribute in further},
        )

    @cached_property
    def _stretches(self) -> list[Stretch]:
        """Each part of its newest day, then its newest 1, 2, 4, … periods, short of the whole."""
        tallies = {name: tally for name, tally in self._each if tally}
        by_period: dict[str, list[str]] = {}
        for name in tallies:
            by_period.setdefault(self._day_parts.get(name, (name,))[0], []).append(name)
        *earlier, newest = periods = list(by_period.values())

        def add(names: Sequence[str]) -> Tally:
            return add_tallies([tallies[name] for name in names])

        def beside_its_like(names: Sequence[str]) -> Stretch:
            """One region need not have the groups of another, which may not have landed yet."""
            before = [name for period in earlier for name in period]
            parts = {name: self._day_parts.get(name, ("", ""))[1] for name in tallies}
            alike = [name for name in before if parts[name] in map(parts.get, names)]
            among = [*(alike or before), *names]
            return Stretch(
                tuple(names), add(names), self if len(among) == len(tallies) else add(among)
            )

        stretches = [beside_its_like([name]) for name in newest if newest[1:]]
        if self._last_id in tallies and self._last_id not in newest:
            stretches.append(Stretch((self._last_id,), tallies[self._last_id], self))
        stretches += [beside_its_like(newest)] if earlier else []
        size = 1
        while 2 * size < len(periods):
            older = [name for period in periods[-2 * size : -size] for name in period]
            total = add(older) + stretches[-1].tally
            stretches.append(Stretch((*older, *stretches[-1].partitions), total, self))
            size *= 2
        return stretches


@dataclass(frozen=True, eq=False, repr=False)
class EmptyWindow(Tally):
    """A window that has no day to judge. It may hold the rows that have no time."""

    _why: Inconclusive = field(kw_only=True)


def _count_the_same(one: Tally, other: Tally) -> bool:
    """Whether one suite could have made both. Releases differ in how many filters share a table."""
    wholes, parts = sorted((_keys(one), _keys(other)), key=len)
    if wholes == parts:
        return True
    parts_of = {whole: [*filter(whole.covers, parts)] for whole in wholes}
    has_each_part = set().union(*parts_of.values()) == parts
    return has_each_part and all(
        {key for part in own for key in part.keys} == set(whole.keys)
        for whole, own in parts_of.items()
    )


def _keys(tally: Tally) -> set[GroupBy]:
    """Return what a tally groups by. Releases differ in the further sums that they keep."""
    return {
        replace(group_by, aggregates=(), has_heaviest=False, extremes=())
        for group_by in tally._tables
    }


def _describe(key: Key) -> str:
    if key.derivation == "cutoff":
        return f"{quote(key.column)} at the cutoff {key.setting:g}"
    if key.derivation == "listed":
        return f"whether {quote(key.column)} is {quote_all(key.values, last='or')}"
    if key.derivation == "position":
        return f"the ranks in {quote(key.column)}" + f" up to {key.setting:g}" * bool(key.setting)
    if key.derivation == "day":
        return f"the days of {quote(key.column)}"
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


def without_rare_texts(
    group_by: GroupBy, table: pl.DataFrame, filtered: frozenset[Key]
) -> pl.DataFrame:
    """Replace each such text with a mark, under which its people are still counted."""
    replaced = []
    for key in filtered.intersection(group_by.keys):
        name = group_by.key_name(key)
        sizes = table.group_by(name).agg(pl.sum("people")).drop_nulls()
        rare = sizes.filter(pl.col("people") < LEAST_QUOTED_PEOPLE)[name]
        if marks := _marks(key, rare.to_list()):
            replaced.append(table[name].replace(marks))
    return add_cells(group_by, [table.with_columns(replaced)]) if replaced else table


def _marks(key: Key, texts: Sequence[str]) -> dict[str, str]:
    """Return what takes each text's place, unless it tells no more than the suite does."""
    if key.derivation != "listed":
        return {text: UNREADABLE for text in texts if text.startswith(UNREADABLE)}
    spelt = {match_key(value.removesuffix(".")) for value in key.values}
    words = listed_words(key.values)
    return {
        text: values[0] + RARE_MARK
        for text in texts
        if match_key(text.removesuffix(".")) not in spelt and (values := words.typos_of(text))
    }

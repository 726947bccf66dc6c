"""The plan: the fewest group-bys that serve a suite, and which table gives each column."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from fairchecks._tally.days import Period
from fairchecks._tally.group_by import Aggregate, Condition, GroupBy, Key
from fairchecks._util.text import counted, did_you_mean, quote, quote_all, series
from fairchecks.errors import DataError

# One crossed group-by beats several while its cells are few, but they multiply with each column.
_MOST_CROSSED = 3
# Each filter's key adds a column to every cell, and some cells. So one table has only so many.
_MOST_FILTERS = 16

MedianRange = tuple[float, float]


class Need(NamedTuple):
    """What one check needs counted.

    Attributes:
        check: The check's name.
        group_by: The group-by that serves it.
        columns: Each column that it reads, with the option that names it.
        split_by: The columns of its groups, strata and segments.
        spare_aggregates: Aggregates that are counted too, though a tally without them still serves.
        extremes: The aggregates whose least and greatest values are kept, likewise.
        named: The values that it names, each with its column.
        is_alone: Whether its cells are too many to cross with another check's.
        needs_rows: Whether its cells are as good as rows.
        where: The conditions that its cells must meet.
        time: The column by whose days a table is counted too. One day's tally lacks that key.
    """

    check: str
    group_by: GroupBy
    columns: Mapping[str, str]
    split_by: frozenset[str]
    spare_aggregates: tuple[Aggregate, ...]
    extremes: tuple[Aggregate, ...]
    named: frozenset[tuple[str, str]]
    is_alone: bool
    needs_rows: bool
    where: tuple[Condition, ...]
    time: str | None = None

    @property
    def needs_median(self) -> bool:
        """Whether it takes a first pass, so that counts of different tables do not add up."""
        return any(key.derivation == "window" for key in self.group_by.keys)


@dataclass(frozen=True)
class Plan:
    """What to count.

    Attributes:
        group_bys: The group-bys.
        columns: Each column that they read, with the option that names it.
        row_check: The name of a check whose cells are as good as rows, if there is one.
        spare: Group-bys that a tally may lack, where counting them would be a `DataError`.
        named: The values that the suite names, each with its column. None is a null word there.
        is_first_pass: Whether it only finds what another plan needs, such as medians.
        filters: For each key that takes a median, the conditions on the rows that it is of.
        filtered: The keys that only filters read.
        together: Group-bys that differ in their filters, under one that counts for them all.
        period: The days that must be read, if the rows of others may be skipped.
        memo: What an engine remembers from one batch or file of a run to the next.
    """

    group_bys: tuple[GroupBy, ...]
    columns: dict[str, str]
    row_check: str | None = None
    spare: frozenset[GroupBy] = frozenset()
    named: frozenset[tuple[str, str]] = frozenset()
    is_first_pass: bool = False
    filters: Mapping[Key, tuple[Condition, ...]] = field(default_factory=dict)
    filtered: frozenset[Key] = frozenset()
    together: Mapping[GroupBy, tuple[GroupBy, ...]] = field(default_factory=dict)
    period: Period | None = None
    memo: dict[object, Any] = field(default_factory=dict, compare=False)

    @property
    def numeric(self) -> set[str]:
        """The columns that must hold numbers."""
        keys = [key for group_by in self.group_bys for key in group_by.keys]
        return {key.column for key in keys if key.reads_number}

    @property
    def dated(self) -> set[str]:
        """The columns that must hold dates or times."""
        keys = [key for group_by in self.group_bys for key in group_by.keys]
        return {key.column for key in keys if key.derivation in ("day", "day_bands")}

    @property
    def clusters(self) -> set[str]:
        """The columns that hold the identifiers of clusters."""
        keys = [key for group_by in self.group_bys for key in group_by.keys]
        return {key.column for key in keys if key.derivation == "bucket"}

    @property
    def labels(self) -> frozenset[str]:
        """The columns in which a yes or a no is a number too."""
        return frozenset(column for column, role in self.columns.items() if role == "label")

    def refuse_rows(self) -> None:
        """Refuse to bring rows out of an engine that is only asked for counts."""
        if self.row_check:
            raise DataError(
                f"The check {quote(self.row_check)} matches people one by one, so it needs rows, "
                "and this engine sends back only counts. Load a sample into Polars, and run that "
                "check in a suite of its own."
            )

    @property
    def windows(self) -> tuple[GroupBy, ...]:
        """The histograms that must be counted first, each to find a median."""
        wanted = (
            self._finder(group_by, key) for group_by in self.group_bys for key in group_by.keys
        )
        return tuple(dict.fromkeys(finder for finder in wanted if finder))

    def first_pass(self) -> Plan:
        """Return the plan that counts those histograms."""
        used = {key.column for group_by in self.windows for key in group_by.keys}
        return Plan(
            self.windows,
            {column: role for column, role in self.columns.items() if column in used},
            is_first_pass=True,
        )

    def with_windows(self, find: Callable[[GroupBy, tuple[Condition, ...]], MedianRange]) -> Plan:
        """Return the plan for the second pass. `find` takes a histogram and a filter."""

        def fill(group_by: GroupBy, key: Key) -> Key:
            finder = self._finder(group_by, key)
            return replace(key, window=find(finder, self.filters[key])) if finder else key

        filled = (
            replace(group_by, keys=tuple(fill(group_by, key) for key in group_by.keys))
            for group_by in self.group_bys
        )
        return replace(self, group_bys=tuple(filled))

    def for_engine(self) -> Plan:
        """Return the plan in which the group-bys that are counted together are one."""
        required = set(self.group_bys) - self.spare
        together = {whole: parts for whole, parts in self.together.items() if {*parts} <= required}
        wholes = {part: whole for whole, parts in together.items() for part in parts}
        group_bys = dict.fromkeys(wholes.get(group_by, group_by) for group_by in self.group_bys)
        return replace(self, group_bys=tuple(group_bys), together=together)

    def _finder(self, group_by: GroupBy, key: Key) -> GroupBy | None:
        if key.derivation != "window":
            return None
        keys = {other for other in group_by.keys if other.derivation in ("count", "weight")}
        keys |= {Key(key.column, "rank"), Key(key.column, "number")}
        keys |= {condition.key for condition in self.filters[key]}
        return GroupBy(tuple(sorted(keys)), group_by.count, group_by.weight)


def make_plan(needs: Iterable[Need]) -> Plan:
    """Merge the checks' group-bys. Their order does not change the result."""
    columns: dict[str, str] = {}
    families: dict[object, dict[frozenset[str], list[GroupBy]]] = {}
    row_check, named = None, frozenset[tuple[str, str]]()
    needs = list(needs)
    filters: dict[Key, tuple[Condition, ...]] = {}
    are_filters_few = (
        len({condition.key.column for need in needs for condition in need.where}) <= _MOST_CROSSED
    )
    for need in needs:
        columns |= {column: role for column, role in need.columns.items() if column not in columns}
        named |= need.named
        wanted = replace(
            need.group_by, aggregates=(*need.group_by.aggregates, *need.spare_aggregates)
        )
        wanted = replace(wanted, has_heaviest=bool(wanted.weight), extremes=need.extremes)
        if need.time:
            wanted = wanted.with_key(Key(need.time, "day"))
            columns.setdefault(need.time, "time")
        # Keys with many values stay apart from the others, whose cells they would multiply.
        fine = tuple(key for key in wanted.keys if key.derivation in ("rank", "window", "bucket"))
        filters |= {key: need.where for key in fine if key.derivation == "window"}
        filtered = () if are_filters_few else tuple(condition.key for condition in need.where)
        family = (
            wanted if need.is_alone else (wanted.count, wanted.weight, fine, filtered, need.time)
        )
        families.setdefault(family, {}).setdefault(need.split_by, []).append(wanted)
        row_check = need.check if need.needs_rows else row_check
    split_by = {column for need in needs for column in need.split_by}
    keys = {condition.key for need in needs for condition in need.where}
    crossed = [
        _few_filters(alike, keys) for family in families.values() for alike in _cross(family)
    ]
    group_bys = {group_by for parts in crossed for group_by in parts}
    return Plan(
        tuple(sorted(group_bys, key=repr)),
        columns,
        row_check,
        named=named,
        filters=filters,
        filtered=frozenset(key for key in keys if key.column not in split_by),
        together={_packed(_union(parts)): tuple(parts) for parts in crossed if parts[1:]},
    )


def _cross(by_columns: dict[frozenset[str], list[GroupBy]]) -> list[list[GroupBy]]:
    if len(frozenset().union(*by_columns)) <= _MOST_CROSSED:
        return [[group_by for alike in by_columns.values() for group_by in alike]]
    widest: dict[frozenset[str], list[GroupBy]] = {}
    for by in sorted(by_columns, key=lambda by: (-len(by), sorted(by))):
        home = next((other for other in widest if by <= other), by)
        widest.setdefault(home, []).extend(by_columns[by])
    return list(widest.values())


def _few_filters(alike: list[GroupBy], filters: set[Key]) -> list[GroupBy]:
    """Merge group-bys into as few as it takes for each to have few of the filters' keys."""
    by_filters: dict[tuple[Key, ...], list[GroupBy]] = {}
    for group_by in alike:
        own = tuple(key for key in group_by.keys if key in filters)
        by_filters.setdefault(own, []).append(group_by)
    parts: list[list[GroupBy]] = []
    held: set[Key] = set()
    for own in sorted(by_filters):
        if not parts or len(held.union(own)) > _MOST_FILTERS:
            parts.append([])
            held.clear()
        parts[-1] += by_filters[own]
        held.update(own)
    return [*map(_union, parts)]


def _packed(group_by: GroupBy) -> GroupBy:
    """Put one key in place of all the lists of each column."""
    keys = [key for key in group_by.keys if key.derivation != "listed"]
    listed = (key for key in group_by.keys if key.derivation == "listed")
    for column, of_column in itertools.groupby(listed, key=lambda key: key.column):
        packs = tuple(of_column)
        values = tuple(value for key in packs for value in key.values)
        keys.append(Key(column, "listed", values=values, packs=packs))
    return replace(group_by, keys=tuple(sorted(keys)))


def _union(alike: list[GroupBy]) -> GroupBy:
    keys = sorted({key for group_by in alike for key in group_by.keys})
    aggregates = sorted({aggregate for group_by in alike for aggregate in group_by.aggregates})
    extremes = sorted({aggregate for group_by in alike for aggregate in group_by.extremes})
    return replace(
        alike[0], keys=tuple(keys), aggregates=tuple(aggregates), extremes=tuple(extremes)
    )


class Link(NamedTuple):
    """A table to join to the predictions."""

    table: Any
    keys: tuple[str, ...]
    many_to_one: bool


def with_keys(plan: Plan, links: Sequence[Link]) -> Plan:
    """Return the plan that reads the keys too."""
    keys = {key: "on" for link in links for key in link.keys}
    return replace(plan, columns=keys | plan.columns)


def table_name(table_index: int) -> str:
    """Name a table by its place."""
    return f"joined table {table_index}" if table_index else "the table of predictions"


def assign(plan: Plan, links: Sequence[Link], names: Sequence[Collection[str]]) -> list[list[str]]:
    """Return the columns to take from each table, whose own columns are in `names`.

    A key comes from the first table that has it, so one table can lead to the next.
    """
    for table_index, link in enumerate(links, 1):
        before = [name for table_columns in names[:table_index] for name in table_columns]
        for key, (place, available) in itertools.product(
            link.keys, [(0, before), (table_index, names[table_index])]
        ):
            if key not in available:
                hint = did_you_mean(key, available) or " A key has the same name in every table."
                raise DataError(
                    f"There is no column {quote(key)} (set in on) in {table_name(place)}.{hint}"
                )
    keys = {key for link in links for key in link.keys}
    taken: list[list[str]] = [[] for _ in names]
    for column, option in with_keys(plan, links).columns.items():
        holders = [index for index, table_columns in enumerate(names) if column in table_columns]
        if not holders:
            hint = did_you_mean(column, [name for table_columns in names for name in table_columns])
            raise DataError(f"No table of the join has {quote(column)} (set in {option}).{hint}")
        if len(holders) > 1 and column not in keys:
            raise DataError(
                f"The column {quote(column)} (set in {option}) is in "
                f"{series([*map(table_name, holders)])}. Rename or drop all but one."
            )
        taken[holders[0]].append(column)
    return taken


def wanted(links: Sequence[Link], taken: Sequence[list[str]], table_index: int) -> dict[str, str]:
    """Return the columns to read of a table: those that are taken from it, and its own key."""
    return dict.fromkeys(
        [*taken[table_index], *(links[table_index - 1].keys if table_index else ())], "on"
    )


def refuse_repeats(table_index: int, keys: Sequence[str], repeated: int) -> None:
    """Refuse a table in which some keys stand more than once. No key is shown."""
    if not repeated:
        return
    fix = (
        "Keep one row for each key, or add a column to on."
        if table_index
        else "Keep one row for each key, add a column to on, or set many_to_one (--many-to-one) "
        "if one key has several predictions."
    )
    raise DataError(
        f"In {table_name(table_index)}, {counted(repeated, 'key')} of {quote_all(keys)} "
        f"{'stands' if repeated == 1 else 'stand'} in several rows. {fix}"
    )

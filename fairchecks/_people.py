"""The people in a table: what each cell means, and which cells make up each group.

A cell is all the rows that share their values in the columns that a check reads. `_judge/` fills
these records in, and the metrics read them.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Protocol, Self

import numpy as np

from fairchecks._notes import Inconclusive, Note
from fairchecks._stats.design import INDEPENDENT, Clustered, Design, Weighted
from fairchecks._tally.group_by import BUCKETS
from fairchecks._util.arrays import Flags, Floats, Indices, sum_by, with_rest
from fairchecks._util.text import as_number, group_key, is_unknown_word

if TYPE_CHECKING:
    from fairchecks._tally.cells import Cells

# One value for each group column, with None where it is missing.
GroupId = tuple[str | None, ...]
# The same with the columns' names, as a report has it.
Group = Mapping[str, str | None]
Pool = Literal["rest", "overall"]

UNKNOWN, NO, YES = -1, 0, 1
# The heaviest rows of so many groups and strata stand for those of all.
_MOST_HEAVY_ROWS = 16


class Subgroup(tuple[str | None, ...]):
    """A group by the values of only some of the group columns. With none, it is everyone."""

    columns: tuple[str, ...]

    def __new__(cls, group: Group) -> Self:
        subgroup = super().__new__(cls, group.values())
        subgroup.columns = tuple(group)
        return subgroup


def as_mapping(columns: Sequence[str], group: GroupId) -> dict[str, str | None]:
    """Return a group as a report has it: each value under its column."""
    return dict(zip(group.columns if isinstance(group, Subgroup) else columns, group, strict=True))


@dataclass(frozen=True, slots=True)
class Exclusion:
    """People who were left out on request.

    Attributes:
        group: Their group.
        reason: The option that left them out.
        people: How many they are, or None if that is hidden.
        segment: Their segment, in a check with `per`.
    """

    group: Group
    reason: str
    people: int | None
    segment: Group | None = None


@dataclass(frozen=True)
class Groups:
    """A table's groups, strata or segments, in sorted order with missing values last.

    Attributes:
        ids: The groups.
        of_cell: For each cell, the position of its group.
        exact: Whether spellings were kept apart.
    """

    ids: list[GroupId]
    of_cell: Indices
    exact: bool

    def are_known(self, named: Sequence[tuple[str, ...]]) -> Flags:
        """Say which groups have no missing value and no word for unknown, or are `named`."""
        if not (unknown := self._unknown_values):
            return np.ones(len(self.ids), np.bool_)
        named_ids = {group for group in map(self.find, named) if group}
        is_known = [unknown.isdisjoint(group) or group in named_ids for group in self.ids]
        return np.array(is_known, np.bool_)

    @cached_property
    def _unknown_values(self) -> set[str | None]:
        values = {value for group in self.ids for value in group}
        return {value for value in values if value is None or is_unknown_word(value)}

    def find(self, wanted: tuple[str, ...]) -> GroupId | None:
        """Find the group that a suite names, however the table spells it."""
        group = tuple(self._find_value(column, text) for column, text in enumerate(wanted))
        return group if None not in group and group in self.ids else None

    def _find_value(self, column: int, text: str) -> str | None:
        values = {value for group in self.ids if (value := group[column]) is not None}
        if text in values:
            return text
        key = group_key(text, exact=self.exact)
        alike = [value for value in values if group_key(value, exact=self.exact) == key]
        if not alike and as_number(text) is not None:  # a column of numbers spells 1.0 as 1
            alike = list(values & {group_key(text, exact=False)})
        if not alike and values <= {"0", "1"}:  # SQLite stores booleans as numbers
            alike = list(values & {{"true": "1", "false": "0"}.get(text)})
        return alike[0] if len(alike) == 1 else None


class Scope(NamedTuple):
    """Which rows are being judged: by default a whole table, or else a part of a window.

    A stretch is a window's newest 1, 2, 4, … days or partitions.

    Attributes:
        is_partial: Whether the rows are a part of a window, and so may lack a value by chance.
        stretches: The number of stretches, the whole window included, that share the chance of a
            false failure.
        fault_tail: In a stretch, how rare a fault must be by chance for it to block.
        too_small: In a stretch, the segments' groups that the whole window left out for their
            size, each with the option that did it.
        min_subgroup_size: In a stretch, the size of subgroup that matches the window's.
        ignores_labels: Whether the labels are left unread, because they may not have come yet.
    """

    is_partial: bool = False
    stretches: int = 1
    fault_tail: float | None = None
    too_small: Mapping[tuple[GroupId, GroupId], str] | None = None
    min_subgroup_size: int | None = None
    ignores_labels: bool = False

    @property
    def is_stretch(self) -> bool:
        """Whether the rows are a window's newest, which block only for what is beyond doubt."""
        return self.fault_tail is not None


WHOLE_TABLE, ONE_PARTITION = Scope(), Scope(is_partial=True)


class HeavyRows(NamedTuple):
    """The heaviest row of each group in each stratum and segment.

    Attributes:
        segment: The position of each one's segment.
        group: The position of its group.
        sizes: How many times the mean weight it has, and the share of all weight in such rows.
    """

    segment: Indices
    group: Indices
    sizes: Floats

    def among(self, segment: Indices, group: Indices) -> Floats:
        """Return the largest sizes in some cells' groups, which are of one segment."""
        sizes = self.sizes[np.isin(self.segment, segment[:1]) & np.isin(self.group, group)]
        return sizes[np.argsort(-sizes[:, 0])[:_MOST_HEAVY_ROWS]]


@dataclass
class Table:
    """A tally's cells with the meanings that one check gives them.

    Each array has an entry for each cell.

    Attributes:
        cells: The counts.
        scope: Which rows they are.
        groups: The groups. Where those overlap: everyone, apart from people with no group.
        strata: The strata of `within`.
        segments: The segments of `per`.
        is_complete: Whether none of the values that the check reads is missing.
        buckets: The bucket of the rows' clusters, if they come in clusters.
        is_weighted: Whether people count by weights, so that sums need not be whole numbers.
        outcomes: By role (`label`, `decision`, `counterfactual`): NO, YES or a class's position,
            or else UNKNOWN.
        classes: The classes to check, by position. None stands for a yes or no.
        notes: How values were read.
        heavy_rows: The groups' heaviest rows, where the bounds allow for those.
        attributes: In a search of subgroups, the groups of each column.
        areas: The areas that probabilities came from.
        fault: What keeps every segment from passing, if anything does.
    """

    cells: Cells
    scope: Scope
    groups: Groups
    strata: Groups
    segments: Groups
    is_complete: Flags
    buckets: Indices | None
    is_weighted: bool
    outcomes: dict[str, Indices] = field(default_factory=dict)
    classes: dict[int, str | None] = field(default_factory=lambda: {YES: None})
    notes: list[Note] = field(default_factory=list)
    heavy_rows: HeavyRows | None = None
    attributes: Sequence[Groups] = ()
    areas: Indices | None = None
    fault: Inconclusive | None = None

    @property
    def headcount(self) -> float:
        """The people of the whole table, before any filter."""
        return float((self.cells.unfiltered or self.cells).people.sum())


@dataclass(frozen=True, eq=False)
class Members:
    """Some cells of a table, sorted into groups.

    Attributes:
        cells: The cells' positions in the table.
        group: For each of them, its group's position.
        groups: The number of groups.
        memo: What a metric has worked out for them, for other metrics and classes to use.
    """

    cells: Indices
    group: Indices
    groups: int
    memo: dict[str, Any] = field(default_factory=dict, init=False, repr=False)

    @classmethod
    def pooled(cls, cells: Indices) -> Self:
        """Put some cells into one group."""
        return cls(cells, np.zeros_like(cells), 1)

    def total(self, values: Floats) -> Floats:
        """Sum, for each group, values that are given for each of these cells."""
        return np.bincount(self.group, values, self.groups).astype(np.float64, copy=False)

    def sums(self, amounts: Sequence[Floats], buckets: Indices | None) -> Floats:
        """Sum several amounts. The axes are the group, the bucket (if any) and the amount."""
        if buckets is None:
            return np.array([self.total(amount) for amount in amounts]).T
        slots = self.group * BUCKETS + buckets[self.cells]
        totals = [sum_by(slots, amount, self.groups * BUCKETS) for amount in amounts]
        return np.column_stack(totals).reshape(self.groups, BUCKETS, len(amounts))

    def split(self, codes: Indices) -> Iterator[tuple[int, Members]]:
        """Divide the cells by a code that is given for every cell of the table."""
        order = np.argsort(codes[self.cells], kind="stable")
        distinct_codes, starts = np.unique(codes[self.cells][order], return_index=True)
        for code, part in zip(distinct_codes.tolist(), np.split(order, starts[1:]), strict=False):
            yield code, Members(self.cells[part], self.group[part], self.groups)


class Overlap(Protocol):
    """Groups that share people. Each cell is added to every group that it belongs to."""

    def sums(self, cells: Indices, amounts: Sequence[Floats], buckets: Indices | None) -> Floats:
        """Sum some cells' amounts as `Members.sums` does, with a last row for everyone."""


class Columns(NamedTuple):
    """What a check tells its metric. A column that it does not read is "".

    Attributes:
        by: The group columns.
        score: The column of scores.
        label: The column of labels, where they are a yes or no.
        target: The column of labels, where they are numbers.
        features: The columns of features.
        settings: The metric's own options.
        is_ratio: Whether gaps are ratios.
        where: The words of the conditions on its rows.
        top: The last rank that is shown, if there is one.
    """

    by: tuple[str, ...]
    score: str
    label: str
    target: str
    features: tuple[str, ...]
    settings: Mapping[str, Any]
    is_ratio: bool
    where: tuple[str, ...]
    top: int | None


def _count_members(cells: Cells, members: Members) -> Floats:
    return members.total(cells.people[members.cells])


@dataclass(frozen=True)
class People:
    """The people of one segment: the groups that a metric is estimated for, and who is left out.

    A metric has an estimate for each side of a comparison. The sides are the groups and then,
    if there is a `pool`, the people whom each group is compared with.

    Attributes:
        table: The whole table.
        columns: What the check reads.
        groups: The groups that are compared.
        members: Their cells, apart from those with a missing value. Groups that overlap are one
            group here.
        segment_cells: All the cells of the segment, compared or not.
        segment: The segment's values, or None where the check has no segments.
        pool: Whether each group is compared with the `rest`, or with everyone (`overall`).
        positive: The outcome that counts as positive.
        overlap: How the members make up the groups, where those share people.
        listed: The position of each group that the metric lists.
        excluded: Those who were left out.
        present: Every group of the segment, compared or not.
        small_groups: The groups that `min_group_share` left out.
        fault: What makes overlapping groups unfit to judge, if anything.
        remarks: What a message must say of them.
    """

    table: Table
    columns: Columns
    groups: Sequence[GroupId]
    members: Members
    segment_cells: Indices
    segment: Group | None = None
    pool: Pool | None = None
    positive: int = YES
    overlap: Overlap | None = None
    listed: tuple[int, ...] = ()
    excluded: tuple[Exclusion, ...] = ()
    present: Sequence[GroupId] = ()
    small_groups: People | None = None
    fault: Inconclusive | None = None
    remarks: tuple[Note, ...] = ()

    @classmethod
    def everyone_in(cls, table: Table, columns: Columns, cells: Indices) -> People:
        """Return some cells of a table as one group."""
        return cls(table, columns, [()], Members.pooled(cells), cells)

    @property
    def cells(self) -> Cells:
        """The counts of the whole table."""
        return self.table.cells

    @property
    def headcount(self) -> int:
        """The number of people in the segment, compared or not."""
        return int(self.cells.people[self.segment_cells].sum())

    @cached_property
    def sizes(self) -> Floats:
        """The number of people who are counted in each group."""
        return self._headcounts.round()

    @cached_property
    def is_counted(self) -> Flags:
        """Which groups have anyone left who has no missing value, and has some weight."""
        cells = self.cells
        return (self.by_group(cells.weight) if cells.is_weighted else self._headcounts) > 0

    @cached_property
    def _headcounts(self) -> Floats:
        if self.overlap:
            return self.by_group(self.cells.people)
        return self.cells.shared(_count_members, self.members)  # once for all classes

    @cached_property
    def strata(self) -> list[tuple[int, Members]]:
        """The members in each stratum of `within`, with the stratum's position."""
        return list(self.members.split(self.table.strata.of_cell))

    @cached_property
    def design(self) -> Design:
        """How the rows were drawn."""
        table, heavy_rows = self.table, None
        if table.heavy_rows:
            cells = self.members.cells
            heavy_rows = table.heavy_rows.among(
                table.segments.of_cell[cells], table.groups.of_cell[cells]
            )
        rows = Weighted(heavy_rows) if table.is_weighted else INDEPENDENT
        return rows if table.buckets is None else Clustered(rows)

    def with_members(self, members: Members) -> People:
        """Return a part of the same groups, such as a stratum, under the same design."""
        part = replace(self, members=members)
        vars(part)["design"] = self.design
        return part

    def position(self, wanted: tuple[str, ...]) -> int | None:
        """Find a group that a suite names among those that are compared."""
        group = wanted if self.overlap else self.table.groups.find(wanted)
        return self.groups.index(group) if group is not None and group in self.groups else None

    def named(self, group: int) -> dict[str, str | None]:
        """Return a group as a report's tables have it."""
        return as_mapping(self.columns.by, self.groups[group])

    def outcome(self, role: str) -> Indices:
        """Return the label, the decision or the counterfactual of each member's cell."""
        return self.table.outcomes[role][self.members.cells]

    def is_positive(self, role: str) -> Flags:
        """Say in which of the members' cells that outcome is positive."""
        return np.equal(self.outcome(role), self.positive)

    def merge(self, *amounts: Floats) -> Floats:
        """Sum amounts that are given for each member's cell.

        The result has an array for each amount, with an entry for each side. Where rows come in
        clusters, that entry is a row of sums, one for each bucket.
        """
        sums = self.with_pools(self._group_sums(amounts, self.table.buckets))
        return sums.transpose(-1, *range(sums.ndim - 1))

    def with_pools(self, sums: Floats) -> Floats:
        """Add, after the groups' rows of sums, those of the pools that they are compared with."""
        if self.overlap:
            groups, everyone = sums[:-1], sums[-1]
            rest = everyone - groups
            # What rounding leaves of a sum must not pass for someone.
            return np.concatenate([groups, rest * (abs(rest) > 1e-12 * abs(everyone))])
        if self.pool == "overall":
            return np.concatenate([sums, np.broadcast_to(sums.sum(axis=0), sums.shape)])
        return with_rest(sums) if self.pool else sums

    def _group_sums(self, amounts: Sequence[Floats], buckets: Indices | None) -> Floats:
        if self.overlap:
            return self.overlap.sums(self.members.cells, amounts, buckets)
        return self.members.sums(amounts, buckets)

    def by_group(self, values: Floats) -> Floats:
        """Sum, for each group, values that are given for every cell of the table."""
        if self.overlap:
            return self._group_sums([values[self.members.cells]], None)[:-1, 0]
        return self.members.total(values[self.members.cells])

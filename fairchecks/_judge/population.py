"""Who is compared in one segment of a table, and who is left out."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fairchecks._judge.groups import identity
from fairchecks._judge.subgroups import Subgroups
from fairchecks._judge.table import Table
from fairchecks._metrics.sample import GroupId, Members, Overlap, named
from fairchecks._notes import Inconclusive, Note
from fairchecks._records import Exclusion, Group
from fairchecks._spec.rule import Rule, as_written
from fairchecks._util.arrays import Flags, Floats, Indices, distinct


@dataclass(frozen=True)
class Population:
    """The people of one segment, as one check sees them.

    Attributes:
        table: The whole table.
        segment: The segment's values, or None where the check has no segments.
        ids: The groups that are compared.
        members: Their cells, apart from those with missing values.
        present: Every group of the segment, compared or not.
        small: The groups that `min_group_share` left out, and their cells.
        cells: All the cells of the segment.
        excluded: Those who were left out.
        listed: The position among `ids` of each group that the metric lists.
        overlap: How the members make up the groups, where those share people.
        fault: What then makes them unfit to judge, if anything.
        remarks: What a message must say of them.
    """

    table: Table
    segment: Group | None
    ids: list[GroupId]
    members: Members
    present: list[GroupId]
    small: tuple[list[GroupId], Members]
    cells: Indices
    excluded: tuple[Exclusion, ...]
    listed: tuple[int, ...] = ()
    overlap: Overlap | None = None
    fault: Inconclusive | None = None
    remarks: tuple[Note, ...] = ()

    @property
    def everyone(self) -> int:
        """The number of people in the segment."""
        return int(self.table.cells.people[self.cells].sum())

    @cached_property
    def strata(self) -> list[tuple[int, Members]]:
        """The members in each stratum of `within`, with the stratum's position."""
        return list(self.members.split(self.table.strata.of_cell))

    @cached_property
    def people(self) -> Floats:
        """The number of people in each group who are counted."""
        return self.counted(self.table.cells.people).round()

    @cached_property
    def is_counted(self) -> Flags:
        """Which groups have anyone left who has no missing value, and has some weight."""
        cells = self.table.cells
        is_plain = isinstance(self.overlap, Subgroups) and not cells.is_weighted
        return (self.people if is_plain else self.counted(cells.weight)) > 0

    def position(self, wanted: tuple[str, ...]) -> int | None:
        """Find a group that a suite names among those that are compared."""
        group = wanted if self.overlap else self.table.groups.find(wanted)
        return self.ids.index(group) if group is not None and group in self.ids else None

    def counted(self, values: Floats) -> Floats:
        """Sum, for each compared group, values that are given for every cell of the table."""
        cells = self.members.cells
        if self.overlap:
            return self.overlap.sums(cells, [values[cells]], None)[:-1, 0]
        return self.members.total(values[cells])


def separate_groups(
    rule: Rule, table: Table, segment: Group | None, everyone: Members
) -> Population:
    """Return a population in which each person is in one group."""
    present, group = table.groups.ids, everyone.group
    if segment is not None:
        found, group = distinct(group)
        everyone = Members(everyone.cells, group, len(found))
        present = [present[at] for at in found.tolist()]
    people, known = table.cells.people[everyone.cells], table.known[everyone.cells]
    may_exclude = rule.missing_group == "exclude" or rule.min_group_size or rule.min_group_share
    if not may_exclude and known.all():
        nobody = Members(group[:0], group[:0], 0)
        small: tuple[list[GroupId], Members] = [], nobody
        return Population(table, segment, present, everyone, present, small, everyone.cells, ())
    # Sizes include people with missing values, so that losing rows never gets a group dropped.
    sizes = everyone.total(people).astype(np.int64).tolist()
    needed = table.needed(rule)[everyone.cells]
    lost = everyone.total(people * (needed & ~known)).astype(np.int64).tolist()
    least_share = least_by_share(rule, sum(sizes))
    reasons = [
        reason_left_out(rule, segment, *each, least_share)
        for each in zip(present, sizes, strict=True)
    ]
    excluded = tuple(
        Exclusion(named(rule.by, id_), reason or "missing_values", number, segment)
        for id_, reason, size, missing in zip(present, reasons, sizes, lost, strict=True)
        if (number := size if reason else missing)
    )

    def those(wanted: str | None) -> tuple[list[GroupId], Members]:
        chosen = np.array([reason == wanted for reason in reasons], dtype=np.bool_)
        keep = known & chosen[group]
        members = Members(
            everyone.cells[keep], (np.cumsum(chosen) - 1)[group[keep]], int(chosen.sum())
        )
        return [present[at] for at in np.flatnonzero(chosen).tolist()], members

    ids, members = those(None)
    small = those("min_group_share")
    return Population(table, segment, ids, members, present, small, everyone.cells, excluded)


def least_by_share(rule: Rule, people: int) -> int:
    """Return the fewest people that `min_group_share` asks of a group."""
    return math.ceil(as_written(rule.min_group_share or 0) * people)


def reason_left_out(
    rule: Rule, segment: Group | None, group: GroupId, size: int, least_share: int
) -> str | None:
    """Name the option that leaves a group out, if one does."""
    if rule.missing_group == "exclude" and None in group:
        return "missing_group"
    if rule.too_small is not None:
        return rule.too_small.get((identity(rule, segment), identity(rule, group)))
    if size < (rule.min_group_size or 0):
        return "min_group_size"
    return "min_group_share" if size < least_share else None

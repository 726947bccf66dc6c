"""Who is compared in one segment of a table, and who is left out."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from fairchecks._judge.groups import identity
from fairchecks._judge.subgroups import Subgroups
from fairchecks._judge.table import Table
from fairchecks._metrics.probabilities import FLAT, powers
from fairchecks._metrics.sample import GroupId, Members, Overlap, named
from fairchecks._notes import About, Inconclusive, Note, Reason
from fairchecks._records import Exclusion, Group
from fairchecks._spec.rule import Rule, as_written
from fairchecks._util.arrays import Flags, Floats, Indices, distinct, divide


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
        everyone: The number of people in the segment.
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
    everyone: int
    excluded: tuple[Exclusion, ...]
    listed: tuple[int, ...] = ()
    overlap: Overlap | None = None
    fault: Inconclusive | None = None
    remarks: tuple[Note, ...] = ()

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
        group = self.table.groups.find(wanted)
        return self.ids.index(group) if group is not None and group in self.ids else None

    def counted(self, values: Floats) -> Floats:
        """Sum, for each compared group, values that are given for every cell of the table."""
        cells = self.members.cells
        if self.overlap:
            return self.overlap.sums(cells, [values[cells]], None)[:-1, 0]
        return self.members.total(values[cells])


def read_populations(rule: Rule, table: Table) -> list[Population]:
    """Return the population of each segment. A table with no segments, or no rows, has one."""
    cells = np.arange(len(table.known))
    everyone = Members(cells, table.groups.of_cell, len(table.groups.ids))
    read = _subgroups if rule.subgroups else _probable if rule.probabilities else _population
    if not rule.per or not len(cells):
        found = [read(rule, table, None, everyone)]
    else:
        found = [
            read(rule, table, dict(zip(rule.per, table.segments.ids[at], strict=True)), members)
            for at, members in everyone.split(table.segments.of_cell)
        ]
    return [_with_listed(rule, each) for each in found] if rule.listed_groups else found


def _with_listed(rule: Rule, population: Population) -> Population:
    """Add, with nobody in them, the groups that the metric lists and the segment lacks."""
    listed = [population.table.groups.find(group) or group for group in rule.listed_groups]
    places = {group: at for at, group in enumerate(dict.fromkeys([*population.ids, *listed]))}
    members = replace(population.members, groups=len(places))
    return replace(
        population, ids=list(places), members=members, listed=tuple(map(places.__getitem__, listed))
    )


def _population(rule: Rule, table: Table, segment: Group | None, everyone: Members) -> Population:
    present, group = table.groups.ids, everyone.group
    if segment is not None:
        found, group = distinct(group)
        everyone = Members(everyone.cells, group, len(found))
        present = [present[at] for at in found.tolist()]
    people, known = table.cells.people[everyone.cells], table.known[everyone.cells]
    may_exclude = rule.missing_group == "exclude" or rule.min_group_size or rule.min_group_share
    if not may_exclude and known.all():
        nobody = Members(group[:0], group[:0], 0)
        size = int(people.sum())
        return Population(table, segment, present, everyone, present, ([], nobody), size, ())
    # Sizes include people with missing values, so that losing rows never gets a group dropped.
    sizes = everyone.total(people).astype(np.int64).tolist()
    lost = everyone.total(people * ~known).astype(np.int64).tolist()
    least_share = _least_share(rule, sum(sizes))
    reasons = [
        _reason(rule, segment, *each, least_share) for each in zip(present, sizes, strict=True)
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
    return Population(table, segment, ids, members, present, small, sum(sizes), excluded)


def _pooled(rule: Rule, table: Table, segment: Group | None, everyone: Members) -> Population:
    """Return the people from whom overlapping groups are made, as one group."""
    whole = replace(rule, min_group_size=None, min_group_share=None, too_small=None)
    found = _population(whole, table, segment, everyone)
    return replace(found, ids=[], members=Members.pooled(found.members.cells))


def _least_share(rule: Rule, people: int) -> int:
    return math.ceil(as_written(rule.min_group_share or 0) * people)


def _subgroups(rule: Rule, table: Table, segment: Group | None, everyone: Members) -> Population:
    found, cells = _pooled(rule, table, segment, everyone), everyone.cells[everyone.group == 0]
    least = max(rule.min_group_size or 0, _least_share(rule, found.everyone), 1)
    search = Subgroups(rule, table.attributes, cells, table.cells.people[cells], least)
    small = (
        Exclusion(named((), group), reason, size, segment)
        for group, size in search.small
        for reason in ["min_group_size" if size < (rule.min_group_size or 0) else "min_group_share"]
    )
    found = replace(found, ids=search.ids, overlap=search, excluded=(*found.excluded, *small))
    if column := search.unsearched():
        note = Note(About.UNSEARCHED_COLUMN, column=column, size=least)
        return replace(found, fault=Inconclusive(Reason.TOO_FEW_GROUPS, note))
    facts: dict[str, object] = {"number": len(search.ids), "columns": rule.by, "size": least}
    depth = min(rule.subgroups or 1, len(rule.by))
    remarks = [Note(About.SEARCHED, depth=depth, **facts)]
    if not table.known[cells].all():
        people = table.cells.people[cells]
        sizes, lost = search.sums(cells, [people, people * ~table.known[cells]], None).T
        at, shares = int((lost / sizes)[:-1].argmax()), lost / sizes
        facts = {"group": search.ids[at], "share": shares[at], "overall": shares[-1]}
        remarks.append(Note(About.UNEVEN_LOSS, **facts))
    return replace(found, remarks=tuple(remarks))


class _Probable(NamedTuple):
    """Groups that hold a share of each cell: the mean of its probabilities."""

    shares: Floats

    def sums(self, cells: Indices, amounts: Sequence[Floats], buckets: Indices | None) -> Floats:
        everyone = Members.pooled(cells)
        parts = ([share * each for each in amounts] for share in (*self.shares[:, cells], 1))
        return np.concatenate([everyone.sums(part, buckets) for part in parts])


def _is_flat(sums: Floats) -> bool:
    weight, total, squares = sums[:3].sum(axis=1)
    return bool(squares * weight - total**2 <= FLAT * weight**2)


def _probable(rule: Rule, table: Table, segment: Group | None, everyone: Members) -> Population:
    found = _pooled(rule, table, segment, everyone)
    at, shares, excluded, flat = found.members.cells, {}, list(found.excluded), []
    placed, least = everyone.cells[everyone.group == 0], _least_share(rule, found.everyone)
    for name, column in rule.probabilities.items():
        sums = powers(table.cells, column)
        share = np.nan_to_num(divide(sums[1], sums[0]))
        size = round(share[placed] @ table.cells.people[placed])
        # A column of zeros is a broken one, and no small group.
        if not _is_flat(sums) and (reason := _reason(rule, segment, (name,), size, least)):
            excluded.append(Exclusion(named(rule.group_columns, (name,)), reason, size, segment))
        elif _is_flat(sums[:, at]):
            flat.append(Inconclusive.of(Reason.WEAK_PROXY, About.FLAT_PROBABILITIES, column=column))
        else:
            shares[name,] = share
    flat += [] if shares else [Inconclusive.of(Reason.TOO_FEW_GROUPS, About.NO_LIKELY_GROUP)]
    overlap = _Probable(np.reshape([*shares.values()], (len(shares), len(table.known))))
    fault = next(iter(flat), None)
    return replace(found, ids=[*shares], overlap=overlap, excluded=(*excluded,), fault=fault)


def _reason(
    rule: Rule, segment: Group | None, group: GroupId, size: int, least_share: int
) -> str | None:
    if rule.missing_group == "exclude" and None in group:
        return "missing_group"
    if rule.too_small is not None:
        return rule.too_small.get((identity(rule, segment), identity(rule, group)))
    if size < (rule.min_group_size or 0):
        return "min_group_size"
    return "min_group_share" if size < least_share else None

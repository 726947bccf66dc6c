"""Splits a table into segments, and decides who is compared in each and who is left out."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fairchecks._judge.conditions import is_needed
from fairchecks._judge.groups import TooManyGroupsError, identity, marked
from fairchecks._judge.table import read_table
from fairchecks._limits import as_written
from fairchecks._metrics.probabilities import FLAT, OTHERS, powers
from fairchecks._notes import About, Inconclusive, Note, Reason
from fairchecks._people import (
    WHOLE_TABLE,
    Exclusion,
    Group,
    GroupId,
    Groups,
    Members,
    People,
    Scope,
    Subgroup,
    Table,
    as_mapping,
)
from fairchecks._spec.rule import Rule
from fairchecks._tally.tally import Tally
from fairchecks._util.arrays import Flags, Floats, Indices, distinct, divide
from fairchecks._util.caps import CELLS, GROUPS
from fairchecks._util.text import quote_all


class _Combination(NamedTuple):
    """Some columns: those of its parent, and a later one.

    Attributes:
        column: The position of that one.
        places: For each subgroup of the parent and each value of the column, the position of
            their subgroup. Those that are too small share the last.
        judged: The positions of the subgroups to judge.
        children: The combinations with one more column.
    """

    column: int
    places: Indices
    judged: Indices
    children: list[_Combination]


class Subgroups:
    """The subgroups that have at least `least` people, and leave as many. Size alone picks them.

    A subgroup is large only where those that contain it are, so small ones are never listed.

    Attributes:
        ids: The subgroups.
        small: The values of single columns that too few people have, each with their number.
    """

    def __init__(
        self, rule: Rule, attributes: Sequence[Groups], cells: Indices, people: Floats, least: int
    ) -> None:
        self._rule, self._people, self._least = rule, people, least
        self.ids: list[GroupId] = []
        self.small: list[tuple[GroupId, int]] = []
        self._values: list[list[str | None]] = []
        self._codes: list[Indices] = []
        for column, attribute in zip(rule.by, attributes, strict=True):
            sizes = np.bincount(attribute.of_cell[cells], people, len(attribute.ids))
            is_large = sizes >= least
            self._values.append(
                [attribute.ids[position][0] for position in np.flatnonzero(is_large)]
            )
            codes = np.where(is_large, is_large.cumsum() - 1, is_large.sum())
            self._codes.append(codes[attribute.of_cell])
            self.small += [
                (Subgroup({column: attribute.ids[position][0]}), int(sizes[position]))
                for position in np.flatnonzero(~is_large & (sizes > 0))
            ]
        cell_codes, self._everyone = [codes[cells] for codes in self._codes], people.sum()
        self._roots = self._grow(cell_codes, cells * 0, [{}], np.array([np.inf]), 0)

    def _grow(
        self,
        codes: list[Indices],
        parent: Indices,
        parents: list[dict[str, str | None]],
        parent_sizes: Floats,
        start: int,
    ) -> list[_Combination]:
        if not parents or len(parents[0]) == self._rule.subgroups:
            return []
        grown = []
        for column in range(start, len(codes)):
            values, width = self._values[column], len(self._values[column]) + 1
            self._check_size((len(parents) + 1) * width, CELLS.value, CELLS.advice)
            slots = parent * width + codes[column]
            sizes = np.bincount(slots, self._people, (len(parents) + 1) * width).reshape(-1, width)
            rows, columns = np.nonzero(sizes[:-1, :-1] >= self._least)
            places = np.full(sizes.shape, len(rows))
            places[rows, columns] = np.arange(len(rows))
            member_sizes = sizes[rows, columns].astype(np.float64)
            # One that is all of its parent is the same people again.
            is_new = (member_sizes < parent_sizes[rows]) & (
                self._everyone - member_sizes >= self._least
            )
            groups = [
                parents[row] | {self._rule.by[column]: values[value]}
                for row, value in zip(rows.tolist(), columns.tolist(), strict=True)
            ]
            self.ids += [Subgroup(groups[position]) for position in np.flatnonzero(is_new).tolist()]
            self._check_size(len(self.ids), GROUPS.value, GROUPS.advice)
            is_last = column + 1 == len(codes) or len(parents[0]) + 1 == self._rule.subgroups
            children = (
                []
                if is_last
                else self._grow(codes, places.ravel()[slots], groups, member_sizes, column + 1)
            )
            grown.append(_Combination(column, places, np.flatnonzero(is_new), children))
        return grown

    def _check_size(self, size: int, limit: int, advice: str) -> None:
        if size > limit:
            raise TooManyGroupsError(
                f"The search of {quote_all(self._rule.by)} has at least {size:,} subgroups. The "
                f"limit is {limit:,}. Lower subgroups, or raise min_group_size. {advice}"
            )

    def sums(self, cells: Indices, amounts: Sequence[Floats], buckets: Indices | None) -> Floats:
        """Sum some cells' amounts for each subgroup, and last for everyone."""
        codes, everyone = (
            [column_codes[cells] for column_codes in self._codes],
            Members.pooled(cells),
        )

        def walk(combinations: list[_Combination], parent: Indices) -> Iterator[Floats]:
            for column, places, judged, children in combinations:
                place = places.ravel()[parent * places.shape[1] + codes[column]]
                yield Members(cells, place, places[-1, -1] + 1).sums(amounts, buckets)[judged]
                yield from walk(children, place)

        return np.concatenate([*walk(self._roots, everyone.group), everyone.sums(amounts, buckets)])

    def holds(self, subgroup: int, cells: Indices) -> Flags:
        """Say which of some cells are in a subgroup."""
        values = as_mapping((), self.ids[subgroup])
        places = [(self._rule.by.index(column), value) for column, value in values.items()]
        matches = [
            self._codes[position][cells] == self._values[position].index(value)
            for position, value in places
        ]
        return np.asarray(np.logical_and.reduce(matches))

    def unsearched(self) -> str | None:
        """Name a column that sets no known group against another."""
        singles = [
            as_mapping((), subgroup)
            for subgroup in self.ids
            if len(subgroup) == 1 and None not in subgroup
        ]
        for column, values in zip(self._rule.by, self._values, strict=True):
            small = [
                value
                for group, _ in self.small
                for c, value in as_mapping((), group).items()
                if c == column
            ]
            is_varied = len({*values, *small} - {None}) > 1
            if not (is_varied and any(column in subgroup for subgroup in singles)):
                return column
        return None


# What several probabilities leave of 1 is a group too, unless it is so little that it is mostly
# rounding, or some groups that are too small to estimate.
_LEAST_OTHERS = 0.05

# Gives the people of each segment. An analysis has its own, for decisions that were never made.
ReadPeople = Callable[[Rule, Tally, Scope], list[People]]


def read_people(rule: Rule, tally: Tally, scope: Scope = WHOLE_TABLE) -> list[People]:
    """Return the people of each segment of a tally."""
    return split_table(rule, read_table(rule, tally._cells(rule.need), scope))


def split_table(rule: Rule, table: Table) -> list[People]:
    """Return the people of each segment. A table with no segments, or no rows, has one."""
    everyone = Members(
        np.arange(len(table.is_complete)), table.groups.of_cell, len(table.groups.ids)
    )
    segments: list[tuple[Group | None, Members]] = [(None, everyone)]
    if rule.per and len(everyone.cells):
        segments = [
            (as_mapping(rule.per, table.segments.ids[position]), members)
            for position, members in everyone.split(table.segments.of_cell)
        ]
    people = [_separate_groups(rule, table, segment, members) for segment, members in segments]
    if rule.subgroups:
        return [_with_subgroups(rule, segment) for segment in people]
    if rule.probabilities:
        return [_with_probable_groups(rule, segment) for segment in people]
    if rule.listed_groups:
        return [_with_listed_groups(rule, segment) for segment in people]
    return people


def _separate_groups(rule: Rule, table: Table, segment: Group | None, everyone: Members) -> People:
    """Put each person into one group, and leave out those whom the rule excludes."""
    present = table.groups.ids
    if segment is not None:
        positions, group_of_cell = distinct(everyone.group)
        everyone = Members(everyone.cells, group_of_cell, len(positions))
        present = [present[position] for position in positions.tolist()]
        present = marked(present, everyone.group, everyone.cells, [rule], table.cells)
    people = People(
        table, rule.columns, present, everyone, everyone.cells, segment, rule.pool, present=present
    )
    is_complete = table.is_complete[everyone.cells]
    may_exclude = rule.missing_group == "exclude" or rule.min_group_size or rule.min_group_share
    if not may_exclude and is_complete.all():
        return people

    # Sizes include people with missing values, so that losing rows never gets a group dropped.
    headcounts = table.cells.people[everyone.cells]
    sizes = everyone.total(headcounts).astype(np.int64).tolist()
    is_lost = is_needed(rule, table)[everyone.cells] & ~is_complete
    losses = everyone.total(headcounts * is_lost).astype(np.int64).tolist()
    least = _least_by_share(rule, sum(sizes))

    def why_left_out(group: GroupId, size: int) -> str | None:
        if rule.missing_group == "exclude" and None in group:
            return "missing_group"
        # Groups that overlap are made later, from all these people.
        return None if rule.has_overlap else _why_too_small(rule, people, group, size, least)

    reasons = list(map(why_left_out, present, sizes))
    excluded = tuple(
        Exclusion(as_mapping(rule.by, group), reason or "missing_values", number, segment)
        for group, reason, size, lost in zip(present, reasons, sizes, losses, strict=True)
        if (number := size if reason else lost)
    )

    def groups_left_out_by(option: str | None) -> People:
        is_chosen = np.array([reason == option for reason in reasons], dtype=np.bool_)
        is_kept = is_complete & is_chosen[everyone.group]
        new_position = np.cumsum(is_chosen) - 1
        members = Members(
            everyone.cells[is_kept], new_position[everyone.group[is_kept]], int(is_chosen.sum())
        )
        return replace(people, groups=list(itertools.compress(present, is_chosen)), members=members)

    small = groups_left_out_by("min_group_share") if "min_group_share" in reasons else None
    return replace(groups_left_out_by(None), excluded=excluded, small_groups=small)


def _least_by_share(rule: Rule, headcount: int) -> int:
    """Return the fewest people that `min_group_share` asks of a group."""
    return math.ceil(as_written(rule.min_group_share or 0) * headcount)


def _why_too_small(
    rule: Rule, people: People, group: GroupId, size: int, least_by_share: int
) -> str | None:
    """Name the option that leaves a group out for its size, if one does."""
    if (too_small := people.table.scope.too_small) is not None:
        return too_small.get((identity(rule, people.segment), identity(rule, group)))
    if size < (rule.min_group_size or 0):
        return "min_group_size"
    return "min_group_share" if size < least_by_share else None


def _with_listed_groups(rule: Rule, people: People) -> People:
    """Add, with nobody in them, the groups that the metric lists and the segment lacks."""
    listed = [people.table.groups.find(group) or group for group in rule.listed_groups]
    groups = list(dict.fromkeys([*people.groups, *listed]))
    positions = {group: position for position, group in enumerate(groups)}
    return replace(
        people,
        groups=groups,
        members=replace(people.members, groups=len(groups)),
        listed=tuple(positions[group] for group in listed),
    )


def cells_with_a_group(people: People) -> Indices:
    """Where groups overlap, return the segment's cells but those of people who have no group."""
    has_group: Flags = people.table.groups.of_cell[people.segment_cells] == 0
    return people.segment_cells[has_group]


def _with_subgroups(rule: Rule, people: People) -> People:
    """Make a group of every large subgroup."""
    table, cells = people.table, cells_with_a_group(people)
    min_size = table.scope.min_subgroup_size or rule.min_group_size or 0
    least = max(min_size, _least_by_share(rule, people.headcount), 1)
    headcounts = table.cells.people[cells]
    search = Subgroups(rule, table.attributes, cells, headcounts, least)
    too_small = (
        Exclusion(as_mapping((), group), reason, size, people.segment)
        for group, size in search.small
        for reason in ["min_group_size" if size < min_size else "min_group_share"]
    )
    people = replace(
        people,
        groups=search.ids,
        members=Members.pooled(people.members.cells),
        overlap=search,
        excluded=(*people.excluded, *too_small),
    )
    if column := search.unsearched():
        about = About.UNSEARCHED_COLUMN
        fault = Inconclusive.of(Reason.TOO_FEW_GROUPS, about, column=column, size=least)
        return replace(people, fault=fault)
    depth = min(rule.subgroups or 1, len(rule.by))
    remarks = [
        Note(About.SEARCHED, depth=depth, number=len(search.ids), columns=rule.by, size=least)
    ]
    if not table.is_complete[cells].all():
        sizes, lost = search.sums(
            cells, [headcounts, headcounts * ~table.is_complete[cells]], None
        ).T
        shares = lost / sizes
        worst = int(shares[:-1].argmax())
        remarks.append(
            Note(
                About.UNEVEN_LOSS, group=search.ids[worst], share=shares[worst], overall=shares[-1]
            )
        )
    return replace(people, remarks=tuple(remarks))


class _ProbableGroups(NamedTuple):
    """Groups that hold a share of each cell: the mean of its probabilities."""

    shares: Floats

    def sums(self, cells: Indices, amounts: Sequence[Floats], buckets: Indices | None) -> Floats:
        everyone = Members.pooled(cells)
        parts = ([share * amount for amount in amounts] for share in (*self.shares[:, cells], 1))
        return np.concatenate([everyone.sums(part, buckets) for part in parts])


def _with_probable_groups(rule: Rule, people: People) -> People:
    """Have each person count towards each group by a probability."""
    cells, members, placed = people.cells, people.members.cells, cells_with_a_group(people)
    least = _least_by_share(rule, people.headcount)
    shares: dict[GroupId, Floats] = {}
    excluded, faults = list(people.excluded), []

    def expected_size(share: Floats) -> int:
        return round(float(share[placed] @ cells.people[placed]))

    def is_left_out(name: str, share: Floats) -> bool:
        size = expected_size(share)
        if reason := _why_too_small(rule, people, (name,), size, least):
            group = as_mapping(rule.group_columns, (name,))
            excluded.append(Exclusion(group, reason, size, people.segment))
        return reason is not None

    remainder = np.ones(len(cells.people))
    for name, column in rule.probabilities.items():
        sums = powers(cells, column)
        share = np.nan_to_num(divide(sums[1], sums[0]))
        remainder -= share
        # A column of zeros is a broken one, and no small group.
        if not _is_flat(sums) and is_left_out(name, share):
            continue
        if _is_flat(sums[:, members]):
            faults.append(
                Inconclusive.of(Reason.WEAK_PROXY, About.FLAT_PROBABILITIES, column=column)
            )
        else:
            shares[name,] = share
    is_in_pairs = len(rule.probabilities) > 1
    has_others = is_in_pairs and expected_size(remainder) >= max(
        _LEAST_OTHERS * people.headcount, 1
    )
    if has_others and not is_left_out(OTHERS, remainder) and cells.weight[members].any():
        shares[OTHERS,] = remainder
    if len(shares) < (2 if is_in_pairs else 1):
        faults.append(Inconclusive.of(Reason.TOO_FEW_GROUPS, About.NO_LIKELY_GROUP))
    return replace(
        people,
        groups=list(shares),
        members=Members.pooled(members),
        overlap=_ProbableGroups(np.reshape([*shares.values()], (len(shares), len(cells.people)))),
        excluded=tuple(excluded),
        fault=next(iter(faults), None),
    )


def _is_flat(power_sums: Floats) -> bool:
    weight, total, squares = power_sums[:3].sum(axis=1)
    return bool(squares * weight - total**2 <= FLAT * weight**2)

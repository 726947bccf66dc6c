"""Every large subgroup of some columns, found from the finest cells."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from fairchecks._judge.groups import Groups, TooManyGroupsError
from fairchecks._metrics.sample import GroupId, Members, Subgroup, named
from fairchecks._spec.rule import Rule
from fairchecks._util.arrays import Flags, Floats, Indices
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
        for column, each in zip(rule.by, attributes, strict=True):
            sizes = np.bincount(each.of_cell[cells], people, len(each.ids))
            is_large = sizes >= least
            self._values.append([each.ids[at][0] for at in np.flatnonzero(is_large)])
            codes = np.where(is_large, is_large.cumsum() - 1, is_large.sum())
            self._codes.append(codes[each.of_cell])
            self.small += [
                (Subgroup({column: each.ids[at][0]}), int(sizes[at]))
                for at in np.flatnonzero(~is_large & (sizes > 0))
            ]
        own, self._everyone = [codes[cells] for codes in self._codes], people.sum()
        self._roots = self._grow(own, cells * 0, [{}], np.array([np.inf]), 0)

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
        found = []
        for column in range(start, len(codes)):
            values, width = self._values[column], len(self._values[column]) + 1
            self._check_size((len(parents) + 1) * width, CELLS.value, CELLS.advice)
            slots = parent * width + codes[column]
            sizes = np.bincount(slots, self._people, (len(parents) + 1) * width).reshape(-1, width)
            rows, columns = np.nonzero(sizes[:-1, :-1] >= self._least)
            places = np.full(sizes.shape, len(rows))
            places[rows, columns] = np.arange(len(rows))
            own = sizes[rows, columns].astype(np.float64)
            # One that is all of its parent is the same people again.
            is_new = (own < parent_sizes[rows]) & (self._everyone - own >= self._least)
            groups = [
                parents[row] | {self._rule.by[column]: values[value]}
                for row, value in zip(rows.tolist(), columns.tolist(), strict=True)
            ]
            self.ids += [Subgroup(groups[at]) for at in np.flatnonzero(is_new).tolist()]
            self._check_size(len(self.ids), GROUPS.value, GROUPS.advice)
            is_last = column + 1 == len(codes) or len(parents[0]) + 1 == self._rule.subgroups
            children = (
                [] if is_last else self._grow(codes, places.ravel()[slots], groups, own, column + 1)
            )
            found.append(_Combination(column, places, np.flatnonzero(is_new), children))
        return found

    def _check_size(self, size: int, limit: int, advice: str) -> None:
        if size > limit:
            raise TooManyGroupsError(
                f"The search of {quote_all(self._rule.by)} has at least {size:,} subgroups. The "
                f"limit is {limit:,}. Lower subgroups, or raise min_group_size. {advice}"
            )

    def sums(self, cells: Indices, amounts: Sequence[Floats], buckets: Indices | None) -> Floats:
        """Sum some cells' amounts for each subgroup, and last for everyone."""
        codes, everyone = [each[cells] for each in self._codes], Members.pooled(cells)

        def walk(combinations: list[_Combination], parent: Indices) -> Iterator[Floats]:
            for column, places, judged, children in combinations:
                place = places.ravel()[parent * places.shape[1] + codes[column]]
                yield Members(cells, place, places[-1, -1] + 1).sums(amounts, buckets)[judged]
                yield from walk(children, place)

        return np.concatenate([*walk(self._roots, everyone.group), everyone.sums(amounts, buckets)])

    def holds(self, subgroup: int, cells: Indices) -> Flags:
        """Say which of some cells are in a subgroup."""
        values = named((), self.ids[subgroup])
        places = [(self._rule.by.index(column), value) for column, value in values.items()]
        found = [self._codes[at][cells] == self._values[at].index(value) for at, value in places]
        return np.asarray(np.logical_and.reduce(found))

    def unsearched(self) -> str | None:
        """Name a column that sets no known group against another."""
        singles = [named((), each) for each in self.ids if len(each) == 1 and None not in each]
        for column, values in zip(self._rule.by, self._values, strict=True):
            small = [
                v for group, _ in self.small for c, v in named((), group).items() if c == column
            ]
            is_varied = len({*values, *small} - {None}) > 1
            if not (is_varied and any(column in each for each in singles)):
                return column
        return None

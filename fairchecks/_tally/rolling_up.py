"""Adds tallies that were made by different suites or releases, in all that they share."""

from __future__ import annotations

from collections.abc import Mapping

import polars as pl

from fairchecks._tally.cells import SUMS, add_cells, extreme_columns
from fairchecks._tally.group_by import Grouping

Tables = Mapping[Grouping, pl.DataFrame]


def add_shared(one: Tables, other: Tables) -> dict[Grouping, pl.DataFrame]:
    """Add up the widest group-bys that can be had from both."""
    if one.keys() == other.keys():
        return {each: add_cells(each, [table, other[each]]) for each, table in one.items()}
    sources = {
        shared: (left, right) for left in one for right in other if (shared := _shared(left, right))
    }
    return {
        shared: add_cells(shared, [_as(shared, left, one[left]), _as(shared, right, other[right])])
        for shared, (left, right) in sources.items()
        if not any(_is_wider(other, shared) for other in sources)
    }


def _is_wider(one: Grouping, other: Grouping) -> bool:
    """Whether a group-by serves all that another does, and more."""
    return one.covers(other) and not other.covers(one)


def _shared(one: Grouping, other: Grouping) -> Grouping | None:
    keys = tuple(key for key in one.keys if key in other.keys)
    if not keys or (one.count, one.weight) != (other.count, other.weight):
        return None
    terms = tuple(term for term in one.terms if term in other.terms)
    extremes = tuple(term for term in one.extremes if term in other.extremes)
    has_heaviest = one.has_heaviest and other.has_heaviest
    return Grouping(keys, one.count, one.weight, terms, has_heaviest, extremes)


def _as(narrow: Grouping, wide: Grouping, table: pl.DataFrame) -> pl.DataFrame:
    """Take a narrower group-by's columns from a wider one's table."""
    names = zip(column_names(narrow, wide), column_names(narrow), strict=True)
    return table.select(pl.col(old).alias(new) for old, new in names)


def column_names(grouping: Grouping, within: Grouping | None = None) -> list[str]:
    """Name a group-by's columns in order: in its own table, or in that of a wider one."""
    home = within or grouping
    moments = [
        home.moment_names(term, weighting)
        for term in grouping.terms
        for weighting in grouping.weightings
    ]
    further = [*(name for pair in moments for name in pair), *extreme_columns(grouping, home)]
    return [*map(home.key_name, grouping.keys), *SUMS, *further]

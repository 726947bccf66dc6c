"""The groups of a baseline that are no longer compared."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Hashable

from fairchecks._evaluate.groups import identity
from fairchecks._evaluate.population import read_populations
from fairchecks._evaluate.table import read_table
from fairchecks._report import Result
from fairchecks._report.words import group_name, segment_name
from fairchecks._spec.rule import Rule
from fairchecks._stats.shrinkage import has_shrunk
from fairchecks._tally.plan import need
from fairchecks._tally.tally import Tally


def find_vanished(
    rule: Rule, tally: Tally, result: Result, earlier: Result
) -> tuple[list[str], list[str]]:
    """Name those that are gone beyond chance, and then the others.

    Where new segments appear, as weeks do, old ones may go.
    """
    now, then = _sizes(rule, result), _sizes(rule, earlier)
    segments, old_segments = _segments(now), _segments(then)
    compared = {(identity(rule, r.segment), identity(rule, r.group)) for r in result.groups}
    emptied = _emptied(rule, tally, result)
    lost: dict[str, bool] = {}
    for row in earlier.groups:
        key = segment, group = identity(rule, row.segment), identity(rule, row.group)
        if None in group or (key in compared and (key not in emptied or row.value is None)):
            continue
        if key in emptied:
            is_gone = True
        elif segment in segments:
            is_gone = has_shrunk(now[key], segments[segment], then[key], old_segments[segment])
        elif segments.keys() <= old_segments.keys():
            is_gone = has_shrunk(0, now.total(), then[key], then.total())
        else:
            continue
        place = f" in {segment_name(row.segment)}" if row.segment else ""
        lost[group_name(row.group.values()) + place] = is_gone
    return [name for name in lost if lost[name]], [name for name in lost if not lost[name]]


def _emptied(rule: Rule, tally: Tally, result: Result) -> set[tuple[Hashable, Hashable]]:
    """Find the groups that are there, and have lost every row to missing values or to no weight."""
    if all(row.value is not None for row in result.groups):
        return set()
    table = read_table(rule, tally._cells(need(rule), rule.name))
    return {
        (identity(rule, population.segment), identity(rule, group))
        for population in read_populations(rule, table)
        for group in itertools.compress(population.ids, ~population.is_counted)
    }


def _sizes(rule: Rule, result: Result) -> Counter[tuple[Hashable, Hashable]]:
    sizes = Counter[tuple[Hashable, Hashable]](
        {(identity(rule, r.segment), identity(rule, r.group)): r.people or 0 for r in result.groups}
    )
    for each in result.excluded:
        sizes[identity(rule, each.segment), identity(rule, each.group)] += each.people or 0
    return sizes


def _segments(sizes: Counter[tuple[Hashable, Hashable]]) -> Counter[Hashable]:
    totals: Counter[Hashable] = Counter()
    for (segment, _), size in sizes.items():
        totals[segment] += size
    return totals

"""The groups of a baseline that are no longer compared."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Hashable

from fairchecks._judge.groups import identity
from fairchecks._judge.verdict import Judgement
from fairchecks._records import GroupRate, Result
from fairchecks._spec.rule import Rule
from fairchecks._stats.tests import has_shrunk


def find_vanished(
    result: Judgement, earlier: Judgement | Result
) -> tuple[list[GroupRate], list[GroupRate]]:
    """Return a row of each that is gone beyond chance, and then of each of the others.

    Where new segments appear, as weeks do, old ones may go.
    """
    rule = result.rule
    now, then = _sizes(rule, result), _sizes(rule, earlier)
    segments, old_segments = _segments(now), _segments(then)
    compared = {(identity(rule, r.segment), identity(rule, r.group)) for r in result.groups}
    emptied = _emptied(result)
    lost: dict[Hashable, GroupRate] = {}
    rare: dict[Hashable, GroupRate] = {}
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
        (lost if is_gone else rare)[key] = row
    return list(lost.values()), list(rare.values())


def _emptied(result: Judgement) -> set[tuple[Hashable, Hashable]]:
    """Find the groups that are there, and have lost every row to missing values or to no weight."""
    return {
        (identity(result.rule, population.segment), identity(result.rule, group))
        for population in (segment.measured.population for segment in result.segments)
        for group in itertools.compress(population.ids, ~population.is_counted)
    }


def _sizes(rule: Rule, result: Judgement | Result) -> Counter[tuple[Hashable, Hashable]]:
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

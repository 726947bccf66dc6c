"""Populations whose groups share people: subgroups, and groups known only by probability."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fairchecks._judge.population import (
    Population,
    least_by_share,
    reason_left_out,
    separate_groups,
)
from fairchecks._judge.subgroups import Subgroups
from fairchecks._judge.table import Table
from fairchecks._metrics.probabilities import FLAT, OTHERS, powers
from fairchecks._metrics.sample import Members, named
from fairchecks._notes import About, Inconclusive, Note, Reason
from fairchecks._records import Exclusion, Group
from fairchecks._spec.rule import Rule
from fairchecks._util.arrays import Floats, Indices, divide

# What several probabilities leave of 1 is a group too, unless it is so little that it is mostly
# rounding, or some groups that are too small to estimate.
_LEAST_OTHERS = 0.05


def _pooled(rule: Rule, table: Table, segment: Group | None, everyone: Members) -> Population:
    """Return the people from whom overlapping groups are made, as one group."""
    whole = replace(rule, min_group_size=None, min_group_share=None, too_small=None)
    found = separate_groups(whole, table, segment, everyone)
    return replace(found, ids=[], members=Members.pooled(found.members.cells))


def searched_subgroups(
    rule: Rule, table: Table, segment: Group | None, everyone: Members
) -> Population:
    """Return a population of every large subgroup."""
    found, cells = _pooled(rule, table, segment, everyone), everyone.cells[everyone.group == 0]
    least = max(rule.min_group_size or 0, least_by_share(rule, found.everyone), 1)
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


def probable_groups(
    rule: Rule, table: Table, segment: Group | None, everyone: Members
) -> Population:
    """Return a population in which each person counts towards each group by a probability."""
    found = _pooled(rule, table, segment, everyone)
    at, shares, excluded, flat = found.members.cells, {}, list(found.excluded), []
    placed, least = everyone.cells[everyone.group == 0], least_by_share(rule, found.everyone)
    others = np.ones(len(table.known))
    for name, column in rule.probabilities.items():
        sums = powers(table.cells, column)
        share = np.nan_to_num(divide(sums[1], sums[0]))
        others -= share
        size = round(share[placed] @ table.cells.people[placed])
        # A column of zeros is a broken one, and no small group.
        if not _is_flat(sums) and (reason := reason_left_out(rule, segment, (name,), size, least)):
            excluded.append(Exclusion(named(rule.group_columns, (name,)), reason, size, segment))
        elif _is_flat(sums[:, at]):
            flat.append(Inconclusive.of(Reason.WEAK_PROXY, About.FLAT_PROBABILITIES, column=column))
        else:
            shares[name,] = share
    is_paired = len(rule.probabilities) > 1
    size = round(others[placed] @ table.cells.people[placed])
    if is_paired and size >= max(_LEAST_OTHERS * found.everyone, 1):
        if reason := reason_left_out(rule, segment, (OTHERS,), size, least):
            excluded.append(Exclusion(named(rule.group_columns, (OTHERS,)), reason, size, segment))
        elif table.cells.weight[at].any():
            shares[OTHERS,] = others
    flat += (
        []
        if len(shares) > is_paired
        else [Inconclusive.of(Reason.TOO_FEW_GROUPS, About.NO_LIKELY_GROUP)]
    )
    overlap = _Probable(np.reshape([*shares.values()], (len(shares), len(table.known))))
    fault = next(iter(flat), None)
    return replace(found, ids=[*shares], overlap=overlap, excluded=(*excluded,), fault=fault)

"""A table as one population for each segment."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from fairchecks._judge.overlapping import probable_groups, searched_subgroups
from fairchecks._judge.population import Population, separate_groups
from fairchecks._judge.table import Table
from fairchecks._metrics.sample import Members
from fairchecks._spec.rule import Rule


def read_populations(rule: Rule, table: Table) -> list[Population]:
    """Return the population of each segment. A table with no segments, or no rows, has one."""
    cells = np.arange(len(table.known))
    everyone = Members(cells, table.groups.of_cell, len(table.groups.ids))
    read = probable_groups if rule.probabilities else separate_groups
    read = searched_subgroups if rule.subgroups else read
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

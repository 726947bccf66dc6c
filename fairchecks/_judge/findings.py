"""The worst few subgroups of a search, without their near twins."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fairchecks._judge.gaps import Gaps, gaps_of
from fairchecks._judge.measure import measure_populations
from fairchecks._judge.population import Population
from fairchecks._judge.subgroups import Subgroups
from fairchecks._metrics.sample import Members
from fairchecks._spec.rule import Rule

_MOST = 5


class Finding(NamedTuple):
    """A subgroup that fails: its contrast, its position, and the sides of its comparison."""

    gaps: Gaps
    subgroup: int
    high: int
    low: int


def find_worst(
    rule: Rule, population: Population, whole: Sequence[Gaps], segments: int
) -> list[Finding]:
    """Take the subgroup with the worst bound, set its people aside, and see what still fails."""
    found: list[Finding] = []
    search, left, cells = population.overlap, whole, population.members.cells
    while isinstance(search, Subgroups) and (worst := _worst(whole, left, population)):
        found.append(worst)
        if len(found) == _MOST:
            break
        cells = cells[~search.holds(worst.subgroup, cells)]
        others = replace(population, members=Members.pooled(cells))
        left = gaps_of(rule, measure_populations(rule, [others]).segments[0].contrasts, segments)
    return found


def _worst(whole: Sequence[Gaps], left: Sequence[Gaps], population: Population) -> Finding | None:
    """Of mirror images, such as two sexes, take the harmed one, or else the lower."""
    ranked = []
    for first, now in zip(whole, left, strict=True):
        proved = first.least.high[first.least.gap > first.limit]
        end = first.contrast.metric.harmed_end(first.rule.favorable) or "low"
        bound, high, low, owner = now.least
        for at in np.flatnonzero((bound > now.limit) & np.isin(high, proved)).tolist():
            is_harmed = owner[at] == getattr(now.least, end)[at]
            merit = round(bound[at], 9), is_harmed, -len(population.ids[owner[at]])
            ranked.append((merit, Finding(first, int(owner[at]), int(high[at]), int(low[at]))))
    return max(ranked, key=lambda each: each[0])[1] if ranked else None

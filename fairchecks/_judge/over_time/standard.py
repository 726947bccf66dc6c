"""A baseline's gaps, as the standard to which today's are held.

Gaps are on the scale of `_stats/gaps.py`, where larger is worse.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Hashable, Sequence
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from fairchecks._judge.gaps import DEFAULT_CONFIDENCE
from fairchecks._judge.groups import identity
from fairchecks._metrics.registry import ALL_METRICS
from fairchecks._records import GroupRate
from fairchecks._spec.rule import Rule
from fairchecks._stats.gaps import DIFFERENCE, RATIO


class Earlier(NamedTuple):
    """A group's row in the baseline, and the gap that it is known to have had."""

    row: GroupRate
    gap: float


def gap_of(rule: Rule, row: GroupRate) -> float | None:
    """Return how far a group lies from its comparison group, in the direction that counts."""
    if rule.is_level:
        return None if row.value is None else max(row.value, 0.0)
    if rule.is_ratio:
        # A rate above a comparison group of 0 has no finite ratio.
        ratio = math.inf if row.ratio is None and row.difference else row.ratio
        if ratio is None:
            return None
        below, above, none = -ratio, -1 / ratio if ratio else -math.inf, -1.0
    elif row.difference is None:
        return None
    else:
        below, above, none = -row.difference, row.difference, 0.0
    ways = {"below": [below], "above": [above], "both": [below, above]}
    return max(none, *ways[rule.direction_of(ALL_METRICS[row.metric])])


def is_among_all(rule: Rule) -> bool:
    """Whether every group's own figure is set against every other's."""
    return not (rule.reference or rule.compare != "pairs" or rule.metric.limit or rule.within)


def doubt(row: GroupRate) -> float:
    """Return about how far chance may have moved a figure. Older reports' rows have no bounds."""
    if row.lower is not None and row.upper is not None:
        return (row.upper - row.lower) / 2
    return 1 / math.sqrt(max(row.denominator or 0, 1))


def _at_least(row: GroupRate) -> float:
    return (row.value or 0) - doubt(row) if row.lower is None else row.lower


class Standard:
    """The baseline's rows for the groups that are still compared.

    A tiny group is often the highest or the lowest by chance. It must not widen what the others
    are allowed, so the highest group and the widest gap are those that are so beyond doubt.

    Args:
        rule: The check.
        now: Today's rows.
        earlier: The baseline's.
        confidence: The level of their bounds.

    Attributes:
        stretch: How much longer their margins would be at the check's own level.
    """

    def __init__(
        self, rule: Rule, now: Sequence[GroupRate], earlier: Sequence[GroupRate], confidence: float
    ) -> None:
        self._rule, quantile = rule, NormalDist().inv_cdf
        self.stretch = quantile(rule.confidence or DEFAULT_CONFIDENCE) / quantile(confidence)
        self._scale = RATIO if rule.is_ratio else DIFFERENCE
        here = {identity(rule, row.group) for row in now}
        places: dict[Hashable, list[GroupRate]] = defaultdict(list)
        for row in earlier:
            if identity(rule, row.group) in here and gap_of(rule, row) is not None:
                places[self._place(row)].append(row)
        self._own = {place: self._gaps(rows) for place, rows in places.items()}
        self._widest: dict[Hashable, Earlier] = {}
        found = (each for gaps in self._own.values() for each in gaps.values())
        for each in sorted(found, key=lambda each: each.gap - 2 * doubt(each.row)):
            self._widest |= dict.fromkeys(self._stand_ins(each.row), each)

    def _place(self, row: GroupRate) -> Hashable:
        return identity(self._rule, row.segment), row.positive, row.metric

    def _stand_ins(self, row: GroupRate) -> list[Hashable]:
        return [(row.metric, row.positive, identity(self._rule, row.group)), row.metric]

    def _gaps(self, rows: list[GroupRate]) -> dict[Hashable, Earlier]:
        gaps = [gap_of(self._rule, row) or 0.0 for row in rows]
        if is_among_all(self._rule):
            values = np.array([row.value for row in rows], dtype=np.float64)
            highest = np.full_like(values, max(rows, key=_at_least).value)
            gaps = np.fmax(self._scale.observed(highest, values), self._scale.none).tolist()
        elif self._rule.within and self._rule.compare == "pairs" and not self._rule.reference:
            # Two groups that change places have the gap that they had.
            gaps = [max(gaps)] * 2 if len(gaps) == 2 else gaps
        names = (identity(self._rule, row.group) for row in rows)
        return dict(zip(names, map(Earlier, rows, gaps), strict=True))

    def own(self, row: GroupRate) -> Earlier | None:
        """Return what the baseline has for one of today's rows."""
        return self._own.get(self._place(row), {}).get(identity(self._rule, row.group))

    def stand_in(self, row: GroupRate) -> Earlier:
        """Return the group's widest gap in any segment, or else the widest of any group."""
        found = (self._widest.get(key) for key in self._stand_ins(row))
        return next(filter(None, found), Earlier(row, self._scale.none))

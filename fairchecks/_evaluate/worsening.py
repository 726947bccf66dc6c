"""How much each group's gap grew since a baseline, with bounds.

Gaps are on the scale of `_stats/gaps.py`, where larger is worse. Each group has its own, so that
the worst group cannot hide another one's fall.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from fairchecks._evaluate.gaps import Gaps
from fairchecks._evaluate.groups import GroupId
from fairchecks._evaluate.measures import measure
from fairchecks._evaluate.population import read_populations
from fairchecks._evaluate.table import read_table
from fairchecks._report import GroupRate, Result
from fairchecks._report.result import Group
from fairchecks._spec.rule import Rule
from fairchecks._tally.plan import need
from fairchecks._tally.tally import Tally
from fairchecks._text import fold


class Change(NamedTuple):
    """One row's gap then and now, and the bounds on its growth.

    `is_new` says that the baseline has no gap for it, so that the widest one stands in.
    """

    row: GroupRate
    before: float
    now: float
    lower: float
    upper: float
    is_new: bool

    @property
    def growth(self) -> float:
        """How much worse the gap is."""
        return self.now - self.before


def identity(rule: Rule, group: Group | GroupId | None) -> Hashable:
    """Give what stays of a group when its commonest spelling changes."""
    values = group.values() if isinstance(group, Mapping) else group or ()
    return tuple(v if v is None or rule.exact_groups else fold(v) for v in values)


def _gap(rule: Rule, row: GroupRate) -> float | None:
    """Give how far a group lies from its yardstick, in the direction that counts."""
    if rule.is_level:
        return None if row.value is None else max(row.value, 0.0)
    if rule.is_ratio:
        # A rate above a yardstick of 0 has no finite ratio.
        ratio = math.inf if row.ratio is None and row.difference else row.ratio
        if ratio is None:
            return None
        below, above, none = -ratio, -1 / ratio if ratio else -math.inf, -1.0
    elif row.difference is None:
        return None
    else:
        below, above, none = -row.difference, row.difference, 0.0
    ways = {"below": [below], "above": [above], "both": [below, above]}
    return max(none, *ways[rule.direction])


def _between(rule: Rule, one: GroupRate, other: GroupRate) -> float:
    """Give the gap between two groups that were set against the same one."""
    if not rule.is_ratio:
        return abs((one.difference or 0) - (other.difference or 0))
    low, high = sorted([one.ratio or 0, other.ratio or 0])
    return -low / high if high else -1.0


def changes(rule: Rule, tally: Tally, result: Result, earlier: Result) -> Iterator[Change]:
    """Compare each row that has a gap."""

    def place(row: GroupRate) -> Hashable:
        return identity(rule, row.segment), row.positive, row.metric

    then: dict[Hashable, dict[Hashable, GroupRate]] = defaultdict(dict)
    widest: dict[Hashable, tuple[float, GroupRate]] = {}
    for row in earlier.groups:
        if (gap := _gap(rule, row)) is not None:
            then[place(row)][identity(rule, row.group)] = row
            for key in ((row.metric, row.positive, identity(rule, row.group)), row.metric):
                if key not in widest or gap > widest[key][0]:
                    widest[key] = gap, row
    start = 0
    for gaps in _all_gaps(rule, tally):
        rows = result.groups[start : start + gaps.groups]
        start += gaps.groups
        if rows:
            yield from _compare(rule, gaps, rows, then[place(rows[0])], widest)


def _all_gaps(rule: Rule, tally: Tally) -> Iterator[Gaps]:
    populations = read_populations(rule, read_table(rule, tally._cells(need(rule), rule.name)))
    for population in populations:
        contrasts = measure(rule, population).contrasts
        yield from (Gaps(rule, each, len(populations) * len(contrasts)) for each in contrasts)


def _compare(
    rule: Rule,
    gaps: Gaps,
    rows: Sequence[GroupRate],
    then: dict[Hashable, GroupRate],
    widest: dict[Hashable, tuple[float, GroupRate]],
) -> Iterator[Change]:
    least, most = np.full((2, len(rows)), -np.inf)
    np.maximum.at(least, gaps.least.owner, gaps.least.gap)
    np.maximum.at(most, gaps.most.owner, gaps.most.gap)
    highest = max(rows, key=lambda row: -math.inf if row.value is None else row.value)
    is_among_all = rule.compare == "pairs" and not (
        rule.reference or rule.is_level or rule.features
    )
    old_highest = then.get(identity(rule, highest.group)) if is_among_all else None
    overall = _people(rows) / _people([*then.values()]) if then else 0.0
    for row, low, high in zip(rows, least.tolist(), most.tolist(), strict=True):
        if (now := _gap(rule, row)) is None or low == -math.inf:  # undefined, or the reference
            continue
        name = identity(rule, row.group)
        is_new = name not in then
        if is_new:
            stand_in = widest.get((row.metric, row.positive, name)) or widest.get(row.metric)
            before, old = stand_in or (gaps.scale.none, row)
        else:
            before, old = _gap(rule, then[name]) or 0.0, then[name]
            if old_highest:  # two groups that change places have the gap that they had
                before = max(before, _between(rule, old, old_highest))
        # If nothing changed, the baseline's arms are today's at the baseline's size.
        widening = math.sqrt(1 + max(overall, _people([row]) / _people([old])))
        lower, upper = (now - before + widening * (end - now) for end in (low, max(high, now)))
        yield Change(row, before, now, lower, upper, is_new)


def _people(rows: Sequence[GroupRate]) -> int:
    return max(sum(row.people or 0 for row in rows), 1)

"""What changed for a group since the previous table, beyond chance."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from fairchecks._judge.groups import identity
from fairchecks._judge.table import Table
from fairchecks._metrics.sample import GroupId
from fairchecks.analysis._diagnose.gaps import Gap
from fairchecks.analysis._diagnose.levels import (
    Difference,
    Levels,
    known_difference,
    missing_difference,
)

_FALSE_ALARMS = 0.05
# A large table shows changes that are too small to matter.
_LEAST_CHANGE = {"missing": 0.01, "distribution": 0.05}


class Change(NamedTuple):
    """One way in which a column may differ for a group. The shares are of now, and of before."""

    column: str
    kind: str
    by: tuple[str, ...]
    group: GroupId
    difference: Difference

    @property
    def size(self) -> float:
        """How far the share moved."""
        now, before = self.difference.shares
        return abs(now - before)


def tried_changes(
    gap: Gap, column: str, tables: Sequence[Table], levels: Levels
) -> Iterator[Change]:
    """Compare each group that may be harmed, over all segments, in a table and the one before."""
    for group in gap.harmed:
        counts = np.zeros((2, len(levels.names)))
        for row, table, level in zip(counts, tables, levels.of_cells, strict=True):
            is_own = [
                identity(gap.rule, each) == identity(gap.rule, group) for each in table.groups.ids
            ]
            people = table.cells.people * np.array(is_own, np.bool_)[table.groups.of_cell]
            row += np.bincount(level, people * gap.independence, len(row))
        yield Change(column, "missing", gap.rule.by, group, missing_difference(counts))
        yield Change(column, "distribution", gap.rule.by, group, known_difference(counts, levels))


def real_changes(tried: Sequence[Change]) -> list[Change]:
    """Keep those that stand out among all that were tried, the largest first."""
    once = list({change[:4]: change for change in tried}.values())
    found = [
        change
        for change in once
        if change.difference.p_value < _FALSE_ALARMS / len(once)
        and change.size >= _LEAST_CHANGE[change.kind]
    ]
    return sorted(found, key=lambda change: -change.size)

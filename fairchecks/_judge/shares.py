"""How many people a check may leave unjudged, and when a share is over that."""

from __future__ import annotations

import numpy as np

from fairchecks._spec.rule import Rule
from fairchecks._stats.clusters import Clusters
from fairchecks._stats.tests import chance_of_at_least
from fairchecks._tally.arrays import Cells
from fairchecks._tally.buckets import BUCKETS
from fairchecks._tally.group_by import Key
from fairchecks._util.arrays import Flags, Floats, sum_by

# Fewer people than this can all lack a value by chance.
LEAST_LOST = 10
# How much more of one group than of the others may lack the column of a filter.
MOST_UNEVEN = 0.25
_ROUNDING = 1e-12


def most_left_out(rule: Rule) -> float:
    """Return the share of a table, or of a group, that may go unjudged."""
    return max(0.5, rule.max_excluded_share or 0)


def exceeds(rule: Rule, cells: Cells, part: Floats, whole: Floats, limit: float | Floats) -> Flags:
    """Say which shares of some cells' people are over a limit: in a stretch, beyond doubt."""
    is_over = part > whole * (limit + _ROUNDING)
    if rule.stretch_tail is None or not is_over.any():
        return is_over
    worth = independent_share(rule, cells)
    chance = chance_of_at_least(part * worth, whole * worth, limit)
    return is_over & (chance < rule.stretch_tail / len(part))


def independent_share(rule: Rule, cells: Cells) -> float:
    """Return what one person is worth as evidence. A cluster's rows come and go together."""
    if rule.cluster is None or not cells.people.any():
        return 1.0
    sizes = sum_by(cells[Key(rule.cluster, "bucket")].codes, cells.people, BUCKETS)
    (clusters,) = Clusters.of(sizes[np.newaxis], sizes[np.newaxis]).unmerged()
    return float(np.fmin(clusters / sizes.sum(), 1.0))

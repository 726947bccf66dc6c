"""How a table's rows were drawn: its sampling design, and its clusters."""

from __future__ import annotations

import numpy as np

from fairchecks._spec.rule import Rule
from fairchecks._stats.design import INDEPENDENT, Clustered, Design, Weighted
from fairchecks._tally.arrays import Cells
from fairchecks._tally.buckets import BUCKETS, UNFIT
from fairchecks._tally.cells import refuse_identifiers
from fairchecks._tally.grouping import Key
from fairchecks._util.arrays import Indices, distinct
from fairchecks._util.limits import CLUSTERED
from fairchecks._util.text import counted, quote
from fairchecks.errors import DataError


def read_design(rule: Rule, cells: Cells, *places: Indices) -> Design:
    """Return the design. `places` are each cell's group, stratum and segment."""
    design: Design = INDEPENDENT
    if rule.weight:
        design = Weighted(_heaviness(cells, places) if rule.confidence else None)
    return Clustered(design) if rule.cluster else design


def _heaviness(cells: Cells, places: tuple[Indices, ...]) -> float | None:
    """Return the largest ratio of the greatest to the mean weight, in any one place."""
    if cells.heaviest is None or not cells.weight.any():
        return None
    place = np.zeros_like(places[0])
    for codes in places:
        place = distinct(place * (codes.max() + 1) + codes)[1]
    weight, people = (np.bincount(place, each) for each in (cells.weight, cells.people))
    has_weight = cells.weight > 0
    mean = (weight / people)[place[has_weight]]
    return float((cells.heaviest[has_weight] / mean).max())


def read_buckets(rule: Rule, cells: Cells) -> Indices | None:
    """Return each cell's bucket, or refuse rows that are in no cluster."""
    if rule.cluster is None:
        return None
    values, codes = cells[Key(rule.cluster, "bucket")]
    rows = dict(zip(values, np.bincount(codes, cells.rows, len(values)), strict=True))
    if None in rows:
        raise DataError(
            f"The cluster column {quote(rule.cluster)} is null, NaN or blank in "
            f"{counted(rows[None], 'row')}, counting words such as NULL. Give every row an "
            "identifier: one of its own, if it belongs with no other."
        )
    if UNFIT in rows:
        found = f"holds fractions, times or the like in {counted(rows[UNFIT], 'row')}"
        refuse_identifiers(rule.cluster, found)
    return np.array([int(str(value), 16) for value in values], dtype=np.intp)[codes]


def check_clustered_size(rule: Rule, figures: int) -> None:
    """Refuse more figures than the limit, since each takes sums for every bucket."""
    if rule.cluster and figures > CLUSTERED.value:
        raise DataError(
            f"The check {quote(rule.name)} has {figures:,} figures to estimate, and with cluster "
            f"the limit is {CLUSTERED.value:,}, as each takes {BUCKETS} sums. Use fewer groups, "
            f"strata or segments, or set reference. {CLUSTERED.advice}"
        )

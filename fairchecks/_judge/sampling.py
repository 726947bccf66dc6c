"""How a table's rows were drawn: its sampling design, and its clusters."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from fairchecks._metrics.sample import Members
from fairchecks._spec.rule import Rule
from fairchecks._stats.design import INDEPENDENT, Clustered, Design, Weighted
from fairchecks._tally.arrays import Cells
from fairchecks._tally.buckets import BUCKETS, UNFIT
from fairchecks._tally.cells import refuse_identifiers
from fairchecks._tally.group_by import Key
from fairchecks._util.arrays import Flags, Floats, Indices, classify
from fairchecks._util.caps import CLUSTERED
from fairchecks._util.text import counted, quote
from fairchecks.errors import DataError

# The heaviest rows of so many places stand for those of all.
_MOST_PLACES = 16


class HeavyRows(NamedTuple):
    """For each group in each stratum and segment: where it is, and what `Weighted` takes of it."""

    segment: Indices
    group: Indices
    figures: Floats

    def among(self, segment: Indices, group: Indices) -> Floats:
        """Return the figures of some cells' groups, which are of one segment."""
        own = self.figures[np.isin(self.segment, segment[:1]) & np.isin(self.group, group)]
        return own[np.argsort(-own[:, 0])[:_MOST_PLACES]]


def design_of(
    rule: Rule, heavy_rows: Floats | None = None, *, has_fractions: bool = False
) -> Design:
    """Return the design."""
    design = Weighted(heavy_rows) if rule.weight or has_fractions else INDEPENDENT
    return Clustered(design) if rule.cluster else design


def read_heavy_rows(cells: Cells, known: Flags, *places: Indices) -> HeavyRows | None:
    """Find each place's heaviest row. `places` are each cell's segment, group and stratum."""
    if cells.heaviest is None:
        return None
    at = np.flatnonzero(known & (cells.weight > 0))
    first, place = classify(*(codes[at] for codes in places))
    first = at[first]
    total, heaviest = Members(at, place, len(first)).total, np.zeros(len(first))
    np.maximum.at(heaviest, place, cells.heaviest[at])
    weight, squares, people = (
        total(x[at]) for x in (cells.weight, cells.squared_weight, cells.people)
    )
    figures = np.column_stack([heaviest / weight * people, squares / weight / heaviest])
    return HeavyRows(places[0][first], places[1][first], figures)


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

"""The cutoffs at which a histogram's counts are exact."""

from __future__ import annotations

from dataclasses import dataclass
from decimal import ROUND_FLOOR, Context, Decimal

import numpy as np

from fairchecks._judge.table import Table
from fairchecks._spec.rule import OutcomeColumn
from fairchecks._tally.arrays import Cells
from fairchecks._tally.derived import Status
from fairchecks._tally.group_by import Key
from fairchecks._util.arrays import Flags, Floats, Indices
from fairchecks._util.text import headcount

# One bin of different scores is crowded with over this share of people, and over so many.
_CROWDED, _FEW = 0.01, 20
# With an AUC under this, the score runs the other way.
_REVERSED = 0.45

# The notes whose second sentence is for whoever runs the calculation, and not for a page's reader.
CROWDED = (
    "Many scores share a bin, inside which no cutoff is tried, so better ones may exist.",
    "Pass a table that can be read twice, or rescale the score to spread over 0 to 1.",
)
REVERSED = (
    "Higher scores go with negative outcomes, yet a cutoff selects the higher ones.",
    "Negate the score, or set positive_label.",
)


@dataclass(frozen=True)
class Bands:
    """Ranges of scores that do not overlap, in rising order. No cell lies in two of them."""

    least: Floats
    most: Floats

    @classmethod
    def of(cls, least: Floats, most: Floats) -> Bands:
        """Join the cells whose scores overlap, given the least and the greatest score of each."""
        order = np.argsort(least)
        least, reach = least[order], np.maximum.accumulate(most[order])
        starts = np.flatnonzero(least > np.append(-np.inf, reach)[:-1])
        return cls(least[starts], reach[np.append(starts, len(least))[1:] - 1])

    def __len__(self) -> int:
        return len(self.least)

    def holding(self, scores: Floats) -> Indices:
        """Return the band of each score."""
        return self.least.searchsorted(scores, side="right") - 1

    def cutoff(self, band: int) -> float:
        """Return the shortest decimal that selects a band and those above it, and nothing below.

        The band's least score would do, but that may be one person's.
        """
        least = float(self.least[band]) + 0.0
        below = float(self.most[band - 1]) if band else -np.inf
        with np.errstate(over="ignore"):
            # The gate rounds a cutoff as its column is rounded, and a tally forgets the type.
            kinds = [k for k in (np.float64, np.float32, np.float16) if float(k(least)) == least]
            for digits in range(1 if band else 2, 17):
                short = float(Context(digits, ROUND_FLOOR).plus(Decimal(repr(least))))
                if all(below < float(kind(short)) for kind in kinds):
                    return short
        return least


@dataclass(frozen=True)
class Scores:
    """The least and the greatest score of each cell of a table, and whether it has any."""

    least: Floats
    most: Floats
    known: Flags
    people: Floats

    @classmethod
    def of(cls, table: Table, score: str) -> Scores:
        """Read a histogram. `people` has an entry for each cell that has scores."""
        known = table.cells.statuses(Key(score, "number")) != Status.MISSING
        return cls(*table.cells.extremes(Key(score, "rank")), known, table.cells.people[known])

    @property
    def ranges(self) -> tuple[Floats, Floats]:
        """The extremes of the cells that have scores."""
        return self.least[self.known], self.most[self.known]

    def notes(self, table: Table) -> list[str]:
        """Say what about the scores could make the figures mislead."""
        notes, (least, most) = [], self.ranges
        bands = Bands.of(least, most)
        band = bands.holding(least)
        people = np.bincount(band, self.people, len(bands))
        if people[bands.least < bands.most].max(initial=0) > max(_CROWDED * people.sum(), _FEW):
            notes.append(" ".join(CROWDED))
        if (labels := table.outcomes.get("label")) is not None:
            yes, no = (np.bincount(band, self.people * (labels[self.known] == y)) for y in (1, 0))
            if yes @ (np.cumsum(no) - no / 2) < _REVERSED * yes.sum() * no.sum():
                notes.append(" ".join(REVERSED))
        return notes

    def steps(self, cutoffs: Floats) -> Indices:
        """Count the rising cutoffs that select each cell. One with no score gets -1."""
        return np.where(self.known, cutoffs.searchsorted(self.least, side="right"), -1)


def spread(sizes: Floats, most: int) -> Indices:
    """Pick at most so many bands: half of them evenly by size, and half evenly by rank."""
    if len(sizes) <= most:
        return np.arange(len(sizes))
    running = np.cumsum(sizes)
    by_size = running.searchsorted(np.linspace(0, running[-1], most // 2, endpoint=False))
    by_rank = np.linspace(0, len(sizes) - 1, most - most // 2).round().astype(np.intp)
    return np.union1d(by_size, by_rank)


def own_band(cells: Cells, decision: OutcomeColumn | None, bands: Bands) -> dict[int, float]:
    """Return the band at which a suite's own cutoff lies, if the cells are split there."""
    if decision is None or decision.cutoff is None or decision.key not in cells._grouping.keys:
        return {}
    above = cells.statuses(decision.key) == Status.ABOVE
    least = cells.extremes(Key(decision.column, "rank"))[0][above].min(initial=np.inf)
    return {int(at): float(decision.cutoff) for at in np.flatnonzero(bands.least == least)}


def caveats(table: Table, scores: Scores | None) -> list[str]:
    """Say who does not count towards accuracy, and what is amiss with the scores."""
    unknown = table.cells.people[~table.known].sum()
    lacking = "a label or a score" if scores else "a label"
    notes = [f"Accuracy leaves out {headcount(unknown)} without {lacking}."] if unknown else []
    return notes + (scores.notes(table) if scores else [])

"""The confusion matrix, and the shares that are read off it."""

from __future__ import annotations

from collections.abc import Set
from enum import IntEnum
from functools import cache
from typing import NamedTuple

import numpy as np

from fairchecks._metrics.sample import Sample
from fairchecks._util.arrays import Flags, Floats


class Cell(IntEnum):
    """A cell of the confusion matrix. Its value is 2 * label + decision."""

    TN = 0
    FP = 1
    FN = 2
    TP = 3


TN, FP, FN, TP = Cell
EVERYONE = (TP, FP, FN, TN)


class Share(NamedTuple):
    """The share that the cells in `part` have of those in `whole`.

    Attributes:
        part: The cells in the numerator.
        whole: The cells in the denominator.
        doubled: Whether the numerator's cells count twice, as true positives do in F1.
    """

    part: tuple[Cell, ...]
    whole: tuple[Cell, ...]
    doubled: bool = False

    def tells_apart(self, *pairs: tuple[Cell, Cell]) -> bool:
        """Whether it changes when someone moves between the two cells of any pair."""
        sums = self.part, self.whole
        return any((one in cells) != (other in cells) for one, other in pairs for cells in sums)

    def is_fixed(self, possible: Set[Cell]) -> bool:
        """Whether it is always 0 or always 1 when only some cells can hold anyone."""
        whole = possible & set(self.whole)
        return bool(whole) and whole & set(self.part) in (whole, set())

    def sums(self, sample: Sample) -> Floats:
        """Return each side's sums for the share. An outcome that is not read counts as negative."""
        hits, misses = _corners(self.part, self.whole)
        if None not in sample.classes.values() and sample.buckets is None and not sample.overlap:
            matrix = sample.once(confusion_matrices)[sample.positive]
            yes, no = matrix[hits].sum(axis=0), matrix[misses].sum(axis=0)
            return sample.sides(np.array([yes[0], no[0], yes[1], no[1], yes[2] + no[2]]).T)
        corner = sum(
            step * sample.is_positive(role)
            for role, step in (("decision", 1), ("label", 2))
            if role in sample.outcomes
        )
        return sample.sides(sample.share_sums(hits[corner], misses[corner]))


@cache
def _corners(part: tuple[Cell, ...], whole: tuple[Cell, ...]) -> tuple[Flags, Flags]:
    """Say which corners of the matrix are successes, and which are failures."""
    hits = np.array([corner in part for corner in Cell])
    return hits, np.array([corner in whole for corner in Cell]) & ~hits


def confusion_matrices(sample: Sample) -> Floats:
    """Count each class against the others, in one pass over the cells.

    The axes are the class, the matrix's `Cell`, the sum (weight, its square, people) and the group.
    """
    cells, members = sample.cells, sample.members
    at, groups = members.cells, members.groups
    none = np.full(len(cells.people), -1)
    label, decision = (sample.outcomes.get(role, none)[at] for role in ("label", "decision"))
    classes = max(*sample.classes, label.max(initial=0), decision.max(initial=0)) + 1
    amounts = cells.weight[at], cells.squared_weight[at], cells.people[at]
    matrices = np.zeros((classes, len(Cell), len(amounts), groups))
    is_right = label == decision
    corners = (TP, label, is_right), (FN, label, ~is_right), (FP, decision, ~is_right)
    for corner, code, holds in corners:
        held = holds & (code >= 0)
        place = (code * groups + members.group)[held]
        for kind, amount in enumerate(amounts):
            totals = np.bincount(place, amount[held], classes * groups)
            matrices[:, corner, kind] = totals.reshape(classes, groups)
    everyone = np.array([members.total(amount) for amount in amounts])
    others = everyone - matrices.sum(axis=1)
    # What rounding leaves of a weight must not pass for someone.
    others[:, :2] *= (others[:, 2:] > 0) & (others[:, :2] > 1e-14 * everyone[:2])
    matrices[:, TN] = others
    return matrices

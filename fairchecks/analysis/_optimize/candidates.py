"""The cutoffs from which each group may choose, and whom each of them selects."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from typing import TYPE_CHECKING

import numpy as np

from fairchecks._util.arrays import Floats, Indices
from fairchecks.analysis._confusion import split_at
from fairchecks.analysis._optimize.pooled import PooledPopulation
from fairchecks.analysis._thresholds.scores import Bands, Scores

if TYPE_CHECKING:
    from scipy.sparse import csr_matrix


@dataclass(frozen=True)
class Curve:
    """One group's ROC curve, in weights.

    Attributes:
        classes: The group's classes.
        bands: Its scores.
        points: The weight of each class from each band up, and last a row for selecting nobody.
    """

    classes: Indices
    bands: Bands
    points: Floats

    def least(self, point: int) -> float:
        """Return the least score that a point selects."""
        return float(self.bands.least[point]) if 0 < point < len(self.bands) else self.cutoff(point)

    def cutoff(self, point: int) -> float:
        """Return the cutoff of a point."""
        if point in (0, len(self.bands)):
            return np.inf if point else -np.inf
        return self.bands.cutoff(point)

    def corners(self) -> Floats:
        """Return the points that a cutoff inside a band could reach, in the best or worst order."""
        mixed = np.flatnonzero(self.bands.least < self.bands.most)
        picks = np.array(list(product((0, 1), repeat=len(self.classes)))[1:-1], dtype=np.bool_)
        parts = [np.where(pick, self.points[mixed], self.points[mixed + 1]) for pick in picks]
        return np.vstack([self.points[:0], *parts])


def curves(
    pooled: PooledPopulation, scores: Scores, group_of: Indices
) -> Iterator[tuple[int, Curve]]:
    """Return the curve of each group that has any weight, from the group of each cell."""
    cells = np.flatnonzero(pooled.weight > 0)
    cells = cells[np.argsort(group_of[cells], kind="stable")]
    groups, starts = np.unique(group_of[cells], return_index=True)
    for group, own in zip(groups.tolist(), np.split(cells, starts[1:]), strict=True):
        classes, codes = np.unique(pooled.of_cell[own], return_inverse=True)
        bands = Bands.of(scores.least[own], scores.most[own])
        steps = bands.holding(scores.least[own]) + 1
        sums = split_at(steps, len(bands) + 1, codes, len(classes), pooled.weight[own])
        yield group, Curve(classes, bands, sums[:, 1])


def vertices(points: Floats) -> Indices:
    """Return the places of the points that are no mixture of others, in rising order."""
    from scipy.spatial import ConvexHull

    if points.shape[1] == 1:
        return np.unique([points.argmin(), points.argmax()])
    if len(points) < 8:
        return np.arange(len(points))
    # Qhull refuses flat input, such as the curve of a useless score, unless it may joggle it.
    found = ConvexHull(points / points.max(axis=0), qhull_options="QJ").vertices
    return np.sort(found).astype(np.intp)


def hull(points: Floats) -> Floats:
    """Keep the points that are no mixture of others."""
    return points[vertices(points)]


@dataclass(frozen=True)
class Candidates:
    """Options, of which each group takes one, or a mixture.

    Attributes:
        group: The group of each option, in rising order and numbered from 0.
        selects: The weight of each class, by row, that each option selects.
    """

    group: Indices
    selects: csr_matrix

    @classmethod
    def of(cls, classes: Sequence[Indices], points: Sequence[Floats], size: int) -> Candidates:
        """Take each group's classes and options, and the number of all classes."""
        from scipy import sparse

        counts = [len(each) for each in points]
        rows = np.concatenate([np.tile(c, n) for c, n in zip(classes, counts, strict=True)])
        widths = np.repeat([len(each) for each in classes], counts)
        entries = np.concatenate([each.ravel() for each in points])
        places = (rows, np.arange(len(widths)).repeat(widths))
        selects = sparse.csr_matrix((entries, places), shape=(size, len(widths)))
        return cls(np.arange(len(counts)).repeat(counts), selects)

    @property
    def ends(self) -> tuple[Indices, Indices]:
        """The first and the last option of each group."""
        first = np.flatnonzero(np.diff(self.group, prepend=-1))
        return first, np.append(first[1:], len(self.group)) - 1

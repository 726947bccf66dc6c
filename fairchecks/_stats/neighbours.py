"""Nearest neighbours among weighted points, in a k-d tree."""

from __future__ import annotations

from functools import cached_property
from typing import NamedTuple

import numpy as np

from fairchecks._util.arrays import Floats, Indices

NEIGHBOURS, SAMPLE = 5, 2000
# The distance between two categories of a feature, which nothing else comes near.
CATEGORY_APART = 1e6
# Threads take longer to start than fewer points take to look up.
_MANY = 1000


class People(NamedTuple):
    """People at distinct points.

    Attributes:
        points: The points.
        sums: For each, the sums of a mean, as `design.py` lists them.
        ids: For each, its number among everyone's points, in rising order.
    """

    points: Floats
    sums: Floats
    ids: Indices

    def sample(self, rng: np.random.Generator) -> People:
        """Keep at most `SAMPLE` points."""
        kept = np.sort(rng.permutation(len(self.points))[:SAMPLE])
        return People(self.points[kept], self.sums[kept], self.ids[kept])


class Matches(NamedTuple):
    """The nearest people to some points.

    Attributes:
        others: The people who were matched, and perhaps more.
        distance: For each point, the distances to its neighbours, nearest first.
        nearest: Those neighbours' places in `others`.
        spacing: How far the others nearly always are, at most, from each other.
    """

    others: People
    distance: Floats
    nearest: Indices
    spacing: float


class Index:
    """Finds neighbours among some people."""

    def __init__(self, people: People) -> None:
        from scipy.spatial import KDTree  # SciPy is slow to import

        self.people, self._tree = people, KDTree(people.points)

    def nearest(self, points: Floats, most: int) -> tuple[Floats, Indices]:
        """Return the distances and the positions of each point's nearest neighbours."""
        ranks = list(range(1, min(most, self._tree.n) + 1))
        distances, positions = self._tree.query(
            points, ranks, workers=-1 if len(points) > _MANY else 1
        )
        return np.asarray(distances), np.asarray(positions)

    def matches(self, points: Floats, rng: np.random.Generator) -> Matches:
        """Match points with any of these people."""
        return Matches(self.people, *self.nearest(points, NEIGHBOURS), self._spacing(rng))

    def matches_outside(self, points: Floats, group: People) -> Matches | None:
        """Match points with those of these people who are not in a small group.

        Return None where the group keeps so much to itself that a tree without it is quicker.
        """
        distance = np.zeros((len(points), NEIGHBOURS))
        nearest = np.zeros(distance.shape, np.intp)
        waiting, most = np.arange(len(points)), 2 * NEIGHBOURS
        while len(waiting):
            if most > self._tree.n or (
                most > 2 * NEIGHBOURS and len(waiting) * most > 16 * self._tree.n
            ):
                return None
            apart, found = self.nearest(points[waiting], most)
            is_other = self._without(group, found, slice(0, 2)).min(axis=-1) > 0
            first = np.argsort(~is_other, axis=1, kind="stable")[:, :NEIGHBOURS]
            distance[waiting] = np.take_along_axis(apart, first, axis=1)
            nearest[waiting] = np.take_along_axis(found, first, axis=1)
            waiting = waiting[is_other.sum(axis=1) < NEIGHBOURS]
            most = len(group.points) + NEIGHBOURS
        used, place = np.unique(nearest, return_inverse=True)
        others = People(self.people.points[used], self._without(group, used, slice(None)), used)
        return Matches(others, distance, place.reshape(nearest.shape), self._usual_spacing)

    def _without(self, group: People, at: Indices, sums: slice) -> Floats:
        """Return the sums at some points, less those of a group."""
        ids = self.people.ids[at]
        place = group.ids.searchsorted(ids).clip(max=len(group.ids) - 1)
        own = group.sums[place, sums] * (group.ids[place] == ids)[..., np.newaxis]
        return np.asarray(self.people.sums[at, sums] - own)

    def _spacing(self, rng: np.random.Generator) -> float:
        probe = self.people.sample(rng)
        gaps = np.where(probe.sums[:, 0] > 1, 0.0, self.nearest(probe.points, 2)[0][:, -1])
        return float(np.quantile(np.where(gaps < CATEGORY_APART, gaps, 0.0), 0.95))

    @cached_property
    def _usual_spacing(self) -> float:
        return self._spacing(np.random.default_rng(0))

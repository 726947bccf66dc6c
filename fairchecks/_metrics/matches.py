"""Individual fairness: each person against the most alike people in other groups.

Numeric features are scaled to a standard deviation of 1, and categories must be equal. People with
the same features are one point of a k-d tree, so their order cannot matter.
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import replace
from functools import cache, cached_property
from typing import Any, NamedTuple

import numpy as np

from fairchecks._metrics.base import (
    CLOPPER_PEARSON,
    SIGNED,
    STUDENT,
    Counterpart,
    Description,
    Metric,
    Statistics,
    moments,
)
from fairchecks._notes import About, Inconclusive, Note, Reason
from fairchecks._people import Columns, People
from fairchecks._stats.design import WEIGHTED, MeanSums, ShareSums
from fairchecks._stats.estimates import Estimates, Findings
from fairchecks._tally.group_by import Aggregate
from fairchecks._util.arrays import Floats, Indices, divide

_LEAST_MATCHED = 0.8
# A tree slows down as dimensions grow, so beyond these only a sample of each group is matched.
_FAST_DIMENSIONS = 8
# A match within this many standard deviations in each feature is always close enough.
_CLOSE = 0.25
# A group with a smaller share of the points is matched in the one tree of everyone. So there are
# never more than this many trees, however many groups there are.
_MOST_TREES = 32
_QUALITY = ("matched_share", "mean_distance", "adjustment", "disagreement")


class _Matched(Metric):
    """A group's mean outcome, against that of its members' matches."""

    options = ("max_difference", "features", "weight")
    limit_option = "max_difference"
    counterpart = Counterpart("their matches", "similar people in other groups")
    rises_with = "positive"
    needs_every_feature = True

    def statistics(self, columns: Columns) -> Statistics:
        return Statistics(
            aggregates=(Aggregate(columns.score),) if columns.score else (), needs_rows=True
        )

    def estimate(self, people: People) -> Estimates:
        return _compare(people)


class _MatchedScore(_Matched):
    name = "matched_score"
    description = Description("mean score")
    reads = ("score", "features")
    method = STUDENT
    span = SIGNED


class _MatchedRate(_Matched):
    name = "matched_rate"
    description = Description("selection rate", counts="positive decisions")
    reads = ("decision", "features")
    method = CLOPPER_PEARSON

    def variant(self, options: Mapping[str, Any]) -> Metric:
        has_decision = options.keys() & {"prediction", "cutoff", "top"}
        return _MatchedScore() if "score" in options and not has_decision else self


METRICS = (_MatchedRate(), _MatchedScore())


def _compare(people: People) -> Estimates:
    """Compare each group's outcomes with those of its members' matches."""
    members = people.members
    points, point_of, dimensions = _points(people)
    sums, centre = _cell_sums(people)
    rng = np.random.default_rng(0)
    counted = np.flatnonzero(sums[:, 1] > 0)
    counted = counted[np.argsort(members.group[counted], kind="stable")]
    ends = np.bincount(members.group[counted], minlength=members.groups).cumsum()

    def points_of(cells: Indices) -> Points:
        used, slot = np.unique(point_of[cells], return_inverse=True)
        totals = [np.bincount(slot, column, len(used)) for column in sums[cells].T]
        return Points(points[used], np.column_stack(totals), used)

    everyone = cache(lambda: Index(points_of(counted)))
    sides, rows = np.zeros((2, members.groups, sums.shape[1])), []
    for position, cells in enumerate(np.split(counted, ends)[:-1]):
        quality: dict[str, Any] = dict.fromkeys(_QUALITY, math.nan)
        if 0 < len(cells) < len(counted):
            whole = points_of(cells)
            sampled = whole.sample(rng) if dimensions > _FAST_DIMENSIONS else whole
            matches = None
            if members.groups > _MOST_TREES and len(cells) * _MOST_TREES < len(counted):
                matches = everyone().matches_outside(sampled.points, whole)
            if matches is None:
                others = Index(points_of(counted[members.group[counted] != position]))
                matches = others.matches(sampled.points, rng)
            sides[0, position], sides[1, position], quality = _match(sampled, matches, dimensions)
        rows.append({"group": people.named(position), **quality})
    estimates = _estimates(people, sides.reshape(-1, sums.shape[1]), centre)
    # A linear fit is not the truth, so the bounds allow for half of its adjustment being wrong.
    doubt = np.nan_to_num([0.0] * len(rows) + [abs(row["adjustment"]) / 2 for row in rows])
    estimates = replace(estimates, error=np.hypot(estimates.error, doubt))
    shares = np.array([row["matched_share"] for row in rows], dtype=np.float64)
    doubtful, tables, notes, inconclusive = shares < _LEAST_MATCHED, {"matches": rows}, [], None
    if doubtful.any():
        worst = int(np.nanargmin(shares))
        facts = {"share": shares[worst], "group": people.groups[worst], "least": _LEAST_MATCHED}
        inconclusive = Inconclusive.of(Reason.NO_OVERLAP, About.FEW_MATCHES, **facts)
    if apart := [row["disagreement"] for row in rows if not math.isnan(row["disagreement"])]:
        notes.append(Note(About.DISAGREEMENT, mean=max(apart)))
    if dimensions > _FAST_DIMENSIONS:
        notes.append(Note(About.SAMPLED_POINTS, features=_FAST_DIMENSIONS, points=SAMPLE))
    if "decision" in people.table.outcomes and sums[counted, 0].sum() > NEIGHBOURS:
        row = {"neighbours": NEIGHBOURS, "consistency": _consistency(everyone(), rng)}
        tables["consistency"] = [row]
        notes.append(Note(About.CONSISTENCY, **row))
    findings = Findings(tables, notes, inconclusive=inconclusive, doubtful=doubtful)
    return replace(estimates, findings=findings)


def _points(people: People) -> tuple[Floats, Indices, int]:
    """Return the distinct points, each cell's point, and the number of numeric features."""
    members = people.members.cells
    counts, columns, dimensions = people.cells.people[members], [], 0
    for name in people.columns.features if len(members) else ():
        feature = people.cells.feature(name)
        values = feature.numbers(members)
        if values is None:
            columns.append(feature.levels(members) * CATEGORY_APART)
            continue
        # Numeric features come first.
        columns.insert(dimensions, _scaled(values, counts))
        dimensions += 1
    points, point_of = np.unique(
        np.column_stack(columns or [members * 0.0]), axis=0, return_inverse=True
    )
    return points, point_of.ravel(), dimensions


def _scaled(values: Floats, counts: Floats) -> Floats:
    """Scale by the spread with the tails pulled in, so that one 99999 cannot flatten the rest."""
    order = np.argsort(values)
    running = np.cumsum(counts[order])
    tamed = np.clip(
        values, *values[order[running.searchsorted(running[-1] * np.array([0.02, 0.98]))]]
    )
    usual = tamed if np.ptp(tamed) else values
    centre = np.average(usual, weights=counts)
    spread = math.sqrt(np.average((usual - centre) ** 2, weights=counts))
    return np.clip((values - float(centre)) / (spread or 1), -1e4, 1e4)


def _cell_sums(people: People) -> tuple[Floats, float]:
    """Return each member's sums for a mean, and the centre about which they are taken."""
    cells, members = people.cells, people.members.cells
    if "decision" in people.table.outcomes:
        by_weighting, centre = (
            [(people.is_positive("decision") * 1.0, np.zeros(len(members)))] * 2,
            0.0,
        )
    else:
        score = [Aggregate(people.columns.score)]
        by_weighting = [
            moments(people, score, weighting) for weighting in ("weight", "squared_weight")
        ]
        centre = float(np.median(by_weighting[0][0])) if len(members) else 0.0
    columns = [cells.people[members]]
    weights = cells.weight[members], cells.squared_weight[members]
    for weight, (mean, spread) in zip(weights, by_weighting, strict=True):
        off = mean - centre
        columns += [weight, weight * off, spread + weight * off**2]
    return np.column_stack(columns), centre


def _estimates(people: People, sums: Floats, centre: float) -> Estimates:
    """Matching weighs people, whether or not the table does."""
    if "decision" not in people.table.outcomes:
        return WEIGHTED.means(MeanSums(*sums.T), np.full(len(sums), centre), SIGNED)
    decisions = MeanSums(*sums.T)
    weight, squares = decisions.weight, decisions.squared_weight
    hits, hit_squares = decisions.total.clip(0, weight), decisions.heavy_total.clip(0, squares)
    return WEIGHTED.shares(
        ShareSums(hits, weight - hits, hit_squares, squares - hit_squares, decisions.people)
    )


def _match(
    points: Points, matches: Matches, dimensions: int
) -> tuple[Floats, Floats, dict[str, Any]]:
    """Return the sums of those who have a close match, those of the matches, and their quality."""
    others, distance, nearest, spacing = matches
    # Close is at most twice as far as the others nearly always are from each other.
    close = distance[:, 0] <= max(_CLOSE * math.sqrt(dimensions), 2 * spacing)
    # A person's weight is shared among all who are equally near.
    tied = (distance <= distance[:, :1] * (1 + 1e-9) + 1e-12) & close[:, np.newaxis]
    pull = others.sums[nearest, 1] * tied
    pull = np.nan_to_num(divide(pull, pull.sum(axis=1, keepdims=True))) * points.sums[:, 1:2]
    scale = np.bincount(nearest.ravel(), pull.ravel(), len(others.points)) / others.sums[:, 1]
    # Someone who is matched many times counts as heavily weighted, which widens the bounds.
    factors = np.column_stack([scale > 0, *[scale] * 3, *[scale**2] * 3])
    mine, theirs = points.sums[close], (others.sums * factors).sum(axis=0)
    if not close.any():
        return mine.sum(axis=0), theirs, dict.fromkeys(_QUALITY, math.nan) | {"matched_share": 0.0}
    outcomes, weight = others.sums[:, 2] / others.sums[:, 1], mine[:, 1]
    centre = np.average(points.points[close, :dimensions], axis=0, weights=weight)
    adjustment = _adjustment(
        others.points[:, :dimensions] - centre, outcomes, scale * others.sums[:, 1]
    )
    for first in (1, 4):  # moves every match's outcome by that much
        theirs[first + 2] += adjustment * (2 * theirs[first + 1] + adjustment * theirs[first])
        theirs[first + 1] += adjustment * theirs[first]
    apart = abs(mine[:, 2] - (pull * outcomes[nearest]).sum(axis=1)[close])
    quality = (
        (mine[:, :2].sum(axis=0) / points.sums[:, :2].sum(axis=0)).min(),  # by people and by weight
        np.average(distance[close, 0], weights=weight) / math.sqrt(max(dimensions, 1)),
        adjustment,
        apart.sum() / weight.sum(),
    )
    return mine.sum(axis=0), theirs, dict(zip(_QUALITY, map(float, quality), strict=True))


def _adjustment(offsets: Floats, outcomes: Floats, weight: Floats) -> float:
    """Estimate how the matches' mean outcome would change if they stood where the group does.

    Matches lean towards their own groups' features, the more so with many features. A linear fit
    among them takes out most of that bias. `offsets` are measured from the group's centre.
    """
    used = weight > 0
    if used.sum() <= 10 * (offsets.shape[1] + 1):
        return 0.0
    offsets, outcomes, weight = offsets[used], outcomes[used], weight[used]
    lean, root = np.average(offsets, axis=0, weights=weight), np.sqrt(weight)
    centred = (outcomes - np.average(outcomes, weights=weight)) * root
    slopes = np.linalg.lstsq((offsets - lean) * root[:, np.newaxis], centred, rcond=1e-6)[0]
    return float(-lean @ slopes)


def _consistency(index: Index, rng: np.random.Generator) -> float:
    """Return how often people get the decision of their nearest neighbours, of any group."""
    everyone = index.indexed
    probe = everyone.sample(rng)
    _, nearest = index.nearest(probe.points, NEIGHBOURS + 1)
    (counts, weight, hits), near = probe.sums[:, :3].T, everyone.sums[nearest]
    # Take points until they hold enough neighbours, and leave the person out of their own point.
    taken = np.cumsum(near[..., 0], axis=1) - near[..., 0] <= NEIGHBOURS
    around, around_hits = ((near[..., column] * taken).sum(axis=1) for column in (1, 2))
    one = weight / counts
    agree = hits * (around_hits - one) + (weight - hits) * (around - around_hits - one)
    return float(
        np.nan_to_num(divide(agree, around - one), posinf=0, neginf=0).sum() / weight.sum()
    )


NEIGHBOURS, SAMPLE = 5, 2000
# The distance between two categories of a feature, which nothing else comes near.
CATEGORY_APART = 1e6
# Threads take longer to start than fewer points take to look up.
_MANY = 1000


class Points(NamedTuple):
    """People at distinct points.

    Attributes:
        points: The points.
        sums: For each, the sums of a mean, in the order of `MeanSums`.
        ids: For each, its number among everyone's points, in rising order.
    """

    points: Floats
    sums: Floats
    ids: Indices

    def sample(self, rng: np.random.Generator) -> Points:
        """Keep at most `SAMPLE` points."""
        kept = np.sort(rng.permutation(len(self.points))[:SAMPLE])
        return Points(self.points[kept], self.sums[kept], self.ids[kept])


class Matches(NamedTuple):
    """The nearest people to some points.

    Attributes:
        others: The people who were matched, and perhaps more.
        distance: For each point, the distances to its neighbours, nearest first.
        nearest: Those neighbours' places in `others`.
        spacing: How far the others nearly always are, at most, from each other.
    """

    others: Points
    distance: Floats
    nearest: Indices
    spacing: float


class Index:
    """Finds neighbours among some people."""

    def __init__(self, indexed: Points) -> None:
        from scipy.spatial import KDTree  # SciPy is slow to import

        self.indexed, self._tree = indexed, KDTree(indexed.points)

    def nearest(self, points: Floats, most: int) -> tuple[Floats, Indices]:
        """Return the distances and the positions of each point's nearest neighbours."""
        ranks = list(range(1, min(most, self._tree.n) + 1))
        distances, positions = self._tree.query(
            points, ranks, workers=-1 if len(points) > _MANY else 1
        )
        return np.asarray(distances), np.asarray(positions)

    def matches(self, points: Floats, rng: np.random.Generator) -> Matches:
        """Match points with any of these people."""
        return Matches(self.indexed, *self.nearest(points, NEIGHBOURS), self._spacing(rng))

    def matches_outside(self, points: Floats, group: Points) -> Matches | None:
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
            apart, neighbours = self.nearest(points[waiting], most)
            is_other = self._without(group, neighbours, slice(0, 2)).min(axis=-1) > 0
            first = np.argsort(~is_other, axis=1, kind="stable")[:, :NEIGHBOURS]
            distance[waiting] = np.take_along_axis(apart, first, axis=1)
            nearest[waiting] = np.take_along_axis(neighbours, first, axis=1)
            waiting = waiting[is_other.sum(axis=1) < NEIGHBOURS]
            most = len(group.points) + NEIGHBOURS
        used, place = np.unique(nearest, return_inverse=True)
        others = Points(self.indexed.points[used], self._without(group, used, slice(None)), used)
        return Matches(others, distance, place.reshape(nearest.shape), self._usual_spacing)

    def _without(self, group: Points, positions: Indices, sums: slice) -> Floats:
        """Return the sums at some points, less those of a group."""
        ids = self.indexed.ids[positions]
        place = group.ids.searchsorted(ids).clip(max=len(group.ids) - 1)
        group_part = group.sums[place, sums] * (group.ids[place] == ids)[..., np.newaxis]
        return np.asarray(self.indexed.sums[positions, sums] - group_part)

    def _spacing(self, rng: np.random.Generator) -> float:
        probe = self.indexed.sample(rng)
        gaps = np.where(probe.sums[:, 0] > 1, 0.0, self.nearest(probe.points, 2)[0][:, -1])
        return float(np.quantile(np.where(gaps < CATEGORY_APART, gaps, 0.0), 0.95))

    @cached_property
    def _usual_spacing(self) -> float:
        return self._spacing(np.random.default_rng(0))

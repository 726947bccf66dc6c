"""Individual fairness: each person against the most alike people in other groups.

Numeric features are scaled to a standard deviation of 1, and categories must be equal. People with
the same features are one point of a k-d tree, so their order cannot matter.
"""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from fairchecks._evaluate.contrasts import Measured, Obstacle, against_own
from fairchecks._evaluate.measures import features, means
from fairchecks._evaluate.measures.strata import LEAST_RETAINED
from fairchecks._evaluate.population import Population
from fairchecks._report.words import figure, group_name, percent
from fairchecks._spec.rule import Rule
from fairchecks._stats.arms import Estimates, Floats, Indices, divide

_NEIGHBOURS = 5
# A tree slows down as dimensions grow, so beyond these only a sample of each group is matched.
_FAST_DIMENSIONS, _SAMPLE = 8, 2000
# A match within this many standard deviations in each feature is always close enough.
_CLOSE = 0.25
_CATEGORY_APART = 1e6
_QUALITY = ("matched_share", "mean_distance", "adjustment", "disagreement")


class _Crowd(NamedTuple):
    """People at distinct points. `sums` has the rows that `means.of_sums` takes."""

    points: Floats
    sums: Floats


class _Index:
    def __init__(self, points: Floats) -> None:
        from scipy.spatial import KDTree  # SciPy is slow to import

        self._tree = KDTree(points)

    def nearest(self, points: Floats, most: int) -> tuple[Floats, Indices]:
        """Give the distances and the positions of each point's nearest neighbours."""
        ranks = list(range(1, min(most, self._tree.n) + 1))
        distances, positions = self._tree.query(points, ranks, workers=-1)
        return np.asarray(distances), np.asarray(positions)


def measure(rule: Rule, population: Population) -> Measured:
    """Compare each group's outcomes with those of its members' matches."""
    members, metric = population.members, rule.metrics[0]
    points, point_of, dimensions = _points(rule, population)
    sums, centre = _cell_sums(rule, population)
    rng = np.random.default_rng(0)

    def crowd(cells: Indices) -> _Crowd:
        used, slot = np.unique(point_of[cells], return_inverse=True)
        totals = [np.bincount(slot, column, len(used)) for column in sums[cells].T]
        return _Crowd(points[used], np.column_stack(totals))

    sides, rows = np.zeros((2, members.groups, sums.shape[1])), []
    counted = sums[:, 1] > 0
    for at, group in enumerate(population.ids):
        own, others = (
            crowd(np.flatnonzero(counted & side))
            for side in (members.group == at, members.group != at)
        )
        quality: dict[str, Any] = dict.fromkeys(_QUALITY, math.nan)
        if len(own.points) and len(others.points):
            own = _sample(own, rng) if dimensions > _FAST_DIMENSIONS else own
            sides[0, at], sides[1, at], quality = _match(own, others, dimensions, rng)
        rows.append({"group": dict(zip(rule.by, group, strict=True)), **quality})
    found = _estimates(rule, sides.reshape(-1, sums.shape[1]), centre)
    # A linear fit is not the truth, so the bounds allow for half of its adjustment being wrong.
    doubt = np.nan_to_num([0.0] * len(rows) + [abs(row["adjustment"]) / 2 for row in rows])
    found = replace(found, error=np.hypot(found.error, doubt))
    contrast = against_own(metric, found, "both", 2 * max(members.groups, 1))
    shares = np.array([row["matched_share"] for row in rows], dtype=np.float64)
    doubtful = shares < LEAST_RETAINED
    measured = Measured(
        [replace(contrast, other_name="their matches", doubtful=doubtful)], {"matches": rows}
    )
    if doubtful.any():
        worst = int(np.nanargmin(shares))
        measured.doubt = Obstacle(
            "no_overlap",
            f"Only {percent(shares[worst])} of {group_name(population.ids[worst])} have a close "
            f"match in another group, and {LEAST_RETAINED:.0%} must. Use fewer features.",
        )
    if apart := [row["disagreement"] for row in rows if not math.isnan(row["disagreement"])]:
        measured.notes.append(
            f"Opposite gaps cancel in a group's total. Counted in either direction, a group's "
            f"outcomes differ from its matches' by up to {figure(max(apart))} on average."
        )
    if dimensions > _FAST_DIMENSIONS:
        measured.notes.append(
            f"With over {_FAST_DIMENSIONS} numeric features, a seeded sample of at most "
            f"{_SAMPLE:,} points in each group was matched."
        )
    if rule.decision and sums[counted, 0].sum() > _NEIGHBOURS:
        _add_consistency(measured, crowd(np.flatnonzero(counted)), rng)
    return measured


def _points(rule: Rule, population: Population) -> tuple[Floats, Indices, int]:
    """Give the distinct points, each cell's point, and the number of numeric features."""
    table, at = population.table, population.members.cells
    people, columns, dimensions = table.cells.people[at], [], 0
    for name in rule.features if len(at) else ():
        values = features.numbers(table, name, at)
        if values is None:
            columns.append(features.levels(table, name, at) * _CATEGORY_APART)
            continue
        # Numeric features come first.
        columns.insert(dimensions, _scaled(values, people))
        dimensions += 1
    points, point_of = np.unique(
        np.column_stack(columns or [at * 0.0]), axis=0, return_inverse=True
    )
    return points, point_of.ravel(), dimensions


def _scaled(values: Floats, people: Floats) -> Floats:
    """Scale by the spread with the tails pulled in, so that one 99999 cannot flatten the rest."""
    order = np.argsort(values)
    running = np.cumsum(people[order])
    tamed = np.clip(
        values, *values[order[running.searchsorted(running[-1] * np.array([0.02, 0.98]))]]
    )
    usual = tamed if np.ptp(tamed) else values
    centre = np.average(usual, weights=people)
    spread = math.sqrt(np.average((usual - centre) ** 2, weights=people))
    return np.clip((values - float(centre)) / (spread or 1), -1e4, 1e4)


def _cell_sums(rule: Rule, population: Population) -> tuple[Floats, float]:
    table, at = population.table, population.members.cells
    weight, squares = table.cells.weight[at], table.cells.squared_weight[at]
    if rule.decision:
        outcome, none = table.outcomes["decision"].astype(np.float64), np.zeros(len(table.known))
        found, centre = [(outcome, none)] * 2, 0.0
    else:
        found = [means.moments(rule, table, mass) for mass in ("weight", "squared_weight")]
        centre = float(np.median(found[0][0][at])) if len(at) else 0.0
    columns = [table.cells.people[at]]
    for mass, (mean, spread) in zip((weight, squares), found, strict=True):
        off = mean[at] - centre
        columns += [mass, mass * off, spread[at] + mass * off**2]
    return np.column_stack(columns), centre


def _estimates(rule: Rule, sums: Floats, centre: float) -> Estimates:
    if not rule.decision:
        return means.of_sums(sums, np.full(len(sums), centre), (-math.inf, math.inf))
    people, mass, hits, _, squares, hit_squares, _ = sums.T
    hits, hit_squares = np.clip(hits, 0, mass), np.clip(hit_squares, 0, squares)
    shares = [hits, mass - hits, hit_squares, squares - hit_squares, people]
    return Estimates.of_shares(np.column_stack(shares), weighted=True)


def _sample(crowd: _Crowd, rng: np.random.Generator) -> _Crowd:
    kept = np.sort(rng.permutation(len(crowd.points))[:_SAMPLE])
    return _Crowd(crowd.points[kept], crowd.sums[kept])


def _match(
    own: _Crowd, others: _Crowd, dimensions: int, rng: np.random.Generator
) -> tuple[Floats, Floats, dict[str, Any]]:
    """Give the sums of those who have a close match, the sums of the matches, and their quality."""
    tree = _Index(others.points)
    distance, nearest = tree.nearest(own.points, _NEIGHBOURS)
    # Close is at most twice as far as the others nearly always are from each other.
    probe = _sample(others, rng)
    gaps = np.where(probe.sums[:, 0] > 1, 0.0, tree.nearest(probe.points, 2)[0][:, -1])
    gaps = np.where(gaps < _CATEGORY_APART, gaps, 0.0)
    close = distance[:, 0] <= max(_CLOSE * math.sqrt(dimensions), 2 * np.quantile(gaps, 0.95))
    # A person's weight is shared among all who are equally near.
    tied = (distance <= distance[:, :1] * (1 + 1e-9) + 1e-12) & close[:, np.newaxis]
    pull = others.sums[nearest, 1] * tied
    pull = np.nan_to_num(divide(pull, pull.sum(axis=1, keepdims=True))) * own.sums[:, 1:2]
    scale = np.bincount(nearest.ravel(), pull.ravel(), len(others.points)) / others.sums[:, 1]
    # Someone who is matched many times counts as heavily weighted, which widens the bounds.
    factors = np.column_stack([scale > 0, *[scale] * 3, *[scale**2] * 3])
    mine, theirs = own.sums[close], (others.sums * factors).sum(axis=0)
    if not close.any():
        return mine.sum(axis=0), theirs, dict.fromkeys(_QUALITY, math.nan) | {"matched_share": 0.0}
    outcomes, weight = others.sums[:, 2] / others.sums[:, 1], mine[:, 1]
    centre = np.average(own.points[close, :dimensions], axis=0, weights=weight)
    adjustment = _adjustment(
        others.points[:, :dimensions] - centre, outcomes, scale * others.sums[:, 1]
    )
    for mass in (1, 4):  # moves every match's outcome by that much
        theirs[mass + 2] += adjustment * (2 * theirs[mass + 1] + adjustment * theirs[mass])
        theirs[mass + 1] += adjustment * theirs[mass]
    apart = abs(mine[:, 2] - (pull * outcomes[nearest]).sum(axis=1)[close])
    quality = (
        (mine[:, :2].sum(axis=0) / own.sums[:, :2].sum(axis=0)).min(),  # by people and by weight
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


def _add_consistency(measured: Measured, everyone: _Crowd, rng: np.random.Generator) -> None:
    """Add how often people get the decision of their nearest neighbours, of any group."""
    probe, tree = _sample(everyone, rng), _Index(everyone.points)
    _, nearest = tree.nearest(probe.points, _NEIGHBOURS + 1)
    (people, mass, hits), near = probe.sums[:, :3].T, everyone.sums[nearest]
    # Take points until they hold enough neighbours, and leave the person out of their own point.
    taken = np.cumsum(near[..., 0], axis=1) - near[..., 0] <= _NEIGHBOURS
    around, around_hits = ((near[..., column] * taken).sum(axis=1) for column in (1, 2))
    one = mass / people
    agree = hits * (around_hits - one) + (mass - hits) * (around - around_hits - one)
    consistency = float(
        np.nan_to_num(divide(agree, around - one), posinf=0, neginf=0).sum() / mass.sum()
    )
    measured.details["consistency"] = [{"neighbours": _NEIGHBOURS, "consistency": consistency}]
    measured.notes.append(
        f"Neighbour consistency is {consistency:.3f}. It decides nothing, since it barely moves "
        "when a small group is treated badly."
    )

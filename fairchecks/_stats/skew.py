"""How far one more row or cluster could move a figure.

Where values are skewed or rare, a small group often holds none of the large ones, and its standard
error is then too small. So each bound allows for one imaginary row against the group, as Clopper
and Pearson's do for a rate. The other groups say how large that row may be.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from fairchecks._stats.clusters import Clusters
from fairchecks._util.arrays import Floats, divide, divide_or_zero

# Buckets tell the number of clusters only up to about here.
_MOST_CLUSTERS = 5000
# In standard deviations, about the most that chance gives any of the buckets.
_NOISE = 3


class Spread(NamedTuple):
    """The values of all compared groups together."""

    mean: float
    variance: float
    least: float
    most: float


def pull_of_a_row(
    value: Floats, size: Floats, everyone: Spread, extremes: Floats | None, errors: float = 0.5
) -> Floats:
    """Return how far the imaginary row moves each mean: a column for down, and one for up.

    Args:
        value: The means.
        size: Their effective sizes.
        everyone: The values of all groups.
        extremes: Each group's own least and greatest value, with NaN where that is not known.
        errors: The row is large enough to move a mean by about so many standard errors, if any
            group has one as large.
    """
    mean, variance, least, most = everyone
    own_least, own_most = np.full((2, len(value)), np.nan) if extremes is None else extremes.T
    # This grows with the group, so that one outlier elsewhere cannot swamp a small one.
    usual = errors * np.sqrt(variance * size)
    # Where most rows lie at one end, these are the sizes of a typical event.
    down, up = divide(np.full(2, variance), np.maximum([most - mean, mean - least], 0))
    low = np.fmax(least, np.fmin(own_least, mean - np.fmax(usual, down)))
    high = np.fmin(most, np.fmax(own_most, mean + np.fmax(usual, up)))
    moves = divide(np.column_stack([value - low, high - value]), (size + 1)[:, np.newaxis])
    return np.where(np.isfinite(moves), moves, 0.0).clip(0)


def pull_of_a_cluster(value: Floats, clusters: Clusters, least: float, most: float) -> Floats:
    """Return the same for an imaginary cluster, whose rows lie between a least and a most."""
    size = np.fmin(clusters.unmerged(), 1e18)
    is_known = np.isfinite(value) & np.isfinite(clusters.variance) & (clusters.count() < 1e9)
    if not is_known.any():
        return np.zeros((len(value), 2))
    # Clusters that share a bucket cannot be told apart, but the variance of their mean is known.
    counts = np.minimum(size, _MOST_CLUSTERS)[is_known]
    mean = float(np.average(value[is_known], weights=counts))
    variance = float(np.average(clusters.variance[is_known] * counts, weights=counts))
    # An unusual cluster stands out from the noise of the others in its bucket, and is diluted.
    residuals, shares = clusters.residuals[is_known], clusters.shares[is_known]
    others = np.maximum(shares * counts[:, np.newaxis] - 1, 0)
    undiluted = abs(residuals) * counts[:, np.newaxis] - _NOISE * np.sqrt(variance * others)
    distance = np.maximum(undiluted, abs(divide_or_zero(residuals, shares)))
    reach = value[is_known, np.newaxis] + np.sign(residuals) * distance
    everyone = Spread(mean, variance, max(least, reach.min()), min(most, reach.max()))
    # Rare clusters stand out less than rare rows, since the other clusters' rows vary too.
    return pull_of_a_row(value, size, everyone, None, errors=1)

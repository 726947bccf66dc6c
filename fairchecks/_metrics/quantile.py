"""A quantile of the score, by NumPy's default rule, with bounds from order statistics."""

from __future__ import annotations

import copy
from collections.abc import Mapping
from dataclasses import dataclass
from statistics import NormalDist
from typing import Any

import numpy as np

from fairchecks._metrics.base import (
    NOT_NEGATIVE,
    SIGNED,
    Description,
    HistogramMetric,
    Histograms,
    Metric,
)
from fairchecks._notes import About, Note
from fairchecks._people import People
from fairchecks._stats.estimates import UNBOUNDED, Distribution, Estimates, Margins
from fairchecks._util.arrays import Floats, divide_or_zero

# Each side keeps the scores at so many ranks below its quantile, and at as many above it.
_KEPT_RANKS = 128
# Those ranks reach at least so many standard deviations of the quantile's rank.
_REACH = 10
# And so many reach further, for the skew of that rank where q is near 0 or 1.
_SPARE_RANKS = 8


class _Quantile(HistogramMetric):
    """The q-quantile of each side's scores. It cannot be weighted, or averaged over strata."""

    name = "quantile"
    description = Description(
        "quantile",
        "The score that a set share of a group lies under. For a half, that is the median.",
        question="Is the chosen quantile of the score the same in each group?",
        other_names=("median", "percentile"),
    )
    reads = ("score",)
    method = "order statistics"
    span = SIGNED
    options = (*HistogramMetric.options, "q")
    # A report keeps no record of how far binning may have moved its figures.
    refuses = ("max_worsening",)
    rises_with = "positive"

    def variant(self, options: Mapping[str, Any]) -> Metric:
        named = copy.copy(self)
        name = f"{options['q']:g} quantile" if "q" in options else "median"
        named.description = self.description._replace(name=name)
        return named

    def value(self, histograms: Histograms, people: People) -> Estimates:
        q, size = people.columns.settings["q"], histograms.totals.people
        position = np.maximum(size - 1, 0) * q
        ranks = np.column_stack([np.floor(position), np.ceil(position)])
        least, likely, most = _scores_at(histograms, ranks)
        fraction = position - ranks[:, 0]
        quantile = likely[:, 0] + fraction * (likely[:, 1] - likely[:, 0])
        allowance = np.maximum(likely - least, most - likely).max(axis=1)

        steps = np.arange(_KEPT_RANKS) * _rank_step(size, q)[:, np.newaxis]
        lower_scores, _, _ = _scores_at(histograms, ranks[:, :1] - steps)
        _, _, upper_scores = _scores_at(histograms, ranks[:, 1:] + steps)
        below, above = (
            quantile[:, np.newaxis] - lower_scores,
            upper_scores - quantile[:, np.newaxis],
        )
        return Estimates(
            _OrderStatistics(q),
            total=np.nan_to_num(quantile),
            total_weight=(size > 0).astype(np.float64),
            people=size,
            effective_size=size,
            error=np.nan_to_num(allowance),
            span=NOT_NEGATIVE if people.columns.is_ratio else SIGNED,
            distances=np.nan_to_num(np.stack([below, above], axis=1), nan=UNBOUNDED),
        )

    def imprecision(self, estimates: Estimates) -> Note | None:
        worst = float(estimates.error.max(initial=0))
        return Note(About.BINNED_FIGURE, metric=self.display_name, error=worst) if worst else None


def _scores_at(histograms: Histograms, ranks: Floats) -> Floats:
    """Return the least, the likely and the greatest score at some ranks of each side, from 0.

    A bin's people are taken to lie evenly between its ends. A rank that nobody has gives NaN.
    """
    counts, sizes = histograms.positives, histograms.totals.people[:, np.newaxis]
    if not len(counts):
        return np.full((3, *ranks.shape), np.nan)
    ends, overall_rank = np.cumsum(counts), np.cumsum(sizes, axis=0) - sizes + ranks
    bins = np.searchsorted(ends, overall_rank, side="right").clip(max=len(counts) - 1)
    least, most = histograms.least[bins], histograms.most[bins]
    rank_in_bin = overall_rank - (ends - counts)[bins]
    likely = least + (most - least) * divide_or_zero(rank_in_bin, counts[bins] - 1)
    return np.where((ranks >= 0) & (ranks < sizes), [least, likely, most], np.nan)


def _rank_step(size: Floats, q: float) -> Floats:
    """Return the distance between the ranks that are kept. In a small group, that is 1."""
    reach: Floats = _REACH * np.sqrt(size * q * (1 - q))
    return np.ceil(reach / (_KEPT_RANKS - _SPARE_RANKS)).clip(min=1)


@dataclass(frozen=True)
class _OrderStatistics(Distribution):
    """The number of scores under the true quantile is binomial, whatever their distribution."""

    q: float
    has_jumps = True

    def standard_error(self, estimates: Estimates) -> Floats:
        _, down, up = self.margins(estimates, NormalDist().cdf(-1), 1.0)
        return (down + up) / 2

    def margins(self, estimates: Estimates, tail: float, growth: float) -> Margins:
        from scipy.stats import binom  # SciPy is slow to import

        assert estimates.distances is not None
        size, value = estimates.people, estimates.value
        position, step = np.maximum(size - 1, 0) * self.q, _rank_step(size, self.q)
        lowest_rank = binom.ppf(tail, size, self.q) - 1
        highest_rank = size - binom.ppf(tail, size, 1 - self.q)
        ranks_away = np.array([np.floor(position) - lowest_rank, highest_rank - np.ceil(position)])
        places = np.ceil(ranks_away / step).clip(0, _KEPT_RANKS).astype(np.intp)
        kept = np.pad(estimates.distances, ((0, 0), (0, 0), (0, 1)), constant_values=UNBOUNDED)
        sides = np.arange(len(size))
        down = kept[sides, 0, places[0]] / np.sqrt(growth)
        up = kept[sides, 1, places[1]] / np.sqrt(growth)
        return Margins(value, np.clip(value - estimates.span[0], 0, down), up)


METRICS = (_Quantile(),)

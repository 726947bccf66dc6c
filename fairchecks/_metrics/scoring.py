"""The scoring rate: the share of a group that scores strictly above the median of everyone."""

from __future__ import annotations

from typing import Literal

import numpy as np

from fairchecks._metrics.base import Description, GapOptions, Metric, Statistics
from fairchecks._metrics.sample import Columns, Sample
from fairchecks._options.groups import ClusterOptions
from fairchecks._stats.estimates import Estimates
from fairchecks._tally.grouping import Key
from fairchecks._util.arrays import Flags

Name = Literal["scoring_rate"]


class _ScoringRate(Metric):
    name = "scoring_rate"
    description = Description(
        "scoring rate",
        "The share of people who score above the median of everyone.",
        question="Does each group get high scores equally often?",
        counts="high scores",
    )
    reads = ("score",)
    options = (GapOptions, ClusterOptions)
    is_count = True

    def statistics(self, columns: Columns) -> Statistics:
        return Statistics(keys=(_key(columns),))

    def estimate(self, sample: Sample) -> Estimates:
        return sample.share(_above_median(sample))

    def is_flat(self, sample: Sample) -> bool:
        return not np.ptp(_above_median(sample).astype(np.intp))


def _key(columns: Columns) -> Key:
    """The median is that of the rows that count, so each filter has a key of its own."""
    return Key(columns.score, "window", values=columns.where)


def _above_median(sample: Sample) -> Flags:
    """Compare with the median of everyone who has a score, whether their group is compared or not.

    Where the median lies between two scores, being above it is being above the lower one.
    """
    scores, weight = sample.cells.numbers(_key(sample.columns)), sample.scored_weight
    if not weight.any():
        return np.zeros(len(sample.members.cells), dtype=np.bool_)
    order = np.argsort(scores)
    running = np.cumsum(weight[order])
    half = running[-1] / 2 * (1 - 1e-12 if sample.cells.is_weighted else 1)
    median = scores[order[running.searchsorted(half)]]
    return np.asarray(scores[sample.members.cells] > median)


METRICS = (_ScoringRate(),)

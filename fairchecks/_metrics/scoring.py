"""The scoring rate: the share of a group that scores strictly above the median of everyone."""

from __future__ import annotations

import math
from typing import Literal

import numpy as np

from fairchecks._metrics.base import Description, GapOptions, Metric, Statistics
from fairchecks._metrics.sample import Columns, Sample
from fairchecks._notes import About, Note
from fairchecks._options.groups import ClusterOptions
from fairchecks._stats.estimates import Estimates
from fairchecks._tally.group_by import Key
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
    rises_with = "positive"
    is_count = True

    def statistics(self, columns: Columns) -> Statistics:
        return Statistics(keys=(_key(columns),))

    def estimate(self, sample: Sample) -> Estimates:
        return sample.share(_above_median(sample))

    def note(self, everyone: Sample) -> Note | None:
        """An audit must state the median."""
        median = sum(_middle(everyone)) / 2
        return Note(About.MEDIAN, column=everyone.columns.score, median=median)

    def is_flat(self, sample: Sample) -> bool:
        return not np.ptp(_above_median(sample).astype(np.intp))


def _key(columns: Columns) -> Key:
    """The median is that of the rows that count, so each filter has a key of its own."""
    return Key(columns.score, "window", values=columns.where)


def _above_median(sample: Sample) -> Flags:
    """Compare with the median of everyone who has a score, whether their group is compared or not.

    Where the median lies between two scores, being above it is being above the lower one.
    """
    scores = sample.cells.numbers(_key(sample.columns))
    return np.asarray(scores[sample.members.cells] > _middle(sample)[0])


def _middle(sample: Sample) -> tuple[float, float]:
    """Return the two scores that the median lies halfway between. They may be one."""
    scores, weight = sample.cells.numbers(_key(sample.columns)), sample.scored_weight
    if not weight.any():
        return math.inf, math.inf
    order = np.argsort(scores)
    running = np.cumsum(weight[order])
    half, slack = running[-1] / 2, 1e-12 * sample.cells.is_weighted
    low, high = (
        running.searchsorted(half * (1 - slack)),
        running.searchsorted(half * (1 + slack), "right"),
    )
    return float(scores[order[low]]), float(scores[order[high]])


METRICS = (_ScoringRate(),)

"""Counterfactual fairness: the share of a group whose decision would differ in another group."""

from __future__ import annotations

from typing import Annotated, TypedDict

import numpy as np

from fairchecks._metrics.base import Description, Metric
from fairchecks._metrics.sample import Sample
from fairchecks._options.groups import ClassOptions, ClusterOptions
from fairchecks._options.kinds import COLUMN
from fairchecks._options.option import UNDER_ONE, Option
from fairchecks._stats.estimates import Estimates


class FlipOptions(TypedDict, total=False):
    """The options of `counterfactual_fairness`."""

    counterfactual: Annotated[
        str | None, Option(COLUMN, "The column of predictions had the group been another.")
    ]
    max_flip_rate: Annotated[
        float | None,
        Option(UNDER_ONE, "The largest share of a group whose decision may flip.", is_limit=True),
    ]


class _FlipRate(Metric):
    name = "flip_rate"
    description = Description(
        "flip rate",
        "The share of people whose decision would change if their group did.",
        counts="flips",
    )
    reads = ("decision", "counterfactual")
    options = (ClassOptions, ClusterOptions, FlipOptions)
    limit = "max_flip_rate"
    better = "lower"
    is_count = True
    is_by_class = False

    def estimate(self, sample: Sample) -> Estimates:
        """Count a move into or out of any class that is checked."""
        one, other = (sample.outcomes[role][sample.members.cells] for role in self.reads)
        checked = list(sample.classes)
        return sample.share((one != other) & (np.isin(one, checked) | np.isin(other, checked)))


METRICS = (_FlipRate(),)

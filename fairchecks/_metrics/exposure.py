"""How visible each group is in ranked lists (Singh and Joachims, 2018)."""

from __future__ import annotations

from collections.abc import Set
from dataclasses import replace
from typing import Annotated, TypedDict

import numpy as np

from fairchecks._metrics.base import NOT_NEGATIVE, UNIT, Description, GapOptions, Metric, Statistics
from fairchecks._metrics.sample import Columns, Sample
from fairchecks._options.groups import ClusterOptions, SubgroupOptions
from fairchecks._options.kinds import COLUMN
from fairchecks._options.option import Option
from fairchecks._stats.clusters import Clusters
from fairchecks._stats.estimates import STUDENT_T, UNBOUNDED, Estimates
from fairchecks._tally.group_by import Term, exposure_term
from fairchecks._util.arrays import divide_or_zero


class ExposureOptions(TypedDict, total=False):
    """What exposure should be in proportion to."""

    relevance: Annotated[
        str | None,
        Option(
            COLUMN,
            "A column of merit, at least 0. Groups' exposure is compared for each unit of it.",
            is_question=True,
            in_name="for each unit of {}",
        ),
    ]


class _Exposure(Metric):
    """A ratio of sums. Groups compete for the places of a list, so chance goes by lists."""

    name = "exposure"
    description = Description(
        "exposure",
        "How visible a candidate is on average: 1 at rank 1, 0.5 at rank 3, and 0 if not shown.",
    )
    reads = ("rank",)
    options = (GapOptions, ClusterOptions, SubgroupOptions, ExposureOptions)
    rises_with = "positive"
    is_mean = True

    def variant(self, options: Set[str]) -> Metric:
        return METRICS["relevance" in options]

    def statistics(self, columns: Columns) -> Statistics:
        exposure = exposure_term(columns.score, columns.top)
        relevance = columns.settings["relevance"]
        terms = (exposure, Term(relevance, unit=True)) if relevance else (exposure,)
        return Statistics(terms=terms, extremes=(exposure,))

    def estimate(self, sample: Sample) -> Estimates:
        at, terms = sample.members.cells, self.statistics(sample.columns).terms
        weight = sample.cells.weight[at]
        exposure, merit, *_ = [*(weight * sample.moments([term])[0] for term in terms), weight]
        sums = sample.sides(sample.sums(exposure, merit, sample.cells.people[at], weight))
        has_merit = sums[..., 1].any(axis=tuple(range(1, sums.ndim - 1)), keepdims=True)
        sums[..., 0] *= has_merit  # or else the ratio is undefined
        clusters = None if sample.buckets is None else Clusters.of(sums[..., 0], sums[..., 1])
        total, base, people, weights = (sums.sum(axis=1) if clusters else sums).T
        # With no lists named, the table is one list, which says nothing of how lists vary.
        error = np.fmin(np.sqrt(clusters.variance) if clusters else people + np.inf, UNBOUNDED)
        found = Estimates(STUDENT_T, total, base, people, people, error, False, self.span, clusters)
        # The imaginary candidate has the group's mean relevance.
        per_person = Estimates(STUDENT_T, total, weights, people, people, error, span=UNIT)
        if (pull := sample.with_pull(per_person, terms[:1]).pull) is None:
            return found
        return replace(found, pull=pull * divide_or_zero(weights, base)[:, np.newaxis])


class _ExposurePerRelevance(_Exposure):
    name = "exposure_per_relevance"
    description = Description(
        "exposure for each unit of relevance",
        "A group's total exposure, divided by its total relevance.",
        among="relevance",
    )
    span = NOT_NEGATIVE


METRICS = (_Exposure(), _ExposurePerRelevance())

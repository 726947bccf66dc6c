"""Metrics that are the mean of a score, of its error, or of a rank's exposure."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from fairchecks._metrics.base import (
    NOT_NEGATIVE,
    SIGNED,
    STUDENT,
    SUM_OPTIONS,
    UNIT,
    Description,
    Input,
    MeanMetric,
    Metric,
    Statistics,
    allow_for_skew,
    moments,
)
from fairchecks._notes import About, Inconclusive, Note, Reason
from fairchecks._people import Columns, People
from fairchecks._stats.design import effective_size
from fairchecks._stats.estimates import (
    STUDENT_T,
    UNBOUNDED,
    Clusters,
    Distribution,
    Estimates,
    Findings,
    Margins,
)
from fairchecks._stats.inference import is_far_under
from fairchecks._tally.group_by import Aggregate, exposure_aggregate
from fairchecks._util.arrays import Floats, divide_or_zero

# How many times the groups' own standard deviation the whole table's may be, for a pass.
_MOST_STRETCH = 5
# An inverted score's mean lies so many standard deviations lower for the positives, or more. For
# normal scores, that is an AUC of 0.4. With fewer people of a label, its mean is far from normal.
_INVERTED, _LEAST_OF_A_LABEL = 0.36, 10


class _Mean(MeanMetric):
    """The mean of a form of the score, less the label if one is read."""

    def __init__(
        self,
        name: str,
        form: str,
        span: tuple[float, float],
        reads: tuple[Input, ...],
        description: Description,
    ) -> None:
        self.name, self._form, self.span = name, form, span
        self.reads, self.description = reads, description
        self.is_error = self.needs_label
        self.rises_with = "positive" if form == "plain" else "error"
        self.has_ratio = not (self.is_error and self.span == SIGNED)

    def aggregates(self, columns: Columns) -> tuple[Aggregate, ...]:
        if columns.target:
            return (Aggregate(columns.score, self._form, minus=columns.target),)
        labels = (0.0, 1.0) if self.needs_label else (0.0,)
        return tuple(
            Aggregate(columns.score, self._form, offset=label, unit=self.reads_probability)
            for label in labels
        )


class _RootMean(_Mean):
    """The root of a mean of squares."""

    def value(self, means: Estimates, people: People) -> Estimates:
        return replace(means, distribution=_RootOfMean())

    def mean_behind(self, value: float) -> float:
        return value * value


class _RootOfMean(Distribution):
    """The estimates hold the mean itself, so that strata are averaged before the root is taken."""

    is_mean = True

    def numerator_and_denominator(self, total: Floats, weight: Floats) -> tuple[Floats, Floats]:
        return np.sqrt(np.maximum(divide_or_zero(total, weight), 0)) * weight, weight

    def standard_error(self, estimates: Estimates) -> Floats:
        return divide_or_zero(STUDENT_T.standard_error(estimates), 2 * estimates.value)

    def margins(self, estimates: Estimates, tail: float, growth: float) -> Margins:
        _, down, up = replace(estimates, distribution=STUDENT_T).margins(tail, growth)
        root = estimates.value
        low, high = np.sqrt(np.maximum(root**2 - down, 0)), np.sqrt(root**2 + up)
        return Margins(root, root - low, np.where(up < UNBOUNDED, high - root, UNBOUNDED))


class _BrierScore(_Mean):
    def inversion(self, everyone: People) -> Note | None:
        """Find a score that 1 less the score would beat, or that falls as the label rises."""
        estimate, columns = self.estimate(everyone), everyone.columns
        error, size = float(estimate.value[0]), float(estimate.effective_size[0])
        if size > 0 and is_far_under(0.5, error, 0.25 / size, everyone.table.scope.fault_tail):
            about = About.INVERTED_PROBABILITY
            return Note(about, score=columns.score, label=columns.label, error=error)
        return self._lower_for_positives(everyone)

    def _lower_for_positives(self, everyone: People) -> Note | None:
        cells, members, columns = everyone.cells, everyone.members.cells, everyone.columns
        # The mean score follows from the squared distances to 0 and to 1, which are counted.
        to_0, to_1 = (moments(everyone, [aggregate])[0] for aggregate in self.aggregates(columns))
        amounts = (
            np.array([np.ones_like(to_0), (1 + to_0 - to_1) / 2, to_0]) * cells.weight[members]
        )
        by_label = np.column_stack([flags := everyone.is_positive("label"), ~flags])
        weight, total, total_of_squares = amounts @ by_label
        if not weight.all():
            return None
        mean, size = (
            total / weight,
            effective_size(weight, cells.squared_weight[members] @ by_label),
        )
        variance = np.maximum(total_of_squares / weight - mean**2, 0)
        of_positives, of_negatives = mean.tolist()
        # A few people of one label may vary little by chance, so the larger spread stands for both.
        noise = float(variance.max() * (1 / size).sum())
        if (
            size.min() >= _LEAST_OF_A_LABEL
            and of_negatives - of_positives > max(_INVERTED * np.sqrt(variance.mean()), 1e-6)
            and is_far_under(of_positives, of_negatives, noise, everyone.table.scope.fault_tail)
        ):
            means = {"of_positives": of_positives, "of_negatives": of_negatives}
            return Note(About.INVERTED_MEANS, score=columns.score, label=columns.label, **means)
        return None


class _StandardizedScore(MeanMetric):
    """The mean score, in sample standard deviations of everyone who has a score."""

    name = "standardized_score"
    description = Description(
        "standardised score",
        "The average score, divided by the standard deviation of all scores.",
        question="Is the average score the same in each group, measured by the scores' spread?",
        other_names=("standardized_mean_difference", "smd"),
    )
    reads = ("score",)
    span = SIGNED
    # An outlier that stretches the unit is found by comparing separate groups.
    options = tuple(option for option in SUM_OPTIONS if option != "subgroups")
    rises_with = "positive"
    has_ratio = False  # the deviation would cancel, which leaves `mean_score`

    def aggregates(self, columns: Columns) -> tuple[Aggregate, ...]:
        return (Aggregate(columns.score),)

    def value(self, means: Estimates, people: People) -> Estimates:
        centre, deviation, size = _all_scores(people)
        if not deviation > 0:
            return means  # every score is the same, which is inconclusive
        # The deviation is an estimate too. For normal scores, that adds d^2 / 2N to the variance
        # of a gap d, which is at most the sum of the two groups' z^2 / N.
        z = np.nan_to_num(means.value - centre) / deviation
        clusters = means.clusters
        if clusters:
            of_variance = _variance_residuals(people, centre) / deviation**2
            residuals = clusters.residuals / deviation - z[:, np.newaxis] * of_variance / 2
            clusters = Clusters(clusters.shares, residuals)
        return replace(
            means,
            total=means.total / deviation,
            error=np.sqrt((means.error / deviation) ** 2 + z**2 / size),
            pull=None if means.pull is None else means.pull / deviation,
            clusters=clusters,
            findings=Findings(inconclusive=_stretched_unit(means, people, deviation)),
        )


def _all_scores(people: People) -> tuple[float, float, float]:
    """Return the mean, the standard deviation and the effective number of all the scores."""
    cells, score = people.cells, people.columns.score
    has_score = cells.weight_with_number(score) > 0
    if not has_score.any():
        return 0.0, 0.0, 0.0
    mean, spread = (moment[has_score] for moment in cells.moments(Aggregate(score), "weight"))
    weight, squared_weight = cells.weight[has_score], cells.squared_weight[has_score]
    centre = np.average(mean, weights=weight)
    biased_variance = (spread + weight * (mean - centre) ** 2).sum() / weight.sum()
    (size,) = effective_size(weight.sum(keepdims=True), squared_weight.sum(keepdims=True))
    return centre, np.sqrt(biased_variance * size / (size - 1)) if size > 1 else 0.0, size


def _variance_residuals(people: People, centre: float) -> Floats:
    """Return each bucket's part in the error of the variance of all scores."""
    score = people.columns.score
    scored = np.flatnonzero(people.cells.weight_with_number(score))
    everyone = People.everyone_in(people.table, people.columns, scored)
    weight, (mean, spread) = people.cells.weight[scored], moments(everyone, [Aggregate(score)])
    squared_deviations, weights = everyone.merge(spread + weight * (mean - centre) ** 2, weight)
    return Clusters.of(squared_deviations, weights).residuals


def _stretched_unit(means: Estimates, people: People, deviation: float) -> Inconclusive | None:
    """An outlier or another segment can stretch the unit until no gap shows in it."""
    groups = np.flatnonzero(means.effective_size[: people.members.groups] > 1)
    size = means.effective_size[groups]
    variance = means.error[groups] ** 2 * size
    # The group that varies most may hold the outlier.
    calmer = np.argsort(variance)[: max(len(variance) - 1, 1)]
    usual = np.sqrt(np.average(variance[calmer], weights=size[calmer])) if len(groups) else 0
    if not usual or deviation <= _MOST_STRETCH * usual:
        return None
    times = float(deviation / usual)
    return Inconclusive.of(Reason.CROWDED_SCORES, About.STRETCHED_UNIT, times=times)


class _Exposure(Metric):
    """How visible each group is in ranked lists (Singh and Joachims, 2018).

    It is a ratio of two sums. Groups compete for the places of a list, so chance goes by lists.
    """

    name = "exposure"
    description = Description(
        "exposure",
        "How visible a candidate is on average: 1 at rank 1, 0.5 at rank 3, and 0 if not shown.",
    )
    reads = ("rank",)
    method = STUDENT
    options = (*SUM_OPTIONS, "relevance")
    merges = True
    rises_with = "positive"
    is_mean = True

    def variant(self, options: Mapping[str, Any]) -> Metric:
        return _ExposurePerRelevance() if "relevance" in options else self

    def statistics(self, columns: Columns) -> Statistics:
        exposure = exposure_aggregate(columns.score, columns.top)
        relevance = columns.settings["relevance"]
        aggregates = (exposure, Aggregate(relevance, unit=True)) if relevance else (exposure,)
        return Statistics(aggregates=aggregates, extremes=(exposure,))

    def estimate(self, people: People) -> Estimates:
        exposure_of_row, *relevance_of_row = self.statistics(people.columns).aggregates
        weight = people.cells.weight[people.members.cells]
        sums = people.merge(
            weight * moments(people, [exposure_of_row])[0],
            weight * moments(people, relevance_of_row)[0] if relevance_of_row else weight,
            people.cells.people[people.members.cells],
            weight,
        )
        has_lists = people.table.buckets is not None
        exposure, relevance, size, weights = sums.sum(axis=2) if has_lists else sums
        exposure = exposure * (relevance != 0)  # or else the ratio would be infinite
        clusters = Clusters.of(sums[0], sums[1]) if has_lists else None
        # With no lists named, the table is one list, which says nothing of how lists vary.
        error = np.fmin(np.sqrt(clusters.variance) if clusters else size + np.inf, UNBOUNDED)
        per_person = Estimates(STUDENT_T, exposure, weights, size, size, error)
        pull = allow_for_skew(people, per_person, [exposure_of_row]).pull
        if pull is not None:  # the imaginary candidate has the group's mean relevance
            pull = pull * divide_or_zero(weights, relevance)[:, np.newaxis]
        return replace(
            per_person, total_weight=relevance, span=self.span, clusters=clusters, pull=pull
        )


class _ExposurePerRelevance(_Exposure):
    name = "exposure_per_relevance"
    description = Description(
        "exposure for each unit of relevance",
        "A group's total exposure, divided by its total relevance.",
        among="relevance",
    )
    span = NOT_NEGATIVE


BRIER_SCORE = _BrierScore(
    "brier_score",
    "square",
    UNIT,
    ("label", "probability"),
    Description(
        "Brier score",
        "The mean squared gap between the score and the outcome. Lower is better.",
        question="Does the score predict the outcome equally well in each group?",
    ),
)
METRICS: tuple[Metric, ...] = (
    BRIER_SCORE,
    _Mean(
        "mean_score",
        "plain",
        SIGNED,
        ("score",),
        Description(
            "mean score",
            "The average score.",
            question="Is the average score the same in each group?",
        ),
    ),
    _Mean(
        "mean_error",
        "plain",
        SIGNED,
        ("target", "score"),
        Description("mean error", "How far the score lies above the true value, on average."),
    ),
    _Mean(
        "mean_absolute_error",
        "absolute",
        NOT_NEGATIVE,
        ("target", "score"),
        Description(
            "mean absolute error",
            "How far the score lies from the true value, on average.",
            other_names=("mae",),
        ),
    ),
    _Mean(
        "mean_squared_error",
        "square",
        NOT_NEGATIVE,
        ("target", "score"),
        Description(
            "mean squared error",
            "The average square of the score's distance from the true value.",
            other_names=("mse",),
        ),
    ),
    _RootMean(
        "root_mean_squared_error",
        "square",
        NOT_NEGATIVE,
        ("target", "score"),
        Description(
            "root mean squared error",
            "How far the score lies from the true value, with large errors counting most.",
            other_names=("rmse",),
        ),
    ),
    _StandardizedScore(),
    _Exposure(),
    _ExposurePerRelevance(),
)

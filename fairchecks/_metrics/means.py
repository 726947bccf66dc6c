"""Metrics that are the mean of a number."""

from __future__ import annotations

from dataclasses import replace
from typing import Literal

import numpy as np

from fairchecks._metrics.base import (
    NOT_NEGATIVE,
    SIGNED,
    UNIT,
    Description,
    GapOptions,
    Input,
    Metric,
    Statistics,
)
from fairchecks._metrics.sample import Columns, Members, Sample
from fairchecks._notes import About, Inconclusive, Note, Reason
from fairchecks._options.groups import ClusterOptions, SubgroupOptions
from fairchecks._stats.clusters import Clusters
from fairchecks._stats.estimates import Estimates
from fairchecks._stats.tests import is_far_under
from fairchecks._tally.group_by import Form, Term
from fairchecks._util.arrays import Floats, divide

Name = Literal[
    "brier_score",
    "mean_score",
    "mean_error",
    "mean_absolute_error",
    "mean_squared_error",
    "standardized_score",
]

# How many times the groups' own standard deviation the whole table's may be, for a pass.
_MOST_STRETCH = 5


class _Mean(Metric):
    """The mean of a form of the score, less the label if one is read."""

    options = (GapOptions, ClusterOptions, SubgroupOptions)
    is_mean = True

    def __init__(
        self,
        name: Name,
        form: Form,
        span: tuple[float, float],
        reads: tuple[Input, ...],
        description: Description,
    ) -> None:
        self.name, self._form, self.reads, self.description = name, form, reads, description
        self.span = span
        self.is_error = self.needs_label
        self.rises_with = "positive" if form == "plain" else "error"
        self.has_ratio = not (self.is_error and self.span == SIGNED)

    def statistics(self, columns: Columns) -> Statistics:
        score, form, unit = columns.score, self._form, self.reads_probability
        if columns.target:
            error = (Term(score, form, columns.target),)
            return Statistics(terms=error, spare_terms=(Term(score),), extremes=error)
        # Which values of a label mean yes is decided after counting, so either answer has a term.
        labels = (0.0, 1.0) if self.needs_label else (0.0,)
        terms = tuple(Term(score, form, "", label, unit) for label in labels)
        return Statistics(terms=terms, extremes=terms)

    def inversion(self, everyone: Sample, tail: float | None) -> Note | None:
        if not self.reads_probability:
            return None
        found, columns = self.estimate(everyone), everyone.columns
        error, size = float(found.value[0]), float(found.effective_size[0])
        # Above a half, 1 less the score would have the smaller error.
        if size > 0 and is_far_under(0.5, error, 0.25 / size, tail):
            facts = {"score": columns.score, "label": columns.label, "error": error}
            return Note(About.INVERTED_PROBABILITY, **facts)
        return None

    def estimate(self, sample: Sample) -> Estimates:
        cells, members, terms = sample.cells, sample.members, self.statistics(sample.columns).terms
        weight, squares = cells.weight[members.cells], cells.squared_weight[members.cells]
        mean, spread = sample.moments(terms)
        heavy_mean, heavy_spread = sample.moments(terms, "squared_weight")
        # Sums are taken about a centre near the values, so that a large offset cannot round them.
        centres = np.nan_to_num(divide(members.total(weight * mean), members.total(weight)))
        if sample.pool:
            common = np.average(mean, weights=weight) if weight.any() else 0.0
            centres = np.full(2 * len(sample.ids), common)
        off, heavy_off = mean - centres[members.group], heavy_mean - centres[members.group]
        parts = [cells.people[members.cells], weight, weight * off, spread + weight * off**2]
        parts += [squares, squares * heavy_off, heavy_spread + squares * heavy_off**2]
        sums = sample.sides(sample.sums(*parts))
        # With a ratio, negative scores have been refused.
        is_unsigned = sample.columns.is_ratio and self.span == SIGNED
        means = sample.design.means(sums, centres, NOT_NEGATIVE if is_unsigned else self.span)
        return sample.with_pull(means, terms)


class _StandardizedScore(_Mean):
    """The mean score, in sample standard deviations of everyone who has a score."""

    refuses = ("subgroups",)  # an outlier that stretches the unit is found between separate groups

    def __init__(self) -> None:
        description = Description(
            "standardised score",
            "The average score, divided by the standard deviation of all scores.",
            question="Is the average score the same in each group, measured by the scores' spread?",
            other_names=("standardized_mean_difference", "smd"),
        )
        super().__init__("standardized_score", "plain", SIGNED, ("score",), description)
        self.has_ratio = False  # the deviation would cancel, which leaves `mean_score`

    def estimate(self, sample: Sample) -> Estimates:
        means = super().estimate(sample)
        centre, deviation, size = self._whole_table(sample)
        if not deviation > 0:
            return means  # every score is the same, which is inconclusive
        # The deviation is an estimate too. For normal scores, that adds d^2 / 2N to the variance
        # of a gap d, which is at most the sum of the two groups' z^2 / N.
        z = np.nan_to_num(means.value - centre) / deviation
        error = np.sqrt((means.error / deviation) ** 2 + z**2 / size)
        pull = None if means.pull is None else means.pull / deviation
        found = replace(means, total=means.total / deviation, error=error, pull=pull)
        if means.clusters:
            of_variance = self._variance_residuals(sample, centre) / deviation**2
            residuals = means.clusters.residuals / deviation - z[:, np.newaxis] * of_variance / 2
            found = replace(found, clusters=Clusters(means.clusters.shares, residuals))
        return found

    def _variance_residuals(self, sample: Sample, centre: float) -> Floats:
        """Return each bucket's part in the error of the variance of all scores."""
        (term,), weight = self.statistics(sample.columns).terms, sample.scored_weight
        scored = np.flatnonzero(weight)
        mean, spread = (each[scored] for each in sample.cells.moments(term, "weight"))
        everyone = sample._replace(members=Members.pooled(scored))
        sums = everyone.sums(spread + weight[scored] * (mean - centre) ** 2, weight[scored])
        return Clusters.of(sums[..., 0], sums[..., 1]).residuals

    def doubt(self, sample: Sample) -> Inconclusive | None:
        """An outlier or another segment can stretch the unit until no gap shows in it."""
        own = super().estimate(sample._replace(pool=None))
        usable = own.effective_size > 1
        variance, size = (own.error**2 * own.effective_size)[usable], own.effective_size[usable]
        # The widest may hold the outlier.
        calmer = np.argsort(variance)[: max(len(variance) - 1, 1)]
        usual = np.sqrt(np.average(variance[calmer], weights=size[calmer])) if usable.any() else 0
        times = self._whole_table(sample)[1] / usual if usual else 0
        if times <= _MOST_STRETCH:
            return None
        return Inconclusive.of(Reason.CROWDED_SCORES, About.STRETCHED_UNIT, times=float(times))

    def _whole_table(self, sample: Sample) -> tuple[float, float, float]:
        """Return the mean of all scores, their standard deviation and their effective number."""
        has_score = sample.scored_weight > 0
        if not has_score.any():
            return 0.0, 0.0, 0.0
        (term,) = self.statistics(sample.columns).terms
        mean, spread = (part[has_score] for part in sample.cells.moments(term, "weight"))
        weight, squares = sample.cells.weight[has_score], sample.cells.squared_weight[has_score]
        centre = np.average(mean, weights=weight)
        biased = (spread + weight * (mean - centre) ** 2).sum() / weight.sum()
        (size,) = sample.design.effective_size(
            weight.sum(keepdims=True), squares.sum(keepdims=True)
        )
        return centre, np.sqrt(biased * size / (size - 1)) if size > 1 else 0.0, size


METRICS: tuple[Metric, ...] = (
    _Mean(
        "brier_score",
        "square",
        UNIT,
        ("label", "probability"),
        Description(
            "Brier score",
            "The mean squared gap between the score and the outcome. Lower is better.",
            question="Does the score predict the outcome equally well in each group?",
        ),
    ),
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
    _StandardizedScore(),
)

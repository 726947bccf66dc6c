"""The area under the ROC curve: the chance that a positive scores higher than a negative."""

from __future__ import annotations

import numpy as np

from fairchecks._metrics.base import Description, HistogramMetric, Histograms
from fairchecks._notes import About, Note
from fairchecks._people import People
from fairchecks._stats.design import effective_size
from fairchecks._stats.estimates import BINOMIAL, Estimates
from fairchecks._stats.inference import is_far_under
from fairchecks._util.arrays import divide, divide_or_zero

_LARGE_ALLOWANCE = 0.001
# A score whose AUC is under this, beyond doubt, runs against the label.
_INVERTED = 0.4


class RankingMetric(HistogramMetric):
    """A figure of how well the score puts the positives ahead of the negatives."""

    reads = ("label", "score")
    method = "Clopper-Pearson intervals at an effective size"
    options = (*HistogramMetric.options, "weight", "within")
    rises_with = "quality"
    size_per_rare_label = 1

    def imprecision(self, estimates: Estimates) -> Note | None:
        worst = float(estimates.error.max(initial=0))
        if worst <= _LARGE_ALLOWANCE:
            return None
        return Note(About.SHARED_BINS, metric=self.display_name, error=worst)

    def inversion(self, everyone: People) -> Note | None:
        estimate, columns = _AUC.estimate(everyone), everyone.columns
        area, size = float(estimate.value[0]), float(estimate.effective_size[0])
        tail = everyone.table.scope.fault_tail
        if area < _INVERTED and is_far_under(area, 0.5, 0.25 / size, tail):
            return Note(About.INVERTED_SCORE, score=columns.score, label=columns.label, auc=area)
        return None


class _Auc(RankingMetric):
    name = "auc"
    description = Description(
        "AUC",
        "How well the score ranks people: 0.5 is chance, and 1 is perfect.",
        question="Does the score rank people equally well in each group?",
        other_names=("roc_auc",),
        among="pairs of labels",
    )

    def value(self, histograms: Histograms, people: People) -> Estimates:
        positives, negatives, totals = histograms.positives, histograms.negatives, histograms.totals
        # A pair in one bin counts half. Its order is unknown if the bin holds different scores.
        in_order = histograms.total(positives * (histograms.below(negatives) + negatives / 2))
        unknown = histograms.total(positives * negatives * (histograms.least < histograms.most))
        pairs = totals.successes * totals.failures
        area = np.nan_to_num(np.clip(divide(in_order, pairs), 0, 1))
        weight = np.where(pairs > 0, totals.successes + totals.failures, 0.0)
        # The variance of an AUC is at most that of a share in the smaller of its two classes.
        size = np.minimum(
            effective_size(totals.successes, totals.success_squares),
            effective_size(totals.failures, totals.failure_squares),
        )
        allowance = divide_or_zero(unknown, 2 * pairs)
        return Estimates(BINOMIAL, area * weight, weight, totals.people, size, allowance)


_AUC = _Auc()
METRICS = (_AUC,)

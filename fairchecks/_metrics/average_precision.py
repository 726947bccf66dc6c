"""Average precision: the mean, over the positives, of the precision at each one's own score."""

from __future__ import annotations

import numpy as np

from fairchecks._metrics.auc import RankingMetric
from fairchecks._metrics.base import Description, Histograms
from fairchecks._people import People
from fairchecks._stats.design import effective_size
from fairchecks._stats.estimates import BINOMIAL, Estimates
from fairchecks._util.arrays import Floats, divide, divide_or_zero


class _AveragePrecision(RankingMetric):
    name = "average_precision"
    description = Description(
        "average precision",
        "The precision, averaged over all cutoffs. The base rate is chance, and 1 is perfect.",
        question="Does the score put those with a positive outcome first equally well in each "
        "group?",
        other_names=("auprc", "pr_auc"),
        among="pairs of labels",
    )

    def value(self, histograms: Histograms, people: People) -> Estimates:
        totals, side, positives = histograms.totals, histograms.side, histograms.positives
        # The true and the false positives at a cutoff of each bin's least score.
        true, false = histograms.at_least(positives), histograms.at_least(histograms.negatives)
        precision = divide_or_zero(true, true + false)
        average = divide_or_zero(histograms.total(positives * precision), totals.successes)

        # What one more person of either label, in each bin, would add to the sum of precisions.
        reach = divide_or_zero(positives, (true + false) ** 2)
        of_positive = precision - average[side] + histograms.below(reach * false) + reach * false
        of_negative = histograms.below(reach * true) + reach * true
        variance = sum(
            histograms.total(weight * change**2) * divide_or_zero(squares, total)
            for weight, change, squares, total in (
                (positives, of_positive, totals.success_squares, totals.successes),
                (histograms.negatives, of_negative, totals.failure_squares, totals.failures),
            )
        )
        # It varies about as a share of the positives does, and more where negatives are few.
        size = np.fmin(
            effective_size(totals.successes, totals.success_squares),
            divide(average * (1 - average) * totals.successes**2, np.asarray(variance)),
        )
        has_both = (totals.successes > 0) & (totals.failures > 0)
        weight = np.where(has_both, totals.successes + totals.failures, 0.0)
        allowance = divide_or_zero(_unknown_order(histograms, true, false), totals.successes)
        total = average.clip(0, 1) * weight
        return Estimates(BINOMIAL, total, weight, totals.people, size, allowance)


def _unknown_order(histograms: Histograms, true: Floats, false: Floats) -> Floats:
    """Return how far the order inside bins of several scores could move each sum of precisions."""
    positives, negatives = histograms.positives, histograms.negatives
    as_ties = positives * divide_or_zero(true, true + false)
    positives_first = positives * divide_or_zero(true, true + false - negatives)
    # Last, and one at a time: the integral of the precision, as the positives come in.
    positives_last = positives - false * np.log1p(
        divide_or_zero(positives, true + false - positives)
    )
    is_mixed = histograms.least < histograms.most
    up = histograms.total((positives_first - as_ties) * is_mixed)
    down = histograms.total((as_ties - positives_last) * is_mixed)
    return np.maximum(np.maximum(up, down), 0)


METRICS = (_AveragePrecision(),)

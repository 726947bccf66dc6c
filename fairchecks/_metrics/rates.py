"""Metrics that are read off the confusion matrix."""

from __future__ import annotations

from collections.abc import Set
from dataclasses import replace
from fractions import Fraction
from typing import Literal

import numpy as np

from fairchecks._metrics.base import Description, GapOptions, Metric
from fairchecks._metrics.confusion import EVERYONE, FN, FP, TN, TP, Cell, Share
from fairchecks._metrics.probabilities import ESTIMATED_RATE, ProbabilityOptions
from fairchecks._metrics.sample import Sample
from fairchecks._options.groups import ClassOptions, ClusterOptions, SubgroupOptions
from fairchecks._stats.clusters import Clusters
from fairchecks._stats.estimates import BINOMIAL, Distribution, Estimates, Margins
from fairchecks._util.arrays import Floats

Name = Literal[
    "selection_rate",
    "prevalence",
    "true_positive_rate",
    "false_negative_rate",
    "false_positive_rate",
    "true_negative_rate",
    "precision",
    "false_discovery_rate",
    "negative_predictive_value",
    "false_omission_rate",
    "accuracy",
    "balanced_accuracy",
    "f1",
]

# A group whose positive decisions are more often right was held to a higher bar for them.
_RISES_WITH: dict[Name, Literal["positive", "negative", "quality"]] = {
    "selection_rate": "positive",
    "prevalence": "positive",
    "true_positive_rate": "positive",
    "false_positive_rate": "positive",
    "false_discovery_rate": "positive",
    "negative_predictive_value": "positive",
    "false_negative_rate": "negative",
    "true_negative_rate": "negative",
    "precision": "negative",
    "false_omission_rate": "negative",
    "accuracy": "quality",
    "f1": "quality",
}


class _Rate(Metric):
    """A share of some cells of the matrix."""

    options: tuple[type, ...] = (GapOptions, ClassOptions, ClusterOptions, SubgroupOptions)
    is_count = True
    share: Share

    def __init__(self, name: Name, share: Share, description: Description) -> None:
        self.name, self.share, self.description = name, share, description
        self.reads = ("label",) if share.tells_apart((TP, FP), (FN, TN)) else ()
        self.reads += ("decision",) if share.tells_apart((TP, FN), (FP, TN)) else ()
        if {*share.part} <= {TP, TN} or {*share.part} <= {FP, FN}:
            self.better = "higher" if share.part[0] in (TP, TN) else "lower"
        self.rises_with = _RISES_WITH[name]

    def estimate(self, sample: Sample) -> Estimates:
        distribution = _DoubledShare() if self.share.doubled else BINOMIAL
        return sample.design.shares(self.share.sums(sample), distribution)

    def is_settled_by(self, held: Set[str]) -> bool:
        # The cells that are left to a stratum, for each cell that it could hold.
        mask = 2 * ("label" in held) + ("decision" in held)
        strata = ({c for c in Cell if c & mask == cell & mask} for cell in self.share.whole)
        return all(map(self.share.is_fixed, strata))


class _FavorableRate(_Rate):
    """The four-fifths rule is about favourable decisions, which may be the negative ones."""

    is_mirror = True

    def __init__(self) -> None:
        description = Description(
            "favourable rate",
            "The share of people who got a negative decision, which is the favourable one here.",
            counts="negative decisions",
        )
        super().__init__("selection_rate", Share((TN, FN), EVERYONE), description)
        self.name, self.rises_with = "favorable_rate", "negative"


FAVORABLE_RATE = _FavorableRate()


class _SelectionRate(_Rate):
    options = (*_Rate.options, ProbabilityOptions)
    mirror = FAVORABLE_RATE

    def variant(self, options: Set[str]) -> Metric:
        return ESTIMATED_RATE if "probabilities" in options else self


class _Accuracy(_Rate):
    def variant(self, options: Set[str]) -> Metric:
        return (
            _ClassAccuracy("accuracy", self.share, self.description)
            if "classes" in options
            else self
        )


class _ClassAccuracy(_Rate):
    """The share of rows that are right. Against one of many classes, nearly every row would be."""

    is_by_class = False

    def estimate(self, sample: Sample) -> Estimates:
        label, decision = (sample.outcomes[role][sample.members.cells] for role in self.reads)
        return sample.share(label == decision)


class _BalancedAccuracy(Metric):
    """The mean of the true positive rate and the true negative rate."""

    name = "balanced_accuracy"
    description = Description(
        "balanced accuracy",
        "The average of the true positive rate and the true negative rate. 0.5 is chance.",
        question="Are decisions equally good in each group, whatever its base rate?",
        among="pairs of labels",
    )
    reads = ("label", "decision")
    options = (GapOptions, ClassOptions, ClusterOptions, SubgroupOptions)
    better = "higher"
    rises_with = "quality"
    size_per_rare_label = 2  # its variance is at most that of a share of twice the smaller class
    parts: tuple[_Rate, ...] = (
        _Rate("true_positive_rate", Share((TP,), (TP, FN)), description),
        _Rate("true_negative_rate", Share((TN,), (FP, TN)), description),
    )

    def estimate(self, sample: Sample) -> Estimates:
        positives, negatives = (rate.estimate(sample) for rate in self.parts)
        mean = (positives.value + negatives.value) / 2
        weight = np.where(np.isnan(mean), 0.0, positives.total_weight + negatives.total_weight)
        size = self.size_per_rare_label * np.minimum(
            positives.effective_size, negatives.effective_size
        )
        people = positives.people + negatives.people
        total = np.nan_to_num(mean) * weight
        found = Estimates(BINOMIAL, total, weight, people, size, np.zeros(len(size)))
        if positives.heavy is not None and negatives.heavy is not None:
            found = replace(found, heavy=np.maximum(positives.heavy, negatives.heavy) / 2)
        if positives.pull is not None and negatives.pull is not None:
            found = replace(found, pull=np.maximum(positives.pull, negatives.pull) / 2)
        if (one := positives.clusters) and (other := negatives.clusters):
            fewer = np.where((one.count() < other.count())[:, np.newaxis], one.shares, other.shares)
            found = replace(found, clusters=Clusters(fewer, (one.residuals + other.residuals) / 2))
        return found

    def is_settled_by(self, held: Set[str]) -> bool:
        return "label" in held or "decision" in held


class _DoubledShare(Distribution):
    """F1 is 2s / (1 + s) of the share s that true positives have of all but true negatives."""

    def terms(self, total: Floats, weight: Floats) -> tuple[Floats, Floats]:
        return 2 * total, total + weight

    def standard_error(self, estimates: Estimates) -> Floats:
        return super().standard_error(estimates) * 2 / (1 + estimates.shares[0]) ** 2  # type: ignore[no-any-return]

    def share_behind(self, figure: Fraction) -> Fraction:
        return figure / (2 - figure)

    def margins(self, estimates: Estimates, tail: float, growth: float) -> Margins:
        successes, failures = estimates.least_shares(tail, growth) - estimates.error
        low, high = (2 * share / (1 + share) for share in (successes, 1 - failures))
        return Margins.between(estimates.value, low, high)


_POSITIVES, _NEGATIVES = "positive labels", "negative labels"
_SELECTED, _REJECTED = "positive decisions", "negative decisions"
_AMONG_POSITIVES = "Among people whose outcome was positive, the share who"
_AMONG_NEGATIVES = "Among people whose outcome was negative, the share who"

METRICS: tuple[Metric, ...] = (
    _SelectionRate(
        "selection_rate",
        Share((TP, FP), EVERYONE),
        Description(
            "selection rate",
            "The share of people who got a positive decision.",
            other_names=("predicted_prevalence", "positive_rate"),
            counts=_SELECTED,
        ),
    ),
    _Rate(
        "prevalence",
        Share((TP, FN), EVERYONE),
        Description(
            "prevalence",
            "The base rate: the share of people whose outcome was positive.",
            question="Is a positive outcome equally common in each group?",
            other_names=("base_rate",),
            counts=_POSITIVES,
        ),
    ),
    _Rate(
        "true_positive_rate",
        Share((TP,), (TP, FN)),
        Description(
            "true positive rate",
            f"{_AMONG_POSITIVES} rightly got a positive decision.",
            other_names=("recall", "sensitivity", "tpr"),
            counts="true positives",
            among=_POSITIVES,
        ),
    ),
    _Rate(
        "false_negative_rate",
        Share((FN,), (TP, FN)),
        Description(
            "false negative rate",
            f"{_AMONG_POSITIVES} wrongly got a negative decision.",
            other_names=("miss_rate", "fnr"),
            counts="false negatives",
            among=_POSITIVES,
        ),
    ),
    _Rate(
        "false_positive_rate",
        Share((FP,), (FP, TN)),
        Description(
            "false positive rate",
            f"{_AMONG_NEGATIVES} wrongly got a positive decision.",
            other_names=("fpr",),
            counts="false positives",
            among=_NEGATIVES,
        ),
    ),
    _Rate(
        "true_negative_rate",
        Share((TN,), (FP, TN)),
        Description(
            "true negative rate",
            f"{_AMONG_NEGATIVES} rightly got a negative decision.",
            other_names=("specificity", "tnr"),
            counts="true negatives",
            among=_NEGATIVES,
        ),
    ),
    _Rate(
        "precision",
        Share((TP,), (TP, FP)),
        Description(
            "precision",
            "The share of positive decisions that were right.",
            other_names=("ppv", "positive_predictive_value"),
            counts="true positives",
            among=_SELECTED,
        ),
    ),
    _Rate(
        "false_discovery_rate",
        Share((FP,), (TP, FP)),
        Description(
            "false discovery rate",
            "The share of positive decisions that were wrong.",
            other_names=("fdr",),
            counts="false positives",
            among=_SELECTED,
        ),
    ),
    _Rate(
        "negative_predictive_value",
        Share((TN,), (TN, FN)),
        Description(
            "negative predictive value",
            "The share of negative decisions that were right.",
            other_names=("npv",),
            counts="true negatives",
            among=_REJECTED,
        ),
    ),
    _Rate(
        "false_omission_rate",
        Share((FN,), (TN, FN)),
        Description(
            "false omission rate",
            "The share of negative decisions that were wrong.",
            other_names=("for",),
            counts="false negatives",
            among=_REJECTED,
        ),
    ),
    _Accuracy(
        "accuracy",
        Share((TP, TN), EVERYONE),
        Description(
            "accuracy",
            "The share of all decisions that were right.",
            question="Are decisions right equally often in each group?",
            counts="correct decisions",
        ),
    ),
    _BalancedAccuracy(),
    _Rate(
        "f1",
        Share((TP,), (TP, FP, FN), doubled=True),
        Description(
            "F1 score",
            "A blend of precision and the true positive rate.",
            other_names=("f1_score",),
            counts="true positives",
            among="positives",
        ),
    ),
)

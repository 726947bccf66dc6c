"""Metrics that are shares of people: the rates of a confusion matrix, and their kin."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence, Set
from dataclasses import replace
from typing import Any, Literal

import numpy as np

from fairchecks._limits import as_written
from fairchecks._metrics.base import (
    CLOPPER_PEARSON,
    CLUSTER_OPTIONS,
    EVERYONE,
    FN,
    FP,
    SUM_OPTIONS,
    TN,
    TP,
    Confusion,
    Counterpart,
    Description,
    Metric,
    Share,
    ShareMetric,
    Statistics,
    confusion_cells,
    share_sums,
)
from fairchecks._metrics.probabilities import ESTIMATED_RATE
from fairchecks._notes import About, Note
from fairchecks._people import UNKNOWN, Columns, People
from fairchecks._stats.design import ShareSums
from fairchecks._stats.estimates import (
    BINOMIAL,
    Clusters,
    Distribution,
    Estimates,
    Findings,
    Margins,
)
from fairchecks._tally.group_by import Key
from fairchecks._util.arrays import Flags, Floats, rest_of
from fairchecks._util.text import counted, nested_items
from fairchecks.errors import SpecError


class _FlipRate(ShareMetric):
    """Counterfactual fairness: the share of a group whose decision would differ in another."""

    name = "flip_rate"
    description = Description(
        "flip rate",
        "The share of people whose decision would change if their group did.",
        counts="flips",
    )
    reads = ("decision", "counterfactual")
    options = ("max_flip_rate", "counterfactual", "classes", "weight", *CLUSTER_OPTIONS)
    limit_option = "max_flip_rate"
    better = "lower"
    is_by_class = False

    def state(self, people: People) -> ShareSums:
        """Count a move into or out of any class that is checked."""
        actual, otherwise = people.outcome("decision"), people.outcome("counterfactual")
        checked = list(people.table.classes)
        is_checked = np.isin(actual, checked) | np.isin(otherwise, checked)
        return share_sums(people, (actual != otherwise) & is_checked)


class _ScoringRate(ShareMetric):
    """The share of a group that scores strictly above the median of everyone."""

    name = "scoring_rate"
    description = Description(
        "scoring rate",
        "The share of people who score above the median of everyone.",
        question="Does each group get high scores equally often?",
        counts="high scores",
    )
    reads = ("score",)
    options = tuple(option for option in SUM_OPTIONS if option != "subgroups")
    rises_with = "positive"

    def statistics(self, columns: Columns) -> Statistics:
        return Statistics(keys=(_median_key(columns),))

    def state(self, people: People) -> ShareSums:
        return share_sums(people, _is_above_median(people))

    def note(self, everyone: People) -> Note | None:
        """An audit must state the median."""
        median = sum(_middle_scores(everyone)) / 2
        return Note(About.MEDIAN, column=everyone.columns.score, median=median)

    def is_flat(self, everyone: People) -> bool:
        is_above = _is_above_median(everyone)
        return bool(is_above.all() or not is_above.any())


def _median_key(columns: Columns) -> Key:
    """The median is that of the rows that count, so each filter has a key of its own."""
    return Key(columns.score, "window", values=columns.where)


def _is_above_median(people: People) -> Flags:
    """Compare with the median of everyone who has a score, whether their group is compared or not.

    Where the median lies between two scores, being above it is being above the lower one.
    """
    scores = people.cells.numbers(_median_key(people.columns))
    return np.asarray(scores[people.members.cells] > _middle_scores(people)[0])


def _middle_scores(people: People) -> tuple[float, float]:
    """Return the two scores that the median lies halfway between. They may be one."""
    scores = people.cells.numbers(_median_key(people.columns))
    weight = people.cells.weight_with_number(people.columns.score)
    if not weight.any():
        return math.inf, math.inf
    order = np.argsort(scores)
    running = np.cumsum(weight[order])
    half, rounding = running[-1] / 2, 1e-12 * people.cells.is_weighted
    lower = running.searchsorted(half * (1 - rounding))
    upper = running.searchsorted(half * (1 + rounding), "right")
    return float(scores[order[lower]]), float(scores[order[upper]])


class _GroupShare(Metric):
    """Representation: each group's share of the people, against its share of a population."""

    name = "group_share"
    description = Description(
        "share of people", "The group's share of everyone in the table.", counts="people"
    )
    reads = ()
    method = CLOPPER_PEARSON
    options = ("min_ratio", "shares", "weight", *CLUSTER_OPTIONS)
    # A group that is too small is what it looks for.
    refuses = ("min_group_size", "min_group_share", "max_worsening")
    limit_option = "min_ratio"
    counterpart = Counterpart("its expected share", "the group's expected share", is_given=True)
    is_count = True

    def listed_groups(self, columns: Columns) -> Sequence[tuple[str, ...]]:
        if not columns.settings["shares"]:
            raise SpecError("Set shares to each group's expected share, as in {female: 0.51}.")
        groups = [group for group, _ in nested_items(columns.settings["shares"])]
        if any(len(group) != len(columns.by) for group in groups):
            raise SpecError(
                f"by has {counted(len(columns.by), 'column')}, so shares must be nested that deep, "
                "in the order of by."
            )
        return groups

    def estimate(self, people: People) -> Estimates:
        group = share_sums(people, np.ones(len(people.members.cells), np.bool_))
        observed = ShareSums(
            successes=group.successes,
            failures=rest_of(group.successes),
            success_squares=group.success_squares,
            failure_squares=rest_of(group.success_squares),
            people=group.people + rest_of(group.people),
        )
        numerators, denominators = np.ones((2, len(people.groups)))
        shares = nested_items(people.columns.settings["shares"])
        for position, (_, share) in zip(people.listed, shares, strict=True):
            numerators[position], denominators[position] = as_written(share).as_integer_ratio()
        expected = Estimates.given(numerators, denominators)
        sides = Estimates.join([people.design.shares(observed), expected])
        absent = [people.groups[group] for group in people.listed if not people.sizes[group]]
        notes = [Note(About.ABSENT_LISTED, groups=absent)] if absent else []
        return replace(sides, findings=Findings(notes=notes))


# A group whose positive decisions are more often right was held to a higher bar for them.
# Prevalence is absent, since a favourable decision does not make the label favourable.
_RISES_WITH: dict[str, Literal["positive", "negative", "quality"]] = {
    "selection_rate": "positive",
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


class Rate(ShareMetric):
    """A share of some cells of the confusion matrix."""

    options: tuple[str, ...] = (*SUM_OPTIONS, "classes")
    share: Share

    def __init__(self, name: str, share: Share, description: Description) -> None:
        self.name, self.share, self.description = name, share, description
        self.reads = ("label",) if share.tells_apart((TP, FP), (FN, TN)) else ()
        self.reads += ("decision",) if share.tells_apart((TP, FN), (FP, TN)) else ()
        if {*share.part} <= {TP, TN} or {*share.part} <= {FP, FN}:
            self.better = "higher" if share.part[0] in (TP, TN) else "lower"
        self.rises_with = _RISES_WITH.get(name)
        self.distribution = _DoubledShare() if share.doubled else BINOMIAL
        # For each cell of the matrix, whether it counts for the share, or against it.
        self._is_success = np.array([cell in share.part for cell in Confusion])
        self._is_failure = np.array([cell in share.whole for cell in Confusion]) & ~self._is_success

    def state(self, people: People) -> ShareSums:
        table = people.table
        if None not in table.classes.values() and table.buckets is None and not people.overlap:
            return self._state_of_class(people)
        cell = confusion_cells(people)
        return share_sums(people, self._is_success[cell], self._is_failure[cell])

    def _state_of_class(self, people: People) -> ShareSums:
        """With many classes, a pass over the cells for each would be slow."""
        matrix = confusion_matrix(people)
        successes, success_squares, hits = matrix[self._is_success].sum(axis=0)
        failures, failure_squares, misses = matrix[self._is_failure].sum(axis=0)
        sums = ShareSums(successes, failures, success_squares, failure_squares, hits + misses)
        return ShareSums(*people.with_pools(np.column_stack(sums)).T)

    def is_settled_by(self, constant_inputs: Set[str]) -> bool:
        # For each cell that a stratum could hold, the cells that are left to it.
        mask = 2 * ("label" in constant_inputs) + ("decision" in constant_inputs)
        strata = (
            {other for other in Confusion if other & mask == cell & mask}
            for cell in self.share.whole
        )
        return all(map(self.is_fixed, strata))


def confusion_matrix(people: People) -> Floats:
    """Count the positive class against the others.

    The axes are the matrix's cell, the sum (weight, its square, people) and the group.
    """
    memo = people.members.memo
    if "confusion" not in memo:
        memo["confusion"] = _confusion_of_each_class(people)
    return np.asarray(memo["confusion"][people.positive])


def _confusion_of_each_class(people: People) -> Floats:
    table, members = people.table, people.members
    label, decision = (
        people.outcome(role) if role in table.outcomes else np.full(len(members.cells), UNKNOWN)
        for role in ("label", "decision")
    )
    classes = max(*table.classes, label.max(initial=0), decision.max(initial=0)) + 1
    amounts = [
        amount[members.cells]
        for amount in (table.cells.weight, table.cells.squared_weight, table.cells.people)
    ]
    matrices = np.zeros((classes, len(Confusion), len(amounts), members.groups))
    is_right = label == decision
    # A wrong decision is a false negative of the label's class, and a false positive of its own.
    for cell, of_class, applies in (
        (TP, label, is_right),
        (FN, label, ~is_right),
        (FP, decision, ~is_right),
    ):
        counts = applies & (of_class != UNKNOWN)
        slots = (of_class * members.groups + members.group)[counts]
        for position, amount in enumerate(amounts):
            totals = np.bincount(slots, amount[counts], classes * members.groups)
            matrices[:, cell, position] = totals.reshape(classes, members.groups)
    everyone = np.array([members.total(amount) for amount in amounts])
    others = everyone - matrices.sum(axis=1)
    # What rounding leaves of a weight must not pass for someone.
    others[:, :2] *= (others[:, 2:] > 0) & (others[:, :2] > 1e-14 * everyone[:2])
    matrices[:, TN] = others
    return matrices


class _FavorableRate(Rate):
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


_FAVORABLE_RATE = _FavorableRate()


class _SelectionRate(Rate):
    options = (*Rate.options, "probabilities", "area")
    mirror = _FAVORABLE_RATE

    def variant(self, options: Mapping[str, Any]) -> Metric:
        return ESTIMATED_RATE if "probabilities" in options else self


class _Accuracy(Rate):
    def variant(self, options: Mapping[str, Any]) -> Metric:
        if "classes" in options:
            return _AccuracyOfClasses(self.name, self.share, self.description)
        return self


class _AccuracyOfClasses(Rate):
    """The share of rows that are right. Against one of many classes, nearly every row would be."""

    is_by_class = False

    def state(self, people: People) -> ShareSums:
        return share_sums(people, people.outcome("label") == people.outcome("decision"))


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
    method = CLOPPER_PEARSON
    options = Rate.options
    merges = True
    better = "higher"
    rises_with = "quality"
    size_per_rare_label = 2  # its variance is at most that of a share of twice the smaller class
    parts = (
        Rate("true_positive_rate", Share((TP,), (TP, FN)), description),
        Rate("true_negative_rate", Share((TN,), (FP, TN)), description),
    )

    def estimate(self, people: People) -> Estimates:
        positives, negatives = (rate.estimate(people) for rate in self.parts)
        mean = (positives.value + negatives.value) / 2
        weight = np.where(np.isnan(mean), 0.0, positives.total_weight + negatives.total_weight)
        smaller_class = np.minimum(positives.effective_size, negatives.effective_size)

        def half_the_larger(one: Floats | None, other: Floats | None) -> Floats | None:
            return None if one is None or other is None else np.maximum(one, other) / 2

        clusters = None
        if (one := positives.clusters) and (other := negatives.clusters):
            fewer = np.where((one.count() < other.count())[:, np.newaxis], one.shares, other.shares)
            clusters = Clusters(fewer, (one.residuals + other.residuals) / 2)
        return Estimates(
            BINOMIAL,
            total=np.nan_to_num(mean) * weight,
            total_weight=weight,
            people=positives.people + negatives.people,
            effective_size=self.size_per_rare_label * smaller_class,
            error=np.zeros(len(mean)),
            clusters=clusters,
            heavy=half_the_larger(positives.heavy, negatives.heavy),
            pull=half_the_larger(positives.pull, negatives.pull),
        )

    def is_settled_by(self, constant_inputs: Set[str]) -> bool:
        return "label" in constant_inputs or "decision" in constant_inputs


class _DoubledShare(Distribution):
    """F1 is 2s / (1 + s) of the share s that true positives have of all but true negatives."""

    def numerator_and_denominator(self, total: Floats, weight: Floats) -> tuple[Floats, Floats]:
        return 2 * total, total + weight

    def standard_error(self, estimates: Estimates) -> Floats:
        return super().standard_error(estimates) * 2 / (1 + estimates.shares[0]) ** 2  # type: ignore[no-any-return]

    def margins(self, estimates: Estimates, tail: float, growth: float) -> Margins:
        successes, failures = estimates.least_shares(tail, growth) - estimates.error
        low, high = (2 * share / (1 + share) for share in (successes, 1 - failures))
        return Margins.between(estimates.value, low, high)


_POSITIVES, _NEGATIVES = "positive labels", "negative labels"
_SELECTED, _REJECTED = "positive decisions", "negative decisions"
_AMONG_POSITIVES = "Among people whose outcome was positive, the share who"
_AMONG_NEGATIVES = "Among people whose outcome was negative, the share who"

METRICS: tuple[Metric, ...] = (
    _FlipRate(),
    _ScoringRate(),
    _GroupShare(),
    _FAVORABLE_RATE,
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
    Rate(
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
    Rate(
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
    Rate(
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
    Rate(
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
    Rate(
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
    Rate(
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
    Rate(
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
    Rate(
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
    Rate(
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
    Rate(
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

"""The metrics: what is measured in each group."""

from __future__ import annotations

from dataclasses import dataclass
from enum import IntEnum
from typing import Literal


class Cell(IntEnum):
    """A cell of the confusion matrix. Its value is 2 * label + decision."""

    TN = 0
    FP = 1
    FN = 2
    TP = 3


TN, FP, FN, TP = Cell
EVERYONE = (TP, FP, FN, TN)

MetricName = Literal[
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
    "f1",
    "auc",
    "brier_score",
    "mean_score",
    "mean_error",
    "mean_absolute_error",
    "scoring_rate",
]
Source = Literal["confusion", "scoring", "auc", "mean", "calibration", "flips", "proxy", "matches"]


@dataclass(frozen=True)
class Metric:
    """A figure for each group. Most are the share that the cells in `part` have of `whole`.

    Attributes:
        name: The name in suites and reports.
        part: The confusion matrix's cells in the numerator.
        whole: Its cells in the denominator.
        counts: What the numerator counts, for messages, if it counts people.
        among: What the denominator counts, for messages.
        doubled: Whether the numerator's cells count twice, as true positives do in F1.
        source: What it is computed from.
        reads: What it reads, if that is not the confusion matrix. A `probability` is a score from
            0 to 1, and a `target` is a label that may be any number.
        form: For a mean, what is done to each score less its label.
        limit: The option that sets its limit, if it has one of its own and not a gap's.
    """

    name: str
    part: tuple[Cell, ...] = ()
    whole: tuple[Cell, ...] = ()
    counts: str = ""
    among: str = "people"
    doubled: bool = False
    source: Source = "confusion"
    reads: tuple[Literal["label", "target", "decision", "score", "probability"], ...] = ()
    form: Literal["plain", "absolute", "square"] | None = None
    limit: str | None = None

    @property
    def words(self) -> str:
        """The name as it stands in a sentence."""
        return _WORDS.get(self.name, self.name.replace("_", " "))

    @property
    def needs_label(self) -> bool:
        """Whether the metric changes with the true outcome."""
        reads = "label" in self.reads or "target" in self.reads
        return reads or self._tells_apart(TP, FP) or self._tells_apart(FN, TN)

    @property
    def needs_decision(self) -> bool:
        """Whether the metric changes with the model's decision."""
        return "decision" in self.reads or self._tells_apart(TP, FN) or self._tells_apart(FP, TN)

    @property
    def needs_score(self) -> bool:
        """Whether the metric reads the score itself."""
        return "score" in self.reads or self.reads_probability

    @property
    def reads_probability(self) -> bool:
        """Whether the score must lie from 0 to 1."""
        return "probability" in self.reads

    @property
    def is_bounded(self) -> bool:
        """Whether the metric lies from 0 to 1."""
        return self.form is None or self.reads_probability

    @property
    def is_count(self) -> bool:
        """Whether the metric is so many people of so many."""
        return self.source in ("confusion", "scoring", "flips")

    def is_fixed(self, possible: set[Cell]) -> bool:
        """Whether the metric is always 0 or always 1 when only some cells can hold anyone."""
        whole = possible.intersection(self.whole)
        return bool(whole) and whole.intersection(self.part) in (whole, set())

    def _tells_apart(self, one: Cell, other: Cell) -> bool:
        return any((one in cells) != (other in cells) for cells in (self.part, self.whole))


_POSITIVES, _NEGATIVES = "positive labels", "negative labels"
_SELECTED, _REJECTED = "positive decisions", "negative decisions"

METRICS: dict[str, Metric] = {
    metric.name: metric
    for metric in (
        Metric("selection_rate", (TP, FP), EVERYONE, _SELECTED, "people"),
        Metric("prevalence", (TP, FN), EVERYONE, _POSITIVES, "people"),
        Metric("true_positive_rate", (TP,), (TP, FN), "true positives", _POSITIVES),
        Metric("false_negative_rate", (FN,), (TP, FN), "false negatives", _POSITIVES),
        Metric("false_positive_rate", (FP,), (FP, TN), "false positives", _NEGATIVES),
        Metric("true_negative_rate", (TN,), (FP, TN), "true negatives", _NEGATIVES),
        Metric("precision", (TP,), (TP, FP), "true positives", _SELECTED),
        Metric("false_discovery_rate", (FP,), (TP, FP), "false positives", _SELECTED),
        Metric("negative_predictive_value", (TN,), (TN, FN), "true negatives", _REJECTED),
        Metric("false_omission_rate", (FN,), (TN, FN), "false negatives", _REJECTED),
        Metric("accuracy", (TP, TN), EVERYONE, "correct decisions", "people"),
        Metric("f1", (TP,), (TP, FP, FN), "true positives", "positives", doubled=True),
        Metric("auc", among="pairs of labels", source="auc", reads=("label", "score")),
        Metric("brier_score", source="mean", reads=("label", "probability"), form="square"),
        Metric("mean_score", source="mean", reads=("score",), form="plain"),
        Metric("mean_error", source="mean", reads=("target", "score"), form="plain"),
        Metric("mean_absolute_error", source="mean", reads=("target", "score"), form="absolute"),
        Metric("scoring_rate", counts="high scores", source="scoring", reads=("score",)),
    )
}

# These belong to one criterion each, and `parity` does not take them.
OWN_METRICS: dict[str, Metric] = {
    metric.name: metric
    for metric in (
        Metric(
            "calibration_error",
            source="calibration",
            reads=("label", "probability"),
            form="plain",
            limit="max_error",
        ),
        Metric("proxy_strength", among="held-out people", source="proxy", limit="max_strength"),
        Metric(
            "flip_rate", counts="flips", source="flips", reads=("decision",), limit="max_flip_rate"
        ),
        Metric(
            "matched_rate",
            counts=_SELECTED,
            source="matches",
            reads=("decision",),
            limit="max_difference",
        ),
        Metric(
            "matched_score",
            source="matches",
            reads=("score",),
            form="plain",
            limit="max_difference",
        ),
    )
}
ALL_METRICS = METRICS | OWN_METRICS

_WORDS = {
    "f1": "F1 score",
    "auc": "AUC",
    "brier_score": "Brier score",
    "matched_rate": "selection rate",
    "matched_score": "mean score",
}

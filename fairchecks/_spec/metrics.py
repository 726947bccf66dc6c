"""The metrics: each is a share of some cells of a group's confusion matrix."""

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
]


@dataclass(frozen=True)
class Metric:
    """The share that the cells in `part` have of the cells in `whole`.

    Attributes:
        name: The name in suites and reports.
        part: The cells of the numerator.
        whole: The cells of the denominator.
        counts: What the numerator counts, for messages.
        among: What the denominator counts, for messages.
        doubled: Whether the numerator's cells count twice, as true positives do in F1.
    """

    name: MetricName
    part: tuple[Cell, ...]
    whole: tuple[Cell, ...]
    counts: str
    among: str
    doubled: bool = False

    @property
    def words(self) -> str:
        """The name as it stands in a sentence."""
        return "F1 score" if self.doubled else self.name.replace("_", " ")

    @property
    def needs_label(self) -> bool:
        """Whether the metric changes with the true outcome."""
        return self._tells_apart(TP, FP) or self._tells_apart(FN, TN)

    @property
    def needs_decision(self) -> bool:
        """Whether the metric changes with the model's decision."""
        return self._tells_apart(TP, FN) or self._tells_apart(FP, TN)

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
    )
}

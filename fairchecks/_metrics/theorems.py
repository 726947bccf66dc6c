"""What unequal base rates rule out. Each statement is about exact equality between groups."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from math import isclose

SELECTION, PRECISION, NPV = "selection_rate", "precision", "negative_predictive_value"
TPR, FPR = "true_positive_rate", "false_positive_rate"

# A rate is equal between groups exactly when its complement is.
COMPLEMENT_OF = {
    "false_negative_rate": TPR,
    "true_negative_rate": FPR,
    "false_discovery_rate": PRECISION,
    "false_omission_rate": NPV,
}

# What a metric must be in a group, given its base rate and its true and false positive rates.
IMPLIED: dict[str, Callable[[float, float, float], float]] = {
    SELECTION: lambda p, tpr, fpr: p * tpr + (1 - p) * fpr,
    PRECISION: lambda p, tpr, fpr: p * tpr / (p * tpr + (1 - p) * fpr),
    NPV: lambda p, tpr, fpr: (1 - p) * (1 - fpr) / ((1 - p) * (1 - fpr) + p * (1 - tpr)),
    "accuracy": lambda p, tpr, fpr: p * tpr + (1 - p) * (1 - fpr),
}


@dataclass(frozen=True)
class Theorem:
    """Metrics that cannot all be equal between groups whose base rates differ.

    Attributes:
        metrics: The metrics.
        subject: The criteria, as a sentence begins with them.
        why: The reason, and the exception if there is one.
        excepts: Whether a model with these true and false positive rates is that exception.
        yields_to: A metric that, if it is checked too, makes another theorem say more.
        criteria: The criteria's names, for the few theorems that an audit states unasked.
    """

    metrics: tuple[str, ...]
    subject: str
    why: str
    excepts: Callable[[float, float], bool] = lambda tpr, fpr: False
    yields_to: str | None = None
    criteria: tuple[str, ...] = ()


# Of two that concern the same checks, the first is the stronger.
THEOREMS = (
    Theorem(
        (TPR, FPR, PRECISION, NPV),
        "Equalized odds and sufficiency",
        "With equal error rates, a positive decision is right more often, and a negative one less "
        "often, in the group with more positive outcomes. The only exception is a model that is "
        "always right, or always wrong.",
        lambda tpr, fpr: abs(tpr - fpr) == 1,
    ),
    Theorem(
        (TPR, FPR, PRECISION),
        "Equalized odds and predictive parity",
        "With equal error rates, a positive decision is right more often in the group with more "
        "positive outcomes. The only exception is a model with no false positives, or no true "
        "positives.",
        lambda tpr, fpr: 0 in (tpr, fpr),
        criteria=("equalized_odds", "predictive_parity"),
    ),
    Theorem(
        (TPR, FPR, NPV),
        "Equalized odds and equal negative predictive values",
        "With equal error rates, a negative decision is right less often in the group with more "
        "positive outcomes. The only exception is a model with no false negatives, or no true "
        "negatives.",
        lambda tpr, fpr: 1 in (tpr, fpr),
        yields_to=PRECISION,
    ),
    Theorem(
        (TPR, FPR, SELECTION),
        "Demographic parity and equalized odds",
        "With equal error rates, a useful model gives more positive decisions to the group with "
        "more positive outcomes. The only exception is a model whose decisions are unrelated to "
        "the outcome.",
        isclose,
        criteria=("demographic_parity", "equalized_odds"),
    ),
    Theorem(
        (TPR, FPR, "accuracy"),
        "Equalized odds and equal accuracy",
        "With equal error rates, accuracy depends on a group's mix of outcomes. The only exception "
        "is a model whose false positive and false negative rates are the same.",
        lambda tpr, fpr: isclose(tpr + fpr, 1),
    ),
    Theorem(
        (SELECTION, PRECISION, NPV),
        "Demographic parity and sufficiency",
        "If groups got each decision equally often, and it was right equally often, their base "
        "rates would be equal. No model is an exception.",
        criteria=("demographic_parity", "sufficiency"),
    ),
    Theorem(
        (SELECTION, PRECISION, TPR),
        "Demographic parity, predictive parity and equal opportunity",
        "The first two give each group the same share of true positives, which is a smaller part "
        "of the group with more positive outcomes. The only exception is a model with no true "
        "positives.",
        lambda tpr, fpr: tpr == 0,
        yields_to=FPR,
    ),
    Theorem(
        (SELECTION, PRECISION, FPR),
        "Demographic parity, predictive parity and predictive equality",
        "The first two give each group the same share of false positives, which is a larger part "
        "of the group with fewer negative outcomes. The only exception is a model with no false "
        "positives.",
        lambda tpr, fpr: fpr == 0,
        yields_to=TPR,
    ),
    Theorem(
        ("calibration_error", "mean_score"),
        "Calibration and equal mean scores",
        "A calibrated score averages each group's own base rate. No model is an exception.",
    ),
)

"""From how a model's output is used to the criterion that guards against its harm."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Unpack

from fairchecks._spec.check import Check
from fairchecks._spec.options import Options, Use
from fairchecks._util.text import did_you_mean, quote, quote_all
from fairchecks.errors import SpecError


@dataclass(frozen=True)
class Recommendation:
    """A criterion to start from. The choice stays with those who answer for the decision.

    Attributes:
        use: How the output is used.
        situation: The same in words.
        criterion: The criterion.
        reason: Why it fits. This is what the criterion asks for, and no finding.
        weakness: How it can hold while people are still treated unfairly.
        metric: The metric, where the criterion is `parity`.
    """

    use: str
    situation: str
    criterion: str
    reason: str
    weakness: str
    metric: str | None = None

    def check(self, **options: Unpack[Options]) -> Check:
        """Make the check. Its limit is for you to set."""
        return Check(self.criterion, metric=self.metric, **options)

    def __str__(self) -> str:
        name = f"{self.metric} parity" if self.metric else self.criterion
        return (
            f"{self.situation}, so start from {name}. {self.reason} "
            f"Where it misleads: {self.weakness[0].lower()}{self.weakness[1:]}"
        )


RECOMMENDATIONS = {
    recommendation.use: recommendation
    for recommendation in (
        Recommendation(
            "resource",
            "The decision is itself the resource (an interview, an advert)",
            "demographic_parity",
            "It asks that every group gets the resource equally often.",
            "It ignores real differences in need or qualification. Picking at random within one "
            "group satisfies it.",
        ),
        Recommendation(
            "biased_labels",
            "The labels may be biased (arrests for crimes, spending for illness)",
            "demographic_parity",
            "It reads no label, so it cannot inherit their bias.",
            "It takes every gap for bias. Where groups really differ, it forces more errors on "
            "some.",
        ),
        Recommendation(
            "missed_cases",
            "The harm is to miss someone who qualifies (a loan, a screening)",
            "equal_opportunity",
            "It asks that people who qualify have the same chance in every group.",
            "It says nothing of false positives, and needs outcomes for people who were refused.",
        ),
        Recommendation(
            "false_alarms",
            "The harm is to flag someone wrongly (fraud, detention)",
            "predictive_equality",
            "It asks that people who should not be flagged run the same risk in every group.",
            "It says nothing of missed cases, and trusts the label.",
        ),
        Recommendation(
            "cutoff",
            "A cutoff decides, and either error falls hard on one person",
            "equalized_odds",
            "It asks that both kinds of error are equally common in every group.",
            "It trusts the label. Biased labels make a biased model look fair.",
        ),
        Recommendation(
            "risk_label",
            "People act on a positive decision as a statement of risk",
            "predictive_parity",
            "It asks that a flag is right equally often in every group.",
            "It can hold while one group bears far more false positives.",
        ),
        Recommendation(
            "diagnosis",
            "People act on negative decisions too, as on a test result",
            "sufficiency",
            "It asks that both answers are right equally often in every group.",
            "It can hold while error rates are far apart.",
        ),
        Recommendation(
            "probability",
            "The score itself is read as a probability",
            "calibration",
            "It asks that a score of 0.7 means a chance of 70% in every group.",
            "It can hold while error rates differ. Coarse bins hide errors that cancel inside "
            "them.",
        ),
        Recommendation(
            "ranking",
            "People are ranked, and the cutoff varies",
            "parity",
            "It asks that the score tells people apart equally well in every group.",
            "It compares order within each group. One group's scores can all be lower.",
            metric="auc",
        ),
        Recommendation(
            "price",
            "The output is a price or a limit",
            "parity",
            "It asks that the average is the same in every group.",
            "Equal means can hide unequal spreads, and they ignore real differences in cost.",
            metric="mean_score",
        ),
    )
}


def recommend(use: Use) -> Recommendation:
    """Recommend a criterion, with its reason and its way of failing.

    Args:
        use: How the model's output is used. If the labels may be biased, say `biased_labels`
            whatever the use, since a criterion that reads them inherits their bias.

    Raises:
        SpecError: If there is no such use.

    Examples:
        >>> advice = str(fairchecks.analysis.recommend("missed_cases"))
    """
    if not isinstance(use, str) or use not in RECOMMENDATIONS:
        raise SpecError(
            f"use must be {quote_all(RECOMMENDATIONS, last='or', most=20)}, not {quote(use)}."
            f"{did_you_mean(str(use), RECOMMENDATIONS)}"
        )
    return RECOMMENDATIONS[use]

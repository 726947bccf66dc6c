"""The log loss: minus the logarithm of the probability that the score gave to the true label."""

from __future__ import annotations

import sys

from fairchecks._metrics.base import NOT_NEGATIVE, Description, MeanMetric, Statistics
from fairchecks._metrics.means import BRIER_SCORE
from fairchecks._notes import Note
from fairchecks._people import Columns, People
from fairchecks._tally.derived import Expr, Operations
from fairchecks._tally.group_by import Aggregate

# No probability counts as less than this, as in scikit-learn with 64-bit scores. A sure mistake
# then costs about 36.
_LEAST_PROBABILITY = sys.float_info.epsilon


def _loss(operations: Operations, signed_probability: Expr) -> Expr:
    probability = operations.function("abs", signed_probability)
    least = operations.constant(_LEAST_PROBABILITY)
    clipped = operations.case([(probability > least, probability)], least)
    return operations.constant(0) - operations.function("log", clipped)


class _LogLoss(MeanMetric):
    name = "log_loss"
    description = Description(
        "log loss",
        "How surprised the score is by the true outcomes, on average. Lower is better.",
        question="Does the score predict the outcome equally well in each group?",
        other_names=("cross_entropy", "logloss"),
    )
    reads = ("label", "probability")
    span = NOT_NEGATIVE
    rises_with = "error"
    is_error = True

    def aggregates(self, columns: Columns) -> tuple[Aggregate, ...]:
        if_negative = Aggregate(columns.score, "log_loss", offset=1.0, function=_loss)
        if_positive = Aggregate(columns.score, "log_loss", function=_loss)
        return if_negative, if_positive

    def statistics(self, columns: Columns) -> Statistics:
        """The Brier score's aggregates are counted too, since those tell an inverted score."""
        statistics = super().statistics(columns)
        return statistics._replace(
            aggregates=(*statistics.aggregates, *BRIER_SCORE.aggregates(columns))
        )

    def inversion(self, everyone: People) -> Note | None:
        return BRIER_SCORE.inversion(everyone)


METRICS = (_LogLoss(),)

"""Notes on a table that is fit to judge, but is probably not what its owner thinks it is."""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np

from fairchecks._evaluate.table import Table
from fairchecks._report.words import percent
from fairchecks._spec.rule import Rule
from fairchecks._stats.arms import Floats, Indices
from fairchecks._tally.grouping import Key
from fairchecks._tally.plan import score_term
from fairchecks._text import quote

# A model is far worse than a constant guess if it is this much worse, and worse than a fair die by
# this many standard errors. A model of a rare outcome is often behind the first and not the second.
_FAR, _STANDARD_ERRORS = 0.1, 3


def cautions(rule: Rule, table: Table) -> Iterator[str]:
    """Give the notes for one check."""
    if (score := score_term(rule)) and not table.cells.has(score):
        yield (
            f"The tally does not show whether every score in {quote(score.column)} is the same. "
            "To check that, tally the table again."
        )
    if rule.label is None or not (weight := table.cells.weight * table.known).any():
        return
    label, advice = table.outcomes["label"].clip(0), "Check that it is not inverted"
    advice += ", and that both columns code their values alike."
    # By Kish's effective sample size.
    trials = weight.sum() ** 2 / (table.cells.squared_weight @ table.known or math.inf)
    by_label = np.bincount(label, weight) / weight.sum()
    if rule.decision:
        accuracy = float(weight @ (label == table.outcomes["decision"]) / weight.sum())
        chance = 1 / max(int(np.count_nonzero(by_label)), 2)
        if accuracy < by_label.max() - _FAR and _is_under(accuracy, chance, trials):
            yield (
                f"{quote(rule.decision.column)} agrees with {quote(rule.label.column)} for only "
                f"{percent(accuracy)} of people, where one decision for everyone would be right "
                f"for {percent(float(by_label.max()))}. {advice}"
            )
    elif rule.metrics[0].source == "auc" and np.count_nonzero(by_label) == 2:
        column = rule.numbers["score"]
        area = _auc(table.cells.numbers(Key(column, "rank")), label, weight)
        if area < 0.5 - _FAR and _is_under(area, 0.5, trials * by_label.min()):
            yield (
                f"{quote(column)} has an AUC of only {area:.3f} for {quote(rule.label.column)}, "
                f"where a constant score has 0.5. {advice}"
            )


def _is_under(share: float, chance: float, trials: float) -> bool:
    return (chance - share) * math.sqrt(trials / (chance * (1 - chance))) > _STANDARD_ERRORS


def _auc(bins: Floats, label: Indices, weight: Floats) -> float:
    place = np.unique(bins, return_inverse=True)[1]
    yes, no = (np.bincount(place, weight * (label == answer)) for answer in (1, 0))
    return float(yes @ (np.cumsum(no) - no / 2) / (yes.sum() * no.sum()))

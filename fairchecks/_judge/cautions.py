"""Notes on a table that is fit to judge, but is probably not what its owner thinks it is."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from fairchecks._judge.sampling import design_of
from fairchecks._judge.table import Table
from fairchecks._metrics.sample import Members
from fairchecks._notes import About, Note
from fairchecks._spec.rule import Rule
from fairchecks._stats.tests import is_far_under
from fairchecks._util.text import plain_texts
from fairchecks._util.values import meaning

# A model is far worse than a constant guess if it is this much worse, and surely worse than a fair
# die. A model of a rare outcome is often behind the first and not the second.
_FAR = 0.1


def cautions(rule: Rule, table: Table) -> Iterator[Note]:
    """Return the notes for one check."""
    if rule.decision and _is_positive_idle(rule):
        yield Note(About.IDLE_POSITIVE, column=rule.decision.column)
    for term in rule.need.spare_terms:
        if not table.cells.has(term):
            yield Note(About.UNTALLIED_SCORES, column=term.column)
    if (
        rule.weight
        and rule.confidence
        and (rule.metric.is_count or rule.metric.parts)
        and table.cells.heaviest is None
    ):
        yield Note(About.UNTALLIED_WEIGHTS, column=rule.weight)
    if not (table.cells.weight * table.known).any():
        return
    at = np.flatnonzero(table.known)
    everyone = table.sample(rule, Members.pooled(at), [()])._replace(pool=None)
    yield from filter(None, [_inverted_decision(rule, table), rule.metric.caution(everyone)])


def _inverted_decision(rule: Rule, table: Table) -> Note | None:
    if not (rule.label and rule.decision):
        return None
    label, weight = table.outcomes["label"].clip(0), table.cells.weight * table.known
    size = design_of(rule).effective_size(weight.sum(), table.cells.squared_weight @ table.known)
    by_label = np.bincount(label, weight) / weight.sum()
    accuracy = float(weight @ (label == table.outcomes["decision"]) / weight.sum())
    constant, chance = float(by_label.max()), 1 / max(int(np.count_nonzero(by_label)), 2)
    if accuracy < constant - _FAR and is_far_under(accuracy, chance, float(size)):
        columns = {"decision": rule.decision.column, "label": rule.label.column}
        return Note(About.INVERTED_DECISION, accuracy=accuracy, constant=constant, **columns)
    return None


def _is_positive_idle(rule: Rule) -> bool:
    """Whether `positive` reads as a wish to turn a cutoff's decision round, which it cannot."""
    options = rule.check._options
    if "positive" not in options or options.keys() & {"prediction", "baseline_prediction"}:
        return False
    meant = {*map(meaning, plain_texts(options["positive"]))}
    if "label" in options and "positive_label" not in options:
        return rule.label is None and meant == {"0"}
    return meant != {"1"}

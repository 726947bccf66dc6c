"""The notes that say how one check read its table."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from fairchecks._judge.table import Table
from fairchecks._metrics.sample import Members
from fairchecks._notes import About, Note
from fairchecks._spec.rule import Rule
from fairchecks._util.text import plain_texts, printable
from fairchecks._util.values import meaning


def reading_notes(rule: Rule, table: Table) -> Iterator[Note]:
    """Return the notes for one check."""
    yield from table.notes
    if rule.decision and _seems_to_turn_a_cutoff(rule):
        yield Note(About.LABEL_ONLY_POSITIVE, decision=printable(str(rule.decision)))
    for term in rule.metric.statistics(rule.columns).spare_terms:
        if term.column == rule.columns.score and not table.cells.has(term):
            yield Note(About.UNTALLIED_SCORES, column=term.column)
    is_share = rule.metric.is_count or rule.metric.parts
    if rule.weight and rule.confidence and is_share and table.cells.heaviest is None:
        yield Note(About.UNTALLIED_WEIGHTS, column=rule.weight)
    if (table.cells.weight * table.known).any():
        everyone = table.sample(rule, Members.pooled(np.flatnonzero(table.known)), [()])
        yield from filter(None, [rule.metric.note(everyone._replace(pool=None))])


def _seems_to_turn_a_cutoff(rule: Rule) -> bool:
    """Whether `positive` is 0 for a label that the check names and does not read."""
    options = rule.check._options
    if rule.label or "positive" not in options or "prediction" in options:
        return False
    return {*map(meaning, plain_texts(options["positive"]))} == {"0"}

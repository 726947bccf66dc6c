"""What a new model gained or lost beside its verdict: narrower gaps, and each group's accuracy."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from fairchecks._judge.measure import measure
from fairchecks._judge.over_time.standard import Standard, gap_of
from fairchecks._judge.over_time.worsening import SLACK
from fairchecks._judge.verdict import Judgement, judge
from fairchecks._records import GroupRate
from fairchecks._spec.rule import Rule
from fairchecks._tally.tally import Tally
from fairchecks.errors import DataError


class Shift(NamedTuple):
    """One of today's rows, with a figure of it then and now."""

    row: GroupRate
    before: float
    now: float


def narrowed_gaps(judgement: Judgement, standard: Standard) -> list[Shift]:
    """Return the gaps that are narrower than in the baseline, the largest gain first."""
    return sorted(_narrowed(judgement, standard), key=lambda each: each.now - each.before)


def _narrowed(judgement: Judgement, standard: Standard) -> Iterator[Shift]:
    rule = judgement.rule
    among_all = rule.compare == "pairs" and not (rule.reference or rule.metric.limit)
    for gaps, rows in judgement.rows_of_gaps.items():
        found = [(row, gap) for row in rows if (gap := gap_of(rule, row)) is not None]
        widest = max((gap for _, gap in found), default=0)
        for row, gap in found:
            # A group that is now the highest has not closed its gap, but may have turned it round.
            now = widest if among_all and gap == gaps.scale.none else gap
            if (own := standard.own(row)) and now < own.gap - SLACK:
                yield Shift(row, own.gap, now)


def accuracy_changes(rule: Rule, tally: Tally) -> list[Shift]:
    """Return each group's accuracy under both models, if it is known. The worst is first."""
    if rule.accuracy is None or rule.accuracy.before is None:
        return []
    with suppress(DataError):  # the check itself may read no label
        now, then = (
            judge(measure(replace(each, confidence=None), tally)).groups
            for each in (rule.accuracy, rule.accuracy.before)
        )
        earlier = {_place(row): row.value for row in then}
        found = [
            Shift(row, before, row.value)
            for row in now
            if row.value is not None and (before := earlier.get(_place(row))) is not None
        ]
        return sorted(found, key=lambda each: each.now - each.before)
    return []


def _place(row: GroupRate) -> object:
    return *(row.segment or {}).values(), *row.group.values(), row.positive

"""A filter that drops one group, because that group lacks the column that it reads."""

from __future__ import annotations

import numpy as np

from fairchecks._judge.reshaping import unfiltered_groups
from fairchecks._judge.shares import LEAST_LOST, MOST_UNEVEN, exceeds, most_left_out
from fairchecks._notes import About, Inconclusive, Reason
from fairchecks._spec.rule import Rule
from fairchecks._tally.arrays import Cells
from fairchecks._tally.filters import Condition
from fairchecks._util.arrays import Flags, classify, divide, sum_by
from fairchecks._util.values import is_unknown_word


def uneven_filter(rule: Rule, kept: Cells) -> Inconclusive | None:
    """Find a group whose values in a column of `where` are mostly missing, unlike the others'."""
    if (cells := kept.unfiltered) is None:
        return None
    lacks = {condition: cells.shared(_lacks, condition) for condition in rule.where}
    for condition in (each for each in rule.where if lacks[each].any()):
        column = condition.key.column
        # Rows that another filter leaves out on purpose do not count.
        others = (each for each in rule.where if each.key.column != column)
        meets = (lacks[each] | cells.shared(_meets, each) for each in others)
        counts = np.logical_and.reduce([np.ones(len(cells.people), np.bool_), *meets])
        for by in (each for each in rule.by if each != column):
            if found := _uneven_group(rule, cells, by, counts, lacks[condition], column):
                return found
    return None


def _lacks(cells: Cells, condition: Condition) -> Flags:
    values, codes = cells[condition.key]
    return np.array(condition.lacks(values), dtype=np.bool_)[codes]


def _meets(cells: Cells, condition: Condition) -> Flags:
    values, codes = cells[condition.key]
    return np.array(condition.holds(values), dtype=np.bool_)[codes]


def _uneven_group(
    rule: Rule, cells: Cells, by: str, counts: Flags, lacks: Flags, column: str
) -> Inconclusive | None:
    names, group = cells.shared(unfiltered_groups, rule.recoding(by))
    segments = [cells.shared(unfiltered_groups, rule.recoding(each)).codes for each in rule.per]
    segment = classify(group * 0, *segments)[1]
    first, place = classify(segment, group)
    is_known = np.array([bool(name and not is_unknown_word(name)) for name in names])
    people = cells.people * counts * is_known[group]
    size, lost = (sum_by(place, each) for each in (people, people * lacks))
    all_size, all_lost = (sum_by(segment[first], each)[segment[first]] for each in (size, lost))
    others = divide(all_lost - lost, all_size - size)
    limit = np.maximum(most_left_out(rule), others + MOST_UNEVEN)
    is_large = (lost >= LEAST_LOST) & (size >= (rule.min_group_size or 0))
    is_large &= size >= (rule.min_group_share or 0) * all_size
    uneven = np.flatnonzero(is_large & exceeds(rule, cells, lost, size, limit))
    if not len(uneven):
        return None
    worst = uneven[lost[uneven].argmax()]
    return Inconclusive.of(
        Reason.TOO_MUCH_EXCLUDED,
        About.UNEVEN_FILTER,
        column=column,
        group=(names[group[first[worst]]],),
        share=float(lost[worst] / size[worst]),
        others=float(others[worst]),
    )

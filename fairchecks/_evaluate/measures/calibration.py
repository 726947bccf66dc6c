"""Calibration within groups: a score of 0.7 should mean 70% in each."""

from __future__ import annotations

import numpy as np

from fairchecks._evaluate.contrasts import Measured, against_zero
from fairchecks._evaluate.measures.means import moments
from fairchecks._evaluate.measures.shares import share_sums
from fairchecks._evaluate.population import Members, Population
from fairchecks._spec.rule import Rule
from fairchecks._stats.arms import Estimates, divide
from fairchecks._tally.grouping import Key


def measure(rule: Rule, population: Population) -> Measured:
    """Give each group's binned calibration error, and its reliability table."""
    table, members = population.table, population.members
    at, group, groups = members.cells, members.group, members.groups
    bin_of = table.cells.numbers(Key(rule.numbers["score"], "bins", rule.bins))[at].astype(np.intp)
    slots, slot_of = np.unique(group * rule.bins + bin_of, return_inverse=True)
    in_slots, positive = Members(at, slot_of, len(slots)), table.outcomes["label"][at] == 1
    sums = share_sums(table, in_slots, positive, ~positive)
    hits, misses, hit_squares, miss_squares, people = sums.T
    expected = in_slots.total((table.cells.weight * moments(rule, table, "weight")[0])[at])
    mass, squares = hits + misses, hit_squares + miss_squares
    # One more success and one more failure keep a bin of all or nothing from looking certain.
    trials = np.nan_to_num(divide(mass**2, squares))
    rate = (np.nan_to_num(divide(hits, mass)) * trials + 1) / (trials + 2)
    variance = squares * rate * (1 - rate)
    if rule.weight:
        variance = np.maximum(variance, hit_squares * (1 - rate) ** 2 + miss_squares * rate**2)
    total = Members(slots, slots // rule.bins, groups).total
    error = divide(np.sqrt(total(variance)), total(mass))
    errors = Estimates(
        "calibration",
        total(abs(hits - expected)),
        total(mass),
        total(people),
        total(trials),
        error,
        bins=rule.bins,
    )
    reliability = [
        {
            "group": dict(zip(rule.by, population.ids[slot // rule.bins], strict=True)),
            "from": slot % rule.bins / rule.bins,
            "to": (slot % rule.bins + 1) / rule.bins,
            "people": int(size),
            "mean_score": score,
            "positive_rate": observed,
        }
        for slot, size, score, observed in zip(
            slots.tolist(),
            people,
            divide(expected, mass).tolist(),
            divide(hits, mass).tolist(),
            strict=True,
        )
    ]
    return Measured([against_zero(rule.metrics[0], errors)], {"reliability": reliability})

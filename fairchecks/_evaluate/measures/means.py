"""Metrics that are the mean of a number."""

from __future__ import annotations

import math

import numpy as np

from fairchecks._evaluate.measures.shares import with_rest
from fairchecks._evaluate.population import Members
from fairchecks._evaluate.table import Table
from fairchecks._spec.metrics import Metric
from fairchecks._spec.rule import Rule
from fairchecks._stats.arms import Estimates, Floats, divide
from fairchecks._tally.plan import terms_of


def estimate(rule: Rule, metric: Metric, table: Table, _: int, members: Members) -> Estimates:
    """Merge the cells' moments into each group's."""
    cells, at = table.cells, members.cells
    weight, squares = cells.weight[at], cells.squared_weight[at]
    mean, spread = (moment[at] for moment in moments(rule, table, "weight"))
    heavy_mean, heavy_spread = (moment[at] for moment in moments(rule, table, "squared_weight"))
    # Sums are taken about a centre near the values, which keeps large offsets from rounding them.
    centres = np.nan_to_num(divide(members.total(weight * mean), members.total(weight)))
    if rule.compare == "rest":
        centres[:] = np.average(mean, weights=weight) if weight.any() else 0.0
    off, heavy_off = mean - centres[members.group], heavy_mean - centres[members.group]
    terms = [cells.people[at], weight, weight * off, spread + weight * off**2]
    terms += [squares, squares * heavy_off, heavy_spread + squares * heavy_off**2]
    sums = np.column_stack([*map(members.total, terms)])
    if rule.compare == "rest":
        sums, centres = with_rest(sums), np.tile(centres, 2)
    signed = metric.name == "mean_error" or (metric.name == "mean_score" and not rule.is_ratio)
    span = (-math.inf if signed else 0.0, 1.0 if metric.reads_probability else math.inf)
    return of_sums(sums, centres, span)


def moments(rule: Rule, table: Table, mass: str) -> tuple[Floats, Floats]:
    """Give each cell's moments. For a yes-or-no label, the tally has them for either answer."""
    found = [table.cells.moments(term, mass) for term in terms_of(rule)]
    if len(found) == 1:
        return found[0]
    positive = table.outcomes["label"] == 1
    return np.where(positive, found[1][0], found[0][0]), np.where(
        positive, found[1][1], found[0][1]
    )


def of_sums(sums: Floats, centres: Floats, span: tuple[float, float]) -> Estimates:
    """Take rows of: people, then sums of 1, x and x^2 by weight and by squared weight.

    As for shares, the standard error is the larger of Kish's and the one that follows the weights.
    """
    people, mass, first, second, squares, heavy_first, heavy_second = sums.T
    off = divide(first, mass)
    trials = divide(mass, divide(squares, mass))
    by_kish = divide(divide(second, mass) - off**2, trials)
    by_weights = divide(divide(heavy_second - 2 * off * heavy_first + off**2 * squares, mass), mass)
    variance = divide(np.fmax(np.maximum(by_kish, by_weights), 0) * trials, np.fmax(trials - 1, 0))
    total = first + centres * mass
    return Estimates("mean", total, mass, people, trials, np.sqrt(variance), span=span)

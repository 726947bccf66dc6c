"""Metrics that are a share of some people."""

from __future__ import annotations

from functools import cache

import numpy as np

from fairchecks._evaluate.population import Members
from fairchecks._evaluate.table import Table
from fairchecks._spec.metrics import FN, FP, TN, TP, Cell, Metric
from fairchecks._spec.rule import Rule
from fairchecks._stats.arms import Estimates, Flags, Floats
from fairchecks._tally.grouping import Key
from fairchecks._tally.readings import Finding


def rest_of(sums: Floats) -> Floats:
    """Give, for each group's row, the sum of all the other rows."""
    # Subtracting a group from the total would lose light groups beside a heavy one.
    zero = np.zeros_like(sums[:1])
    before = np.cumsum(np.concatenate([zero, sums[:-1]]), axis=0)
    after = np.cumsum(np.concatenate([zero, sums[:0:-1]]), axis=0)[::-1]
    return before + after


def with_rest(sums: Floats) -> Floats:
    """Add, after the groups' rows, a row for each that sums all the others."""
    return np.concatenate([sums, rest_of(sums)])


def share_sums(table: Table, members: Members, hits: Flags, misses: Flags) -> Floats:
    """Give the rows that `Estimates.of_shares` takes. The flags are for the members' cells."""
    cells, at = table.cells, members.cells
    weight = cells.weight[at]
    if not cells.is_weighted:  # then weights, their squares and people are the same
        yes, no = members.total(weight * hits), members.total(weight * misses)
        return np.array([yes, no, yes, no, yes + no]).T
    squares = cells.squared_weight[at]
    terms = [weight * hits, weight * misses, squares * hits, squares * misses]
    return np.array([*map(members.total, [*terms, cells.people[at] * (hits | misses)])]).T


def _estimate(rule: Rule, metric: Metric, sums: Floats) -> Estimates:
    sums = with_rest(sums) if rule.compare == "rest" else sums
    return Estimates.of_shares(sums, weighted=rule.weight is not None, doubled=metric.doubled)


def confusion(
    rule: Rule, metric: Metric, table: Table, positive: int, members: Members
) -> Estimates:
    """Read a metric off the confusion matrix. An outcome that it ignores counts as negative."""
    hits, misses = _corners(metric.part, metric.whole)
    if rule.classes:
        matrix = members.once(confusion_matrices, table)[positive]
        yes, no = matrix[hits].sum(axis=0), matrix[misses].sum(axis=0)
        return _estimate(rule, metric, np.array([yes[0], no[0], yes[1], no[1], yes[2] + no[2]]).T)
    corner = sum(
        worth * (table.outcomes[role][members.cells] == positive)
        for role, worth in (("decision", 1), ("label", 2))
        if role in table.outcomes
    )
    return _estimate(rule, metric, share_sums(table, members, hits[corner], misses[corner]))


def confusion_matrices(members: Members, table: Table) -> Floats:
    """Count each class against the others, in one pass over the cells.

    The axes are the class, the matrix's `Cell`, the sum (weight, its square, people) and the group.
    """
    cells, at, groups = table.cells, members.cells, members.groups
    none = np.full(len(table.known), -1)
    label, decision = (table.outcomes.get(role, none)[at] for role in ("label", "decision"))
    classes = max(*table.classes, label.max(initial=0), decision.max(initial=0)) + 1
    masses = cells.weight[at], cells.squared_weight[at], cells.people[at]
    matrices = np.zeros((classes, len(Cell), len(masses), groups))
    is_right = label == decision
    corners = (TP, label, is_right), (FN, label, ~is_right), (FP, decision, ~is_right)
    for corner, code, holds in corners:
        held = holds & (code >= 0)
        place = (code * groups + members.group)[held]
        for kind, mass in enumerate(masses):
            totals = np.bincount(place, mass[held], classes * groups)
            matrices[:, corner, kind] = totals.reshape(classes, groups)
    everyone = np.array([members.total(mass) for mass in masses])
    others = everyone - matrices.sum(axis=1)
    # What rounding leaves of a weight must not pass for someone.
    others[:, :2] *= (others[:, 2:] > 0) & (others[:, :2] > 1e-14 * everyone[:2])
    matrices[:, TN] = others
    return matrices


@cache
def _corners(part: tuple[Cell, ...], whole: tuple[Cell, ...]) -> tuple[Flags, Flags]:
    """Say which corners of the matrix are successes, and which are failures."""
    hits = np.array([corner in part for corner in Cell])
    return hits, np.array([corner in whole for corner in Cell]) & ~hits


def flips(rule: Rule, metric: Metric, table: Table, _: int, members: Members) -> Estimates:
    """Give the share whose decision would move into or out of a class that is checked."""
    one, other = (table.outcomes[role][members.cells] for role in ("decision", "counterfactual"))
    checked = list(table.classes)
    flipped = (one != other) & (np.isin(one, checked) | np.isin(other, checked))
    return _estimate(rule, metric, share_sums(table, members, flipped, ~flipped))


def scoring(rule: Rule, metric: Metric, table: Table, _: int, members: Members) -> Estimates:
    """Give the share that scores strictly above the median."""
    above = above_median(rule, table)[members.cells]
    return _estimate(rule, metric, share_sums(table, members, above, ~above))


def above_median(rule: Rule, table: Table) -> Flags:
    """Compare with the median of everyone who has a score, whether their group is compared or not.

    Where the median lies between two scores, being above it is being above the lower one.
    """
    column, cells = rule.numbers["score"], table.cells
    scores = cells.numbers(Key(column, "window"))
    weight = cells.weight * (cells.findings(Key(column, "number")) != Finding.MISSING)
    if not weight.any():
        return np.zeros(len(scores), dtype=np.bool_)
    order = np.argsort(scores)
    running = np.cumsum(weight[order])
    half = running[-1] / 2 * (1 - 1e-12 if rule.weight else 1)
    return np.greater(scores, scores[order[running.searchsorted(half)]])  # type: ignore[no-any-return]

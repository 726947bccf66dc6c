"""The gap that a check failed on, and the share of it that a column accounts for."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from fairchecks._judge.conclusion import Conclusion
from fairchecks._judge.evidence import strongest
from fairchecks._judge.groups import identity
from fairchecks._judge.segments import read_populations
from fairchecks._judge.strata import shared_weight
from fairchecks._judge.table import Table
from fairchecks._metrics.base import Metric
from fairchecks._metrics.sample import GroupId, Members
from fairchecks._records import Group
from fairchecks._spec.rule import Rule
from fairchecks._stats.estimates import Estimates
from fairchecks._util.arrays import Floats, Indices, distinct, divide
from fairchecks.analysis._diagnose.levels import Levels

# Under these, the groups have too little in common: the share of each that shares a level with the
# other, and the information that is left for comparing them.
_LEAST_RETAINED, _LEAST_INFORMATION = 0.8, 0.1
# A column that leaves so little of the variance of the decision or the score is the model's own.
_OUTPUT_RESIDUAL = 0.15


@dataclass(frozen=True)
class Gap:
    """Two sides of one check.

    Attributes:
        rule: The check, without what only its bounds need.
        metric: The metric.
        positive: The class that counts as positive, in a check of several.
        segment: The segment, in a check with `per`.
        sides: A group, and another or else None for the rest. A harmed group comes first.
        harmed: The groups that may be harmed: both, where it is not known which is.
        independence: The share of its rows that count as independent.
    """

    rule: Rule
    metric: Metric
    positive: str | None
    segment: Group | None
    sides: tuple[GroupId, GroupId | None]
    harmed: tuple[GroupId, ...]
    independence: float


def failing_gap(conclusion: Conclusion) -> Gap | str | None:
    """Return a check's surest gap, or why it cannot be diagnosed, or None if it has none to be."""
    judgement, rule = conclusion.judgement, conclusion.judgement.rule
    segments = {gaps: each.measured.population for each in judgement.segments for gaps in each.gaps}
    pairs = [] if conclusion.is_unfit else strongest(segments)
    is_likely = bool(pairs and conclusion.reason) and pairs[0].is_outside and pairs[0].is_real
    if not (pairs and (conclusion.verdict == "fail" or is_likely)):
        return None
    pair, contrast = pairs[0], pairs[0].gaps.contrast
    metric, population = contrast.metric, segments[pair.gaps]
    if rule.has_overlap:
        return "its groups overlap"
    if metric.counterpart or "rank" in metric.reads or metric.statistics(rule.columns).keys:
        return f"the {metric.display_name} is no plain rate or mean"
    groups = [population.ids[at] for at in contrast.group_of[pair.ends].tolist() if at >= 0]
    clusters = contrast.shown.clusters
    share = np.nanmin(divide(clusters.unmerged(), contrast.shown.people)) if clusters else 1.0
    return Gap(
        replace(rule, cluster=None, confidence=None, before=None, accuracy=None),
        metric,
        contrast.positive,
        population.segment,
        (groups[0], groups[1] if groups[1:] else None),
        tuple(groups if pair.harmed is None else groups[:1]),
        min(float(share), 1.0),
    )


class Share(NamedTuple):
    """What one column says of a gap.

    Attributes:
        figures: The two sides' figures.
        explained: The share of the gap that goes once the column is held equal. None for a proxy.
        people: A row for each side, with its people at each level.
    """

    figures: tuple[float, float]
    explained: float | None
    people: Floats


def share_of(gap: Gap, table: Table, levels: Levels) -> Share | None:
    """Compare the gap within a column's levels with the plain one, or None if that is no gap."""
    members = _sides(gap, table)
    level, stratum = (codes[members.cells] for codes in (levels.of_cells[0], table.strata.of_cell))
    plain, before, held = _within(gap, table, members, stratum)
    if not (before.sum() and plain):
        return None
    left, after, kept = _within(gap, table, members, stratum * len(levels.names) + level)
    has_overlap = (
        kept >= _LEAST_RETAINED * held
    ).all() and after.sum() >= _LEAST_INFORMATION * before.sum()
    one, other = _estimate(gap, table, members).value.tolist()
    people = _estimate(gap, table, _split(members, level, len(levels.names))).people
    return Share((one, other), 1 - left / plain if has_overlap else None, people.reshape(2, -1))


def _sides(gap: Gap, table: Table) -> Members:
    rule, wanted = gap.rule, identity(gap.rule, gap.segment)
    side, members = np.zeros(0, np.intp), Members(np.zeros(0, np.intp), np.zeros(0, np.intp), 2)
    one, other = (each and identity(rule, each) for each in gap.sides)
    for population in read_populations(rule, table):
        if identity(rule, population.segment) == wanted:
            ids, members = [identity(rule, each) for each in population.ids], population.members
            codes = [0 if each == one else 1 if other in (None, each) else -1 for each in ids]
            side = np.array(codes, np.intp)[members.group]
    return Members(members.cells[side >= 0], side[side >= 0], 2)


def _split(members: Members, codes: Indices, count: int) -> Members:
    return Members(members.cells, members.group * count + codes, 2 * count)


def _estimate(gap: Gap, table: Table, members: Members) -> Estimates:
    positive = next((code for code, name in table.classes.items() if name == gap.positive), 1)
    found = gap.metric.estimate(
        table.sample(gap.rule, members, [])._replace(pool=None, positive=positive)
    )
    assert isinstance(found, Estimates)
    return found


def _within(
    gap: Gap, table: Table, members: Members, strata: Indices
) -> tuple[float, Floats, Floats]:
    """Return the gap by Mantel and Haenszel, the strata's weights, and each side's in those."""
    found, codes = distinct(strata)
    sides = _estimate(gap, table, _split(members, codes, len(found)))
    value, weight = sides.value.reshape(2, -1), sides.total_weight.reshape(2, -1)
    shared = shared_weight(*weight)
    total = float(shared @ np.nan_to_num(value[0] - value[1]))
    return total / float(shared.sum() or 1), shared, weight @ (shared > 0)


def is_output(gap: Gap, table: Table, codes: Indices) -> bool:
    """Whether a column all but settles the decision or the score. `codes` are its finest values."""
    cells, rule = table.cells, gap.rule
    weight, spread = cells.weight * table.known, np.zeros(len(codes))
    if rule.decision and not rule.classes:
        values = table.outcomes["decision"].astype(np.float64)
    elif plain := [
        t for t in rule.need.grouping.terms if t.form == "plain" and not (t.minus or t.offset)
    ]:
        values, spread = cells.moments(plain[0], "weight")
    else:
        return False

    def residual(groups: Indices) -> float:
        total = Members(groups, groups, 0).total
        means = np.nan_to_num(divide(total(weight * values), total(weight)))
        freedom = max(1 - np.count_nonzero(np.bincount(groups, weight)) / cells.people.sum(), 1e-9)
        return float(weight @ (values - means[groups]) ** 2 + spread @ table.known) / freedom

    return residual(codes) < _OUTPUT_RESIDUAL * residual(codes * 0)

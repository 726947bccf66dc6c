"""Estimates each metric, and chooses which figure is set against which."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from fairchecks._judge.comparisons import Comparisons
from fairchecks._judge.groups import WITHHELD
from fairchecks._judge.table import check_clustered_size, confidence_in
from fairchecks._metrics.base import CutoffMetric, Metric
from fairchecks._notes import About, Inconclusive, Note, Reason
from fairchecks._people import YES, GroupId, People, as_mapping
from fairchecks._spec.rule import Rule
from fairchecks._stats.estimates import UNBOUNDED, Estimates
from fairchecks._stats.inference import BEYOND_DOUBT
from fairchecks._util.arrays import Floats, Indices, divide, has_any
from fairchecks._util.caps import CELLS
from fairchecks._util.text import quote_all
from fairchecks.errors import DataError

# Strata that two groups share must hold this share of each.
_LEAST_RETAINED = 0.8

# With fewer people, a stratum takes the spread of its whole group.
_LEAST_FOR_OWN_SPREAD = 5


def measure(
    rule: Rule, people: People, segments: int = 1, metrics: Sequence[Metric] = ()
) -> list[Comparisons]:
    """Return a segment's comparisons, for each class and each of the rule's or of other metrics.

    `segments` is the number of segments in the check, which share its chance of a false failure.
    """
    metrics = metrics or rule.metrics
    classes = people.table.classes if rule.metric.is_by_class else {YES: None}
    # A rate's mirror has the same noise as the rate, so is no further chance of a false failure.
    tables_in_check = segments * len(classes) * sum(not metric.is_mirror for metric in metrics)
    tables = []
    for code, name in classes.items():
        of_class = people if code == people.positive else replace(people, positive=code)
        tables += [
            _measure(rule, metric, of_class, name, max(tables_in_check, 1)) for metric in metrics
        ]
    return tables


def _measure(
    rule: Rule, metric: Metric, people: People, positive: str | None, tables_in_check: int
) -> Comparisons:
    table = _compare(rule, metric, people, positive, tables_in_check)
    if rule.within and people.strata:
        table = _within_strata(table, people)
    if isinstance(metric, CutoffMetric):
        table = _at_worst_cutoffs(table, metric, people)
    if note := metric.imprecision(table.sides):
        worst = {**table.labels, "error": float(table.sides.error.max(initial=0))}
        table.imprecision = note
        table.findings = table.findings.plus(notes=[note], tables={"binning": [worst]})
    if table.by_group.clusters:
        table.findings = table.findings.plus(tables={"clusters": _cluster_rows(table, people)})
    if people.small_groups and metric.merges:
        small = replace(people.small_groups, table=people.table, positive=people.positive)
        table.findings = table.findings.plus(tables={"left_out": _small_group_rows(table, small)})
    return table


def estimate(metric: Metric, people: People) -> Estimates:
    """Have a metric estimate each side, and make sure that it heeded the pools and the clusters."""
    estimates = metric.estimate(people)
    sides = len(people.groups) * (2 if people.pool or metric.counterpart else 1)
    if len(estimates) != sides:
        raise AssertionError(f"{metric.name} gave {len(estimates)} estimates for {sides} sides.")
    if people.table.buckets is not None and sides and not estimates.clusters:
        raise AssertionError(f"{metric.name} takes the option cluster, but did not allow for it.")
    if people.columns.is_ratio and metric.span[0] < 0 and (estimates.value < 0).any():
        raise DataError(
            f"The {metric.display_name} of a group is negative, so min_ratio has no meaning. "
            "Set max_difference."
        )
    return estimates


def one_sided_comparisons(rule: Rule, groups: int) -> int:
    """Count the ways in which chance could fail one metric of one segment."""
    if rule.listed_groups:
        return len(rule.listed_groups)
    if rule.limit.is_level:
        return max(groups, 1)
    if rule.metric.counterpart:
        return 2 * max(groups, 1)
    if rule.pool:
        return 2 * max(groups, 1 if rule.has_overlap else 2)
    groups = max(groups, 2)
    return 2 * (groups - 1) if rule.reference else groups * (groups - 1)


def _compare(
    rule: Rule, metric: Metric, people: People, positive: str | None, tables_in_check: int
) -> Comparisons:
    sides, count = estimate(metric, people), len(people.groups)
    group_of = judged = np.arange(count)
    by_group, direction = sides, rule.direction_of(metric)
    if rule.limit.is_level:
        other, direction = judged, "below" if rule.limit.is_floor else "above"
    elif people.pool or metric.counterpart:
        by_group, group_of = sides.take(judged), np.concatenate([judged, np.full(count, -1)])
        if people.listed:
            judged, direction = np.array(people.listed), "below"
        other = judged + count
    else:
        comparison_group = people.position(rule.reference) if rule.reference else _highest(sides)
        judged = judged[:0] if comparison_group is None else judged[judged != comparison_group]
        other = np.full(len(judged), comparison_group or 0)  # with no such group, there is no row
        direction = direction if rule.reference else "below"
    findings, scope = sides.findings, people.table.scope
    if findings.doubtful is not None:  # a pool or a counterpart is never in doubt by itself
        findings = findings._replace(doubtful=np.pad(findings.doubtful, (0, len(sides) - count)))
    return Comparisons(
        rule=rule,
        limit=rule.limit,
        confidence=confidence_in(rule, scope),
        metric=metric,
        positive=positive,
        segment=people.segment,
        groups=people.groups,
        sizes=people.sizes,
        by_group=by_group,
        sides=sides,
        group_of=group_of,
        judged=judged,
        other=other,
        direction=direction,
        is_all_pairs=rule.is_among_all_pairs,
        family_size=tables_in_check * one_sided_comparisons(rule, count),
        looks=(rule.horizon or 1) * scope.stretches,
        findings=findings,
    )


def _highest(sides: Estimates) -> int | None:
    """Find the highest group. Of several, the largest is the surest to compare with."""
    tied = (sides.value == np.fmax.reduce(sides.value, initial=np.nan)).nonzero()[0].tolist()
    if len(tied) < 2:
        return int(tied[0]) if tied else None
    # Fractions of counts this small round to the same float only if they are equal.
    if sides.exact and sides.denominator[tied].max() < 2**26:
        return int(tied[sides.people[tied].argmax()])
    return int(max(tied, key=lambda group: (sides.fraction(group), sides.people[group])))


def _cluster_rows(table: Comparisons, people: People) -> list[dict[str, Any]]:
    figures = table.by_group
    assert figures.clusters
    counts = np.where(figures.total_weight > 0, figures.clusters.count(), 0).tolist()
    errors = figures.distribution.standard_error(figures).tolist()
    return [
        {"group": people.named(group), **table.labels}
        | {"effective_clusters": counts[group], "standard_error": errors[group]}
        for group in range(len(figures))
    ]


def _small_group_rows(table: Comparisons, small: People) -> list[dict[str, Any]]:
    """An audit may leave a group with a small share out of its ratios, but must give its rate."""
    figures = estimate(table.metric, small)
    return [
        {"group": small.named(group), **table.labels}
        | {"value": float(figures.value[group]), "people": int(figures.people[group])}
        for group in range(len(small.groups))
    ]


def _defined_pairs(plain: Comparisons) -> tuple[Indices, Indices]:
    """Return the judged and the other side of every comparison whose figures are both defined."""
    judged, other = plain.judged, plain.other
    if plain.is_all_pairs:
        if (pairs := len(plain.groups) * (len(plain.groups) - 1)) > CELLS.value:
            raise DataError(
                f"Comparing every pair of the groups of {quote_all(plain.rule.by)} takes {pairs:,} "
                f"comparisons, and the limit is {CELLS.value:,}. Set reference, or compare: rest. "
                f"{CELLS.advice}"
            )
        judged, other = np.nonzero(~np.eye(len(plain.groups), dtype=np.bool_))
    is_defined = (plain.sides.total_weight[judged] > 0) & (plain.sides.total_weight[other] > 0)
    return judged[is_defined], other[is_defined]


def _with_own_sides(plain: Comparisons, sides: Estimates, both: Indices) -> Comparisons:
    """Give each comparison two sides of its own. The judged ones are the first half of `both`."""
    judged, other = np.split(np.arange(len(both)), 2)
    group_of = plain.group_of[both]
    return replace(
        plain, sides=sides, group_of=group_of, judged=judged, other=other, is_all_pairs=False
    )


def _at_worst_cutoffs(plain: Comparisons, metric: CutoffMetric, people: People) -> Comparisons:
    """Make each comparison, in each direction that counts, at the cutoff where it is widest."""
    judged, other = _defined_pairs(plain)
    if not len(judged):
        return plain
    ways = {"below": [True], "above": [False], "both": [True, False]}[plain.direction]
    is_below = np.repeat(ways, len(judged))
    judged, other = np.tile(judged, len(ways)), np.tile(other, len(ways))
    by_group, sides, cutoffs = metric.at_worst_cutoffs(people, plain.sides, judged, other, is_below)
    table = _with_own_sides(plain, sides, np.concatenate([judged, other]))
    table.by_group, table.cutoffs = by_group, cutoffs

    differences = np.subtract(*np.split(sides.value, 2))
    widest_first = np.argsort(-abs(differences), kind="stable")
    _, firsts = np.unique(judged[widest_first], return_index=True)
    rows = [
        {"group": people.named(judged[pair])}
        | {"against": None if people.pool else people.named(other[pair]), **table.labels}
        | {"cutoff": float(cutoffs[pair]), "difference": float(differences[pair])}
        for pair in widest_first[firsts].tolist()
    ]
    table.findings = table.findings.plus(tables={"cutoffs": rows})
    return table


def _within_strata(plain: Comparisons, people: People) -> Comparisons:
    """Give each comparison two sides of its own, both weighted to the strata that they share."""
    rule, strata = plain.rule, people.strata
    judged, other = _defined_pairs(plain)
    if not len(judged):
        return plain
    if len(judged) * len(strata) > CELLS.value:
        raise DataError(
            f"Comparing the groups of {quote_all(rule.by)} within {quote_all(rule.within)} takes "
            f"over {CELLS.value:,} comparisons. Use fewer strata, or set reference. {CELLS.advice}"
        )
    both = np.concatenate([judged, other])
    check_clustered_size(rule, len(both) if plain.is_all_pairs else 0)

    # Each of these has the sides of one stratum after another.
    in_strata, *parts_in_strata = (
        Estimates.join([estimate(metric, people.with_members(members)) for _, members in strata])
        for metric in (plain.metric, *plain.metric.parts)
    )
    # A row for each stratum. The columns are the comparisons' own sides, then their other sides.
    places = np.arange(len(strata))[:, np.newaxis] * len(plain.sides) + both
    # A figure that is made of shares is that of the shares' averages.
    averaged, whole = (each.components or (each,) for each in (in_strata, plain.sides))
    shared = shared_weight(*np.hsplit(averaged[0].total_weight[places], 2))
    weights = np.tile(np.nan_to_num(divide(shared, shared.sum(axis=0))), 2)
    averages = [
        _average_over_strata(by_stratum, places, weights, overall.take(both))
        for by_stratum, overall in zip(averaged, whole, strict=True)
    ]
    sides = in_strata.distribution.combine(averages) if in_strata.components else averages[0]

    retained = np.minimum(
        averages[0].people / whole[0].people[both],
        averages[0].total_weight / whole[0].total_weight[both],
    )
    for part in parts_in_strata:
        weight = part.total_weight[places]
        kept_weight = (weight * (weights > 0)).sum(axis=0)
        retained = np.fmin(retained, divide(kept_weight, weight.sum(axis=0)))
    table = replace(
        _with_own_sides(plain, sides, both),
        by_stratum=(in_strata, np.arange(len(in_strata)).reshape(len(strata), -1)),
        findings=plain.findings._replace(doubtful=retained < _LEAST_RETAINED - 1e-12),
    )
    _add_overlap(table, people, retained)
    _add_widest_stratum(table, people, in_strata, places)
    _add_opposite_gaps(table, people, in_strata, places)
    return table


def shared_weight(one: Floats, other: Floats) -> Floats:
    """Return Mantel and Haenszel's weights of strata, from the sizes of two sides in each."""
    return np.nan_to_num(divide(one * other, one + other))


def _averages(estimates: Estimates) -> Floats:
    """Return the shares or the means behind some figures."""
    return divide(estimates.total, estimates.total_weight)


def _average_over_strata(
    in_strata: Estimates, places: Indices, weights: Floats, overall: Estimates
) -> Estimates:
    grid = replace(in_strata, clusters=None).take(places)

    def total(values: Floats) -> Floats:
        return np.asarray(np.where(weights > 0, values, 0.0).sum(axis=0))

    if grid.distribution.is_mean:
        borrowed = overall.error * np.sqrt(divide(overall.effective_size, grid.effective_size))
        errors = np.where(grid.effective_size >= _LEAST_FOR_OWN_SPREAD, grid.error, borrowed)
        error = np.sqrt(total(weights**2 * np.fmin(errors, UNBOUNDED) ** 2))
    else:
        error = total(weights * np.nan_to_num(grid.error))
    weight = total(grid.total_weight)
    sides = replace(
        overall,
        total=total(weights * _averages(grid)) * weight,
        total_weight=weight,
        people=total(grid.people),
        effective_size=divide(np.ones_like(weight), total(divide(weights**2, grid.effective_size))),
        error=error,
        exact=False,
        heavy=None if grid.heavy is None else (weights * grid.heavy).max(axis=0),
    )
    if in_strata.clusters is None:
        return sides
    deviations = _averages(grid) - _averages(sides)
    return replace(sides, clusters=in_strata.clusters.pooled(places, weights, deviations))


def _group_or_rest(table: Comparisons, side: int) -> GroupId | None:
    return table.groups[table.group_of[side]] if table.group_of[side] >= 0 else None


def _add_overlap(table: Comparisons, people: People, retained: Floats) -> None:
    """Say how much of each group is in shared strata, and whether that is too little."""
    rows = [
        {"group": people.named(group), **table.labels}
        | {"retained_share": float(retained[table.group_of == group].min())}
        for group in np.unique(table.group_of[table.group_of >= 0]).tolist()
    ]
    table.findings = table.findings.plus(tables={"overlap": rows})
    if has_any(table.doubtful_groups) and not table.findings.inconclusive:
        side = int(retained.argmin())
        too_little = Inconclusive.of(
            Reason.NO_OVERLAP,
            About.LOW_OVERLAP,
            metric=table.metric.display_name,
            share=retained[side],
            group=_group_or_rest(table, side),
            other=_group_or_rest(table, (side + len(table.judged)) % len(retained)),
            columns=table.rule.within,
            least=_LEAST_RETAINED,
        )
        table.findings = table.findings._replace(inconclusive=too_little)


def _add_widest_stratum(
    table: Comparisons, people: People, in_strata: Estimates, places: Indices
) -> None:
    """A pooled figure is an average, so the widest gap in any stratum is given too."""
    differences = np.subtract(*np.hsplit(in_strata.value[places], 2))
    if np.isnan(differences).all():
        return
    widths = {"below": -differences, "above": differences, "both": abs(differences)}
    position, pair = np.unravel_index(np.nanargmax(widths[table.direction]), differences.shape)
    stratum = people.table.strata.ids[people.strata[position][0]]
    if in_strata.people[places[position, [pair, pair + len(table.judged)]]].min() == 1:
        stratum = (WITHHELD,) * len(stratum)  # with the group, it would name that one person
    difference = float(differences[position, pair])
    row = {
        "stratum": as_mapping(table.rule.within, stratum),
        "group": people.named(table.group_of[table.judged[pair]]),
        **table.labels,
        "difference": difference,
        "people": int(in_strata.people[places[position, pair]]),
    }
    note = Note(
        About.WIDEST_STRATUM,
        subject=(table.metric.display_name, table.positive),
        gap=abs(difference),
        stratum=stratum,
        group=_group_or_rest(table, table.judged[pair]),
        other=_group_or_rest(table, table.other[pair]),
    )
    table.findings = table.findings.plus(tables={"worst_stratum": [row]}, notes=[note])


def _add_opposite_gaps(
    table: Comparisons, people: People, in_strata: Estimates, places: Indices
) -> None:
    """Allow no pass where two strata break the limit in opposite ways, each beyond doubt."""
    if table.findings.inconclusive or not table.limit.is_set:
        return
    margins, limit = in_strata.margins(BEYOND_DOUBT), table.limit
    own, other = np.hsplit(places, 2)
    is_above, is_below = (
        limit.lower_bound(margins.take(high.ravel()), margins.take(low.ravel()), None).reshape(
            own.shape
        )
        > limit.threshold
        for high, low in ((own, other), (other, own))
    )
    if not (is_opposite := is_above.any(axis=0) & is_below.any(axis=0)).any():
        return
    pair = is_opposite.argmax()
    above, below = (
        people.table.strata.ids[people.strata[flags[:, pair].argmax()][0]]
        for flags in (is_above, is_below)
    )
    opposite = Inconclusive.of(
        Reason.OPPOSITE_GAPS,
        About.OPPOSITE_GAPS,
        subject=(table.metric.display_name, table.positive),
        group=_group_or_rest(table, table.judged[pair]),
        other=_group_or_rest(table, table.other[pair]),
        above=above,
        below=below,
    )
    table.findings = table.findings._replace(inconclusive=opposite)

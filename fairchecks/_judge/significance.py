"""Whether two groups' rates differ at all. That is not a check's question, and decides nothing."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from fairchecks._judge.gaps import Gaps
from fairchecks._judge.verdict import Judgement
from fairchecks._records import GroupRate
from fairchecks._stats.estimates import Estimates
from fairchecks._stats.significance import excess_and_variance, fisher_exact, two_sided
from fairchecks._util.arrays import Floats, Indices, divide

_TAIL = 0.025
_MOST_TESTS = 1000


def is_testable(gaps: Gaps) -> bool:
    """Whether a contrast is a gap in a rate."""
    metric = gaps.contrast.metric
    return metric.is_count and not (gaps.rule.is_level or metric.counterpart)


def _counts(gaps: Gaps, one: Indices, other: Indices) -> tuple[Floats, Floats]:
    """Return (x1, n1, x2, n2) in effective people, and the same in people.

    Each has a row for each stratum. A pool's position is its group's plus the number of groups.
    """
    sides, places = gaps.contrast.by_stratum or (gaps.sides, np.arange(len(gaps.sides))[np.newaxis])
    first, second = places[:, one], places[:, other]
    share, found = np.nan_to_num(sides.shares[0]), []
    for size in (_sizes(sides), sides.people * (sides.total_weight > 0)):
        n1, n2 = size[first], size[second]
        x1, x2 = share[first] * n1, share[second] * n2
        if gaps.rule.compare == "overall":  # a group is tested against the others
            n2 = np.maximum(n2 - n1, 0)
            rest = (part[second] - part[first] for part in (sides.total, sides.total_weight))
            x2 = np.nan_to_num(divide(*rest)).clip(0, 1) * n2
        found.append(np.array([x1, n1, x2, n2]))
    if correlations := sides.correlations(_TAIL):  # opposed groups vary more than independent ones
        r = correlations.between(first.ravel(), second.ravel()).reshape(first.shape)
        found[0] /= 1 - np.minimum(r, 0)
    return found[0], found[1]


def _sizes(sides: Estimates) -> Floats:
    return np.where(sides.total_weight > 0, np.nan_to_num(sides.trials(_TAIL)), 0.0)


def _z(gaps: Gaps, counts: Floats, correction: float = 0.0) -> Floats:
    excess, variance = excess_and_variance(*counts)
    if gaps.contrast.by_stratum:  # Mantel and Haenszel's variance is the hypergeometric one
        size = counts[1] + counts[3]
        variance = variance * np.where(size >= 2, size / np.maximum(size - 1, 1), 2)
    excess = excess.sum(axis=0)
    excess = np.sign(excess) * np.maximum(abs(excess) - correction, 0)
    return np.nan_to_num(divide(excess, np.sqrt(variance.sum(axis=0))), posinf=0, neginf=0)


def beyond_chance(gaps: Gaps, high: Indices, low: Indices) -> tuple[Floats, Floats]:
    """Return the z of some comparisons' sides, and half the p-value with continuity corrected."""
    one, other = gaps.contrast.group_of[high], gaps.contrast.group_of[low]
    one, other = np.where(one < 0, other, one), np.where((one < 0) | (other < 0), -1, other)
    counts, _ = _counts(gaps, one, np.where(other < 0, one + gaps.groups, other))
    return abs(_z(gaps, counts)), two_sided(_z(gaps, counts, 0.5)) / 2


def significance_table(judgement: Judgement) -> list[dict[str, Any]]:
    """Test each group against the reference, the rest, or else the group that is best served."""
    rule = judgement.rule
    if rule.subgroups:  # among so many, a p-value of its own would mislead
        return []
    tested = [
        (g, rows, *_furthest(g, *pair)) for g, rows, *pair in _tested(judgement) if len(pair[0])
    ]
    if not tested:
        return []
    counts, people = zip(*(_counts(gaps, *pair) for gaps, _, *pair in tested), strict=True)
    z = np.concatenate([_z(gaps, own) for (gaps, *_), own in zip(tested, counts, strict=True)])
    p = two_sided(z) if rule.within else fisher_exact(*np.concatenate(counts, axis=2)[:, 0])
    shortfall = np.concatenate([0 - excess_and_variance(*own)[0].sum(axis=0) for own in people])
    figures, table = zip(z.tolist(), p.tolist(), shortfall.tolist(), strict=True), []
    for gaps, rows, own, other in tested:
        against = rows[other[0]].group if other[0] < len(rows) else None
        place: dict[str, Any] = {"segment": rows[0].segment} if rule.per else {}
        place = place | {"group": None, "against": against, **gaps.contrast.labels}
        table += [
            {**place, "group": rows[at].group, "z": z, "p_value": p, "shortfall": shortfall}
            for at, (z, p, shortfall) in zip(own.tolist(), figures, strict=False)
        ]
    return table


def _furthest(gaps: Gaps, own: Indices, other: Indices) -> tuple[Indices, Indices]:
    """Of very many groups, keep those with the largest z, so that the table slows no gate."""
    if len(own) <= _MOST_TESTS:
        return own, other
    kept = np.sort(np.argsort(-abs(_z(gaps, _counts(gaps, own, other)[0])))[:_MOST_TESTS])
    return own[kept], other[kept]


def _tested(judgement: Judgement) -> Iterator[tuple[Gaps, Sequence[GroupRate], Indices, Indices]]:
    rule = judgement.rule
    for gaps, rows in judgement.rows_of_gaps:
        if not (is_testable(gaps) and len(gaps.compared.gap)):
            continue
        own = np.flatnonzero(gaps.contrast.shown.total_weight > 0)
        if rule.compare != "pairs":
            yield gaps, rows, own, own + gaps.groups
            continue
        other = gaps.contrast.group_of[gaps.contrast.other[0]]
        is_high = gaps.contrast.metric.harmed_end(rule.favorable) == "high"
        if not rule.reference and (is_high or rule.within):
            differences = np.array([row.difference for row in rows], dtype=np.float64)
            merit = np.nan_to_num(-differences if is_high else differences, nan=-np.inf)
            other = np.lexsort([gaps.contrast.shown.people, merit])[-1]
        own = own[own != other]
        yield gaps, rows, own, np.full_like(own, other)

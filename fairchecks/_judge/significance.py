"""Whether two groups' rates differ at all. That is not a check's question, and decides nothing."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from fairchecks._judge.gaps import Gaps
from fairchecks._judge.verdict import RowsOfGaps
from fairchecks._records import GroupRate
from fairchecks._spec.rule import Rule
from fairchecks._stats.estimates import Estimates
from fairchecks._stats.significance import (
    excess_and_variance,
    fisher_exact,
    standardized,
    two_sided,
)
from fairchecks._util.arrays import Floats, Indices, divide_or_zero

_TAIL = 0.025
_MOST_TESTS = 1000


def is_testable(gaps: Gaps) -> bool:
    """Whether a contrast is a gap in a rate."""
    metric = gaps.contrast.metric
    return metric.is_count and not (gaps.rule.is_level or metric.counterpart)


class _Sides(NamedTuple):
    """What is tested of one contrast. A pool's position is its group's plus the number of groups.

    Attributes:
        estimates: The figures, those of every stratum in a row.
        places: For each stratum, a row of their positions.
        share: The figures, with 0 where they are undefined.
        sizes: The effective people behind each.
        people: The people themselves.
    """

    estimates: Estimates
    places: Indices
    share: Floats
    sizes: Floats
    people: Floats


def _sides(gaps: Gaps) -> _Sides:
    sides, places = gaps.contrast.by_stratum or (gaps.sides, np.arange(len(gaps.sides))[np.newaxis])
    known = np.nan_to_num([sides.shares[0], sides.trials(_TAIL), sides.people])
    return _Sides(sides, places, *np.where(sides.total_weight > 0, known, 0.0))


def _counts(gaps: Gaps, one: Indices, other: Indices, *, is_effective: bool = True) -> Floats:
    """Return x1, n1, x2 and n2, each with a row for each stratum."""
    sides, places, share, sizes, people = gaps.once(_sides)
    first, second, size = places[:, one], places[:, other], sizes if is_effective else people
    n1, n2 = size[first], size[second]
    x1, x2 = share[first] * n1, share[second] * n2
    if gaps.rule.compare == "overall":  # a group is tested against the others
        n2 = np.maximum(n2 - n1, 0)
        rest = (part[second] - part[first] for part in (sides.total, sides.total_weight))
        x2 = divide_or_zero(*rest).clip(0, 1) * n2
    counts = np.array([x1, n1, x2, n2])
    if is_effective and (correlations := sides.correlations(_TAIL)):
        r = correlations.between(first.ravel(), second.ravel()).reshape(first.shape)
        counts /= 1 - np.minimum(r, 0)  # opposed groups vary more than independent ones
    return counts


def _excess(gaps: Gaps, counts: Floats) -> tuple[Floats, Floats]:
    """Return the first sides' excess and its variance, over all strata."""
    excess, variance = excess_and_variance(*counts)
    if gaps.contrast.by_stratum:  # Mantel and Haenszel's variance is the hypergeometric one
        size = counts[1] + counts[3]
        variance = variance * np.where(size >= 2, size / np.maximum(size - 1, 1), 2)
    return excess.sum(axis=0), variance.sum(axis=0)


def beyond_chance(gaps: Gaps, high: Indices, low: Indices) -> tuple[Floats, Floats]:
    """Return the z of some comparisons' sides, and half the p-value with continuity corrected."""
    one, other = gaps.contrast.group_of[high], gaps.contrast.group_of[low]
    one, other = np.where(one < 0, other, one), np.where((one < 0) | (other < 0), -1, other)
    excess = _excess(gaps, _counts(gaps, one, np.where(other < 0, one + gaps.groups, other)))
    return abs(standardized(*excess)), two_sided(standardized(*excess, 0.5)) / 2


def has_tests(rule: Rule, rows_of_gaps: RowsOfGaps) -> bool:
    """Whether the table of significance has any row."""
    return any(_tested(rule, rows_of_gaps))


def significance_table(rule: Rule, rows_of_gaps: RowsOfGaps) -> list[dict[str, Any]]:
    """Test each group against the reference, the rest, or else the group that is best served."""
    tested = [(g, rows, *_furthest(g, *pair)) for g, rows, *pair in _tested(rule, rows_of_gaps)]
    if not tested:
        return []
    counts = [_counts(gaps, *pair) for gaps, _, *pair in tested]
    excess = [_excess(gaps, own) for (gaps, *_), own in zip(tested, counts, strict=True)]
    z = standardized(*np.concatenate(excess, axis=1))
    p = two_sided(z) if rule.within else fisher_exact(*np.concatenate(counts, axis=2)[:, 0])
    shortfall = 0 - np.concatenate(
        [_excess(gaps, _counts(gaps, *pair, is_effective=False))[0] for gaps, _, *pair in tested]
    )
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
    z = standardized(*_excess(gaps, _counts(gaps, own, other)))
    kept = np.sort(np.argsort(-abs(z))[:_MOST_TESTS])
    return own[kept], other[kept]


def _tested(
    rule: Rule, rows_of_gaps: RowsOfGaps
) -> Iterator[tuple[Gaps, Sequence[GroupRate], Indices, Indices]]:
    if rule.subgroups:  # among so many, a p-value of its own would mislead
        return
    for gaps, rows in rows_of_gaps.items():
        if is_testable(gaps) and len(gaps.compared.gap):
            own, other = _against(gaps, rows)
            if len(own):
                yield gaps, rows, own, other


def _against(gaps: Gaps, rows: Sequence[GroupRate]) -> tuple[Indices, Indices]:
    """Return the groups to test, and the side that each is tested against."""
    rule, own = gaps.rule, np.flatnonzero(gaps.contrast.shown.total_weight > 0)
    if rule.compare != "pairs":
        return own, own + gaps.groups
    other = gaps.contrast.group_of[gaps.contrast.other[0]]
    is_high = gaps.contrast.metric.harmed_end(rule.favorable) == "high"
    if not rule.reference and (is_high or rule.within):
        differences = np.array([row.difference for row in rows], dtype=np.float64)
        merit = np.nan_to_num(-differences if is_high else differences, nan=-np.inf)
        other = np.lexsort([gaps.contrast.shown.people, merit])[-1]
    own = own[own != other]
    return own, np.full_like(own, other)

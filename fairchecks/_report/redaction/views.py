"""Checks that see the same people through different filters or recodings.

Their figures can be subtracted from one another, which leaves the people whom only one counts.
"""

from __future__ import annotations

import itertools
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any

from fairchecks._records import Result
from fairchecks._report.redaction.counts import sides_of, unit_of
from fairchecks._util.text import plain_texts
from fairchecks._util.values import match_key

# With more filters of one count than this, their sums are not tried, and count as telling.
_MOST_FILTERS = 12


def telling_checks(results: Iterable[Result], under: int) -> set[str]:
    """Name the checks that would give a small count away beside earlier ones."""
    views: dict[Hashable, list[Result]] = defaultdict(list)
    for result in results:
        views[_filter(result), _columns(result), repr(result.check.get("recode"))].append(result)
    shown: list[Result] = []
    hidden: set[str] = set()
    for own in views.values():
        both = [*shown, *own]
        if _is_regrouped(both) or _filters_a_table(both) or _leaves_few(both, under):
            hidden |= {result.name for result in own}
        else:
            shown += own
    return hidden


def _filter(result: Result) -> str:
    return repr(sorted(result.check.get("where", {}).items()))


def _columns(result: Result) -> frozenset[str]:
    return frozenset(column for row in result.groups[:1] for column, _ in unit_of(row))


def _is_regrouped(results: Sequence[Result]) -> bool:
    """Whether some column's values are made into groups in two ways."""
    ways = {(c, repr(r.check.get("recode", {}).get(c))) for r in results for c in _columns(r)}
    return len(ways) > len(dict(ways))


def _filters_a_table(results: Sequence[Result]) -> bool:
    """Whether one check is tabulated by a column that another check's filter picks values of."""
    wheres = [result.check.get("where", {}) for result in results]
    return any(
        column in other and other[column] != own.get(column)
        for result, own in zip(results, wheres, strict=True)
        for column in _columns(result)
        for other in wheres
    )


def _are_disjoint(one: Mapping[str, Any], other: Mapping[str, Any]) -> bool:
    """Whether two filters list different values of some column, so that no row meets both."""
    entries = ((one[column], other[column]) for column in one.keys() & other.keys())
    lists = (pair for pair in entries if not any(isinstance(each, Mapping) for each in pair))
    return any(
        set(map(match_key, plain_texts(own))).isdisjoint(map(match_key, plain_texts(theirs)))
        for own, theirs in lists
    )


def _leaves_few(results: Sequence[Result], under: int) -> bool:
    """Whether a count under one filter, less the same count under some others, is small."""
    if len({*map(_filter, results)}) < 2:
        return False
    tables = {*map(_columns, results)}
    margins = {one & other for one, other in itertools.product(tables, [*tables, frozenset[str]()])}
    found: dict[Hashable, dict[str, float]] = defaultdict(dict)
    for result in results:
        own = _filter(result)
        for margin in (each for each in margins if each <= _columns(result)):
            for key, count in _totals(result, margin).items():
                found[key][own] = count
    filters = {_filter(result): result.check.get("where", {}) for result in results}
    overlapping = {
        own: [
            other for other in filters if other != own and not _are_disjoint(where, filters[other])
        ]
        for own, where in filters.items()
    }
    return any(
        _has_small_rest(count, [counts[each] for each in overlapping[own] if each in counts], under)
        for counts in found.values()
        for own, count in counts.items()
    )


def _totals(result: Result, margin: frozenset[str]) -> Counter[Hashable]:
    """Add a check's counts up over all its columns but some."""
    totals: Counter[Hashable] = Counter()
    for row in result.groups:
        unit = frozenset(pair for pair in unit_of(row) if pair[0] in margin)
        for key, count in sides_of(result.check, row).items():
            totals[unit, key] += count  # type: ignore[assignment]
    return totals


def _has_small_rest(count: float, others: Sequence[float], under: int) -> bool:
    """Whether a count exceeds the sum of some of the others by a little."""
    if (rest := round(count - sum(others), 6)) == 0 or rest >= under:
        return False
    if len(others) > _MOST_FILTERS:
        return True
    sums = {0.0}
    for other in others:
        sums |= {each + other for each in sums if each + other < count}
    return any(0 < round(count - each, 6) < under for each in sums if each)

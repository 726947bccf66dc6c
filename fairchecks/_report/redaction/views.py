"""Checks that see the same people through different filters or recodings.

Their figures can be subtracted from one another, which leaves the people whom only one counts.
"""

from __future__ import annotations

import itertools
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence

from fairchecks._records import Result
from fairchecks._report.redaction.counts import sides_of, unit_of

# With more filters of one count than this, their sums are not tried, and count as telling.
_MOST_FILTERS = 12


def telling_checks(results: Iterable[Result], under: int) -> set[str]:
    """Name the checks that would give a small count away beside earlier ones."""
    views: dict[Hashable, list[Result]] = defaultdict(list)
    for result in results:
        views[_filter(result), repr(result.check.get("recode"))].append(result)
    shown: list[Result] = []
    hidden: set[str] = set()
    for own in views.values():
        if _is_regrouped([*shown, *own]) or _leaves_few([*shown, *own], under):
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
    return any(
        len(counts) > _MOST_FILTERS or any(0 < left < under for left in _rests([*counts.values()]))
        for counts in found.values()
    )


def _totals(result: Result, margin: frozenset[str]) -> Counter[Hashable]:
    """Add a check's counts up over all its columns but some."""
    totals: Counter[Hashable] = Counter()
    for row in result.groups:
        unit = frozenset(pair for pair in unit_of(row) if pair[0] in margin)
        for key, count in sides_of(result.check, row).items():
            totals[unit, key] += count  # type: ignore[assignment]
    return totals


def _rests(counts: list[float]) -> Iterator[float]:
    """Take from each count the sum of each choice of the others."""
    for at, count in enumerate(counts):
        sums = {0.0}
        for other in counts[:at] + counts[at + 1 :]:
            sums |= {each + other for each in sums if each + other < count}
        yield from (round(count - each, 6) for each in sums if each)

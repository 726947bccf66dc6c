"""Which groups to hide, so that no small count can be worked out from totals.

A report tabulates the same people in several ways: by race, by sex, by both, and in all. Any two
tables agree on the totals that they share, which gives equations in the hidden groups' counts.
Further groups are hidden, smallest first, until those equations settle no small count.
"""

from __future__ import annotations

import itertools
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Mapping

import numpy as np

# A group as its columns and values. With none, it stands for everyone.
Unit = frozenset[tuple[str, str | None]]
# The groups of one table and of another, whose counts have the same sum.
_Equation = tuple[list[Unit], list[Unit]]
Counts = Mapping[Unit, Mapping[Hashable, float]]

EVERYONE: Unit = frozenset()
PEOPLE = "people"
# Beyond this many terms the equations are not solved, and every group in them is hidden.
_MOST_TERMS = 4_000_000


def choose_hidden(counts: Counts, under: int) -> set[Unit]:
    """Return the groups that have a count from 1 to under `under`, and those that shield them."""

    def shields(side: list[Unit]) -> list[Unit]:
        """Return the groups that would add to a small sum of the hidden ones."""
        sums: Counter[Hashable] = Counter()
        for unit in hidden.intersection(side):
            sums.update(counts[unit])
        keys = [key for key, count in sums.items() if 0 < count < under]
        return [unit for unit in side if any(map(counts.get(unit, {}).get, keys))] if keys else []

    def smallest(units: Iterable[Unit]) -> list[Unit]:
        shown = [unit for unit in units if unit in counts and unit not in hidden]
        return sorted(shown, key=lambda u: (counts[u].get(PEOPLE, 0), sorted(map(str, u))))[:1]

    small = [unit for unit in counts if any(0 < count < under for count in counts[unit].values())]
    hidden, equations = set(small), _equations(counts)
    sides = [side for equation in equations for side in equation]
    while hidden:
        before = len(hidden)
        for side in sides:
            while more := smallest(shields(side)):
                hidden.update(more)
        if len(hidden) > before:
            continue
        if len(hidden) * len(equations) > _MOST_TERMS:
            return set(counts)
        reach = _exposed(small, list(hidden), equations)
        more = smallest(unit for one, other in reach for unit in (*one, *other))
        if not more:  # what is still settled follows from the number of rows alone
            break
        hidden.update(more)
    return hidden


def _equations(units: Iterable[Unit]) -> list[_Equation]:
    tables: dict[frozenset[str], list[Unit]] = defaultdict(list)
    for unit in (EVERYONE, *units):
        tables[frozenset(column for column, _ in unit)].append(unit)
    found: list[_Equation] = []
    for one, other in itertools.combinations(tables, 2):
        totals: dict[Unit, _Equation] = defaultdict(lambda: ([], []))
        for side, columns in enumerate((one, other)):
            for unit in tables[columns]:
                totals[frozenset(p for p in unit if p[0] in one & other)][side].append(unit)
        found += totals.values()
    return found


def _exposed(
    secrets: list[Unit], hidden: list[Unit], equations: list[_Equation]
) -> list[_Equation]:
    """Return the equations that together settle a secret group, or nothing if none is settled."""
    place = {unit: at for at, unit in enumerate(hidden)}
    system = np.zeros((len(equations), len(hidden)))
    for row, equation in zip(system, equations, strict=True):
        for sign, side in zip((1, -1), equation, strict=True):
            row[[place[unit] for unit in side if unit in place]] = sign
    left, sizes, right = np.linalg.svd(system, full_matrices=False)
    rank = int((sizes > 1e-8).sum())
    for secret in secrets:
        along = right[:rank, place[secret]]
        if along @ along > 1 - 1e-8:  # it lies in the span of the equations
            used = abs(left[:, :rank] @ (along / sizes[:rank])) > 1e-8
            reach = list(itertools.compress(equations, used))
            if any(u and u not in place for one, other in reach for u in (*one, *other)):
                return reach
    return []

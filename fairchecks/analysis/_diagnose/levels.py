"""A column's values as a few levels: bands at quantiles, or categories. Missing is one more."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fairchecks._stats.significance import fisher_exact
from fairchecks._tally.arrays import Cells
from fairchecks._tally.derived import OFF_GRID, grid_edge
from fairchecks._util.arrays import Floats, Indices, divide
from fairchecks._util.text import as_number, quote
from fairchecks._util.values import group_key, is_null_word
from fairchecks.analysis._diagnose.columns import FEW_VALUES, Candidate

MISSING = 0
# A rarer value is never named, since it could be somebody's own.
_LEAST_PEOPLE = 20
_MOST_BANDS, _PEOPLE_IN_A_BAND = 10, 50


class Levels(NamedTuple):
    """The levels of one column, in one table or several.

    Attributes:
        of_cells: For each table, each cell's level.
        names: What the column is at each level or, if they are in order, up to each.
        is_ordered: Whether they are bands.
    """

    of_cells: list[Indices]
    names: list[str]
    is_ordered: bool


class Difference(NamedTuple):
    """Where two sets of people differ the most in a column.

    Attributes:
        value: What the column is there.
        shares: The share of each set that is so.
        p_value: The chance of such a difference anywhere in the column, between like sets.
    """

    value: str
    shares: tuple[float, float]
    p_value: float


def levels_of(candidate: Candidate, tables: Sequence[Cells]) -> Levels:
    """Give some tables' values the same levels."""
    coded = [cells[candidate.key] for cells in tables]
    people: dict[str, float] = {}
    spelling: dict[str, str] = {}
    keys = [[_key(candidate, value) for value in values] for values, _ in coded]
    for cells, (values, codes), own in zip(tables, coded, keys, strict=True):
        for key, value, size in zip(own, values, np.bincount(codes, cells.people), strict=True):
            if key is not None:
                people[key] = people.get(key, 0) + size
                spelling.setdefault(key, str(value).strip())
    is_number = len(people) > FEW_VALUES and all(as_number(key) is not None for key in people)
    is_ordered = candidate.key.derivation == "grid" or candidate.holds_days or is_number
    level, names = _bands(candidate, people) if is_ordered else _categories(people, spelling)
    of_cells = [
        np.array([MISSING if key is None else level[key] for key in own], np.intp)[codes]
        for own, (_, codes) in zip(keys, coded, strict=True)
    ]
    return Levels(of_cells, ["missing", *names], is_ordered)


def _key(candidate: Candidate, value: str | None) -> str | None:
    key = group_key(value or "", exact=False)
    if candidate.key.derivation == "grid":
        return None if key == str(OFF_GRID) else key
    return None if not key or key == "n/a" or is_null_word(value or "") else key


def _categories(
    people: dict[str, float], spelling: dict[str, str]
) -> tuple[dict[str, int], list[str]]:
    common = sorted(key for key, size in people.items() if size >= _LEAST_PEOPLE)
    level = dict.fromkeys(people, len(common) + 1) | {key: at for at, key in enumerate(common, 1)}
    return level, [*(quote(spelling[key]) for key in common), "a rare value"]


def _bands(candidate: Candidate, people: dict[str, float]) -> tuple[dict[str, int], list[str]]:
    keys = sorted(people) if candidate.holds_days else sorted(people, key=float)
    sizes = np.array([people[key] for key in keys], np.float64)
    count = np.clip(sizes.sum() // _PEOPLE_IN_A_BAND, 2, _MOST_BANDS)
    middles = divide(np.cumsum(sizes) - sizes / 2, sizes.sum())
    _, starts, band = np.unique((middles * count).astype(np.intp), True, True)

    def below(key: str) -> str:
        if candidate.key.derivation != "grid":
            return f"{'before' if candidate.holds_days else 'under'} {key}"
        edge, after = (grid_edge(candidate.key, int(key) + more) for more in (0, 1))
        digits = -int(np.floor(np.log10(after - edge or 1)))
        return f"under {round(edge, digits):,.{max(digits, 0)}f}"

    names = [*(below(keys[start]) for start in starts[1:]), "known"]
    return dict(zip(keys, (band + 1).tolist(), strict=True)), names


def missing_difference(counts: Floats) -> Difference:
    """Compare the missing values of two sets of people. Each has a row of people by level."""
    return _largest(counts[:, :1], counts.sum(axis=1), ["missing"])


def known_difference(counts: Floats, levels: Levels) -> Difference:
    """Do the same for the values that are known."""
    known = counts[:, 1:]
    parts = known.cumsum(axis=1) if levels.is_ordered else known
    return _largest(parts, known.sum(axis=1), levels.names[1:])


def _largest(parts: Floats, totals: Floats, names: Sequence[str]) -> Difference:
    shares = np.nan_to_num(divide(parts, totals[:, np.newaxis]))
    sizes = np.broadcast_to(totals[:, np.newaxis], parts.shape)
    p_values = fisher_exact(parts[0], sizes[0], parts[1], sizes[1])
    at = int(np.lexsort([-shares[0], -abs(shares[0] - shares[1]).round(9), p_values])[0])
    chance = (
        min(float(p_values[at]) * np.count_nonzero(parts.sum(axis=0)), 1.0) if parts.any() else 1
    )
    return Difference(names[at], (float(shares[0, at]), float(shares[1, at])), chance)

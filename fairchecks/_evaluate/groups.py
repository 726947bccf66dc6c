"""Which group each cell belongs to."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from fairchecks._limits import GROUPS
from fairchecks._report.result import Group
from fairchecks._spec.rule import Rule
from fairchecks._stats.arms import Indices
from fairchecks._tally.arrays import Cells, Coded
from fairchecks._tally.grouping import Key
from fairchecks._text import as_number, counted, fold, quote, quote_all, series
from fairchecks.errors import DataError

# One value for each group column, with None where it is missing.
GroupId = tuple[str | None, ...]

_FEW_GROUPS = 1000


@dataclass(frozen=True)
class Groups:
    """The groups of a table, in sorted order with missing values last.

    Attributes:
        ids: The groups.
        of_cell: For each cell, the position of its group.
        exact: Whether spellings were kept apart.
    """

    ids: list[GroupId]
    of_cell: Indices
    exact: bool

    def find(self, wanted: tuple[str, ...]) -> GroupId | None:
        """Find the group that a suite names."""
        group = tuple(self._find_value(at, text) for at, text in enumerate(wanted))
        return group if None not in group and group in self.ids else None

    def _find_value(self, position: int, text: str) -> str | None:
        values = {value for group in self.ids if (value := group[position]) is not None}
        if text in values:
            return text
        alike = [] if self.exact else [value for value in values if fold(value) == fold(text)]
        if not alike and (number := as_number(text)) is not None:
            alike = [value for value in values if as_number(value) == number]
        if not alike and values <= {"0", "1"}:  # SQLite stores booleans as numbers
            alike = list(values & {{"true": "1", "false": "0"}.get(text)})
        return alike[0] if len(alike) == 1 else None


def identity(rule: Rule, group: Group | GroupId | None) -> GroupId:
    """Give what stays of a group from table to table, whichever spelling is commonest."""
    values = group.values() if isinstance(group, Mapping) else group or ()
    return tuple(value if value is None or rule.exact_groups else fold(value) for value in values)


def read_groups(
    option: str, names: tuple[str, ...], exact: bool, cells: Cells, notes: list[str]
) -> Groups:
    """Sort the cells into groups, and add what a reader should know to `notes`."""
    for column in names:
        notes += cells.shared(_read_column, column, exact)[1]
    of_cell, example = cells.shared(_cross, names, exact)
    if names:
        _check_number(option, names, len(example), cells)
    return Groups(cells.shared(_name, names, exact), of_cell, exact)


def _cross(cells: Cells, names: tuple[str, ...], exact: bool) -> tuple[Indices, Indices]:
    """Give each cell's group, and one cell of each group."""
    of_cell, groups = np.zeros(len(cells.people), dtype=np.intp), 0
    for column in names:
        values, codes = cells.shared(_read_column, column, exact)[0]
        found, of_cell = distinct(of_cell * len(values) + codes)
        groups = len(found)
    example = np.empty(groups, dtype=np.intp)
    if names:
        example[of_cell] = np.arange(len(of_cell))
    return of_cell, example


def _name(cells: Cells, names: tuple[str, ...], exact: bool) -> list[GroupId]:
    _, example = cells.shared(_cross, names, exact)
    columns = [cells.shared(_read_column, column, exact)[0] for column in names]
    parts = [[values[code] for code in codes[example].tolist()] for values, codes in columns]
    return list(zip(*parts, strict=True))


def distinct(codes: Indices) -> tuple[Indices, Indices]:
    """Give the codes that occur, in order, and each one's place. Small ones need no sort."""
    if not len(codes) or codes.max() > 8 * len(codes):
        return np.unique(codes, return_inverse=True)
    occurs = np.bincount(codes) > 0
    return occurs.nonzero()[0], (occurs.cumsum() - 1)[codes]


def _check_number(option: str, names: tuple[str, ...], groups: int, cells: Cells) -> None:
    """Refuse identifiers, for which a report would be a list of people and their outcomes."""
    advice = f"Name a column of groups in {option}, or put its values into bands."
    if groups > GROUPS.value:
        raise DataError(
            f"{quote_all(names)} has over {GROUPS.value:,} groups. {advice} {GROUPS.advice}"
        )
    if groups > _FEW_GROUPS and groups > 0.9 * (people := cells.people.sum()):
        raise DataError(
            f"{quote_all(names)} has {groups:,} groups for {people:,.0f} people, so it "
            f"identifies them. {advice}"
        )


def _read_column(cells: Cells, column: str, exact: bool) -> tuple[Coded, list[str]]:
    """Merge spellings, and give the notes that say so."""
    notes = []
    values, codes = cells[Key(column)]
    sizes = dict(zip(values, np.bincount(codes, cells.people).tolist(), strict=True))
    spellings: dict[str, list[str]] = defaultdict(list)
    for value in values:
        if value and not value.isspace():
            spellings[value if exact else fold(value)].append(value)
    merged = [alike for alike in spellings.values() if len(alike) > 1]
    for alike in merged:
        alike.sort(key=lambda spelling: (-sizes[spelling], spelling))
    if merged:
        cases = [f"{quote_all(alike[1:], most=4)} as {quote(alike[0])}" for alike in merged[:5]]
        if len(merged) > len(cases):
            cases.append(f"spellings of {counted(len(merged) - len(cases), 'more group')}")
        notes.append(
            f"In {quote(column)}, read {series(cases)}. Set exact_groups to keep spellings apart."
        )
    ordered = sorted(spellings.values())
    place: dict[str | None, int] = {v: at for at, alike in enumerate(ordered) for v in alike}
    recoded = np.array([place.get(value, len(ordered)) for value in values], dtype=np.intp)
    return Coded([*(alike[0] for alike in ordered), None], recoded[codes]), notes

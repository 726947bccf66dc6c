"""Who is compared and who is left out, and each group's confusion matrix."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from fairchecks._evaluate.groups import GroupId, Groups, read_groups
from fairchecks._evaluate.outcomes import UNKNOWN, read_outcome
from fairchecks._report import Exclusion
from fairchecks._spec.rule import Rule, as_written
from fairchecks._stats.arms import Floats, Indices
from fairchecks._tally.grouping import Key
from fairchecks._tally.readings import Finding
from fairchecks._tally.tally import Cells
from fairchecks._text import counted, quote, quote_all, series
from fairchecks.errors import DataError

Flags = NDArray[np.bool_]

_FAULTS = {
    Finding.MISSING: "null or NaN",
    Finding.NOT_A_NUMBER: "not a number",
    Finding.INFINITE: "infinite or over 1e70",
    Finding.NEGATIVE: "negative",
    Finding.FRACTION: "not a whole number",
}


@dataclass(frozen=True)
class Population:
    """The people of a table, as one check sees them.

    The matrices have a row for each compared group, and a column for each `Cell`. An outcome that
    the check does not use counts as negative.

    Attributes:
        all_groups: Every group of the table, compared or not.
        ids: The groups that are compared.
        people: The matrices of people.
        weight: The matrices of weights. Without weights, each person weighs 1.
        squared_weight: The matrices of squared weights.
        everyone: The number of people in the table.
        excluded: Those who were left out.
        notes: How values were read.
    """

    all_groups: Groups
    ids: list[GroupId]
    people: Floats
    weight: Floats
    squared_weight: Floats
    everyone: int
    excluded: tuple[Exclusion, ...]
    notes: tuple[str, ...]

    def position(self, wanted: tuple[str, ...]) -> int | None:
        """Find a group that a suite names among those that are compared."""
        group = self.all_groups.find(wanted)
        return self.ids.index(group) if group is not None and group in self.ids else None


def read_population(rule: Rule, cells: Cells) -> Population:
    """Interpret a tally's cells, or refuse them."""
    _check_amounts(rule, cells)
    notes: list[str] = []
    groups = read_groups(rule, cells, notes)
    corner, known = _read_outcomes(rule, cells, notes)
    count = len(groups.ids)
    # Sizes include people with missing values, so that losing rows never gets a group dropped.
    sizes = np.bincount(groups.of_cell, cells.people, count).astype(np.int64)
    lost = np.bincount(groups.of_cell[~known], cells.people[~known], count)
    reasons = _reasons_to_leave_out(rule, groups, sizes.tolist())
    excluded = tuple(
        Exclusion(dict(zip(rule.by, group, strict=True)), reason or "missing_values", int(number))
        for group, reason, size, missing in zip(groups.ids, reasons, sizes, lost, strict=True)
        if (number := size if reason else missing)
    )
    kept = [position for position, reason in enumerate(reasons) if not reason]
    slot = (4 * groups.of_cell + corner)[known]
    people, weight, squared_weight = (
        np.bincount(slot, amounts[known], 4 * count).astype(np.float64).reshape(count, 4)[kept]
        for amounts in (cells.people, cells.weight, cells.squared_weight)
    )
    ids = [groups.ids[position] for position in kept]
    everyone = int(sizes.sum())
    return Population(groups, ids, people, weight, squared_weight, everyone, excluded, tuple(notes))


def _check_amounts(rule: Rule, cells: Cells) -> None:
    keys = [Key(rule.count, "count")] if rule.count else []
    keys += [Key(rule.weight, "weight")] if rule.weight else []
    for key in keys:
        if faults := cells.faults(key):
            found = series(
                [f"{_FAULTS[fault]} in {counted(rows, 'row')}" for fault, rows in faults.items()]
            )
            wanted = "a whole number" if key.reading == "count" else "a finite number"
            raise DataError(
                f"The {key.reading} column {quote(key.column)} is {found}. "
                f"Give every row {wanted} that is at least 0."
            )
    if rule.count and not cells.people.sum() < 2**53:
        raise DataError(
            f"The count column {quote(rule.count)} adds up to more people than can be counted "
            "exactly (2^53). Check that it is the right column."
        )
    if rule.weight and np.any((cells.weight > 0) & (cells.weight < 1e-140)):
        raise DataError(
            f"The weights in {quote(rule.weight)} are too small to compute with. "
            "Rescale them to lie above 1e-100."
        )


def _read_outcomes(rule: Rule, cells: Cells, notes: list[str]) -> tuple[Indices, Flags]:
    """Give each cell's place in the confusion matrix, and whether it has one."""
    corner = np.zeros(len(cells.people), dtype=np.intp)
    known = np.ones(len(cells.people), dtype=np.bool_)
    for outcome, worth in ((rule.decision, 1), (rule.label, 2)):
        if outcome is None:
            continue
        answers = read_outcome(outcome, cells, notes)
        missing = answers == UNKNOWN
        if missing.any() and rule.missing_values == "error":
            raise DataError(
                f"The {outcome.role} column {quote(outcome.column)} is null, NaN or blank in "
                f"{counted(cells.rows[missing].sum(), 'row')}. Fill them in, or set "
                "missing_values to 'exclude' to count them by group and leave them out."
            )
        corner += worth * answers
        known &= ~missing
    return corner, known


def _reasons_to_leave_out(rule: Rule, groups: Groups, sizes: list[int]) -> list[str | None]:
    if rule.missing_group == "error":
        lacking = [(g, size) for g, size in zip(groups.ids, sizes, strict=True) if None in g]
        if lacking:
            columns = [c for at, c in enumerate(rule.by) if any(g[at] is None for g, _ in lacking)]
            who = counted(sum(size for _, size in lacking), "person has", "people have")
            raise DataError(
                f"{who} a null, NaN or blank {quote_all(columns, last='or')}. Fill the groups in, "
                "or set missing_group to 'group' or 'exclude'."
            )
    least_share = math.ceil(as_written(rule.min_group_share or 0) * sum(sizes))

    def reason(group: GroupId, size: int) -> str | None:
        if rule.missing_group == "exclude" and None in group:
            return "missing_group"
        if size < (rule.min_group_size or 0):
            return "min_group_size"
        return "min_group_share" if size < least_share else None

    return [reason(group, size) for group, size in zip(groups.ids, sizes, strict=True)]

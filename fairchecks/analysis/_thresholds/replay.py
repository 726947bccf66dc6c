"""Asks the gate what it would say of decisions that were never made."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import polars as pl

from fairchecks._judge.measure import measure_populations
from fairchecks._judge.segments import read_populations
from fairchecks._judge.table import Table
from fairchecks._judge.verdict import Judgement, judge
from fairchecks._spec.rule import Rule
from fairchecks._tally.arrays import Cells
from fairchecks._tally.buckets import BUCKETS
from fairchecks._tally.cells import SUMS
from fairchecks._tally.group_by import Grouping
from fairchecks._util.arrays import Floats, Indices, classify
from fairchecks.analysis._confusion import labels_of, split_at

# What the solver's own tolerance may leave of a gap that is at its limit.
_SOLVER_SLACK = 1e-8


class Replay:
    """One check's cells, with two in place of each kind of person: rejected and selected.

    Args:
        rule: The check.
        table: Its cells, as read without a decision.
    """

    def __init__(self, rule: Rule, table: Table) -> None:
        # Whatever the check reads now, these decisions are those of a cutoff.
        rule = replace(rule, decision=rule.decision and replace(rule.decision, cutoff=0.0))
        self._rule, self._cells, self._buckets = rule, table.cells, table.buckets
        parts = {name: getattr(table, name) for name in ("groups", "strata", "segments")}
        codes = [part.of_cell for part in parts.values()]
        codes += [] if table.buckets is None else [table.buckets]
        first, self._of_cell = classify(*codes, labels_of(table), table.known.astype(np.intp))
        self._size, twice = len(first), np.tile(first, 2)
        outcomes = {role: values[twice] for role, values in table.outcomes.items()}
        self._table = replace(
            table,
            cells=next(self._split(np.zeros_like(self._of_cell), 1)),
            known=table.known[twice],
            buckets=None if table.buckets is None else table.buckets[twice],
            outcomes=outcomes | {"decision": np.repeat(np.arange(2), self._size)},
            **{name: replace(part, of_cell=part.of_cell[twice]) for name, part in parts.items()},
        )
        self._populations = read_populations(rule, self._table)

    @property
    def effort(self) -> float:
        """About how long one verdict takes, where one plain comparison of a few groups takes 1."""
        rule, table = self._rule, self._table
        groups, strata = len(table.groups.ids), len(table.strata.ids)
        each = 1 + strata / 3 + strata * groups**2 / 2000 + groups / (25 if rule.confidence else 80)
        each += groups * strata / 4 if rule.cluster else 0
        return len(self._populations) * len(rule.metrics) * each * (2 if rule.confidence else 1)

    def at(self, steps: Indices, count: int = 1) -> list[Judgement]:
        """Judge each of `count` rising cutoffs. A cell is selected at the first `steps` of them."""
        return [self._judge(self._rule, cells) for cells in self._split(steps.clip(0), count)]

    def expected(self, chances: Floats) -> Judgement:
        """Judge the expected counts, where each cell is selected with some chance."""
        rule = self._rule
        slack = -_SOLVER_SLACK if rule.is_floor else _SOLVER_SLACK
        rule = replace(rule, limit=rule.limit + slack)
        cells = _as_cells(self._shared(np.arange(len(chances)), chances))
        return self._judge(rule, cells, has_fractions=True)

    def drawn(self, chances: Floats, count: int, rng: np.random.Generator) -> list[Judgement]:
        """Judge simulated draws. People who may share a key, and so a draw, are taken to."""
        cells, is_mixed = self._cells, (chances > 0) & (chances < 1)
        fixed, mixed = np.flatnonzero(~is_mixed), np.flatnonzero(is_mixed)
        settled, found = self._shared(fixed, chances[fixed]), []
        kish = (cells.weight**2 / np.where(cells.weight > 0, cells.squared_weight, 1))[mixed]
        sizes = np.where((cells.rows == cells.people)[mixed], kish + 1e-6, 1).clip(1).astype(int)
        for _ in range(count):
            if self._buckets is None:
                shares = rng.binomial(sizes, chances[mixed]) / sizes
            else:
                draws = rng.random(BUCKETS)[self._buckets[mixed]]
                shares = (draws < chances[mixed]).astype(np.float64)
            found.append(self._judge(self._rule, _as_cells(settled + self._shared(mixed, shares))))
        return found

    def _judge(self, rule: Rule, cells: Cells, *, has_fractions: bool = False) -> Judgement:
        table = replace(self._table, cells=cells, has_fractions=has_fractions)
        populations = [replace(each, table=table) for each in self._populations]
        return judge(measure_populations(rule, populations))

    def _shared(self, cells: Indices, shares: Floats) -> Floats:
        """Return each of the sums, as rejected and as selected, from a share of some cells."""
        codes = np.concatenate([self._of_cell[cells], self._of_cell[cells] + self._size])
        parts = np.concatenate([1 - shares, shares])
        sums = (np.tile(getattr(self._cells, name)[cells], 2) * parts for name in SUMS)
        return np.array([np.bincount(codes, each, 2 * self._size) for each in sums], np.float64)

    def _split(self, steps: Indices, count: int) -> Iterator[Cells]:
        sums: dict[str, Floats] = {
            name: split_at(steps, count, self._of_cell, self._size, getattr(self._cells, name))
            for name in SUMS
        }
        frame = pl.DataFrame({name: each.ravel().astype(np.float64) for name, each in sums.items()})
        for at in range(count):
            yield Cells(Grouping(()), frame.slice(at * 2 * self._size, 2 * self._size))


def _as_cells(sums: Floats) -> Cells:
    return Cells(Grouping(()), pl.DataFrame(dict(zip(SUMS, sums, strict=True))))

"""Every metric of each group, and every gap, whether a check asks for it or not."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import polars as pl

from fairchecks._judge.segments import read_populations
from fairchecks._judge.table import Table
from fairchecks._metrics.base import Metric
from fairchecks._report.messages.words import group_cell
from fairchecks._spec.rule import Rule
from fairchecks._tally.tally import Tally
from fairchecks._util.arrays import Flags, Floats, Indices, divide
from fairchecks.analysis._confusion import (
    CORRECT,
    DECISION_METRICS,
    LABELS,
    labels_of,
    mean_utility,
    rate,
    split_at,
)
from fairchecks.analysis._reading import table_for
from fairchecks.analysis._subject import Subject
from fairchecks.errors import DataError


@dataclass(frozen=True)
class Profile:
    """The confusion matrices of one set of groups, under each of some ways to decide.

    Attributes:
        by: The group columns, as one text.
        groups: The names of the groups that the check compares.
        counts: Their matrices. The first axis is the way to decide, and the second is the group.
        total: The matrices of everyone, compared or not.
    """

    by: str
    groups: list[str]
    counts: Floats
    total: Floats

    @classmethod
    def of(cls, rule: Rule, table: Table, steps: Indices, count: int = 1) -> Profile:
        """Count at some rising cutoffs. A cell is selected at the first `steps` of them."""
        weight = table.cells.weight * (steps >= 0)
        return cls._from(rule, table, split_at(steps.clip(0), count, *_codes(table), weight))

    @classmethod
    def expected(cls, rule: Rule, table: Table, chances: Floats, counted: Flags) -> Profile:
        """Count some of the cells, each of which is selected with some chance."""
        codes, size = _codes(table)
        weights = table.cells.weight * counted * np.array([1 - chances, chances])
        return cls._from(rule, table, np.array([[np.bincount(codes, w, size) for w in weights]]))

    @classmethod
    def _from(cls, rule: Rule, table: Table, sums: Floats) -> Profile:
        ids = table.groups.ids
        counts = sums.reshape(len(sums), 2, len(ids), LABELS).swapaxes(1, 2)
        compared = set(read_populations(rule, table)[0].ids)
        kept = [at for at, group in enumerate(ids) if group in compared]
        names = [group_cell(dict(zip(rule.by, ids[at], strict=True))) for at in kept]
        return cls(" & ".join(rule.by), names, counts[:, kept], counts.sum(axis=1))

    @classmethod
    def present(cls, rule: Rule, tally: Tally) -> Profile:
        """Count the decisions that the table holds."""
        table = table_for(rule, tally)
        return cls.of(rule, table, table.outcomes["decision"])

    @property
    def _metrics(self) -> list[Metric]:
        is_labelled = self.total[..., :2].any()
        return [metric for metric in DECISION_METRICS if is_labelled or not metric.needs_label]

    def rates(self) -> pl.DataFrame:
        """Return a row for each way to decide, which is numbered in `at`, and each group."""
        ways = np.arange(len(self.counts)).repeat(len(self.groups))
        names = pl.Series(self.groups * len(self.counts), dtype=pl.String)
        rates = {metric.name: rate(metric, self.counts).ravel() for metric in self._metrics}
        table = pl.DataFrame({"at": ways, "group": names, **rates})
        return table.fill_nan(None).insert_column(1, pl.lit(self.by).alias("by"))

    def gaps(self) -> pl.DataFrame:
        """Return a row for each way to decide and each metric, with its widest gap."""
        parts = []
        for metric in self._metrics:
            rates = rate(metric, self.counts)
            lone = np.where((~np.isnan(rates)).sum(axis=1) < 2, np.nan, 0.0)
            low = np.fmin.reduce(rates, axis=1, initial=np.inf) + lone
            high = np.fmax.reduce(rates, axis=1, initial=0.0)
            gaps = {"difference": high - low, "ratio": divide(low, high)}
            named = {"at": np.arange(len(rates)), "by": self.by, "metric": metric.name}
            parts.append(pl.DataFrame(named | gaps))
        return pl.concat(parts).fill_nan(None)


def _codes(table: Table) -> tuple[Indices, int]:
    """Number the cells by group and label, and say how many numbers there are."""
    return table.groups.of_cell * LABELS + labels_of(table), len(table.groups.ids) * LABELS


def present_accuracy(subject: Subject, tally: Tally) -> float | None:
    """Return the accuracy of the decisions in the table, which need not hold any."""
    try:
        profile = Profile.present(subject.overall(subject.lead, decided=True), tally)
    except DataError:
        return None
    accuracy = float(mean_utility(CORRECT, profile.total[0]))
    return None if np.isnan(accuracy) else accuracy


def one_for_each_by(rules: Iterable[Rule]) -> list[Rule]:
    """Keep the first check of each set of group columns."""
    first: dict[tuple[str, ...], Rule] = {}
    for rule in rules:
        first.setdefault(rule.by, rule)
    return list(first.values())

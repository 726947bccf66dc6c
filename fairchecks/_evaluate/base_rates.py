"""Whether the groups' base rates really differ."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fairchecks._evaluate import figures
from fairchecks._evaluate.gaps import DEFAULT_CONFIDENCE, Gaps
from fairchecks._evaluate.measures import measure
from fairchecks._evaluate.population import read_populations
from fairchecks._evaluate.table import read_table
from fairchecks._evaluate.theorems import FPR, TPR
from fairchecks._report import GroupRate
from fairchecks._spec.metrics import METRICS
from fairchecks._spec.rule import Rule
from fairchecks._stats.arms import Estimates, Indices
from fairchecks._tally.plan import need
from fairchecks._tally.tally import Tally

# A huge table proves any gap. One under this share of the rarer outcome explains no failure.
_LEAST_RELATIVE_GAP = 0.02


class BaseRates(NamedTuple):
    """Base rates that differ by more than chance, in one segment and for one class.

    Attributes:
        high: The group whose base rate is surest to be high.
        low: The same for low.
        sure_gap: A lower confidence bound on their difference.
        groups: Every group's base rate.
        odds: The true and false positive rates of everyone together, if there are decisions.
    """

    high: GroupRate
    low: GroupRate
    sure_gap: float
    groups: list[GroupRate]
    odds: tuple[float, float] | None


def read_base_rates(
    rule: Rule, tally: Tally, wanted: Callable[[GroupRate], bool]
) -> Iterator[BaseRates]:
    """Measure the people whom a rule counts, and give each place where wanted groups differ."""
    names = ("prevalence", TPR, FPR) if rule.decision else ("prevalence",)
    cells = tally._cells(need(rule), rule.name)
    rule = replace(
        rule,
        metrics=tuple(METRICS[name] for name in names),
        limit_option="max_difference",
        limit=0,
        reference=None,
        compare="pairs",
        confidence=None,
    )
    populations = read_populations(rule, read_table(rule, cells))
    for population in populations:
        contrasts = measure(rule, population).contrasts
        peers = len(populations) * len(contrasts) // len(names)
        for at in range(0, len(contrasts), len(names)):
            base, *odds = contrasts[at : at + len(names)]
            # A base rate is a fact about the table, which breaks no limit.
            rows = [
                replace(row, verdict="pass")
                for row in figures.group_rates(rule, population, Gaps(rule, base, peers))
            ]
            usable = np.flatnonzero([row.value is not None and wanted(row) for row in rows])
            tail = (1 - DEFAULT_CONFIDENCE) / (peers * base.chances)
            if apart := _furthest_apart(base.shown, usable, tail):
                high, low, gap = apart
                pooled = [float(c.shown.total.sum() / c.shown.mass.sum()) for c in odds]
                both = (pooled[0], pooled[1]) if pooled else None
                yield BaseRates(rows[high], rows[low], gap, rows, both)


def _furthest_apart(
    rates: Estimates, usable: Indices, tail: float
) -> tuple[int, int, float] | None:
    if len(usable) < 2:
        return None
    value, down, up = rates.take(usable).arms(tail)
    high, low = np.argmax(value - down), np.argmin(value + up)
    gap = value[high] - value[low]
    sure = float(gap - math.hypot(down[high], up[low]))
    if sure <= 0 or gap < _LEAST_RELATIVE_GAP * min(value[high], 1 - value[low]):
        return None
    return int(usable[high]), int(usable[low]), sure

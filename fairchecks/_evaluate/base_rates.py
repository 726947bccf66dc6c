"""Whether the groups' base rates really differ."""

from __future__ import annotations

import math
from collections.abc import Iterator, Set
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fairchecks._evaluate.contrasts import chances
from fairchecks._evaluate.gaps import DEFAULT_CONFIDENCE
from fairchecks._evaluate.measures.shares import confusion, confusion_matrices
from fairchecks._evaluate.population import Population, read_populations
from fairchecks._evaluate.table import read_table
from fairchecks._report import GroupRate
from fairchecks._report.result import Group
from fairchecks._spec.metrics import FN, FP, METRICS, TN, TP
from fairchecks._spec.rule import Rule
from fairchecks._stats.arms import Estimates, Indices
from fairchecks._tally.plan import need
from fairchecks._tally.tally import Tally

# A group within its segment, whatever the order of the columns.
Who = frozenset[tuple[str, str | None]]

# A huge table proves any gap. One under this share of the rarer outcome explains no failure.
_LEAST_RELATIVE_GAP = 0.02


class BaseRates(NamedTuple):
    """Base rates that differ by more than chance, in one segment and for one class.

    Attributes:
        high: A group whose base rate is high.
        low: A group whose base rate is low.
        sure_gap: A lower confidence bound on their difference.
        extremes: The least and the greatest base rate of any group.
        odds: The true and false positive rates of everyone together, if there are decisions.
    """

    high: GroupRate
    low: GroupRate
    sure_gap: float
    extremes: tuple[float, float]
    odds: tuple[float, float] | None


def who(segment: Group | None, group: Group) -> Who:
    """Identify a group within its segment."""
    return frozenset({**(segment or {}), **group}.items())


def read_base_rates(rule: Rule, tally: Tally, avoid: Set[Who] = frozenset()) -> Iterator[BaseRates]:
    """Measure the people whom a rule counts, and give each place where base rates differ."""
    table = read_table(rule, tally._cells(need(rule), rule.name))
    populations = read_populations(rule, table)
    in_pairs = replace(rule, reference=None, compare="pairs")
    peers = len(populations) * len(table.classes)
    for population in populations:
        wanted = [
            not avoid or who(population.segment, dict(zip(rule.by, id_, strict=True))) not in avoid
            for id_ in population.ids
        ]
        tail = (1 - DEFAULT_CONFIDENCE) / (peers * chances(in_pairs, len(population.ids)))
        for code, positive in table.classes.items():
            rates = confusion(in_pairs, METRICS["prevalence"], table, code, population.members)
            usable = np.flatnonzero(np.logical_and(wanted, rates.mass > 0))
            if apart := _apart(rates.take(usable), tail):
                pair, gap = apart
                high, low = _rows(rule, population, positive, rates, usable[pair])
                extremes = float(np.nanmin(rates.value)), float(np.nanmax(rates.value))
                yield BaseRates(high, low, gap, extremes, _odds(rule, population, code))


def _apart(rates: Estimates, tail: float) -> tuple[Indices, float] | None:
    """Find the two largest groups if they tell the story, or else the two that are surest apart."""
    if len(rates.mass) < 2:
        return None
    value, down, up = rates.arms(tail)

    def sure(high: np.intp, low: np.intp) -> float:
        gap = value[high] - value[low]
        matters = gap >= _LEAST_RELATIVE_GAP * min(value[high], 1 - value[low])
        return float(gap - math.hypot(down[high], up[low])) if matters else 0.0

    surest = np.array([np.argmax(value - down), np.argmin(value + up)])
    largest = np.argsort(-rates.people, kind="stable")[:2]
    largest = largest[np.argsort(-value[largest])]
    pair = largest if sure(*largest) >= max(sure(*surest), 0) / 2 else surest
    return (pair, sure(*pair)) if sure(*pair) > 0 else None


def _rows(
    rule: Rule, population: Population, positive: str | None, rates: Estimates, pair: Indices
) -> Iterator[GroupRate]:
    rates = rates.take(pair)
    value, down, up = rates.arms(1 - (rule.confidence or DEFAULT_CONFIDENCE))
    amount = float if rule.weight else int
    for at, group in enumerate(pair):
        yield GroupRate(
            group=dict(zip(rule.by, population.ids[group], strict=True)),
            metric="prevalence",
            value=float(value[at]),
            numerator=amount(rates.numerator[at]),
            denominator=amount(rates.denominator[at]),
            difference=float(value[at] - value[0]),
            ratio=float(value[at] / value[0]),
            people=int(rates.people[at]),
            verdict="pass",  # a base rate breaks no limit
            segment=population.segment,
            positive=positive,
            lower=float(value[at] - down[at]),
            upper=float(value[at] + up[at]),
        )


def _odds(rule: Rule, population: Population, positive: int) -> tuple[float, float] | None:
    if not rule.decision:
        return None
    matrix = population.members.once(confusion_matrices, population.table)[positive]
    weight = matrix[:, 0].sum(axis=1)
    tpr, fpr = (weight[hit] / (weight[hit] + weight[miss]) for hit, miss in ((TP, FN), (FP, TN)))
    return float(tpr), float(fpr)

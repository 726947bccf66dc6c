"""Whether the groups' base rates really differ."""

from __future__ import annotations

import math
from collections.abc import Iterator, Set
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fairchecks._judge.contrasts import comparisons
from fairchecks._judge.gaps import DEFAULT_CONFIDENCE
from fairchecks._judge.population import Population
from fairchecks._judge.segments import read_populations
from fairchecks._judge.table import table_of
from fairchecks._metrics.confusion import EVERYONE, FN, FP, TN, TP, Share, confusion_matrices
from fairchecks._metrics.sample import Sample
from fairchecks._records import Group, GroupRate
from fairchecks._spec.rule import Rule
from fairchecks._stats.estimates import Estimates
from fairchecks._tally.tally import Tally
from fairchecks._util.arrays import Indices

# A group within its segment, whatever the order of the columns.
Who = frozenset[tuple[str, str | None]]

# A huge table proves any gap. One under this share of the rarer outcome explains no failure.
_LEAST_RELATIVE_GAP = 0.02
_BASE_RATE = Share((TP, FN), EVERYONE)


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
    table = table_of(rule, tally)
    if not (table.known | table.needed(rule)).all():
        return  # only one decision's people have labels, which give no base rates
    populations = read_populations(rule, table)
    in_pairs = replace(rule, reference=None, compare="pairs")
    peers = len(populations) * len(table.classes)
    for population in populations:
        wanted = [
            not avoid or who(population.segment, dict(zip(rule.by, id_, strict=True))) not in avoid
            for id_ in population.ids
        ]
        tail = (1 - DEFAULT_CONFIDENCE) / (peers * comparisons(in_pairs, len(population.ids)))
        everyone = table.sample(in_pairs, population.members, population.ids)
        for code, positive in table.classes.items():
            sample = everyone._replace(positive=code)
            rates = sample.design.shares(_BASE_RATE.sums(sample))
            usable = np.flatnonzero(np.logical_and(wanted, rates.total_weight > 0))
            if apart := _apart(rates.take(usable), tail):
                pair, gap = apart
                high, low = _rows(rule, population, positive, rates, usable[pair])
                extremes = float(np.nanmin(rates.value)), float(np.nanmax(rates.value))
                yield BaseRates(high, low, gap, extremes, _odds(sample) if rule.decision else None)


def _apart(rates: Estimates, tail: float) -> tuple[Indices, float] | None:
    """Find the two largest groups if they tell the story, or else the two that are surest apart."""
    if len(rates) < 2:
        return None
    value, down, up = rates.margins(tail)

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
    value, down, up = rates.margins(1 - (rule.confidence or DEFAULT_CONFIDENCE))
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


def _odds(sample: Sample) -> tuple[float, float]:
    matrix = sample.once(confusion_matrices)[sample.positive]
    weight = matrix[:, 0].sum(axis=1)
    tpr, fpr = (weight[hit] / (weight[hit] + weight[miss]) for hit, miss in ((TP, FN), (FP, TN)))
    return float(tpr), float(fpr)

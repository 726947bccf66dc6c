"""Which figure is set against which."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from fairchecks._judge.population import Population
from fairchecks._metrics.base import Figures, Metric
from fairchecks._notes import Inconclusive, Note
from fairchecks._spec.rule import Rule
from fairchecks._stats.estimates import Estimates
from fairchecks._util.arrays import Flags, Indices


@dataclass(frozen=True)
class Contrast:
    """The comparisons of the groups on one metric.

    Attributes:
        metric: The metric.
        shown: Each group's figure, as the report gives it.
        sides: The figures that are compared.
        group_of: For each side, its group, or -1 for a side such as the rest.
        own: For each comparison, the side that answers for it.
        other: For each comparison, the side that it is measured against.
        direction: Whether `own` may not lie too far `below` the other, `above` it, or `both`.
        comparisons: The number of ways in which chance could fail the metric.
        any_pair: Whether `other` is the highest group, standing in for every other group.
        doubtful: For each comparison, whether its sides have too little in common to be judged.
        positive: The class that counts as positive, in a check of several.
        shows_gap: Whether each group's figure in `shown` is itself its gap.
        imprecision: Why the sides may be off by their `error`, where that is enough to matter.
        by_stratum: Within strata: every stratum's figures, and a row of their positions for each.
            The positions are those of the groups, and then of their pools.
        for_pass: The same comparisons by the estimates that a pass goes by, if those are others.
    """

    metric: Metric
    shown: Estimates
    sides: Estimates
    group_of: Indices
    own: Indices
    other: Indices
    direction: str
    comparisons: int
    any_pair: bool = False
    doubtful: Flags | None = None
    positive: str | None = None
    shows_gap: bool = False
    imprecision: Note | None = None
    by_stratum: tuple[Estimates, Indices] | None = None
    for_pass: Contrast | None = None

    @property
    def labels(self) -> dict[str, str]:
        """The metric and the class, as the rows of a report's tables name them."""
        of_class = {} if self.positive is None else {"positive": self.positive}
        return {"metric": self.metric.name, **of_class}


@dataclass
class Measured:
    """All that was measured of one population.

    Attributes:
        population: The people.
        contrasts: One for each metric and class.
        tables: Further figures for the report, by title.
        notes: What a reader should know.
        remarks: What the message adds, whatever the verdict.
        inconclusive: Why the figures cannot support a pass, if they cannot.
    """

    population: Population
    contrasts: list[Contrast] = field(default_factory=list)
    tables: dict[str, list[dict[str, Any]]] = field(default_factory=dict)
    notes: list[Note] = field(default_factory=list)
    remarks: list[Note] = field(default_factory=list)
    inconclusive: Inconclusive | None = None


def comparisons(rule: Rule, groups: int) -> int:
    """Count the comparisons of a gap check, each way round."""
    k = max(groups, 1 if rule.has_overlap and rule.compare != "pairs" else 2)
    return 2 * k if rule.compare != "pairs" else 2 * (k - 1) if rule.reference else k * (k - 1)


def between_groups(
    rule: Rule, metric: Metric, sides: Estimates, groups: int, reference: int | None
) -> Contrast:
    """Compare as the rule says. Against a pool, the groups' sides are followed by the pools'."""
    each = np.arange(groups)
    if rule.compare != "pairs":
        return against_own(metric, sides, rule.direction_of(metric), comparisons(rule, groups))
    any_pair = rule.reference is None
    comparison_group = _highest(sides) if any_pair else reference
    own = each[:0] if comparison_group is None else each[each != comparison_group]
    other = np.full(len(own), comparison_group or 0)
    direction = "below" if any_pair else rule.direction_of(metric)
    return Contrast(
        metric, sides, sides, each, own, other, direction, comparisons(rule, groups), any_pair
    )


def against_own(metric: Metric, sides: Estimates, direction: str, comparisons: int) -> Contrast:
    """Compare each group, in the first half of the sides, with its match in the second half."""
    own = np.arange(len(sides) // 2)
    group_of = np.concatenate([own, np.full_like(own, -1)])
    return Contrast(
        metric, sides.take(own), sides, group_of, own, own + len(own), direction, comparisons
    )


def against_counterparts(metric: Metric, figures: Figures) -> Contrast:
    """Compare each group with the people whom its metric found for it."""
    if figures.compared is not None:
        contrast = against_own(metric, figures.estimates, "below", len(figures.compared))
        return replace(contrast, own=figures.compared, other=contrast.other[figures.compared])
    direction, ways = ("above", 1) if metric.is_level else ("both", 2)
    comparisons = ways * max(len(figures.estimates) // 2, 1)
    contrast = against_own(metric, figures.estimates, direction, comparisons)
    if figures.shown is not None:
        contrast = replace(contrast, shown=figures.shown, shows_gap=True)
    return replace(contrast, doubtful=figures.doubtful)


def against_zero(metric: Metric, levels: Estimates, direction: str) -> Contrast:
    """Hold each group's own figure to the limit, as a gap to a zero that is certain."""
    zeros, ones = np.zeros(len(levels)), np.ones(len(levels))
    zero = Estimates(levels.distribution, zeros, ones, ones * 1e18, ones * 1e18, zeros, exact=True)
    return against_own(metric, Estimates.join([levels, zero]), direction, max(len(zeros), 1))


def _highest(sides: Estimates) -> int | None:
    """Find the highest group. Of several, the largest is the surest to compare with."""
    tied = (sides.value == np.fmax.reduce(sides.value, initial=np.nan)).nonzero()[0].tolist()
    if len(tied) < 2:
        return int(tied[0]) if tied else None
    # Fractions of counts this small round to the same float only if they are equal.
    if sides.exact and sides.denominator[tied].max() < 2**26:
        return int(tied[sides.people[tied].argmax()])
    return int(max(tied, key=lambda at: (sides.fraction(at), sides.people[at])))

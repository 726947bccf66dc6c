"""One metric of each group."""

from __future__ import annotations

from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property

import numpy as np

from fairchecks._evaluate.population import Population
from fairchecks._spec.metrics import Metric
from fairchecks._stats.arms import Floats, Indices, Proportions

_HITS, _MISSES, _HITS_SQUARED, _MISSES_SQUARED, _PEOPLE = range(5)


@dataclass(frozen=True)
class Rates:
    """A metric's successes and failures, with a row of sums for each group."""

    metric: Metric
    weighted: bool
    _sums: Floats

    @classmethod
    def of(cls, metric: Metric, population: Population, *, weighted: bool) -> Rates:
        """Read a metric off the groups' confusion matrices."""
        hits = list(metric.part)
        misses = [cell for cell in metric.whole if cell not in hits]
        terms = [
            population.weight[:, hits],
            population.weight[:, misses],
            population.squared_weight[:, hits],
            population.squared_weight[:, misses],
            population.people[:, hits + misses],
        ]
        return cls(metric, weighted, np.column_stack([term.sum(axis=1) for term in terms]))

    def take(self, groups: Indices) -> Rates:
        """Pick some of the groups."""
        return replace(self, _sums=self._sums[groups])

    def with_rest(self) -> Rates:
        """Add, after the groups, a row for each that pools all the other groups."""
        # Subtracting a group from the total would lose light groups beside a heavy one.
        zero = np.zeros((1, self._sums.shape[1]))
        before = np.cumsum(np.vstack([zero, self._sums[:-1]]), axis=0)
        after = np.cumsum(np.vstack([zero, self._sums[:0:-1]]), axis=0)[::-1]
        return replace(self, _sums=np.vstack([self._sums, before + after]))

    @cached_property
    def numerator(self) -> Floats:
        """The metric's numerators."""
        return self._sums[:, _HITS] * (2 if self.metric.doubled else 1)

    @cached_property
    def denominator(self) -> Floats:
        """The metric's denominators."""
        return self.numerator + self._sums[:, _MISSES]

    @property
    def people(self) -> Floats:
        """The number of people in each denominator."""
        return self._sums[:, _PEOPLE]

    @cached_property
    def value(self) -> Floats:
        """The metric, or NaN where it is 0/0."""
        with np.errstate(invalid="ignore"):
            return self.numerator / self.denominator

    def exact(self, group: int) -> Fraction:
        """Give one group's metric with no rounding."""
        return Fraction(float(self.numerator[group])) / Fraction(float(self.denominator[group]))

    @cached_property
    def proportions(self) -> Proportions:
        """The metric as shares of independent trials. Every group's must be defined."""
        hits, misses = self._sums[:, _HITS], self._sums[:, _MISSES]
        if not self.weighted:
            return Proportions(hits / (hits + misses), hits + misses, self.metric.doubled)
        squares = self._sums[:, _HITS_SQUARED], self._sums[:, _MISSES_SQUARED]
        return Proportions.weighted(hits, misses, squares, doubled=self.metric.doubled)

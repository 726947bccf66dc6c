"""Figures of the whole confusion matrix, which are no plain share of people.

Each cell's share has the bounds of any rate. Moving one share to its bound, with the others in
proportion, moves the figure, and those moves add in squares. For a figure that is a share after
all, that gives Clopper and Pearson's bounds.
"""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Sequence, Set
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fairchecks._metrics.base import (
    EVERYONE,
    FN,
    FP,
    SUM_OPTIONS,
    TN,
    TP,
    Confusion,
    Description,
    Metric,
    confusion_cells,
    share_sums,
)
from fairchecks._people import People
from fairchecks._stats.estimates import (
    BINOMIAL,
    UNBOUNDED,
    Clusters,
    Distribution,
    Estimates,
    Findings,
    Margins,
)
from fairchecks._util.arrays import Floats, divide, divide_or_zero

# The share of people that is moved into a cell to find the figure's slope.
_STEP = 1e-8


class MatrixMetric(Metric):
    """A figure of the proportions in the confusion matrix. A subclass says which.

    Attributes:
        outcomes: The cells that it reads. Those that it does not tell apart stand together.
        is_exact: Whether counts of people give it a whole numerator and denominator.
    """

    options: tuple[str, ...] = (*SUM_OPTIONS, "classes")
    method = "Clopper-Pearson intervals of the confusion matrix's cells"
    merges = True
    outcomes: Sequence[Sequence[Confusion]]
    is_exact = False

    @abstractmethod
    def numerator_and_denominator(self, amounts: Floats) -> tuple[Floats, Floats]:
        """Return its numerators and denominators, from a row of amounts for each outcome."""

    def estimate(self, people: People) -> Estimates:
        cell = confusion_cells(people)
        flags = [np.isin(cell, cells) for cells in self.outcomes]
        is_read = np.any(flags, axis=0)
        shares = [people.design.shares(share_sums(people, one, is_read & ~one)) for one in flags]
        tables = {} if people.overlap else {"confusion": self._counts(people)}
        return replace(_OfShares(self).combine(shares), findings=Findings(tables))

    def _counts(self, people: People) -> list[dict[str, Any]]:
        names = {cell.name.lower(): cell for cell in EVERYONE}
        if not (self.needs_label and self.needs_decision):
            names = {"positives": FN if self.needs_label else FP, "negatives": TN}
        cell, headcounts = confusion_cells(people), people.cells.people[people.members.cells]
        counts = [people.members.total(headcounts * (cell == each)) for each in names.values()]
        positive = people.table.classes[people.positive]
        labels = {"metric": str(self.name)} | ({} if positive is None else {"positive": positive})
        return [
            {"group": people.named(group), **labels, **dict(zip(names, row, strict=True))}
            for group, row in enumerate(np.transpose(counts).round().astype(np.int64).tolist())
        ]


@dataclass(frozen=True)
class _OfShares(Distribution):
    """A figure whose components are the shares of its outcomes."""

    metric: MatrixMetric

    def combine(self, components: Sequence[Estimates]) -> Estimates:
        first, shares = components[0], _shares(components)
        numerator, denominator = self.metric.numerator_and_denominator(
            np.array([part.total for part in components])
        )
        slopes = self._slopes(shares)
        variances = np.array([BINOMIAL.standard_error(part) ** 2 for part in components])
        clusters = None
        if first.clusters:
            residuals = [part.clusters.residuals for part in components if part.clusters]
            clusters = Clusters(first.clusters.shares, np.einsum("ks,ksb->sb", slopes, residuals))
        return Estimates(
            self,
            total=np.where(denominator > 0, numerator, 0.0),
            total_weight=denominator,
            people=first.people,
            effective_size=first.effective_size,
            error=np.sqrt(divide_or_zero(slopes**2 * variances, 1 - shares).sum(axis=0)),
            exact=first.exact and self.metric.is_exact,
            span=self.metric.span,
            clusters=clusters,
            components=tuple(components),
        )

    def standard_error(self, estimates: Estimates) -> Floats:
        if estimates.clusters is None:
            return estimates.error
        return np.fmax(estimates.error, np.sqrt(estimates.clusters.variance))

    @np.errstate(invalid="ignore")  # a ratio is endless where its denominator can be 0
    def margins(self, estimates: Estimates, tail: float, growth: float) -> Margins:
        shares = _shares(estimates.components)
        figure, squares = self._figure(shares), np.zeros((2, len(estimates)))
        for outcome, component in enumerate(estimates.components):
            share, down, up = component.margins(tail, growth)
            moved = [
                self._figure(_with_share(shares, outcome, end))
                for end in (share - down, share + up)
            ]
            moves = np.array([figure - np.minimum(*moved), np.maximum(*moved) - figure])
            # The shares move against each other, so part of each move is counted with the others.
            squares += (1 - share) * np.nan_to_num(moves, nan=UNBOUNDED).clip(0, UNBOUNDED) ** 2
        # In clusters, the cells may rise and fall together, which no one share's bounds can tell.
        design_effect = np.fmax(divide(self.standard_error(estimates), estimates.error), 1)
        down, up = np.sqrt(squares) * np.where(np.isfinite(design_effect), design_effect, 1)
        value, (least, most) = estimates.value, estimates.span
        down, up = np.fmin(down, UNBOUNDED), np.fmin(up, UNBOUNDED)
        return Margins(value, np.clip(value - least, 0, down), np.clip(most - value, 0, up))

    def _figure(self, shares: Floats) -> Floats:
        return divide(*self.metric.numerator_and_denominator(shares))

    def _slopes(self, shares: Floats) -> Floats:
        """Return how fast the figures move as people of each outcome are added."""
        figure, steps = self._figure(shares), _STEP * np.eye(len(shares))[..., np.newaxis]
        with np.errstate(invalid="ignore"):
            slopes = np.array([self._figure(shares + step) - figure for step in steps]) / _STEP
        return np.where(np.isfinite(slopes), slopes, 0.0)


def _shares(components: Sequence[Estimates]) -> Floats:
    return np.array([component.shares[0] for component in components])


def _with_share(shares: Floats, outcome: int, share: Floats) -> Floats:
    """Give one outcome another share, and keep the others in proportion."""
    moved = shares * divide_or_zero(1 - share, 1 - shares[outcome])
    moved[outcome] = share
    return moved


class _MatthewsCorrelation(MatrixMetric):
    name = "matthews_correlation"
    description = Description(
        "Matthews correlation",
        "The correlation between the decisions and the true outcomes: 0 is chance, and 1 is "
        "perfect.",
        question="Do decisions follow the true outcomes equally closely in each group?",
        other_names=("mcc", "matthews_corrcoef"),
        among="pairs of labels",
    )
    reads = ("label", "decision")
    span = (-1.0, 1.0)
    better = "higher"
    rises_with = "quality"
    has_ratio = False
    outcomes = ((TP,), (FP,), (FN,), (TN,))

    def numerator_and_denominator(self, amounts: Floats) -> tuple[Floats, Floats]:
        """One decision for a whole group is as good as chance. With one label, nothing is known."""
        tp, fp, fn, tn = divide_or_zero(amounts, amounts.sum(axis=0))
        labels, decisions = (tp + fn) * (fp + tn), (tp + fp) * (fn + tn)
        correlation = divide_or_zero(tp * tn - fp * fn, np.sqrt(labels * decisions)).clip(-1, 1)
        has_both_labels = (labels > 0).astype(np.float64)
        return correlation * has_both_labels, has_both_labels

    def is_fixed(self, possible: Set[Confusion]) -> bool:
        return any(possible <= cells for cells in ({TP, FN}, {FP, TN}, {TP, FP}, {FN, TN}))

    def is_settled_by(self, constant_inputs: Set[str]) -> bool:
        return "label" in constant_inputs or "decision" in constant_inputs


METRICS = (_MatthewsCorrelation(),)

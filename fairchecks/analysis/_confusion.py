"""Confusion matrices as arrays, whose last two axes are the decision and the label.

A label is negative, positive or unknown, in that order, so that the gate's codes index it.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from fairchecks._judge.table import Table
from fairchecks._metrics.base import Metric
from fairchecks._metrics.confusion import Cell
from fairchecks._metrics.registry import METRICS
from fairchecks._util.arrays import Floats, Indices, divide
from fairchecks._util.text import quote, quote_all
from fairchecks.analysis._options import read_number
from fairchecks.errors import SpecError

LABELS = 3
DECISION_METRICS = [metric for metric in METRICS.values() if metric.share and metric.needs_decision]
CORRECT: Floats = np.eye(2, LABELS)
_OUTCOMES = ("true_negative", "false_negative", "false_positive", "true_positive")


def labels_of(table: Table) -> Indices:
    """Return each cell's place on the axis of labels."""
    return table.outcomes.get("label", np.full(len(table.known), -1)) % LABELS


def terms(metric: Metric) -> tuple[Floats, Floats]:
    """Return what a person adds to the numerator and to the denominator of a metric."""
    assert metric.share is not None
    part, whole = (
        np.array([[Cell(2 * label + said) in cells for label in (0, 1, 0)] for said in (0, 1)])
        * np.array([1.0, 1.0, not metric.needs_label])
        for cells in (metric.share.part, metric.share.whole)
    )
    return (2 * part, whole + part) if metric.share.doubled else (part, whole)


def rate(metric: Metric, counts: Floats) -> Floats:
    """Read a metric off confusion matrices. It is NaN where it is undefined."""
    top, bottom = terms(metric)
    return divide(np.tensordot(counts, top), np.tensordot(counts, bottom))


def mean_utility(utility: Floats, counts: Floats) -> Floats:
    """Return the mean utility of a decision, among the people whose label is known."""
    return divide(np.tensordot(counts, utility), counts[..., :2].sum(axis=(-2, -1)))


def split_at(steps: Indices, count: int, codes: Indices, size: int, values: Floats) -> Floats:
    """Sum cells by code, as rejected and as selected, at each of `count` rising cutoffs.

    A cell is selected at the first `steps` of them. The axes are cutoff, decision and code.
    """
    sums = np.bincount(steps * size + codes, values, (count + 1) * size).reshape(count + 1, size)
    # Each side has its own running sum, since a subtraction would leave rounding in place of 0.
    return np.stack([sums.cumsum(axis=0)[:-1], sums[::-1].cumsum(axis=0)[::-1][1:]], axis=1)


def read_utility(values: Mapping[str, Any] | None) -> Floats:
    """Return the utility of each kind of outcome. By default, a correct decision is worth 1."""
    if values is None:
        return CORRECT
    if not isinstance(values, Mapping) or set(values) != set(_OUTCOMES):
        found = quote_all(values) if isinstance(values, Mapping) else quote(values)
        raise SpecError(
            f"values must give a number for each of {quote_all(_OUTCOMES[::-1])}, "
            f"not for {found or 'none'}."
        )
    given = [read_number(f"The value of {name}", values[name]) for name in _OUTCOMES]
    utility = np.pad(np.reshape(given, (2, 2)), ((0, 0), (0, 1))).astype(np.float64)
    if np.array_equal(*utility):
        raise SpecError("With these values no decision matters. Give a loss as a negative number.")
    return utility


def read_money(values: Mapping[str, Any] | None, volume: float | None) -> Floats | None:
    """Return what a volume of decisions would be worth, were all of one kind of outcome."""
    if (values is None) != (volume is None):
        raise SpecError("Money needs both values, for each kind of outcome, and a volume.")
    if values is None:
        return None
    return read_utility(values) * read_number("volume", volume, "above 0", exclusiveMinimum=0)

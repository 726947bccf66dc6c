"""Local search, for rates that depend on several groups' cutoffs, as the rest's does.

It moves one group's cutoff at a time: first into the tolerances, and then uphill inside them.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from fairchecks._util.arrays import Floats, Indices, divide
from fairchecks.analysis._optimize.budget import Budget
from fairchecks.analysis._optimize.candidates import Curve
from fairchecks.analysis._optimize.model import SLACK, Model

# How far a move may go along a curve: any short way, and ever fewer of the long ones.
_REACHES = np.unique((1.4 ** np.arange(32)).round().astype(np.intp))
_MOVES = np.concatenate([[0], _REACHES, -_REACHES])
# What a breach costs, against the utility that is at stake in one group. The price rises slowly,
# so that the groups share the way into the tolerances.
_PRICES = (0.5, 2.0, 8.0, 64.0, 1e3, 1e7)
_SWEEPS_AT_A_PRICE, _MOST_SWEEPS = 3, 30


class Climber:
    """Improves choices of one point on each group's curve.

    Args:
        model: The tolerances.
        curves: The groups' curves.
        gain: The utility of selecting a unit of each class.
    """

    def __init__(self, model: Model, curves: Sequence[Curve], gain: Floats) -> None:
        self._model, self._curves = model, curves
        self._gains = [curve.points @ gain[curve.classes] for curve in curves]
        self._last = np.array([len(curve.bands) for curve in curves])
        self._stake = float(np.mean([np.ptp(each) for each in self._gains]))
        self._slopes = np.stack([each.gain.toarray().T for each in (model.top, model.bottom)], 1)
        self._noise = 1e-12 * np.abs(model.bottom.base + np.abs(self._slopes[:, 1]).max(axis=0))
        # Each window's high holds lie together, and then its low ones.
        self._runs = np.flatnonzero(np.diff(2 * model.window + ~model.is_high, prepend=-1))
        self._on_top = model.side[~model.is_high & model.is_ratio[model.window]]
        self.peak = np.array([each.argmax() for each in self._gains])

    def utility(self, points: Indices) -> float:
        """Return what a choice gains over selecting nobody."""
        return float(sum(gains[at] for gains, at in zip(self._gains, points, strict=True)))

    def fits(self, points: Indices) -> bool:
        """Whether a choice is within the tolerances, and not one decision for everyone."""
        return not (self._breach(self._sums(points)[np.newaxis])[0] or self._is_constant(points))

    def climb(self, start: Indices, budget: Budget) -> Indices | None:
        """Return a choice within the tolerances that no one move improves, if one is found."""
        points = start.copy()
        for price in _PRICES:
            for _ in range(_SWEEPS_AT_A_PRICE):
                if self.fits(points) or not self._sweep(points, price * self._stake, budget):
                    break
        if not self.fits(points):
            return None
        fitting = points.copy()
        for _ in range(_MOST_SWEEPS):
            if not self._sweep(points, None, budget):
                break
        return points if self.fits(points) else fitting

    def _is_constant(self, points: Indices) -> bool:
        return not points.any() or bool((points == self._last).all())

    def _sums(self, points: Indices) -> Floats:
        """Return the sides' numerators and their denominators."""
        selected = np.zeros(len(self._slopes))
        for curve, at in zip(self._curves, points, strict=True):
            selected[curve.classes] = curve.points[at]
        return np.array([self._model.top.at(selected), self._model.bottom.at(selected)])

    def _breach(self, sums: Floats) -> Floats:
        """Return how far each of several choices lies outside the windows, in all."""
        model = self._model
        top, bottom = np.moveaxis(sums * (sums > self._noise), 1, 0)
        rates = divide(top, bottom)
        edges = model.lower_edge(np.arange(len(model.side)), np.nan_to_num(rates)[:, model.side])
        ends = np.maximum.reduceat(np.where(model.is_high, edges, -edges), self._runs, axis=1)
        breach = np.maximum(ends[:, ::2] + ends[:, 1::2] - SLACK, 0).sum(axis=1)
        # NaN fits no window, and a ratio with 0 on top is 0, or 0/0.
        return np.asarray(breach + np.isnan(rates).sum(1) + (rates[:, self._on_top] == 0).sum(1))

    def _sweep(self, points: Indices, price: float | None, budget: Budget) -> bool:
        """Give each group its best move, and say if any moved. Without a price, none may breach."""
        sums, has_moved = self._sums(points), False
        budget.spend(1e-5 * len(points))
        for group, (curve, gains) in enumerate(zip(self._curves, self._gains, strict=True)):
            if budget.is_spent:
                return False
            now = points[group]
            moves = np.append(now + _MOVES, [self.peak[group], 0, len(gains) - 1])
            moves = moves[(moves >= 0) & (moves < len(gains))]
            if price is None:
                moves = moves[(gains[moves] > gains[now]) | (moves == now)]
                if (moves == now).all():
                    continue
            change = curve.points[moves] - curve.points[now]
            after = sums + np.tensordot(change, self._slopes[curve.classes], 1)
            breach = self._breach(after)
            budget.spend(2e-4 + 2e-8 * len(moves) * len(self._model.side))
            for end in (0 * self._last, self._last):
                if np.count_nonzero(points != end) == (now != end[group]):
                    breach[moves == end[group]] += 1  # everyone would get the same decision
            cost = np.where(breach > 0, np.inf, 0.0) if price is None else price * breach
            best = int((gains[moves] - cost).argmax())
            has_moved |= bool(moves[best] != now)
            points[group], sums = moves[best], after[best]
        return has_moved

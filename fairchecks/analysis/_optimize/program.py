"""The linear programme of a model, with each window's lower edge in a given range.

Its variables are the selected share of each class, each option's share of its group, each side's
numerator and denominator as shares of the side, and each lower edge. A hold multiplies a lower edge
by a denominator. McCormick's inequalities stand in for the product, and are exact if either is
fixed.
"""

from __future__ import annotations

from contextlib import nullcontext
from typing import Any, NamedTuple

import numpy as np

from fairchecks._util.arrays import Floats, Indices
from fairchecks.analysis._optimize.budget import Budget
from fairchecks.analysis._optimize.candidates import Candidates
from fairchecks.analysis._optimize.model import Model
from fairchecks.analysis._optimize.pooled import PooledPopulation
from fairchecks.analysis._optimize.quiet import quietly

# As little of a side as the solver can surely tell from 0, unless the programme is magnified.
TRACE = 1e-6
# A programme is magnified until its least denominator is this large, or by this much at most.
_VISIBLE, _MOST_ZOOM = 1e-2, 1e5
# One linear programme is solved whatever is left of a budget, unless it takes more work than this.
_LARGEST_STEP = 1.5
# The work of HiGHS before it branches, and at each node, in linear programmes of the same size.
_ROOT, _NODE = 40, 0.4
# Among more options than this, proving the last digits of an optimum takes too long.
FEW_OPTIONS = 150


class Box(NamedTuple):
    """The least and the greatest value of each variable."""

    low: Floats
    high: Floats

    def within(self, at: Indices | int, low: Floats | float, high: Floats | float) -> Box:
        """Narrow some variables."""
        box = Box(self.low.copy(), self.high.copy())
        box.low[at] = np.clip(low, self.low[at], self.high[at])
        box.high[at] = np.clip(high, box.low[at], self.high[at])
        return box


class Solution(NamedTuple):
    """The best values that were found, if any, and a bound on the objective of any others."""

    x: Floats | None
    bound: float


class Program:
    """Maximises the utility of the decisions.

    Args:
        pooled: The people.
        model: The tolerances.
        utility: The utility of each kind of outcome.
        candidates: The options of each group. Without it, anyone may be selected.
        whole: Whether each group must take one option, and the groups not all the same end.
    """

    def __init__(
        self,
        pooled: PooledPopulation,
        model: Model,
        utility: Floats,
        candidates: Candidates | None,
        *,
        whole: bool = False,
    ) -> None:
        self.model, self.whole = model, whole
        self.is_small = candidates is None or len(candidates.group) <= FEW_OPTIONS
        self.precision = 1e-7 if self.is_small else 1e-3
        classes, sides = len(pooled.class_weight), len(model.rule)
        sizes = [
            classes,
            len(candidates.group) if candidates else 0,
            sides,
            sides,
            len(model.slope),
        ]
        shares, self.options, self.tops, self.bottoms, self.lower_edges = np.split(
            np.arange(sum(sizes)), np.cumsum(sizes)[:-1]
        )
        self.base, gain = pooled.objective(utility)
        self.gain = np.zeros(sum(sizes))
        self.gain[shares] = gain * pooled.class_weight
        size, self._class_weight = model.people @ pooled.class_weight, pooled.class_weight
        self._taken = _taken(candidates, whole)
        self._fixed = self._definitions(pooled, size, candidates)
        self.box = self._widest(pooled, size)
        is_curved = self.box.low[self.bottoms] < self.box.high[self.bottoms]
        self._is_curved = is_curved[model.side]
        self.curved = np.unique(model.window[self._is_curved])

    def _widest(self, pooled: PooledPopulation, size: Floats) -> Box:
        model, box = self.model, Box(np.zeros_like(self.gain), np.ones_like(self.gain))
        base, _, gain = model.bottom
        least, most = (
            (base + p @ pooled.class_weight) / size for p in (gain.minimum(0), gain.maximum(0))
        )
        # The gate rules out 0/0 and no more, so one person is enough.
        floor = np.minimum(pooled.lightest / size, most)
        floor = np.maximum(floor, np.minimum(TRACE, most)) if self.whole else floor
        box.low[self.bottoms], box.high[self.bottoms] = np.maximum(least, floor), most
        box.high[self.tops] = most
        box.low[self.lower_edges] = -model.margin.max(initial=0)
        # A ratio with 0 on top is 0, or 0/0.
        on_top = model.side[~model.is_high & model.is_ratio[model.window]]
        box.low[self.tops[on_top]] = floor[on_top]
        return box

    def _definitions(
        self, pooled: PooledPopulation, size: Floats, candidates: Candidates | None
    ) -> list[Any]:
        """Tie the sides to the classes, and the classes to the options."""
        from scipy import sparse

        every = sparse.identity(len(self.gain), format="csr")
        selected = sparse.diags(pooled.class_weight) @ every[: len(pooled.class_weight)]
        sums = (self.tops, self.model.top), (self.bottoms, self.model.bottom)
        rows = [
            (every[at] - sparse.diags(1 / size) @ gain @ selected, base / size, base / size)
            for at, (base, _, gain) in sums
        ]
        if candidates is None:
            return rows
        options, offered = (
            self._taken @ every[self.options],
            np.unique(candidates.selects.nonzero()[0]),
        )
        shares = sparse.diags(1 / pooled.class_weight[offered]) @ candidates.selects[offered]
        groups = sparse.identity(candidates.group[-1] + 1, format="csr")[candidates.group].T
        ones, zeros = np.ones(groups.shape[0]), np.zeros(len(offered))
        rows += [(every[offered] - shares @ options, zeros, zeros), (groups @ options, ones, ones)]
        if not self.whole:
            return rows
        rows.append((options, np.zeros(len(candidates.group)), np.ones(len(candidates.group))))
        for end in candidates.ends:
            alike = sparse.csr_matrix(ones) @ options[end]
            rows.append((alike, np.zeros(1), np.array([len(end) - 1])))
        return rows

    def _holds(self, box: Box) -> tuple[Any, Floats, Floats]:
        from scipy import sparse

        model = self.model
        is_curved = (box.low < box.high)[self.bottoms[model.side]]
        holds = np.concatenate([np.arange(len(is_curved)), np.flatnonzero(is_curved)])
        second = np.arange(len(holds)) >= len(is_curved)
        side, window, high = model.side[holds], model.window[holds], model.is_high[holds]
        top, bottom, lower_edge = self.tops[side], self.bottoms[side], self.lower_edges[window]
        # Each inequality is the product's tangent plane at one corner of the box.
        at_bottom = np.where(second, box.high[bottom], box.low[bottom])
        at_edge = np.where(second == high, box.low[lower_edge], box.high[lower_edge])
        slope = np.where(high, model.slope[window], 1.0)
        shift = np.where(high, model.shift[window] - model.margin[side], model.margin[side])
        scale = np.where(high, 1.0, -1.0) / box.high[bottom]
        entries = scale * [np.ones(len(holds)), -slope * at_edge - shift, -slope * at_bottom]
        places = (np.tile(np.arange(len(holds)), 3), np.concatenate([top, bottom, lower_edge]))
        matrix = sparse.csr_matrix((entries.ravel(), places), (len(holds), len(self.gain)))
        return matrix, np.full(len(holds), -np.inf), -scale * slope * at_bottom * at_edge

    def solve(
        self,
        box: Box,
        budget: Budget,
        *,
        whole: bool = False,
        goal: Floats | None = None,
        least_utility: float = -np.inf,
    ) -> Solution:
        """Maximise the utility or, among decisions that have the least utility, another goal."""
        from scipy import optimize, sparse

        useful = (sparse.csr_matrix(self.gain), [least_utility - self.base], [np.inf])
        matrices, lows, highs = zip(*self._fixed, self._holds(box), useful, strict=True)
        matrix, integers = sparse.vstack(matrices, format="csr"), np.zeros(len(self.gain), np.uint8)
        integers[self.options] = whole
        work = 3e-3 + 1.5e-6 * matrix.nnz + 1e-8 * matrix.shape[0] * matrix.shape[1]
        nodes = int(min((budget.left / work - _ROOT) / _NODE, 1e9))
        if nodes < 1 if whole else work > max(budget.left, _LARGEST_STEP):
            budget.give_up()
            return Solution(None, np.inf)
        options: Any = {"time_limit": max(budget.seconds, 0.01 if whole else 1.0)}
        options |= {"mip_rel_gap": self.precision, "node_limit": nodes} if whole else {}
        # The solver's tolerances are absolute, and would swamp the rate of a few among millions.
        least = self.box.low[self.bottoms[self.model.side[self._is_curved]]].min(initial=1)
        zoom = 1.0 if whole else float(np.clip(_VISIBLE / least, 1, _MOST_ZOOM))
        with quietly() if whole else nullcontext():
            found = optimize.milp(
                -(self.gain if goal is None else goal),
                constraints=optimize.LinearConstraint(
                    matrix, zoom * np.concatenate(lows), zoom * np.concatenate(highs)
                ),
                integrality=integers,
                bounds=optimize.Bounds(zoom * box.low, zoom * box.high),
                options=options,
            )
        if whole and found.status not in (0, 2):
            budget.spend(budget.left)
        elif whole:
            used = found.get("mip_node_count") or 0
            budget.spend(work * ((_ROOT if used > 1 else _ROOT / 4) + _NODE * used))
        else:
            budget.spend(work)
        base = self.base if goal is None else 0.0
        if found.status == 2:
            return Solution(None, -np.inf)
        if found.status == 0:
            return Solution(
                found.x / zoom, base - found["mip_dual_bound" if whole else "fun"] / zoom
            )
        # Stopped early: nothing is proved, and only whole options are known to be a solution.
        return Solution(found.x if whole else None, np.inf)

    def utility(self, x: Floats) -> float:
        """Return the mean utility of a solution's decisions."""
        return float(self.base + self.gain @ x)

    def taken(self, x: Floats) -> Indices:
        """Return the options that a whole solution takes."""
        return np.flatnonzero(self._taken @ x[self.options] > 0.5)

    def room(self, x: Floats) -> tuple[Floats, Floats]:
        """Return the range that a solution's true rates leave for each lower edge."""
        # Not from its own sums, whose rounding a small denominator would magnify.
        selected = x[: len(self._class_weight)].clip(0, 1) * self._class_weight
        return self.model.lower_edges(self.model.rates(selected))


def _taken(candidates: Candidates | None, whole: bool) -> Any:
    """Return the matrix that turns the options' variables into their shares.

    Whole variables say "this option or an earlier one", so that a branch halves a group's range.
    """
    from scipy import sparse

    group = candidates.group if candidates else np.zeros(0)
    earlier = np.flatnonzero((group[1:] == group[:-1]) & whole)
    steps = sparse.csr_matrix((np.ones(len(earlier)), (earlier + 1, earlier)), (len(group),) * 2)
    return sparse.identity(len(group)) - steps

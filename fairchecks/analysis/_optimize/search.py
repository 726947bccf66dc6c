"""Branch and bound on the lower edges of the windows whose rates have a denominator that moves.

A range of lower edges gives a bound that no decisions can beat. Fixed lower edges give decisions
that exist.
"""

from __future__ import annotations

import heapq
from itertools import count

import numpy as np

from fairchecks._util.arrays import Floats, divide
from fairchecks.analysis._optimize.budget import Budget
from fairchecks.analysis._optimize.program import TRACE, Box, Program, Solution

# What the solver's own tolerances can leave of a gap that is closed.
_SLACK = 1e-9
_DIVE_EVERY = 16
# The steps after which a wider bracket will do.
_PATIENCE = 100
# A lower edge is in every product of its window, so it is cut until it is this much the narrower
# factor.
_EDGE_FIRST = 10
_MOST_TIGHTENED = 30


class Search:
    """Brackets the best utility of a programme.

    Args:
        program: The programme.
        budget: The work that it may do.

    Attributes:
        best: The best solution so far, if there is one.
        lower: Its utility.
        upper: A utility that no solution beats.
    """

    def __init__(self, program: Program, budget: Budget) -> None:
        self._program, self._budget = program, budget
        self.best: Floats | None = None
        self.lower, self.upper = -np.inf, np.inf

    def run(
        self, aim: float, enough: float, content: float = -np.inf, mark: float = -np.inf
    ) -> Search:
        """Narrow the bracket to `aim`.

        If that takes long, stop at a width of `enough`, or at an upper end of `content`. In
        either case, go on while `mark` lies inside the bracket.
        """
        program, order = self._program, count()
        hurry = 0.9 * self._budget.left
        box = program.box
        x, self.upper = self._solve(box)
        queue = [(-self.upper, next(order), box, x)]
        for step in count():
            self.upper = max(self.lower, -queue[0][0]) if queue else self.lower
            is_slow = step > _PATIENCE or self._budget.left < hurry
            wanted = max(self.lower + enough, content) if is_slow else self.lower + aim
            is_narrow = self.upper <= wanted and not self.lower < mark <= self.upper
            if not queue or is_narrow or self._budget.is_spent:
                return self
            bound, _, box, x = heapq.heappop(queue)
            if x is None:
                parts = [box]
            elif step % _DIVE_EVERY == 0 and (self._dive(box, x) or not step) and not program.whole:
                parts = [self._tighten(box)]
            else:
                parts = self._split(box, x)
            for part in parts:
                x, found = self._solve(part, whole=program.whole)
                if found > self.lower:
                    heapq.heappush(queue, (max(bound, -found), next(order), part, x))
        raise AssertionError

    def _solve(self, box: Box, *, whole: bool = False) -> Solution:
        """Solve a relaxation, and keep its solution if that meets the true tolerances."""
        program = self._program
        found = program.solve(box, self._budget, whole=whole)
        if found.x is not None and whole == program.whole and program.utility(found.x) > self.lower:
            low, high = (each[program.curved] for each in program.room(found.x))
            if (low <= high + _SLACK).all():
                self.best, self.lower = found.x, program.utility(found.x)
        return found

    def _split(self, box: Box, x: Floats) -> list[Box]:
        """Cut the range of the most broken window's lower edge, or of its worst denominator."""
        program = self._program
        low, high = (each[program.curved] for each in program.room(x))
        if (low <= high + _SLACK).all():
            return [box]  # only whole options are lacking
        low, high = np.nan_to_num(low, nan=1.0), np.nan_to_num(high, nan=0.0)
        model, worst = program.model, int(np.argmax(low - high))
        at, cut = program.lower_edges[program.curved[worst]], (low[worst] + high[worst]) / 2
        holds = np.flatnonzero(model.window == program.curved[worst])
        tops, bottoms = program.tops[model.side[holds]], program.bottoms[model.side[holds]]
        rates = np.nan_to_num(divide(x[tops], x[bottoms]))
        excess = (model.lower_edge(holds, rates) - x[at]) * (model.is_high[holds] - 0.5)
        bottom, widths = bottoms[excess.argmax()], box.high - box.low
        if widths[bottom] > _EDGE_FIRST * widths[at]:
            at, cut = bottom, x[bottom]
        edge = widths[at] / 5
        cut = np.clip(cut, box.low[at] + edge, box.high[at] - edge)
        return [box.within(at, -np.inf, cut), box.within(at, cut, np.inf)]

    def _dive(self, box: Box, x: Floats) -> bool:
        """Close in on fixed edges near a relaxed solution. Say whether that improved the best."""
        program, before = self._program, self.lower
        lower_edges = program.lower_edges[program.curved]
        box = box.within(program.bottoms, TRACE / 100, np.inf)  # or a rate may be 0/0
        for reach in (0.2, 0.06, 0.02, 0.005, 0.0) if len(lower_edges) else ():
            middle = np.mean(program.room(x), axis=0)[program.curved]
            middle = np.where(np.isnan(middle), x[lower_edges], middle)
            narrow = box.within(lower_edges, middle - reach, middle + reach)
            found = self._solve(narrow, whole=program.whole and not reach)
            if found.x is None or found.bound <= self.lower:
                break
            box, x = narrow, found.x
        return self.lower > before

    def _tighten(self, box: Box) -> Box:
        """Narrow each factor of a product to the values with which the best could be beaten."""
        program, model = self._program, self._program.model
        sides = np.unique(model.side[np.isin(model.window, program.curved)])
        factors = [
            *program.lower_edges[program.curved],
            *(program.bottoms[sides] if len(sides) <= _MOST_TIGHTENED else ()),
        ]
        for at in factors:
            for sign in () if self._budget.is_spent else (1, -1):
                goal = np.zeros(len(box.low))
                goal[at] = sign
                _, most = program.solve(
                    box, self._budget, goal=goal, least_utility=self.lower - 1e-6
                )
                if np.isfinite(most):
                    ends = (-np.inf, most + 1e-6) if sign > 0 else (-most - 1e-6, np.inf)
                    box = box.within(at, *ends)
        return box

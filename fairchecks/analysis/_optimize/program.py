"""A model as a linear programme, and the branch and bound that solves it within a budget.

The variables are the selected share of each class, each option's share of its group, each side's
numerator and denominator as shares of the side, and each window's lower edge (see `model.py`). A
constraint multiplies a lower edge by a denominator. McCormick's inequalities stand in for the
product, and are exact if either factor is fixed.

A range of lower edges gives a bound that no decisions can beat. Fixed lower edges give decisions
that exist.
"""

from __future__ import annotations

import ctypes
import heapq
import math
import os
import re
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from itertools import count
from typing import Any, NamedTuple

import numpy as np

from fairchecks._util.arrays import Floats, Indices, divide
from fairchecks.analysis._optimize.model import Candidates, Model, PooledPopulation

# Work is planned for this share of a time limit, so that the clock seldom has the last word.
_PLANNED = 0.7


class Budget:
    """The work that a search may still do.

    Each step is charged by its size, at about the seconds that it takes on one slow core.

    Args:
        work: The work.
        deadline: When to stop whatever work is left, by `time.monotonic`.
        whole: The budget that this one is a part of, and that is charged too.
    """

    def __init__(
        self, work: float, deadline: float = math.inf, whole: Budget | None = None
    ) -> None:
        self.left, self._deadline, self._whole = work, deadline, whole

    @classmethod
    def within(cls, seconds: float) -> Budget:
        """Plan the work for a time limit."""
        return cls(_PLANNED * seconds, time.monotonic() + seconds)

    @property
    def seconds(self) -> float:
        """The time until the deadline."""
        return self._deadline - time.monotonic() if self._deadline < math.inf else math.inf

    @property
    def is_spent(self) -> bool:
        """Whether to stop."""
        return self.left <= 0 or self.seconds <= 0

    def spend(self, work: float) -> None:
        """Charge a step."""
        self.left -= work
        if self._whole:
            self._whole.spend(work)

    def give_up(self) -> None:
        """Stop, as the next step is too large, and charge nothing for it."""
        self.left = 0.0

    def part(self, share: float, least: float = 0.0, most: float = math.inf) -> Budget:
        """Set aside a share of what is left. What the part does not spend stays in this budget."""
        return Budget(min(max(share * self.left, least), most), self._deadline, self)


_STDOUT = 1
_DEBUG_LINE = re.compile(rb"Highs\w+::.*\n")
_DESCRIPTOR = threading.Lock()


@contextmanager
def quietly() -> Iterator[None]:
    """Keep the debug lines of HiGHS out of standard output.

    HiGHS prints them from C whatever its options say, so only the file descriptor can catch them.
    What other threads wrote meanwhile is passed on afterwards.
    """
    with _DESCRIPTOR, ExitStack() as stack:
        with suppress(OSError):  # a program need have no standard output, nor a writable folder
            stack.enter_context(_captured_stdout())
        yield


@contextmanager
def _captured_stdout() -> Iterator[None]:
    with os.fdopen(os.dup(_STDOUT), "wb") as real, tempfile.TemporaryFile() as captured:
        had_company = threading.active_count() > 1
        _flush_c()
        os.dup2(captured.fileno(), _STDOUT)
        try:
            yield
        finally:
            _flush_c()
            os.dup2(real.fileno(), _STDOUT)
            captured.seek(0)
            if had_company or threading.active_count() > 1:
                real.write(_DEBUG_LINE.sub(b"", captured.read()))


def _flush_c() -> None:
    """C keeps what it prints to a file or a pipe in a buffer of its own."""
    ctypes.CDLL("ucrtbase" if sys.platform == "win32" else None).fflush(None)


# As little of a side as the solver can surely tell from 0, unless the programme is magnified.
_TRACE = 1e-6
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

    def within(self, variables: Indices | int, low: Floats | float, high: Floats | float) -> Box:
        """Narrow some variables."""
        box = Box(self.low.copy(), self.high.copy())
        box.low[variables] = np.clip(low, self.low[variables], self.high[variables])
        box.high[variables] = np.clip(high, box.low[variables], self.high[variables])
        return box


class Solution(NamedTuple):
    """The best values that were found, if any, and a bound on the objective of any others."""

    x: Floats | None
    bound: float


class Program:
    """Maximises the utility of the decisions.

    Args:
        pooled: The people.
        model: The limits.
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
            (base + extreme @ pooled.class_weight) / size
            for extreme in (gain.minimum(0), gain.maximum(0))
        )
        # The gate rules out 0/0 and no more, so one person is enough.
        floor = np.minimum(pooled.lightest / size, most)
        floor = np.maximum(floor, np.minimum(_TRACE, most)) if self.whole else floor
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
            (every[variables] - sparse.diags(1 / size) @ gain @ selected, base / size, base / size)
            for variables, (base, _, gain) in sums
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

    def _constraint_rows(self, box: Box) -> tuple[Any, Floats, Floats]:
        from scipy import sparse

        model = self.model
        is_curved = (box.low < box.high)[self.bottoms[model.side]]
        constraints = np.concatenate([np.arange(len(is_curved)), np.flatnonzero(is_curved)])
        second = np.arange(len(constraints)) >= len(is_curved)
        side, window, high = (
            model.side[constraints],
            model.window[constraints],
            model.is_high[constraints],
        )
        top, bottom, lower_edge = self.tops[side], self.bottoms[side], self.lower_edges[window]
        # Each inequality is the product's tangent plane at one corner of the box.
        at_bottom = np.where(second, box.high[bottom], box.low[bottom])
        at_edge = np.where(second == high, box.low[lower_edge], box.high[lower_edge])
        slope = np.where(high, model.slope[window], 1.0)
        shift = np.where(high, model.shift[window] - model.margin[side], model.margin[side])
        scale = np.where(high, 1.0, -1.0) / box.high[bottom]
        entries = scale * [np.ones(len(constraints)), -slope * at_edge - shift, -slope * at_bottom]
        places = (
            np.tile(np.arange(len(constraints)), 3),
            np.concatenate([top, bottom, lower_edge]),
        )
        matrix = sparse.csr_matrix((entries.ravel(), places), (len(constraints), len(self.gain)))
        return matrix, np.full(len(constraints), -np.inf), -scale * slope * at_bottom * at_edge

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
        matrices, lows, highs = zip(*self._fixed, self._constraint_rows(box), useful, strict=True)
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
            result = optimize.milp(
                -(self.gain if goal is None else goal),
                constraints=optimize.LinearConstraint(
                    matrix, zoom * np.concatenate(lows), zoom * np.concatenate(highs)
                ),
                integrality=integers,
                bounds=optimize.Bounds(zoom * box.low, zoom * box.high),
                options=options,
            )
        if whole and result.status not in (0, 2):
            budget.spend(budget.left)
        elif whole:
            used = result.get("mip_node_count") or 0
            budget.spend(work * ((_ROOT if used > 1 else _ROOT / 4) + _NODE * used))
        else:
            budget.spend(work)
        base = self.base if goal is None else 0.0
        if result.status == 2:
            return Solution(None, -np.inf)
        if result.status == 0:
            return Solution(
                result.x / zoom, base - result["mip_dual_bound" if whole else "fun"] / zoom
            )
        # Stopped early: nothing is proved, and only whole options are known to be a solution.
        return Solution(result.x if whole else None, np.inf)

    def utility(self, values: Floats) -> float:
        """Return the mean utility of a solution's decisions."""
        return float(self.base + self.gain @ values)

    def taken(self, values: Floats) -> Indices:
        """Return the options that a whole solution takes."""
        return np.flatnonzero(self._taken @ values[self.options] > 0.5)

    def room(self, values: Floats) -> tuple[Floats, Floats]:
        """Return the range that a solution's true rates leave for each lower edge."""
        # Not from its own sums, whose rounding a small denominator would magnify.
        selected = values[: len(self._class_weight)].clip(0, 1) * self._class_weight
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


# What the solver's own tolerances can leave of a gap that is closed.
_SLACK = 1e-9
_DIVE_EVERY = 16
# The steps after which a wider bracket will do.
_PATIENCE = 100
# A lower edge is in every product of its window, so it is cut until it is this much the narrower
# factor.
_EDGE_FIRST = 10
_MOST_TIGHTENED = 30


class BranchAndBound:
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
    ) -> BranchAndBound:
        """Narrow the bracket to `aim`.

        If that takes long, stop at a width of `enough`, or at an upper end of `content`. In
        either case, go on while `mark` lies inside the bracket.
        """
        program, order = self._program, count()
        hurry = 0.9 * self._budget.left
        box = program.box
        values, self.upper = self._solve(box)
        queue = [(-self.upper, next(order), box, values)]
        for step in count():
            self.upper = max(self.lower, -queue[0][0]) if queue else self.lower
            is_slow = step > _PATIENCE or self._budget.left < hurry
            wanted = max(self.lower + enough, content) if is_slow else self.lower + aim
            is_narrow = self.upper <= wanted and not self.lower < mark <= self.upper
            if not queue or is_narrow or self._budget.is_spent:
                return self
            bound, _, box, values = heapq.heappop(queue)
            if values is None:
                parts = [box]
            elif (
                step % _DIVE_EVERY == 0
                and (self._dive(box, values) or not step)
                and not program.whole
            ):
                parts = [self._tighten(box)]
            else:
                parts = self._split(box, values)
            for part in parts:
                values, part_bound = self._solve(part, whole=program.whole)
                if part_bound > self.lower:
                    heapq.heappush(queue, (max(bound, -part_bound), next(order), part, values))
        raise AssertionError

    def _solve(self, box: Box, *, whole: bool = False) -> Solution:
        """Solve a relaxation, and keep its solution if that meets the true limits."""
        program = self._program
        solution = program.solve(box, self._budget, whole=whole)
        if (
            solution.x is not None
            and whole == program.whole
            and program.utility(solution.x) > self.lower
        ):
            low, high = (ends[program.curved] for ends in program.room(solution.x))
            if (low <= high + _SLACK).all():
                self.best, self.lower = solution.x, program.utility(solution.x)
        return solution

    def _split(self, box: Box, values: Floats) -> list[Box]:
        """Cut the range of the most broken window's lower edge, or of its worst denominator."""
        program = self._program
        low, high = (ends[program.curved] for ends in program.room(values))
        if (low <= high + _SLACK).all():
            return [box]  # only whole options are lacking
        low, high = np.nan_to_num(low, nan=1.0), np.nan_to_num(high, nan=0.0)
        model, worst = program.model, int(np.argmax(low - high))
        variable, cut = program.lower_edges[program.curved[worst]], (low[worst] + high[worst]) / 2
        constraints = np.flatnonzero(model.window == program.curved[worst])
        tops, bottoms = (
            program.tops[model.side[constraints]],
            program.bottoms[model.side[constraints]],
        )
        rates = np.nan_to_num(divide(values[tops], values[bottoms]))
        excess = (model.lower_edge(constraints, rates) - values[variable]) * (
            model.is_high[constraints] - 0.5
        )
        bottom, widths = bottoms[excess.argmax()], box.high - box.low
        if widths[bottom] > _EDGE_FIRST * widths[variable]:
            variable, cut = bottom, values[bottom]
        padding = widths[variable] / 5
        cut = np.clip(cut, box.low[variable] + padding, box.high[variable] - padding)
        return [box.within(variable, -np.inf, cut), box.within(variable, cut, np.inf)]

    def _dive(self, box: Box, values: Floats) -> bool:
        """Close in on fixed edges near a relaxed solution. Say whether that improved the best."""
        program, before = self._program, self.lower
        lower_edges = program.lower_edges[program.curved]
        box = box.within(program.bottoms, _TRACE / 100, np.inf)  # or a rate may be 0/0
        for reach in (0.2, 0.06, 0.02, 0.005, 0.0) if len(lower_edges) else ():
            middle = np.mean(program.room(values), axis=0)[program.curved]
            middle = np.where(np.isnan(middle), values[lower_edges], middle)
            narrow = box.within(lower_edges, middle - reach, middle + reach)
            solution = self._solve(narrow, whole=program.whole and not reach)
            if solution.x is None or solution.bound <= self.lower:
                break
            box, values = narrow, solution.x
        return self.lower > before

    def _tighten(self, box: Box) -> Box:
        """Narrow each factor of a product to the values with which the best could be beaten."""
        program, model = self._program, self._program.model
        sides = np.unique(model.side[np.isin(model.window, program.curved)])
        factors = [
            *program.lower_edges[program.curved],
            *(program.bottoms[sides] if len(sides) <= _MOST_TIGHTENED else ()),
        ]
        for variable in factors:
            for sign in () if self._budget.is_spent else (1, -1):
                goal = np.zeros(len(box.low))
                goal[variable] = sign
                _, most = program.solve(
                    box, self._budget, goal=goal, least_utility=self.lower - 1e-6
                )
                if np.isfinite(most):
                    ends = (-np.inf, most + 1e-6) if sign > 0 else (-most - 1e-6, np.inf)
                    box = box.within(variable, *ends)
        return box

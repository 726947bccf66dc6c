"""How many times the rows it would take, at the same rates, to settle a verdict.

The answer is the first of some fixed steps that settles it. Each try computes bounds anew, so the
search aims, and usually takes two or three tries where halving would take eight.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

from fairchecks._judge.gaps import Gaps, Pairs
from fairchecks._util.arrays import has_any, largest

_STEPS_TO_DOUBLE = 16
# The search gives up at 2^16 times the table.
_NEVER = 16 * _STEPS_TO_DOUBLE
_MOST_AIMED = 5


def growth_to_fail(metrics: Sequence[Gaps]) -> float | None:
    """Return the growth at which the first lower bound is beyond the limit."""
    step = _NEVER
    for gaps in sorted(
        (each for each in metrics if has_any(each.outside)), key=_room, reverse=True
    ):
        step = _first(gaps, gaps.least, gaps.among_suspects().least_with, (0, step), beyond=True)
    return None if step == _NEVER else _growth(step)


def growth_to_pass(metrics: Sequence[Gaps]) -> float | None:
    """Return the growth at which the last upper bound is within the limit."""
    step = 1
    for gaps in sorted((each for each in metrics if not each.is_sure), key=_room):
        step = _first(gaps, gaps.most, gaps.most_with, (step - 1, _NEVER), beyond=False)
    return None if step == _NEVER else _growth(step)


def _growth(step: int) -> float:
    return math.pow(2, step / _STEPS_TO_DOUBLE)


def _room(gaps: Gaps) -> float:
    return abs(largest(gaps.observed.gap) - gaps.limit)


def _first(
    gaps: Gaps,
    now: Pairs,
    bounds_with: Callable[[float], Pairs],
    between: tuple[int, int],
    *,
    beyond: bool,
) -> int:
    """Find the first step between two at which the worst bound is `beyond` the limit, or is not."""
    low, high = between
    # A bound is nearly linear in 1 / sqrt(growth), and with endless rows it is the observed gap.
    tried = [(0.0, largest(gaps.observed.gap)), (1.0, largest(now.gap))]
    while high - low > 1:
        (x0, y0), (x1, y1) = tried[-2:]
        step = (low + high) // 2
        if len(tried) - 2 < _MOST_AIMED and y0 != y1:
            aim = x1 + (gaps.limit - y1) * (x1 - x0) / (y1 - y0)
            if 0 < aim < math.inf:
                step = min(max(round(-2 * _STEPS_TO_DOUBLE * math.log2(aim)), low + 1), high - 1)
        worst = largest(bounds_with(_growth(step)).gap)
        settles = worst > gaps.limit if beyond else worst <= gaps.limit
        low, high = (low, step) if settles else (step, high)
        tried.append((_growth(step) ** -0.5, worst))
    return high

"""The best option of each group, where every rate depends on one group's option alone.

Once the windows' lower edges are fixed, each group takes its best option that fits them, whatever
the others do. So the search is over the lower edges, and each step takes time in proportion to the
options.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from fairchecks._util.arrays import Floats, Indices, divide
from fairchecks.analysis._optimize.budget import Budget
from fairchecks.analysis._optimize.candidates import Candidates
from fairchecks.analysis._optimize.model import SLACK, Model

# The work of setting one option against one window.
OPTION_WORK = 6e-7
# The steps that may go into finding any choice at all, once the budget is spent.
_FIRST_STEPS = 40


class Choice(NamedTuple):
    """An option for each group, or None, and whether nothing better exists."""

    options: Indices | None
    is_best: bool


def choose(
    model: Model, candidates: Candidates, owner: Indices, gain: Floats, budget: Budget
) -> Choice:
    """Maximise the sum of the options' gains. `owner` gives the group in which each side lies."""
    low, high = _lower_edges(model, candidates, owner)
    first, last = candidates.ends
    order = np.lexsort((-gain, candidates.group))
    stack, best, most = [order[np.all(low[:, order] <= high[:, order], axis=0)]], None, -np.inf
    budget.spend(2e-3 + OPTION_WORK * (len(order) + low.size / 4))
    steps = 0
    while stack and (not budget.is_spent or (best is None and steps < _FIRST_STEPS)):
        alive, steps = stack.pop(), steps + 1
        budget.spend(1e-4 + 6e-8 * len(alive) + 1e-8 * len(low) * len(first))
        starts = np.flatnonzero(np.diff(candidates.group[alive], prepend=-1))
        if len(starts) < len(first):
            continue
        chosen = alive[starts]
        loss = gain[chosen][candidates.group[alive]] - gain[alive]
        room = gain[chosen].sum() - most
        if (chosen == first).all() or (chosen == last).all():
            # Giving everyone the same decision does not pass, so one group must differ.
            loss[starts] = np.inf
            second = alive[loss.argmin()]
            chosen[candidates.group[second]], least, loss[starts] = second, loss.min(), 0.0
            if least == np.inf:
                continue
        if gain[chosen].sum() <= most:
            continue
        lows, highs = low[:, chosen].max(axis=1), high[:, chosen].min(axis=1)
        if (lows <= highs).all():
            best, most = chosen, gain[chosen].sum()
            continue
        worst = int(np.argmax(lows - highs))
        cut = min((lows[worst] + highs[worst]) / 2, np.nextafter(lows[worst], -np.inf))
        alive = alive[loss < room]
        parts = [alive[low[worst, alive] <= cut], alive[high[worst, alive] > cut]]
        stack += sorted(parts, key=lambda part: _bound(part, candidates, gain))
    return Choice(best, not stack)


def _bound(alive: Indices, candidates: Candidates, gain: Floats) -> float:
    return float(gain[alive[np.diff(candidates.group[alive], prepend=-1) > 0]].sum())


def _lower_edges(model: Model, candidates: Candidates, owner: Indices) -> tuple[Floats, Floats]:
    """Return the range of the lower edge that each option allows, with a row for each window."""
    low = np.full((len(model.slope), len(candidates.group)), -np.inf)
    high = -low
    first, last = candidates.ends
    # An entry for each hold, and each option of the group in which its side lies.
    counts = (last - first + 1)[owner[model.side]]
    starts, holds = counts.cumsum() - counts, np.arange(len(counts)).repeat(counts)
    options = np.arange(len(holds)) + (first[owner[model.side]] - starts)[holds]
    sides, windows, is_high = model.side[holds], model.window[holds], model.is_high[holds]
    top, bottom = (
        base[sides] + np.ravel((gain @ candidates.selects).sorted_indices()[sides, options])
        for base, _, gain in (model.top, model.bottom)
    )
    # Sums of weights that cancel leave rounding in place of 0.
    noise = 1e-12 * np.maximum.reduceat(bottom, starts)[holds]
    rates = divide(top * (top > noise), bottom * (bottom > noise))
    # NaN fits no window, and a ratio with 0 on top is 0, or 0/0.
    rates[(rates == 0) & ~is_high & model.is_ratio[windows]] = np.nan
    lower_edges = model.lower_edge(holds, rates)
    with np.errstate(invalid="ignore"):
        np.maximum.at(low, (windows[is_high], options[is_high]), lower_edges[is_high] - SLACK)
        np.minimum.at(high, (windows[~is_high], options[~is_high]), lower_edges[~is_high])
    return low, high

"""The best option of each group, where every rate depends on one group's option alone.

Once the windows' feet are fixed, each group takes its best option that fits them, whatever the
others do. So the search is over the feet, and each step takes time in proportion to the options.
"""

from __future__ import annotations

import time
from typing import NamedTuple

import numpy as np

from fairchecks._stats.arms import Floats, Indices, divide
from fairchecks.analysis._menu import Menu
from fairchecks.analysis._model import Model

# Lets a gap that is exactly at the tolerance through, as the gate does.
_SLACK = 1e-13


class Choice(NamedTuple):
    """An option for each group, or None, and whether nothing better exists."""

    options: Indices | None
    is_best: bool


def choose(model: Model, menu: Menu, owner: Indices, gain: Floats, deadline: float) -> Choice:
    """Maximise the sum of the options' gains. `owner` gives the group in which each side lies."""
    low, high = _feet(model, menu, owner)
    first, last = menu.ends
    order = np.lexsort((-gain, menu.group))
    stack, best, most = [order[(low <= high).all(axis=0)[order]]], None, -np.inf
    while stack and (time.monotonic() < deadline or (best is None and len(stack) < 2)):
        alive = stack.pop()
        starts = np.flatnonzero(np.diff(menu.group[alive], prepend=-1))
        if len(starts) < len(first):
            continue
        chosen = alive[starts]
        loss = gain[chosen][menu.group[alive]] - gain[alive]
        room = gain[chosen].sum() - most
        if (chosen == first).all() or (chosen == last).all():
            # Giving everyone the same decision does not pass, so one group must differ.
            loss[starts] = np.inf
            second = alive[loss.argmin()]
            chosen[menu.group[second]], least, loss[starts] = second, loss.min(), 0.0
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
        stack += sorted(parts, key=lambda part: _bound(part, menu, gain))
    return Choice(best, not stack)


def _bound(alive: Indices, menu: Menu, gain: Floats) -> float:
    return float(gain[alive[np.diff(menu.group[alive], prepend=-1) > 0]].sum())


def _feet(model: Model, menu: Menu, owner: Indices) -> tuple[Floats, Floats]:
    """Give the lowest and the highest foot that each option allows, with a row for each window."""
    low = np.full((len(model.slope), len(menu.group)), -np.inf)
    high = -low
    first, last = menu.ends
    rates = []
    tops, bottoms = (part.gain @ menu.selects for part in (model.top, model.bottom))
    for side, group in enumerate(owner.tolist()):
        own = slice(first[group], last[group] + 1)
        top = model.top.base[side] + tops[side, own].toarray().ravel()
        bottom = model.bottom.base[side] + bottoms[side, own].toarray().ravel()
        # Sums of weights that cancel leave rounding in place of 0.
        top, bottom = (np.where(v > 1e-12 * bottom.max(), v, 0.0) for v in (top, bottom))
        rates.append((own, divide(top, bottom)))
    for hold, (side, window) in enumerate(zip(model.side, model.window, strict=True)):
        own, rate = rates[side]
        foot = model.foot(np.array([hold]), rate)
        if model.is_high[hold]:
            low[window, own] = np.maximum(low[window, own], foot - _SLACK)
        else:
            # A ratio with 0 on top is 0, or 0/0. NaN fits no window.
            foot[(rate == 0) & model.is_ratio[window]] = np.nan
            high[window, own] = np.minimum(high[window, own], foot)
    return low, high

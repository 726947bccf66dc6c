"""Finds the best cutoff of each group within some limits.

Where each rate depends on one group's cutoff alone, `choose` searches over the windows' lower edges
(see `model.py`). Once those are fixed, each group takes its best option that fits them, whatever
the others do, so each step takes time in proportion to the options.

Where a rate depends on several cutoffs, HiGHS solves small problems. For the others, `Climber`
moves one group's cutoff at a time: first into the limits, and then uphill inside them.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from fairchecks._util.arrays import Floats, Indices, divide
from fairchecks.analysis._optimize.model import (
    SLACK,
    Candidates,
    Curve,
    Model,
    PooledPopulation,
    make_model,
    vertices,
)
from fairchecks.analysis._optimize.program import FEW_OPTIONS, BranchAndBound, Budget, Program
from fairchecks.analysis._replay import spread

# How far a move may go along a curve: any short way, and ever fewer of the long ones.
_REACHES = np.unique((1.4 ** np.arange(32)).round().astype(np.intp))
_MOVES = np.concatenate([[0], _REACHES, -_REACHES])
# What a breach costs, against the utility that is at stake in one group. The price rises slowly,
# so that the groups share the way into the limits.
_PRICES = (0.5, 2.0, 8.0, 64.0, 1e3, 1e7)
_SWEEPS_AT_A_PRICE, _MOST_SWEEPS = 3, 30


class Climber:
    """Improves choices of one point on each group's curve.

    Args:
        model: The limits.
        curves: The groups' curves.
        gain: The utility of selecting a unit of each class.
    """

    def __init__(self, model: Model, curves: Sequence[Curve], gain: Floats) -> None:
        self._model, self._curves = model, curves
        self._gains = [curve.points @ gain[curve.classes] for curve in curves]
        self._last = np.array([len(curve.bands) for curve in curves])
        self._stake = float(np.mean([np.ptp(gains) for gains in self._gains]))
        self._slopes = np.stack([sums.gain.toarray().T for sums in (model.top, model.bottom)], 1)
        self._noise = 1e-12 * np.abs(model.bottom.base + np.abs(self._slopes[:, 1]).max(axis=0))
        # Each window's high constraints lie together, and then its low ones.
        self._runs = np.flatnonzero(np.diff(2 * model.window + ~model.is_high, prepend=-1))
        self._on_top = model.side[~model.is_high & model.is_ratio[model.window]]
        self.peak = np.array([gains.argmax() for gains in self._gains])

    def utility(self, points: Indices) -> float:
        """Return what a choice gains over selecting nobody."""
        return float(sum(gains[point] for gains, point in zip(self._gains, points, strict=True)))

    def fits(self, points: Indices) -> bool:
        """Whether a choice is within the limits, and not one decision for everyone."""
        return not (self._breach(self._sums(points)[np.newaxis])[0] or self._is_constant(points))

    def climb(self, start: Indices, budget: Budget) -> Indices | None:
        """Return a choice within the limits that no one move improves, if one is found."""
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
        for curve, point in zip(self._curves, points, strict=True):
            selected[curve.classes] = curve.points[point]
        return np.array([self._model.top.at(selected), self._model.bottom.at(selected)])

    def _breach(self, sums: Floats) -> Floats:
        """Return how far each of several choices lies outside the windows, in all."""
        model = self._model
        top, bottom = np.moveaxis(sums * (sums > self._noise), 1, 0)
        rates = divide(top, bottom)
        lower_edges = model.lower_edge(
            np.arange(len(model.side)), np.nan_to_num(rates)[:, model.side]
        )
        ends = np.maximum.reduceat(
            np.where(model.is_high, lower_edges, -lower_edges), self._runs, axis=1
        )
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


# The work of setting one option against one window.
_OPTION_WORK = 6e-7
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
    budget.spend(2e-3 + _OPTION_WORK * (len(order) + low.size / 4))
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
    # An entry for each constraint, and each option of the group in which its side lies.
    counts = (last - first + 1)[owner[model.side]]
    starts, constraints = counts.cumsum() - counts, np.arange(len(counts)).repeat(counts)
    options = np.arange(len(constraints)) + (first[owner[model.side]] - starts)[constraints]
    sides, windows, is_high = (
        model.side[constraints],
        model.window[constraints],
        model.is_high[constraints],
    )
    top, bottom = (
        base[sides] + np.ravel((gain @ candidates.selects).sorted_indices()[sides, options])
        for base, _, gain in (model.top, model.bottom)
    )
    # Sums of weights that cancel leave rounding in place of 0.
    noise = 1e-12 * np.maximum.reduceat(bottom, starts)[constraints]
    rates = divide(top * (top > noise), bottom * (bottom > noise))
    # NaN fits no window, and a ratio with 0 on top is 0, or 0/0.
    rates[(rates == 0) & ~is_high & model.is_ratio[windows]] = np.nan
    lower_edges = model.lower_edge(constraints, rates)
    with np.errstate(invalid="ignore"):
        np.maximum.at(low, (windows[is_high], options[is_high]), lower_edges[is_high] - SLACK)
        np.minimum.at(high, (windows[~is_high], options[~is_high]), lower_edges[~is_high])
    return low, high


# The most options times windows for the search over lower edges, and the most options for HiGHS,
# whole and mixed.
_MOST_EDGES, _MOST_INTEGERS, _MOST_MIXED = 4_000_000, 600, 20_000
_FEWEST_OPTIONS, _POLISHING = 12, 2.0
# A hull in more dimensions takes longer to find than it saves.
_MOST_DIMENSIONS = 3
# A smaller chance is the solver's rounding.
_LEAST_CHANCE = 1e-9


class Mixture(NamedTuple):
    """Points on the groups' curves, each with the chance that a person of its group gets it.

    Attributes:
        group: The position of each entry's curve, in rising order.
        point: Its point, in rising order within a group.
        chance: Its chance.
    """

    group: Indices
    point: Indices
    chance: Floats

    @classmethod
    def plain(cls, points: Indices) -> Mixture:
        """Give each group one point."""
        return cls(np.arange(len(points)), points, np.ones(len(points)))


class Chooser:
    """Searches the groups' curves.

    Args:
        pooled: The people.
        model: Their limits. Each search takes its own limits and margins.
        curves: The curves of the groups that a check compares.
        utility: The utility of each kind of outcome.
    """

    def __init__(
        self, pooled: PooledPopulation, model: Model, curves: Sequence[Curve], utility: Floats
    ) -> None:
        self._pooled, self._curves, self._utility = pooled, curves, utility
        self._gain, self._owner = pooled.objective(utility)[1], self._owners(model)
        self._scale = float(np.ptp(utility[:, :2]))

    def choose(self, model: Model, budget: Budget) -> tuple[Mixture | None, bool]:
        """Return the best plain cutoffs that were found, and whether the search was complete."""
        if self._owner is None:
            points, is_done = self._jointly(model, budget)
        else:
            points, is_done = self._separately(model, self._owner, budget)
        return None if points is None else Mixture.plain(points), is_done

    def mix(self, model: Model, budget: Budget) -> tuple[Mixture | None, bool]:
        """Return the same for draws between cutoffs, by a linear programme over the hulls."""
        kept, is_whole = self._hulls
        candidates = self._candidates(kept)
        program = Program(self._pooled, model, self._utility, candidates)
        search = BranchAndBound(program, budget.part(0.7)).run(
            1e-5 * self._scale, 5e-4 * self._scale
        )
        is_done = is_whole and search.upper <= search.lower + 5e-4 * self._scale
        mixtures = []
        if search.best is not None:
            chances = search.best[program.options]
            taken = np.flatnonzero(chances > _LEAST_CHANCE)
            group, chances = candidates.group[taken], chances[taken]
            chances = chances / np.bincount(group, chances)[group]
            mixtures.append(Mixture(group, np.concatenate(kept)[taken], chances))
        if not is_done or len(program.curved):  # plain cutoffs may then be better
            mixtures += filter(None, [self.choose(model, budget)[0]])
        return max(reversed(mixtures), key=self._utility_of, default=None), is_done

    @cached_property
    def _hulls(self) -> tuple[list[Indices], bool]:
        """The points to draw between, and whether their mixtures include all others."""
        kept = self._thinned(_MOST_MIXED)
        is_whole = True
        for position, curve in enumerate(self._curves):
            if len(curve.classes) <= _MOST_DIMENSIONS:
                kept[position] = np.union1d(vertices(curve.points), [0, len(curve.bands)])
            else:
                is_whole &= len(kept[position]) == len(curve.points)
        return kept, is_whole

    def _utility_of(self, mixture: Mixture) -> float:
        entries = (
            (self._curves[group], point, chance)
            for group, point, chance in zip(*mixture, strict=True)
        )
        return float(
            sum(
                chance * curve.points[point] @ self._gain[curve.classes]
                for curve, point, chance in entries
            )
        )

    def _owners(self, model: Model) -> Indices | None:
        """Return the group in which each side lies, unless a side spans several."""
        of_class = np.full(len(self._pooled.class_weight), -1)
        for position, curve in enumerate(self._curves):
            of_class[curve.classes] = position
        sides, classes = model.people.nonzero()
        groups = of_class[classes]
        sides, groups = sides[groups >= 0], groups[groups >= 0]
        owner = np.full(len(model.rule), -1)
        owner[sides] = groups
        return owner if (owner[sides] == groups).all() and (owner >= 0).all() else None

    def _candidates(self, kept: Sequence[Indices]) -> Candidates:
        points = [
            curve.points[positions] for curve, positions in zip(self._curves, kept, strict=True)
        ]
        return Candidates.of([curve.classes for curve in self._curves], points, len(self._gain))

    def _thinned(self, options: float) -> list[Indices]:
        most = max(_FEWEST_OPTIONS, int(options) // len(self._curves))
        return [
            spread(-np.diff(curve.points.sum(axis=1), append=0), most) for curve in self._curves
        ]

    def _has_all(self, kept: Sequence[Indices]) -> bool:
        return sum(map(len, kept)) == sum(len(curve.points) for curve in self._curves)

    def _separately(self, model: Model, owner: Indices, budget: Budget) -> Choice:
        """Choose where each rate depends on one group's cutoff alone."""

        def among(kept: Sequence[Indices]) -> Choice:
            candidates = self._candidates(kept)
            gains = self._gain @ candidates.selects
            options, is_best = choose(model, candidates, owner, gains, budget)
            return Choice(None if options is None else np.concatenate(kept)[options], is_best)

        affordable = max(budget.left, 0.1) / _OPTION_WORK / 2
        kept = self._thinned(min(_MOST_EDGES, affordable) / len(model.slope))
        points, is_done = among(kept)
        if self._has_all(kept):
            return Choice(points, is_done)
        # The options were thinned, so look ever closer around the choice.
        reach = max(
            len(curve.points) / len(positions)
            for curve, positions in zip(self._curves, kept, strict=True)
        )
        while points is not None and reach >= 1 and not budget.is_spent:
            closer, reach = among(self._near(points, reach)).options, reach / 3
            points = self._best(points, closer)
        return Choice(points, False)

    def _near(self, points: Indices, reach: float) -> list[Indices]:
        steps = (np.linspace(-2, 2, 17) * reach).round().astype(np.intp)
        return [
            np.union1d((point + steps).clip(0, len(curve.bands)), [0, len(curve.bands)])
            for point, curve in zip(points, self._curves, strict=True)
        ]

    def _best(self, *choices: Indices | None) -> Indices | None:
        feasible = (points for points in choices if points is not None)
        return max(
            feasible, key=lambda points: self._utility_of(Mixture.plain(points)), default=None
        )

    def _jointly(self, model: Model, budget: Budget) -> Choice:
        """Choose where a rate depends on several: by local search, and by HiGHS where it can."""
        climber = Climber(model, self._curves, self._gain)
        if climber.fits(climber.peak):
            return Choice(climber.peak, True)
        kept = self._thinned(_MOST_INTEGERS)
        options, points = sum(map(len, kept)), None
        if options <= FEW_OPTIONS and self._has_all(kept):
            points, is_done = self._by_programme(model, kept, budget.part(0.7))
            if is_done:
                return Choice(points, True)
        # Groups that are near each other are near the rest too, and pairs are quicker to search.
        # A group may lie on either side of the rest, so wider pairs are often nearly as good.
        for widening, share in ((1.0, 0.25), (2.0, 0.5), (1.5, 0.5), (None, 0.5)):
            if budget.is_spent and points is not None:
                break
            part = budget.part(share)
            start = climber.peak if widening is None else self._pairs(model, widening, part)
            if start is not None:
                points = self._best(points, climber.climb(start, part))
        if options > 1.1 * _MOST_INTEGERS or (options <= FEW_OPTIONS and self._has_all(kept)):
            return Choice(points, False)
        if self._has_all(kept):
            solved, is_done = self._by_programme(model, kept, budget)
            return Choice(self._best(points, solved), is_done)
        # Among thinned options HiGHS can prove nothing, so it only looks for a while.
        budget = budget.part(1, most=math.inf if points is None else _POLISHING)
        points = self._best(points, self._by_programme(model, kept, budget.part(0.5)).options)
        reach = max(
            len(curve.points) / len(positions)
            for curve, positions in zip(self._curves, kept, strict=True)
        )
        while points is not None and reach >= 1 and not budget.is_spent:
            closer = self._by_programme(model, self._near(points, reach), budget.part(0.5)).options
            points, reach = self._best(points, closer), reach / 3
        return Choice(None if points is None else climber.climb(points, budget), False)

    @cached_property
    def _pairwise(self) -> tuple[Model, Indices | None]:
        """The model in which groups are compared with each other, in place of the rest."""
        rules = [
            replace(rule, compare="pairs", direction="both") if rule.compare == "rest" else rule
            for rule in self._pooled.rules
        ]
        model = make_model(replace(self._pooled, rules=rules))
        return model, self._owners(model)

    def _pairs(self, model: Model, widening: float, budget: Budget) -> Indices | None:
        """Choose by pairs in place of the rest, with limits that are so many times as wide."""
        pairwise, owner = self._pairwise
        if owner is None:
            return None
        limits = [
            limit
            if rule.compare != "rest"
            else limit**widening
            if rule.limit.is_ratio
            else limit * widening
            for rule, limit in zip(self._pooled.rules, model.limits, strict=True)
        ]
        pairwise = replace(
            pairwise.with_limits(np.array(limits)), margin=model.margin[~model.is_rest]
        )
        return self._separately(pairwise, owner, budget).options

    def _by_programme(self, model: Model, kept: Sequence[Indices], budget: Budget) -> Choice:
        program = Program(self._pooled, model, self._utility, self._candidates(kept), whole=True)
        close = program.precision * self._scale
        search = BranchAndBound(program, budget).run(
            close, close if program.is_small else self._scale
        )
        points = None if search.best is None else np.concatenate(kept)[program.taken(search.best)]
        return Choice(points, search.upper <= search.lower + 1e-6 * self._scale)

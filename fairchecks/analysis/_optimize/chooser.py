"""Finds the best cutoff of each group within some tolerances."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from fairchecks._util.arrays import Floats, Indices
from fairchecks.analysis._optimize import windows
from fairchecks.analysis._optimize.budget import Budget
from fairchecks.analysis._optimize.candidates import Candidates, Curve, vertices
from fairchecks.analysis._optimize.climbing import Climber
from fairchecks.analysis._optimize.model import Model, make_model
from fairchecks.analysis._optimize.pooled import PooledPopulation
from fairchecks.analysis._optimize.program import FEW_OPTIONS, Program
from fairchecks.analysis._optimize.search import Search
from fairchecks.analysis._optimize.windows import OPTION_WORK, Choice
from fairchecks.analysis._thresholds.scores import spread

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
        model: Their tolerances. Each search takes its own limits and margins.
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
        found = Search(program, budget.part(0.7)).run(1e-5 * self._scale, 5e-4 * self._scale)
        is_done = is_whole and found.upper <= found.lower + 5e-4 * self._scale
        mixtures = []
        if found.best is not None:
            chances = found.best[program.options]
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
        for at, curve in enumerate(self._curves):
            if len(curve.classes) <= _MOST_DIMENSIONS:
                kept[at] = np.union1d(vertices(curve.points), [0, len(curve.bands)])
            else:
                is_whole &= len(kept[at]) == len(curve.points)
        return kept, is_whole

    def _utility_of(self, mixture: Mixture) -> float:
        each = ((self._curves[g], point, chance) for g, point, chance in zip(*mixture, strict=True))
        return float(sum(p * c.points[at] @ self._gain[c.classes] for c, at, p in each))

    def _owners(self, model: Model) -> Indices | None:
        """Return the group in which each side lies, unless a side spans several."""
        of_class = np.full(len(self._pooled.class_weight), -1)
        for at, curve in enumerate(self._curves):
            of_class[curve.classes] = at
        sides, classes = model.people.nonzero()
        groups = of_class[classes]
        sides, groups = sides[groups >= 0], groups[groups >= 0]
        owner = np.full(len(model.rule), -1)
        owner[sides] = groups
        return owner if (owner[sides] == groups).all() and (owner >= 0).all() else None

    def _candidates(self, kept: Sequence[Indices]) -> Candidates:
        points = [curve.points[at] for curve, at in zip(self._curves, kept, strict=True)]
        return Candidates.of([c.classes for c in self._curves], points, len(self._gain))

    def _thinned(self, options: float) -> list[Indices]:
        most = max(_FEWEST_OPTIONS, int(options) // len(self._curves))
        return [spread(-np.diff(c.points.sum(axis=1), append=0), most) for c in self._curves]

    def _has_all(self, kept: Sequence[Indices]) -> bool:
        return sum(map(len, kept)) == sum(len(curve.points) for curve in self._curves)

    def _separately(self, model: Model, owner: Indices, budget: Budget) -> Choice:
        """Choose where each rate depends on one group's cutoff alone."""

        def among(kept: Sequence[Indices]) -> Choice:
            candidates = self._candidates(kept)
            gains = self._gain @ candidates.selects
            options, is_best = windows.choose(model, candidates, owner, gains, budget)
            return Choice(None if options is None else np.concatenate(kept)[options], is_best)

        affordable = max(budget.left, 0.1) / OPTION_WORK / 2
        kept = self._thinned(min(_MOST_EDGES, affordable) / len(model.slope))
        points, is_done = among(kept)
        if self._has_all(kept):
            return Choice(points, is_done)
        # The options were thinned, so look ever closer around the choice.
        reach = max(len(c.points) / len(own) for c, own in zip(self._curves, kept, strict=True))
        while points is not None and reach >= 1 and not budget.is_spent:
            closer, reach = among(self._near(points, reach)).options, reach / 3
            points = self._best(points, closer)
        return Choice(points, False)

    def _near(self, points: Indices, reach: float) -> list[Indices]:
        steps = (np.linspace(-2, 2, 17) * reach).round().astype(np.intp)
        return [
            np.union1d((at + steps).clip(0, len(curve.bands)), [0, len(curve.bands)])
            for at, curve in zip(points, self._curves, strict=True)
        ]

    def _best(self, *choices: Indices | None) -> Indices | None:
        found = (each for each in choices if each is not None)
        return max(found, key=lambda each: self._utility_of(Mixture.plain(each)), default=None)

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
            found, is_done = self._by_programme(model, kept, budget)
            return Choice(self._best(points, found), is_done)
        # Among thinned options HiGHS can prove nothing, so it only looks for a while.
        budget = budget.part(1, most=math.inf if points is None else _POLISHING)
        points = self._best(points, self._by_programme(model, kept, budget.part(0.5)).options)
        reach = max(len(c.points) / len(own) for c, own in zip(self._curves, kept, strict=True))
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
        """Choose by pairs in place of the rest, with tolerances that are so many times as wide."""
        pairwise, owner = self._pairwise
        if owner is None:
            return None
        limits = [
            limit
            if rule.compare != "rest"
            else limit**widening
            if rule.is_ratio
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
        found = Search(program, budget).run(close, close if program.is_small else self._scale)
        points = None if found.best is None else np.concatenate(kept)[program.taken(found.best)]
        return Choice(points, found.upper <= found.lower + 1e-6 * self._scale)

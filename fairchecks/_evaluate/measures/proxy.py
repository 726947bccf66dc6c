"""How well features reveal the group.

People are split in two by a seeded draw. One half chooses and trains a guess for each group, and
the other half measures it: the share of the group that it finds, less the share of the others that
it takes for the group. Then the halves swap. A guess that has learnt noise scores 0 on people
that it has not seen.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fairchecks._evaluate.contrasts import Measured, against_own
from fairchecks._evaluate.measures import features
from fairchecks._evaluate.population import Population
from fairchecks._report.words import figure, group_name
from fairchecks._spec.rule import Rule
from fairchecks._stats.arms import Estimates, Flags, Floats, Indices, divide
from fairchecks._text import quote_all

_FINE, _COARSE = 32, 6
_MOST_PAIRED = 40
_MOST_LISTED = 20
# A guess from more features must beat a simpler one by this much to be chosen.
_MARGIN = 0.01


class _Guess(NamedTuple):
    """A way to guess: one or more codings of features, whose evidence adds up."""

    features: tuple[str, ...]
    codings: tuple[Indices, ...]

    def flags(self, inside: Floats, outside: Floats) -> Flags:
        """Learn from the weights of a group and of the others, and guess for every cell."""
        evidence = np.zeros(len(inside))
        if not (inside.any() and outside.any()):
            return evidence > 0
        smoothing = 1 / np.count_nonzero(inside)
        for codes in self.codings:
            own, other = (np.bincount(codes, side) / side.sum() for side in (inside, outside))
            evidence += np.log((own + smoothing) / (other + smoothing))[codes]
        return evidence > 1e-9

    def score(self, inside: Floats, outside: Floats, train: Floats, test: Floats) -> float:
        """Learn from one part of each cell, and give the strength on another."""
        flags = self.flags(inside * train, outside * train)
        found, mistaken = (divide((side * test) @ flags, side @ test) for side in (inside, outside))
        return float(np.nan_to_num(found - mistaken))


class _Fold(NamedTuple):
    """The parts of each cell: the half that learns, that half's two halves, and the other half."""

    learn: Floats
    first: Floats
    second: Floats
    test: Floats


def _folds(people: Floats) -> list[_Fold]:
    rng, everyone = np.random.default_rng(0), people.astype(np.int64)
    half = rng.binomial(everyone, 0.5)
    folds = []
    for learn in (half, everyone - half):
        first = rng.binomial(learn, 0.5)
        folds.append(
            _Fold(*(part / people for part in (learn, first, learn - first, everyone - learn)))
        )
    return folds


def measure(rule: Rule, population: Population) -> Measured:
    """Give each group's strength by the best guess, and the strength of every guess."""
    cells, (at, group, groups) = population.table.cells, population.members
    people, weight, squares = cells.people[at], cells.weight[at], cells.squared_weight[at]
    tasks = list(itertools.product(range(groups), _folds(people)))
    merits, chosen = np.full(len(tasks), -np.inf), [_Guess((), ())] * len(tasks)
    listed: dict[tuple[str, ...], tuple[float, int]] = {}
    best = np.zeros(groups)
    for guess in _guesses(rule, population):
        held_out = np.zeros(len(tasks))
        for task, (own, (learn, first, second, test)) in enumerate(tasks):
            split = weight * (group == own), weight * (group != own)
            merit = (guess.score(*split, first, second) + guess.score(*split, second, first)) / 2
            if merit > merits[task] + _MARGIN * (len(guess.features) > 1):
                merits[task], chosen[task] = merit, guess
            held_out[task] = guess.score(*split, learn, test)
        strengths = held_out.reshape(-1, 2).mean(axis=1)
        # A guess that is reliably wrong reveals the group too.
        best = np.maximum(best, abs(held_out).reshape(-1, 2).mean(axis=1))
        found = float(strengths.max()), int(strengths.argmax())
        listed[guess.features] = max(listed.get(guess.features, found), found)
    sums = np.zeros((2, groups, 5))
    for guess, (own, fold) in zip(chosen, tasks, strict=True):
        flags = guess.flags(*(weight * fold.learn * side for side in (group == own, group != own)))
        parts = np.array([*(m * f for m in (weight, squares) for f in (flags, ~flags)), people])
        sums[:, own] += [parts @ (fold.test * side) for side in (group == own, group != own)]
    rates = sums.reshape(-1, 5)
    sides = Estimates.of_shares(rates if rule.weight else rates.round(), weighted=bool(rule.weight))
    signed = np.subtract(*np.split(sides.value, 2))
    strength = np.maximum(signed, 0)
    # The two halves' errors are not independent, so the bounds credit only one half. Few people can
    # choose the wrong guess, so the bounds also reach as far as any other guess did.
    missed = np.concatenate([np.fmax(best - signed, 0), np.zeros(groups)])
    sides = replace(sides, trials=sides.trials / 2, error=missed)
    contrast = against_own(rule.metrics[0], sides, "above", max(groups, 1))
    mass = np.where(np.isnan(strength), 0.0, contrast.shown.mass)
    shown = replace(contrast.shown, total=np.nan_to_num(strength) * mass, mass=mass)
    measured = Measured([replace(contrast, shown=shown, other_name="the others")])
    if unpaired := rule.features[_MOST_PAIRED:]:
        measured.notes.append(
            f"Only the first {_MOST_PAIRED} features were tried in pairs, "
            f"and not {quote_all(unpaired)}."
        )
    if not np.isnan(strength).all():
        worst = int(np.nanargmax(strength))
        _describe(rule, population, measured, listed, worst, chosen[2 * worst].features)
    return measured


def _describe(
    rule: Rule,
    population: Population,
    measured: Measured,
    listed: dict[tuple[str, ...], tuple[float, int]],
    worst: int,
    used: tuple[str, ...],
) -> None:
    ranked = sorted(listed.items(), key=lambda item: (-item[1][0], len(item[0])))
    singles = [item for item in ranked if len(item[0]) == 1]
    together = [item for item in ranked if len(item[0]) > 1][:_MOST_LISTED]
    measured.details["features"] = [
        {
            "features": list(names),
            "group": dict(zip(rule.by, population.ids[group], strict=True)),
            "strength": max(strength, 0.0),
        }
        for names, (strength, group) in singles + together
    ]
    measured.lead = f"The best guess at {group_name(population.ids[worst])} uses {quote_all(used)}."
    if len(used) > 1:
        names, (strength, _) = singles[0]
        measured.lead += (
            f" The strongest alone is {quote_all(names)}, at {figure(max(strength, 0))}."
        )


def _guesses(rule: Rule, population: Population) -> Iterator[_Guess]:
    """Give the guesses to try, the simplest first."""
    table, at = population.table, population.members.cells
    people, coarse = table.cells.people[at], {}
    for name in rule.features if len(at) else ():
        # Numbers may be codes, such as postcodes, so they are tried as categories too.
        coarse[name] = levels = features.levels(table, name, at)
        yield _Guess((name,), (levels,))
        if levels.max() >= _COARSE:
            values = features.order(table, name, at)
            bands = [_banded(values, people, number) for number in (_COARSE, _FINE)]
            yield from (_Guess((name,), (codes,)) for codes in bands)
            # With few people at each level, a feature would only add noise to the others.
            if levels.max() > people.sum() / 50 or features.numbers(table, name, at) is not None:
                coarse[name] = bands[0]
    for pair in itertools.combinations(list(coarse)[:_MOST_PAIRED], 2):
        yield _Guess(pair, (_crossed([coarse[name] for name in pair]),))
    if len(coarse) > 1:
        yield _Guess(rule.features, tuple(coarse.values()))
    if len(coarse) > 2:
        yield _Guess(rule.features, (_crossed(list(coarse.values())),))


def _banded(values: Floats, people: Floats, bands: int) -> Indices:
    """Cut numbers into bands with about equally many people. Missing ones have their own."""
    distinct, code = np.unique(values, return_inverse=True)
    sizes = np.bincount(code, people)
    band = ((np.cumsum(sizes) - sizes / 2) / sizes.sum() * bands).astype(np.intp)
    return np.where(np.isnan(distinct), bands, band)[code]


def _crossed(codings: list[Indices]) -> Indices:
    crossed = codings[0]
    for codes in codings[1:]:
        crossed = crossed * (codes.max() + 1) + codes
        if crossed.max() > len(crossed):
            crossed = np.unique(crossed, return_inverse=True)[1]
    return crossed

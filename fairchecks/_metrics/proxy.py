"""How well features reveal the group.

People are split in two by a seeded draw. One half chooses and trains a guess for each group, and
the other half measures it: the share of the group that it finds, less the share of the others that
it takes for the group. Then the halves swap. A guess that has learnt noise scores 0 on people
that it has not seen.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Annotated, NamedTuple, TypedDict

import numpy as np

from fairchecks._metrics.base import Counterpart, Description, Figures, Metric
from fairchecks._metrics.sample import Sample
from fairchecks._notes import About, Note
from fairchecks._options.groups import FeatureOptions
from fairchecks._options.option import UNDER_ONE, Option
from fairchecks._stats.classifiers import LEAST_SAMPLE, Splits, crossed
from fairchecks._stats.estimates import Estimates
from fairchecks._util.arrays import Floats, Indices, divide, with_rest

_FINE, _COARSE = 32, 6
_MOST_PAIRED = 40
_MOST_LISTED = 20
# A guess from more features must beat a simpler one by this much to be chosen.
_MARGIN = 0.01
_ROUNDING = 1e-12
# Two standard errors of a share in the smallest sample, at most.
_SAMPLING_ERROR = 1 / math.sqrt(LEAST_SAMPLE)
# Each of the two folds has these splits: two that choose a guess within the half that learns, and
# one that measures it on the other half, by weights and by their squares.
_CHOOSING, _MEASURING, _SQUARES = slice(0, 2), 2, 3


class ProxyOptions(TypedDict, total=False):
    """The options of `proxy`."""

    max_strength: Annotated[
        float | None,
        Option(UNDER_ONE, "The largest strength of a proxy that passes.", is_limit=True),
    ]


class _ProxyStrength(Metric):
    name = "proxy_strength"
    description = Description(
        "proxy strength",
        "How well the features reveal the group: 0 is not at all, and 1 is fully.",
        among="held-out people",
        comparison="The features pick out {own} of {group} and {other} of the others, among people "
        "held out from the guess: a strength of {gap}",
    )
    reads = ("features",)
    options = (FeatureOptions, ProxyOptions)
    limit = "max_strength"
    needs_varied_features = True
    counterpart = Counterpart("the others", "everyone else")

    def estimate(self, sample: Sample) -> Figures:
        return _strengths(sample)


METRICS = (_ProxyStrength(),)


class _Guess(NamedTuple):
    """A way to guess: one or more codings of features, whose evidence adds up."""

    features: tuple[str, ...]
    codings: tuple[Indices, ...]


class _People(NamedTuple):
    """One entry for each group and combination of features. `cells` has a cell of each."""

    cells: Indices
    group: Indices
    people: Floats
    weight: Floats
    squares: Floats


def _people(sample: Sample) -> _People:
    """Merge and sort the cells by what they mean, so that no spelling can move the seeded draw."""
    cells, at, group = sample.cells, sample.members.cells, sample.members.group
    keys = {name: cells.feature(name).levels(at) for name in sample.columns.features}
    for place, name in enumerate(sample.columns.by):
        values = np.array([id_[place] or "" for id_ in sample.ids], dtype=object)
        keys[name] = np.unique(values, return_inverse=True)[1][group]
    combined = crossed([keys[name] for name in sorted(keys)]) if len(at) else at
    _, example, entry = np.unique(combined, return_index=True, return_inverse=True)
    amounts = cells.people, cells.weight, cells.squared_weight
    people, weight, squares = (np.bincount(entry, m[at]).astype(np.float64) for m in amounts)
    return _People(at[example], group[example], people, weight, squares)


def _splits(found: _People, groups: int) -> Splits:
    rng, everyone = np.random.default_rng(0), found.people.astype(np.int64)
    half = rng.binomial(everyone, 0.5)
    weight, squares = found.weight / found.people, found.squares / found.people
    train, test = [], []
    for learn in (half, everyone - half):
        first, held_out = rng.binomial(learn, 0.5), everyone - learn
        train += [weight * part for part in (first, learn - first, learn, learn)]
        test += [weight * (learn - first), weight * first, weight * held_out, squares * held_out]
    return Splits(found.group, groups, np.array(train), np.array(test))


def _strengths(sample: Sample) -> Figures:
    """Return each group's strength by the best guess, and the strength of every guess."""
    found, groups = _people(sample), sample.members.groups
    splits = _splits(found, groups)
    # By side, group, fold and split.
    tested = splits.tested.reshape(2, groups, 2, 4)
    flagged, merits = np.zeros_like(tested), np.full((groups, 2), -np.inf)
    chosen = np.zeros((groups, 2), np.intp)
    tried: list[tuple[str, ...]] = []
    listed: dict[tuple[str, ...], tuple[float, int]] = {}
    best, is_sampled = np.zeros(groups), np.zeros((groups, 2), np.bool_)
    for features, (codes, *others) in _guesses(sample, found):
        flags = splits.by_naive_bayes([codes, *others]) if others else splits.by_lookup(codes)
        flags = flags.reshape(tested.shape)
        scores = np.nan_to_num(np.subtract(*divide(flags, tested)))
        merit, held_out = scores[..., _CHOOSING].mean(axis=-1), scores[..., _MEASURING]
        wins = merit > merits + _MARGIN * (len(features) > 1) + _ROUNDING
        merits[wins], chosen[wins], flagged[:, wins] = merit[wins], len(tried), flags[:, wins]
        is_sampled = np.where(wins, bool(others) & splits.is_sampled[:, np.newaxis], is_sampled)
        tried.append(features)
        # A guess that is reliably wrong reveals the group too.
        best, strengths = np.maximum(best, abs(held_out).mean(axis=1)), held_out.mean(axis=1)
        strongest = float(strengths.max()), int(strengths.round(12).argmax())
        listed[features] = max(listed.get(features, strongest), strongest)
    sides = _rates(sample, found, flagged.sum(axis=2), tested.sum(axis=2))
    signed = np.subtract(*np.split(sides.value, 2))
    strength = np.maximum(signed, 0)
    # The two halves' errors are not independent, so the bounds credit only one half. Few people can
    # choose the wrong guess, so the bounds also reach as far as any other guess did.
    missed = np.concatenate([np.fmax(best - signed, 0), _SAMPLING_ERROR * is_sampled.any(axis=1)])
    sides = replace(sides, effective_size=sides.effective_size / 2, error=missed.astype(np.float64))
    own = sides.take(np.arange(groups))
    weight = np.where(np.isnan(strength), 0.0, own.total_weight)
    shown = replace(own, total=np.nan_to_num(strength) * weight, total_weight=weight)
    notes = [Note(About.SAMPLED_OTHERS)] if splits.is_sampled.any() else []
    if unpaired := sample.columns.features[_MOST_PAIRED:]:
        notes.append(Note(About.UNPAIRED_FEATURES, features=unpaired))
    figures = Figures(sides, shown, notes=notes)
    if np.isnan(strength).all():
        return figures
    worst = int(np.nanargmax(strength))
    return _with_guesses(sample, figures, listed, worst, tried[chosen[worst, 0]])


def _rates(sample: Sample, found: _People, flagged: Floats, tested: Floats) -> Estimates:
    """Return the share of each group that its guess flags, and then that of the others."""
    people = with_rest(np.bincount(found.group, found.people, flagged.shape[1]).astype(np.float64))
    hits = np.minimum(flagged, tested)
    sums = [
        part[..., at].ravel() for at in (_MEASURING, _SQUARES) for part in (hits, tested - hits)
    ]
    return sample.design.shares(np.column_stack([*sums, people]))


def _with_guesses(
    sample: Sample,
    figures: Figures,
    listed: dict[tuple[str, ...], tuple[float, int]],
    worst: int,
    used: tuple[str, ...],
) -> Figures:
    """Add the strength of each guess, and which one reveals the worst group."""
    ranked = sorted(listed.items(), key=lambda item: (-item[1][0], len(item[0])))
    singles = [item for item in ranked if len(item[0]) == 1]
    together = [item for item in ranked if len(item[0]) > 1][:_MOST_LISTED]
    rows = [
        {"features": list(names), "group": sample.named(group), "strength": max(strength, 0.0)}
        for names, (strength, group) in singles + together
    ]
    remarks = [Note(About.BEST_GUESS, group=sample.ids[worst], features=used)]
    if len(used) > 1:
        remarks.append(Note(About.STRONGEST_FEATURE, **rows[0]))
    return figures._replace(tables={"features": rows}, remarks=remarks)


def _guesses(sample: Sample, found: _People) -> Iterator[_Guess]:
    """Return the guesses to try, the simplest first."""
    at, people, coarse = found.cells, found.people, {}
    features = sample.columns.features
    for name in features if len(at) else ():
        feature = sample.cells.feature(name)
        # Numbers may be codes, such as postcodes, so they are tried as categories too.
        coarse[name] = levels = feature.levels(at)
        yield _Guess((name,), (levels,))
        if levels.max() >= _COARSE:
            values = feature.order(at)
            bands = [_banded(values, people, number) for number in (_COARSE, _FINE)]
            yield from (_Guess((name,), (codes,)) for codes in bands)
            # With few people at each level, a feature would only add noise to the others.
            if levels.max() > people.sum() / 50 or feature.numbers(at) is not None:
                coarse[name] = bands[0]
    for pair in itertools.combinations(list(coarse)[:_MOST_PAIRED], 2):
        yield _Guess(pair, (crossed([coarse[name] for name in pair]),))
    if len(coarse) > 1:
        yield _Guess(features, tuple(coarse.values()))
    if len(coarse) > 2:
        yield _Guess(features, (crossed(list(coarse.values())),))


def _banded(values: Floats, people: Floats, bands: int) -> Indices:
    """Cut numbers into bands with about equally many people. Missing ones have their own."""
    distinct, code = np.unique(values, return_inverse=True)
    sizes = np.bincount(code, people)
    band = ((np.cumsum(sizes) - sizes / 2) / sizes.sum() * bands).astype(np.intp)
    return np.where(np.isnan(distinct), bands, band)[code]

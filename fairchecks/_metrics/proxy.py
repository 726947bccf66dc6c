"""How well features reveal the group.

People are split in two by a seeded draw. One half chooses and trains a guess for each group, and
the other half measures it: the share of the group that it finds, less the share of the others that
it takes for the group. Then the halves swap. A guess that has learnt noise scores 0 on people
that it has not seen.

A cell is flagged as a group's where its levels are commoner in that group than among the others.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from fairchecks._limits import combined
from fairchecks._metrics.base import CLOPPER_PEARSON, Description, Metric
from fairchecks._notes import About, Note
from fairchecks._people import People
from fairchecks._stats.design import ShareSums
from fairchecks._stats.estimates import BINOMIAL, Distribution, Estimates, Findings, Margins
from fairchecks._util.arrays import Floats, Indices, distinct, divide, rest_of, sum_by

_FINE, _COARSE = 32, 6
_MOST_PAIRED = 40
_MOST_LISTED = 20
# A guess from more features must beat a simpler one by this much to be chosen.
_MARGIN = 0.01
_ROUNDING = 1e-12
_LEAST_SAMPLE = 4096
# Two standard errors of a share in the smallest people, at most.
_SAMPLING_ERROR = 1 / math.sqrt(_LEAST_SAMPLE)
# Each of the two folds has these splits: two that choose a guess within the half that learns, and
# one that measures it on the other half, by weights and by their squares.
_CHOOSING, _MEASURING, _SQUARES = slice(0, 2), 2, 3


class _ProxyStrength(Metric):
    name = "proxy_strength"
    description = Description(
        "proxy strength",
        "How well the features reveal the group: 0 is not at all, and 1 is fully.",
        among="held-out people",
    )
    reads = ("features",)
    method = CLOPPER_PEARSON
    options = ("max_strength", "features", "weight")
    limit_option = "max_strength"
    needs_varied_features = True

    def estimate(self, people: People) -> Estimates:
        return _strengths(people)


METRICS = (_ProxyStrength(),)


class _Guess(NamedTuple):
    """A way to guess: one or more codings of features, whose evidence adds up."""

    features: tuple[str, ...]
    codings: tuple[Indices, ...]


class _Profiles(NamedTuple):
    """Each group's combinations of features, with a cell of each and a count of its people."""

    cells: Indices
    group: Indices
    counts: Floats
    weight: Floats
    squares: Floats


def _profiles(people: People) -> _Profiles:
    """Merge and sort the cells by what they mean, so that no spelling can move the seeded draw."""
    cells, members, group = people.cells, people.members.cells, people.members.group
    keys = {name: cells.feature(name).levels(members) for name in people.columns.features}
    for place, name in enumerate(people.columns.by):
        values = np.array([id_[place] or "" for id_ in people.groups], dtype=object)
        keys[name] = np.unique(values, return_inverse=True)[1][group]
    combined = crossed([keys[name] for name in sorted(keys)]) if len(members) else members
    _, example, entry = np.unique(combined, return_index=True, return_inverse=True)
    amounts = cells.people, cells.weight, cells.squared_weight
    counts, weight, squares = (
        np.bincount(entry, amount[members]).astype(np.float64) for amount in amounts
    )
    return _Profiles(members[example], group[example], counts, weight, squares)


def _splits(profiles: _Profiles, groups: int) -> Splits:
    rng, everyone = np.random.default_rng(0), profiles.counts.astype(np.int64)
    half = rng.binomial(everyone, 0.5)
    weight, squares = profiles.weight / profiles.counts, profiles.squares / profiles.counts
    train, test = [], []
    for learn in (half, everyone - half):
        first, held_out = rng.binomial(learn, 0.5), everyone - learn
        train += [weight * part for part in (first, learn - first, learn, learn)]
        test += [weight * (learn - first), weight * first, weight * held_out, squares * held_out]
    return Splits(profiles.group, groups, np.array(train), np.array(test))


def _strengths(people: People) -> Estimates:
    """Return each group's strength by the best guess, and the strength of every guess."""
    profiles, groups = _profiles(people), people.members.groups
    splits = _splits(profiles, groups)
    # By side, group, fold and split.
    tested = splits.tested.reshape(2, groups, 2, 4)
    flagged, merits = np.zeros_like(tested), np.full((groups, 2), -np.inf)
    chosen = np.zeros((groups, 2), np.intp)
    tried: list[tuple[str, ...]] = []
    listed: dict[tuple[str, ...], tuple[float, int]] = {}
    best, is_sampled = np.zeros(groups), np.zeros((groups, 2), np.bool_)
    for features, (codes, *others) in _guesses(people, profiles):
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
    of_group, of_others = _flagged_shares(people, profiles, flagged.sum(axis=2), tested.sum(axis=2))
    strength = of_group.value - of_others.value
    # Few people can choose the wrong guess, so the bounds also reach as far as any other guess did.
    of_group = replace(of_group, error=np.fmax(best - strength, 0))
    of_others = replace(of_others, error=np.where(is_sampled.any(axis=1), _SAMPLING_ERROR, 0.0))
    notes = [Note(About.SAMPLED_OTHERS)] if splits.is_sampled.any() else []
    if unpaired := people.columns.features[_MOST_PAIRED:]:
        notes.append(Note(About.UNPAIRED_FEATURES, features=unpaired))
    findings = Findings(notes=notes)
    if not np.isnan(strength).all():
        worst = int(np.nanargmax(strength.clip(0)))
        used, rows = tried[chosen[worst, 0]], _table_of_guesses(people, listed)
        best_guess = Note(
            About.BEST_GUESS,
            group=people.groups[worst],
            features=used,
            own=float(of_group.value[worst]),
            others=float(of_others.value[worst]),
        )
        strongest_alone = [Note(About.STRONGEST_FEATURE, **rows[0])] if len(used) > 1 else []
        findings = Findings({"features": rows}, notes, [best_guess, *strongest_alone])
    weight = np.where(np.isnan(strength), 0.0, 1.0)
    return Estimates(
        _DifferenceOfShares(),
        total=np.nan_to_num(strength),
        total_weight=weight,
        people=of_group.people,
        effective_size=of_group.effective_size,
        error=np.zeros(groups),
        components=(of_group, of_others),
        findings=findings,
    )


class _DifferenceOfShares(Distribution):
    """The first of two components less the second."""

    def standard_error(self, estimates: Estimates) -> Floats:
        one, other = map(BINOMIAL.standard_error, estimates.components)
        return combined(one, other, None)

    def margins(self, estimates: Estimates, tail: float, growth: float) -> Margins:
        one, other = (share.margins(tail, growth) for share in estimates.components)
        down, up = combined(one.down, other.up, None), combined(one.up, other.down, None)
        return Margins(estimates.value, down, up)


def _flagged_shares(
    people: People, profiles: _Profiles, flagged: Floats, tested: Floats
) -> Iterator[Estimates]:
    """Return the share of each group that its guess flags, and then that of the others."""
    sizes = sum_by(profiles.group, profiles.counts, flagged.shape[1])
    for side, counts in enumerate([sizes, rest_of(sizes)]):
        hits = np.minimum(flagged[side], tested[side])
        misses = tested[side] - hits
        sums = ShareSums(
            successes=hits[:, _MEASURING],
            failures=misses[:, _MEASURING],
            success_squares=hits[:, _SQUARES],
            failure_squares=misses[:, _SQUARES],
            people=counts,
        )
        shares = people.design.shares(sums)
        # The two halves' errors are not independent, so the bounds credit only one half.
        yield replace(shares, effective_size=shares.effective_size / 2)


def _table_of_guesses(
    people: People, strongest: dict[tuple[str, ...], tuple[float, int]]
) -> list[dict[str, Any]]:
    """List each feature, and the best few sets of them, with the group that it reveals most."""
    ranked = sorted(strongest.items(), key=lambda item: (-item[1][0], len(item[0])))
    singles = [item for item in ranked if len(item[0]) == 1]
    together = [item for item in ranked if len(item[0]) > 1][:_MOST_LISTED]
    return [
        {"features": list(names), "group": people.named(group), "strength": max(strength, 0.0)}
        for names, (strength, group) in singles + together
    ]


def _guesses(people: People, profiles: _Profiles) -> Iterator[_Guess]:
    """Return the guesses to try, the simplest first."""
    members, counts, coarse = profiles.cells, profiles.counts, {}
    features = people.columns.features
    for name in features if len(members) else ():
        feature = people.cells.feature(name)
        # Numbers may be codes, such as postcodes, so they are tried as categories too.
        coarse[name] = levels = feature.levels(members)
        yield _Guess((name,), (levels,))
        if levels.max() >= _COARSE:
            values = feature.order(members)
            bands = [_banded(values, counts, number) for number in (_COARSE, _FINE)]
            yield from (_Guess((name,), (codes,)) for codes in bands)
            # With few people at each level, a feature would only add noise to the others.
            if levels.max() > counts.sum() / 50 or feature.numbers(members) is not None:
                coarse[name] = bands[0]
    for pair in itertools.combinations(list(coarse)[:_MOST_PAIRED], 2):
        yield _Guess(pair, (crossed([coarse[name] for name in pair]),))
    if len(coarse) > 1:
        yield _Guess(features, tuple(coarse.values()))
    if len(coarse) > 2:
        yield _Guess(features, (crossed(list(coarse.values())),))


def _banded(values: Floats, counts: Floats, bands: int) -> Indices:
    """Cut numbers into bands with about equally many people. Missing ones have their own."""
    distinct, code = np.unique(values, return_inverse=True)
    sizes = np.bincount(code, counts)
    band = ((np.cumsum(sizes) - sizes / 2) / sizes.sum() * bands).astype(np.intp)
    return np.where(np.isnan(distinct), bands, band)[code]


_LEAST_EVIDENCE = 1e-9
# Naive Bayes can flag anyone, so each group costs a pass over everyone. With more groups than this,
# a small one is tested on a sample of the others, which keeps the total work linear.
_WHOLE_GROUPS = 32


def _totals(codes: Indices, amounts: Floats, size: int) -> Floats:
    """Sum each row of amounts by code, into a column."""
    return np.column_stack([np.bincount(codes, amount, size) for amount in amounts]).astype(
        np.float64
    )


def crossed(codings: Sequence[Indices]) -> Indices:
    """Return each combination of levels a code."""
    combined = codings[0]
    for codes in codings[1:]:
        combined = combined * (codes.max() + 1) + codes
        if combined.max() > len(combined):
            combined = np.unique(combined, return_inverse=True)[1]
    return combined


class Splits:
    """Several splits of the cells, each into weights to train on and weights to test on.

    The methods give the test weight that is flagged, by side (the group, then the others), group
    and split.
    """

    def __init__(self, group: Indices, groups: int, train: Floats, test: Floats) -> None:
        self._group, self._groups, self._train, self._test = group, groups, train, test
        self._trained, self.tested = (self._sides(counts) for counts in (train, test))
        self._smoothing = divide(np.ones(1), _totals(group, (train > 0).astype(np.float64), groups))
        self.is_sampled = np.zeros(groups, np.bool_)

    def _sides(self, amounts: Floats) -> Floats:
        inside = _totals(self._group, amounts, self._groups)
        return np.array([inside, rest_of(inside)])

    def _evidence(self, of_group: Floats, everyone: Floats, group: Indices | int) -> Floats:
        """Return the log of a likelihood ratio. It is NaN where a side has nobody to learn from."""
        inside, outside = self._trained[:, group]
        smoothing, others = self._smoothing[group], np.maximum(everyone - of_group, 0)
        shares = divide(of_group, inside), np.where(outside > 0, divide(others, outside), np.nan)
        return np.log(divide(shares[0] + smoothing, shares[1] + smoothing))

    def by_lookup(self, codes: Indices) -> Floats:
        """Guess from one coding. Only a level that the group has can be flagged."""
        levels = int(codes.max()) + 1
        pairs, pair_of = distinct(self._group * levels + codes)
        group, level = np.divmod(pairs, levels)
        trained, tested = (
            _totals(pair_of, counts, len(pairs)) for counts in (self._train, self._test)
        )
        everyone = _totals(level, trained.T, levels)[level]
        flags = self._evidence(trained, everyone, group) > _LEAST_EVIDENCE
        others = np.maximum(_totals(level, tested.T, levels)[level] - tested, 0)
        return np.array(
            [_totals(group, (side * flags).T, self._groups) for side in (tested, others)]
        )

    def by_naive_bayes(self, codings: Sequence[Indices]) -> Floats:
        """Guess from several codings, whose evidence adds up."""
        _, example, point_of = np.unique(crossed(codings), return_index=True, return_inverse=True)
        trained = [_totals(codes, self._train, int(codes.max()) + 1) for codes in codings]
        tested = _totals(point_of, self._test, len(example))
        sampler, flagged = _Sampler(tested.sum(axis=1)), np.zeros_like(self.tested)
        order = np.argsort(self._group, kind="stable")
        ends = np.bincount(self._group, minlength=self._groups).cumsum()
        for group, group_entries in enumerate(np.split(order, ends[:-1])):
            size = _WHOLE_GROUPS * max(len(group_entries), len(order) // self._groups + 1)
            points, factors = sampler.take(max(size, _LEAST_SAMPLE))
            cells = np.concatenate([group_entries, example[points]])
            evidence = sum(
                self._evidence(
                    _totals(codes[group_entries], self._train[:, group_entries], len(all_)),
                    all_,
                    group,
                )[codes[cells]]
                for codes, all_ in zip(codings, trained, strict=True)
            )
            inside, outside = np.split(evidence > _LEAST_EVIDENCE, [len(group_entries)])
            flagged[0, group] = (self._test[:, group_entries].T * inside).sum(axis=0)
            place = points.searchsorted(point_of[group_entries]).clip(max=len(points) - 1)
            mine = self._test[:, group_entries] * (points[place] == point_of[group_entries])
            others = np.maximum(tested[points] - _totals(place, mine, len(points)), 0) * factors
            share = np.nan_to_num(divide((others * outside).sum(axis=0), others.sum(axis=0)))
            flagged[1, group] = share * self.tested[1, group]
            self.is_sampled[group] = len(points) < len(example)
        return flagged


class _Sampler:
    """Draws points with probabilities in proportion to their weights, from a fixed seed."""

    def __init__(self, weights: Floats) -> None:
        self._weights = weights

    @cached_property
    def _draws(self) -> Indices:
        probabilities, size = self._weights / self._weights.sum(), len(self._weights)
        return np.random.default_rng(0).choice(size, size, p=probabilities)

    def take(self, size: int) -> tuple[Indices, Floats]:
        """Return points in order, with a column of factors under which they stand for all."""
        if size >= len(self._weights) or not self._weights.any():
            return np.arange(len(self._weights)), np.ones((1, 1))
        points, times = np.unique(self._draws[:size], return_counts=True)
        return points, (times / self._weights[points])[:, np.newaxis]

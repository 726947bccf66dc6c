"""Classifiers that guess the group from coded features: one for each group, against the rest.

A cell is flagged as a group's where its levels are commoner in that group than among the others.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from fairchecks._util.arrays import Floats, Indices, distinct, divide, rest_of

_LEAST_EVIDENCE = 1e-9
# Naive Bayes can flag anyone, so each group costs a pass over everyone. With more groups than this,
# a small one is tested on a sample of the others, which keeps the total work linear.
_WHOLE_GROUPS, LEAST_SAMPLE = 32, 4096


def _totals(codes: Indices, amounts: Floats, size: int) -> Floats:
    """Sum each row of amounts by code, into a column."""
    return np.column_stack([np.bincount(codes, amount, size) for amount in amounts]).astype(
        np.float64
    )


def crossed(codings: Sequence[Indices]) -> Indices:
    """Return each combination of levels a code."""
    found = codings[0]
    for codes in codings[1:]:
        found = found * (codes.max() + 1) + codes
        if found.max() > len(found):
            found = np.unique(found, return_inverse=True)[1]
    return found


class Splits:
    """Several splits of the cells, each into weights to train on and weights to test on.

    The methods give the test weight that is flagged, by side (the group, then the others), group
    and split.
    """

    def __init__(self, group: Indices, groups: int, train: Floats, test: Floats) -> None:
        self._group, self._groups, self._train, self._test = group, groups, train, test
        self._trained, self.tested = (self._sides(each) for each in (train, test))
        self._smoothing = divide(np.ones(1), _totals(group, (train > 0).astype(np.float64), groups))
        self.is_sampled = np.zeros(groups, np.bool_)

    def _sides(self, amounts: Floats) -> Floats:
        inside = _totals(self._group, amounts, self._groups)
        return np.array([inside, rest_of(inside)])

    def _evidence(self, own: Floats, everyone: Floats, group: Indices | int) -> Floats:
        """Return the log of a likelihood ratio. It is NaN where a side has nobody to learn from."""
        inside, outside = self._trained[:, group]
        smoothing, others = self._smoothing[group], np.maximum(everyone - own, 0)
        shares = divide(own, inside), np.where(outside > 0, divide(others, outside), np.nan)
        return np.log(divide(shares[0] + smoothing, shares[1] + smoothing))

    def by_lookup(self, codes: Indices) -> Floats:
        """Guess from one coding. Only a level that the group has can be flagged."""
        levels = int(codes.max()) + 1
        pairs, pair_of = distinct(self._group * levels + codes)
        group, level = np.divmod(pairs, levels)
        trained, tested = (_totals(pair_of, each, len(pairs)) for each in (self._train, self._test))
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
        for group, own in enumerate(np.split(order, ends[:-1])):
            size = _WHOLE_GROUPS * max(len(own), len(order) // self._groups + 1)
            points, factors = sampler.take(max(size, LEAST_SAMPLE))
            cells = np.concatenate([own, example[points]])
            evidence = sum(
                self._evidence(_totals(codes[own], self._train[:, own], len(all_)), all_, group)[
                    codes[cells]
                ]
                for codes, all_ in zip(codings, trained, strict=True)
            )
            inside, outside = np.split(evidence > _LEAST_EVIDENCE, [len(own)])
            flagged[0, group] = (self._test[:, own].T * inside).sum(axis=0)
            place = points.searchsorted(point_of[own]).clip(max=len(points) - 1)
            mine = self._test[:, own] * (points[place] == point_of[own])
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

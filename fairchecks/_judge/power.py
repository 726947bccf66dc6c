"""How many times its rows a check needs for a verdict: a power calculation.

Write a comparison as `theta * high - low - delta`, which is above 0 where it breaks the limit.
With g times the rows it is decided once its distance from 0 exceeds (margin + noise) / sqrt(g).
The margin is the gate's own, and the noise is drawn in seeded trials. So each trial needs some g,
and the power is the share of trials that a given g serves.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fairchecks._judge.gaps import Gaps
from fairchecks._judge.over_time.baseline import Comparison
from fairchecks._judge.over_time.worsening import Change
from fairchecks._judge.verdict import Judgement
from fairchecks._records import Verdict
from fairchecks._stats.estimates import UNBOUNDED, Estimates
from fairchecks._stats.gaps import combined
from fairchecks._util.arrays import Floats, Indices, has_any

POWER = 0.8
_TRIALS, _MANY = 512, 1000
# Caps on the two errors and the margin of a comparison. An endless margin outweighs any noise.
_LARGEST = np.array([[1e12], [1e12], [1e15]])
# The search is nearly linear, so once its slope is known, it need not try a last step that is near.
_MOST_GROWTH, _TRIES, _CLOSE, _NEAR = 1e6, 20, 0.03, 0.4

# From a guess at the growth, to the root of the growth that each trial needs.
Trials = Callable[[float], Floats]


@dataclass(frozen=True)
class Outlook:
    """What more rows would do for a check.

    Attributes:
        judgement: How its figures stand to its tolerance.
        baseline: How they compare with its baseline's.
        power: The chance with which the verdict should come.
    """

    judgement: Judgement
    baseline: Comparison | None
    power: float = POWER

    @cached_property
    def _gaps(self) -> list[Gaps]:
        segments = self.judgement.segments if self.judgement.rule.has_tolerance else []
        return [gaps for segment in segments for gaps in segment.gaps]

    @cached_property
    def _changes(self) -> list[Change]:
        return [change for change, _ in self.baseline.changes] if self.baseline else []

    @cached_property
    def verdict(self) -> Verdict:
        """The verdict that enough rows would give, if the observed figures are the true ones."""
        allowed = self.judgement.rule.max_worsening or 0
        is_worse = any(change.growth > allowed for change in self._changes)
        return "fail" if is_worse or any(has_any(g.outside) for g in self._gaps) else "pass"

    @cached_property
    def growth(self) -> float | None:
        """How many times the rows that verdict takes, or None if no number is likely to do."""
        return _solve(self._trials(to_pass=self.verdict == "pass", is_even=False), self.power)

    @property
    def can_be_even(self) -> bool:
        """Whether it has a best case: groups that are alike, and nothing worse than before."""
        rule = self.judgement.rule
        return not self._gaps or not (rule.is_level or rule.metric.counterpart)

    @property
    def is_uneven(self) -> bool:
        """Whether the table rules that case out."""
        has_gap = any(has_any(g.least.gap > g.scale.none) for g in self._gaps)
        return has_gap or any(change.lower > 0 for change in self._changes)

    @cached_property
    def growth_if_even(self) -> float | None:
        """How many times the rows a pass takes in that case."""
        return _solve(self._even, self.power) if self.can_be_even else None

    def chance_if_even(self, growth: float) -> float:
        """Return the chance of a pass in that case."""
        return float((self._even(growth) <= math.sqrt(growth)).mean())

    @cached_property
    def _even(self) -> Trials:
        return lru_cache(self._trials(to_pass=True, is_even=True))

    def _trials(self, *, to_pass: bool, is_even: bool) -> Trials:
        each: list[Trials] = [
            _Comparisons(gaps, _evened(gaps.known) if is_even else gaps.known, to_pass)
            for gaps in self._gaps
            if to_pass or has_any(gaps.outside)
        ]
        if self._changes:
            each.append(partial(_of_changes, self.judgement, self._changes, to_pass, is_even))
        combine = np.maximum if to_pass else np.minimum

        def trials(growth: float) -> Floats:
            found = np.full(_TRIALS, -np.inf if to_pass else np.inf)
            for at, own in enumerate(each):  # shifted, so that each has noise of its own
                found = combine(found, own(growth).take(np.arange(at, at + _TRIALS), mode="wrap"))
            return found

        return trials


def _evened(sides: Estimates) -> Estimates:
    pooled = sides.total.sum() / sides.total_weight.sum()
    return replace(sides, total=pooled * sides.total_weight, exact=False)


@lru_cache(8)
def _normal(rows: int, seed: int = 0) -> Floats:
    """Return seeded normal draws, with a column for each trial."""
    from scipy.special import ndtri  # SciPy is slow to import

    # The worst of many comparisons varies little, so it takes few trials.
    trials, rng = min(max(_TRIALS**2 // max(rows, 1), 32), _TRIALS), np.random.default_rng(seed)
    slices = rng.permuted(np.tile(np.arange(trials), (rows, 1)), axis=1)
    return np.ascontiguousarray(ndtri((slices + rng.random(slices.shape)) / trials), np.float64)


class _Comparisons:
    """The trials of one contrast."""

    def __init__(self, gaps: Gaps, sides: Estimates, to_pass: bool) -> None:
        self._sides, self._to_pass = sides, to_pass
        self._tail = gaps.pass_tail if to_pass else gaps.failure_tail
        self._theta, self._delta = gaps.linear_limit
        high, low = (gaps.defined.searchsorted(side) for side in gaps.compared[1:3])
        count = len(sides) * (len(sides) - 1) if gaps.contrast.any_pair else len(high)
        if gaps.contrast.any_pair and count <= _MANY:
            high, low = np.nonzero(~np.eye(len(sides), dtype=np.bool_))
        self._pairs = None if gaps.contrast.any_pair and count > _MANY else (high, low)
        draws = _normal(len(sides))
        if correlations := sides.correlations(self._tail):
            loadings = correlations.loadings
            own = np.sqrt(np.maximum(1 - (loadings**2).sum(axis=1), 0))
            shared = _normal(loadings.shape[1], 1)[:, : draws.shape[1]]
            draws = own[:, np.newaxis] * draws + loadings @ shared
        self._draws = draws.astype(np.float32)  # which halves the time
        self._error = np.fmin(sides.distribution.standard_error(sides), UNBOUNDED)
        self._value = sides.distribution.expected(sides, math.inf)

    def __call__(self, growth: float) -> Floats:
        _, down, up = self._sides.margins(self._tail, growth)
        of_high, of_low, sign = (up, down, 1) if self._to_pass else (down, up, -1)
        root, theta, value = math.sqrt(growth), self._theta, self._value
        high, low = self._pairs or _extremes(
            value, value + self._draws.T * (self._error / root), sign * of_high, sign * of_low
        )
        room = -sign * (theta * value[high] - value[low] - self._delta)
        if self._to_pass and has_any(room <= 1e-12):
            return np.array([np.inf])
        high, low, room = high[room > 0], low[room > 0], room[room > 0]
        correlations = self._sides.correlations(self._tail, growth)
        r = correlations and correlations.between(high, low)
        bias = self._sides.distribution.expected(self._sides, growth) - value
        margin = root * (combined(theta * of_high[high], of_low[low], r) + sign * bias[high])
        terms = np.array([theta * self._error[high], self._error[low], margin]) / room
        of_high, of_low, margin = np.fmin(terms, _LARGEST).astype(np.float32)[..., np.newaxis]
        needs, other = self._draws[high], self._draws[low]
        needs *= of_high
        other *= of_low
        needs -= other
        needs += margin
        return _worst(needs, self._to_pass)


def _extremes(
    value: Floats, drawn: Floats, above: Floats, below: Floats
) -> tuple[Indices, Indices]:
    """Of many groups, choose the widest pair and the pair that decides each trial."""
    # MOVER gives each of two equal margins 0.71 of its length.
    high, low = (drawn + 0.71 * above).argmax(axis=1), (drawn - 0.71 * below).argmin(axis=1)
    high, low = np.append(high, value.argmax()), np.append(low, value.argmin())
    return high, np.where(high == low, (low + 1) % len(value), low)


def _worst(needs: NDArray[Any], to_pass: bool) -> Floats:
    """A pass takes every comparison, and a failure any one."""
    return needs.max(axis=0, initial=0) if to_pass else needs.min(axis=0, initial=np.inf)  # type: ignore[no-any-return]


def _of_changes(
    judgement: Judgement, changes: Sequence[Change], to_pass: bool, is_even: bool, growth: float
) -> Floats:
    """An earlier report's part in a margin stays, however many rows there are today."""
    from scipy.special import ndtri  # SciPy is slow to import

    gaps, allowed = judgement.worst.gaps[0], judgement.rule.max_worsening or 0
    change, width, fixed, imaginary = np.array(
        [(c.growth, c.upper - c.lower, *c.variance_shares) for c in changes]
    ).T
    quantiles = -ndtri([gaps.failure_tail, gaps.pass_tail])
    error = np.fmin(width, UNBOUNDED) / quantiles.sum()
    room = (allowed - (np.minimum(change, 0) if is_even else change)) * (1 if to_pass else -1)
    if to_pass and has_any(room <= 1e-12):
        return np.array([np.inf])
    error, fixed, imaginary, room = (each[room > 0] for each in (error, fixed, imaginary, room))
    own = 1 - fixed - imaginary
    margin = quantiles[int(to_pass)] * np.sqrt(own + fixed * growth + imaginary / growth)
    needs = _normal(len(room)).T * np.sqrt(own) + margin
    return _worst((needs * error / room).T, to_pass)


def _solve(trials: Trials, power: float) -> float | None:
    """Find the growth that the trials ask for when it is their guess, by secants on a log scale."""
    low, high = -math.log(_MOST_GROWTH), math.log(_MOST_GROWTH)
    guess, slope, before = 0.0, -1.0, None
    for _ in range(_TRIES):
        found = trials(math.exp(guess))
        at = min(int(power * len(found)), len(found) - 1)
        if not (root := float(np.partition(found, at)[at])) < math.inf:
            return None
        excess = 2 * math.log(max(root, 1e-9)) - guess
        low, high = (guess, high) if excess > 0 else (low, guess)
        if before:
            slope = min((excess - before[1]) / (guess - before[0]), -1e-3)
        step = -excess / slope
        if abs(step) < (_NEAR if before and slope < -0.5 else _CLOSE):
            return math.exp(guess + step)
        before = guess, excess
        if high - low < _CLOSE:
            break
        guess = guess + step if low < guess + step < high else (low + high) / 2
    return math.exp(high) if high < math.log(_MOST_GROWTH) else None

"""How far a group's true value may lie from the observed one."""

from __future__ import annotations

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Indices = NDArray[np.intp]
Flags = NDArray[np.bool_]

# The arm of a mean about which nothing is known. Its square still fits a float.
UNBOUNDED = 1e100
_MANY = 500


class Arms(NamedTuple):
    """Observed values, with the distances down and up to their one-sided confidence limits."""

    value: Floats
    down: Floats
    up: Floats

    def take(self, index: Indices) -> Arms:
        """Pick some of the groups."""
        return Arms(self.value[index], self.down[index], self.up[index])


def has_any(flags: Flags) -> bool:
    """Whether any flag is set. On a few groups, `flags.any()` takes several times as long."""
    return bool(np.count_nonzero(flags))


def largest(values: Floats) -> float:
    """Give what `values.max()` gives, in less time likewise."""
    return float(values[values.argmax()])


def divide(top: Floats, bottom: Floats) -> Floats:
    """Divide, with NaN for 0/0 and no warning."""
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        return top / bottom


def _least_shares(counts: Floats, tail: float) -> Floats:
    """Give Clopper and Pearson's lower limits for a row of successes and a row of failures."""
    from scipy.special import betaincinv  # SciPy is slow to import

    # A limit that could not be computed must widen the bounds, never narrow them.
    return np.fmax(betaincinv(counts, counts[::-1] + 1.0, tail), 0.0)


@dataclass(frozen=True)
class Estimates:
    """One figure for each of some groups, with what is needed to bound it.

    Attributes:
        law: How it is bounded. `f1` is 2s / (1 + s) of a share s.
        total: The estimate times `mass`: the successes of a share, or the sum of a mean.
        mass: The weight of the people behind it. Where this is 0, the figure is undefined.
        people: Their number.
        trials: The number of independent trials that they are worth.
        error: For a share, a further allowance, as for binning. Otherwise its standard error.
        exact: Whether `total` and `mass` are counts of people.
        bins: The number of bins of a calibration error.
        span: The least and the greatest value that is possible.
    """

    law: Literal["share", "f1", "mean", "calibration"]
    total: Floats
    mass: Floats
    people: Floats
    trials: Floats
    error: Floats
    exact: bool = False
    bins: int = 0
    span: tuple[float, float] = (0.0, 1.0)

    @classmethod
    def of_shares(cls, sums: Floats, *, weighted: bool, doubled: bool = False) -> Estimates:
        """Take rows of: weight of successes, of failures, the two sums of squares, and people.

        Kish's effective size alone is too large where rare successes carry heavy weights, so the
        size that matches the share's own variance is used where that is smaller.
        """
        hits, misses, people = sums[:, 0], sums[:, 1], sums[:, 4]
        mass = trials = hits + misses
        if weighted:
            hit_squares, miss_squares = sums[:, 2], sums[:, 3]
            share, rest = divide(hits, mass), divide(misses, mass)
            of_hits, of_misses = (
                divide(divide(s, mass), mass) for s in (hit_squares, miss_squares)
            )
            matched = divide(share * rest, rest**2 * of_hits + share**2 * of_misses)
            trials = np.fmin(divide(np.ones_like(mass), of_hits + of_misses), matched)
        law: Literal["f1", "share"] = "f1" if doubled else "share"
        return cls(law, hits, mass, people, trials, np.zeros(len(mass)), exact=not weighted)

    def _arrays(self) -> dict[str, Floats]:
        return {name: vars(self)[name] for name in ("total", "mass", "people", "trials", "error")}

    def take(self, index: Indices) -> Estimates:
        """Pick some of the groups."""
        return replace(self, **{name: array[index] for name, array in self._arrays().items()})  # type: ignore[arg-type]

    @staticmethod
    def join(parts: Sequence[Estimates]) -> Estimates:
        """Put estimates of one law in a row."""
        arrays = [part._arrays() for part in parts]
        joined = {name: np.concatenate([each[name] for each in arrays]) for name in arrays[0]}
        return replace(parts[0], exact=all(part.exact for part in parts), **joined)  # type: ignore[arg-type]

    @cached_property
    def numerator(self) -> Floats:
        """The numerators of the figures."""
        return 2 * self.total if self.law == "f1" else self.total

    @cached_property
    def denominator(self) -> Floats:
        """The denominators of the figures."""
        return self.total + self.mass if self.law == "f1" else self.mass

    @cached_property
    def value(self) -> Floats:
        """The figures, with NaN where they are undefined."""
        return divide(self.numerator, self.denominator)

    def fraction(self, group: int) -> Fraction:
        """Give one figure with no rounding."""
        (a, b), (c, d) = (
            float(part[group]).as_integer_ratio() for part in (self.numerator, self.denominator)
        )
        return Fraction(a * d, b * c)

    @cached_property
    def _shares(self) -> Floats:
        """A row of the shares of successes, and a row of the shares of failures."""
        share = self.value if self.law == "share" else divide(self.total, self.mass)
        share = share if self.exact else share.clip(0, 1)
        return np.array([share, 1.0 - share])

    @cached_property
    def _distinct(self) -> tuple[Indices, Indices]:
        """One group for each share and size that occur, and each group's place among them."""
        pairs = np.column_stack([self._shares[0], self.trials]).view(np.complex128).ravel()
        return np.unique(pairs, return_index=True, return_inverse=True, equal_nan=False)[1:]

    def _limits(self, trials: Floats, tail: float) -> Floats:
        """Each limit takes microseconds, so many groups share equal ones, and use every core."""
        counts = self._shares * trials
        if len(trials) <= _MANY:
            return _least_shares(counts, tail)
        examples, place = self._distinct
        parts = np.array_split(examples, min(os.cpu_count() or 1, len(examples) // _MANY + 1))
        with ThreadPoolExecutor(len(parts)) as pool:
            limits = pool.map(lambda part: _least_shares(counts[:, part], tail), parts)
            return np.hstack(list(limits))[:, place]

    def arms(self, tail: float, growth: float = 1.0) -> Arms:
        """Give the arms at a tail probability, as they would be with `growth` times the people."""
        from scipy import special  # SciPy is slow to import

        value = self.value
        trials = self.trials if growth == 1 else self.trials * growth
        if self.law == "share":
            arms = self._shares - self._limits(trials, tail) + self.error
            arms = np.minimum(np.maximum(arms, 0.0), self._shares)
            return Arms(value, arms[0], arms[1])
        if self.law == "calibration":
            # Any of the 2^bins patterns of signs can inflate the error, and none can deflate it.
            down = -special.ndtri_exp(np.log(tail) - self.bins * np.log(2))
            spread = self.error / np.sqrt(growth)
            low, high = value - down * spread, value - special.ndtri(tail) * spread
        elif self.law == "mean":
            arm = -special.stdtrit(trials - 1, tail) * self.error / np.sqrt(growth)
            arm = np.fmin(np.where(self.people > 1, arm, np.nan), UNBOUNDED)
            least, most = self.span
            return Arms(value, np.clip(value - least, 0, arm), np.clip(most - value, 0, arm))
        else:  # f1
            limits = self._limits(trials, tail)
            low, high = limits[0] - self.error, 1 - limits[1] + self.error
            low, high = 2 * low / (1 + low), 2 * high / (1 + high)
        low, high = (
            np.minimum(np.maximum(low, 0.0), value),
            np.minimum(np.maximum(high, value), 1.0),
        )
        return Arms(value, value - low, high - value)

"""How far a group's true rate may lie from the observed one."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Indices = NDArray[np.intp]


class Arms(NamedTuple):
    """Observed values, with the distances down and up to their one-sided confidence limits."""

    value: Floats
    down: Floats
    up: Floats

    def take(self, index: Indices) -> Arms:
        """Pick some of the groups."""
        return Arms(self.value[index], self.down[index], self.up[index])


@dataclass(frozen=True)
class Proportions:
    """Shares of successes, each with the number of independent trials that it is worth.

    Attributes:
        share: The observed shares.
        trials: The sample sizes, or effective sizes under weights.
        doubled: Whether the value is 2s / (1 + s) of the share s, as F1 is.
    """

    share: Floats
    trials: Floats
    doubled: bool = False

    @classmethod
    def weighted(
        cls, hits: Floats, misses: Floats, squares: tuple[Floats, Floats], *, doubled: bool = False
    ) -> Self:
        """Take the weights of successes and failures, and the sums of their squares.

        Kish's effective size alone is too large where rare successes carry heavy weights, so the
        size that matches the share's own variance is used where that is smaller.
        """
        total = hits + misses
        share, rest = hits / total, misses / total
        of_hits, of_misses = (square / total / total for square in squares)
        variance = rest**2 * of_hits + share**2 * of_misses
        matched = np.divide(
            share * rest, variance, out=np.full_like(share, np.inf), where=variance > 0
        )
        return cls(share, np.minimum(1 / (of_hits + of_misses), matched), doubled)

    @property
    def value(self) -> Floats:
        """The observed values."""
        return self._scaled(self.share)

    def arms(self, tail: float, growth: float = 1.0) -> Arms:
        """Give Clopper-Pearson arms at a tail probability, with `growth` times the trials."""
        from scipy.special import betaincinv  # SciPy is slow to import

        hits = self.share * self.trials * growth
        misses = (1 - self.share) * self.trials * growth
        low = np.where(hits > 0, betaincinv(hits, misses + 1, tail), 0.0)
        high = np.where(misses > 0, 1 - betaincinv(misses, hits + 1, tail), 1.0)
        # A limit that could not be computed must widen the bounds, never narrow them.
        low = self._scaled(np.fmin(np.nan_to_num(low, nan=0.0), self.share))
        high = self._scaled(np.fmax(np.nan_to_num(high, nan=1.0), self.share))
        value = self.value
        return Arms(value, value - low, high - value)

    def _scaled(self, share: Floats) -> Floats:
        return 2 * share / (1 + share) if self.doubled else share

"""The three kinds of limit: on a difference, on a ratio, and on each group's own level.

Each turns the figures of a comparison's `high` and `low` side into a gap, on a scale where larger
is always worse. So a ratio's gap is -(low / high), and a floor's is minus the figure. `high` and
`low` are roles, and either may hold the larger figure. A level has the group itself on both sides.

Bounds on differences and ratios come from the method of variance estimates recovery (MOVER).
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from decimal import Decimal
from fractions import Fraction
from typing import ClassVar

import numpy as np

from fairchecks._stats.estimates import UNBOUNDED, Margins
from fairchecks._util.arrays import Floats, divide

# The threshold of a check that limits only the worsening of its gaps. No gap or bound reaches it.
_NO_THRESHOLD = 1e300


def as_written(number: float) -> Fraction:
    """Return the decimal that the user wrote, not the float that is nearest to it."""
    return Fraction(Decimal(repr(number)))


def combined(one: Floats, other: Floats, correlation: Floats | None) -> Floats:
    """Combine two margins. Their squares fit a float, so this need not be the slower `hypot`."""
    squares = one * one + other * other
    if correlation is None:
        return np.sqrt(squares)
    return np.sqrt(np.maximum(squares - 2 * correlation * one * other, 0))


@dataclass(frozen=True)
class Limit(ABC):
    """What a check's gaps may be.

    Attributes:
        option: The option that sets it, such as `min_ratio`.
        value: Its value, or None where the check has only `max_worsening`.
    """

    option: str
    value: float | None

    # The gap between two equal figures.
    no_gap: ClassVar[float] = 0.0
    is_ratio: ClassVar[bool] = False
    is_level: ClassVar[bool] = False

    @staticmethod
    def of(option: str, value: float | None) -> Limit:
        """Return the limit that an option sets."""
        return _KINDS[option](option, value)

    def at(self, value: float | None) -> Limit:
        """Return the same kind of limit, with another value."""
        return replace(self, value=value)

    @property
    def is_set(self) -> bool:
        """Whether the gap itself has a limit, and not only its worsening."""
        return self.value is not None

    @property
    def given_value(self) -> float:
        """The value of a limit that is known to have one."""
        assert self.value is not None
        return self.value

    @property
    def is_floor(self) -> bool:
        """Whether it is a minimum, as `min_ratio` and `min_value` are, and not a maximum."""
        return self.option.startswith("min_")

    @property
    def threshold(self) -> float:
        """The largest gap that passes."""
        if self.value is None:
            return _NO_THRESHOLD
        return -self.value if self.is_floor else self.value

    def allows(self, figure: float) -> bool:
        """Whether a figure, as a report shows it, meets the limit."""
        return (-figure if self.is_floor else figure) <= self.threshold

    @abstractmethod
    def gap(self, high: Floats, low: Floats) -> Floats:
        """Return the observed gaps. A ratio of 0 to 0 is NaN."""

    @abstractmethod
    def lower_bound(self, high: Margins, low: Margins, correlation: Floats | None) -> Floats:
        """Return the confidence bounds that can prove a failure."""

    @abstractmethod
    def upper_bound(self, high: Margins, low: Margins, correlation: Floats | None) -> Floats:
        """Return the confidence bounds that can prove a pass."""

    @abstractmethod
    def least_allowed(self, high: Fraction) -> Fraction:
        """Return the lowest figure that is within the limit of a higher one."""

    @abstractmethod
    def most_allowed(self, low: Fraction) -> Fraction:
        """Return the highest figure that is within the limit of a lower one."""

    def is_broken_by(self, high: Fraction, low: Fraction) -> bool:
        """Judge one comparison with no rounding."""
        return low < self.least_allowed(high)

    @property
    @abstractmethod
    def linear_form(self) -> tuple[float, float, float]:
        """The a, b and c for which a comparison breaks the limit where a * high - b * low > c."""

    @abstractmethod
    def shown(self, gap: float, span: tuple[float, float]) -> float | None:
        """Return a gap or a bound as users see it, or None if it is undefined or unbounded.

        `span` holds the least and the greatest value of the metric.
        """


class Difference(Limit):
    """No two figures may lie further apart than this."""

    def gap(self, high: Floats, low: Floats) -> Floats:
        return high - low

    def lower_bound(self, high: Margins, low: Margins, correlation: Floats | None) -> Floats:
        return high.value - low.value - combined(high.down, low.up, correlation)

    def upper_bound(self, high: Margins, low: Margins, correlation: Floats | None) -> Floats:
        return high.value - low.value + combined(high.up, low.down, correlation)

    def least_allowed(self, high: Fraction) -> Fraction:
        return high - as_written(self.threshold)

    def most_allowed(self, low: Fraction) -> Fraction:
        return low + as_written(self.threshold)

    @property
    def linear_form(self) -> tuple[float, float, float]:
        return 1.0, 1.0, self.threshold

    def shown(self, gap: float, span: tuple[float, float]) -> float | None:
        return _if_bounded(min(max(gap, 0.0), span[1] - span[0]))


class Ratio(Limit):
    """The lower of two figures must be at least this share of the higher."""

    no_gap = -1.0
    is_ratio = True

    def gap(self, high: Floats, low: Floats) -> Floats:
        return -divide(low, high)

    def lower_bound(self, high: Margins, low: Margins, correlation: Floats | None) -> Floats:
        return -1 / np.maximum(1, _least_ratio(high, low, correlation))

    def upper_bound(self, high: Margins, low: Margins, correlation: Floats | None) -> Floats:
        return -_least_ratio(low, high, correlation)

    def least_allowed(self, high: Fraction) -> Fraction:
        return high * as_written(-self.threshold)

    def most_allowed(self, low: Fraction) -> Fraction:
        return low / as_written(-self.threshold)

    @property
    def linear_form(self) -> tuple[float, float, float]:
        return self.value or 0.0, 1.0, 0.0

    def shown(self, gap: float, span: tuple[float, float]) -> float | None:
        return _if_bounded(abs(min(max(gap, -1.0), 0.0)))


class RatioToExpected(Ratio):
    """A group's ratio to a figure that the user gave. It may lie above 1."""

    def lower_bound(self, high: Margins, low: Margins, correlation: Floats | None) -> Floats:
        return -divide(np.ones(1), _least_ratio(high, low, correlation))

    def shown(self, gap: float, span: tuple[float, float]) -> float | None:
        return _if_bounded(abs(min(gap, 0.0)))


class Level(Limit):
    """Each group's own figure must reach a floor, or stay under a ceiling."""

    is_level = True

    def gap(self, high: Floats, low: Floats) -> Floats:
        return -low if self.is_floor else high

    def lower_bound(self, high: Margins, low: Margins, correlation: Floats | None) -> Floats:
        return self.gap(high.value - high.down, low.value + low.up)

    def upper_bound(self, high: Margins, low: Margins, correlation: Floats | None) -> Floats:
        return self.gap(high.value + high.up, low.value - low.down)

    def least_allowed(self, high: Fraction) -> Fraction:
        return as_written(-self.threshold)

    def most_allowed(self, low: Fraction) -> Fraction:
        return as_written(self.threshold)

    def is_broken_by(self, high: Fraction, low: Fraction) -> bool:
        return low < self.least_allowed(high) if self.is_floor else high > self.most_allowed(low)

    @property
    def linear_form(self) -> tuple[float, float, float]:
        return (0.0, 1.0, self.threshold) if self.is_floor else (1.0, 0.0, self.threshold)

    def shown(self, gap: float, span: tuple[float, float]) -> float | None:
        figure = -gap if self.is_floor else gap
        return _if_bounded(min(max(figure, span[0]), span[1]))


_KINDS: dict[str, type[Limit]] = {
    "max_difference": Difference,
    "min_ratio": Ratio,
    "min_value": Level,
    "max_value": Level,
    "max_error": Level,
    "max_strength": Level,
    "max_flip_rate": Level,
}


def _if_bounded(figure: float) -> float | None:
    return float(figure) + 0.0 if abs(figure) < UNBOUNDED / 10 else None  # adding 0.0 turns -0 to 0


@np.errstate(over="ignore", invalid="ignore")  # a mean of one person has endless margins
def _least_ratio(top: Margins, bottom: Margins, correlation: Floats | None) -> Floats:
    """Return the lower bound of top / bottom: the smaller root of b x^2 - 2 c x + a."""
    a = (top.value - top.down) * (top.value + top.down)
    b = (bottom.value - bottom.up) * (bottom.value + bottom.up)
    c = top.value * bottom.value
    if correlation is not None:
        c = c - correlation * top.down * bottom.up
    return np.where(a > 0, divide(a, c + np.sqrt(np.maximum(c * c - a * b, 0))), 0.0)

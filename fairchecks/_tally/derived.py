"""What a group-by computes for each row, written once for every engine.

A key's derivation is one of:

    value    the raw value
    cutoff   the side of the cutoff on which a score lies. One at it is above, unless `values` is >
    count    what is wrong with a count, if anything
    weight   the same for a weight
    number   what is wrong with a score, or else whether it lies outside 0 to 1
    bins     which of some equal bins from 0 to 1 holds a score
    rank     which of many fine bins, on any scale, holds a score
    window   the score itself near the median, and otherwise just its side
    bands    which band of numbers holds it
    grid     which step holds a number: steps are short near a centre, and longer further out
    position what is wrong with a rank in a list, or else whether it is among the top
    total    whether some probabilities add up to clearly more than 1
    bucket   which bucket holds a cluster's identifier: see `group_by.bucket_of`

These four are grouped by a raw value or its day, which `cells.py` then makes coarser:

    listed      the value if a filter lists it, or nearly so
    day         its day, in UTC if it has a zone
    day_bands   which band of days holds it
    text_bands  which band of numbers holds it, where words stand among those

Engines disagree on NaN: most put it above every number, and some fail every comparison with it.
Both kinds agree that it is neither within the finite range nor equal to infinity, so that is the
only test used. Casts from floats to integers differ too, so bins use `floor` and stay floats.
"""

from __future__ import annotations

import math
import sys
from collections.abc import Mapping, Sequence
from enum import IntEnum
from typing import Any, Literal, NamedTuple, Protocol, assert_never

import numpy as np

from fairchecks._tally.group_by import (
    HEAVIEST,
    MISSING_CODE,
    UNREADABLE_CODE,
    Aggregate,
    Cut,
    GroupBy,
    Key,
)
from fairchecks._util.caps import LARGEST_NUMBER

# An expression of some engine, with Python's operators for arithmetic, order and logic.
Expr = Any

# Bins to a unit of log-odds, and outside 0 to 1 to a unit of log(1 + |score|). They are stored in
# tallies, which must merge, so they never depend on the data and never change.
_BINS_INSIDE, _BINS_OUTSIDE, _FIRST_OUTSIDE = 256, 2048, 1_000_000
# A grid's steps to a unit of log(1 + distance / scale), its last step, and that of no number.
_GRID_STEPS, _GRID_REACH, OFF_GRID = 16, 119, 120
# Keeps a score such as a 32-bit 0.7, which is just under 0.7, in the bin that begins there.
_EDGE = 1e-6
_BEYOND_ALL = 1e300
# Rounded probabilities may add up to a little more than 1.
MOST_IN_ALL = 1.05
# Text, trimmed and in lower case, that every engine can cast to a float, and the words that not
# every engine can.
FINITE_PATTERN = r"^[-+]?([0-9]+[.]?[0-9]*|[.][0-9]+)(e[-+]?[0-2]?[0-9]?[0-9]|e-3[01][0-9])?$"
INFINITIES = {
    sign + word: f"{sign}inf".lstrip("+") for sign in ("", "+", "-") for word in ("inf", "infinity")
}


class Status(IntEnum):
    """What a check of a number can find. A tally holds the names."""

    SOUND = 0
    MISSING = 1
    NOT_A_NUMBER = 2
    INFINITE = 3
    NEGATIVE = 4
    FRACTION = 5
    OVER_ONE = 6
    BELOW = 7
    ABOVE = 8


STATUS_DERIVATIONS = ("cutoff", "count", "weight", "number", "position", "total")


class Number(NamedTuple):
    """A column as 64-bit floats.

    Attributes:
        value: The numbers, with null where there is none.
        unreadable: For text, whether a row holds something that is neither blank nor a number.
        bits: The precision in which the column is stored.
    """

    value: Expr
    unreadable: Expr | None = None
    bits: int = 64


class Operations(Protocol):
    """The few things that each backend writes in its own way."""

    def raw(self, column: str) -> Expr:
        """Return a column as it is."""

    def number(self, column: str) -> Number:
        """Return a column as numbers, or raise `DataError`."""

    def day(self, column: str) -> Expr:
        """Return a column of dates or times without the time of day, or raise `DataError`.

        Text that may have a zone other than UTC is kept whole.
        """

    def bucket(self, column: str) -> Expr:
        """Return the buckets of a column of identifiers, or raise `DataError`."""

    def constant(self, value: float) -> Expr:
        """Return a 64-bit float, which may be infinite."""

    def product(self, one: Expr, other: Expr) -> Expr:
        """Multiply two numbers. A product that is too small for a float is 0."""
        return one * other

    def once(self, value: Expr) -> Expr:
        """Return a value that is used several times, in a form that is not computed each time."""
        return value

    def equal(self, one: Expr, other: Expr) -> Expr:
        """Compare two numbers."""

    def function(self, name: Literal["abs", "floor", "log"], value: Expr) -> Expr:
        """Apply a function. `log` is the natural logarithm."""

    def case(self, branches: Sequence[tuple[Expr, Expr]], otherwise: Expr | None) -> Expr:
        """Return the value of the first branch that is true. None stands for null."""

    def code(self, status: int) -> Expr:
        """Return a small whole number."""


class GroupByInputs(NamedTuple):
    """Expressions by name: those to group by, to sum, and to take the least and greatest of."""

    keys: dict[str, Expr]
    sums: dict[str, Expr]
    least: dict[str, Expr]
    most: dict[str, Expr]


class RowExpressions:
    """Builds a group-by's expressions with one engine's operations."""

    def __init__(self, operations: Operations) -> None:
        self._ops = operations
        self._const, self._times = operations.constant, operations.product

    def row(self, group_by: GroupBy, shifts: Mapping[Aggregate, float]) -> GroupByInputs:
        """Return all that a group-by needs of a row, apart from its being counted."""
        keys = {group_by.key_name(key): self.key(key) for key in group_by.grouped_keys}
        return self.amounts(group_by, shifts)._replace(keys=keys)

    def amounts(self, group_by: GroupBy, shifts: Mapping[Aggregate, float]) -> GroupByInputs:
        """Return the same without the keys.

        Aggregates are summed as distances from their `shifts`, which lie among the values, because
        sums of squares of large numbers lose all that is small.
        """
        row = GroupByInputs({}, {}, {}, {})
        if group_by.count:
            row.sums["people"] = self._amount(group_by.count)
        if group_by.weight:
            weight = self._amount(group_by.weight)
            row.sums["weight"] = weight * row.sums["people"] if group_by.count else weight
            row.sums["squared_weight"] = self._times(row.sums["weight"], weight)
            if group_by.has_heaviest:
                is_someone = row.sums["weight"] > self._const(0)
                row.most[HEAVIEST] = self._ops.case([(is_someone, weight)], self._const(0))
        for aggregate in group_by.aggregates:
            distance = self._aggregate(aggregate, shifts.get(aggregate, 0.0), self._const(0))
            distance = self._ops.once(distance)
            for weighting in group_by.weightings:
                factor = row.sums.get(weighting, row.sums.get("people"))
                first, second = group_by.moment_names(aggregate, weighting)
                row.sums[first] = distance if factor is None else self._times(factor, distance)
                row.sums[second] = self._times(row.sums[first], distance)
            if aggregate in group_by.extremes:
                least, most = group_by.extreme_names(aggregate)
                row.least[least] = self._if_anyone(row, distance, _BEYOND_ALL)
                row.most[most] = self._if_anyone(row, distance, -_BEYOND_ALL)
        for key in group_by.ranks:
            least, most = group_by.extreme_names(key)
            row.least[least] = row.most[most] = self._sound(key.column)
        return row

    def _if_anyone(self, row: GroupByInputs, value: Expr, otherwise: float) -> Expr:
        """Keep a row that stands for nobody from being a cell's least or greatest."""
        amount = row.sums.get("weight", row.sums.get("people"))
        if amount is None:
            return value
        return self._ops.case([(amount > self._const(0), value)], self._const(otherwise))

    def pilot(self, aggregate: Aggregate) -> Expr:
        """Return an aggregate's value, or null. The mean of a few of these makes a shift."""
        return self._aggregate(aggregate, 0.0, None)

    def _aggregate(self, aggregate: Aggregate, shift: float, otherwise: Expr | None) -> Expr:
        value = self._ops.number(aggregate.column).value
        sound = self._is_moderate(value)
        if aggregate.minus:
            other = self._ops.number(aggregate.minus).value
            value, sound = value - other, sound & self._is_moderate(other)
        if aggregate.offset and aggregate.form != "exposure":
            value = value - self._const(aggregate.offset)
        match aggregate.form:
            case "exposure":
                one = self._const(1)
                sound = (
                    sound
                    & (value >= one)
                    & (value <= self._const(aggregate.offset or LARGEST_NUMBER))
                )
                rank = self._ops.case([(sound, value)], one)
                value = self._const(math.log(2)) / self._ops.function("log", rank + one)
            case "square":
                value = self._times(value, value)
            case "absolute":
                value = self._ops.function("abs", value)
            case "plain":
                pass
            case _ if aggregate.function:
                value = aggregate.function(self._ops, value)
            case _:
                raise ValueError(f"No engine computes {aggregate.form!r}. Give it a function.")
        return self._ops.case([(sound, value - self._const(shift) if shift else value)], otherwise)

    def _within(self, value: Expr, size: float) -> Expr:
        return (value >= self._const(-size)) & (value <= self._const(size))

    def _is_moderate(self, value: Expr) -> Expr:
        """Whether a number is finite, and so is its fourth power."""
        return self._within(value, LARGEST_NUMBER)

    def _is_infinite(self, value: Expr, sign: int) -> Expr:
        return self._ops.equal(value, self._const(sign * math.inf))

    def _sound(self, column: str) -> Expr:
        value = self._ops.number(column).value
        return self._ops.case([(self._is_moderate(value), value)], self._const(0))

    def _amount(self, column: str) -> Expr:
        """Read a count or weight. A faulty one adds nothing here, and is counted by its key."""
        value = self._ops.number(column).value
        usable = (value > self._const(0)) & self._is_moderate(value)
        return self._ops.case([(usable, value)], self._const(0))

    def key(self, key: Key) -> Expr:
        """Return one key's derived column."""
        match key.derivation:
            case "value" | "listed" | "text_bands":
                return self._ops.raw(key.column)
            case "day" | "day_bands":
                return self._ops.day(key.column)
            case "bucket":
                return self._ops.bucket(key.column)
            case "bands":
                return self._band(key)
            case "cutoff" | "count" | "weight" | "number" | "position":
                return self._status(key)
            case "total":
                first, *others = map(self._sound, key.values)
                is_over = sum(others, first) > self._const(MOST_IN_ALL)
                code = self._ops.code
                return self._ops.case([(is_over, code(Status.OVER_ONE))], code(Status.SOUND))
            case "grid":
                return self._grid(key.column, *map(float, key.values))
            case "rank":
                return self._rank(self._sound(key.column))
            case "window":
                return self._near_median(self._sound(key.column), *key.window)
            case "bins":
                return self._bin(self._sound(key.column), key.setting)
            case _:
                assert_never(key.derivation)

    def _band(self, key: Key) -> Expr:
        ops = self._ops
        value, unreadable, bits = ops.number(key.column)
        cases = []
        for band, (edge, is_strict) in enumerate(map(Cut.parse, key.values)):
            end = self._const(_rounded(float(str(edge)), bits))
            cases.append((value <= end if is_strict else value < end, band))
        # A NaN, which some engines put above every number, lies neither under infinity nor at it.
        cases.append((value <= self._const(math.inf), len(key.values)))
        cases += [] if unreadable is None else [(unreadable, UNREADABLE_CODE)]
        return ops.case([(when, ops.code(then)) for when, then in cases], ops.code(MISSING_CODE))

    def _grid(self, column: str, centre: float, scale: float) -> Expr:
        ops, const = self._ops, self._const
        distance = self._sound(column) - const(centre)
        size = self._times(ops.function("abs", distance), const(1 / scale)) + const(1)
        step = ops.function("floor", ops.function("log", size) * const(_GRID_STEPS))
        step = ops.case([(step > const(_GRID_REACH), const(_GRID_REACH))], step)
        step = ops.case([(distance < const(0), const(-1) - step)], step)
        return ops.case([(self._is_moderate(ops.number(column).value), step)], const(OFF_GRID))

    def _near_median(self, score: Expr, low: float, high: float) -> Expr:
        const = self._const
        beyond = const(math.nextafter(high, math.inf))
        return self._ops.case(
            [(score <= const(low), const(low)), (score > const(high), beyond)], score
        )

    def _bin(self, score: Expr, bins: float) -> Expr:
        ops, const = self._ops, self._const
        place = ops.case([(score <= const(0), const(0)), (score >= const(1), const(1))], score)
        place = ops.function("floor", place * const(bins) + const(_EDGE))
        return ops.case([(place > const(bins - 1), const(bins - 1))], place)

    def _status(self, key: Key) -> Expr:
        ops, const = self._ops, self._const
        value, unreadable, bits = ops.number(key.column)
        finite = self._within(value, sys.float_info.max)
        infinite = self._is_infinite(value, 1) | self._is_infinite(value, -1)
        if key.derivation == "cutoff":
            cutoff = const(_rounded(key.setting, bits))
            above = value > cutoff if key.values else value >= cutoff
            known = finite | infinite
            cases = [(known & above, Status.ABOVE), (known, Status.BELOW)]
        else:
            sound = self._is_moderate(value)
            is_rank = key.derivation == "position"
            cases = [(sound & (value < const(1 if is_rank else 0)), Status.NEGATIVE)]
            if key.derivation == "number":
                cases.append((sound & (value > const(1)), Status.OVER_ONE))
            if key.derivation == "count" or is_rank:
                whole = ops.function("floor", self._sound(key.column))
                cases.append((sound & (value > whole), Status.FRACTION))
            if is_rank and key.setting:
                cases.append((sound & (value <= const(key.setting)), Status.ABOVE))
            cases += [(sound, Status.SOUND), (finite | infinite, Status.INFINITE)]
        if unreadable is not None:
            cases.append((unreadable, Status.NOT_A_NUMBER))
        return ops.case([(when, ops.code(then)) for when, then in cases], ops.code(Status.MISSING))

    def _rank(self, score: Expr) -> Expr:
        """Bin probabilities by their log-odds, so that rare events spread out; others by size."""
        ops, const = self._ops, self._const
        inside = (score > const(0)) & (score < const(1))
        # Some engines compute every branch for every row, so the logarithm must suit them all.
        safe = ops.case([(inside, score)], const(0.5))
        size = ops.function("abs", score) + const(1)
        steps = ops.function("log", ops.case([(inside, safe / (const(1) - safe))], size))
        steps = steps * ops.case([(inside, const(_BINS_INSIDE))], const(_BINS_OUTSIDE))
        place = ops.function("floor", steps)
        outer = place + const(_FIRST_OUTSIDE)
        return ops.case([(inside, place), (score > const(0), outer)], const(0) - outer)


def grid_edge(key: Key, step: int) -> float:
    """Return the number at which a step of a grid begins."""
    centre, scale = map(float, key.values)
    return centre + math.copysign(scale * math.expm1(abs(step) / _GRID_STEPS), step)


def _rounded(cutoff: float, bits: int) -> float:
    """Round a cutoff as its column rounds scores, so that a 32-bit 0.7 meets a cutoff of 0.7."""
    with np.errstate(over="ignore"):
        return float(np.dtype(f"float{bits}").type(cutoff))

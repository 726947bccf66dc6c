"""The operations of `_tally/derived.py` on NumPy arrays, at once. NaN stands for null."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import Any, Literal, NoReturn

import numpy as np
import polars as pl

from fairchecks._tally import cells
from fairchecks._tally.derived import Number, Operations


def _settled(compare: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    def method(values: _Column, other: Any) -> Any:
        if values.ends and np.ndim(other) == 0:
            low, high = values.ends
            if not low <= other <= high or (
                compare is not operator.eq and compare(low, other) == compare(high, other)
            ):
                return np.bool_(compare(low, other))
        return compare(np.asarray(values), other)

    return method


class _Column(np.ndarray[Any, Any]):
    """Numbers that know their range, which answers most comparisons without a look at the rows.

    What is computed from them knows no range, and neither do numbers that hold a NaN.
    """

    ends: tuple[float, float] | None = None

    __lt__, __le__, __gt__, __ge__, __eq__ = map(
        _settled, (operator.lt, operator.le, operator.gt, operator.ge, operator.eq)
    )


def _polars_log(values: Any) -> Any:
    return pl.Series(np.asarray(values).reshape(-1)).log().to_numpy()


@cache
def _fastest_log() -> Callable[[Any], Any]:
    """Some builds of NumPy differ from Polars in the last bit, which could move a score's bin."""
    trial = np.geomspace(1e-9, 1e9, 50_000) * math.pi
    return np.log if np.array_equal(np.log(trial), _polars_log(trial)) else _polars_log


class NumPyOperations(Operations):
    """The operations in NumPy, over one batch whose numbers are not text."""

    def __init__(self, columns: Mapping[str, pl.Series]) -> None:
        self._columns = columns
        self._numbers: dict[str, Number] = {}

    def raw(self, column: str) -> pl.Series:
        return self._columns[column]

    def number(self, column: str) -> Number:
        if column not in self._numbers:
            values = self._columns[column]
            floats = values.cast(pl.Float64).to_numpy().view(_Column)
            low, high = float(floats.min()), float(floats.max())
            floats.ends = None if math.isnan(low) else (low, high)
            self._numbers[column] = Number(floats, bits=cells.bits_of(values.dtype))
        return self._numbers[column]

    def day(self, column: str) -> NoReturn:
        raise AssertionError("Polars counts a plan that reads days")

    def bucket(self, column: str) -> NoReturn:
        raise AssertionError("Polars counts a plan that reads clusters")

    def constant(self, value: float) -> np.float64:
        return np.float64(value)

    def code(self, status: int) -> np.int8:
        return np.int8(status)

    def equal(self, one: Any, other: Any) -> Any:
        return one == other

    def function(self, name: Literal["abs", "floor", "log"], value: Any) -> Any:
        if name == "log":
            return _fastest_log()(value)
        return np.abs(value) if name == "abs" else np.floor(value)

    def case(self, branches: Sequence[tuple[Any, Any]], otherwise: Any) -> Any:
        mixed = []
        for condition, value in branches:
            if condition.all():
                otherwise = value
                break
            if condition.any():
                mixed.append((condition, value))
        for condition, value in reversed(mixed):
            if value.dtype == np.int8:  # `where` is slow if the condition cannot be foreseen
                otherwise = otherwise + condition * (value - otherwise)
            else:
                otherwise = np.where(condition, value, otherwise)
        return otherwise

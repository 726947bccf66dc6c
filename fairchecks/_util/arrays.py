"""Names for NumPy's array types, and small operations on arrays."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Indices = NDArray[np.intp]
Flags = NDArray[np.bool_]


def has_any(flags: Flags) -> bool:
    """Whether any flag is set. On a few groups, `flags.any()` takes several times as long."""
    return bool(np.count_nonzero(flags))


def largest(values: Floats) -> float:
    """Return what `values.max()` returns, in less time likewise."""
    return float(values[values.argmax()])


def divide(top: Floats, bottom: Floats) -> Floats:
    """Divide, with NaN for 0/0 and no warning."""
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        return top / bottom


def divide_or_zero(top: Floats, bottom: Floats) -> Floats:
    """Divide, with 0 where there is nothing to divide by."""
    return np.divide(top, bottom, out=np.zeros(np.broadcast(top, bottom).shape), where=bottom > 0)


def sum_by(codes: Indices, values: Floats, size: int = 0) -> Floats:
    """Sum values by their codes, with a sum for at least `size` codes."""
    return np.bincount(codes, values, size).astype(np.float64, copy=False)


def distinct(codes: Indices) -> tuple[Indices, Indices]:
    """Return the codes that occur, in order, and each one's place. Small ones need no sort."""
    if not len(codes) or codes.max() > 8 * len(codes):
        return np.unique(codes, return_inverse=True)
    occurs = np.bincount(codes) > 0
    return occurs.nonzero()[0], (occurs.cumsum() - 1)[codes]


def classify(*codes: Indices) -> tuple[Indices, Indices]:
    """Sort cells by several codes. Return a cell of each class, and the class of each cell."""
    of_cell = np.zeros_like(codes[0])
    for code in codes:
        of_cell = distinct(of_cell * (code.max(initial=0) + 1) + code)[1]
    return np.unique(of_cell, return_index=True)[1], of_cell


def rest_of(sums: Floats) -> Floats:
    """Return, for each group's row, the sum of all the other rows."""
    # Subtracting a group from the total would lose light groups beside a heavy one.
    zero = np.zeros_like(sums[:1])
    before = np.cumsum(np.concatenate([zero, sums[:-1]]), axis=0)
    after = np.cumsum(np.concatenate([zero, sums[:0:-1]]), axis=0)[::-1]
    return before + after


def with_rest(sums: Floats) -> Floats:
    """Add, after the groups' rows, a row for each that sums all the others."""
    return np.concatenate([sums, rest_of(sums)])

"""Reads a mapping of names to arrays, as a model and its test set give them, as a table."""

from __future__ import annotations

import itertools
from collections.abc import Mapping, Sequence, Set, Sized
from typing import Any

import numpy as np
import polars as pl

from fairchecks._util.text import counted, plain_text, quote
from fairchecks.errors import DataError


def arrow_table(columns: Mapping[Any, Any], positions: Sequence[int]) -> Any:
    """Return the columns at some positions. The others may hold anything."""
    import pyarrow as pa

    names = list(columns)
    arrays = {names[position]: _array(names[position], columns) for position in positions}
    first = next(iter(arrays), None)
    for name, array in arrays.items():
        if len(array) != len(arrays[first]):
            raise DataError(
                f"The column {quote(name)} has {counted(len(array), 'value')}, but "
                f"{quote(first)} has {len(arrays[first]):,}. Give each one value for each row."
            )
    _refuse_other_order({name: columns[name] for name in arrays})
    return pa.table({f"c{position}": arrays[names[position]] for position in positions})


def _refuse_other_order(columns: Mapping[Any, Any]) -> None:
    """Rows are paired by position, and pandas would pair these by their index."""
    indexes = [(name, values.index) for name, values in columns.items() if hasattr(values, "iloc")]
    for (name, index), (other_name, other) in itertools.combinations(indexes, 2):
        is_comparable = index.nlevels == other.nlevels and not index.equals(other)
        if is_comparable and index.isin(other).all() and other.isin(index).all():
            raise DataError(
                f"The columns {quote(name)} and {quote(other_name)} have the same index in another "
                "order. To pair rows by index, pass a pandas DataFrame. To pair them by position, "
                "use to_numpy()."
            )


def _array(name: str, columns: Mapping[Any, Any]) -> Any:
    import pyarrow as pa

    values = _of_one_axis(name, columns[name])
    try:
        is_stream = hasattr(values, "__arrow_c_stream__") and not hasattr(values, "iloc")
        array = pa.chunked_array(values) if is_stream else pa.array(values, from_pandas=True)
        if isinstance(getattr(array.type, "value_type", array.type), pa.BaseExtensionType):
            return _as_text(values)  # such as the intervals of pandas.cut
    except (pa.ArrowException, TypeError, OverflowError, UnicodeError):
        return _as_text(values)
    return array


def _of_one_axis(name: str, values: Any) -> Any:
    """Take the one column of a matrix. Arrow reads the rest, once tensors are arrays of NumPy's."""
    shape = getattr(values, "shape", None)
    is_unordered = isinstance(values, Mapping | Set)
    if (
        shape == ()
        or isinstance(values, str | bytes)
        or is_unordered
        or not isinstance(values, Sized)
    ):
        raise DataError(
            f"The column {quote(name)} must be an array or a list, with a value for each row, but "
            f"is one {type(values).__name__}."
        )
    if shape is None or (len(shape) == 1 and hasattr(values, "__arrow_c_stream__")):
        return values
    if any(size != 1 for size in shape[1:]):
        raise _several_values(name, f"the shape {tuple(shape)}")
    array = values if np.ma.isMaskedArray(values) else np.asarray(values)
    return array.astype(_arrow_dtype(name, array.dtype), copy=False).reshape(-1)


def _arrow_dtype(name: str, dtype: np.dtype[Any]) -> np.dtype[Any]:
    """Return a type for the same values that Arrow reads. It takes a step of 10 s for 1 s."""
    if dtype.kind == "T":  # NumPy's StringDType
        return np.dtype(object)
    if dtype.kind not in "mM":
        return dtype.newbyteorder("=")
    unit, _ = np.datetime_data(dtype)
    if dtype.kind == "m" and unit in ("Y", "M", "generic"):
        raise DataError(
            f"The column {quote(name)} has the type {dtype}, whose length in seconds is not fixed. "
            "Use days or a shorter unit."
        )
    if unit in ("Y", "M", "W", "D", "generic"):
        unit = "D" if dtype.kind == "M" else "s"
    units = {"h": "s", "m": "s", "ps": "ns", "fs": "ns", "as": "ns"}
    return np.dtype(f"{dtype.kind}8[{units.get(unit, unit)}]")


def single_values(name: str, column: pl.Series) -> pl.Series:
    """Return the values of a column of shape (n, 1), or of lists of one. Leave any other."""
    while isinstance(column.dtype, pl.List | pl.Array):
        lists = column.arr.to_list() if column.dtype == pl.Array else column
        if (lists.list.len() != 1).any():
            raise _several_values(name, "lists that are not all of one value")
        column = lists.list.first()
    return column


def _several_values(name: str, what: str) -> DataError:
    return DataError(
        f"The column {quote(name)} must have one value for each row, but has {what}. Of a "
        "classifier's probabilities, take those of the positive class, as in scores[:, 1]."
    )


def _as_text(values: Any) -> Any:
    """Format values of mixed types."""
    import pyarrow as pa

    return pa.array([plain_text(value) for value in values], pa.string())

"""Reads a mapping of names to arrays, as a model and its test set give them, as a table."""

from __future__ import annotations

from collections.abc import Mapping, Sequence, Set, Sized
from typing import Any

import numpy as np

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
    return pa.table({f"c{position}": arrays[names[position]] for position in positions})


def _array(name: str, columns: Mapping[Any, Any]) -> Any:
    import pyarrow as pa
    import pyarrow.compute as pc

    values = _of_one_axis(name, columns[name])
    try:
        is_stream = hasattr(values, "__arrow_c_stream__") and not hasattr(values, "iloc")
        array = pa.chunked_array(values) if is_stream else pa.array(values, from_pandas=True)
        if isinstance(getattr(array.type, "value_type", array.type), pa.BaseExtensionType):
            return _as_text(values)  # such as the intervals of pandas.cut
    except (pa.ArrowException, TypeError, OverflowError, UnicodeError):
        return _as_text(values)
    if not isinstance(array.type, pa.ListType | pa.LargeListType | pa.FixedSizeListType):
        return array
    if pc.any(pc.not_equal(pc.list_value_length(array), 1)).as_py():
        raise _several_values(name, "lists that are not all of one value")
    return pc.list_element(array, 0)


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
    return array.astype(array.dtype.newbyteorder("="), copy=False).reshape(-1)


def _several_values(name: str, what: str) -> DataError:
    return DataError(
        f"The column {quote(name)} must have one value for each row, but has {what}. Of a "
        "classifier's probabilities, take those of the positive class, as in scores[:, 1]."
    )


def _as_text(values: Any) -> Any:
    """Format values of mixed types."""
    import pyarrow as pa

    return pa.array([plain_text(value) for value in values], pa.string())

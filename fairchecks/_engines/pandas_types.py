"""pandas' columns as Arrow arrays, whether they come from a frame or from a file that it wrote."""

from __future__ import annotations

import json
from typing import Any

import numpy as np

from fairchecks._util.text import plain_text, quote
from fairchecks.errors import DataError

_NAME, _SETTINGS = b"ARROW:extension:name", b"ARROW:extension:metadata"
_OWN_TYPES = ("pandas.period", "pandas.interval")


def _levels(table: Any) -> list[int]:
    """Return the named levels of the index. One that is a column too is read there."""
    columns = set(map(str, table.columns))
    names = enumerate(table.index.names)
    return [at for at, name in names if name is not None and str(name) not in columns]


def pandas_names(table: Any) -> list[str]:
    """Name a frame's columns, and then the named levels of its index."""
    return [*map(str, table.columns), *(str(table.index.names[at]) for at in _levels(table))]


def pandas_column(table: Any, position: int) -> Any:
    """Return the column at a position among those names."""
    import pyarrow as pa

    level = position - len(table.columns)
    column = (
        table.iloc[:, position]
        if level < 0
        else table.index.get_level_values(_levels(table)[level])
    )
    # FITS, HDF5 and netCDF files give the other byte order.
    if isinstance(column.dtype, np.dtype) and not column.dtype.isnative:
        column = column.to_numpy().astype(column.dtype.newbyteorder("="))
    try:
        array = pa.array(column, from_pandas=True)
        kind = array.type.value_type if pa.types.is_dictionary(array.type) else array.type
        if not isinstance(kind, pa.BaseExtensionType):
            return array
    except (pa.ArrowException, TypeError, OverflowError, UnicodeError):
        pass
    return _spell(column.array)


def _spell(column: Any) -> Any:
    """Format mixed objects, periods and the intervals of `pandas.cut`, once for each value."""
    import pyarrow as pa

    if column.dtype.kind == "O" and column.dtype.name.startswith(("object", "str")):
        # pandas hashes text as UTF-8, so it takes all that holds a surrogate for one value.
        values = zip(column, column.isna(), strict=True)
        return pa.array([None if is_null else plain_text(v) for v, is_null in values], pa.string())
    codes, values = column.factorize()
    texts = pa.array([plain_text(value) for value in values], pa.string())
    return texts.take(pa.array(codes, mask=codes < 0))


def _extension(field: Any) -> tuple[str, bytes]:
    """Return a field's extension type, which is only metadata until pandas has registered it."""
    kind, metadata = getattr(field.type, "value_type", field.type), field.metadata or {}
    if hasattr(kind, "__arrow_ext_serialize__"):
        return kind.extension_name, kind.__arrow_ext_serialize__()
    return metadata.get(_NAME, b"").decode(errors="replace"), metadata.get(_SETTINGS, b"")


def is_pandas_type(field: Any) -> bool:
    """Whether an Arrow field holds periods or intervals, stored as numbers and structs."""
    return _extension(field)[0] in _OWN_TYPES


def spell_arrow(field: Any, column: Any) -> Any:
    """Format such a field's column as in the frame that it came from."""
    import pyarrow as pa

    try:
        import pandas as pd
    except ModuleNotFoundError:
        raise DataError(
            f"The column {quote(field.name)} holds pandas' periods or intervals. Install pandas, "
            "or write the column as text."
        ) from None
    name, settings = _extension(field)
    options, parts = json.loads(settings), []
    for chunk in getattr(column, "chunks", [column]):
        is_coded = pa.types.is_dictionary(chunk.type)
        stored = chunk.dictionary if is_coded else chunk
        stored = getattr(stored, "storage", stored)
        if name == "pandas.period":
            ordinals = stored.fill_null(pd.NaT.value).to_numpy()
            values: Any = pd.arrays.PeriodArray(ordinals, dtype=pd.PeriodDtype(options["freq"]))
            texts = _spell(values)
        else:  # without the nulls, which would make whole numbers into floats
            known = stored.is_valid().to_numpy(zero_copy_only=False)
            left, right = (end.to_pandas() for end in stored.drop_null().flatten())
            values = pd.arrays.IntervalArray.from_arrays(left, right, options["closed"])
            texts = _spell(values).take(pa.array(known.cumsum() - 1, mask=~known))
        parts.append(texts.take(chunk.indices) if is_coded else texts)
    return pa.chunked_array(parts, pa.string())

"""Hands the rows of each library to Polars, batch by batch.

Batches come from `batches_of`, and not from Polars' own `collect_batches`. That ends as if the
table were whole after a panic, and in 1.36 after any error, so a verdict would be given on only the
rows before the fault.
"""

from __future__ import annotations

import json
import os
import queue
import re
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress
from functools import cache
from typing import Any, TypeVar, cast

import numpy as np
import polars as pl

from fairchecks._util.extras import release
from fairchecks._util.text import plain_text, quote
from fairchecks.errors import DataError

_NAME, _SETTINGS = b"ARROW:extension:name", b"ARROW:extension:metadata"
_OWN_TYPES = ("pandas.period", "pandas.interval")


def _levels(table: Any) -> list[int]:
    """Return the named levels of the index. One that is a column too is read there."""
    columns = set(map(str, table.columns))
    names = enumerate(table.index.names)
    return [level for level, name in names if name is not None and str(name) not in columns]


def pandas_names(table: Any) -> list[str]:
    """Name a frame's columns, and then the named levels of its index."""
    return [*map(str, table.columns), *(str(table.index.names[level]) for level in _levels(table))]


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
        return pa.array(
            [None if is_null else plain_text(value) for value, is_null in values], pa.string()
        )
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


def _spell_arrow(field: Any, column: Any) -> Any:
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


_FULLY_SUPPORTED = "1.36.1"
IS_OLD_POLARS = release(pl.__version__) < release(_FULLY_SUPPORTED)


def collect(frame: pl.LazyFrame) -> pl.DataFrame:
    """Run a query. From a Python source, an old Polars gives the columns in another order."""
    rows = frame.collect(engine="streaming")
    if not IS_OLD_POLARS:
        return rows
    return pl.DataFrame([rows.get_column(name) for name in frame.collect_schema().names()])


def refuse_old_polars(subject: str) -> None:
    """Refuse a kind of table that an old Polars is not known to read rightly."""
    if IS_OLD_POLARS:
        raise ImportError(
            f"Reading {subject} needs polars {_FULLY_SUPPORTED} or later, but {pl.__version__} is "
            "installed. Upgrade polars.",
            name="polars",
        )


# Enough rows to hide the fixed cost of a group-by, and few enough to keep memory flat.
BATCH_ROWS = 500_000
_LEAST_CHUNK_ROWS = 1 << 14

# A plan that Polars can stream, or else at least one batch of rows.
Frames = pl.LazyFrame | Iterator[pl.DataFrame]


def from_polars(frame: pl.LazyFrame) -> pl.LazyFrame:
    """Format as text the types of pandas, which Polars keeps as extensions that it cannot read."""

    def as_text(values: pl.Series) -> pl.Series:
        return to_polars(values.to_frame().to_arrow()).to_series()

    if IS_OLD_POLARS:
        # It reads a name such as ^a$ as a pattern even by position, and cannot group the
        # categories of several batches.
        names = frame.collect_schema().names()
        frame = frame.rename({name: f"c{position}" for position, name in enumerate(names)})
        frame = frame.with_columns(pl.col(pl.Categorical).cast(pl.String))
    types = enumerate(frame.collect_schema().dtypes())
    places = [position for position, dtype in types if str(dtype).startswith("Extension('pandas.")]
    texts = [
        pl.nth(position).map_batches(as_text, pl.String, is_elementwise=True) for position in places
    ]
    return frame.with_columns(texts) if texts else frame


def from_table(table: Any) -> Iterator[pl.DataFrame]:
    """Turn an Arrow table into at least one frame."""
    for start in range(0, max(table.num_rows, 1), BATCH_ROWS):
        yield to_polars(table.slice(start, BATCH_ROWS))


def from_batches(batches: Iterable[Any], schema: Any) -> Iterator[pl.DataFrame]:
    """Turn Arrow record batches into frames."""
    return map(to_polars, gathered(batches, schema))


def gathered(batches: Iterable[Any], schema: Any) -> Iterator[Any]:
    """Gather small Arrow record batches into at least one table."""
    import pyarrow as pa

    pending_batches, rows = [], 0
    for batch in batches:
        pending_batches.append(batch)
        rows += batch.num_rows
        if rows >= BATCH_ROWS:
            yield pa.Table.from_batches(pending_batches, schema)
            pending_batches, rows = [], 0
    yield pa.Table.from_batches(pending_batches, schema)


def to_polars(table: Any) -> pl.DataFrame:
    """Hand an Arrow table to Polars, with its columns named by position."""
    columns = (
        _spell_arrow(field, column) if is_pandas_type(field) else column
        for field, column in zip(table.schema, table.columns, strict=True)
    )
    return pl.DataFrame(
        {f"c{position}": to_series(column) for position, column in enumerate(columns)}
    )


def polars_can_open(schema: Any) -> bool:
    """Whether Polars can open a file of an Arrow schema. It panics on any column of these."""
    return not any(re.search(r"tz=[-+]|list_view<|decimal256", str(kind)) for kind in schema.types)


def to_series(column: Any) -> pl.Series:
    """Hand an Arrow column to Polars, first undoing the encodings that it does not read."""
    import pyarrow as pa

    kind, chunks = column.type, getattr(column, "chunks", [column])
    if pa.types.is_run_end_encoded(kind):
        import pyarrow.compute as pc  # which is slow to import

        return to_series(pc.run_end_decode(column))
    if isinstance(kind, pa.BaseExtensionType):
        return to_series(column.cast(kind.storage_type))
    if pa.types.is_dictionary(kind) and (IS_OLD_POLARS or not is_text(kind.value_type)):
        parts = [to_series(chunk.dictionary).gather(to_series(chunk.indices)) for chunk in chunks]
        return pl.concat(parts) if parts else pl.Series(dtype=pl.String)
    if pa.types.is_timestamp(kind) and (kind.tz or "").startswith(("+", "-")):
        return to_series(column.cast(pa.timestamp(kind.unit, "UTC")))
    if pa.types.is_interval(kind):
        return pl.Series([plain_text(value) for value in column.to_pylist()], dtype=pl.String)
    if pa.types.is_decimal256(kind):
        return to_series(column.cast(pa.string())).str.replace(r"\.0+$", "")
    rechunk = has_small_chunks(len(column), len(chunks))
    is_coded = pa.types.is_dictionary(kind) and kind.index_type == pa.int32()
    if len(chunks) > 1 and rechunk and (is_coded or pa.types.is_primitive(kind)):
        column = column.combine_chunks()  # which is faster than to hand over each
    elif len(chunks) > 1 and is_coded:
        return pl.concat(map(to_series, chunks))  # or Polars would first merge their dictionaries
    return cast("pl.Series", pl.from_arrow(column, rechunk=rechunk))


def is_text(kind: Any) -> bool:
    """Whether an Arrow type is plain text."""
    return str(kind) in ("string", "large_string", "string_view")


def has_small_chunks(rows: int, chunks: int) -> bool:
    """Whether to copy chunks into one. Large ones are quicker to read where they lie."""
    return rows < chunks * _LEAST_CHUNK_ROWS


def from_pandas(table: Any, positions: list[int]) -> Frames:
    """Turn some columns of a pandas frame into frames."""
    import pyarrow as pa

    return from_table(
        pa.table({f"c{position}": pandas_column(table, position) for position in positions})
    )


_POLL_SECONDS = 0.05
_BATCH_ROWS = 250_000


def batches_of(frame: pl.LazyFrame) -> Generator[pl.DataFrame, None, None]:
    """Return an empty batch, and then the rows in any order. Close this to stop the query."""
    yield pl.DataFrame(schema=frame.collect_schema())
    if IS_OLD_POLARS:
        # It has no sink for batches to rely on, and a function that waits in its plan deadlocks.
        yield from collect(frame).iter_slices(_BATCH_ROWS)
        return
    handed: queue.Queue[pl.DataFrame | None] = queue.Queue(1)
    closed = threading.Event()

    def hand(batch: pl.DataFrame | None) -> bool:
        """Wait until there is room, and say whether to stop."""
        while not closed.is_set():
            with suppress(queue.Full):
                handed.put(batch, timeout=_POLL_SECONDS)
                break
        return closed.is_set()

    def run() -> None:
        try:
            # Polars marks this method as unstable. This is its only use.
            frame.sink_batches(hand, maintain_order=False, engine="streaming")
        finally:
            hand(None)

    with ThreadPoolExecutor(1) as pool:
        try:
            query = pool.submit(run)
            while (batch := handed.get()) is not None:
                yield batch
        finally:
            closed.set()
    query.result()


Item = TypeVar("Item")
Returned = TypeVar("Returned")

_MOST_WORKERS, _WORKER = 8, "fairchecks worker"


def workers() -> int:
    """Return the number of threads that `in_parallel` uses."""
    return min(pl.thread_pool_size(), _MOST_WORKERS)


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """Return the threads that all steps share. A forked `process` lacks those of its parent."""
    return ThreadPoolExecutor(workers(), thread_name_prefix=_WORKER)


def in_parallel(work: Callable[[Item], Returned], items: Iterable[Item]) -> Iterator[Returned]:
    """Work a few items ahead, in order. Unlike `Executor.map`, this keeps memory flat.

    The work must not itself wait for other work, which may be queued behind it.
    """
    ahead: deque[Future[Returned]] = deque()
    try:
        for item in items:
            ahead.append(_pool(os.getpid()).submit(work, item))
            if len(ahead) > workers():
                yield ahead.popleft().result()
        while ahead:
            yield ahead.popleft().result()
    finally:
        running = [future for future in ahead if not future.cancel()]
        # Their files are closed next. But the garbage collector may run this on one of the workers.
        if not threading.current_thread().name.startswith(_WORKER):
            wait(running)

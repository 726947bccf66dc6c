"""GX's pandas engine over a Polars or Arrow table that stays where it is.

Fairness expectations stream the table. A built-in expectation gets a pandas frame of the columns
that it names, and no others. This module and `_datasource` use parts of GX that are not public.
"""

from __future__ import annotations

import datetime as dt
import math
from collections.abc import Iterable, Iterator, Sequence
from contextvars import ContextVar
from typing import Any

import pandas as pd
import polars as pl
import pyarrow as pa
from great_expectations.core.batch import BatchMarkers
from great_expectations.execution_engine import PandasExecutionEngine
from great_expectations.execution_engine.pandas_batch_data import PandasBatchData

from fairchecks import DataError
from fairchecks._integration import Frames, Source, find_columns, is_one_shot, open_table
from fairchecks.gx._conditions import condition_of, is_pandas_query, named_columns, translate

# The columns of the metric that is being computed. GX does not name them in every request for rows.
_needed: ContextVar[list[str] | None] = ContextVar("fairchecks_needed_columns", default=None)


class LazyBatchData(PandasBatchData):
    """A table that becomes pandas column by column, on demand."""

    def __init__(self, execution_engine: PandasExecutionEngine, table: Any) -> None:
        super().__init__(execution_engine, pd.DataFrame())
        self._table = table
        self._loaded: dict[tuple[tuple[str, ...], str], pd.DataFrame] = {}
        try:
            self._stream = open_table(table) if is_one_shot(table) else None
            self.names = list(self.source().names)
        except DataError:
            if hasattr(table, "__arrow_c_stream__"):
                raise
            raise DataError(
                "This GX data source takes a Polars, PyArrow or pandas table, or an Arrow stream. "
                "For files, pass polars.scan_parquet(path) or the like. For Spark or a database, "
                "use GX's own data source."
            ) from None

    def source(self) -> Source:
        """Open the table. A one-shot stream is opened once, so that a second pass is an error."""
        return self._stream or open_table(self._table)

    @property
    def dataframe(self) -> pd.DataFrame:
        """The whole table, for code that asks GX for it."""
        return self.load(self.names)

    def load(self, columns: Iterable[str], condition: Any = None) -> pd.DataFrame:
        """Return those of the columns that exist, in the rows that meet a condition.

        A set of columns is read together and kept, since a lazy plan may give its rows in another
        order each time, and GX applies a mask from one read to the next.
        """
        tested = named_columns(condition, self.names)
        find_columns(self.names, dict.fromkeys(tested, "row_condition"))
        wanted = {*columns, *tested}
        names = tuple(name for name in self.names if name in wanted) or tuple(self.names[:1])
        if (key := (names, repr(condition))) not in self._loaded:
            frames = self.source().read([self.names.index(name) for name in names])
            whole = frames.collect() if isinstance(frames, pl.LazyFrame) else pl.concat(frames)
            frame = _to_pandas(whole, names)
            if condition is not None and not is_pandas_query(condition):
                places = {name: (pl.nth(at), whole.dtypes[at]) for at, name in enumerate(names)}
                frame = frame[whole.select(translate(condition, places)).to_series().to_numpy()]
            self._loaded[key] = frame
        return self._loaded[key]

    def empty(self) -> pd.DataFrame:
        """Return the columns and their types, with no rows."""
        table = self._table
        if isinstance(table, pl.DataFrame | pl.LazyFrame):
            return _to_pandas(pl.DataFrame(schema=table.collect_schema()), self.names)
        schema = getattr(table, "projected_schema", None) or getattr(table, "schema", None)
        if not isinstance(schema, pa.Schema):
            schema = pa.RecordBatchReader.from_stream(table).schema
        return _to_pandas(pl.DataFrame(schema.empty_table()), self.names)

    def head(self, rows: int) -> pd.DataFrame:
        """Return the first rows, reading no further than needed."""
        frames = self.source().read(list(range(len(self.names))))
        start = frames if isinstance(frames, pl.LazyFrame) else next(frames).lazy()
        return _to_pandas(start.head(rows).collect(), self.names)

    def count(self) -> int:
        """Count the rows without holding them."""
        frames = self.source().read([0]) if self.names else iter(())
        if isinstance(frames, pl.LazyFrame):
            return int(frames.select(pl.len()).collect(engine="streaming").item())
        return sum(frame.height for frame in frames)


def _to_pandas(table: pl.DataFrame, names: Sequence[str]) -> pd.DataFrame:
    """Keep dates as dates, and whole numbers whole where some are missing."""
    frame = table.to_pandas(date_as_object=True)
    for at, column in enumerate(table):
        if column.dtype.is_integer() and column.has_nulls():
            whole = pd.arrays.IntegerArray(
                column.fill_null(0).to_numpy(), column.is_null().to_numpy()
            )
            frame.isetitem(at, whole)
    return frame.set_axis(list(names), axis="columns")


def _with_nan(frame: pd.DataFrame) -> pd.DataFrame:
    """Return missing whole numbers as NaN. GX cannot compare columns that hold pandas' NA."""

    def plain(column: pd.Series[Any]) -> pd.Series[Any]:
        if not isinstance(column.array, pd.arrays.IntegerArray):
            return column
        is_exact = column.dropna().between(-(2**53), 2**53).all()
        values = column.to_numpy(float if is_exact else object, na_value=math.nan)
        return pd.Series(values, column.index, dtype=values.dtype)

    return pd.DataFrame({name: plain(frame[name]) for name in frame.columns})


class PolarsExecutionEngine(PandasExecutionEngine):
    """Runs every pandas metric, on as little of the table as it needs."""

    def get_batch_data_and_markers(self, batch_spec: Any) -> tuple[PandasBatchData, BatchMarkers]:
        """Wrap a table without reading it."""
        table = batch_spec.batch_data
        if isinstance(table, pd.DataFrame):
            return super().get_batch_data_and_markers(batch_spec)
        batch_spec.batch_data = type(table).__name__  # GX saves the spec with each result
        now = dt.datetime.now(dt.UTC).strftime("%Y%m%dT%H%M%S.%fZ")
        return LazyBatchData(self, table), BatchMarkers({"ge_load_time": now})

    def _lazy_data(self, domain: dict[str, Any]) -> LazyBatchData | None:
        batch_id = domain.get("batch_id") or self.batch_manager.active_batch_data_id
        data = self.batch_manager.batch_data_cache.get(batch_id)  # type: ignore[arg-type]
        return data if isinstance(data, LazyBatchData) else None

    def resolve_metrics(
        self,
        metrics_to_resolve: Iterable[Any],
        metrics: Any = None,
        runtime_configuration: Any = None,
    ) -> Any:
        """Answer questions about the table's shape without its rows, and leave the rest to GX."""
        result_format = (runtime_configuration or {}).get("result_format")
        resolved = {}
        for metric in metrics_to_resolve:
            if (answer := self._answer(metric)) is not None:
                resolved[metric.id] = answer
                continue
            token = _needed.set(_columns_for(metric.metric_domain_kwargs, result_format))
            try:
                resolved |= super().resolve_metrics([metric], metrics, runtime_configuration)
            finally:
                _needed.reset(token)
        return resolved

    def _answer(self, metric: Any) -> Any:
        domain = metric.metric_domain_kwargs
        if (data := self._lazy_data(domain)) is None:
            return None
        filtered = bool(domain.get("row_condition"))
        try:
            if metric.metric_name == "table.column_types":
                return [{"name": name, "type": kind} for name, kind in data.empty().dtypes.items()]
            if metric.metric_name == "table.row_count":
                return len(self._records(data, domain, [])) if filtered else data.count()
            head = metric.metric_value_kwargs
            if metric.metric_name == "table.head" and not (filtered or head.get("fetch_all")):
                return data.head(head["n_rows"]) if head["n_rows"] > 0 else None
        except Exception:  # GX then meets the same fault, and reports it in its own way
            return None
        return None

    def get_domain_records(self, domain_kwargs: dict[str, Any]) -> pd.DataFrame:
        """Return a metric's rows, in the columns that it and its row condition name."""
        if (data := self._lazy_data(domain_kwargs)) is None:
            return super().get_domain_records(domain_kwargs)
        return self._records(data, domain_kwargs, _needed.get())

    def _records(
        self, data: LazyBatchData, domain: dict[str, Any], columns: Sequence[str] | None
    ) -> pd.DataFrame:
        condition = condition_of(domain)
        frame = data.load(data.names if columns is None else columns, condition)
        if domain.get("column_A") or domain.get("column_list"):
            frame = _with_nan(frame)
        # A plain engine applies a pandas query and ignore_row_if, exactly as GX does.
        left = {} if is_pandas_query(condition) else {"row_condition": None}
        plain = PandasExecutionEngine(batch_data_dict={"rows": frame})
        return plain.get_domain_records({**domain, **left, "batch_id": "rows"})

    def get_domain_table(self, domain: dict[str, Any], columns: Sequence[str]) -> object:
        """Return the rows of a domain for the core to read, uncollected if they can be."""
        if (data := self._lazy_data(domain)) is None:
            return super().get_domain_records(domain)
        if (condition := condition_of(domain)) is None:
            return data.source()
        if is_pandas_query(condition):
            # A name with a dot may be that of a field, whose whole column is then needed.
            whole = [c if c in data.names else c.partition(".")[0] for c in columns]
            return self._records(data, domain, whole)
        return _filtered(data.source(), condition)


def _columns_for(domain: dict[str, Any], result_format: Any) -> list[str] | None:
    """List the columns that a metric checks and that its result must show. None means all."""
    named = [domain[key] for key in ("column", "column_A", "column_B") if domain.get(key)]
    named += domain.get("column_list") or []
    shown = result_format if isinstance(result_format, dict) else {}
    if not named or shown.get("include_unexpected_rows"):
        return None
    return [*named, *(shown.get("unexpected_index_column_names") or [])]


def _filtered(source: Source, condition: Any) -> Source:
    names = dict.fromkeys(named_columns(condition, source.names), "row_condition")
    tested = source.find(names)

    def read(positions: list[int]) -> Frames:
        every = list(dict.fromkeys([*positions, *tested]))

        def keep(frame: pl.LazyFrame) -> pl.LazyFrame:
            types = frame.collect_schema().dtypes()
            places = zip(names, map(every.index, tested), strict=True)
            columns = {name: (pl.nth(at), types[at]) for name, at in places}
            return frame.filter(translate(condition, columns)).select(pl.nth(range(len(positions))))

        def keep_each(frames: Iterator[pl.DataFrame]) -> Iterator[pl.DataFrame]:
            return (keep(frame.lazy()).collect() for frame in frames)

        frames = source.read(every)
        return keep(frames) if isinstance(frames, pl.LazyFrame) else keep_each(frames)

    return Source(source.names, read)

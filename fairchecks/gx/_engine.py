"""Lets GX run on a Polars or Arrow table that stays where it is.

Fairness expectations stream the table. A built-in expectation gets a pandas frame of the columns
that it names, and no others. This module uses parts of GX that are not public.
"""

from __future__ import annotations

import datetime as dt
import math
import operator
from collections.abc import Callable, Iterable, Iterator, Mapping, MutableSequence, Sequence
from contextlib import nullcontext
from contextvars import ContextVar
from typing import Any, ClassVar, Literal

import great_expectations as gx
import pandas as pd
import polars as pl
import pyarrow as pa
from great_expectations.core import ExpectationSuiteValidationResult
from great_expectations.core.batch import BatchMarkers
from great_expectations.core.batch_spec import RuntimeDataBatchSpec
from great_expectations.core.result_format import DEFAULT_RESULT_FORMAT, ResultFormatUnion
from great_expectations.datasource.fluent import BatchRequest, DataAsset, Datasource
from great_expectations.datasource.fluent.pandas_datasource import DataFrameAsset
from great_expectations.exceptions.exceptions import BuildBatchRequestError
from great_expectations.execution_engine import PandasExecutionEngine
from great_expectations.execution_engine.pandas_batch_data import PandasBatchData
from great_expectations.expectations.row_conditions import deserialize_row_condition
from great_expectations.validator.validation_statistics import calc_validation_statistics
from great_expectations.validator.validator import Validator

from fairchecks import DataError, SpecError
from fairchecks._integration import (
    Day,
    Frames,
    Source,
    find_columns,
    is_one_shot,
    open_table,
    quote,
)
from fairchecks._integration import as_of as judging_as_of

_OPERATORS: dict[str, Callable[[pl.Expr, pl.Expr], pl.Expr]] = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}

# Each column that a condition names, as an expression with its type.
ColumnReader = Mapping[str, tuple[pl.Expr, pl.DataType]]


def condition_of(domain: Mapping[str, Any]) -> Any:
    """Return the row condition of a metric's or an expectation's domain, if it has one."""
    return deserialize_row_condition(domain.get("row_condition") or None)


def _is_pandas_query(condition: Any) -> bool:
    """Whether a condition is GX's deprecated text for `pandas.DataFrame.query`."""
    return isinstance(condition, str) or getattr(condition, "type", None) == "pass_through"


def named_columns(condition: Any, names: Sequence[str]) -> list[str]:
    """List the columns that a condition reads. For a query's text, those that it may read."""
    if condition is None:
        return []
    if _is_pandas_query(condition):
        text = getattr(condition, "pass_through_filter", condition)
        return [name for name in names if name in text]
    if condition.type in ("and", "or"):
        return [name for part in condition.conditions for name in named_columns(part, names)]
    other = getattr(condition, "other_column", None)
    return [condition.column.name, *([] if other is None else [other.name])]


def translate(condition: Any, columns: ColumnReader) -> pl.Expr:
    """Return the expression that is true for the rows that meet a condition.

    It keeps the rows that GX's pandas engine would, so that a suite means the same on both sources:
    NaN is null, and a null fails every comparison except "not equal" and "not in".
    """
    if condition.type in ("and", "or"):
        combine = pl.all_horizontal if condition.type == "and" else pl.any_horizontal
        return combine(translate(part, columns) for part in condition.conditions)
    column, dtype = columns[condition.column.name]
    column = _comparable(column, dtype)
    if condition.type == "nullity":
        return column.is_null() if condition.is_null else column.is_not_null()
    sign = getattr(condition.operator, "value", condition.operator)
    if condition.type == "column_comparison":
        other = _comparable(*columns[condition.other_column.name])
        return _OPERATORS[sign](column, other).fill_null(False)
    if condition.type != "comparison":
        raise DataError(
            f"A row_condition of the type {quote(condition.type)} cannot run on Polars."
        )
    if sign in ("IN", "NOT_IN"):
        equal = [column == _literal(value, dtype) for value in condition.parameter]
        is_listed = pl.any_horizontal(pl.lit(False), *equal).fill_null(False)
        return is_listed if sign == "IN" else ~is_listed
    return _OPERATORS[sign](column, _literal(condition.parameter, dtype)).fill_null(sign == "!=")


def _comparable(column: pl.Expr, dtype: pl.DataType) -> pl.Expr:
    if dtype.is_float():
        return column.fill_nan(None)
    return column.cast(pl.String) if isinstance(dtype, pl.Categorical | pl.Enum) else column


def _literal(value: Any, dtype: pl.DataType) -> pl.Expr:
    """A date comes back from a saved suite as text."""
    if isinstance(value, str) and isinstance(dtype, pl.Date | pl.Datetime):
        value = dt.datetime.fromisoformat(value)
    zone = getattr(dtype, "time_zone", None)
    if zone and isinstance(value, dt.datetime):
        moment = pl.lit(value).dt
        return moment.convert_time_zone(zone) if value.tzinfo else moment.replace_time_zone(zone)
    return pl.lit(value)


# The columns of the metric that is being computed. GX does not name them in every request for rows.
_needed: ContextVar[list[str] | None] = ContextVar("fairchecks_needed_columns", default=None)


class _Stream(Source):
    """A source that can be read only once. The core then skips no day that it may need later."""

    _one_shot = True


class LazyBatchData(PandasBatchData):
    """A table that becomes pandas column by column, on demand."""

    def __init__(self, execution_engine: PandasExecutionEngine, table: Any) -> None:
        super().__init__(execution_engine, pd.DataFrame())
        self._table = table
        self._loaded: dict[tuple[tuple[str, ...], str], pd.DataFrame] = {}
        try:
            self._stream = _Stream(**vars(open_table(table))) if is_one_shot(table) else None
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
            if condition is not None and not _is_pandas_query(condition):
                places = {
                    name: (pl.nth(position), whole.dtypes[position])
                    for position, name in enumerate(names)
                }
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
    for position, column in enumerate(table):
        if column.dtype.is_integer() and column.has_nulls():
            whole = pd.arrays.IntegerArray(
                column.fill_null(0).to_numpy(), column.is_null().to_numpy()
            )
            frame.isetitem(position, whole)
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
        overrides = {} if _is_pandas_query(condition) else {"row_condition": None}
        plain = PandasExecutionEngine(batch_data_dict={"rows": frame})
        return plain.get_domain_records({**domain, **overrides, "batch_id": "rows"})

    def get_domain_table(self, domain: dict[str, Any], columns: Sequence[str]) -> object:
        """Return the rows of a domain for the core to read, uncollected if they can be."""
        if (data := self._lazy_data(domain)) is None:
            return super().get_domain_records(domain)
        if (condition := condition_of(domain)) is None:
            return data.source()
        if _is_pandas_query(condition):
            # A name with a dot may be that of a field, whose whole column is then needed.
            whole = [name if name in data.names else name.partition(".")[0] for name in columns]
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
            columns = {name: (pl.nth(position), types[position]) for name, position in places}
            return frame.filter(translate(condition, columns)).select(pl.nth(range(len(positions))))

        def keep_each(frames: Iterator[pl.DataFrame]) -> Iterator[pl.DataFrame]:
            return (keep(frame.lazy()).collect() for frame in frames)

        frames = source.read(every)
        return keep(frames) if isinstance(frames, pl.LazyFrame) else keep_each(frames)

    return type(source)(source.names, read)


class TableAsset(DataFrameAsset):
    """A table that is passed to each run, as the batch parameter `dataframe`."""

    def build_batch_request(
        self, options: Any = None, batch_slice: Any = None, partitioner: Any = None
    ) -> BatchRequest[Any]:
        """Do as for a pandas frame, which is the only type that GX's own asset lets by."""
        if not options or set(options) != {"dataframe"}:
            raise BuildBatchRequestError(
                message="Pass the table as batch_parameters={'dataframe': table}, and nothing else."
            )
        request = super().build_batch_request(
            {"dataframe": pd.DataFrame()}, batch_slice, partitioner
        )
        request.options["dataframe"] = options["dataframe"]
        return request

    def _validate_batch_request(self, batch_request: BatchRequest[Any]) -> None:
        options = dict.fromkeys(batch_request.options, pd.DataFrame())
        super()._validate_batch_request(batch_request.copy(update={"options": options}))


class PolarsDatasource(Datasource[TableAsset, PolarsExecutionEngine]):
    """Polars and Arrow tables. Add one with `context.data_sources.add_fairchecks_polars(name)`."""

    asset_types: ClassVar[Sequence[type[DataAsset[Any, Any]]]] = [TableAsset]

    type: Literal["fairchecks_polars"] = "fairchecks_polars"
    assets: MutableSequence[TableAsset] = []  # noqa: RUF012  (pydantic copies defaults)

    @property
    def execution_engine_type(self) -> Any:
        """The engine that runs this source's batches."""
        return PolarsExecutionEngine

    def get_execution_engine(self) -> PolarsExecutionEngine:
        """Give each batch an engine of its own, so that no run can see another's table."""
        return PolarsExecutionEngine()

    def test_connection(self, test_assets: bool = True) -> None:
        """Do nothing: there is no connection."""

    def add_dataframe_asset(
        self, name: str, batch_metadata: dict[str, Any] | None = None
    ) -> TableAsset:
        """Add an asset whose table is passed to each run."""
        return self._add_asset(
            TableAsset(name=name, type="dataframe", batch_metadata=batch_metadata or {})
        )


_BATCH_ID = "fairchecks"


class _QuietValidator(Validator):
    def _determine_progress_bars(self) -> bool:
        return False


def evaluate(
    table: object,
    gx_suite: gx.ExpectationSuite,
    *,
    as_of: Day | None = None,
    expectation_parameters: dict[str, Any] | None = None,
    result_format: ResultFormatUnion = DEFAULT_RESULT_FORMAT,
) -> ExpectationSuiteValidationResult:
    """Validate a Polars, Arrow or pandas table by a GX suite. The active context is left alone.

    Args:
        table: The table. Fairness expectations read it in one pass, without collecting it.
        gx_suite: Fairness expectations, built-in ones, or both.
        as_of: The day with which windows end. By default it is today, in UTC.
        expectation_parameters: Values for suite parameters, over the suite's own.
        result_format: As in GX.

    Raises:
        SpecError: If the suite is empty, which GX would call a success.

    Examples:
        >>> import great_expectations as gx
        >>> gx_suite = gx.ExpectationSuite("loans", fairchecks.gx.expectations(suite))
        >>> fairchecks.gx.evaluate(table, gx_suite).success
        False
    """
    if not isinstance(gx_suite, gx.ExpectationSuite):
        raise SpecError(
            f"gx_suite must be an ExpectationSuite, not a {type(gx_suite).__name__}. Make one with "
            "gx.ExpectationSuite(name=..., expectations=fairchecks.gx.expectations(suite))."
        )
    if not gx_suite.expectations:
        raise SpecError("The suite has no expectations, so it could not fail. Add at least one.")
    engine = PolarsExecutionEngine()
    spec = RuntimeDataBatchSpec(batch_data=table)
    data, markers = engine.get_batch_data_and_markers(spec)
    engine.load_batch_data(_BATCH_ID, data)
    validator = _QuietValidator(engine)
    configurations = validator.process_expectations_for_validation(
        gx_suite.expectation_configurations,
        gx_suite.suite_parameters | (expectation_parameters or {}),
    )
    settings = {"result_format": getattr(result_format, "value", result_format)}
    with nullcontext() if as_of is None else judging_as_of(as_of):
        results = validator.graph_validate(configurations, settings)
    statistics = calc_validation_statistics(results)._asdict()
    return ExpectationSuiteValidationResult(
        success=statistics.pop("success"),
        results=results,
        suite_name=gx_suite.name,
        statistics=statistics,
        meta={
            "great_expectations_version": gx.__version__,
            "batch_spec": dict(spec),
            "batch_markers": markers,
        },
        batch_id=_BATCH_ID,
    )

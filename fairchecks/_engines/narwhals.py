"""Runs a plan, or a join, on Spark, DuckDB, Ibis or Dask. Only counts come back."""

from __future__ import annotations

import datetime as dt
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import reduce
from typing import Any, Literal

import narwhals.stable.v2 as nw
import polars as pl

from fairchecks._engines.batches import pandas_column, to_series
from fairchecks._engines.identifiers import kept_and_other, only_listed
from fairchecks._engines.polars import PILOT_ROWS, Buckets
from fairchecks._engines.sources import fields_of, find_columns
from fairchecks._tally.cells import (
    TEXT_TYPES,
    add_cells,
    count_about,
    refuse_days,
    refuse_identifiers,
    refuse_type,
)
from fairchecks._tally.days import TIME_PATTERN, Period
from fairchecks._tally.derived import (
    FINITE_PATTERN,
    INFINITIES,
    Number,
    Operations,
    RowExpressions,
)
from fairchecks._tally.group_by import (
    LARGEST_FLOAT,
    SAFE_TO_CUT_PATTERN,
    TEXTS,
    UNFIT,
    Aggregate,
    GroupBy,
    is_null_id,
)
from fairchecks._tally.partitions import Match
from fairchecks._tally.plan import Link, Plan, assign, refuse_repeats, wanted, with_keys
from fairchecks._tally.tally import Tally
from fairchecks._util.caps import CELLS
from fairchecks._util.extras import refuse_unsupported
from fairchecks._util.progress import interruptibly
from fairchecks._util.text import ANSWERS, quote
from fairchecks.errors import DataError

# Ibis' own `hexdigest` is missing on some of these.
_WITH_MD5 = ("duckdb", "postgres", "mysql", "pyspark", "databricks", "snowflake")


def _with_buckets(frame: nw.LazyFrame[Any], column: str, source: str, name: str) -> Any:
    """Add a column of buckets. `source` is the frame's name for the user's `column`."""
    dtype = frame.collect_schema()[source]
    if dtype.is_nested() or dtype in (nw.Binary, nw.Boolean, nw.Time, nw.Duration):
        refuse_identifiers(column, f"has the type {type(dtype).__name__}")
    if frame.implementation.is_dask():
        native = frame.to_native()
        buckets = native[[source]].map_partitions(_of_pandas, meta=(name, "string"))
        return nw.from_native(native.assign(**{name: buckets}))
    text, is_missing, is_fit = _spelling(nw.col(source), dtype)
    frame = _hashed(frame.with_columns(text.alias(name)), column, name)
    bucket = nw.when(is_fit).then(nw.col(name).str.head(2)).otherwise(nw.lit(UNFIT))
    return frame.with_columns(nw.when(~is_missing).then(bucket).alias(name))


def _of_pandas(table: Any) -> Any:
    import pandas as pd

    values = to_series(pandas_column(table, 0))
    values = values.cast(pl.String) if values.dtype in (*TEXT_TYPES, pl.Null) else values
    texts = pl.Series(TEXTS)[Buckets()(values)].to_list()
    return pd.Series(texts, index=table.index, dtype="string")


def _spelling(given: nw.Expr, dtype: Any) -> tuple[nw.Expr, nw.Expr, nw.Expr]:
    """Return what is hashed, whether that is missing, and whether all engines spell it alike."""
    is_missing, text = given.is_null(), given.cast(nw.String)
    is_fit = ~is_missing
    if dtype.is_float():
        is_missing |= given.is_nan()
        is_small = ~is_missing & given.is_between(-LARGEST_FLOAT, LARGEST_FLOAT)
        whole = nw.when(is_small).then(given).otherwise(nw.lit(0.0)).cast(nw.Int64)
        return whole.cast(nw.String), is_missing, is_small & (whole == given)
    if dtype.is_decimal():
        text = text.str.replace_all(r"[.]0*$", "")
        return text, is_missing, ~text.str.contains(".", literal=True)
    if dtype == nw.Datetime:
        day = given.dt.to_string("%Y-%m-%d")
        return day, is_missing, text == nw.concat_str(day, nw.lit(" 00:00:00"))
    return text, is_missing | is_null_id(text), is_fit


def _hashed(frame: nw.LazyFrame[Any], column: str, name: str) -> nw.LazyFrame[Any]:
    """Replace a column by its MD5 in hex."""
    native = frame.to_native()
    others = [other for other in frame.collect_schema().names() if other != name]
    if frame.implementation.is_duckdb():
        native = native.project(", ".join([*others, f"md5({name}) AS {name}"]))
    elif frame.implementation.is_ibis():
        native = native.mutate(**{name: _ibis_md5(native, column, native[name])})
    else:
        native = native.selectExpr(*others, f"md5({name}) AS {name}")
    return nw.from_native(native).lazy()  # type: ignore[no-any-return]


def _ibis_md5(table: Any, column: str, values: Any) -> Any:
    import ibis  # type: ignore[import-untyped,unused-ignore]

    def md5(text: str) -> None: ...

    if (backend := ibis.get_backend(table).name) not in _WITH_MD5:
        raise DataError(
            f"The cluster column {quote(column)} needs an MD5, which fairchecks cannot ask of "
            f"Ibis on {backend}. Use fairchecks.sql, or load the rows into Polars."
        )
    return ibis.udf.scalar.builtin(md5, signature=([values.type()], "string"))(values)


_NUMBER = FINITE_PATTERN.replace("(", "(?:")  # pandas warns of groups that capture
_BUCKETS = "bucket_{}"
_BINARY = ' COLLATE "C"'


def run_remotely(plan: Plan, table: Any) -> Tally:
    """Send each group-by to the engine that holds the table."""
    plan.refuse_rows()
    table = with_columns(table, plan.columns)
    frame = project(table, find_columns(list(map(str, table.columns)), plan.columns))
    names = dict(zip(plan.columns, frame.collect_schema().names(), strict=True))
    for column in sorted(plan.dated):
        frame = _without_nanoseconds(frame, names[column])
    if plan.period:
        frame = _within(frame, names[plan.period.column], plan.period)
    for column in sorted(plan.dated):
        frame = _in_utc(frame, names[column])
    for column in sorted(plan.numeric):
        frame = _in_seconds(frame, names[column])
    for position, listed in only_listed(plan).items():
        frame = _with_one_unlisted_number(frame, list(names.values())[position], listed)
    for column in sorted(plan.clusters):
        frame = _with_buckets(frame, column, names[column], _BUCKETS.format(names[column]))
    if frame.implementation.is_ibis():
        texts = [name for column, name in names.items() if column not in plan.numeric | plan.dated]
        frame = _ibis_bytes(frame.to_native(), texts)
    is_dask = frame.implementation.is_dask()
    operations = NarwhalsOperations(plan, frame.collect_schema(), is_dask=is_dask)
    return Tally({group_by: _count(frame, group_by, operations) for group_by in plan.group_bys})


def _within(frame: nw.LazyFrame[Any], name: str, period: Period) -> nw.LazyFrame[Any]:
    """Skip the rows of other days. The column stays bare, so that the engine can skip files."""
    times, dtype = nw.col(name), frame.collect_schema()[name]
    if dtype == nw.Date:
        is_needed = period.condition(times, nw.lit)
    elif isinstance(dtype, nw.Datetime):
        zone = dt.UTC if dtype.time_zone else None
        # An engine may take a time for one in its session's zone.
        is_needed = period.widened().condition(
            times, lambda day: dt.datetime.combine(day, dt.time(), zone)
        )
    elif dtype == nw.String:
        is_needed = period.widened().condition(times, lambda day: nw.lit(day.isoformat()))
        is_needed |= ~times.fill_null("").str.contains(TIME_PATTERN)
    else:
        return frame
    return frame.filter(is_needed | times.is_null())


def _with_one_unlisted_number(
    frame: nw.LazyFrame[Any], name: str, listed: list[str]
) -> nw.LazyFrame[Any]:
    """Do as for Polars. Dask is left alone, since pandas could turn large numbers into floats."""
    dtype, numbers = frame.collect_schema()[name], nw.col(name)
    if dtype not in (nw.Int32, nw.Int64) or frame.implementation.is_dask():
        return frame
    kept, other = kept_and_other(pl.Int32() if dtype == nw.Int32 else pl.Int64(), listed)
    is_kept = numbers.is_null() | numbers.is_in(kept.to_list())
    return frame.with_columns(nw.when(is_kept).then(numbers).otherwise(other).alias(name))


def _without_nanoseconds(frame: nw.LazyFrame[Any], name: str) -> nw.LazyFrame[Any]:
    """Cut DuckDB's nanoseconds off. Its casts round them, and Narwhals knows none with a zone."""
    native = frame.to_native()
    if not frame.implementation.is_duckdb() or not str(native[name].types[0]).endswith("_NS"):
        return frame
    in_utc = f"make_timestamp(epoch_ns({name}) // 1000)"
    return nw.from_native(native.project(f"* REPLACE ({in_utc} AS {name})")).lazy()  # type: ignore[no-any-return]


def _in_utc(frame: nw.LazyFrame[Any], name: str) -> nw.LazyFrame[Any]:
    """Turn times with a zone into those of UTC. DuckDB and Spark would go by the session's zone."""
    schema = frame.collect_schema()
    if not getattr(schema[name], "time_zone", None) or frame.implementation.is_ibis():
        return frame  # Ibis sets each of its sessions to UTC
    if frame.implementation.is_dask():
        return frame.with_columns(nw.col(name).dt.convert_time_zone("UTC"))
    is_duckdb = frame.implementation.is_duckdb()
    in_utc = (
        f"make_timestamp(epoch_us({name}))"
        if is_duckdb
        else f"TIMESTAMP_NTZ '1970-01-01' + unix_seconds({name}) * INTERVAL '1' SECOND"
    )
    columns = [f"{in_utc} AS {name}" if other == name else other for other in schema]
    native = frame.to_native()
    native = native.project(", ".join(columns)) if is_duckdb else native.selectExpr(*columns)
    return nw.from_native(native).lazy()  # type: ignore[no-any-return]


def _in_seconds(frame: nw.LazyFrame[Any], name: str) -> nw.LazyFrame[Any]:
    """Turn a column of durations into seconds. Narwhals can do that only on DuckDB and Dask."""
    native = frame.to_native()
    if hasattr(type(native), "toDF"):
        if type(native.schema[name].dataType).__name__ != "DayTimeIntervalType":
            return frame
        seconds = native[name].cast("interval day to second").cast("decimal(25, 6)")
        return nw.from_native(native.withColumn(name, seconds)).lazy()  # type: ignore[no-any-return]
    if frame.collect_schema()[name] != nw.Duration:
        return frame
    if frame.implementation.is_ibis():
        import ibis  # type: ignore[import-untyped,unused-ignore]

        start = ibis.timestamp("1970-01-01")
        seconds = (start + native[name]).delta(start, unit="microsecond") / 1e6
        return nw.from_native(native.mutate(**{name: seconds})).lazy()  # type: ignore[no-any-return]
    return frame.with_columns(nw.col(name).dt.total_microseconds() / 1e6)


def first_remote_rows(table: Any, rows: int) -> pl.DataFrame:
    """Fetch the first rows of each column that has a name of its own."""
    table = with_columns(table, ())
    names = list(map(str, table.columns))
    places = [position for position, name in enumerate(names) if names.count(name) == 1]
    start = collect(project(table, places).head(rows))
    return pl.DataFrame(dict(zip(map(names.__getitem__, places), start, strict=True)))


def _count(frame: Any, group_by: GroupBy, operations: NarwhalsOperations) -> pl.DataFrame:
    reader, shifts = RowExpressions(operations), {}
    for aggregate in (aggregate for aggregate in group_by.aggregates if not aggregate.unit):
        start = (
            operations.select(frame, value=reader.pilot(aggregate)).drop_nulls().head(PILOT_ROWS)
        )
        mean = collect(start.select(nw.col("value").mean()))["value"].fill_nan(None)
        shifts[aggregate] = mean.item() or 0.0

    def count(kept: Mapping[Aggregate, float]) -> pl.DataFrame:
        keys, sums, least, most = reader.row(group_by, kept)
        # Selected first, because Dask takes only plain columns inside an aggregation.
        rows = operations.select(frame, **keys, **sums, **least, **most)
        totals = [nw.len().alias("rows"), *(nw.col(name).sum() for name in sums)]
        totals += [*(nw.col(name).min() for name in least), *(nw.col(name).max() for name in most)]
        return collect(rows.group_by(*keys).agg(totals).head(CELLS.value + 1))

    return add_cells(group_by, [count_about(group_by, shifts, count)])


def with_columns(table: Any, wanted: Iterable[str]) -> Any:
    """Make columns of a Dask frame's named index, and of the wanted fields inside structs."""
    if hasattr(type(table), "npartitions"):
        name = table.index.name
        return table if name is None or name in table.columns else table.reset_index()
    if not (dotted := {name for name in wanted if "." in name} - set(table.columns)):
        return table
    names = list(table.columns)
    frame = project(table, list(range(len(names))))
    fields = [
        named_field
        for named_field in fields_of(zip(names, frame.collect_schema().dtypes(), strict=True))
        if named_field[0] in dotted
    ]
    added = {
        f"f{index}": reduce(
            lambda struct, name: struct.struct.field(name), path, nw.col(f"c{column}")
        )
        for index, (_, (column, path)) in enumerate(fields)
    }
    return (
        _named(frame.with_columns(**added), [*names, *(name for name, _ in fields)])
        if added
        else table
    )


def _named(frame: nw.LazyFrame[Any], names: Sequence[str]) -> Any:
    """Rename the columns in order. Spark would read a dot in a name as a path."""
    native = frame.to_native()
    if hasattr(type(native), "toDF"):
        return native.toDF(*names)
    return frame.rename(dict(zip(frame.collect_schema().names(), names, strict=True))).to_native()


def project(table: Any, positions: list[int]) -> nw.LazyFrame[Any]:
    """Return the columns safe names, and text no collation, which could merge its spellings.

    Spark reads a dot as a path, and ignores the case of names.
    """
    names = [f"c{position}" for position in range(len(table.columns))]
    wanted = [names[position] for position in positions]
    if hasattr(type(table), "toDF"):
        refuse_unsupported("pyspark", "fairchecks")
        table = table.toDF(*names).select(*wanted)
        table = table.selectExpr(*map(_spark_column, table.schema))
    elif hasattr(type(table), "sql_query"):  # DuckDB
        collated = {position for position in positions if str(table.types[position]) == "VARCHAR"}
        columns = (
            f"#{position + 1}{_BINARY * (position in collated)} AS {names[position]}"
            for position in positions
        )
        table = table.project(", ".join(columns))
    else:
        frame = nw.from_native(table).lazy()
        table = frame.select(
            nw.nth(position).alias(names[position]) for position in positions
        ).to_native()
    return nw.from_native(table).lazy()  # type: ignore[no-any-return]


def _spark_column(field: Any) -> str:
    if getattr(field.dataType, "collation", "UTF8_BINARY") == "UTF8_BINARY":
        return str(field.name)
    return f"{field.name} COLLATE UTF8_BINARY AS {field.name}"


def _ibis_bytes(table: Any, names: list[str]) -> nw.LazyFrame[Any]:
    """Ibis has no word for a collation, so text is grouped as bytes where the backend has one."""
    import ibis  # type: ignore[import-untyped,unused-ignore]

    def unary(text: str) -> None: ...
    def binary(text: str, encoding: str) -> None: ...

    builtin, one, two = ibis.udf.scalar.builtin, ["string"], ["string", "string"]
    encode = builtin(unary, name="encode", signature=(one, "binary"))
    plain = builtin(unary, name="text", signature=(one, "string"))
    convert = builtin(binary, name="convert_to", signature=(two, "binary"))
    ways = {
        "duckdb": encode,
        "postgres": lambda text: convert(plain(text), "UTF8"),
        **dict.fromkeys(
            ("mysql", "sqlite", "pyspark", "databricks"),
            lambda expression: expression.cast("binary"),
        ),
    }
    way = ways.get(ibis.get_backend(table).name)
    changed = {name: way(table[name]) for name in names if way and table[name].type().is_string()}
    return nw.from_native(table.mutate(**changed)).lazy()  # type: ignore[no-any-return]


def collect(frame: nw.LazyFrame[Any]) -> pl.DataFrame:
    """Fetch a small result."""
    # DuckDB may not notice Ctrl-C until a query ends. A relation's connection is not public.
    cancel = getattr(getattr(frame.to_native(), "_con", None), "interrupt", None)
    try:
        table = interruptibly(lambda: frame.collect(backend="pyarrow"), cancel).to_native()
    except Exception as error:
        # On Ctrl-C, PySpark cancels the job, and then raises the job's failure in its place.
        if isinstance(error.__context__, KeyboardInterrupt):
            raise KeyboardInterrupt from None
        raise
    return pl.DataFrame({name: to_series(table[name]) for name in table.column_names})


class NarwhalsOperations(Operations):
    """The operations in Narwhals, over a frame of the plan's columns, and then their buckets."""

    def __init__(self, plan: Plan, schema: Mapping[str, Any], *, is_dask: bool = False) -> None:
        self._labels, self._is_dask = plan.labels, is_dask
        self._names = dict(zip(plan.columns, schema, strict=False))
        self._columns = {
            column: (nw.col(name), schema[name]) for column, name in self._names.items()
        }
        self._steps: dict[str, nw.Expr] = {}

    def select(self, frame: nw.LazyFrame[Any], **columns: nw.Expr) -> nw.LazyFrame[Any]:
        """Compute expressions, after the values that `once` named for them. Each serves once."""
        steps, self._steps = self._steps, {}
        for name, value in steps.items():
            frame = frame.with_columns(value.alias(name))
        return frame.select(**columns)

    def once(self, value: nw.Expr) -> nw.Expr:
        # Written out at each use, a score's bin would hold its score 300 times.
        self._steps[name := f"step_{len(self._steps)}"] = value
        return nw.col(name)

    def raw(self, column: str) -> nw.Expr:
        values, dtype = self._columns[column]
        if dtype.is_nested():
            refuse_type(column, type(dtype).__name__, as_number=False)
        return values

    def number(self, column: str) -> Number:
        values, dtype = self._columns[column]
        if dtype in (nw.String, nw.Categorical, nw.Enum):
            # A cast that fails would raise, and quote the row.
            text = values.cast(nw.String).fill_null("").str.strip_chars().str.to_lowercase()
            for digit in ("0", "1") if column in self._labels else ():
                words = [word for word, answer in ANSWERS.items() if answer == digit]
                text = nw.when(text.is_in(words)).then(nw.lit(digit)).otherwise(text)
            readable = text.str.contains(_NUMBER) | text.is_in(list(INFINITIES))
            number = nw.when(readable).then(text).otherwise(nw.lit("nan")).cast(nw.Float64)
            return Number(number, ~readable & (text != "") & (text != "nan"))
        if not (dtype.is_numeric() or dtype in (nw.Boolean, nw.Object)):
            refuse_type(column, type(dtype).__name__, as_number=True)
        return Number(values.cast(nw.Float64), bits=32 if dtype == nw.Float32 else 64)

    def day(self, column: str) -> nw.Expr:
        values, dtype = self._columns[column]
        if dtype == nw.Datetime:
            # pandas has no type for dates.
            return values.dt.truncate("1d") if self._is_dask else values.dt.date()
        if dtype not in (nw.Date, nw.String, nw.Categorical, nw.Enum, nw.Object):
            refuse_days(column, type(dtype).__name__)
        if dtype in (nw.Date, nw.Object):
            return values
        text = values.cast(nw.String).fill_null("").str.strip_chars()
        is_safe = text.str.contains(SAFE_TO_CUT_PATTERN)
        return nw.when(is_safe).then(text.str.head(10)).otherwise(text)

    def bucket(self, column: str) -> nw.Expr:
        return nw.col(_BUCKETS.format(self._names[column]))

    def constant(self, value: float) -> nw.Expr:
        return nw.lit(float(value), nw.Float64)

    def code(self, status: int) -> nw.Expr:
        return nw.lit(int(status), nw.Int32)

    def equal(self, one: nw.Expr, other: nw.Expr) -> nw.Expr:
        return one == other

    def function(self, name: Literal["abs", "floor", "log"], value: nw.Expr) -> nw.Expr:
        if name == "abs":
            return value.abs()
        value = self.once(value)  # each of the others uses it several times
        if name == "floor":  # Spark's and Ibis' own floor gives an integer, which can overflow
            large = value.abs() >= 2.0**52
            small = nw.when(large).then(self.constant(0)).otherwise(value)
            return nw.when(large).then(value).otherwise(small.floor().cast(nw.Float64))
        return value.log(math.e)

    def case(
        self, branches: Sequence[tuple[nw.Expr, nw.Expr]], otherwise: nw.Expr | None
    ) -> nw.Expr:
        chosen = otherwise
        for condition, value in reversed(branches):
            then = nw.when(condition.fill_null(False)).then(value)
            chosen = then if chosen is None else then.otherwise(chosen)
        return chosen  # type: ignore[return-value]


def tally_remotely(predictions: Any, plan: Plan, links: Sequence[Link]) -> Tally:
    """Join, and then count what the plan asks for."""
    plan.refuse_rows()
    tables = [
        with_columns(table, with_keys(plan, links).columns)
        for table in (predictions, *(link.table for link in links))
    ]
    names = [[*map(str, table.columns)] for table in tables]
    taken = assign(plan, links, names)
    # Safe names, which are the same for a column in every table.
    safe = {name: f"j{index}" for index, name in enumerate(with_keys(plan, links).columns)}
    frames = []
    for table_index, table in enumerate(tables):
        columns = wanted(links, taken, table_index)
        frame = project(table, find_columns(names[table_index], columns))
        old = frame.collect_schema().names()
        frames.append(frame.rename(dict(zip(old, map(safe.__getitem__, columns), strict=True))))
    joined, rows, matches = frames[0], _height(frames[0]), []
    for table_index, link in enumerate(links, 1):
        key_columns = [safe[key] for key in link.keys]
        joined, other = (
            _keyed(joined, frames[table_index], key_columns),
            _keyed(frames[table_index], joined, key_columns),
        )
        keys = [f"key_{name}" for name in key_columns]
        left, right = joined.drop_nulls(keys), other.drop(key_columns).drop_nulls(keys)
        for place, frame in [(0, left), (table_index, right)][link.many_to_one :]:
            times = frame.group_by(keys).agg(nw.len().alias("times"))
            refuse_repeats(place, link.keys, _height(times.filter(nw.col("times") > 1)))
        unmatched = rows - _height(left.join(right, on=keys, how="semi"))
        spare = _height(other) - _height(right.join(left, on=keys, how="semi"))
        matches.append(Match(tuple(taken[table_index] or link.keys), rows, unmatched, spare))
        joined = joined.join(right, on=keys, how="left").drop(keys)
    native = joined.select(nw.col(safe[name]).alias(name) for name in plan.columns).to_native()
    return replace(run_remotely(plan, native), _joins=tuple(matches))


def _keyed(
    frame: nw.LazyFrame[Any], other: nw.LazyFrame[Any], keys: list[str]
) -> nw.LazyFrame[Any]:
    """Add the keys as they are compared. A cast of text to a number could fail, and quote a key."""
    schema, other_schema = frame.collect_schema(), other.collect_schema()
    columns = {}
    for name in keys:
        key = nw.col(name)
        if not (schema[name].is_numeric() and other_schema[name].is_numeric()):
            text = key.cast(nw.String)
            key = nw.when(~key.is_null() & (text.str.strip_chars() != "")).then(text)
        elif schema[name].is_float():
            key = key.fill_nan(None)
        columns[f"key_{name}"] = key
    return frame.with_columns(**columns)


def _height(frame: nw.LazyFrame[Any]) -> int:
    return int(collect(frame.select(rows=nw.len()))["rows"].item())

"""Writes a group-by as SQL, in each dialect."""

from __future__ import annotations

import datetime as dt
import math
import sqlite3
import sys
import uuid
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Literal, get_args

from sqlglot import exp

from fairchecks._engines.polars import PILOT_ROWS
from fairchecks._tally.cells import refuse_days, refuse_identifiers, refuse_type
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
    NULL_IDS,
    SAFE_TO_CUT_PATTERN,
    UNFIT,
    Aggregate,
    GroupBy,
    bucket_of,
)
from fairchecks._util.caps import CELLS
from fairchecks._util.text import ANSWERS, NAMES, NULL_TIME, quote
from fairchecks.errors import DataError

# What a column holds. A `bit` is a number that its driver hands over as something else. A `time`
# has no zone, and a `zoned` one has.
OtherKind = Literal["date", "time", "zoned", "duration", "other"]
Kind = Literal["number", "float32", "boolean", "bit", "text", "unknown", OtherKind]
OTHER_KINDS = get_args(OtherKind)

# These store a name that was not quoted in capitals.
IN_CAPITALS = ("snowflake", "oracle")
# How to compare text by its bytes, whatever the collation of its column or its database.
_BY_BYTES = {
    "sqlite": "{} COLLATE BINARY",
    "postgres": 'CAST({} AS TEXT) COLLATE "C"',
    "duckdb": 'CAST({} AS TEXT) COLLATE "C"',
    # Bytes that are no text would all be converted to question marks.
    "mysql": "IF(CHARSET({0}) = 'binary', CAST({0} AS BINARY), "
    "CAST(CONVERT({0} USING utf8mb4) AS BINARY))",
    "tsql": "{} COLLATE Latin1_General_BIN2",
    **dict.fromkeys(("spark", "databricks"), "CAST({} AS BINARY)"),
    **dict.fromkeys(("snowflake", "bigquery"), "COLLATE({}, '')"),
}
# The same for text that functions will read.
_PLAIN_TEXT = {
    **dict.fromkeys(("postgres", "duckdb"), 'CAST({} AS TEXT) COLLATE "C"'),
    "mysql": "CONVERT({} USING utf8mb4) COLLATE utf8mb4_bin",
}
# A zoned time as a clock in UTC shows it, where that is not written with AT TIME ZONE.
_IN_UTC = {
    "duckdb": "MAKE_TIMESTAMP(EPOCH_US(CAST({} AS TIMESTAMPTZ)))",  # several times as fast
    "mysql": "CONVERT_TZ({}, @@session.time_zone, '+00:00')",
    "snowflake": "CONVERT_TIMEZONE('UTC', {})",
    "bigquery": "DATE({}, 'UTC')",
    "clickhouse": "toDate32({}, 'UTC')",
    "tsql": "SWITCHOFFSET(CAST({} AS DATETIMEOFFSET), 0)",
    # Their drivers may give one name to times with and without a zone.
    **dict.fromkeys(
        ("spark", "databricks"),
        "IF(TYPEOF({0}) = 'timestamp', "
        "DATE_FROM_UNIX_DATE(FLOOR(UNIX_MICROS(CAST({0} AS TIMESTAMP)) / 86400000000)), "
        "CAST({0} AS DATE))",
    ),
}
# DuckDB's casts round nanoseconds, which would move the last instant of a day into the next.
_DUCKDB_CLOCK = "IF(TYPEOF({0}) LIKE '%NS', MAKE_TIMESTAMP(EPOCH_NS({0}) // 1000), {1})"
_TYPES_OF_TIMES = {"date": "date", "time": "datetime", "zoned": "timestamptz"}
# These have no NaN. The others take one to equal another.
WITHOUT_NAN = ("sqlite", "mysql", "tsql")
_INFINITY = dict.fromkeys(("trino", "presto", "athena"), "Infinity")
# Under this, a product is 0 for our purposes, and far from where PostgreSQL raises an underflow.
_TINY = 1e-300


def by_bytes(sql: str, dialect: str) -> str:
    """Return text under no collation, since one may ignore letter case, accents or spaces."""
    return _BY_BYTES.get(dialect, "{}").format(sql)


def trimmed(sql: str, dialect: str) -> exp.Expression:
    """Return a value's text without outer spaces, tabs and line ends, and under no collation."""
    plain = _PLAIN_TEXT.get(dialect)
    text: exp.Expression = exp.Var(this=plain.format(sql) if plain else sql)
    text = text if plain else exp.cast(text, "text")
    for blank in "\t\r\n":
        text = exp.Anonymous(this="REPLACE", expressions=[text, *map(exp.convert, (blank, " "))])
    return exp.Trim(this=text)


def double(value: exp.Expression) -> exp.Expression:
    """Cast to a 64-bit float."""
    return exp.Cast(this=value, to=exp.DataType.build("DOUBLE"))


def constant(value: float, dialect: str) -> exp.Expression:
    """Write a 64-bit float, which may be infinite."""
    if dialect in ("mysql", "tsql") and math.isinf(value):  # which have no infinity
        value = math.copysign(sys.float_info.max, value)
    text = repr(float(value))
    if dialect == "sqlite":
        number = exp.Literal.number(text.removeprefix("-").replace("inf", "9e999"))
        return exp.Paren(this=exp.Neg(this=number)) if value < 0 else number
    # As text, since a bare 0.7 is a decimal, which engines round in their own ways.
    return double(exp.Literal.string(text.replace("inf", _INFINITY.get(dialect, "inf"))))


def matches(text: exp.Expression, pattern: str, dialect: str) -> exp.Expression:
    """Test text against a regular expression."""
    pattern = pattern.replace("(?:", "(")  # Snowflake has only plain groups
    if dialect == "mysql":  # MariaDB has only the operator
        return exp.Var(this=f"({text.sql(dialect)} REGEXP '{pattern}')")
    return exp.RegexpLike(this=text, expression=exp.Literal.string(pattern))


def product(one: exp.Expression, other: exp.Expression, dialect: str) -> exp.Expression:
    """Multiply. PostgreSQL raises where a product is too small for a float, and others give 0."""
    if dialect != "postgres":
        return one * other
    tiny, unit, zero = (constant(value, dialect) for value in (_TINY, 1, 0))
    size = exp.func("LEAST", exp.func("GREATEST", exp.Abs(this=other.copy()), tiny), unit)
    is_tiny = exp.Abs(this=one.copy()) < exp.Div(this=tiny.copy(), expression=size, typed=True)
    return exp.Case(ifs=[exp.If(this=is_tiny, true=zero)], default=one * other)


_SQLITE_FUNCTION = "fairchecks_bucket"
# Those whose MD5 is of UTF-8, and comes as hex in lower case.
_WITH_MD5 = (
    *("postgres", "duckdb", "mysql", "spark", "databricks", "snowflake", "bigquery", "redshift"),
    *("trino", "presto", "athena"),
)
_WITH_PATTERNS = (*_WITH_MD5, "clickhouse")
_DAY, _UUID = "____-__-__", "-".join("_" * size for size in (8, 4, 4, 4, 12))


def prepare_sqlite(cursor: Any) -> None:
    """Give SQLite the MD5 that it lacks."""
    with suppress(sqlite3.OperationalError):  # it has the function, and an open query may use it
        cursor.connection.create_function(_SQLITE_FUNCTION, 1, bucket_of, deterministic=True)


def bucket(column: str, values: exp.Expression, kind: Kind, dialect: str) -> exp.Expression:
    """Return the buckets of a column."""
    if kind in ("boolean", "bit"):
        refuse_identifiers(column, "holds booleans")
    if dialect == "sqlite":
        return exp.Anonymous(this=_SQLITE_FUNCTION, expressions=[values])
    if dialect not in _WITH_MD5 or kind == "unknown":
        raise DataError(
            f"The cluster column {quote(column)} needs an MD5 that agrees with other engines', "
            f"and fairchecks knows none for its type in {dialect}. Load the rows into Polars."
        )
    word = trimmed(values.sql(dialect), dialect)
    is_null_word: exp.Expression = exp.Lower(this=word.copy()).isin(*NULL_IDS)
    if kind == "text":
        is_null_word = (is_null_word & ~word.isin(*NAMES)) | word.eq(NULL_TIME)
    case = exp.case().when(values.is_(exp.Null()) | is_null_word, exp.Null())
    if dialect == "mysql" and kind == "text":  # whose driver takes bytes for text
        case = case.when(
            exp.Var(this=f"CHARSET({values.sql(dialect)}) = 'binary'"), exp.convert(UNFIT)
        )
    for is_fit, text in _spellings(values, kind):
        digest = exp.Substring(
            this=_md5(text, dialect), start=exp.convert(1), length=exp.convert(2)
        )
        if is_fit is None:
            return case.else_(digest)
        case = case.when(is_fit, digest)
    return case.else_(exp.convert(UNFIT))


def _spellings(
    values: exp.Expression, kind: Kind
) -> list[tuple[exp.Expression | None, exp.Expression]]:
    """Return the texts to hash, each with the condition under which it holds."""
    if kind == "text":
        return [(None, values)]
    text: exp.Expression = exp.cast(values, "text")
    if kind in OTHER_KINDS:
        for midnight in (" 00:00:00.000000", " 00:00:00"):
            text = exp.Anonymous(
                this="REPLACE", expressions=[text, *map(exp.convert, (midnight, ""))]
            )
        return [(text.like(_DAY) | text.like(_UUID), text)]
    is_whole = values.between(-LARGEST_FLOAT, LARGEST_FLOAT) & values.eq(
        exp.Floor(this=values.copy())
    )
    lower = exp.Lower(this=text.copy())
    is_digits = ~exp.or_(*(lower.like(f"%{mark}%") for mark in ".ei"))
    return [(is_whole, exp.cast(exp.cast(values, "bigint"), "text")), (is_digits, text)]


def _md5(text: exp.Expression, dialect: str) -> exp.Expression:
    if dialect == "postgres":
        return exp.Var(this=f"MD5(CONVERT_TO(CAST({text.sql(dialect)} AS TEXT), 'UTF8'))")
    if dialect == "mysql":
        return exp.Var(this=f"MD5({by_bytes(text.sql(dialect), dialect)})")
    return exp.MD5(this=exp.cast(text, "text"))


_SOURCE = "source"


@dataclass(frozen=True)
class Statements:
    """The queries on one table.

    Attributes:
        dialect: sqlglot's name for the dialect.
        source: What stands after FROM: a table's quoted name, or a query in brackets.
        where: A condition on the rows.
        columns: For each column of the suite, its name in the database and its kind.
        labels: The columns in which a yes or a no is a number too.
        period: The days that are needed, if the rows of others may be skipped.
    """

    dialect: str
    source: str
    where: str | None
    columns: Mapping[str, tuple[str, Kind]]
    labels: frozenset[str] = frozenset()
    period: Period | None = None

    def on(self, columns: Mapping[str, tuple[str, Kind]]) -> Statements:
        """Return the statements for known columns."""
        return replace(self, columns=columns)

    def with_fields(self, names: Sequence[str]) -> Statements:
        """Return the statements for the table with some fields of its structs as columns."""
        query = exp.select("*").from_(exp.Table(this=exp.Var(this=_MARK), alias=_SOURCE))
        for name in names:
            column, *path = (exp.Identifier(this=part, quoted=True) for part in name.split("."))
            field = exp.Dot.build([exp.column(column, _SOURCE), *path])
            query = query.select(exp.alias_(field, exp.Identifier(this=name, quoted=True)))
        return replace(self, source=f"({self._write(query)})", where=None)

    def probe(self) -> str:
        """Return a query for the columns' names and types, and no row."""
        return f"SELECT * FROM {self.source} AS {_SOURCE} WHERE 1 = 0"

    def first_rows(self, rows: int) -> str:
        """Return a query for a few whole rows."""
        return self._write(self._select({}).select("*").limit(rows))

    def declared_types(self) -> str | None:
        """Return a query for the types that a SQLite table declares, which its driver omits."""
        if self.dialect != "sqlite" or self.source.startswith("("):
            return None
        names = [_text(part.name) for part in exp.to_table(self.source, dialect="sqlite").parts]
        arguments = ", ".join(name.sql("sqlite") for name in reversed(names))
        return f"SELECT name, type FROM pragma_table_xinfo({arguments})"

    def pilot(self, aggregate: Aggregate) -> str:
        """Return a query for a number that lies among an aggregate's values."""
        values = self._select({"x": RowExpressions(_Sql(self)).pilot(aggregate)}).subquery("every")
        known = exp.select("x").from_(values).where("x IS NOT NULL").limit(PILOT_ROWS)
        return self._write(exp.select("AVG(x)").from_(known.subquery("few")))

    def cells(self, group_by: GroupBy, shifts: Mapping[Aggregate, float]) -> tuple[str, list[str]]:
        """Return the query for a group-by's cells, and the names of its result's columns."""
        expressions = RowExpressions(_Sql(self))
        keys = {group_by.key_name(key): expressions.key(key) for key in group_by.grouped_keys}
        _, sums, least, most = expressions.amounts(group_by, shifts)
        rows = self._select(keys | sums | least | most).subquery("cells")
        # Not `rows`, which is a reserved word.
        totals = ["COUNT(*) AS n", *(f"SUM({name}) AS {name}" for name in sums)]
        totals += [f"MIN({name}) AS {name}" for name in least]
        totals += [f"MAX({name}) AS {name}" for name in most]
        query = exp.select(*keys, *totals).from_(rows).group_by(*keys).limit(CELLS.value + 1)
        return self._write(query), [*keys, "rows", *sums, *least, *most]

    def project(self, aliases: Mapping[str, str]) -> str:
        """Return a query for some of the suite's columns, under other names."""
        named = {alias: _Sql(self).column(column) for alias, column in aliases.items()}
        return self._write(self._select(named))

    def _select(self, named: Mapping[str, exp.Expression]) -> exp.Select:
        aliased = (exp.alias_(value, name) for name, value in named.items())
        select = exp.select(*aliased).from_(exp.Table(this=exp.Var(this=_MARK), alias=_SOURCE))
        return select.where(_Sql(self).is_needed(self.period)) if self.period else select

    def _write(self, query: exp.Select) -> str:
        """The user's own SQL goes in afterwards, so that it reaches the database as written."""
        source = self.source
        if self.where:
            source = f"(SELECT * FROM {source}{self._alias} WHERE (\n{self.where}\n))"
        # sqlglot would indent the second line of a name too.
        is_pretty = not any("\n" in node.name for node in query.find_all(exp.Identifier, exp.Var))
        return query.sql(self.dialect, pretty=is_pretty).replace(_MARK, source)

    @property
    def _alias(self) -> str:
        """A table keeps its own name, so that a condition can use it."""
        return f" AS {_SOURCE}" if self.source.startswith("(") else ""


# No column's name can hold this.
_MARK = f"source_{uuid.uuid4().hex}"


def _text(value: str) -> exp.Expression:
    return exp.Literal.string(value)


class _Sql(Operations):
    """The operations in SQL."""

    def __init__(self, statements: Statements) -> None:
        self._columns = statements.columns
        self._dialect, self._labels = statements.dialect, statements.labels

    def column(self, column: str) -> exp.Expression:
        # Qualified, because SQLite reads a quoted name that it does not know as text.
        return exp.column(exp.Identifier(this=self._columns[column][0], quoted=True), _SOURCE)

    def raw(self, column: str) -> exp.Expression:
        values, kind = self.column(column), self._columns[column][1]
        if kind == "text" or self._dialect == "sqlite":
            return exp.Var(this=by_bytes(values.sql(self._dialect), self._dialect))
        if self._dialect == "mysql" and kind in ("bit", "float32"):  # it sends a FLOAT rounded
            return values + 0 if kind == "bit" else double(values)
        return values

    def number(self, column: str) -> Number:
        values, kind = self.column(column), self._columns[column][1]
        if kind == "duration" and self._dialect in ("postgres", "duckdb"):
            return Number(double(exp.Extract(this=exp.var("EPOCH"), expression=values)))
        if kind in OTHER_KINDS:
            refuse_type(column, "of a date, a time or the like", as_number=True)
        if kind == "unknown":
            raise DataError(
                f"The column {quote(column)} must hold numbers, but its driver does not tell its "
                "type in a way that fairchecks knows, and a cast could misread it. Check dialect, "
                "or load the rows into Polars. A decision from the query can be a prediction."
            )
        if self._dialect == "sqlite":  # whose cast turns text that is no number into 0
            text = exp.Lower(this=trimmed(values.sql("sqlite"), "sqlite"))
            return self._from_text(column, text, double(values).eq(values), values)
        if kind == "boolean":
            return Number(
                self.case([(values, self.constant(1)), (~values, self.constant(0))], None)
            )
        if kind != "text":
            return Number(double(self.raw(column)), bits=32 if kind == "float32" else 64)
        # A cast that fails would raise and quote the row, or in MySQL give 0.
        text = exp.Lower(this=trimmed(values.sql(self._dialect), self._dialect))
        return self._from_text(column, text, matches(text, FINITE_PATTERN, self._dialect), text)

    def _from_text(
        self, column: str, text: exp.Expression, readable: exp.Expression, digits: exp.Expression
    ) -> Number:
        words = INFINITIES | (ANSWERS if column in self._labels else {})
        spellings = {
            size: [_text(word) for word in words if words[word] == size] for size in words.values()
        }
        named = [
            (text.isin(*literals), self.constant(float(size)))
            for size, literals in spellings.items()
        ]
        number = exp.func(
            "COALESCE", double(self.case([(readable, digits)], None)), self.case(named, None)
        )
        return Number(number, number.is_(exp.Null()) & ~text.isin(_text(""), _text("nan")))

    def day(self, column: str) -> exp.Expression:
        values, kind = self.column(column), self._columns[column][1]
        if kind == "text" or self._dialect == "sqlite":
            text = trimmed(values.sql(self._dialect), self._dialect)
            day = exp.Substring(this=text, start=exp.convert(1), length=exp.convert(10))
            return exp.case().when(self._is_safe_to_cut(text), day).else_(text)
        if kind in ("number", "float32", "boolean", "bit"):
            refuse_days(column, "of a number")
        if kind == "duration":
            refuse_days(column, "of a duration")
        clock = written = values.sql(self._dialect)
        # SQL Server's drivers do not tell its zoned times from others.
        if kind == "zoned" or self._dialect == "tsql":
            clock = _IN_UTC.get(self._dialect, "({} AT TIME ZONE 'UTC')").format(written)
        if self._dialect == "duckdb" and kind in ("time", "zoned"):
            clock = _DUCKDB_CLOCK.format(written, clock)
        return exp.cast(values if clock == written else exp.Var(this=clock), "date")

    def _is_safe_to_cut(self, text: exp.Expression) -> exp.Expression:
        """Without patterns, only the usual forms are known. The others come back whole."""
        if self._dialect in _WITH_PATTERNS:
            return matches(text, SAFE_TO_CUT_PATTERN, self._dialect)
        rest: exp.Expression = exp.Substring(
            this=text, start=exp.convert(11), length=exp.convert(99)
        )
        for part in ("+00:00", *"0123456789:."):
            rest = exp.Anonymous(this="REPLACE", expressions=[rest, _text(part), _text("")])
        has_clock = text.like("__________T%") | text.like("__________ %")
        return ~text.like("____-%") | (has_clock & rest.isin("T", "TZ", " ", " Z", "  UTC"))

    def is_needed(self, period: Period) -> exp.Expression | None:
        """Return the rows that a period needs, or None if the column's type gives no safe way.

        The bare column meets constants of its own type, so that a warehouse can skip partitions.
        """
        values, kind = self.column(period.column), self._columns[period.column][1]
        if kind == "text" or self._dialect == "sqlite":
            return self._text_is_needed(values, period)
        if kind not in _TYPES_OF_TIMES:
            return None

        def midnight(day: dt.date) -> exp.Expression:
            text = day.isoformat() if kind == "date" else f"{day} 00:00:00"
            return exp.cast(_text(text), _TYPES_OF_TIMES[kind])

        # The database reads a zoned constant in the session's zone.
        period = period.widened() if kind == "zoned" else period
        is_needed: exp.Expression = period.condition(values, midnight) | values.is_(exp.Null())
        if self._dialect == "mysql":  # whose zero date stands for no date
            is_needed |= values < _text("1000-01-01")
        return is_needed

    def _text_is_needed(self, values: exp.Expression, period: Period) -> exp.Expression | None:
        """Text that is no time may sort anywhere, and must be noticed."""
        sql = values.sql(self._dialect)
        text = exp.Var(this=_PLAIN_TEXT.get(self._dialect, "{}").format(sql))
        if self._dialect == "sqlite":
            day = f"SUBSTR({sql}, 1, 10)"
            is_day: exp.Expression = exp.Var(
                this=f"(DATE({day}, '+0 days') IS {day} AND DATE({sql}) IS NOT NULL)"
            )
        elif self._dialect in _WITH_PATTERNS:
            is_day = matches(text, TIME_PATTERN, self._dialect)
        else:
            return None
        is_inside: exp.Expression = period.widened().condition(text, lambda day: _text(str(day)))
        return is_inside | values.is_(exp.Null()) | ~is_day

    def bucket(self, column: str) -> exp.Expression:
        return bucket(column, self.column(column), self._columns[column][1], self._dialect)

    def constant(self, value: float) -> exp.Expression:
        return constant(value, self._dialect)

    def product(self, one: exp.Expression, other: exp.Expression) -> exp.Expression:
        return product(one, other, self._dialect)

    def code(self, status: int) -> exp.Expression:
        return exp.Literal.number(int(status))

    def equal(self, one: exp.Expression, other: exp.Expression) -> exp.Expression:
        return one.eq(other)

    def function(
        self, name: Literal["abs", "floor", "log"], value: exp.Expression
    ) -> exp.Expression:
        functions: dict[str, type[exp.Expression]] = {
            "abs": exp.Abs,
            "floor": exp.Floor,
            "log": exp.Ln,
        }
        return functions[name](this=value.copy())

    def case(
        self,
        branches: Sequence[tuple[exp.Expression, exp.Expression]],
        otherwise: exp.Expression | None,
    ) -> exp.Expression:
        ifs = [exp.If(this=condition.copy(), true=value.copy()) for condition, value in branches]
        return exp.Case(ifs=ifs, default=None if otherwise is None else otherwise.copy())

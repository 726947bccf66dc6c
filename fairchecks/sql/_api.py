"""Runs a plan, or a join, in a database through its DB-API driver. Only counts come back.

Nothing here ever shows a connection, which may hold a password.
"""

from __future__ import annotations

import datetime as dt
import re
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field, replace
from decimal import Decimal
from functools import partial
from typing import Any, NamedTuple

import polars as pl
from sqlglot import Dialect, Dialects, TokenType, exp
from sqlglot.errors import SqlglotError

from fairchecks._engines.dispatch import Deferred
from fairchecks._engines.sources import find_columns
from fairchecks._engines.sql import (
    IN_CAPITALS,
    OTHER_KINDS,
    WITHOUT_NAN,
    Kind,
    Statements,
    by_bytes,
    prepare_sqlite,
    trimmed,
)
from fairchecks._report.report import Report
from fairchecks._spec.rule import plan_for
from fairchecks._suite import Suite, as_suite
from fairchecks._tally.cells import add_cells, as_texts, count_about, refuse_type
from fairchecks._tally.days import Day, read_as_of
from fairchecks._tally.group_by import Aggregate, GroupBy
from fairchecks._tally.partitions import Match
from fairchecks._tally.plan import Link, Plan, assign, refuse_repeats, wanted, with_keys
from fairchecks._tally.tally import Tally
from fairchecks._util.progress import interruptibly
from fairchecks._util.text import did_you_mean, quote
from fairchecks.errors import SpecError

_DRIVERS = {
    "sqlite3": "sqlite",
    "duckdb": "duckdb",
    "_duckdb": "duckdb",
    "psycopg": "postgres",
    "psycopg2": "postgres",
    "pg8000": "postgres",
    **dict.fromkeys(("pymysql", "MySQLdb", "mysql.connector", "mariadb"), "mysql"),
    "snowflake": "snowflake",
    "google.cloud.bigquery": "bigquery",
    "databricks": "databricks",
}


def _is_sqlalchemy(connection: object, *classes: str) -> bool:
    engine = sys.modules.get("sqlalchemy.engine")
    return engine is not None and isinstance(
        connection, tuple(getattr(engine, name) for name in classes)
    )


def dialect_of(connection: Any) -> str:
    """Tell the dialect from the connection's class."""
    if _is_sqlalchemy(connection, "Engine", "Connection"):
        return str(connection.dialect.name)
    if not hasattr(connection, "cursor"):
        raise SpecError(
            f"connection must be a DB-API connection or a SQLAlchemy engine, not a "
            f"{type(connection).__name__}. For a URL, pass sqlalchemy.create_engine(url)."
        )
    inner = getattr(connection, "dbapi_connection", connection)
    for cls in type(inner).__mro__:
        for module, dialect in _DRIVERS.items():
            if f"{cls.__module__}.".startswith(f"{module}."):
                return dialect
    raise SpecError(
        f"The SQL dialect of a {type(inner).__module__}.{type(inner).__name__} is not known. "
        "Set dialect to one of sqlglot's, such as 'postgres'."
    )


@contextmanager
def _cursor_of(connection: Any) -> Iterator[Any]:
    """Return a cursor in the user's own session, so that it sees what they have not committed."""
    if _is_sqlalchemy(connection, "Engine"):
        with connection.connect() as opened, _cursor_of(opened) as cursor:
            yield cursor
    elif hasattr(connection, "register") and hasattr(connection, "fetchall"):
        yield connection  # DuckDB's cursor is a new session, without the temporary tables
    else:
        raw = connection.connection if _is_sqlalchemy(connection, "Connection") else connection
        with closing(raw.cursor()) as cursor:
            yield cursor


def fetch(cursor: Any, sql: str) -> list[tuple[Any, ...]]:
    """Run a query, and return its rows as tuples whatever the connection's row factory."""

    def query() -> Any:
        cursor.execute(sql)
        return cursor.fetchall()

    connection = getattr(cursor, "connection", cursor)
    cancel = getattr(connection, "interrupt", None) or getattr(connection, "cancel", None)
    rows = interruptibly(query, cancel)
    return [tuple(row.values() if isinstance(row, Mapping) else row) for row in rows]


_Type = exp.DataType.Type
_POSTGRES: dict[Kind, tuple[int, ...]] = {
    "number": (20, 21, 23, 701, 1700),
    "boolean": (16,),
    "float32": (700,),
    "text": (19, 25, 1042, 1043),
    "date": (1082,),
    "time": (1114,),
    "zoned": (1184,),
    "duration": (1186,),
    "other": (17, 114, 1083, 2950, 3802),
}
# Text and binary strings share their codes.
_MYSQL: dict[Kind, tuple[int, ...]] = {
    "number": (0, 1, 2, 3, 5, 6, 8, 9, 13, 246),
    "bit": (16,),
    "float32": (4,),
    "text": (15, 247, 248, 249, 250, 251, 252, 253, 254),
    "date": (10, 14),
    "time": (12,),
    "zoned": (7,),
    "other": (11, 245, 255),
}
_SNOWFLAKE: dict[Kind, tuple[int, ...]] = {
    "number": (0, 1),
    "boolean": (13,),
    "text": (2,),
    "date": (3,),
    "time": (8,),
    "zoned": (4, 6, 7),
    "other": (9, 10, 11, 12),
}
_CODES = {"postgres": _POSTGRES, "redshift": _POSTGRES, "mysql": _MYSQL, "snowflake": _SNOWFLAKE}
# ODBC's drivers report Python's classes.
_CLASSES: dict[type, Kind] = {
    **{int: "number", Decimal: "number", bool: "bit", str: "text"},
    **{dt.date: "date", dt.datetime: "time"},
    **dict.fromkeys((dt.time, bytes, bytearray), "other"),
}
_BY_TYPE: dict[object, Kind] = {
    **{_Type.BOOLEAN: "boolean", _Type.NULL: "number", _Type.INTERVAL: "duration"},
    **dict.fromkeys((_Type.DATE, _Type.DATE32), "date"),
    **dict.fromkeys((_Type.TIMESTAMP, _Type.TIMESTAMPNTZ, _Type.DATETIME), "time"),
    **dict.fromkeys((_Type.TIMESTAMP_S, _Type.TIMESTAMP_MS, _Type.TIMESTAMP_NS), "time"),
    **dict.fromkeys((_Type.TIMESTAMPTZ, _Type.TIMESTAMPLTZ), "zoned"),
}
_BY_PRECISION: dict[object, Kind] = {24: "float32", 53: "number"}


def describe(cursor: Any, dialect: str) -> list[tuple[str, Kind]]:
    """Return the name and kind of each column of the last result."""
    columns = [(column[0], column[1], _kind(column, dialect)) for column in cursor.description]
    lacking = {code for _, code, kind in columns if kind == "unknown" and isinstance(code, int)}
    kinds = _extension_types(cursor, lacking) if lacking and dialect == "postgres" else {}
    return [(name, kinds.get(code, kind) if kinds else kind) for name, code, kind in columns]


def _extension_types(cursor: Any, codes: set[int]) -> dict[int, Kind]:
    """Ask for the types whose codes differ from server to server, such as citext and enums."""
    listed = ", ".join(map(str, sorted(codes)))
    query = f"SELECT oid, typcategory IN ('S', 'E') AS is_text FROM pg_type WHERE oid IN ({listed})"
    return {int(code): "text" if is_text else "other" for code, is_text in fetch(cursor, query)}


def _kind(column: Sequence[Any], dialect: str) -> Kind:
    code = column[1]
    if dialect == "sqlite":  # where each value has a type of its own, which the query looks at
        return "number"
    if isinstance(code, int):
        listed = _CODES.get(dialect, {}).items()
        return next((kind for kind, codes in listed if code in codes), "unknown")
    if code is float:
        return _BY_PRECISION.get(column[4], "unknown")
    if isinstance(code, type):
        return _CLASSES.get(code, "unknown")
    name = getattr(code, "name", "") if dialect == "oracle" else str(code or "")
    return _named_kind(name.removeprefix("DB_TYPE_"), dialect)


def _named_kind(name: str, dialect: str) -> Kind:
    if name == "TIMESTAMPTZ_NS":  # DuckDB's, which sqlglot does not know
        return "zoned"
    try:
        kind = exp.DataType.build(name, dialect=dialect)
    except (SqlglotError, ValueError):
        return "unknown"
    if kind.this == _Type.LOWCARDINALITY:
        kind = kind.expressions[0]
    if kind.this == _Type.FLOAT and dialect != "bigquery":  # whose driver means FLOAT64 by that
        return "float32"
    if kind.this in exp.DataType.NUMERIC_TYPES - {_Type.BIT}:
        return "number"
    if kind.this in exp.DataType.TEXT_TYPES | {_Type.ENUM}:
        return "text"
    if dialect == "clickhouse" and kind.this in (_Type.DATETIME, _Type.DATETIME64):
        return "zoned"  # in the server's zone, if the type names none
    return _BY_TYPE.get(kind.this, "other")


# SQLite's columns have no type, and it would turn the text '01' into the number 1 to compare them.
_SQLITE_TEXT = (
    "CAST(CASE WHEN typeof({0}) = 'real' AND {0} = CAST({0} AS INTEGER) "
    "THEN CAST({0} AS INTEGER) ELSE {0} END AS TEXT) COLLATE BINARY"
)


class _SqlColumn(NamedTuple):
    """An expression. `text` is a key before it is made to compare by its bytes."""

    sql: str
    kind: Kind
    text: str = ""


class _JoinInput(NamedTuple):
    """A table as it stands after FROM, and by the suite's names its columns and its keys."""

    sql: str
    columns: Mapping[str, _SqlColumn]
    keys: Mapping[str, _SqlColumn]


def _join_tables(
    cursor: Any, predictions: DatabaseTable, plan: Plan, links: Sequence[Link]
) -> tuple[Statements, tuple[Match, ...]]:
    """Return the statements on the joined rows, and how each table matched."""
    tables: list[DatabaseTable] = [predictions, *(link.table for link in links)]
    dialect, every = predictions._statements.dialect, with_keys(plan, links)
    # In the case to which the database folds a bare name, so that quotes make no difference.
    safe = {name: _folded(f"j{position}", dialect) for position, name in enumerate(every.columns)}
    taken = assign(plan, links, [_names(cursor, table, every) for table in tables])
    sides = [
        _join_input(
            cursor,
            table,
            replace(plan, columns=wanted(links, taken, position)),
            safe,
            f"t{position}",
            links,
        )
        for position, table in enumerate(tables)
    ]
    home = {name: sides[position] for position, names in enumerate(taken) for name in names}
    matches, source = [], sides[0].sql
    rows = _fetch_count(cursor, f"SELECT COUNT(*) FROM {source}")
    for position, link in enumerate(links, 1):
        other = sides[position]
        keys = [(home[key].keys[key], other.keys[key]) for key in link.keys]
        left, right = zip(*(_compared(*pair, dialect) for pair in keys), strict=True)
        for place, table, table_keys in [(0, source, left), (position, other.sql, right)][
            link.many_to_one :
        ]:
            refuse_repeats(place, link.keys, _repeats(cursor, table, table_keys, dialect))
        equal = (
            f"{left_key.sql} = {right_key.sql}"
            for left_key, right_key in zip(left, right, strict=True)
        )
        # MySQL can index only the columns themselves, and would otherwise try every pair.
        indexed = (
            f"{left_key.sql} = {right_key.sql}"
            for left_key, right_key in (keys if dialect == "mysql" else ())
            if _can_equate(cursor, (left_key, source), (right_key, other.sql))
        )
        on = " AND ".join([*indexed, *equal, _is_known(right, dialect)])
        aliased_keys = (f"{key.sql} AS k{number}" for number, key in enumerate(right))
        used = f"SELECT DISTINCT {', '.join(aliased_keys)}"
        used = f"SELECT COUNT(*) FROM ({used} FROM {source} JOIN {other.sql} ON {on}) AS matched"
        spare = _fetch_count(cursor, f"SELECT COUNT(*) FROM {other.sql}") - _fetch_count(
            cursor, used
        )
        source += f" LEFT JOIN {other.sql} ON {on}"
        # With names, since a row that is a mapping would keep only one column called count.
        counts = f"SELECT COUNT(*) AS total, COUNT({right[0].sql}) AS matched FROM {source}"
        ((total, matched),) = fetch(cursor, counts)
        # A database may round keys of two types alike, and so match a prediction twice.
        refuse_repeats(position, link.keys, total - rows)
        matches.append(Match(tuple(taken[position] or link.keys), rows, rows - matched, spare))
    columns = ", ".join(home[name].columns[name].sql for name in plan.columns)
    kinds = {name: (safe[name], home[name].columns[name].kind) for name in plan.columns}
    return Statements(dialect, f"(\nSELECT {columns} FROM {source}\n)", None, kinds), tuple(matches)


def _folded(name: str, dialect: str) -> str:
    return Dialect.get_or_raise(dialect).normalize_identifier(exp.to_identifier(name, False)).name


def _names(cursor: Any, table: DatabaseTable, plan: Plan) -> list[str]:
    fetch(cursor, table._statements.probe())
    dialect = table._statements.dialect
    names = [name for name, _ in describe(cursor, dialect)]
    if dialect in IN_CAPITALS:
        names += [column for column in plan.columns if column.upper() in names]
    return names


def _join_input(
    cursor: Any,
    table: DatabaseTable,
    plan: Plan,
    safe: Mapping[str, str],
    alias: str,
    links: Sequence[Link],
) -> _JoinInput:
    statements = table._described(cursor, plan)
    query = statements.project({safe[name]: name for name in plan.columns})
    columns = {
        name: _SqlColumn(f"{alias}.{safe[name]}", kind)
        for name, (_, kind) in statements.columns.items()
    }
    keys = {key: columns[key] for link in links for key in link.keys if key in columns}
    if statements.dialect == "sqlite":
        # The limit keeps the query apart, so that SQLite builds an index of the texts.
        texts = (f"{_SQLITE_TEXT.format(safe[key])} AS {safe[key]}_text" for key in keys)
        query = f"SELECT *, {', '.join(texts)} FROM (\n{query}\n) LIMIT -1 OFFSET 0"
        keys = {key: _SqlColumn(f"{column.sql}_text", "text") for key, column in keys.items()}
    return _JoinInput(f"(\n{query}\n) AS {alias}", columns, keys)


def _compared(left: _SqlColumn, right: _SqlColumn, dialect: str) -> tuple[_SqlColumn, ...]:
    """Compare as text if either is, or only one is a number. A cast could fail and quote a key."""
    are_alike = (left.kind in OTHER_KINDS) == (right.kind in OTHER_KINDS)
    if are_alike and "text" not in (left.kind, right.kind):
        return left, right
    texts = (
        column.sql
        if column.kind == "text"
        else exp.cast(exp.Var(this=column.sql), "text").sql(dialect)
        for column in (left, right)
    )
    return tuple(_SqlColumn(by_bytes(text, dialect), "text", text) for text in texts)


def _can_equate(cursor: Any, *sides: tuple[_SqlColumn, str]) -> bool:
    """Whether MySQL can compare two columns as they are. It refuses to mix collations."""
    if any(column.kind != "text" for column, _ in sides):
        return True
    queries = (
        f"SELECT COLLATION(MIN({column.sql})) FROM {source} WHERE 1 = 0" for column, source in sides
    )
    return len({fetch(cursor, query)[0] for query in queries}) == 1


def _is_known(keys: Sequence[_SqlColumn], dialect: str) -> str:
    """A null, NaN or blank key is missing, and matches nothing."""

    def condition(key: _SqlColumn) -> str:
        if key.kind == "text":
            return f"{trimmed(key.text, dialect).sql(dialect)} <> ''"
        if key.kind in ("number", "float32") and dialect not in WITHOUT_NAN:
            return f"LOWER({exp.cast(exp.Var(this=key.sql), 'text').sql(dialect)}) <> 'nan'"
        return f"{key.sql} IS NOT NULL"

    return " AND ".join(map(condition, keys))


def _fetch_count(cursor: Any, query: str) -> int:
    return int(fetch(cursor, query)[0][0])


def _repeats(cursor: Any, source: str, keys: Sequence[_SqlColumn], dialect: str) -> int:
    twice = f"SELECT 1 AS one FROM {source} WHERE {_is_known(keys, dialect)}"
    twice += f" GROUP BY {', '.join(key.sql for key in keys)} HAVING COUNT(*) > 1"
    return _fetch_count(cursor, f"SELECT COUNT(*) FROM ({twice}) AS twice")


@dataclass(frozen=True)
class DatabaseTable(Deferred):
    """Rows of a database, which are counted there once a suite says how."""

    _connection: object = field(repr=False)
    _statements: Statements = field(repr=False)

    def _tally(self, plan: Plan) -> Tally:
        plan.refuse_rows()
        with _cursor_of(self._connection) as cursor:
            tally = _count_all(cursor, self._described(cursor, plan), plan)
        return replace(tally, _sources=(self._origin,))

    @property
    def _origin(self) -> dict[str, str]:
        """A query or a condition may hold people's values, so it is only named."""
        source, dialect = self._statements.source, self._statements.dialect
        name = "a query" if source.startswith("(") else source
        return {"name": f"{'some rows of ' * bool(self._statements.where)}{name} in {dialect}"}

    def _preview(self, plan: Plan, rows: int) -> pl.DataFrame:
        with _cursor_of(self._connection) as cursor:
            records = fetch(cursor, self._statements.first_rows(rows))
            names = [column[0] for column in cursor.description]
        if self._statements.dialect in IN_CAPITALS:
            names = [
                {column.upper(): column for column in plan.columns}.get(name, name)
                for name in names
            ]
        return pl.DataFrame(
            {
                name: as_texts([row[position] for row in records])
                for position, name in enumerate(names)
                if names.count(name) == 1
                and not any(isinstance(row[position], list | tuple | dict) for row in records)
            }
        )

    def _tally_joined(self, plan: Plan, links: Sequence[Link]) -> Tally:
        plan.refuse_rows()
        with _cursor_of(self._connection) as cursor:
            joined, matches = _join_tables(cursor, self, plan, links)
            tally = _count_all(cursor, joined, plan)
        tables: list[Any] = [self, *(link.table for link in links)]
        return replace(tally, _joins=matches, _sources=tuple(table._origin for table in tables))

    def _probe(self) -> None:
        """Raise the driver's error if the table cannot be read. No row is asked for."""
        with _cursor_of(self._connection) as cursor:
            fetch(cursor, self._statements.probe())

    def _described(self, cursor: Any, plan: Plan) -> Statements:
        dialect = self._statements.dialect
        fetch(cursor, self._statements.probe())
        columns = describe(cursor, dialect)
        top_level = [name for name, _ in columns]
        inside = [
            column
            for column in plan.columns
            if column not in top_level and "." in column and column.split(".")[0] in top_level
        ]
        if inside and dialect == "duckdb":
            with_fields = self._statements.with_fields(inside)
            return replace(self, _statements=with_fields)._described(cursor, plan)
        if query := self._statements.declared_types():
            flags = {name for name, kind in fetch(cursor, query) if kind.lower().startswith("bool")}
            columns = [(name, "boolean" if name in flags else kind) for name, kind in columns]
        names = [name for name, _ in columns]
        # In a subquery, these two give a repeated name a suffix, and the first would be judged.
        if dialect == "sqlite":
            names = [
                base if (base := re.sub(r":[0-9]+$", "", name)) in names else name for name in names
            ]
        elif dialect == "duckdb":
            names = [row[0] for row in fetch(cursor, f"DESCRIBE {self._statements.source}")]
        if dialect in IN_CAPITALS:
            lacking = {column.upper(): column for column in plan.columns if column not in names}
            names = [lacking.get(name, name) for name in names]
        positions = find_columns(names, plan.columns)
        return self._statements.on(
            {
                column: columns[position]
                for column, position in zip(plan.columns, positions, strict=True)
            }
        )


def _count_all(cursor: Any, statements: Statements, plan: Plan) -> Tally:
    statements = replace(statements, labels=plan.labels, period=plan.period)
    if plan.clusters and statements.dialect == "sqlite":
        prepare_sqlite(cursor)
    return Tally(
        {group_by: _count_cells(cursor, statements, group_by) for group_by in plan.group_bys}
    )


def _count_cells(cursor: Any, statements: Statements, group_by: GroupBy) -> pl.DataFrame:
    shifts: Mapping[Aggregate, float] = {
        aggregate: float(fetch(cursor, statements.pilot(aggregate))[0][0] or 0)
        for aggregate in group_by.aggregates
        if not aggregate.unit
    }
    cells = count_about(group_by, shifts, partial(_group_by, cursor, statements, group_by))
    return add_cells(group_by, [cells])


def _group_by(
    cursor: Any, statements: Statements, group_by: GroupBy, shifts: Mapping[Aggregate, float]
) -> pl.DataFrame:
    sql, names = statements.cells(group_by, shifts)
    rows = fetch(cursor, sql)
    result = {name: [row[position] for row in rows] for position, name in enumerate(names)}
    columns = {}
    for key in (key for key in group_by.grouped_keys if not key.reads_number):
        name = group_by.key_name(key)
        values, is_raw = result.pop(name), key.derivation != "bucket"
        columns[name] = _key(key.column, values, statements) if is_raw else as_texts(values)
    for name, values in result.items():
        columns[name] = pl.Series([float(value) for value in values], dtype=pl.Float64)
    return pl.DataFrame(columns)


def _key(column: str, values: list[Any], statements: Statements) -> pl.Series:
    if statements.columns[column][1] == "float32":
        return pl.Series(values, dtype=pl.Float32)
    if statements.columns[column][1] == "boolean":  # SQLite stores them as numbers
        values = [bool(value) if value in (0, 1) else value for value in values]
    if nested := next((value for value in values if isinstance(value, list | tuple | dict)), None):
        refuse_type(column, type(nested).__name__, as_number=False)
    return as_texts(
        [bytes(value) if isinstance(value, memoryview | bytearray) else value for value in values]
    )


_OTHER_NAMES = {
    "postgresql": "postgres",
    "mssql": "tsql",
    "mariadb": "mysql",
    "awsathena": "athena",
}
_WORD = re.compile(r"[A-Za-z_][A-Za-z0-9_$]*")
_PART = re.compile(r'"((?:[^"]|"")+)"(?:\.|$)|`([^`]+)`(?:\.|$)|([^.]+)(?:\.|$)')


def checked_dialect(name: str) -> str:
    """Return sqlglot's name for a dialect."""
    known = [dialect.value for dialect in Dialects if dialect.value]
    dialect = _OTHER_NAMES.get(str(name).lower(), str(name).lower())
    if dialect not in known:
        hint = did_you_mean(dialect, known) or " Use one of sqlglot's, such as 'postgres'."
        raise SpecError(f"Unknown dialect {quote(name)}.{hint}")
    return dialect


def _from_clause(table: str | Sequence[str] | None, query: str | None, dialect: str) -> str:
    """Return what stands after FROM."""
    if (table is None) == (query is None):
        raise SpecError("Set exactly one of table and query.")
    if query is not None:
        return f"(\n{_checked_sql('query', query, dialect)}\n)"
    if isinstance(table, str):
        parts = [_identifier(*match.groups(), dialect=dialect) for match in _PART.finditer(table)]
    else:
        parts = [exp.Identifier(this=part, quoted=True) for part in table or ()]
    if not parts:
        raise SpecError("table is empty. Set it to the name of a table or view.")
    return ".".join(part.sql(dialect) for part in parts)


def _identifier(quoted: str, ticked: str, bare: str, *, dialect: str) -> exp.Identifier:
    """As in SQLAlchemy, a lower-case name takes the database's own case; others are exact."""
    name = quoted.replace('""', '"') if quoted else ticked or bare
    if bare and name == name.lower():
        name = (
            Dialect.get_or_raise(dialect).normalize_identifier(exp.to_identifier(name, False)).name
        )
    return exp.Identifier(this=name, quoted=True)


def stored_name(column: str, dialect: str) -> str:
    """Return a column's likely name where there is no database to ask: a plain word is folded."""
    return column.upper() if dialect in IN_CAPITALS and _WORD.fullmatch(column) else column


def _checked_sql(option: str, text: str, dialect: str) -> str:
    """Make sure that a piece of SQL stays inside the brackets that it is put in."""
    try:
        tokens = Dialect.get_or_raise(dialect).tokenize(text)
    except SqlglotError:
        raise SpecError(f"{option} has a quote or a comment that is never closed.") from None
    while tokens and tokens[-1].token_type == TokenType.SEMICOLON:
        text = text[: tokens.pop().start]
    depth = 0
    for token in tokens:
        depth += {TokenType.L_PAREN: 1, TokenType.R_PAREN: -1}.get(token.token_type, 0)
        if depth < 0 or token.token_type == TokenType.SEMICOLON:
            depth = -1
            break
    if depth or not tokens:
        raise SpecError(f"{option} must be one piece of SQL, with balanced brackets and no ';'.")
    return text


def scan(
    connection: object,
    *,
    table: str | Sequence[str] | None = None,
    query: str | None = None,
    where: str | None = None,
    dialect: str | None = None,
) -> DatabaseTable:
    """Name rows of a database as a table, for `Suite.evaluate`, `validate` or `tally`.

    Args:
        connection: A DB-API connection, or a SQLAlchemy engine or connection. It stays open.
        table: A table or view, as `schema.name` or as a list of the exact parts.
        query: A query to use in place of a table. It is sent as written.
        where: A condition on the rows, in SQL. It is sent as written.
        dialect: sqlglot's name for the database's SQL, where the connection does not tell.

    Examples:
        >>> suite.tally(fairchecks.sql.scan(connection, table="loans", where="id < 100")).rows
        100
    """
    dialect = checked_dialect(dialect or dialect_of(connection))
    return DatabaseTable(connection, _statements(table, query, where, dialect))


def evaluate(
    suite: Suite,
    connection: object,
    *,
    table: str | Sequence[str] | None = None,
    query: str | None = None,
    where: str | None = None,
    dialect: str | None = None,
    as_of: Day | None = None,
) -> Report:
    """Judge rows of a database. Short for `suite.evaluate(scan(connection, ...), as_of=as_of)`.

    Raises:
        DataError: If the table does not fit the suite. The driver's own errors pass through,
            without their text if it quotes a value that could not be read.

    Examples:
        >>> fairchecks.sql.evaluate(suite, connection, table="loans").rows
        400
    """
    rows = scan(connection, table=table, query=query, where=where, dialect=dialect)
    return as_suite((suite,), {}).evaluate(rows, as_of=as_of)


def render(
    suite: Suite,
    *,
    dialect: str,
    table: str | Sequence[str] | None = None,
    query: str | None = None,
    where: str | None = None,
    as_of: Day | None = None,
) -> str:
    """Return the group-bys that `evaluate` sends.

    It takes scores, counts and weights to be numbers, and days and times to be dates.

    Examples:
        >>> statements = fairchecks.sql.render(suite, dialect="snowflake", table="loans")
    """
    plan = plan_for(as_suite((suite,), {})._rules, read_as_of(as_of)).for_engine()
    plan.refuse_rows()
    if plan.windows:
        raise SpecError("The SQL for scoring_rate depends on the median, so it cannot be printed.")
    statements = _statements(table, query, where, checked_dialect(dialect))
    kinds: dict[str, Kind] = dict.fromkeys(plan.columns, "number")
    kinds |= dict.fromkeys(plan.clusters, "text")
    kinds |= dict.fromkeys(plan.dated, "date")
    columns = {name: (stored_name(name, statements.dialect), kind) for name, kind in kinds.items()}
    statements = replace(statements, columns=columns, period=plan.period)
    return (
        "\n\n".join(f"{statements.cells(group_by, {})[0]};" for group_by in plan.group_bys) + "\n"
    )


def _statements(
    table: str | Sequence[str] | None, query: str | None, where: str | None, dialect: str
) -> Statements:
    condition = None if where is None else _checked_sql("where", where, dialect)
    return Statements(dialect, _from_clause(table, query, dialect), condition, {})

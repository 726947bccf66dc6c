"""A join in the database. Only counts come back."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

from sqlglot import Dialect, exp

from fairchecks._engines.sql.dialects import IN_CAPITALS, WITHOUT_NAN, Kind, by_bytes, trimmed
from fairchecks._engines.sql.statements import Statements
from fairchecks._join.links import Link, assign, refuse_repeats, wanted, with_keys
from fairchecks._tally.parts import Match
from fairchecks._tally.plan import Plan
from fairchecks.sql._connections import fetch
from fairchecks.sql._types import describe

if TYPE_CHECKING:
    from fairchecks.sql._table import DatabaseTable

# SQLite's columns have no type, and it would turn the text '01' into the number 1 to compare them.
_SQLITE_TEXT = (
    "CAST(CASE WHEN typeof({0}) = 'real' AND {0} = CAST({0} AS INTEGER) "
    "THEN CAST({0} AS INTEGER) ELSE {0} END AS TEXT) COLLATE BINARY"
)


class _Column(NamedTuple):
    """An expression. `text` is a key before it is made to compare by its bytes."""

    sql: str
    kind: Kind
    text: str = ""


class _Side(NamedTuple):
    """A table as it stands after FROM, and by the suite's names its columns and its keys."""

    sql: str
    columns: Mapping[str, _Column]
    keys: Mapping[str, _Column]


def join_tables(
    cursor: Any, predictions: DatabaseTable, plan: Plan, links: Sequence[Link]
) -> tuple[Statements, tuple[Match, ...]]:
    """Return the statements on the joined rows, and how each table matched."""
    tables: list[DatabaseTable] = [predictions, *(link.table for link in links)]
    dialect, every = predictions._statements.dialect, with_keys(plan, links)
    # In the case to which the database folds a bare name, so that quotes make no difference.
    safe = {name: _folded(f"j{at}", dialect) for at, name in enumerate(every.columns)}
    taken = assign(plan, links, [_names(cursor, table, every) for table in tables])
    sides = [
        _side(cursor, table, replace(plan, columns=wanted(links, taken, at)), safe, f"t{at}", links)
        for at, table in enumerate(tables)
    ]
    home = {name: sides[at] for at, names in enumerate(taken) for name in names}
    matches, source = [], sides[0].sql
    rows = _count(cursor, f"SELECT COUNT(*) FROM {source}")
    for at, link in enumerate(links, 1):
        other = sides[at]
        keys = [(home[key].keys[key], other.keys[key]) for key in link.keys]
        left, right = zip(*(_compared(*pair, dialect) for pair in keys), strict=True)
        for place, table, own in [(0, source, left), (at, other.sql, right)][link.many_to_one :]:
            refuse_repeats(place, link.keys, _repeats(cursor, table, own, dialect))
        equal = (f"{a.sql} = {b.sql}" for a, b in zip(left, right, strict=True))
        # MySQL can index only the columns themselves, and would otherwise try every pair.
        indexed = (
            f"{a.sql} = {b.sql}"
            for a, b in (keys if dialect == "mysql" else ())
            if _can_equate(cursor, (a, source), (b, other.sql))
        )
        on = " AND ".join([*indexed, *equal, _is_known(right, dialect)])
        used = f"SELECT DISTINCT {', '.join(f'{key.sql} AS k{n}' for n, key in enumerate(right))}"
        used = f"SELECT COUNT(*) FROM ({used} FROM {source} JOIN {other.sql} ON {on}) AS matched"
        spare = _count(cursor, f"SELECT COUNT(*) FROM {other.sql}") - _count(cursor, used)
        source += f" LEFT JOIN {other.sql} ON {on}"
        # With names, since a row that is a mapping would keep only one column called count.
        counts = f"SELECT COUNT(*) AS total, COUNT({right[0].sql}) AS matched FROM {source}"
        ((total, matched),) = fetch(cursor, counts)
        # A database may round keys of two types alike, and so match a prediction twice.
        refuse_repeats(at, link.keys, total - rows)
        matches.append(Match(tuple(taken[at] or link.keys), rows, rows - matched, spare))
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


def _side(
    cursor: Any,
    table: DatabaseTable,
    plan: Plan,
    safe: Mapping[str, str],
    alias: str,
    links: Sequence[Link],
) -> _Side:
    statements = table._described(cursor, plan)
    query = statements.project({safe[name]: name for name in plan.columns})
    columns = {
        c: _Column(f"{alias}.{safe[c]}", kind) for c, (_, kind) in statements.columns.items()
    }
    keys = {key: columns[key] for link in links for key in link.keys if key in columns}
    if statements.dialect == "sqlite":
        # The limit keeps the query apart, so that SQLite builds an index of the texts.
        texts = (f"{_SQLITE_TEXT.format(safe[key])} AS {safe[key]}_text" for key in keys)
        query = f"SELECT *, {', '.join(texts)} FROM (\n{query}\n) LIMIT -1 OFFSET 0"
        keys = {key: _Column(f"{column.sql}_text", "text") for key, column in keys.items()}
    return _Side(f"(\n{query}\n) AS {alias}", columns, keys)


def _compared(one: _Column, other: _Column, dialect: str) -> tuple[_Column, ...]:
    """Compare as text if either is, or only one is a number. A cast could fail and quote a key."""
    if "text" not in (one.kind, other.kind) and (one.kind == "other") == (other.kind == "other"):
        return one, other
    texts = (
        each.sql if each.kind == "text" else exp.cast(exp.Var(this=each.sql), "text").sql(dialect)
        for each in (one, other)
    )
    return tuple(_Column(by_bytes(text, dialect), "text", text) for text in texts)


def _can_equate(cursor: Any, *sides: tuple[_Column, str]) -> bool:
    """Whether MySQL can compare two columns as they are. It refuses to mix collations."""
    if any(column.kind != "text" for column, _ in sides):
        return True
    queries = (f"SELECT COLLATION(MIN({c.sql})) FROM {source} WHERE 1 = 0" for c, source in sides)
    return len({fetch(cursor, query)[0] for query in queries}) == 1


def _is_known(keys: Sequence[_Column], dialect: str) -> str:
    """A null, NaN or blank key is missing, and matches nothing."""

    def condition(key: _Column) -> str:
        if key.kind == "text":
            return f"{trimmed(key.text, dialect).sql(dialect)} <> ''"
        if key.kind in ("number", "float32") and dialect not in WITHOUT_NAN:
            return f"LOWER({exp.cast(exp.Var(this=key.sql), 'text').sql(dialect)}) <> 'nan'"
        return f"{key.sql} IS NOT NULL"

    return " AND ".join(map(condition, keys))


def _count(cursor: Any, query: str) -> int:
    return int(fetch(cursor, query)[0][0])


def _repeats(cursor: Any, source: str, keys: Sequence[_Column], dialect: str) -> int:
    twice = f"SELECT 1 AS one FROM {source} WHERE {_is_known(keys, dialect)}"
    twice += f" GROUP BY {', '.join(key.sql for key in keys)} HAVING COUNT(*) > 1"
    return _count(cursor, f"SELECT COUNT(*) FROM ({twice}) AS twice")

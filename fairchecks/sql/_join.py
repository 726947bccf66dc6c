"""A join in the database. Only counts come back."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from sqlglot import Dialect, exp

from fairchecks._join.links import Link, assign, refuse_repeats, wanted, with_keys
from fairchecks._tally.parts import Match
from fairchecks._tally.plan import Plan
from fairchecks._tally.statements import Kind, Statements
from fairchecks._tally.tally import Tally
from fairchecks.sql._connections import cursor_of, describe, fetch
from fairchecks.sql._table import DatabaseTable


class _Column(NamedTuple):
    sql: str
    kind: Kind


class _Side(NamedTuple):
    """A table as it stands after FROM, and its columns by the suite's names."""

    sql: str
    columns: Mapping[str, _Column]


@dataclass(frozen=True)
class _Known(DatabaseTable):
    """A query whose columns were described in the tables that they come from."""

    def _described(self, cursor: Any, plan: Plan) -> Statements:
        return self._statements


def tally_joined(predictions: DatabaseTable, plan: Plan, links: Sequence[Link]) -> Tally:
    """Join, and then count what the plan asks for."""
    plan.refuse_rows()
    tables: list[DatabaseTable] = [predictions, *(link.table for link in links)]
    dialect, every = predictions._statements.dialect, with_keys(plan, links)
    # In the case to which the database folds a bare name, so that quotes make no difference.
    safe = {name: _folded(f"j{at}", dialect) for at, name in enumerate(every.columns)}
    with cursor_of(predictions._connection) as cursor:
        taken = assign(plan, links, [_names(cursor, table, every) for table in tables])
        sides = [
            _side(cursor, table, replace(plan, columns=wanted(links, taken, at)), safe, f"t{at}")
            for at, table in enumerate(tables)
        ]
        home = {name: sides[at] for at, names in enumerate(taken) for name in names}
        matches, source = [], sides[0].sql
        rows = _count(cursor, f"SELECT COUNT(*) FROM {source}")
        for at, link in enumerate(links, 1):
            other = sides[at]
            keys = [(home[key].columns[key], other.columns[key]) for key in link.keys]
            left, right = zip(*(_compared(*pair, dialect) for pair in keys), strict=True)
            for place, table, own in [(0, source, left), (at, other.sql, right)][
                link.many_to_one :
            ]:
                refuse_repeats(place, link.keys, _repeats(cursor, table, own))
            equal = (f"{a.sql} = {b.sql}" for a, b in zip(left, right, strict=True))
            on = " AND ".join([*equal, _is_known(right)])
            used = (
                f"SELECT DISTINCT {', '.join(f'{key.sql} AS k{n}' for n, key in enumerate(right))}"
            )
            used = (
                f"SELECT COUNT(*) FROM ({used} FROM {source} JOIN {other.sql} ON {on}) AS matched"
            )
            spare = _count(cursor, f"SELECT COUNT(*) FROM {other.sql}") - _count(cursor, used)
            source += f" LEFT JOIN {other.sql} ON {on}"
            ((total, matched),) = fetch(
                cursor, f"SELECT COUNT(*), COUNT({right[0].sql}) FROM {source}"
            )
            # SQLite coerces text to numbers, and so matches '1' and '01' to the same row.
            refuse_repeats(at, link.keys, total - rows)
            matches.append(Match(tuple(taken[at] or link.keys), rows, rows - matched, spare))
    columns = ", ".join(home[name].columns[name].sql for name in plan.columns)
    kinds = {name: (safe[name], home[name].columns[name].kind) for name in plan.columns}
    joined = Statements(dialect, f"(\nSELECT {columns} FROM {source}\n)", None, kinds)
    tally = _Known(predictions._connection, joined)._tally(plan)
    return replace(tally, _joins=tuple(matches))


def _folded(name: str, dialect: str) -> str:
    return Dialect.get_or_raise(dialect).normalize_identifier(exp.to_identifier(name, False)).name


def _names(cursor: Any, table: DatabaseTable, plan: Plan) -> list[str]:
    fetch(cursor, table._statements.probe())
    dialect = table._statements.dialect
    names = [name for name, _ in describe(cursor, dialect)]
    if dialect in ("snowflake", "oracle"):
        names += [column for column in plan.columns if column.upper() in names]
    return names


def _side(
    cursor: Any, table: DatabaseTable, plan: Plan, safe: Mapping[str, str], alias: str
) -> _Side:
    statements = table._described(cursor, plan)
    query = statements.project({safe[name]: name for name in plan.columns})
    columns = {
        c: _Column(f"{alias}.{safe[c]}", kind) for c, (_, kind) in statements.columns.items()
    }
    return _Side(f"(\n{query}\n) AS {alias}", columns)


def _compared(one: _Column, other: _Column, dialect: str) -> tuple[_Column, ...]:
    """Compare as text if either is. A cast of text to a number could fail, and quote a key."""
    if dialect == "sqlite":  # whose columns have no type, and may hold text
        return one._replace(kind="text"), other._replace(kind="text")
    if "text" not in (one.kind, other.kind):
        return one, other
    text = exp.DataType.build("text").sql(dialect)
    return tuple(
        each if each.kind == "text" else _Column(f"CAST({each.sql} AS {text})", "text")
        for each in (one, other)
    )


def _is_known(keys: Sequence[_Column]) -> str:
    return " AND ".join(
        f"TRIM({key.sql}) <> ''" if key.kind == "text" else f"{key.sql} IS NOT NULL" for key in keys
    )


def _count(cursor: Any, query: str) -> int:
    return int(fetch(cursor, query)[0][0])


def _repeats(cursor: Any, source: str, keys: Sequence[_Column]) -> int:
    twice = f"SELECT 1 AS one FROM {source} WHERE {_is_known(keys)}"
    twice += f" GROUP BY {', '.join(key.sql for key in keys)} HAVING COUNT(*) > 1"
    return _count(cursor, f"SELECT COUNT(*) FROM ({twice}) AS twice")

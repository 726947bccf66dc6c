"""A join in the database. Only counts come back."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from sqlglot import Dialect, exp

from fairchecks._join.links import Link, assign, keys_of, refuse_repeats, with_keys
from fairchecks._tally.parts import Match
from fairchecks._tally.plan import Plan
from fairchecks._tally.statements import Kind, Statements
from fairchecks._tally.tally import Tally
from fairchecks.sql._connections import cursor_of, describe, fetch
from fairchecks.sql._table import DatabaseTable


@dataclass(frozen=True)
class _Known(DatabaseTable):
    """A query whose columns were described in the tables that they come from."""

    def _described(self, cursor: Any, plan: Plan) -> Statements:
        return self._statements


def tally_joined(predictions: DatabaseTable, plan: Plan, links: Sequence[Link]) -> Tally:
    """Join, and then count what the plan asks for."""
    plan.refuse_rows()
    tables: list[DatabaseTable] = [predictions, *(link.table for link in links)]
    dialect, every = predictions._statements.dialect, with_keys(plan, keys_of(links, 0))
    # In the case to which the database folds a bare name, so that quotes make no difference.
    safe = {name: _folded(f"j{at}", dialect) for at, name in enumerate(every.columns)}
    with cursor_of(predictions._connection) as cursor:
        taken = assign(plan, links, [_names(cursor, table, every) for table in tables])
        sides = []
        kinds: dict[str, tuple[str, Kind]] = {}
        for at, table in enumerate(tables):
            wanted = {name: every.columns[name] for name in (*keys_of(links, at), *taken[at])}
            statements = table._described(cursor, replace(plan, columns=wanted))
            sides.append(
                f"(\n{statements.project({safe[name]: name for name in wanted})}\n) AS t{at}"
            )
            kinds |= {name: (safe[name], statements.columns[name][1]) for name in taken[at]}
        matches, source = [], sides[0]
        ((rows,),) = fetch(cursor, f"SELECT COUNT(*) FROM {sides[0]}")
        for at, link in enumerate(links, 1):
            keys = [safe[key] for key in link.keys]
            for place in [0, at][link.many_to_one :]:
                refuse_repeats(place, link.keys, _repeats(cursor, sides[place], keys))
            on = " AND ".join(f"t0.{key} = t{at}.{key}" for key in keys)
            counts = (
                f"SELECT COUNT(*), COUNT(t{at}.{keys[0]}) FROM {sides[0]} LEFT JOIN {sides[at]}"
            )
            joined_rows, matched = fetch(cursor, f"{counts} ON {on}")[0]
            # A database that coerces text to numbers matches '1' and '01' to the same row.
            refuse_repeats(at, link.keys, joined_rows - rows)
            spare = f"SELECT COUNT(*) FROM {sides[at]} LEFT JOIN {sides[0]} ON {on}"
            ((unused,),) = fetch(cursor, f"{spare} WHERE t0.{keys[0]} IS NULL")
            matches.append(Match(tuple(taken[at] or link.keys), rows, rows - matched, unused))
            source += f" LEFT JOIN {sides[at]} ON {on}"
    columns = ", ".join(f"t{at}.{safe[name]}" for at, names in enumerate(taken) for name in names)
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


def _repeats(cursor: Any, side: str, keys: Sequence[str]) -> int:
    known = " AND ".join(f"{key} IS NOT NULL" for key in keys)
    twice = f"SELECT 1 AS one FROM {side} WHERE {known} GROUP BY {', '.join(keys)}"
    return int(fetch(cursor, f"SELECT COUNT(*) FROM ({twice} HAVING COUNT(*) > 1) AS twice")[0][0])

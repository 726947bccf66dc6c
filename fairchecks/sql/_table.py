"""Runs a plan in a database."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import polars as pl

from fairchecks._engines.dispatch import Deferred
from fairchecks._engines.sources import find_columns
from fairchecks._engines.sql.buckets import prepare_sqlite
from fairchecks._engines.sql.dialects import IN_CAPITALS
from fairchecks._engines.sql.statements import Statements
from fairchecks._join.links import Link
from fairchecks._tally import cells
from fairchecks._tally.group_by import Grouping, Term
from fairchecks._tally.plan import Plan
from fairchecks._tally.tally import Tally
from fairchecks.sql._connections import cursor_of, fetch
from fairchecks.sql._join import join_tables
from fairchecks.sql._types import describe


@dataclass(frozen=True)
class DatabaseTable(Deferred):
    """Rows of a database, which are counted there once a suite says how."""

    _connection: object = field(repr=False)
    _statements: Statements = field(repr=False)

    def _tally(self, plan: Plan) -> Tally:
        plan.refuse_rows()
        with cursor_of(self._connection) as cursor:
            tally = _count_all(cursor, self._described(cursor, plan), plan)
        return replace(tally, _sources=(self._origin,))

    @property
    def _origin(self) -> dict[str, str]:
        """A query or a condition may hold people's values, so it is only named."""
        source, dialect = self._statements.source, self._statements.dialect
        name = "a query" if source.startswith("(") else source
        return {"name": f"{'some rows of ' * bool(self._statements.where)}{name} in {dialect}"}

    def _preview(self, plan: Plan, rows: int) -> pl.DataFrame:
        with cursor_of(self._connection) as cursor:
            found = fetch(cursor, self._statements.first_rows(rows))
            names = [column[0] for column in cursor.description]
        if self._statements.dialect in IN_CAPITALS:
            names = [{c.upper(): c for c in plan.columns}.get(name, name) for name in names]
        return pl.DataFrame(
            {
                name: cells.as_texts([row[at] for row in found])
                for at, name in enumerate(names)
                if names.count(name) == 1
                and not any(isinstance(row[at], list | tuple | dict) for row in found)
            }
        )

    def _tally_joined(self, plan: Plan, links: Sequence[Link]) -> Tally:
        plan.refuse_rows()
        with cursor_of(self._connection) as cursor:
            joined, matches = join_tables(cursor, self, plan, links)
            tally = _count_all(cursor, joined, plan)
        tables: list[Any] = [self, *(link.table for link in links)]
        return replace(tally, _joins=matches, _sources=tuple(each._origin for each in tables))

    def _probe(self) -> None:
        """Raise the driver's error if the table cannot be read. No row is asked for."""
        with cursor_of(self._connection) as cursor:
            fetch(cursor, self._statements.probe())

    def _described(self, cursor: Any, plan: Plan) -> Statements:
        dialect = self._statements.dialect
        fetch(cursor, self._statements.probe())
        columns = describe(cursor, dialect)
        held = [name for name, _ in columns]
        inside = [c for c in plan.columns if c not in held and "." in c and c.split(".")[0] in held]
        if inside and dialect == "duckdb":
            with_fields = self._statements.with_fields(inside)
            return replace(self, _statements=with_fields)._described(cursor, plan)
        if query := self._statements.declared_types():
            flags = {name for name, kind in fetch(cursor, query) if kind.lower().startswith("bool")}
            columns = [(name, "boolean" if name in flags else kind) for name, kind in columns]
        names = [name for name, _ in columns]
        # In a subquery, these two give a repeated name a suffix, and the first would be judged.
        if dialect == "sqlite":
            names = [base if (base := re.sub(r":[0-9]+$", "", n)) in names else n for n in names]
        elif dialect == "duckdb":
            names = [row[0] for row in fetch(cursor, f"DESCRIBE {self._statements.source}")]
        if dialect in IN_CAPITALS:
            lacking = {column.upper(): column for column in plan.columns if column not in names}
            names = [lacking.get(name, name) for name in names]
        positions = find_columns(names, plan.columns)
        return self._statements.on(
            {c: columns[at] for c, at in zip(plan.columns, positions, strict=True)}
        )


def _count_all(cursor: Any, statements: Statements, plan: Plan) -> Tally:
    statements = replace(statements, labels=plan.labels)
    if plan.clusters and statements.dialect == "sqlite":
        prepare_sqlite(cursor)
    return Tally({each: _count(cursor, statements, each) for each in plan.groupings})


def _count(cursor: Any, statements: Statements, grouping: Grouping) -> pl.DataFrame:
    shifts: Mapping[Term, float] = {
        term: float(fetch(cursor, statements.pilot(term))[0][0] or 0)
        for term in grouping.terms
        if not term.unit
    }
    found = cells.count_about(grouping, shifts, partial(_group_by, cursor, statements, grouping))
    return cells.add_cells(grouping, [found])


def _group_by(
    cursor: Any, statements: Statements, grouping: Grouping, shifts: Mapping[Term, float]
) -> pl.DataFrame:
    sql, names = statements.group_by(grouping, shifts)
    rows = fetch(cursor, sql)
    result = {name: [row[at] for row in rows] for at, name in enumerate(names)}
    columns = {}
    for key in (key for key in grouping.keys if not key.reads_number):
        name = grouping.key_name(key)
        values, is_raw = result.pop(name), key.derivation != "bucket"
        columns[name] = _key(key.column, values, statements) if is_raw else cells.as_texts(values)
    for name, values in result.items():
        columns[name] = pl.Series([float(value) for value in values], dtype=pl.Float64)
    return pl.DataFrame(columns)


def _key(column: str, values: list[Any], statements: Statements) -> pl.Series:
    if statements.columns[column][1] == "float32":
        return pl.Series(values, dtype=pl.Float32)
    if statements.columns[column][1] == "boolean":  # SQLite stores them as numbers
        values = [bool(value) if value in (0, 1) else value for value in values]
    if nested := next((v for v in values if isinstance(v, list | tuple | dict)), None):
        cells.refuse_type(column, type(nested).__name__, as_number=False)
    return cells.as_texts(
        [bytes(v) if isinstance(v, memoryview | bytearray) else v for v in values]
    )

"""The public functions."""

from __future__ import annotations

from collections.abc import Sequence

from fairchecks._engines.sql.statements import Statements
from fairchecks._report.report import Report
from fairchecks._spec.rule import plan_for
from fairchecks._suite import Suite, as_suite
from fairchecks.errors import SpecError
from fairchecks.sql._connections import dialect_of
from fairchecks.sql._source import checked_dialect, checked_sql, from_clause, stored_name
from fairchecks.sql._table import DatabaseTable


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
) -> Report:
    """Judge rows of a database. Short for `suite.evaluate(scan(connection, ...))`.

    Raises:
        DataError: If the table does not fit the suite. The driver's own errors pass through.

    Examples:
        >>> fairchecks.sql.evaluate(suite, connection, table="loans").rows
        400
    """
    rows = scan(connection, table=table, query=query, where=where, dialect=dialect)
    return as_suite((suite,), {}).evaluate(rows)


def render(
    suite: Suite,
    *,
    dialect: str,
    table: str | Sequence[str] | None = None,
    query: str | None = None,
    where: str | None = None,
) -> str:
    """Return the group-bys that `evaluate` sends, where scores, counts and weights are numbers.

    Examples:
        >>> statements = fairchecks.sql.render(suite, dialect="snowflake", table="loans")
    """
    plan = plan_for(as_suite((suite,), {})._rules)
    plan.refuse_rows()
    if plan.windows:
        raise SpecError("The SQL for scoring_rate depends on the median, so it cannot be printed.")
    statements = _statements(table, query, where, checked_dialect(dialect))
    names = {column: stored_name(column, statements.dialect) for column in plan.columns}
    statements = statements.on(
        {c: (name, "text" if c in plan.clusters else "number") for c, name in names.items()}
    )
    return "\n\n".join(f"{statements.group_by(each, {})[0]};" for each in plan.groupings) + "\n"


def _statements(
    table: str | Sequence[str] | None, query: str | None, where: str | None, dialect: str
) -> Statements:
    condition = None if where is None else checked_sql("where", where, dialect)
    return Statements(dialect, from_clause(table, query, dialect), condition, {})

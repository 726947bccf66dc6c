"""One scan for all the fairness expectations of a run.

GX shares work only between metrics with equal arguments, which expectations on different columns
never have. But it hands one settings dictionary to every expectation of a run, first to ask what
each needs, and then as a copy to judge each. A `Run` rides in that dictionary. Were GX to stop
sharing it, each expectation would make a scan of its own, with the same result.
"""

from __future__ import annotations

import copy
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import Any, Self

from great_expectations.execution_engine import SqlAlchemyExecutionEngine

from fairchecks import Suite, Tally
from fairchecks._integration import SharedScan, columns_of, find_columns
from fairchecks.gx._conditions import condition_of, named_columns
from fairchecks.gx._engine import PolarsExecutionEngine

_KEY = "fairchecks"


@dataclass
class Run:
    """The suites that were announced, and their scans, for each batch and row condition."""

    _suites: dict[str, list[Suite]] = field(default_factory=dict)
    _scans: dict[str, SharedScan] = field(default_factory=dict)
    _is_copy: bool = False

    @classmethod
    def of(cls, settings: dict[str, Any]) -> Run:
        """Find the run in GX's settings, or begin one."""
        run: Run | None = settings.get(_KEY)
        # An original that has scanned belongs to an earlier run, whose table may have changed.
        if run is None or (run._scans and not run._is_copy):
            run = settings[_KEY] = cls()
        return run

    def __deepcopy__(self, memo: object) -> Self:
        return type(self)(self._suites, self._scans, _is_copy=True)

    def announce(self, domain: dict[str, Any], suite: Suite) -> None:
        """Add a suite to the scan of its rows."""
        suites = self._suites.setdefault(repr(domain), [])
        if suite not in suites:
            suites.append(suite)
            self._scans.pop(repr(domain), None)

    def tally(self, engine: Any, domain: dict[str, Any], suite: Suite) -> Tally:
        """Return a tally for a suite, scanning its rows if no other expectation has."""
        self.announce(domain, suite)
        key = repr(domain)
        suites = self._suites[key]
        if key not in self._scans:
            self._scans[key] = SharedScan(suites)
        with ExitStack() as stack:
            return self._scans[key].tally(suite, lambda: _rows(engine, domain, suites, stack))


def _rows(engine: Any, domain: dict[str, Any], suites: list[Suite], stack: ExitStack) -> object:
    if isinstance(engine, PolarsExecutionEngine):
        return engine.get_domain_table(domain, columns_of(suites))
    if isinstance(engine, SqlAlchemyExecutionEngine):
        _check_condition(engine, domain)
        return _query(engine, engine.get_domain_records(domain), stack)
    return engine.get_domain_records(domain)  # a pandas or Spark frame


def _check_condition(engine: Any, domain: dict[str, Any]) -> None:
    """SQLite reads a quoted name that it does not know as text, and the condition then lies."""
    from sqlalchemy import false, select, text

    if (condition := condition_of(domain)) is None:
        return
    whole = engine.get_domain_records({"batch_id": domain.get("batch_id")})
    names = list(engine.execute_query(select(text("*")).select_from(whole).where(false())).keys())
    folded = {name.lower() for name in names}
    unknown = [c for c in named_columns(condition, names) if c.strip('"`[]').lower() not in folded]
    find_columns(names, dict.fromkeys(unknown, "row_condition"))


def _query(engine: Any, rows: Any, stack: ExitStack) -> object:
    """Return the rows that GX selected as a query, on GX's own connection."""
    from sqlalchemy import Select, select, text

    from fairchecks import sql

    statement = rows if isinstance(rows, Select) else select(text("*")).select_from(rows)
    # With named parameters, SQLAlchemy does not double the % signs for the driver.
    dialect = copy.copy(engine.engine.dialect)
    dialect.paramstyle, dialect.positional = "named", False
    dialect.identifier_preparer = dialect.preparer(dialect)
    query = statement.compile(dialect=dialect, compile_kwargs={"literal_binds": True})
    return sql.scan(stack.enter_context(engine.get_connection()), query=str(query))

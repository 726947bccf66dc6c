"""The operators for a database connection."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar
from urllib.parse import quote, quote_plus

from airflow.providers.common.sql.operators import sql as common_sql
from airflow.providers.common.sql.operators.sql import BaseSQLOperator
from jinja2 import TemplateNotFound

from fairchecks.airflow._faults import AirflowException, chain
from fairchecks.airflow._gate import Gate
from fairchecks.airflow._lineage import assertion, select_all
from fairchecks.airflow._tallying import Tallying
from fairchecks.errors import DataError, SpecError

if TYPE_CHECKING:
    from airflow.sdk import Context

    from fairchecks import Report, Suite

_SOURCE = ("table", "sql", "partition_clause")


class SQLFairnessCheckOperator(Gate, BaseSQLOperator):
    """Gate a table or a query. The database groups the rows, and only counts come back.

    Args:
        table: The table, with its schema before a dot if need be. Templated.
        sql: In place of `table`, a query or the name of a `.sql` file. Templated.
        partition_clause: A condition that picks the rows, without WHERE. Templated.
        join: Tables of labels or attributes on the same connection, each a mapping with `table` or
            `sql`, with `on`, and perhaps `partition_clause` and `many_to_one`. Templated.
        dialect: The SQL dialect, where the driver does not tell it.
        retry_on_failure: Whether a blocking verdict uses the task's retries. Unlike in
            common-sql's checks, it does not by default.
        conn_id: The Airflow connection. Templated.
        database: A database in place of the connection's own. Templated.
        hook_params: Arguments for the connection's hook. Templated.
        **kwargs: The arguments of any operator, and `FairnessCheckOperator`'s from `suite` on.
    """

    template_fields: Sequence[str] = (
        *Gate.template_fields,
        *(*_SOURCE, "join"),
        *BaseSQLOperator.template_fields,
    )
    template_fields_renderers: ClassVar[dict[str, str]] = {"sql": "sql", "partition_clause": "sql"}

    def __init__(
        self,
        *,
        table: str | None = None,
        sql: str | None = None,
        partition_clause: str | None = None,
        join: Mapping[str, Any] | Sequence[Mapping[str, Any]] | None = None,
        dialect: str | None = None,
        retry_on_failure: bool = False,
        **kwargs: Any,
    ) -> None:
        if (table is None) == (sql is None):
            raise SpecError("A SQL fairness check takes either table or sql. Set exactly one.")
        super().__init__(retry_on_failure=retry_on_failure, **kwargs)
        self.table = table
        self.sql = sql
        self.partition_clause = partition_clause
        self.dialect = dialect
        self.join = join
        self._given = [name for name in _SOURCE if getattr(self, name) is not None]

    def execute(self, context: Context) -> Any:
        """Judge the table or the query."""
        return self._run(context, lambda suite: self._evaluate(suite, context))

    def _evaluate(self, suite: Suite, context: Context) -> Any:
        from fairchecks import Report
        from fairchecks.airflow._joins import with_joins
        from fairchecks.sql import scan

        def source(given: Mapping[str, Any]) -> dict[str, Any]:
            for name in (name for name in _SOURCE if name in given):
                # With no partition, years of fair rows would hide tonight's.
                if not isinstance(value := given[name], str) or not value.strip():
                    raise SpecError(f"{name} must be text, but is {value!r}. Check its template.")
            sql = given.get("sql")
            if sql is not None and sql.endswith(".sql") and "\n" not in sql:
                sql = self._render_file(sql, context)
            return {
                "table": given.get("table"),
                "query": sql,
                "where": given.get("partition_clause"),
            }

        own = source({name: getattr(self, name) for name in self._given})
        # OpenLineage finds the dataset by parsing this. It is never run for a table.
        self.sql = own["query"] or select_all(own["table"])
        if not getattr(self, self.conn_id_field):
            raise SpecError("conn_id is not set. Name the Airflow connection to the database.")

        hook = self.get_db_hook()
        with _without_password(hook.connection.password):
            connection = hook.get_conn()
            try:
                name = partial(scan, connection, dialect=self.dialect)
                table = with_joins(name(**own), self.join, _SOURCE, lambda e: name(**source(e)))
                outcome = self._use(suite, table)
            finally:
                with suppress(Exception):  # a lost connection must not replace the first error
                    connection.close()
        if isinstance(outcome, Report):
            self._record_for_lineage(outcome)
        return outcome

    def _render_file(self, name: str, context: Context) -> str:
        try:
            return str(self.get_template_env().get_template(name).render(context))
        except TemplateNotFound:
            raise SpecError(
                f"There is no file {name!r} beside the DAG or in its template_searchpath."
            ) from None

    def _record_for_lineage(self, report: Report) -> None:
        """Fill `check_results`, which newer releases of common-sql hand to OpenLineage."""
        if hasattr(common_sql, "SQLCheckResult"):
            self.check_results = [
                common_sql.SQLCheckResult(
                    check_type=result.criterion, table=self.table, **assertion(result)
                )
                for result in report.results
            ]

    def _failure(self, text: str) -> Exception:
        return AirflowException(text) if self.retry_on_failure else super()._failure(text)


class SQLFairnessTallyOperator(Tallying, SQLFairnessCheckOperator):
    """Save the counts that a suite needs from a table or a query. It gives no verdict.

    It takes the rows as `SQLFairnessCheckOperator` does, and saves as `FairnessTallyOperator` does.
    """

    template_fields: Sequence[str] = (*SQLFairnessCheckOperator.template_fields, "tally_path")


@contextmanager
def _without_password(password: str | None) -> Iterator[None]:
    """Take the password out of a driver's error. Airflow masks only long ones, and only in logs."""
    try:
        yield
    except Exception as error:
        forms = {password, quote(password, safe=""), quote_plus(password)} if password else set()
        if not any(form in str(each) for each in chain(error) for form in forms):
            raise
        text = str(error)
        for form in sorted(forms, key=len, reverse=True):
            text = text.replace(form, "***")
        for kind in (SpecError, DataError):
            if isinstance(error, kind):
                raise kind(text) from None
        raise RuntimeError(f"{type(error).__name__}: {text}") from None

"""The operator for a database connection."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any, ClassVar, NoReturn
from urllib.parse import quote, quote_plus

from airflow.providers.common.sql.operators import sql as common_sql
from airflow.providers.common.sql.operators.sql import BaseSQLOperator
from jinja2 import TemplateNotFound

from fairchecks.airflow._faults import chain
from fairchecks.airflow._gate import Gate
from fairchecks.errors import DataError, SpecError

if TYPE_CHECKING:
    from airflow.sdk import Context

    from fairchecks import Report, Suite

_LINEAGE_SEVERITY = {"critical": "error", "warning": "warn", "info": "info"}


class SQLFairnessCheckOperator(Gate, BaseSQLOperator):
    """Gate a table or a query. The database groups the rows, and only counts come back.

    Args:
        table: The table, with its schema before a dot if need be. Templated.
        sql: In place of `table`, a query or the name of a `.sql` file. Templated.
        partition_clause: A condition that picks the rows, without WHERE. Templated.
        dialect: The SQL dialect, where the driver does not tell it.
        retry_on_failure: Whether a blocking verdict uses the task's retries. Unlike in
            common-sql's checks, it does not by default.
        conn_id: The Airflow connection. Templated.
        database: A database in place of the connection's own. Templated.
        hook_params: Arguments for the connection's hook. Templated.
        **kwargs: `suite`, `contract`, `contract_table`, `report_path` and `on_block` as on
            `FairnessCheckOperator`, and the arguments of any Airflow operator.
    """

    template_fields: Sequence[str] = (
        *Gate.template_fields,
        *("table", "sql", "partition_clause"),
        *BaseSQLOperator.template_fields,
    )
    template_fields_renderers: ClassVar[dict[str, str]] = {"sql": "sql", "partition_clause": "sql"}

    def __init__(
        self,
        *,
        table: str | None = None,
        sql: str | None = None,
        partition_clause: str | None = None,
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
        fields = ("table", "sql", "partition_clause")
        self._given = [name for name in fields if getattr(self, name) is not None]

    def execute(self, context: Context) -> dict[str, Any]:
        """Judge the table or the query."""
        return self._run(context, lambda suite: self._evaluate(suite, context))

    def _evaluate(self, suite: Suite, context: Context) -> Report:
        from fairchecks.sql import evaluate

        for name in self._given:
            # With no partition, years of fair rows would hide tonight's.
            value = getattr(self, name)
            if not isinstance(value, str) or not value.strip():
                raise SpecError(f"{name} must be text, but is {value!r}. Check its template.")
        if not getattr(self, self.conn_id_field):
            raise SpecError("conn_id is not set. Name the Airflow connection to the database.")
        if self.sql is not None and self.sql.endswith(".sql") and "\n" not in self.sql:
            self.sql = self._render_file(self.sql, context)

        hook = self.get_db_hook()
        with _without_password(hook.connection.password):
            connection = hook.get_conn()
            try:
                report = evaluate(
                    suite,
                    connection,
                    table=self.table,
                    query=self.sql,
                    where=self.partition_clause,
                    dialect=self.dialect,
                )
            finally:
                with suppress(Exception):  # a lost connection must not replace the first error
                    connection.close()
        self._record_for_lineage(report)
        return report

    def _render_file(self, name: str, context: Context) -> str:
        try:
            return str(self.get_template_env().get_template(name).render(context))
        except TemplateNotFound:
            raise SpecError(
                f"There is no file {name!r} beside the DAG or in its template_searchpath."
            ) from None

    def _record_for_lineage(self, report: Report) -> None:
        """Fill `check_results`, which newer releases of common-sql hand to OpenLineage."""
        from fairchecks._hosts import words

        if hasattr(common_sql, "SQLCheckResult"):
            self.check_results = [
                common_sql.SQLCheckResult(
                    name=result.name,
                    check_type=result.criterion,
                    success=result.verdict == "pass",
                    severity=_LINEAGE_SEVERITY[result.severity],
                    table=self.table,
                    expected=words.tolerance(result),
                    actual=words.gap(result),
                    description=result.message,
                )
                for result in report.results
            ]

    def _fail(self, text: str) -> NoReturn:
        self._raise_exception(text)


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

"""The operators for files and for databases."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from os import PathLike
from typing import TYPE_CHECKING, Any, ClassVar
from urllib.parse import quote, quote_plus

from airflow.providers.common.sql.operators import sql as common_sql
from airflow.providers.common.sql.operators.sql import BaseSQLOperator
from jinja2 import TemplateNotFound

from fairchecks.airflow._gate import (
    AirflowException,
    BaseFairnessOperator,
    assertion,
    chain,
    no_retry_if_lasting,
    of_files,
    select_all,
)
from fairchecks.errors import DataError, SpecError

if TYPE_CHECKING:
    from airflow.sdk import Context, XComArg

    from fairchecks import Report, Suite

    _Paths = str | PathLike[str] | Sequence[str | PathLike[str] | XComArg] | XComArg

_OF_A_VERDICT = (
    *("report_path", "report_url", "baseline", "about", "as_of", "tallies"),
    *("last", "days", "until", "max_missing_days"),
)


class TallyMixin(BaseFairnessOperator):
    """Turns a gate into a task that saves the counts and gives no verdict."""

    ui_color = "#e8eef7"
    operator_extra_links = ()

    def __init__(self, *, tally_path: str | PathLike[str] | XComArg | None = None, **kwargs: Any):
        super().__init__(**kwargs)
        self.tally_path: Any = tally_path
        if (tally_path is None) == (self.history is None):
            raise SpecError("A tally takes exactly one of tally_path and history.")
        stray = [name for name in _OF_A_VERDICT if getattr(self, name, None) is not None]
        if stray := stray + ["on_block"] * (self.on_block != "fail"):
            raise SpecError(f"A tally gives no verdict, so {stray[0]} belongs on the check.")

    def _run(self, context: Context, evaluate: Callable[[Suite], Any]) -> Any:
        with no_retry_if_lasting(), self._keeping_error(), self._storage():
            return evaluate(self._read_suite())

    def _use(self, suite: Suite, table: object, tallies: Sequence[Any] = ()) -> str:
        """Return the file's path, or else the newest partition, for a check to take."""
        from fairchecks._integration import is_name, locate, series

        target, job = self.tally_path, self._job()
        if self.history is None and (not is_name(target) or target == ""):
            raise SpecError("tally_path must name a file by its path or URL.")
        paths = [locate(target, "tally_path")] if self.history is None else []
        tally = job.save_tally(job.load(lambda: suite), table, paths)
        self.log.info("Counted %d rows of %s.", tally.rows, series(tally.partitions))
        return str(paths[0]) if paths else tally.partitions[-1]


class FairnessCheckOperator(BaseFairnessOperator):
    """Gate files. The task succeeds only when nothing blocks, and its XCom is the report.

    Args:
        path: What `fairchecks.scan` takes: one path, or several that make one table. Templated.
        read_options: Keyword arguments for `fairchecks.scan`. Templated.
        join: Tables of labels or attributes, each a mapping with `path`, `on` and perhaps
            `many_to_one` and `read_options`. Templated.
        tallies: In place of `path`, the files of saved tallies. Templated.
        suite: The path of a suite's YAML, its text, its mapping, or a `Suite`. Templated, except
            for a `Suite` and for what a file holds.
        contract: In place of `suite`, the path of a data contract. Templated.
        contract_table: The contract's table, if it has several. Templated.
        report_path: A file for the whole report: `.json`, `.html`, `.md`, `.xml` or `.txt`.
            Templated.
        report_url: Where a browser finds that file, for the task's link. Templated.
        on_block: `fail` the task with no retry, or `skip` it and all that lies downstream.
        baseline: The file of an earlier JSON report, for `max_worsening`. Templated.
        about: What the report should say of this run, such as the model's version. Templated.
        as_of: The day with which windows end. By default it is the last day that the run's data
            interval or logical date covers, or else today. Templated.
        history: A history's folder. The table, if there is one, goes into it, and a window of it is
            judged. Templated, as are the rest.
        partition: For a suite without `time`, the ID under which the table goes into the history,
            where the window then ends.
        last: The window's number of partitions.
        days: In place of `last`, its number of days.
        until: With no table, its last partition or day.
        max_missing_days: The most of its days that may have no partition.
        storage_conn_id: The connection that gives the credentials for each URL of the task.
        **kwargs: The arguments of any Airflow operator.
    """

    template_fields: Sequence[str] = (
        *BaseFairnessOperator.template_fields,
        *("path", "read_options", "join", "tallies"),
    )

    def __init__(
        self,
        *,
        path: _Paths | None = None,
        read_options: Mapping[str, Any] | None = None,
        join: Mapping[str, Any] | Sequence[Mapping[str, Any]] | None = None,
        tallies: _Paths | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.path = path
        self.read_options = read_options
        self.join = join
        self.tallies = tallies
        # Known now, so that a template which gives None cannot turn tonight's gate into another.
        self._has_table = path is not None or (tallies is None and self.history is None)
        if join is not None and not self._has_table:
            raise SpecError("join adds tables to the one in path. Set path too.")
        if read_options is not None and not self._has_table:
            raise SpecError("read_options are for the files in path. Set path, or remove them.")

    def execute(self, context: Context) -> Any:
        """Judge the files."""
        return self._run(context, self._evaluate)

    def get_openlineage_facets_on_complete(self, task_instance: Any) -> Any:
        """Give OpenLineage the verdict, as assertions on what `path` names."""
        if self.report is None or not self._has_table:
            return None
        return of_files(self, _paths("path", self.path), self.report)

    def _tables(self) -> list[Any]:
        from fairchecks._integration import is_name
        from fairchecks.airflow._worker import entries

        joined = [entry.get("path") for entry in entries(self.join) if isinstance(entry, Mapping)]
        named = [path for given in (self.path, self.tallies, *joined) for path in _listed(given)]
        return [path for path in named if is_name(path) and path != ""]

    def _evaluate(self, suite: Suite) -> Any:
        from fairchecks.airflow._worker import with_joins

        table = None
        if self._has_table:
            table = with_joins(
                _scan(self.path, self.read_options),
                self.join,
                ("path", "read_options"),
                lambda entry: _scan(entry.get("path"), entry.get("read_options")),
            )
        tallies = () if self.tallies is None else _paths("tallies", self.tallies)
        return self._use(suite, table, tallies)


class FairnessTallyOperator(TallyMixin, FairnessCheckOperator):
    """Save the counts that a suite needs from files, for a later check. It gives no verdict.

    Args:
        partition: The rows' ID, such as their day, unless the suite has `time`. Templated.
        tally_path: The file to write, which is then the task's XCom. Templated.
        history: In place of `tally_path`, the history to add to. The XCom is then the newest
            partition.
        **kwargs: `path`, `read_options`, `join`, `suite`, `contract`, `contract_table` and
            `storage_conn_id` as on `FairnessCheckOperator`, and the arguments of any Airflow
            operator.
    """

    template_fields: Sequence[str] = (*FairnessCheckOperator.template_fields, "tally_path")

    def __init__(self, *, path: _Paths, **kwargs: Any) -> None:
        super().__init__(path=path, **kwargs)


def _listed(paths: Any) -> list[Any]:
    many = isinstance(paths, Iterable) and not isinstance(paths, str | Mapping)
    return list(paths) if many else [paths]


def _paths(option: str, given: object) -> list[Any]:
    from fairchecks._integration import is_name
    from fairchecks.airflow._worker import describe

    paths = _listed(given)
    for path in paths or [None]:
        # An empty path would name the working folder, and so some other table.
        if not is_name(path) or path == "":
            raise DataError(f"{option} must name one file or several, but it is {describe(path)}.")
    return paths


def _scan(path: object, read_options: Mapping[str, Any] | None) -> object:
    from fairchecks import scan
    from fairchecks.airflow._worker import whole_number

    paths, options = _paths("path", path), dict(read_options or {})
    known = list(inspect.signature(scan).parameters)[1:]
    if unknown := [name for name in options if name not in known]:
        raise SpecError(f"read_options has no {unknown[0]!r}. Use {', '.join(known)}.")
    return scan(paths, **options | {"header_line": whole_number(options.get("header_line"))})


_SOURCE = ("table", "sql", "partition_clause")


class SQLFairnessCheckOperator(BaseFairnessOperator, BaseSQLOperator):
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
        *BaseFairnessOperator.template_fields,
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
        from fairchecks.airflow._worker import with_joins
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

        main_source = source({name: getattr(self, name) for name in self._given})
        # OpenLineage finds the dataset by parsing this. It is never run for a table.
        self.sql = main_source["query"] or select_all(main_source["table"])
        if not getattr(self, self.conn_id_field):
            raise SpecError("conn_id is not set. Name the Airflow connection to the database.")

        hook = self.get_db_hook()
        with _without_password(hook.connection.password):
            connection = hook.get_conn()
            try:
                name = partial(scan, connection, dialect=self.dialect)
                table = with_joins(
                    name(**main_source), self.join, _SOURCE, lambda entry: name(**source(entry))
                )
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


class SQLFairnessTallyOperator(TallyMixin, SQLFairnessCheckOperator):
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
        if not any(form in str(cause) for cause in chain(error) for form in forms):
            raise
        text = str(error)
        for form in sorted(forms, key=len, reverse=True):
            text = text.replace(form, "***")
        for kind in (SpecError, DataError):
            if isinstance(error, kind):
                raise kind(text) from None
        raise RuntimeError(f"{type(error).__name__}: {text}") from None

"""What the operators and the decorator share: the way from a report to the task's state.

Airflow imports this module whenever it parses a DAG, so the core is imported inside methods.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import replace
from os import PathLike
from pathlib import Path, PurePath
from typing import TYPE_CHECKING, Any, Literal, NoReturn

from airflow.sdk import BaseOperator, ObjectStoragePath

from fairchecks.airflow._faults import (
    AirflowFailException,
    AirflowSkipException,
    no_retry_if_lasting,
)
from fairchecks.airflow._skipping import may_skip, skip_downstream
from fairchecks.errors import SpecError, StorageError

if TYPE_CHECKING:
    from airflow.sdk import Context, XComArg

    from fairchecks import Report, Suite
    from fairchecks._integration import Job


class Gate(BaseOperator):
    """A task that succeeds only when nothing blocks."""

    # No template_ext: Airflow would read those files while it parses, and take a path for its text.
    template_fields: Sequence[str] = (
        *(
            "storage_conn_id",
            "report_path",
            "suite",
            "contract",
            "contract_table",
            "baseline",
            "history",
        ),
        *("partition", "last", "days", "until", "max_missing_days"),
    )
    ui_color = "#e3f1e8"

    def __init__(
        self,
        *,
        suite: str | PathLike[str] | Mapping[str, Any] | Suite | XComArg | None = None,
        contract: str | PathLike[str] | XComArg | None = None,
        contract_table: str | None = None,
        report_path: str | PathLike[str] | XComArg | None = None,
        on_block: Literal["fail", "skip"] = "fail",
        baseline: str | PathLike[str] | XComArg | None = None,
        history: str | PathLike[str] | XComArg | None = None,
        partition: str | XComArg | None = None,
        last: int | str | XComArg | None = None,
        days: int | str | XComArg | None = None,
        until: str | XComArg | None = None,
        max_missing_days: int | str | XComArg | None = None,
        storage_conn_id: str | None = None,
        **kwargs: Any,
    ) -> None:
        if (suite is None) == (contract is None):
            raise SpecError("A fairness check takes either suite or contract. Set exactly one.")
        if contract is None and contract_table is not None:
            raise SpecError("contract_table chooses a table of a contract. Set contract too.")
        if on_block not in ("fail", "skip"):
            raise SpecError(f"on_block must be 'fail' or 'skip', not {on_block!r}.")
        super().__init__(**kwargs)
        self.suite = suite
        self.contract = contract
        self.contract_table = contract_table
        self.report_path = report_path
        self.on_block = on_block
        self.baseline: Any = baseline
        self.history: Any = history
        self.partition: Any = partition
        self.last = last
        self.days = days
        self.until: Any = until
        self.max_missing_days = max_missing_days
        self.storage_conn_id = storage_conn_id

    def render_template(self, content: Any, *args: Any, **kwargs: Any) -> Any:
        """Render a `Path` as its text, which Airflow would leave with its braces."""
        if isinstance(content, PurePath) and not isinstance(content, ObjectStoragePath):
            return type(content)(str(super().render_template(str(content), *args, **kwargs)))
        return super().render_template(content, *args, **kwargs)

    def _do_render_template_fields(self, parent: Any, *args: Any, **kwargs: Any) -> None:
        try:
            super()._do_render_template_fields(parent, *args, **kwargs)
        except Exception:
            # execute will not run. The first two fields, which it takes, are rendered by now.
            with suppress(SpecError, OSError, StorageError), self._storage():
                self._job().clear()
            raise

    def _storage(self) -> AbstractContextManager[None]:
        """Meanwhile, have every URL opened with the task's connection."""
        from airflow.sdk.io import attach, has_fs

        from fairchecks._integration import stores_from

        def store(scheme: str) -> Any:
            if not self.storage_conn_id:
                raise SpecError("storage_conn_id is empty. Check what its template gives.")
            scheme = {"az": "abfs"}.get(scheme, scheme)
            if not has_fs(scheme):
                raise SpecError(
                    f"Airflow has no provider for {scheme}://, so storage_conn_id cannot serve. "
                    "Install its provider for Amazon, Google or Microsoft Azure."
                )
            return attach(scheme, self.storage_conn_id).fs

        return stores_from(None if self.storage_conn_id is None else store)

    def _folders(self) -> list[Path]:
        """Return the folders in which Airflow looks for a DAG's own files."""
        return [Path(folder) for folder in (self.dag.folder, *(self.dag.template_searchpath or ()))]

    def _tables(self) -> list[Any]:
        """List the files, folders and globs of data that the task reads."""
        return []

    def _job(self) -> Job:
        from fairchecks._integration import Job
        from fairchecks.airflow._reports import report_file
        from fairchecks.airflow._suites import find_file, whole_number

        folders, source = self._folders(), self.suite if self.contract is None else self.contract
        return Job(
            tables=self._tables(),
            suite_source=[find_file(source, folders) or repr(source)],
            outputs=report_file(self.report_path),
            baseline=find_file(self.baseline, folders) or self.baseline,
            history=self.history,
            partition=self.partition,
            until=self.until,
            **{n: whole_number(getattr(self, n)) for n in ("last", "days", "max_missing_days")},
        )

    def _read_suite(self) -> Suite:
        from fairchecks.airflow._suites import read_contract, read_suite

        if self.contract is None:
            return read_suite(self.suite, self._folders())
        return read_contract(self.contract, self.contract_table, self._folders())

    def _use(self, suite: Suite, table: object, tallies: Sequence[Any] = ()) -> Any:
        """Judge the task's table, which is None if it has only tallies or a history."""
        return replace(self._job(), tallies=tallies).evaluate(suite, table)

    def _run(self, context: Context, evaluate: Callable[[Suite], Report]) -> dict[str, Any]:
        """Return the report's XCom if nothing blocks. Otherwise push it, and fail or skip."""
        from fairchecks._integration import words
        from fairchecks.airflow._reports import to_xcom

        with no_retry_if_lasting(), self._storage():
            job = self._job()
            report = evaluate(job.load(self._read_suite))
        self.log.info("%s", report.render("text"))
        for result in report.results:
            if result.verdict != "pass" and not result.blocking and result.severity != "info":
                self.log.warning("%s", words.result_text(result))
        if not report.passed:
            self._block(context, report, job)
        job.outputs.write(report)
        return to_xcom(report)

    def _block(self, context: Context, report: Report, job: Job) -> NoReturn:
        from fairchecks._integration import words
        from fairchecks.airflow._reports import to_xcom

        def push() -> None:
            if self.do_xcom_push:
                context["ti"].xcom_push(key="return_value", value=to_xcom(report))

        # A fault in storing the report must neither hide the verdict nor bring on a retry.
        stored = [self._store(push), self._store(lambda: job.outputs.write(report))]
        text = words.failure_text(report)
        if self.on_block == "skip" and all(stored):
            if may_skip(report):
                skip_downstream(self, context["ti"])
                raise AirflowSkipException(text)
            text += "\nThe table looks broken, so the task fails although on_block is 'skip'."
        self._fail(text)

    def _store(self, step: Callable[[], object]) -> bool:
        try:
            step()
        except Exception:
            self.log.exception("The report could not be stored.")
            return False
        return True

    def _fail(self, text: str) -> NoReturn:
        raise AirflowFailException(text)

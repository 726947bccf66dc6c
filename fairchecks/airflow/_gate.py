"""What the operators and the decorator share: the way from a report to the task's state.

Airflow imports this module whenever it parses a DAG, so the core is imported inside methods.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import replace
from importlib import import_module
from os import PathLike
from pathlib import Path, PurePath
from typing import TYPE_CHECKING, Any, Literal, NoReturn, cast

from airflow.sdk import BaseOperator, BaseOperatorLink, Connection, ObjectStoragePath

from fairchecks.airflow._faults import (
    AirflowFailException,
    AirflowSkipException,
    no_retry_if_lasting,
)
from fairchecks.airflow._link import ReportLink, check_url
from fairchecks.airflow._secrets import mask_storage_options
from fairchecks.airflow._skipping import confirm_skipping, may_skip, skip_downstream
from fairchecks.errors import DataError, FairnessError, SpecError, StorageError

if TYPE_CHECKING:
    from airflow.sdk import Context, XComArg

    from fairchecks import Report, Suite
    from fairchecks._integration import Job


class Gate(BaseOperator):
    """A task that succeeds only when nothing blocks.

    Attributes:
        report: For a callback, the try's `Report`, if it reached a verdict.
        error: For a callback, what stopped the try: a `FairnessError` if a check blocks.
    """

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
        *("partition", "last", "days", "until", "max_missing_days", "report_url"),
    )
    ui_color = "#e3f1e8"
    operator_extra_links: Collection[BaseOperatorLink] = (ReportLink(),)
    report: Report | None = None
    error: Exception | None = None

    def __init__(
        self,
        *,
        suite: str | PathLike[str] | Mapping[str, Any] | Suite | XComArg | None = None,
        contract: str | PathLike[str] | XComArg | None = None,
        contract_table: str | None = None,
        report_path: str | PathLike[str] | XComArg | None = None,
        report_url: str | XComArg | None = None,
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
        if report_url is not None and report_path is None:
            raise SpecError("report_url is where a browser finds report_path. Set report_path too.")
        if on_block not in ("fail", "skip"):
            raise SpecError(f"on_block must be 'fail' or 'skip', not {on_block!r}.")
        super().__init__(**kwargs)
        self.suite = suite
        self.contract = contract
        self.contract_table = contract_table
        self.report_path = report_path
        self.report_url = report_url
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
        finally:
            mask_storage_options([getattr(parent, name, None) for name in ("read_options", "join")])

    def _storage(self) -> AbstractContextManager[None]:
        """Meanwhile, have every URL opened with the task's connection."""
        from fairchecks._integration import stores_from

        def store(scheme: str) -> Any:
            from airflow.sdk import io

            # In the first releases of Airflow 3, only the core has this function.
            has_fs = (io if hasattr(io, "has_fs") else import_module("airflow.io")).has_fs
            if not self.storage_conn_id:
                raise SpecError("storage_conn_id is empty. Check what its template gives.")
            scheme = {"az": "abfs"}.get(scheme, scheme)
            if not has_fs(scheme):
                raise SpecError(
                    f"Airflow has no provider for {scheme}://, so storage_conn_id cannot serve. "
                    "Install its provider for Amazon, Google or Microsoft Azure."
                )
            Connection.get(self.storage_conn_id)  # or a hook would use the worker's credentials
            return io.attach(scheme, self.storage_conn_id).fs

        return stores_from(None if self.storage_conn_id is None else store)

    def _folders(self) -> list[Path]:
        """Return the folders in which Airflow looks for a DAG's own files."""
        return [Path(folder) for folder in (self.dag.folder, *(self.dag.template_searchpath or ()))]

    def _tables(self) -> list[Any]:
        """List the files, folders and globs of data that the task reads."""
        return []

    def _job(self) -> Job:
        from fairchecks._integration import Job, report_file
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

        with no_retry_if_lasting(), self._keeping_error(), self._storage():
            job = self._job()
            try:
                suite = job.load(self._read_suite)
                check_url(self.report_url)
                if self.on_block == "skip":
                    confirm_skipping(context["ti"])
                report = self.report = evaluate(suite)
            except (SpecError, DataError) as error:
                job.outputs.write_error(str(error))
                raise
        self.log.info("%s", report.render("text"))
        for result in report.results:
            if result.verdict != "pass" and not result.blocking and result.severity != "info":
                self.log.warning("%s", words.result_text(result))
        if not report.passed:
            self._block(context, report, job)
        with self._keeping_error():
            job.outputs.write(report)
        return to_xcom(report)

    @contextmanager
    def _keeping_error(self) -> Iterator[None]:
        """Keep a fault for the callbacks, to which Airflow does not always give the exception."""
        try:
            yield
        except Exception as error:
            self.error = error
            if isinstance(error, FairnessError):  # from a decorated function that calls validate
                self.report = error.report
            raise

    def _block(self, context: Context, report: Report, job: Job) -> NoReturn:
        from fairchecks._integration import words
        from fairchecks.airflow._reports import to_xcom

        def push() -> None:
            if self.do_xcom_push:
                context["ti"].xcom_push(key="return_value", value=to_xcom(report))

        # A fault in storing the report must neither hide the verdict nor bring on a retry.
        stored = [self._store(push), self._store(lambda: job.outputs.write(report))]
        text = words.failure_text(report)
        self.error = FairnessError(text, report)
        if self.on_block == "skip" and all(stored):
            if not may_skip(report):
                text += "\nThe table looks broken, so the task fails although on_block is 'skip'."
            elif skip_downstream(self, context["ti"]):
                raise AirflowSkipException(text) from self.error
            else:
                text += "\nAirflow did not skip all that lies downstream, so the task fails."
        raise self._failure(text) from self.error

    def _store(self, step: Callable[[], object]) -> bool:
        try:
            step()
        except Exception:
            self.log.exception("The report could not be stored.")
            return False
        return True

    def _failure(self, text: str) -> Exception:
        return AirflowFailException(text)


def _confirm_hold() -> None:
    """Prove that rendering goes through the private method that `Gate` overrides."""
    calls = []

    class Probe(Gate):
        def _do_render_template_fields(self, *args: Any, **kwargs: Any) -> None:
            calls.append(args)

    # Made without its constructor, which would add it to the DAG that is being parsed.
    probe, anything = object.__new__(Probe), cast("Any", object())
    with suppress(Exception):
        probe.render_template_fields(anything, anything)
    if not calls or calls[0][0] is not probe:
        raise ImportError(
            "In this version of Airflow, a gate whose template fails would leave an earlier report "
            "in place. Upgrade fairchecks, or install an earlier Airflow."
        )


_confirm_hold()

"""What the operators and the decorator share: the way from a report to the task's state.

Airflow imports this module whenever it parses a DAG, so the core is imported inside methods.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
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
from fairchecks.errors import SpecError

if TYPE_CHECKING:
    from airflow.sdk import Context, XComArg

    from fairchecks import Report, Suite
    from fairchecks._hosts import Inputs
    from fairchecks.airflow._reports import ReportFile


class Gate(BaseOperator):
    """A task that succeeds only when nothing blocks."""

    # No template_ext: Airflow would read those files while it parses, and take a path for its text.
    template_fields: Sequence[str] = (
        *("report_path", "suite", "contract", "contract_table", "baseline", "history"),
        *("partition", "last", "days", "until", "max_missing_days"),
    )
    ui_color = "#e3f1e8"
    # The reports that the suite itself compares with, once it is read.
    _baselines: Sequence[str | None] | None = None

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

    def render_template(self, content: Any, *args: Any, **kwargs: Any) -> Any:
        """Render a `Path` as its text, which Airflow would leave with its braces."""
        if isinstance(content, PurePath) and not isinstance(content, ObjectStoragePath):
            return type(content)(str(super().render_template(str(content), *args, **kwargs)))
        return super().render_template(content, *args, **kwargs)

    def _do_render_template_fields(self, parent: Any, *args: Any, **kwargs: Any) -> None:
        try:
            super()._do_render_template_fields(parent, *args, **kwargs)
        except Exception:
            # execute will not run. report_path is the first field, so it is rendered by now.
            with suppress(SpecError, OSError):
                self._prepare_file()
            raise

    def _folders(self) -> list[Path]:
        """Give the folders in which Airflow looks for a DAG's own files."""
        return [Path(folder) for folder in (self.dag.folder, *(self.dag.template_searchpath or ()))]

    def _tables(self) -> list[str | PathLike[str]]:
        """List the files, folders and globs of data that the task reads."""
        return []

    def _inputs(self) -> Inputs:
        """Give what the task's own files must not replace."""
        from fairchecks._hosts import Inputs
        from fairchecks.airflow._suites import locate

        folders, source = self._folders(), self.suite if self.contract is None else self.contract
        own = [name for name in self._baselines or () if name]
        reports = [path for name in (self.baseline, *own) if (path := locate(name, folders))]
        suite = [locate(source, folders) or repr(source)]
        return Inputs(self._tables(), [*reports, *own], suite, self._baselines is not None)

    def _prepare_file(self) -> ReportFile | None:
        from fairchecks.airflow._reports import ReportFile

        if self.report_path is None:
            return None
        folder = Path(str(self.report_path)).parent.resolve()
        if self.history and folder == Path(str(self.history)).resolve():
            raise SpecError("report_path lies in the history, which holds tallies only.")
        return ReportFile.prepare(self.report_path, self._inputs())

    def _read_suite(self) -> Suite:
        from fairchecks.airflow._suites import read_contract, read_suite

        if self.contract is None:
            suite = read_suite(self.suite, self._folders())
        else:
            suite = read_contract(self.contract, self.contract_table, self._folders())
        self._baselines = [check.to_dict().get("baseline") for check in suite.checks]
        return suite

    def _use(self, suite: Suite, table: object, tallies: Sequence[Any] = ()) -> Any:
        """Judge the task's table, which is None if it has only tallies or a history."""
        from fairchecks._hosts import Evidence
        from fairchecks.airflow._suites import locate, whole_number

        sizes = {n: whole_number(getattr(self, n)) for n in ("last", "days", "max_missing_days")}
        evidence = Evidence(
            table is not None, tallies, self.history, self.partition, until=self.until, **sizes
        )
        baseline = locate(self.baseline, self._folders()) or self.baseline
        return suite.evaluate(evidence.gather(suite, table), baseline=baseline)

    def _run(self, context: Context, evaluate: Callable[[Suite], Report]) -> dict[str, Any]:
        """Give the report's XCom if nothing blocks. Otherwise push it, and fail or skip."""
        from fairchecks._hosts import words
        from fairchecks.airflow._reports import to_xcom

        with no_retry_if_lasting():
            try:
                suite = self._read_suite()
            finally:  # whether or not the suite loads, an earlier report must go
                file = self._prepare_file()
            report = evaluate(suite)
        self.log.info("%s", report.render("text"))
        for result in report.results:
            if result.verdict != "pass" and not result.blocking and result.severity != "info":
                self.log.warning("%s", words.finding(result))
        if not report.passed:
            self._block(context, report, file)
        if file:
            file.write(report)
        return to_xcom(report)

    def _block(self, context: Context, report: Report, file: ReportFile | None) -> NoReturn:
        from fairchecks._hosts import words
        from fairchecks.airflow._reports import to_xcom

        def push() -> None:
            if self.do_xcom_push:
                context["ti"].xcom_push(key="return_value", value=to_xcom(report))

        # A fault in storing the report must neither hide the verdict nor bring on a retry.
        stored = [self._store(push), self._store(lambda: file.write(report) if file else None)]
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

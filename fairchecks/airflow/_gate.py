"""What the operators and the decorator share: the way from a report to the task's state.

Airflow imports this module whenever it parses a DAG, so the core is imported inside methods.
"""

from __future__ import annotations

import datetime as dt
import errno
import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import replace
from importlib import import_module
from os import PathLike
from pathlib import Path, PurePath
from typing import TYPE_CHECKING, Any, Literal, NoReturn, cast

from airflow.sdk import BaseOperator, BaseOperatorLink, Connection, ObjectStoragePath

from fairchecks.airflow._link import ReportLink, check_url
from fairchecks.errors import DataError, FairnessError, SpecError, StorageError

if TYPE_CHECKING:
    from airflow.sdk import Context, XComArg

    from fairchecks import Report, Result, Suite
    from fairchecks._integration import Job, RunInterval

try:
    from airflow.sdk.exceptions import AirflowException, AirflowFailException, AirflowSkipException
except ImportError:  # before Airflow 3.2
    from airflow.exceptions import (  # type: ignore[attr-defined,no-redef,unused-ignore]
        AirflowException,
        AirflowFailException,
        AirflowSkipException,
    )

__all__ = [
    "AirflowException",
    "AirflowFailException",
    "AirflowSkipException",
    "chain",
    "no_retry_if_lasting",
]

# Faults of the machine or of a mounted share. A missing or forbidden file is not among them.
_PASSING = {
    *(errno.EIO, errno.ESTALE, errno.EAGAIN, errno.EINTR, errno.EBUSY),
    *(errno.EMFILE, errno.ENFILE, errno.ENOMEM),
    *(errno.ETIMEDOUT, errno.ENOTCONN, errno.ECONNRESET, errno.ECONNABORTED, errno.ECONNREFUSED),
    *(errno.ENETDOWN, errno.ENETUNREACH, errno.EHOSTDOWN, errno.EHOSTUNREACH),
}


def chain(error: BaseException | None) -> list[BaseException]:
    """List an exception and those that led to it, whether or not a traceback would show them."""
    errors: list[BaseException] = []
    while error is not None and error not in errors:
        errors.append(error)
        # A DataError hides its context from those who ask by name.
        error = error.__cause__ or BaseException.__getattribute__(error, "__context__")
    return errors


def _is_passing(error: BaseException) -> bool:
    if not isinstance(error, OSError):
        return False
    # Polars gives the number only in its message.
    return any(error.errno == code or f"(os error {code})" in str(error) for code in _PASSING)


@contextmanager
def no_retry_if_lasting() -> Iterator[None]:
    """Fail for good on a wrong suite or an unfit table. Other faults use the task's retries."""
    try:
        yield
    except (SpecError, DataError) as error:
        # The readers report any file that they cannot read as one of these.
        if any(map(_is_passing, chain(error))):
            raise
        kind = "SpecError" if isinstance(error, SpecError) else "DataError"
        raise AirflowFailException(f"The fairness check could not run. {kind}: {error}") from error
    except FairnessError as error:  # from a decorated function that calls validate itself
        raise AirflowFailException(str(error)) from error


# Any other option of a store may be a credential.
_HARMLESS = (
    *("account_host", "account_name", "endpoint_url", "profile", "project", "region_name"),
    *("anon", "requester_pays", "ServerSideEncryption"),
)


def _mask_storage_options(value: object, *, is_secret: bool = False) -> None:
    """Have Airflow mask the texts under `storage_options`, at any depth of a value.

    Airflow itself masks by a list of names, which lacks `account_key`, `key` and
    `connection_string`.
    """
    if isinstance(value, Mapping):
        for key in (key for key in value if key not in _HARMLESS):
            _mask_storage_options(value[key], is_secret=is_secret or key == "storage_options")
    elif isinstance(value, list | tuple):
        for item in value:
            _mask_storage_options(item, is_secret=is_secret)
    elif is_secret and isinstance(value, str):
        module = import_module("airflow.sdk.log")
        if not hasattr(module, "mask_secret"):  # as in Airflow 3.0
            module = import_module("airflow.sdk.execution_time.secrets_masker")
        module.mask_secret(value)


# These run only after a failure, which a skip must not hide.
_HANDLERS = ("one_failed", "all_failed")
# Any other reason for an inconclusive verdict points to a broken table.
_LACK_OF_EVIDENCE = ("too_few_rows", "undefined_metric")


def _may_skip(report: Report) -> bool:
    """Whether all that blocks is a finding about the model, and not a sign of a broken run."""
    blocking = [result for result in report.results if result.blocking]
    if any(row.get("reason") for result in blocking for row in result.tables.get("stretches", ())):
        return False
    return all(
        result.verdict == "fail" or result.reason in _LACK_OF_EVIDENCE for result in blocking
    )


def _confirm_skipping(ti: Any) -> None:
    """Try the private parts of Airflow that a skip needs, before a table has to be stopped."""
    try:
        from airflow.sdk.execution_time import comms, task_runner

        comms.SkipDownstreamTasks(tasks=[(ti.task_id, -1)])
        # The first releases of 3.0 lack this method, and also hide the states of mapped tasks.
        is_able = callable(task_runner.SUPERVISOR_COMMS.send)
        is_able &= ti.map_index in _states(ti, ti.task_id)
    except (ImportError, AttributeError, LookupError, TypeError, ValueError):
        is_able = False
    if not is_able:
        raise SpecError(
            "This version of Airflow gives fairchecks no way to skip all that lies downstream. "
            "Use on_block='fail', or upgrade: skipping needs Airflow 3.0.3 or later."
        )


def _skip_downstream(gate: Any, ti: Any) -> bool:
    """Skip the downstream tasks that the gate's own skip would not stop, and say if that worked.

    A skip spreads by itself only under `all_success`: a `none_failed` task would publish. Airflow's
    `SkipMixin` is no remedy. It ends the gate as a success, which emits the gate's asset events; it
    misses mapped tasks; and it overwrites `upstream_failed`, turning a failed run into a success.
    """
    from airflow.sdk.execution_time import task_runner
    from airflow.sdk.execution_time.comms import SkipDownstreamTasks

    stopped = [
        task
        for task in gate.get_flat_relatives(upstream=False)
        if not task.is_teardown and task.trigger_rule not in _HANDLERS
    ]
    # An `always` task may have run already, and then hands no skip on.
    spreading = {gate.task_id, *(task.task_id for task in stopped if task.trigger_rule != "always")}
    waiting = [
        (task.task_id, index)
        for task in stopped
        if task.trigger_rule != "all_success" or spreading.isdisjoint(task.upstream_task_ids)
        for index, state in _states(ti, task.task_id).items()
        if state is None
    ]
    if waiting:
        task_runner.SUPERVISOR_COMMS.send(SkipDownstreamTasks(tasks=[*waiting]))
    after = {task_id: _states(ti, task_id) for task_id in dict(waiting)}
    return all(after[task_id].get(index) is not None for task_id, index in waiting)


def _states(ti: Any, task_id: str) -> dict[int, str | None]:
    """Return the state of each instance of a task, by its map index."""
    runs = ti.get_task_states(dag_id=ti.dag_id, task_ids=[task_id], run_ids=[ti.run_id])
    # The keys are the task's id, with _0, _1 and so on once it is expanded.
    return {
        -1 if key == task_id else int(key.removeprefix(f"{task_id}_")): state
        for key, state in runs[ti.run_id].items()
    }


class BaseFairnessOperator(BaseOperator):
    """A task that succeeds only when nothing blocks.

    Attributes:
        report: For a callback, the try's `Report`, if it reached a verdict.
        error: For a callback, what stopped the try: a `FairnessError` if a check blocks.
    """

    # No template_ext: Airflow would read those files while it parses, and take a path for its text.
    template_fields: Sequence[str] = (
        *("storage_conn_id", "report_path", "suite", "contract", "contract_table"),
        *("baseline", "about", "as_of", "history"),
        *("partition", "last", "days", "until", "max_missing_days", "report_url"),
    )
    ui_color = "#e3f1e8"
    operator_extra_links: Collection[BaseOperatorLink] = (ReportLink(),)
    report: Report | None = None
    error: Exception | None = None
    _interval: RunInterval | None = None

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
        about: Mapping[str, Any] | XComArg | None = None,
        as_of: str | dt.date | XComArg | None = None,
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
        self.about: Any = about
        self.as_of: Any = as_of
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
            _mask_storage_options(
                [getattr(parent, name, None) for name in ("read_options", "join")]
            )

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
        from fairchecks.airflow._worker import find_file, whole_number

        folders, source = self._folders(), self.suite if self.contract is None else self.contract
        return Job(
            tables=self._tables(),
            suite_source=[find_file(source, folders) or repr(source)],
            outputs=report_file(self.report_path),
            baseline=find_file(self.baseline, folders) or self.baseline,
            as_of=self.as_of,
            history=self.history,
            partition=self.partition,
            until=self.until,
            **{
                name: whole_number(getattr(self, name))
                for name in ("last", "days", "max_missing_days")
            },
        )

    def _read_suite(self) -> Suite:
        from fairchecks.airflow._worker import read_contract, read_suite

        if self.contract is None:
            suite = read_suite(self.suite, self._folders())
        else:
            suite = read_contract(self.contract, self.contract_table, self._folders())
        return suite._with_about(self.about)

    def _use(self, suite: Suite, table: object, tallies: Sequence[Any] = ()) -> Any:
        """Judge the task's table, which is None if it has only tallies or a history."""
        job = replace(self._job(), tallies=tallies)
        if self._interval is not None and job.as_of is None:
            job.run_day = self._interval.last_day(suite, table)
        return job.evaluate(suite, table)

    def _run(self, context: Context, evaluate: Callable[[Suite], Report]) -> dict[str, Any]:
        """Return the report's XCom if nothing blocks. Otherwise push it, and fail or skip."""
        from fairchecks._integration import words
        from fairchecks.airflow._worker import interval_of_run, to_xcom

        self._interval = interval_of_run(context, self.dag)
        with no_retry_if_lasting(), self._keeping_error(), self._storage():
            job = self._job()
            try:
                suite = job.load(self._read_suite)
                check_url(self.report_url)
                if self.on_block == "skip":
                    _confirm_skipping(context["ti"])
                report = self.report = evaluate(suite)
            except (SpecError, DataError) as error:
                job.outputs.write_error(str(error))
                raise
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
        from fairchecks.airflow._worker import to_xcom

        def push() -> None:
            if self.do_xcom_push:
                context["ti"].xcom_push(key="return_value", value=to_xcom(report))

        # A fault in storing the report must neither hide the verdict nor bring on a retry.
        stored = [self._store(push), self._store(lambda: job.outputs.write(report))]
        text = words.failure_text(report)
        self.error = FairnessError(text, report)
        if self.on_block == "skip" and all(stored):
            if not _may_skip(report):
                text += "\nThe table looks broken, so the task fails although on_block is 'skip'."
            elif _skip_downstream(self, context["ti"]):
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


def _confirm_render_override() -> None:
    """Prove that rendering goes through the private method that the base operator overrides."""
    calls = []

    class Probe(BaseFairnessOperator):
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


_confirm_render_override()


# As Airflow's own lineage spells them, so that both name one dataset.
_SCHEMES = {"s3a:": "s3:", "gcs:": "gs:"}
_SEVERITY = {"critical": "error", "warning": "warn", "info": "info"}


def assertion(result: Result) -> dict[str, Any]:
    """Return the fields that OpenLineage's assertions and common-sql's results share."""
    from fairchecks._integration import words

    is_let_through = (
        result.severity == "critical" and result.verdict != "pass" and not result.blocking
    )
    return {
        "name": result.name,
        "success": result.verdict == "pass",
        "severity": "warn" if is_let_through else _SEVERITY[result.severity],
        "expected": words.limit_of(result),
        "actual": words.gap_of(result),
        "description": result.message,
    }


def select_all(table: str) -> str:
    """Write a query from which OpenLineage's parser learns a table's name."""
    is_written_out = re.fullmatch(r"[\w.]+", table) or re.search(r'["`]', table)
    name = table if is_written_out else ".".join(f'"{part}"' for part in table.split("."))
    return f"SELECT * FROM {name}"


def of_files(gate: Any, paths: Sequence[Any], report: Report) -> Any:
    """Return the lineage of a gate on some files, each of which carries the verdict."""
    import attrs
    from airflow.providers.openlineage.extractors import ExtractorManager, OperatorLineage
    from openlineage.client.event_v2 import Dataset
    from openlineage.client.facet_v2 import data_quality_assertions_dataset as quality

    from fairchecks._integration import locate

    known = attrs.fields_dict(quality.Assertion)  # older clients have little but success
    assertions = [
        quality.Assertion(
            result.criterion,
            **{name: value for name, value in assertion(result).items() if name in known},
        )
        for result in report.results
    ]
    # OpenLineage reads a task's inlets and outlets only if it gives no dataset itself.
    inputs, outputs = (
        [dataset for asset in assets if (dataset := ExtractorManager.convert_to_ol_dataset(asset))]
        for assets in (gate.inlets, gate.outlets)
    )
    with gate._storage():
        places = [locate(path, "path") for path in paths]
    for place in places:
        if isinstance(place, Path):
            namespace, name = "file", str(place.absolute())
        else:
            scheme, _, bucket, *key = str(place).split("/")
            scheme = _SCHEMES.get(scheme, scheme)
            namespace, name = f"{scheme}//{bucket}", "/".join(key) or "/"
        facet: Any = quality.DataQualityAssertionsDatasetFacet(assertions)
        inputs = [
            known_input
            for known_input in inputs
            if (known_input.namespace, known_input.name) != (namespace, name)
        ]
        inputs.append(Dataset(namespace, name, facets={"dataQualityAssertions": facet}))
    return OperatorLineage(inputs=inputs, outputs=outputs)

"""The operators for files."""

from __future__ import annotations

import inspect
from collections.abc import Iterable, Mapping, Sequence
from os import PathLike
from typing import TYPE_CHECKING, Any

from fairchecks.airflow._gate import Gate
from fairchecks.airflow._tallying import Tallying
from fairchecks.errors import DataError, SpecError

if TYPE_CHECKING:
    from airflow.sdk import Context, XComArg

    from fairchecks import Suite

    _Paths = str | PathLike[str] | Sequence[str | PathLike[str] | XComArg] | XComArg


class FairnessCheckOperator(Gate):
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
        history: A history's folder. The table, if there is one, goes into it, and a window of it is
            judged. Templated, as are the rest.
        partition: The ID under which the table goes into the history, where the window then ends.
        last: The window's number of partitions.
        days: In place of `last`, its number of days.
        until: With no table, its last partition or day.
        max_missing_days: The most of its days that may have no partition.
        storage_conn_id: The connection that gives the credentials for each URL of the task.
        **kwargs: The arguments of any Airflow operator.
    """

    template_fields: Sequence[str] = (
        *Gate.template_fields,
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
        from fairchecks.airflow._lineage import of_files

        if self.report is None or not self._has_table:
            return None
        return of_files(self, _paths("path", self.path), self.report)

    def _tables(self) -> list[Any]:
        from fairchecks._integration import is_name
        from fairchecks.airflow._joins import entries

        joined = [entry.get("path") for entry in entries(self.join) if isinstance(entry, Mapping)]
        named = [path for each in (self.path, self.tallies, *joined) for path in _listed(each)]
        return [path for path in named if is_name(path) and path != ""]

    def _evaluate(self, suite: Suite) -> Any:
        from fairchecks.airflow._joins import with_joins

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


class FairnessTallyOperator(Tallying, FairnessCheckOperator):
    """Save the counts that a suite needs from files, for a later check. It gives no verdict.

    Args:
        partition: The rows' ID, such as their day. Templated.
        tally_path: The file to write, which is then the task's XCom. Templated.
        history: In place of `tally_path`, the history to add to. The XCom is then the partition.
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
    from fairchecks.airflow._suites import describe

    paths = _listed(given)
    for path in paths or [None]:
        # An empty path would name the working folder, and so some other table.
        if not is_name(path) or path == "":
            raise DataError(f"{option} must name one file or several, but it is {describe(path)}.")
    return paths


def _scan(path: object, read_options: Mapping[str, Any] | None) -> object:
    from fairchecks import scan
    from fairchecks.airflow._suites import whole_number

    paths, options = _paths("path", path), dict(read_options or {})
    known = list(inspect.signature(scan).parameters)[1:]
    if unknown := [name for name in options if name not in known]:
        raise SpecError(f"read_options has no {unknown[0]!r}. Use {', '.join(known)}.")
    return scan(paths, **options | {"header_line": whole_number(options.get("header_line"))})

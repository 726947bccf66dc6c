"""The operator for files."""

from __future__ import annotations

import inspect
from collections.abc import Iterable, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fairchecks.airflow._gate import Gate
from fairchecks.errors import DataError, SpecError

if TYPE_CHECKING:
    from airflow.sdk import Context, XComArg

    from fairchecks import Report, Suite


class FairnessCheckOperator(Gate):
    """Gate files. The task succeeds only when nothing blocks, and its XCom is the report.

    Args:
        path: What `fairchecks.scan` takes: one path, or several that make one table. Templated.
        read_options: Keyword arguments for `fairchecks.scan`. Templated.
        suite: The path of a suite's YAML, its text, its mapping, or a `Suite`. Templated, except
            for a `Suite` and for what a file holds.
        contract: In place of `suite`, the path of a data contract. Templated.
        contract_table: The contract's table, if it has several. Templated.
        report_path: A file for the whole report: `.json`, `.md`, `.xml` or `.txt`. Templated.
        on_block: `fail` the task with no retry, or `skip` it and all that lies downstream.
        **kwargs: The arguments of any Airflow operator.
    """

    template_fields: Sequence[str] = (*Gate.template_fields, "path", "read_options")

    def __init__(
        self,
        *,
        path: str | PathLike[str] | Sequence[str | PathLike[str] | XComArg] | XComArg,
        read_options: Mapping[str, Any] | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.path = path
        self.read_options = read_options

    def execute(self, context: Context) -> dict[str, Any]:
        """Judge the files."""
        return self._run(context, self._evaluate)

    def _paths(self) -> list[Any]:
        many = isinstance(self.path, Iterable) and not isinstance(self.path, str | Mapping)
        return list(self.path) if many else [self.path]  # type: ignore[arg-type]

    def _inputs(self) -> list[Path]:
        named = [Path(path) for path in self._paths() if isinstance(path, str | PathLike)]
        return [*super()._inputs(), *named]

    def _evaluate(self, suite: Suite) -> Report:
        from fairchecks import scan
        from fairchecks.airflow._suites import describe

        paths = self._paths()
        for path in paths or [None]:
            # An empty path would name the working folder, and so some other table.
            if not isinstance(path, str | PathLike) or path == "":
                raise DataError(f"path must name one file or several, but it is {describe(path)}.")
        options = dict(self.read_options or {})
        known = list(inspect.signature(scan).parameters)[1:]
        if unknown := [name for name in options if name not in known]:
            raise SpecError(f"read_options has no {unknown[0]!r}. Use {', '.join(known)}.")
        if isinstance(line := options.get("header_line"), str) and line.isdecimal():
            options["header_line"] = int(line)  # Jinja renders numbers as text
        return suite.evaluate(scan(paths, **options))

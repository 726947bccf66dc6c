"""The report as an XCom and as a file. Runs on the worker only."""

from __future__ import annotations

from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any, Self

from fairchecks import Report, Result
from fairchecks._hosts import BY_SUFFIX, Inputs, local_path, remove_stale, tables
from fairchecks._writing import write_whole
from fairchecks.errors import SpecError

# An XCom lives in Airflow's own database, and the interface shows it whole.
_MOST_GROUPS = 50


def to_xcom(report: Report) -> dict[str, Any]:
    """Give the report's JSON with, for each check, only the groups that matter most."""
    data = replace(report, results=tuple(map(_abridge, report.results))).to_dict()
    for kept, whole in zip(data["results"], report.results, strict=True):
        kept["groups_omitted"] = len(whole.groups) - len(kept["groups"])
        kept["excluded_omitted"] = len(whole.excluded) - len(kept["excluded"])
    return {key: _storable(value) for key, value in data.items()}


def _abridge(result: Result) -> Result:
    excluded = result.excluded
    if len(excluded) > _MOST_GROUPS:
        excluded = tuple(sorted(excluded, key=lambda each: -(each.people or 0))[:_MOST_GROUPS])
    return replace(tables.abridge(result, _MOST_GROUPS), excluded=excluded)


def _storable(value: Any) -> Any:
    """Replace NUL in text, which PostgreSQL refuses in the JSONB column that holds XComs."""
    if isinstance(value, dict):
        return {_storable(key): _storable(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_storable(item) for item in value]
    return value.replace("\0", "\ufffd") if isinstance(value, str) else value


@dataclass(frozen=True)
class ReportFile:
    """Where the whole report goes."""

    path: Path

    @classmethod
    def prepare(cls, target: object, inputs: Inputs) -> Self:
        """Remove an earlier report, so that it cannot pass for this run's if this run stops."""
        path = local_path(target, "report_path") if isinstance(target, str | PathLike) else None
        if path is None or path.suffix.lower() not in BY_SUFFIX:
            raise SpecError(
                f"report_path must end in one of {', '.join(BY_SUFFIX)}, which sets the format, "
                f"but it is {str(target)!r}."
            )
        if inputs.include(path):
            raise SpecError(
                f"report_path {path} is also an input, or lies among them. Choose another file."
            )
        remove_stale(path, inputs)
        return cls(path)

    def write(self, report: Report) -> None:
        """Write the report, so that a reader sees all of it or none."""
        self.path.parent.mkdir(parents=True, exist_ok=True)
        write_whole(self.path, report.render(BY_SUFFIX[self.path.suffix.lower()]).encode())

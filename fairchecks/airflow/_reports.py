"""The report as an XCom. Runs on the worker only."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from fairchecks import Report, Result
from fairchecks._integration import tables

# An XCom lives in Airflow's own database, and the interface shows it whole.
_MOST_GROUPS = 50


def to_xcom(report: Report) -> dict[str, Any]:
    """Return the report's JSON with, for each check, only the groups that matter most."""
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

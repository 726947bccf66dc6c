"""What an operator needs only on the worker: its suite, its join and its report as an XCom."""

from __future__ import annotations

import ast
import datetime as dt
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo

from fairchecks import Report, Result, Suite, join
from fairchecks._integration import (
    OPTIONS,
    Location,
    RunInterval,
    is_name,
    locate,
    quote,
    series,
    tables,
)
from fairchecks.errors import SpecError

_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")


def find_file(source: object, folders: Sequence[Path]) -> Location | None:
    """Find the file that a suite or a contract names, or return None if it is not a path."""
    if not is_name(source) or _is_text(source) or source == "":
        return None
    if not isinstance(path := locate(source, "The file"), Path):
        return path
    # A worker's working folder is seldom the DAG's, so it comes last.
    return next((folder / path for folder in folders if (folder / path).is_file()), path)


def read_suite(source: object, folders: Sequence[Path]) -> Suite:
    """Read a suite from a path, YAML text, a mapping or a Suite."""
    if isinstance(source, Suite):
        return source
    if isinstance(source, Mapping):
        return Suite.from_dict(_typed(source))
    if _is_text(source):
        return Suite.from_yaml(f"{source}\n")  # Jinja drops the last line break
    if path := find_file(source, folders):
        return Suite.from_yaml(path)
    raise SpecError(
        f"suite must be a path, YAML text, a mapping or a Suite, but it is {describe(source)}."
    )


def read_contract(source: object, table: str | None, folders: Sequence[Path]) -> Suite:
    """Read the fairness rules of a data contract's file."""
    from fairchecks import contracts

    if path := find_file(source, folders):
        return contracts.load(path, table=table)
    raise SpecError(f"contract must be the path of a file, but it is {describe(source)}.")


def describe(value: object) -> str:
    """Say what a template gave, without its content."""
    if value is None or (isinstance(value, str | list | tuple) and not value):
        return "empty. Check what its template gives"
    return f"a {type(value).__name__}"


def interval_of_run(context: Mapping[str, Any], dag: Any) -> RunInterval | None:
    """Return a run's data interval, or else its logical date, in the zone of its schedule."""
    first, end = context.get("data_interval_start"), context.get("data_interval_end")
    if first and end and first < end:
        last = end - dt.timedelta(microseconds=1)  # an interval excludes its end
    elif logical_date := context.get("logical_date"):  # a trigger timetable's interval is empty
        first = last = logical_date
    else:
        return None
    # Airflow gives every moment in UTC. In older releases, a timetable's zone is private.
    zones = (getattr(dag.timetable, name, None) for name in ("timezone", "_timezone"))
    zone = next(filter(None, zones), dag.timezone)
    zone = ZoneInfo(zone) if isinstance(zone, str) else zone
    return RunInterval(first.astimezone(zone), last.astimezone(zone))


def whole_number(value: Any) -> Any:
    """Turn a whole number that Jinja rendered as text into a number again."""
    return int(value) if isinstance(value, str) and value.strip().isdecimal() else value


def _is_text(source: object) -> bool:
    return isinstance(source, str) and ("\n" in source or source.lstrip().startswith("{"))


def _typed(options: Any) -> Any:
    """Restore the types of the numbers and flags that Jinja rendered as text."""
    if not isinstance(options, Mapping):
        return options
    typed: dict[str, Any] = {name: _typed_value(name, value) for name, value in options.items()}
    if isinstance(typed.get("checks"), list | tuple):
        typed["checks"] = [_typed(check) for check in typed["checks"]]
    if isinstance(typed.get("waivers"), list | tuple):  # their ceilings have the names of options
        typed["waivers"] = [_typed(waiver) for waiver in typed["waivers"]]
    return typed


def _typed_value(name: str, value: object) -> object:
    """Go by the option, so that a group called 01 stays text. Suite refuses what is left."""
    if name in OPTIONS and OPTIONS[name].is_by_column:
        return _with_lists(value)
    if name not in OPTIONS or not isinstance(value, str):
        return value
    kind, text = OPTIONS[name].kind.schema.get("type"), value.strip()
    if kind in ("number", "integer") and _NUMBER.fullmatch(text):
        return float(text)
    if kind == "boolean":
        return {"true": True, "false": False}.get(text.lower(), value)
    return value


def _with_lists(value: object) -> object:
    """Restore a rendered list of values, which as one text would match no row."""
    if isinstance(value, Mapping):
        return {key: _with_lists(item) for key, item in value.items()}
    with suppress(ValueError, SyntaxError, TypeError):
        if isinstance(value, str) and value.lstrip().startswith(("[", "('", "{")):
            return ast.literal_eval(value.strip())
    return value


def entries(joins: object) -> list[Any]:
    """Take one entry or a list of them."""
    return [] if joins is None else [*joins] if isinstance(joins, list | tuple) else [joins]


def with_joins(
    table: object, joins: object, known: Sequence[str], name: Callable[[Mapping[str, Any]], object]
) -> object:
    """Join each entry's table, which `name` makes from the entry's `known` keys."""
    keys = [*known, "on", "many_to_one"]
    for entry in entries(joins):
        if not isinstance(entry, Mapping) or "on" not in entry:
            raise SpecError(f"Each entry of join is a mapping with {known[0]} and on.")
        for key in (key for key in entry if key not in keys):
            raise SpecError(f"An entry of join has no key {quote(key)}. Use {series(keys)}.")
        # Jinja renders a flag as text.
        given: Any = entry.get("many_to_one") or False
        many = {"true": True, "false": False}.get(str(given).strip().lower(), given)
        table = join(table, name(entry), on=entry["on"], many_to_one=many)
    return table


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
        excluded = tuple(
            sorted(excluded, key=lambda exclusion: -(exclusion.people or 0))[:_MOST_GROUPS]
        )
    return replace(tables.abridge(result, _MOST_GROUPS), excluded=excluded)


def _storable(value: Any) -> Any:
    """Replace NUL in text, which PostgreSQL refuses in the JSONB column that holds XComs."""
    if isinstance(value, dict):
        return {_storable(key): _storable(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_storable(item) for item in value]
    return value.replace("\0", "\ufffd") if isinstance(value, str) else value

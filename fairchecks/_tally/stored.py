"""A tally as a file. The format is permanent, and so is what its keys derive from a row."""

from __future__ import annotations

import hashlib
import json
import os
from collections.abc import Mapping
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import polars as pl

from fairchecks._tally.grouping import Grouping, Key, Term
from fairchecks._tally.parts import Match, Part, add_parts, partition_id
from fairchecks._tally.rolling_up import column_names
from fairchecks._util.locations import local_path
from fairchecks._util.stored import check_kind, read_stored
from fairchecks._util.text import printable
from fairchecks._util.writing import write_whole
from fairchecks._version import __version__
from fairchecks.errors import DataError, SpecError

if TYPE_CHECKING:
    from fairchecks._tally.tally import Tally

FORMAT_VERSION = 1


def save_tally(tally: Tally, path: str | os.PathLike[str]) -> None:
    """Write a tally whole, or not at all."""
    if not tally._parts or sum(part.rows for part in tally._parts) != tally.rows:
        raise SpecError(
            "A saved tally needs a partition, so that it cannot be counted twice. "
            "Make it with suite.tally(table, partition=...)."
        )
    data = {
        "version": FORMAT_VERSION,
        "library_version": __version__,
        "partitions": [{"partition": part.partition, "rows": part.rows} for part in tally._parts],
        "notes": list(tally._notes),
        "joins": [match._asdict() for match in tally._joins],
        "groupings": [_write(grouping, table) for grouping, table in tally._tables.items()],
    } | ({"literal": True} if tally._literal else {})
    data |= {"scales": sorted(map(list, tally._scales))} if tally._scales else {}
    try:
        text = json.dumps(data | {"sha256": _checksum(data)}, separators=(",", ":"))
    except ValueError:
        raise DataError("The tally's sums are too large to save. Rescale the weights.") from None
    write_whole(local_path(path, "The tally's path"), f"{text}\n".encode())


def _checksum(data: Mapping[str, Any]) -> str:
    """Hash the values and not the bytes, so that a change of layout or line ends does no harm."""
    text = json.dumps(data, sort_keys=True, separators=(",", ":"), allow_nan=False)
    return hashlib.sha256(text.encode()).hexdigest()


def _short(value: Any) -> Any:
    is_whole = isinstance(value, float) and value.is_integer() and abs(value) < 2**53
    return int(value) if is_whole else value


def _write(grouping: Grouping, table: pl.DataFrame) -> dict[str, Any]:
    return {
        "keys": [
            {"column": key.column, "reading": key.derivation, "setting": _short(key.setting)}
            for key in grouping.keys
        ],
        "count": grouping.count,
        "weight": grouping.weight,
        "terms": [asdict(term) | {"offset": _short(term.offset)} for term in grouping.terms],
        "cells": {name: [*map(_short, table[name].to_list())] for name in column_names(grouping)},
    }


def load_tally(cls: type[Tally], path: str | os.PathLike[str]) -> Tally:
    """Open a tally's file, or say by its name what is wrong with it."""
    found, subject = read_stored(path, "tally")
    data = dict(check_kind(found, "tally", FORMAT_VERSION, subject))
    damaged = DataError(f"{subject} is damaged, or was edited. Tally its partition again.")
    if data.pop("sha256", None) != _checksum(data):
        raise damaged
    try:
        tables = dict(map(_read, data["groupings"]))
        parts = add_parts(
            Part(partition_id(each["partition"]), int(each["rows"]), (*tables,), os.fspath(path))
            for each in data["partitions"]
        )
        joins = tuple(
            Match(tuple(each["columns"]), *(int(each[name]) for name in Match._fields[1:]))
            for each in data["joins"]
        )
        notes = tuple(map(printable, data["notes"]))
        scales = frozenset((str(column), str(scale)) for column, scale in data.get("scales", ()))
        tally = cls(tables, notes, parts, joins, data.get("literal") is True, scales)
    except (LookupError, TypeError, ValueError, AttributeError, pl.exceptions.PolarsError):
        raise damaged from None
    totals = {table["rows"].sum() for table in tables.values()}
    if not parts or totals != {sum(part.rows for part in parts)}:
        raise damaged
    return tally


def _read(data: Mapping[str, Any]) -> tuple[Grouping, pl.DataFrame]:
    keys = tuple(Key(key["column"], key["reading"], key["setting"]) for key in data["keys"])
    terms = tuple(Term(**term) for term in data["terms"])
    if keys != tuple(sorted({*keys})):
        raise ValueError
    grouping = Grouping(keys, data["count"], data["weight"], terms)
    names = column_names(grouping)
    columns = [pl.Series(name, data["cells"][name], pl.String) for name in names[: len(keys)]]
    columns += [
        pl.Series(n, [*map(float, data["cells"][n])], pl.Float64) for n in names[len(keys) :]
    ]
    return grouping, pl.DataFrame(columns)

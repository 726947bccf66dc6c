"""A tally as a file. The format is permanent, and so is what its keys derive from a row."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Mapping
from dataclasses import asdict, replace
from typing import TYPE_CHECKING, Any

import polars as pl

from fairchecks._storage.documents import check_kind, read_stored
from fairchecks._storage.locations import (
    Location,
    Name,
)
from fairchecks._storage.stores import StorageOptions
from fairchecks._storage.writing import write_whole
from fairchecks._tally.group_by import HEAVIEST, Grouping, Key, Term
from fairchecks._tally.parts import Match, Part, add_parts, partition_id
from fairchecks._tally.rolling_up import column_names
from fairchecks._util.text import printable
from fairchecks._version import __version__
from fairchecks.errors import DataError, SpecError

if TYPE_CHECKING:
    from fairchecks._tally.tally import Tally

# Version 2 adds buckets, ranks and the `values` of a key. A tally with none stays at 1, for older
# releases to read. They pass over its `heaviest` weights, its terms' extremes and its `suite`.
FORMAT_VERSION = 2


def save_tally(tally: Tally, path: Location) -> None:
    """Write a tally whole, or not at all."""
    if not tally._parts or sum(part.rows for part in tally._parts) != tally.rows:
        raise SpecError(
            "A saved tally needs a partition, so that it cannot be counted twice. "
            "Make it with suite.tally(table, partition=...)."
        )
    write_whole(path, f"{json.dumps(tally_to_dict(tally), separators=(',', ':'))}\n".encode())


def tally_to_dict(tally: Tally) -> dict[str, Any]:
    """Return what a tally's file holds."""
    keys = (key for grouping in tally._tables for key in grouping.keys)
    data = {
        "version": 1 + any(key.values or key.derivation in ("bucket", "position") for key in keys),
        "library_version": __version__,
        "partitions": [{"partition": part.partition, "rows": part.rows} for part in tally._parts],
        "notes": list(tally._notes),
        "joins": [match._asdict() | {"columns": [*match.columns]} for match in tally._joins],
        "groupings": [_write(grouping, table) for grouping, table in tally._tables.items()],
    } | ({"literal": True} if tally._literal else {})
    data |= {"scales": sorted(map(list, tally._scales))} if tally._scales else {}
    data |= {} if tally._suite_name is None else {"suite": tally._suite_name}
    try:
        return data | {"sha256": _checksum(data)}
    except ValueError:
        raise DataError("The tally's sums are too large to save. Rescale the weights.") from None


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
            | ({"values": list(key.values)} if key.values else {})
            for key in grouping.keys
        ],
        "count": grouping.count,
        "weight": grouping.weight,
        "terms": [asdict(term) | {"offset": _short(term.offset)} for term in grouping.terms],
        "cells": {name: [*map(_short, table[name].to_list())] for name in column_names(grouping)},
    }


def load_tally(cls: type[Tally], path: Name, options: StorageOptions | None) -> Tally:
    """Open a tally's file, or say by its name what is wrong with it."""
    return tally_from_dict(cls, *read_stored(path, "tally", options), origin=str(path))


def tally_from_dict(cls: type[Tally], found: object, subject: str, origin: str = "") -> Tally:
    """Make a tally from its values. One that has an `origin`, in a file, needs partitions."""
    data = dict(check_kind(found, "tally", FORMAT_VERSION, subject))
    damaged = DataError(f"{subject} is damaged, or was edited. Tally its partition again.")
    try:
        if data.pop("sha256", None) != _checksum(data):
            raise ValueError
        tables = dict(map(_read, data["groupings"]))
        parts = add_parts(
            Part(partition_id(each["partition"]), int(each["rows"]), (*tables,), origin)
            for each in data["partitions"]
        )
        joins = tuple(
            Match(tuple(each["columns"]), *(int(each[name]) for name in Match._fields[1:]))
            for each in data["joins"]
        )
        notes = tuple(map(printable, data["notes"]))
        scales = frozenset((str(column), str(scale)) for column, scale in data.get("scales", ()))
        name = str(data["suite"]) if "suite" in data else None
        is_literal = data.get("literal") is True
        tally = cls(tables, notes, parts, joins, is_literal, scales, _suite_name=name)
    except (LookupError, TypeError, ValueError, AttributeError, pl.exceptions.PolarsError):
        raise damaged from None
    totals = {table["rows"].sum() for table in tables.values()}
    if len(totals) != 1 or (origin and (not parts or totals != {sum(p.rows for p in parts)})):
        raise damaged
    return tally


def _read(data: Mapping[str, Any]) -> tuple[Grouping, pl.DataFrame]:
    keys = tuple(
        Key(
            key["column"],
            key["reading"],
            key["setting"],
            values=tuple(map(str, key.get("values", ()))),
        )
        for key in data["keys"]
    )
    terms = tuple(Term(**term) for term in data["terms"])
    if keys != tuple(sorted({*keys})):
        raise ValueError
    grouping = Grouping(keys, data["count"], data["weight"], terms, HEAVIEST in data["cells"])
    extremes = (term for term in terms if grouping.extreme_names(term)[0] in data["cells"])
    grouping = replace(grouping, extremes=tuple(extremes))
    names = column_names(grouping)
    columns = [pl.Series(name, data["cells"][name], pl.String) for name in names[: len(keys)]]
    columns += [
        pl.Series(n, [*map(float, data["cells"][n])], pl.Float64) for n in names[len(keys) :]
    ]
    return grouping, pl.DataFrame(columns)

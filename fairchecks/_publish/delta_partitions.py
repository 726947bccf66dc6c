"""The partitions of a Delta table that some rows fall in."""

from __future__ import annotations

import datetime as dt
from collections.abc import Sequence
from typing import Any

import pyarrow as pa

from fairchecks._publish.delta_types import converted
from fairchecks._util.text import quote
from fairchecks.errors import DataError


def partitions_of(file: Any, schema: pa.Schema, columns: Sequence[str]) -> list[dict[str, Any]]:
    """List the values that a Parquet file has in some columns, in the types of a schema."""
    names = [name for name in columns if name in schema.names]
    found: dict[tuple[Any, ...], None] = {}
    if len(names) < len(columns) or not names:  # only deltalake knows a generated column's values
        return []
    positions = [str(at) for at in range(len(names))]
    for batch in file.iter_batches(columns=None if any("." in n for n in names) else names):
        keys = pa.table([converted(batch[n], schema.field(n).type) for n in names], positions)
        distinct = keys.group_by(positions).aggregate([]).to_pylist()
        found |= dict.fromkeys(tuple(row[at] for at in positions) for row in distinct)
    partitions = [dict(zip(names, values, strict=True)) for values in found]
    for name in (name for each in partitions for name in each if each[name] == ""):
        raise DataError(
            f"The Delta table is partitioned by {quote(name)}, where it would store empty text as "
            "null. Fill in those values, or make them null."
        )
    return partitions


def predicate(partitions: Sequence[dict[str, Any]]) -> str:
    """Write the condition that picks some partitions, as deltalake's SQL."""
    if len(partitions) > 1:  # in halves, since a long chain would overflow its stack
        half = len(partitions) // 2
        return f"({predicate(partitions[:half])}) OR ({predicate(partitions[half:])})"
    return " AND ".join(map(_equals, partitions[0].items())) if partitions else "FALSE"


def _equals(pair: tuple[str, Any]) -> str:
    name, value = pair
    column = '"' + name.replace('"', '""') + '"'
    if value is None:
        return f"{column} IS NULL"
    if isinstance(value, bytes):
        raise DataError(f"Partitions of bytes, as in {quote(name)}, cannot be overwritten singly.")
    if isinstance(value, int):
        return f"{column} = {value}"
    text = value.isoformat() if isinstance(value, dt.date) else str(value)
    return f"""{column} = '{text.replace("'", "''")}'"""

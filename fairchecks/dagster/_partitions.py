"""Where a partition's tally goes, so that a window never pools one region with another."""

from __future__ import annotations

import re
from typing import Any
from urllib.parse import quote

import dagster as dg

from fairchecks import SpecError
from fairchecks._integration import Name, locate


def place_in(
    history: Name, partitions: dg.PartitionsDefinition[Any] | None, key: str
) -> tuple[Name, str]:
    """Return the history that a partition belongs to, and its ID there."""
    if not isinstance(partitions, dg.MultiPartitionsDefinition):
        dimensions = {"": (partitions, key)}
    else:
        keys = partitions.get_partition_key_from_str(key).keys_by_dimension
        dimensions = {d.name: (d.partitions_def, keys[d.name]) for d in partitions.partitions_defs}
    times = [
        name
        for name, (kind, own) in dimensions.items()
        if isinstance(kind, dg.TimeWindowPartitionsDefinition) or re.match(r"\d{4}-\d\d", own)
    ]
    if len(times) != 1:
        raise SpecError(
            "A window pools partitions, so history needs one dimension of time: a time-based "
            "definition, or keys that begin as 2026-01-31 does. Otherwise leave history out."
        )
    _, partition = dimensions.pop(times[0])
    for name, (_, own) in dimensions.items():
        history = locate(history, "history") / f"{quote(name, safe='')}={quote(own, safe='')}"
    return history, partition

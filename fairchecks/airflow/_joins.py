"""An operator's rendered `join`. Runs on the worker only."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from fairchecks import join
from fairchecks._util.text import quote, series
from fairchecks.errors import SpecError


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

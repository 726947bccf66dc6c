"""The rules of a join, whichever engine runs it."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from fairchecks._tally.plan import Plan
from fairchecks._text import counted, did_you_mean, quote, quote_all, series
from fairchecks.errors import DataError


class Link(NamedTuple):
    """A table to join to the predictions."""

    table: Any
    keys: tuple[str, ...]
    many_to_one: bool


def keys_of(links: Sequence[Link], at: int) -> tuple[str, ...]:
    """Give the key columns of a table. The predictions, at 0, have all of them."""
    return links[at - 1].keys if at else tuple({key: 0 for link in links for key in link.keys})


def with_keys(plan: Plan, keys: Collection[str]) -> Plan:
    """Give the plan that reads the keys too."""
    return replace(plan, columns=dict.fromkeys(keys, "on") | plan.columns)


def table_name(at: int) -> str:
    """Name a table by its place."""
    return f"joined table {at}" if at else "the table of predictions"


def assign(plan: Plan, links: Sequence[Link], names: Sequence[Collection[str]]) -> list[list[str]]:
    """Give the columns to take from each table, whose own columns are in `names`."""
    for at, held in enumerate(names):
        for key in (key for key in keys_of(links, at) if key not in held):
            hint = did_you_mean(key, held) or " A key has the same name in every table."
            raise DataError(
                f"There is no column {quote(key)} (set in on) in {table_name(at)}.{hint}"
            )
    taken: list[list[str]] = [[] for _ in names]
    for column, option in plan.columns.items():
        holders = [at for at, held in enumerate(names) if column in held]
        if not holders:
            hint = did_you_mean(column, [name for held in names for name in held])
            raise DataError(f"No table of the join has {quote(column)} (set in {option}).{hint}")
        if len(holders) > 1 and column not in keys_of(links, 0):
            raise DataError(
                f"The column {quote(column)} (set in {option}) is in "
                f"{series([*map(table_name, holders)])}. Rename or drop all but one."
            )
        taken[holders[0]].append(column)
    return taken


def refuse_repeats(at: int, keys: Sequence[str], repeated: int) -> None:
    """Refuse a table in which some keys stand more than once. No key is shown."""
    if not repeated:
        return
    fix = (
        "Keep one row for each key, or add a column to on."
        if at
        else "Keep one row for each key, add a column to on, or set many_to_one (--many-to-one) "
        "if one key has several predictions."
    )
    raise DataError(
        f"In {table_name(at)}, {counted(repeated, 'key')} of {quote_all(keys)} "
        f"{'stands' if repeated == 1 else 'stand'} in several rows. {fix}"
    )

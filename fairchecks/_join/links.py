"""The rules of a join, whichever engine runs it."""

from __future__ import annotations

import itertools
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from fairchecks._tally.plan import Plan
from fairchecks._util.text import counted, did_you_mean, quote, quote_all, series
from fairchecks.errors import DataError


class Link(NamedTuple):
    """A table to join to the predictions."""

    table: Any
    keys: tuple[str, ...]
    many_to_one: bool


def with_keys(plan: Plan, links: Sequence[Link]) -> Plan:
    """Return the plan that reads the keys too."""
    keys = {key: "on" for link in links for key in link.keys}
    return replace(plan, columns=keys | plan.columns)


def table_name(at: int) -> str:
    """Name a table by its place."""
    return f"joined table {at}" if at else "the table of predictions"


def assign(plan: Plan, links: Sequence[Link], names: Sequence[Collection[str]]) -> list[list[str]]:
    """Return the columns to take from each table, whose own columns are in `names`.

    A key comes from the first table that has it, so one table can lead to the next.
    """
    for at, link in enumerate(links, 1):
        before = [name for held in names[:at] for name in held]
        for key, (place, held) in itertools.product(link.keys, [(0, before), (at, names[at])]):
            if key not in held:
                hint = did_you_mean(key, held) or " A key has the same name in every table."
                raise DataError(
                    f"There is no column {quote(key)} (set in on) in {table_name(place)}.{hint}"
                )
    keys = {key for link in links for key in link.keys}
    taken: list[list[str]] = [[] for _ in names]
    for column, option in with_keys(plan, links).columns.items():
        holders = [at for at, held in enumerate(names) if column in held]
        if not holders:
            hint = did_you_mean(column, [name for held in names for name in held])
            raise DataError(f"No table of the join has {quote(column)} (set in {option}).{hint}")
        if len(holders) > 1 and column not in keys:
            raise DataError(
                f"The column {quote(column)} (set in {option}) is in "
                f"{series([*map(table_name, holders)])}. Rename or drop all but one."
            )
        taken[holders[0]].append(column)
    return taken


def wanted(links: Sequence[Link], taken: Sequence[list[str]], at: int) -> dict[str, str]:
    """Return the columns to read of a table: those that are taken from it, and its own key."""
    return dict.fromkeys([*taken[at], *(links[at - 1].keys if at else ())], "on")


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

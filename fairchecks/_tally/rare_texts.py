"""Keeps a tally from storing a filtered column's text that only one or two people hold."""

from __future__ import annotations

import polars as pl

from fairchecks._tally.bands import UNREADABLE
from fairchecks._tally.cells import add_cells
from fairchecks._tally.filters import RARE_MARK
from fairchecks._tally.group_by import Grouping, Key
from fairchecks._util.values import LEAST_QUOTED_PEOPLE, is_typo, match_key


def without_rare_texts(
    grouping: Grouping, table: pl.DataFrame, filtered: frozenset[Key]
) -> pl.DataFrame:
    """Replace each such text with a mark, under which its people are still counted."""
    replaced = []
    for key in filtered.intersection(grouping.keys):
        name = grouping.key_name(key)
        sizes = table.group_by(name).agg(pl.sum("people")).drop_nulls()
        rare = sizes.filter(pl.col("people") < LEAST_QUOTED_PEOPLE)[name]
        if marks := {text: mark for text in rare if (mark := _mark(key, text))}:
            replaced.append(table[name].replace(marks))
    return add_cells(grouping, [table.with_columns(replaced)]) if replaced else table


def _mark(key: Key, text: str) -> str | None:
    """Return what takes a text's place, or None if it tells no more than the suite does."""
    if key.derivation != "listed":
        return UNREADABLE if text.startswith(UNREADABLE) else None
    spelt = {match_key(value.removesuffix(".")) for value in key.values}
    if match_key(text.removesuffix(".")) in spelt:
        return None
    return next((value + RARE_MARK for value in key.values if is_typo(value, text)), None)

"""Keeps out of a result any name of a group or a segment that only one person has.

Such a value may be a name or an address that slipped into the wrong column, and its row would show
that person's outcome. The person is still judged and counted.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from fairchecks._people import Exclusion, Table
from fairchecks._records import GroupRate, Result
from fairchecks._spec.rule import Rule
from fairchecks._util.text import is_unknown_word, match_key, quote

# Text this short is a code, such as an age or an initial, and identifies nobody.
_LONGEST_CODE = 2


def lone_values(rule: Rule, table: Table) -> dict[str, str]:
    """Find the values that only one person has, and give each the name that stands for it."""
    sizes: Counter[str] = Counter()
    for groups in (*(table.attributes or [table.groups]), table.segments):
        people = np.bincount(groups.of_cell, table.cells.people, len(groups.ids))
        if groups.ids and (people == 1).any():
            for group, size in zip(groups.ids, people.tolist(), strict=True):
                sizes.update(dict.fromkeys(filter(None, group), size))
    lone = [value for value, size in sizes.items() if size == 1 and len(value) > _LONGEST_CODE]
    if not lone:
        return {}
    public = set(map(match_key, _in_the_suite(rule)))
    lone = [
        value for value in lone if match_key(value) not in public and not is_unknown_word(value)
    ]
    return {
        value: f"(withheld {number})" if number > 1 else "(withheld)"
        for number, value in enumerate(lone, 1)
    }


def with_todays_names(earlier: Result, rule: Rule, table: Table) -> Result:
    """Let a baseline's withheld names stand for today's, so that a table passes against itself."""
    names = {stand_in: value for value, stand_in in lone_values(rule, table).items()}
    return with_replaced(earlier, names) if names else earlier


def _in_the_suite(rule: Rule) -> list[str]:
    """Return the names that the check itself gives to groups and segments."""
    names = [value for _, value in rule.named_values]
    for recoding in rule.recode.values():
        names += filter(None, [*recoding.bands, *(group for _, group in recoding.moves)])
    for waiver in rule.waivers:
        names += (value for listed in (*waiver.groups, *waiver.segments) for value in listed)
    return names


def withhold_in_text(text: str, stand_ins: Mapping[str, str]) -> str:
    """Replace some values in a sentence, where each stands in quotes."""
    for value, stand_in in stand_ins.items():
        text = text.replace(quote(value), quote(stand_in))
    return text


def withhold(item: Any, stand_ins: Mapping[str, str]) -> Any:
    """Replace some values in a row of a result, or in a row of one of its tables."""

    def renamed(group: Any) -> Any:
        return group and {column: stand_ins.get(value, value) for column, value in group.items()}

    if isinstance(item, GroupRate | Exclusion):
        return replace(item, group=renamed(item.group), segment=renamed(item.segment))
    return {key: renamed(cell) if isinstance(cell, Mapping) else cell for key, cell in item.items()}


def with_replaced(result: Result, stand_ins: Mapping[str, str]) -> Result:
    """Replace some values everywhere in a result but in its notes."""
    harmed = result.harmed and tuple(
        withhold({"group": group}, stand_ins)["group"] for group in result.harmed
    )
    return replace(
        result,
        message=withhold_in_text(result.message, stand_ins),
        groups=tuple(withhold(row, stand_ins) for row in result.groups),
        excluded=tuple(withhold(exclusion, stand_ins) for exclusion in result.excluded),
        harmed=harmed,
        tables={
            title: tuple(withhold(row, stand_ins) for row in rows)
            for title, rows in result.tables.items()
        },
    )

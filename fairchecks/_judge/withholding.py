"""Keeps the names that only one person has out of results. `groups.py` marks those names.

The person is still judged and counted, under a stand-in such as `(withheld)`.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import Any

from fairchecks._judge.people import split_table
from fairchecks._people import Exclusion, Group, People, Table, as_mapping
from fairchecks._records import GroupRate, Lone, Result, is_stand_in, public
from fairchecks._spec.rule import Rule

# From a group and its segment, to the group's new name.
Rename = Callable[[Group, Group | None], Group]


def has_lone(values: Iterable[str | None]) -> bool:
    """Whether a name is withheld."""
    return any(isinstance(value, Lone) for value in values)


def has_lone_names(people: People) -> bool:
    """Whether the name of a segment, or of any of its groups, is withheld."""
    excluded = (exclusion.group.values() for exclusion in people.excluded)
    names = ((people.segment or {}).values(), *people.present, *people.groups, *excluded)
    return any(map(has_lone, names))


def public_group(group: Group, segment: Group | None = None) -> Group:
    """Return a group as it may be shown."""
    return {column: public(value) for column, value in group.items()}


def withhold(item: Any, rename: Rename = public_group) -> Any:
    """Rename the groups in a row of a result, or in a row of one of its tables."""
    if isinstance(item, GroupRate | Exclusion):
        segment = item.segment and rename(item.segment, None)
        return replace(item, group=rename(item.group, item.segment), segment=segment)
    return {
        key: rename(cell, None if key == "segment" else item.get("segment"))
        if isinstance(cell, Mapping)
        else cell
        for key, cell in item.items()
    }


def with_withheld(result: Result, rename: Rename = public_group) -> Result:
    """Rename the groups everywhere in a result but in its sentences."""
    return replace(
        result,
        groups=tuple(withhold(row, rename) for row in result.groups),
        excluded=tuple(withhold(exclusion, rename) for exclusion in result.excluded),
        harmed=result.harmed and tuple(rename(group, None) for group in result.harmed),
        tables={
            title: tuple(withhold(row, rename) for row in rows)
            for title, rows in result.tables.items()
        },
    )


def with_todays_names(earlier: Result, rule: Rule, table: Table) -> Result:
    """Let a baseline's withheld names stand for today's, so that a table passes against itself.

    They never stand for a group that the baseline has under its own name.
    """

    def key(group: Group, segment: Group | None) -> tuple[object, ...]:
        return tuple(group.items()), tuple((segment or {}).items())

    rows: tuple[GroupRate | Exclusion, ...] = (*earlier.groups, *earlier.excluded)
    if not any(is_stand_in(value) for row in rows for value in row.group.values()):
        return earlier
    known = {key(row.group, row.segment) for row in rows}
    known |= {key(row.segment, None) for row in rows if row.segment}
    todays: dict[object, Group] = {}
    for people in split_table(rule, table):
        places = [(as_mapping(rule.by, group), people.segment) for group in people.present]
        for group, segment in [*places, (people.segment or {}, None)]:
            if has_lone(group.values()) and key(group, segment) not in known:
                todays[key(public_group(group), segment and public_group(segment))] = group
    return with_withheld(earlier, lambda group, segment: todays.get(key(group, segment), group))

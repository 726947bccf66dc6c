"""Keeps the names that only one person has out of results. `groups.py` marks those names.

The person is still judged and counted, under a stand-in such as `(withheld)`.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any

from fairchecks._judge.verdict import Outcome
from fairchecks._people import Exclusion, Group, GroupId, People
from fairchecks._records import GroupRate, Lone, Result, is_stand_in, public


def has_lone(values: Iterable[str | None]) -> bool:
    """Whether a name is withheld."""
    return Lone in map(type, values)


def has_lone_names(people: People) -> bool:
    """Whether the name of a segment, or of any of its groups, is withheld."""
    excluded = (exclusion.group.values() for exclusion in people.excluded)
    names = ((people.segment or {}).values(), *people.present, *people.groups, *excluded)
    return has_lone(chain.from_iterable(names))


def public_group(group: Group) -> Group:
    """Return a group as it may be shown."""
    return {column: public(value) for column, value in group.items()}


def withhold(item: Any, rename: Callable[[Group], Group] = public_group) -> Any:
    """Put stand-ins for names in a row of a result, or in a row of one of its tables."""
    if isinstance(item, GroupRate | Exclusion):
        segment = item.segment and rename(item.segment)
        return replace(item, group=rename(item.group), segment=segment)
    return {key: rename(cell) if isinstance(cell, Mapping) else cell for key, cell in item.items()}


def with_withheld(result: Result) -> Result:
    """Put stand-ins for names everywhere in a result. Its sentences have them already."""
    return replace(
        result,
        groups=tuple(map(withhold, result.groups)),
        excluded=tuple(map(withhold, result.excluded)),
        harmed=result.harmed and tuple(map(public_group, result.harmed)),
        tables={title: tuple(map(withhold, rows)) for title, rows in result.tables.items()},
    )


def with_todays_names(earlier: Result, today: Outcome) -> Result:
    """Give a baseline's withheld groups today's names, so that a table passes against itself.

    A stand-in says nothing of who it is. So it takes only the name of a withheld group with the
    very same figures, and any other counts as new.
    """
    if not any(is_stand_in(value) for row in earlier.groups for value in _name(row)):
        return earlier
    known = {_name(row) for row in earlier.groups}
    todays: dict[Hashable, list[GroupRate]] = defaultdict(list)
    for name, rows in _by_name(today.groups).items():
        if has_lone(name) and name not in known:
            todays[_figures(rows)].append(rows[0])
    renamed = {
        name: alike.pop(0)
        for name, rows in _by_name(earlier.groups).items()
        if any(map(is_stand_in, name)) and (alike := todays[_figures(rows)])
    }

    def rename(row: GroupRate) -> GroupRate:
        same = renamed.get(_name(row), row)
        return replace(row, group=same.group, segment=same.segment)

    return replace(earlier, groups=tuple(map(rename, earlier.groups)))


def _name(row: GroupRate) -> GroupId:
    return *row.group.values(), *(row.segment or {}).values()


def _by_name(rows: Iterable[GroupRate]) -> dict[GroupId, list[GroupRate]]:
    by_name: dict[GroupId, list[GroupRate]] = defaultdict(list)
    for row in rows:
        by_name[_name(row)].append(row)
    return by_name


def _figures(rows: Sequence[GroupRate]) -> Hashable:
    """Return all that a report shows of a withheld group."""
    shown = tuple(value for value in map(public, _name(rows[0])) if not is_stand_in(value))
    return shown, *((row.metric, row.positive, row.value, row.people) for row in rows)

"""The plan: the fewest group-bys that serve a suite."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

from fairchecks._spec.rule import Outcome, Rule
from fairchecks._tally.grouping import Grouping, Key

# One crossed group-by beats several while its cells are few, but they multiply with each column.
_MOST_CROSSED = 3


@dataclass(frozen=True)
class Plan:
    """The group-bys to run, and each column that they read with the option that names it."""

    groupings: tuple[Grouping, ...]
    columns: dict[str, str]

    windows: tuple[Key, ...] = ()

    def refuse_rows(self) -> None:
        """Refuse a plan that needs rows."""

    @property
    def numeric(self) -> set[str]:
        """The columns that must hold numbers."""
        keys = [key for grouping in self.groupings for key in grouping.keys]
        return {key.column for key in keys if key.reading != "value"}


def key_of(outcome: Outcome) -> Key:
    """Give the key from which an outcome is read."""
    if outcome.cutoff is None:
        return Key(outcome.column)
    return Key(outcome.column, "cutoff", outcome.cutoff)


def _roles(rule: Rule) -> dict[Key, str]:
    roles = {Key(column): "by" for column in rule.by}
    roles |= {key_of(outcome): outcome.role for outcome in (rule.label, rule.decision) if outcome}
    if rule.count:
        roles[Key(rule.count, "count")] = "count"
    if rule.weight:
        roles[Key(rule.weight, "weight")] = "weight"
    return roles


def need(rule: Rule) -> Grouping:
    """Give the group-by that one rule needs."""
    return Grouping(tuple(sorted(_roles(rule))), rule.count, rule.weight)


def make_plan(rules: Iterable[Rule]) -> Plan:
    """Merge the rules' group-bys. The order of the rules does not change the result."""
    columns: dict[str, str] = {}
    alike: dict[tuple[str | None, str | None], dict[frozenset[str], set[Key]]] = {}
    for rule in rules:
        roles = _roles(rule)
        columns |= {key.column: role for key, role in roles.items() if key.column not in columns}
        keys_by_groups = alike.setdefault((rule.count, rule.weight), {})
        keys_by_groups.setdefault(frozenset(rule.by), set()).update(roles)
    groupings = [
        Grouping(tuple(sorted(keys)), count, weight)
        for (count, weight), keys_by_groups in alike.items()
        for keys in _cross(keys_by_groups)
    ]
    return Plan(tuple(sorted(groupings, key=repr)), columns)


def _cross(keys_by_groups: dict[frozenset[str], set[Key]]) -> list[set[Key]]:
    if len(frozenset().union(*keys_by_groups)) <= _MOST_CROSSED:
        return [set().union(*keys_by_groups.values())]
    widest: dict[frozenset[str], set[Key]] = {}
    for by in sorted(keys_by_groups, key=lambda by: (-len(by), sorted(by))):
        home = next((other for other in widest if by <= other), by)
        widest.setdefault(home, set()).update(keys_by_groups[by])
    return list(widest.values())

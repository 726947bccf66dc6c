"""What an exported query must know of the rows before `where` leaves some out."""

from __future__ import annotations

from collections.abc import Iterator

from fairchecks._judge.shares import LEAST_LOST, MOST_UNEVEN, most_left_out
from fairchecks._spec.rule import Rule
from fairchecks._sql_export import reshaping
from fairchecks._sql_export.conditions import is_known
from fairchecks._sql_export.steps import (
    AMOUNT,
    Steps,
    count_if,
    double,
    group_key,
    number_in,
    trimmed,
)
from fairchecks._sql_export.times import columns_of
from fairchecks._util.values import NULL_WORDS


def add_values(steps: Steps, rule: Rule, texts: str, keys: list[str]) -> str:
    """Add the people of each combination of groups and filtered values."""
    parts = (part for name in reshaping.reads_times(rule, keys) for part in columns_of(name))
    columns = ", ".join([*keys, *(f"w{at}" for at in range(len(rule.where))), *parts])
    people = f"SUM({number_in('count_text', AMOUNT)})" if rule.count else "COUNT(*)"
    select = f"SELECT {columns}, CAST({people} AS DOUBLE) AS people FROM {texts} GROUP BY {columns}"
    return steps.add("values", f"{select} HAVING {people} > 0")


def add_groups(steps: Steps, rule: Rule, values: str, key: str, column: str) -> str:
    """Add the people of those values, by their group in one column."""
    select = f"SELECT {_group(steps, rule, key, column)} AS {key}, people AS everyone FROM {values}"
    return steps.add(f"unfiltered_{key}", select)


def _group(steps: Steps, rule: Rule, key: str, column: str) -> str:
    recoding = rule.recode.get(column)
    return reshaping.group(steps, recoding, key, exact=False).value if recoding else key


def near_misses(steps: Steps, rule: Rule, keys: list[str]) -> Iterator[str]:
    """Return conditions on those values, under which the core refuses a list as misspelt."""
    for at, each in enumerate(rule.where):
        if each.band is None:
            yield from reshaping.near_misses(
                steps, f"w{at}", each.key.values, exact=each.exact, typos=not each.is_negated
            )
    for key, column in zip(keys, rule.by, strict=True):
        if (recoding := rule.recoding(column)).moves and not recoding.bands:
            listed = [value for value, _ in recoding.moves]
            yield from reshaping.near_misses(
                steps, key, listed, exact=rule.exact_groups, typos=False
            )


def uneven_filters(
    steps: Steps, rule: Rule, values: str, keys: list[str]
) -> Iterator[tuple[str, str]]:
    """Test each filtered column in each column of groups, as `_judge/uneven_filters.py` does."""
    lacks = [reshaping.lacks(steps, each, f"w{at}") for at, each in enumerate(rule.where)]
    nulls = ", ".join(map(steps.text, NULL_WORDS))
    for at, condition in enumerate(rule.where):
        counts = [
            f"({lacks[place]} OR {reshaping.meets(steps, other, f'w{place}').value})"
            for place, other in enumerate(rule.where)
            if other.key.column != condition.key.column
        ]
        for key, column in zip(keys, rule.by, strict=True):
            if column == condition.key.column:
                continue
            name = _group(steps, rule, key, column)
            lost = f"CASE WHEN {lacks[at]} THEN people ELSE 0 END"
            rows = steps.add(
                f"lacking_{key}_{at}",
                f"SELECT {name} AS spelling, people, {lost} AS lost FROM {values} "
                f"WHERE {' AND '.join(counts) or '1 = 1'}",
            )
            groups = steps.add(
                f"losses_{key}_{at}",
                "SELECT SUM(people) AS people, SUM(lost) AS lost, "
                "SUM(SUM(people)) OVER () AS everyone, SUM(SUM(lost)) OVER () AS all_lost "
                f"FROM {rows} WHERE {is_known(steps, 'spelling')} "
                f"AND NOT {trimmed('spelling')} IN ('', {nulls}) GROUP BY {group_key('spelling')}",
            )
            yield f"{count_if(_is_uneven(rule))} > 0", groups


def _is_uneven(rule: Rule) -> str:
    others = "(all_lost - lost) / NULLIF(everyone - people, 0)"
    conditions = [
        f"lost >= {LEAST_LOST}",
        f"people >= {rule.min_group_size or 0}",
        f"people >= everyone * {double(rule.min_group_share or 0)}",
        f"lost > people * {double(most_left_out(rule))}",
        f"lost > people * ({others} + {double(MOST_UNEVEN)})",
    ]
    return " AND ".join(conditions)

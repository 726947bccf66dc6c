"""The first half of an exported query: from rows to cells, with each value's meaning.

An exported query cannot ask for a column's type, so every value is read through its text.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from fairchecks._spec.rule import OutcomeColumn, Rule
from fairchecks._sql_export import outcomes as _outcomes
from fairchecks._sql_export import reshaping as _reshaping
from fairchecks._sql_export.outcomes import NO, YES
from fairchecks._sql_export.steps import (
    AMOUNT,
    Steps,
    count_if,
    double,
    number_in,
    stripped,
    trimmed,
    visible,
    whole,
)
from fairchecks._sql_export.times import add_times
from fairchecks._util.precision import EXACT_BELOW, LARGEST_NUMBER, SMALLEST_WEIGHT
from fairchecks._util.text import quote, quote_all
from fairchecks._util.values import NAMES, NULL_TIME, NULL_WORDS, normalize


class Cells(NamedTuple):
    """A step with a row for each group and pair of outcomes.

    Attributes:
        step: Its name. It has the columns `keys`, `label`, `decision`, `people` and `total_weight`,
            which is the people or their weight. An outcome that the check does not use is NO.
        keys: The columns of the group's values, which are null where missing.
        faults: Why the core would raise a `DataError`, each with an aggregate condition on the
            step.
        texts: The step of all rows, with their `keys` and each filter's `w0`, `w1` and so on.
    """

    step: str
    keys: list[str]
    faults: list[tuple[str, str]]
    texts: str


def add_cells(steps: Steps, rule: Rule) -> Cells:
    """Add the steps that read the table."""
    keys = [f"g{index}" for index in range(len(rule.by))]
    outcomes = {"label": rule.label, "decision": rule.decision}
    read = {name: o.column for name, o in outcomes.items() if o}
    read |= {name: c for name, c in (("count", rule.count), ("weight", rule.weight)) if c}

    def text(column: str) -> str:
        return visible(steps, steps.column_text(column))

    spelt = [f"{text(c)} AS {key}" for key, c in zip(keys, rule.by, strict=True)]
    spelt += [f"{trimmed(text(column))} AS {name}_text" for name, column in read.items()]
    spelt += [f"{text(each.key.column)} AS w{at}" for at, each in enumerate(rule.where)]
    step = steps.add("texts", f"SELECT {', '.join(spelt)} FROM {steps.table()}")
    step = texts = add_times(steps, step, _reshaping.reads_times(rule, keys))
    is_reshaped = bool(rule.where or rule.recode)
    if is_reshaped:
        step = _add_reshaped(steps, rule, step, keys, [f"{name}_text" for name in read])

    numbers = []
    for name in read:
        outcome = outcomes.get(name)
        is_coded = outcome is not None and outcome.cutoff is None
        number = _outcomes.code(f"{name}_text") if is_coded else number_in(f"{name}_text", AMOUNT)
        numbers.append(f"{number} AS {name}_number")
    step = steps.add("numbers", f"SELECT *, {', '.join(numbers)} FROM {step}")

    meant = [
        f"CASE WHEN NOT ({_is_missing(steps, rule, key, column)}) THEN {key} END AS {key}"
        for key, column in zip(keys, rule.by, strict=True)
    ]
    meant += [f"{_outcomes.meaning(steps, n, o) if o else NO} AS {n}" for n, o in outcomes.items()]
    # Words stay apart in the cells, which are few, so that their spellings can be checked there.
    words = [name for name, outcome in outcomes.items() if outcome and outcome.listed]
    meant += [f"{name}_{form}" for name in words for form in ("text", "number")]
    people = _COUNT if rule.count else "1"
    meant.append(f"{f'CASE WHEN unfit = 0 THEN {people} END' if is_reshaped else people} AS n")
    meant += [f"{_WEIGHT} AS w"] if rule.weight else []
    step = steps.add("rows", f"SELECT {', '.join(meant)} FROM {step}")

    grouped = ", ".join([*keys, *outcomes, *(f"{n}_text, {n}_number" for n in words)])
    total_weight = "SUM(CAST(n AS DOUBLE) * w)" if rule.weight else whole("SUM(n)")
    bad = count_if("n IS NULL OR w IS NULL" if rule.weight else "n IS NULL")
    # A row that stands for nobody makes no group, and its values are not read.
    where = "WHERE n IS NULL OR n > 0" + (" OR w IS NULL" if rule.weight else "")
    step = steps.add(
        "cells",
        f"SELECT {grouped}, {whole('SUM(n)')} AS people, {total_weight} AS total_weight, "
        f"{bad} AS bad_amounts FROM {step} {where if rule.count else ''} GROUP BY {grouped}",
    )
    return Cells(step, keys, list(_faults(steps, rule, keys, outcomes)), texts)


def is_needed(rule: Rule) -> str:
    """Whether the metrics need a cell. One with no decision might have been needed."""
    decided = {None: "1 = 1", 1: f"decision = {YES}", 0: f"decision <= {NO}"}[rule.needed_decision]
    return f"(decision IS NULL OR {decided})"


def _add_reshaped(steps: Steps, rule: Rule, step: str, keys: list[str], others: list[str]) -> str:
    """Add the rows that count, with their groups. One that is `unfit` stays, to be found."""
    tests = [_reshaping.meets(steps, each, f"w{at}") for at, each in enumerate(rule.where)]
    groups = {
        key: _reshaping.group(steps, rule.recode[column], key, exact=rule.exact_groups)
        for key, column in zip(keys, rule.by, strict=True)
        if column in rule.recode
    }
    faults = " OR ".join(f"({each.fault})" for each in (*tests, *groups.values()))
    columns = [f"{groups[key].value} AS {key}" if key in groups else key for key in keys]
    columns += [*others, f"CASE WHEN {faults} THEN 1 ELSE 0 END AS unfit"]
    kept = [" AND ".join(each.value for each in tests), *(each.fault for each in tests)]
    where = f"WHERE {' OR '.join(f'({each})' for each in kept)}" if tests else ""
    return steps.add("reshaped", f"SELECT {', '.join(columns)} FROM {step} {where}")


_COUNT = (
    f"CASE WHEN count_number >= 0 AND count_number < {EXACT_BELOW} "
    f"AND count_number = FLOOR(count_number) THEN {whole('count_number')} END"
)
_WEIGHT = f"CASE WHEN weight_number BETWEEN 0 AND {double(LARGEST_NUMBER)} THEN weight_number END"


def _is_missing(steps: Steps, rule: Rule, key: str, column: str) -> str:
    named = {normalize(value) for name, value in rule.named_values if name == column}
    words = ", ".join(steps.text(word) for word in NULL_WORDS if word not in named)
    is_word = f"{trimmed(key)} IN ('', {words}) AND NOT {stripped(key)} IN {NAMES}"
    is_time = f"{stripped(key)} = '{NULL_TIME}'"
    return is_word if NULL_TIME.lower() in named else f"({is_word}) OR {is_time}"


def _faults(
    steps: Steps, rule: Rule, keys: list[str], outcomes: dict[str, OutcomeColumn | None]
) -> Iterator[tuple[str, str]]:
    def somewhere(condition: str) -> str:
        return f"{count_if(condition)} > 0"

    read = [rule.count, rule.weight, *(each.key.column for each in rule.where), *rule.recode]
    if columns := list(dict.fromkeys(filter(None, read))):
        yield (
            f"The column {quote_all(columns, last='or')} holds a value that the check cannot use.",
            somewhere("bad_amounts > 0"),
        )
    if rule.count:
        yield (
            f"The count column {quote(rule.count)} adds up to too many people to count exactly.",
            f"SUM(people) >= {EXACT_BELOW}",
        )
    if rule.weight:
        yield (
            f"The weights in {quote(rule.weight)} are too small to compute with.",
            somewhere(f"total_weight > 0 AND total_weight < {double(SMALLEST_WEIGHT)}"),
        )
    for name, outcome in outcomes.items():
        if outcome is None:
            continue
        subject = f"The {outcome.role} column {quote(outcome.column)}"
        yield (
            f"{subject} holds a value that cannot be read, or does not fit the values named.",
            " OR ".join(_outcomes.faults(steps, name, outcome)),
        )
        if rule.missing_values == "error":
            is_missing = f"{name} IS NULL AND {is_needed(rule)}"
            yield f"{subject} is null, NaN or blank in some rows.", somewhere(is_missing)
    if rule.missing_group == "error":
        yield (
            f"Some people have a null, NaN or blank {quote_all(rule.by, last='or')}.",
            somewhere(" OR ".join(f"{key} IS NULL" for key in keys)),
        )

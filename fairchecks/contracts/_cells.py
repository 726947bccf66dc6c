"""The first half of an exported query: from rows to cells, with each value's meaning.

A contract's query cannot ask for a column's type, so every value is read through its text.
"""

from __future__ import annotations

from typing import NamedTuple

from fairchecks._spec.rule import Outcome, Rule
from fairchecks._util.values import NAMES, NULL_TIME, NULL_WORDS, normalize
from fairchecks.contracts import _outcomes
from fairchecks.contracts._outcomes import NO
from fairchecks.contracts._steps import (
    Steps,
    count_if,
    double,
    number_in,
    stripped,
    trimmed,
    visible,
    whole,
)

_AMOUNT = "^[-+]?(([0-9]+([.][0-9]*)?|[.][0-9]+)(e[-+]?[0-9]+)?|inf|infinity)$"


class Cells(NamedTuple):
    """A step with a row for each group and pair of outcomes.

    Attributes:
        step: Its name. It has the columns `keys`, `label`, `decision`, `people` and `total_weight`,
            which is the people or their weight. An outcome that the check does not use is NO.
        keys: The columns of the group's values, which are null where missing.
        fault: An aggregate condition on the step: the core would raise a `DataError`.
    """

    step: str
    keys: list[str]
    fault: str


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
    step = steps.add("texts", f"SELECT {', '.join(spelt)} FROM {steps.table()}")

    numbers = []
    for name in read:
        outcome = outcomes.get(name)
        is_coded = outcome is not None and outcome.cutoff is None
        number = _outcomes.code(f"{name}_text") if is_coded else number_in(f"{name}_text", _AMOUNT)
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
    meant.append(f"{_COUNT if rule.count else 1} AS n")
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
    return Cells(step, keys, " OR ".join(_faults(steps, rule, keys, outcomes)))


_COUNT = (
    f"CASE WHEN count_number >= 0 AND count_number < {2**53} "
    f"AND count_number = FLOOR(count_number) THEN {whole('count_number')} END"
)
_WEIGHT = (
    f"CASE WHEN weight_number = 0 OR weight_number BETWEEN {double(1e-100)} AND {double(1e100)} "
    "THEN weight_number END"
)


def _is_missing(steps: Steps, rule: Rule, key: str, column: str) -> str:
    named = {normalize(value) for name, value in rule.named_values if name == column}
    words = ", ".join(steps.text(word) for word in NULL_WORDS if word not in named)
    is_word = f"{trimmed(key)} IN ('', {words}) AND NOT {stripped(key)} IN {NAMES}"
    is_time = f"{stripped(key)} = '{NULL_TIME}'"
    return is_word if NULL_TIME.lower() in named else f"({is_word}) OR {is_time}"


def _faults(
    steps: Steps, rule: Rule, keys: list[str], outcomes: dict[str, Outcome | None]
) -> list[str]:
    cells = ["bad_amounts > 0"]
    cells += [f"{key} IS NULL" for key in keys if rule.missing_group == "error"]
    columns = [f"SUM(people) >= {2**53}"] if rule.count else []
    for name, outcome in outcomes.items():
        if outcome is not None:
            cells += [f"{name} IS NULL"] if rule.missing_values == "error" else []
            columns += _outcomes.faults(steps, name, outcome)
    return [f"{count_if(' OR '.join(cells))} > 0", *columns]

"""The first half of an exported query: from rows to cells, with each value's meaning.

A contract's query cannot ask for a column's type, so every value is read through its text.
"""

from __future__ import annotations

from collections.abc import Collection
from typing import NamedTuple

from fairchecks._spec.rule import Outcome, Rule
from fairchecks._text import as_number, fold
from fairchecks.contracts._steps import Steps, count_if, double, whole

# What an outcome means. Null is missing. OTHER_NO is -1, or with `positive` a word and no number.
YES, NO, OTHER_NO, UNREADABLE = 1, 0, -1, 2

_SPACES = "' ' || CHR(9) || CHR(10) || CHR(13) || CHR(160)"
_NAN = "'nan', '-nan'"
# A leading zero marks a code, except in a column that must hold numbers.
_NUMBER = "^[-+]?((0|[1-9][0-9]*)([.][0-9]*)?|[.][0-9]+)(e[-+]?[0-9]+)?$"
_AMOUNT = "^[-+]?(([0-9]+([.][0-9]*)?|[.][0-9]+)(e[-+]?[0-9]+)?|inf|infinity)$"
_WORDS = {"true": "1", "yes": "1", "false": "0", "no": "0"}


class Cells(NamedTuple):
    """A step with a row for each group and pair of outcomes.

    Attributes:
        step: Its name. It has the columns `keys`, `label`, `decision`, `people` and `mass`, which
            is the people or their weight. An outcome that the check does not use is NO.
        keys: The columns of the group's values, which are null where missing.
        fault: An aggregate condition on the step: the core would raise a `DataError`.
    """

    step: str
    keys: list[str]
    fault: str


def trimmed(text: str) -> str:
    """Remove the differences of letter case and outer spaces."""
    return f"LOWER(TRIM({text}, {_SPACES}))"


def number_in(text: str, pattern: str = _NUMBER) -> str:
    """Read text as a number, or give null. A plain cast would stop the query."""
    return f"CASE WHEN REGEXP_LIKE({text}, '{pattern}') THEN CAST({text} AS DOUBLE) END"


def add_cells(steps: Steps, rule: Rule, texts: Collection[str]) -> Cells:
    """Add the steps that read the table. `texts` are the columns that are declared as text."""
    keys = [f"g{index}" for index in range(len(rule.by))]
    outcomes = {"label": rule.label, "decision": rule.decision}
    read = {name: o.column for name, o in outcomes.items() if o}
    read |= {name: c for name, c in (("count", rule.count), ("weight", rule.weight)) if c}
    spelt = [f"CAST({steps.column(c)} AS TEXT) AS {k}" for k, c in zip(keys, rule.by, strict=True)]
    for name, column in read.items():
        spelt.append(f"{trimmed(f'CAST({steps.column(column)} AS TEXT)')} AS {name}_text")
    step = steps.add("texts", f"SELECT {', '.join(spelt)} FROM {steps.table()}")

    numbers = []
    for name in read:
        outcome = outcomes.get(name)
        is_coded = outcome is not None and outcome.cutoff is None
        number = _code(f"{name}_text") if is_coded else number_in(f"{name}_text", _AMOUNT)
        numbers.append(f"{number} AS {name}_number")
    step = steps.add("numbers", f"SELECT *, {', '.join(numbers)} FROM {step}")

    meant = []
    for key, column in zip(keys, rule.by, strict=True):
        blank = "''" if column in texts else f"'', {_NAN}"
        meant.append(f"CASE WHEN NOT {trimmed(key)} IN ({blank}) THEN {key} END AS {key}")
    meant += [f"{_meaning(steps, name, o) if o else NO} AS {name}" for name, o in outcomes.items()]
    meant.append(f"{_COUNT if rule.count else 1} AS n")
    meant += [f"{_WEIGHT} AS w"] if rule.weight else []
    step = steps.add("rows", f"SELECT {', '.join(meant)} FROM {step}")

    grouped = ", ".join([*keys, *outcomes])
    mass = "SUM(CAST(n AS DOUBLE) * w)" if rule.weight else whole("SUM(n)")
    bad = count_if("n IS NULL OR w IS NULL" if rule.weight else "n IS NULL")
    # A row that stands for nobody makes no group, and its values are not read.
    where = "WHERE n IS NULL OR n > 0" + (" OR w IS NULL" if rule.weight else "")
    step = steps.add(
        "cells",
        f"SELECT {grouped}, {whole('SUM(n)')} AS people, {mass} AS mass, {bad} AS bad_amounts "
        f"FROM {step} {where if rule.count else ''} GROUP BY {grouped}",
    )
    return Cells(step, keys, " OR ".join(_faults(rule, keys, outcomes)))


_COUNT = (
    f"CASE WHEN count_number >= 0 AND count_number < {2**53} "
    f"AND count_number = FLOOR(count_number) THEN {whole('count_number')} END"
)
_WEIGHT = (
    f"CASE WHEN weight_number = 0 OR weight_number BETWEEN {double(1e-100)} AND {double(1e100)} "
    "THEN weight_number END"
)


def _code(text: str) -> str:
    return (
        f"CASE WHEN {text} IN ('true', 'yes') THEN 1 WHEN {text} IN ('false', 'no') THEN 0 "
        f"ELSE {number_in(text)} END"
    )


def _meaning(steps: Steps, name: str, outcome: Outcome) -> str:
    text, number = f"{name}_text", f"{name}_number"
    otherwise = UNREADABLE
    if outcome.cutoff is not None:
        cutoff = double(outcome.cutoff)
        cases = {f"{number} >= {cutoff}": YES, f"{number} < {cutoff}": NO}
    elif not outcome.positive:
        cases = {f"{number} = 1": YES, f"{number} = 0": NO, f"{number} = -1": OTHER_NO}
    else:
        numbers, words = _positives(outcome)
        listed = [f"{number} = {double(each)}" for each in numbers]
        listed += [f"{text} = {steps.text(word)}" for word in words]
        cases = {" OR ".join(listed): YES}
        if all(each.is_integer() for each in numbers):
            cases[f"{number} <> FLOOR({number})"] = UNREADABLE
        cases[f"NOT {number} IS NULL"] = NO
        otherwise = OTHER_NO
    whens = " ".join(f"WHEN {condition} THEN {meaning}" for condition, meaning in cases.items())
    missing = f"{text} IS NULL OR {text} IN ('', {_NAN})"
    return f"CASE WHEN {missing} THEN NULL {whens} ELSE {otherwise} END"


def _positives(outcome: Outcome) -> tuple[list[float], list[str]]:
    numbers, words = set(), set()
    for value in outcome.positive or ():
        number = as_number(_WORDS.get(fold(value), fold(value)))
        if number is None:
            words |= {fold(value), value.strip().lower()}
        else:
            numbers.add(float(number))
    return sorted(numbers), sorted(words)


def _faults(rule: Rule, keys: list[str], outcomes: dict[str, Outcome | None]) -> list[str]:
    cells = ["bad_amounts > 0"]
    cells += [f"{key} IS NULL" for key in keys if rule.missing_group == "error"]
    columns = [f"SUM(people) >= {2**53}"] if rule.count else []
    for name, outcome in outcomes.items():
        if outcome is None:
            continue
        cells.append(f"{name} = {UNREADABLE}")
        cells += [f"{name} IS NULL"] if rule.missing_values == "error" else []
        yes, no, other = (count_if(f"{name} = {meaning}") for meaning in (YES, NO, OTHER_NO))
        if outcome.cutoff is not None:
            continue
        if not outcome.positive:
            columns.append(f"({no} > 0 AND {other} > 0)")
        elif _positives(outcome) == ([1], []):
            columns.append(f"({yes} = 0 AND {other} > 0)")
        else:
            columns.append(f"({yes} = 0 AND {no} + {other} > 0)")
    return [f"{count_if(' OR '.join(cells))} > 0", *columns]

"""What a label or a prediction means in an exported query, by the rules of `_judge/outcomes.py`.

An outcome called `name` is read from the columns `name_text`, which is trimmed and in lower case,
and `name_number`.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

from fairchecks._options.cutoffs import SIGNS
from fairchecks._spec.rule import OutcomeColumn
from fairchecks._sql_export.steps import Steps, count_if, double, number_in
from fairchecks._sql_export.typos import is_typo_of
from fairchecks._util import values as _values
from fairchecks._util.text import as_number

# What an outcome means. Null is missing. OTHER_NO is -1, or with `positive` a word and no number.
YES, NO, OTHER_NO, UNREADABLE = 1, 0, -1, 2

_SHORT = _values.SHORT_BOOLEANS


def code(text: str) -> str:
    """Read text as a number, with true and yes as 1, and false and no as 0."""
    whens = (f"WHEN {text} = '{word}' THEN {digit}" for word, digit in _values.BOOLEANS.items())
    return f"CASE {' '.join(whens)} ELSE {number_in(text)} END"


def meaning(steps: Steps, name: str, outcome: OutcomeColumn) -> str:
    """Return a row's YES, NO, OTHER_NO, UNREADABLE or null."""
    text, number = f"{name}_text", f"{name}_number"
    otherwise, nulls = UNREADABLE, ["nan", "-nan"]
    if outcome.cutoff is None:
        listed = set(map(_values.meaning, outcome.listed))
        nulls = [word for word in _values.NULL_OUTCOMES if word not in listed]
    if outcome.cutoff is not None:
        cutoff = double(outcome.cutoff)
        cases = {f"{number} {SIGNS[outcome.side]} {cutoff}": YES, f"NOT {number} IS NULL": NO}
    elif outcome.negative or not outcome.positive:
        yes, no = outcome.positive or ["1"], outcome.negative or ["0"]
        cases = {_is_listed(steps, name, yes): YES, _is_listed(steps, name, no): NO}
        cases |= {} if outcome.negative else {f"{number} = -1": OTHER_NO}
    else:
        cases = {_is_listed(steps, name, outcome.positive): YES}
        if all(each.is_integer() for each in _numbers(outcome.positive)):
            cases[f"{number} <> FLOOR({number})"] = UNREADABLE
        cases[f"NOT {number} IS NULL OR {text} IN {(*_SHORT,)}"] = NO
        otherwise = OTHER_NO
    whens = " ".join(f"WHEN {condition} THEN {answer}" for condition, answer in cases.items())
    missing = f"{text} IS NULL OR {text} IN ('', {', '.join(map(steps.text, nulls))})"
    return f"CASE WHEN {missing} THEN NULL {whens} ELSE {otherwise} END"


def faults(steps: Steps, name: str, outcome: OutcomeColumn) -> Iterator[str]:
    """Return aggregate conditions on the cells, under any of which the core raises an error."""
    yield f"{count_if(f'{name} = {UNREADABLE}')} > 0"
    yes, no, other = (count_if(f"{name} = {answer}") for answer in (YES, NO, OTHER_NO))
    if outcome.cutoff is None and not outcome.listed:
        yield f"({no} > 0 AND {other} > 0)"
    if not outcome.listed:
        return
    is_boolean = f"COALESCE({name}_number, 2) IN (0, 1) OR {name}_text IN {(*_SHORT,)}"
    others = count_if(f"NOT {name} IS NULL AND NOT ({is_boolean})")
    if aliases := _aliases(name, (*(outcome.positive or ["1"]), *(outcome.negative or ()))):
        # In a column that is not boolean, t and f are letters, and were matched wrongly.
        yield f"({count_if(' OR '.join(aliases))} > 0 AND {others} > 0)"
    if outcome.positive and not outcome.negative:
        is_one = {_values.meaning(value) for value in outcome.positive} == {"1"}
        yield f"({yes} = 0 AND {other if is_one else f'{no} + {other}'} > 0)"
        value = f"COALESCE(CAST({name}_number AS TEXT), {name}_text)"
        unlisted = f"COUNT(DISTINCT CASE WHEN {name} <= {NO} THEN {value} END)"
        yield f"({unlisted} > 1 AND {others} > 0)"
        is_undecided = f"{name} <= {NO} AND {name}_text IN {_values.UNDECIDED_WORDS}"
        yield f"{count_if(is_undecided)} > 0"
        yield from _near_misses(steps, name, outcome.positive)


def _numbers(values: Iterable[str]) -> list[float]:
    found = (as_number(_values.meaning(value) or "") for value in values)
    return sorted({float(number) for number in found if number is not None})


def _is_listed(steps: Steps, name: str, values: Iterable[str]) -> str:
    words = {
        word
        for value in values
        if not _numbers([value])
        for word in (_values.normalize(value), value.strip().lower())
    }
    conditions = [f"{name}_number = {double(number)}" for number in _numbers(values)]
    conditions += [f"{name}_text = {steps.text(word)}" for word in sorted(words)]
    return " OR ".join([*conditions, *_aliases(name, values)])


def _aliases(name: str, values: Iterable[str]) -> list[str]:
    """Match t where true is listed, true where t is, and the same for f."""
    listed = set(map(_values.meaning, values))
    return [
        f"{name}_text = '{letter}'" if digit in listed else f"{name}_number = {digit}"
        for letter, digit in _SHORT.items()
        if (digit in listed) != (letter in listed)
    ]


def _near_misses(steps: Steps, name: str, positive: Sequence[str]) -> Iterator[str]:
    text = f"{name}_text"
    is_other = f"{name} <= {NO} AND ({name}_number IS NULL OR {text} IN {(*_values.BOOLEANS,)})"
    for value in positive:
        word = _values.normalize(value)
        if as_number(word) is not None:
            continue
        stem = word.removesuffix(".")
        same = [w for w, digit in _values.BOOLEANS.items() if digit == _values.meaning(stem)]
        ends = ("", ".", " .")
        twins = (steps.text(each + end) for each in same or [stem] for end in ends if each + end)
        is_twin = f"{text} IN ({', '.join(twins)})"
        yield f"{count_if(f'{is_other} AND {is_twin}')} > 0"
        if _values.can_be_misspelt(value, positive):
            occurs = count_if(_is_listed(steps, name, [value]))
            near = count_if(f"{is_other} AND {is_typo_of(steps, text, word)}")
            yield f"({occurs} = 0 AND {near} > 0)"

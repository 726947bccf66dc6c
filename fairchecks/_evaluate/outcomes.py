"""What the raw values of a label, a prediction or a score mean."""

from __future__ import annotations

import numpy as np

from fairchecks._limits import GROUPS
from fairchecks._spec.rule import Outcome, Rule
from fairchecks._stats.arms import Indices
from fairchecks._tally.arrays import Cells
from fairchecks._tally.plan import key_of
from fairchecks._tally.readings import Finding
from fairchecks._text import as_number, counted, did_you_mean, fold, plain_text, quote, quote_all
from fairchecks.errors import DataError

UNKNOWN, NO, YES = -1, 0, 1

_SPELLINGS = {"true": "1", "yes": "1", "false": "0", "no": "0", "nan": None, "": None}
# A column with more values than this is no set of outcomes, and may well identify people.
_MOST_SHOWN = 12
_MOST_CLASSES = 1000


class AbsentValueError(DataError):
    """No row holds a value that the suite names. In one small partition, that may be chance."""


def read_outcome(outcome: Outcome, cells: Cells, notes: list[str]) -> Indices:
    """Give YES, NO or UNKNOWN for each cell, and add what a reader should know to `notes`."""
    answers, noted = cells.shared(_read_outcome, outcome)
    notes += noted
    return answers


def _read_outcome(cells: Cells, outcome: Outcome) -> tuple[Indices, list[str]]:
    notes: list[str] = []
    if outcome.cutoff is not None:
        findings = cells.findings(key_of(outcome))
        refuse_text(outcome.role, outcome.column, cells, findings)
        sides = [findings == Finding.ABOVE, findings == Finding.BELOW]
        return np.select(sides, [YES, NO], UNKNOWN), notes
    meanings, found, codes = _read_values(outcome, cells)
    positive = _listed(outcome, found, notes) if outcome.positive else _binary(outcome, found)
    answers = [UNKNOWN if m is None else YES if m in positive else NO for m in meanings]
    return np.array(answers, dtype=np.intp)[codes], notes


def read_classes(
    rule: Rule, cells: Cells, notes: list[str]
) -> tuple[dict[str, Indices], dict[int, str | None]]:
    """Give each outcome's class for each cell, by position, and the classes to check."""
    read = {role: _read_values(outcome, cells) for role, outcome in rule.outcomes.items()}
    names: dict[str | None, str] = {}
    for role, (_, found, _) in read.items():
        _refuse_fractions(rule.outcomes[role], found)
        if len(found) > min(_MOST_CLASSES, max(_MOST_SHOWN, cells.people.sum() / 2)):
            raise DataError(
                f"{_subject(rule.outcomes[role])} holds {_how_many(found)}, too many for classes. "
                "Check that it is the right column, or put its values into bands."
            )
        for value, meaning in found.items():
            names.setdefault(meaning, plain_text(as_number(value.strip())) or value)
    held = [set(found.values()) for _, found, _ in read.values() if found]
    if len(held) > 1 and min(map(len, held)) > 1 and not set.intersection(*held):
        columns = quote_all(outcome.column for outcome in rule.outcomes.values())
        raise DataError(f"{columns} have no class in common. Spell the classes alike in both.")
    place = {meaning: at for at, meaning in enumerate(sorted(names, key=str))}
    wanted = list(place) if rule.classes == (None,) else [_meaning(each) for each in rule.classes]
    if names and (
        absent := [c for c, m in zip(rule.classes, wanted, strict=False) if m not in place]
    ):
        hint = did_you_mean(str(absent[0]), names.values())
        raise AbsentValueError(
            f"No row has the class {quote_all(absent, last='or')} (set in classes).{hint}"
        )
    if others := [names[meaning] for meaning in place if meaning not in wanted]:
        notes.append(f"Not among the classes that were checked: {quote_all(others)}.")
    answers = {
        role: np.array([place.get(m, UNKNOWN) for m in meanings], dtype=np.intp)[codes]
        for role, (meanings, _, codes) in read.items()
    }
    return answers, {place[m]: names[m] for m in wanted if m in place} or {1: None}


def _read_values(
    outcome: Outcome, cells: Cells
) -> tuple[list[str | None], dict[str, str], Indices]:
    """Give each distinct value's meaning, those that are not missing by value, and the codes."""
    values, codes = cells[key_of(outcome)]
    if len(values) > GROUPS.value:
        raise DataError(
            f"{_subject(outcome)} holds over {GROUPS.value:,} different values, so it is no column "
            f"of outcomes. If it holds scores, name it in score and set a cutoff. {GROUPS.advice}"
        )
    meanings = [_meaning(value) for value in values]
    found = {str(v): meaning for v, meaning in zip(values, meanings, strict=True) if meaning}
    return meanings, found, codes


def refuse_quantity(outcome: Outcome, cells: Cells) -> None:
    """Refuse to turn a label such as a price into a yes or no, as a suite's `positive` would."""
    meanings = set(_read_values(outcome, cells)[1].values())
    if len(meanings) > 2 and all(as_number(meaning) is not None for meaning in meanings):
        raise DataError(
            f"{_subject(outcome)} holds a quantity, but {outcome.positive_option} would make it a "
            f"yes or no. Set {outcome.positive_option} to null on this check."
        )


def refuse_text(role: str, column: str, cells: Cells, findings: Indices) -> None:
    """Refuse a column of numbers that holds other text."""
    if rows := cells.rows[findings == Finding.NOT_A_NUMBER].sum():
        raise DataError(
            f"The {role} column {quote(column)} holds text that is not a number in "
            f"{counted(rows, 'row')}. Write numbers with a decimal point, and leave missing ones "
            "empty."
        )


def _meaning(value: str | None) -> str | None:
    """Give one spelling to values that mean the same, such as TRUE, yes, 1 and 1.0."""
    if value is None:
        return None
    word = fold(value)
    if word in _SPELLINGS:
        return _SPELLINGS[word]
    number = as_number(word)
    return word if number is None else plain_text(number)


def _is_fraction(meaning: str | None) -> bool:
    return meaning is not None and "." in meaning and as_number(meaning) is not None


def _subject(outcome: Outcome) -> str:
    return f"The {outcome.role} column {quote(outcome.column)}"


def _contents(found: dict[str, str]) -> str:
    return quote_all(found, most=_MOST_SHOWN) if _may_show(found) else _how_many(found)


def _may_show(found: dict[str, str]) -> bool:
    return len(found) <= _MOST_SHOWN


def _how_many(values: dict[str, str] | list[str]) -> str:
    return counted(len(values), "different value")


def _binary(outcome: Outcome, found: dict[str, str]) -> set[str | None]:
    meanings = set(found.values())
    if meanings <= {"0", "1"} or meanings <= {"-1", "1"}:
        return {"1"}
    _refuse_fractions(outcome, found)
    option = "positive (or positive_label)" if outcome.role == "label" else "positive"
    scores = outcome.role == "prediction" and all(as_number(m) is not None for m in meanings)
    raise DataError(
        f"{_subject(outcome)} holds {_contents(found)}, not just 0/1, -1/1, true/false or yes/no. "
        f"Set {option} to the value or values that count as positive"
        + (", or set classes to check each in turn." if len(meanings) > 2 else ".")
        + (" If these are scores, name the column in score and set a cutoff." if scores else "")
    )


def _refuse_fractions(outcome: Outcome, found: dict[str, str]) -> None:
    if not any(_is_fraction(meaning) for meaning in found.values()):
        return
    fix = (
        "Name it in score, and set a cutoff in place of prediction."
        if outcome.role != "label"
        else "Name the column of true outcomes in label."
    )
    raise DataError(
        f"{_subject(outcome)} holds numbers with fractions, as probabilities do, not outcomes. "
        f"{fix} If they are codes, list the positive ones in {outcome.positive_option}."
    )


def _listed(outcome: Outcome, found: dict[str, str], notes: list[str]) -> set[str | None]:
    listed = {value: _meaning(value) for value in outcome.positive or ()}
    positive, held = set(listed.values()), set(found.values())
    if not any(_is_fraction(meaning) for meaning in positive):
        _refuse_fractions(outcome, found)
    # A batch with no 1 at all is ordinary, as long as a 1 could have stood in the column.
    could_hold_one = positive == {"1"} and all(as_number(meaning) is not None for meaning in held)
    if held and not positive & held and not could_hold_one:
        hint = did_you_mean(next(iter(listed)), found) if _may_show(found) else ""
        if outcome.role == "label" and outcome.positive_option == "positive":
            hint += " If labels are coded differently from predictions, set positive_label."
        raise AbsentValueError(
            f"{_subject(outcome)} never holds {quote_all(listed, last='or')} (set in "
            f"{outcome.positive_option}). It holds {_contents(found)}.{hint}"
        )
    where = f"In {quote(outcome.column)},"
    if negative := [value for value, meaning in found.items() if meaning not in positive]:
        shown = quote_all(negative, most=_MOST_SHOWN) if _may_show(found) else _how_many(negative)
        notes.append(f"{where} {shown} counted as negative.")
    if respelt := [v for v, meaning in found.items() if meaning in positive and v not in listed]:
        notes.append(f"{where} {quote_all(respelt)} counted as positive.")
    if held and (absent := [value for value, meaning in listed.items() if meaning not in held]):
        notes.append(f"{where} no row holds the positive value {quote_all(absent, last='or')}.")
    return positive

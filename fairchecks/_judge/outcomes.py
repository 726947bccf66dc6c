"""What the raw values of a label, a prediction or a score mean."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from functools import partial

import numpy as np

from fairchecks._notes import About, Note
from fairchecks._spec.rule import Outcome, Rule
from fairchecks._tally.arrays import Cells
from fairchecks._tally.derived import Status
from fairchecks._tally.grouping import Key
from fairchecks._util.arrays import Indices
from fairchecks._util.limits import GROUPS
from fairchecks._util.text import as_number, counted, did_you_mean, plain_text, quote, quote_all
from fairchecks._util.values import NULL_OUTCOMES, SHORT_BOOLEANS, meaning, near_miss, visible
from fairchecks.errors import DataError

UNKNOWN, NO, YES = -1, 0, 1

# A column with more values than this is no set of outcomes, and may well identify people.
_MOST_SHOWN = 12
_MOST_CLASSES = 1000
_UNFIT_RANKS = {
    Status.NEGATIVE: (
        "under 1",
        "The best rank is 1: add 1 to ranks from 0, and make it null for those who were not shown.",
    ),
    Status.FRACTION: (
        "not a whole number",
        "Give tied candidates their best rank, not their average. A score must be ranked first.",
    ),
    Status.INFINITE: ("infinite", "Make it null for those who were not shown."),
}


class AbsentValueError(DataError):
    """No row holds a value that the suite names. In one small partition, that may be chance."""


def read_outcome(outcome: Outcome, cells: Cells, notes: list[Note]) -> Indices:
    """Return YES, NO or UNKNOWN for each cell, and add what a reader should know to `notes`."""
    answers, noted = cells.shared(_read_outcome, outcome)
    notes += noted
    return answers


def _read_outcome(cells: Cells, outcome: Outcome) -> tuple[Indices, list[Note]]:
    notes: list[Note] = []
    if outcome.top:
        return np.where(read_ranks(outcome.key, cells, notes) == Status.ABOVE, YES, NO), notes
    if outcome.cutoff is not None:
        statuses = cells.statuses(outcome.key)
        refuse_text(outcome.role, outcome.column, cells, statuses)
        sides = [statuses == Status.ABOVE, statuses == Status.BELOW]
        if outcome.role == "label" and (is_high := sides[0].any()) != sides[1].any():
            notes.append(Note(About.ONE_SIDED_LABELS, column=outcome.column, is_high=bool(is_high)))
        return np.select(sides, [YES, NO], UNKNOWN), notes
    meanings, found, codes = _read_values(outcome, cells, outcome.listed, notes)
    is_boolean = set(found.values()) <= {"0", "1", *SHORT_BOOLEANS}
    same = SHORT_BOOLEANS if is_boolean else {}
    found = {value: same.get(word, word) for value, word in found.items()}
    yes, no = (_meanings(listed or (), same) for listed in (outcome.positive, outcome.negative))
    if outcome.negative:
        positive = _both_listed(outcome, found, set(yes.values()) or {"1"}, set(no.values()))
    else:
        positive = _listed(outcome, found, yes, notes) if yes else _binary(outcome, found)
    answers = [
        UNKNOWN if m is None else YES if same.get(m, m) in positive else NO for m in meanings
    ]
    return np.array(answers, dtype=np.intp)[codes], notes


def read_ranks(key: Key, cells: Cells, notes: list[Note]) -> Indices:
    """Return each cell's `Status`, or refuse what is no place in a list."""
    statuses = cells.statuses(key)
    refuse_text("rank", key.column, cells, statuses)
    for status, (fault, fix) in _UNFIT_RANKS.items():
        if rows := cells.rows[statuses == status].sum():
            raise DataError(
                f"The rank column {quote(key.column)} is {fault} in {counted(rows, 'row')}. {fix}"
            )
    if number := cells.people[statuses == Status.MISSING].sum():
        notes.append(Note(About.UNRANKED, column=key.column, number=int(number)))
    elif len(statuses):
        notes.append(Note(About.ALL_RANKED, column=key.column))
    return statuses


def _meanings(listed: Iterable[str], same: Mapping[str, str]) -> dict[str, str]:
    words = {value: meaning(value) or "" for value in listed}
    return {value: same.get(word, word) for value, word in words.items()}


def read_classes(
    rule: Rule, cells: Cells, notes: list[Note]
) -> tuple[dict[str, Indices], dict[int, str | None]]:
    """Return each outcome's class for each cell, by position, and the classes to check."""
    read = {role: _read_values(o, cells, rule.classes, notes) for role, o in rule.outcomes.items()}
    names: dict[str | None, str] = {}
    for role, (_, found, _) in read.items():
        _refuse_fractions(rule.outcomes[role], found)
        if len(found) > min(_MOST_CLASSES, max(_MOST_SHOWN, cells.people.sum() / 2)):
            raise DataError(
                f"{_subject(rule.outcomes[role])} holds {_how_many(found)}, too many for classes. "
                "Check that it is the right column, or put its values into bands."
            )
        for value, word in found.items():
            names.setdefault(word, plain_text(as_number(value.strip())) or visible(value))
    held = [set(found.values()) for _, found, _ in read.values() if found]
    if len(held) > 1 and min(map(len, held)) > 1 and not set.intersection(*held):
        columns = quote_all(outcome.column for outcome in rule.outcomes.values())
        raise DataError(f"{columns} have no class in common. Spell the classes alike in both.")
    place = {word: at for at, word in enumerate(sorted(names, key=str))}
    wanted = list(place) if rule.classes == (None,) else [meaning(each) for each in rule.classes]
    if names and (
        absent := [c for c, m in zip(rule.classes, wanted, strict=False) if m not in place]
    ):
        hint = did_you_mean(str(absent[0]), names.values())
        raise AbsentValueError(
            f"No row has the class {quote_all(absent, last='or')} (set in classes).{hint}"
        )
    if (miss := near_miss(filter(None, rule.classes), names.values())) and not miss[2]:
        raise DataError(
            f"The class {quote(miss[1])} is {quote(miss[0])} apart from a full stop. Spell them "
            "alike, or list both in classes."
        )
    if others := [names[word] for word in sorted(place.keys() - wanted, key=str)]:
        notes.append(Note(About.UNCHECKED_CLASSES, values=others))
    answers = {
        role: np.array([place.get(m, UNKNOWN) for m in meanings], dtype=np.intp)[codes]
        for role, (meanings, _, codes) in read.items()
    }
    return answers, {place[m]: names[m] for m in wanted if m in place} or {1: None}


def _read_values(
    outcome: Outcome, cells: Cells, listed: Iterable[str | None], notes: list[Note]
) -> tuple[list[str | None], dict[str, str], Indices]:
    """Return each distinct value's meaning, those that are not missing by value, and the codes."""
    values, codes = cells[outcome.key]
    if len(values) > GROUPS.value:
        raise DataError(
            f"{_subject(outcome)} holds over {GROUPS.value:,} different values, so it is no column "
            f"of outcomes. If it holds scores, name it in score and set a cutoff. {GROUPS.advice}"
        )
    meanings = [meaning(value) for value in values]
    nulls = set() if cells.is_literal else set(NULL_OUTCOMES) - set(map(meaning, listed))
    if words := [value for value, word in zip(values, meanings, strict=True) if word in nulls]:
        notes.append(Note(About.NULL_WORDS, column=outcome.column, values=words))
        meanings = [None if word in nulls else word for word in meanings]
    found = {str(value): word for value, word in zip(values, meanings, strict=True) if word}
    return meanings, found, codes


def refuse_quantity(outcome: Outcome, cells: Cells) -> None:
    """Refuse to turn a label such as a price into a yes or no, as a suite's `positive` would."""
    meanings = set(_read_values(outcome, cells, outcome.listed, [])[1].values())
    if len(meanings) > 2 and all(as_number(word) is not None for word in meanings):
        raise DataError(
            f"{_subject(outcome)} holds a quantity, but {outcome.positive_option} would make it a "
            f"yes or no. Set {outcome.positive_option} to null on this check."
        )


def refuse_text(role: str, column: str, cells: Cells, statuses: Indices) -> None:
    """Refuse a column of numbers that holds other text."""
    if rows := cells.rows[statuses == Status.NOT_A_NUMBER].sum():
        raise DataError(
            f"The {role} column {quote(column)} holds text that is not a number in "
            f"{counted(rows, 'row')}. Write numbers with a decimal point, and leave missing ones "
            "empty."
        )


def _is_fraction(word: str) -> bool:
    return "." in word and as_number(word) is not None


def _subject(outcome: Outcome) -> str:
    return f"The {outcome.role} column {quote(outcome.column)}"


def _contents(found: dict[str, str]) -> str:
    return quote_all(found, most=_MOST_SHOWN) if _may_show(found) else _how_many(found)


def _may_show(found: dict[str, str]) -> bool:
    return len(found) <= _MOST_SHOWN


def _how_many(values: dict[str, str] | list[str]) -> str:
    return counted(len(values), "different value")


def _binary(outcome: Outcome, found: dict[str, str]) -> set[str]:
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
    if not any(map(_is_fraction, found.values())):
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


def _both_listed(outcome: Outcome, found: dict[str, str], yes: set[str], no: set[str]) -> set[str]:
    """Refuse a value that is neither positive nor negative."""
    options = f"{outcome.positive_option} or {outcome.negative_option}"
    if both := [value for value, word in found.items() if word in yes & no]:
        raise DataError(
            f"{_subject(outcome)} holds {quote_all(both)}, which would count as positive and as "
            f"negative. Remove it from {options}."
        )
    if others := [value for value, word in found.items() if word not in yes and word not in no]:
        shown = quote_all(others, most=_MOST_SHOWN) if _may_show(found) else _how_many(others)
        raise DataError(
            f"{_subject(outcome)} holds {shown}, which neither {outcome.positive_option} nor "
            f"{outcome.negative_option} lists. Add each value to {options}, or filter out its rows."
        )
    return yes


def _listed(
    outcome: Outcome, found: dict[str, str], listed: dict[str, str], notes: list[Note]
) -> set[str]:
    positive, held = set(listed.values()), set(found.values())
    if not any(map(_is_fraction, positive)):
        _refuse_fractions(outcome, found)
    # A batch with no 1 at all is ordinary, as long as a 1 could have stood in the column.
    could_hold_one = positive == {"1"} and all(as_number(word) is not None for word in held)
    is_absent = bool(held) and not positive & held and not could_hold_one
    _refuse_near_miss(outcome, found, typos=not (is_absent or outcome.is_partial))
    if is_absent:
        hint = did_you_mean(next(iter(listed)), found) if _may_show(found) else ""
        if outcome.role == "label" and outcome.positive_option == "positive":
            hint += " If labels are coded differently from predictions, set positive_label."
        raise AbsentValueError(
            f"{_subject(outcome)} never holds {quote_all(listed, last='or')} (set in "
            f"{outcome.positive_option}). It holds {_contents(found)}.{hint}"
        )
    note = partial(Note, column=outcome.column)
    negative = [value for value, word in found.items() if word not in positive]
    if negative and _may_show(found):
        notes.append(note(About.NEGATIVE_VALUES, values=negative))
    elif negative:
        notes.append(note(About.MANY_NEGATIVE_VALUES, number=len(negative)))
    if respelt := [v for v, word in found.items() if word in positive and v not in listed]:
        notes.append(note(About.POSITIVE_SPELLINGS, values=respelt))
    if held and (absent := [value for value, word in listed.items() if word not in held]):
        notes.append(note(About.ABSENT_POSITIVES, values=absent))
    return positive


def _refuse_near_miss(outcome: Outcome, found: dict[str, str], *, typos: bool) -> None:
    miss = near_miss(outcome.listed, found)
    if miss is None or (miss[2] and not typos):
        return
    listed, other, is_typo = miss
    lead = (
        f"never holds {quote(listed)} (set in {outcome.positive_option}), but holds {quote(other)}"
        if is_typo
        else f"holds {quote(other)}, which is {quote(listed)} apart from a full stop"
    )
    raise DataError(
        f"{_subject(outcome)} {lead}. If {quote(other)} is positive, list it in "
        f"{outcome.positive_option}. If it is not, list the negative values in "
        f"{outcome.negative_option}."
    )

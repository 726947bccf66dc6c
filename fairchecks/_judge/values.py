"""What the raw values of a label, a prediction or a score mean."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np

from fairchecks._notes import About, Note
from fairchecks._people import NO, UNKNOWN, YES, Scope
from fairchecks._spec.rule import OutcomeColumn, Rule
from fairchecks._tally.cells import Cells
from fairchecks._tally.derived import Status
from fairchecks._tally.group_by import Key
from fairchecks._util.arrays import Indices
from fairchecks._util.caps import GROUPS
from fairchecks._util.text import (
    NULL_OUTCOMES,
    SHORT_BOOLEANS,
    UNDECIDED_WORDS,
    as_number,
    counted,
    did_you_mean,
    may_quote,
    meaning,
    near_miss,
    plain_text,
    quote,
    quote_all,
    series,
    visible,
)
from fairchecks.errors import DataError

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


class _Values(NamedTuple):
    """The values of a column of outcomes.

    Attributes:
        meanings: The meaning of each distinct value, or None for a missing one.
        codes: For each cell, the position of its value.
        found: The values that are not missing, each with its meaning.
        quotable: Those of them that a message may show.
    """

    meanings: list[str | None]
    codes: Indices
    found: dict[str, str]
    quotable: frozenset[str]

    def describe(self, values: Iterable[str]) -> str:
        """Quote some of the values, and count those that could be someone's own."""
        values = list(values)
        if len(self.found) > _MOST_SHOWN:
            return counted(len(values), "different value")
        shown = [quote(value) for value in values if value in self.quotable]
        rare = len(values) - len(shown)
        shown += [f"{counted(rare, 'text')} that only one or two people have"] * bool(rare)
        return series(shown, most=len(shown))


def outcome_columns(rule: Rule, scope: Scope) -> dict[str, OutcomeColumn]:
    """Return the outcomes that are read, by role."""
    columns = rule.outcomes.items()
    return {
        role: column for role, column in columns if not (role == "label" and scope.ignores_labels)
    }


def read_outcome(
    outcome: OutcomeColumn, cells: Cells, notes: list[Note], *, is_partial: bool
) -> Indices:
    """Return YES, NO or UNKNOWN for each cell, and add what a reader should know to `notes`.

    A part of a window, which `is_partial`, may lack a listed value by chance.
    """
    answers, noted = cells.shared(_read_outcome, outcome, is_partial)
    notes += noted
    return answers


def _read_outcome(
    cells: Cells, outcome: OutcomeColumn, is_partial: bool
) -> tuple[Indices, list[Note]]:
    notes: list[Note] = []
    if outcome.top:
        return np.where(read_ranks(outcome.key, cells, notes) == Status.ABOVE, YES, NO), notes
    if outcome.cutoff is not None:
        statuses = cells.statuses(outcome.key)
        refuse_text(outcome.role, outcome.column, cells, statuses)
        sides = [statuses == Status.ABOVE, statuses == Status.BELOW]
        return np.select(sides, [NO, YES] if outcome.selects_low else [YES, NO], UNKNOWN), notes
    values = _read_values(outcome, cells, outcome.listed, notes)
    is_boolean = set(values.found.values()) <= {"0", "1", *SHORT_BOOLEANS}
    same = SHORT_BOOLEANS if is_boolean else {}
    values = values._replace(
        found={spelling: same.get(word, word) for spelling, word in values.found.items()}
    )
    yes, no = (_meanings(listed or (), same) for listed in (outcome.positive, outcome.negative))
    if outcome.negative:
        positive = _both_listed(outcome, values, set(yes.values()) or {"1"}, set(no.values()))
    elif yes:
        positive = _listed(outcome, values, yes, notes, is_partial)
    else:
        positive = _binary(outcome, values)
    answers = [
        UNKNOWN if meant is None else YES if same.get(meant, meant) in positive else NO
        for meant in values.meanings
    ]
    return np.array(answers, dtype=np.intp)[values.codes], notes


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
    rule: Rule, cells: Cells, notes: list[Note], scope: Scope
) -> tuple[dict[str, Indices], dict[int, str | None]]:
    """Return each outcome's class for each cell, by position, and the classes to check."""
    # Without the labels, a listed class may be absent, so every class that occurs is taken.
    classes = (None,) if scope.ignores_labels else rule.classes
    read = {
        role: _read_values(column, cells, classes, notes)
        for role, column in outcome_columns(rule, scope).items()
    }
    names: dict[str | None, str] = {}
    for role, values in read.items():
        _refuse_fractions(rule.outcomes[role], values.found)
        if len(values.found) > min(_MOST_CLASSES, max(_MOST_SHOWN, cells.people.sum() / 2)):
            raise DataError(
                f"{_subject(rule.outcomes[role])} holds {values.describe(values.found)}, too many "
                "for classes. Check that it is the right column, or put its values into bands."
            )
        for value in (value for value in values.found if value in values.quotable):
            name = plain_text(as_number(value.strip())) or visible(value)
            names.setdefault(values.found[value], name)
    words_by_column = [set(values.found.values()) for values in read.values() if values.found]
    if (
        len(words_by_column) > 1
        and min(map(len, words_by_column)) > 1
        and not set.intersection(*words_by_column)
    ):
        columns = quote_all(outcome.column for outcome in rule.outcomes.values())
        raise DataError(f"{columns} have no class in common. Spell the classes alike in both.")
    listed = {meaning(name): name for name in classes if name is not None}
    words = {word for column_words in words_by_column for word in column_words}
    absent = [name for word, name in listed.items() if word not in words]
    if words and absent and not scope.is_partial:
        hint = did_you_mean(absent[0], names.values())
        raise DataError(
            f"No row has the class {quote_all(absent, last='or')} (set in classes).{hint}"
        )
    texts = (value for values in read.values() for value in values.found)
    if (miss := near_miss(listed.values(), texts)) and not miss.is_typo:
        raise DataError(
            f"The class {quote(miss.found)} is {quote(miss.listed)} apart from a full stop. Spell "
            "them alike, or list both in classes."
        )
    names = (listed if words else {}) | names
    rare = sorted(words - names.keys())
    names |= {word: f"(rare value {number})" for number, word in enumerate(rare, 1)}
    place = {word: position for position, word in enumerate(sorted(names, key=str))}
    wanted = list(listed or place)
    others = [names[word] for word in place if word not in wanted]
    if others and rule.metric.is_by_class:
        notes.append(Note(About.UNCHECKED_CLASSES, values=others))
    answers = {
        role: np.array(
            [place.get(meant, UNKNOWN) for meant in column_values.meanings], dtype=np.intp
        )[column_values.codes]
        for role, column_values in read.items()
    }
    return answers, {place[meant]: names[meant] for meant in wanted if meant in place} or {
        YES: None
    }


def _read_values(
    outcome: OutcomeColumn, cells: Cells, listed: Iterable[str | None], notes: list[Note]
) -> _Values:
    values, codes = cells[outcome.key]
    if len(values) > GROUPS.value:
        raise DataError(
            f"{_subject(outcome)} holds over {GROUPS.value:,} different values, so it is no column "
            f"of outcomes. If it holds scores, name it in score and set a cutoff. {GROUPS.advice}"
        )
    meanings, named = [meaning(value) for value in values], set(map(meaning, listed))
    nulls = set() if cells.is_literal else set(NULL_OUTCOMES) - named
    if words := [value for value, word in zip(values, meanings, strict=True) if word in nulls]:
        notes.append(Note(About.NULL_WORDS, column=outcome.column, values=words))
        meanings = [None if word in nulls else word for word in meanings]
    found = {str(value): word for value, word in zip(values, meanings, strict=True) if word}
    sizes = cells.people_by_value(outcome.key)
    quotable = (
        spelling
        for spelling, word in found.items()
        if word in named or may_quote(spelling, sizes[spelling])
    )
    return _Values(meanings, codes, found, frozenset(quotable))


def refuse_quantity(outcome: OutcomeColumn, cells: Cells) -> None:
    """Refuse to turn a label such as a price into a yes or no, as a suite's `positive` would."""
    meanings = set(_read_values(outcome, cells, outcome.listed, []).found.values())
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


def _subject(outcome: OutcomeColumn) -> str:
    return f"The {outcome.role} column {quote(outcome.column)}"


def _binary(outcome: OutcomeColumn, values: _Values) -> set[str]:
    meanings = set(values.found.values())
    if meanings <= {"0", "1"} or meanings <= {"-1", "1"}:
        return {"1"}
    _refuse_fractions(outcome, values.found)
    option = "positive (or positive_label)" if outcome.role == "label" else "positive"
    scores = outcome.role == "prediction" and all(
        as_number(meant) is not None for meant in meanings
    )
    raise DataError(
        f"{_subject(outcome)} holds {values.describe(values.found)}, not just 0/1, -1/1, "
        f"true/false or yes/no. Set {option} to the value or values that count as positive"
        + (", or set classes to check each in turn." if len(meanings) > 2 else ".")
        + (" If these are scores, name the column in score and set a cutoff." if scores else "")
    )


def _refuse_fractions(outcome: OutcomeColumn, words: dict[str, str]) -> None:
    if not any(map(_is_fraction, words.values())):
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


def _both_listed(outcome: OutcomeColumn, values: _Values, yes: set[str], no: set[str]) -> set[str]:
    """Refuse a value that is neither positive nor negative."""
    options = f"{outcome.positive_option} or {outcome.negative_option}"
    if both := [value for value, word in values.found.items() if word in yes & no]:
        raise DataError(
            f"{_subject(outcome)} holds {quote_all(both)}, which would count as positive and as "
            f"negative. Remove it from {options}."
        )
    if others := [value for value, word in values.found.items() if word not in yes | no]:
        raise DataError(
            f"{_subject(outcome)} holds {values.describe(others)}, which neither "
            f"{outcome.positive_option} nor {outcome.negative_option} lists. Add each value to "
            f"{options}, or filter out its rows."
        )
    return yes


def _listed(
    outcome: OutcomeColumn,
    values: _Values,
    listed: dict[str, str],
    notes: list[Note],
    is_partial: bool,
) -> set[str]:
    """Take the one value that is not listed as the negative one."""
    words, column = values.found, outcome.column
    positive, present = set(listed.values()), set(words.values())
    if not any(map(_is_fraction, positive)):
        _refuse_fractions(outcome, words)
    # A batch with no 1 at all is ordinary, as long as a 1 could have stood in the column.
    could_hold_one = positive == {"1"} and all(as_number(word) is not None for word in present)
    is_absent = bool(present) and not positive & present and not could_hold_one
    _refuse_near_miss(outcome, values, typos=not (is_absent or is_partial))
    if is_absent and (not is_partial or len(present) > 1):
        hint = did_you_mean(
            next(iter(listed)), values.quotable if len(words) <= _MOST_SHOWN else ()
        )
        if outcome.role == "label" and outcome.positive_option == "positive":
            hint += " If labels are coded differently from predictions, set positive_label."
        raise DataError(
            f"{_subject(outcome)} never holds {quote_all(listed, last='or')} (set in "
            f"{outcome.positive_option}). It holds {values.describe(words)}.{hint}"
        )
    unlisted = [value for value, word in words.items() if word not in positive]
    if len(present - positive) > 1 or not (present - positive).isdisjoint(UNDECIDED_WORDS):
        raise DataError(_several_negatives(outcome, values, unlisted))
    if shown := [value for value in unlisted if value in values.quotable]:
        notes.append(Note(About.NEGATIVE_VALUES, column=column, values=shown))
    elif unlisted:
        notes.append(Note(About.RARE_NEGATIVE_VALUE, column=column, people=2))
    if respelt := [
        spelling for spelling, word in words.items() if word in positive and spelling not in listed
    ]:
        notes.append(Note(About.POSITIVE_SPELLINGS, column=column, values=respelt))
    if present and (absent := [value for value, word in listed.items() if word not in present]):
        notes.append(Note(About.ABSENT_POSITIVES, column=column, values=absent))
    return positive


def _several_negatives(outcome: OutcomeColumn, values: _Values, unlisted: list[str]) -> str:
    """Explain that a value such as ERROR or pending must not pass for a negative outcome."""
    by_meaning = {values.found[value]: value for value in unlisted if value in values.quotable}
    shown = list(by_meaning.values()) if len(values.found) <= _MOST_SHOWN else []
    line = f"{outcome.negative_option}: {json.dumps(shown) if shown else '[...]'}"
    is_incomplete = 0 < len(shown) < len({values.found[spelling] for spelling in unlisted})
    return (
        f"{_subject(outcome)} holds {values.describe(unlisted)}, which {outcome.positive_option} "
        "does not list. A value that may mean an error, or no outcome yet, is not taken to be "
        f"negative. If all are negative, add `{line}`"
        f"{', with the others too' if is_incomplete else ''}. "
        "Otherwise list those that are, and leave the other rows out with where."
    )


def _refuse_near_miss(outcome: OutcomeColumn, values: _Values, *, typos: bool) -> None:
    miss = near_miss(outcome.listed, values.found)
    if miss is None or (miss.is_typo and not typos):
        return
    listed, option = quote(miss.listed), outcome.positive_option
    lead = (
        f"never holds {listed} (set in {option}), but holds {values.describe([miss.found])}, "
        "which is one letter from it"
        if miss.is_typo
        else f"holds {quote(miss.found)}, which is {listed} apart from a full stop"
    )
    raise DataError(
        f"{_subject(outcome)} {lead}. If that value is positive, list it in {option}. If it is "
        f"not, list the negative values in {outcome.negative_option}."
    )

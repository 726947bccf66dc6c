"""What a filter left out, and the groups that a recoding makes of a column's values."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from fairchecks._notes import About, Note
from fairchecks._spec.reshaping import Recoding
from fairchecks._spec.rule import Rule
from fairchecks._tally.arrays import Cells, Coded
from fairchecks._tally.bands import UNREADABLE, as_listed
from fairchecks._tally.filters import RARE_MARK, Condition
from fairchecks._tally.group_by import Key
from fairchecks._util.caps import FEW_GROUPS
from fairchecks._util.text import counted, quote
from fairchecks._util.values import (
    LEAST_QUOTED_PEOPLE,
    NearMiss,
    is_null_word,
    match_key,
    may_quote,
    near_miss,
    respelt_number,
)
from fairchecks.errors import DataError


def filter_notes(rule: Rule, cells: Cells) -> list[Note]:
    """Say how many rows each condition left out, or refuse values that it could misjudge."""
    whole = cells.unfiltered
    if whole is None or not rule.where:
        return []
    notes = [note for each in rule.where for note in whole.shared(_doubts, each, rule.is_partial)]
    left_out = [(row["condition"], row["rows"]) for row in filter_table(rule, cells)]
    return [Note(About.FILTERED, left_out=left_out), *notes, *_lost_groups(rule, whole, cells)]


def _lost_groups(rule: Rule, whole: Cells, kept: Cells) -> Iterator[Note]:
    """Name the groups that conditions on other columns leave nobody of."""
    filtered = {condition.key.column for condition in rule.where}
    for column in (each for each in rule.by if each not in filtered and len(kept.rows)):
        before, after = (each.shared(_sizes, rule.recoding(column)) for each in (whole, kept))
        lost = [
            name
            for key, (name, size) in before.items()
            if key not in after and size >= LEAST_QUOTED_PEOPLE
        ]
        if lost and len(before) <= FEW_GROUPS:  # more could be identifiers
            yield Note(About.FILTERED_GROUPS, column=column, values=sorted(lost))


def _sizes(cells: Cells, recoding: Recoding) -> dict[str, tuple[str, float]]:
    names, codes = cells.shared(unfiltered_groups, recoding)
    sizes = np.bincount(codes, cells.people, len(names)).tolist()
    found = zip(names, sizes, strict=True)
    return {match_key(name): (name, size) for name, size in found if name and size}


def unfiltered_groups(cells: Cells, recoding: Recoding) -> Coded:
    """Sort cells into groups with no refusal, since a filter may leave the faulty ones out."""
    values, codes = cells[recoding.key]
    places: dict[str | None, int] = {}
    names: list[str | None] = []
    new_codes = []
    for name in regrouped(recoding, values, exact=False):
        text = name or ""
        key = match_key(text)
        is_named = bool(key) and not (is_null_word(text) or text.startswith(UNREADABLE))
        if (place := places.setdefault(key if is_named else None, len(names))) == len(names):
            names.append(name if is_named else None)
        new_codes.append(place)
    return Coded(names, np.array(new_codes, dtype=np.intp)[codes])


def filter_table(rule: Rule, cells: Cells) -> list[dict[str, Any]]:
    """Return a row for each condition, with those who do not meet it, whatever the others say."""
    whole = cells.unfiltered or cells
    found = ((each.words, *whole.left_out_by(each)) for each in rule.where)
    return [{"condition": words, "rows": rows, "people": people} for words, rows, people in found]


def _doubts(cells: Cells, condition: Condition, is_partial: bool) -> list[Note]:
    key, exact = condition.key, condition.exact
    if condition.band is not None:
        _refuse_unreadable("where", key, cells, cells[key])
        return []
    notes, sizes = [], cells.people_by_value(key)
    if miss := _typo("where", key.column, key.values, list(sizes), exact, is_partial):
        is_shown = may_quote(miss.found, sizes[miss.found]) and RARE_MARK not in miss.found
        other = miss.found if is_shown else None
        if not condition.is_negated:
            found = quote(other) if other else "a text that is one letter from it"
            raise DataError(
                f"The column {quote(key.column)} never holds {quote(miss.listed)} (set in where), "
                f"but holds {found}, whose rows would be left out. Correct the spelling or, if "
                "both are right, list the values to leave out under `not` instead."
            )
        facts = {"column": key.column, "option": "where", "value": miss.listed, "other": other}
        notes += [Note(About.NEAR_MISS, **facts)] if other else []
    held = {match_key(value, exact=exact) for value in sizes}
    absent = [value for value in key.values if match_key(value, exact=exact) not in held]
    if absent and len(cells.rows):
        notes.append(Note(About.ABSENT_FILTER_VALUES, column=key.column, values=absent))
    return notes


def _typo(
    option: str,
    column: str,
    listed: Sequence[str],
    found: Sequence[str],
    exact: bool,
    is_partial: bool,
) -> NearMiss | None:
    """Refuse other spellings of the listed values, and return a listed one that may be misspelt.

    A part of a window may lack a listed value by chance.
    """
    miss = near_miss(listed, found)
    if miss and not miss.is_typo:
        raise DataError(
            f"The column {quote(column)} holds {quote(miss.found)}, which is {quote(miss.listed)} "
            f"(set in {option}) apart from a full stop. Spell them alike, or list both."
        )
    if is_partial:
        return None
    if number := respelt_number(listed, found, exact=exact):
        raise DataError(
            f"The column {quote(column)} never holds {quote(number.listed)} (set in {option}), but "
            f"holds {quote(number.found)}. If those mean the same, write {quote(number.found)} in "
            f"{option}. If they do not, as with versions, remove {quote(number.listed)}."
        )
    return miss


def _refuse_unreadable(option: str, key: Key, cells: Cells, bands: Coded) -> None:
    is_odd = np.array([str(text).startswith(UNREADABLE) for text in bands.values], dtype=np.bool_)
    if is_odd.any():
        kind = "a day such as 2026-01-31" if key.derivation == "day_bands" else "a number"
        rows = counted(cells.rows[is_odd[bands.codes]].sum(), "row")
        words = " or list their words under missing" if option == "recode" else ""
        raise DataError(
            f"The column {quote(key.column)} (set in {option}) holds something other than {kind} "
            f"in {rows}. Leave missing values empty{words}."
        )


def recoded(
    cells: Cells, recoding: Recoding, exact: bool, is_partial: bool
) -> tuple[Coded, list[Note]]:
    """Return a column's values after banding and pooling."""
    values, codes = cells[recoding.key]
    if not (recoding.bands or recoding.moves):
        return Coded(values, codes), []
    column, notes = recoding.key.column, []
    if not recoding.bands:
        listed = [name for move in recoding.moves for name in move if name]
        found = [value for value in values if value is not None]
        if miss := _typo("recode", column, listed, found, exact, is_partial):
            facts = {"option": "recode", "value": miss.listed, "other": miss.found}
            notes.append(Note(About.NEAR_MISS, column=column, **facts))
    groups = regrouped(recoding, values, exact=exact)
    if recoding.bands:
        _refuse_unreadable("recode", recoding.key, cells, Coded(groups, codes))
    places = {group: at for at, group in enumerate(dict.fromkeys(groups))}
    new_codes = np.array([places[group] for group in groups], dtype=np.intp)
    return Coded(list(places), new_codes[codes]), notes


def regrouped(recoding: Recoding, values: Sequence[str | None], *, exact: bool) -> list[str | None]:
    """Return the group of each value, or of each band's number."""
    exact = exact and not recoding.bands  # the words among numbers have lost their case
    moves = {match_key(group, exact=exact): group for _, group in recoding.moves if group}
    targets = moves | {match_key(value, exact=exact): group for value, group in recoding.moves}

    listed = [value for value, _ in recoding.moves]
    texts = [] if recoding.bands else [*filter(None, values)]
    respelt = dict(zip(texts, as_listed(texts, listed), strict=True))

    def group_of(value: str | None) -> str | None:
        if value is None:
            return None
        if recoding.bands and value.startswith(UNREADABLE):
            return targets.get(match_key(value.removeprefix(UNREADABLE)), value)
        name = recoding.bands[int(value)] if recoding.bands else value
        return name and targets.get(match_key(respelt.get(name, name), exact=exact), name)

    return [*map(group_of, values)]

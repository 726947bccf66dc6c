"""What a filter left out, and the groups that a recoding makes of a column's values."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from fairchecks._notes import About, Note
from fairchecks._spec.reshaping import Recoding
from fairchecks._spec.rule import Rule
from fairchecks._tally.arrays import Cells, Coded
from fairchecks._tally.bands import UNREADABLE, without_time
from fairchecks._tally.filters import Condition
from fairchecks._tally.grouping import Key
from fairchecks._util.limits import FEW_GROUPS
from fairchecks._util.text import counted, quote
from fairchecks._util.values import is_null_word, match_key, near_miss
from fairchecks.errors import DataError


def filter_notes(rule: Rule, cells: Cells) -> list[Note]:
    """Say how many rows each condition left out, or refuse values that it could misjudge."""
    whole = cells.unfiltered
    if whole is None or not rule.where:
        return []
    notes = [note for each in rule.where for note in whole.shared(_doubts, each)]
    left_out = [(row["condition"], row["rows"]) for row in filter_table(rule, cells)]
    return [Note(About.FILTERED, left_out=left_out), *notes, *_lost_groups(rule, whole, cells)]


def _lost_groups(rule: Rule, whole: Cells, kept: Cells) -> Iterator[Note]:
    """Name the groups that conditions on other columns leave nobody of."""
    filtered = {condition.key.column for condition in rule.where}
    for column in (each for each in rule.by if each not in filtered and len(kept.rows)):
        before, after = (each.shared(_held, rule.recoding(column)) for each in (whole, kept))
        lost = sorted(name for key, name in before.items() if key not in after)
        if lost and len(before) <= FEW_GROUPS:  # more could be identifiers
            yield Note(About.FILTERED_GROUPS, column=column, values=lost)


def _held(cells: Cells, recoding: Recoding) -> dict[str, str]:
    """Return the groups that have someone, by what their spellings have in common."""
    values, codes = cells[recoding.key]
    held = [values[code] for code in np.unique(codes[cells.people > 0]).tolist()]
    groups = filter(None, regrouped(recoding, held, exact=False))
    named = (g for g in groups if g.strip() and not (is_null_word(g) or g.startswith(UNREADABLE)))
    return {match_key(group): group for group in named}


def filter_table(rule: Rule, cells: Cells) -> list[dict[str, Any]]:
    """Return a row for each condition, with those who do not meet it, whatever the others say."""
    whole = cells.unfiltered or cells
    found = ((each.words, *whole.left_out_by(each)) for each in rule.where)
    return [{"condition": words, "rows": rows, "people": people} for words, rows, people in found]


def _doubts(cells: Cells, condition: Condition) -> list[Note]:
    key = condition.key
    values, codes = cells[key]
    if condition.band is not None:
        _refuse_unreadable("where", key, cells, Coded(values, codes))
        return []
    found = [value for value in values if value is not None]
    notes = list(_near_misses("where", key.column, key.values, found))
    held = {match_key(value, exact=condition.exact) for value in found}
    absent = [v for v in key.values if match_key(v, exact=condition.exact) not in held]
    if absent and len(cells.rows):
        notes.append(Note(About.ABSENT_FILTER_VALUES, column=key.column, values=absent))
    return notes


def _near_misses(
    option: str, column: str, listed: Sequence[str], found: Iterable[str]
) -> Iterator[Note]:
    if (miss := near_miss(listed, found)) is None:
        return
    value, other, is_typo = miss
    if not is_typo:
        raise DataError(
            f"The column {quote(column)} holds {quote(other)}, which is {quote(value)} (set in "
            f"{option}) apart from a full stop. Spell them alike, or list both."
        )
    yield Note(About.NEAR_MISS, column=column, option=option, value=value, other=other)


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


def recoded(cells: Cells, recoding: Recoding, exact: bool) -> tuple[Coded, list[Note]]:
    """Return a column's values after banding and pooling."""
    values, codes = cells[recoding.key]
    if not (recoding.bands or recoding.moves):
        return Coded(values, codes), []
    column, notes = recoding.key.column, []
    if not recoding.bands:
        listed = [name for move in recoding.moves for name in move if name]
        found = [value for value in values if value is not None]
        notes = list(_near_misses("recode", column, listed, found))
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

    def group_of(value: str | None) -> str | None:
        if value is None:
            return None
        if recoding.bands and value.startswith(UNREADABLE):
            return targets.get(match_key(value.removeprefix(UNREADABLE)), value)
        name = recoding.bands[int(value)] if recoding.bands else value
        if name and (day := without_time(name)) != name and day in targets:
            return targets[day]
        return name and targets.get(match_key(name, exact=exact), name)

    return [*map(group_of, values)]

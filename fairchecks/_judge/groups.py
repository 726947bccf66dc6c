"""Which group each cell belongs to, after any recoding, whatever its spelling.

This is also where a name that only one person has is marked, so that no output shows it.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from fairchecks._notes import About, Note
from fairchecks._people import WHOLE_TABLE, Group, GroupId, Groups, Scope
from fairchecks._records import Lone
from fairchecks._spec.rule import Recoding, Rule
from fairchecks._tally.cells import Cells, Coded
from fairchecks._tally.group_by import UNREADABLE, Key, as_listed
from fairchecks._util.arrays import Indices, distinct
from fairchecks._util.caps import FEW_GROUPS, GROUPS, IDENTIFYING_SHARE
from fairchecks._util.text import (
    LEAST_QUOTED_PEOPLE,
    NULL_NUMBERS,
    NearMiss,
    as_number,
    counted,
    group_key,
    is_null_word,
    is_unknown_word,
    likeness_key,
    match_key,
    near_miss,
    normalize,
    quote,
    quote_all,
    respelt_number,
    visible,
)
from fairchecks.errors import DataError

WITHHELD = "(withheld)"
# A larger cluster is taken to be something like an office, whose name is no secret.
_MOST_ROWS_OF_A_PERSON = 30
# More values than this in one column of text, with hardly anyone in each, name people.
MANY_VALUES = 50
# Shorter numbers are ages, years and codes.
LEAST_IDENTIFIER_DIGITS = 5
_LONG_NUMBER = re.compile(rf"[-+]?[0-9]{{{LEAST_IDENTIFIER_DIGITS},}}")


class TooManyGroupsError(DataError):
    """Some columns have too many groups to list."""


def marked(
    groups: list[GroupId],
    group_of: Indices,
    among: Indices | slice,
    rules: Sequence[Rule],
    cells: Cells,
) -> list[GroupId]:
    """Mark the names of the groups that hold one person or, with `cluster`, one small cluster.

    Args:
        groups: The groups, segments or strata.
        group_of: For each of some cells, its group's position.
        among: Those cells.
        rules: The checks. A name that one of them gives is no secret.
        cells: The table's cells.
    """
    people = cells.people[among]
    sizes = np.bincount(group_of, people, len(groups))
    is_lone = sizes == 1
    cluster = next((rule.cluster for rule in rules if rule.cluster), None)
    if cluster and cells.has(key := Key(cluster, "bucket")):
        buckets, codes = cells[key]
        pairs = np.unique((group_of * len(buckets) + codes[among])[people > 0])
        clusters = np.bincount(pairs // max(len(buckets), 1), minlength=len(groups))
        is_lone |= (clusters == 1) & (sizes <= _MOST_ROWS_OF_A_PERSON)
    if not is_lone.any():
        return groups
    named = {match_key(name) for rule in rules for name in _in_the_suite(rule)}

    def is_secret(value: str | None) -> bool:
        return value is not None and match_key(value) not in named and not is_unknown_word(value)

    def lone(value: str | None, number: int) -> Lone:
        name = Lone(value)
        name.stand_in = WITHHELD if number == 1 else f"(withheld {number})"
        return name

    groups = list(groups)
    secret = [place for place in np.flatnonzero(is_lone) if any(map(is_secret, groups[place]))]
    for number, place in enumerate(secret, 1):
        groups[place] = tuple(
            lone(value, number) if is_secret(value) else value for value in groups[place]
        )
    return groups


def _in_the_suite(rule: Rule) -> list[str]:
    """Return the names that the check itself gives to groups and segments."""
    names = [value for _, value in rule.named_values]
    for recoding in rule.recode.values():
        names += filter(None, [*recoding.bands, *(group for _, group in recoding.moves)])
    for waiver in rule.waivers:
        names += (value for listed in (*waiver.groups, *waiver.segments) for value in listed)
    return names


class _Column(NamedTuple):
    """A column of groups, and how to read it."""

    name: str
    exact: bool
    # Null words that the suite names as groups, and that are therefore groups.
    named: frozenset[str]
    recoding: Recoding
    is_partial: bool


def identity(rule: Rule, group: Group | GroupId | None) -> GroupId:
    """Return what stays of a group from table to table, whichever spelling is commonest."""
    values = group.values() if isinstance(group, Mapping) else group or ()
    keys = tuple(
        value if value is None else group_key(value, exact=rule.exact_groups) for value in values
    )
    # The same values, in other columns, are another subgroup.
    is_subgroup = rule.subgroups and isinstance(group, Mapping) and group.keys() <= {*rule.by}
    return (*keys, *group) if is_subgroup and group else keys


def read_groups(
    option: str,
    names: tuple[str, ...],
    rules: Sequence[Rule],
    cells: Cells,
    notes: list[Note],
    scope: Scope = WHOLE_TABLE,
) -> Groups:
    """Sort the cells into groups as some rules do, and add what a reader should know to `notes`."""
    exact = any(rule.exact_groups for rule in rules)
    if not names:
        return cells.shared(_groups, (), exact)
    words = [pair for rule in rules for pair in rule.named_values if is_null_word(pair[1])]
    columns = tuple(
        _Column(
            name,
            exact,
            frozenset(normalize(word) for of_column, word in words if of_column == name),
            _recoding(rules, name),
            scope.is_partial,
        )
        for name in names
    )
    for column in columns:
        notes += _column_notes(column, rules, cells)
    _, example = cells.shared(_cross, columns)
    _check_number(option, names, len(example), cells)
    for column in columns if option in ("by", "per") and not scope.is_partial else ():
        _refuse_identifiers(option, column, rules, cells)
    groups = cells.shared(_groups, columns, exact)
    ids = marked(groups.ids, groups.of_cell, slice(None), rules, cells)
    return groups if ids is groups.ids else replace(groups, ids=ids)


def _column_notes(column: _Column, rules: Sequence[Rule], cells: Cells) -> list[Note]:
    """Return the notes on how a column was read, without the values that one person has."""
    (values, codes), notes = cells.shared(_read_column, column)
    if not notes:
        return []
    names = marked([(value,) for value in values], codes, slice(None), rules, cells)
    stand_ins = {value: WITHHELD for (value,) in names if isinstance(value, Lone)}

    def without_lone(fact: Any) -> Any:
        return [*map(without_lone, fact)] if isinstance(fact, list) else stand_ins.get(fact, fact)

    return [
        Note(note.about, **{name: without_lone(fact) for name, fact in note.facts.items()})
        for note in notes
    ]


def _recoding(rules: Sequence[Rule], column: str) -> Recoding:
    rules_of_column = (rule for rule in rules if column in (*rule.by, *rule.within, *rule.per))
    return next(rules_of_column, rules[0]).recoding(column)


def _cross(cells: Cells, columns: tuple[_Column, ...]) -> tuple[Indices, Indices]:
    """Return each cell's group, and one cell of each group."""
    of_cell, groups = np.zeros(len(cells.people), dtype=np.intp), 0
    for column in columns:
        values, codes = cells.shared(_read_column, column)[0]
        combinations, of_cell = distinct(of_cell * len(values) + codes)
        groups = len(combinations)
    example = np.empty(groups, dtype=np.intp)
    if columns:
        example[of_cell] = np.arange(len(of_cell))
    return of_cell, example


def _groups(cells: Cells, columns: tuple[_Column, ...], exact: bool) -> Groups:
    of_cell, example = cells.shared(_cross, columns)
    coded = [cells.shared(_read_column, column)[0] for column in columns]
    parts = [[values[code] for code in codes[example].tolist()] for values, codes in coded]
    return Groups(list(zip(*parts, strict=True)), of_cell, exact)


def _check_number(option: str, names: tuple[str, ...], groups: int, cells: Cells) -> None:
    """Refuse identifiers, for which a report would be a list of people and their outcomes."""
    advice = f"Name a column of groups in {option}, or put its values into bands with recode."
    if groups > GROUPS.value:
        raise TooManyGroupsError(
            f"{quote_all(names)} has over {GROUPS.value:,} groups. {advice} {GROUPS.advice}"
        )
    if groups > FEW_GROUPS and groups > IDENTIFYING_SHARE * (people := cells.people.sum()):
        raise TooManyGroupsError(
            f"{quote_all(names)} has {groups:,} groups for {people:,.0f} people, so it "
            f"identifies them. {advice}"
        )


def _refuse_identifiers(option: str, column: _Column, rules: Sequence[Rule], cells: Cells) -> None:
    """Refuse a column of names or addresses, even where the table is small.

    A filter on another column changes nothing: a few names are names, and a few places are places.
    """
    is_filtered = any(
        condition.key.column == column.name for rule in rules for condition in rule.where
    )
    if cells.unfiltered is None or is_filtered:
        values, codes = cells.shared(_read_column, column)[0]
    else:
        cells = cells.unfiltered
        values, codes = cells.shared(unfiltered_groups, column.recoding)
    sizes = np.bincount(codes, cells.people, len(values))
    if len(values) <= MANY_VALUES or sizes[sizes > 0].min(initial=np.inf) >= LEAST_QUOTED_PEOPLE:
        return
    expected = {
        group_key(group[rule.by.index(column.name)], exact=column.exact)
        for rule in rules
        if column.name in rule.by
        for group in (*rule.expected_groups, *rule.listed_groups)
    }
    texts = [
        size
        for value, size in zip(values, sizes.tolist(), strict=True)
        if value is not None
        and (as_number(value) is None or _LONG_NUMBER.fullmatch(value))
        and group_key(value, exact=column.exact) not in expected
    ]
    rare = sum(size < LEAST_QUOTED_PEOPLE for size in texts)
    # One large value, such as a default address, must not make up for all the others.
    is_sparse = sum(texts) < LEAST_QUOTED_PEOPLE * len(texts) or rare > IDENTIFYING_SHARE * len(
        texts
    )
    if len(texts) > MANY_VALUES and is_sparse:
        listing = ", or list them in expected_groups" if option == "by" else ""
        raise TooManyGroupsError(
            f"{quote(column.name)} has {len(texts):,} values, and {rare:,} of them have under "
            f"{LEAST_QUOTED_PEOPLE} people, so a report would identify those. Name a column of "
            f"groups in {option}, pool its values with recode{listing}."
        )


def _read_column(cells: Cells, column: _Column) -> tuple[Coded, list[Note]]:
    """Find the missing values, merge spellings, and return the notes that say so."""
    (values, codes), notes = recoded(cells, column.recoding, column.exact, column.is_partial)
    sizes = dict(zip(values, np.bincount(codes, cells.people).tolist(), strict=True))
    spellings: dict[str, list[str]] = defaultdict(list)
    nulls = []
    for value in filter(None, values):
        if is_null_word(value) and not cells.is_literal and normalize(value) not in column.named:
            nulls.append(value)
        elif (key := group_key(value, exact=column.exact)).strip():
            spellings[key].append(value)
    merged = [alike for alike in spellings.values() if len(alike) > 1]
    for alike in merged:
        alike.sort(key=lambda spelling: (-sizes[spelling], spelling))
    ordered = sorted(spellings.values(), key=lambda alike: visible(alike[0]))
    names = [visible(alike[0]) for alike in ordered]
    place: dict[str | None, int] = {
        v: position for position, alike in enumerate(ordered) for v in alike
    }
    places = np.array([place.get(value, len(ordered)) for value in values], dtype=np.intp)
    notes += [Note(About.NULL_WORDS, column=column.name, values=nulls)] if nulls else []
    notes += [Note(About.MERGED_SPELLINGS, column=column.name, merged=merged)] if merged else []
    notes += _doubts(column.name, names, cells.is_literal)
    return Coded([*names, None], places[codes]), notes


def _doubts(column: str, names: list[str], is_literal: bool) -> Iterator[Note]:
    """Point out groups that may be missing values, or other spellings of another group."""
    words = {normalize(name): name for name in names}
    if not is_literal and (maybe := [words[word] for word in NULL_NUMBERS if word in words]):
        yield Note(About.POSSIBLE_NULLS, column=column, values=maybe)
    spellings: dict[str, list[str]] = defaultdict(list)
    for name in words.values() if len(words) <= FEW_GROUPS else ():
        spellings[likeness_key(name)].append(name)
    if pairs := [sorted(alike, key=len) for alike in spellings.values() if len(alike) > 1]:
        yield Note(About.POSSIBLE_DUPLICATES, column=column, pairs=pairs)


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


def possible_typo(
    option: str,
    column: str,
    listed: Sequence[str],
    spellings: Sequence[str],
    exact: bool,
    is_partial: bool,
) -> NearMiss | None:
    """Refuse other spellings of the listed values, and return a listed one that may be misspelt.

    A part of a window may lack a listed value by chance.
    """
    miss = near_miss(listed, spellings)
    if miss and not miss.is_typo:
        raise DataError(
            f"The column {quote(column)} holds {quote(miss.found)}, which is {quote(miss.listed)} "
            f"(set in {option}) apart from a full stop. Spell them alike, or list both."
        )
    if is_partial:
        return None
    if number := respelt_number(listed, spellings, exact=exact):
        raise DataError(
            f"The column {quote(column)} never holds {quote(number.listed)} (set in {option}), but "
            f"holds {quote(number.found)}. If those mean the same, write {quote(number.found)} in "
            f"{option}. If they do not, as with versions, remove {quote(number.listed)}."
        )
    return miss


def refuse_unreadable(option: str, key: Key, cells: Cells, bands: Coded) -> None:
    """Refuse a column with bands that holds something other than numbers or days."""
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
        present = [value for value in values if value is not None]
        if miss := possible_typo("recode", column, listed, present, exact, is_partial):
            facts = {"option": "recode", "value": miss.listed, "other": miss.found}
            notes.append(Note(About.NEAR_MISS, column=column, **facts))
    groups = regrouped(recoding, values, exact=exact)
    if recoding.bands:
        refuse_unreadable("recode", recoding.key, cells, Coded(groups, codes))
    places = {group: position for position, group in enumerate(dict.fromkeys(groups))}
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

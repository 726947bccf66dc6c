"""A check's `where` and `recode` in an exported query. Each reads a value through its text."""

from __future__ import annotations

import unicodedata
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from fairchecks._spec.reshaping import Recoding
from fairchecks._spec.rule import Rule
from fairchecks._sql_export import times
from fairchecks._sql_export.steps import (
    AMOUNT,
    Steps,
    count_if,
    double,
    group_key,
    number_in,
    trimmed,
)
from fairchecks._sql_export.typos import is_typo_of
from fairchecks._tally.bands import Cut, is_day, moment_of
from fairchecks._tally.filters import Condition
from fairchecks._tally.group_by import Key
from fairchecks._util.text import as_number, fold
from fairchecks._util.values import (
    NULL_NUMBERS,
    NULL_WORDS,
    UNKNOWN_WORDS,
    can_be_misspelt,
    match_key,
)

_TO_FULL_WIDTH = 0xFEE0


class Reading(NamedTuple):
    """An expression, and a condition under which the core would raise a `DataError` for the row."""

    value: str
    fault: str


def reads_times(rule: Rule, keys: Sequence[str]) -> list[str]:
    """Name the columns of groups and of filters that a check may read as days or times."""
    values = {f"w{at}": each.key.values for at, each in enumerate(rule.where)}
    for key, column in zip(keys, rule.by, strict=True):
        recoding = rule.recoding(column)
        values[key] = recoding.key.values if recoding.bands else tuple(v for v, _ in recoding.moves)
    return [name for name in values if any(moment_of(v.lstrip(">=")) for v in values[name])]


def meets(steps: Steps, condition: Condition, text: str) -> Reading:
    """Return whether a row meets a condition, which is never null."""
    if condition.band is not None:
        band, fault = _band(steps, condition.key, text)
        return Reading(f"COALESCE({band}, -1) = {condition.band}", fault)
    listed = condition.key.values
    is_listed = (
        f"CASE WHEN {_is_among(steps, text, listed, exact=condition.exact)} THEN 1 ELSE 0 END"
    )
    return Reading(f"{is_listed} = {int(not condition.is_negated)}", _doubt(steps, text, listed))


def lacks(steps: Steps, condition: Condition, text: str) -> str:
    """Return whether a row has no value for a condition, which is never null."""
    words = NULL_NUMBERS if condition.band is not None else (*NULL_WORDS, *UNKNOWN_WORDS)
    listed = set(map(match_key, condition.key.values))
    nulls = ", ".join(steps.text(word) for word in words if word not in listed)
    return f"COALESCE({trimmed(text)}, '') IN ('', {nulls})"


def near_misses(
    steps: Steps, text: str, listed: Sequence[str], *, exact: bool, typos: bool
) -> Iterator[str]:
    """Return conditions on all rows, under which a listed value occurs only in another spelling.

    The query cannot tell text from a number, so a decimal 1.50 must be listed as that.
    """
    is_other = f"NOT {_is_among(steps, text, listed, exact=exact)}"
    for value in listed:
        if (number := as_number(fold(value))) is not None:
            is_near = f"{number_in(trimmed(text))} = {double(number)}"
        elif typos and can_be_misspelt(value, listed):
            is_near = is_typo_of(steps, trimmed(text), fold(value))
        else:
            continue
        occurs = count_if(_is_among(steps, text, [value], exact=exact))
        yield f"({occurs} = 0 AND {count_if(f'{is_other} AND {is_near}')} > 0)"


def group(steps: Steps, recoding: Recoding, text: str, *, exact: bool) -> Reading:
    """Return the text of a row's group."""
    if not recoding.bands:
        moves = [
            *recoding.moves,
            *((name, name) for name in {n: 0 for _, n in recoding.moves} if name),
        ]
        whens = [
            f"WHEN {_is_among(steps, text, [value], exact=exact)} THEN {_text(steps, name)}"
            for value, name in moves
        ]
        fault = _doubt(steps, text, [value for value, _ in moves])
        return Reading(f"CASE {' '.join(whens)} ELSE {text} END", fault)
    band, fault = _band(steps, recoding.key, text)
    targets = dict(recoding.moves)
    names = [targets.get(name, name) if name else None for name in recoding.bands]
    whens = [f"WHEN {at} THEN {_text(steps, name)}" for at, name in enumerate(names)]
    if words := [value for value, name in recoding.moves if name is None]:
        fault += f" AND NOT {_is_word(steps, text, words)}"
    return Reading(f"CASE {band} {' '.join(whens)} END", fault)


def _text(steps: Steps, value: str | None) -> str:
    return "NULL" if value is None else steps.text(value)


def _is_word(steps: Steps, text: str, words: Sequence[str]) -> str:
    # An engine lowers some letters, such as a sharp s, otherwise than Python folds them.
    spellings = {steps.text(form) for word in words for form in _unicode_forms(fold(word))}
    spellings |= {f"LOWER({steps.text(word.strip())})" for word in words if not word.isascii()}
    return f"{trimmed(text)} IN ({', '.join(sorted(spellings))})"


def _unicode_forms(word: str) -> set[str]:
    """Spell a word with its accents apart, and in full-width letters. SQL cannot undo those."""
    wide = "".join(chr(ord(char) + _TO_FULL_WIDTH) if "!" <= char <= "~" else char for char in word)
    return {word, unicodedata.normalize("NFD", word), wide}


def _is_among(steps: Steps, text: str, values: Sequence[str], *, exact: bool) -> str:
    keys = sorted({match_key(value, exact=exact) for value in values})
    words = [*keys, *({"1": "true", "0": "false"}[key] for key in keys if key in ("0", "1"))]
    exactly = f"{text} IN ({', '.join(map(steps.text, words))})"
    ways = [exactly if exact else _is_word(steps, text, [*words, *values])]
    # Engines spell the number 1 as 1, 1.0 or 1.000.
    if not exact and (numbers := [steps.text(key) for key in keys if as_number(key) is not None]):
        ways.append(f"{group_key(text)} IN ({', '.join(numbers)})")
    for value in values:
        if moment := moment_of(value):
            is_whole_day = is_day(value.strip())
            ways.append(
                times.is_on(text, value.strip()) if is_whole_day else times.is_at(text, moment)
            )
    return f"({' OR '.join(ways)})"


def _doubt(steps: Steps, text: str, listed: Sequence[str]) -> str:
    """Whether a value is a near miss of a listed one, or a time that cannot be placed."""
    words = {value.strip() for value in listed if as_number(fold(value)) is None}
    twins = {word.removesuffix(".") if word.endswith(".") else f"{word}." for word in words}
    known = {"", *map(fold, words)}
    others = [twin for twin in twins if fold(twin) not in known]
    is_near = _is_word(steps, text, others) if others else "1 = 0"
    is_unread = times.has_unread_offset(text)
    return f"({is_near} OR {is_unread})" if any(map(moment_of, words)) else is_near


def _band(steps: Steps, key: Key, text: str) -> Reading:
    cuts, word = [*map(Cut.parse, key.values)], trimmed(text)
    if cuts[0].is_day:
        value, ends = f"{text}_day", [f"'{cut.edge}'" for cut in cuts]
    else:
        value, ends = number_in(word, AMOUNT), [double(cut.edge) for cut in cuts]
    whens = [
        f"WHEN {value} {'<=' if cut.is_strict else '<'} {end} THEN {at}"
        for at, (cut, end) in enumerate(zip(cuts, ends, strict=True))
    ]
    band = f"CASE {' '.join(whens)} WHEN NOT {value} IS NULL THEN {len(cuts)} END"
    nulls = ", ".join(map(steps.text, NULL_NUMBERS))
    fault = f"{value} IS NULL AND NOT {word} IN ('', {nulls})"
    is_unread = times.has_unread_offset(text)
    return Reading(band, f"({fault} OR {is_unread})" if cuts[0].is_day else fault)

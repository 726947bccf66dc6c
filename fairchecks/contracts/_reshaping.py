"""A check's `where` and `recode` in an exported query. Each reads a value through its text."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from fairchecks._spec.reshaping import Recoding
from fairchecks._tally.bands import Cut
from fairchecks._tally.filters import Condition
from fairchecks._tally.grouping import Key
from fairchecks._util.text import as_number, fold
from fairchecks._util.values import NULL_NUMBERS, match_key
from fairchecks.contracts._steps import AMOUNT, Steps, double, number_in, trimmed

_DAY = "^[0-9][0-9][0-9][0-9]-(0[1-9]|1[0-2])-(0[1-9]|[12][0-9]|3[01])($|[^0-9])"


class Reading(NamedTuple):
    """An expression, and a condition under which the core would raise a `DataError` for the row."""

    value: str
    fault: str


def meets(steps: Steps, condition: Condition, text: str) -> Reading:
    """Return whether a row meets a condition, which is never null."""
    if condition.band is not None:
        band, fault = _band(steps, condition.key, text)
        return Reading(f"COALESCE({band}, -1) = {condition.band}", fault)
    listed = condition.key.values
    is_listed = (
        f"CASE WHEN {_is_among(steps, text, listed, exact=condition.exact)} THEN 1 ELSE 0 END"
    )
    return Reading(
        f"{is_listed} = {int(not condition.is_negated)}", _is_near_miss(steps, text, listed)
    )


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
        fault = _is_near_miss(steps, text, [value for value, _ in moves])
        return Reading(f"CASE {' '.join(whens)} ELSE {text} END", fault)
    band, fault = _band(steps, recoding.key, text)
    targets = dict(recoding.moves)
    names = [targets.get(name, name) if name else None for name in recoding.bands]
    whens = [f"WHEN {at} THEN {_text(steps, name)}" for at, name in enumerate(names)]
    if words := [value for value, name in recoding.moves if name is None]:
        fault += f" AND NOT {trimmed(text)} IN ({', '.join(steps.text(fold(w)) for w in words)})"
    return Reading(f"CASE {band} {' '.join(whens)} END", fault)


def _text(steps: Steps, value: str | None) -> str:
    return "NULL" if value is None else steps.text(value)


def _is_among(steps: Steps, text: str, values: Iterable[str], *, exact: bool) -> str:
    keys = sorted({match_key(value, exact=exact) for value in values})
    words = [*keys, *({"1": "true", "0": "false"}[key] for key in keys if key in ("0", "1"))]
    word = text if exact else trimmed(text)
    found = f"{word} IN ({', '.join(map(steps.text, words))})"
    # Engines spell the number 1 as 1, 1.0 or 1.000.
    numbers = [double(key) for key in keys if as_number(key) is not None]
    return f"({found} OR {number_in(word)} IN ({', '.join(numbers)}))" if numbers else found


def _is_near_miss(steps: Steps, text: str, listed: Sequence[str]) -> str:
    words = {fold(value) for value in listed if as_number(fold(value)) is None}
    twins = {word.removesuffix(".") if word.endswith(".") else f"{word}." for word in words} - words
    twins.discard("")
    return f"{trimmed(text)} IN ({', '.join(map(steps.text, sorted(twins)))})" if twins else "1 = 0"


def _band(steps: Steps, key: Key, text: str) -> Reading:
    cuts, word = [*map(Cut.parse, key.values)], trimmed(text)
    if cuts[0].is_day:
        value = (
            f"CASE WHEN REGEXP_LIKE({word}, {steps.text(_DAY)}) THEN SUBSTRING({word}, 1, 10) END"
        )
        ends = [f"'{cut.edge}'" for cut in cuts]
    else:
        value, ends = number_in(word, AMOUNT), [double(cut.edge) for cut in cuts]
    whens = [
        f"WHEN {value} {'<=' if cut.is_strict else '<'} {end} THEN {at}"
        for at, (cut, end) in enumerate(zip(cuts, ends, strict=True))
    ]
    band = f"CASE {' '.join(whens)} WHEN NOT {value} IS NULL THEN {len(cuts)} END"
    nulls = ", ".join(map(steps.text, NULL_NUMBERS))
    return Reading(band, f"{value} IS NULL AND NOT {word} IN ('', {nulls})")

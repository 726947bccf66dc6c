"""The first half of an exported query: from rows to cells, with each value's meaning.

An exported query cannot ask for a column's type, so every value is read through its text.

An outcome called `name` is read from the columns `name_text`, which is trimmed and in lower case,
and `name_number`.

A column `name` that may hold times gets three more: `name_day` in UTC, which is null for what is
no day, and `name_minute` and `name_second` within that day, which are null for what is no time.
"""

from __future__ import annotations

import datetime as dt
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from fairchecks._metrics.base import Confusion
from fairchecks._spec.kinds import SIGNS
from fairchecks._spec.rule import OutcomeColumn, Recoding, Rule
from fairchecks._sql_export.days import DaysStep, add_days, without_early_days
from fairchecks._sql_export.steps import (
    AMOUNT,
    Steps,
    count_if,
    double,
    group_key,
    number_in,
    stripped,
    trimmed,
    visible,
    whole,
)
from fairchecks._tally.group_by import SAFE_TO_CUT_PATTERN, Condition, Cut, Key, is_day, moment_of
from fairchecks._util.caps import EXACT_BELOW, LARGEST_NUMBER, SMALLEST_WEIGHT
from fairchecks._util.text import (
    BOOLEANS,
    NAMES,
    NULL_NUMBERS,
    NULL_OUTCOMES,
    NULL_TIME,
    NULL_WORDS,
    SHORT_BOOLEANS,
    UNDECIDED_WORDS,
    UNKNOWN_WORDS,
    as_number,
    can_be_misspelt,
    fold,
    is_typo,
    match_key,
    meaning,
    normalize,
    quote,
    quote_all,
    spaced,
)


def _is_typo_of(steps: Steps, text: str, word: str) -> str:
    """Match what one deletion, swap, insertion or replacement makes of a word, but for digits."""
    cuts = [(word[:position], word[position:]) for position in range(len(word) + 1)]
    fixed = {head + tail[1:] for head, tail in cuts} | {
        head + tail[1::-1] + tail[2:] for head, tail in cuts
    }
    typos = sorted(candidate for candidate in fixed if is_typo(word, candidate))
    ways = [f"{text} IN ({', '.join(map(steps.text, typos))})"]
    ways.append(f"REPLACE(REPLACE({text}, '_', ' '), '-', ' ') = {steps.text(spaced(word))}")
    for cut_index, (head, tail) in enumerate(cuts):
        rest = f"LEFT({text}, {cut_index}) || SUBSTRING({text}, {cut_index + 2})"
        without = sorted({word} | (set() if tail[:1].isdigit() else {head + tail[1:]}))
        is_digit = f"SUBSTRING({text}, {cut_index + 1}, 1) IN {(*'0123456789',)}"
        ways.append(f"({rest} IN ({', '.join(map(steps.text, without))}) AND NOT {is_digit})")
    return f"({' OR '.join(ways)})"


# What an outcome means. Null is missing. OTHER_NO is -1, or with `positive` a word and no number.
YES, NO, OTHER_NO, UNREADABLE = 1, 0, -1, 2

_SHORT = SHORT_BOOLEANS


def code(text: str) -> str:
    """Read text as a number, with true and yes as 1, and false and no as 0."""
    whens = (f"WHEN {text} = '{word}' THEN {digit}" for word, digit in BOOLEANS.items())
    return f"CASE {' '.join(whens)} ELSE {number_in(text)} END"


def _outcome_meaning(steps: Steps, name: str, outcome: OutcomeColumn) -> str:
    """Return a row's YES, NO, OTHER_NO, UNREADABLE or null."""
    text, number = f"{name}_text", f"{name}_number"
    otherwise, nulls = UNREADABLE, ["nan", "-nan"]
    if outcome.cutoff is None:
        listed = set(map(meaning, outcome.listed))
        nulls = [word for word in NULL_OUTCOMES if word not in listed]
    if outcome.cutoff is not None:
        cutoff = double(outcome.cutoff)
        cases = {f"{number} {SIGNS[outcome.side]} {cutoff}": YES, f"NOT {number} IS NULL": NO}
    elif outcome.negative or not outcome.positive:
        yes, no = outcome.positive or ["1"], outcome.negative or ["0"]
        cases = {_is_listed(steps, name, yes): YES, _is_listed(steps, name, no): NO}
        cases |= {} if outcome.negative else {f"{number} = -1": OTHER_NO}
    else:
        cases = {_is_listed(steps, name, outcome.positive): YES}
        if all(number.is_integer() for number in _numbers(outcome.positive)):
            cases[f"{number} <> FLOOR({number})"] = UNREADABLE
        cases[f"NOT {number} IS NULL OR {text} IN {(*_SHORT,)}"] = NO
        otherwise = OTHER_NO
    whens = " ".join(f"WHEN {condition} THEN {answer}" for condition, answer in cases.items())
    missing = f"{text} IS NULL OR {text} IN ('', {', '.join(map(steps.text, nulls))})"
    return f"CASE WHEN {missing} THEN NULL {whens} ELSE {otherwise} END"


def _outcome_faults(steps: Steps, name: str, outcome: OutcomeColumn) -> Iterator[str]:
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
        is_one = {meaning(value) for value in outcome.positive} == {"1"}
        yield f"({yes} = 0 AND {other if is_one else f'{no} + {other}'} > 0)"
        value = f"COALESCE(CAST({name}_number AS TEXT), {name}_text)"
        unlisted = f"COUNT(DISTINCT CASE WHEN {name} <= {NO} THEN {value} END)"
        yield f"({unlisted} > 1 AND {others} > 0)"
        is_undecided = f"{name} <= {NO} AND {name}_text IN {UNDECIDED_WORDS}"
        yield f"{count_if(is_undecided)} > 0"
        yield from _near_misses(steps, name, outcome.positive)


def _numbers(values: Iterable[str]) -> list[float]:
    parsed = (as_number(meaning(value) or "") for value in values)
    return sorted({float(number) for number in parsed if number is not None})


def _is_listed(steps: Steps, name: str, values: Iterable[str]) -> str:
    words = {
        word
        for value in values
        if not _numbers([value])
        for word in (normalize(value), value.strip().lower())
    }
    conditions = [f"{name}_number = {double(number)}" for number in _numbers(values)]
    conditions += [f"{name}_text = {steps.text(word)}" for word in sorted(words)]
    return " OR ".join([*conditions, *_aliases(name, values)])


def _aliases(name: str, values: Iterable[str]) -> list[str]:
    """Match t where true is listed, true where t is, and the same for f."""
    listed = set(map(meaning, values))
    return [
        f"{name}_text = '{letter}'" if digit in listed else f"{name}_number = {digit}"
        for letter, digit in _SHORT.items()
        if (digit in listed) != (letter in listed)
    ]


def _near_misses(steps: Steps, name: str, positive: Sequence[str]) -> Iterator[str]:
    text = f"{name}_text"
    is_other = f"{name} <= {NO} AND ({name}_number IS NULL OR {text} IN {(*BOOLEANS,)})"
    for value in positive:
        word = normalize(value)
        if as_number(word) is not None:
            continue
        stem = word.removesuffix(".")
        same = [spelling for spelling, digit in BOOLEANS.items() if digit == meaning(stem)]
        ends = ("", ".", " .")
        twins = (
            steps.text(spelling + end)
            for spelling in same or [stem]
            for end in ends
            if spelling + end
        )
        is_twin = f"{text} IN ({', '.join(twins)})"
        yield f"{count_if(f'{is_other} AND {is_twin}')} > 0"
        if can_be_misspelt(value, positive):
            occurs = count_if(_is_listed(steps, name, [value]))
            near = count_if(f"{is_other} AND {_is_typo_of(steps, text, word)}")
            yield f"({occurs} = 0 AND {near} > 0)"


_MINUTES_OF_A_DAY = 24 * 60
_IN_ANY_YEAR = "(0[1-9]|1[0-2])-(0[1-9]|1[0-9]|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31"
_FOURTH = "(0[48]|[2468][048]|[13579][26])"
# A day that the calendar has, since a cast of any other would stop the query.
_DAY = f"([0-9][0-9][0-9][0-9]-({_IN_ANY_YEAR})|([0-9][0-9]{_FOURTH}|{_FOURTH}00)-02-29)"
_HOUR, _MINUTE = "([01][0-9]|2[0-3])", "[0-5][0-9]"
_ZONE = f" ?(z|[-+]{_HOUR}(:?{_MINUTE})?)"
_TIME = f"{_DAY}[t ]{_HOUR}:{_MINUTE}(:{_MINUTE}([.,][0-9]+)?)?({_ZONE})?"
_SAFE_TO_CUT = SAFE_TO_CUT_PATTERN.replace("(?:", "(")  # Snowflake has only plain groups
_PARTS = ("day", "minute", "second")


def columns_of(name: str) -> list[str]:
    """Name the columns that `_add_times` gives to a column."""
    return [f"{name}_{part}" for part in _PARTS]


def _add_times(steps: Steps, step: str, names: Sequence[str]) -> str:
    """Add the steps that read some columns of a step as times."""
    for title, make in (("words", _word), ("clocks", _clock), ("local", _local), ("times", _utc)):
        columns = ", ".join(column for name in names for column in make(name))
        step = steps.add(title, f"SELECT *, {columns} FROM {step}") if names else step
    return step


def _word(name: str) -> list[str]:
    return [f"{trimmed(name)} AS {name}_word"]


def _clock(name: str) -> list[str]:
    """Cut out the day, and the digits that follow it, each only where it can be cast."""
    word = f"{name}_word"
    is_day = f"REGEXP_LIKE({word}, '^{_DAY}([^0-9].*)?$') AND NOT {word} LIKE '0000%'"
    digits = f"REPLACE(REPLACE(SUBSTRING({word}, 12), ':', ''), ',', '.')"
    return [
        f"CASE WHEN {is_day} THEN SUBSTRING({word}, 1, 10) END AS {name}_date",
        f"CASE WHEN REGEXP_LIKE({word}, '^{_TIME}$') THEN {digits} END AS {name}_clock",
    ]


def _local(name: str) -> list[str]:
    """Count the minutes from the written day's start in UTC, and read the seconds."""
    clock = f"{name}_clock"
    offset = (
        f"CASE WHEN REGEXP_LIKE({clock}, '^.*[-+][0-9][0-9]$') THEN RIGHT({clock}, 2) || '00' "
        f"WHEN REGEXP_LIKE({clock}, '^.*[-+][0-9]+$') THEN RIGHT({clock}, 4) ELSE '0000' END"
    )
    sign = f"CASE WHEN {clock} LIKE '%-%' THEN -1 ELSE 1 END"
    seconds = f"'0' || REGEXP_REPLACE(SUBSTRING({clock}, 5), '[-+ z].*$', '')"
    return [
        f"{_minutes(clock)} - ({sign}) * {_minutes(offset)} AS {name}_minutes",
        f"CAST({seconds} AS DOUBLE) AS {name}_second",
    ]


def _minutes(digits: str) -> str:
    hours, minutes = (f"CAST(SUBSTRING({digits}, {start}, 2) AS INT)" for start in (1, 3))
    return f"({hours} * 60 + {minutes})"


def _utc(name: str) -> list[str]:
    minutes, date = f"{name}_minutes", f"{name}_date"
    before, after = (
        f"CAST(CAST(CAST({date} AS DATE) {sign} INTERVAL '1' DAY AS DATE) AS TEXT)" for sign in "-+"
    )
    return [
        f"CASE WHEN {minutes} < 0 THEN {before} WHEN {minutes} >= {_MINUTES_OF_A_DAY} "
        f"THEN {after} ELSE {date} END AS {name}_day",
        f"({minutes} + {_MINUTES_OF_A_DAY}) % {_MINUTES_OF_A_DAY} AS {name}_minute",
    ]


def is_on(name: str, day: str) -> str:
    """Whether a value is a time on a day."""
    has_hour = f"REGEXP_LIKE({trimmed(name)}, '^..........[t ][0-9][0-9]:.*$')"
    return f"({name}_day = '{day}' AND {has_hour})"


def _is_at(name: str, moment: dt.datetime) -> str:
    """Whether a value is a time in UTC. A plain day is its midnight."""
    is_plain = f"CASE WHEN {trimmed(name)} = {name}_day THEN 0 END"
    return (
        f"({name}_day = '{moment.date()}' "
        f"AND COALESCE({name}_minute, {is_plain}) = {moment.hour * 60 + moment.minute} "
        f"AND COALESCE({name}_second, 0) = {double(f'{moment:%S.%f}')})"
    )


def _has_unread_offset(name: str) -> str:
    """Whether a value may have a zone in a rare form, so that its day in UTC is not known."""
    is_safe = f"REGEXP_LIKE({trimmed(name)}, '{_SAFE_TO_CUT}')"
    return f"({name}_day IS NOT NULL AND {name}_minute IS NULL AND NOT {is_safe})"


_TO_FULL_WIDTH = 0xFEE0


class CheckedValue(NamedTuple):
    """An expression, and a condition under which the core would raise a `DataError` for the row."""

    value: str
    fault: str


def reads_times(rule: Rule, keys: Sequence[str]) -> list[str]:
    """Name the columns of groups and of filters that a check may read as days or times."""
    values = {f"w{index}": condition.key.values for index, condition in enumerate(rule.where)}
    for key, column in zip(keys, rule.by, strict=True):
        recoding = rule.recoding(column)
        values[key] = (
            recoding.key.values if recoding.bands else tuple(value for value, _ in recoding.moves)
        )
    return [name for name in values if any(moment_of(value.lstrip(">=")) for value in values[name])]


def meets(steps: Steps, condition: Condition, text: str) -> CheckedValue:
    """Return whether a row meets a condition, which is never null."""
    if condition.band is not None:
        band, fault = _band(steps, condition.key, text)
        return CheckedValue(f"COALESCE({band}, -1) = {condition.band}", fault)
    listed = condition.key.values
    is_listed = (
        f"CASE WHEN {_is_among(steps, text, listed, exact=condition.exact)} THEN 1 ELSE 0 END"
    )
    return CheckedValue(
        f"{is_listed} = {int(not condition.is_negated)}", _doubt(steps, text, listed)
    )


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
            is_near = _is_typo_of(steps, trimmed(text), fold(value))
        else:
            continue
        occurs = count_if(_is_among(steps, text, [value], exact=exact))
        yield f"({occurs} = 0 AND {count_if(f'{is_other} AND {is_near}')} > 0)"


def group(steps: Steps, recoding: Recoding, text: str, *, exact: bool) -> CheckedValue:
    """Return the text of a row's group."""
    if not recoding.bands:
        moves = [
            *recoding.moves,
            *((name, name) for name in {target: 0 for _, target in recoding.moves} if name),
        ]
        whens = [
            f"WHEN {_is_among(steps, text, [value], exact=exact)} THEN {_text(steps, name)}"
            for value, name in moves
        ]
        fault = _doubt(steps, text, [value for value, _ in moves])
        return CheckedValue(f"CASE {' '.join(whens)} ELSE {text} END", fault)
    band, fault = _band(steps, recoding.key, text)
    targets = dict(recoding.moves)
    names = [targets.get(name, name) if name else None for name in recoding.bands]
    whens = [f"WHEN {index} THEN {_text(steps, name)}" for index, name in enumerate(names)]
    if words := [value for value, name in recoding.moves if name is None]:
        fault += f" AND NOT {_is_word(steps, text, words)}"
    return CheckedValue(f"CASE {band} {' '.join(whens)} END", fault)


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
            ways.append(is_on(text, value.strip()) if is_whole_day else _is_at(text, moment))
    return f"({' OR '.join(ways)})"


def _doubt(steps: Steps, text: str, listed: Sequence[str]) -> str:
    """Whether a value is a near miss of a listed one, or a time that cannot be placed."""
    words = {value.strip() for value in listed if as_number(fold(value)) is None}
    twins = {word.removesuffix(".") if word.endswith(".") else f"{word}." for word in words}
    known = {"", *map(fold, words)}
    others = [twin for twin in twins if fold(twin) not in known]
    is_near = _is_word(steps, text, others) if others else "1 = 0"
    is_unread = _has_unread_offset(text)
    return f"({is_near} OR {is_unread})" if any(map(moment_of, words)) else is_near


def _band(steps: Steps, key: Key, text: str) -> CheckedValue:
    cuts, word = [*map(Cut.parse, key.values)], trimmed(text)
    if cuts[0].is_day:
        value, ends = f"{text}_day", [f"'{cut.edge}'" for cut in cuts]
    else:
        value, ends = number_in(word, AMOUNT), [double(cut.edge) for cut in cuts]
    whens = [
        f"WHEN {value} {'<=' if cut.is_strict else '<'} {end} THEN {index}"
        for index, (cut, end) in enumerate(zip(cuts, ends, strict=True))
    ]
    band = f"CASE {' '.join(whens)} WHEN NOT {value} IS NULL THEN {len(cuts)} END"
    nulls = ", ".join(map(steps.text, NULL_NUMBERS))
    fault = f"{value} IS NULL AND NOT {word} IN ('', {nulls})"
    is_unread = _has_unread_offset(text)
    return CheckedValue(band, f"({fault} OR {is_unread})" if cuts[0].is_day else fault)


class CellsStep(NamedTuple):
    """A step with a row for each group and pair of outcomes.

    Attributes:
        step: Its name. It has the columns `keys`, `label`, `decision`, `people` and `total_weight`,
            which is the people or their weight. An outcome that the check does not use is NO.
        keys: The columns of the group's values, which are null where missing.
        faults: Why the core would raise a `DataError`, each with an aggregate condition on the
            step.
        texts: The step of all rows, with their `keys` and each filter's `w0`, `w1` and so on.
        days: The window, if the check has a `time`. The cells then have an `age` too, and with
            weights a `squared_weight`.
    """

    step: str
    keys: list[str]
    faults: list[tuple[str, str]]
    texts: str
    days: DaysStep | None


def add_cells(steps: Steps, rule: Rule) -> CellsStep:
    """Add the steps that read the table."""
    keys = [f"g{index}" for index in range(len(rule.by))]
    outcomes = {"label": rule.label, "decision": rule.decision}
    read = {name: outcome.column for name, outcome in outcomes.items() if outcome}
    read |= {
        name: column for name, column in (("count", rule.count), ("weight", rule.weight)) if column
    }
    step, days = _add_texts(steps, rule, keys, read)
    texts, dated = step, ["age"] if days else []
    is_reshaped = bool(rule.where or rule.recode)
    if is_reshaped:
        step = _add_reshaped(steps, rule, step, keys, [*(f"{name}_text" for name in read), *dated])

    numbers = []
    for name in read:
        outcome = outcomes.get(name)
        is_coded = outcome is not None and outcome.cutoff is None
        number = code(f"{name}_text") if is_coded else number_in(f"{name}_text", AMOUNT)
        numbers.append(f"{number} AS {name}_number")
    step = steps.add("numbers", f"SELECT *, {', '.join(numbers)} FROM {step}")

    meant = [
        f"CASE WHEN NOT ({_is_missing(steps, rule, key, column)}) THEN {key} END AS {key}"
        for key, column in zip(keys, rule.by, strict=True)
    ]
    meant += [
        f"{_outcome_meaning(steps, name, outcome) if outcome else NO} AS {name}"
        for name, outcome in outcomes.items()
    ]
    # Words stay apart in the cells, which are few, so that their spellings can be checked there.
    words = [name for name, outcome in outcomes.items() if outcome and outcome.listed]
    meant += [f"{name}_{form}" for name in words for form in ("text", "number")]
    people = _COUNT if rule.count else "1"
    meant.append(f"{f'CASE WHEN unfit = 0 THEN {people} END' if is_reshaped else people} AS n")
    meant += [f"{_WEIGHT} AS w"] if rule.weight else []
    step = steps.add("rows", f"SELECT {', '.join([*meant, *dated])} FROM {step}")

    spellings = (f"{name}_text, {name}_number" for name in words)
    grouped = ", ".join([*keys, *outcomes, *spellings, *dated])
    total_weight = "SUM(CAST(n AS DOUBLE) * w)" if rule.weight else whole("SUM(n)")
    sums = [f"{whole('SUM(n)')} AS people", f"{total_weight} AS total_weight"]
    if rule.weight and days:
        # PostgreSQL raises where a square is too small for a float.
        square = f"CASE WHEN w >= {double(SMALLEST_WEIGHT)} THEN CAST(n AS DOUBLE) * w * w END"
        sums.append(f"COALESCE(SUM({square}), 0) AS squared_weight")
    bad = count_if("n IS NULL OR w IS NULL" if rule.weight else "n IS NULL")
    # A row that stands for nobody makes no group, and its values are not read.
    where = "WHERE n IS NULL OR n > 0" + (" OR w IS NULL" if rule.weight else "")
    step = steps.add(
        "cells",
        f"SELECT {grouped}, {', '.join(sums)}, {bad} AS bad_amounts "
        f"FROM {step} {where if rule.count else ''} GROUP BY {grouped}",
    )
    return CellsStep(step, keys, list(_faults(steps, rule, keys, outcomes)), texts, days)


def _add_texts(
    steps: Steps, rule: Rule, keys: list[str], read: dict[str, str]
) -> tuple[str, DaysStep | None]:
    """Add the text of each column that is read, in the rows of the check's window."""
    times = [*reads_times(rule, keys), *(["moment"] if rule.time else [])]

    def text(name: str, column: str) -> str:
        spell = steps.time_text if name in times else steps.column_text
        return visible(steps, spell(column))

    spelt = [f"{text(key, column)} AS {key}" for key, column in zip(keys, rule.by, strict=True)]
    spelt += [f"{trimmed(text(name, column))} AS {name}_text" for name, column in read.items()]
    others = {f"w{index}": condition.key.column for index, condition in enumerate(rule.where)}
    others |= {"moment": rule.time} if rule.time else {}
    spelt += [f"{text(name, column)} AS {name}" for name, column in others.items()]
    step = steps.add("texts", f"SELECT {', '.join(spelt)} FROM {steps.table()}")
    step = _add_times(steps, without_early_days(steps, rule, step), times)
    if not rule.time:
        return step, None
    days = add_days(steps, rule, step, _has_unread_offset("moment"))
    return days.rows, days


def is_known(steps: Steps, key: str) -> str:
    """Whether a group's value is neither missing nor a word for unknown. This is never null."""
    words = ", ".join(map(steps.text, UNKNOWN_WORDS))
    return f"(NOT {key} IS NULL AND NOT {trimmed(key)} IN ({words}))"


def is_in_cell(cell: Confusion) -> str:
    """Whether a cell's outcomes are those of one cell of the confusion matrix."""
    label, decision = (f"= {YES}" if bit else f"<= {NO}" for bit in divmod(cell, 2))
    return f"label {label} AND decision {decision}"


def is_needed(rule: Rule) -> str:
    """Whether the metrics need a cell. One with no decision might have been needed."""
    decided = {None: "1 = 1", 1: f"decision = {YES}", 0: f"decision <= {NO}"}[rule.needed_decision]
    return f"(decision IS NULL OR {decided})"


def _add_reshaped(steps: Steps, rule: Rule, step: str, keys: list[str], others: list[str]) -> str:
    """Add the rows that count, with their groups. One that is `unfit` stays, to be found."""
    tests = [meets(steps, condition, f"w{index}") for index, condition in enumerate(rule.where)]
    groups = {
        key: group(steps, rule.recode[column], key, exact=rule.exact_groups)
        for key, column in zip(keys, rule.by, strict=True)
        if column in rule.recode
    }
    faults = " OR ".join(f"({checked.fault})" for checked in (*tests, *groups.values()))
    columns = [f"{groups[key].value} AS {key}" if key in groups else key for key in keys]
    columns += [*others, f"CASE WHEN {faults} THEN 1 ELSE 0 END AS unfit"]
    kept = [" AND ".join(test.value for test in tests), *(test.fault for test in tests)]
    where = f"WHERE {' OR '.join(f'({clause})' for clause in kept)}" if tests else ""
    return steps.add("reshaped", f"SELECT {', '.join(columns)} FROM {step} {where}")


_COUNT = (
    f"CASE WHEN count_number >= 0 AND count_number < {EXACT_BELOW} "
    f"AND count_number = FLOOR(count_number) THEN {whole('count_number')} END"
)
_WEIGHT = f"CASE WHEN weight_number BETWEEN 0 AND {double(LARGEST_NUMBER)} THEN weight_number END"


def _is_missing(steps: Steps, rule: Rule, key: str, column: str) -> str:
    named = {normalize(value) for name, value in rule.named_values if name == column}
    words = ", ".join(steps.text(word) for word in NULL_WORDS if word not in named)
    is_word = f"{trimmed(key)} IN ('', {words}) AND NOT {stripped(key)} IN {NAMES}"
    is_time = f"{stripped(key)} = '{NULL_TIME}'"
    return is_word if NULL_TIME.lower() in named else f"({is_word}) OR {is_time}"


def _faults(
    steps: Steps, rule: Rule, keys: list[str], outcomes: dict[str, OutcomeColumn | None]
) -> Iterator[tuple[str, str]]:
    def somewhere(condition: str) -> str:
        return f"{count_if(condition)} > 0"

    read = [
        rule.count,
        rule.weight,
        *(condition.key.column for condition in rule.where),
        *rule.recode,
    ]
    if columns := list(dict.fromkeys(filter(None, read))):
        yield (
            f"The column {quote_all(columns, last='or')} holds a value that the check cannot use.",
            somewhere("bad_amounts > 0"),
        )
    if rule.count:
        yield (
            f"The count column {quote(rule.count)} adds up to too many people to count exactly.",
            f"SUM(people) >= {EXACT_BELOW}",
        )
    if rule.weight:
        yield (
            f"The weights in {quote(rule.weight)} are too small to compute with.",
            somewhere(f"total_weight > 0 AND total_weight < {double(SMALLEST_WEIGHT)}"),
        )
    if rule.time and rule.missing_values == "error":
        yield (
            f"The time column {quote(rule.time)} is null or blank in some rows.",
            somewhere(f"age IS NULL AND {is_needed(rule)}"),
        )
    for name, outcome in outcomes.items():
        if outcome is None:
            continue
        subject = f"The {outcome.role} column {quote(outcome.column)}"
        yield (
            f"{subject} holds a value that cannot be read, or does not fit the values named.",
            " OR ".join(_outcome_faults(steps, name, outcome)),
        )
        may_be_overdue = name == "label" and rule.label_delay_days is not None
        if rule.missing_values == "error" and not may_be_overdue:
            is_missing = f"{name} IS NULL AND {is_needed(rule)}"
            yield f"{subject} is null, NaN or blank in some rows.", somewhere(is_missing)
    if rule.missing_group == "error":
        yield (
            f"Some people have a null, NaN or blank {quote_all(rule.by, last='or')}.",
            somewhere(" OR ".join(f"{key} IS NULL" for key in keys)),
        )

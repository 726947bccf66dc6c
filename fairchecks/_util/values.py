"""What the text of a value means: a missing value, a yes or no, or another spelling of a group.

File readers, the evaluation and exported SQL all take their words from here.
"""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import NamedTuple

from fairchecks._util.text import as_number, fold, plain_text

# What programs write for a null, in lower case. These are missing in any column.
NULL_WORDS = (
    *("nan", "-nan", "null", "\\n", "#n/a", "<na>", "(null)", "[null]", "<null>", "<nil>"),
    *("(blank)", "#na", "#nv", "#field!", "#error!"),
    *("#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!", "#spill!", "#calc!"),
    "__hive_default_partition__",
)
# NA and NAT can name a group, such as North America. They are no decision or label.
NULL_OUTCOMES = (*NULL_WORDS, "na", "n/a", "nat")
# None and a dash can be decisions. They are no numbers.
NULL_NUMBERS = (
    *NULL_OUTCOMES,
    *("n.a.", "none", "nil", "missing", "-", "--", "\u2013", "\u2014", ".", "?"),
)
# These spellings of nan are names, which no program writes for a null. NaT is the reverse.
NAMES, NULL_TIME = ("Nan", "NAN"), "NaT"
# What people write for a group that is not known. Such a group is shown and compared, but a table
# needs two others.
UNKNOWN_WORDS = (
    *("unknown", "declined", "decline to self-identify", "prefer not to say", "not specified"),
    *("undisclosed", "not available", "missing", "n/a", "n.a.", "?", "-", "--"),
    *("not provided", "not reported", "not stated", "not known", "not collected", "(not set)"),
    *("unspecified", "unk", "refused", "declined to state", "prefer not to answer", "no answer"),
)
# Such a value is no outcome, so it is never taken for the negative one unless the suite lists it.
UNDECIDED_WORDS = ("error", "pending", "timeout", "unknown")

BOOLEANS = {"true": "1", "yes": "1", "false": "0", "no": "0"}
# PostgreSQL's booleans. In a column that holds anything else, they are letters.
SHORT_BOOLEANS = {"t": "1", "f": "0"}
# What a label may hold where it is read as a number, as for a mean error.
ANSWERS = BOOLEANS | SHORT_BOOLEANS

# A byte order mark, also as cp1252 reads it, and the marks that have no width.
INVISIBLE = ("\ufeff", "\xef\xbb\xbf", "\u200b", "\u2060", "\u200e", "\u200f")
_INVISIBLE = re.compile("|".join(INVISIBLE))
_ZERO_DECIMALS = re.compile(r"(0|-?[1-9][0-9]*)\.0+")
# A shorter word is too often one letter from another that means something else.
LEAST_MISSPELT_LETTERS = 4
# A text that fewer people hold may be someone's own, so it is counted and never quoted.
LEAST_QUOTED_PEOPLE = 3
_SHORT_CODE = re.compile(r"-?[0-9]{1,2}")
_MIDNIGHT = re.compile(r"[t ]00:00(:00)?$")
_DECIMAL_COMMA = re.compile(r",(?=[0-9]{1,2}$)")


def visible(text: str) -> str:
    """Remove the marks that files leave in a value, and that nobody can see."""
    return text if text.isascii() else _INVISIBLE.sub("", text)


def normalize(text: str) -> str:
    """Remove the differences of letter case, outer spaces, Unicode form and invisible marks."""
    return fold(visible(text))


def is_null_word(text: str) -> bool:
    """Whether a group's value is what some program writes for a null."""
    word = visible(text).strip()
    return word == NULL_TIME or (word.lower() in NULL_WORDS and word not in NAMES)


def is_unknown_word(text: str) -> bool:
    """Whether a group's name says that the group is not known."""
    return normalize(text) in UNKNOWN_WORDS


def group_key(text: str, *, exact: bool) -> str:
    """Return what all spellings of one group have in common."""
    if exact:
        return visible(text)
    word = normalize(text)
    return match[1] if word.endswith("0") and (match := _ZERO_DECIMALS.fullmatch(word)) else word


def match_key(text: str, *, exact: bool = False) -> str:
    """Return what a value has in common with each way in which a suite may name it."""
    key = group_key(text, exact=exact)
    return {"true": "1", "false": "0"}.get(key, key)  # as SQLite stores booleans


def likeness_key(text: str) -> str:
    """Return what a group has in common with others that are probably its other spellings.

    Those stay apart, since `1.1` and `1.10` may be two versions, but they do not make two groups.
    """
    word = _MIDNIGHT.sub("", normalize(text)).removesuffix(".")
    if (number := as_number(_DECIMAL_COMMA.sub(".", word))) is not None:
        return str(plain_text(number))
    return spaced(ANSWERS.get(word, word))


def may_quote(text: str, people: float) -> bool:
    """Whether a value of a label, a prediction or a filtered column may appear in a message."""
    word = meaning(text) or "0"
    is_code = word in SHORT_BOOLEANS or _SHORT_CODE.fullmatch(word) is not None
    return is_code or people >= LEAST_QUOTED_PEOPLE


def meaning(value: str | None) -> str | None:
    """Return one form for outcomes that mean the same, such as TRUE, yes, 1 and 1.0."""
    word = normalize(value or "")
    if word in ("", "nan"):
        return None
    number = as_number(word)
    return BOOLEANS.get(word, word) if number is None else plain_text(number)


class NearMiss(NamedTuple):
    """A value that a suite lists, and one of the table that is probably meant by it."""

    listed: str
    found: str
    is_typo: bool = False


def near_miss(listed: Iterable[str], found: Iterable[str]) -> NearMiss | None:
    """Find a listed word and an unlisted one that are probably meant to be the same.

    They differ only by a full stop at the end. Or else the listed one never occurs, and is a typo:
    one edit or one swap of neighbours from the other, with the same digits.
    """
    wanted = {meaning(value): value for value in listed}
    held = {meaning(value): value for value in found}
    others = [value for key, value in held.items() if key not in wanted and _is_word(value)]
    words = {key: value for key, value in wanted.items() if _is_word(value)}
    stems = {_without_stop(value): value for value in words.values()}
    for other in others:
        if (value := stems.get(_without_stop(other))) is not None:
            return NearMiss(value, other)
    for value in (value for key, value in words.items() if key not in held):
        for other in others if can_be_misspelt(value, wanted.values()) else ():
            if is_typo(value, other):
                return NearMiss(value, other, is_typo=True)
    return None


def respelt_number(listed: Iterable[str], found: Iterable[str], *, exact: bool) -> NearMiss | None:
    """Find a listed number that occurs only in another spelling, as `1.10` does in `1.1`."""
    wanted = {match_key(value, exact=exact): value for value in listed}
    held = {match_key(value, exact=exact): value for value in found}
    others = {as_number(normalize(value)): value for k, value in held.items() if k not in wanted}
    for value in (value for key, value in wanted.items() if key not in held):
        if (number := as_number(normalize(value))) is not None and number in others:
            return NearMiss(value, others[number])
    return None


def is_typo(listed: str, found: str) -> bool:
    """Whether two values are one letter, or their separators, apart. Digits make two codes."""
    one, other = normalize(listed), normalize(found)
    digits, other_digits = ([char for char in each if char.isdigit()] for each in (one, other))
    return digits == other_digits and (_is_one_edit(one, other) or spaced(one) == spaced(other))


def can_be_misspelt(value: str, listed: Iterable[str]) -> bool:
    """Whether a value that is like a listed one is a near miss.

    That is not so for a short word, or where the list itself shows that one letter matters, as
    `Grade A` and `Grade B` do.
    """
    word = normalize(value)
    is_code = any(normalize(other) != word and is_typo(value, other) for other in listed)
    return not is_code and sum(map(str.isalpha, word)) >= LEAST_MISSPELT_LETTERS


def spaced(text: str) -> str:
    """Part the words of a text by spaces, and not by `_` or `-`."""
    return text.replace("_", " ").replace("-", " ")


def _is_word(value: str) -> bool:
    return bool(value) and as_number(normalize(value)) is None


def _without_stop(value: str) -> str | None:
    return meaning(normalize(value).removesuffix("."))


def _is_one_edit(one: str, other: str) -> bool:
    if abs(len(one) - len(other)) > 1:
        return False
    differs = (at for at, (a, b) in enumerate(zip(one, other, strict=False)) if a != b)
    at = next(differs, min(len(one), len(other)))
    one, other = one[at:], other[at:]
    is_swap = one[:2] == other[1::-1] and one[2:] == other[2:]
    return is_swap or one[1:] in (other[1:], other) or one == other[1:]

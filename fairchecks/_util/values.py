"""What the text of a value means: a missing value, a yes or no, or another spelling of a group.

File readers, the evaluation and exported SQL all take their words from here.
"""

from __future__ import annotations

import re
from collections.abc import Iterable

from fairchecks._util.text import as_number, fold, plain_text

# What programs write for a null, in lower case. These are missing in any column.
NULL_WORDS = (
    *("nan", "-nan", "null", "\\n", "#n/a", "<na>", "(null)", "[null]", "<null>", "<nil>"),
    *("(blank)", "#nv", "#field!", "#error!"),
    *("#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!", "#spill!", "#calc!"),
    "__hive_default_partition__",
)
# NA can name a group, such as North America. It is no decision or label.
NULL_OUTCOMES = (*NULL_WORDS, "na", "n/a")
# None and a dash can be decisions. They are no numbers.
NULL_NUMBERS = (
    *NULL_OUTCOMES,
    *("nat", "n.a.", "none", "nil", "missing", "-", "--", "\u2013", "\u2014", ".", "?"),
)
# These spellings of nan are names, which no program writes for a null. NaT is the reverse.
NAMES, NULL_TIME = ("Nan", "NAN"), "NaT"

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


def group_key(text: str, *, exact: bool) -> str:
    """Return what all spellings of one group have in common."""
    if exact:
        return visible(text)
    word = normalize(text)
    return match[1] if word.endswith("0") and (match := _ZERO_DECIMALS.fullmatch(word)) else word


def match_key(text: str, *, exact: bool = False) -> str:
    """Return what a value has in common with each way in which a suite may name it."""
    key = group_key(text, exact=exact)
    if (number := as_number(key)) is not None:
        return str(plain_text(number))
    return {"true": "1", "false": "0"}.get(key, key)  # as SQLite stores booleans


def meaning(value: str | None) -> str | None:
    """Return one form for outcomes that mean the same, such as TRUE, yes, 1 and 1.0."""
    word = normalize(value or "")
    if word in ("", "nan"):
        return None
    number = as_number(word)
    return BOOLEANS.get(word, word) if number is None else plain_text(number)


def near_miss(listed: Iterable[str], found: Iterable[str]) -> tuple[str, str, bool] | None:
    """Find a listed value and an unlisted one that are probably meant to be the same.

    They differ only by a full stop at the end. Or else the listed one never occurs, and is one
    edit or one swap of neighbours from the other: then the third item, `is_typo`, is true.
    """
    wanted = {meaning(value): value for value in listed}
    held = {meaning(value): value for value in found}
    others = [value for key, value in held.items() if key not in wanted and _is_word(value)]
    words = {key: value for key, value in wanted.items() if _is_word(value)}
    stems = {_without_stop(value): value for value in words.values()}
    for other in others:
        if (value := stems.get(_without_stop(other))) is not None:
            return value, other, False
    for value in (value for key, value in words.items() if key not in held):
        if can_be_misspelt(value):
            for other in others:
                if _is_one_edit(normalize(value), normalize(other)):
                    return value, other, True
    return None


def resembles(listed: Iterable[str], value: str) -> bool:
    """Whether a value could be the near miss of a listed one."""
    return near_miss(listed, [value]) is not None


def can_be_misspelt(value: str) -> bool:
    """Whether a listed value is long enough for a similar one to be a near miss."""
    return sum(map(str.isalpha, normalize(value))) >= LEAST_MISSPELT_LETTERS


def _is_word(value: str) -> bool:
    return as_number(normalize(value)) is None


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

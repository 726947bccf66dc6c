"""Users' values as text: how to show them safely, and what their spelling means.

File readers, the evaluation and exported SQL all take their words from here.
"""

from __future__ import annotations

import datetime as dt
import difflib
import math
import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from decimal import Decimal
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

# A leading zero marks a code, not a number: 01 is not 1.
_NUMBER = re.compile(r"[-+]?((0|[1-9][0-9]*)(\.[0-9]*)?|\.[0-9]+)([eE][-+]?[0-9]{1,3})?")
# GitHub Actions looks for two colons at the start of a line. It, Azure Pipelines and TeamCity also
# look for their own marks anywhere. Each match ends in the character to escape.
MARK_OF_CI = r"#(?=#(?:vso|teamcity)?\[)"
_COMMAND = re.compile(rf"(?m)^(?:[^\S\n]|\x1b\[[0-9;]*m)*:(?=:)|{MARK_OF_CI}")
_LONGEST_SHOWN = 80
_MONTHS = "january february march april may june july august september october november december"
# Each month's number, by its English name and the usual short forms of that.
MONTHS = {
    name[:size]: number for number, name in enumerate(_MONTHS.split(), 1) for size in (3, 4, None)
}


def plain_text(value: object) -> str | None:
    """Format a value the same way whichever library held it. Null and NaN give None."""
    match value:
        case None:
            return None
        case str():  # a surrogate, which stands for a byte that was not decoded, has no UTF-8
            return value if value.isascii() else value.encode(errors="backslashreplace").decode()
        case bool():
            return "true" if value else "false"
        case float() if not math.isfinite(value):
            return None if math.isnan(value) else repr(value)
        case float():
            return plain_text(Decimal(repr(float(value))))
        case Decimal():
            if value.is_nan():
                return None
            text = format(value, "f")
            text = text.rstrip("0").removesuffix(".") if "." in text else text
            return "0" if text == "-0" else text
        case dt.datetime():
            # pandas has no date type: its dates arrive as midnights.
            if value.tzinfo is None and value.time() == dt.time():
                return value.date().isoformat()
            return (value.astimezone(dt.UTC) if value.tzinfo else value).isoformat()
        case dt.timedelta():
            return plain_text(value.total_seconds())
        case bytes():
            return value.decode("utf-8", "backslashreplace")
        case _:
            return str(value)


def plain_texts(values: object) -> tuple[str, ...]:
    """Format the value, or the tuple of values, that an option holds."""
    return tuple(
        str(plain_text(value)) for value in (values if isinstance(values, tuple) else [values])
    )


def fold(text: str) -> str:
    """Remove the differences of letter case, outer spaces and Unicode form."""
    if text.isascii():
        return text.strip().lower()
    return unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", text).casefold()).strip()


def as_number(text: str) -> Decimal | None:
    """Read text that spells a plain decimal number."""
    return Decimal(text) if _NUMBER.fullmatch(text) else None


def printable(text: str) -> str:
    """Escape whatever a terminal or a log would act on in place of showing it."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def inert(text: str) -> str:
    """Escape what a CI server would take for a command in a log, such as ::error:: or ##vso[."""
    return _COMMAND.sub(lambda match: f"{match[0][:-1]}\\x{ord(match[0][-1]):02x}", text)


def inert_markup(markup: str) -> str:
    """Do the same in XML or HTML, whose readers still get the text as it was."""
    return _COMMAND.sub(lambda match: f"{match[0][:-1]}&#{ord(match[0][-1])};", markup)


def shorten(text: str, width: int = _LONGEST_SHOWN) -> str:
    """Cut the middle out of a long text, since names tend to differ at either end."""
    if len(text) <= width:
        return text
    tail = (width - 1) // 3
    return f"{text[: width - 1 - tail]}…{text[-tail:]}"


def quote(value: object) -> str:
    """Show a user's value inside a sentence."""
    if isinstance(value, str):
        return f"'{shorten(printable(value))}'"
    return shorten(printable(repr(value)))


def series(items: Sequence[str], *, last: str = "and", most: int = 8) -> str:
    """Join items as a sentence would, cutting a long list short."""
    if len(items) > most:
        return f"{', '.join(items[:most])} {last} {len(items) - most:,} more"
    if len(items) < 2:
        return "".join(items)
    return f"{', '.join(items[:-1])} {last} {items[-1]}"


def quote_all(values: Iterable[object], *, last: str = "and", most: int = 8) -> str:
    """Show several of a user's values inside a sentence."""
    return series([quote(value) for value in values], last=last, most=most)


def counted(number: float, one: str, many: str | None = None) -> str:
    """Put a number before the right form of its noun."""
    return f"{number:,.0f} {one if number == 1 else many or one + 's'}"


def headcount(number: float) -> str:
    """Say how many people."""
    return counted(number, "person", "people")


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    """Suggest the nearest choice as a sentence with a space before it, or return nothing."""
    by_fold = {fold(choice): choice for choice in choices}
    near = difflib.get_close_matches(fold(word[:200]), by_fold, n=1, cutoff=0.7)
    return f" Did you mean {quote(by_fold[near[0]])}?" if near else ""


_UNICODE = ("utf-8", "utf-8-sig", "utf-16", "utf-32")


def find_encoding(data: bytes | bytearray, otherwise: str = "utf-8") -> str:
    """Return the name of the encoding that fits best: one of Unicode's, or else `otherwise`."""
    if data.isascii():  # chardet takes a tenth of a second to load
        return "utf-8"
    import chardet

    detected = chardet.detect(
        data,
        include_encodings={*_UNICODE, otherwise},
        max_bytes=len(data),
        no_match_encoding=otherwise,
    )
    return detected["encoding"] or otherwise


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
_LEAST_MISSPELT_LETTERS = 4
# A text that fewer people hold may be someone's own, so it is counted and never quoted.
LEAST_QUOTED_PEOPLE = 3
# Each check and each day of a window asks about the same few values.
_REMEMBERED = 256
_SHORT_CODE = re.compile(r"-?[0-9]{1,2}")
_MIDNIGHT = re.compile(r"[t ]00:00(:00)?$")
_NO_DIGIT = re.compile(r"\D+")
_DECIMAL_COMMA = re.compile(r",(?=[0-9]{1,2}$)")


def visible(text: str) -> str:
    """Remove the marks that files leave in a value, and that nobody can see."""
    return text if text.isascii() else _INVISIBLE.sub("", text)


def normalize(text: str) -> str:
    """Remove the differences of letter case, outer spaces, Unicode form and invisible marks."""
    return text.strip().lower() if text.isascii() else fold(visible(text))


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


@lru_cache(_REMEMBERED)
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


@lru_cache(_REMEMBERED)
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


class ListedWords:
    """The words that a suite lists, with an index that makes a long list quick to search."""

    def __init__(self, listed: Iterable[str]) -> None:
        self._by_meaning = {meaning(value): value for value in listed}
        words = [value for value in self._by_meaning.values() if _is_word(value)]
        self._by_stem = {_without_stop(word): word for word in words}
        self._digits = {digits_of(normalize(value)) for value in self._by_meaning.values()}

    @cached_property
    def _by_variant(self) -> dict[str, list[str]]:
        by_variant: dict[str, list[str]] = {}
        for value in self._by_meaning.values():
            for variant in _variants(normalize(value)):
                by_variant.setdefault(variant, []).append(value)
        return by_variant

    def _can_be_misspelt(self, value: str) -> bool:
        return _is_word(value) and can_be_misspelt(value, self.typos_of(value))

    def typos_of(self, text: str) -> list[str]:
        """Return the listed values of which a text would be a typo."""
        word = normalize(text)
        if digits_of(word) not in self._digits:
            return []
        alike = (
            value for variant in _variants(word) for value in self._by_variant.get(variant, ())
        )
        return [value for value in dict.fromkeys(alike) if is_typo(value, text)]

    def near_miss(self, observed: Iterable[str]) -> NearMiss | None:
        """Find a listed word and an unlisted one that are probably meant to be the same.

        They differ only by a full stop at the end. Or else the listed one never occurs, and is a
        typo: one edit or one swap of neighbours from the other, with the same digits.
        """
        by_meaning = {meaning(value): value for value in observed}
        others = [
            value
            for key, value in by_meaning.items()
            if key not in self._by_meaning and _is_word(value)
        ]
        for other in others:
            if (value := self._by_stem.get(_without_stop(other))) is not None:
                return NearMiss(value, other)
        for other in others:
            for value in self.typos_of(other):
                if meaning(value) not in by_meaning and self._can_be_misspelt(value):
                    return NearMiss(value, other, is_typo=True)
        return None


def near_miss(listed: Iterable[str], observed: Iterable[str]) -> NearMiss | None:
    """Search one list once. See `ListedWords.near_miss`."""
    return listed_words(tuple(listed)).near_miss(observed)


# Each batch of a table, and each day of a window, asks about the same list.
listed_words = lru_cache(maxsize=256)(ListedWords)


def digits_of(word: str) -> str:
    """Return the digits of a word, which tell one code from another."""
    return _NO_DIGIT.sub("", word)


def _variants(word: str) -> list[str]:
    """Return forms of a word, one of which it shares with each of its typos."""
    return [word, spaced(word), *(word[:at] + word[at + 1 :] for at in range(len(word)))]


def respelt_number(
    listed: Iterable[str], observed: Iterable[str], *, exact: bool
) -> NearMiss | None:
    """Find a listed number that occurs only in another spelling, as `1.10` does in `1.1`."""
    wanted = {match_key(value, exact=exact): value for value in listed}
    observed_by_key = {match_key(value, exact=exact): value for value in observed}
    others = {
        as_number(normalize(value)): value
        for key, value in observed_by_key.items()
        if key not in wanted
    }
    for value in (value for key, value in wanted.items() if key not in observed_by_key):
        if (number := as_number(normalize(value))) is not None and number in others:
            return NearMiss(value, others[number])
    return None


def is_typo(listed: str, observed: str) -> bool:
    """Whether two values are one letter, or their separators, apart. Digits make two codes."""
    one, other = normalize(listed), normalize(observed)
    return digits_of(one) == digits_of(other) and (
        _is_one_edit(one, other) or spaced(one) == spaced(other)
    )


def can_be_misspelt(value: str, listed: Iterable[str]) -> bool:
    """Whether a value that is like a listed one is a near miss.

    That is not so for a short word, or where the list itself shows that one letter matters, as
    `Grade A` and `Grade B` do.
    """
    word = normalize(value)
    is_code = any(normalize(other) != word and is_typo(value, other) for other in listed)
    return not is_code and sum(map(str.isalpha, word)) >= _LEAST_MISSPELT_LETTERS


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
    differs = (
        index
        for index, (char, other_char) in enumerate(zip(one, other, strict=False))
        if char != other_char
    )
    position = next(differs, min(len(one), len(other)))
    one, other = one[position:], other[position:]
    is_swap = one[:2] == other[1::-1] and one[2:] == other[2:]
    return is_swap or one[1:] in (other[1:], other) or one == other[1:]


def nested_items(mapping: Mapping[str, Any]) -> Iterator[tuple[tuple[str, ...], Any]]:
    """Return each innermost value of nested mappings, with the keys that lead to it."""
    for key, value in mapping.items():
        inner = nested_items(value) if isinstance(value, Mapping) else [((), value)]
        yield from (((key, *keys), innermost) for keys, innermost in inner)

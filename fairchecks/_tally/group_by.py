"""A group-by, described apart from any engine: its keys, bands, filters and sums.

Bands: a cut is text such as `>=40` or `>2026-01-31`. A value's band is the number of cuts that it
passes. A tally holds that number as text, null for a missing value, and `?` before what is
unreadable.

Filters: a filtered column becomes a key, and its condition is tested on the cells. So one group-by
serves checks with different filters, and each can say what it left out.

Buckets: they stand in for clusters, so a tally holds no identifier, and a person who returns falls
in the same bucket. The hash is part of the stored format, and the same on every engine. It is taken
of text in UTF-8, of a whole number's digits, of a day as in 2026-01-31, or of a UUID's usual text.
"""

from __future__ import annotations

import datetime as dt
import hashlib
import re
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from decimal import Decimal, InvalidOperation
from functools import cache, cached_property
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, TypeVar, get_args

from fairchecks._util.text import (
    NAMES,
    NULL_NUMBERS,
    NULL_TIME,
    NULL_WORDS,
    as_number,
    is_null_word,
    is_unknown_word,
    listed_words,
    match_key,
    normalize,
    plain_text,
)

if TYPE_CHECKING:
    import narwhals as nw
    import polars as pl

Derivation = Literal[
    "value",
    "cutoff",
    "count",
    "weight",
    "number",
    "bins",
    "rank",
    "window",
    "listed",
    "bands",
    "day_bands",
    "text_bands",
    "bucket",
    "grid",
    "position",
    "total",
    "day",
]
# Those that the engine groups by its own values, which are then made coarser.
COARSENED = ("listed", "day_bands", "text_bands", "day")
HEAVIEST = "heaviest"


@dataclass(frozen=True, order=True)
class Key:
    """Something to group by.

    Attributes:
        column: The column that it is read from.
        derivation: How. See `derived.py`.
        setting: The cutoff, the number of bins, or the last rank that counts.
        window: The scores between which the median lies. A table has one, so it is no part of the
            key's identity.
        values: The values that a filter lists, the cuts between bands, the centre and the scale
            of a grid, or the columns of a total.
        packs: The lists of many filters, if it stands for those while a table is counted.
    """

    column: str
    derivation: Derivation = "value"
    setting: float = 0.0
    window: tuple[float, float] = field(default=(0.0, 0.0), compare=False)
    values: tuple[str, ...] = ()
    packs: tuple[Key, ...] = ()

    def __post_init__(self) -> None:
        if self.derivation not in get_args(Derivation):
            raise ValueError(f"No engine computes {self.derivation!r}.")

    @property
    def source(self) -> object:
        """What an engine computes for it, before that is made coarser."""
        if self.derivation in ("value", "listed", "text_bands"):
            return self.column, "raw"
        return (self.column, "day") if self.derivation in ("day", "day_bands") else self

    @property
    def reads_number(self) -> bool:
        """Whether its column must hold numbers."""
        return self.derivation not in ("value", "bucket", *COARSENED)


@dataclass(frozen=True, order=True)
class Aggregate:
    """A number whose mean and spread each cell keeps: `form` of (column - minus - offset).

    Attributes:
        column: The column of scores.
        form: What is done to the difference: `plain`, `absolute`, `square`, `exposure`, or the
            name of a `function`. Tallies store the name, so it is permanent.
        minus: A column to subtract, or "".
        offset: A constant to subtract. For an exposure, the last rank that has any, or 0.
        unit: Whether it is summed as it is: it lies between -1 and 1, or only its total is used.
        function: For a metric's own form, what computes it. It takes an engine's `Operations` and
            the difference. A stored tally needs only the name.
    """

    column: str
    form: str = "plain"
    minus: str = ""
    offset: float = 0.0
    unit: bool = False
    function: Callable[[Any, Any], Any] | None = field(default=None, compare=False, repr=False)


def exposure_aggregate(column: str, top: int | None) -> Aggregate:
    """Return the exposure of a column of ranks, of which only the `top` are shown."""
    return Aggregate(column, "exposure", offset=float(top or 0), unit=True)


@dataclass(frozen=True)
class GroupBy:
    """One group-by: its keys and aggregates in sorted order, and the columns that weigh its rows.

    With `has_heaviest`, each cell keeps its largest weight. Of the aggregates in `extremes`, it
    keeps the least and the greatest value.
    """

    keys: tuple[Key, ...]
    count: str | None = None
    weight: str | None = None
    aggregates: tuple[Aggregate, ...] = ()
    has_heaviest: bool = False
    extremes: tuple[Aggregate, ...] = ()

    def covers(self, other: GroupBy) -> bool:
        """Whether the other's cells are sums of this one's."""
        alike = (self.count, self.weight) == (other.count, other.weight)
        return (
            alike
            and other._key_set <= self._key_set
            and set(other.aggregates) <= set(self.aggregates)
        )

    @cached_property
    def _key_set(self) -> frozenset[Key]:
        return frozenset(self.keys)

    def with_key(self, key: Key) -> GroupBy:
        """Return the group-by that has one more key."""
        return replace(self, keys=tuple(sorted({*self.keys, key})))

    def grouped_as(self, key: Key) -> Key:
        """Return the first key for which an engine would group by the very same values."""
        return self._first_by_source[key.source]

    @cached_property
    def _first_by_source(self) -> dict[object, Key]:
        return {key.source: key for key in reversed(self.keys)}

    @property
    def grouped_keys(self) -> list[Key]:
        """The keys that an engine groups by. Many filters of one column need only one."""
        return [key for key in self.keys if self.grouped_as(key) == key]

    @property
    def weightings(self) -> tuple[str, ...]:
        """The sums by which an aggregate's moments are weighted."""
        return ("weight", "squared_weight") if self.weight else ("weight",)

    def key_name(self, key: Key) -> str:
        """Name a key's column. Users' own names could mean something to an engine."""
        return self._key_names[key]

    @cached_property
    def _key_names(self) -> dict[Key, str]:
        return {key: f"k{position}" for position, key in enumerate(self.keys)}

    def moment_names(self, aggregate: Aggregate, weighting: str) -> tuple[str, str]:
        """Name the columns of an aggregate's mean, and of its squared deviations from that mean."""
        return (
            f"mean{self.aggregates.index(aggregate)}_{weighting}",
            f"spread{self.aggregates.index(aggregate)}_{weighting}",
        )

    def extreme_names(self, of: Key | Aggregate) -> tuple[str, str]:
        """Name the columns of a cell's least and greatest value of a `rank` key or aggregate."""
        place = self.keys.index(of) if isinstance(of, Key) else f"_term{self.aggregates.index(of)}"
        return f"least{place}", f"most{place}"

    @property
    def ranks(self) -> list[Key]:
        """The keys that make a histogram."""
        return [key for key in self.keys if key.derivation == "rank"]


UNREADABLE = "?"
# What an engine gives in place of a band's number.
MISSING_CODE, UNREADABLE_CODE = 126, 127
_DAY = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}(?![0-9])")
_TIME = re.compile(rf"{_DAY.pattern}[tT ][0-9]{{2}}:")
# What may follow a day without moving it: a time of day that has no zone, or is in UTC.
UTC_CLOCK = "(?:[Tt _] *[0-9:.,]*(?: ?[AaPp][Mm])?)?(?: ?(?:[Zz]|UTC|utc|GMT|gmt|[-+]00(?::?00)?))*"
# Text that an engine may cut to ten characters, since it is no time or those are its day in UTC.
SAFE_TO_CUT_PATTERN = f"^(?:.{{4}}[^-].*|.{{10}}{UTC_CLOCK})$"


class Cut(NamedTuple):
    """The lower end of a band. Cuts sort as the bands do."""

    edge: Decimal | dt.date
    is_strict: bool = False

    @classmethod
    def at(cls, edge: object, *, is_strict: bool = False) -> Cut:
        """Make a cut at a number or an ISO day."""
        text = str(plain_text(edge))
        return cls(dt.date.fromisoformat(text) if _DAY.match(text) else Decimal(text), is_strict)

    @classmethod
    def parse(cls, text: str) -> Cut:
        """Read what `str` gave."""
        return cls.at(text.lstrip(">="), is_strict=not text.startswith(">="))

    @property
    def is_day(self) -> bool:
        """Whether it lies between days."""
        return isinstance(self.edge, dt.date)

    def __str__(self) -> str:
        return f"{'>' if self.is_strict else '>='}{plain_text(self.edge)}"


def is_day(text: str) -> bool:
    """Whether text is a day in ISO 8601, and no more."""
    return _DAY.fullmatch(text) is not None


def moment_of(text: str) -> dt.datetime | None:
    """Read a time in ISO 8601, in UTC if it has an offset, and a plain day as its midnight."""
    if _TIME.match(word := text.strip()) or is_day(word):
        with suppress(ValueError, OverflowError):
            # Snowflake writes a space before the offset, and Java the zone's name after it.
            plain = re.sub(r" (?=[-+Z])|(Z|[-+][0-9:]+)\[.*\]$", r"\1", word.upper())
            moment = dt.datetime.fromisoformat(plain)
            return moment.astimezone(dt.UTC).replace(tzinfo=None) if moment.tzinfo else moment
    return None


def _without_time(text: str) -> str:
    """Return the day of a time in ISO 8601, in UTC if it has an offset. Other text is kept."""
    if not _TIME.match(word := text.strip()):
        return text
    moment = moment_of(word)
    return moment.date().isoformat() if moment else word[:10]


def _has_unknown_ending(text: str) -> bool:
    """Whether a day is followed by what cannot be read, and so may be a zone that moves it."""
    word = text.strip()
    return bool(_DAY.match(word)) and not (re.match(SAFE_TO_CUT_PATTERN, word) or moment_of(word))


def as_listed(texts: Iterable[str], listed: Iterable[str]) -> list[str]:
    """Respell each time as a list has it, or else as its day if that is listed."""
    listed = [value.strip() for value in listed]
    days = set(filter(is_day, listed))
    times = {
        moment: value for value in listed if value not in days and (moment := moment_of(value))
    }
    if not (days or times):
        return list(texts)

    def respelt(text: str) -> str:
        if times and (moment := moment_of(text)) in times:
            return times[moment]
        return day if (day := _without_time(text)) in days else text

    return [*map(respelt, texts)]


def band_of(text: str | None, cuts: Sequence[Cut]) -> str | None:
    """Return the band of a value's plain text. A time of day counts for nothing."""
    word = normalize(_without_time(text or ""))
    if not word or word in NULL_NUMBERS:
        return None
    if text and _has_unknown_ending(text):
        return f"{UNREADABLE}{normalize(text)}"
    with suppress(ValueError, InvalidOperation, TypeError):
        day = _DAY.match(word)
        point = Cut(dt.date.fromisoformat(day[0]) if day else Decimal(word))
        return str(sum(cut <= point for cut in cuts))
    return f"{UNREADABLE}{word}"


def day_of(text: str) -> str | None:
    """Return the day of a time's plain text, as `band_of` reads it. Other text is not kept."""
    word = normalize(_without_time(text))
    if not word or word in NULL_NUMBERS:
        return None
    if not _has_unknown_ending(text) and (day := _DAY.match(word)):
        with suppress(ValueError):
            return dt.date.fromisoformat(day[0]).isoformat()
    return UNREADABLE


# What a tally holds for a missing value of a listed column. It holds null for any other that is
# not listed, and tallies of version 1 and 2 may hold null for both.
MISSING = ""
# A listed value with this mark after it stands for a rare text that is one letter from it.
RARE_MARK = "\ufffd"


class Condition(NamedTuple):
    """A test of one column.

    Attributes:
        key: What is counted for it: its listed values, or its range as bands.
        words: It in words, for names and notes.
        band: The band that meets it, for a range.
        is_negated: Whether the listed values are those that do not meet it.
        exact: Whether spellings are kept apart.
    """

    key: Key
    words: str
    band: int | None = None
    is_negated: bool = False
    exact: bool = False

    def holds(self, values: Sequence[str | None]) -> list[bool]:
        """Test some values of its key. A missing one meets only a negated condition."""
        if self.band is not None:
            return [value == str(self.band) for value in values]
        listed = {match_key(value, exact=self.exact) for value in self.key.values}
        matches = (
            value is not None and match_key(value, exact=self.exact) in listed for value in values
        )
        return [is_listed != self.is_negated for is_listed in matches]

    def lacks(self, values: Sequence[str | None]) -> list[bool]:
        """Say which values of its key are missing."""
        missing = MISSING if self.band is None else None
        return [value == missing for value in values]


def listed_numbers(listed: Iterable[str]) -> dict[str, str]:
    """Return the values of a list that are numbers, each by its plain text."""
    numbers = ((as_number(normalize(value)), value) for value in listed)
    return {str(plain_text(number)): value for number, value in numbers if number is not None}


def telling_values(
    texts: Sequence[str], lists: Iterable[Sequence[str]], *, are_numbers: bool
) -> Iterator[list[str | None]]:
    """For each list, keep the values that are in it, or nearly so. Others could be identifiers.

    A time takes the spelling of the list. A column of numbers has no spelling, so its values
    take that of the list.
    """

    @cache
    def read(text: str) -> tuple[str, bool]:
        key = match_key(text)
        return key, not key or is_null_word(text) or is_unknown_word(text)

    def kept_by(listed: Sequence[str]) -> list[str | None]:
        keys, words = set(map(match_key, listed)), listed_words(tuple(listed))
        lengths = {len(key) + step for key in keys for step in (-1, 0, 1)}
        numbers = listed_numbers(listed)

        def told(text: str) -> str | None:
            if are_numbers and text in numbers:
                return numbers[text]
            key, is_missing = read(text)
            if key in keys:
                return text
            if is_missing:
                return MISSING
            if are_numbers:  # which have one spelling, and no typos
                return None
            is_respelt = bool(numbers) and plain_text(as_number(key)) in numbers
            return text if is_respelt or (len(key) in lengths and words.near_miss([text])) else None

        return [*map(told, as_listed(texts, listed))]

    return map(kept_by, lists)


TextColumn = TypeVar("TextColumn", "pl.Expr", "pl.Series", "nw.Expr")

BUCKETS = 256
# In place of a bucket, for a value that engines spell differently: a fraction, or a time of day.
UNFIT = "unfit"
NULL_IDS = ("", *NULL_WORDS)
# Up to here, a float that is whole fits a 64-bit integer.
LARGEST_FLOAT = 9e18
# Parquet and Arrow keep a UUID as so many bytes.
UUID_BYTES = 16
# What a tally holds, by the codes of an engine that gives numbers.
TEXTS = (*(f"{bucket:02x}" for bucket in range(BUCKETS)), None, UNFIT)


def is_null_id(texts: TextColumn) -> TextColumn:
    """Say which identifiers are blank, or an exporter's word for null."""
    words = texts.str.strip_chars()
    return (words.str.to_lowercase().is_in(NULL_IDS) & ~words.is_in(NAMES)) | (words == NULL_TIME)


def bucket_of(value: object) -> str | None:
    """Return the bucket of one value of SQLite."""
    if isinstance(value, float):
        if not (abs(value) <= LARGEST_FLOAT and value.is_integer()):
            return UNFIT
        value = int(value)
    if isinstance(value, bytes):
        return bucket_of(uuid.UUID(bytes=value)) if len(value) == UUID_BYTES else UNFIT
    word = str(value).strip()
    if value is None or word == NULL_TIME or (word.lower() in NULL_IDS and word not in NAMES):
        return None
    return f"{first_bytes([str(value).encode()])[0]:02x}"


def first_bytes(identifiers: Iterable[bytes]) -> bytes:
    """Return the first byte of each one's MD5."""
    blank, firsts = hashlib.md5(usedforsecurity=False), bytearray()
    for identifier in identifiers:
        md5 = blank.copy()  # which is quicker than to make a new one
        md5.update(identifier)
        firsts.append(md5.digest()[0])
    return bytes(firsts)

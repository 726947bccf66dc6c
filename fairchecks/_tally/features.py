"""Feature columns, which a tally holds as text.

Values decide what a feature is, and not types, so it is the same in a file and in a database.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import polars as pl

from fairchecks._notes import About, Note
from fairchecks._tally.cells import as_text
from fairchecks._util.arrays import Floats, Indices
from fairchecks._util.precision import LARGEST_NUMBER
from fairchecks._util.values import NULL_NUMBERS, is_null_word, may_quote, visible

_DAY = r"^([0-9]{4}-[0-9]{2}-[0-9]{2})(?:$|[T ])"
_CLOCK = r"(?:^|[T ])([0-9]{2}):([0-9]{2}):([0-9]{2}(?:\.[0-9]+)?)"
# A leading 0 marks a code.
_CODE = r"^-?0[0-9]+$"
# Other text among numbers may be someone's own, so a note shows no more than a few plain words.
_WORD, _MOST_SHOWN = r"^[\p{L} /.]{1,20}$", 3


class Feature(NamedTuple):
    """One feature of each cell.

    Attributes:
        text: Its value in one spelling, or null where it is missing.
        values: The number or the time that this spells, or else null.
        notes: What a reader should know.
    """

    text: pl.Series
    values: pl.Series
    notes: list[Note]

    def levels(self, cells: Indices) -> Indices:
        """Number the distinct values in the order of their text. Missing ones share 0."""
        return self.text.gather(cells).fill_null("").rank("dense").to_numpy().astype(np.intp) - 1

    def numbers(self, cells: Indices) -> Floats | None:
        """Return the feature as numbers, if each value is one or is a time."""
        text, values = self.text.gather(cells), self.values.gather(cells)
        if values.null_count() > text.null_count() or text.str.contains(_CODE).any():
            return None
        return values.fill_null(np.nan).to_numpy()

    def order(self, cells: Indices) -> Floats:
        """Put any feature in order: by number where most values are one, and otherwise by text."""
        values = self.values.gather(cells)
        if 2 * values.count() < self.text.gather(cells).count():
            return self.levels(cells).astype(np.float64)
        return values.fill_null(np.nan).to_numpy()


def read_feature(column: str, text: pl.Series, people: Floats, *, is_literal: bool) -> Feature:
    """Return a feature with its missing values as nulls, however they were spelt."""
    text = text.str.strip_chars()
    spelt = text.filter(text.cast(pl.Float64, strict=False).fill_nan(None).is_null())
    words = {word: visible(word).strip() for word in spelt.drop_nulls().unique()}
    nulls = {word for word, plain in words.items() if not plain or plain in ("nan", "NaN")}
    if not is_literal:
        nulls |= set(filter(is_null_word, words))
        doubtful = {word for word, plain in words.items() if plain.lower() in NULL_NUMBERS}
        others = pl.Series(
            [words[word] for word in words.keys() - nulls - doubtful], dtype=pl.String
        )
        if not _read(others).has_nulls():  # then NA is no category
            nulls |= doubtful
    changed = {w: None if w in nulls else p for w, p in words.items() if w in nulls or p != w}
    text = text.replace(changed) if changed else text
    numbers = text.cast(pl.Float64, strict=False)
    is_code = text.str.contains(_CODE).any()
    if numbers.count() == text.count() and not is_code:  # 1.0 and 1 are one value
        is_long = text.str.contains(r"^-?[0-9]{16,}$").fill_null(False)  # a float would round it
        text = text.zip_with(is_long, as_text(numbers))
    values = _read(text)
    return Feature(text, values, [] if is_code else _notes(column, text, values, people))


def _notes(column: str, text: pl.Series, values: pl.Series, people: Floats) -> list[Note]:
    if len(text) and text.n_unique() == 1:
        return [
            Note(About.CONSTANT_FEATURE if text.count() else About.MISSING_FEATURE, column=column)
        ]
    words = text.filter(values.is_null()).drop_nulls().unique().sort()
    if words.is_empty() or values.drop_nulls().n_unique() <= len(words):
        return []
    may_show = len(words) <= _MOST_SHOWN and words.str.contains(_WORD).all()
    sizes = ((word, people @ text.eq_missing(word).to_numpy()) for word in words)
    may_show = may_show and all(may_quote(word, size) for word, size in sizes)
    return [Note(About.TEXT_IN_FEATURE, column=column, words=words.to_list() if may_show else [])]


def _read(texts: pl.Series) -> pl.Series:
    """Read numbers, and dates and times as seconds. Anything else gives null."""
    values = (
        texts.cast(pl.Float64, strict=False).fill_nan(None).clip(-LARGEST_NUMBER, LARGEST_NUMBER)
    )
    if values.null_count() == texts.null_count():
        return values
    days = texts.str.extract(_DAY).str.to_date("%Y-%m-%d", strict=False).cast(pl.Int64) * 86400.0
    hours, minutes, seconds = (texts.str.extract(_CLOCK, at).cast(pl.Float64) for at in (1, 2, 3))
    clock = hours * 3600 + minutes * 60 + seconds
    return values.fill_null(days + clock.fill_null(0)).fill_null(clock)

"""Polars expressions that apply cutoffs to people, reading groups and scores as the gate does."""

from __future__ import annotations

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
import polars as pl

from fairchecks._engines.polars import PolarsOperations
from fairchecks._engines.sources import as_name, field_at, fields_of
from fairchecks._judge.groups import WITHHELD, regrouped
from fairchecks._people import GroupId, Groups
from fairchecks._report.words import group_name
from fairchecks._spec.rule import recoding
from fairchecks._tally.cells import as_text, bits_of, key_text, refuse_type
from fairchecks._tally.derived import RowExpressions
from fairchecks._tally.group_by import UNREADABLE, Key, is_null_id
from fairchecks._tally.plan import Plan
from fairchecks._util.arrays import Flags, Floats
from fairchecks._util.text import is_null_word, normalize, quote, quote_all
from fairchecks.errors import DataError, SpecError

# Cutoffs in rising order, each with its chance.
Draw = tuple[tuple[float, float], ...]


def read_key(key: object, taken: Sequence[str]) -> str:
    """Return the name of the key column, which may be none of the group and score columns."""
    if not isinstance(key, str) or not key:
        given = "" if key is None else f", not {quote(key)}"
        raise SpecError(
            f"Randomised cutoffs draw by a key. Set key to the name of the column that identifies "
            f"a person{given}."
        )
    if key in taken:
        raise SpecError(
            f"The key {quote(key)} is a group or the score, so all who share it would get one "
            "draw. Set key to the column that identifies a person."
        )
    return key


def read_seed(seed: object) -> int:
    """Return the seed."""
    if isinstance(seed, bool) or not isinstance(seed, Integral):
        raise SpecError(f"seed must be a whole number, not {quote(seed)}.")
    return int(seed)


def _uniforms(column: str, keys: pl.Series, wanted: Flags, seed: int) -> Floats:
    """Return the draws of some rows. Every row must have a key, whether its draw matters or not.

    A draw is the first 53 bits of the SHA-256 of `seed:key` in UTF-8, over 2^53, with the key as
    plain text. People's decisions depend on it, so it must never change. Polars' own hash may
    change in any release.
    """
    if keys.dtype.is_nested() or keys.dtype == pl.Object:
        refuse_type(column, keys.dtype.base_type(), as_number=False)
    texts = as_text(keys)
    if texts.has_nulls() or is_null_id(texts).any():
        raise DataError(
            f"The key column {quote(column)} is null, NaN or blank in some rows, counting words "
            "such as NULL. Give every row an identifier."
        )
    digests = b"".join(
        hashlib.sha256(f"{seed}:{text}".encode()).digest()[:8]
        for text in texts.filter(pl.Series(wanted)).to_list()
    )
    return np.asarray((np.frombuffer(digests, ">u8") >> np.uint64(11)) / 2.0**53)


def fields(columns: Sequence[str], schema: pl.Schema | None = None) -> pl.Expr:
    """Put columns in a struct. With a table's schema, they may be fields of its structs."""
    nested = dict(fields_of((schema or {}).items()))
    expressions = (
        field_at(*nested[name]) if name in nested else pl.col(as_name(name)) for name in columns
    )
    return pl.struct(
        expression.alias(f"c{position}") for position, expression in enumerate(expressions)
    )


def derived(key: Key, values: pl.Series) -> pl.Series:
    """Return the text under which a tally counts each of a column's values."""
    frame = values.to_frame("values")
    reader = RowExpressions(PolarsOperations(Plan((), {key.column: "by"}), frame.schema))
    return key_text(key, frame.select(reader.key(key)).to_series())


def distinct(values: Sequence[pl.Series]) -> tuple[list[GroupId], pl.Series]:
    """Return the distinct rows of some columns as plain text, and each row's place among them."""
    texts = pl.DataFrame(
        {f"c{position}": as_text(column) for position, column in enumerate(values)}
    )
    unique_rows = texts.unique(maintain_order=True)
    places = texts.join(
        unique_rows.with_row_index(), texts.columns, "left", nulls_equal=True, maintain_order="left"
    )
    return unique_rows.rows(), places["index"]


@dataclass(frozen=True)
class Decider:
    """Decides on batches of a struct of the group columns, the score, and any key of a draw.

    Attributes:
        by: The group columns.
        score: The column of scores.
        cutoffs: Each group's cutoff, or its lowest.
        exact: Whether spellings are kept apart.
        allows_missing: Whether a missing score gives a null decision, and not an error.
        unseen: The cutoff of any other group, if it is not an error.
        recode: The `recode` of those columns, as plain values.
        draws: For randomised cutoffs, each group's in rising order, with their chances.
        key: The column whose hash picks among those.
        seed: What is hashed with it.
    """

    by: tuple[str, ...]
    score: str
    cutoffs: Mapping[GroupId, float]
    exact: bool
    allows_missing: bool
    unseen: float | None = None
    recode: Mapping[str, Any] | None = None
    draws: Mapping[GroupId, Draw] | None = None
    key: str | None = None
    seed: int = 0

    def expression(self) -> pl.Expr:
        """Return the decisions."""
        rows = fields([*self.by, self.score, *filter(None, [self.key])])
        return rows.map_batches(self, pl.Boolean, is_elementwise=True).alias("decision")

    def __call__(self, batch: pl.Series) -> pl.Series:
        """Decide on one batch."""
        columns = batch.struct.unnest().get_columns()
        *groups, raw = columns[: len(self.by) + 1]
        unique_groups, places = distinct([*map(self._regrouped, self.by, groups)])
        spelt = [
            self._spellings(position, {row[position] for row in unique_groups})
            for position in range(len(self.by))
        ]
        sizes = np.bincount(places.to_numpy(), minlength=len(unique_groups)).tolist()
        draws = [self._draw(*group, spelt) for group in zip(unique_groups, sizes, strict=True)]
        width = max(map(len, draws), default=1)
        filled = [[*draw, *[(draw[-1][0], 0.0)] * (width - len(draw))] for draw in draws]
        cutoffs, chances = np.moveaxis(np.reshape(filled, (-1, width, 2)), 2, 0)
        with np.errstate(over="ignore"):  # a cutoff is rounded as its column is
            cutoffs = cutoffs.astype(f"float{bits_of(raw.dtype)}").astype(np.float64)
        scores, group = self._numbers(raw), places.to_numpy()
        picks = np.zeros_like(group)
        if self.key is not None:
            numbers = scores.to_numpy()
            matters = (numbers >= cutoffs[group, 0]) & (numbers < cutoffs[group, -1])
            drawn = _uniforms(self.key, columns[-1], matters, self.seed)
            passed = drawn[:, np.newaxis] >= chances.cumsum(axis=1)[group[matters], :-1]
            picks[matters] = passed.sum(axis=1)
        return scores >= pl.Series(cutoffs[group, picks])

    def _regrouped(self, column: str, values: pl.Series) -> pl.Series:
        if not (self.recode and column in self.recode):
            return values
        recoder = recoding(column, self.recode[column])
        texts = derived(recoder.key, values)
        unique_texts = texts.drop_nulls().unique()
        groups = regrouped(recoder, unique_texts.to_list(), exact=self.exact)
        # What is unreadable is no group that had a cutoff, and its text is a row's.
        shown = [
            UNREADABLE if recoder.bands and str(group).startswith(UNREADABLE) else group
            for group in groups
        ]
        return texts.replace(unique_texts, pl.Series(shown, dtype=pl.String))

    def _spellings(self, position: int, texts: set[str | None]) -> dict[str | None, str | None]:
        """Return the known value of each text that is another spelling of one."""
        known = Groups(
            list({(group[position],) for group in self.cutoffs}), np.zeros(0, np.intp), self.exact
        )
        others = {text for text in texts - {value for (value,) in known.ids} if text is not None}
        spelt: dict[str | None, str | None] = {}
        for text in others:
            if group := known.find((text,)):
                spelt[text] = group[0]
            elif not normalize(text) or is_null_word(text):
                spelt[text] = None
        return spelt

    def _draw(self, row: GroupId, size: int, spelt: list[dict[str | None, str | None]]) -> Draw:
        group = tuple(names.get(text, text) for names, text in zip(spelt, row, strict=True))
        if (cutoff := self.cutoffs.get(group, self.unseen)) is None:
            name = group_name(group if size > 1 else [WITHHELD])
            raise DataError(
                f"The group {name} of {quote_all(self.by)} has no cutoff, as it was "
                "not in the table that they were chosen on. Set unseen to a cutoff for such groups."
            )
        return (self.draws or {}).get(group, ((cutoff, 1.0),))

    def _numbers(self, raw: pl.Series) -> pl.Series:
        frame = raw.to_frame()
        number = PolarsOperations(Plan((), {self.score: "score"}), frame.schema).number(self.score)
        if number.unreadable is not None and frame.select(number.unreadable.any()).item():
            raise DataError(
                f"The score column {quote(self.score)} holds text that is not a number. "
                "Write numbers with a decimal point, and leave missing ones empty."
            )
        numbers = frame.select(number.value.fill_nan(None)).to_series()
        if numbers.has_nulls() and not self.allows_missing:
            raise DataError(
                f"The score column {quote(self.score)} is null, NaN or blank in some rows. Fill "
                "them in, or set missing_values to 'exclude' to give them a null decision."
            )
        return numbers

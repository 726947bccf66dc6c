"""Tables of cells: making one from an engine's result, adding them up, and reading their arrays.

A table has a text column for each key, then `SUMS`, then the moments of aggregates and the
extremes of histograms. Sums are floats, which are exact up to 2^53 and do not wrap around.

`read_feature` goes by a column's values and not by its type, so a feature is read the same from a
file as from a database.
"""

from __future__ import annotations

import datetime as dt
import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple, NoReturn, TypeVar, TypeVarTuple

import numpy as np
import polars as pl

from fairchecks._notes import About, Note
from fairchecks._tally.derived import STATUS_DERIVATIONS, Status
from fairchecks._tally.group_by import (
    BUCKETS,
    COARSENED,
    HEAVIEST,
    MISSING,
    MISSING_CODE,
    TEXTS,
    UNREADABLE,
    UNREADABLE_CODE,
    Aggregate,
    Condition,
    Cut,
    GroupBy,
    Key,
    band_of,
    day_of,
    listed_numbers,
    telling_values,
)
from fairchecks._util.arrays import Flags, Floats, Indices
from fairchecks._util.caps import CELLS, LARGEST_NUMBER
from fairchecks._util.text import (
    NULL_NUMBERS,
    digits_of,
    is_null_word,
    may_quote,
    normalize,
    plain_text,
    quote,
    quote_all,
    visible,
)
from fairchecks.errors import DataError

SUMS = ("rows", "people", "weight", "squared_weight")
TEXT_TYPES = (pl.String, pl.Categorical, pl.Enum)
_DAYS = [(day - dt.date(1970, 1, 1)).days for day in (dt.date.min, dt.date.max)]
# Text that may be listed with other digits: it is not plain ASCII, or is a fraction or a time.
_HAS_OTHER_SPELLINGS = r"[^ -~]|^[-+ 0-9]*[.eE][-+ .0-9eE]*$|^ *[0-9]{4}-[0-9]{2}-[0-9]{2}"
_STATUSES = pl.Series([status.name.lower() for status in Status])


def count_about(
    group_by: GroupBy,
    shifts: Mapping[Aggregate, float],
    count: Callable[[Mapping[Aggregate, float]], pl.DataFrame],
) -> pl.DataFrame:
    """Run a group-by whose sums are taken about some shifts, and return its cells.

    A shift comes from the first rows. Where an outlier among those has made it so large that it
    rounds other cells' values away, the group-by runs again without it.
    """
    cells = from_result(group_by, count(shifts), shifts)

    def drowns(aggregate: Aggregate, shift: float) -> bool:
        means = cells[group_by.moment_names(aggregate, "weight")[0]].abs()
        return abs(shift) > 1e3 and bool((means < 1e-5 * abs(shift)).any())

    kept = {aggregate: shift for aggregate, shift in shifts.items() if not drowns(aggregate, shift)}
    return cells if kept == shifts else from_result(group_by, count(kept), kept)


def from_result(
    group_by: GroupBy, result: pl.DataFrame, shifts: Mapping[Aggregate, float]
) -> pl.DataFrame:
    """Take a group-by of `RowExpressions.row`, with its count as `rows`."""
    check_size(group_by, result)
    columns = {
        group_by.key_name(key): key_text(key, result[group_by.key_name(group_by.grouped_as(key))])
        for key in group_by.keys
    }
    for name in SUMS:
        stand_in = "people" if group_by.count and name != "rows" else "rows"
        columns[name] = result[name if name in result.columns else stand_in].cast(pl.Float64)
    for aggregate in group_by.aggregates:
        for weighting in group_by.weightings:
            mean, spread = group_by.moment_names(aggregate, weighting)
            distance = (result[mean].cast(pl.Float64) / columns[weighting]).fill_nan(0.0)
            columns[mean] = distance + shifts.get(aggregate, 0.0)
            squares = result[spread].cast(pl.Float64) - distance * distance * columns[weighting]
            columns[spread] = squares.clip(lower_bound=0.0)
    columns |= {name: result[name].cast(pl.Float64) for name in extreme_columns(group_by)}
    for aggregate in group_by.extremes:
        for name in group_by.extreme_names(aggregate):
            columns[name] += shifts.get(aggregate, 0.0)
    return pl.DataFrame(columns)


def add_cells(group_by: GroupBy, tables: Iterable[pl.DataFrame]) -> pl.DataFrame:
    """Add up tables of cells. Moments merge about their common mean, to keep their precision."""
    cells = pl.concat(tables)
    keys = [group_by.key_name(key) for key in group_by.keys]
    merged = [pl.sum(name) for name in SUMS]
    for aggregate in group_by.aggregates:
        for name in group_by.weightings:
            mean, spread = map(pl.col, group_by.moment_names(aggregate, name))
            weighting = pl.col(name)
            anchor = mean.get(weighting.arg_max())
            common = anchor + (((mean - anchor) * weighting).sum() / weighting.sum()).fill_nan(0.0)
            merged += [common, spread.sum() + ((mean - common) ** 2 * weighting).sum()]
    merged += [
        pl.min(name) if name.startswith("least") else pl.max(name)
        for name in extreme_columns(group_by)
    ]
    # Polars 1.38 gives a wrong `arg_max` for a table of one row.
    total = cells if cells.height == 1 else cells.group_by(keys).agg(merged)
    check_size(group_by, total)
    return total.sort(keys)


def extreme_columns(group_by: GroupBy, within: GroupBy | None = None) -> list[str]:
    """Name the columns that keep a least or a greatest value, in its own table or a wider one."""
    kept: list[Key | Aggregate] = [*group_by.ranks, *group_by.extremes]
    pairs = map((within or group_by).extreme_names, kept)
    return [name for pair in pairs for name in pair] + [HEAVIEST] * group_by.has_heaviest


def check_size(group_by: GroupBy, cells: pl.DataFrame) -> None:
    """Refuse more cells than the limit."""
    if cells.height > CELLS.value:
        refuse_size(group_by, cells)


def refuse_size(group_by: GroupBy, sample: pl.DataFrame) -> NoReturn:
    """Name the column that has the most values in a sample of the keys."""
    widest = max(
        (key for key in group_by.grouped_keys if key.derivation != "bucket"),
        key=lambda key: sample[group_by.key_name(key)].head(50_000).n_unique(),
    )
    columns = quote_all(dict.fromkeys(key.column for key in group_by.keys))
    advice = {
        "listed": "Give where a range in place of its values, or filter the table first.",
        "text_bands": "Store it as numbers, and list no words under missing.",
        "day": "Check that it holds days or times, and set window_days so that fewer are read.",
        "day_bands": "Store it as dates or times, or as text in UTC.",
    }.get(
        widest.derivation,
        "If it holds identifiers, name another column. If it holds scores, name it in score and "
        "set a cutoff. If it is a feature, round it or sample the rows.",
    )
    if any(key.derivation == "bucket" for key in group_by.keys):
        advice = f"{advice} With cluster, each cell has up to {BUCKETS} parts."
    raise DataError(
        f"Counting by {columns} gives over {CELLS.value:,} cells, most of all because of "
        f"{quote(widest.column)}. {advice} {CELLS.advice}"
    )


def key_text(key: Key, values: pl.Series) -> pl.Series:
    """Turn what an engine found for a key into text."""
    if key.derivation in STATUS_DERIVATIONS:
        return _STATUSES[values.cast(pl.UInt8)]
    if key.derivation == "bucket" and values.dtype.is_integer():
        return pl.Series(TEXTS)[values]
    texts = as_text(values)
    if key.derivation == "bands":
        return texts.replace([str(MISSING_CODE), str(UNREADABLE_CODE)], [None, UNREADABLE])
    if key.derivation not in COARSENED:
        return texts
    if key.derivation == "listed":
        texts = _without_other_identifiers(texts.fill_null(MISSING), key.values)
    distinct = texts.drop_nulls().unique()
    are_numbers = values.dtype.is_numeric()
    if key.packs:
        coarse = _packed_values(distinct.to_list(), key.packs, are_numbers)
    elif key.derivation == "listed":
        (coarse,) = telling_values(distinct.to_list(), [key.values], are_numbers=are_numbers)
    elif key.derivation == "day":
        coarse = [*map(day_of, distinct)]
    else:
        cuts = [*map(Cut.parse, key.values)]
        coarse = [band_of(text, cuts) for text in distinct]
    return texts.replace(distinct, pl.Series(coarse, dtype=pl.String))


def _without_other_identifiers(texts: pl.Series, listed: Sequence[str]) -> pl.Series:
    """Make null the texts whose digits show that they are not listed, nor nearly so.

    `telling_values` would find the same, but takes seconds for a million of them.
    """
    if len(texts) <= _FEW_CELLS:
        return texts
    words = [*map(normalize, listed), *listed_numbers(listed)]
    text = pl.first()
    digits = text.str.replace_all("[^0-9]+", "")
    is_other = (digits.str.len_bytes() > 1) & ~digits.is_in([*map(digits_of, words)])
    is_other &= ~text.str.contains(_HAS_OTHER_SPELLINGS)
    return texts.to_frame("text").select(pl.when(~is_other).then(text)).to_series()


def _packed_values(texts: list[str], keys: Sequence[Key], are_numbers: bool) -> list[str | None]:
    """Say what some lists keep of each text, as JSON. Most keep nothing of it, and are left out."""
    kept: list[list[tuple[int, str]]] = [[] for _ in texts]
    lists = (key.values for key in keys)
    for position, told in enumerate(telling_values(texts, lists, are_numbers=are_numbers)):
        for of_text, value in zip(kept, told, strict=True):
            if value is not None:
                of_text.append((position, value))
    return [*map(json.dumps, kept)]


def unpacked(group_by: GroupBy, table: pl.DataFrame) -> dict[Key, pl.Expr]:
    """Return what reads each of the lists that a group-by's keys stand for, from its cells."""
    columns = {}
    for packed in (key for key in group_by.keys if key.packs):
        name = group_by.key_name(packed)
        values: list[dict[str, str]] = [{} for _ in packed.packs]
        for text in table[name].drop_nulls().unique():
            for position, value in json.loads(text):
                values[position][text] = value
        for key, kept in zip(packed.packs, values, strict=True):
            columns[key] = pl.col(name).replace_strict(kept, default=None, return_dtype=pl.String)
    return columns


def as_text(values: pl.Series) -> pl.Series:
    """Format raw values as plain text, so that cells from any library and type can be added."""
    dtype = values.dtype
    if isinstance(dtype, (*TEXT_TYPES, pl.Boolean, pl.Null)) or dtype.is_integer():
        return values.cast(pl.String)
    if dtype.is_float():
        texts = values.fill_nan(None).cast(pl.String).str.strip_suffix(".0").replace("-0", "0")
        odd = texts.filter(texts.str.contains("e", literal=True)).unique()
        return texts.replace(odd, as_texts([float(text) for text in odd])) if len(odd) else texts
    if dtype == pl.Date:  # as a database's infinite dates lie beyond any calendar
        return values.to_physical().clip(*_DAYS).cast(pl.Date).cast(pl.String)
    if dtype.is_decimal():  # on which the oldest Polars cannot join
        return as_texts(values.to_list())
    distinct = values.drop_nulls().unique()
    lookup = pl.DataFrame({"value": distinct, "text": as_texts(distinct.to_list())})
    return values.to_frame("value").join(lookup, "value", "left", maintain_order="left")["text"]


def bits_of(dtype: pl.DataType) -> int:
    """Return the precision in which a column stores numbers."""
    return {"Float16": 16, "Float32": 32}.get(str(dtype), 64)


def as_texts(values: Sequence[object]) -> pl.Series:
    """Format Python values as plain text."""
    return pl.Series([plain_text(value) for value in values], dtype=pl.String)


def refuse_type(column: str, kind: object, *, as_number: bool) -> NoReturn:
    """Refuse a column whose type cannot be a key, or cannot be a number."""
    wanted = "numbers" if as_number else "one plain value in each row"
    raise DataError(
        f"The column {quote(column)} must hold {wanted}, but has the type {kind}. "
        "Check that the suite names the right column."
    )


def refuse_identifiers(column: str, kind: object) -> NoReturn:
    """Refuse a column of clusters whose values have no spelling that all engines share."""
    raise DataError(
        f"The cluster column {quote(column)} must hold text, whole numbers or dates, but {kind}. "
        "Check that it is the right column, or cast it to text."
    )


def refuse_days(column: str, kind: object) -> NoReturn:
    """Refuse a column that is read as days, and can hold none."""
    raise DataError(
        f"The column {quote(column)} is compared with a day, but has the type {kind}. Check that "
        "the suite names the right column, or cast it to dates or times."
    )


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
    changed = {
        word: None if word in nulls else plain_word
        for word, plain_word in words.items()
        if word in nulls or plain_word != word
    }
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
    hours, minutes, seconds = (
        texts.str.extract(_CLOCK, group).cast(pl.Float64) for group in (1, 2, 3)
    )
    clock = hours * 3600 + minutes * 60 + seconds
    return values.fill_null(days + clock.fill_null(0)).fill_null(clock)


Returned = TypeVar("Returned")
Settings = TypeVarTuple("Settings")
# Up to here, a loop in Python takes less time than Polars needs to start.
_FEW_CELLS = 2000


class Coded(NamedTuple):
    """A key's distinct values, and for each cell the position of its value among them."""

    values: list[str | None]
    codes: Indices


class Cells:
    """The cells of one group-by that hold anyone, as arrays.

    Attributes:
        is_literal: Whether words such as NULL are values like any other.
        unfiltered: The cells that a filter took these from, if one did.
    """

    is_literal = False
    unfiltered: Cells | None = None

    def __init__(self, group_by: GroupBy, table: pl.DataFrame, is_literal: bool = False) -> None:
        self._group_by, self.is_literal = group_by, is_literal
        self._all = table
        self._table = table.filter(table["people"] > 0) if group_by.count else table
        self._shared: dict[object, Any] = {}
        self.rows = self._floats("rows")
        self.people = self._floats("people")
        self.weight = self._floats("weight")
        self.squared_weight = self._floats("squared_weight")

    @cached_property
    def is_weighted(self) -> bool:
        """Whether anyone weighs other than 1."""
        weights = self.weight, self.squared_weight
        return not all(np.array_equal(weight, self.people) for weight in weights)

    def _floats(self, name: str) -> Floats:
        return self._table[name].to_numpy()

    def shared(
        self, read: Callable[[Cells, *Settings], Returned], *settings: *Settings
    ) -> Returned:
        """Return `read(self, *settings)`, worked out once for all checks. None may change it."""
        key = read, settings
        if key not in self._shared:
            self._shared[key] = read(self, *settings)
        return self._shared[key]  # type: ignore[no-any-return]

    def meeting(self, conditions: tuple[Condition, ...]) -> Cells:
        """Return the cells that meet all of some conditions."""
        return self.shared(Cells._meeting, conditions) if conditions else self

    def _meeting(self, conditions: tuple[Condition, ...]) -> Cells:
        meets = np.logical_and.reduce(
            [self.shared(Cells._meets, condition) for condition in conditions]
        )
        kept = Cells(
            self._group_by, self._all.filter(pl.Series(meets, dtype=pl.Boolean)), self.is_literal
        )
        kept.unfiltered = self
        return kept

    def _meets(self, condition: Condition) -> Flags:
        texts = self._all[self._group_by.key_name(condition.key)].to_list()
        values = list(set(texts))
        holds = dict(zip(values, condition.holds(values), strict=True))
        return np.array([holds[text] for text in texts], dtype=np.bool_)

    def people_by_value(self, key: Key) -> dict[str, float]:
        """Count the people who hold each value of a key."""
        values, codes = self[key]
        sizes = np.bincount(codes, self.people, len(values)).tolist()
        return {value: size for value, size in zip(values, sizes, strict=True) if value is not None}

    def left_out_by(self, condition: Condition) -> tuple[int, int]:
        """Count the rows that do not meet a condition, and their people."""
        others = ~self.shared(Cells._meets, condition)
        rows, people = (int(self._all[name].to_numpy() @ others) for name in ("rows", "people"))
        return rows, people

    def __getitem__(self, key: Key) -> Coded:
        return self.shared(Cells._code, key)

    def _code(self, key: Key) -> Coded:
        """Sort the values, with null first."""
        column = self.text(key)
        null: list[str | None] = [None] * column.has_nulls()
        if len(column) <= _FEW_CELLS:
            listed = column.to_list()
            values = null + sorted(set(listed) - {None})
            place = {value: index for index, value in enumerate(values)}
            return Coded(values, np.array([place[text] for text in listed], dtype=np.intp))
        # Cells are sorted, so their first keys come in long runs.
        lengths, texts = column.rle().struct.unnest()
        known = texts.unique().drop_nulls().sort()
        codes = texts.cast(pl.Enum(known)).to_physical().cast(pl.Int64)
        codes = codes.fill_null(-1) + 1 if null else codes
        return Coded(null + known.to_list(), codes.to_numpy().repeat(lengths.to_numpy()))

    def text(self, key: Key) -> pl.Series:
        """Return each cell's value of a key."""
        return self._table[self._group_by.key_name(key)]

    def feature(self, column: str) -> Feature:
        """Return each cell's value of a feature."""
        return self.shared(Cells._feature, column)

    def _feature(self, column: str) -> Feature:
        return read_feature(column, self.text(Key(column)), self.people, is_literal=self.is_literal)

    def numbers(self, key: Key) -> Floats:
        """Return each cell's bin or score."""
        return self.shared(Cells._numbers, key)

    def _numbers(self, key: Key) -> Floats:
        return self.text(key).cast(pl.Float64).to_numpy()

    def statuses(self, key: Key) -> Indices:
        """Return each cell's `Status`."""
        return self.shared(Cells._statuses, key)

    def _statuses(self, key: Key) -> Indices:
        values, codes = self[key]
        return np.array([Status[str(value).upper()] for value in values], dtype=np.intp)[codes]

    def weight_with_number(self, column: str) -> Floats:
        """Return each cell's weight, or 0 where a column of numbers is missing."""
        return np.asarray(self.weight * (self.statuses(Key(column, "number")) != Status.MISSING))

    def faults(self, key: Key) -> dict[Status, float]:
        """Count the rows for each thing that is wrong with a count or a weight."""
        name = self._group_by.key_name(key)
        faulty = self._all.filter(self._all[name] != Status.SOUND.name.lower())
        if faulty.is_empty():
            return {}
        rows_by_status = faulty.group_by(name).agg(pl.sum("rows")).sort(name)
        return {Status[status.upper()]: rows for status, rows in rows_by_status.iter_rows()}

    def has(self, counted: Aggregate | Key) -> bool:
        """Whether the cells hold an aggregate's moments, or a key."""
        return counted in (*self._group_by.aggregates, *self._group_by.keys)

    @property
    def heaviest(self) -> Floats | None:
        """Each cell's largest weight, if the tally has those."""
        return self._floats(HEAVIEST) if self._group_by.has_heaviest else None

    def moments(self, aggregate: Aggregate, weighting: str) -> tuple[Floats, Floats]:
        """Return each cell's mean of an aggregate and its squared deviations, under a weighting."""
        weighting = weighting if weighting in self._group_by.weightings else "weight"
        mean, spread = self._group_by.moment_names(aggregate, weighting)
        return self._floats(mean), self._floats(spread)

    def extremes(self, key: Key) -> tuple[Floats, Floats]:
        """Return the least and the greatest score in each cell of a histogram."""
        least, most = self._group_by.extreme_names(key)
        return self._floats(least), self._floats(most)

    def extremes_of(self, aggregate: Aggregate) -> tuple[Floats, Floats] | None:
        """Return an aggregate's least and greatest value in each cell, if the tally has those."""
        if aggregate not in self._group_by.extremes:
            return None
        least, most = self._group_by.extreme_names(aggregate)
        return self._floats(least), self._floats(most)

"""Tables of cells: how an engine's result becomes one, and how they add up.

A table has a text column for each key, then `SUMS`, then the moments of terms and the extremes of
histograms. Sums are floats, which hold whole numbers exactly up to 2^53 and do not wrap around.
"""

from __future__ import annotations

import datetime as dt
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NoReturn

import polars as pl

from fairchecks._tally import buckets
from fairchecks._tally.bands import MISSING_CODE, UNREADABLE, UNREADABLE_CODE, Cut, band_of
from fairchecks._tally.derived import STATUS_DERIVATIONS, Status
from fairchecks._tally.filters import MISSING, telling_values
from fairchecks._tally.group_by import COARSENED, HEAVIEST, Grouping, Key, Term
from fairchecks._util.caps import CELLS
from fairchecks._util.text import plain_text, quote, quote_all
from fairchecks.errors import DataError

SUMS = ("rows", "people", "weight", "squared_weight")
TEXT_TYPES = (pl.String, pl.Categorical, pl.Enum)
_DAYS = [(day - dt.date(1970, 1, 1)).days for day in (dt.date.min, dt.date.max)]
_STATUSES = pl.Series([status.name.lower() for status in Status])


def count_about(
    grouping: Grouping,
    shifts: Mapping[Term, float],
    group_by: Callable[[Mapping[Term, float]], pl.DataFrame],
) -> pl.DataFrame:
    """Run a group-by whose sums are taken about some shifts, and return its cells.

    A shift comes from the first rows. Where an outlier among those has made it so large that it
    rounds other cells' values away, the group-by runs again without it.
    """
    found = from_result(grouping, group_by(shifts), shifts)

    def drowns(term: Term, shift: float) -> bool:
        means = found[grouping.moment_names(term, "weight")[0]].abs()
        return abs(shift) > 1e3 and bool((means < 1e-5 * abs(shift)).any())

    kept = {term: shift for term, shift in shifts.items() if not drowns(term, shift)}
    return found if kept == shifts else from_result(grouping, group_by(kept), kept)


def from_result(
    grouping: Grouping, result: pl.DataFrame, shifts: Mapping[Term, float]
) -> pl.DataFrame:
    """Take a group-by of `RowExpressions.row`, with its count as `rows`."""
    check_size(grouping, result)
    names = {grouping.key_name(key): key for key in grouping.keys}
    columns = {name: key_text(key, result[name]) for name, key in names.items()}
    for name in SUMS:
        stand_in = "people" if grouping.count and name != "rows" else "rows"
        columns[name] = result[name if name in result.columns else stand_in].cast(pl.Float64)
    for term in grouping.terms:
        for weighting in grouping.weightings:
            mean, spread = grouping.moment_names(term, weighting)
            distance = (result[mean].cast(pl.Float64) / columns[weighting]).fill_nan(0.0)
            columns[mean] = distance + shifts.get(term, 0.0)
            squares = result[spread].cast(pl.Float64) - distance * distance * columns[weighting]
            columns[spread] = squares.clip(lower_bound=0.0)
    columns |= {name: result[name].cast(pl.Float64) for name in extreme_columns(grouping)}
    for term in grouping.extremes:
        for name in grouping.extreme_names(term):
            columns[name] += shifts.get(term, 0.0)
    return pl.DataFrame(columns)


def add_cells(grouping: Grouping, tables: Iterable[pl.DataFrame]) -> pl.DataFrame:
    """Add up tables of cells. Moments merge about their common mean, to keep their precision."""
    cells = pl.concat(tables)
    keys = [grouping.key_name(key) for key in grouping.keys]
    merged = [pl.sum(name) for name in SUMS]
    for term in grouping.terms:
        for name in grouping.weightings:
            mean, spread = map(pl.col, grouping.moment_names(term, name))
            weighting = pl.col(name)
            anchor = mean.get(weighting.arg_max())
            common = anchor + (((mean - anchor) * weighting).sum() / weighting.sum()).fill_nan(0.0)
            merged += [common, spread.sum() + ((mean - common) ** 2 * weighting).sum()]
    merged += [pl.min(n) if n.startswith("least") else pl.max(n) for n in extreme_columns(grouping)]
    # Polars 1.38 gives a wrong `arg_max` for a table of one row.
    total = cells if cells.height == 1 else cells.group_by(keys).agg(merged)
    check_size(grouping, total)
    return total.sort(keys)


def extreme_columns(grouping: Grouping, within: Grouping | None = None) -> list[str]:
    """Name the columns that keep a least or a greatest value, in its own table or a wider one."""
    kept: list[Key | Term] = [*grouping.ranks, *grouping.extremes]
    pairs = map((within or grouping).extreme_names, kept)
    return [name for pair in pairs for name in pair] + [HEAVIEST] * grouping.has_heaviest


def check_size(grouping: Grouping, cells: pl.DataFrame) -> None:
    """Refuse more cells than the limit."""
    if cells.height > CELLS.value:
        refuse_size(grouping, cells)


def refuse_size(grouping: Grouping, sample: pl.DataFrame) -> NoReturn:
    """Name the column that has the most values in a sample of the keys."""
    widest = max(
        (key for key in grouping.keys if key.derivation != "bucket"),
        key=lambda key: sample[grouping.key_name(key)].head(50_000).n_unique(),
    )
    columns = quote_all(dict.fromkeys(key.column for key in grouping.keys))
    advice = {
        "listed": "Give where a range in place of its values, or filter the table first.",
        "text_bands": "Store it as numbers, and list no words under missing.",
        "day_bands": "Store it as dates or times, or as text in UTC.",
    }.get(
        widest.derivation,
        "If it holds identifiers, name another column. If it holds scores, name it in score and "
        "set a cutoff. If it is a feature, round it or sample the rows.",
    )
    if any(key.derivation == "bucket" for key in grouping.keys):
        advice = f"{advice} With cluster, each cell has up to {buckets.BUCKETS} parts."
    raise DataError(
        f"Counting by {columns} gives over {CELLS.value:,} cells, most of all because of "
        f"{quote(widest.column)}. {advice} {CELLS.advice}"
    )


def key_text(key: Key, values: pl.Series) -> pl.Series:
    """Turn what an engine found for a key into text."""
    if key.derivation in STATUS_DERIVATIONS:
        return _STATUSES[values.cast(pl.UInt8)]
    if key.derivation == "bucket" and values.dtype.is_integer():
        return pl.Series(buckets.TEXTS)[values]
    texts = as_text(values)
    if key.derivation == "bands":
        return texts.replace([str(MISSING_CODE), str(UNREADABLE_CODE)], [None, UNREADABLE])
    if key.derivation not in COARSENED:
        return texts
    if key.derivation == "listed":
        texts = texts.fill_null(MISSING)
    distinct = texts.drop_nulls().unique()
    if key.derivation == "listed":
        are_numbers = values.dtype.is_numeric()
        coarse = telling_values(distinct.to_list(), key.values, are_numbers=are_numbers)
    else:
        cuts = [*map(Cut.parse, key.values)]
        coarse = [band_of(text, cuts) for text in distinct]
    return texts.replace(distinct, pl.Series(coarse, dtype=pl.String))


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
        values = values.to_physical().clip(*_DAYS).cast(pl.Date)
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
    """Refuse a column that is compared with a day, and can hold none."""
    raise DataError(
        f"The column {quote(column)} is compared with a day, but has the type {kind}. Check that "
        "the suite names the right column."
    )

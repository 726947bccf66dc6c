"""Weights under which the label is independent of the group (Kamiran and Calders, 2012)."""

from __future__ import annotations

import warnings
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, Literal, TypeVar

import numpy as np
import polars as pl

from fairchecks._engines.dispatch import Deferred
from fairchecks._engines.sources import is_one_shot, is_remote, open_table
from fairchecks._judge.table import read_table
from fairchecks._people import GroupId
from fairchecks._report.words import group_name
from fairchecks._spec.check import Check
from fairchecks._spec.document import resolve_all
from fairchecks._spec.rule import Rule
from fairchecks._tally.cells import key_text
from fairchecks._tally.derived import RowExpressions, Status
from fairchecks._tally.group_by import COARSENED, Key
from fairchecks._tally.plan import Plan
from fairchecks._tally.tally import Tally
from fairchecks._util.arrays import divide
from fairchecks._util.text import quote, series
from fairchecks.analysis._applying import derived, distinct, fields
from fairchecks.analysis._reading import count as count_rows
from fairchecks.errors import DataError, SpecError

AnyTable = TypeVar("AnyTable")
# The weight for each spelling of the groups, the label and what a filter reads.
Weights = Mapping[GroupId, float | None]


def reweigh(
    table: AnyTable,
    *,
    by: str | Sequence[str],
    label: str,
    positive: object = None,
    negative: object = None,
    count: str | None = None,
    missing_values: Literal["error", "exclude"] = "error",
    exact_groups: bool = False,
    name: str = "weight",
    label_cutoff: float | None = None,
    where: Mapping[str, Any] | None = None,
    recode: Mapping[str, Any] | None = None,
) -> AnyTable:
    """Add a column of weights for training, under which every group has the same mix of labels.

    A person's weight is P(group) P(label) / P(group, label). The table is counted once, now. If it
    is lazy it stays so, and the column is computed when it is read.

    Args:
        table: A Polars, pandas, PyArrow, Spark, DuckDB, Ibis or Dask table.
        by: The group column. A list means the intersection.
        label: The column of true outcomes.
        positive: The labels that count as positive. By default, each label is a class of its own.
        negative: The labels that count as negative. Any other is then an error.
        count: A column that says how many people a row stands for. The weight is for each of them.
        missing_values: Whether a missing label is an `error`, or gets a null weight (`exclude`).
        exact_groups: Keep apart spellings that differ only in case, outer spaces or Unicode form.
        name: The new column.
        label_cutoff: Take the outcome to be `label >= label_cutoff`.
        where: Which rows count. The others get a null weight.
        recode: How the values of `by` become groups.

    Raises:
        DataError: If the table does not fit, or could not be handed back.

    Examples:
        >>> weighted = fairchecks.analysis.reweigh(table, by="sex", label="paid", name="w")
        >>> round(weighted["w"].sum())
        400
    """
    import narwhals.stable.v2 as nw

    frame: Any = None if is_one_shot(table) else nw.from_native(table, pass_through=True)
    if isinstance(table, Deferred | Tally) or not isinstance(frame, nw.DataFrame | nw.LazyFrame):
        raise DataError(
            f"reweigh hands the table back with a new column, which a {type(table).__name__} "
            "cannot take. Pass a Polars, pandas, PyArrow, Spark, DuckDB, Ibis or Dask table."
        )
    if not isinstance(name, str) or not name:
        raise SpecError(f"name must be the name of a column, not {quote(name)}.")
    if name in frame.collect_schema().names():
        raise DataError(f"The table already has a column {quote(name)}. Set name to another.")
    options: dict[str, Any] = {"by": by, "label": label, "count": count, "max_difference": 0}
    options |= {"missing_values": missing_values, "exact_groups": exact_groups}
    options |= {"label_cutoff": label_cutoff, "where": where, "recode": recode}
    is_binary = any(option is not None for option in (positive, negative, label_cutoff))
    options |= {"positive": positive, "negative": negative} if is_binary else {"classes": "all"}
    (rule,) = resolve_all([Check("parity", metric="prevalence", **options)], {})
    keys = [*(rule.recoding(column).key for column in rule.by), rule.outcomes["label"].key]
    keys += [condition.key for condition in rule.where]
    columns, weights = [key.column for key in keys], _weights(rule, keys, count_rows(table, [rule]))
    look_up = partial(_look_up, weights, keys)
    if isinstance(table, pl.DataFrame | pl.LazyFrame):
        inputs = fields(columns, table.collect_schema())
        weight = inputs.map_batches(look_up, pl.Float64, is_elementwise=True)
        return table.with_columns(weight.alias(name))  # type: ignore[return-value]
    if is_remote(table):
        added = _in_engine(weights, keys, frame.collect_schema())
    else:
        source = open_table(table)
        wanted = dict.fromkeys(columns, "by")
        batches: Any = source.read(source.find(wanted))
        parts = {
            f"c{position}": pl.nth(list(wanted).index(column))
            for position, column in enumerate(columns)
        }
        values = pl.concat(look_up(batch.select(**parts).to_struct()) for batch in batches)
        column = values.to_arrow() if frame.implementation.is_pyarrow() else values.to_numpy()
        added = nw.new_series(name, column, backend=frame.implementation)
    return frame.with_columns(added.alias(name)).to_native()  # type: ignore[no-any-return]


def _weights(rule: Rule, keys: Sequence[Key], tally: Tally) -> Weights:
    label = rule.outcomes["label"].column
    table = read_table(rule, tally._cells(rule.need))
    groups, known = table.groups.of_cell, table.is_complete
    _, classes = np.unique(table.outcomes["label"], return_inverse=True)
    people = np.zeros((len(table.groups.ids), classes.max(initial=0) + 1))
    np.add.at(people, (groups, classes), table.cells.people * known)
    expected = np.outer(people.sum(axis=1), people.sum(axis=0)) / max(people.sum(), 1)
    if len(lacking := np.flatnonzero(((people == 0) & (expected > 0)).any(axis=1))):
        names = series([group_name(table.groups.ids[position]) for position in lacking])
        warnings.warn(
            f"Some label in {quote(label)} never occurs in {names}, so no weights can give every "
            "group the same mix of labels. Merge small groups, or collect more rows.",
            stacklevel=3,
        )
    weights = divide(expected, people)[groups, classes].tolist()
    spellings = zip(*map(table.cells.text, keys), strict=True)
    return {
        key: weight if is_known else None
        for key, weight, is_known in zip(spellings, weights, known, strict=True)
    }


def _look_up(weights: Weights, keys: Sequence[Key], batch: pl.Series) -> pl.Series:
    """Weigh a struct of what the keys read. A row that was not counted gets null."""
    unique_rows, places = distinct([*map(derived, keys, batch.struct.unnest().get_columns())])
    return pl.Series([weights.get(row) for row in unique_rows], dtype=pl.Float64).gather(places)


def _in_engine(weights: Weights, keys: Sequence[Key], schema: Mapping[str, Any]) -> Any:
    """Write the weights as an expression, for an engine that keeps its rows."""
    import narwhals.stable.v2 as nw

    from fairchecks._engines.narwhals import NarwhalsOperations

    if nested := [key.column for key in keys if key.column not in schema]:
        raise DataError(
            f"In this engine, reweigh cannot read the field {quote(nested[0])}. Give it a column "
            "of its own first."
        )
    types = {key.column: schema[key.column] for key in keys}
    reader = RowExpressions(NarwhalsOperations(Plan((), dict.fromkeys(types, "by")), types))

    def holds(key: Key, text: str | None) -> nw.Expr:
        column, values, dtype = key.column, nw.col(key.column), types[key.column]
        if key.derivation in COARSENED:
            raise DataError(
                f"In this engine, reweigh takes where and edges only for ranges of numbers. Filter "
                f"or band {quote(column)} first."
            )
        if key.reads_number:
            codes = pl.Series(range(len(Status) if key.derivation == "cutoff" else 128))
            code = key_text(key, codes).to_list().index(text)
            return reader.key(key) == code  # type: ignore[no-any-return]
        if text is None:
            return values.is_null() | values.is_nan() if dtype.is_float() else values.is_null()
        if dtype == nw.Boolean:
            return values == (text == "true")
        if dtype.is_integer() or dtype == nw.Float64:
            return values == (int(text) if dtype.is_integer() else float(text))
        if dtype in (nw.String, nw.Categorical, nw.Enum, nw.Date):
            return values.cast(nw.String) == text
        raise DataError(
            f"In this engine, reweigh cannot match values of {quote(column)}, which has the type "
            f"{dtype}. Cast it to text."
        )

    cases = [
        nw.when(*map(holds, keys, row)).then(nw.lit(weight, nw.Float64))
        for row, weight in weights.items()
        if weight is not None
    ]
    return nw.coalesce(cases) if cases else nw.lit(None, nw.Float64)

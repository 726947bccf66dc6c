"""Makes the column that `counterfactual_fairness` compares with the prediction."""

from __future__ import annotations

import operator
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

import narwhals.stable.v2 as nw
import numpy as np

from fairchecks._engines.sources import find_columns
from fairchecks._judge.groups import WITHHELD
from fairchecks._spec.kinds import CUTOFF, Cutoff, side_and_number
from fairchecks._util.text import plain_text, quote
from fairchecks.errors import DataError, SpecError

AnyTable = TypeVar("AnyTable")
_MOST_GROUPS = 50


def with_counterfactual(
    table: AnyTable,
    predict: Callable[[Any], Any],
    *,
    by: str,
    to: Mapping[Any, Any] | None = None,
    cutoff: Cutoff | None = None,
    dependents: Mapping[str, Callable[[Any, Any], Any]] | None = None,
    name: str = "counterfactual",
) -> AnyTable:
    """Add a column of the predictions that people would get in another group.

    The result is only as true as `dependents`. With none, a model that does not read the attribute
    never flips, whatever proxies it uses.

    Args:
        table: A Polars, pandas or PyArrow table. A LazyFrame is collected.
        predict: Takes such a table, and gives one prediction for each row.
        by: The attribute to change.
        to: A mapping from each group to its new value. By default every other group is tried, and
            a prediction that flips is kept if there is one.
        cutoff: The check's cutoff, where `predict` gives scores and several groups are tried.
        dependents: For each feature that the attribute causes, a function that takes the changed
            table and the original one, and gives the feature's new values. They run in order.
        name: The new column.

    Raises:
        DataError: If a column is lacking, or a function gives the wrong number of values.
        SpecError: If nobody's attribute would change, so that no decision could flip.

    Examples:
        >>> rows = fairchecks.with_counterfactual(table, lambda t: t["score"] >= 0.5, by="sex")
        >>> rows.columns[-1]
        'counterfactual'
    """
    frame: Any = nw.from_native(table)
    was_lazy = isinstance(frame, nw.LazyFrame)
    frame = frame.collect() if was_lazy else frame
    find_columns(frame.columns, dict.fromkeys(dependents or {}, "dependents") | {by: "by"})
    if name in frame.columns:
        raise DataError(f"The table already has a column {quote(name)}. Set name to another.")
    factual = _values(predict(frame.to_native()), frame, "predict")
    kept, furthest = factual, np.zeros(len(frame))
    worlds = _worlds(frame[by], to)
    is_score = factual.dtype.kind == "f" and bool((np.nan_to_num(factual) % 1).any())
    if is_score and len(worlds) > 2 and cutoff is None:
        raise SpecError(
            "predict gives scores, and which group's score flips a decision depends on the cutoff. "
            "Set cutoff, or set to."
        )
    for moved, values in worlds:
        changed = frame.with_columns(values)
        for column, make in (dependents or {}).items():
            made = _values(make(changed.to_native(), frame.to_native()), frame, quote(column))
            changed = changed.with_columns(_series(column, made, frame))
        other = _values(predict(changed.to_native()), frame, "predict")
        distance = _distance(factual, other, cutoff) * moved
        kept, furthest = np.where(distance > furthest, other, kept), np.maximum(distance, furthest)
    frame = frame.with_columns(_series(name, kept, frame))
    return (frame.lazy() if was_lazy else frame).to_native()  # type: ignore[no-any-return]


def _worlds(column: Any, to: Mapping[Any, Any] | None) -> list[tuple[Any, Any]]:
    """Return, for each change of the attribute, who moves and the whole new column."""
    texts = np.array([plain_text(value) for value in column.to_list()], dtype=object)
    texts[column.is_null().to_numpy()] = None
    # A group's value is taken from a row that has it, which keeps the column's type.
    row_of = {text: row for row, text in enumerate(texts) if text is not None}
    if to is None:
        if len(row_of) > _MOST_GROUPS:
            raise SpecError(f"{quote(column.name)} has over {_MOST_GROUPS} values to try. Set to.")
        choices = [np.full(len(texts), row_of[text]) for text in sorted(row_of)]
    else:
        moves = {plain_text(old): plain_text(new) for old, new in to.items()}
        if lacking := [text for text in row_of if moves.get(text) not in row_of]:
            is_public = lacking[0] in moves or (texts == lacking[0]).sum() > 1
            name = quote(lacking[0] if is_public else WITHHELD)
            raise SpecError(
                f"to gives the group {name} no new value that the table holds. "
                "Map each group to another."
            )
        choices = [np.array([row_of.get(moves.get(text), row) for row, text in enumerate(texts)])]
    if not any((texts[rows] != texts).any() for rows in choices if len(rows)):
        raise SpecError(f"Nobody's {quote(column.name)} would change, so no decision could flip.")
    return [(texts[rows] != texts, column[rows.tolist()]) for rows in choices]


def _values(given: Any, frame: Any, source: str) -> Any:
    values = np.asarray(given)
    if values.shape != (len(frame),):
        raise DataError(
            f"The function for {source} gave the shape {values.shape} for {len(frame):,} rows. "
            "It must give one value for each row."
        )
    return values


def _series(name: str, values: Any, frame: Any) -> Any:
    data = values.tolist() if values.dtype == object else values
    return nw.new_series(name, data, backend=frame.implementation)


def _distance(one: Any, other: Any, cutoff: Cutoff | None) -> Any:
    """Return 0 for no change, 1 for a change, 2 for a flip at the cutoff, and 3 if missing."""
    flips = False
    if cutoff is not None:
        side, number = side_and_number(CUTOFF.require("cutoff", cutoff))
        is_high = operator.gt if side in ("above", "at_most") else operator.ge
        flips = is_high(one, number) != is_high(other, number)
    return np.select([other != other, flips, one != other], [3, 2, 1])

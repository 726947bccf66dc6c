"""The joined table."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import polars as pl

from fairchecks._engines.dispatch import Deferred, preview
from fairchecks._engines.sources import is_one_shot, is_remote
from fairchecks._join.frames import tally_frames
from fairchecks._join.links import Link, with_keys
from fairchecks._options import kinds
from fairchecks._tally.plan import Plan
from fairchecks._tally.tally import Tally
from fairchecks.errors import DataError, SpecError


@dataclass(frozen=True, eq=False)
class Joined(Deferred):
    """Tables that are joined once a suite says which columns it needs."""

    _table: Any = field(repr=False)
    _links: tuple[Link, ...] = field(repr=False)

    @property
    def _tables(self) -> list[Any]:
        return [self._table, *(link.table for link in self._links)]

    @property
    def _one_shot(self) -> bool:
        return any(map(is_one_shot, self._tables))

    def _tally(self, plan: Plan) -> Tally:
        if hasattr(type(self._table), "_tally_joined"):
            return self._table._tally_joined(plan, self._links)  # type: ignore[no-any-return]
        if is_remote(self._table):
            from fairchecks._join.remote import tally_remotely

            return tally_remotely(self._table, plan, self._links)
        return tally_frames(self._table, plan, self._links)

    def _preview(self, plan: Plan, rows: int) -> pl.DataFrame:
        """Set the tables' own rows side by side. A name that two have could not be read."""
        parts = [preview(table, with_keys(plan, self._links), rows) for table in self._tables]
        times = Counter(name for part in parts for name in part.columns)
        own = [column for part in parts for column in part if times[column.name] == 1]
        return pl.DataFrame([each.extend_constant(None, rows - len(each)) for each in own])


def _engine(table: object) -> object:
    """Tell apart the places where a join can run."""
    if hasattr(type(table), "_tally_joined"):
        return id(table._connection)  # type: ignore[attr-defined]
    return type(table).__module__.partition(".")[0] if is_remote(table) else None


def join(
    predictions: object, /, *others: object, on: str | Sequence[str], many_to_one: bool = False
) -> Joined:
    """Name predictions with their labels or attributes as one table. Nothing is read yet.

    Every prediction is kept. One with no match has missing values, and the report counts those.
    A key that appears twice in a table is an error.

    Args:
        predictions: Any table, or an earlier join, to add a table that has another key.
        *others: Tables that hold further columns.
        on: The key's column or columns, which every table has.
        many_to_one: Whether several predictions may have one key, as for a person seen twice.

    Raises:
        SpecError: If there is no key, or nothing to join.
        DataError: If the tables live on different engines.

    Examples:
        >>> decisions, labels = table.drop("paid"), table.select("id", "paid")
        >>> suite.evaluate(fairchecks.join(decisions, labels, on="id")).rows
        400
    """
    keys = kinds.COLUMNS.require("on", on)
    if not others:
        raise SpecError("join takes the predictions, and then at least one more table.")
    if any(isinstance(other, Joined) for other in others):
        raise SpecError("Only the first table of a join may be a join. Put it first.")
    keys = keys if isinstance(keys, tuple) else (keys,)
    many_to_one = kinds.FLAG.require("many_to_one", many_to_one)
    links = tuple(Link(other, keys, many_to_one) for other in others)
    if isinstance(predictions, Joined):
        predictions, links = predictions._table, predictions._links + links
    joined = Joined(predictions, links)
    if len(set(map(_engine, joined._tables))) > 1:
        raise DataError(
            "The tables of a join must be on one engine or one connection, or all be files and "
            "tables in memory. Move the smaller ones to where the predictions are."
        )
    return joined

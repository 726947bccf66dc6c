"""Predictions joined by key to tables of labels and of protected attributes."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import polars as pl

from fairchecks._engines.batches import collect
from fairchecks._engines.dispatch import Deferred, preview
from fairchecks._engines.lakehouse import faults_of, open_lakehouse
from fairchecks._engines.polars import run_plan
from fairchecks._engines.sources import Source, is_one_shot, is_remote, open_table
from fairchecks._files.scan import Files, Reading
from fairchecks._spec.kinds import COLUMNS, FLAG
from fairchecks._tally.cells import as_text, refuse_type
from fairchecks._tally.partitions import Match
from fairchecks._tally.plan import Link, Plan, assign, refuse_repeats, table_name, with_keys
from fairchecks._tally.tally import Tally
from fairchecks._util.text import quote_all
from fairchecks.errors import DataError, SpecError

WantedColumns = dict[str, pl.Series]


def _tally_frames(predictions: object, plan: Plan, links: Sequence[Link]) -> Tally:
    """Join, and then count what the plan asks for."""
    reading, keyed_plan = Reading(), with_keys(plan, links)
    tables = [_read(predictions, keyed_plan, links[0].keys, reading)]
    tables += [_read(link.table, keyed_plan, link.keys, reading) for link in links]
    reading.refuse_unused_options(plan)
    taken = assign(plan, links, tables)
    columns, matches = {name: tables[0][name] for name in taken[0]}, []
    for position, link in enumerate(links, 1):
        matching_rows, height = _match(columns, tables[position], link, position)
        columns |= {name: tables[position][name].gather(matching_rows) for name in taken[position]}
        names, unmatched = tuple(taken[position] or link.keys), matching_rows.null_count()
        spare = height - matching_rows.drop_nulls().n_unique()
        matches.append(Match(names, len(matching_rows), unmatched, spare))
    joined = pl.DataFrame({f"c{index}": columns[name] for index, name in enumerate(plan.columns)})
    tally = run_plan(plan, replace(open_table(joined), names=list(plan.columns)))
    return replace(reading.attach_to(tally), _joins=tuple(matches))


def _read(table: object, plan: Plan, keys: tuple[str, ...], reading: Reading) -> WantedColumns:
    """Return whichever of the plan's columns a table has. A file must have its own keys."""
    if not isinstance(table, Files):
        with faults_of(table):
            source = open_lakehouse(table)
            reading.notes += source.notes
            if source.origin:
                reading.origins.append(source.origin)
            return _collect(source, plan)
    parts: list[WantedColumns] = []

    def add(source: Source) -> None:
        parts.append(_collect(source, plan))
        if unshared := parts[0].keys() ^ parts[-1].keys():
            raise DataError(
                f"Only some files of its table have {quote_all(sorted(unshared))}. "
                "Give them all the same columns."
            )

    table._read(plan, reading, add, optional=[name for name in plan.columns if name not in keys])
    return {name: pl.concat(_alike([part[name] for part in parts])) for name in parts[0]}


def _collect(source: Source, plan: Plan) -> WantedColumns:
    present = {column: role for column, role in plan.columns.items() if column in source.names}
    if not present:
        return {}
    frames = source.read(source.find(present))
    parts = [collect(frames)] if isinstance(frames, pl.LazyFrame) else [*frames]
    for name, dtype in zip(present, parts[0].dtypes, strict=True):
        if dtype.is_nested() or dtype == pl.Object:
            refuse_type(name, dtype.base_type(), as_number=False)
    return {
        name: pl.concat(_alike([part.to_series(position) for part in parts]))
        for position, name in enumerate(present)
    }


def _alike(columns: list[pl.Series]) -> list[pl.Series]:
    """Give columns one type, through plain text where theirs differ."""
    return columns if len({column.dtype for column in columns}) == 1 else [*map(as_text, columns)]


def _key(values: pl.Series) -> pl.Series:
    """A NaN or blank key is missing, and matches nothing."""
    if values.dtype.is_integer():
        return values
    text = as_text(values)
    return text.set(text.str.strip_chars() == "", None)


def _match(
    predictions: WantedColumns, other: WantedColumns, link: Link, table_index: int
) -> tuple[pl.Series, int]:
    """Return each prediction's row in the other table, or null, and that table's height."""
    names = [f"k{index}" for index in range(len(link.keys))]
    pairs = [_alike([_key(predictions[key]), _key(other[key])]) for key in link.keys]
    left, right = (
        pl.DataFrame(dict(zip(names, side, strict=True))) for side in zip(*pairs, strict=True)
    )
    for place, keys in [(0, left), (table_index, right)][link.many_to_one :]:
        if (known := keys.drop_nulls()).n_unique() < known.height:
            refuse_repeats(place, link.keys, known.filter(known.is_duplicated()).n_unique())
    if right.height and right.drop_nulls().is_empty():
        raise DataError(
            f"Every key in {table_name(table_index)} is missing. Check {quote_all(link.keys)}."
        )
    joined = left.join(right.with_row_index("row"), names, "left", maintain_order="left")
    return joined["row"], right.height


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
            from fairchecks._engines.narwhals import tally_remotely

            return tally_remotely(self._table, plan, self._links)
        return _tally_frames(self._table, plan, self._links)

    def _preview(self, plan: Plan, rows: int) -> pl.DataFrame:
        """Set the tables' own rows side by side. A name that two have could not be read."""
        parts = [preview(table, with_keys(plan, self._links), rows) for table in self._tables]
        times = Counter(name for part in parts for name in part.columns)
        unambiguous = [column for part in parts for column in part if times[column.name] == 1]
        return pl.DataFrame(
            [column.extend_constant(None, rows - len(column)) for column in unambiguous]
        )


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
    keys = COLUMNS.require("on", on)
    if not others:
        raise SpecError("join takes the predictions, and then at least one more table.")
    if any(isinstance(other, Joined) for other in others):
        raise SpecError("Only the first table of a join may be a join. Put it first.")
    keys = keys if isinstance(keys, tuple) else (keys,)
    many_to_one = FLAG.require("many_to_one", many_to_one)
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

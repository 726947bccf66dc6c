"""A join in Polars, of files and tables in memory. Each is read once, in the columns needed."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from typing import Any

import polars as pl

from fairchecks._engines.lakehouse import faults_of, open_lakehouse
from fairchecks._engines.polars.run import run_plan
from fairchecks._engines.sources import Source, open_table
from fairchecks._engines.versions import collect
from fairchecks._files.options import ReadOptions
from fairchecks._files.scan import Files
from fairchecks._join.links import Link, assign, refuse_repeats, table_name, with_keys
from fairchecks._tally.cells import as_text, refuse_type
from fairchecks._tally.parts import Match
from fairchecks._tally.plan import Plan
from fairchecks._tally.tally import Tally
from fairchecks._util.text import quote_all
from fairchecks.errors import DataError

Columns = dict[str, pl.Series]
# The options that some file could use. Tables that are read alike, as by one command, share them.
Usable = dict[ReadOptions, set[str]]


def tally_frames(predictions: object, plan: Plan, links: Sequence[Link]) -> Tally:
    """Join, and then count what the plan asks for."""
    notes: list[str] = []
    tables = [predictions, *(link.table for link in links)]
    keys = [links[0].keys, *(link.keys for link in links)]
    every = with_keys(plan, links)
    usable: Usable = {}
    origins: list[Mapping[str, Any]] = []
    scales: set[tuple[str, str]] = set()
    read = [
        _read(each, every, own, notes, usable, origins, scales)
        for each, own in zip(tables, keys, strict=True)
    ]
    for options, names in () if plan.is_first_pass else usable.items():
        options.refuse_unusable(names)
    taken = assign(plan, links, read)
    columns, matches = {name: read[0][name] for name in taken[0]}, []
    for at, link in enumerate(links, 1):
        places, rows = _match(columns, read[at], link, at)
        columns |= {name: read[at][name].gather(places) for name in taken[at]}
        spare = rows - places.drop_nulls().n_unique()
        matches.append(
            Match(tuple(taken[at] or link.keys), len(places), places.null_count(), spare)
        )
    joined = pl.DataFrame({f"c{at}": columns[name] for at, name in enumerate(plan.columns)})
    tally = run_plan(plan, replace(open_table(joined), names=list(plan.columns)))
    is_literal = bool(usable) and all(options.is_literal for options in usable)
    tally = replace(tally, _sources=tuple(origins), _scales=frozenset(scales))
    return replace(tally, _notes=tuple(notes), _joins=tuple(matches), _literal=is_literal)


def _read(
    table: object,
    plan: Plan,
    keys: tuple[str, ...],
    notes: list[str],
    usable: Usable,
    origins: list[Mapping[str, Any]],
    scales: set[tuple[str, str]],
) -> Columns:
    """Return whichever of the plan's columns a table has. A file must have its own keys."""
    if not isinstance(table, Files):
        with faults_of(table):
            source = open_lakehouse(table)
            notes += source.notes
            origins += [source.origin] if source.origin else []
            return _collect(source, plan)
    parts: list[Columns] = []

    def add(source: Source) -> None:
        parts.append(_collect(source, plan))
        if odd := parts[0].keys() ^ parts[-1].keys():
            raise DataError(
                f"Only some files of its table have {quote_all(sorted(odd))}. "
                "Give them all the same columns."
            )

    optional = [column for column in plan.columns if column not in keys]
    own = usable.setdefault(table._options, set())
    with closing(table._sources(plan, notes, optional, own, plan.named, origins)) as sources:
        for source in sources:
            source.consume(add)
            scales |= table._scales_of(source)
    return {name: pl.concat(_alike([part[name] for part in parts])) for name in parts[0]}


def _collect(source: Source, plan: Plan) -> Columns:
    held = {column: role for column, role in plan.columns.items() if column in source.names}
    if not held:
        return {}
    frames = source.read(source.find(held))
    parts = [collect(frames)] if isinstance(frames, pl.LazyFrame) else [*frames]
    for name, dtype in zip(held, parts[0].dtypes, strict=True):
        if dtype.is_nested() or dtype == pl.Object:
            refuse_type(name, dtype.base_type(), as_number=False)
    return {
        name: pl.concat(_alike([part.to_series(at) for part in parts]))
        for at, name in enumerate(held)
    }


def _alike(columns: list[pl.Series]) -> list[pl.Series]:
    """Give columns one type, through plain text where theirs differ."""
    return columns if len({each.dtype for each in columns}) == 1 else [*map(as_text, columns)]


def _key(values: pl.Series) -> pl.Series:
    """A NaN or blank key is missing, and matches nothing."""
    if values.dtype.is_integer():
        return values
    text = as_text(values)
    return text.set(text.str.strip_chars() == "", None)


def _match(predictions: Columns, other: Columns, link: Link, at: int) -> tuple[pl.Series, int]:
    """Return each prediction's row in the other table, or null, and that table's height."""
    names = [f"k{index}" for index in range(len(link.keys))]
    pairs = [_alike([_key(predictions[key]), _key(other[key])]) for key in link.keys]
    left, right = (
        pl.DataFrame(dict(zip(names, side, strict=True))) for side in zip(*pairs, strict=True)
    )
    for place, keys in [(0, left), (at, right)][link.many_to_one :]:
        if (known := keys.drop_nulls()).n_unique() < known.height:
            refuse_repeats(place, link.keys, known.filter(known.is_duplicated()).n_unique())
    if right.height and right.drop_nulls().is_empty():
        raise DataError(f"Every key in {table_name(at)} is missing. Check {quote_all(link.keys)}.")
    found = left.join(right.with_row_index("row"), names, "left", maintain_order="left")
    return found["row"], right.height

"""A join on Spark, DuckDB, Ibis or Dask, through Narwhals. Only counts come back."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import narwhals.stable.v2 as nw

from fairchecks._engines.narwhals import collect, project, run_remotely, with_columns
from fairchecks._engines.sources import find_columns
from fairchecks._join.links import Link, assign, refuse_repeats, wanted, with_keys
from fairchecks._tally.parts import Match
from fairchecks._tally.plan import Plan
from fairchecks._tally.tally import Tally


def tally_remotely(predictions: Any, plan: Plan, links: Sequence[Link]) -> Tally:
    """Join, and then count what the plan asks for."""
    plan.refuse_rows()
    tables = [
        with_columns(t, with_keys(plan, links).columns)
        for t in (predictions, *(link.table for link in links))
    ]
    names = [[*map(str, table.columns)] for table in tables]
    taken = assign(plan, links, names)
    # Safe names, which are the same for a column in every table.
    safe = {name: f"j{at}" for at, name in enumerate(with_keys(plan, links).columns)}
    frames = []
    for at, table in enumerate(tables):
        columns = wanted(links, taken, at)
        frame = project(table, find_columns(names[at], columns))
        old = frame.collect_schema().names()
        frames.append(frame.rename(dict(zip(old, map(safe.__getitem__, columns), strict=True))))
    joined, rows, matches = frames[0], _height(frames[0]), []
    for at, link in enumerate(links, 1):
        own = [safe[key] for key in link.keys]
        joined, other = _keyed(joined, frames[at], own), _keyed(frames[at], joined, own)
        keys = [f"key_{name}" for name in own]
        left, right = joined.drop_nulls(keys), other.drop(own).drop_nulls(keys)
        for place, frame in [(0, left), (at, right)][link.many_to_one :]:
            times = frame.group_by(keys).agg(nw.len().alias("times"))
            refuse_repeats(place, link.keys, _height(times.filter(nw.col("times") > 1)))
        unmatched = rows - _height(left.join(right, on=keys, how="semi"))
        spare = _height(other) - _height(right.join(left, on=keys, how="semi"))
        matches.append(Match(tuple(taken[at] or link.keys), rows, unmatched, spare))
        joined = joined.join(right, on=keys, how="left").drop(keys)
    native = joined.select(nw.col(safe[name]).alias(name) for name in plan.columns).to_native()
    return replace(run_remotely(plan, native), _joins=tuple(matches))


def _keyed(
    frame: nw.LazyFrame[Any], other: nw.LazyFrame[Any], keys: list[str]
) -> nw.LazyFrame[Any]:
    """Add the keys as they are compared. A cast of text to a number could fail, and quote a key."""
    own, others = frame.collect_schema(), other.collect_schema()
    columns = {}
    for name in keys:
        key = nw.col(name)
        if not (own[name].is_numeric() and others[name].is_numeric()):
            text = key.cast(nw.String)
            key = nw.when(~key.is_null() & (text.str.strip_chars() != "")).then(text)
        elif own[name].is_float():
            key = key.fill_nan(None)
        columns[f"key_{name}"] = key
    return frame.with_columns(**columns)


def _height(frame: nw.LazyFrame[Any]) -> int:
    return int(collect(frame.select(rows=nw.len()))["rows"].item())

"""Chooses who runs a plan."""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial

import numpy as np
import polars as pl

from fairchecks._engines.lakehouse import faults_of, open_lakehouse
from fairchecks._engines.polars import run_plan
from fairchecks._engines.sources import first_rows, is_one_shot, is_remote
from fairchecks._tally.derived import Status
from fairchecks._tally.group_by import Condition, GroupBy, Key
from fairchecks._tally.plan import MedianRange, Plan
from fairchecks._tally.tally import Tally, parted, without_rare_texts
from fairchecks._util.progress import one_pass
from fairchecks.errors import DataError, SpecError


class Deferred(ABC):
    """A table that is opened only once the plan is known, such as a set of files."""

    @abstractmethod
    def _tally(self, plan: Plan) -> Tally:
        """Read the table and count what the plan asks for."""

    def _preview(self, plan: Plan, rows: int) -> pl.DataFrame:
        """Return some rows of all its plain columns. It has at least the plan's columns."""
        raise DataError(f"The columns of a {type(self).__name__} cannot be listed.")

    @property
    def _one_shot(self) -> bool:
        """Whether reading uses the table up. `is_one_shot` looks for this name."""
        return False


# How engines say that they could not convert or parse a value. They go on to quote it, or its row.
_QUOTES_A_VALUE = re.compile(
    r"conversion (from|error)|could not (convert|parse)|failed to parse|(csv|json) (parse )?error"
    r"|error parsing|malformed[ _]|invalid input syntax|invalid_input|cannot_parse|mismatch_input",
    re.IGNORECASE,
)


@contextmanager
def hiding_values() -> Iterator[None]:
    """Take a quoted value out of an engine's error, which may reach a log or an alert."""
    try:
        yield
    except (DataError, SpecError):
        raise
    except Exception as error:
        if not _QUOTES_A_VALUE.search(str(error)):
            raise
        message = (
            "The table's own query failed on a value, as when a cast meets a word or a line of a "
            "file is faulty. To see the value, run that query by itself."
        )
        error.args, error.__cause__, error.__context__ = (message,), None, None
        if _QUOTES_A_VALUE.search(str(error)):  # Spark keeps its text elsewhere
            raise DataError(message) from None
        raise


@hiding_values()
def make_tally(plan: Plan, table: object) -> Tally:
    """Run a plan where the table lives. Only a median takes a pass of its own."""
    plan = replace(plan.for_engine(), memo={})
    if plan.windows:
        if is_one_shot(table):
            raise DataError(
                "scoring_rate reads the table twice, to find the median first, and a stream can be "
                "read only once. Read the stream into a table or a file."
            )
        histograms = _run(plan.first_pass(), table)
        plan = plan.with_windows(partial(_window, histograms))
    tally = _run(plan, table)
    tables: dict[GroupBy, pl.DataFrame] = {}
    for counted, cells in tally._tables.items():
        parts = plan.together.get(counted)
        for group_by, own in (parted(counted, cells, parts) if parts else {counted: cells}).items():
            tables[group_by] = without_rare_texts(group_by, own, plan.filtered)
    return replace(tally, _tables=tables)


@one_pass()
def _run(plan: Plan, table: object) -> Tally:
    if isinstance(table, Deferred):
        return table._tally(plan)
    if is_remote(table):
        from fairchecks._engines.narwhals import run_remotely

        return run_remotely(plan, table)
    with faults_of(table):
        source = open_lakehouse(table)
        sources = (source.origin,) if source.origin else ()
        return replace(run_plan(plan, source), _notes=source.notes, _sources=sources)


@hiding_values()
def preview(table: object, plan: Plan, rows: int) -> pl.DataFrame:
    """Return a few rows of all of a table's columns, to tell what kind each is."""
    if isinstance(table, Deferred):
        return table._preview(plan, rows)
    if is_remote(table):
        from fairchecks._engines.narwhals import first_remote_rows

        return first_remote_rows(table, rows)
    if isinstance(table, pl.DataFrame):
        table = table.gather_every(max(table.height // max(rows, 1), 1))
    with faults_of(table):
        return first_rows(open_lakehouse(table), rows)


def _window(histograms: Tally, group_by: GroupBy, where: tuple[Condition, ...]) -> MedianRange:
    """Return the least and the greatest score of the bin that holds the median."""
    cells, (key,) = histograms._arrays[group_by].meeting(where), group_by.ranks
    scored = cells.statuses(Key(key.column, "number")) != Status.MISSING
    if not (cells.weight * scored).any():
        return 0.0, 0.0
    bins = cells.numbers(key)
    order = np.argsort(bins)
    running = np.cumsum((cells.weight * scored)[order])
    # Sums of weights round differently in the second pass, so a bin that nearly holds it counts.
    first, last = bins[
        order[running.searchsorted(running[-1] / 2 * np.array([1 - 1e-9, 1 + 1e-9]))]
    ]
    near = scored & (bins >= first) & (bins <= last)
    least, most = cells.extremes(key)
    return float(least[near].min()), float(most[near].max())

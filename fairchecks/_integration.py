"""What the integrations share. They reach the core's private parts through this module alone."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from functools import cache
from typing import Any

import polars as pl

from fairchecks._engines.dispatch import Deferred, preview
from fairchecks._engines.sources import (
    Frames,
    Source,
    find_columns,
    is_one_shot,
    is_remote,
    open_table,
)
from fairchecks._job import Job
from fairchecks._metrics.registry import ALL_METRICS
from fairchecks._outputs import BY_SUFFIX, ReportFiles
from fairchecks._records import refuse_same_ids, slug
from fairchecks._report import tables, words
from fairchecks._report.report import warn_unpassed
from fairchecks._spec.check import CRITERIA, Check
from fairchecks._spec.options import OPTIONS, Options
from fairchecks._spec.rule import POOLS
from fairchecks._storage.locations import Location, Name, is_name, is_url, locate
from fairchecks._storage.stores import stores_from
from fairchecks._suite import Suite, as_suite
from fairchecks._tally.tally import Tally
from fairchecks._util.extras import needs_extra, release
from fairchecks._util.text import counted, printable, quote, series
from fairchecks.errors import DataError, SpecError

# An integration proves that its tool can be trusted on `unfair_table`, which must fail demographic
# parity with these options.
UNFAIR_OPTIONS: dict[str, Any] = {"by": "group", "prediction": "decision", "min_ratio": 0.8}


def unfair_table() -> pl.LazyFrame:
    """Return a table in which one group is always selected, and the other never."""
    return pl.LazyFrame({"group": ["a", "a", "b", "b"], "decision": [True, True, False, False]})


__all__ = [
    "ALL_METRICS",
    "CRITERIA",
    "OPTIONS",
    "POOLS",
    "Frames",
    "Job",
    "Location",
    "Name",
    "Options",
    "SharedScan",
    "Source",
    "as_suite",
    "columns_of",
    "counted",
    "find_columns",
    "is_name",
    "is_one_shot",
    "is_url",
    "locate",
    "needs_extra",
    "open_table",
    "printable",
    "quote",
    "refuse_same_ids",
    "release",
    "report_file",
    "series",
    "slug",
    "stores_from",
    "tables",
    "warn_unpassed",
    "words",
]


def report_file(target: object) -> ReportFiles:
    """Return where the whole report goes, which may be nowhere."""
    if target is None:
        return ReportFiles()
    path = locate(target, "report_path") if is_name(target) else None
    if path is None or path.suffix.lower() not in BY_SUFFIX:
        raise SpecError(
            f"report_path must end in one of {', '.join(BY_SUFFIX)}, which sets the format, "
            f"but it is {str(target)!r}."
        )
    return ReportFiles({path: BY_SUFFIX[path.suffix.lower()]})


def _merge(suites: Sequence[Suite]) -> Suite:
    checks = [check.to_dict() for suite in suites for check in suite._runnable_checks]
    return Suite(
        Check.from_dict(check | {"name": str(position)}) for position, check in enumerate(checks)
    )


def columns_of(suites: Sequence[Suite]) -> list[str]:
    """List the columns that some suites read."""
    return list(_merge(suites)._plan.columns)


def _column_names(table: Any, suites: Sequence[Suite]) -> set[str]:
    """Return the names in a table's schema. No row is read."""
    if isinstance(table, Deferred):
        return set(preview(table, _merge(suites)._plan, rows=0).columns)
    return set(map(str, table.columns) if is_remote(table) else open_table(table).names)


def _can_read(suite: Suite, names: Collection[str]) -> bool:
    """Whether a table has the suite's columns. A name with a dot may be a field of one."""
    return all(name in names or name.partition(".")[0] in names for name in suite._plan.columns)


class SharedScan:
    """One pass over a table for several suites, of which an integration judges each by itself.

    A suite that names an absent column stays out of the pass, so that its error hides no other
    suite's verdict.
    """

    def __init__(self, suites: Sequence[Suite]) -> None:
        self._suites = suites
        self._sharing: Sequence[Suite] | None = None
        self._outcome: Tally | DataError | None = None

    def tally(self, suite: Suite, open_rows: Callable[[], object]) -> Tally:
        """Return a tally that serves one of the suites, or raise what kept it from being made."""
        table = cache(open_rows)
        if len(self._suites) == 1:
            return suite._read(table())
        if self._sharing is None:
            names = _column_names(table(), self._suites)
            self._sharing = [other for other in self._suites if _can_read(other, names)]
        if suite not in self._sharing:
            return suite._read(table())  # the engine says which column it lacks
        if self._outcome is None:
            try:
                self._outcome = _merge(self._sharing)._read(table())
            except DataError as error:
                self._outcome = error
        if isinstance(self._outcome, DataError):
            raise self._outcome
        return self._outcome

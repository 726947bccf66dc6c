"""How a report stops a Python program, or warns it."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterable

import polars as pl

from fairchecks._records import Result
from fairchecks._report.messages.words import failure_text, result_text
from fairchecks._report.report import Report
from fairchecks.errors import FairnessError, FairnessWarning


def enforce(report: Report, depth: int) -> Report:
    """Raise if a check blocks. `depth` counts the frames up to the user's, for a warning."""
    if not report.passed:
        raise FairnessError(failure_text(report), report)
    warn_unpassed(report.results, stacklevel=depth + 1)
    return report


def warn_unpassed(
    results: Iterable[Result], *, stacklevel: int, category: type[Warning] = FairnessWarning
) -> None:
    """Warn of each result that lets a table through without passing it, unless it is `info`."""
    for result in results:
        if result.verdict != "pass" and result.severity != "info":
            warnings.warn(result_text(result), category, stacklevel=stacklevel + 1)


def enforce_when_run(table: pl.LazyFrame, judge: Callable[[pl.DataFrame], Report]) -> pl.LazyFrame:
    """Put a check into a plan, as a step that sees all the rows and that nothing moves past."""

    def check(rows: pl.DataFrame) -> pl.DataFrame:
        enforce(judge(rows), depth=1)
        return rows

    return table.map_batches(
        check,
        streamable=False,
        predicate_pushdown=False,
        projection_pushdown=False,
        slice_pushdown=False,
    )

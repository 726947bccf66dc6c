"""Turns results into pandera's errors and warnings."""

from __future__ import annotations

import sys
from collections.abc import Mapping
from typing import Any, NamedTuple

import polars as pl
from pandera.errors import SchemaError, SchemaErrorReason, SchemaErrors, SchemaWarning

from fairchecks import FairnessWarning
from fairchecks._integration import SharedScan, warn_unpassed, words


class GateWarning(SchemaWarning, FairnessWarning):
    """A warning that filters for either library catch."""


class Failure(NamedTuple):
    """One check's error, and the text of each of its failure cases."""

    error: SchemaError
    cases: list[str]


def judge(schema: Any, checks: Mapping[int, Any], table: Any) -> list[Failure]:
    """Run a schema's fairness checks in one pass. Warn of those that do not pass or block."""
    suites = {at: check.suite for at, check in checks.items()}
    scan = SharedScan(list(suites.values()))
    failures = []

    def fail(at: int, message: str, cases: list[str], reason: SchemaErrorReason) -> Any:
        error = SchemaError(  # type: ignore[no-untyped-call]
            schema,
            table,
            message,
            failure_cases=_frame_like(table, cases),
            check=checks[at],
            check_index=at,
            reason_code=reason,
        )
        failures.append(Failure(error, cases))
        return error

    for at, suite in suites.items():
        try:
            report = suite.evaluate(scan.tally(suite, lambda: table))
        except Exception as cause:  # pandera reports any exception in a check as its error
            text = f"{type(cause).__name__}: {cause}"
            message = f"The fairness check could not run. {text}"
            fail(at, message, [text], SchemaErrorReason.CHECK_ERROR).__cause__ = cause
            continue
        for result in report.results:
            if result.blocking and not checks[at].raise_warning:
                cases = words.offenders(result) or [f"{result.reason}: {result.message}"]
                message = words.result_text(result).replace("\n", " \n")  # pandera joins the lines
                fail(at, message, cases, SchemaErrorReason.DATAFRAME_CHECK).result = result
            else:
                warn_unpassed([result], stacklevel=4, category=GateWarning)
    return failures


def _frame_like(table: Any, cases: list[str]) -> Any:
    """Return failure cases in the library of the table."""
    frame = pl.DataFrame({"failure_case": cases})
    pandas, arrow = sys.modules.get("pandas"), sys.modules.get("pyarrow")
    if pandas and isinstance(table, pandas.DataFrame):
        return pandas.DataFrame({"index": None, "failure_case": cases})
    return frame.to_arrow() if arrow and isinstance(table, arrow.Table) else frame


def gather(
    schema: Any, others: list[SchemaError], failures: list[Failure], table: Any
) -> SchemaErrors:
    """Put fairness failures beside a schema's other errors.

    pandera takes a frame of failure cases for rows of the table, and gives each a row's index. So
    each case goes in as a single value, for which every backend leaves the index empty.
    """

    def with_case(error: SchemaError, case: object, message: str) -> SchemaError:
        return SchemaError(  # type: ignore[no-untyped-call]
            error.schema,
            None,
            message,
            failure_cases=case,
            check=error.check,
            check_index=error.check_index,
            reason_code=error.reason_code,
        )

    # On Polars, pandera cannot put a check's plain False into one column with text.
    joinable = [
        with_case(error, "False", str(error))
        if failures and error.failure_cases is False
        else error
        for error in others
    ]
    by_check = [with_case(error, cases[0], str(error)) for error, cases in failures]
    by_case = [with_case(error, case, "") for error, cases in failures for case in cases]
    gathered = SchemaErrors(schema, joinable + by_check, table)
    gathered.failure_cases = SchemaErrors(schema, joinable + by_case, table).failure_cases
    if isinstance(gathered.message, list):  # PySpark's backend leaves the summary to its caller
        _summarize(gathered, [*others, *(failure.error for failure in failures)], table)
    gathered.schema_errors = others + [failure.error for failure in failures]
    return gathered


def _summarize(gathered: SchemaErrors, errors: list[SchemaError], table: Any) -> None:
    """Add errors to those that pandera keeps on a Spark frame, and make all of them the message."""
    kept = getattr(getattr(table, "pandera", None), "errors", None) or {}
    summary = {category: dict(reasons) for category, reasons in kept.items()}
    for error in errors:
        entry = {"schema": gathered.schema.name, "column": None, "check": error.check.name}
        reasons = summary.setdefault("DATA", {})
        name = error.reason_code.name
        reasons[name] = [*reasons.get(name, ()), entry | {"error": str(error)}]
    gathered.message, gathered.args = summary, (summary,)
    gathered.error_counts = {r: len(each) for rs in summary.values() for r, each in rs.items()}
    if hasattr(type(table), "pandera"):
        table.pandera.errors = summary

"""A check as the query of a SQL rule, which gives one number."""

from __future__ import annotations

from collections.abc import Collection
from enum import IntEnum

from fairchecks._notes import Reason
from fairchecks._spec.rule import Rule
from fairchecks._sql_export.steps import Steps
from fairchecks._sql_export.verdict import Answer, add_decision


class QueryResult(IntEnum):
    """The value of an exported query. Users read these numbers, so they are permanent."""

    PASS = 0
    GAP_TOO_WIDE = 1
    UNREADABLE_OR_MISSING_VALUES = 2
    UNDER_TWO_GROUPS = 3
    ABSENT_GROUP = 4
    TOO_MUCH_EXCLUDED = 5
    CONSTANT_OUTCOME = 6
    UNDEFINED_RATE = 7
    INVERTED_PREDICTION = 8


_RESULTS: dict[str, QueryResult] = {
    "pass": QueryResult.PASS,
    "fail": QueryResult.GAP_TOO_WIDE,
    "error": QueryResult.UNREADABLE_OR_MISSING_VALUES,
    Reason.EMPTY_TABLE: QueryResult.UNDER_TWO_GROUPS,
    Reason.TOO_FEW_GROUPS: QueryResult.UNDER_TWO_GROUPS,
    Reason.ABSENT_GROUP: QueryResult.ABSENT_GROUP,
    Reason.TOO_MUCH_EXCLUDED: QueryResult.TOO_MUCH_EXCLUDED,
    Reason.CONSTANT_PREDICTION: QueryResult.CONSTANT_OUTCOME,
    Reason.CONSTANT_LABEL: QueryResult.CONSTANT_OUTCOME,
    Reason.UNDEFINED_METRIC: QueryResult.UNDEFINED_RATE,
    Reason.INVERTED_PREDICTION: QueryResult.INVERTED_PREDICTION,
}


def _result(answer: Answer) -> QueryResult:
    return _RESULTS[answer.reason or answer.verdict]


def _only_errors(answer: Answer) -> QueryResult:
    return _result(answer) if answer.verdict == "error" else QueryResult.PASS


def make_query(
    rule: Rule, dialect: str, texts: Collection[str], *, only_errors: bool = False
) -> str:
    """Write a query that gives one `QueryResult`. `texts` are the columns declared as text."""
    steps = Steps(dialect, table="{object}")
    finding = add_decision(steps, rule, texts).expression(_only_errors if only_errors else _result)
    return steps.query(f"SELECT {finding} AS finding")

"""A report as Polars tables."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import polars as pl

from fairchecks._records import Result
from fairchecks._report.messages.tables import by_subgroup
from fairchecks._report.messages.words import plain_name

_FIGURES = ("value", "numerator", "denominator", "difference", "ratio", "lower", "upper")


def of_checks(results: Sequence[Result]) -> pl.DataFrame:
    """Return a row for each check."""
    schema: dict[str, Any] = {
        "name": pl.String,
        "criterion": pl.String,
        "by": pl.List(pl.String),
        "verdict": pl.String,
        "blocking": pl.Boolean,
        "reason": pl.String,
        "severity": pl.String,
        "value": pl.Float64,
        "lower": pl.Float64,
        "upper": pl.Float64,
        "limit": pl.Float64,
        "message": pl.String,
    }
    rows = [
        (
            *(r.name, r.criterion, list(r.by), r.verdict, r.blocking, r.reason, r.severity),
            *(r.observed.value, r.observed.lower, r.observed.upper),
            *(*r.limit.values(), r.message),
        )
        for r in results
    ]
    return pl.DataFrame(rows, schema=schema, orient="row")


def of_groups(results: Sequence[Result]) -> pl.DataFrame:
    """Return a row for each metric of each group that was compared."""
    names = ("check", "by", "segment", "group", "metric", "positive")
    schema: dict[str, Any] = dict.fromkeys(names, pl.String) | dict.fromkeys(_FIGURES, pl.Float64)
    rows = [
        (
            *(result.name, " & ".join(result.by), row.segment and plain_name(row.segment.values())),
            *(plain_name(row.group.values()), row.metric, row.positive),
            *(getattr(row, name) for name in _FIGURES),
            *(row.people, row.verdict),
        )
        for result in map(by_subgroup, results)
        for row in result.groups
    ]
    return pl.DataFrame(rows, schema | {"people": pl.Int64, "verdict": pl.String}, orient="row")

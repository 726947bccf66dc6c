"""One cutoff for everyone, moved over the whole range of the score."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any

import numpy as np
import polars as pl

from fairchecks._metrics.registry import METRICS
from fairchecks._report.messages.words import percent
from fairchecks._suite import Suite
from fairchecks._util.text import counted, plain_text, series
from fairchecks.analysis._confusion import rate
from fairchecks.analysis._options import read_number
from fairchecks.analysis._reading import read
from fairchecks.analysis._subject import Names, Subject, read_subject
from fairchecks.analysis._thresholds.scores import spread
from fairchecks.analysis._thresholds.trace import Trace, needs, trace
from fairchecks.analysis._words import Limits, TextResult, limits_of, remarks

# The cutoffs that a chart shows, and the passing runs whose ends it adds to those.
_MOST_ROWS, _MOST_RUNS = 200, 10


@dataclass(frozen=True, repr=False, eq=False)
class Sweep(TextResult):
    """What a suite says at each cutoff, where the decision is `score >= cutoff`.

    Attributes:
        passing: The first and last cutoff of each run at which nothing blocks. It is None if a
            check that blocks was left out, since no cutoff is then known to pass.
        checks: The `gap` and `verdict` of each `check` at each `cutoff`.
        rates: Every metric of each `group` at each `cutoff`.
        gaps: The widest `difference` and `ratio` of every `metric` at each `cutoff`.
        left_out: The checks that could not be judged at another cutoff, each with the reason.
        notes: What else a reader should know.
    """

    passing: tuple[tuple[float, float], ...] | None
    checks: pl.DataFrame
    rates: pl.DataFrame
    gaps: pl.DataFrame
    left_out: Mapping[str, str]
    notes: tuple[str, ...]
    _table: pl.DataFrame = field(repr=False)
    _limits: Limits | None = None
    _cutoff: float | None = None
    _answer = "passing"

    def to_polars(self) -> pl.DataFrame:
        """Return a row for each `cutoff`, with `passed`, `selection_rate` and `accuracy`."""
        return self._table.clone()

    def __str__(self) -> str:
        return "\n".join([*self._findings(), *remarks(self.left_out, self.notes)])

    def _repr_html_(self) -> str:
        from fairchecks.analysis._notebook import sweep_html

        notes = remarks(self.left_out, self.notes)
        return sweep_html(self._findings(), self._chart_rows(), self._limits, notes)

    def _chart_rows(self) -> tuple[dict[str, Any], ...]:
        """Return as many cutoffs as a chart can show, each with the checks' gaps and verdicts."""
        ends = {self._cutoff, *(end for run in (self.passing or ())[:_MOST_RUNS] for end in run)}
        kept = set(spread(np.ones(self._table.height), _MOST_ROWS).tolist())
        rows: dict[float, dict[str, Any]] = {
            row["cutoff"]: row
            | {"present": row["cutoff"] == self._cutoff, "gaps": {}, "verdicts": {}}
            for at, row in enumerate(self._table.to_dicts())
            if at in kept or row["cutoff"] in ends
        }
        for cutoff, name, gap, verdict in self.checks.iter_rows():
            if cutoff in rows:
                rows[cutoff]["gaps"][name], rows[cutoff]["verdicts"][name] = gap, verdict
        return tuple(rows.values())

    def _findings(self) -> list[str]:
        tried = counted(self._table.height, "cutoff")
        if self.passing is None:
            lines = [f"None of {tried} is known to pass, as a check that blocks was left out."]
        elif not self.passing:
            lines = [f"The suite passes at none of {tried}."]
        else:
            passed = self._table.filter("passed")
            runs = [" to ".join(dict.fromkeys(map(_number, run))) for run in self.passing]
            lines = [f"The suite passes at {passed.height:,} of {tried}: {series(runs)}."]
            lines += _most_accurate("Of these, the", passed)
        return lines + _most_accurate("Whatever the verdict, the", self._table)


def _number(cutoff: float) -> str:
    return str(plain_text(cutoff))


def _most_accurate(lead: str, table: pl.DataFrame) -> list[str]:
    at = table["accuracy"].arg_max()
    if at is None:
        return []
    best = table.row(at, named=True)
    return [
        f"{lead} most accurate is {_number(best['cutoff'])}, with {percent(best['accuracy'])} "
        f"correct and {percent(best['selection_rate'])} selected."
    ]


def sweep(suite: Suite, table: object, *, checks: Names = None, points: int | None = None) -> Sweep:
    """Judge a suite at each cutoff on its score, in place of its prediction or its own cutoff.

    Args:
        suite: A suite that names a score.
        table: A table, or a tally from `fairchecks.analysis.tally`.
        checks: The names of the checks to judge, each as if it blocked. By default, all.
        points: The most cutoffs to spread over the scores. By default, a few seconds' worth.
            More are added in and around the passing runs.

    Raises:
        SpecError: If the suite names no score, or has no check of a decision.
        DataError: If the table does not fit the suite.

    Examples:
        >>> gaps = fairchecks.analysis.sweep(suite, table).to_polars()
    """
    subject = read_subject(suite, checks)
    subject.require("A sweep", score=True)
    if points is not None:
        points = int(read_number("points", points, "a whole number from 2", True, minimum=2))
    tally = read(table, *needs(subject), own=subject.fixed, subject=subject)
    return summarise(subject, trace(subject, tally, points))


def summarise(subject: Subject, found: Trace) -> Sweep:
    """Lay a trace out in tables."""
    cutoffs = pl.Series("cutoff", found.cutoffs, pl.Float64)

    def placed(tables: list[pl.DataFrame]) -> pl.DataFrame:
        table = pl.concat(tables).sort("at", maintain_order=True)
        return table.drop("at").insert_column(0, cutoffs.gather(table["at"]))

    schema = {"at": pl.Int64, "check": pl.String, "gap": pl.Float64, "verdict": pl.String}
    rows = [
        (at, name, judgement.gap, judgement.verdict)
        for name, judgements in found.judgements.items()
        for at, judgement in enumerate(judgements)
    ]
    overall = {n: rate(METRICS[n], found.profiles[0].total) for n in ("selection_rate", "accuracy")}
    passed = pl.Series(found.passed, dtype=pl.Boolean)
    runs = [
        list(run) for ok, run in groupby(np.arange(len(passed)), found.passed.__getitem__) if ok
    ]
    ranges = tuple((found.cutoffs[run[0]], found.cutoffs[run[-1]]) for run in runs)
    table = pl.DataFrame({"cutoff": cutoffs, "passed": passed, **overall}).fill_nan(None)
    return Sweep(
        passing=ranges if found.is_whole else None,
        checks=placed([pl.DataFrame(rows, schema=schema, orient="row")]),
        rates=placed([profile.rates() for profile in found.profiles]),
        gaps=placed([profile.gaps() for profile in found.profiles]),
        left_out=found.left_out,
        notes=(*found.caveats, *found.notes, *_uselessness(found, table)),
        _table=table,
        _limits=limits_of(subject.moving),
        _cutoff=subject.cutoff,
    )


def _uselessness(found: Trace, table: pl.DataFrame) -> list[str]:
    """Say so if no cutoff that passes is as accurate as one decision for everyone."""
    labels = found.profiles[0].total[0].sum(axis=0)[:2]
    best = table.filter("passed")["accuracy"].drop_nulls().to_numpy()
    if not len(best) or best.max() >= (constant := labels.max() / labels.sum()) - 1e-12:
        return []
    return [
        "The cutoffs that pass are less accurate than giving everyone the same decision, which "
        f"reaches {percent(constant)}."
    ]

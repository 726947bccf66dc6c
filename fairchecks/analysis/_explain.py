"""One tally for all the calculations, and their figures as tables for a report's charts."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fairchecks._evaluate.earlier import Baseline, earlier_results
from fairchecks._evaluate.figures import strict
from fairchecks._report import Report
from fairchecks._spec.rule import Rule
from fairchecks._stats.arms import Floats
from fairchecks._suite import Suite
from fairchecks._tally.engines import Deferred
from fairchecks._tally.parts import PartitionId
from fairchecks._tally.plan import Plan
from fairchecks._tally.tally import Tally
from fairchecks.analysis._confusion import read_money
from fairchecks.analysis._feasibility import SLOW, assess
from fairchecks.analysis._frontier import draw
from fairchecks.analysis._reading import read
from fairchecks.analysis._scores import spread
from fairchecks.analysis._subject import Subject, read_subject, require_suite
from fairchecks.analysis._sweep import summarise
from fairchecks.analysis._trace import EFFORT, needs, trace
from fairchecks.errors import DataError, SpecError

Tables = dict[str, tuple[dict[str, Any], ...]]

_MOST_ROWS, _MOST_FRONTIERS, _MOST_POINTS = 200, 4, 40
_SECONDS = 1.5


def tally(suite: Suite, table: object, *, partition: PartitionId | None = None) -> Tally:
    """Read a table once, for the suite itself and for every calculation on it.

    It is `suite.tally` with histograms of the score. Such tallies add up and can be saved, as
    others can.

    Raises:
        DataError: If the table lacks a column that the suite names.
        SpecError: If no check is of a decision, or one cannot be judged from counts that add up.
    """
    subject = read_subject(suite)
    joint = subject.joint(subject.together, decided=True)
    scored = [*needs(subject)[0], subject.scored(joint)] if subject.score else []
    return suite.tally(_Further(table, suite, [*scored, joint]), partition=partition)


@dataclass(frozen=True)
class _Further(Deferred):
    """A table of which more is counted than its suite asks for."""

    table: object
    suite: Suite
    rules: list[Rule]

    def _tally(self, plan: Plan) -> Tally:
        return read(self.table, self.rules, own=self.suite._rules)


def explain(
    suite: Suite,
    table: object,
    *,
    baseline: Baseline | None = None,
    values: Mapping[str, float] | None = None,
    volume: float | None = None,
) -> Report:
    """Evaluate a suite, and add its sweep, frontier and feasibility to `report.tables`.

    The HTML report draws them. Whatever the table cannot serve is left out, and the verdicts are
    those of `suite.evaluate`.

    Args:
        suite: The suite.
        table: A table or a tally.
        baseline: An earlier report, or its JSON file, for the checks with `max_worsening`.
        values: What each kind of outcome is worth, as for `frontier`.
        volume: The number of decisions for which money is reckoned.
    """
    # Mistakes in the request are found before a stream is used up.
    read_money(values, volume)
    earlier_results(require_suite(suite)._rules, baseline)
    counts = tally_for_charts(suite, table)
    report = suite.evaluate(counts, baseline=baseline)
    charts = chart_tables(suite, counts, values=values, volume=volume)
    return replace(report, tables={**report.tables, **charts})


def tally_for_charts(suite: Suite, table: object) -> Tally:
    """Count what the suite needs and, as far as the table allows, what its charts need."""
    attempts: list[list[Rule]] = []
    with suppress(SpecError):
        subject = read_subject(suite)
        plain = [subject.overall(rule, decided=True) for rule in subject.moving]
        plain += [subject.joint(subject.held)]
        with_label, without = needs(subject) if subject.score else ([], [])
        attempts = [[*with_label, *plain], plain, without]
    return read(table, *filter(None, attempts), [], own=suite._rules)


def chart_tables(
    suite: Suite,
    tally: Tally,
    *,
    values: Mapping[str, float] | None = None,
    volume: float | None = None,
) -> Tables:
    """Give rows of strict JSON by title, leaving out whatever the tally cannot serve."""
    money = read_money(values, volume)
    parts: list[Callable[[Subject], Tables]] = [
        lambda subject: _sweep(subject, tally),
        lambda subject: _frontier(subject, tally, money),
        lambda subject: _feasibility(subject, tally),
    ]
    tables: Tables = {}
    for part in parts:
        with suppress(DataError, SpecError):
            tables |= part(read_subject(suite))
    return tables


def _sweep(subject: Subject, tally: Tally) -> Tables:
    subject.require("A sweep", score=True)
    found = trace(subject, tally, None, EFFORT / 4)
    swept = summarise(found)
    ends = {subject.cutoff, *(end for run in (swept.passing or ())[:10] for end in run)}
    kept = set(spread(np.ones(len(found.cutoffs)), _MOST_ROWS).tolist())
    rows = tuple(
        row
        | {"present": row["cutoff"] == subject.cutoff}
        | {"gaps": {name: each[at].gap for name, each in found.rulings.items()}}
        | {"verdicts": {name: each[at].verdict for name, each in found.rulings.items()}}
        for at, row in enumerate(swept.to_polars().to_dicts())
        if at in kept or row["cutoff"] in ends
    )
    if swept.passing is None:
        return {"sweep": rows}
    runs = tuple({"from": first, "to": last} for first, last in swept.passing[:_MOST_ROWS])
    return {"sweep": rows, "passing_cutoffs": runs}


def _frontier(subject: Subject, tally: Tally, money: Floats | None) -> Tables:
    subject.require("A frontier", label=True, score=True)
    rules = sorted(subject.together, key=lambda rule: rule.severity != "critical")[:_MOST_FRONTIERS]
    rows = []
    for rule in rules:
        share = 1 / len(rules)
        points, _ = draw(subject.alone(rule), tally, money, _SECONDS * share, EFFORT / 4 * share)
        for kind in dict.fromkeys(point.kind for point in points):
            alike = [point for point in points if point.kind == kind]
            rows += [
                strict(alike[at]._asdict()) for at in spread(np.ones(len(alike)), _MOST_POINTS)
            ]
    return {"frontier": tuple(rows)}


def _feasibility(subject: Subject, tally: Tally) -> Tables:
    subject.require("Accuracy", label=True, held=True)
    found = assess(subject, tally, _SECONDS)
    keys = ("status", "lower", "upper", "baseline", "present")
    rows = tuple(
        {
            "scope": scope,
            **{key: getattr(each, key) for key in keys},
            # A report's reader has no time limit to raise.
            "message": each.message.replace(f" {SLOW}", ""),
            "left_out": dict(each.left_out),
        }
        for scope, each in (("any_classifier", found), ("this_score", found.with_score))
        if each is not None
    )
    return {"feasibility": rows}

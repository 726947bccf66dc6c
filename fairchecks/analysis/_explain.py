"""What a report's charts show of the trade-offs, and how many rows a verdict needs."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import polars as pl

from fairchecks._engines.dispatch import Deferred
from fairchecks._engines.sources import is_one_shot
from fairchecks._judge.days import Counts
from fairchecks._judge.evidence import POWER, Outlook
from fairchecks._judge.verdict import Outcome
from fairchecks._notes import Reason
from fairchecks._report.blocks import Grid
from fairchecks._report.report import Report
from fairchecks._spec.rule import DEFAULT_CONFIDENCE, Rule
from fairchecks._suite import Baseline, Suite, earlier_results, outcome_of
from fairchecks._tally.days import AsOf, Day, read_as_of
from fairchecks._tally.partitions import PartitionId
from fairchecks._tally.plan import Plan
from fairchecks._tally.tally import Tally
from fairchecks._util.arrays import Floats
from fairchecks._util.text import inert, printable, quote, series
from fairchecks.analysis._cutoffs import summarise
from fairchecks.analysis._frontier import Point, assess, draw, thinned
from fairchecks.analysis._optimize.program import Budget
from fairchecks.analysis._reading import (
    DecisionChecks,
    NoDaysError,
    UncountedError,
    count,
    judge_as_it_is,
    read,
    read_day,
    read_decision_checks,
    read_number,
    require_suite,
)
from fairchecks.analysis._replay import (
    CROWDED,
    EFFORT,
    REVERSED,
    read_money,
    swept_checks,
    trace,
    with_labels,
)
from fairchecks.analysis._words import TextResult, grid_lines
from fairchecks.errors import DataError, SpecError

Tables = dict[str, tuple[dict[str, Any], ...]]

_MOST_RUNS, _MOST_FRONTIERS = 200, 4
# For the frontiers together, and for feasibility. No clock bounds it, so a report never varies.
_WORK = 2.0
# What a page says in place of the notes that name options.
_PLAIN = {" ".join(note): note[0] for note in (CROWDED, REVERSED)}
# An audit tries so many cutoffs, and these gaps besides half of the present one. See `draw`.
_AUDITED_CUTOFFS, _AUDITED_STEPS = 50, (2, 4, 12)


def tally(suite: Suite, table: object, *, partition: PartitionId | None = None) -> Tally:
    """Read a table once, for the suite itself and for every calculation on it.

    It is `suite.tally` with histograms of the score. Such tallies add up and can be saved, as
    others can.

    Raises:
        DataError: If the table lacks a column that the suite names.
        SpecError: If no check is of a decision, or one cannot be judged from counts that add up.

    Examples:
        >>> counts = fairchecks.analysis.tally(suite, table)
        >>> sweep = fairchecks.analysis.sweep(suite, counts)
    """
    decision_checks = read_decision_checks(suite)
    joints = decision_checks.joints(decision_checks.together, decided=True)
    rules = joints
    if decision_checks.score:
        rules = [*swept_checks(decision_checks), *with_labels(decision_checks)]
        rules += [*map(decision_checks.scored, joints)]
    return suite.tally(_Further(table, suite, rules), partition=partition)


@dataclass(frozen=True)
class _Further(Deferred):
    """A table of which more is counted than its suite asks for."""

    table: object
    suite: Suite
    rules: list[Rule]

    def _tally(self, plan: Plan) -> Tally:
        return count(self.table, self.rules, gate=self.suite._rules)


def explain(
    suite: Suite,
    table: object,
    *,
    as_of: Day | None = None,
    baseline: Baseline | None = None,
    values: Mapping[str, float] | None = None,
    volume: float | None = None,
) -> Report:
    """Evaluate a suite, and add its sweep, frontier and feasibility to `report.tables`.

    The HTML report draws them. The table `caveats` says what was left out and why. The verdicts are
    those of `suite.evaluate`.

    Args:
        suite: The suite.
        table: A table, a tally or a history.
        as_of: The day with which the suite's windows end. By default, today in UTC.
        baseline: An earlier report, or its JSON file, for the checks with `max_worsening`.
        values: What each kind of outcome is worth, as for `frontier`.
        volume: The number of decisions for which money is reckoned.

    Examples:
        >>> page = fairchecks.analysis.explain(suite, table).render("html")
    """
    # Mistakes in the request are found before a stream is used up.
    if (money := read_money(values, volume)) is not None:
        read_decision_checks(suite).require("A frontier in money", label=True, score=True)
    earlier_results(require_suite(suite)._rules, baseline)
    day = read_as_of(as_of)
    try:
        counts = read_for_charts(suite, table, day)
    except DataError:
        # No schema shows a bad value, and one that only a chart reads must not stop the gate.
        if is_one_shot(table):
            raise
        counts = suite._count(table, day)
    report = suite.evaluate(counts, baseline=baseline)
    charts = _chart_tables(suite, counts, money)
    return replace(report, tables={**report.tables, **charts})


def read_for_charts(suite: Suite, table: object, as_of: AsOf) -> Counts:
    """Count what the suite needs and, as far as the table allows, what its charts need."""
    try:
        decision_checks = read_decision_checks(suite)
    except SpecError:  # no chart is of such a suite
        return read(table, as_of, gate=suite._rules)
    charted = [decision_checks.overall(rule, decided=True) for rule in decision_checks.moving]
    charted += [decision_checks.joint(decision_checks.constraints)]
    if decision_checks.score:
        charted += [*swept_checks(decision_checks), *with_labels(decision_checks)]
    return read(table, as_of, optional=charted, gate=suite._rules, decision_checks=decision_checks)


def _chart_tables(suite: Suite, counts: Counts, money: Floats | None) -> Tables:
    """Return rows of strict JSON by title, leaving out whatever the counts cannot serve."""
    parts: dict[str, Callable[[DecisionChecks], tuple[Tables, Iterable[str]]]] = {
        "the sweep": lambda decision_checks: _sweep(decision_checks, counts),
        "the frontier": lambda decision_checks: _frontier(decision_checks, counts, money),
        "feasibility": lambda decision_checks: _feasibility(decision_checks, counts),
    }
    tables: Tables = {}
    notes: list[str] = []
    lacking: dict[str, list[str]] = defaultdict(list)
    for title, part in parts.items():
        try:
            decision_checks = read_decision_checks(suite)
            part_tables, part_notes = part(decision_checks)
        except SpecError:  # the suite does not ask this question
            continue
        except DataError as error:
            lacking[_reason(decision_checks, error)].append(title)
        else:
            tables, notes = tables | part_tables, [*notes, *part_notes]
    notes += [f"Not shown: {series(titles)}. {why}" for why, titles in lacking.items()]
    rows = tuple({"note": _PLAIN.get(note, note)} for note in dict.fromkeys(notes))
    return tables | ({"caveats": rows} if rows else {})


def _reason(decision_checks: DecisionChecks, error: DataError) -> str:
    """Say why a part is not shown. The error's own words are for whoever can change the code."""
    if isinstance(error, NoDaysError):
        return str(error)
    scores = [f"scores in {quote(decision_checks.score)}"] if decision_checks.score else []
    labels = [f"outcomes in {quote(decision_checks.label.column)}"] if decision_checks.label else []
    if isinstance(error, UncountedError):
        return f"That needs the {series([*scores, *labels])}, which were not all available."
    return f"The groups, or the {series([*scores, *labels])}, do not allow that calculation."


def _sweep(decision_checks: DecisionChecks, counts: Counts) -> tuple[Tables, Iterable[str]]:
    decision_checks.require("A sweep", score=True)
    swept = summarise(decision_checks, trace(decision_checks, counts, None, EFFORT / 4))
    rows = swept._chart_rows()
    may_worsen = (
        rule.severity == "critical" and rule.max_worsening is not None
        for rule in decision_checks.rules
    )
    if swept.passing is None or any(may_worsen):
        return {"sweep": rows}, swept.notes
    runs = tuple({"from": first, "to": last} for first, last in swept.passing[:_MOST_RUNS])
    return {"sweep": rows, "passing_cutoffs": runs}, swept.notes


def _frontier(
    decision_checks: DecisionChecks, counts: Counts, money: Floats | None
) -> tuple[Tables, Iterable[str]]:
    decision_checks.require("A frontier", label=True, score=True)
    ranked = sorted(decision_checks.together, key=lambda rule: rule.severity != "critical")
    rules, others = ranked[:_MOST_FRONTIERS], ranked[_MOST_FRONTIERS:]
    rows: list[dict[str, Any]] = []
    notes: list[str] = []
    if others:
        names = series([printable(rule.name) for rule in others], most=len(others))
        notes.append(f"Not shown: the frontier of {names}. A report has at most {_MOST_FRONTIERS}.")
    faults: dict[str, DataError] = {}
    for rule in rules:
        budget, effort = Budget(_WORK / len(rules)), EFFORT / 4 / len(rules)
        try:
            alone = decision_checks.alone(rule)
            swept = trace(alone, counts, None, effort)
            points, rule_notes = draw(alone, counts, swept, money, budget)
        except DataError as error:
            faults[rule.name] = error
        else:
            rows, notes = rows + thinned(points), notes + rule_notes
    if faults and not rows:
        raise next(iter(faults.values()))
    for name, fault in faults.items():
        notes.append(
            f"Not shown: the frontier of {printable(name)}. {_reason(decision_checks, fault)}"
        )
    return {"frontier": tuple(rows)}, notes


def _feasibility(decision_checks: DecisionChecks, counts: Counts) -> tuple[Tables, Iterable[str]]:
    decision_checks.require("Accuracy", label=True, constraints=True)
    assessed = assess(decision_checks, counts, Budget(_WORK), advise=False)
    keys = ("status", "lower", "upper", "baseline", "present", "message")
    rows = tuple(
        {
            "scope": scope,
            **{key: getattr(result, key) for key in keys},
            "left_out": dict(result.left_out),
        }
        for scope, result in (("any_classifier", assessed), ("this_score", assessed.with_score))
        if result is not None
    )
    return {"feasibility": rows}, (
        *assessed.notes,
        *(() if assessed.with_score is None else assessed.with_score.notes),
    )


def audit_tables(suite: Suite, counts: Counts, money: Floats | None, drawn: str | None) -> Tables:
    """Return an audit's sweep and frontier. Half of each present gap stands in for a limit.

    Only the criterion that is `drawn` gets cutoffs by group at further gaps.
    """
    decision_checks = read_decision_checks(suite)
    if decision_checks.score is None:  # the low scores are the positive ones
        return {}
    rules = []
    for rule in decision_checks.moving:
        # A hair more, so that rounding rules out no gap that is exactly half.
        half = (judge_as_it_is(rule, counts).gap or 0) / 2 + 1e-9
        halved = replace(rule, name=rule.check.criterion, limit=rule.limit.at(half))
        rules.append(decision_checks.alone(halved).lead)
    decision_checks = replace(decision_checks, rules=(*rules,), moving=(*rules,), lead=rules[0])
    points: list[Point] = []
    try:
        swept = trace(decision_checks, counts, _AUDITED_CUTOFFS, refines=False)
        for rule in rules if decision_checks.label else ():
            alone, budget = decision_checks.alone(rule), Budget(_WORK / len(rules))
            steps = _AUDITED_STEPS if rule.name == drawn else ()
            points += draw(alone, counts, swept, money, budget, steps)[0]
    except DataError as error:
        return {
            "caveats": ({"note": f"Not shown: other cutoffs. {_reason(decision_checks, error)}"},)
        }
    figures = ("cutoff", "present", "selection_rate", "accuracy", "gaps")
    rows = summarise(decision_checks, swept)._chart_rows()
    return {
        "sweep": tuple({key: row[key] for key in figures} for row in rows),
        "frontier": tuple(thinned(points)),
        "caveats": tuple({"note": _PLAIN.get(note, note)} for note in swept.caveats),
    }


_SCHEMA: dict[str, Any] = {"check": pl.String, "verdict": pl.String}
_SCHEMA |= dict.fromkeys(("rows", "nights", "rows_if_equal", "nights_if_equal"), pl.Int64)
_SCHEMA |= {"reason": pl.String}


@dataclass(frozen=True, repr=False, eq=False)
class SampleSize(TextResult):
    """The rows that each check needs for a verdict by confidence bounds.

    Attributes:
        power: The chance with which so many rows give the verdict.
    """

    power: float
    _table: pl.DataFrame = field(repr=False)
    _answer = "to_polars()"

    def to_polars(self) -> pl.DataFrame:
        """Return a row for each `check`.

        If the table's figures are the true ones, the `verdict` takes so many `rows` in all, or so
        many `nights` like those of the table. `rows_if_equal` and `nights_if_equal` are what a pass
        takes with no true gap. A figure is null if no number would do, or there is none to give.
        `reason` says why a table is unfit to plan from.
        """
        return self._table.clone()

    def __str__(self) -> str:
        header = ["check", "verdict", "rows", "nights", "rows if equal", "nights if equal"]
        rows = [
            [
                printable(check),
                verdict or reason,
                *("-" if size is None else f"{size:,}" for size in sizes),
            ]
            for check, verdict, *sizes, reason in self._table.rows()
        ]
        lead = f"The rows that each check needs for a verdict, with {self.power * 100:.10g}% power."
        return inert("\n".join([lead, *grid_lines(Grid("Sample sizes", header, rows, labels=2))]))


def sample_size(
    suite: Suite,
    table: object,
    power: float = POWER,
    *,
    as_of: Day | None = None,
    baseline: Baseline | None = None,
) -> SampleSize:
    """Work out how many rows like a table's each check needs, to be decided by its bounds.

    A check with no `confidence` is taken at 0.95. A night is one day or partition of its window,
    and otherwise the whole table. With `count`, the rows are people. With `cluster`, they must come
    from new clusters, so no nights are given.

    Args:
        suite: The suite.
        table: A table, a tally or a history.
        power: The chance with which the verdict should come.
        as_of: The day with which the suite's windows end. By default, today in UTC.
        baseline: An earlier report, or its JSON file, for the checks with `max_worsening`.

    Raises:
        DataError: If the table does not fit the suite.

    Examples:
        >>> fairchecks.analysis.sample_size(suite, table).to_polars()["verdict"].to_list()
        ['fail']
    """
    suite = require_suite(suite)
    power = read_number("power", power, "from 0.5 to 0.99", minimum=0.5, maximum=0.99)
    earlier = earlier_results(suite._rules, baseline)
    counts, rows = suite._count(table, read_day(as_of, suite, table)), []
    for rule in suite._rules:
        tally = counts.of(rule)
        nights = sum(part.rows > 0 for part in tally._parts) or 1
        by_bounds = replace(rule, confidence=rule.confidence or DEFAULT_CONFIDENCE)
        rows.append(_row(outcome_of(by_bounds, tally, earlier.get(rule.name)), power, nights))
    return SampleSize(power, pl.DataFrame(rows, _SCHEMA, orient="row"))


def _row(outcome: Outcome, power: float, nights: int) -> list[object]:
    rule = outcome.rule
    if outcome.reason not in (None, Reason.TOO_FEW_ROWS):
        return [rule.name, *[None] * 5, str(outcome.reason)]
    if rule.has_overlap:
        return [rule.name, *[None] * 5, "overlapping_groups"]
    if outcome.verdict == "fail" and not outcome.has_failed:  # so the window's days are not alike
        return [rule.name, "fail", *[None] * 4, "failed_stretch"]
    outlook = Outlook(outcome, power)
    sizes = [
        math.ceil(growth * unit) if growth and unit else None
        for growth in (outlook.growth, outlook.growth_if_even)
        for unit in (outcome.table.headcount, 0 if rule.cluster else nights)
    ]
    return [rule.name, outlook.verdict, *sizes, None]

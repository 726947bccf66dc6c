"""Other cutoffs: one for everyone, swept over the score, or one for each group."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import groupby
from typing import Any, Literal

import numpy as np
import polars as pl

from fairchecks._judge.days import Counts
from fairchecks._judge.table import read_table
from fairchecks._metrics.registry import METRICS
from fairchecks._report.blocks import Grid
from fairchecks._report.trade_offs import changes_chart, sweep_chart, sweep_grid
from fairchecks._report.words import LEGAL_WARNING, description_of, figure, group_cell, percent
from fairchecks._spec.rule import Rule
from fairchecks._suite import Suite
from fairchecks._tally.days import Day
from fairchecks._util.text import counted, plain_text, printable, quote, series
from fairchecks.analysis._applying import Decider, read_key, read_seed
from fairchecks.analysis._optimize.policies import Policies, Policy, settle
from fairchecks.analysis._optimize.program import Budget
from fairchecks.analysis._reading import (
    DecisionChecks,
    Judged,
    Names,
    judge_as_it_is,
    read,
    read_day,
    read_decision_checks,
    read_number,
    read_seconds,
)
from fairchecks.analysis._replay import (
    Profile,
    Trace,
    one_for_each_by,
    present_accuracy,
    rate,
    read_utility,
    spread,
    swept_checks,
    trace,
    with_labels,
)
from fairchecks.analysis._words import (
    Limits,
    TextResult,
    gauges_of,
    grid_lines,
    limits_of,
    notebook_html,
    remarks,
)
from fairchecks.errors import DataError, SpecError

_CHECKS = {"check": pl.String, "limit": pl.Float64, "before": pl.Float64, "after": pl.Float64}
_OUTCOMES = {
    True: "They meet the limits.",
    False: "They do NOT pass the gate.",
    None: "They may NOT pass the gate, since a check that blocks was not judged.",
}
_DRAWN = "They meet the limits on average, but a draw may NOT pass the gate."
_VERDICTS = {"verdict_before": pl.String, "verdict_after": pl.String}


@dataclass(frozen=True, repr=False, eq=False)
class Cutoffs(TextResult):
    """A cutoff for each group. Using them is often unlawful: see `warning`.

    The figures are for the table on which they were chosen. Judge them on fresh rows. For
    randomised cutoffs, they are averages over the draws.

    Attributes:
        met: Whether no check blocks with them, or None if one that may block was not judged,
            or passes on average and blocks some draws.
        accuracy: The accuracy with them.
        present: The accuracy of the decisions in the table, if it has them.
        checks: Each `check`'s gap and verdict, before and after.
        gaps: The widest difference and ratio of every `metric`, before and after.
        left_out: The checks that were not held to their limits, each with the reason.
        notes: What else a reader should know.
        warning: What the law may say.
    """

    met: bool | None
    accuracy: float
    present: float | None
    checks: pl.DataFrame
    gaps: pl.DataFrame
    left_out: Mapping[str, str]
    notes: tuple[str, ...]
    _decider: Decider
    warning: str = LEGAL_WARNING
    _limits: Limits | None = None
    _is_up_to_the_draw: bool = False
    _decision_names: Mapping[str, str] | None = None
    _answer = "met"

    def to_polars(self) -> pl.DataFrame:
        """Return each `group`, as a struct of plain text, and its `cutoff`.

        Randomised cutoffs have a row for each of a group's, with its `probability`.
        """
        by = self._decider.by
        schema = {"group": pl.Struct(dict.fromkeys(by, pl.String)), "cutoff": pl.Float64}
        schema |= {"probability": pl.Float64} if self._decider.draws else {}
        rows = [dict(zip(schema, row, strict=False)) for row in self._rows()]
        return pl.DataFrame(rows, schema=schema)  # type: ignore[arg-type]

    def _rows(self) -> list[tuple[dict[str, str | None], float, float]]:
        decider = self._decider
        return [
            (dict(zip(decider.by, group, strict=True)), *cutoff_and_chance)
            for group, cutoff in decider.cutoffs.items()
            for cutoff_and_chance in (decider.draws or {}).get(group, [(cutoff, 1.0)])
        ]

    def expression(
        self, *, unseen: float | None = None, key: str | None = None, seed: int = 0
    ) -> pl.Expr:
        """Return a Polars expression, named `decision`, of whether a score reaches its cutoff.

        It reads groups and scores as the gate does. A missing score gives a null if the suite
        sets `missing_values="exclude"`, and otherwise a `DataError`.

        Args:
            unseen: The cutoff for a group that has none. By default, such a row is a `DataError`.
            key: For randomised cutoffs, the column that identifies a person. Its hash picks their
                cutoff, so they get the same decision on every run.
            seed: A whole number that is hashed with the key. Another gives another draw.

        Raises:
            SpecError: If randomised cutoffs get no key, or plain ones get a key or a seed.
        """
        unseen = None if unseen is None else read_number("unseen", unseen)
        decider = self._decider
        if decider.draws:
            key, seed = read_key(key, (*decider.by, decider.score)), read_seed(seed)
        elif key is not None or seed != 0:
            raise SpecError(
                "These cutoffs have no draw, so key and seed would do nothing. Leave them out, or "
                "choose the cutoffs with randomize=True."
            )
        return replace(decider, unseen=unseen, key=key, seed=seed).expression()

    def __str__(self) -> str:
        tables = [line for grid in self._grids() for line in grid_lines(grid)]
        lines = [self._headline(), self.warning, *tables]
        return "\n".join([*lines, "", *remarks(self.left_out, self.notes)]).rstrip()

    def _repr_html_(self) -> str:
        lead, notes = [self._headline()], remarks(self.left_out, self.notes)
        chart = changes_chart(self.checks.to_dicts(), gauges_of(self.checks["check"], self._limits))
        return notebook_html(lead, self.warning, chart, self._grids(), notes)

    def _headline(self) -> str:
        decider = self._decider
        outcome = _DRAWN if self._is_up_to_the_draw else _OUTCOMES[self.met]
        before = "" if self.present is None else f", against {percent(self.present)} at present"
        return (
            f"{'Randomised cutoffs' if decider.draws else 'Cutoffs'} on {quote(decider.score)} for "
            f"{counted(len(decider.cutoffs), 'group')} have an accuracy of "
            f"{percent(self.accuracy)}{before}. {outcome}"
        )

    def _grids(self) -> list[Grid]:
        header = [printable(" & ".join(self._decider.by)), "cutoff"]
        header += ["probability"] if self._decider.draws else []
        groups = [
            (group_cell(group), str(plain_text(cutoff)), f"{chance:.4g}")[: len(header)]
            for group, cutoff, chance in self._rows()
        ]
        checks = [
            (
                printable(name),
                f"{figure(old, limit)} {was}" if was else "",
                f"{figure(new, limit)} {now}",
            )
            for name, limit, old, new, was, now in self.checks.rows()
        ]
        gaps = [
            (
                printable(by),
                description_of(METRICS[metric], self._decision_names).name,
                "" if old is None else figure(old),
                figure(new),
            )
            for by, metric, old, new, *_ in self.gaps.rows()
        ]
        return [
            Grid("Cutoffs", header, groups),
            Grid("Checks", ("check", "before", "after"), checks),
            Grid("Gaps", ("by", "widest difference in", "before", "after"), gaps, labels=2),
        ]


def cutoffs(
    suite: Suite,
    table: object,
    *,
    as_of: Day | None = None,
    checks: Names = None,
    margin: float | Literal["auto"] = "auto",
    values: Mapping[str, float] | None = None,
    randomize: bool = False,
    time_limit: float = 20,
) -> Cutoffs:
    """Choose the most accurate cutoff of each group that keeps a suite within its limits.

    This uses the protected attribute at decision time, which is often unlawful.

    Args:
        suite: A suite that names a label and a score.
        table: A table, or a tally from `fairchecks.analysis.tally`.
        as_of: The day with which the suite's windows end. By default, today in UTC.
        checks: The names of the checks to meet. By default, those that block.
        margin: Room for fresh data: a number by which to narrow every limit, or `auto` to
            keep each rate inside by 1.645 of its standard errors, as far as that costs little.
        values: What a `true_positive`, `false_positive`, `false_negative` and `true_negative` are
            worth, to maximise that in place of accuracy.
        randomize: Whether a group may get a draw between cutoffs (Hardt, Price and Srebro), which
            meets limits that a coarse score otherwise cannot.
        time_limit: The seconds after which the best cutoffs so far are given, with a note.

    Raises:
        SpecError: If the suite lacks a label, a score or a check to meet.
        DataError: If the table does not fit the suite, no cutoffs meet the limits, or those
            that do are worse than giving everyone the same decision.

    Examples:
        >>> found = fairchecks.analysis.cutoffs(suite, table, margin=0)
        >>> decided = table.with_columns(approved=found.expression())
    """
    decision_checks, utility = read_decision_checks(suite, checks), read_utility(values)
    decision_checks.require("Choosing cutoffs", label=True, score=True, constraints=True)
    wanted = "'auto' or a number from 0"
    room = None if margin == "auto" else read_number("margin", margin, wanted, minimum=0)
    if not isinstance(randomize, bool):
        raise SpecError(f"randomize must be true or false, not {quote(randomize)}.")
    seconds, shown = read_seconds(time_limit), decision_checks.together
    scored, decided = (
        [*map(decision_checks.scored, decision_checks.joints(shown, decided=decided))]
        for decided in (False, True)
    )
    fixed = [rule for rule in decision_checks.fixed if rule.severity == "critical"]
    counts = read(
        table,
        read_day(as_of, suite, table),
        scored,
        [*decided, *fixed],
        decision_checks=decision_checks,
    )
    budget = Budget.within(seconds)
    policies = Policies(decision_checks, counts, shown, utility, randomize=randomize)
    if blocker := policies.pooled.blocker():
        raise DataError(f"No cutoffs can pass: {blocker}")
    policy, notes = settle(policies, room, budget)
    after = {rule.name: policies.judge(rule, policy) for rule in shown}
    for rule in fixed:
        with suppress(DataError):
            after[rule.name] = judge_as_it_is(rule, counts)
    unmet = [name for name, judged in after.items() if judged.blocking]
    is_whole = all(
        rule.name in after for rule in decision_checks.rules if rule.severity == "critical"
    )
    if unmet:
        reasons = [
            f"{printable(name)} ({after[name].reason or after[name].verdict})" for name in unmet
        ]
        notes.append(f"The gate does not pass {series(reasons)}, even with these cutoffs.")
    risks = _risks(policies, policy, shown) if policy.has_draw and not unmet else []
    views = one_for_each_by(shown)
    return Cutoffs(
        met=False if unmet else (is_whole and not risks) or None,
        accuracy=policies.accuracy(policy.selected),
        present=present_accuracy(decision_checks, counts),
        checks=_checks(shown, counts, after),
        gaps=pl.concat(_gaps(decision_checks, rule, counts, policies, policy) for rule in views),
        left_out=decision_checks.left_out,
        notes=(
            *risks,
            *notes,
            *policies.notes(policy),
            *policies.pooled.notes,
            *decision_checks.notes_on_days(
                counts,
                "The cutoffs were chosen on those, and each check is judged on its own days.",
            ),
            *decision_checks.notes,
        ),
        _decider=_decider(decision_checks, policies, policy),
        _limits=limits_of(shown),
        _decision_names=decision_checks.lead.decision_names,
        _is_up_to_the_draw=bool(risks) and is_whole,
    )


def _risks(policies: Policies, policy: Policy, rules: list[Rule]) -> list[str]:
    """Say how often the gate blocks a draw on this very table, if it ever does."""
    blocked, count = policies.blocked_draws(
        [rule for rule in rules if rule.severity == "critical"], policy
    )
    note = (
        f"The gate blocks {blocked} of {count} simulated draws on this table, as a draw moves a "
        "group's rate by chance, and a small group's most. Evaluate the decisions that you draw."
    )
    return [note] if blocked else []


def _decider(decision_checks: DecisionChecks, policies: Policies, policy: Policy) -> Decider:
    draws = dict(zip(policies.groups.ids, map(tuple, policies.cutoffs(policy)), strict=True))
    return Decider(
        by=policies.columns,
        score=str(decision_checks.score),
        cutoffs={group: draw[0][0] for group, draw in draws.items()},
        exact=policies.groups.exact,
        allows_missing=all(
            rule.missing_values == "exclude" for rule in decision_checks.constraints
        ),
        recode={
            column: recoding
            for rule in decision_checks.constraints
            for column, recoding in rule.check._options.get("recode", {}).items()
        },
        draws=draws if policies.randomize else None,
    )


def _checks(rules: list[Rule], counts: Counts, after: Mapping[str, Judged]) -> pl.DataFrame:
    rows = []
    for rule in rules:
        gap, verdict, new = None, None, after[rule.name]
        with suppress(DataError):  # the table need not hold the present decisions
            gap, verdict, *_ = judge_as_it_is(rule, counts)
        rows.append((rule.name, rule.limit.given_value, gap, new.gap, verdict, new.verdict))
    return pl.DataFrame(rows, schema=_CHECKS | _VERDICTS, orient="row")


def _gaps(
    decision_checks: DecisionChecks, rule: Rule, counts: Counts, policies: Policies, policy: Policy
) -> pl.DataFrame:
    view, pooled = replace(decision_checks.overall(rule), cluster=None), policies.pooled
    table = read_table(view, pooled.table.cells)
    after = Profile.expected(view, table, policies.chances(policy, table), pooled.weight > 0).gaps()
    before = after.clear(after.height)
    with suppress(DataError):
        before = Profile.present(decision_checks.overall(rule, decided=True), counts).gaps()
    return after.select("by", "metric").with_columns(
        gaps[gap].alias(f"{gap}_{when}")
        for gap in ("difference", "ratio")
        for when, gaps in (("before", before), ("after", after))
    )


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
    _decision_names: Mapping[str, str] | None = None
    _answer = "passing"

    def to_polars(self) -> pl.DataFrame:
        """Return a row for each `cutoff`, with `passed`, `selection_rate` and `accuracy`."""
        return self._table.clone()

    def __str__(self) -> str:
        return "\n".join([*self._findings(), *remarks(self.left_out, self.notes)])

    def _repr_html_(self) -> str:
        rows = self._chart_rows()
        gauges = gauges_of(rows[0]["gaps"], self._limits, self._decision_names)
        chart, figures = sweep_chart(rows, gauges), sweep_grid(rows, gauges)
        notes = remarks(self.left_out, self.notes)
        return notebook_html(self._findings(), None, chart, [], notes, figures)

    def _chart_rows(self) -> tuple[dict[str, Any], ...]:
        """Return as many cutoffs as a chart can show, each with the checks' gaps and verdicts."""
        ends = {self._cutoff, *(end for run in (self.passing or ())[:_MOST_RUNS] for end in run)}
        kept = set(spread(np.ones(self._table.height), _MOST_ROWS).tolist())
        rows: dict[float, dict[str, Any]] = {
            row["cutoff"]: row
            | {"present": row["cutoff"] == self._cutoff, "gaps": {}, "verdicts": {}}
            for position, row in enumerate(self._table.to_dicts())
            if position in kept or row["cutoff"] in ends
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
            lines += self._most_accurate("Of these, the", passed)
        return lines + self._most_accurate("Whatever the verdict, the", self._table)

    def _most_accurate(self, lead: str, table: pl.DataFrame) -> list[str]:
        position = table["accuracy"].arg_max()
        if position is None:
            return []
        best = table.row(position, named=True)
        positive = printable((self._decision_names or {}).get("positive", "selected"))
        return [
            f"{lead} most accurate is {_number(best['cutoff'])}, with {percent(best['accuracy'])} "
            f"correct and {percent(best['selection_rate'])} {positive}."
        ]


def _number(cutoff: float) -> str:
    return str(plain_text(cutoff))


def sweep(
    suite: Suite,
    table: object,
    *,
    as_of: Day | None = None,
    checks: Names = None,
    points: int | None = None,
) -> Sweep:
    """Judge a suite at each cutoff on its score, in place of its prediction or its own cutoff.

    Args:
        suite: A suite that names a score.
        table: A table, or a tally from `fairchecks.analysis.tally`.
        as_of: The day with which the suite's windows end. By default, today in UTC.
        checks: The names of the checks to judge, each as if it blocked. By default, all.
        points: The most cutoffs to spread over the scores. By default, a few seconds' worth.
            More are added in and around the passing runs.

    Raises:
        SpecError: If the suite names no score, or has no check of a decision.
        DataError: If the table does not fit the suite.

    Examples:
        >>> gaps = fairchecks.analysis.sweep(suite, table).to_polars()
    """
    decision_checks = read_decision_checks(suite, checks)
    decision_checks.require("A sweep", score=True)
    if points is not None:
        points = int(read_number("points", points, "a whole number from 2", True, minimum=2))
    counts = read(
        table,
        read_day(as_of, suite, table),
        swept_checks(decision_checks),
        with_labels(decision_checks),
        gate=decision_checks.fixed,
        decision_checks=decision_checks,
    )
    return summarise(decision_checks, trace(decision_checks, counts, points))


def summarise(decision_checks: DecisionChecks, swept: Trace) -> Sweep:
    """Lay a trace out in tables."""
    cutoffs = pl.Series("cutoff", swept.cutoffs, pl.Float64)

    def placed(tables: list[pl.DataFrame]) -> pl.DataFrame:
        table = pl.concat(tables).sort("at", maintain_order=True)
        return table.drop("at").insert_column(0, cutoffs.gather(table["at"]))

    schema = {"at": pl.Int64, "check": pl.String, "gap": pl.Float64, "verdict": pl.String}
    rows = [
        (position, name, judgement.gap, judgement.verdict)
        for name, judgements in swept.judgements.items()
        for position, judgement in enumerate(judgements)
    ]
    overall = {
        name: rate(METRICS[name], swept.profiles[0].total)
        for name in ("selection_rate", "accuracy")
    }
    passed = pl.Series(swept.passed, dtype=pl.Boolean)
    runs = [
        list(run)
        for passes, run in groupby(np.arange(len(passed)), swept.passed.__getitem__)
        if passes
    ]
    ranges = tuple((swept.cutoffs[run[0]], swept.cutoffs[run[-1]]) for run in runs)
    table = pl.DataFrame({"cutoff": cutoffs, "passed": passed, **overall}).fill_nan(None)
    return Sweep(
        passing=ranges if swept.is_whole else None,
        checks=placed([pl.DataFrame(rows, schema=schema, orient="row")]),
        rates=placed([profile.rates() for profile in swept.profiles]),
        gaps=placed([profile.gaps() for profile in swept.profiles]),
        left_out=swept.left_out,
        notes=(*swept.caveats, *swept.notes, *_uselessness(swept, table)),
        _table=table,
        _limits=limits_of(decision_checks.moving),
        _cutoff=decision_checks.cutoff,
        _decision_names=decision_checks.lead.decision_names,
    )


def _uselessness(swept: Trace, table: pl.DataFrame) -> list[str]:
    """Say so if no cutoff that passes is as accurate as one decision for everyone."""
    labels = swept.profiles[0].total[0].sum(axis=0)[:2]
    best = table.filter("passed")["accuracy"].drop_nulls().to_numpy()
    if not len(best) or best.max() >= (constant := labels.max() / labels.sum()) - 1e-12:
        return []
    return [
        "The cutoffs that pass are less accurate than giving everyone the same decision, which "
        f"reaches {percent(constant)}."
    ]

"""Cutoffs by group that meet a suite's tolerances."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Literal

import polars as pl

from fairchecks._judge.table import read_table
from fairchecks._metrics.registry import METRICS
from fairchecks._report.messages.legal import LEGAL_WARNING
from fairchecks._report.messages.words import figure, group_cell, percent
from fairchecks._spec.rule import Rule
from fairchecks._suite import Suite
from fairchecks._tally.tally import Tally
from fairchecks._util.text import counted, plain_text, printable, quote, series
from fairchecks.analysis._applying import Decider
from fairchecks.analysis._confusion import read_utility
from fairchecks.analysis._draws import read_key, read_seed
from fairchecks.analysis._optimize.budget import Budget
from fairchecks.analysis._optimize.margins import settle
from fairchecks.analysis._optimize.policies import Policies, Policy
from fairchecks.analysis._options import read_number, read_seconds
from fairchecks.analysis._reading import Ruling, read, ruling_for
from fairchecks.analysis._subject import Names, Subject, read_subject
from fairchecks.analysis._thresholds.profile import Profile, one_for_each_by, present_accuracy
from fairchecks.analysis._words import Grid, Limits, TextResult, columns, limits_of, remarks
from fairchecks.errors import DataError, SpecError

_CHECKS = {"check": pl.String, "limit": pl.Float64, "before": pl.Float64, "after": pl.Float64}
_OUTCOMES = {
    True: "meet the tolerances",
    False: "do NOT pass the gate",
    None: "may NOT pass the gate, as a check that blocks was not judged,",
}
_DRAWN = "meet the tolerances on average, but a draw may NOT pass the gate,"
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
        left_out: The checks that were not held to their tolerances, each with the reason.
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
            (dict(zip(decider.by, group, strict=True)), *each)
            for group, cutoff in decider.cutoffs.items()
            for each in (decider.draws or {}).get(group, [(cutoff, 1.0)])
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
        tables = [line for grid in self._grids() for line in columns(*grid)]
        lines = [self._headline(), self.warning, *tables]
        return "\n".join([*lines, "", *remarks(self.left_out, self.notes)]).rstrip()

    def _repr_html_(self) -> str:
        from fairchecks.analysis._notebook import cutoffs_html

        lead, notes = [self._headline()], remarks(self.left_out, self.notes)
        return cutoffs_html(lead, self.warning, self.checks, self._limits, self._grids(), notes)

    def _headline(self) -> str:
        decider = self._decider
        outcome = _DRAWN if self._is_up_to_the_draw else _OUTCOMES[self.met]
        before = "" if self.present is None else f", against {percent(self.present)} at present"
        return (
            f"{'Randomised cutoffs' if decider.draws else 'Cutoffs'} on {quote(decider.score)} for "
            f"{counted(len(decider.cutoffs), 'group')} {outcome} with an accuracy of "
            f"{percent(self.accuracy)}{before}."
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
                METRICS[metric].display_name,
                "" if old is None else figure(old),
                figure(new),
            )
            for by, metric, old, new, *_ in self.gaps.rows()
        ]
        return [
            Grid(header, groups),
            Grid(("check", "before", "after"), checks),
            Grid(("by", "widest difference in", "before", "after"), gaps, labels=2),
        ]


def cutoffs(
    suite: Suite,
    table: object,
    *,
    checks: Names = None,
    margin: float | Literal["auto"] = "auto",
    values: Mapping[str, float] | None = None,
    randomize: bool = False,
    time_limit: float = 20,
) -> Cutoffs:
    """Choose the most accurate cutoff of each group that keeps a suite within its tolerances.

    This uses the protected attribute at decision time, which is often unlawful.

    Args:
        suite: A suite that names a label and a score.
        table: A table, or a tally from `fairchecks.analysis.tally`.
        checks: The names of the checks to meet. By default, those that block.
        margin: Room for fresh data: a number by which to narrow every tolerance, or `auto` to
            keep each rate inside by 1.645 of its standard errors, as far as that costs little.
        values: What a `true_positive`, `false_positive`, `false_negative` and `true_negative` are
            worth, to maximise that in place of accuracy.
        randomize: Whether a group may get a draw between cutoffs (Hardt, Price and Srebro), which
            meets tolerances that a coarse score otherwise cannot.
        time_limit: The seconds after which the best cutoffs so far are given, with a note.

    Raises:
        SpecError: If the suite lacks a label, a score or a check to meet.
        DataError: If the table does not fit the suite, no cutoffs meet the tolerances, or those
            that do are worse than giving everyone the same decision.

    Examples:
        >>> found = fairchecks.analysis.cutoffs(suite, table, margin=0)
        >>> decided = table.with_columns(approved=found.expression())
    """
    subject, utility = read_subject(suite, checks), read_utility(values)
    subject.require("Choosing cutoffs", label=True, score=True, held=True)
    wanted = "'auto' or a number from 0"
    room = None if margin == "auto" else read_number("margin", margin, wanted, minimum=0)
    if not isinstance(randomize, bool):
        raise SpecError(f"randomize must be true or false, not {quote(randomize)}.")
    seconds, shown = read_seconds(time_limit), subject.together
    attempts = [[*map(subject.scored, subject.joints(shown, decided=d))] for d in (True, False)]
    fixed = [rule for rule in subject.fixed if rule.severity == "critical"]
    tally = read(table, *([*each, *fixed] for each in attempts), *attempts, subject=subject)
    budget = Budget.within(seconds)
    policies = Policies(subject, tally, shown, utility, randomize=randomize)
    if blocker := policies.pooled.blocker():
        raise DataError(f"No cutoffs can pass: {blocker}")
    policy, notes = settle(policies, room, budget)
    after = {rule.name: policies.ruling(rule, policy) for rule in shown}
    for rule in fixed:
        with suppress(DataError):
            after[rule.name] = ruling_for(rule, tally)
    unmet = [name for name, ruling in after.items() if ruling.blocking]
    is_whole = all(rule.name in after for rule in subject.rules if rule.severity == "critical")
    if unmet:
        reasons = [f"{printable(n)} ({after[n].reason or after[n].verdict})" for n in unmet]
        notes.append(f"The gate does not pass {series(reasons)}, even with these cutoffs.")
    risks = _risks(policies, policy, shown) if policy.has_draw and not unmet else []
    views = one_for_each_by(shown)
    return Cutoffs(
        met=False if unmet else (is_whole and not risks) or None,
        accuracy=policies.accuracy(policy.selected),
        present=present_accuracy(subject, tally),
        checks=_checks(shown, tally, after),
        gaps=pl.concat(_gaps(subject, rule, tally, policies, policy) for rule in views),
        left_out=subject.left_out,
        notes=(*risks, *notes, *policies.notes(policy), *policies.pooled.notes, *subject.notes),
        _decider=_decider(subject, policies, policy),
        _limits=limits_of(shown),
        _is_up_to_the_draw=bool(risks) and is_whole,
    )


def _risks(policies: Policies, policy: Policy, rules: list[Rule]) -> list[str]:
    """Say how often the gate blocks a draw on this very table, if it ever does."""
    blocked, count = policies.blocked_draws([r for r in rules if r.severity == "critical"], policy)
    note = (
        f"The gate blocks {blocked} of {count} simulated draws on this table, as a draw moves a "
        "group's rate by chance, and a small group's most. Evaluate the decisions that you draw."
    )
    return [note] if blocked else []


def _decider(subject: Subject, policies: Policies, policy: Policy) -> Decider:
    draws = dict(zip(policies.groups.ids, map(tuple, policies.cutoffs(policy)), strict=True))
    return Decider(
        by=policies.columns,
        score=str(subject.score),
        cutoffs={group: draw[0][0] for group, draw in draws.items()},
        exact=policies.groups.exact,
        allows_missing=all(rule.missing_values == "exclude" for rule in subject.held),
        recode={c: v for r in subject.held for c, v in r.check._options.get("recode", {}).items()},
        draws=draws if policies.randomize else None,
    )


def _checks(rules: list[Rule], tally: Tally, after: Mapping[str, Ruling]) -> pl.DataFrame:
    rows = []
    for rule in rules:
        gap, verdict, new = None, None, after[rule.name]
        with suppress(DataError):  # the table need not hold the present decisions
            gap, verdict, *_ = ruling_for(rule, tally)
        rows.append((rule.name, rule.limit, gap, new.gap, verdict, new.verdict))
    return pl.DataFrame(rows, schema=_CHECKS | _VERDICTS, orient="row")


def _gaps(
    subject: Subject, rule: Rule, tally: Tally, policies: Policies, policy: Policy
) -> pl.DataFrame:
    view, pooled = replace(subject.overall(rule), cluster=None), policies.pooled
    table = read_table(view, pooled.table.cells)
    after = Profile.expected(view, table, policies.chances(policy, table), pooled.weight > 0).gaps()
    before = after.clear(after.height)
    with suppress(DataError):
        before = Profile.present(subject.overall(rule, decided=True), tally).gaps()
    return after.select("by", "metric").with_columns(
        each[gap].alias(f"{gap}_{when}")
        for gap in ("difference", "ratio")
        for when, each in (("before", before), ("after", after))
    )

"""Cutoffs by group that meet a suite's tolerances."""

from __future__ import annotations

import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Literal

import polars as pl

from fairchecks._compat import stable_pickle
from fairchecks._judge.table import read_table
from fairchecks._judge.verdict import Judgement
from fairchecks._metrics.registry import METRICS
from fairchecks._report.messages.legal import LEGAL_WARNING
from fairchecks._report.messages.words import figure, group_cell, percent
from fairchecks._spec.rule import Rule
from fairchecks._suite import Suite
from fairchecks._tally.tally import Tally
from fairchecks._util.arrays import Floats
from fairchecks._util.text import counted, plain_text, printable, quote, series
from fairchecks.analysis._applying import Decider
from fairchecks.analysis._confusion import read_utility
from fairchecks.analysis._optimize.chooser import Chooser, Policy
from fairchecks.analysis._optimize.margins import settle
from fairchecks.analysis._options import read_number, read_seconds
from fairchecks.analysis._reading import judgement_for, read
from fairchecks.analysis._subject import Names, Subject, read_subject
from fairchecks.analysis._thresholds.profile import Profile, one_for_each_by, present_accuracy
from fairchecks.analysis._words import TextResult, columns, remarks
from fairchecks.errors import DataError

_CHECKS = {"check": pl.String, "limit": pl.Float64, "before": pl.Float64, "after": pl.Float64}
_OUTCOMES = {
    True: "meet the tolerances",
    False: "do NOT pass the gate",
    None: "may NOT pass the gate, as a check that blocks was not judged,",
}
_VERDICTS = {"verdict_before": pl.String, "verdict_after": pl.String}


@stable_pickle
@dataclass(frozen=True, repr=False, eq=False)
class Cutoffs(TextResult):
    """A cutoff for each group. Using them is often unlawful: see `warning`.

    The figures are for the table on which they were chosen. Judge them on fresh rows.

    Attributes:
        met: Whether no check blocks with them, or None if one that may block was not judged.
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
    _answer = "met"

    def to_polars(self) -> pl.DataFrame:
        """Return each `group`, as a struct of plain text, and its `cutoff`."""
        by, found = self._decider.by, self._decider.cutoffs
        groups = [dict(zip(by, group, strict=True)) for group in found]
        schema = {"group": pl.Struct(dict.fromkeys(by, pl.String)), "cutoff": pl.Float64}
        return pl.DataFrame({"group": groups, "cutoff": list(found.values())}, schema=schema)  # type: ignore[arg-type]

    def expression(self, *, unseen: float | None = None) -> pl.Expr:
        """Return a Polars expression, named `decision`, of whether a score reaches its cutoff.

        It reads groups and scores as the gate does. A missing score gives a null if the suite
        sets `missing_values="exclude"`, and otherwise a `DataError`.

        Args:
            unseen: The cutoff for a group that has none. By default, such a row is a `DataError`.
        """
        unseen = None if unseen is None else read_number("unseen", unseen)
        return replace(self._decider, unseen=unseen).expression()

    def __str__(self) -> str:
        by, found = self._decider.by, self._decider.cutoffs
        outcome = _OUTCOMES[self.met]
        before = "" if self.present is None else f", against {percent(self.present)} at present"
        lines = [
            f"Cutoffs on {quote(self._decider.score)} for {counted(len(found), 'group')} {outcome} "
            f"with an accuracy of {percent(self.accuracy)}{before}.",
            self.warning,
        ]
        groups = [
            (group_cell(dict(zip(by, group, strict=True))), str(plain_text(cutoff)))
            for group, cutoff in found.items()
        ]
        lines += columns((printable(" & ".join(by)), "cutoff"), groups)
        checks = [
            (
                printable(name),
                f"{figure(old, limit)} {was}" if was else "",
                f"{figure(new, limit)} {now}",
            )
            for name, limit, old, new, was, now in self.checks.rows()
        ]
        lines += columns(("check", "before", "after"), checks)
        gaps = [
            (
                printable(by),
                METRICS[metric].display_name,
                "" if old is None else figure(old),
                figure(new),
            )
            for by, metric, old, new, *_ in self.gaps.rows()
        ]
        lines += columns(("by", "widest difference in", "before", "after"), gaps, labels=2)
        return "\n".join([*lines, "", *remarks(self.left_out, self.notes)]).rstrip()


def cutoffs(
    suite: Suite,
    table: object,
    *,
    checks: Names = None,
    margin: float | Literal["auto"] = "auto",
    values: Mapping[str, float] | None = None,
    time_limit: float = 20,
) -> Cutoffs:
    """Choose the most accurate cutoff of each group that keeps a suite within its tolerances.

    This uses the protected attribute at decision time, which is often unlawful.

    Args:
        suite: A suite that names a label and a score.
        table: A table, or a tally from `fairchecks.analysis.tally`.
        checks: The names of the checks to meet. By default, those that block.
        margin: Room for fresh data: a number by which to narrow every tolerance, or `auto` to
            keep each rate inside by 1.645 of its standard errors.
        values: What a `true_positive`, `false_positive`, `false_negative` and `true_negative` are
            worth, to maximise that in place of accuracy.
        time_limit: The seconds after which the best cutoffs so far are given, with a note.

    Raises:
        SpecError: If the suite lacks a label, a score or a check to meet.
        DataError: If the table does not fit the suite, or no cutoffs meet the tolerances.

    Examples:
        >>> found = fairchecks.analysis.cutoffs(suite, table, margin=0)
        >>> decided = table.with_columns(approved=found.expression())
    """
    subject, utility = read_subject(suite, checks), read_utility(values)
    subject.require("Choosing cutoffs", label=True, score=True, held=True)
    wanted = "'auto' or a number from 0"
    room = None if margin == "auto" else read_number("margin", margin, wanted, minimum=0)
    seconds, shown = read_seconds(time_limit), subject.together
    attempts = [[subject.scored(subject.joint(shown, decided=each))] for each in (True, False)]
    fixed = [rule for rule in subject.fixed if rule.severity == "critical"]
    tally = read(table, *([*each, *fixed] for each in attempts), *attempts)
    chooser, policy, notes = _choose(subject, tally, utility, room, seconds)
    after = {rule.name: chooser.replay(rule).at(policy.steps)[0] for rule in shown}
    for rule in fixed:
        with suppress(DataError):
            after[rule.name] = judgement_for(rule, tally)
    unmet = [name for name, judgement in after.items() if judgement.blocking]
    is_whole = all(rule.name in after for rule in subject.rules if rule.severity == "critical")
    if unmet:
        reasons = [f"{printable(n)} ({after[n].reason or after[n].verdict})" for n in unmet]
        notes.append(f"The gate does not pass {series(reasons)}, even with these cutoffs.")
    decider = Decider(
        by=chooser.columns,
        score=str(subject.score),
        cutoffs=dict(zip(chooser.groups.ids, chooser.cutoffs(policy), strict=True)),
        exact=chooser.groups.exact,
        allows_missing=all(rule.missing_values == "exclude" for rule in subject.held),
        recode={c: v for r in subject.held for c, v in r.check._options.get("recode", {}).items()},
    )
    return Cutoffs(
        met=False if unmet else is_whole or None,
        accuracy=chooser.accuracy(policy),
        present=present_accuracy(subject, tally),
        checks=_checks(shown, tally, after),
        gaps=pl.concat(_gaps(subject, r, tally, chooser, policy) for r in one_for_each_by(shown)),
        left_out=subject.left_out,
        notes=(*notes, *chooser.notes(policy), *chooser.pooled.notes, *subject.notes),
        _decider=decider,
    )


def _choose(
    subject: Subject, tally: Tally, utility: Floats, margin: float | None, seconds: float
) -> tuple[Chooser, Policy, list[str]]:
    deadline, joint = time.monotonic() + seconds, subject.joint(subject.together)
    chooser = Chooser(subject, tally, joint, utility)
    if blocker := chooser.pooled.blocker():
        raise DataError(f"No cutoffs can pass: {blocker}")
    try:
        return chooser, *settle(chooser, margin, deadline)
    except DataError:
        if all(rule.compare != "rest" for rule in subject.held):
            raise
        # Groups that are near each other are near the rest too, and pairs are quicker to search.
        pairs = [replace(r, compare="pairs") for r in subject.held]
        chooser = Chooser(replace(subject, rules=tuple(pairs)), tally, joint, utility)
        with suppress(DataError):
            policy, notes = settle(chooser, margin, deadline)
            return chooser, policy._replace(is_best=False), notes
        raise


def _checks(rules: list[Rule], tally: Tally, after: Mapping[str, Judgement]) -> pl.DataFrame:
    rows = []
    for rule in rules:
        gap, verdict, new = None, None, after[rule.name]
        with suppress(DataError):  # the table need not hold the present decisions
            old = judgement_for(rule, tally)
            verdict, gap = old.verdict, old.gap
        rows.append((rule.name, rule.limit, gap, new.gap, verdict, new.verdict))
    return pl.DataFrame(rows, schema=_CHECKS | _VERDICTS, orient="row")


def _gaps(
    subject: Subject, rule: Rule, tally: Tally, chooser: Chooser, policy: Policy
) -> pl.DataFrame:
    view = subject.overall(rule)
    after = Profile.of(view, read_table(view, chooser.pooled.table.cells), policy.steps).gaps()
    before = after.clear(after.height)
    with suppress(DataError):
        before = Profile.present(subject.overall(rule, decided=True), tally).gaps()
    return after.select("by", "metric").with_columns(
        each[gap].alias(f"{gap}_{when}")
        for gap in ("difference", "ratio")
        for when, each in (("before", before), ("after", after))
    )

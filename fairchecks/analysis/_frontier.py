"""Accuracy, or money, against each check's gap."""

from __future__ import annotations

import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl

from fairchecks._compat import stable_pickle
from fairchecks._judge.verdict import Judgement
from fairchecks._report.messages.legal import LEGAL_WARNING
from fairchecks._report.messages.words import figure, percent
from fairchecks._spec.rule import Rule
from fairchecks._suite import Suite
from fairchecks._tally.tally import Tally
from fairchecks._util.arrays import Floats
from fairchecks._util.text import printable
from fairchecks.analysis._confusion import CORRECT, mean_utility, read_money
from fairchecks.analysis._optimize.chooser import UNPROVED, Chooser
from fairchecks.analysis._options import read_seconds
from fairchecks.analysis._reading import judgement_for, read
from fairchecks.analysis._subject import Names, Subject, read_subject
from fairchecks.analysis._thresholds.profile import Profile
from fairchecks.analysis._thresholds.trace import EFFORT, needs, trace
from fairchecks.analysis._words import TextResult, columns, remarks
from fairchecks.errors import DataError

# Sixteenths of the widest gap, from coarse to fine in case time runs out.
_STEPS = (8, 4, 12, 2, 6, 10, 14, 1, 3, 5, 7, 9, 11, 13, 15, 0)
_LEAST_SECONDS = 0.3
_KINDS = {
    "present": "present decisions",
    "one_cutoff": "one cutoff",
    "cutoffs_by_group": "cutoffs by group",
}


@stable_pickle
class Point(NamedTuple):
    """One way to decide. `within` is whether its observed gap meets the check's tolerance."""

    check: str
    kind: str
    gap: float | None
    within: bool
    accuracy: float
    money: float | None
    cutoff: float | None


_TYPES = (pl.String, pl.String, pl.Float64, pl.Boolean, pl.Float64, pl.Float64, pl.Float64)


@stable_pickle
@dataclass(frozen=True, repr=False)
class Frontier(TextResult):
    """For each check by itself, the decisions that no others beat in both gap and accuracy.

    Attributes:
        left_out: The checks that have no frontier, each with the reason.
        notes: What else a reader should know.
        warning: What the law may say of cutoffs by group.
    """

    _points: tuple[Point, ...]
    left_out: Mapping[str, str]
    notes: tuple[str, ...]
    warning: str = LEGAL_WARNING
    _answer = "to_polars()"

    def to_polars(self) -> pl.DataFrame:
        """Return a row for each point, whose `kind` is present, one_cutoff or cutoffs_by_group."""
        schema = dict(zip(Point._fields, _TYPES, strict=True))
        return pl.DataFrame(self._points, schema=schema, orient="row")

    def __str__(self) -> str:
        lines = ["The best decisions within each check's tolerance, with no margin for fresh data."]
        has_money = any(point.money is not None for point in self._points)
        for check in dict.fromkeys(point.check for point in self._points):
            rows = list(_summary([point for point in self._points if point.check == check]))
            header = (printable(check), "gap", "accuracy", "money", "change")[: 3 + 2 * has_money]
            lines += columns(header, [row[: len(header)] for row in rows])
        return "\n".join([*lines, "", self.warning, *remarks(self.left_out, self.notes)])


def _summary(points: list[Point]) -> Iterator[tuple[str, ...]]:
    now = next((point.money for point in points if point.kind == "present"), None)
    for kind, words in _KINDS.items():
        fit = [p for p in points if p.kind == kind and (p.within or kind == "present")]
        if not fit:
            yield from [(words, "none", "", "", "")] * (kind != "present")
            continue
        best = max(fit, key=lambda point: (point.money, point.accuracy))
        money = best.money or 0
        change = "" if now is None or kind == "present" else f"{money - now:+,.0f}"
        at = "" if best.cutoff is None else f", {best.cutoff:.10g}"
        yield words + at, figure(best.gap), percent(best.accuracy), f"{money:,.0f}", change


def frontier(
    suite: Suite,
    table: object,
    *,
    checks: Names = None,
    values: Mapping[str, float] | None = None,
    volume: float | None = None,
    time_limit: float = 20,
) -> Frontier:
    """Set accuracy against each check's gap, for one cutoff and for cutoffs by group.

    Args:
        suite: A suite that names a label and a score.
        table: A table, or a tally from `fairchecks.analysis.tally`.
        checks: The names of the checks. By default, all.
        values: What a `true_positive`, `false_positive`, `false_negative` and `true_negative` are
            worth. The frontier is then that of money.
        volume: The number of decisions for which money is reckoned. It goes with `values`.
        time_limit: The seconds to spend on cutoffs by group.

    Raises:
        SpecError: If the suite lacks a label, a score or a check of a decision.
        DataError: If the table does not fit the suite.

    Examples:
        >>> points = fairchecks.analysis.frontier(suite, table).to_polars()
    """
    subject, money = read_subject(suite, checks), read_money(values, volume)
    subject.require("A frontier", label=True, score=True)
    seconds, rules = read_seconds(time_limit), subject.together
    scored = needs(subject)[0]
    tally = read(
        table, [*scored, *(subject.overall(r, decided=True) for r in rules), *rules], scored
    )
    points, notes = [], []
    for rule in rules:
        found, own = draw(
            subject.alone(rule), tally, money, seconds / len(rules), EFFORT / len(rules)
        )
        points += found
        notes += own
    left_out = {rule.name: why for rule in subject.rules if (why := subject.apart(rule))}
    return Frontier(tuple(points), left_out, (*dict.fromkeys(notes), *subject.notes))


def draw(
    subject: Subject, tally: Tally, money: Floats | None, seconds: float, effort: float
) -> tuple[list[Point], list[str]]:
    """Return the points of one check, and what a reader of them should know."""
    rule = subject.lead

    def point(
        kind: str, judgement: Judgement, counts: Floats, cutoff: float | None = None
    ) -> Point:
        utility = None if money is None else float(mean_utility(money, counts))
        accuracy, within = float(mean_utility(CORRECT, counts)), judgement.verdict == "pass"
        return Point(
            rule.name, kind, judgement.gap, within, accuracy, utility, cutoff and float(cutoff)
        )

    points = []
    with suppress(DataError):  # the table need not hold the present decisions
        judgement = judgement_for(rule, tally)
        counts = Profile.present(subject.overall(rule, decided=True), tally).total[0]
        points.append(point("present", judgement, counts, subject.cutoff))
    swept = trace(subject, tally, None, effort)
    each = zip(swept.judgements[rule.name], swept.profiles[0].total, swept.cutoffs, strict=True)
    points += _unbeaten(rule, [point("one_cutoff", *one) for one in each if _is_telling(one[0])])
    notes, name = list(swept.caveats), printable(rule.name)
    if rule.within:
        return points, [*notes, f"{name} controls for strata, so it has no cutoffs by group."]
    chooser = Chooser(subject, tally, subject.joint([rule]), CORRECT if money is None else money)
    if blocker := chooser.pooled.blocker():
        return points, [*notes, f"No cutoffs by group can pass: {blocker}"]
    found, is_best = _by_group(rule, chooser, time.monotonic() + seconds)
    by_group = [point("cutoffs_by_group", *one) for one in found if _is_telling(one[0])]
    return points + _unbeaten(rule, by_group), notes + [f"{name}: {UNPROVED}"] * (not is_best)


def _by_group(
    rule: Rule, chooser: Chooser, deadline: float
) -> tuple[list[tuple[Judgement, Floats]], bool]:
    """Solve with no tolerance, with the check's own, and with even steps from there to no gap."""
    replay, is_best = chooser.replay(rule), True
    found: list[tuple[Judgement, Floats]] = []
    limits = [1e-6 if rule.is_ratio else 1.0, rule.limit]
    for at, limit in enumerate(limits):  # which grows
        now = time.monotonic()
        if at > 1 and now > deadline:
            return found, False
        model = chooser.model.with_limits(np.array([limit], dtype=np.float64))
        policy, is_done = chooser.choose(model, now + max((deadline - now) / 3, _LEAST_SECONDS))
        is_best &= is_done
        if policy:
            (judgement,) = replay.at(policy.steps)
            found.append((judgement, chooser.pooled.counts(policy.selected)))
            if at == 0 and judgement.gap is not None:
                none = float(rule.is_ratio)
                limits += [none + (judgement.gap - none) * step / 16 for step in _STEPS]
    return found, is_best


def _is_telling(judgement: Judgement) -> bool:
    """Whether a gap means anything: one between decisions that are all the same does not."""
    return judgement.gap is not None and judgement.verdict != "inconclusive"


def _unbeaten(rule: Rule, points: list[Point]) -> list[Point]:
    """Keep the points that are worth more than any with a gap as narrow."""

    def utility(point: Point) -> float:
        return point.accuracy if point.money is None else point.money

    kept: list[Point] = []
    for point in sorted(points, key=lambda p: ((p.gap or 0) * (-1) ** rule.is_ratio, -utility(p))):
        if not kept or utility(point) > utility(kept[-1]):
            kept.append(point)
    return kept[:: (-1) ** rule.is_ratio]

"""Accuracy, or money, against each check's gap."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from fairchecks._judge.figures import strict
from fairchecks._report.messages.legal import LEGAL_WARNING
from fairchecks._report.messages.words import figure, percent
from fairchecks._spec.rule import Rule
from fairchecks._suite import Suite
from fairchecks._tally.tally import Tally
from fairchecks._util.arrays import Floats
from fairchecks._util.text import printable
from fairchecks.analysis._confusion import CORRECT, mean_utility, read_money
from fairchecks.analysis._optimize.budget import Budget
from fairchecks.analysis._optimize.policies import UNPROVED, Policies, Policy
from fairchecks.analysis._options import read_seconds
from fairchecks.analysis._reading import Ruling, read, ruling_for
from fairchecks.analysis._subject import Names, Subject, read_subject
from fairchecks.analysis._thresholds.profile import Profile
from fairchecks.analysis._thresholds.scores import spread
from fairchecks.analysis._thresholds.trace import EFFORT, needs, trace
from fairchecks.analysis._words import Grid, Limits, TextResult, columns, limits_of, remarks
from fairchecks.errors import DataError

# Sixteenths of the widest gap, from coarse to fine in case the budget runs out.
_STEPS = (8, 4, 12, 2, 6, 10, 14, 1, 3, 5, 7, 9, 11, 13, 15, 0)
# The least work for the search at a check's own tolerance, and at any other.
_OWN_WORK, _STEP_WORK = 0.3, 0.1
_HEADLINE = "The best decisions within each check's tolerance, with no margin for fresh data."
_MOST_POINTS = 40
_KINDS = {
    "present": "present decisions",
    "one_cutoff": "one cutoff",
    "cutoffs_by_group": "cutoffs by group",
}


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
    _limits: Limits | None = field(default=None, compare=False)
    _answer = "to_polars()"

    def to_polars(self) -> pl.DataFrame:
        """Return a row for each point, whose `kind` is present, one_cutoff or cutoffs_by_group."""
        schema = dict(zip(Point._fields, _TYPES, strict=True))
        return pl.DataFrame(self._points, schema=schema, orient="row")

    def __str__(self) -> str:
        tables = [line for grid in self._grids() for line in columns(*grid)]
        notes = remarks(self.left_out, self.notes)
        return "\n".join([_HEADLINE, *tables, "", self.warning, *notes])

    def _repr_html_(self) -> str:
        from fairchecks.analysis._notebook import frontier_html

        rows, notes = thinned(self._points), remarks(self.left_out, self.notes)
        return frontier_html([_HEADLINE], self.warning, rows, self._limits, self._grids(), notes)

    def _grids(self) -> Iterator[Grid]:
        has_money = any(point.money is not None for point in self._points)
        for check in dict.fromkeys(point.check for point in self._points):
            rows = list(_summary([point for point in self._points if point.check == check]))
            header = (printable(check), "gap", "accuracy", "money", "change")[: 3 + 2 * has_money]
            yield Grid(header, [row[: len(header)] for row in rows])


def thinned(points: Sequence[Point]) -> list[dict[str, Any]]:
    """Return as many points of each check and kind as a chart can show, as strict JSON."""
    rows = []
    for line in dict.fromkeys((point.check, point.kind) for point in points):
        alike = [point for point in points if (point.check, point.kind) == line]
        rows += [strict(alike[at]._asdict()) for at in spread(np.ones(len(alike)), _MOST_POINTS)]
    return rows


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
    present = [*(subject.overall(rule, decided=True) for rule in rules), *rules]
    tally = read(table, [*scored, *present], scored, subject=subject)
    points, notes = [], []
    for rule in rules:
        budget = Budget.within(seconds / len(rules))
        found, own = draw(subject.alone(rule), tally, money, budget, EFFORT / len(rules))
        points += found
        notes += own
    left_out = {rule.name: why for rule in subject.rules if (why := subject.apart(rule))}
    notes = [*dict.fromkeys(notes), *subject.notes]
    return Frontier(tuple(points), left_out, tuple(notes), _limits=limits_of(rules))


def draw(
    subject: Subject, tally: Tally, money: Floats | None, budget: Budget, effort: float
) -> tuple[list[Point], list[str]]:
    """Return the points of one check, and what a reader of them should know."""
    rule = subject.lead

    def point(kind: str, ruling: Ruling, counts: Floats, cutoff: float | None = None) -> Point:
        utility = None if money is None else float(mean_utility(money, counts))
        accuracy, within = float(mean_utility(CORRECT, counts)), ruling.verdict == "pass"
        return Point(
            rule.name, kind, ruling.gap, within, accuracy, utility, cutoff and float(cutoff)
        )

    points = []
    with suppress(DataError):  # the table need not hold the present decisions
        ruling = ruling_for(rule, tally)
        counts = Profile.present(subject.overall(rule, decided=True), tally).total[0]
        points.append(point("present", ruling, counts, subject.cutoff))
    swept = trace(subject, tally, None, effort)
    each = zip(swept.judgements[rule.name], swept.profiles[0].total, swept.cutoffs, strict=True)
    points += _unbeaten(rule, [point("one_cutoff", *one) for one in each if _is_telling(one[0])])
    notes, name = list(swept.caveats), printable(rule.name)
    if rule.within:
        return points, [*notes, f"{name} controls for strata, so it has no cutoffs by group."]
    if rule.compare == "overall":
        return points, [*notes, f"{name} compares with everyone, so it has no cutoffs by group."]
    rule = replace(rule, cluster=None)  # which no observed gap depends on
    policies = Policies(subject.alone(rule), tally, [rule], CORRECT if money is None else money)
    if blocker := policies.pooled.blocker():
        return points, [*notes, f"No cutoffs by group can pass: {blocker}"]
    found, is_best = _by_group(rule, policies, budget)
    found = [(ruling, policy) for ruling, policy in found if _is_telling(ruling)]
    counts = policies.pooled.counts
    by_group = [point("cutoffs_by_group", ruling, counts(each.selected)) for ruling, each in found]
    within = [policies.advantage(policy) for ruling, policy in found if ruling.verdict == "pass"]
    if max(within, default=0) < 0:
        notes.append(
            f"{name}: within the tolerance, the cutoffs by group are useless. They do worse than "
            "giving everyone the same decision."
        )
    return points + _unbeaten(rule, by_group), notes + [f"{name}: {UNPROVED}"] * (not is_best)


def _by_group(
    rule: Rule, policies: Policies, budget: Budget
) -> tuple[list[tuple[Ruling, Policy]], bool]:
    """Solve with no tolerance, with the check's own, and with even steps from there to no gap."""
    found: list[tuple[Ruling, Policy]] = []
    is_best = True
    limits = [1e-6 if rule.is_ratio else 1.0, rule.limit]
    for at, limit in enumerate(limits):  # which grows
        if at > 1 and budget.is_spent:
            return found, False
        # The later steps are the finer ones, and can better do with less.
        share = (1 / 3, _OWN_WORK) if at < 2 else (min(2 / (len(limits) - at), 1), _STEP_WORK)
        model = policies.model.with_limits(np.array([limit], dtype=np.float64))
        policy, is_done = policies.best(model, budget.part(*share))
        is_best &= is_done
        if policy:
            ruling = policies.ruling(rule, policy)
            found.append((ruling, policy))
            if at == 0 and ruling.gap is not None:
                none = float(rule.is_ratio)
                limits += [none + (ruling.gap - none) * step / 16 for step in _STEPS]
    return found, is_best


def _is_telling(ruling: Ruling) -> bool:
    """Whether a gap means anything: one between decisions that are all the same does not."""
    return ruling.gap is not None and ruling.verdict != "inconclusive"


def _unbeaten(rule: Rule, points: list[Point]) -> list[Point]:
    """Keep the points that are worth more than any with a gap as narrow."""

    def utility(point: Point) -> float:
        return point.accuracy if point.money is None else point.money

    kept: list[Point] = []
    for point in sorted(points, key=lambda p: ((p.gap or 0) * (-1) ** rule.is_ratio, -utility(p))):
        if not kept or utility(point) > utility(kept[-1]):
            kept.append(point)
    return kept[:: (-1) ** rule.is_ratio]

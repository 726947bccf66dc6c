"""The best accuracy that a suite's limits leave, and accuracy or money against each gap."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple

import numpy as np
import polars as pl

from fairchecks._judge.days import Counts
from fairchecks._judge.gate import judge
from fairchecks._metrics.registry import METRICS
from fairchecks._records import without_nan
from fairchecks._report.blocks import Grid
from fairchecks._report.trade_offs import (
    BEST_WITHIN,
    Gauge,
    best_within,
    frontier_chart,
    frontier_grid,
)
from fairchecks._report.words import LEGAL_WARNING
from fairchecks._spec.rule import Rule
from fairchecks._suite import Suite
from fairchecks._tally.days import Day
from fairchecks._util.arrays import Floats
from fairchecks._util.text import printable, quote
from fairchecks.analysis._optimize.model import (
    Candidates,
    PooledPopulation,
    curves,
    hull,
    make_model,
    read_pooled,
)
from fairchecks.analysis._optimize.policies import UNPROVED, Policies, Policy
from fairchecks.analysis._optimize.program import BranchAndBound, Budget, Program
from fairchecks.analysis._reading import (
    DecisionChecks,
    Judged,
    Names,
    is_counted,
    judge_as_it_is,
    limit_alone,
    read,
    read_day,
    read_decision_checks,
    read_seconds,
    tally_for,
)
from fairchecks.analysis._replay import (
    CORRECT,
    CROWDED,
    EFFORT,
    Profile,
    Trace,
    mean_utility,
    present_accuracy,
    rate,
    read_money,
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
from fairchecks.errors import DataError

# Sixteenths of the widest gap, from coarse to fine in case the budget runs out.
_STEPS = (8, 4, 12, 2, 6, 10, 14, 1, 3, 5, 7, 9, 11, 13, 15, 0)
# The least work for the search at a check's own limit, and at any other.
_OWN_WORK, _STEP_WORK = 0.3, 0.1
_MOST_POINTS = 40
_RATES = ("selection_rate", "true_positive_rate")


class Point(NamedTuple):
    """One way to decide. `within` is whether its observed gap meets the check's limit."""

    check: str
    kind: str
    gap: float | None
    within: bool
    accuracy: float
    money: float | None
    cutoff: float | None
    selection_rate: float | None = None
    recall: float | None = None


_TYPES = (pl.String, pl.String, pl.Float64, pl.Boolean, *[pl.Float64] * 5)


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
    _decision_names: Mapping[str, str] | None = None
    _answer = "to_polars()"

    def to_polars(self) -> pl.DataFrame:
        """Return a row for each point, whose `kind` is present, one_cutoff or cutoffs_by_group."""
        schema = dict(zip(Point._fields, _TYPES, strict=True))
        return pl.DataFrame(self._points, schema=schema, orient="row")

    def __str__(self) -> str:
        tables = [line for grid in self._grids() for line in grid_lines(grid)]
        notes = remarks(self.left_out, self.notes)
        return "\n".join([BEST_WITHIN, *tables, "", self.warning, *notes])

    def _repr_html_(self) -> str:
        rows, notes = thinned(self._points), remarks(self.left_out, self.notes)
        chart = frontier_chart(rows, self._gauges) if rows else None
        figures = frontier_grid(rows, self._gauges) if rows else None
        return notebook_html([BEST_WITHIN], self.warning, chart, self._grids(), notes, figures)

    @property
    def _gauges(self) -> dict[str, Gauge]:
        checks = (point.check for point in self._points)
        return gauges_of(checks, self._limits, self._decision_names)

    def _grids(self) -> list[Grid]:
        rows = [point._asdict() for point in self._points]
        return [best_within(rows, self._gauges)] if rows else []


def thinned(points: Sequence[Point]) -> list[dict[str, Any]]:
    """Return as many points as a chart can show, as strict JSON. The best within a limit stays."""
    rows = []
    for line in dict.fromkeys((point.check, point.kind) for point in points):
        alike = [point for point in points if (point.check, point.kind) == line]
        kept = {*spread(np.ones(len(alike)), _MOST_POINTS).tolist()}
        best = max((point for point in alike if point.within), key=_utility, default=None)
        rows += [
            without_nan(point._asdict())
            for position, point in enumerate(alike)
            if position in kept or point is best
        ]
    return rows


def _utility(point: Point) -> float:
    return point.accuracy if point.money is None else point.money


def frontier(
    suite: Suite,
    table: object,
    *,
    as_of: Day | None = None,
    checks: Names = None,
    values: Mapping[str, float] | None = None,
    volume: float | None = None,
    time_limit: float = 20,
) -> Frontier:
    """Set accuracy against each check's gap, for one cutoff and for cutoffs by group.

    Args:
        suite: A suite that names a label and a score.
        table: A table, or a tally from `fairchecks.analysis.tally`.
        as_of: The day with which the suite's windows end. By default, today in UTC.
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
    decision_checks, money = read_decision_checks(suite, checks), read_money(values, volume)
    decision_checks.require("A frontier", label=True, score=True)
    seconds, rules = read_seconds(time_limit), decision_checks.together
    present = [*(decision_checks.overall(rule, decided=True) for rule in rules), *rules]
    scored = [*swept_checks(decision_checks), *with_labels(decision_checks)]
    counts = read(
        table, read_day(as_of, suite, table), scored, present, decision_checks=decision_checks
    )
    points, notes = [], []
    for rule in rules:
        budget = Budget.within(seconds / len(rules))
        alone = decision_checks.alone(rule)
        swept = trace(alone, counts, None, EFFORT / len(rules))
        rule_points, rule_notes = draw(alone, counts, swept, money, budget)
        points += rule_points
        notes += rule_notes
    left_out = {
        rule.name: why for rule in decision_checks.rules if (why := decision_checks.apart(rule))
    }
    notes = [*dict.fromkeys(notes), *decision_checks.notes]
    names = decision_checks.lead.decision_names
    return Frontier(
        tuple(points), left_out, tuple(notes), _limits=limits_of(rules), _decision_names=names
    )


def draw(
    decision_checks: DecisionChecks,
    counts: Counts,
    swept: Trace,
    money: Floats | None,
    budget: Budget,
    steps: Sequence[int] = _STEPS,
) -> tuple[list[Point], list[str]]:
    """Return the points of one check, and what a reader of them should know.

    `swept` has its verdicts at single cutoffs. `steps` are the further gaps at which to find
    cutoffs by group, in sixteenths of the widest.
    """
    rule = decision_checks.lead

    def point(kind: str, judged: Judged, matrix: Floats, cutoff: float | None = None) -> Point:
        utility = None if money is None else float(mean_utility(money, matrix))
        accuracy, within = float(mean_utility(CORRECT, matrix)), judged.verdict == "pass"
        rates = (float(rate(METRICS[name], matrix)) for name in _RATES)
        return Point(rule.name, kind, judged.gap, within, accuracy, utility, cutoff, *rates)

    points = []
    with suppress(DataError):  # the table need not hold the present decisions
        judged = judge_as_it_is(rule, counts)
        matrix = Profile.present(decision_checks.overall(rule, decided=True), counts).total[0]
        points.append(point("present", judged, matrix, decision_checks.cutoff))
    sweep_rows = zip(
        swept.judgements[rule.name], swept.profiles[0].total, swept.cutoffs, strict=True
    )
    points += _unbeaten(
        rule, [point("one_cutoff", *row) for row in sweep_rows if _is_telling(row[0])]
    )
    notes, name = list(swept.caveats), printable(rule.name)
    if rule.within:
        return points, [*notes, f"{name} controls for strata, so it has no cutoffs by group."]
    if rule.compare == "overall":
        return points, [*notes, f"{name} compares with everyone, so it has no cutoffs by group."]
    rule = replace(rule, cluster=None)  # which no observed gap depends on
    policies = Policies(
        decision_checks.alone(rule), counts, [rule], CORRECT if money is None else money
    )
    if blocker := policies.pooled.blocker():
        return points, [*notes, f"No cutoffs by group can pass: {blocker}"]
    solved, is_best = _by_group(rule, policies, budget, steps)
    solved = [(judged, policy) for judged, policy in solved if _is_telling(judged)]
    by_group = [
        point("cutoffs_by_group", judged, policies.pooled.counts(policy.selected))
        for judged, policy in solved
    ]
    within = [policies.advantage(policy) for judged, policy in solved if judged.verdict == "pass"]
    if max(within, default=0) < 0:
        notes.append(
            f"{name}: within the limit, the cutoffs by group are useless. They do worse than "
            "giving everyone the same decision."
        )
    return points + _unbeaten(rule, by_group), notes + [f"{name}: {UNPROVED}"] * (not is_best)


def _by_group(
    rule: Rule, policies: Policies, budget: Budget, steps: Sequence[int]
) -> tuple[list[tuple[Judged, Policy]], bool]:
    """Solve with no limit, with the check's own, and with even steps from there to no gap."""
    solved: list[tuple[Judged, Policy]] = []
    is_best = True
    limits = [1e-6 if rule.limit.is_ratio else 1.0, rule.limit.given_value]
    for position, limit in enumerate(limits):  # which grows
        if position > 1 and budget.is_spent:
            return solved, False
        # The later steps are the finer ones, and can better do with less.
        share = (
            (1 / 3, _OWN_WORK)
            if position < 2
            else (min(2 / (len(limits) - position), 1), _STEP_WORK)
        )
        model = policies.model.with_limits(np.array([limit], dtype=np.float64))
        policy, is_done = policies.best(model, budget.part(*share))
        is_best &= is_done
        if policy:
            judged = policies.judge(rule, policy)
            solved.append((judged, policy))
            if position == 0 and judged.gap is not None:
                none = float(rule.limit.is_ratio)
                limits += [none + (judged.gap - none) * step / 16 for step in steps]
    return solved, is_best


def _is_telling(judged: Judged) -> bool:
    """Whether a gap means anything: one between decisions that are all the same does not."""
    return judged.gap is not None and judged.verdict != "inconclusive"


def _unbeaten(rule: Rule, points: list[Point]) -> list[Point]:
    """Keep the points that are worth more than any with a gap as narrow."""
    kept: list[Point] = []
    for point in sorted(
        points, key=lambda point: ((point.gap or 0) * (-1) ** rule.limit.is_ratio, -_utility(point))
    ):
        if not kept or _utility(point) > _utility(kept[-1]):
            kept.append(point)
    return kept[:: (-1) ** rule.limit.is_ratio]


WIDTH = 0.002
Status = Literal["feasible", "useless", "infeasible", "unknown"]


@dataclass(frozen=True, repr=False)
class Feasibility(TextResult):
    """A bracket on the best accuracy within the limits. Decisions may be randomised.

    Attributes:
        status: `feasible`; `useless` if nothing within the limits beats the baseline;
            `infeasible` if nothing passes; `unknown` if the bracket is too wide to tell.
        lower: An accuracy that is reached, or None if no classifier was found.
        upper: An accuracy that cannot be beaten, or None if nothing is feasible.
        baseline: The accuracy of giving everyone the same decision.
        present: The accuracy of the decisions in the table, if it has them.
        message: The finding in words.
        with_score: The same for cutoffs by group on the suite's score, if the table has it.
        left_out: The checks that are not in the calculation, each with the reason.
        notes: What else a reader should know.
    """

    status: Status
    lower: float | None
    upper: float | None
    baseline: float
    present: float | None
    message: str
    with_score: Feasibility | None
    left_out: Mapping[str, str]
    notes: tuple[str, ...]
    _answer = "status"

    @property
    def settled(self) -> bool:
        """Whether the bracket is at most 0.002 wide, or nothing is feasible."""
        return self.upper is None or self.upper - (self.lower or -1) <= WIDTH

    def __str__(self) -> str:
        both = [self] if self.with_score is None else [self, self.with_score]
        lines = [result.message for result in both]
        present = "" if self.present is None else f", and the present decisions {self.present:.2%}"
        lines.append(f"Giving everyone the same decision reaches {self.baseline:.2%}{present}.")
        notes = dict.fromkeys(note for result in both for note in result.notes)
        return "\n".join([*lines, *remarks(self.left_out, notes)])


def feasibility(
    suite: Suite,
    table: object,
    *,
    as_of: Day | None = None,
    checks: Names = None,
    time_limit: float = 20,
) -> Feasibility:
    """Bracket the best accuracy that any classifier could reach within a suite's limits.

    Args:
        suite: A suite that names a label.
        table: A table or a tally. It needs only the label and the groups.
        as_of: The day with which the suite's windows end. By default, today in UTC.
        checks: The names of the checks to meet. By default, those that block.
        time_limit: The seconds after which a wider bracket is given, with `settled` false.

    Raises:
        SpecError: If the suite names no label, or has no check to meet.
        DataError: If the table does not fit the suite.

    Examples:
        >>> text = str(fairchecks.analysis.feasibility(suite, table))
    """
    decision_checks, seconds = read_decision_checks(suite, checks), read_seconds(time_limit)
    decision_checks.require("Accuracy", label=True, constraints=True)
    joint = decision_checks.joint(decision_checks.constraints)
    optional = decision_checks.joints(decision_checks.constraints, decided=True)
    if decision_checks.score:
        optional += [decision_checks.scored(rule) for rule in (joint, *optional)]
    gate = _of_labels(decision_checks)
    counts = read(
        table,
        read_day(as_of, suite, table),
        [joint],
        optional,
        gate=gate,
        decision_checks=decision_checks,
    )
    return assess(decision_checks, counts, Budget.within(seconds), advise=True)


def _of_labels(decision_checks: DecisionChecks) -> list[Rule]:
    """Return the checks that block, and that read nothing but the labels."""
    blocking = (rule for rule in decision_checks.rules if rule.severity == "critical")
    return [rule for rule in blocking if rule.metric.share and rule.decision is None]


class _Bracket(NamedTuple):
    """An accuracy that is reached, one that none beats, and why they are apart or not there."""

    lower: float
    upper: float
    cause: str

    def widened(self, lower: float, upper: float) -> _Bracket:
        """Widen the bracket to what other decisions are known to reach, or may."""
        return _Bracket(max(self.lower, lower), max(self.upper, upper), self.cause)


def assess(
    decision_checks: DecisionChecks, counts: Counts, budget: Budget, *, advise: bool
) -> Feasibility:
    """Find the brackets that a tally can serve. Only with `advise` do its words name a fix."""
    joint = decision_checks.joint(decision_checks.constraints)
    pooled, scored, notes = read_pooled(decision_checks, counts, joint, scored=False), None, []
    if decision_checks.score and is_counted(decision_checks.scored(joint), counts):
        try:
            scored = read_pooled(decision_checks, counts, joint, scored=True)
        except DataError as error:
            why = (
                error if advise else f"Some values of {quote(decision_checks.score)} are unusable."
            )
            notes.append(f"The score was left out. {why}")
    elif decision_checks.score:
        notes.append(
            f"The score was left out: {quote(decision_checks.score)} is absent, or could not be "
            "counted."
        )
    notes += decision_checks.notes_on_days(counts, "The limits are applied to those rows too.")
    if any(
        rule.confidence and rule.on_inconclusive != "warn" for rule in decision_checks.constraints
    ):
        notes.append("These figures use the observed gaps. A check with confidence is stricter.")
    if any(
        rule.confidence and rule.on_inconclusive == "warn" for rule in decision_checks.constraints
    ):
        notes.append(
            "These figures use the observed gaps. A check that only warns when unsure is looser."
        )
    present, passing = present_accuracy(decision_checks, counts), -math.inf
    if present is not None and _passes(decision_checks, counts):
        passing = present
    bracket = _bracket(decision_checks, counts, pooled, budget.part(0.5 if scored else 1), advise)
    bracket, with_score = bracket.widened(passing, passing), None
    if scored:
        score_bracket = _bracket(decision_checks, counts, scored, budget, advise)
        score_bracket = (
            score_bracket
            if decision_checks.cutoff is None
            else score_bracket.widened(passing, passing)
        )
        # People without a score get no decision from it, which may leave the others more room.
        is_fewer = scored.weight.sum() < pooled.weight.sum() * (1 - 1e-12)
        bracket = bracket.widened(
            score_bracket.lower, score_bracket.upper if is_fewer else score_bracket.lower
        )
        with_score = _describe(decision_checks, scored, score_bracket, present)
    result = _describe(decision_checks, pooled, bracket, present)
    return replace(
        result, with_score=with_score, notes=(*result.notes, *notes, *decision_checks.notes)
    )


def _passes(decision_checks: DecisionChecks, counts: Counts) -> bool:
    """Whether the present decisions get through the gate, or are within the limits."""
    labelled = tally_for(decision_checks.joint(decision_checks.constraints), counts)

    def is_met(rule: Rule) -> bool:
        observed = replace(rule, confidence=None, horizon=None, cluster=None)
        for variant in (observed, rule):
            with suppress(DataError):  # the table need not hold all that the gate reads
                if not judge(limit_alone(variant), labelled).blocking:
                    return True
        return False

    return all(map(is_met, [*decision_checks.constraints, *_of_labels(decision_checks)]))


def _baseline(pooled: PooledPopulation) -> float:
    return float(
        max(mean_utility(CORRECT, pooled.counts(pooled.class_weight * all_)) for all_ in (0, 1))
    )


def _useful(pooled: PooledPopulation) -> float:
    """Return the accuracy with one more correct decision than the baseline has."""
    return _baseline(pooled) + max(0.99 * pooled.one_person, 1e-9)


def _bracket(
    decision_checks: DecisionChecks,
    counts: Counts,
    pooled: PooledPopulation,
    budget: Budget,
    advise: bool,
) -> _Bracket:
    stuck = [
        f"{printable(rule.name)} blocks on the labels alone."
        for rule in _of_labels(decision_checks)
        if judge_as_it_is(rule, counts).blocking
    ]
    if blocker := stuck[0] if stuck else pooled.blocker():
        return _Bracket(-math.inf, -math.inf, blocker)
    lower, upper, is_crowded = _search(pooled, budget)
    if upper == -math.inf:
        return _Bracket(lower, upper, "The limits contradict each other here.")
    if is_crowded:
        return _Bracket(lower, upper, " ".join(CROWDED[: 1 + advise]))
    return _Bracket(lower, upper, "Raise time_limit to narrow this." * advise)


def _describe(
    decision_checks: DecisionChecks,
    pooled: PooledPopulation,
    bracket: _Bracket,
    present: float | None,
) -> Feasibility:
    (lower, upper, cause), baseline = bracket, _baseline(pooled)
    status: Status
    if upper == -math.inf:
        status = "infeasible"
    elif lower >= _useful(pooled):
        status = "feasible"
    else:
        status = "useless" if upper < _useful(pooled) else "unknown"
    least, most = _rounded(lower, math.floor), _rounded(upper, math.ceil)
    who = f"cutoffs by group on {quote(decision_checks.score)}" if pooled.scores else None
    if most is None:
        sentences = [f"No {who or 'classifier'} can pass.", cause]
    else:
        sentences = _sentences(status, who or "any classifier", least, most, cause)
        if pooled.scores and status != "useless":
            sentences.append(
                "That may take a random draw between cutoffs. Fixed cutoffs can reach far less."
            )
        if any(
            rule.severity == "critical" and decision_checks.why_no_constraint(rule)
            for rule in decision_checks.rules
        ):
            sentences.append("A check that blocks was left out, so the suite may allow less.")
    return Feasibility(
        status=status,
        lower=least,
        upper=most,
        baseline=baseline,
        present=present,
        message=" ".join(sentences),
        with_score=None,
        left_out=decision_checks.left_out,
        notes=(*pooled.notes, *[LEGAL_WARNING] * bool(pooled.scores)),
    )


def _rounded(end: float, outwards: Callable[[float], int]) -> float | None:
    """Drop the solver's noise from an end of a bracket."""
    return None if end == -math.inf else outwards(round(min(end, 1.0) * 1e9, 3)) / 1e9


def _search(pooled: PooledPopulation, budget: Budget) -> tuple[float, float, bool]:
    """Return the bracket, and whether more work could not narrow it, as scores share bins."""
    # Where a label is rare, all that a classifier can add to the baseline is small.
    model, aim = make_model(pooled), (1 - _baseline(pooled)) / 1000

    def search(
        candidates: Candidates | None, share: float, enough: float, content: float = -math.inf
    ) -> BranchAndBound:
        program = Program(pooled, model, CORRECT, candidates)
        return BranchAndBound(program, budget.part(share)).run(
            aim, enough, content, _useful(pooled)
        )

    if pooled.scores is None:
        result = search(None, 1, 0.99 * WIDTH)
        return result.lower, result.upper, False
    groups = pooled.groups("by", "per")[1].of_cell if pooled.rules else pooled.table.groups.of_cell
    group_curves = [curve for _, curve in curves(pooled, pooled.scores, groups)]
    classes, size = [curve.classes for curve in group_curves], len(pooled.class_weight)
    exact = Candidates.of(classes, [hull(curve.points) for curve in group_curves], size)
    if not any(len(curve.corners()) for curve in group_curves):
        result = search(exact, 1, 0.99 * WIDTH)
        return result.lower, result.upper, False
    # The cutoffs between bins give the lower end, and the best order within each bin the upper.
    inner = search(exact, 0.5, WIDTH / 2)
    wide = Candidates.of(
        classes, [hull(np.vstack([curve.points, curve.corners()])) for curve in group_curves], size
    )
    result = search(wide, 1, aim, inner.lower + 0.99 * WIDTH)
    is_crowded = inner.upper <= inner.lower + WIDTH and result.lower > inner.upper
    return inner.lower, max(inner.lower, result.upper), is_crowded


def _sentences(
    status: Status, who: str, lower: float | None, upper: float, cause: str
) -> list[str]:
    # Rounded outwards, so that the figures in the text still bracket the truth.
    most = f"{math.ceil(round(upper * 1e4, 5)) / 1e4:.2%}"
    if lower is None:
        sentences = [f"Nothing was found within the limits, and {who} can reach {most} at most."]
    else:
        span = dict.fromkeys([f"{math.floor(round(lower * 1e4, 5)) / 1e4:.2%}", most])
        sentences = [f"Within the limits, the best accuracy of {who} is {' to '.join(span)}."]
    if status == "useless":
        sentences.append("That is useless: it is no better than giving everyone the same decision.")
    if lower is None or upper - lower > WIDTH:
        sentences += filter(None, [f"The search could not narrow that to {WIDTH:.1%}.", cause])
    return sentences

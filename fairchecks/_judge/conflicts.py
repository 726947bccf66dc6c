"""Which of a suite's criteria pull against each other in a table, because base rates differ."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, replace
from math import isclose
from typing import NamedTuple

import numpy as np

from fairchecks._judge.conditions import is_needed
from fairchecks._judge.people import read_people
from fairchecks._metrics.base import FN, FP, TN, TP
from fairchecks._metrics.rates import confusion_matrix
from fairchecks._metrics.registry import METRICS
from fairchecks._people import Group, People
from fairchecks._records import GroupRate, Question, Result
from fairchecks._spec.rule import DEFAULT_CONFIDENCE, Rule
from fairchecks._stats.estimates import Estimates
from fairchecks._tally.tally import Tally
from fairchecks._util.arrays import Indices

SELECTION, PRECISION, NPV = "selection_rate", "precision", "negative_predictive_value"
TPR, FPR = "true_positive_rate", "false_positive_rate"

# A rate is equal between groups exactly when its complement is.
COMPLEMENT_OF = {
    "false_negative_rate": TPR,
    "true_negative_rate": FPR,
    "false_discovery_rate": PRECISION,
    "false_omission_rate": NPV,
}

# What a metric must be in a group, given its base rate and its true and false positive rates.
IMPLIED: dict[str, Callable[[float, float, float], float]] = {
    SELECTION: lambda p, tpr, fpr: p * tpr + (1 - p) * fpr,
    PRECISION: lambda p, tpr, fpr: p * tpr / (p * tpr + (1 - p) * fpr),
    NPV: lambda p, tpr, fpr: (1 - p) * (1 - fpr) / ((1 - p) * (1 - fpr) + p * (1 - tpr)),
    "accuracy": lambda p, tpr, fpr: p * tpr + (1 - p) * (1 - fpr),
}


@dataclass(frozen=True)
class Theorem:
    """Metrics that cannot all be equal between groups whose base rates differ.

    Attributes:
        metrics: The metrics.
        subject: The criteria, as a sentence begins with them.
        why: The reason, and the exception if there is one.
        excepts: Whether a model with these true and false positive rates is that exception.
        yields_to: A metric that, if it is checked too, makes another theorem say more.
        criteria: The criteria's names, for the few theorems that an audit states unasked.
    """

    metrics: tuple[str, ...]
    subject: str
    why: str
    excepts: Callable[[float, float], bool] = lambda tpr, fpr: False
    yields_to: str | None = None
    criteria: tuple[str, ...] = ()


# Of two that concern the same checks, the first is the stronger.
THEOREMS = (
    Theorem(
        (TPR, FPR, PRECISION, NPV),
        "Equalized odds and sufficiency",
        "With equal error rates, a positive decision is right more often, and a negative one less "
        "often, in the group with more positive outcomes. The only exception is a model that is "
        "always right, or always wrong.",
        lambda tpr, fpr: abs(tpr - fpr) == 1,
    ),
    Theorem(
        (TPR, FPR, PRECISION),
        "Equalized odds and predictive parity",
        "With equal error rates, a positive decision is right more often in the group with more "
        "positive outcomes. The only exception is a model with no false positives, or no true "
        "positives.",
        lambda tpr, fpr: 0 in (tpr, fpr),
        criteria=("equalized_odds", "predictive_parity"),
    ),
    Theorem(
        (TPR, FPR, NPV),
        "Equalized odds and equal negative predictive values",
        "With equal error rates, a negative decision is right less often in the group with more "
        "positive outcomes. The only exception is a model with no false negatives, or no true "
        "negatives.",
        lambda tpr, fpr: 1 in (tpr, fpr),
        yields_to=PRECISION,
    ),
    Theorem(
        (TPR, FPR, SELECTION),
        "Demographic parity and equalized odds",
        "With equal error rates, a useful model gives more positive decisions to the group with "
        "more positive outcomes. The only exception is a model whose decisions are unrelated to "
        "the outcome.",
        isclose,
        criteria=("demographic_parity", "equalized_odds"),
    ),
    Theorem(
        (TPR, FPR, "accuracy"),
        "Equalized odds and equal accuracy",
        "With equal error rates, accuracy depends on a group's mix of outcomes. The only exception "
        "is a model whose false positive and false negative rates are the same.",
        lambda tpr, fpr: isclose(tpr + fpr, 1),
    ),
    Theorem(
        (SELECTION, PRECISION, NPV),
        "Demographic parity and sufficiency",
        "If groups got each decision equally often, and it was right equally often, their base "
        "rates would be equal. No model is an exception.",
        criteria=("demographic_parity", "sufficiency"),
    ),
    Theorem(
        (SELECTION, PRECISION, TPR),
        "Demographic parity, predictive parity and equal opportunity",
        "The first two give each group the same share of true positives, which is a smaller part "
        "of the group with more positive outcomes. The only exception is a model with no true "
        "positives.",
        lambda tpr, fpr: tpr == 0,
        yields_to=FPR,
    ),
    Theorem(
        (SELECTION, PRECISION, FPR),
        "Demographic parity, predictive parity and predictive equality",
        "The first two give each group the same share of false positives, which is a larger part "
        "of the group with fewer negative outcomes. The only exception is a model with no false "
        "positives.",
        lambda tpr, fpr: fpr == 0,
        yields_to=TPR,
    ),
    Theorem(
        ("calibration_error", "mean_score"),
        "Calibration and equal mean scores",
        "A calibrated score averages each group's own base rate. No model is an exception.",
    ),
)


class Tension(NamedTuple):
    """A theorem that holds in a table.

    Attributes:
        theorem: What cannot hold at once.
        rates: The base rates that differ.
        outcome: What a positive label is, in words.
        checks: The names of the checks, or of the criteria.
        has_room: Whether the limits leave room for that. None where there are no limits.
        decision_names: The user's own names for the two decisions.
    """

    theorem: Theorem
    rates: BaseRates
    outcome: str
    checks: tuple[str, ...]
    has_room: bool | None = None
    decision_names: Mapping[str, str] | None = None

    @property
    def implied(self) -> dict[str, list[float]]:
        """The rival metrics of the two groups, if both had the overall error rates."""
        return _implied(self.theorem, self.rates, [row.value or 0 for row in self.rates[:2]])


class _CheckResult(NamedTuple):
    rule: Rule
    result: Result

    @property
    def metrics(self) -> set[str]:
        return {COMPLEMENT_OF.get(metric.name, metric.name) for metric in self.rule.metrics}


def find_conflicts(
    rules: Sequence[Rule], results: Sequence[Result], tally: Tally
) -> tuple[Tension, ...]:
    """Find the criteria that cannot hold at once, where at least one of them fails."""
    if all(result.verdict != "fail" for result in results):
        return ()
    tensions: list[Tension] = []
    read: dict[object, list[BaseRates]] = {}
    for family in _families(rules, results):
        for theorem, checks in _rivals(family):
            names = tuple(judged.rule.name for judged in checks)
            stated = any(set(earlier.checks) <= set(names) for earlier in tensions)
            if stated or all(judged.result.verdict != "fail" for judged in checks):
                continue
            rule, avoid = (
                next(check.rule for check in checks if check.rule.label),
                _counted_differently(checks),
            )
            if (rule.name, avoid) not in read:
                every = read_base_rates(rule, tally, avoid)
                read[rule.name, avoid] = sorted(every, key=lambda rates: -rates.sure_gap)
            for rates in read[rule.name, avoid]:
                if not _is_exception(theorem, rates) and _fails_beside(theorem, checks, rates.high):
                    has_room = not avoid and _has_room(theorem, rates, checks)
                    tensions.append(
                        Tension(
                            theorem, rates, outcome_of(rule), names, has_room, rule.decision_names
                        )
                    )
                    break
    return tuple(tensions)


def outcome_of(rule: Rule) -> str:
    """Say what a positive label is in a check."""
    return Question.of(rule.check.to_dict(), {}).outcome


def _families(rules: Sequence[Rule], results: Sequence[Result]) -> Iterator[list[_CheckResult]]:
    """Gather the checks that ask for equality of the same decisions between the same groups."""
    families: dict[object, list[_CheckResult]] = defaultdict(list)
    for rule, result in zip(rules, results, strict=True):
        # A gap within strata, in one direction or against a baseline does not ask for equal rates.
        is_parity = rule.check.criterion != "performance" and rule.compare != "overall"
        is_parity &= not rule.has_overlap
        if is_parity and rule.limit.is_set and not rule.within and rule.direction == "both":
            model = rule.decision or rule.numbers.get("score")
            people = (
                frozenset(map(rule.recoding, rule.by)),
                frozenset(map(rule.recoding, rule.per)),
                rule.count,
                rule.weight,
                rule.where,
            )
            families[people, model, bool(rule.classes)].append(_CheckResult(rule, result))
    for family in families.values():
        for label in dict.fromkeys(judged.rule.label for judged in family if judged.rule.label):
            yield [judged for judged in family if judged.rule.label in (label, None)]


def _rivals(family: list[_CheckResult]) -> Iterator[tuple[Theorem, list[_CheckResult]]]:
    """Return each theorem whose metrics are all checked, with the fewest checks that cover them."""
    checked = {metric for judged in family for metric in judged.metrics}
    for theorem in THEOREMS:
        wanted = set(theorem.metrics)
        if not wanted <= checked or theorem.yields_to in checked:
            continue
        chosen = []
        while wanted:
            merits = [
                (len(check.metrics & wanted), -len(check.metrics), check.result.verdict == "fail")
                for check in family
            ]
            chosen.append(merits.index(max(merits)))
            wanted -= family[chosen[-1]].metrics
        yield theorem, [family[position] for position in sorted(chosen)]


def _counted_differently(checks: list[_CheckResult]) -> frozenset[Who]:
    """Find the groups of which the checks count different people. No theorem covers those."""
    lost = [
        {
            (who(exclusion.segment, exclusion.group), exclusion.people)
            for exclusion in judged.result.excluded
        }
        for judged in checks
    ]
    return frozenset(group for group, _ in set.union(*lost) - set.intersection(*lost))


def _fails_beside(theorem: Theorem, checks: list[_CheckResult], base: GroupRate) -> bool:
    """Whether one of a theorem's metrics fails in the segment and the class of a base rate."""
    return any(
        row.verdict == "fail"
        and COMPLEMENT_OF.get(row.metric, row.metric) in theorem.metrics
        and (row.segment, row.positive) == (base.segment, base.positive)
        for judged in checks
        if judged.result.verdict == "fail"
        for row in judged.result.groups
    )


def _is_exception(theorem: Theorem, rates: BaseRates) -> bool:
    return rates.odds is not None and theorem.excepts(*rates.odds)


def conflicts_of_model(rule: Rule, tally: Tally, *, labelled: bool) -> tuple[Tension, ...]:
    """State the best-known conflicts for a rule's decisions and labels, with no limits.

    Unless everyone is `labelled`, selection rates count people whom base rates do not.
    """
    return tuple(
        Tension(
            theorem, rates, outcome_of(rule), theorem.criteria, decision_names=rule.decision_names
        )
        for rates in read_base_rates(rule, tally)
        for theorem in THEOREMS
        if theorem.criteria and not _is_exception(theorem, rates)
        if labelled or SELECTION not in theorem.metrics
    )


def _implied(
    theorem: Theorem, rates: BaseRates, base_rates: Sequence[float]
) -> dict[str, list[float]]:
    """Return the rival metrics at some base rates, with the overall error rates."""
    if rates.odds is None or theorem.metrics[:2] != (TPR, FPR):
        return {}
    try:
        return {
            metric: [IMPLIED[metric](base, *rates.odds) for base in base_rates]
            for metric in theorem.metrics[2:]
        }
    except ZeroDivisionError:
        return {}


def _has_room(theorem: Theorem, rates: BaseRates, checks: list[_CheckResult]) -> bool:
    """Whether equal error rates would meet the rival's limit, even at the extreme base rates."""
    implied = _implied(theorem, rates, rates.extremes)
    return bool(implied) and all(
        _is_within(
            judged.rule, values if metric.name in implied else [1 - value for value in values]
        )
        for judged in checks
        for metric in judged.rule.metrics
        if (values := implied.get(COMPLEMENT_OF.get(metric.name, metric.name)))
    )


def _is_within(rule: Rule, values: list[float]) -> bool:
    gap = rule.limit.gap(np.array(max(values)), np.array(min(values)))
    return not gap > rule.limit.threshold


# A group within its segment, whatever the order of the columns.
Who = frozenset[tuple[str, str | None]]

# A huge table proves any gap. One under this share of the rarer outcome explains no failure.
_LEAST_RELATIVE_GAP = 0.02
_PREVALENCE = METRICS["prevalence"]


class BaseRates(NamedTuple):
    """Base rates that differ by more than chance, in one segment and for one class.

    Attributes:
        high: A group whose base rate is high.
        low: A group whose base rate is low.
        sure_gap: A lower confidence bound on their difference.
        extremes: The least and the greatest base rate of any group.
        odds: The true and false positive rates of everyone together, if there are decisions.
    """

    high: GroupRate
    low: GroupRate
    sure_gap: float
    extremes: tuple[float, float]
    odds: tuple[float, float] | None


def who(segment: Group | None, group: Group) -> Who:
    """Identify a group within its segment."""
    return frozenset({**(segment or {}), **group}.items())


def read_base_rates(rule: Rule, tally: Tally, avoid: Set[Who] = frozenset()) -> Iterator[BaseRates]:
    """Measure the people whom a rule counts, and give each place where base rates differ."""
    segments = read_people(rule, tally)
    table = segments[0].table
    if not (table.is_complete | is_needed(rule, table)).all():
        return  # only one decision's people have labels, which give no base rates
    for people in segments:
        groups = len(people.groups)
        is_wanted = [
            not avoid or who(people.segment, people.named(group)) not in avoid
            for group in range(groups)
        ]
        comparisons = len(segments) * len(table.classes) * max(groups * (groups - 1), 2)
        for code, positive in table.classes.items():
            of_class = replace(people, positive=code, pool=None)
            rates = _PREVALENCE.estimate(of_class)
            usable = np.flatnonzero(np.logical_and(is_wanted, rates.total_weight > 0))
            if apart := _apart(rates.take(usable), (1 - DEFAULT_CONFIDENCE) / comparisons):
                pair, gap = apart
                high, low = _rows(rule, people, positive, rates, usable[pair])
                extremes = float(np.nanmin(rates.value)), float(np.nanmax(rates.value))
                yield BaseRates(
                    high, low, gap, extremes, _odds(of_class) if rule.decision else None
                )


def _apart(rates: Estimates, tail: float) -> tuple[Indices, float] | None:
    """Find the two largest groups if they tell the story, or else the two that are surest apart."""
    if len(rates) < 2:
        return None
    value, down, up = rates.margins(tail)

    def sure(high: np.intp, low: np.intp) -> float:
        gap = value[high] - value[low]
        matters = gap >= _LEAST_RELATIVE_GAP * min(value[high], 1 - value[low])
        return float(gap - math.hypot(down[high], up[low])) if matters else 0.0

    surest = np.array([np.argmax(value - down), np.argmin(value + up)])
    largest = np.argsort(-rates.people, kind="stable")[:2]
    largest = largest[np.argsort(-value[largest])]
    pair = largest if sure(*largest) >= max(sure(*surest), 0) / 2 else surest
    return (pair, sure(*pair)) if sure(*pair) > 0 else None


def _rows(
    rule: Rule, people: People, positive: str | None, rates: Estimates, pair: Indices
) -> Iterator[GroupRate]:
    rates = rates.take(pair)
    value, down, up = rates.margins(1 - (rule.confidence or DEFAULT_CONFIDENCE))
    amount = float if rule.weight else int
    for position, group in enumerate(pair):
        yield GroupRate(
            group=people.named(group),
            metric="prevalence",
            value=float(value[position]),
            numerator=amount(rates.numerator[position]),
            denominator=amount(rates.denominator[position]),
            difference=float(value[position] - value[0]),
            ratio=float(value[position] / value[0]),
            people=int(rates.people[position]),
            verdict="pass",  # a base rate breaks no limit
            segment=people.segment,
            positive=positive,
            lower=float(value[position] - down[position]),
            upper=float(value[position] + up[position]),
        )


def _odds(people: People) -> tuple[float, float]:
    matrix = confusion_matrix(people)
    weight = matrix[:, 0].sum(axis=1)
    tpr, fpr = (weight[hit] / (weight[hit] + weight[miss]) for hit, miss in ((TP, FN), (FP, TN)))
    return float(tpr), float(fpr)

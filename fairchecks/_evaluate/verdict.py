"""The rules of the verdict."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence

import numpy as np

from fairchecks._evaluate.gaps import DEFAULT_CONFIDENCE, Gaps
from fairchecks._evaluate.messages import Explainer
from fairchecks._evaluate.obstacles import WARNABLE, broken_table, constant_outcome
from fairchecks._evaluate.population import Population, read_population
from fairchecks._evaluate.rates import Rates
from fairchecks._report import GroupRate, Observed, Result
from fairchecks._report.result import Verdict
from fairchecks._spec.rule import Rule
from fairchecks._stats.arms import Floats
from fairchecks._tally.plan import need
from fairchecks._tally.tally import Tally


def judge(rule: Rule, tally: Tally) -> Result:
    """Give one check's result."""
    population = read_population(rule, tally._cells(need(rule), rule.name))
    reference = population.position(rule.reference) if rule.reference else None
    gaps = [
        Gaps(rule, Rates.of(metric, population, weighted=rule.weight is not None), reference)
        for metric in rule.metrics
    ]
    observed = _observed(gaps)
    explain = Explainer(rule, population.ids, gaps, observed, tally.rows)
    verdict, reason, message = _decide(rule, population, gaps, explain)
    excused = reason in WARNABLE and rule.on_inconclusive == "warn"
    return Result(
        name=rule.name,
        criterion=rule.check.criterion,
        by=rule.by,
        verdict=verdict,
        blocking=verdict != "pass" and not excused and rule.severity == "critical",
        reason=reason,
        message=message.strip(),
        severity=rule.severity,
        limit={rule.limit_option: rule.limit},
        confidence=rule.confidence or DEFAULT_CONFIDENCE,
        decided_by="observed" if rule.confidence is None else "bounds",
        observed=observed,
        groups=tuple(row for each in gaps for row in _group_rates(rule, population, each)),
        excluded=population.excluded,
        notes=population.notes,
        check=rule.check.to_dict(),
    )


def _decide(
    rule: Rule, population: Population, gaps: Sequence[Gaps], explain: Explainer
) -> tuple[Verdict, str | None, str]:
    """A pass is what remains when nothing stands against it."""
    if broken := broken_table(rule, population):
        return "inconclusive", broken.reason, f"{broken.message} {explain.widest()}"
    constant = constant_outcome(rule, population)
    if any(each.failing.any() for each in gaps):
        return "fail", None, f"{explain.failure()} {constant.message if constant else ''}"
    if constant:
        return "inconclusive", constant.reason, constant.message
    if any(each.undefined.any() for each in gaps):
        return "inconclusive", "undefined_metric", explain.undefined()
    if any(each.unsettled.any() for each in gaps):
        return "inconclusive", "too_few_rows", explain.too_few_rows()
    return "pass", None, explain.success()


def _observed(gaps: Sequence[Gaps]) -> Observed:
    scale = gaps[0].scale

    def worst(values: list[Floats]) -> float | None:
        gap = np.concatenate(values)
        return abs(float(np.clip(gap.max(), scale.none, scale.widest))) if len(gap) else None

    least = worst([each.least.gap for each in gaps])
    most = worst([each.most.gap for each in gaps])
    if most is not None and any(each.undefined.any() for each in gaps):
        most = scale.widest  # an undefined rate could be anything
    lower, upper = (least, most)[:: scale.sign]
    return Observed(worst([_snapped(each) for each in gaps]), lower, upper)


def _snapped(gaps: Gaps) -> Floats:
    """Keep rounding from showing a gap that meets the limit, such as 0.55 - 0.5, as beyond it."""
    gap = gaps.observed.gap
    beyond = np.nextafter(gaps.limit, np.inf)
    return np.where(gaps.outside, np.maximum(gap, beyond), np.minimum(gap, gaps.limit))


def _group_rates(rule: Rule, population: Population, gaps: Gaps) -> Iterator[GroupRate]:
    rates, count = gaps.sides, gaps.groups
    value = rates.value[:count]
    yardstick = np.where(gaps.yardstick >= 0, rates.value[gaps.yardstick], np.nan)
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        figures = [_or_none(column) for column in (value, value - yardstick, value / yardstick)]
    kind = np.float64 if rates.weighted else np.int64
    counts = [
        column[:count].astype(kind).tolist() for column in (rates.numerator, rates.denominator)
    ]
    people = population.people.sum(axis=1).astype(np.int64).tolist()
    open_ = gaps.undefined | gaps.unsettled | np.isnan(yardstick)
    verdicts = np.select([gaps.failing, open_], ["fail", "inconclusive"], "pass").tolist()
    for group, rate, difference, ratio, top, bottom, size, verdict in zip(
        population.ids, *figures, *counts, people, verdicts, strict=True
    ):
        named = dict(zip(rule.by, group, strict=True))
        yield GroupRate(
            named, rates.metric.name, rate, top, bottom, difference, ratio, size, verdict
        )


def _or_none(values: Floats) -> list[float | None]:
    return [value if math.isfinite(value) else None for value in values.tolist()]

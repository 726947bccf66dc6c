"""From a population to the figures that are compared. Each module measures one kind of metric."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from fairchecks._evaluate.contrasts import Measured, against_zero, between_groups
from fairchecks._evaluate.measures import auc, calibration, matches, means, proxy, shares, strata
from fairchecks._evaluate.population import Members, Population
from fairchecks._evaluate.table import Table
from fairchecks._spec.metrics import Metric
from fairchecks._spec.rule import Rule
from fairchecks._stats.arms import Estimates

# Each gives the groups' figures and then, if the rule compares with the rest, their rests'.
_ESTIMATORS: dict[str, Callable[[Rule, Metric, Table, int, Members], Estimates]] = {
    "confusion": shares.confusion,
    "scoring": shares.scoring,
    "flips": shares.flips,
    "auc": auc.estimate,
    "mean": means.estimate,
}
_WHOLE = {"calibration": calibration.measure, "proxy": proxy.measure, "matches": matches.measure}


def measure(rule: Rule, population: Population) -> Measured:
    """Measure all that a rule asks of one population."""
    source = rule.metrics[0].source
    if source in _WHOLE:
        return _WHOLE[source](rule, population)
    measured, table, members = Measured(), population.table, population.members
    reference = population.position(rule.reference) if rule.reference else None
    for code, positive in ({1: None} if source == "flips" else table.classes).items():
        for metric in rule.metrics:
            estimate = partial(_ESTIMATORS[source], rule, metric, table, code)
            if source == "flips":
                contrast = against_zero(metric, estimate(members))
            else:
                contrast = between_groups(
                    rule, metric, estimate(members), members.groups, reference
                )
            if positive is not None:
                contrast = replace(contrast, positive=positive)
            if rule.within:
                contrast = strata.control(rule, population, contrast, estimate, measured)
            measured.contrasts.append(contrast)
            _add_small_groups(rule, population, metric, positive, estimate, measured)
    if source == "auc":
        auc.weigh_binning(rule, measured)
    return measured


def _add_small_groups(
    rule: Rule,
    population: Population,
    metric: Metric,
    positive: str | None,
    estimate: Callable[[Members], Estimates],
    measured: Measured,
) -> None:
    """An audit may leave a group with a small share out of its ratios, but must give its rate."""
    ids, members = population.small
    if not ids:
        return
    found = estimate(members)
    measured.details.setdefault("left_out", []).extend(
        {"group": dict(zip(rule.by, group, strict=True)), "metric": metric.name}
        | ({"positive": positive} if rule.classes else {})
        | {"value": float(found.value[at]), "people": int(found.people[at])}
        for at, group in enumerate(ids)
    )

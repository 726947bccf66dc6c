"""From a tally to the figures that a check compares. No limit is looked at here."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from fairchecks._judge import strata
from fairchecks._judge.contrasts import (
    Contrast,
    Measured,
    against_counterparts,
    against_zero,
    between_groups,
)
from fairchecks._judge.population import Population
from fairchecks._judge.sampling import check_clustered_size
from fairchecks._judge.segments import read_populations
from fairchecks._judge.table import Table, table_of
from fairchecks._metrics.base import Figures, Metric
from fairchecks._metrics.sample import Members, Sample
from fairchecks._notes import About, Note
from fairchecks._spec.rule import Rule
from fairchecks._stats.estimates import Estimates
from fairchecks._tally.tally import Tally


class Measurement(NamedTuple):
    """One check's figures, for each of its segments. A check without `per` has one."""

    rule: Rule
    segments: list[Measured]

    @property
    def table(self) -> Table:
        """The cells of all segments."""
        return self.segments[0].population.table

    def under(self, **policy: Any) -> Measurement:
        """Return the same figures, to be judged by another `limit` or `confidence`."""
        return self._replace(rule=replace(self.rule, **policy))


def measure(rule: Rule, tally: Tally) -> Measurement:
    """Measure all that a rule asks of a tally."""
    return measure_populations(rule, read_populations(rule, table_of(rule, tally)))


def measure_populations(rule: Rule, populations: list[Population]) -> Measurement:
    """Do the same for people who have been sorted into segments and groups already."""
    if rule.cluster:
        sizes = (len(each.ids) * (len(each.strata) if rule.within else 1) for each in populations)
        check_clustered_size(rule, sum(sizes) * len(populations[0].table.classes))
    return Measurement(rule, [_measure(rule, population) for population in populations])


def _measure(rule: Rule, population: Population) -> Measured:
    measured, table = Measured(population, remarks=[*population.remarks]), population.table
    everyone = table.sample(rule, population.members, population.ids)._replace(
        listed=population.listed, overlap=population.overlap
    )
    if absent := [population.ids[at] for at in population.listed if not population.people[at]]:
        measured.notes.append(Note(About.ABSENT_LISTED, groups=absent))
    for code, positive in (table.classes if rule.metric.is_by_class else {1: None}).items():
        sample = everyone._replace(positive=code)
        for metric in rule.metrics:
            found = metric.estimate(sample)
            if isinstance(found, Figures):
                contrast = _take_figures(rule, metric, found, measured)
            else:
                contrast = _compare(rule, metric, found, population)
            if positive is not None:
                contrast = replace(contrast, positive=positive)
            if rule.within and population.strata:
                each, *parts = (
                    Estimates.join(
                        [_estimates(own, sample, members) for _, members in population.strata]
                    )
                    for own in (metric, *metric.parts)
                )
                contrast = strata.control(rule, contrast, each, parts, measured)
            measured.inconclusive = metric.doubt(sample) or measured.inconclusive
            if note := metric.imprecision(contrast.sides):
                contrast = replace(contrast, imprecision=note)
                measured.notes.append(note)
            measured.contrasts.append(contrast)
            if contrast.shown.clusters:
                _add_clusters(contrast, sample, measured)
            if population.small[0] and isinstance(found, Estimates):
                _add_small_groups(contrast, sample, measured)
    return measured


def _estimates(metric: Metric, sample: Sample, members: Members) -> Estimates:
    found = metric.estimate(sample._replace(members=members))
    return found.estimates if isinstance(found, Figures) else found


def _compare(rule: Rule, metric: Metric, estimates: Estimates, population: Population) -> Contrast:
    if rule.is_level:
        return against_zero(metric, estimates, "below" if rule.is_floor else "above")
    reference = population.position(rule.reference) if rule.reference else None
    return between_groups(rule, metric, estimates, len(population.ids), reference)


def _take_figures(rule: Rule, metric: Metric, figures: Figures, measured: Measured) -> Contrast:
    for title, rows in figures.tables.items():
        measured.tables.setdefault(title, []).extend(rows)
    measured.notes += figures.notes
    measured.remarks += figures.remarks
    measured.inconclusive = figures.inconclusive or measured.inconclusive
    if metric.counterpart:
        return against_counterparts(metric, figures)
    contrast, for_pass = _compare(rule, metric, figures.estimates, measured.population), None
    if figures.for_pass is not None:
        for_pass = _compare(rule, metric, figures.for_pass, measured.population)
    doubtful = figures.doubtful
    if doubtful is not None and rule.compare == "pairs":  # it is given for groups, not for pairs
        doubtful = doubtful[contrast.own] | doubtful[contrast.other]
    return replace(contrast, for_pass=for_pass, doubtful=doubtful)


def _add_clusters(contrast: Contrast, sample: Sample, measured: Measured) -> None:
    shown = contrast.shown
    assert shown.clusters
    counts = np.where(shown.total_weight > 0, shown.clusters.count(), 0).tolist()
    errors = shown.distribution.standard_error(shown).tolist()
    measured.tables.setdefault("clusters", []).extend(
        {"group": sample.named(at), **contrast.labels}
        | {"effective_clusters": counts[at], "standard_error": errors[at]}
        for at in range(len(shown))
    )


def _add_small_groups(contrast: Contrast, sample: Sample, measured: Measured) -> None:
    """An audit may leave a group with a small share out of its ratios, but must give its rate."""
    ids, members = measured.population.small
    sample = sample._replace(ids=ids)
    found = _estimates(contrast.metric, sample, members)
    measured.tables.setdefault("left_out", []).extend(
        {"group": sample.named(at), **contrast.labels}
        | {"value": float(found.value[at]), "people": int(found.people[at])}
        for at in range(len(ids))
    )

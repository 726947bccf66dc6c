"""Controlling for strata, with Mantel-Haenszel weights."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from fairchecks._judge.contrasts import Contrast, Measured
from fairchecks._judge.population import Population
from fairchecks._judge.sampling import check_clustered_size
from fairchecks._metrics.sample import GroupId
from fairchecks._notes import About, Inconclusive, Note, Reason
from fairchecks._spec.rule import Rule
from fairchecks._stats.estimates import UNBOUNDED, Estimates
from fairchecks._util.arrays import Floats, Indices, divide
from fairchecks._util.caps import CELLS
from fairchecks._util.text import quote_all
from fairchecks.errors import DataError

_LEAST_RETAINED = 0.8


def control(
    rule: Rule, plain: Contrast, each: Estimates, of_parts: list[Estimates], measured: Measured
) -> Contrast:
    """Give each comparison two sides of its own, both weighted to the strata that they share.

    `each` has the sides of one stratum after another, as do those of the metric's parts.
    """
    population = measured.population
    own, other = plain.own, plain.other
    if plain.any_pair:
        own, other = np.nonzero(~np.eye(len(population.ids), dtype=np.bool_))
    usable = (plain.sides.total_weight[own] > 0) & (plain.sides.total_weight[other] > 0)
    own, other = own[usable], other[usable]
    if not len(own):
        return plain
    parts = population.strata
    if len(own) * len(parts) > CELLS.value:
        raise DataError(
            f"Comparing the groups of {quote_all(rule.by)} within {quote_all(rule.within)} takes "
            f"over {CELLS.value:,} comparisons. Use fewer strata, or set reference. {CELLS.advice}"
        )
    # A row for each stratum. The columns are the comparisons' own sides, then their other sides.
    both = np.concatenate([own, other])
    places = np.arange(len(parts))[:, np.newaxis] * len(plain.sides) + both
    check_clustered_size(rule, len(both) if plain.any_pair else 0)
    grid = replace(each, clusters=None).take(places)
    shared = shared_weight(*np.hsplit(grid.total_weight, 2))
    weights = np.tile(np.nan_to_num(divide(shared, shared.sum(axis=0))), 2)
    sides = _pooled(grid, weights, plain.sides.take(both))
    if each.clusters:
        sides = replace(
            sides, clusters=each.clusters.pooled(places, weights, _values(grid) - _values(sides))
        )
    retained = np.minimum(
        sides.people / plain.sides.people[both], sides.total_weight / plain.sides.total_weight[both]
    )
    for held in (part.total_weight[places] for part in of_parts):
        retained = np.fmin(retained, divide((held * (weights > 0)).sum(axis=0), held.sum(axis=0)))
    count = np.arange(len(own))
    contrast = replace(
        plain,
        sides=sides,
        group_of=plain.group_of[both],
        own=count,
        other=count + len(own),
        any_pair=False,
        by_stratum=(each, np.arange(len(each)).reshape(len(parts), -1)),
        doubtful=np.minimum(*np.split(retained, 2)) < _LEAST_RETAINED - 1e-12,
    )
    _report_overlap(rule, population, contrast, retained, measured)
    _report_worst(rule, population, contrast, grid, [code for code, _ in parts], measured)
    return contrast


def shared_weight(one: Floats, other: Floats) -> Floats:
    """Return Mantel and Haenszel's weights of strata, from the sizes of two sides in each."""
    return np.nan_to_num(divide(one * other, one + other))


def _values(estimates: Estimates) -> Floats:
    """Return the shares or the means behind some figures."""
    return divide(estimates.total, estimates.total_weight)


def _pooled(grid: Estimates, weights: Floats, overall: Estimates) -> Estimates:
    def total(values: Floats) -> Floats:
        return np.where(weights > 0, values, 0.0).sum(axis=0)  # type: ignore[no-any-return]

    weight = total(grid.total_weight)
    effective_size = divide(np.ones_like(weight), total(divide(weights**2, grid.effective_size)))
    if grid.distribution.is_mean:
        # A stratum's few people say little of their spread, so they take their whole group's.
        borrowed = overall.error * np.sqrt(divide(overall.effective_size, grid.effective_size))
        errors = np.where(grid.effective_size >= 5, grid.error, borrowed)
        error = np.sqrt(total(weights**2 * np.fmin(errors, UNBOUNDED) ** 2))
    else:
        error = total(weights * np.nan_to_num(grid.error))
    share = total(weights * _values(grid))
    return replace(
        overall,
        total=share * weight,
        total_weight=weight,
        people=total(grid.people),
        effective_size=effective_size,
        error=error,
        exact=False,
        heavy=None if grid.heavy is None else (weights * grid.heavy).max(axis=0),
    )


def _id(population: Population, group: int) -> GroupId | None:
    """Return a side's group, or None for the rest."""
    return population.ids[group] if group >= 0 else None


def _report_overlap(
    rule: Rule, population: Population, contrast: Contrast, retained: Floats, measured: Measured
) -> None:
    group_of: Indices = contrast.group_of
    measured.tables.setdefault("overlap", []).extend(
        {"group": dict(zip(rule.by, population.ids[group], strict=True)), **contrast.labels}
        | {"retained_share": float(retained[group_of == group].min())}
        for group in np.unique(group_of[group_of >= 0]).tolist()
    )
    side = int(retained.argmin())
    if contrast.doubtful is not None and contrast.doubtful.any():
        partner = (side + len(contrast.own)) % len(retained)
        measured.inconclusive = Inconclusive.of(
            Reason.NO_OVERLAP,
            About.LOW_OVERLAP,
            metric=contrast.metric.display_name,
            share=retained[side],
            group=_id(population, group_of[side]),
            other=_id(population, group_of[partner]),
            columns=rule.within,
            least=_LEAST_RETAINED,
        )


def _report_worst(
    rule: Rule,
    population: Population,
    contrast: Contrast,
    grid: Estimates,
    codes: list[int],
    measured: Measured,
) -> None:
    """Opposite gaps cancel in the pooled figure, so the widest in any stratum is given too."""
    differences = np.subtract(*np.hsplit(grid.value, 2))
    signs = {"below": -differences, "above": differences, "both": abs(differences)}
    if np.isnan(differences).all():
        return
    row, at = np.unravel_index(np.nanargmax(signs[contrast.direction]), differences.shape)
    stratum = population.table.strata.ids[codes[row]]
    own, other = (int(contrast.group_of[side[at]]) for side in (contrast.own, contrast.other))
    difference = float(differences[row, at])
    measured.tables.setdefault("worst_stratum", []).append(
        {
            "stratum": dict(zip(rule.within, stratum, strict=True)),
            "group": dict(zip(rule.by, population.ids[own], strict=True)),
            **contrast.labels,
            "difference": difference,
            "people": int(grid.people[row, at]),
        }
    )
    pair = {"group": _id(population, own), "other": _id(population, other)}
    subject = contrast.metric.display_name, contrast.positive
    measured.notes.append(
        Note(About.WIDEST_STRATUM, subject=subject, gap=abs(difference), stratum=stratum, **pair)
    )

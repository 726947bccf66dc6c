"""Controlling for strata, with Mantel-Haenszel weights."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from fairchecks._evaluate.contrasts import Contrast, Measured, Obstacle
from fairchecks._evaluate.population import Members, Population
from fairchecks._limits import CELLS
from fairchecks._report.words import group_name, percent
from fairchecks._spec.rule import Rule
from fairchecks._stats.arms import UNBOUNDED, Estimates, Floats, Indices, divide
from fairchecks._text import quote_all
from fairchecks.errors import DataError

LEAST_RETAINED = 0.8


def control(
    rule: Rule,
    population: Population,
    plain: Contrast,
    estimate: Callable[[Members], Estimates],
    measured: Measured,
) -> Contrast:
    """Give each comparison two sides of its own, both weighted to the strata that they share."""
    own, other = plain.own, plain.other
    if plain.any_pair:
        own, other = np.nonzero(~np.eye(len(population.ids), dtype=np.bool_))
    usable = (plain.sides.mass[own] > 0) & (plain.sides.mass[other] > 0)
    own, other = own[usable], other[usable]
    if not len(own):
        return plain
    parts = population.strata
    if len(own) * len(parts) > CELLS.value:
        raise DataError(
            f"Comparing the groups of {quote_all(rule.by)} within {quote_all(rule.within)} takes "
            f"over {CELLS.value:,} comparisons. Use fewer strata, or set reference. {CELLS.advice}"
        )
    each = Estimates.join([estimate(members) for _, members in parts])
    # A row for each stratum. The columns are the comparisons' own sides, then their other sides.
    both = np.concatenate([own, other])
    grid = each.take(np.arange(len(parts))[:, np.newaxis] * len(plain.sides.mass) + both)
    one, two = np.hsplit(grid.mass, 2)
    shared = np.nan_to_num(divide(one * two, one + two))
    weights = np.tile(np.nan_to_num(divide(shared, shared.sum(axis=0))), 2)
    sides = _pooled(grid, weights, plain.sides.take(both))
    retained = np.minimum(
        sides.people / plain.sides.people[both], sides.mass / plain.sides.mass[both]
    )
    count = np.arange(len(own))
    contrast = replace(
        plain,
        sides=sides,
        group_of=plain.group_of[both],
        own=count,
        other=count + len(own),
        any_pair=False,
        doubtful=np.minimum(*np.split(retained, 2)) < LEAST_RETAINED - 1e-12,
    )
    _report_overlap(rule, population, contrast, retained, measured)
    _report_worst(rule, population, contrast, grid, [code for code, _ in parts], measured)
    return contrast


def _pooled(grid: Estimates, weights: Floats, overall: Estimates) -> Estimates:
    def total(values: Floats) -> Floats:
        return np.where(weights > 0, values, 0.0).sum(axis=0)  # type: ignore[no-any-return]

    mass = total(grid.mass)
    trials = divide(np.ones_like(mass), total(divide(weights**2, grid.trials)))
    if grid.law == "mean":
        # A stratum's few people say little of their spread, so they take their whole group's.
        borrowed = overall.error * np.sqrt(divide(overall.trials, grid.trials))
        errors = np.where(grid.trials >= 5, grid.error, borrowed)
        error = np.sqrt(total(weights**2 * np.fmin(errors, UNBOUNDED) ** 2))
    else:
        error = total(weights * np.nan_to_num(grid.error))
    share = total(weights * divide(grid.total, grid.mass))
    return replace(
        overall,
        total=share * mass,
        mass=mass,
        people=total(grid.people),
        trials=trials,
        error=error,
        exact=False,
    )


def _name(population: Population, group: int) -> str:
    return group_name(population.ids[group]) if group >= 0 else "the rest"


def _labels(rule: Rule, contrast: Contrast) -> dict[str, object]:
    return {"metric": contrast.metric.name} | (
        {"positive": contrast.positive} if rule.classes else {}
    )


def _report_overlap(
    rule: Rule, population: Population, contrast: Contrast, retained: Floats, measured: Measured
) -> None:
    group_of: Indices = contrast.group_of
    measured.details.setdefault("overlap", []).extend(
        {"group": dict(zip(rule.by, population.ids[group], strict=True)), **_labels(rule, contrast)}
        | {"retained_share": float(retained[group_of == group].min())}
        for group in np.unique(group_of[group_of >= 0]).tolist()
    )
    side = int(retained.argmin())
    if contrast.doubtful is not None and contrast.doubtful.any():
        partner = (side + len(contrast.own)) % len(retained)
        measured.doubt = Obstacle(
            "no_overlap",
            f"For the {contrast.metric.words}, only {percent(retained[side])} of "
            f"{_name(population, group_of[side])} share a stratum of {quote_all(rule.within)} with "
            f"{_name(population, group_of[partner])}, and {LEAST_RETAINED:.0%} must. "
            "Use fewer or broader strata.",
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
    measured.details.setdefault("worst_stratum", []).append(
        {
            "stratum": dict(zip(rule.within, stratum, strict=True)),
            "group": dict(zip(rule.by, population.ids[own], strict=True)),
            **_labels(rule, contrast),
            "difference": difference,
            "people": int(grid.people[row, at]),
        }
    )
    of_class = f" of the class {group_name([contrast.positive])}" if rule.classes else ""
    measured.notes.append(
        f"The widest gap in {contrast.metric.words}{of_class} in one stratum is "
        f"{abs(difference):.3f}, between {_name(population, own)} and {_name(population, other)} "
        f"in {group_name(stratum)}."
    )

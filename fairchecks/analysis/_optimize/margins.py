"""Keeps the rates inside their tolerances by enough for fresh data, and for the gate."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fairchecks._notes import Reason
from fairchecks._report.messages.words import percent
from fairchecks._stats.clusters import Clusters
from fairchecks._tally.buckets import BUCKETS
from fairchecks._util.arrays import Floats
from fairchecks._util.text import quote
from fairchecks.analysis._optimize.budget import Budget
from fairchecks.analysis._optimize.model import Model
from fairchecks.analysis._optimize.policies import Policies, Policy
from fairchecks.errors import DataError, SpecError

# In standard errors. The sum of two rates' errors is about the error with which their gap in one
# sample foretells their gap in another as large, so two groups break it once in twenty.
_ERRORS = 1.645
# A rate's margin takes at most this share of its window, since it has one on either side.
_MOST_ROOM = 0.4
# An automatic margin may cost this share of the stake, which for accuracy is 1.5 points, and this
# share of what the cutoffs add to one decision for everyone. These parts of it are tried in turn.
_MOST_COST, _MOST_OF_ADVANTAGE = 0.015, 0.25
_PARTS = (1.0, 0.75, 0.5, 0.25)
# The room for confidence bounds, in a rate's own margins. MOVER combines two as the root of their
# squares, which is 0.71 to 1 of their sum, and exact bounds are wider than normal ones.
_BOUNDS = (0.7, 0.8, 0.9, 1.0, 1.25, 1.6)
_TOO_FEW = (
    "The groups are too small, or the score too coarse, for the whole margin, so fresh data may "
    "well break a tolerance."
)


class _Attempt(NamedTuple):
    """The cutoffs that a search found, whether it was complete, and why the gate blocks them."""

    policy: Policy | None
    is_done: bool
    reasons: set[Reason | None]


class _Room(NamedTuple):
    """For each side: the margin for fresh data, that for the gate's bounds, and its window."""

    fresh: Floats
    noise: Floats
    width: Floats

    def margins(self, part: float, bound: float) -> Floats:
        fresh = part * np.minimum(self.fresh, _MOST_ROOM * self.width)
        return np.asarray(np.minimum(fresh + bound * self.noise, 0.49 * self.width))


def settle(policies: Policies, margin: float | None, budget: Budget) -> tuple[Policy, list[str]]:
    """Return the cutoffs, and notes on them. A margin of None is taken from the standard errors."""
    model = _narrowed(policies, margin or 0.0)

    def attempt(margins: Floats | float, share: float = 0.4) -> _Attempt:
        policy, is_done = policies.best(
            replace(model, margin=model.margin + margins), budget.part(share)
        )
        rulings = [policies.ruling(r, policy) for r in policies.pooled.rules] if policy else []
        return _Attempt(policy, is_done, {each.reason for each in rulings if each.blocking})

    found = attempt(0.0, 0.5 if margin is None else 0.8)
    if None in found.reasons:  # a failure, perhaps by no more than the solver's own tolerance
        inside = attempt(2e-6)
        found = inside if inside.policy and None not in inside.reasons else found
    if found.policy is None:
        raise _unmet(policies, margin, is_done=found.is_done)
    plain = found.policy
    _refuse_useless(policies, plain, _less(margin), is_done=found.is_done)
    if margin is not None and not found.reasons:
        return plain, []
    room = _room(policies, model, plain)
    bounds = list(_BOUNDS) if room.noise.any() else [0.0]
    while found.reasons and bounds and bounds[0]:  # the gate asks for more than the tolerances
        found = attempt(room.margins(0, bounds[0]))
        bounds = bounds[1:] if found.reasons else bounds
    if found.policy is None or found.reasons:
        return plain, [_TOO_FEW] if margin is None else []
    plain = found.policy
    _refuse_useless(policies, plain, f"{_less(margin)} with confidence", is_done=found.is_done)
    if margin is not None:
        return plain, []
    advantage = policies.advantage(plain)
    least = advantage - min(_MOST_COST * policies.stake, _MOST_OF_ADVANTAGE * advantage)
    for part in _PARTS:
        for bound in bounds:
            margins = room.margins(part, bound)
            policy, _, reasons = attempt(margins)
            if policy is None or policies.advantage(policy) < least:
                break
            if not reasons:
                is_whole = (margins >= room.fresh + bound * room.noise).all()
                return policy, [_TOO_FEW] * (not is_whole) + _price(policies, plain, policy)
    return plain, [_TOO_FEW]


def _unmet(policies: Policies, margin: float | None, *, is_done: bool) -> DataError:
    found = "No cutoffs by group meet" if is_done else "No cutoffs were found that meet"
    return DataError(
        f"{found} the tolerances{_less(margin)}, short of giving everyone the same decision. "
        f"{_advice(policies, is_done)}"
    )


def _refuse_useless(policies: Policies, policy: Policy, terms: str, *, is_done: bool) -> None:
    """A draw can always match one decision for everyone, so it must beat that by a person."""
    advantage = policies.advantage(policy)
    if advantage >= policies.randomize * policies.stake * policies.pooled.one_person * (1 - 1e-6):
        return
    own, constant = (percent(policies.accuracy(e)) for e in (policy.selected, policies.constant))
    found, worse = "" if is_done else "that were found ", "worse" if advantage < 0 else "no better"
    raise DataError(
        f"The best cutoffs {found}within the tolerances{terms} are useless: they do {worse} than "
        f"giving everyone the same decision. Their accuracy is {own}, against {constant}. "
        + " ".join([*policies.pooled.notes, _advice(policies, is_done)])
    )


def _less(margin: float | None) -> str:
    return f" less the margin of {margin:g}" if margin else ""


def _advice(policies: Policies, is_done: bool) -> str:
    draw = "" if policies.randomize else ", allow a draw between cutoffs with randomize=True"
    more = "" if is_done else ", raise time_limit"
    return (
        f"Widen a tolerance, leave out small groups with min_group_size{draw}{more}, or see "
        "feasibility."
    )


def _price(policies: Policies, plain: Policy, policy: Policy) -> list[str]:
    without, within = (percent(policies.accuracy(each.selected)) for each in (plain, policy))
    return [f"With no margin, the accuracy on this table would be {without}."] * (without != within)


def _narrowed(policies: Policies, margin: float) -> Model:
    rules = policies.pooled.rules
    for rule in rules:
        if margin > (1 - rule.limit if rule.is_ratio else rule.limit) + 1e-12:
            raise SpecError(
                f"A margin of {margin:g} is more than {quote(rule.name)} allows, whose "
                f"{rule.limit_option} is {rule.limit:g}. Set a smaller margin."
            )
    limits = [min(r.limit + margin, 1) if r.is_ratio else max(r.limit - margin, 0) for r in rules]
    return policies.model.with_limits(np.array(limits, dtype=np.float64))


def _room(policies: Policies, model: Model, plain: Policy) -> _Room:
    from scipy.special import ndtri

    pooled = policies.pooled
    rates = np.nan_to_num(model.rates(plain.selected))
    squares = pooled.total(pooled.table.cells.squared_weight * (pooled.weight > 0))
    bottom, size = model.bottom.at(plain.selected), model.people @ pooled.class_weight
    effective_size = np.minimum(
        bottom * size / (model.people @ squares), _clustered_size(policies, model, plain, rates)
    )
    smooth = (rates * effective_size + 2) / (effective_size + 4)
    error = np.sqrt(smooth * (1 - smooth) / (effective_size + 4))
    width, held = np.zeros_like(rates), rates[model.side]
    width[model.side] = model.shift[model.window] + held - held / model.slope[model.window]
    noise = error * np.array([ndtri(rule.confidence or 0.5) for rule in pooled.rules])[model.rule]
    return _Room(_ERRORS * error, noise, width)


def _clustered_size(policies: Policies, model: Model, plain: Policy, rates: Floats) -> Floats:
    """Return how many independent people each side is worth, where its check has clusters."""
    pooled, sizes = policies.pooled, np.full(len(rates), np.inf)
    for at, rule in enumerate(pooled.rules):
        if rule.cluster is None:
            continue
        table, sides = policies.gate(rule).table, np.flatnonzero(model.rule == at)
        assert table.buckets is not None
        codes = policies.classes(rule) * BUCKETS + table.buckets
        weight = table.cells.weight * table.known
        everyone, selected = (
            np.bincount(codes, each, len(pooled.class_weight) * BUCKETS).reshape(-1, BUCKETS)
            for each in (weight, weight * policies.chances(plain, table))
        )
        top, bottom = (
            each.rejected[sides] @ everyone + each.gain[sides] @ selected
            for each in (model.top, model.bottom)
        )
        sizes[sides] = Clusters.of(top, bottom).effective_size(rates[sides], sizes[sides])
    return sizes

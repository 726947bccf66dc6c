"""Keeps the rates inside their tolerances by enough for fresh data, and for the gate."""

from __future__ import annotations

import time
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from fairchecks._notes import Reason
from fairchecks._report.messages.words import percent
from fairchecks._util.arrays import Floats
from fairchecks._util.text import quote
from fairchecks.analysis._optimize.chooser import Chooser, Policy
from fairchecks.analysis._optimize.model import Model
from fairchecks.errors import DataError, SpecError

# In standard errors. The sum of two rates' errors is about the error with which their gap in one
# sample foretells their gap in another as large, so two groups break it once in twenty.
_ERRORS = 1.645
# A rate's margin takes at most this share of its window, since it has one on either side.
_MOST_ROOM = 0.4
_TOO_FEW = (
    "The groups are too small, or the score too coarse, for the whole margin, so fresh data may "
    "well break a tolerance."
)


def settle(chooser: Chooser, margin: float | None, deadline: float) -> tuple[Policy, list[str]]:
    """Return the cutoffs, and notes on them. A margin of None is taken from the standard errors."""
    rules, model = chooser.pooled.rules, _narrowed(chooser, margin or 0.0)
    replays = [chooser.replay(rule) for rule in rules]

    def attempt(model: Model) -> tuple[Policy | None, bool, set[Reason | None]]:
        now = time.monotonic()
        policy, is_done = chooser.choose(model, now + (deadline - now) / 2)
        judgements = [replay.at(policy.steps)[0] for replay in replays] if policy else []
        return policy, is_done, {each.reason for each in judgements if each.blocking}

    plain, is_done, reasons = attempt(model)
    if None in reasons:  # a failure, by no more than the solver's own tolerance
        model = replace(model, margin=model.margin + 2e-6)
        plain, is_done, reasons = attempt(model)
    if plain is None:
        found = "No cutoffs by group meet" if is_done else "No cutoffs were found that meet"
        less = f" less the margin of {margin:g}" if margin else ""
        more = "" if is_done else ", raise time_limit"
        raise DataError(
            f"{found} the tolerances{less}, short of giving everyone the same decision. Widen a "
            f"tolerance, leave out small groups with min_group_size{more}, or see feasibility."
        )
    if margin is not None and not reasons:
        return plain, []
    for margins, is_whole in _ladder(chooser, model, plain, is_fresh=margin is None):
        policy, _, blocks = attempt(replace(model, margin=margins))
        if policy and not blocks:
            notes = [] if is_whole or margin is not None else [_TOO_FEW]
            return policy, notes + _price(chooser, plain, policy) * (margin is None)
    return plain, [_TOO_FEW] if margin is None else []


def _price(chooser: Chooser, plain: Policy, policy: Policy) -> list[str]:
    without, within = (percent(chooser.accuracy(each)) for each in (plain, policy))
    return [f"With no margin, the accuracy on this table would be {without}."] * (without != within)


def _narrowed(chooser: Chooser, margin: float) -> Model:
    rules = chooser.pooled.rules
    for rule in rules:
        if margin > (1 - rule.limit if rule.is_ratio else rule.limit) + 1e-12:
            raise SpecError(
                f"A margin of {margin:g} is more than {quote(rule.name)} allows, whose "
                f"{rule.limit_option} is {rule.limit:g}. Set a smaller margin."
            )
    limits = [min(r.limit + margin, 1) if r.is_ratio else max(r.limit - margin, 0) for r in rules]
    return chooser.model.with_limits(np.array(limits, dtype=np.float64))


def _ladder(
    chooser: Chooser, model: Model, plain: Policy, *, is_fresh: bool
) -> Iterator[tuple[Floats, bool]]:
    """Return the sides' margins to try in turn, and whether each is all that fresh data ask for."""
    from scipy.special import ndtri

    pooled = chooser.pooled
    rates = model.rates(plain.selected)
    squares = pooled.total(pooled.table.cells.squared_weight * (pooled.weight > 0))
    bottom, size = model.bottom.at(plain.selected), model.people @ pooled.class_weight
    effective_size = bottom * size / (model.people @ squares)
    smooth = (rates * effective_size + 2) / (effective_size + 4)
    error = np.sqrt(smooth * (1 - smooth) / (effective_size + 4))
    width, held = np.zeros_like(rates), rates[model.side]
    width[model.side] = model.shift[model.window] + held - held / model.slope[model.window]
    fresh = _ERRORS * error * is_fresh
    capped = np.minimum(fresh, _MOST_ROOM * width)
    # MOVER combines two margins as the root of their squares, which is 0.71 to 1 of their sum.
    noise = error * np.array([ndtri(rule.confidence or 0.5) for rule in pooled.rules])[model.rule]
    bounds = [0.7, 0.8, 0.9, 1.0, 1.25] if noise.any() else [0.0]
    for share in (1.0, 0.5, 0.25, 0.0) if is_fresh else (0.0,):
        for bound in bounds:
            wanted = share * capped + bound * noise
            if wanted.any():
                margins = np.minimum(wanted, 0.49 * width)
                yield model.margin + margins, bool((margins >= fresh + bound * noise).all())

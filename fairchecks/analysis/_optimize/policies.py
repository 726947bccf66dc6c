"""Cutoffs by group: whom they select, what they are worth, and what the gate says of them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from fairchecks._judge.groups import identity
from fairchecks._notes import Reason
from fairchecks._people import Table
from fairchecks._report.words import percent
from fairchecks._spec.rule import Rule
from fairchecks._stats.estimates import Clusters
from fairchecks._tally.group_by import BUCKETS
from fairchecks._tally.tally import Tally
from fairchecks._util.arrays import Floats, Indices
from fairchecks._util.text import counted, plain_text, quote
from fairchecks.analysis._optimize.chooser import Chooser, Mixture
from fairchecks.analysis._optimize.model import Model, cross, curves, make_model, read_pooled
from fairchecks.analysis._optimize.program import Budget
from fairchecks.analysis._reading import Decision, Judged, histogram
from fairchecks.analysis._replay import CORRECT, Bands, Replay, Scores, mean_utility, own_band
from fairchecks.errors import DataError, SpecError

UNPROVED = "Not every choice of cutoffs was searched, so better ones may exist."
# Draws to simulate: as many as take this `Gate.effort`, within limits.
_DRAWS_EFFORT, _FEWEST_DRAWS, _MOST_DRAWS = 2000, 20, 100


class Policy(NamedTuple):
    """The cutoffs of each group, with their chances.

    Attributes:
        mixture: The points of the groups that a check compares.
        least: For every group, by row, the least score that each of its cutoffs selects.
        chance: The chance of each. Rows are filled up with 0.
        selected: The expected weight that is selected of each class.
        is_best: Whether no other cutoffs at which the counts are exact do better.
    """

    mixture: Mixture
    least: Floats
    chance: Floats
    selected: Floats
    is_best: bool

    @property
    def has_draw(self) -> bool:
        """Whether any group has several cutoffs."""
        return bool(self.chance.shape[1] > 1)


class Policies:
    """The groups that get a cutoff each, which cross the group columns of the checks.

    Args:
        subject: The decision, with a label and a score.
        tally: Counts that serve the joint rules of `rules`, by score.
        rules: The checks that may be judged, which include those that are held.
        utility: The utility of each kind of outcome.
        randomize: Whether a group may have a draw between cutoffs.

    Attributes:
        stake: The utility that lies between the worst decisions and the best.
    """

    def __init__(
        self,
        subject: Decision,
        tally: Tally,
        rules: Sequence[Rule],
        utility: Floats,
        *,
        randomize: bool = False,
    ) -> None:
        self._subject, self._tally, self._rules, self.randomize = subject, tally, rules, randomize
        self.pooled = pooled = read_pooled(subject, tally, subject.joint(rules), scored=True)
        assert pooled.scores is not None
        self._scores = pooled.scores
        self.model = make_model(pooled)
        self.columns, self.groups = pooled.groups("by")
        compared = np.asarray(self.model.people.sum(axis=0)).ravel() > 0
        found = curves(pooled, self._scores, self.groups.of_cell)
        self._curves = {at: curve for at, curve in found if compared[curve.classes].any()}
        self._chooser = Chooser(pooled, self.model, list(self._curves.values()), utility)
        self._gain = pooled.objective(utility)[1]
        self.stake = float(np.abs(self._gain) @ pooled.class_weight)
        self._common = self._common_cutoff()
        self._gates: dict[str, Replay] = {}

    def _common_cutoff(self) -> tuple[float, float]:
        """Return the suite's cutoff, or else the best for all, and the least score it selects."""
        pooled, scores, subject = self.pooled, self._scores, self._subject
        bands = Bands.of(*scores.ranges)
        own = own_band(pooled.table.cells, subject.lead.decision, bands)
        gains = (self._gain[pooled.of_cell] * pooled.weight)[scores.known]
        above = np.bincount(bands.holding(scores.ranges[0]), gains)[::-1].cumsum()[::-1]
        band = next(iter(own), int(above.argmax()))
        return own.get(band, bands.cutoff(band)), float(bands.least[band])

    def best(self, model: Model, budget: Budget) -> tuple[Policy | None, bool]:
        """Return the best cutoffs that were found, and whether the search was complete."""
        if len(self._curves) < 2:
            raise DataError("Under two groups can be compared, so there are no cutoffs to choose.")
        search = self._chooser.mix if self.randomize else self._chooser.choose
        mixture, is_done = search(model, budget)
        if mixture is None:
            return None, is_done
        budget.spend(1e-3 + 1e-7 * len(self.pooled.weight))
        group = np.array(list(self._curves))[mixture.group]
        place = np.arange(len(group)) - group.searchsorted(group)
        least = np.full((len(self.groups.ids), place.max() + 1), self._common[1])
        chance = np.zeros_like(least)
        chance[:, 0] = 1
        points = zip(group, mixture.point, strict=True)
        least[group, place] = [self._curves[at].least(point) for at, point in points]
        chance[group, place] = mixture.chance
        policy = Policy(mixture, least, chance, np.zeros(0), is_done)
        selected = self.pooled.total(self.pooled.weight * self.chances(policy, self.pooled.table))
        return policy._replace(selected=selected), is_done

    def chances(self, policy: Policy, table: Table) -> Floats:
        """Return the chance that each cell is selected, in a histogram of any of these people."""
        group, scores = self.groups.of_cell, Scores.of(table, str(self._subject.score))
        if table.cells is not self.pooled.table.cells:
            groups, rules = cross(self.pooled.rules, table, ["by"])[1], self.pooled.rules
            rule = max(rules, key=lambda each: each.exact_groups)
            places = {identity(rule, each): at for at, each in enumerate(self.groups.ids)}
            group = np.array([places[identity(rule, each)] for each in groups.ids])[groups.of_cell]
        reached = scores.least[:, np.newaxis] >= policy.least[group]
        yes, no = ((policy.chance[group] * each).sum(axis=1) for each in (reached, ~reached))
        return np.where(scores.known, yes / (yes + no), 0.0)

    def cutoffs(self, policy: Policy) -> list[list[tuple[float, float]]]:
        """Return every group's cutoffs and chances. One that no check compares gets the common."""
        found: dict[int, list[tuple[float, float]]] = {}
        groups = list(self._curves)
        for at, point, chance in zip(*policy.mixture, strict=True):
            cutoff = self._curves[groups[at]].cutoff(int(point))
            found.setdefault(groups[at], []).append((cutoff, float(chance)))
        return [found.get(at, [(self._common[0], 1.0)]) for at in range(len(self.groups.ids))]

    def accuracy(self, selected: Floats) -> float:
        """Return the share of decisions that are correct, from what is selected of each class."""
        return float(mean_utility(CORRECT, self.pooled.counts(selected)))

    @property
    def constant(self) -> Floats:
        """What the better of the two decisions for everyone selects."""
        weight = self.pooled.class_weight
        return weight * float(self._gain @ weight > 0)

    def advantage(self, policy: Policy) -> float:
        """Return the utility that cutoffs add to that of giving everyone the same decision."""
        found = float(self._gain @ (policy.selected - self.constant))
        return found if abs(found) > 1e-11 * self.stake else 0.0

    def notes(self, policy: Policy) -> list[str]:
        """Say how a policy falls short of what a reader would take it for."""
        notes = []
        if others := len(self.groups.ids) - len(self._curves):
            lead = counted(
                others, "group that no check compares gets", "groups that no check compares get"
            )
            notes.append(f"{lead} the common cutoff, {plain_text(self._common[0])}.")
        if self.advantage(policy) <= 0:
            notes.append("These cutoffs do no better than giving everyone the same decision.")
        if not policy.is_best:
            notes.append(UNPROVED)
        return notes

    def gate(self, rule: Rule) -> Replay:
        """Return the means to judge by a check."""
        if rule.name not in self._gates:
            view = self._subject.joint(self._rules, cluster=rule.cluster)
            self._gates[rule.name] = Replay(self._subject, rule, view, self._tally)
        return self._gates[rule.name]

    def classes(self, rule: Rule) -> Indices:
        """Return the class of each cell of the table by which a check judges."""
        view = self._subject.joint(self._rules, cluster=rule.cluster)
        return self.pooled.classes(histogram(self._subject, view, self._tally))

    def judge(self, rule: Rule, policy: Policy) -> Judged:
        """Judge cutoffs by a check. Where there is a draw, that is of the expected counts."""
        return self.gate(rule).expected(partial(self.chances, policy))

    def blocked_draws(self, rules: Sequence[Rule], policy: Policy) -> tuple[int, int]:
        """Return how many simulated draws some checks block, and how many there were."""
        gates = [self.gate(rule) for rule in rules]
        affordable = _DRAWS_EFFORT / sum(gate.effort for gate in gates)
        count = int(np.clip(affordable, _FEWEST_DRAWS, _MOST_DRAWS))
        each = (gate.drawn(partial(self.chances, policy), count) for gate in gates)
        return sum(any(r.blocking for r in draw) for draw in zip(*each, strict=True)), count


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
        verdicts = [policies.judge(r, policy) for r in policies.pooled.rules] if policy else []
        return _Attempt(policy, is_done, {each.reason for each in verdicts if each.blocking})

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
        if margin > (1 - rule.limit.figure if rule.limit.is_ratio else rule.limit.figure) + 1e-12:
            raise SpecError(
                f"A margin of {margin:g} is more than {quote(rule.name)} allows, whose "
                f"{rule.limit.option} is {rule.limit.figure:g}. Set a smaller margin."
            )
    limits = [
        min(limit.figure + margin, 1) if limit.is_ratio else max(limit.figure - margin, 0)
        for limit in (rule.limit for rule in rules)
    ]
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
        weight = table.cells.weight * table.is_complete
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

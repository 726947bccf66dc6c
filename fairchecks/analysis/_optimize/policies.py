"""Cutoffs by group: whom they select, what they are worth, and what the gate says of them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from fairchecks._judge.days import Counts
from fairchecks._judge.groups import identity
from fairchecks._notes import Reason
from fairchecks._people import Table
from fairchecks._report.words import group_name, percent
from fairchecks._spec.rule import Rule
from fairchecks._stats.estimates import Clusters
from fairchecks._tally.group_by import BUCKETS
from fairchecks._util.arrays import Floats, Indices
from fairchecks._util.text import counted, plain_text, quote
from fairchecks.analysis._optimize.chooser import Chooser, Mixture
from fairchecks.analysis._optimize.model import Model, cross, curves, make_model, read_pooled
from fairchecks.analysis._optimize.program import Budget
from fairchecks.analysis._reading import DecisionChecks, Judged, days_options, histogram, tally_for
from fairchecks.analysis._replay import (
    CORRECT,
    Bands,
    Replay,
    Scores,
    band_of_suite_cutoff,
    mean_utility,
)
from fairchecks.errors import DataError, SpecError

UNPROVED = "Not every choice of cutoffs was searched, so better ones may exist."
# Draws to simulate: as many as take this `Replay.effort`, within limits.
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
        decision_checks: The checks of the decision, with a label and a score.
        counts: Counts that serve the joint rules of `rules`, by score.
        rules: The checks that may be judged, which include those that must be met.
        utility: The utility of each kind of outcome.
        randomize: Whether a group may have a draw between cutoffs.

    Attributes:
        stake: The utility that lies between the worst decisions and the best.
    """

    def __init__(
        self,
        decision_checks: DecisionChecks,
        counts: Counts,
        rules: Sequence[Rule],
        utility: Floats,
        *,
        randomize: bool = False,
    ) -> None:
        self._subject, self._counts, self._rules = decision_checks, counts, rules
        self.randomize = randomize
        self._replays: dict[tuple[str, bool], Replay] = {}
        self.pooled = pooled = read_pooled(
            decision_checks, counts, decision_checks.joint(rules), scored=True
        )
        assert pooled.scores is not None
        self._bands = self._bands_of_all_days(pooled.scores)
        self._scores = pooled.scores.within(self._bands) if self._bands else pooled.scores
        self.model = make_model(pooled)
        self.columns, self.groups = pooled.groups("by")
        compared = np.asarray(self.model.people.sum(axis=0)).ravel() > 0
        all_curves = curves(pooled, self._scores, self.groups.of_cell)
        self._curves = {
            group: curve for group, curve in all_curves if compared[curve.classes].any()
        }
        self._chooser = Chooser(pooled, self.model, list(self._curves.values()), utility)
        self._gain = pooled.objective(utility)[1]
        self.stake = float(np.abs(self._gain) @ pooled.class_weight)
        self._common = self._common_cutoff()

    def _bands_of_all_days(self, scores: Scores) -> Bands | None:
        """Where checks have other days than the labels, a cutoff must split no cell of theirs."""
        others = [
            Scores.of(self.replay(rule).table, str(self._subject.score)).ranges
            for rule in self._rules
            if self._has_other_days(rule)
        ]
        ends = zip(scores.ranges, *others, strict=True)
        return Bands.of(*map(np.concatenate, ends)) if others else None

    def _has_other_days(self, rule: Rule) -> bool:
        return days_options(rule) != self._subject.labelled_days

    def _common_cutoff(self) -> tuple[float, float]:
        """Return the suite's cutoff, or else the best for all, and the least score it selects."""
        pooled, scores, decision_checks = self.pooled, self._scores, self._subject
        bands = Bands.of(*scores.ranges)
        suite_cutoff = band_of_suite_cutoff(
            pooled.table.cells, decision_checks.lead.decision, bands
        )
        gains = (self._gain[pooled.of_cell] * pooled.weight)[scores.known]
        above = np.bincount(bands.band_of(scores.ranges[0]), gains)[::-1].cumsum()[::-1]
        band = next(iter(suite_cutoff), int(above.argmax()))
        return suite_cutoff.get(band, bands.cutoff(band)), float(bands.least[band])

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
        least[group, place] = [self._curves[position].least(point) for position, point in points]
        chance[group, place] = mixture.chance
        policy = Policy(mixture, least, chance, np.zeros(0), is_done)
        selected = self.pooled.total(self.pooled.weight * self.chances(policy, self.pooled.table))
        return policy._replace(selected=selected), is_done

    def chances(self, policy: Policy, table: Table) -> Floats:
        """Return the chance that each cell is selected, in a histogram of any of these people."""
        group, scores = self.groups.of_cell, Scores.of(table, str(self._subject.score))
        if table.cells is not self.pooled.table.cells:
            groups, rules = cross(self.pooled.rules, table, ["by"])[1], self.pooled.rules
            rule = max(rules, key=lambda rule: rule.exact_groups)
            places = {
                identity(rule, group_id): position
                for position, group_id in enumerate(self.groups.ids)
            }
            for group_id in groups.ids:
                if identity(rule, group_id) not in places:
                    raise DataError(
                        f"The group {group_name(group_id)} has no rows on the days whose labels "
                        "are due, so no cutoff can be chosen for it. Leave it out with where."
                    )
            group = np.array([places[identity(rule, group_id)] for group_id in groups.ids])[
                groups.of_cell
            ]
        reached = scores.least[:, np.newaxis] >= policy.least[group]
        yes, no = ((policy.chance[group] * mask).sum(axis=1) for mask in (reached, ~reached))
        return np.where(scores.known, yes / (yes + no), 0.0)

    def cutoffs(self, policy: Policy) -> list[list[tuple[float, float]]]:
        """Return every group's cutoffs and chances. One that no check compares gets the common."""
        draws: dict[int, list[tuple[float, float]]] = {}
        groups = list(self._curves)
        for position, point, chance in zip(*policy.mixture, strict=True):
            curve = self._curves[groups[position]]
            cutoff = curve.cutoff(int(point))
            if self._bands and np.isfinite(cutoff):
                cutoff = self._bands.cutoff(int(self._bands.band_of(curve.bands.least[point])))
            draws.setdefault(groups[position], []).append((cutoff, float(chance)))
        return [
            draws.get(position, [(self._common[0], 1.0)])
            for position in range(len(self.groups.ids))
        ]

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
        gain = float(self._gain @ (policy.selected - self.constant))
        return gain if abs(gain) > 1e-11 * self.stake else 0.0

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

    def replay(self, rule: Rule, *, as_chosen: bool = False) -> Replay:
        """Return what judges a check on its own days, or on those that cutoffs are chosen on."""
        key = rule.name, as_chosen and self._has_other_days(rule)
        if key not in self._replays:
            view = self._subject.joint(self._rules, cluster=rule.cluster)
            days = view if as_chosen else replace(view, **days_options(rule))
            tally = tally_for(self._subject.by_score(days), self._counts)
            self._replays[key] = Replay(self._subject, rule, view, tally)
        return self._replays[key]

    def classes(self, rule: Rule) -> Indices:
        """Return the class of each cell of the table by which a check judges."""
        view = self._subject.joint(self._rules, cluster=rule.cluster)
        return self.pooled.classes(histogram(self._subject, view, self._counts))

    def judge(self, rule: Rule, policy: Policy, *, as_chosen: bool = False) -> Judged:
        """Judge cutoffs by a check. Where there is a draw, that is of the expected counts."""
        return self.replay(rule, as_chosen=as_chosen).expected(partial(self.chances, policy))

    def blocked_draws(self, rules: Sequence[Rule], policy: Policy) -> tuple[int, int]:
        """Return how many simulated draws some checks block, and how many there were."""
        replays = [self.replay(rule) for rule in rules]
        affordable = _DRAWS_EFFORT / sum(replay.effort for replay in replays)
        count = int(np.clip(affordable, _FEWEST_DRAWS, _MOST_DRAWS))
        verdicts = (replay.drawn(partial(self.chances, policy), count) for replay in replays)
        return sum(
            any(verdict.blocking for verdict in draw) for draw in zip(*verdicts, strict=True)
        ), count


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
    "well break a limit."
)


class _Attempt(NamedTuple):
    """The cutoffs that a search found, whether it was complete, and why the gate blocks them."""

    policy: Policy | None
    is_done: bool
    reasons: set[Reason | None]


class _SafetyMargins(NamedTuple):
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
        verdicts = (
            [policies.judge(rule, policy, as_chosen=True) for rule in policies.pooled.rules]
            if policy
            else []
        )
        return _Attempt(
            policy, is_done, {verdict.reason for verdict in verdicts if verdict.blocking}
        )

    latest = attempt(0.0, 0.5 if margin is None else 0.8)
    if None in latest.reasons:  # a failure, perhaps by no more than the solver's own tolerance
        inside = attempt(2e-6)
        latest = inside if inside.policy and None not in inside.reasons else latest
    if latest.policy is None:
        raise _unmet(policies, margin, is_done=latest.is_done)
    plain = latest.policy
    _refuse_useless(policies, plain, _less(margin), is_done=latest.is_done)
    if margin is not None and not latest.reasons:
        return plain, []
    room = _room(policies, model, plain)
    bounds = list(_BOUNDS) if room.noise.any() else [0.0]
    while latest.reasons and bounds and bounds[0]:  # the gate asks for more than the limits
        latest = attempt(room.margins(0, bounds[0]))
        bounds = bounds[1:] if latest.reasons else bounds
    if latest.policy is None or latest.reasons:
        return plain, [_TOO_FEW] if margin is None else []
    plain = latest.policy
    _refuse_useless(policies, plain, f"{_less(margin)} with confidence", is_done=latest.is_done)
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
    lead = "No cutoffs by group meet" if is_done else "No cutoffs were found that meet"
    return DataError(
        f"{lead} the limits{_less(margin)}, short of giving everyone the same decision. "
        f"{_advice(policies, is_done)}"
    )


def _refuse_useless(policies: Policies, policy: Policy, terms: str, *, is_done: bool) -> None:
    """A draw can always match one decision for everyone, so it must beat that by a person."""
    advantage = policies.advantage(policy)
    if advantage >= policies.randomize * policies.stake * policies.pooled.one_person * (1 - 1e-6):
        return
    accuracy, constant = (
        percent(policies.accuracy(selected)) for selected in (policy.selected, policies.constant)
    )
    qualifier, worse = (
        "" if is_done else "that were found ",
        "worse" if advantage < 0 else "no better",
    )
    raise DataError(
        f"The best cutoffs {qualifier}within the limits{terms} are useless: they do {worse} "
        f"than giving everyone the same decision. Their accuracy is {accuracy}, against "
        f"{constant}. " + " ".join([*policies.pooled.notes, _advice(policies, is_done)])
    )


def _less(margin: float | None) -> str:
    return f" less the margin of {margin:g}" if margin else ""


def _advice(policies: Policies, is_done: bool) -> str:
    draw = "" if policies.randomize else ", allow a draw between cutoffs with randomize=True"
    more = "" if is_done else ", raise time_limit"
    return (
        f"Widen a limit, leave out small groups with min_group_size{draw}{more}, or see "
        "feasibility."
    )


def _price(policies: Policies, plain: Policy, policy: Policy) -> list[str]:
    without, within = (percent(policies.accuracy(choice.selected)) for choice in (plain, policy))
    return [f"With no margin, the accuracy on this table would be {without}."] * (without != within)


def _narrowed(policies: Policies, margin: float) -> Model:
    rules = policies.pooled.rules
    for rule in rules:
        if (
            margin
            > (1 - rule.limit.given_value if rule.limit.is_ratio else rule.limit.given_value)
            + 1e-12
        ):
            raise SpecError(
                f"A margin of {margin:g} is more than {quote(rule.name)} allows, whose "
                f"{rule.limit.option} is {rule.limit.given_value:g}. Set a smaller margin."
            )
    limits = [
        min(limit.given_value + margin, 1) if limit.is_ratio else max(limit.given_value - margin, 0)
        for limit in (rule.limit for rule in rules)
    ]
    return policies.model.with_limits(np.array(limits, dtype=np.float64))


def _room(policies: Policies, model: Model, plain: Policy) -> _SafetyMargins:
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
    width, side_rates = np.zeros_like(rates), rates[model.side]
    width[model.side] = (
        model.shift[model.window] + side_rates - side_rates / model.slope[model.window]
    )
    noise = error * np.array([ndtri(rule.confidence or 0.5) for rule in pooled.rules])[model.rule]
    return _SafetyMargins(_ERRORS * error, noise, width)


def _clustered_size(policies: Policies, model: Model, plain: Policy, rates: Floats) -> Floats:
    """Return how many independent people each side is worth, where its check has clusters."""
    pooled, sizes = policies.pooled, np.full(len(rates), np.inf)
    for position, rule in enumerate(pooled.rules):
        if rule.cluster is None:
            continue
        table, sides = (
            policies.replay(rule, as_chosen=True).table,
            np.flatnonzero(model.rule == position),
        )
        assert table.buckets is not None
        codes = policies.classes(rule) * BUCKETS + table.buckets
        weight = table.cells.weight * table.is_complete
        everyone, selected = (
            np.bincount(codes, weights, len(pooled.class_weight) * BUCKETS).reshape(-1, BUCKETS)
            for weights in (weight, weight * policies.chances(plain, table))
        )
        top, bottom = (
            sums.rejected[sides] @ everyone + sums.gain[sides] @ selected
            for sums in (model.top, model.bottom)
        )
        sizes[sides] = Clusters.of(top, bottom).effective_size(rates[sides], sizes[sides])
    return sizes

"""Cutoffs by group: whom they select, what they are worth, and what the gate says of them."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from fairchecks._judge.groups import identity
from fairchecks._judge.table import Table
from fairchecks._spec.rule import Rule
from fairchecks._tally.tally import Tally
from fairchecks._util.arrays import Floats, Indices
from fairchecks._util.text import counted, plain_text
from fairchecks.analysis._confusion import CORRECT, mean_utility
from fairchecks.analysis._optimize.budget import Budget
from fairchecks.analysis._optimize.candidates import curves
from fairchecks.analysis._optimize.chooser import Chooser, Mixture
from fairchecks.analysis._optimize.model import Model, make_model
from fairchecks.analysis._optimize.pooled import cross, read_pooled
from fairchecks.analysis._reading import Ruling, histogram
from fairchecks.analysis._subject import Subject
from fairchecks.analysis._thresholds.gate import Gate
from fairchecks.analysis._thresholds.scores import Bands, Scores, own_band
from fairchecks.errors import DataError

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
        subject: Subject,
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
        self._gates: dict[str, Gate] = {}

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

    def gate(self, rule: Rule) -> Gate:
        """Return the means to judge by a check."""
        if rule.name not in self._gates:
            view = self._subject.joint(self._rules, cluster=rule.cluster)
            self._gates[rule.name] = Gate(self._subject, rule, view, self._tally)
        return self._gates[rule.name]

    def classes(self, rule: Rule) -> Indices:
        """Return the class of each cell of the table by which a check judges."""
        view = self._subject.joint(self._rules, cluster=rule.cluster)
        return self.pooled.classes(histogram(self._subject, view, self._tally))

    def ruling(self, rule: Rule, policy: Policy) -> Ruling:
        """Judge cutoffs by a check. Where there is a draw, that is of the expected counts."""
        return self.gate(rule).expected(partial(self.chances, policy))

    def blocked_draws(self, rules: Sequence[Rule], policy: Policy) -> tuple[int, int]:
        """Return how many simulated draws some checks block, and how many there were."""
        gates = [self.gate(rule) for rule in rules]
        affordable = _DRAWS_EFFORT / sum(gate.effort for gate in gates)
        count = int(np.clip(affordable, _FEWEST_DRAWS, _MOST_DRAWS))
        each = (gate.drawn(partial(self.chances, policy), count) for gate in gates)
        return sum(any(r.blocking for r in draw) for draw in zip(*each, strict=True)), count

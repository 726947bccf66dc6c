"""Finds the best cutoff of each group within some tolerances."""

from __future__ import annotations

import time
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fairchecks._judge.table import read_table
from fairchecks._spec.rule import Rule
from fairchecks._tally.tally import Tally
from fairchecks._util.arrays import Floats, Indices
from fairchecks._util.text import counted, plain_text
from fairchecks.analysis._confusion import CORRECT, mean_utility
from fairchecks.analysis._optimize.candidates import Candidates, curves
from fairchecks.analysis._optimize.model import Model, make_model
from fairchecks.analysis._optimize.pooled import read_pooled
from fairchecks.analysis._optimize.program import Program
from fairchecks.analysis._optimize.search import Search
from fairchecks.analysis._optimize.windows import Choice, choose
from fairchecks.analysis._subject import Subject, undecided
from fairchecks.analysis._thresholds.replay import Replay
from fairchecks.analysis._thresholds.scores import Bands, own_band, spread
from fairchecks.errors import DataError

# The most options times windows for the search over lower edges, and the most options for HiGHS.
_MOST_EDGES, _MOST_INTEGERS = 4_000_000, 600
_FEWEST_OPTIONS = 12
UNPROVED = "Not every choice of cutoffs was searched, so better ones may exist."


class Policy(NamedTuple):
    """A cutoff for each group.

    Attributes:
        points: For each group that a check compares, the point on its curve.
        steps: For each cell, 1 if it is selected, 0 if not and -1 if it has no score.
        selected: The weight that is selected of each class.
        is_best: Whether no other cutoffs at which the counts are exact do better.
    """

    points: Indices
    steps: Indices
    selected: Floats
    is_best: bool


class Chooser:
    """The groups that get a cutoff each, which cross the group columns of the checks.

    Args:
        subject: The decision, with a label and a score.
        tally: Counts that serve `joint`, by score.
        joint: A rule that crosses the columns of the checks.
        utility: The utility of each kind of outcome.
    """

    def __init__(self, subject: Subject, tally: Tally, joint: Rule, utility: Floats) -> None:
        self._subject, self._utility = subject, utility
        self.pooled = pooled = read_pooled(subject, tally, joint, scored=True)
        assert pooled.scores is not None
        self._scores = pooled.scores
        self.model = make_model(pooled)
        self.columns, self.groups = pooled.groups("by")
        compared = np.asarray(self.model.people.sum(axis=0)).ravel() > 0
        found = curves(pooled, self._scores, self.groups.of_cell)
        self._curves = {at: curve for at, curve in found if compared[curve.classes].any()}
        self._gain = pooled.objective(utility)[1]
        self._common = self._common_cutoff()
        self._owner = self._owners()

    def _common_cutoff(self) -> tuple[float, float]:
        """Return the suite's cutoff, or else the best for all, and the least score it selects."""
        pooled, scores, subject = self.pooled, self._scores, self._subject
        bands = Bands.of(*scores.ranges)
        own = own_band(pooled.table.cells, subject.lead.decision, bands)
        gains = (self._gain[pooled.of_cell] * pooled.weight)[scores.known]
        above = np.bincount(bands.holding(scores.ranges[0]), gains)[::-1].cumsum()[::-1]
        band = next(iter(own), int(above.argmax()))
        return own.get(band, bands.cutoff(band)), float(bands.least[band])

    def _owners(self) -> Indices | None:
        """Return the group in which each side lies, unless a side spans several."""
        of_class = np.full(len(self.pooled.class_weight), -1)
        for at, curve in enumerate(self._curves.values()):
            of_class[curve.classes] = at
        sides, classes = self.model.people.nonzero()
        sides, groups = np.unique([sides, of_class[classes]], axis=1)
        owner: Indices = groups[groups >= 0]
        return owner if len(owner) == len(self.model.rule) else None

    def choose(self, model: Model, deadline: float) -> tuple[Policy | None, bool]:
        """Return the best cutoffs that were found, and whether the search was complete."""
        each = list(self._curves.values())
        if len(each) < 2:
            raise DataError("Under two groups can be compared, so there are no cutoffs to choose.")
        budget = _MOST_INTEGERS if self._owner is None else _MOST_EDGES // len(model.slope)
        most = max(_FEWEST_OPTIONS, budget // len(each))
        kept = [spread(-np.diff(c.points.sum(axis=1), append=0), most) for c in each]
        policy, is_done = self._among(kept, model, deadline)
        if all(len(points) == len(curve.points) for points, curve in zip(kept, each, strict=True)):
            return policy, is_done
        # The options were thinned, so look ever closer around the choice.
        reach = max(len(curve.points) for curve in each) / most
        while policy and reach >= 1 and time.monotonic() < deadline:
            steps = (np.linspace(-2, 2, min(most, 17) | 1) * reach).round().astype(np.intp)
            near = [
                np.union1d((at + steps).clip(0, len(curve.bands)), [0, len(curve.bands)])
                for at, curve in zip(policy.points, each, strict=True)
            ]
            closer, reach = self._among(near, model, deadline)[0], reach / 3
            if closer and self._gain @ closer.selected > self._gain @ policy.selected:
                policy = closer
        return policy and policy._replace(is_best=False), False

    def _among(
        self, kept: Sequence[Indices], model: Model, deadline: float
    ) -> tuple[Policy | None, bool]:
        each, pooled = list(self._curves.values()), self.pooled
        points = [curve.points[at] for curve, at in zip(each, kept, strict=True)]
        candidates = Candidates.of(
            [curve.classes for curve in each], points, len(pooled.class_weight)
        )
        if self._owner is None:
            options, is_best = self._by_programme(model, candidates, deadline)
        else:
            options, is_best = choose(
                model, candidates, self._owner, self._gain @ candidates.selects, deadline
            )
        if options is None:
            return None, is_best
        chosen = np.concatenate(kept)[options]
        least = np.full(len(self.groups.ids), self._common[1])
        least[list(self._curves)] = [c.least(at) for c, at in zip(each, chosen, strict=True)]
        steps = np.where(self._scores.known, self._scores.least >= least[self.groups.of_cell], -1)
        selected = pooled.total(pooled.weight * (steps > 0))
        return Policy(chosen, steps, selected, is_best), is_best

    def _by_programme(self, model: Model, candidates: Candidates, deadline: float) -> Choice:
        program = Program(self.pooled, model, self._utility, candidates, whole=True)
        scale = float(np.ptp(self._utility[:, :2]))
        close = program.precision * scale
        found = Search(program, deadline).run(close, close if program.is_small else scale)
        options = None if found.best is None else program.taken(found.best)
        return Choice(options, found.upper <= found.lower + 1e-6 * scale)

    def cutoffs(self, policy: Policy) -> list[float]:
        """Return the cutoff of every group. One that no check compares gets the common cutoff."""
        points = dict(zip(self._curves, policy.points.tolist(), strict=True))
        return [
            self._curves[at].cutoff(points[at]) if at in points else self._common[0]
            for at in range(len(self.groups.ids))
        ]

    def accuracy(self, policy: Policy) -> float:
        """Return the share of a policy's decisions that are correct."""
        return float(mean_utility(CORRECT, self.pooled.counts(policy.selected)))

    def notes(self, policy: Policy) -> list[str]:
        """Say how a policy falls short of what a reader would take it for."""
        notes = []
        if others := len(self.groups.ids) - len(self._curves):
            lead = counted(
                others, "group that no check compares gets", "groups that no check compares get"
            )
            notes.append(f"{lead} the common cutoff, {plain_text(self._common[0])}.")
        if self._gain @ policy.selected <= max(0.0, float(self._gain @ self.pooled.class_weight)):
            notes.append("These cutoffs do no better than giving everyone the same decision.")
        if not policy.is_best:
            notes.append(UNPROVED)
        return notes

    def replay(self, rule: Rule) -> Replay:
        """Return the means to judge a policy's `steps` by a check."""
        view = self._subject.scored(undecided(rule))
        return Replay(rule, read_table(view, self.pooled.table.cells))

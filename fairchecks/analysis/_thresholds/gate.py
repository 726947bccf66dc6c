"""One check's last word on decisions that were never made, on a table or a history's window."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from fairchecks._judge.conclusion import Conclusion
from fairchecks._judge.over_time.stretch_faults import (
    Fault,
    StretchFaults,
    fault_of_decisions,
    fault_of_model,
    fault_of_window,
)
from fairchecks._judge.over_time.stretches import Stretch, for_gaps, in_stretches, of_stretch
from fairchecks._judge.segments import read_populations
from fairchecks._judge.table import Table, read_table
from fairchecks._judge.verdict import Judgement
from fairchecks._spec.rule import Rule
from fairchecks._tally.tally import Tally, Window
from fairchecks._util.arrays import Floats, Indices
from fairchecks.analysis._reading import Ruling, histogram
from fairchecks.analysis._subject import Subject, undecided
from fairchecks.analysis._thresholds.replay import Replay
from fairchecks.analysis._thresholds.scores import Scores

# Gives the chance that each cell of a histogram is selected.
Chances = Callable[[Table], Floats]


class Gate:
    """Judges as `conclude` does: the whole, and then a window's stretches.

    Args:
        subject: The decision.
        rule: The check.
        view: A rule whose cells, by score, tell apart all whom the decisions do.
        tally: The counts.

    Attributes:
        table: The histogram of the whole, as the check reads it.
    """

    def __init__(self, subject: Subject, rule: Rule, view: Rule, tally: Tally) -> None:
        is_own_view = view is rule
        rule, self._score = in_stretches(rule, tally), str(subject.score)

        def part(own: Rule, counts: Tally) -> tuple[Table, Replay]:
            table = histogram(
                subject, own if is_own_view else replace(view, is_partial=own.is_partial), counts
            )
            if not is_own_view:
                table = read_table(subject.scored(undecided(own)), table.cells)
            return table, Replay(own, table)

        self._parts = [part(rule, tally)]
        self.table = self._parts[0][0]
        self._window = tally if isinstance(tally, Window) else None
        self._fault: Fault | None = None
        if self._window is None:
            return
        excluded = (left for each in read_populations(rule, self.table) for left in each.excluded)
        partial = of_stretch(rule, tuple(excluded))
        faults = StretchFaults(undecided(partial), self._window)
        for recent in self._window._stretches:
            self._fault = self._fault or faults.find(recent)
            if recent.tally.rows:
                self._parts.append(part(for_gaps(partial, recent, self._window), recent.tally))

    @property
    def effort(self) -> float:
        """The same as `Replay.effort`, for all that is judged."""
        return sum(replay.effort for _, replay in self._parts)

    def at_cutoffs(self, cutoffs: Floats) -> list[Ruling]:
        """Judge each of some rising cutoffs for everyone."""
        return self._rulings(
            replay.at(Scores.of(table, self._score).steps(cutoffs), len(cutoffs))
            for table, replay in self._parts
        )

    def expected(self, chances: Chances) -> Ruling:
        """Judge decisions by their expected counts, which are exact where nothing is drawn."""

        def judged(replay: Replay, own: Floats) -> list[Judgement]:
            steps: Indices = own.astype(np.intp)
            return replay.at(steps) if (steps == own).all() else [replay.expected(own)]

        return self._rulings(judged(replay, chances(table)) for table, replay in self._parts)[0]

    def drawn(self, chances: Chances, count: int) -> list[Ruling]:
        """Judge so many simulated draws, which are the same on every run."""
        rng = np.random.default_rng(0)
        return self._rulings(each.drawn(chances(table), count, rng) for table, each in self._parts)

    def _rulings(self, parts: Iterator[list[Judgement]]) -> list[Ruling]:
        return [self._ruling(*each) for each in zip(*parts, strict=True)]

    def _ruling(self, whole: Judgement, *shorter: Judgement) -> Ruling:
        found = Conclusion.of(whole)
        if self._window:
            stretches = [
                Stretch((), 0, each, None, fault_of_decisions(each, whole) or fault_of_model(each))
                for each in shorter
            ]
            fault = fault_of_window(whole, self._window) or self._fault
            found = found.with_stretches([*stretches, Stretch((), 0, whole, None, fault)])
        return Ruling(whole.gap, found.verdict, found.reason, found.blocking)

"""One check's last word on decisions that were never made, on a table or a history's window."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import suppress

import numpy as np

from fairchecks._judge.conclusion import Conclusion
from fairchecks._judge.groups import identity
from fairchecks._judge.outcomes import AbsentValueError
from fairchecks._judge.over_time.newest import find_broken
from fairchecks._judge.over_time.partitions import of_partition
from fairchecks._judge.over_time.stretches import Stretch, in_stretches
from fairchecks._judge.table import Table, read_table
from fairchecks._judge.verdict import Judgement
from fairchecks._metrics.sample import GroupId
from fairchecks._notes import Reason
from fairchecks._spec.rule import Rule
from fairchecks._stats.tests import has_shrunk
from fairchecks._tally.tally import Tally, Window
from fairchecks._util.arrays import Floats, Indices
from fairchecks.analysis._reading import Ruling, histogram
from fairchecks.analysis._subject import Subject, undecided
from fairchecks.analysis._thresholds.replay import Replay
from fairchecks.analysis._thresholds.scores import Scores

# Gives the chance that each cell of a histogram is selected.
Chances = Callable[[Table], Floats]


class Gate:
    """Judges as `conclude` does: the whole, and then a window's stretches and newest partition.

    Args:
        subject: The decision.
        rule: The check.
        view: A rule whose cells, by score, tell apart all whom the decisions do.
        tally: The counts.

    Attributes:
        table: The histogram of the whole, as the check reads it.
    """

    def __init__(self, subject: Subject, rule: Rule, view: Rule, tally: Tally) -> None:
        self._rule, self._score = in_stretches(rule, tally), str(subject.score)

        def part(counts: Tally) -> tuple[Table, Replay]:
            own, wide = self._rule, view
            if counts is not tally:
                own, wide = of_partition(own), of_partition(wide)
            table = histogram(subject, wide, counts)
            if view is not rule:
                table = read_table(subject.scored(undecided(own)), table.cells)
            return table, Replay(own, table)

        self._parts, self._broken = [part(tally)], None
        self.table = self._parts[0][0]
        if not isinstance(tally, Window):
            return
        # With labels that come late, a short stretch may have nothing to judge.
        newest = next(each for _, each in reversed(tally._each) if each)
        for stretch in tally._stretches if rule.horizon else [newest]:
            with suppress(AbsentValueError):
                self._parts += [part(stretch)] if stretch.rows else []
        self._broken = find_broken(undecided(rule), tally)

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
        if not whole.is_unfit:
            if self._rule.horizon:
                found = found.with_stretches([Stretch((), 0, each, None) for each in shorter])
            found = found.with_broken_newest(self._fault_of_newest(whole, *shorter[:1]))
        return Ruling(whole.gap, found.verdict, found.reason, found.blocking)

    def _fault_of_newest(self, whole: Judgement, newest: Judgement | None = None) -> Reason | None:
        if self._broken:
            return self._broken.reason
        is_constant = newest is not None and _has_lost_a_decision(whole, newest)
        return Reason.CONSTANT_PREDICTION if is_constant else None


def _has_lost_a_decision(whole: Judgement, newest: Judgement) -> bool:
    """Whether everyone in a segment of the newest partition gets one decision, beyond chance."""
    in_all = _decisions(whole)
    for segment, now in _decisions(newest).items():
        then = in_all[segment]
        if not now.all() and has_shrunk(0, now.sum(), then[now == 0].sum(), (then - now).sum()):
            return True
    return False


def _decisions(judgement: Judgement) -> dict[GroupId, Floats]:
    """Count the people who are rejected and who are selected, in each segment."""
    table = judgement.measurement.table
    ids = table.segments.ids or [()]
    codes = 2 * table.segments.of_cell + table.outcomes["decision"]
    sizes = np.bincount(codes, table.cells.people, 2 * len(ids)).astype(np.float64)
    sizes = sizes.round().reshape(-1, 2)
    return {identity(judgement.rule, each): own for each, own in zip(ids, sizes, strict=True)}

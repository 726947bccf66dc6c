"""The best accuracy that a suite's tolerances leave."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np

from fairchecks._report.messages.legal import LEGAL_WARNING
from fairchecks._spec.rule import Rule
from fairchecks._suite import Suite
from fairchecks._tally.tally import Tally
from fairchecks._util.text import printable, quote
from fairchecks.analysis._confusion import CORRECT, mean_utility
from fairchecks.analysis._optimize.budget import Budget
from fairchecks.analysis._optimize.candidates import Candidates, curves, hull
from fairchecks.analysis._optimize.model import make_model
from fairchecks.analysis._optimize.pooled import PooledPopulation, read_pooled
from fairchecks.analysis._optimize.program import Program
from fairchecks.analysis._optimize.search import Search
from fairchecks.analysis._options import read_seconds
from fairchecks.analysis._reading import read, ruling_for
from fairchecks.analysis._subject import Names, Subject, read_subject
from fairchecks.analysis._thresholds.profile import present_accuracy
from fairchecks.analysis._thresholds.scores import CROWDED
from fairchecks.analysis._words import TextResult, remarks
from fairchecks.errors import DataError

WIDTH = 0.002
Status = Literal["feasible", "useless", "infeasible", "unknown"]


@dataclass(frozen=True, repr=False)
class Feasibility(TextResult):
    """A bracket on the best accuracy within the tolerances. Decisions may be randomised.

    Attributes:
        status: `feasible`; `useless` if nothing within the tolerances beats the baseline;
            `infeasible` if nothing passes; `unknown` if the bracket is too wide to tell.
        lower: An accuracy that is reached, or None if no classifier was found.
        upper: An accuracy that cannot be beaten, or None if nothing is feasible.
        baseline: The accuracy of giving everyone the same decision.
        present: The accuracy of the decisions in the table, if it has them.
        message: The finding in words.
        with_score: The same for cutoffs by group on the suite's score, if the table has it.
        left_out: The checks that are not in the calculation, each with the reason.
        notes: What else a reader should know.
    """

    status: Status
    lower: float | None
    upper: float | None
    baseline: float
    present: float | None
    message: str
    with_score: Feasibility | None
    left_out: Mapping[str, str]
    notes: tuple[str, ...]
    _answer = "status"

    @property
    def settled(self) -> bool:
        """Whether the bracket is at most 0.002 wide, or nothing is feasible."""
        return self.upper is None or self.upper - (self.lower or -1) <= WIDTH

    def __str__(self) -> str:
        both = [self] if self.with_score is None else [self, self.with_score]
        lines = [each.message for each in both]
        present = "" if self.present is None else f", and the present decisions {self.present:.2%}"
        lines.append(f"Giving everyone the same decision reaches {self.baseline:.2%}{present}.")
        notes = dict.fromkeys(note for each in both for note in each.notes)
        return "\n".join([*lines, *remarks(self.left_out, notes)])


def feasibility(
    suite: Suite, table: object, *, checks: Names = None, time_limit: float = 20
) -> Feasibility:
    """Bracket the best accuracy that any classifier could reach within a suite's tolerances.

    Args:
        suite: A suite that names a label.
        table: A table or a tally. It needs only the label and the groups.
        checks: The names of the checks to meet. By default, those that block.
        time_limit: The seconds after which a wider bracket is given, with `settled` false.

    Raises:
        SpecError: If the suite names no label, or has no check to meet.
        DataError: If the table does not fit the suite.

    Examples:
        >>> text = str(fairchecks.analysis.feasibility(suite, table))
    """
    subject, seconds = read_subject(suite, checks), read_seconds(time_limit)
    subject.require("Accuracy", label=True, held=True)
    joint, present = [subject.joint(subject.held)], subject.joints(subject.held, decided=True)
    attempts = [present, joint]
    if subject.score:
        attempts = [*([*map(subject.scored, each)] for each in attempts), *attempts]
    tally = read(table, *attempts, own=_of_labels(subject), subject=subject)
    return assess(subject, tally, Budget.within(seconds), advise=True)


def _of_labels(subject: Subject) -> list[Rule]:
    """Return the checks that block, and that read nothing but the labels."""
    blocking = (rule for rule in subject.rules if rule.severity == "critical")
    return [r for r in blocking if r.metric.share and r.decision is None]


class _Bracket(NamedTuple):
    """An accuracy that is reached, one that none beats, and why they are apart or not there."""

    lower: float
    upper: float
    cause: str

    def holding(self, lower: float, upper: float) -> _Bracket:
        """Widen the bracket to what other decisions are known to reach, or may."""
        return _Bracket(max(self.lower, lower), max(self.upper, upper), self.cause)


def assess(subject: Subject, tally: Tally, budget: Budget, *, advise: bool) -> Feasibility:
    """Find the brackets that a tally can serve. Only with `advise` do its words name a fix."""
    joint = subject.joint(subject.held)
    pooled, scored, notes = read_pooled(subject, tally, joint, scored=False), None, []
    if subject.score and tally._serves(subject.scored(joint).need):
        try:
            scored = read_pooled(subject, tally, joint, scored=True)
        except DataError as error:
            why = error if advise else f"Some values of {quote(subject.score)} are unusable."
            notes.append(f"The score was left out. {why}")
    elif subject.score:
        notes.append(
            f"The score was left out: {quote(subject.score)} is absent, or could not be counted."
        )
    if any(rule.confidence and rule.on_inconclusive != "warn" for rule in subject.held):
        notes.append("This is by the observed gaps. A check with confidence asks for more.")
    if any(rule.confidence and rule.on_inconclusive == "warn" for rule in subject.held):
        notes.append("This is by the observed gaps. A check that only warns when unsure asks less.")
    present, passing = present_accuracy(subject, tally), -math.inf
    if present is not None and _passes(subject, tally):
        passing = present
    found = _bracket(subject, tally, pooled, budget.part(0.5 if scored else 1), advise)
    found, with_score = found.holding(passing, passing), None
    if scored:
        own = _bracket(subject, tally, scored, budget, advise)
        own = own if subject.cutoff is None else own.holding(passing, passing)
        # People without a score get no decision from it, which may leave the others more room.
        is_fewer = scored.weight.sum() < pooled.weight.sum() * (1 - 1e-12)
        found = found.holding(own.lower, own.upper if is_fewer else own.lower)
        with_score = _describe(subject, scored, own, present)
    result = _describe(subject, pooled, found, present)
    return replace(result, with_score=with_score, notes=(*result.notes, *notes, *subject.notes))


def _passes(subject: Subject, tally: Tally) -> bool:
    """Whether the present decisions get through the gate, or are within the tolerances."""

    def is_met(rule: Rule) -> bool:
        observed = replace(rule, confidence=None, horizon=None, cluster=None)
        for each in (observed, rule):
            with suppress(DataError):  # the table need not hold all that the gate reads
                if not ruling_for(each, tally).blocking:
                    return True
        return False

    return all(map(is_met, [*subject.held, *_of_labels(subject)]))


def _baseline(pooled: PooledPopulation) -> float:
    return float(
        max(mean_utility(CORRECT, pooled.counts(pooled.class_weight * all_)) for all_ in (0, 1))
    )


def _useful(pooled: PooledPopulation) -> float:
    """Return the accuracy with one more correct decision than the baseline has."""
    return _baseline(pooled) + max(0.99 * pooled.one_person, 1e-9)


def _bracket(
    subject: Subject, tally: Tally, pooled: PooledPopulation, budget: Budget, advise: bool
) -> _Bracket:
    stuck = [
        f"{printable(rule.name)} blocks on the labels alone."
        for rule in _of_labels(subject)
        if ruling_for(rule, tally).blocking
    ]
    if blocker := stuck[0] if stuck else pooled.blocker():
        return _Bracket(-math.inf, -math.inf, blocker)
    lower, upper, is_crowded = _search(pooled, budget)
    if upper == -math.inf:
        return _Bracket(lower, upper, "The tolerances contradict each other here.")
    if is_crowded:
        return _Bracket(lower, upper, " ".join(CROWDED[: 1 + advise]))
    return _Bracket(lower, upper, "Raise time_limit to narrow this." * advise)


def _describe(
    subject: Subject, pooled: PooledPopulation, bracket: _Bracket, present: float | None
) -> Feasibility:
    (lower, upper, cause), baseline = bracket, _baseline(pooled)
    status: Status
    if upper == -math.inf:
        status = "infeasible"
    elif lower >= _useful(pooled):
        status = "feasible"
    else:
        status = "useless" if upper < _useful(pooled) else "unknown"
    least, most = _rounded(lower, math.floor), _rounded(upper, math.ceil)
    who = f"cutoffs by group on {quote(subject.score)}" if pooled.scores else None
    if most is None:
        sentences = [f"No {who or 'classifier'} can pass.", cause]
    else:
        sentences = _sentences(status, who or "any classifier", least, most, cause)
        if pooled.scores and status != "useless":
            sentences.append("That may take a draw between cutoffs: plain ones can reach far less.")
        if any(rule.severity == "critical" and subject.unheld(rule) for rule in subject.rules):
            sentences.append("A check that blocks was left out, so the suite may allow less.")
    return Feasibility(
        status=status,
        lower=least,
        upper=most,
        baseline=baseline,
        present=present,
        message=" ".join(sentences),
        with_score=None,
        left_out=subject.left_out,
        notes=(*pooled.notes, *[LEGAL_WARNING] * bool(pooled.scores)),
    )


def _rounded(end: float, outwards: Callable[[float], int]) -> float | None:
    """Drop the solver's noise from an end of a bracket."""
    return None if end == -math.inf else outwards(round(min(end, 1.0) * 1e9, 3)) / 1e9


def _search(pooled: PooledPopulation, budget: Budget) -> tuple[float, float, bool]:
    """Return the bracket, and whether more work could not narrow it, as scores share bins."""
    # Where a label is rare, all that a classifier can add to the baseline is small.
    model, aim = make_model(pooled), (1 - _baseline(pooled)) / 1000

    def search(
        candidates: Candidates | None, share: float, enough: float, content: float = -math.inf
    ) -> Search:
        program = Program(pooled, model, CORRECT, candidates)
        return Search(program, budget.part(share)).run(aim, enough, content, _useful(pooled))

    if pooled.scores is None:
        found = search(None, 1, 0.99 * WIDTH)
        return found.lower, found.upper, False
    groups = pooled.groups("by", "per")[1].of_cell if pooled.rules else pooled.table.groups.of_cell
    each = [curve for _, curve in curves(pooled, pooled.scores, groups)]
    classes, size = [curve.classes for curve in each], len(pooled.class_weight)
    exact = Candidates.of(classes, [hull(curve.points) for curve in each], size)
    if not any(len(curve.corners()) for curve in each):
        found = search(exact, 1, 0.99 * WIDTH)
        return found.lower, found.upper, False
    # The cutoffs between bins give the lower end, and the best order within each bin the upper.
    inner = search(exact, 0.5, WIDTH / 2)
    wide = Candidates.of(classes, [hull(np.vstack([c.points, c.corners()])) for c in each], size)
    found = search(wide, 1, aim, inner.lower + 0.99 * WIDTH)
    is_crowded = inner.upper <= inner.lower + WIDTH and found.lower > inner.upper
    return inner.lower, max(inner.lower, found.upper), is_crowded


def _sentences(
    status: Status, who: str, lower: float | None, upper: float, cause: str
) -> list[str]:
    # Rounded outwards, so that the figures in the text still bracket the truth.
    most = f"{math.ceil(round(upper * 1e4, 5)) / 1e4:.2%}"
    if lower is None:
        sentences = [
            f"Nothing was found within the tolerances, and {who} can reach {most} at most."
        ]
    else:
        span = dict.fromkeys([f"{math.floor(round(lower * 1e4, 5)) / 1e4:.2%}", most])
        sentences = [f"Within the tolerances, the best accuracy of {who} is {' to '.join(span)}."]
    if status == "useless":
        sentences.append("That is useless: it is no better than giving everyone the same decision.")
    if lower is None or upper - lower > WIDTH:
        sentences += filter(None, [f"The bracket could not be closed to {WIDTH:.1%}.", cause])
    return sentences

"""The best accuracy that a suite's tolerances leave."""

from __future__ import annotations

import math
import time
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from fairchecks._compat import stable_pickle
from fairchecks._report.messages.legal import LEGAL_WARNING
from fairchecks._spec.rule import Rule
from fairchecks._suite import Suite
from fairchecks._tally.tally import Tally
from fairchecks._util.text import printable, quote
from fairchecks.analysis._confusion import CORRECT, is_curved, mean_utility
from fairchecks.analysis._optimize.candidates import Candidates, curves, hull
from fairchecks.analysis._optimize.model import make_model
from fairchecks.analysis._optimize.pooled import PooledPopulation, read_pooled
from fairchecks.analysis._optimize.program import LEAST_SHARE, RARER, Program
from fairchecks.analysis._optimize.search import Search
from fairchecks.analysis._options import read_seconds
from fairchecks.analysis._reading import judgement_for, read
from fairchecks.analysis._subject import Names, Subject, read_subject
from fairchecks.analysis._thresholds.profile import present_accuracy
from fairchecks.analysis._words import TextResult, remarks
from fairchecks.errors import DataError

WIDTH = 0.002
Status = Literal["feasible", "useless", "infeasible", "unknown"]


@stable_pickle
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
    joint, present = subject.joint(subject.held), subject.joint(subject.held, decided=True)
    attempts = [[present], [joint]]
    if subject.score:
        attempts = [[subject.scored(present)], [subject.scored(joint)], *attempts]
    tally = read(table, *attempts, own=_of_labels(subject))
    return assess(subject, tally, seconds, "Raise time_limit to narrow this.")


def _of_labels(subject: Subject) -> list[Rule]:
    """Return the checks that block, and that read nothing but the labels."""
    blocking = (rule for rule in subject.rules if rule.severity == "critical")
    return [r for r in blocking if r.metric.share and r.decision is None]


def assess(subject: Subject, tally: Tally, seconds: float, if_slow: str = "") -> Feasibility:
    """Find the brackets that a tally can serve. `if_slow` is the advice where time runs out."""
    start, joint = time.monotonic(), subject.joint(subject.held)
    pooled, scored, notes = read_pooled(subject, tally, joint, scored=False), None, []
    if subject.score and tally._serves(subject.scored(joint).need):
        try:
            scored = read_pooled(subject, tally, joint, scored=True)
        except DataError as error:
            notes.append(f"The score was left out. {error}")
    elif subject.score:
        notes.append(
            f"The score was left out: {quote(subject.score)} is absent, or could not be counted."
        )
    if any(is_curved(metric) for rule in subject.held for metric in rule.metrics):
        notes.append(
            f"To rule out 0/0, a rate such as precision must rest on {LEAST_SHARE:.0%} of each "
            f"group, or on 1/{RARER} of the rarest label's share if that is less."
        )
    if any(rule.confidence for rule in subject.held):
        notes.append("This is by the observed gaps. A check with confidence asks for more.")
    found = _bracket(subject, tally, pooled, start + seconds / (2 if scored else 1), if_slow)
    with_score = _bracket(subject, tally, scored, start + seconds, if_slow) if scored else None
    return replace(found, with_score=with_score, notes=(*found.notes, *notes, *subject.notes))


def _bracket(
    subject: Subject, tally: Tally, pooled: PooledPopulation, deadline: float, if_slow: str
) -> Feasibility:
    baseline = float(
        max(mean_utility(CORRECT, pooled.counts(pooled.class_weight * all_)) for all_ in (0, 1))
    )
    stuck = [
        f"{printable(rule.name)} blocks on the labels alone."
        for rule in _of_labels(subject)
        if judgement_for(rule, tally).blocking
    ]
    blocker = stuck[0] if stuck else pooled.blocker()
    # Where a label is rare, all that a classifier can add to the baseline is small.
    aim = (1 - baseline) / 1000
    lower, upper, cause = (
        (-math.inf, -math.inf, "") if blocker else _search(pooled, aim, deadline, if_slow)
    )
    status: Status = "feasible" if lower > baseline + aim or upper - lower <= WIDTH else "unknown"
    if upper <= baseline + 4 * aim:
        status = "infeasible" if upper == -math.inf else "useless"
    least, most = (round(min(end, 1.0), 9) if end > -math.inf else None for end in (lower, upper))
    who = f"cutoffs by group on {quote(subject.score)}" if pooled.scores else None
    if most is None:
        cause = blocker or "The tolerances contradict each other here."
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
        present=present_accuracy(subject, tally),
        message=" ".join(sentences),
        with_score=None,
        left_out=subject.left_out,
        notes=(*pooled.notes, *[LEGAL_WARNING] * bool(pooled.scores)),
    )


def _search(
    pooled: PooledPopulation, aim: float, deadline: float, if_slow: str
) -> tuple[float, float, str]:
    """Return the bracket and, if it is too wide, the cause."""
    model = make_model(pooled)

    def search(
        candidates: Candidates | None, until: float, enough: float, content: float = -math.inf
    ) -> Search:
        return Search(Program(pooled, model, CORRECT, candidates), until).run(aim, enough, content)

    if pooled.scores is None:
        found = search(None, deadline, 0.99 * WIDTH)
        return found.lower, found.upper, if_slow
    groups = pooled.groups("by", "per")[1].of_cell if pooled.rules else pooled.table.groups.of_cell
    each = [curve for _, curve in curves(pooled, pooled.scores, groups)]
    classes, size = [curve.classes for curve in each], len(pooled.class_weight)
    exact = Candidates.of(classes, [hull(curve.points) for curve in each], size)
    if not any(len(curve.corners()) for curve in each):
        found = search(exact, deadline, 0.99 * WIDTH)
        return found.lower, found.upper, if_slow
    # The cutoffs between bins give the lower end, and the best order within each bin the upper.
    lower = search(exact, (time.monotonic() + deadline) / 2, WIDTH / 2).lower
    wide = Candidates.of(classes, [hull(np.vstack([c.points, c.corners()])) for c in each], size)
    found = search(wide, deadline, aim, lower + 0.99 * WIDTH)
    crowded = "Many scores share a bin: rescale the score to spread over 0 to 1 to narrow this."
    return lower, max(lower, found.upper), if_slow if time.monotonic() >= deadline else crowded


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

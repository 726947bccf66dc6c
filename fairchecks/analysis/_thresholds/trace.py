"""Follows a suite's verdicts as one cutoff moves."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from fairchecks._spec.rule import Rule
from fairchecks._tally.tally import Tally
from fairchecks._util.arrays import Flags, Indices
from fairchecks._util.text import printable, quote
from fairchecks.analysis._reading import Ruling, histogram, ruling_for
from fairchecks.analysis._subject import Subject, undecided
from fairchecks.analysis._thresholds.gate import Gate
from fairchecks.analysis._thresholds.profile import Profile, one_for_each_by
from fairchecks.analysis._thresholds.scores import Bands, Scores, caveats, own_band, spread
from fairchecks.errors import DataError

# In units of `Replay.effort`, a few seconds.
EFFORT = 4000
_FEWEST, _MOST, _BISECTIONS = 10, 3000, 24


@dataclass(frozen=True)
class Trace:
    """A sweep's findings. Each list has an entry for each cutoff.

    Attributes:
        cutoffs: The cutoffs, in rising order.
        passed: Whether nothing blocks, or None if only a check that was left out could.
        judgements: What each check that moves with the cutoff says, by its name.
        profiles: The confusion matrices, for each set of group columns.
        is_whole: Whether every check that blocks was judged.
        left_out: The checks that were not judged, each with the reason.
        caveats: Who is not counted, and what is amiss with the scores.
        notes: What else a reader should know.
    """

    cutoffs: list[float]
    passed: list[bool | None]
    judgements: dict[str, list[Ruling]]
    profiles: list[Profile]
    is_whole: bool
    left_out: dict[str, str]
    caveats: tuple[str, ...]
    notes: tuple[str, ...]


def needs(subject: Subject) -> list[list[Rule]]:
    """Return what a sweep reads: with the label, and then without it if no check needs it."""
    is_cut = subject.cutoff is not None  # the suite's own cutoff then splits its bin
    checks = [subject.scored(rule if is_cut else undecided(rule)) for rule in subject.moving]
    overall = [subject.scored(subject.overall(rule, decided=is_cut)) for rule in subject.moving]
    return [checks + overall, checks]


def trace(subject: Subject, tally: Tally, points: int | None, effort: float = EFFORT) -> Trace:
    """Judge cutoffs that are spread over the scores, and then more in and around passing runs."""
    views = [_overall(subject, rule, tally) for rule in one_for_each_by(subject.moving)]
    gates = [Gate(subject, rule, rule, tally) for rule in subject.moving]
    tables = [gate.table for gate in gates] + [histogram(subject, view, tally) for view in views]
    scores = [Scores.of(table, str(subject.score)) for table in tables]
    bands = Bands.of(*map(np.concatenate, zip(*(each.ranges for each in scores), strict=True)))
    if not len(bands):
        raise DataError(f"Nobody has a score in {quote(subject.score)}. Check that column.")
    fixed = {r.name: ruling_for(r, tally) for r in subject.fixed}
    stuck = [name for name, judgement in fixed.items() if judgement.blocking]
    afford = int(np.clip(effort / sum(gate.effort for gate in gates), _FEWEST, _MOST))
    people = np.bincount(bands.holding(scores[0].ranges[0]), scores[0].people, len(bands))
    own = own_band(tables[0].cells, subject.lead.decision, bands)
    found: dict[int, list[Ruling]] = {}
    fresh = np.union1d(spread(people.astype(np.float64), points or afford), list(own)).astype(
        np.intp
    )
    limit = len(fresh) + max((points or afford) // 2, _BISECTIONS)
    while len(fresh):
        judgements = [gate.at_cutoffs(bands.least[fresh]) for gate in gates]
        found |= dict(zip(fresh.tolist(), map(list, zip(*judgements, strict=True)), strict=True))
        tried = np.array(sorted(found))
        clear = [not stuck and not any(r.blocking for r in found[at]) for at in tried.tolist()]
        fresh = _doubts(tried, np.array(clear))[: max(limit - len(found), 0)]
    left_out = {rule.name: str(subject.apart(rule)) for rule in subject.unmovable}
    is_whole = all(rule.severity != "critical" for rule in subject.unmovable)
    notes = [f"{printable(name)} blocks whatever the cutoff." for name in stuck]
    if subject.label and views[0].label is None:
        notes.append(f"There is no accuracy, as {quote(subject.label.column)} was not counted.")
    if len(tried) < len(bands) or (bands.least < bands.most).any():
        notes.append("A cutoff between two that were tried may have another verdict.")
    return Trace(
        cutoffs=[own[at] if at in own else bands.cutoff(at) for at in tried.tolist()],
        passed=[None if each and not is_whole else each for each in clear],
        judgements={
            rule.name: [found[band][at] for band in tried.tolist()]
            for at, rule in enumerate(subject.moving)
        },
        profiles=[
            Profile.of(view, table, each.steps(bands.least[tried]), len(tried))
            for view, table, each in zip(
                views, tables[-len(views) :], scores[-len(views) :], strict=True
            )
        ],
        is_whole=is_whole,
        left_out=left_out,
        caveats=tuple(caveats(tables[-1], scores[-1])),
        notes=(*notes, *subject.notes),
    )


def _doubts(tried: Indices, clear: Flags) -> Indices:
    """Return the bands halfway between neighbours whose verdicts differ, or else that both pass."""
    is_open, halves = np.diff(tried) > 1, (tried[1:] + tried[:-1]) // 2
    turns = is_open & (clear[1:] != clear[:-1])
    return halves[turns if turns.any() else is_open & clear[1:]]


def _overall(subject: Subject, rule: Rule, tally: Tally) -> Rule:
    """Read a check's groups with the label, if the tally has it."""
    view = subject.overall(rule)
    return view if tally._serves(subject.scored(view).need) else replace(view, label=None)

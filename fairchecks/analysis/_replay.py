"""Asks the gate what it would say of decisions that were never made.

A histogram of the score says how many people of each kind a cutoff would select. Those counts are
handed to `judge` in place of a table's own, so the verdict is the gate's in every respect.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from decimal import ROUND_FLOOR, Context, Decimal
from functools import cache, partial
from typing import Any

import numpy as np
import polars as pl

from fairchecks._judge.days import Counts
from fairchecks._judge.gate import judge
from fairchecks._judge.people import split_table
from fairchecks._judge.table import read_table
from fairchecks._judge.window import scope_of_whole
from fairchecks._metrics.base import Confusion, Metric
from fairchecks._metrics.registry import METRICS
from fairchecks._notes import Reason
from fairchecks._people import NO, YES, People, Scope, Table
from fairchecks._report.words import group_cell
from fairchecks._spec.rule import OutcomeColumn, Rule
from fairchecks._tally.cells import SUMS, Cells
from fairchecks._tally.derived import Status
from fairchecks._tally.group_by import BUCKETS, GroupBy, Key
from fairchecks._tally.tally import Tally, Window
from fairchecks._util.arrays import Flags, Floats, Indices, classify, divide, sum_by
from fairchecks._util.text import headcount, printable, quote, quote_all
from fairchecks.analysis._reading import (
    DecisionChecks,
    Judged,
    days_options,
    has_days,
    histogram,
    histogram_cells,
    judge_as_it_is,
    limit_alone,
    read_number,
    table_for,
    tally_for,
    undecided,
)
from fairchecks.errors import DataError, SpecError

# One bin of different scores is crowded with over this share of people, and over so many.
_CROWDED, _FEW = 0.01, 20
# With an AUC under this, the score runs the other way.
_REVERSED = 0.45

# The notes whose second sentence is for whoever runs the calculation, and not for a page's reader.
CROWDED = (
    "Many scores share a bin, inside which no cutoff is tried, so better ones may exist.",
    "Pass a table that can be read twice, or rescale the score to spread over 0 to 1.",
)
REVERSED = (
    "Higher scores go with negative outcomes, yet a cutoff selects the higher ones.",
    "Negate the score, or set positive_label.",
)


@dataclass(frozen=True)
class Bands:
    """Ranges of scores that do not overlap, in rising order. No cell lies in two of them."""

    least: Floats
    most: Floats

    @classmethod
    def of(cls, least: Floats, most: Floats) -> Bands:
        """Join the cells whose scores overlap, given the least and the greatest score of each."""
        order = np.argsort(least)
        least, reach = least[order], np.maximum.accumulate(most[order])
        starts = np.flatnonzero(least > np.append(-np.inf, reach)[:-1])
        return cls(least[starts], reach[np.append(starts, len(least))[1:] - 1])

    def __len__(self) -> int:
        return len(self.least)

    def band_of(self, scores: Floats) -> Indices:
        """Return the band of each score."""
        return self.least.searchsorted(scores, side="right") - 1

    def cutoff(self, band: int) -> float:
        """Return the shortest decimal that selects a band and those above it, and nothing below.

        The band's least score would do, but that may be one person's.
        """
        least = float(self.least[band]) + 0.0
        below = float(self.most[band - 1]) if band else -np.inf
        with np.errstate(over="ignore"):
            # The gate rounds a cutoff as its column is rounded, and a tally forgets the type.
            kinds = [
                kind for kind in (np.float64, np.float32, np.float16) if float(kind(least)) == least
            ]
            for digits in range(1 if band else 2, 17):
                short = float(Context(digits, ROUND_FLOOR).plus(Decimal(repr(least))))
                if all(below < float(kind(short)) for kind in kinds):
                    return short
        return least


@dataclass(frozen=True)
class Scores:
    """The least and the greatest score of each cell of a table, and whether it has any."""

    least: Floats
    most: Floats
    known: Flags
    people: Floats

    @classmethod
    def of(cls, table: Table, score: str) -> Scores:
        """Read a histogram. `people` has an entry for each cell that has scores."""
        known = table.cells.statuses(Key(score, "number")) != Status.MISSING
        return cls(*table.cells.extremes(Key(score, "rank")), known, table.cells.people[known])

    @property
    def ranges(self) -> tuple[Floats, Floats]:
        """The extremes of the cells that have scores."""
        return self.least[self.known], self.most[self.known]

    def within(self, bands: Bands) -> Scores:
        """Widen each cell to the band that it lies in."""
        band = bands.band_of(self.least)
        return replace(self, least=bands.least[band], most=bands.most[band])

    def notes(self, table: Table) -> list[str]:
        """Say what about the scores could make the figures mislead."""
        notes, (least, most) = [], self.ranges
        bands = Bands.of(least, most)
        band = bands.band_of(least)
        people = np.bincount(band, self.people, len(bands))
        if people[bands.least < bands.most].max(initial=0) > max(_CROWDED * people.sum(), _FEW):
            notes.append(" ".join(CROWDED))
        if (labels := table.outcomes.get("label")) is not None:
            yes, no = (
                np.bincount(band, self.people * (labels[self.known] == label)) for label in (1, 0)
            )
            if yes @ (np.cumsum(no) - no / 2) < _REVERSED * yes.sum() * no.sum():
                notes.append(" ".join(REVERSED))
        return notes

    def steps(self, cutoffs: Floats) -> Indices:
        """Count the rising cutoffs that select each cell. One with no score gets -1."""
        return np.where(self.known, cutoffs.searchsorted(self.least, side="right"), -1)


def spread(sizes: Floats, most: int) -> Indices:
    """Pick at most so many bands: half of them evenly by size, and half evenly by rank."""
    if len(sizes) <= most:
        return np.arange(len(sizes))
    running = np.cumsum(sizes)
    by_size = running.searchsorted(np.linspace(0, running[-1], most // 2, endpoint=False))
    by_rank = np.linspace(0, len(sizes) - 1, most - most // 2).round().astype(np.intp)
    return np.union1d(by_size, by_rank)


def band_of_suite_cutoff(
    cells: Cells, decision: OutcomeColumn | None, bands: Bands
) -> dict[int, float]:
    """Return the band at which a suite's own cutoff lies, if the cells are split there."""
    if decision is None or decision.cutoff is None or decision.key not in cells._group_by.keys:
        return {}
    above = cells.statuses(decision.key) == Status.ABOVE
    least = cells.extremes(Key(decision.column, "rank"))[0][above].min(initial=np.inf)
    return {int(band): float(decision.cutoff) for band in np.flatnonzero(bands.least == least)}


def caveats(table: Table, scores: Scores | None) -> list[str]:
    """Say who does not count towards accuracy, and what is amiss with the scores."""
    unknown = table.cells.people[~table.is_complete].sum()
    notes = [f"Accuracy leaves out {headcount(unknown)} with missing values."] if unknown else []
    return notes + (scores.notes(table) if scores else [])


# A label is negative, positive or unknown, in that order, so that the gate's codes index it.
LABELS = 3
_DECISION_METRICS = [
    metric for metric in METRICS.values() if metric.share and metric.needs_decision
]
CORRECT: Floats = np.eye(2, LABELS)
_OUTCOMES = ("true_negative", "false_negative", "false_positive", "true_positive")


def labels_of(table: Table) -> Indices:
    """Return each cell's place on the axis of labels."""
    return table.outcomes.get("label", np.full(len(table.is_complete), -1)) % LABELS


def numerator_and_denominator(metric: Metric) -> tuple[Floats, Floats]:
    """Return what a person adds to the numerator and to the denominator of a metric."""
    assert metric.share is not None
    part, whole = (
        np.array([[Confusion(2 * label + said) in cells for label in (0, 1, 0)] for said in (0, 1)])
        * np.array([1.0, 1.0, not metric.needs_label])
        for cells in (metric.share.part, metric.share.whole)
    )
    return (2 * part, whole + part) if metric.share.doubled else (part, whole)


def rate(metric: Metric, counts: Floats) -> Floats:
    """Read a metric off confusion matrices. It is NaN where it is undefined."""
    top, bottom = numerator_and_denominator(metric)
    return divide(np.tensordot(counts, top), np.tensordot(counts, bottom))


def mean_utility(utility: Floats, counts: Floats) -> Floats:
    """Return the mean utility of a decision, among the people whose label is known."""
    return divide(np.tensordot(counts, utility), counts[..., :2].sum(axis=(-2, -1)))


def split_at(steps: Indices, count: int, codes: Indices, size: int, values: Floats) -> Floats:
    """Sum cells by code, as rejected and as selected, at each of `count` rising cutoffs.

    A cell is selected at the first `steps` of them. The axes are cutoff, decision and code.
    """
    sums = np.bincount(steps * size + codes, values, (count + 1) * size).reshape(count + 1, size)
    # Each side has its own running sum, since a subtraction would leave rounding in place of 0.
    return np.stack([sums.cumsum(axis=0)[:-1], sums[::-1].cumsum(axis=0)[::-1][1:]], axis=1)


def read_utility(values: Mapping[str, Any] | None) -> Floats:
    """Return the utility of each kind of outcome. By default, a correct decision is worth 1."""
    if values is None:
        return CORRECT
    if not isinstance(values, Mapping) or set(values) != set(_OUTCOMES):
        keys = quote_all(values) if isinstance(values, Mapping) else quote(values)
        raise SpecError(
            f"values must give a number for each of {quote_all(_OUTCOMES[::-1])}, "
            f"not for {keys or 'none'}."
        )
    given = [read_number(f"The value of {name}", values[name]) for name in _OUTCOMES]
    utility = np.pad(np.reshape(given, (2, 2)), ((0, 0), (0, 1))).astype(np.float64)
    if np.array_equal(*utility):
        raise SpecError("With these values no decision matters. Give a loss as a negative number.")
    return utility


def read_money(values: Mapping[str, Any] | None, volume: float | None) -> Floats | None:
    """Return what a volume of decisions would be worth, were all of one kind of outcome."""
    if (values is None) != (volume is None):
        raise SpecError("Money needs both values, for each kind of outcome, and a volume.")
    if values is None:
        return None
    return read_utility(values) * read_number("volume", volume, "above 0", exclusiveMinimum=0)


# What the solver's own tolerance may leave of a gap that is at its limit.
_SOLVER_SLACK = 1e-8

# Gives the chance that each cell of a histogram is selected.
Chances = Callable[[Table], Floats]


class Replay:
    """Judges one check on other decisions, in a table or a window.

    Args:
        decision_checks: The checks of the decision.
        rule: The check.
        view: A rule whose cells, by score, tell apart all whom the decisions do.
        tally: The counts of the days to judge.

    Attributes:
        table: The histogram of the whole, as the check reads it.
    """

    def __init__(
        self, decision_checks: DecisionChecks, rule: Rule, view: Rule, tally: Tally
    ) -> None:
        self._subject, self._view, self._tally = decision_checks, view, tally
        # Whatever the check reads now, these decisions are those of a cutoff.
        decision = rule.decision and replace(rule.decision, cutoff=0.0)
        self._rule = replace(limit_alone(rule), decision=decision)
        self._parts: dict[object, _Kinds] = {}
        self._whole = self._kinds(tally, scope_of_whole(rule, tally))
        self.table = self._whole.histogram

    @property
    def effort(self) -> float:
        """About how long one verdict takes, where one plain comparison of a few groups takes 1."""
        rule, table = self._rule, self.table
        groups, strata = len(table.groups.ids), len(table.strata.ids)
        of_metric = 1 + strata / 3 + strata * groups**2 / 2000
        of_metric += groups / (25 if rule.confidence else 80)
        of_metric += groups * strata / 4 if rule.cluster else 0
        stretches = len(self._tally._stretches) if isinstance(self._tally, Window) else 0
        times = (2 if rule.confidence else 1) + 2 * stretches
        return len(self._whole.segments) * len(rule.metrics) * of_metric * times

    def at_cutoffs(self, cutoffs: Floats) -> list[Judged]:
        """Judge each of some rising cutoffs for everyone."""

        def decide(kinds: _Kinds) -> list[Cells]:
            steps = Scores.of(kinds.histogram, str(self._subject.score)).steps(cutoffs)
            return kinds.at_cutoffs(steps, len(cutoffs))

        return self._judge(self._rule, decide, len(cutoffs))

    def expected(self, chances: Chances) -> Judged:
        """Judge decisions by their expected counts, which are exact where nothing is drawn."""

        def decide(kinds: _Kinds) -> list[Cells]:
            return [kinds.expected(chances(kinds.histogram))]

        if np.isin(chances(self.table), (0, 1)).all():
            return self._judge(self._rule, decide, 1)[0]
        limit = self._rule.limit
        looser = limit.at(limit.given_value + (-_SOLVER_SLACK if limit.is_floor else _SOLVER_SLACK))
        return self._judge(replace(self._rule, limit=looser), decide, 1, has_fractions=True)[0]

    def drawn(self, chances: Chances, count: int) -> list[Judged]:
        """Judge so many simulated draws, which are the same on every run."""
        rng = np.random.default_rng(0)

        def decide(kinds: _Kinds) -> list[Cells]:
            return kinds.drawn(chances(kinds.histogram), count, rng)

        return self._judge(self._rule, decide, count)

    def _judge(
        self,
        rule: Rule,
        decide: Callable[[_Kinds], list[Cells]],
        count: int,
        *,
        has_fractions: bool = False,
    ) -> list[Judged]:
        """Judge so many ways to decide. `decide` gives the cells of each, for some people."""
        decide = cache(decide)

        def read(way: int, _: Rule, tally: Tally, scope: Scope) -> list[People]:
            kinds = self._kinds(tally, scope)
            return kinds.with_cells(decide(kinds)[way], has_fractions=has_fractions)

        outcomes = (judge(rule, self._tally, read=partial(read, way)) for way in range(count))
        return [Judged.of(outcome) for outcome in outcomes]

    def _kinds(self, tally: Tally, scope: Scope) -> _Kinds:
        """Read the whole or a part of a window, once for all ways to decide."""
        key = id(tally), scope.is_stretch, scope.ignores_labels, scope.too_small is None
        if key not in self._parts:
            cells = histogram_cells(self._subject, self._view, tally)
            histogram = read_table(self._subject.by_score(self._rule), cells, scope)
            self._parts[key] = _Kinds(self._rule, histogram)
        return self._parts[key]


class _Kinds:
    """The kinds of people that a check tells apart, with two cells for each: rejected and selected.

    Args:
        rule: The check.
        histogram: Its cells by score, as read without a decision.
    """

    def __init__(self, rule: Rule, histogram: Table) -> None:
        self.histogram, buckets = histogram, histogram.buckets
        splits = {name: getattr(histogram, name) for name in ("groups", "strata", "segments")}
        codes = [split.of_cell for split in splits.values()] + (
            [] if buckets is None else [buckets]
        )
        examples, self._kind_of = classify(
            *codes, labels_of(histogram), histogram.is_complete.astype(np.intp)
        )
        self._size, twice = len(examples), np.tile(examples, 2)
        outcomes = {role: values[twice] for role, values in histogram.outcomes.items()}
        self._table = replace(
            histogram,
            cells=self.expected(np.zeros(len(self._kind_of))),
            is_complete=histogram.is_complete[twice],
            buckets=None if buckets is None else buckets[twice],
            outcomes=outcomes | {"decision": np.repeat([NO, YES], self._size)},
            **{
                name: replace(split, of_cell=split.of_cell[twice]) for name, split in splits.items()
            },
        )
        self.segments = split_table(rule, self._table)

    def with_cells(self, cells: Cells, *, has_fractions: bool) -> list[People]:
        """Return the people of each segment, with other counts."""
        table = replace(
            self._table, cells=cells, is_weighted=self._table.is_weighted or has_fractions
        )
        return [replace(people, table=table) for people in self.segments]

    def at_cutoffs(self, steps: Indices, count: int) -> list[Cells]:
        """Count at `count` rising cutoffs. A cell is selected at the first `steps` of them."""
        cells, size = self.histogram.cells, self._size
        sums = [
            split_at(steps.clip(0), count, self._kind_of, size, getattr(cells, name))
            for name in SUMS
        ]
        frame = _frame([of_cutoffs.ravel() for of_cutoffs in sums])
        return [self._cells(frame.slice(way * 2 * size, 2 * size)) for way in range(count)]

    def expected(self, chances: Floats) -> Cells:
        """Return the expected counts, where each cell is selected with some chance."""
        return self._cells(_frame(self._sums(np.arange(len(chances)), chances)))

    def drawn(self, chances: Floats, count: int, rng: np.random.Generator) -> list[Cells]:
        """Simulate draws. People who may share a key, and so a draw, are taken to."""
        cells, buckets = self.histogram.cells, self.histogram.buckets
        is_drawn = (chances > 0) & (chances < 1)
        certain, mixed = np.flatnonzero(~is_drawn), np.flatnonzero(is_drawn)
        settled, draws = self._sums(certain, chances[certain]), []
        kish = (cells.weight**2 / np.where(cells.weight > 0, cells.squared_weight, 1))[mixed]
        sizes = np.where((cells.rows == cells.people)[mixed], kish + 1e-6, 1).clip(1).astype(int)
        for _ in range(count):
            if buckets is None:
                shares = rng.binomial(sizes, chances[mixed]) / sizes
            else:
                shares = (rng.random(BUCKETS)[buckets[mixed]] < chances[mixed]).astype(np.float64)
            draws.append(self._cells(_frame(settled + self._sums(mixed, shares))))
        return draws

    def _sums(self, cells: Indices, selected: Floats) -> Floats:
        """Return each of the sums, as rejected and as selected, from a share of some cells."""
        codes = np.concatenate([self._kind_of[cells], self._kind_of[cells] + self._size])
        shares = np.concatenate([1 - selected, selected])
        amounts = (np.tile(getattr(self.histogram.cells, name)[cells], 2) for name in SUMS)
        return np.array([sum_by(codes, amount * shares, 2 * self._size) for amount in amounts])

    def _cells(self, sums: pl.DataFrame) -> Cells:
        cells = Cells(GroupBy(()), sums)
        cells.unfiltered = self.histogram.cells.unfiltered
        return cells


def _frame(sums: Iterable[Floats]) -> pl.DataFrame:
    return pl.DataFrame(
        {name: values.astype(np.float64) for name, values in zip(SUMS, sums, strict=True)}
    )


@dataclass(frozen=True)
class Profile:
    """The confusion matrices of one set of groups, under each of some ways to decide.

    Attributes:
        by: The group columns, as one text.
        groups: The names of the groups that the check compares.
        counts: Their matrices. The first axis is the way to decide, and the second is the group.
        total: The matrices of everyone, compared or not.
    """

    by: str
    groups: list[str]
    counts: Floats
    total: Floats

    @classmethod
    def of(cls, rule: Rule, table: Table, steps: Indices, count: int = 1) -> Profile:
        """Count at some rising cutoffs. A cell is selected at the first `steps` of them."""
        weight = table.cells.weight * (steps >= 0)
        return cls._from(rule, table, split_at(steps.clip(0), count, *_codes(table), weight))

    @classmethod
    def expected(cls, rule: Rule, table: Table, chances: Floats, counted: Flags) -> Profile:
        """Count some of the cells, each of which is selected with some chance."""
        codes, size = _codes(table)
        weights = table.cells.weight * counted * np.array([1 - chances, chances])
        return cls._from(
            rule, table, np.array([[np.bincount(codes, weight, size) for weight in weights]])
        )

    @classmethod
    def _from(cls, rule: Rule, table: Table, sums: Floats) -> Profile:
        ids = table.groups.ids
        counts = sums.reshape(len(sums), 2, len(ids), LABELS).swapaxes(1, 2)
        compared = set(split_table(rule, table)[0].groups)
        kept = [position for position, group in enumerate(ids) if group in compared]
        names = [group_cell(dict(zip(rule.by, ids[position], strict=True))) for position in kept]
        return cls(" & ".join(rule.by), names, counts[:, kept], counts.sum(axis=1))

    @classmethod
    def present(cls, rule: Rule, counts: Counts) -> Profile:
        """Count the decisions that the table holds."""
        table = table_for(rule, counts)
        return cls.of(rule, table, table.outcomes["decision"])

    @property
    def _metrics(self) -> list[Metric]:
        is_labelled = self.total[..., :2].any()
        return [metric for metric in _DECISION_METRICS if is_labelled or not metric.needs_label]

    def rates(self) -> pl.DataFrame:
        """Return a row for each way to decide, which is numbered in `at`, and each group."""
        ways = np.arange(len(self.counts)).repeat(len(self.groups))
        names = pl.Series(self.groups * len(self.counts), dtype=pl.String)
        rates = {metric.name: rate(metric, self.counts).ravel() for metric in self._metrics}
        table = pl.DataFrame({"at": ways, "group": names, **rates})
        return table.fill_nan(None).insert_column(1, pl.lit(self.by).alias("by"))

    def gaps(self) -> pl.DataFrame:
        """Return a row for each way to decide and each metric, with its widest gap."""
        parts = []
        for metric in self._metrics:
            rates = rate(metric, self.counts)
            lone = np.where((~np.isnan(rates)).sum(axis=1) < 2, np.nan, 0.0)
            low = np.fmin.reduce(rates, axis=1, initial=np.inf) + lone
            high = np.fmax.reduce(rates, axis=1, initial=0.0)
            gaps = {"difference": high - low, "ratio": divide(low, high)}
            named = {"at": np.arange(len(rates)), "by": self.by, "metric": metric.name}
            parts.append(pl.DataFrame(named | gaps))
        return pl.concat(parts).fill_nan(None)


def _codes(table: Table) -> tuple[Indices, int]:
    """Number the cells by group and label, and say how many numbers there are."""
    return table.groups.of_cell * LABELS + labels_of(table), len(table.groups.ids) * LABELS


def present_accuracy(decision_checks: DecisionChecks, counts: Counts) -> float | None:
    """Return the accuracy of the decisions in the table, which need not hold any."""
    try:
        profile = Profile.present(
            decision_checks.overall(decision_checks.lead, decided=True), counts
        )
    except DataError:
        return None
    accuracy = float(mean_utility(CORRECT, profile.total[0]))
    return None if np.isnan(accuracy) else accuracy


def one_for_each_by(rules: Iterable[Rule]) -> list[Rule]:
    """Keep the first check of each set of group columns."""
    first: dict[tuple[str, ...], Rule] = {}
    for rule in rules:
        first.setdefault(rule.by, rule)
    return list(first.values())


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
    judgements: dict[str, list[Judged]]
    profiles: list[Profile]
    is_whole: bool
    left_out: dict[str, str]
    caveats: tuple[str, ...]
    notes: tuple[str, ...]


def swept_checks(decision_checks: DecisionChecks) -> list[Rule]:
    """Return what a sweep needs to judge the checks. The suite's own cutoff splits its bin."""
    is_cut = decision_checks.cutoff is not None
    return [
        decision_checks.scored(rule if is_cut else undecided(rule))
        for rule in decision_checks.moving
    ]


def with_labels(decision_checks: DecisionChecks) -> list[Rule]:
    """Return what a sweep needs to give the accuracy too."""
    is_cut = decision_checks.cutoff is not None
    return [
        decision_checks.scored(decision_checks.overall(rule, decided=is_cut))
        for rule in decision_checks.moving
    ]


def trace(
    decision_checks: DecisionChecks,
    counts: Counts,
    points: int | None,
    effort: float = EFFORT,
    *,
    refines: bool = True,
) -> Trace:
    """Judge cutoffs that are spread over the scores, and then more around those that pass."""
    views = [
        _overall(decision_checks, rule, counts) for rule in one_for_each_by(decision_checks.moving)
    ]
    replays = [
        Replay(decision_checks, rule, rule, tally_for(decision_checks.by_score(rule), counts))
        for rule in decision_checks.moving
    ]
    tables = [replay.table for replay in replays] + [
        histogram(decision_checks, view, counts) for view in views
    ]
    scores = [Scores.of(table, str(decision_checks.score)) for table in tables]
    bands = Bands.of(
        *map(np.concatenate, zip(*(table_scores.ranges for table_scores in scores), strict=True))
    )
    if not len(bands):
        raise DataError(f"Nobody has a score in {quote(decision_checks.score)}. Check that column.")
    fixed = {rule.name: judge_as_it_is(rule, counts) for rule in decision_checks.fixed}
    stuck = [name for name, judgement in fixed.items() if judgement.blocking]
    afford = int(np.clip(effort / sum(replay.effort for replay in replays), _FEWEST, _MOST))
    people = np.bincount(bands.band_of(scores[0].ranges[0]), scores[0].people, len(bands))
    suite_cutoff = band_of_suite_cutoff(tables[0].cells, decision_checks.lead.decision, bands)
    verdicts: dict[int, list[Judged]] = {}
    fresh = np.union1d(
        spread(people.astype(np.float64), points or afford), list(suite_cutoff)
    ).astype(np.intp)
    limit = len(fresh) + max((points or afford) // 2, _BISECTIONS) * refines
    while len(fresh):
        judgements = [replay.at_cutoffs(bands.least[fresh]) for replay in replays]
        verdicts |= dict(zip(fresh.tolist(), map(list, zip(*judgements, strict=True)), strict=True))
        tried = np.array(sorted(verdicts))
        clear = [
            not stuck and not any(judged.blocking for judged in verdicts[band])
            for band in tried.tolist()
        ]
        fresh = _doubts(tried, np.array(clear))[: max(limit - len(verdicts), 0)]
    left_out = {rule.name: str(decision_checks.apart(rule)) for rule in decision_checks.unmovable}
    is_whole = all(rule.severity != "critical" for rule in decision_checks.unmovable)
    notes = [f"{printable(name)} blocks whatever the cutoff." for name in stuck]
    notes += [
        f"{printable(rule.name)} blocks whatever the cutoff, as its data are stale."
        for position, rule in enumerate(decision_checks.moving)
        if rule.severity == "critical"
        and any(verdicts[band][position].reason == Reason.STALE_DATA for band in verdicts)
    ]
    warnings = caveats(tables[-1], scores[-1])
    if decision_checks.label and views[0].label is None:
        label = quote(decision_checks.label.column)
        notes.append(f"There is no accuracy, as no outcomes in {label} are available.")
    elif decision_checks.label:
        warnings += decision_checks.notes_on_days(counts)
    if len(tried) < len(bands) or (bands.least < bands.most).any():
        notes.append("A cutoff between two that were tried may have another verdict.")
    return Trace(
        cutoffs=[
            suite_cutoff[band] if band in suite_cutoff else bands.cutoff(band)
            for band in tried.tolist()
        ],
        passed=[None if is_clear and not is_whole else is_clear for is_clear in clear],
        judgements={
            rule.name: [verdicts[band][position] for band in tried.tolist()]
            for position, rule in enumerate(decision_checks.moving)
        },
        profiles=[
            Profile.of(view, table, table_scores.steps(bands.least[tried]), len(tried))
            for view, table, table_scores in zip(
                views, tables[-len(views) :], scores[-len(views) :], strict=True
            )
        ],
        is_whole=is_whole,
        left_out=left_out,
        caveats=tuple(warnings),
        notes=(*notes, *decision_checks.notes),
    )


def _doubts(tried: Indices, clear: Flags) -> Indices:
    """Return the bands halfway between neighbours whose verdicts differ, or else that both pass."""
    is_open, halves = np.diff(tried) > 1, (tried[1:] + tried[:-1]) // 2
    turns = is_open & (clear[1:] != clear[:-1])
    return halves[turns if turns.any() else is_open & clear[1:]]


def _overall(decision_checks: DecisionChecks, rule: Rule, counts: Counts) -> Rule:
    """Read a check's groups with the label, if that was counted."""
    view = decision_checks.overall(rule)
    if has_days(decision_checks.scored(view), counts):
        return view
    return replace(view, label=None, **days_options(rule))

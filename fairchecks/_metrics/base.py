"""What a metric is. The rest of the package knows metrics through this class alone."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence, Set
from typing import Any, Literal, NamedTuple

import numpy as np

from fairchecks._metrics.confusion import Share
from fairchecks._metrics.sample import Columns, Sample
from fairchecks._notes import Inconclusive, Note
from fairchecks._options.groups import (
    ComparisonOptions,
    DifferenceOptions,
    RatioOptions,
    StrataOptions,
)
from fairchecks._stats.estimates import Estimates
from fairchecks._tally.group_by import Key, Term
from fairchecks._util.arrays import Flags, Indices

# A `probability` is a score from 0 to 1, a `rank` is one that is a place in a list, and a `target`
# is a label that may be any number.
Input = Literal[
    "label", "target", "decision", "counterfactual", "score", "probability", "rank", "features"
]

UNIT, NOT_NEGATIVE, SIGNED = (0.0, 1.0), (0.0, math.inf), (-math.inf, math.inf)


class GapOptions(DifferenceOptions, RatioOptions, ComparisonOptions, StrataOptions):
    """The options of a metric that is compared between groups."""


class Description(NamedTuple):
    """A metric in words.

    Attributes:
        name: Its name inside a sentence.
        definition: What it is, for a reader who is no statistician.
        question: What its parity asks, if the plain form of that question would not do.
        other_names: The field's other names for it, which errors point back from.
        counts: What its numerator counts, if that is people. It is then shown as a percentage.
        among: What its denominator counts.
        comparison: A template for a group's figure, if that is itself a gap between two shares.
    """

    name: str
    definition: str = ""
    question: str = ""
    other_names: tuple[str, ...] = ()
    counts: str = ""
    among: str = "people"
    comparison: str = ""


class Statistics(NamedTuple):
    """What a metric needs counted, beside its groups and outcomes.

    Attributes:
        keys: Further keys to group by, which derive from the score.
        terms: The numbers whose means it needs.
        spare_terms: The score itself, where those cannot show whether it is constant. A tally
            without it still serves.
        needs_rows: Whether its cells are as good as rows, and so must stay with their engine.
        extremes: The terms whose least and greatest values it uses, where a tally has them.
    """

    keys: tuple[Key, ...] = ()
    terms: tuple[Term, ...] = ()
    spare_terms: tuple[Term, ...] = ()
    needs_rows: bool = False
    extremes: tuple[Term, ...] = ()


class Figures(NamedTuple):
    """Estimates, with more for the report.

    Attributes:
        estimates: Each group's figure, and then that of its counterpart if the metric has those.
        shown: Each group's figure for the report, if that is its gap to its counterpart.
        doubtful: The groups that have too little in common with their counterparts to be judged.
        tables: Further figures, by title.
        notes: What a reader should know.
        remarks: What the message adds, whatever the verdict.
        inconclusive: Why the figures cannot support a pass, if they cannot.
        compared: The groups that have a counterpart, if not all do.
        for_pass: Estimates that may overstate a gap, where `estimates` may understate it. A failure
            goes by those, and a pass by these.
    """

    estimates: Estimates
    shown: Estimates | None = None
    doubtful: Flags | None = None
    tables: Mapping[str, list[dict[str, Any]]] = {}
    notes: Sequence[Note] = ()
    remarks: Sequence[Note] = ()
    inconclusive: Inconclusive | None = None
    compared: Indices | None = None
    for_pass: Estimates | None = None


class Counterpart(NamedTuple):
    """The people whom a metric itself finds to compare each group with.

    Attributes:
        name: What they are called beside a group's name.
        description: What they are called by themselves.
        is_given: Whether they are a figure that the user gave, which a group may not lie under.
    """

    name: str
    description: str
    is_given: bool = False


class Metric(ABC):
    """A figure for each group.

    Attributes:
        name: Its name in suites and reports.
        description: It in words.
        reads: What it reads of each person.
        options: The groups of options that it takes, beside those that every check does.
        refuses: The options of every other check that it cannot honour.
        span: The least and the greatest value that it can have.
        better: Which way it improves, if one does. Nobody is advised to make it worse.
        rises_with: What makes it rise: more positive or negative decisions, or else better or
            worse ones of both kinds. That tells which end of a gap is harmed.
        limit: The option that sets its limit, if it is not compared between groups.
        counterpart: Whom each group is compared with in that case, if anyone.
        share: The cells of the confusion matrix that it is a share of, if it is one.
        is_count: Whether it is so many people of so many.
        is_mean: Whether it is the mean of a number, and so a count where that is 0 or 1.
        is_error: Whether it measures a score's errors, which even a constant score has.
        is_by_class: Whether each of several classes has a figure of its own.
        has_ratio: Whether a ratio of two groups' figures can mean anything.
        needs_every_feature: Whether a missing feature is a missing value.
        needs_varied_features: Whether it could not fail on a feature that tells nobody apart.
        mirror: The same rate of the negative decisions, whose ratio is another.
        is_mirror: Whether it is such a rate.
        without_decision: The metric that takes its place where a check has only a score.
        parts: The rates that it blends. Strata must keep most of the people behind each.
        size_per_rare_label: Its effective size for each person who has the rarer label, if it
            goes by those. Its confidence interval then tells their number.
    """

    name: str
    description: Description
    reads: tuple[Input, ...]
    options: tuple[type, ...] = (GapOptions,)
    refuses: tuple[str, ...] = ()
    span = UNIT
    better: Literal["higher", "lower"] | None = None
    rises_with: Literal["positive", "negative", "quality", "error"] | None = None
    limit: str | None = None
    counterpart: Counterpart | None = None
    share: Share | None = None
    is_count = False
    is_mean = False
    is_error = False
    is_by_class = True
    has_ratio = True
    needs_every_feature = False
    needs_varied_features = False
    mirror: Metric | None = None
    is_mirror = False
    without_decision: Metric | None = None
    parts: tuple[Metric, ...] = ()
    size_per_rare_label = 0

    def variant(self, options: Set[str]) -> Metric:
        """Return the metric that takes its place where a check sets some options."""
        return self

    def statistics(self, columns: Columns) -> Statistics:
        """Say what must be counted."""
        return Statistics()

    def listed_groups(self, columns: Columns) -> Sequence[tuple[str, ...]]:
        """List the groups that it judges even where nobody is in them."""
        return ()

    @abstractmethod
    def estimate(self, sample: Sample) -> Estimates | Figures:
        """Estimate each side. Plain estimates are also taken within strata and for small groups."""

    def imprecision(self, estimates: Estimates) -> Note | None:
        """Say so if the estimates' allowance for error is large enough to matter."""
        return None

    def doubt(self, sample: Sample) -> Inconclusive | None:
        """Say why its estimates cannot support a pass, if they cannot."""
        return None

    def note(self, everyone: Sample) -> Note | None:
        """State a figure of all the people together, on which its estimates rest."""
        return None

    def inversion(self, everyone: Sample, tail: float | None) -> Note | None:
        """Say so if the score runs against the label, beyond what chance gives at some tail."""
        return None

    def is_flat(self, sample: Sample) -> bool:
        """Whether all members have the same score, as far as the metric can tell."""
        statistics = self.statistics(sample.columns)
        terms = statistics.spare_terms or statistics.terms
        terms = tuple(term for term in terms if term.column == sample.columns.score)
        return all(sample.cells.has(term) and _is_constant(term, sample) for term in terms)

    def is_settled_by(self, held: Set[str]) -> bool:
        """Whether it is the same for all groups where some of its inputs are held constant."""
        is_of_score = "score" in self.reads or "rank" in self.reads
        return "score" in held and is_of_score and "target" not in self.reads

    def harmed_end(self, favorable: str | None) -> Literal["low", "high"] | None:
        """Return the end of a gap that is worse off, where the favourable decision is known."""
        if favorable is None or self.rises_with is None:
            return None
        return "low" if self.rises_with in (favorable, "quality") else "high"

    @property
    def display_name(self) -> str:
        """Its name inside a sentence."""
        return self.description.name

    @property
    def needs_label(self) -> bool:
        """Whether it changes with the true outcome."""
        return "label" in self.reads or "target" in self.reads

    @property
    def needs_decision(self) -> bool:
        """Whether it changes with the model's decision."""
        return "decision" in self.reads

    @property
    def needs_score(self) -> bool:
        """Whether it reads the score itself."""
        return "score" in self.reads or self.reads_probability

    @property
    def reads_probability(self) -> bool:
        """Whether the score must lie from 0 to 1."""
        return "probability" in self.reads

    @property
    def is_bounded(self) -> bool:
        """Whether it lies from 0 to 1."""
        return self.span == UNIT

    @property
    def is_level(self) -> bool:
        """Whether its limit applies to each group's own figure, and not to a difference."""
        return self.limit not in (None, "max_difference", "min_ratio")


def _is_constant(term: Term, sample: Sample) -> bool:
    mean, spread = sample.moments([term])
    deviation = np.sqrt(spread.sum() / sample.cells.weight[sample.members.cells].sum())
    size = np.abs(mean).max()
    # Numbers from 0 to 1 are summed as they are, so rounding leaves them more of a spread.
    between, within = (1e-9, 1e-4) if term.unit else (1e-13, 1e-13)
    return bool(np.ptp(mean) <= between * size and deviation <= within * size)

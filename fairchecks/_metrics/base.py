"""What a metric is. The rest of the package knows metrics through this class alone.

Most metrics subclass `ShareMetric`, `MeanMetric` or `HistogramMetric`. Each of those has a state,
and the states of two sets of people add up to the state of both. So a metric of one of these kinds
only names its state, and says what its value is. The code here merges the cells into groups, and
the groups into pools, and `_stats/design.py` allows for weights and clusters.
"""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, replace
from enum import IntEnum
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import numpy as np

from fairchecks._notes import Note
from fairchecks._people import Columns, People
from fairchecks._stats.design import MeanSums, ShareSums, Spread, pull_of_a_cluster, pull_of_a_row
from fairchecks._stats.estimates import BINOMIAL, Distribution, Estimates
from fairchecks._tally.group_by import Aggregate, Key
from fairchecks._util.arrays import Flags, Floats, Indices, distinct, divide, rest_of, sum_by

if TYPE_CHECKING:
    from fairchecks._tally.cells import Cells

# A `probability` is a score from 0 to 1, a `rank` is one that is a place in a list, and a `target`
# is a label that may be any number.
Input = Literal[
    "label", "target", "decision", "counterfactual", "score", "probability", "rank", "features"
]
UNIT, NOT_NEGATIVE, SIGNED = (0.0, 1.0), (0.0, math.inf), (-math.inf, math.inf)

# The options of a plain comparison between groups. Any metric can honour these.
PAIR_OPTIONS = ("max_difference", "min_ratio", "reference", "direction", "favorable")
CLUSTER_OPTIONS = ("cluster", "query_id")

CLOPPER_PEARSON, STUDENT = "Clopper-Pearson intervals", "Student's t intervals"


class Description(NamedTuple):
    """A metric in words.

    Attributes:
        name: Its name inside a sentence.
        definition: What it is, for a reader who is no statistician.
        question: What its parity asks, if the plain form of that question would not do.
        other_names: The field's other names for it, which errors point back from.
        counts: What its numerator counts, if that is people. It is then shown as a percentage.
        among: What its denominator counts.
    """

    name: str
    definition: str = ""
    question: str = ""
    other_names: tuple[str, ...] = ()
    counts: str = ""
    among: str = "people"


class Statistics(NamedTuple):
    """What an engine must count for a metric, beside its groups and outcomes.

    Attributes:
        keys: Further keys to group by, which derive from the score.
        aggregates: The numbers whose means it needs.
        spare_aggregates: Further ones to count. An older tally without them still serves.
        needs_rows: Whether its cells are as good as rows, and so must stay with their engine.
        extremes: The aggregates whose least and greatest values it uses, where a tally has them.
    """

    keys: tuple[Key, ...] = ()
    aggregates: tuple[Aggregate, ...] = ()
    spare_aggregates: tuple[Aggregate, ...] = ()
    needs_rows: bool = False
    extremes: tuple[Aggregate, ...] = ()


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

    A new metric sets `name`, `description`, `reads` and `span`, and `method` unless its kind has
    one. The other attributes have defaults.

    Attributes:
        name: Its name in suites and reports.
        description: It in words.
        reads: What it reads of each person.
        method: How the confidence bounds on a group's figure are computed, as a report names that.
        span: The least and the greatest value that it can have.
        options: The options that it honours, beside those that every check takes. A check refuses
            any other.
        refuses: Those of every check's options that it cannot honour.
        merges: Whether a group's figure follows from sums over that group alone.
        better: Which way it improves, if one does. Nobody is advised to make it worse.
        rises_with: What makes it rise: more positive or negative decisions, or else better or
            worse ones of both kinds. That tells which end of a gap is harmed.
        limit_option: The option that sets its limit, if it is not compared between groups.
        counterpart: Whom each group is compared with in that case, if anyone.
        share: The cells of the confusion matrix that it is a share of, if it is one.
        weights: The weights of those cells, if it is the user's own ratio of them.
        formula: That ratio in words.
        chooses_cutoffs: Whether each comparison is made at a cutoff of its own.
        is_count: Whether it is so many people of so many.
        is_mean: Whether it is the mean of a number, and so a count where that is 0 or 1.
        is_error: Whether it measures a score's errors, which even a constant score has.
        is_by_class: Whether each of several classes has a figure of its own.
        has_ratio: Whether a ratio of two groups' figures can mean anything.
        needs_every_feature: Whether a missing feature is a missing value.
        needs_varied_features: Whether it could not fail on a feature that tells nobody apart.
        mirror: The same rate of the negative decisions, whose ratio is another.
        is_mirror: Whether it is such a rate.
        parts: The rates that it blends. Strata must keep most of the people behind each.
        size_per_rare_label: Its effective size for each person who has the rarer label, if it
            goes by those. Its confidence interval then tells their number.
    """

    name: str
    description: Description
    reads: tuple[Input, ...]
    method: str
    span = UNIT
    options: tuple[str, ...] = PAIR_OPTIONS
    refuses: tuple[str, ...] = ()
    merges = False
    better: Literal["higher", "lower"] | None = None
    rises_with: Literal["positive", "negative", "quality", "error"] | None = None
    limit_option: str | None = None
    counterpart: Counterpart | None = None
    share: Share | None = None
    weights: Weights | None = None
    formula = ""
    chooses_cutoffs = False
    is_count = False
    is_mean = False
    is_error = False
    is_by_class = True
    has_ratio = True
    needs_every_feature = False
    needs_varied_features = False
    mirror: Metric | None = None
    is_mirror = False
    parts: tuple[Metric, ...] = ()
    size_per_rare_label = 0

    @abstractmethod
    def estimate(self, people: People) -> Estimates:
        """Estimate each side: the groups, and then their pools or counterparts if they have any."""

    def statistics(self, columns: Columns) -> Statistics:
        """Say what must be counted."""
        return Statistics()

    def variant(self, options: Mapping[str, Any]) -> Metric:
        """Return the metric that takes its place where a check has some options."""
        return self

    def listed_groups(self, columns: Columns) -> Sequence[tuple[str, ...]]:
        """List the groups that it judges even where nobody is in them."""
        return ()

    def imprecision(self, estimates: Estimates) -> Note | None:
        """Say so if binning may have moved the estimates by enough to matter."""
        return None

    def note(self, everyone: People) -> Note | None:
        """State a figure of all the people together, on which its estimates rest."""
        return None

    def inversion(self, everyone: People) -> Note | None:
        """Say so if the score runs against the label, beyond doubt."""
        return None

    def is_flat(self, everyone: People) -> bool:
        """Whether all have the same score, as far as the metric can tell."""
        statistics = self.statistics(everyone.columns)
        aggregates = statistics.spare_aggregates or statistics.aggregates
        of_score = (
            aggregate for aggregate in aggregates if aggregate.column == everyone.columns.score
        )
        return all(
            everyone.cells.has(aggregate) and _is_constant(aggregate, everyone)
            for aggregate in of_score
        )

    def is_fixed(self, possible: Set[Confusion]) -> bool:
        """Whether it has one value when only some cells of the confusion matrix can hold anyone."""
        return self.share is not None and self.share.is_fixed(possible)

    def mean_behind(self, value: float) -> float:
        """Return the mean that gives a figure, if it goes by one."""
        return value

    def is_settled_by(self, constant_inputs: Set[str]) -> bool:
        """Whether it is the same for all groups where some of its inputs are held constant."""
        is_of_score = "score" in self.reads or "rank" in self.reads
        return "score" in constant_inputs and is_of_score and "target" not in self.reads

    def harmed_end(self, favorable: str | None) -> Literal["low", "high"] | None:
        """Return the end of a gap that is worse off, or None where that is not known."""
        if self.rises_with in ("quality", "error"):  # a worse model serves nobody
            return "low" if self.rises_with == "quality" else "high"
        if favorable is None or self.rises_with is None:
            return None
        return "low" if self.rises_with == favorable else "high"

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


def _is_constant(aggregate: Aggregate, everyone: People) -> bool:
    cells = everyone.members.cells
    mean, spread = (moment[cells] for moment in everyone.cells.moments(aggregate, "weight"))
    deviation = np.sqrt(spread.sum() / everyone.cells.weight[cells].sum())
    size = np.abs(mean).max()
    # Numbers from 0 to 1 are summed as they are, so rounding leaves them more of a spread.
    between_cells, within_cells = (1e-9, 1e-4) if aggregate.unit else (1e-13, 1e-13)
    return bool(np.ptp(mean) <= between_cells * size and deviation <= within_cells * size)


class Confusion(IntEnum):
    """A cell of the confusion matrix. Its value is 2 * label + decision."""

    TN = 0
    FP = 1
    FN = 2
    TP = 3


TN, FP, FN, TP = Confusion
EVERYONE = (TP, FP, FN, TN)


def confusion_cells(people: People) -> Indices:
    """Place each member's cell in the matrix. An outcome that is not read counts as negative."""
    cells = np.zeros(len(people.members.cells), np.intp)
    for role, step in (("decision", 1), ("label", 2)):
        if role in people.table.outcomes:
            cells += step * people.is_positive(role)
    return cells


class Weights(NamedTuple):
    """What a person in each cell of the confusion matrix adds to the two sums of a ratio."""

    numerator: tuple[float, ...]
    denominator: tuple[float, ...]


class Share(NamedTuple):
    """The share that some cells of the confusion matrix have of some others.

    Attributes:
        part: The cells in the numerator.
        whole: The cells in the denominator.
        doubled: Whether the numerator's cells count twice, as true positives do in F1.
    """

    part: tuple[Confusion, ...]
    whole: tuple[Confusion, ...]
    doubled: bool = False

    def tells_apart(self, *pairs: tuple[Confusion, Confusion]) -> bool:
        """Whether it changes when someone moves between the two cells of any pair."""
        sums = self.part, self.whole
        return any((one in cells) != (other in cells) for one, other in pairs for cells in sums)

    def is_fixed(self, possible: Set[Confusion]) -> bool:
        """Whether it is always 0 or always 1 when only some cells can hold anyone."""
        whole = possible & set(self.whole)
        return bool(whole) and whole & set(self.part) in (whole, set())


# Sums can be pooled, weighted, clustered and added up for subgroups. Their value is an average, so
# it can be averaged over strata too.
SUM_OPTIONS = (*PAIR_OPTIONS, "compare", "within", "weight", *CLUSTER_OPTIONS, "subgroups")
# Each group's rest has every bin, so the rests are made for only so many bins at a time.
_BINS_AT_ONCE = 1 << 20


class ShareMetric(Metric):
    """So many people of so many. A subclass says who the successes are."""

    options: tuple[str, ...] = SUM_OPTIONS
    merges = True
    method = CLOPPER_PEARSON
    is_count = True
    distribution: Distribution = BINOMIAL

    @abstractmethod
    def state(self, people: People) -> ShareSums:
        """Return the sums of each side, as `share_sums` gives them."""

    def estimate(self, people: People) -> Estimates:
        return people.design.shares(self.state(people), self.distribution)


def share_sums(people: People, is_success: Flags, is_failure: Flags | None = None) -> ShareSums:
    """Merge the members' cells. By default, every cell that is no success is a failure."""
    is_failure = ~is_success if is_failure is None else is_failure
    cells, members = people.cells, people.members.cells
    weight = cells.weight[members]
    if not cells.is_weighted:  # then weights, their squares and people are the same
        successes, failures = people.merge(weight * is_success, weight * is_failure)
        return ShareSums(successes, failures, successes, failures, successes + failures)
    squared_weight = cells.squared_weight[members]
    return ShareSums(
        *people.merge(
            weight * is_success,
            weight * is_failure,
            squared_weight * is_success,
            squared_weight * is_failure,
            cells.people[members] * (is_success | is_failure),
        )
    )


class MeanMetric(Metric):
    """The mean of a number that each row has. A subclass says which number."""

    options: tuple[str, ...] = SUM_OPTIONS
    merges = True
    method = STUDENT
    is_mean = True

    @abstractmethod
    def aggregates(self, columns: Columns) -> tuple[Aggregate, ...]:
        """Return the number: one aggregate, or one for a negative label and one for a positive.

        It is decided only after counting which values of a label are positive, so the engine
        computes both.
        """

    def value(self, means: Estimates, people: People) -> Estimates:
        """Turn the means into the metric, if it is not the mean itself."""
        return means

    def statistics(self, columns: Columns) -> Statistics:
        aggregates = self.aggregates(columns)
        # Errors cannot show whether the score itself is constant.
        spare_aggregates = (Aggregate(columns.score),) if columns.target else ()
        return Statistics(
            aggregates=aggregates, spare_aggregates=spare_aggregates, extremes=aggregates
        )

    def estimate(self, people: People) -> Estimates:
        return self.value(self.means(people), people)

    def means(self, people: People) -> Estimates:
        """Estimate the mean of each side."""
        aggregates = self.aggregates(people.columns)
        # With a ratio, negative scores have been refused.
        span = NOT_NEGATIVE if people.columns.is_ratio and self.span == SIGNED else self.span
        return allow_for_skew(
            people, people.design.means(*_mean_sums(people, aggregates), span), aggregates
        )


def moments(
    people: People, aggregates: Sequence[Aggregate], weighting: str = "weight"
) -> tuple[Floats, Floats]:
    """Return the mean of each member's cell, and the squared deviations from it."""
    return _by_label(
        people, [people.cells.moments(aggregate, weighting) for aggregate in aggregates]
    )


def _by_label(people: People, pairs: Sequence[tuple[Floats, Floats]]) -> tuple[Floats, Floats]:
    """Pick the members from one pair of arrays, or else from the pair for each one's label."""
    if_negative, *if_positive = (np.array(pair)[:, people.members.cells] for pair in pairs)
    chosen = if_negative
    if if_positive:
        chosen = np.where(people.is_positive("label"), if_positive[0], if_negative)
    return chosen[0], chosen[1]


def _mean_sums(people: People, aggregates: Sequence[Aggregate]) -> tuple[MeanSums, Floats]:
    """Merge the members' cells, and return the centre about which each side's sums are taken.

    The centre lies near the values, so that a large offset cannot round them away.
    """
    cells, members = people.cells, people.members
    weight, squared_weight = cells.weight[members.cells], cells.squared_weight[members.cells]
    mean, spread = moments(people, aggregates)
    heavy_mean, heavy_spread = moments(people, aggregates, "squared_weight")
    if people.pool:  # sums about different centres would not add up
        centre = np.average(mean, weights=weight) if weight.any() else 0.0
        centres, cell_centres = np.full(2 * len(people.groups), centre), np.full(1, centre)
    else:
        centres = np.nan_to_num(divide(members.total(weight * mean), members.total(weight)))
        cell_centres = centres[members.group]
    offset, heavy_offset = mean - cell_centres, heavy_mean - cell_centres
    of_cells = MeanSums(
        people=cells.people[members.cells],
        weight=weight,
        total=weight * offset,
        total_of_squares=spread + weight * offset**2,
        squared_weight=squared_weight,
        heavy_total=squared_weight * heavy_offset,
        heavy_total_of_squares=heavy_spread + squared_weight * heavy_offset**2,
    )
    return MeanSums(*people.merge(*of_cells)), centres


def allow_for_skew(people: People, means: Estimates, aggregates: Sequence[Aggregate]) -> Estimates:
    """Add how far one more row or cluster could move each side's mean of some aggregates."""
    members, (mean, spread) = people.members, moments(people, aggregates)
    weight = people.cells.weight[members.cells]
    if not weight.any():
        return means
    centre = float(np.average(mean, weights=weight))
    variance = float((spread + weight * (mean - centre) ** 2).sum() / weight.sum())
    everyone, group_extremes = Spread(centre, variance, *means.span), None
    extremes = [pair for aggregate in aggregates if (pair := people.cells.extremes_of(aggregate))]
    if len(extremes) == len(aggregates):  # an older tally has none
        least, most = (extreme[weight > 0] for extreme in _by_label(people, extremes))
        everyone = everyone._replace(least=float(least.min()), most=float(most.max()))
        group_extremes = np.full((len(means), 2), np.nan)
        if not people.overlap:
            np.fmin.at(group_extremes[:, 0], members.group[weight > 0], least)
            np.fmax.at(group_extremes[:, 1], members.group[weight > 0], most)
        # Where nobody made a confident mistake, the next person with such a score still could.
        by_any_label = max(float(pair[1][members.cells][weight > 0].max()) for pair in extremes)
        if len(aggregates) > 1 and everyone.most < by_any_label / 4:
            everyone = everyone._replace(most=by_any_label)
            group_extremes[:, 1] = by_any_label
    pull = pull_of_a_row(means, everyone, group_extremes)
    if means.clusters:
        of_cluster = pull_of_a_cluster(means.value, means.clusters, everyone.least, everyone.most)
        pull = np.maximum(pull, of_cluster)
    return replace(means, pull=pull)


@dataclass(frozen=True)
class Histograms:
    """The scores of some sides, in fine bins. The bins are sorted by side, and then by score.

    Attributes:
        side: The position of each bin's side.
        place: Its position among the bins of all sides together.
        positives: The weight of its people whose label is positive. Where the metric reads no
            label, that is all of them.
        negatives: The weight of the others.
        least: No score in it is less than this.
        most: No score in it is greater. Bins are so fine that the two are often equal.
        totals: The sums of each side, with the positives as its successes.
    """

    side: Indices
    place: Indices
    positives: Floats
    negatives: Floats
    least: Floats
    most: Floats
    totals: ShareSums

    def total(self, values: Floats) -> Floats:
        """Sum, for each side, values that are given for each bin."""
        return sum_by(self.side, values, len(self.totals.people))

    def below(self, values: Floats) -> Floats:
        """Sum, for each bin, the values of the same side's lower bins."""
        running = np.cumsum(values) - values
        return np.asarray(running - running[np.searchsorted(self.side, self.side)])

    def at_least(self, values: Floats) -> Floats:
        """Sum, for each bin, its own value and those of the same side's higher bins."""
        return np.maximum(self.total(values)[self.side] - self.below(values), values)


class HistogramMetric(Metric):
    """A figure of the whole distribution of the score. A subclass says which."""

    options: tuple[str, ...] = (*PAIR_OPTIONS, "compare")
    merges = True

    @abstractmethod
    def value(self, histograms: Histograms, people: People) -> Estimates:
        """Estimate each side of some histograms. A side may hold nobody."""

    def statistics(self, columns: Columns) -> Statistics:
        return Statistics(keys=(Key(columns.score, "rank"),))

    def estimate(self, people: People) -> Estimates:
        is_positive = np.ones(len(people.members.cells), np.bool_)
        if "label" in self.reads:
            is_positive = people.is_positive("label")
        parts = [self.value(part, people) for part in histograms_of(people, is_positive)]
        estimates = Estimates.join(parts) if parts[1:] else parts[0]
        if people.pool != "overall":
            return estimates
        groups = people.members.groups  # everyone is estimated once, and stands beside each group
        return estimates.take(np.minimum(np.arange(2 * groups), groups))

    def is_flat(self, everyone: People) -> bool:
        least, most = everyone.cells.extremes(Key(everyone.columns.score, "rank"))
        return bool(least[everyone.members.cells].min() == most[everyone.members.cells].max())


class AtCutoffs(NamedTuple):
    """Some comparisons, each at the cutoff where its gap is widest.

    Attributes:
        by_group: Each group's figure, at the cutoff of the widest gap of all.
        sides: The figure of each comparison's judged side, and then of each one's other side.
        cutoffs: The cutoff of each of those sides.
    """

    by_group: Estimates
    sides: Estimates
    cutoffs: Floats


class CutoffMetric(HistogramMetric):
    """A figure that depends on a cutoff, which each comparison chooses for itself."""

    merges = False
    chooses_cutoffs = True

    @abstractmethod
    def at_worst_cutoffs(
        self, people: People, everyone: Estimates, judged: Indices, other: Indices, is_below: Flags
    ) -> AtCutoffs:
        """Find where some groups lie furthest below, or else furthest above, some other sides.

        `everyone` is what `estimate` gave.
        """


def histograms_of(people: People, is_positive: Flags) -> Iterator[Histograms]:
    """Return the groups' histograms, and then in further parts those of their pools."""
    cells, members, key = people.cells, people.members, Key(people.columns.score, "rank")
    bins, bin_of_cell = distinct(cells.shared(_bin_order, key)[members.cells])
    slots, slot_of_cell = distinct(members.group * len(bins) + bin_of_cell)
    group_of_slot, bin_of_slot = np.divmod(slots, max(len(bins), 1))
    weight, totals = cells.weight[members.cells], share_sums(people, is_positive)
    by_label = [
        sum_by(slot_of_cell, weight * label, len(slots)) for label in (is_positive, ~is_positive)
    ]
    least, most = (extreme[members.cells] for extreme in cells.extremes(key))

    def totals_of(start: int, stop: int) -> ShareSums:
        return ShareSums(*(sums[start:stop] for sums in totals))

    yield Histograms(
        group_of_slot,
        bin_of_slot,
        by_label[0],
        by_label[1],
        *extremes_by(slot_of_cell, len(slots), least, most),
        totals_of(0, members.groups),
    )
    if people.pool is None or not members.groups:
        return

    bin_least, bin_most = extremes_by(bin_of_cell, len(bins), least, most)

    def pools(positives: Floats, negatives: Floats, first_group: int) -> Histograms:
        """Take tables of weights, with a row for each pool and a column for each bin."""
        side, place = np.nonzero(positives + negatives)
        first_side = members.groups + first_group
        return Histograms(
            side,
            place,
            positives[side, place],
            negatives[side, place],
            bin_least[place],
            bin_most[place],
            totals_of(first_side, first_side + len(positives)),
        )

    def rests(weights: Floats, start: int, stop: int) -> Floats:
        is_inside = (group_of_slot >= start) & (group_of_slot < stop)
        inside = np.zeros((stop - start, len(bins)))
        inside[group_of_slot[is_inside] - start, bin_of_slot[is_inside]] = weights[is_inside]
        return rest_of(inside) + sum_by(bin_of_slot, weights * ~is_inside, len(bins))

    if people.pool == "overall":
        positives, negatives = (sum_by(bin_of_slot, weights, len(bins)) for weights in by_label)
        yield pools(positives[np.newaxis], negatives[np.newaxis], 0)
        return
    step = max(_BINS_AT_ONCE // max(len(bins), 1), 1)
    for start in range(0, members.groups, step):
        stop = min(start + step, members.groups)
        yield pools(rests(by_label[0], start, stop), rests(by_label[1], start, stop), start)


def _bin_order(cells: Cells, key: Key) -> Indices:
    """Return the place of each cell's bin among all bins, in the order of their scores."""
    texts, codes = cells[key]
    return np.argsort(np.argsort(np.array(texts, dtype=np.float64)))[codes]


def extremes_by(codes: Indices, size: int, least: Floats, most: Floats) -> tuple[Floats, Floats]:
    """Merge cells' least and greatest scores by a code."""
    merged_least, merged_most = np.full(size, np.inf), np.full(size, -np.inf)
    np.minimum.at(merged_least, codes, least)
    np.maximum.at(merged_most, codes, most)
    return merged_least, merged_most

"""What a metric is given: the cells of some groups, with their meanings."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Protocol, Self, TypeVar

import numpy as np

from fairchecks._stats.design import Design
from fairchecks._stats.estimates import Estimates
from fairchecks._stats.skew import Spread, pull_of_a_cluster, pull_of_a_row
from fairchecks._tally.buckets import BUCKETS
from fairchecks._tally.derived import Status
from fairchecks._tally.group_by import Key, Term
from fairchecks._util.arrays import Flags, Floats, Indices, with_rest

if TYPE_CHECKING:
    from fairchecks._tally.arrays import Cells

Found = TypeVar("Found")
# One value for each group column, with None where it is missing.
GroupId = tuple[str | None, ...]

_UNWEIGHTED = np.array([[1.0, 0, 1, 0, 1], [0, 1, 0, 1, 1]])


class Subgroup(tuple[str | None, ...]):
    """A group by the values of only some of the group columns. With none, it is everyone."""

    columns: tuple[str, ...]

    def __new__(cls, group: Mapping[str, str | None]) -> Self:
        found = super().__new__(cls, group.values())
        found.columns = tuple(group)
        return found


def named(columns: Sequence[str], group: GroupId) -> dict[str, str | None]:
    """Return a group as a report has it."""
    return dict(zip(group.columns if isinstance(group, Subgroup) else columns, group, strict=True))


class Overlap(Protocol):
    """Groups that share people. Their `Members` are one group, of everyone."""

    def sums(self, cells: Indices, amounts: Sequence[Floats], buckets: Indices | None) -> Floats:
        """Sum some cells' amounts as `Sample.sums` does, with a last row for everyone."""


class Columns(NamedTuple):
    """What a check tells its metric. A column that it does not read is "".

    Attributes:
        by: The group columns.
        score: The column of scores.
        label: The column of labels, where they are a yes or no.
        target: The column of labels, where they are numbers.
        features: The columns of features.
        settings: The metric's own options.
        is_ratio: Whether gaps are ratios.
        where: The words of the conditions on its rows.
        top: The last rank that is shown, if there is one.
    """

    by: tuple[str, ...]
    score: str
    label: str
    target: str
    features: tuple[str, ...]
    settings: Mapping[str, Any]
    is_ratio: bool
    where: tuple[str, ...]
    top: int | None


@dataclass(frozen=True)
class Members:
    """Some cells of a table, sorted into groups.

    Attributes:
        cells: The cells' positions in the table.
        group: For each of them, its group's position.
        groups: The number of groups.
    """

    cells: Indices
    group: Indices
    groups: int

    @classmethod
    def pooled(cls, cells: Indices) -> Self:
        """Put some cells into one group."""
        return cls(cells, np.zeros_like(cells), 1)

    @cached_property
    def _found(self) -> dict[object, Any]:
        return {}

    def total(self, values: Floats) -> Floats:
        """Sum, for each group, values that are given for each of these cells."""
        return np.bincount(self.group, values, self.groups).astype(np.float64, copy=False)

    def sums(self, amounts: Sequence[Floats], buckets: Indices | None) -> Floats:
        """Do that for several, with a row for each group. Any buckets are its second axis."""
        if buckets is None:
            return np.array([*map(self.total, amounts)]).T
        slots = Members(
            self.cells, self.group * BUCKETS + buckets[self.cells], self.groups * BUCKETS
        )
        totals = np.column_stack([*map(slots.total, amounts)])
        return totals.reshape(self.groups, BUCKETS, len(amounts))

    def split(self, codes: Indices) -> Iterator[tuple[int, Members]]:
        """Divide the cells by a code that is given for every cell of the table."""
        order = np.argsort(codes[self.cells], kind="stable")
        found, starts = np.unique(codes[self.cells][order], return_index=True)
        for code, part in zip(found.tolist(), np.split(order, starts[1:]), strict=False):
            yield code, Members(self.cells[part], self.group[part], self.groups)


class Sample(NamedTuple):
    """The people on whom a metric is estimated.

    Attributes:
        cells: The cells of the whole table.
        outcomes: For each of those, by role (`label`, `decision`, `counterfactual`): 0 or 1, or a
            class's position.
        classes: The classes that are checked, by position. None stands for a binary outcome.
        members: The cells of the groups to estimate. None of them has a missing value.
        ids: Those groups.
        columns: What the check reads.
        design: How the rows were drawn.
        pool: For whom else there is an estimate for each group: the other groups, or everyone.
        positive: The outcome that counts as positive.
        listed: The position of each group that the metric lists.
        buckets: The bucket of each cell of the whole table, if rows come in clusters.
        overlap: How the members make up the groups, where those share people.
        areas: The area of each cell of the whole table, if the check names those.
    """

    cells: Cells
    outcomes: Mapping[str, Indices]
    classes: Mapping[int, str | None]
    members: Members
    ids: Sequence[GroupId]
    columns: Columns
    design: Design
    pool: Literal["rest", "overall"] | None = None
    positive: int = 1
    listed: Sequence[int] = ()
    buckets: Indices | None = None
    overlap: Overlap | None = None
    areas: Indices | None = None

    def once(self, compute: Callable[[Sample], Found]) -> Found:
        """Return `compute(self)`, worked out once for all classes and metrics."""
        if compute not in self.members._found:
            self.members._found[compute] = compute(self)
        return self.members._found[compute]  # type: ignore[no-any-return]

    def is_positive(self, role: str) -> Flags:
        """Mark the members whose label or decision is positive."""
        return np.equal(self.outcomes[role][self.members.cells], self.positive)

    def named(self, group: int) -> dict[str, str | None]:
        """Return a group as a report's tables have it."""
        return named(self.columns.by, self.ids[group])

    def sums(self, *amounts: Floats) -> Floats:
        """Sum amounts of the members' cells as the design takes them: a row for each group."""
        if self.overlap:
            return self.overlap.sums(self.members.cells, amounts, self.buckets)
        return self.members.sums(amounts, self.buckets)

    def sides(self, sums: Floats) -> Floats:
        """Add, to the groups' rows of sums, those of the pools that they are compared with."""
        if self.overlap:
            own, rest = sums[:-1], sums[-1] - sums[:-1]
            # What rounding leaves of a sum must not pass for someone.
            return np.concatenate([own, rest * (abs(rest) > 1e-12 * abs(sums[-1]))])
        if self.pool == "overall":
            return np.concatenate([sums, np.broadcast_to(sums.sum(axis=0), sums.shape)])
        return with_rest(sums) if self.pool else sums

    def share_sums(self, hits: Flags, misses: Flags) -> Floats:
        """Return each group's sums for a share. The flags are for the members' cells."""
        cells, at = self.cells, self.members.cells
        weight = cells.weight[at]
        if not cells.is_weighted:  # then weights, their squares and people are the same
            return np.asarray(self.sums(weight * hits, weight * misses) @ _UNWEIGHTED)
        squares = cells.squared_weight[at]
        terms = [weight * hits, weight * misses, squares * hits, squares * misses]
        return self.sums(*terms, cells.people[at] * (hits | misses))

    def share(self, hits: Flags) -> Estimates:
        """Estimate the share of each side that is in the marked cells."""
        return self.design.shares(self.sides(self.share_sums(hits, ~hits)))

    def moments(self, terms: Sequence[Term], weighting: str = "weight") -> tuple[Floats, Floats]:
        """Return each member's mean and squared deviations, of one term or one for each label."""
        return self._by_label([self.cells.moments(term, weighting) for term in terms])

    def _by_label(self, pairs: Sequence[tuple[Floats, Floats]]) -> tuple[Floats, Floats]:
        """Pick the members from one pair of arrays, or from the pair for each one's label."""
        no, *yes = (np.array(pair)[:, self.members.cells] for pair in pairs)
        first, second = np.where(self.is_positive("label"), yes[0], no) if yes else no
        return first, second

    def with_pull(self, means: Estimates, terms: Sequence[Term]) -> Estimates:
        """Add how far one more row or cluster could move the sides' means of some terms."""
        members, (mean, spread) = self.members, self.moments(terms)
        weight = self.cells.weight[members.cells]
        if not weight.any():
            return means
        centre = float(np.average(mean, weights=weight))
        variance = float((spread + weight * (mean - centre) ** 2).sum() / weight.sum())
        everyone, own = Spread(centre, variance, *means.span), None
        extremes = [pair for term in terms if (pair := self.cells.extremes_of(term))]
        if len(extremes) == len(terms):  # an older tally has none
            least, most = (each[weight > 0] for each in self._by_label(extremes))
            everyone = everyone._replace(least=float(least.min()), most=float(most.max()))
            own = np.full((len(means), 2), np.nan)
            if not self.overlap:
                np.fmin.at(own[:, 0], members.group[weight > 0], least)
                np.fmax.at(own[:, 1], members.group[weight > 0], most)
        pull = pull_of_a_row(means.value, means.effective_size, everyone, own)
        if means.clusters:
            of_cluster = pull_of_a_cluster(
                means.value, means.clusters, everyone.least, everyone.most
            )
            pull = np.maximum(pull, of_cluster)
        return replace(means, pull=pull)

    @property
    def scored_weight(self) -> Floats:
        """The weight of each cell of the whole table, or 0 where it has no score."""
        statuses = self.cells.statuses(Key(self.columns.score, "number"))
        return np.asarray(self.cells.weight * (statuses != Status.MISSING))

"""One metric's comparisons as one table: each pair's gap, its bounds and its verdict.

The verdict, the report, the baseline and the power calculation all read this table.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, fields
from functools import cached_property, partial
from typing import Any, Literal

import numpy as np

from fairchecks._limits import Limit, combined
from fairchecks._metrics.base import Metric
from fairchecks._notes import About, Note
from fairchecks._people import Group, GroupId, as_mapping
from fairchecks._records import GroupRate, Observed
from fairchecks._spec.rule import DEFAULT_CONFIDENCE, Rule
from fairchecks._stats.estimates import UNBOUNDED, Correlations, Estimates, Findings, Margins
from fairchecks._util.arrays import Flags, Floats, Indices, divide, has_any
from fairchecks._util.caps import INEXACT_SLACK

# Up to so many groups, the table has every pair. Beyond, it has the pairs that could decide.
EVERY_PAIR_UP_TO = 32
_PAIRS_AT_ONCE = 1 << 15
# Floats decide further from the limit than this, and exact fractions decide nearer.
_NEAR = 1e-9
# Binning is blamed for an open verdict where it makes up more than this of a bound's margin.
_LARGE_PART = 0.25
_VERDICTS = np.array(["pass", "inconclusive", "fail"], dtype=object)

# It takes the high sides, the low sides and their correlations.
Bound = Callable[[Margins, Margins, Floats | None], Floats]


@dataclass(eq=False)
class Comparisons:
    """The comparisons of one segment's groups, on one metric and class.

    Each row of the table has a `high` and a `low` side, and a gap on the limit's scale, where
    larger is worse. The columns are worked out when they are first read.

    Attributes:
        rule: The check.
        limit: What the gaps may be.
        confidence: The level at which bounds decide, or None where the observed gaps do.
        metric: The metric.
        positive: The class that counts as positive, in a check of several.
        segment: The segment, in a check with `per`.
        groups: The groups.
        sizes: The number of people who are counted in each.
        by_group: Each group's figure, as the report gives it.
        sides: The figures that are compared.
        group_of: For each side, its group, or -1 for a side such as the rest.
        judged: The sides of the groups that are judged.
        other: For each of those, the side that it is measured against. Among all pairs, that is
            the highest group.
        direction: Whether `judged` may not lie too far `below` the other, `above` it, or `both`.
        is_all_pairs: Whether the sides are the groups, and each is compared with every other.
        family_size: The number of one-sided comparisons in the whole check.
        looks: How often the check is judged, each time with a chance of a false failure.
        findings: What else was found. Its `doubtful` has an entry for each side.
        imprecision: Why the sides may be off by their `error`, where that is enough to matter.
        by_stratum: Within strata: every stratum's figures, and a row of their positions for each.
            The positions are those of the groups, and then of their pools.
        cutoffs: Each side's cutoff, where every comparison is made at its own worst one.
    """

    rule: Rule
    limit: Limit
    confidence: float | None
    metric: Metric
    positive: str | None
    segment: Group | None
    groups: Sequence[GroupId]
    sizes: Floats
    by_group: Estimates
    sides: Estimates
    group_of: Indices
    judged: Indices
    other: Indices
    direction: str
    is_all_pairs: bool
    family_size: int
    looks: int
    findings: Findings
    imprecision: Note | None = None
    by_stratum: tuple[Estimates, Indices] | None = None
    cutoffs: Floats | None = None

    @property
    def pass_tail(self) -> float:
        """The tail probability of a bound that can prove a pass.

        A false pass needs the truly worst pair's own bound to miss, so this has no correction.
        """
        return 1 - (self.confidence or DEFAULT_CONFIDENCE)

    @property
    def failure_tail(self) -> float:
        """The tail probability of a bound that can prove a failure.

        Any comparison in any run could raise a false alarm, so they all share the error rate.
        """
        return self.pass_tail / (self.family_size * self.looks)

    @property
    def harmed_end(self) -> Literal["low", "high"] | None:
        """The end of a gap that is worse off, if that is known."""
        return None if self.limit.is_level else self.metric.harmed_end(self.rule.favorable)

    @property
    def labels(self) -> dict[str, str]:
        """The metric and the class, as the rows of a report's tables name them."""
        of_class = {} if self.positive is None else {"positive": self.positive}
        return {"metric": self.metric.name, **of_class}

    # The rows

    @cached_property
    def pairs(self) -> Indices:
        """Three columns: `high`, `low`, and `owner`, the group that answers for the comparison."""
        is_usable = ~np.isnan(self.sides.value)
        if self.findings.doubtful is not None:
            is_usable &= ~self.findings.doubtful
        if self.is_all_pairs:
            high, low = self._rival_pairs(is_usable.nonzero()[0])
            return np.array([high, low, low])
        is_kept = is_usable[self.judged] & is_usable[self.other]
        judged, other = self.judged[is_kept], self.other[is_kept]
        below, above = (
            [other, judged, self.group_of[judged]],
            [judged, other, self.group_of[judged]],
        )
        ways = {"below": [below], "above": [above], "both": [below, above]}
        return np.hstack(ways[self.direction])

    @property
    def high(self) -> Indices:
        """The side that may not lie too far above the other."""
        return self.pairs[0]  # type: ignore[no-any-return]

    @property
    def low(self) -> Indices:
        """That other side."""
        return self.pairs[1]  # type: ignore[no-any-return]

    @property
    def owner(self) -> Indices:
        """The group that answers for the comparison: the one that is not the comparison group."""
        return self.pairs[2]  # type: ignore[no-any-return]

    def _rival_pairs(self, groups: Indices) -> tuple[Indices, Indices]:
        """Return the pairs among some groups. Those with the highest group come first."""
        if len(groups) < 2:
            return groups[:0], groups[:0]
        if len(groups) <= EVERY_PAIR_UP_TO or self.findings.for_pass:
            high, low = (
                groups.repeat(len(groups)),
                groups[np.newaxis].repeat(len(groups), 0).ravel(),
            )
        else:
            codes = np.concatenate(
                [tops * len(self.sides) + bottoms for tops, bottoms in self._worst_pairs(groups)]
            )
            high, low = np.divmod(np.unique(codes), len(self.sides))
        rows = (high != self.other[0]).argsort(kind="stable")
        rows = rows[(high != low)[rows]]
        return high[rows], low[rows]

    def _worst_pairs(self, groups: Indices) -> Iterator[tuple[Indices, Indices]]:
        """Of many groups, pair each with the partners that give its widest gap and bounds."""
        value, limit = self.sides.value, self.limit
        highest = groups[value[groups].argmax()]
        yield np.full_like(groups, self.other[0] if self.other[0] in groups else highest), groups
        if self.harmed_end == "high":
            yield groups, np.full_like(groups, groups[value[groups].argmin()])
        wide, narrow = self._failure_margins, self._pass_margins
        for bound, margins, tail, merit_as_high, merit_as_low in (
            (limit.lower_bound, wide, self.failure_tail, -wide.down, -wide.up),
            (limit.upper_bound, narrow, self.pass_tail, narrow.up, narrow.down),
        ):
            search = partial(_worst_partners, groups, margins, self.sides.correlations(tail))
            yield search(bound, value, merit_as_high), groups
            if self.harmed_end == "high":
                yield groups, search(_swapped(bound), -value, merit_as_low)
        if self.rule.max_worsening is not None:  # a gap that is not the widest may have grown most
            for merit in (value, value - wide.down):
                tops = groups[np.argsort(-merit[groups])[:EVERY_PAIR_UP_TO]]
                yield tops.repeat(len(groups)), np.tile(groups, len(tops))

    # The columns

    @cached_property
    def gap(self) -> Floats:
        """The observed gap, or NaN where it is 0/0."""
        return self.limit.gap(self.sides.value[self.high], self.sides.value[self.low])

    @cached_property
    def is_outside(self) -> Flags:
        """Whether the observed gap breaks the limit. Counts of people are compared exactly."""
        threshold, sides = self.limit.threshold, self.sides
        if not sides.exact:
            return self.gap > threshold + self._rounding
        is_outside = self.gap > threshold
        for row in (np.abs(self.gap - threshold) < _NEAR).nonzero()[0]:
            high, low = sides.fraction(self.high[row]), sides.fraction(self.low[row])
            is_outside[row] = self.limit.is_broken_by(high, low)
        return is_outside

    @cached_property
    def snapped_gap(self) -> Floats:
        """The gap, kept on its true side of the limit. In floats, 0.55 - 0.5 is over 0.05."""
        threshold = self.limit.threshold
        beyond = np.maximum(self.gap, math.nextafter(threshold, math.inf))
        return np.where(self.is_outside, beyond, np.minimum(self.gap, threshold))

    @cached_property
    def lower(self) -> Floats:
        """The confidence bound that can prove a failure."""
        bound = self.limit.lower_bound
        return self._of_rows(bound, self.sides, self._failure_margins, self.failure_tail)

    @cached_property
    def upper(self) -> Floats:
        """The confidence bound that can prove a pass."""
        sides = self.findings.for_pass or self.sides
        margins = self._pass_margins if sides is self.sides else sides.margins(self.pass_tail)
        return self._of_rows(self.limit.upper_bound, sides, margins, self.pass_tail)

    @cached_property
    def fails(self) -> Flags:
        """Whether it breaks the limit, by the evidence that the check asks for."""
        if self.confidence is not None:
            return self.lower > self.limit.threshold
        if self.imprecision and self.cutoffs is None:  # a gap at a cutoff is exact, or too narrow
            return self.is_outside & (self._gap_moved_by_binning(-1) > self.limit.threshold)
        if self.sides.noise is None:
            return self.is_outside
        return self._is_outside_without(self.sides.noise[self.high, 1])

    @cached_property
    def is_unsettled(self) -> Flags:
        """Whether it is not shown to be within the limit, where the check asks for that."""
        if self.confidence is not None:
            return ~(self.upper <= self.limit.threshold)
        if self.sides.noise is None:
            return self.is_outside_for_pass
        # Of very few people, any error at all could be noise.
        is_telling = self.sides.error[self.high] <= self.limit.threshold
        return self._is_outside_without(self.sides.noise[self.high, 0] * is_telling) & ~self.fails

    @property
    def is_outside_for_pass(self) -> Flags:
        """Whether it breaks the limit by the estimates for a pass, where those are others."""
        if (sides := self.findings.for_pass) is None:
            return np.zeros(len(self.gap), np.bool_)
        gap = self.limit.gap(sides.value[self.high], sides.value[self.low])
        return gap > self.limit.threshold + self._rounding

    @cached_property
    def sureness(self) -> Floats:
        """How far a gap lies beyond the limit, in units of its margin. Above 1, that is proved."""
        high_factor, low_factor, constant = self.limit.linear_form

        def excess(high: Margins, low: Margins, correlation: Floats | None) -> Floats:
            margin = combined(high_factor * high.down, low_factor * low.up, correlation)
            distance = high_factor * high.value - low_factor * low.value - constant
            return np.nan_to_num(divide(distance, margin))

        sureness = self._of_rows(excess, self.sides, self._failure_margins, self.failure_tail)
        return np.where(self.is_outside, sureness, 0).clip(-1e12, 1e12).round(9)

    def _gap_moved_by_binning(self, sign: int) -> Floats:
        """Return the widest gap that binning could hide, or with a sign of -1 the narrowest."""
        value, error = self.sides.value, sign * self.sides.error
        high, low = self.high, self.low
        if self.is_all_pairs and sign > 0:  # of many groups, the table lacks some pairs
            high = np.append(high, np.nanargmax(value + error))
            low = np.append(low, np.nanargmin(value - error))
        return self.limit.gap((value + error)[high], (value - error)[low])

    def _is_outside_without(self, noise: Floats) -> Flags:
        return self.is_outside & (self.gap - noise > self.limit.threshold)

    @cached_property
    def _failure_margins(self) -> Margins:
        return self.margins(self.sides, self.failure_tail)

    @cached_property
    def _pass_margins(self) -> Margins:
        return self.margins(self.sides, self.pass_tail)

    @property
    def _adds_margins(self) -> bool:
        """Whether a gap's bound is just its two sides' bounds, which then share the error rate."""
        return self.sides.distribution.has_jumps and not self.limit.is_level

    def margins(self, sides: Estimates, tail: float, growth: float = 1.0) -> Margins:
        """Return the sides' margins, for a bound on a gap at a tail probability."""
        return sides.margins(tail / 2 if self._adds_margins else tail, growth)

    def correlation(
        self, sides: Estimates, tail: float, high: Indices, low: Indices, growth: float = 1.0
    ) -> Floats | None:
        """Return the correlations with which the margins of some pairs combine, if any."""
        if self._adds_margins:
            return np.full(len(high), -1.0)
        correlations = sides.correlations(tail, growth)
        return correlations.between(high, low) if correlations else None

    def _of_rows(self, bound: Bound, sides: Estimates, margins: Margins, tail: float) -> Floats:
        correlation = self.correlation(sides, tail, self.high, self.low)
        return bound(margins.take(self.high), margins.take(self.low), correlation)

    @cached_property
    def _rounding(self) -> Floats:
        """How far rounding may have moved the observed gap."""
        sides, high, low = self.sides, self.high, self.low
        if self.limit.is_ratio:
            return np.full(len(high), INEXACT_SLACK)
        size = np.maximum(abs(sides.value[high]), abs(sides.value[low]))
        if not sides.distribution.is_mean:
            return np.asarray(
                np.minimum(INEXACT_SLACK * size, 4 * np.spacing(size) + INEXACT_SLACK)
            )
        # Means are summed about a centre, so a large offset costs only their last bits.
        error = np.where(sides.error < UNBOUNDED / 10, sides.error, 0)
        deviation = error * np.sqrt(np.fmin(sides.effective_size, sides.people))
        of_limit = INEXACT_SLACK * max(abs(self.limit.threshold), 1)
        of_sums = np.maximum(1e-14 * (deviation[high] + deviation[low]), of_limit)
        return np.asarray(np.minimum(INEXACT_SLACK * size, 4 * np.spacing(size) + of_sums))

    # The table as a whole

    @property
    def has_gap(self) -> bool:
        """Whether any gap is defined."""
        return has_any(~np.isnan(self.gap))

    @property
    def is_sure(self) -> bool:
        """Whether the bounds show every comparison to be within the limit."""
        return bool((self.upper <= self.limit.threshold).all())

    @property
    def lacks_order_statistics(self) -> bool:
        """Whether a quantile's bound would lie beyond the last score that its side has."""
        return self.sides.distribution.has_jumps and has_any(self.upper >= UNBOUNDED / 10)

    @property
    def is_binned_coarsely(self) -> bool:
        """Whether binning alone could take equal sides beyond the limit."""
        spread = self._gap_moved_by_binning(1)[: len(self.gap)] - self.gap
        room = abs(self.limit.threshold - (0 if self.limit.is_level else self.limit.no_gap))
        return has_any(spread > room)

    @property
    def _is_left_open_by_binning(self) -> bool:
        widest = self._gap_moved_by_binning(1)
        if self.confidence is None:
            return has_any(widest > self.limit.threshold)
        # The bounds allow for binning. Where it is a small part of them, it is rows that lack.
        widest = widest[: len(self.gap)]
        is_large = widest - self.gap > _LARGE_PART * (self.upper - self.gap)
        return has_any((is_large | self.is_binned_coarsely) & (widest > self.limit.threshold))

    @property
    def hidden_gap(self) -> Note | None:
        """Why binning or rounding could hide a gap beyond the limit, if either could."""
        sides, threshold = self.sides, self.limit.threshold
        if self.imprecision and self._is_left_open_by_binning:
            return self.imprecision
        if not sides.exact and threshold > 0:
            is_near = abs(self.gap - threshold) <= self._rounding
            if has_any(is_near & (self._rounding > 1e-3 * threshold)):
                return Note(About.LARGE_MEANS)
        return None

    def shown(self, gap: float, lower: float, upper: float) -> Observed:
        """Return a gap and its bounds as users see them."""
        span = self.metric.span
        value, lower_end, upper_end = (self.limit.shown(end, span) for end in (gap, lower, upper))
        if self.limit.is_floor:
            return Observed(value, upper_end, lower_end)
        return Observed(value, lower_end, upper_end)

    def less_certain(self, one: int, other: int) -> int:
        """Pick the side of a comparison that has the longer margins."""
        _, down, up = self._pass_margins
        return one if down[one] + up[one] > down[other] + up[other] else other

    # Each group

    @cached_property
    def undefined_groups(self) -> Flags:
        """Which groups have a metric, a pool or a ratio that is 0/0."""
        is_undefined = np.isnan(self.by_group.value)
        is_blank, has_no_gap = np.isnan(self.sides.value), np.isnan(self.gap)
        if has_any(is_blank):
            lacks_pool = is_blank[self.other] & (self.group_of[self.other] < 0)
            is_undefined[self.group_of[self.judged[lacks_pool & ~is_blank[self.judged]]]] = True
        if has_any(has_no_gap):
            if self.is_all_pairs:  # two rates of 0 still have their ratios to the highest
                has_no_gap &= self.high == self.other[0]
            is_undefined[self.owner[has_no_gap]] = True
        return is_undefined

    @property
    def doubtful_groups(self) -> Flags:
        """Which groups have a comparison that cannot be judged."""
        if (doubtful := self.findings.doubtful) is None:
            return self._flagged(self.judged[:0])
        return self._flagged(
            self.group_of[self.judged[doubtful[self.judged] | doubtful[self.other]]]
        )

    def marked_groups(self, rows: Flags) -> Flags:
        """Say which groups some rows harm, or else which answer for them.

        Where only a pool such as the rest is harmed, the group that answers for it is marked.
        """
        if self.harmed_end and has_any(rows):
            harmed = self.group_of[(self.low if self.harmed_end == "low" else self.high)[rows]]
            if has_any(harmed >= 0):
                return self._flagged(harmed[harmed >= 0])
        return self._flagged(self.owner[rows])

    def _flagged(self, groups: Indices) -> Flags:
        flags = np.zeros(len(self.by_group), np.bool_)
        flags[groups] = True
        return flags

    @cached_property
    def rows(self) -> list[GroupRate]:
        """Each group's row for the report."""
        figures, metric, count = self.by_group, self.metric, len(self.by_group)
        value, (lower, upper) = figures.value, self._own_bounds()
        is_open = (
            self.undefined_groups | self.doubtful_groups | self.marked_groups(self.is_unsettled)
        )
        nothing: list[Any] = [None] * count
        differences = ratios = nothing
        if self.limit.is_level:
            value, lower, upper = np.clip([value, lower, upper], *metric.span)
        else:
            difference, ratio = self._against_comparison_groups()
            differences = _finite(difference)
            ratios = nothing if figures.span[0] < 0 else _finite(ratio)
            if not self.rule.listed_groups:  # a group that is not listed has nothing to meet
                is_open |= np.isnan(difference)
        amount = np.float64 if self.rule.weight else np.int64
        denominator = figures.denominator if metric.is_count else figures.people
        columns = {
            "group": _named(self.rule.group_columns, self.groups),
            "metric": [metric.name] * count,
            "value": _finite(value),
            "numerator": figures.numerator.astype(amount).tolist() if metric.is_count else nothing,
            "denominator": denominator.astype(amount).tolist(),
            "difference": differences,
            "ratio": ratios,
            "people": self.sizes.astype(np.int64).tolist(),
            "verdict": _VERDICTS[np.where(self.marked_groups(self.fails), 2, is_open)].tolist(),
            "segment": [self.segment] * count,
            "positive": [self.positive] * count,
            "lower": _finite(lower),
            "upper": _finite(upper),
        }
        return list(map(GroupRate, *(columns[field.name] for field in fields(GroupRate))))

    def _own_bounds(self) -> tuple[Floats, Floats]:
        """Return one-sided bounds on each group's own figure, with NaN where there are none."""
        count = len(self.by_group)
        if self.findings.for_pass:  # the figures lean towards each other, so have no bounds
            return np.full(count, np.nan), np.full(count, np.nan)
        # In strata or at cutoffs, the sides belong to comparisons. Otherwise the groups come first.
        are_paired = self.by_stratum or self.cutoffs is not None
        margins = self.by_group.margins(self.pass_tail) if are_paired else self._pass_margins
        value, down, up = (column[:count] for column in margins)
        if not self.metric.is_count:
            down, up = (np.where(margin < UNBOUNDED / 10, margin, np.nan) for margin in (down, up))
        least, most = self.metric.span
        return np.maximum(value - down, least), np.minimum(value + up, most)

    def _against_comparison_groups(self) -> tuple[Floats, Floats]:
        """Return each group's difference from its comparison group, and its ratio to it."""
        value = self.sides.value
        if self.is_all_pairs and len(self.other):
            highest = value[self.other[0]]
            return value - highest, divide(value, highest)
        # A comparison group is shown against itself.
        sides = np.concatenate([self.other, self.judged])
        against = np.concatenate([self.other, self.other])
        # A group may be in several comparisons, of which the widest is written last.
        distance = value[against] - value[sides]
        distance = distance if self.rule.is_among_all_pairs else abs(distance)
        order = np.argsort(np.nan_to_num(distance, nan=-np.inf), kind="stable")
        sides, against = sides[order], against[order]
        is_group = self.group_of[sides] >= 0
        judged, other = np.full((2, len(self.by_group)), np.nan)
        judged[self.group_of[sides[is_group]]] = value[sides[is_group]]
        other[self.group_of[sides[is_group]]] = value[against[is_group]]
        return judged - other, divide(judged, other)


def worst_gap(tables: Sequence[Comparisons]) -> float | None:
    """Return the worst observed gap of some metrics, as users see it. This takes no bounds."""
    gap = _largest(table.snapped_gap for table in tables)
    return tables[0].limit.shown(gap, tables[0].metric.span)


def worst_gap_with_bounds(tables: Sequence[Comparisons]) -> Observed:
    """Return the same with the worst bounds."""
    upper = _largest(table.upper for table in tables)
    if not math.isnan(upper) and any(
        has_any(table.undefined_groups | table.doubtful_groups) for table in tables
    ):
        upper = math.inf  # what could not be measured could be anything
    gap, lower = _largest(t.snapped_gap for t in tables), _largest(t.lower for t in tables)
    return tables[0].shown(gap, lower, upper)


def _largest(columns: Iterable[Floats]) -> float:
    """Return the largest value that is not NaN, or else NaN."""
    return float(np.fmax.reduce(np.concatenate(list(columns)), initial=np.nan))


def _named(columns: Sequence[str], groups: Sequence[GroupId]) -> list[dict[str, str | None]]:
    if len(columns) == 1:  # the usual case, which this makes quicker
        return [{columns[0]: value} for (value,) in groups]
    return [as_mapping(columns, group) for group in groups]


def _finite(numbers: Floats) -> list[float | None]:
    listed: list[float | None] = numbers.tolist()
    for position in (~np.isfinite(numbers)).nonzero()[0].tolist():
        listed[position] = None
    return listed


def _swapped(bound: Bound) -> Bound:
    return lambda low, high, correlation: bound(high, low, correlation)


def _worst_partners(
    groups: Indices,
    margins: Margins,
    correlations: Correlations | None,
    bound: Bound,
    rank: Floats,
    merit: Floats,
) -> Indices:
    """For each group as a bound's second side, find the first side that makes the bound largest.

    The bound grows with the first side's `rank` and with its `merit`. So the best partner lies on
    the first Pareto layer of the two, or on the second where a group would be its own partner.
    Correlations belong to pairs, so with those every pair is tried.
    """
    candidates = groups if correlations else groups[_two_layers(rank[groups], merit[groups])]
    partners, step = [], max(1, _PAIRS_AT_ONCE // len(candidates))
    for start in range(0, len(groups), step):
        batch = groups[start : start + step, np.newaxis]
        correlation = correlations and correlations.between(batch, candidates[np.newaxis])
        bounds = bound(margins.take(candidates), margins.take(batch), correlation)
        bounds[batch == candidates] = -np.inf
        partners.append(candidates[bounds.argmax(axis=1)])
    return np.concatenate(partners)


def _two_layers(first: Floats, second: Floats) -> Indices:
    """Return the points that no other beats in both values, and those that only they beat."""
    order = np.argsort(-first, kind="stable")
    layers = []
    for _ in range(2):
        values = second[order]
        best_before = np.concatenate([[-np.inf], np.maximum.accumulate(values)])[:-1]
        layers.append(order[values > best_before])
        order = order[values <= best_before]
    return np.concatenate(layers)

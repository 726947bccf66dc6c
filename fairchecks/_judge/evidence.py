"""What a result shows besides its verdict: tables of evidence, and the rows that a verdict needs.

Write a comparison in the limit's linear form, which is above 0 where it breaks the limit. With g
times the rows it is decided once its distance from 0 exceeds (margin + noise) / sqrt(g). The margin
is the gate's own, and the noise is drawn in seeded trials. So each trial needs some growth g, and
the power is the share of trials that a given g serves.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache, partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fairchecks._judge.baseline import Change
from fairchecks._judge.comparisons import EVERY_PAIR_UP_TO, Comparisons
from fairchecks._judge.measure import measure
from fairchecks._judge.people import Subgroups
from fairchecks._judge.verdict import Outcome
from fairchecks._limits import combined
from fairchecks._people import Members
from fairchecks._records import Observed, Verdict
from fairchecks._stats.estimates import UNBOUNDED
from fairchecks._stats.inference import excess_and_variance, fisher_exact, standardized, two_sided
from fairchecks._util.arrays import Floats, Indices, divide_or_zero, has_any

MOST_COMPARISONS = 20
_MOST_SUBGROUPS = 5
_MOST_TESTS = 1000
# The tail probability at which clusters give their effective size, for a two-sided test.
_TEST_TAIL = 0.025


class Pair(NamedTuple):
    """One row of a table of comparisons.

    Attributes:
        table: The table.
        row: The row's position.
        is_real: Whether there is any gap at all, beyond what chance gives among all comparisons.
        z: For two rates, the size of the gap in standard deviations.
    """

    table: Comparisons
    row: int
    is_real: bool
    z: float | None

    @property
    def high(self) -> int:
        """The side that may not lie too far above the other."""
        return int(self.table.high[self.row])

    @property
    def low(self) -> int:
        """That other side."""
        return int(self.table.low[self.row])

    @property
    def gap(self) -> float:
        """The observed gap, on the limit's scale."""
        return float(self.table.gap[self.row])

    @property
    def is_outside(self) -> bool:
        """Whether the observed gap breaks the limit."""
        return bool(self.table.is_outside[self.row])

    @property
    def is_proved(self) -> bool:
        """Whether its confidence bound breaks the limit too."""
        return bool(self.table.lower[self.row] > self.table.limit.threshold)

    @property
    def verdict(self) -> Verdict:
        """Its own verdict, by the evidence that the check asks for."""
        if self.table.fails[self.row]:
            return "fail"
        return "inconclusive" if self.table.is_unsettled[self.row] else "pass"

    @property
    def observed(self) -> Observed:
        """Its gap and bounds, as users see them."""
        table, row = self.table, self.row
        return table.shown(table.snapped_gap[row], table.lower[row], table.upper[row])

    @property
    def harmed(self) -> int | None:
        """The side that is worse off, if that is known."""
        return {"low": self.low, "high": self.high, None: None}[self.table.harmed_end]

    @property
    def harms_a_group(self) -> bool:
        """Whether it is known to be a group that is worse off, and not a pool such as the rest."""
        return self.harmed is not None and bool(self.table.group_of[self.harmed] >= 0)

    @property
    def ends(self) -> list[int]:
        """Its two sides: first the one that is worse off, or else the low one."""
        return [self.high, self.low] if self.harmed == self.high else [self.low, self.high]

    def groups_of(self, sides: Iterable[int]) -> list[int]:
        """Return the distinct groups among some of its sides. A pool is none."""
        groups = dict.fromkeys(int(self.table.group_of[side]) for side in sides)
        return [group for group in groups if group >= 0]

    @property
    def strength(self) -> tuple[bool, bool, bool, float, float]:
        """What it is ranked by."""
        is_real = self.is_outside and self.is_real
        is_harm = is_real and self.harms_a_group and self.verdict == "fail"
        sureness = float(self.table.sureness[self.row])
        return self.is_outside, is_real, is_harm, sureness, round(self.gap, 12)


def strongest(tables: Iterable[Comparisons]) -> list[Pair]:
    """Rank the comparisons of some tables by how surely they break the limit."""
    pairs = (pair for table in tables for pair in _ranked(table, _candidates(table)))
    return sorted(pairs, key=lambda pair: pair.strength, reverse=True)


def worst_row(tables: Iterable[Comparisons], column: str) -> tuple[Comparisons, int] | None:
    """Find the row with the largest `gap` or `upper` bound, if any is defined."""
    rows = [
        (table, int(np.nanargmax(values)))
        for table in tables
        if has_any(~np.isnan(values := getattr(table, column)))
    ]
    return max(rows, key=lambda place: getattr(place[0], column)[place[1]], default=None)


def pair_at(table: Comparisons, row: int) -> Pair:
    """Return one row."""
    return _ranked(table, np.array([row]))[0]


def failing_groups(table: Comparisons) -> list[int]:
    """Return the groups that a table marks as failing, the one with the widest gap first."""
    failing = np.flatnonzero(table.marked_groups(table.fails))
    groups = table.owner
    if harms_groups(table):
        groups = table.group_of[table.low if table.harmed_end == "low" else table.high]
    widest = np.full(len(table.groups), -np.inf)
    np.fmax.at(widest, groups[groups >= 0], table.gap[groups >= 0])
    return failing[np.argsort(-widest[failing], kind="stable")].tolist()  # type: ignore[no-any-return]


def harms_groups(table: Comparisons) -> bool:
    """Whether a table's failures are known to harm some group, and not only a pool."""
    harmed = (table.low if table.harmed_end == "low" else table.high)[table.fails]
    return table.harmed_end is not None and has_any(table.group_of[harmed] >= 0)


def _candidates(table: Comparisons) -> Indices:
    """A pair is in the table both ways round, and only one of those is its gap."""
    gap, limit = table.gap, table.limit
    no_gap = -np.inf if limit.is_level or table.rule.listed_groups else limit.no_gap
    is_kept = gap >= min(no_gap, np.fmax.reduce(gap, initial=-np.inf))
    if not table.is_all_pairs:
        return is_kept.nonzero()[0]
    rows = (is_kept & ((gap > no_gap) | (table.high < table.low))).nonzero()[0]
    if len(table.groups) <= EVERY_PAIR_UP_TO:
        return rows
    widest, surest = (
        rows[np.argsort(-merit[rows], kind="stable")[:MOST_COMPARISONS]]
        for merit in (gap, table.sureness)
    )
    return np.union1d(widest, surest)


def _ranked(table: Comparisons, rows: Indices) -> list[Pair]:
    """Return the strongest of some rows, the strongest first."""
    if not len(rows):
        return []
    high, low, is_outside = table.high[rows], table.low[rows], table.is_outside[rows]
    is_real, z = table.lower[rows] > table.limit.no_gap, np.full(len(rows), None)
    if _is_testable(table):
        z, tail = _Tests(table).beyond_chance(high, low)
        is_real |= tail < table.failure_tail * table.looks
    # Of mirror images, the one whose own group is harmed comes first, or else the one below.
    is_own = np.zeros(len(table.sides), np.bool_)
    is_own[table.judged] = True
    least_telling_first = [
        *([low, high] if table.is_all_pairs else []),
        is_own[high if table.harmed_end == "high" else low],
        table.gap[rows].round(12),
        table.sureness[rows],
        is_outside & is_real,
        is_outside,
    ]
    order = np.lexsort(least_telling_first)[::-1][:MOST_COMPARISONS]
    columns = rows[order].tolist(), is_real[order].tolist(), z[order].tolist()
    return [Pair(table, *values) for values in zip(*columns, strict=True)]


def worst_subgroups(outcome: Outcome) -> list[Pair]:
    """In a search that fails, find the worst few subgroups, without their near twins.

    It takes the subgroup with the worst bound, sets its people aside, and sees what still fails.
    """
    people, whole = outcome.worst.people, outcome.worst.comparisons
    if not (isinstance(people.overlap, Subgroups) and outcome.worst.verdict == "fail"):
        return []
    pairs: list[Pair] = []
    remaining, cells = whole, people.members.cells
    while pair := _worst_subgroup(whole, remaining):
        pairs.append(pair)
        if len(pairs) == _MOST_SUBGROUPS:
            break
        cells = cells[~people.overlap.holds(pair.table.owner[pair.row], cells)]
        others = replace(people, members=Members.pooled(cells))
        remaining = measure(outcome.rule, others, len(outcome.segments))
    return pairs


def _worst_subgroup(whole: Sequence[Comparisons], remaining: Sequence[Comparisons]) -> Pair | None:
    """Of mirror images, such as two sexes, take the harmed one, or else the lower."""
    candidates = []
    for table, now in zip(whole, remaining, strict=True):
        harmed = now.high if now.harmed_end == "high" else now.low
        for row in np.flatnonzero(now.fails & np.isin(now.high, table.high[table.fails])).tolist():
            subgroup = now.owner[row]
            merit = round(now.lower[row], 9), subgroup == harmed[row], -len(now.groups[subgroup])
            candidates.append((merit, table, now.high[row]))
    if not candidates:
        return None
    _, table, high = max(candidates, key=lambda candidate: candidate[0])
    return pair_at(table, int(np.flatnonzero(table.high == high)[0]))


def _is_testable(table: Comparisons) -> bool:
    """Whether the gaps are between two rates."""
    return table.metric.is_count and not (table.limit.is_level or table.metric.counterpart)


class _Tests:
    """Tests for any gap between groups. The pools' positions come after the groups'."""

    def __init__(self, table: Comparisons) -> None:
        self._table = table
        one_stratum = table.sides, np.arange(len(table.sides))[np.newaxis]
        self._sides, self._places = sides, _ = table.by_stratum or one_stratum
        figures = np.array([sides.shares[0], sides.trials(_TEST_TAIL), sides.people])
        is_defined = sides.total_weight > 0
        self._shares, self._trials, self._people = np.where(is_defined, np.nan_to_num(figures), 0.0)

    def counts(self, one: Indices, other: Indices, *, is_effective: bool = True) -> Floats:
        """Return the successes and the size of one side and of the other, by stratum and pair."""
        sides, first, second = self._sides, self._places[:, one], self._places[:, other]
        size = self._trials if is_effective else self._people
        size_1, size_2 = size[first], size[second]
        successes_1, successes_2 = self._shares[first] * size_1, self._shares[second] * size_2
        if self._table.rule.compare == "overall":  # a group is tested against the others
            size_2 = np.maximum(size_2 - size_1, 0)
            rest = (sums[second] - sums[first] for sums in (sides.total, sides.total_weight))
            successes_2 = divide_or_zero(*rest).clip(0, 1) * size_2
        counts = np.array([successes_1, size_1, successes_2, size_2])
        if is_effective and (correlations := sides.correlations(_TEST_TAIL)):
            correlation = correlations.between(first.ravel(), second.ravel()).reshape(first.shape)
            counts /= 1 - np.minimum(correlation, 0)  # opposed groups vary more than others
        return counts

    def excess(self, counts: Floats) -> tuple[Floats, Floats]:
        """Return the first sides' excess of successes and its variance, over all strata."""
        excess, variance = excess_and_variance(*counts)
        if self._table.by_stratum:  # Mantel and Haenszel's variance is the hypergeometric one
            size = counts[1] + counts[3]
            variance = variance * np.where(size >= 2, size / np.maximum(size - 1, 1), 2)
        return excess.sum(axis=0), variance.sum(axis=0)

    def beyond_chance(self, high: Indices, low: Indices) -> tuple[Floats, Floats]:
        """Return the z of some comparisons, and half the p-value with continuity corrected."""
        one, other = self._table.group_of[high], self._table.group_of[low]
        is_against_pool, one = (one < 0) | (other < 0), np.where(one < 0, other, one)
        other = np.where(is_against_pool, one + len(self._table.groups), other)
        excess = self.excess(self.counts(one, other))
        return abs(standardized(*excess)), two_sided(standardized(*excess, 0.5)) / 2


def has_tests(tables: Iterable[Comparisons]) -> bool:
    """Whether the table of significance has any row."""
    return any(len(_groups_to_test(table)[0]) for table in tables)


def significance_table(tables: Iterable[Comparisons]) -> list[dict[str, Any]]:
    """Test each group against the reference, the rest, or else the group that is best served."""
    rows: list[dict[str, Any]] = []
    # Fisher's test takes the place of the normal one, in one call for speed.
    exact_rows, exact_counts = [], []
    for table in tables:
        tested, other = _groups_to_test(table)
        if not len(tested):
            continue
        shortfall = np.full(len(tested), None)
        if _is_testable(table):
            tests = _Tests(table)
            counts = tests.counts(tested, other)
            z = standardized(*tests.excess(counts))
            p_value = two_sided(z)
            shortfall = 0 - tests.excess(tests.counts(tested, other, is_effective=False))[0]
        else:
            z, p_value = _welch_test(table, tested, other)
        # Of very many groups, only those with the largest z are kept, so that no gate is slowed.
        kept = np.sort(np.argsort(-abs(z))[:_MOST_TESTS])
        kept = kept[np.isfinite(z[kept])]
        against = table.rows[other[0]].group if other[0] < len(table.rows) else None
        segment = {"segment": table.segment} if table.rule.per else {}
        columns = (column[kept].tolist() for column in (tested, z, p_value, shortfall))
        of_table = [
            {**segment, "group": table.rows[group].group, "against": against, **table.labels}
            | dict(zip(("z", "p_value", "shortfall"), figures, strict=True))
            for group, *figures in zip(*columns, strict=True)
        ]
        rows += of_table
        if _is_testable(table) and not table.rule.within:
            exact_rows += of_table
            exact_counts.append(counts[:, 0, kept])
    if exact_counts:
        p_values = fisher_exact(*np.hstack(exact_counts)).tolist()
        for row, exact in zip(exact_rows, p_values, strict=True):
            row["p_value"] = exact
    return rows


def _is_of_means(table: Comparisons) -> bool:
    """Whether the gaps are between the means of two separate sets of people."""
    is_apart = not (table.limit.is_level or table.metric.counterpart or table.rule.has_overlap)
    return is_apart and table.sides.distribution.is_mean


@np.errstate(invalid="ignore", divide="ignore", over="ignore")  # one person has no variance
def _welch_test(table: Comparisons, tested: Indices, other: Indices) -> tuple[Floats, Floats]:
    """Return Welch's t for some gaps in means, and its two-sided p-value. Either may be NaN."""
    from scipy.special import stdtr  # SciPy is slow to import

    sides, is_compared = table.sides, np.ones(len(tested), np.bool_)
    if table.by_stratum:  # each comparison has two sides of its own
        is_wanted = table.group_of[table.other] == (-1 if table.rule.pool else other[0])
        row_of = np.full(len(table.groups), -1)
        row_of[table.group_of[table.judged[is_wanted]]] = np.flatnonzero(is_wanted)
        rows = row_of[tested]
        tested, other, is_compared = table.judged[rows], table.other[rows], rows >= 0
    error = sides.distribution.standard_error(sides)
    error = np.where((error < UNBOUNDED / 10) & (sides.people > 1), error, np.nan)
    size = sides.clusters.count() if sides.clusters else sides.effective_size
    errors, sizes = np.array([error[tested], error[other]]), np.array([size[tested], size[other]])
    correlations = sides.correlations(_TEST_TAIL)
    if table.rule.compare == "overall" and not correlations:  # take the group out of everyone
        share = divide_or_zero(sides.people[tested], sides.people[other])
        if not table.by_stratum:
            share = divide_or_zero(sides.total_weight[tested], sides.total_weight[other])
        errors = np.array(
            [(1 - share) * errors[0], np.sqrt(errors[1] ** 2 - (share * errors[0]) ** 2)]
        )
        sizes[1] -= sizes[0]
    joint = combined(errors[0], errors[1], correlations and correlations.between(tested, other))
    freedom = (errors**2).sum(axis=0) ** 2 / (errors**4 / (sizes - 1)).sum(axis=0)
    t = (sides.value[tested] - sides.value[other]) / joint
    t = np.where(is_compared & (freedom > 0), t, np.nan)
    return t, 2 * stdtr(freedom, -abs(t))


def _groups_to_test(table: Comparisons) -> tuple[Indices, Indices]:
    """Return the groups to test, and the side that each is tested against."""
    rule, tested = table.rule, np.flatnonzero(table.by_group.total_weight > 0)
    # Among the many subgroups of a search, a p-value of its own would mislead.
    if rule.subgroups or not ((_is_testable(table) or _is_of_means(table)) and len(table.gap)):
        return tested[:0], tested[:0]
    if rule.pool:
        return tested, tested + len(table.groups)
    other, is_high = table.group_of[table.other[0]], table.harmed_end == "high"
    if not rule.reference and (is_high or rule.within):
        differences = np.array([row.difference for row in table.rows], dtype=np.float64)
        merit = np.nan_to_num(-differences if is_high else differences, nan=-np.inf)
        other = np.lexsort([table.by_group.people, merit])[-1]
    tested = tested[tested != other]
    return tested, np.full_like(tested, other)


POWER = 0.8
_TRIALS = 512
# Caps on the two errors and the margin of a comparison. An endless margin outweighs any noise.
_LARGEST = np.array([[1e12], [1e12], [1e15]])
# The search is nearly linear, so once its slope is known, it need not try a last step that is near.
_MOST_GROWTH, _TRIES, _CLOSE, _NEAR = 1e6, 20, 0.03, 0.4
# From a guess at the growth, to the root of the growth that each trial needs.
Trials = Callable[[float], Floats]


@dataclass(frozen=True)
class Outlook:
    """What more rows would do for a check.

    Attributes:
        outcome: What was found with the rows that there are.
        power: The chance with which the verdict should come.
    """

    outcome: Outcome
    power: float = POWER

    @property
    def _tables(self) -> list[Comparisons]:
        return self.outcome.comparisons if self.outcome.rule.limit.is_set else []

    @property
    def _changes(self) -> list[Change]:
        return self.outcome.baseline.changes if self.outcome.baseline else []

    @cached_property
    def verdict(self) -> Verdict:
        """The verdict that enough rows would give, if the observed figures are the true ones."""
        allowed = self.outcome.rule.max_worsening or 0
        is_worse = any(change.growth > allowed for change in self._changes)
        return (
            "fail"
            if is_worse or any(has_any(table.is_outside) for table in self._tables)
            else "pass"
        )

    @cached_property
    def growth(self) -> float | None:
        """How many times the rows that verdict takes, or None if no number is likely to do."""
        return _solve(self._trials(to_pass=self.verdict == "pass", is_even=False), self.power)

    @property
    def can_be_even(self) -> bool:
        """Whether it has a best case: groups that are alike, and nothing worse than before."""
        rule = self.outcome.rule
        return not self._tables or not (rule.limit.is_level or rule.metric.counterpart)

    @property
    def is_uneven(self) -> bool:
        """Whether the table rules that case out."""
        has_gap = any(has_any(table.lower > table.limit.no_gap) for table in self._tables)
        return has_gap or any(change.lower > 0 for change in self._changes)

    @cached_property
    def growth_if_even(self) -> float | None:
        """How many times the rows a pass takes in that case."""
        return _solve(self._trials_if_even, self.power) if self.can_be_even else None

    def chance_if_even(self, growth: float) -> float:
        """Return the chance of a pass in that case."""
        return float((self._trials_if_even(growth) <= math.sqrt(growth)).mean())

    @cached_property
    def _trials_if_even(self) -> Trials:
        return lru_cache(self._trials(to_pass=True, is_even=True))

    def _trials(self, *, to_pass: bool, is_even: bool) -> Trials:
        parts: list[Trials] = [
            _GapTrials(table, to_pass=to_pass, is_even=is_even)
            for table in self._tables
            if to_pass or has_any(table.is_outside)
        ]
        if self._changes:
            parts.append(partial(_change_trials, self.outcome, self._changes, to_pass, is_even))
        combine = np.maximum if to_pass else np.minimum

        def trials(growth: float) -> Floats:
            needed = np.full(_TRIALS, -np.inf if to_pass else np.inf)
            for shift, part in enumerate(parts):  # shifted, so that each has noise of its own
                trial_order = np.arange(shift, shift + _TRIALS)
                needed = combine(needed, part(growth).take(trial_order, mode="wrap"))
            return needed

        return trials


@lru_cache(8)
def _normal(rows: int, seed: int = 0) -> Floats:
    """Return seeded normal draws, with a column for each trial."""
    from scipy.special import ndtri  # SciPy is slow to import

    # The worst of many comparisons varies little, so it takes few trials.
    trials, rng = min(max(_TRIALS**2 // max(rows, 1), 32), _TRIALS), np.random.default_rng(seed)
    slices = rng.permuted(np.tile(np.arange(trials), (rows, 1)), axis=1)
    return np.ascontiguousarray(ndtri((slices + rng.random(slices.shape)) / trials), np.float64)


class _GapTrials:
    """The trials of one table of comparisons. With `is_even`, all its sides are alike."""

    def __init__(self, table: Comparisons, *, to_pass: bool, is_even: bool) -> None:
        defined = np.flatnonzero(~np.isnan(table.sides.value))
        sides = table.sides.take(defined)
        if is_even:
            pooled = sides.total.sum() / sides.total_weight.sum()
            sides = replace(sides, total=pooled * sides.total_weight, exact=False)
        self._table, self._sides, self._to_pass = table, sides, to_pass
        self._tail = table.pass_tail if to_pass else table.failure_tail
        # Of many groups, the noise of each trial decides which pair is the worst.
        is_many = table.is_all_pairs and len(sides) > EVERY_PAIR_UP_TO
        self._pairs = None if is_many else defined.searchsorted([table.high, table.low])
        draws = _normal(len(sides))
        if correlations := sides.correlations(self._tail):
            loadings = correlations.loadings
            unshared = np.sqrt(np.maximum(1 - (loadings**2).sum(axis=1), 0))
            shared_draws = _normal(loadings.shape[1], 1)[:, : draws.shape[1]]
            draws = unshared[:, np.newaxis] * draws + loadings @ shared_draws
        self._draws = draws.astype(np.float32)  # which halves the time
        self._error = np.fmin(sides.distribution.standard_error(sides), UNBOUNDED)
        self._value = sides.distribution.expected(sides, math.inf)

    def __call__(self, growth: float) -> Floats:
        sides, value, root = self._sides, self._value, math.sqrt(growth)
        high_factor, low_factor, constant = self._table.limit.linear_form
        _, down, up = self._table.margins(sides, self._tail, growth)
        high_margin, low_margin, sign = (up, down, 1) if self._to_pass else (down, up, -1)
        if self._pairs is None:
            drawn = value + self._draws.T * (self._error / root)
            high, low = _deciding_pairs(value, drawn, sign * high_margin, sign * low_margin)
        else:
            high, low = self._pairs
        room = -sign * (high_factor * value[high] - low_factor * value[low] - constant)
        if self._to_pass and has_any(room <= 1e-12):
            return np.array([np.inf])
        high, low, room = high[room > 0], low[room > 0], room[room > 0]

        correlation = self._table.correlation(sides, self._tail, high, low, growth)
        margin = combined(
            high_factor * high_margin[high], low_factor * low_margin[low], correlation
        )
        bias = (sides.distribution.expected(sides, growth) - value)[high]
        terms = [
            high_factor * self._error[high],
            low_factor * self._error[low],
            root * (margin + sign * bias),
        ]
        scaled = np.fmin(np.array(terms) / room, _LARGEST).astype(np.float32)
        high_error, low_error, margin = scaled[..., np.newaxis]
        # In place, since these arrays have a row for each pair and a column for each trial.
        needs, low_noise = self._draws[high], self._draws[low]
        needs *= high_error
        low_noise *= low_error
        needs -= low_noise
        needs += margin
        return _worst(needs, self._to_pass)


def _deciding_pairs(
    value: Floats, drawn: Floats, above: Floats, below: Floats
) -> tuple[Indices, Indices]:
    """Of many groups, choose the widest pair and the pair that decides each trial."""
    # MOVER gives each of two equal margins 0.71 of its length.
    high, low = (drawn + 0.71 * above).argmax(axis=1), (drawn - 0.71 * below).argmin(axis=1)
    high, low = np.append(high, value.argmax()), np.append(low, value.argmin())
    return high, np.where(high == low, (low + 1) % len(value), low)


def _worst(needs: NDArray[Any], to_pass: bool) -> Floats:
    """A pass takes every comparison, and a failure any one."""
    return needs.max(axis=0, initial=0) if to_pass else needs.min(axis=0, initial=np.inf)  # type: ignore[no-any-return]


def _change_trials(
    outcome: Outcome, changes: Sequence[Change], to_pass: bool, is_even: bool, growth: float
) -> Floats:
    """An earlier report's part in a margin stays, however many rows there are today."""
    from scipy.special import ndtri  # SciPy is slow to import

    table, allowed = outcome.worst.comparisons[0], outcome.rule.max_worsening or 0
    worsening, width, of_report, imaginary = np.array(
        [
            (change.growth, change.upper - change.lower, *change.variance_shares)
            for change in changes
        ]
    ).T
    quantiles = -ndtri([table.failure_tail, table.pass_tail])
    error = np.fmin(width, UNBOUNDED) / quantiles.sum()
    room = allowed - (np.minimum(worsening, 0) if is_even else worsening)
    room = room if to_pass else -room
    if to_pass and has_any(room <= 1e-12):
        return np.array([np.inf])
    error, of_report, imaginary, room = (a[room > 0] for a in (error, of_report, imaginary, room))
    of_today = 1 - of_report - imaginary
    margin = quantiles[int(to_pass)] * np.sqrt(of_today + of_report * growth + imaginary / growth)
    needs = _normal(len(room)).T * np.sqrt(of_today) + margin
    return _worst((needs * error / room).T, to_pass)


def _solve(trials: Trials, power: float) -> float | None:
    """Find the growth that the trials ask for when it is their guess, by secants on a log scale."""
    low, high = -math.log(_MOST_GROWTH), math.log(_MOST_GROWTH)
    guess, slope, before = 0.0, -1.0, None
    for _ in range(_TRIES):
        outcomes = trials(math.exp(guess))
        rank = min(int(power * len(outcomes)), len(outcomes) - 1)
        if not (root := float(np.partition(outcomes, rank)[rank])) < math.inf:
            return None
        excess = 2 * math.log(max(root, 1e-9)) - guess
        low, high = (guess, high) if excess > 0 else (low, guess)
        if before:
            slope = min((excess - before[1]) / (guess - before[0]), -1e-3)
        step = -excess / slope
        if abs(step) < (_NEAR if before and slope < -0.5 else _CLOSE):
            return math.exp(guess + step)
        before = guess, excess
        if high - low < _CLOSE:
            break
        guess = guess + step if low < guess + step < high else (low + high) / 2
    return math.exp(high) if high < math.log(_MOST_GROWTH) else None

"""The widest gap in selection rate at any cutoff, which is the Kolmogorov-Smirnov distance."""

from __future__ import annotations

import math
from dataclasses import replace
from functools import cached_property
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from fairchecks._metrics.base import (
    AtCutoffs,
    CutoffMetric,
    Description,
    Histograms,
    extremes_by,
    histograms_of,
)
from fairchecks._notes import About, Note
from fairchecks._people import People
from fairchecks._stats.design import effective_size
from fairchecks._stats.estimates import Distribution, Estimates, Margins
from fairchecks._util.arrays import Flags, Floats, Indices, divide, sum_by


class _SelectionRateAtCutoff(CutoffMetric):
    name = "selection_rate_at_cutoff"
    description = Description(
        "selection rate",
        "The share of people whose score reaches the cutoff at which groups differ most.",
    )
    reads = ("score",)
    method = "Dvoretzky-Kiefer-Wolfowitz bands"
    options = ("max_difference", "reference", "direction", "favorable", "compare", "weight")
    # A report's rates are of one cutoff, so they cannot tell each pair's earlier gap.
    refuses = ("max_worsening",)
    limit_option = "max_difference"
    rises_with = "positive"
    is_mean = True

    def value(self, histograms: Histograms, people: People) -> Estimates:
        """Until a cutoff is chosen, everyone is selected."""
        weight, squared_weight = histograms.totals.successes, histograms.totals.success_squares
        size, no_error = effective_size(weight, squared_weight), np.zeros(len(weight))
        is_exact = not people.table.is_weighted
        return Estimates(
            _AT_ANY_CUTOFF, weight, weight, histograms.totals.people, size, no_error, is_exact
        )

    def at_worst_cutoffs(
        self, people: People, everyone: Estimates, judged: Indices, other: Indices, is_below: Flags
    ) -> AtCutoffs:
        curves = _Curves(people)
        worst = np.zeros((len(_Worst._fields), len(judged)))
        # All groups are set against one group, or against their pools, in one step.
        against = np.minimum(other, len(people.groups))
        order = np.lexsort([is_below, against])
        starts = np.flatnonzero(np.diff((2 * against + is_below)[order])) + 1
        for rows in np.split(order, starts):
            of_groups = curves.worst(int(against[rows[0]]), is_below=bool(is_below[rows[0]]))
            worst[:, rows] = np.array(of_groups)[:, judged[rows]]
        edge, selected, other_selected, gap, hidden = worst
        edges, edge_of_pair = np.unique(edge.astype(np.intp), return_inverse=True)
        cutoffs = np.array([curves.cutoff(edge) for edge in edges.tolist()])[edge_of_pair]

        # Binning can only hide a gap, by which the high side would rise or the low side fall.
        is_high = np.concatenate([~is_below, is_below])
        hidden = np.tile(hidden, 2)
        sides = everyone.take(np.concatenate([judged, other]))
        sides = replace(
            sides,
            total=np.concatenate([selected, other_selected]).clip(0, sides.total_weight),
            error=hidden * is_high,
            distances=np.column_stack([hidden * ~is_high, hidden * is_high]),
        )
        by_group = everyone.take(np.arange(len(people.groups)))
        at_widest = curves.selected(int(edge[gap.argmax()])).clip(0, by_group.total_weight)
        return AtCutoffs(replace(by_group, total=at_widest), sides, np.tile(cutoffs, 2))

    def imprecision(self, estimates: Estimates) -> Note | None:
        worst = float(estimates.error.max(initial=0))
        return Note(About.BINNED_FIGURE, metric="widest gap", error=worst) if worst else None


class _Worst(NamedTuple):
    """Each group's widest gap in one direction.

    Attributes:
        edge: The first bin that its cutoff selects.
        selected: The weight of the group's people who are selected there.
        other_selected: The same of those whom it is compared with.
        gap: The difference of the two rates.
        hidden: How much wider the gap could be at a cutoff inside a bin.
    """

    edge: Floats
    selected: Floats
    other_selected: Floats
    gap: Floats
    hidden: Floats


class _Curves:
    """Each group's selection rate, as the cutoff moves through the bins."""

    def __init__(self, people: People) -> None:
        self._pool, self._groups = people.pool, len(people.groups)
        everyone = np.ones(len(people.members.cells), np.bool_)
        self._bins = bins = next(histograms_of(people, everyone))
        self._size = int(bins.place.max()) + 1
        self._at_least = bins.at_least(bins.positives)
        self._starts = np.flatnonzero(np.diff(bins.side, prepend=-1))

    def selected(self, edge: int) -> Floats:
        """Return the weight that each group has in some bin and above."""
        return self._bins.total(self._bins.positives * (self._bins.place >= edge))

    def cutoff(self, edge: int) -> float:
        """Return a round number that selects some bin and those above."""
        least, most = self._all_extremes
        if edge == 0:
            return _roundest(least[0] - max(abs(least[0]), 1), least[0])
        below = most[edge - 1]
        return _roundest(below, least[edge] if edge < self._size else below + max(abs(below), 1))

    def worst(self, other: int, *, is_below: bool) -> _Worst:
        """Set every group against one, or against its pool if `other` lies beyond the groups.

        A group lies furthest below at a cutoff just over one of its scores, and furthest above at
        one of them. So only its own bins need trying.
        """
        bins, place = self._bins, self._bins.place
        is_pool = other == self._groups
        slots = slice(None) if is_pool else slice(*bins.side.searchsorted([other, other + 1]))
        weights = sum_by(place[slots], bins.positives[slots], self._size + 1)
        of_other = np.cumsum(weights[::-1])[::-1]
        # Each has a row for a cutoff just under a bin, and a row for one just over it.
        own = np.array([self._at_least, self._at_least - bins.positives])
        others = np.array([of_other[place], of_other[place + 1]])
        total, other_total = bins.totals.successes[bins.side], of_other[:1]
        if is_pool and self._pool == "rest":
            others, other_total = others - own, other_total - total
        rates, other_rates = divide(own, total), divide(others, other_total)
        high, low = (other_rates, rates) if is_below else (rates, other_rates)
        end = int(is_below)
        gap = np.nan_to_num(high[end] - low[end], nan=-1.0)

        least, most = self._all_extremes if is_pool else self._extremes(slots)
        is_unordered = most[place] > bins.least if is_below else bins.most > least[place]
        widest, possible = (
            np.fmax.reduceat(gaps, self._starts)
            for gaps in (gap, np.where(is_unordered, high[0] - low[1], gap))
        )
        worst = np.zeros((len(_Worst._fields), self._groups))
        groups = bins.side[self._starts]
        worst[3, groups], worst[4, groups] = widest, np.fmax(possible - widest, 0)
        ties = np.flatnonzero(gap == worst[3, bins.side])
        slot = ties[bins.side[ties].searchsorted(groups)]
        worst[:3, groups] = place[slot] + end, own[end, slot], others[end, slot]
        return _Worst(*worst)

    @cached_property
    def _all_extremes(self) -> tuple[Floats, Floats]:
        return self._extremes(slice(None))

    def _extremes(self, slots: slice) -> tuple[Floats, Floats]:
        bins = self._bins
        return extremes_by(bins.place[slots], self._size, bins.least[slots], bins.most[slots])


def _roundest(under: float, most: float) -> float:
    """Return the number of the fewest digits that is above one number, and at most another."""
    for digits in range(1, 16):
        for candidate in (
            0.0,
            float(f"{(under + most) / 2:.{digits}g}"),
            float(f"{most:.{digits}g}"),
        ):
            if under < candidate <= most:
                return candidate
    return float(most)


class _AtAnyCutoff(Distribution):
    """By the Dvoretzky-Kiefer-Wolfowitz inequality, these margins hold at every cutoff at once.

    They are not cut off at 0 and 1, since the true gap may be widest at another cutoff.
    """

    def standard_error(self, estimates: Estimates) -> Floats:
        return _band(estimates.effective_size, NormalDist().cdf(-1))

    def margins(self, estimates: Estimates, tail: float, growth: float) -> Margins:
        band = _band(estimates.effective_size * growth, tail)
        down, up = (0, 0) if estimates.distances is None else estimates.distances.T
        return Margins(estimates.value, band + down, band + up)


def _band(size: Floats, tail: float) -> Floats:
    return np.sqrt(divide(np.full(1, -math.log(tail) / 2), size))


_AT_ANY_CUTOFF = _AtAnyCutoff()
METRICS = (_SelectionRateAtCutoff(),)

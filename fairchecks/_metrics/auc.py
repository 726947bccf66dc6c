"""The area under the ROC curve, from histograms of the score."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal

import numpy as np

from fairchecks._metrics.base import Description, Metric, Statistics
from fairchecks._metrics.sample import Columns, Members, Sample
from fairchecks._notes import About, Note
from fairchecks._stats.estimates import BINOMIAL, Estimates
from fairchecks._stats.tests import is_far_under
from fairchecks._tally.group_by import Key
from fairchecks._util.arrays import Flags, Floats, Indices, distinct, divide

if TYPE_CHECKING:
    from fairchecks._tally.arrays import Cells

Name = Literal["auc"]

_LARGE_ALLOWANCE, _INVERTED = 0.001, 0.4


class _Auc(Metric):
    name = "auc"
    description = Description(
        "AUC",
        "How well the score ranks people: 0.5 is chance, and 1 is perfect.",
        question="Does the score rank people equally well in each group?",
        other_names=("roc_auc",),
        among="pairs of labels",
    )
    reads = ("label", "score")
    rises_with = "quality"
    size_per_rare_label = 1

    def statistics(self, columns: Columns) -> Statistics:
        return Statistics(keys=(Key(columns.score, "rank"),))

    def estimate(self, sample: Sample) -> Estimates:
        positive = sample.is_positive("label")
        ordered, unknown = _pairs(sample, positive)
        sums = sample.sides(sample.share_sums(positive, ~positive))
        yes, no, yes_squares, no_squares, people = sums.T
        pairs, size_of = yes * no, sample.design.effective_size
        # The variance of an AUC is at most that of a share in the smaller of its two classes.
        size = np.minimum(size_of(yes, yes_squares), size_of(no, no_squares))
        weight = np.where(pairs > 0, yes + no, 0.0)
        area = np.nan_to_num(np.clip(divide(ordered, pairs), 0, 1))
        error = np.where(pairs > 0, divide(unknown, 2 * pairs), 0.0)
        return Estimates(BINOMIAL, area * weight, weight, people, size, error)

    def imprecision(self, estimates: Estimates) -> Note | None:
        worst = float(estimates.error.max(initial=0))
        return Note(About.SHARED_BINS, error=worst) if worst > _LARGE_ALLOWANCE else None

    def inversion(self, everyone: Sample, tail: float | None) -> Note | None:
        found, columns = self.estimate(everyone), everyone.columns
        area, size = float(found.value[0]), float(found.effective_size[0])
        if area < _INVERTED and is_far_under(area, 0.5, 0.25 / size, tail):
            return Note(About.INVERTED_SCORE, score=columns.score, label=columns.label, auc=area)
        return None

    def is_flat(self, sample: Sample) -> bool:
        least, most = sample.cells.extremes(Key(sample.columns.score, "rank"))
        return bool(least[sample.members.cells].min() == most[sample.members.cells].max())


def _pairs(sample: Sample, positive: Flags) -> tuple[Floats, Floats]:
    """Weigh each side's pairs of a positive and a negative: those in order, and those unknown.

    A pair in one bin counts half. Its order is unknown if the bin holds different scores.
    """
    cells, members, key = sample.cells, sample.members, Key(sample.columns.score, "rank")
    at = members.cells
    bins, bin_of = distinct(cells.shared(_bin_places, key)[at])
    slots, slot_of = distinct(members.group * len(bins) + bin_of)
    group, bin_ = np.divmod(slots, max(len(bins), 1))
    by_slot = Members(np.arange(len(slots)), group, members.groups)
    yes, no = (
        np.bincount(slot_of, cells.weight[at] * side, len(slots)) for side in (positive, ~positive)
    )
    least, most = (extreme[at] for extreme in cells.extremes(key))
    before = np.cumsum(no) - no
    beaten = before - before[np.searchsorted(group, group)] + no / 2
    ordered = by_slot.total(yes * beaten)
    unknown = by_slot.total(yes * no * _is_mixed(slot_of, len(slots), least, most))
    if not sample.pool:
        return ordered, unknown
    # All pairs, less those with a member of the group on either side.
    all_yes, all_no = (np.bincount(bin_, side, len(bins)) for side in (yes, no))
    all_beaten = np.cumsum(all_no) - all_no / 2
    all_beating = np.cumsum(all_yes[::-1])[::-1] - all_yes / 2
    shared = by_slot.total(yes * all_beaten[bin_] + no * all_beating[bin_])
    mixed = _is_mixed(bin_of, len(bins), least, most)
    if sample.pool == "overall":
        wholes = all_yes @ all_beaten, (all_yes * all_no) @ mixed
        ordered, unknown = (
            np.append(own, [whole] * len(own))
            for own, whole in zip((ordered, unknown), wholes, strict=True)
        )
        return ordered, unknown
    tied = by_slot.total((yes * all_no[bin_] + no * all_yes[bin_] - yes * no) * mixed[bin_])
    return (
        np.concatenate([ordered, all_yes @ all_beaten - shared + ordered]),
        np.concatenate([unknown, np.fmax((all_yes * all_no) @ mixed - tied, 0)]),
    )


def _bin_places(cells: Cells, key: Key) -> Indices:
    """Return the place of each cell's bin among all bins, in the order of their scores."""
    texts, codes = cells[key]
    return np.argsort(np.argsort(np.array(texts, dtype=np.float64)))[codes]


def _is_mixed(slot_of: Indices, slots: int, least: Floats, most: Floats) -> Flags:
    """Whether a bin holds different scores, whose order is then lost."""
    low, high = np.full(slots, np.inf), np.full(slots, -np.inf)
    np.minimum.at(low, slot_of, least)
    np.maximum.at(high, slot_of, most)
    return low < high


METRICS = (_Auc(),)

"""The area under the ROC curve, from histograms of the score."""

from __future__ import annotations

import numpy as np

from fairchecks._evaluate.contrasts import Measured, Obstacle
from fairchecks._evaluate.groups import distinct
from fairchecks._evaluate.measures.shares import share_sums, with_rest
from fairchecks._evaluate.population import Members
from fairchecks._evaluate.table import Table
from fairchecks._spec.metrics import Metric
from fairchecks._spec.rule import Rule
from fairchecks._stats.arms import Estimates, Flags, Floats, Indices, divide
from fairchecks._tally.arrays import Cells
from fairchecks._tally.grouping import Key

_WORTH_A_NOTE = 0.001


def estimate(rule: Rule, _: Metric, table: Table, __: int, members: Members) -> Estimates:
    """Count the pairs of a positive and a negative that are in order. Pairs in one bin are ties."""
    cells, at, key = table.cells, members.cells, Key(rule.numbers["score"], "rank")
    positive = table.outcomes["label"][at] == 1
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
    sums = share_sums(table, members, positive, ~positive)
    if rule.compare == "rest":
        # All pairs, less those with a member of the group on either side.
        all_yes, all_no = (np.bincount(bin_, side, len(bins)) for side in (yes, no))
        all_beaten = np.cumsum(all_no) - all_no / 2
        all_beating = np.cumsum(all_yes[::-1])[::-1] - all_yes / 2
        shared = by_slot.total(yes * all_beaten[bin_] + no * all_beating[bin_])
        mixed = _is_mixed(bin_of, len(bins), least, most)
        tied = by_slot.total((yes * all_no[bin_] + no * all_yes[bin_] - yes * no) * mixed[bin_])
        ordered = np.concatenate([ordered, all_yes @ all_beaten - shared + ordered])
        unknown = np.concatenate([unknown, np.fmax((all_yes * all_no) @ mixed - tied, 0)])
        sums = with_rest(sums)
    yeses, noes, yes_squares, no_squares, people = sums.T
    pairs = yeses * noes
    # The variance of an AUC is at most that of a share in the smaller of its two classes.
    trials = np.minimum(divide(yeses**2, yes_squares), divide(noes**2, no_squares))
    mass = np.where(pairs > 0, yeses + noes, 0.0)
    area = np.nan_to_num(np.clip(divide(ordered, pairs), 0, 1))
    error = np.where(pairs > 0, divide(unknown, 2 * pairs), 0.0)
    return Estimates("share", area * mass, mass, people, trials, error)


def _bin_places(cells: Cells, key: Key) -> Indices:
    """Give each cell the place of its bin among all bins, in the order of their scores."""
    texts, codes = cells[key]
    return np.argsort(np.argsort(np.array(texts, dtype=np.float64)))[codes]


def _is_mixed(slot_of: Indices, slots: int, least: Floats, most: Floats) -> Flags:
    """Whether a bin holds different scores, whose order is then lost."""
    low, high = np.full(slots, np.inf), np.full(slots, -np.inf)
    np.minimum.at(low, slot_of, least)
    np.maximum.at(high, slot_of, most)
    return low < high


def weigh_binning(rule: Rule, measured: Measured) -> None:
    """Say so where binning could matter, and prevent a pass where it could hide a failure."""
    contrast = measured.contrasts[0]
    worst = float(contrast.sides.error.max(initial=0))
    if worst <= _WORTH_A_NOTE:
        return
    note = (
        f"Many scores share a bin, which could move a group's AUC by up to {worst:.4f}. The bounds "
        "allow for that. To remove it, rescale the score so that it spreads over 0 to 1."
    )
    measured.notes.append(note)
    value, error = contrast.sides.value, contrast.sides.error
    high, low = np.nanmax(value + error), np.nanmin(value - error)
    if low < high * rule.limit if rule.is_ratio else high - low > rule.limit:
        measured.doubt = measured.doubt or Obstacle("crowded_scores", note)

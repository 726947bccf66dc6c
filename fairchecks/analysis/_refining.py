"""Reads a table again where its scores crowd into few bins, to cut them at their quantiles.

A tally's bins are fixed, so that tallies add up. The finer cells stand beside them, under one more
key: the gate takes the fewest keys that serve it, and so its verdicts stay as they were.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import polars as pl

from fairchecks._engines.dispatch import make_tally
from fairchecks._engines.sources import is_one_shot
from fairchecks._spec.rule import Rule
from fairchecks._tally.arrays import Cells
from fairchecks._tally.bands import MISSING_CODE, Cut
from fairchecks._tally.cells import add_cells
from fairchecks._tally.group_by import Grouping, Key
from fairchecks._tally.plan import Plan
from fairchecks._tally.tally import Tally
from fairchecks._util.arrays import Floats
from fairchecks.analysis._subject import Subject

# Scores crowd where more than this share of pairs of rows have different scores in one bin. For
# probabilities that spread over 0 to 1, it is about 0.001.
_CROWDED, _BY_CHANCE = 0.003, 25
# Up to so many rows, the engine groups by the scores themselves, which are then put in these bins.
_FEW_ROWS, _BINS = 200_000, 4000
# Beyond that, it compares each score with cuts, of which one key takes only so many.
_CUT_KEYS, _CUTS_IN_A_KEY = 8, MISSING_CODE - 1
_MOST_PASSES = 4


def finer_cells(tally: Tally, rule: Rule) -> Cells | None:
    """Return the finer histogram that serves a rule, if a tally has one."""
    grouping = rule.need.grouping
    wanted = replace(grouping, keys=(*grouping.keys, _mark(rule.numbers["score"])))
    need = rule.need._replace(grouping=wanted)
    return tally._cells(need) if tally._serves(need) else None


def refined(subject: Subject, tally: Tally, plan: Plan, table: object) -> Tally:
    """Add finer histograms to the tally that a plan gave, if they are needed and can be had."""
    if subject.score is None or is_one_shot(table):
        return tally
    histograms = _Histograms(subject, subject.score)
    coarse = {g: cells for g, cells in tally._tables.items() if histograms.is_one(g)}
    finer: dict[Grouping, pl.DataFrame] = {}
    for _ in range(1 if tally.rows <= _FEW_ROWS else _MOST_PASSES):
        crowded = [each for each in (finer or coarse).items() if histograms.is_crowded(*each)]
        if not crowded:
            break
        keys = [Key(subject.score)] if tally.rows <= _FEW_ROWS else histograms.cuts(*crowded[0])
        wider = {g: replace(g, keys=tuple(dict.fromkeys((*g.keys, *keys)))) for g in coarse}
        used = {key.column for grouping in coarse for key in grouping.keys}
        used |= {c for g in coarse for term in g.terms for c in (term.column, term.minus)}
        columns = {column: role for column, role in plan.columns.items() if column in used}
        try:
            again = make_tally(Plan(tuple(wider.values()), columns, named=plan.named), table)
        except Exception:  # too many cells or cuts for the engine. A note says that scores crowd
            break
        if again.rows != tally.rows:  # the table changed meanwhile
            break
        finer = histograms.binned({g: again._tables[wide] for g, wide in wider.items()})
    return replace(tally, _tables={**tally._tables, **finer}) if finer else tally


def _mark(score: str) -> Key:
    """Return the key of the finer bins. No check asks for 0 equal bins, so no plan has it."""
    return Key(score, "bins")


class _Histograms:
    """Looks at tables of cells by one score."""

    def __init__(self, subject: Subject, score: str) -> None:
        self._rank, self._mark = Key(score, "rank"), _mark(score)
        self._kinds = {c for rule in subject.moving for c in (*rule.by, *rule.per)}
        self._kinds |= {subject.label.column} if subject.label else set()

    def is_one(self, grouping: Grouping) -> bool:
        """Whether a grouping is a histogram of the score, whose other keys need no first pass."""
        return self._rank in grouping.keys and all(k.derivation != "window" for k in grouping.keys)

    def _bins(self, grouping: Grouping, cells: pl.DataFrame) -> pl.DataFrame:
        """Return the rows and the extremes in each bin, for each group and label."""
        least, most = grouping.extreme_names(self._rank)
        kinds = [grouping.key_name(key) for key in grouping.keys if key.column in self._kinds]
        bins = [grouping.key_name(key) for key in grouping.keys if key in (self._rank, self._mark)]
        return cells.select(
            "rows",
            kind=pl.struct(kinds) if kinds else pl.lit(0),
            bin=pl.struct(bins),
            least=least,
            most=most,
        )

    def is_crowded(self, grouping: Grouping, cells: pl.DataFrame) -> bool:
        """Whether the scores of everyone crowd, or those of any one group and label."""
        bins, rows = self._bins(grouping, cells), pl.col("rows")
        everyone = bins.lazy().with_columns(kind=0)
        for kinds in (everyone, bins.lazy()):
            pairs = rows.sum() * (rows.sum() - 1) / 2
            together = (rows * (rows - 1) / 2 * pl.col("is_mixed")).sum()
            is_crowded = together > _CROWDED * pairs + (pairs / 10).clip(0, _BY_CHANCE)
            found = (
                kinds.group_by("kind", "bin")
                .agg(rows.sum(), is_mixed=pl.min("least") < pl.max("most"))
                .group_by("kind")
                .agg(is_crowded=is_crowded)
            )
            if found.collect()["is_crowded"].any():
                return True
        return False

    def _quantiles(self, grouping: Grouping, cells: pl.DataFrame, count: int) -> Floats:
        """Estimate quantiles of the score, in which each group and label weighs the same."""
        bins = self._bins(grouping, cells)
        bins = bins.select("least", "most", share=pl.col("rows") / pl.sum("rows").over("kind"))
        least, most, share = (column.to_numpy() for column in bins.sort(bins.columns))
        # The rows of cells that overlap are taken to lie evenly between their extremes.
        reach = np.maximum.accumulate(most)
        starts = np.flatnonzero(least > np.append(-np.inf, reach[:-1]))
        ends = np.column_stack([least[starts], np.maximum.reduceat(most, starts)])
        running = np.append(0, np.add.reduceat(share, starts).cumsum())
        places = (np.arange(count) + 0.5) / count * running[-1]
        return np.unique(np.interp(places, running.repeat(2)[1:-1], ends.ravel()))

    def cuts(self, grouping: Grouping, cells: pl.DataFrame) -> list[Key]:
        """Return keys that cut the scores at their quantiles."""
        edges = self._quantiles(grouping, cells, _CUT_KEYS * _CUTS_IN_A_KEY).tolist()
        cuts = [str(Cut.at(edge)) for edge in edges]
        parts = (cuts[at : at + _CUTS_IN_A_KEY] for at in range(0, len(cuts), _CUTS_IN_A_KEY))
        return [Key(self._rank.column, "bands", values=tuple(part)) for part in parts]

    def binned(self, tables: dict[Grouping, pl.DataFrame]) -> dict[Grouping, pl.DataFrame]:
        """Put one key of finer bins in place of the keys that were added to some groupings."""
        edges, found = self._quantiles(*next(iter(tables.items())), _BINS), {}
        for grouping, cells in tables.items():
            least, most = (cells[name].to_numpy() for name in grouping.extreme_names(self._rank))
            order = np.argsort(least, kind="stable")
            # Cells that overlap stay in one bin, so that no bin overlaps another.
            is_first = least[order] > np.append(-np.inf, np.maximum.accumulate(most[order])[:-1])
            starts = least[order][is_first]
            bins = edges.searchsorted(starts[starts.searchsorted(least, "right") - 1], "right")
            marked = replace(grouping, keys=(*grouping.keys, self._mark))
            named = pl.Series(marked.key_name(self._mark), bins).cast(pl.String)
            found[marked] = add_cells(marked, [cells.with_columns(named)])
        return found

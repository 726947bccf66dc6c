"""How many of each group have a label yet."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from fairchecks._evaluate.outcomes import UNKNOWN
from fairchecks._evaluate.table import read_table
from fairchecks._report import Result
from fairchecks._report.words import group_name, percent
from fairchecks._spec.rule import Rule
from fairchecks._tally.grouping import Key
from fairchecks._tally.plan import need
from fairchecks._tally.readings import Finding
from fairchecks._tally.tally import Tally

_UNEVEN = 0.01


def with_coverage(rule: Rule, tally: Tally, result: Result) -> Result:
    """Add the table `label_coverage`, lowest first, where some labels are missing."""
    if not result.excluded or not rule.metrics[0].needs_label:
        return result
    table = read_table(rule, tally._cells(need(rule), rule.name))
    if rule.label:
        missing = table.outcomes["label"] == UNKNOWN
    else:
        missing = table.cells.findings(Key(rule.numbers["label"], "number")) == Finding.MISSING
    if not missing.any():
        return result
    ids, people = table.groups.ids, table.cells.people
    everyone, labelled = (
        np.bincount(table.groups.of_cell, each, len(ids)) for each in (people, people * ~missing)
    )
    share = labelled / everyone
    order = np.argsort(share, kind="stable").tolist()
    rows = tuple(
        {
            "group": dict(zip(rule.by, ids[at], strict=True)),
            "people": int(everyone[at]),
            "labelled": int(labelled[at]),
            "coverage": float(share[at]),
        }
        for at in order
    )
    low, high = order[0], order[-1]
    note = f"Labels cover {percent(labelled.sum() / everyone.sum())} of people."
    if share[high] - share[low] > _UNEVEN:
        note += (
            f" They cover {percent(share[low])} of {group_name(ids[low])} but "
            f"{percent(share[high])} of {group_name(ids[high])}, and uneven coverage can bias "
            "every rate that needs a label."
        )
    tables = {**result.tables, "label_coverage": rows}
    return replace(result, notes=(*result.notes, note), tables=tables)

"""How many of each group have a label yet."""

from __future__ import annotations

from typing import Any

import numpy as np

from fairchecks._judge.outcomes import UNKNOWN
from fairchecks._judge.table import Table
from fairchecks._metrics.sample import named
from fairchecks._spec.rule import Rule
from fairchecks._tally.derived import Status
from fairchecks._tally.group_by import Key
from fairchecks._util.arrays import divide, sum_by


def label_coverage(rule: Rule, table: Table) -> list[dict[str, Any]]:
    """Return a row for each group, the lowest coverage first, if some labels are missing."""
    if not rule.metric.needs_label or table.known.all():
        return []
    if rule.label:
        missing = table.outcomes["label"] == UNKNOWN
    else:
        missing = table.cells.statuses(Key(rule.numbers["label"], "number")) == Status.MISSING
    ids, people = table.groups.ids, table.cells.people * table.needed(rule)
    if not people[missing].any():
        return []
    everyone, labelled = (
        sum_by(table.groups.of_cell, each, len(ids)) for each in (people, people * ~missing)
    )
    share = divide(labelled, everyone)
    return [
        {
            "group": named(rule.by, ids[at]),
            "people": int(everyone[at]),
            "labelled": int(labelled[at]),
            "coverage": float(share[at]),
        }
        for at in np.argsort(share, kind="stable").tolist()
        if everyone[at]
    ]

"""Judges one check: by its limit, then its baseline, then its window, and last by its waivers.

Every verdict comes from `judge`, also those that an analysis gives to other cutoffs.
"""

from __future__ import annotations

import datetime as dt
from collections.abc import Iterable
from dataclasses import replace

from fairchecks._judge.baseline import accuracy_shifts, with_baseline
from fairchecks._judge.people import ReadPeople, read_people
from fairchecks._judge.table import read_table
from fairchecks._judge.verdict import Outcome, judge_people
from fairchecks._judge.waivers import with_waiver
from fairchecks._judge.window import (
    read_partitions,
    scope_of_whole,
    with_stretches,
    without_days,
)
from fairchecks._judge.withholding import with_todays_names
from fairchecks._people import ONE_PARTITION
from fairchecks._records import Result
from fairchecks._spec.rule import Rule, refuse_objections
from fairchecks._tally.by_day import DailyCounts
from fairchecks._tally.group_by import Key
from fairchecks._tally.tally import EmptyWindow, Tally, Window, add_tallies
from fairchecks._util.text import quote
from fairchecks.errors import SpecError


def judge(
    rule: Rule, tally: Tally, earlier: Result | None = None, read: ReadPeople = read_people
) -> Outcome:
    """Judge a check.

    Args:
        rule: The check.
        tally: The counts of a table, or of a window.
        earlier: The check's result in the report that is its baseline.
        read: Gives the people of the tally, or of a part of it.
    """
    refuse_objections([rule])
    if rule.max_missing_days is not None and not isinstance(tally, Window | EmptyWindow):
        raise SpecError(
            f"The check {quote(rule.name)} has max_missing_days, which needs a window of a "
            "history. Set time, evaluate such a window, or remove that option."
        )
    outcome = judge_people(rule, read(rule, tally, scope_of_whole(rule, tally)))
    if earlier is not None:
        earlier = with_todays_names(earlier, outcome)
    if isinstance(tally, EmptyWindow):
        outcome = without_days(outcome, tally)
    else:
        outcome = with_baseline(outcome, tally, earlier)
    if isinstance(tally, Window):
        outcome = with_stretches(outcome, tally, earlier, read)
    # The waiver comes last, so that it sees every reason to block.
    return with_waiver(outcome) if rule.waivers else outcome


def judge_for_report(rule: Rule, tally: Tally, earlier: Result | None) -> Outcome:
    """Judge a check, and add what decides nothing: a window's trend, and two models' accuracy."""
    refuse_objections([rule])
    # These come first, so that a value that does not fit is blamed on its partition.
    tables = read_partitions(rule, tally) if isinstance(tally, Window) else ()
    outcome = judge(rule, tally, earlier)
    accuracy = accuracy_shifts(rule, tally) if rule.accuracy and not outcome.worst.is_broken else ()
    if not (tables or accuracy):
        return outcome
    return replace(outcome, partition_tables=tables, accuracy=accuracy)


def refuse_unfit(rules: Iterable[Rule], tally: Tally) -> None:
    """Refuse what would spoil any sum with this tally. A value that it lacks, others may hold.

    A label that is not yet due may be any text, such as "pending".
    """
    for rule in rules:
        scope = ONE_PARTITION._replace(ignores_labels=bool(rule.label_delay_days))
        due = _with_due_labels(rule, tally)
        for model in filter(None, [rule, rule.present_model]):
            read_table(model, tally._cells(model.need), scope)
            if due is not None:
                read_table(model, due._cells(model.need), ONE_PARTITION)


def _with_due_labels(rule: Rule, tally: Tally) -> Tally | None:
    """Add up the days whose labels were due by a tally's own newest day."""
    if not (rule.time and rule.label_delay_days):
        return None
    daily = DailyCounts(tally, Key(rule.time, "day"))
    days = [*map(dt.date.fromisoformat, daily.days)]
    due = [daily.tally(str(day)) for day in days if (days[-1] - day).days >= rule.label_delay_days]
    return add_tallies(due) if due else None

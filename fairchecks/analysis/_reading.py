"""Reads a table, with as many of the optional columns as it has."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from fairchecks._engines.dispatch import Deferred, make_tally
from fairchecks._engines.sources import is_one_shot, open_table
from fairchecks._judge.conclusion import conclude
from fairchecks._judge.table import Table, read_table
from fairchecks._notes import Reason
from fairchecks._records import Verdict
from fairchecks._spec.rule import Rule, plan_for
from fairchecks._tally.arrays import Cells
from fairchecks._tally.plan import Plan
from fairchecks._tally.tally import Tally
from fairchecks._util.text import quote_all
from fairchecks.analysis._refining import finer_cells, refined
from fairchecks.analysis._subject import Subject, undecided
from fairchecks.errors import DataError


class UncountedError(DataError):
    """A tally lacks the cells that a calculation needs."""


class Ruling(NamedTuple):
    """What the gate says of one check, by its tolerance alone."""

    gap: float | None
    verdict: Verdict
    reason: Reason | None
    blocking: bool


def read(
    table: object,
    *attempts: Sequence[Rule],
    own: Sequence[Rule] = (),
    subject: Subject | None = None,
) -> Tally:
    """Count what the first attempt that fits the table needs. A tally passes through.

    A column that is absent, or of the wrong type, is refused before any row is read.

    Args:
        table: The table.
        *attempts: Sets of rules, from the richest to the one that must succeed.
        own: Rules to count in any case, in the very group-bys that a suite of them would use.
        subject: The decision. If its scores crowd, they are read again in finer bins.
    """
    if isinstance(table, Tally):
        return table
    asked = subject.rules if subject else ()
    plans = [_plan(own, rules, asked) for rules in attempts]
    if is_one_shot(table) and not plans[-1].windows:
        return _read_stream(table, plans, spare=not attempts[-1])
    for at, plan in enumerate(plans):
        if plan not in plans[at + 1 :]:
            try:
                tally = make_tally(plan, table)
            except Exception:  # engines refuse a faulty column with errors of their own
                if plan is plans[-1] or is_one_shot(table):
                    raise
            else:
                return refined(subject, tally, plan, table) if subject else tally
    raise AssertionError


def _read_stream(table: object, plans: list[Plan], *, spare: bool) -> Tally:
    """Choose the one attempt that a stream allows."""
    last = plans[-1]
    if isinstance(table, Deferred):  # a pipe shows its columns only as it is read
        fits = [p for p in plans if p.columns.keys() == last.columns.keys() or not spare]
        fits = [p for p in fits if p.numeric == last.numeric or not spare]
    else:
        table = source = open_table(table)
        fits = [p for p in plans if all(source.names.count(c) == 1 for c in p.columns)]
    plan = [*fits, last][0]
    if spare:
        plan = replace(plan, spare=frozenset(plan.groupings) - set(last.groupings))
    return make_tally(plan, table)


def _plan(own: Sequence[Rule], further: Sequence[Rule], asked: Sequence[Rule]) -> Plan:
    base, more = plan_for(own), plan_for(further)
    every = [*base.groupings, *more.groupings]
    added = [g for g in more.groupings if sum(other.covers(g) for other in every) == 1]
    columns = base.columns | {c: role for c, role in more.columns.items() if c not in base.columns}
    named = base.named.union(more.named, *(rule.named_values for rule in asked))
    return replace(base, groupings=(*base.groupings, *added), columns=columns, named=named)


def cells_for(tally: Tally, rule: Rule) -> Cells:
    """Return the cells that a rule needs."""
    if not tally._serves(rule.need):
        columns = quote_all(dict.fromkeys(key.column for key in rule.need.grouping.keys))
        histogram = ", with a histogram of the score" if rule.numbers else ""
        raise UncountedError(
            f"This needs counts by {columns} together{histogram}, which the tally lacks. Check "
            "that the table has those columns, and is no pipe. For a saved tally, use "
            "fairchecks.analysis.tally."
        )
    return tally._cells(rule.need)


def table_for(rule: Rule, tally: Tally) -> Table:
    """Return a rule's cells with their meanings."""
    return read_table(rule, cells_for(tally, rule))


def ruling_for(rule: Rule, tally: Tally) -> Ruling:
    """Judge a rule on the table as it is."""
    cells_for(tally, rule)
    found = conclude(replace(rule, waivers=(), max_worsening=None), tally, None)
    return Ruling(found.judgement.gap, found.verdict, found.reason, found.blocking)


def histogram(subject: Subject, rule: Rule, tally: Tally) -> Table:
    """Return a rule's cells by score, split at the suite's own cutoff where the tally allows."""
    view = subject.scored(undecided(rule))
    split = replace(view, decision=subject.lead.decision)
    is_split = subject.cutoff is not None and tally._serves(split.need)
    counted = split if is_split else view
    return read_table(view, finer_cells(tally, counted) or cells_for(tally, counted))

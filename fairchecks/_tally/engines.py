"""Chooses who runs a plan."""

from __future__ import annotations

from abc import ABC, abstractmethod

from fairchecks._tally.frames import run_plan
from fairchecks._tally.plan import Plan
from fairchecks._tally.sources import is_remote, open_table
from fairchecks._tally.tally import Tally


class Deferred(ABC):
    """A table that is opened only once the plan is known, such as a set of files."""

    @abstractmethod
    def _tally(self, plan: Plan) -> Tally:
        """Read the table and count what the plan asks for."""

    @property
    def _one_shot(self) -> bool:
        """Whether reading uses the table up. `is_one_shot` looks for this name."""
        return False


def make_tally(plan: Plan, table: object) -> Tally:
    """Run a plan where the table lives."""
    if isinstance(table, Deferred):
        return table._tally(plan)
    if is_remote(table):
        from fairchecks._tally.remote import run_remotely

        return run_remotely(plan, table)
    return run_plan(plan, open_table(table))

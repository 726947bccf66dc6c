"""Opens the pickles of earlier releases, which hold private classes and their fields.

Such a pickle asks for each class by an old name. This module answers under those names, and teaches
today's classes to take the old fields. No other module knows of either. Nothing here runs until an
old pickle is opened.
"""

from __future__ import annotations

import dataclasses
import pkgutil
import sys
from functools import cache
from types import ModuleType
from typing import Any

# Each name that an old pickle may ask for, and what it is today.
_TODAY = {
    "Audit": "analysis:Audit",
    "Charts": "analysis._audit:Charts",
    "Check": ":Check",
    "Coded": "_tally.cells:Coded",
    "Conflict": "_records:Conflict",
    "Cutoffs": "analysis:Cutoffs",
    "Decider": "analysis._applying:Decider",
    "Exclusion": "_records:Exclusion",
    "Feasibility": "analysis:Feasibility",
    "Files": "_files.scan:Files",
    "Frontier": "analysis:Frontier",
    "Gap": "analysis._audit_figures:CriterionGap",
    "GroupRate": "_records:GroupRate",
    "Grouping": "_tally.group_by:GroupBy",
    "History": ":History",
    "Joined": "_join:Joined",
    "Key": "_tally.group_by:Key",
    "Link": "_tally.plan:Link",
    "Match": "_tally.partitions:Match",
    "Observed": "_records:Observed",
    "Part": "_tally.partitions:Part",
    "Point": "analysis._frontier:Point",
    "ReadOptions": "_files.options:ReadOptions",
    "Recommendation": "analysis:Recommendation",
    "Report": ":Report",
    "Result": ":Result",
    "Section": "analysis._audit_figures:Breakdown",
    "Sweep": "analysis:Sweep",
    "Tally": ":Tally",
    "Term": "_tally.group_by:Aggregate",
    "Waiver": "_records:Waiver",
    "Window": "_tally.tally:Window",
    "_explore": "_migrations:_explore",
}
# Version 1 names the module of each class. Later versions name them all as `fairchecks._classes`.
_GONE_MODULES = (
    "_history",
    "_io.options",
    "_io.scan",
    "_join.joined",
    "_join.links",
    "_report.result",
    "_tally.grouping",
    "_tally.parts",
    "analysis._audit.result",
    "analysis._audit.run",
    "analysis._audit.section",
    "analysis._feasibility",
    "analysis._sweep",
)
_RENAMED_FIELDS = {"reading": "derivation", "terms": "aggregates"}


def _today(name: str) -> Any:
    module, _, attribute = _TODAY[name].partition(":")
    return pkgutil.resolve_name(f"{f'fairchecks.{module}'.rstrip('.')}:{attribute}")


class _GoneModule(ModuleType):
    def __getattr__(self, name: str) -> Any:
        if name not in _TODAY:
            raise AttributeError(name)
        _teach_old_fields()
        if _TODAY[name].startswith("analysis._audit"):
            _teach_old_audits()
        return _today(name)


def _restore(self: Any, state: dict[str, Any] | list[Any]) -> None:
    """Set a dataclass's fields. Newer ones take their defaults, and cached values are dropped."""
    fields = dataclasses.fields(self)
    if isinstance(state, list):  # a class with slots stores its values in order
        state = dict(zip((field.name for field in fields), state, strict=False))
    state = {_RENAMED_FIELDS.get(name, name): value for name, value in state.items()}
    for field in fields:
        default = field.default_factory() if callable(field.default_factory) else field.default
        object.__setattr__(self, field.name, state.get(field.name, default))


@cache
def _teach_old_fields() -> None:
    for name in ("GroupRate", "Grouping", "Key", "Report", "Result", "Tally", "Waiver", "Window"):
        _today(name).__setstate__ = _restore
    # A tally of version 1 holds cached arrays of this class too, which `_restore` drops.
    vars(sys.modules["fairchecks._tally.tally"])["Coded"] = _today("Coded")


@cache
def _teach_old_audits() -> None:
    def restore_section(self: Any, state: dict[str, Any]) -> None:
        _restore(self, state)
        if len(self.people) == 2 and not self.has_hidden:  # then the widest gap is the only one
            self.gaps = [
                gap
                if gap.surest
                else gap._replace(surest=gap.ends, surest_difference=gap.difference)
                for gap in self.gaps
            ]

    def restore_charts(self: Any, state: dict[str, Any]) -> None:
        _restore(self, state | {"suite": _without_idle_limits(state["suite"])})

    _today("Section").__setstate__ = restore_section
    _today("Charts").__setstate__ = restore_charts


def _explore(suite: Any, *arguments: Any) -> Any:
    """An audit of version 1 calls this in place of its `Charts`."""
    return _today("Charts")(_without_idle_limits(suite), *arguments)()


def _without_idle_limits(suite: Any) -> Any:
    """An old audit's suite may have a limit that none of its checks takes, which is refused now."""
    return type(suite)(suite.checks)


sys.modules.update({f"fairchecks.{name}": _GoneModule(name) for name in _GONE_MODULES})
vars(sys.modules["fairchecks"])["_classes"] = _GoneModule("_classes")

"""Runs a suite inside a database. The group-by goes there, and only counts come back."""

from fairchecks._util.extras import needs_extra as _needs_extra

with _needs_extra("sql", "sqlglot"):
    from fairchecks.sql._api import evaluate, render, scan

__all__ = ["evaluate", "render", "scan"]
